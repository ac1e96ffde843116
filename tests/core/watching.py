"""Reading a file as the daemon reads a feed that keeps history."""

from rerunwatch.core.history.history import History
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import read


def watched(path, library, history=None, feed="one", epoch_s=0.0, **options):
    """Each batch with its outcome, and the last one again with what flushing raises."""
    pipeline = FeedPipeline(library, RerunFinder(history or History(), feed, feed), **options)
    pipeline.epoch_s = epoch_s
    for batch, outcome in read(path, pipeline):
        yield batch, outcome
    yield batch, pipeline.flush()
