"""A file's batches, as fast as it decodes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import inf
from os import PathLike

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.services import UNDECODABLE_SOUND
from rerunwatch.core.sources.source import Source, SourceEnded

Path = str | PathLike[str]
Progress = Callable[[float, float | None], None]


def batches(
    source: Source,
    analyser: Analyser,
    progress: Progress | None = None,
    edge_s: float = 0.0,
    until_s: float = inf,
) -> Iterator[Batch]:
    """Every picture of the first and the last `edge_s` comes too, as reviewed.

    Soon after `until_s` the reading ends, as if the source did.
    """
    edges = [(0.0, edge_s)] if edge_s else []
    duration_s = source.duration_s if progress else None
    has_shown = False
    with suppress(SourceEnded):  # the orderly end of a pipe
        for packet in source.packets():
            if batch := analyser.push(packet):
                has_shown = has_shown or len(batch.times) > 0
                yield batch
                if progress:
                    progress(batch.newest_s, duration_s)
                if edges and batch.newest_s > edge_s + 1:
                    analyser.review([edges.pop()])
                if batch.newest_s > until_s:
                    break
    if edge_s:
        end_s = analyser.newest_s
        analyser.review([(0.0 if edges else max(end_s - edge_s, 0), end_s + 1)])
    if not (batch := analyser.flush()):
        raise MediaError("has no picture that can be decoded")
    if batch.radio is not None and not (has_shown or len(batch.times)):
        raise MediaError(UNDECODABLE_SOUND)
    while batch:
        yield batch
        batch = analyser.flush()
