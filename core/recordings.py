"""What can be had from a file: its airings, reruns and shots, or a reference's signatures."""

from collections.abc import Callable, Iterator
from contextlib import closing

from rerunwatch.core.airing import Event
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.files import Path, Progress, batches
from rerunwatch.core.errors import MediaError
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reruns import MIN_RERUN_S, Rerun, RerunFinder
from rerunwatch.core.masters import Master, still_signatures
from rerunwatch.core.pipeline import FeedPipeline, Outcome
from rerunwatch.core.references import stills
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.shots.closer import Shot, ShotCloser
from rerunwatch.core.sources.source import Source


def read(
    path: Path,
    pipeline: FeedPipeline,
    progress: Progress | None = None,
    service: str | None = None,
) -> Iterator[tuple[Batch, Outcome]]:
    """Drive a pipeline with a file, as a worker does with a feed. The caller flushes it."""
    with Source(path, services=[service] if service else [], sound=True) as source:
        analyser = Analyser(source.tracks[0].sound, source.tracks[0].cues)
        for batch in batches(source, analyser, progress):
            yield batch, (outcome := pipeline.push(batch))
            analyser.apply(outcome.feedback)


def scan(
    path: Path,
    library: Library,
    progress: Progress | None = None,
    *,
    service: str | None = None,
    skim: bool = True,
    on_batch: Callable[[Batch], None] | None = None,
) -> Iterator[Event]:
    """The events that watching this recording as a live feed would raise."""
    pipeline = FeedPipeline(library, skim=skim)
    for batch, outcome in read(path, pipeline, progress, service):
        if on_batch:
            on_batch(batch)
        yield from outcome.airings
    yield from pipeline.flush().airings


class RerunScanner:
    """Recordings in turn, each against itself and those before it."""

    def __init__(self, history: History, min_s: float = MIN_RERUN_S) -> None:
        self.epoch_s = 0.0  # where the recording in hand starts, on a clock that runs through all
        self._history, self._min_s = history, min_s
        self._recordings, self._end_s = 0, 0.0

    def scan(self, path: Path, feed: str, progress: Progress | None = None) -> Iterator[Rerun]:
        self._recordings += 1
        self.epoch_s = self._end_s + 1
        finder = RerunFinder(self._history, feed, str(self._recordings), self._min_s)
        pipeline = FeedPipeline(Library(), finder)
        pipeline.epoch_s = self.epoch_s
        try:
            for batch, outcome in read(path, pipeline, progress):
                self._end_s = self.epoch_s + batch.newest_s
                yield from (event.rerun for event in outcome.reruns if event.type == "end")
        finally:
            events = pipeline.flush().reruns
        yield from (event.rerun for event in events if event.type == "end")


def find_shots(path: Path, progress: Progress | None = None) -> Iterator[Shot]:
    closer = ShotCloser()
    with Source(path) as source:
        for batch in batches(source, Analyser(every_picture=True), progress):
            yield from closer.push(batch)
    yield from closer.flush()


def make_signatures(
    path: Path,
    *,
    in_s: float | None = None,
    out_s: float | None = None,
    progress: Progress | None = None,
    on_note: Callable[[str], None] | None = None,
) -> Signatures:
    """A reference's signatures. In and out points that are not given are found.

    A still picture lasts from its in point to its out point. `on_note` is told what was trimmed,
    and what may be a slate but was kept, in sentences that read on from the file's name.
    """
    note = on_note or (lambda _: None)
    if (in_s or 0) < 0 or (out_s is not None and out_s <= (in_s or 0)):
        raise MediaError("needs an in point of 0 or more, and an out point after it")
    if stills.is_still(path):
        if out_s is None:
            raise MediaError("is a still picture: give its length with --length")
        return still_signatures(path, out_s - (in_s or 0), note)
    with closing(Master(path, in_s, out_s, progress)) as master:
        return master.signatures(note)
