"""Making a reference from a stretch of history."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from rerunwatch.core.alignment.comparison import Line, fit
from rerunwatch.core.alignment.following import MIN_GAIN, SPEEDS
from rerunwatch.core.alignment.gaps import FLAT
from rerunwatch.core.alignment.stretch import OUTAGE_S, exact_residual
from rerunwatch.core.errors import MediaError
from rerunwatch.core.history.history import History
from rerunwatch.core.history.key_frames import SAME_RESIDUAL, residuals_around
from rerunwatch.core.history.reels import Mark, Reel, interpolated
from rerunwatch.core.history.repeats import MAX_SPOT_S, SAME_END_S, Parts, Showing, shown_s
from rerunwatch.core.history.segments import OPENS_SHOT, SEARCHABLE
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.descriptors import flatness
from rerunwatch.core.pictures.planes import Bytes, Floats, Times
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.builder import MIN_DURATION_S
from rerunwatch.core.references.growing import PackedMotion, PackedThumbnails, PackedTrack
from rerunwatch.core.references.signatures import PIECE, SHOT, Signatures, quantise_motion
from rerunwatch.core.references.soundtrack import sound_signatures
from rerunwatch.core.sound.levels import STEP_S, Sound, frames_of, is_lost

# A guess can be out by about this many times the residual between the samples on either side.
# A picture that is further from it than that is of something else, such as another end card.
GUESS_ERROR = 2.0
EARLY_S = 0.3  # by which a piece may start before the showing that it belongs to
# Another showing stands in for a stretch if, so near each end, one share of the pictures agree as
# far as their movement allows, and another share agree closely.
COMPARED_S, ALIKE_SHARE, SAME_SHARE = 30.0, 0.9, 0.25


class _Draft:
    """The track of a new reference. History keeps few pictures, but others of each showing."""

    step_s, sparse = Reel.step_s, True

    def __init__(self, samples: Samples, length_s: float) -> None:
        self.count = round(length_s / self.step_s)
        self._grid: Times = np.arange(self.count, dtype=float) * self.step_s
        self._samples = samples

    def descriptors(self, first: int, last: int) -> Floats:
        return interpolated(self._samples, self._grid[first:last])

    def improve(self, other: Samples) -> None:
        """Take from another showing the pictures that were guessed badly, as at a cut."""
        known, reach = self._samples, round(SAME_END_S / self.step_s)
        pivot_s = float(other.times[len(other) // 2])
        place = round(pivot_s / self.step_s)
        places = range(place - reach, place + reach + 1)
        line, gain, _ = fit(self, other.times, other.descriptors, pivot_s, places, SPEEDS)
        if gain < MIN_GAIN:
            return
        times = line.numbers(other.times, self).astype(float) * self.step_s
        after = known.times.searchsorted(times).clip(1, len(known) - 1)
        apart_s = np.minimum(abs(times - known.times[after - 1]), abs(times - known.times[after]))
        across = 2 - 2 * np.vecdot(known.descriptors[after - 1], known.descriptors[after])
        errors = 2 - 2 * np.vecdot(other.descriptors, interpolated(known, times))
        poor = errors > exact_residual(float(np.quantile(errors, 0.25)))
        taken = poor & (errors < GUESS_ERROR * across) & (apart_s > self.step_s / 2)
        joined = Samples.join([known, Samples(times, other.descriptors)[taken]])
        self._samples = joined[np.unique(joined.times, return_index=True)[1]]


def _outside_s(date_s: float, start_s: float, end_s: float, zero_s: float) -> float:
    return max(zero_s + start_s - date_s, date_s - zero_s - end_s)


def _start_in(reel: Reel, showing: Showing) -> float:
    parts = [part for span, epochs in reel.dated_parts() for part in epochs.parts(span)]
    *_, zero_s = min(parts, key=lambda part: _outside_s(showing.start_s, *part), default=(0,))
    start_s = showing.start_s - zero_s
    return round(start_s / reel.step_s) * reel.step_s


def _find_on_radio(history: History, showing: Showing) -> Bytes | None:
    """The sound of the whole showing, from its start."""
    for reel in history:
        if reel.feed == showing.feed and reel.radio:
            start_s = _start_in(reel, showing)
            frames = frames_of((start_s, start_s + showing.length_s))
            levels = reel.levels(frames.start, frames.stop)
            if np.count_nonzero(is_lost(levels)) * STEP_S <= OUTAGE_S:
                return levels
    return None


def _find(history: History, showing: Showing) -> tuple[Reel, float, Samples] | None:
    """The reel that holds the whole showing, its start there, and its samples from that start."""
    for reel in history:
        if reel.feed != showing.feed:
            continue
        start_s = _start_in(reel, showing)
        seen = reel.samples(start_s - reel.step_s / 2, start_s + showing.length_s - reel.step_s / 2)
        times = seen.times - start_s
        if len(seen) > 1 and np.diff([0, *times, showing.length_s]).max() <= OUTAGE_S:
            return reel, start_s, Samples(times, seen.descriptors)
    return None


def _was_skimmed(reel: Reel, showing: Showing) -> bool:
    if reel.feed != showing.feed:
        return False
    start_s = _start_in(reel, showing)
    return bool(reel.samples(start_s, start_s + showing.length_s).is_lone.any())


def _agree(residuals: Floats) -> bool:
    """Each row has a picture's residuals at a few shifts, which differ more the faster it moves."""
    nearest, furthest = residuals.min(axis=1), residuals.max(axis=1)
    is_alike = nearest < SAME_RESIDUAL + (furthest - nearest)
    return bool(is_alike.mean() >= ALIKE_SHARE and (nearest < SAME_RESIDUAL).mean() >= SAME_SHARE)


def stand_ins(history: History, stretch: Showing, others: Sequence[Showing]) -> Iterator[Showing]:
    """The other showings that the history holds whole, and that are neither covered nor frozen."""
    for own in (reel for reel in history if reel.feed == stretch.feed):
        start_s = _start_in(own, stretch)
        end_s, reach_s = start_s + stretch.length_s, min(COMPARED_S, stretch.length_s)
        ends = own.samples(start_s, start_s + reach_s), own.samples(end_s - reach_s, end_s)
        for other in others if all(map(len, ends)) else ():
            if found := _find(history, other):
                speed = other.length_s / stretch.length_s
                line = Line(start_s - found[1] / speed, speed)
                if all(_agree(residuals_around(found[0], line, each)) for each in ends):
                    yield other


def _joined(history: History, parts: list[Showing]) -> tuple[Samples, list[Mark]]:
    """The samples and the searchable pieces of these stretches, as if they had aired as one."""
    runs, marks, place_s = [], list[Mark](), 0.0
    for part in parts:
        if (found := _find(history, part)) is None:
            if any(_was_skimmed(reel, part) for reel in history):
                raise MediaError(
                    "is in the history only as key frames, which are too few to find it by: "
                    "name it once it has aired again, or add its file"
                )
            raise MediaError("is not in the history, or not the whole of it")
        reel, start_s, samples = found
        runs.append(Samples(samples.times + place_s, samples.descriptors))
        for mark in reel.marks(start_s - EARLY_S, start_s + part.length_s - EARLY_S):
            if mark.flags & SEARCHABLE:
                time = place_s + max(mark.start_s - start_s, 0)
                marks.append(replace(mark, start_s=time, end_s=time + mark.end_s - mark.start_s))
        place_s += round(part.length_s / reel.step_s) * reel.step_s
    return Samples.join(runs), marks


def signatures_of(
    history: History,
    showing: Showing,
    thumbnail: bytes | None = None,
    others: Iterable[Showing] = (),
    parts: Parts = MappingProxyType({}),
) -> Signatures:
    """Raises MediaError unless the history holds the whole stretch.

    `thumbnail` is a rerun's, and `others` are more showings of the same pictures. Breaks are
    left out.
    """
    if showing.length_s < MIN_DURATION_S:
        raise MediaError(f"lasts {showing.length_s:.2f} s; a reference needs {MIN_DURATION_S:g} s")
    own, length_s = parts.get(showing, [showing]), shown_s(showing, parts)
    heard = [levels for part in own if (levels := _find_on_radio(history, part)) is not None]
    if len(heard) == len(own):
        return sound_signatures(Sound(0, np.concatenate(heard)), (0, length_s))
    samples, marks = _joined(history, own)
    draft = _Draft(samples, length_s)
    # A programme's showings slip against each other, and its cuts are too many to matter.
    for other in others if length_s <= MAX_SPOT_S else ():
        if other != showing and (found := _find(history, other)):
            draft.improve(found[-1])
    descriptors = draft.descriptors(0, draft.count)
    if not marks or flatness(descriptors).min() >= FLAT:
        raise MediaError("has nothing to recognise: it is black, flat, frozen or colour bars")
    pieces = [(m.start_s, m.end_s - m.start_s, m.features) for m in marks]
    shots = [0.0, *(m.start_s for m in marks[1:] if m.flags & OPENS_SHOT)]
    size = images.THUMBNAIL_WIDTH, images.THUMBNAIL_HEIGHT
    pixels = np.full((size[1], size[0], 3), 64, np.uint8)
    if thumbnail:
        pixels = np.asarray(images.from_webp(thumbnail).resize(size))
    return Signatures.build(
        in_s=0.0,
        duration_s=draft.count * draft.step_s,
        step_s=draft.step_s,
        track=PackedTrack(descriptors),
        pieces=np.array(pieces, PIECE),
        shots=np.array([(time, 0) for time in shots], SHOT),
        motion_levels=PackedMotion([quantise_motion(None)] * len(shots)),
        thumbnails=PackedThumbnails([(0.0, pixels)]),
        card=None,
        sparse=True,
    )
