"""Reading a master: the video, sound or still picture that a reference is made from."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from os import fspath

import av

from rerunwatch.core.airing import PROGRAMME_S
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.files import Path, Progress, batches
from rerunwatch.core.checking.lettering.builder import LetteringBuilder
from rerunwatch.core.decoding.geometry import Display
from rerunwatch.core.decoding.stills import Still
from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references import stills
from rerunwatch.core.references.builder import ReferenceBuilder
from rerunwatch.core.references.posters import PosterChoice
from rerunwatch.core.references.programmes import ENDS_S, REACH_S, with_ends
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.references.soundtrack import MasterSound, radio_signatures
from rerunwatch.core.references.survey import Survey, master_view
from rerunwatch.core.references.trimmed import TrimmedBuilding, early
from rerunwatch.core.references.trimming import MASTERING_CODECS, find_trim, programme_start_s
from rerunwatch.core.sources.source import Source
from rerunwatch.core.spans import Span

_PAST_OUT_S = 60.0  # is read after an out point: a spot's whole tail, but not a whole recording


class Master:
    """A video or sound file, with the in and out points that were given."""

    def __init__(
        self, path: Path, in_s: float | None, out_s: float | None, progress: Progress | None
    ) -> None:
        self._path, self._in_s, self._out_s, self._progress = path, in_s, out_s, progress
        self._sound = MasterSound()

    def close(self) -> None:
        self._sound.close()

    def signatures(self, note: Callable[[str], None], may_thin: bool = True) -> Signatures:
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


def still_signatures(path: Path, length_s: float, note: Callable[[str], None]) -> Signatures:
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
        ends = ends or keep
        self._batches = batches(source, analyser, progress, ENDS_S * is_thin, ends[1] + _PAST_OUT_S)
        if is_thin:
            length_s = source.duration_s or 0
            self._batches = with_ends(self._batches, analyser, ends, length_s, view_of)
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
