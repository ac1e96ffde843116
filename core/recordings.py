"""The pipeline run over a file, as fast as it decodes."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from math import inf
from os import PathLike, fspath

import av

from rerunwatch.core.airing import PROGRAMME_S, Event
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.checking.lettering.builder import LetteringBuilder
from rerunwatch.core.decoding.geometry import Display
from rerunwatch.core.decoding.stills import Still
from rerunwatch.core.errors import MediaError
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reruns import MIN_RERUN_S, Rerun, RerunFinder
from rerunwatch.core.pictures.views import View
from rerunwatch.core.pipeline import FeedPipeline, Outcome
from rerunwatch.core.references import stills
from rerunwatch.core.references.builder import ReferenceBuilder
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.posters import PosterChoice
from rerunwatch.core.references.programmes import ENDS_S, REACH_S, with_ends
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.references.soundtrack import MasterSound, radio_signatures
from rerunwatch.core.references.survey import Survey, master_view
from rerunwatch.core.references.trimmed import TrimmedBuilding, early
from rerunwatch.core.references.trimming import MASTERING_CODECS, find_trim, programme_start_s
from rerunwatch.core.shots.closer import Shot, ShotCloser
from rerunwatch.core.sources.services import UNDECODABLE_SOUND
from rerunwatch.core.sources.source import Source, SourceEnded
from rerunwatch.core.spans import Span

Path = str | PathLike[str]
Progress = Callable[[float, float | None], None]


def batches(
    source: Source, analyser: Analyser, progress: Progress | None = None, edge_s: float = 0.0
) -> Iterator[Batch]:
    """Every picture of the first and the last `edge_s` comes too, as reviewed."""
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
        return _still_signatures(path, out_s - (in_s or 0), note)
    with closing(_Master(path, in_s, out_s, progress)) as master:
        return master.signatures(note, may_thin=True)


class _Master:
    """A video or sound file, with the in and out points that were given."""

    def __init__(
        self, path: Path, in_s: float | None, out_s: float | None, progress: Progress | None
    ) -> None:
        self._path, self._in_s, self._out_s, self._progress = path, in_s, out_s, progress
        self._sound = MasterSound()

    def close(self) -> None:
        self._sound.close()

    def signatures(self, note: Callable[[str], None], may_thin: bool) -> Signatures:
        in_s, out_s, survey, sound = self._in_s, self._out_s, Survey(), self._sound
        building: ReferenceBuilder | TrimmedBuilding | None = None
        with Source(self._path, whole=True, sound=True) as source:
            service = source.tracks[0].service
            is_thin = may_thin and not service.radio and _is_programme(source.duration_s or 0)
            view_of = partial(master_view, lines=service.height)
            given = in_s or -inf, out_s or inf
            reading = _Reading(source, view_of, is_thin, self._progress, ends=early(given))
            for batch in reading:
                survey.push(batch)
                sound.push(batch)
                if building is None:
                    own = view_of(batch.aspect)
                    building = self._building(reading, survey, own, is_thin)
                building.push(batch)
                length_s = batch.newest_s + batch.picture_s
        if service.radio:
            return radio_signatures(sound, in_s, out_s, note)
        if building is None or not (runs := survey.runs()):
            raise MediaError("has no picture that can be decoded")
        if max(in_s or 0, out_s or 0) > length_s + 0.1:
            raise MediaError(f"lasts only {length_s:.2f} s, less than its in or out point")
        mastered = self._is_mastered(reading)
        trim = find_trim(
            runs, survey.picture_s, mastered=mastered, listen=sound.most, in_s=in_s, out_s=out_s
        )
        keep, view, builder = (trim.in_s, trim.out_s), survey.view(own), None
        if is_thin and not _is_programme(trim.out_s - trim.in_s):
            if in_s is None or out_s is None:  # a spot's points are found among all its pictures
                return self.signatures(note, may_thin=False)
            is_thin = False
        elif isinstance(building, TrimmedBuilding):
            builder = building.finish(keep)
        elif keep == (0, runs[-1].end_s):
            builder = building
        if builder is None or view != own:
            builder, reading = _build_again(self._path, view, keep, is_thin, self._progress)
        signatures = builder.finish(reading.lettering.parts() | sound.parts(keep))
        for text in trim.notes:
            note(text)
        return signatures

    def _building(
        self, reading: "_Reading", survey: Survey, view: View, is_thin: bool
    ) -> ReferenceBuilder | TrimmedBuilding:
        """A spot that needs trimming is read again, which a programme is too long for."""

        def start_s() -> float:
            if self._in_s is not None:
                return self._in_s
            mastered, most = self._is_mastered(reading), self._sound.most
            return programme_start_s(
                survey.runs(), survey.picture_s, mastered=mastered, listen=most
            )

        new = partial(ReferenceBuilder, view, reading.posters, is_thin)
        return TrimmedBuilding(new, start_s, self._out_s) if is_thin else new()

    def _is_mastered(self, reading: "_Reading") -> bool:
        return reading.codec in MASTERING_CODECS or fspath(self._path).lower().endswith(".mxf")


def _is_programme(length_s: float) -> bool:
    return round(length_s) > PROGRAMME_S


def _still_signatures(path: Path, length_s: float, note: Callable[[str], None]) -> Signatures:
    image = stills.read_still(path)
    if image.getchannel("A").histogram()[255] < image.width * image.height:
        note("has transparent parts, which are taken to air over black")
    survey = Survey()
    survey.push(first := next(stills.slide(image, 1)))
    posters = PosterChoice()
    builder = ReferenceBuilder(survey.view(master_view(first.aspect, image.height)), posters)
    for batch in stills.slide(image, length_s):
        builder.push(batch)
    lettering, frame = LetteringBuilder(), stills.over_black(image)
    for time in (0, length_s - 1 / stills.RATE):
        lettering.push(frame, time, builder.view)
    posters.push(Still.of(frame, builder.view, time=length_s / 2))
    return builder.finish(lettering.parts())


class _Reading:
    """A master's batches, and what is taken from its pictures at full size on the way.

    `view_of` gives the view for a display aspect, which only the first picture tells. A programme
    is read thinly: with few of its pictures, and without its lettering. `ends` are its in and out
    points, where more than that is to be kept.
    """

    def __init__(
        self,
        source: Source,
        view_of: Callable[[float], View],
        is_thin: bool,
        progress: Progress | None,
        keep: Span = (-inf, inf),
        ends: Span | None = None,
    ) -> None:
        self.lettering, self.posters = LetteringBuilder(), PosterChoice()
        self._view_of, sound = view_of, source.tracks[0].sound
        analyser = Analyser(
            sound, every_picture=not is_thin, keep=keep, all_sound=True, reach_s=REACH_S
        )
        self._analyser = analyser
        self._batches = batches(source, analyser, progress, ENDS_S * is_thin)
        if is_thin:
            length_s = source.duration_s or 0
            self._batches = with_ends(self._batches, analyser, ends or keep, length_s, view_of)
        else:
            analyser.on_picture = self._take

    @property
    def codec(self) -> str | None:
        return self._analyser.codec

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._batches:
            for still in batch.stills.values():
                self.posters.push(still)
            yield batch

    def _take(self, frame: av.VideoFrame, display: Display, time: float) -> None:
        view = self._view_of(display.aspect)
        self.lettering.push(frame, time, view, display.geometry)
        if self.posters.wants(time):
            self.posters.push(Still.of(frame, view, display.geometry, time))


def _build_again(
    path: Path, view: View, keep: Span, is_thin: bool, progress: Progress | None
) -> tuple[ReferenceBuilder, _Reading]:
    if keep[0] >= keep[1]:
        raise MediaError(f"has its in point at {keep[0]:.2f} s, after its out point")
    with Source(path) as source:
        reading = _Reading(source, lambda _: view, is_thin, progress, early(keep))
        builder = ReferenceBuilder(view, reading.posters, is_thin)
        for batch in reading:
            builder.push(batch)
    return builder, reading
