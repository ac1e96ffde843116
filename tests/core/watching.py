"""Reading a file as the daemon reads a feed that keeps history."""

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.recordings import batches
from rerunwatch.core.sources.source import Source


def watched(path, matcher):
    """Each batch, with the events that it raised."""
    analyser = Analyser()
    with Source(path) as source:
        for batch in batches(source, analyser):
            yield batch, matcher.push(batch)
            analyser.review(matcher.wanted)
            analyser.set_pace(matcher.pace.for_history())
