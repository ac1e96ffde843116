"""One unbroken spell of a feed's history: sealed segments, then what is still open."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from rerunwatch.core.alignment.stretch import MAX_SKIMMED_S, OUTAGE_S
from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.history.segments import LONE, OPENS_SHOT, PATCH, PIECE, REPEATED, Segment
from rerunwatch.core.index.pieces import Features
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.planes import Bytes, Floats, Times
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import FEATURE_SCALE, Table
from rerunwatch.core.sound.levels import STEP_S, Sound, frames_of
from rerunwatch.core.spans import Span, overlap_s

SEGMENT_S = 30.0
UNSEALED_S = 10.0  # long enough to learn whether a piece is a repeat
SOUND_SKEW_S = 1.0  # a segment's sound reaches no further than this past its pictures
MAX_PAIR_S = 0.22  # no three samples lie closer together, which bounds the bytes
# Sound takes half of the bytes. So beside it a sample is not sealed if its neighbours, at most so
# far apart, give it within this residual; and of sound that was heard before, every third patch is.
GUESSED_S, GUESSED_RESIDUAL, REPEATED_EVERY = 0.5, 0.02, 3
CUT = 0.9  # the residual between two samples past which nothing lies between them


@dataclass(slots=True)
class Mark:
    """What history keeps of a piece."""

    start_s: float
    end_s: float
    flags: int
    features: Features
    sealed: bool = False  # a segment now holds it, or it is forgotten

    @property
    def query(self) -> Floats:
        """Its features, as a row to look up."""
        return (self.features / np.float32(FEATURE_SCALE))[None].astype(np.float32)


def _start(segment: Segment) -> float:
    return segment.start_s


def interpolated(known: Samples, grid: Times) -> Floats:
    """Guesses at the descriptors at these times; zero where no sample is near."""
    if len(known) < 2:
        return np.zeros((len(grid), TERMS), np.float32)
    times, seen = known.times, known.descriptors
    before = np.minimum(np.maximum(times.searchsorted(grid + 1e-3) - 1, 0), len(times) - 2)
    gaps = (times[1:] - times[:-1])[before]
    share = np.minimum(np.maximum((grid - times[before]) / gaps, 0), 1).astype(np.float32)
    across_cut = (2 - 2 * np.vecdot(seen[1:], seen[:-1]) > CUT)[before]
    share = np.where(across_cut, np.rint(share), share)[:, None]
    guessed = unit(seen[before] * (1 - share) + seen[before + 1] * share)
    nearest_s = np.minimum(np.abs(grid - times[before]), np.abs(grid - times[before + 1]))
    guessed[nearest_s > OUTAGE_S / 2] = 0
    return guessed


class Reel:
    """As a track, it fills the time between its samples by interpolation."""

    step_s = 0.04
    sparse = True

    def __init__(self, feed: str, name: str) -> None:
        self.feed, self.name = feed, name
        self.segments: list[Segment] = []
        self.open_marks: list[Mark] = []
        self.open_patches: list[Mark] = []
        self.radio = False  # it has sound alone
        self.other_tracks = False  # the feed has more sound tracks than the one that is kept
        self.loops: dict[float, float] = {}  # the end of each, by its start
        self.copied: list[Span] = []  # long stretches that have since been rerun, and decoded
        self.epochs = Epochs(0.0)  # of the open part
        self._open, self._sound = Samples.join([]), Sound.empty()
        self.has_sound = False
        self._last_times = [-inf, -inf]

    @property
    def end_s(self) -> float:
        if len(self._open):
            return float(self._open.times[-1]) + self.step_s
        if self.radio and self._sound:
            return self._sound.last * STEP_S
        return self.segments[-1].end_s if self.segments else 0.0

    @property
    def start_s(self) -> float:
        if self.segments:
            return self.segments[0].start_s
        return float(times[0]) if len(times := self._open_times()) else self.end_s

    @property
    def known(self) -> Span:
        """The stretch of its sound that may be matched."""
        return self.segments[0].start_s if self.segments else self._sound.first * STEP_S, self.end_s

    @property
    def count(self) -> int:
        return max(round(self.end_s / self.step_s), 1)

    def clock(self, time: float) -> float:
        """A time of this reel on the clock that all feeds share."""
        if not self.segments or (
            (len(self._open) or self._sound) and time >= self.segments[-1].end_s
        ):
            return self.epochs.clock(time)
        segment = self.segments[max(bisect_right(self.segments, time, key=_start) - 1, 0)]
        return segment.epochs.clock(time)

    def dated_parts(self, since_s: float = -inf) -> list[tuple[Span, Epochs]]:
        """The segments that reach past a time, and then the open part."""
        parts = [(each.span, each.epochs) for each in self._overlapping((since_s, inf))]
        sealed_s = self.segments[-1].end_s if self.segments else self.start_s
        return [*parts, ((sealed_s, self.end_s), self.epochs)]

    def redate(self, epochs: Epochs, since_s: float) -> tuple[list[Segment], list[Span]]:
        """Take better dates from a time on. Returns the segments that moved, and the old dates."""
        wrong = [
            dates
            for span, old in self.dated_parts(since_s)
            if old.differs(epochs, span)
            for dates in old.dates(span)
        ]
        recent = self._overlapping((since_s, inf))
        moved = [each for each in recent if each.epochs.differs(epochs, each.span)]
        for segment in moved:
            segment.epochs = epochs.within(segment.span)
        self.epochs = epochs
        return moved, wrong

    def looped_s(self, span: Span) -> float:
        return sum(overlap_s(span, loop) for loop in self.loops.items())

    @property
    def heard(self) -> int:
        """The number of the frame of sound that would come next, while it is open."""
        return self._sound.last

    @property
    def skimming(self) -> bool:
        return self._open.lone is not None and bool(self._open.lone[-1:].any())

    def was_skimmed(self, span: Span) -> bool:
        """Whether it has only key frames for any time in a span, or near it."""
        flags = (segment.pieces["flags"] for segment in self._overlapping(span))
        in_open_part = self._open.between(*span).is_lone.any()
        return bool(in_open_part) or any((each & LONE).any() for each in flags)

    def rewind(self, time: float) -> float:
        """Forget the key frames since a time, as they come again among the other pictures.

        Returns the time from which it can take pictures.
        """
        times = self._open.times
        if not (self.skimming and time <= times[-1]):
            return -inf
        # One picture stays, so that the open part still begins where the last segment ends.
        self._open = self._open[: max(int(times.searchsorted(time - 1e-3)), 1)]
        kept_s = float(self._open.times[-1])
        self._last_times = [-inf, kept_s]
        while self.open_marks and self.open_marks[-1].start_s > kept_s:
            self.open_marks.pop().sealed = True
        return kept_s

    def record(self, samples: Samples) -> None:
        kept = []
        for index, time in enumerate(samples.times.tolist()):
            if time - self._last_times[0] >= MAX_PAIR_S and time > self._last_times[1] + 0.002:
                self._last_times = [self._last_times[1], time]
                kept.append(index)
        self._open = Samples.join([self._open, samples[np.array(kept, np.intp)]])

    def record_sound(self, run: Sound) -> None:
        """Frames that it has had already are passed over."""
        if run := run.between(self._sound.last if self.has_sound else run.first, run.last):
            self._sound, self.has_sound = Sound.join([self._sound, run]), True

    def insert(self, segment: Segment) -> None:
        self.radio = segment.radio
        self.other_tracks |= segment.other_tracks
        insort(self.segments, segment, key=_start)
        if segment.loop:
            self.loops[segment.loop[0]] = max(self.loops.get(segment.loop[0], 0), segment.loop[1])

    def drop(self, segment: Segment) -> None:
        del self.segments[bisect_left(self.segments, segment.start_s, key=_start)]
        oldest_s = self.segments[0].start_s if self.segments else segment.end_s
        self.loops = {first: last for first, last in self.loops.items() if last > oldest_s}
        self.copied = [span for span in self.copied if span[1] > oldest_s]

    def seal(self, everything: bool) -> Iterator[Segment]:
        """The segments that are due. They leave the open part, to come back by `insert`."""
        while len(times := self._open_times()):
            start_s = float(times[0])
            if not everything and self.end_s - start_s < SEGMENT_S + UNSEALED_S:
                return
            count = int(times.searchsorted(start_s + SEGMENT_S))
            end_s = float(times[count - 1]) + self.step_s
            until_s = float(times[count]) if count < len(times) else inf
            skimmed = self._open.is_lone[count - 1 : count + 1].any()
            if skimmed and until_s - end_s < MAX_SKIMMED_S:
                end_s = until_s
            samples, self._open = self._open[:count], self._open[count:]
            frames = frames_of((start_s - SOUND_SKEW_S, min(until_s, end_s + SOUND_SKEW_S)))
            sound = self._sound.between(frames.start, frames.stop)
            self._sound = self._sound.between(frames.stop, self._sound.last)
            pieces = _sealed(self.open_marks, start_s, until_s, PIECE)
            patches = _sealed(self.open_patches, start_s, until_s, PATCH)
            if len(samples) and sound:
                samples, patches = _thinned(samples), _thinned_patches(patches)
            loop = next((span for span in reversed(self.loops.items()) if span[1] > start_s), None)
            span = start_s, end_s
            head = self.feed, self.name, self.epochs.within(span), span
            yield Segment.build(*head, samples, pieces, loop, sound, patches, self.other_tracks)

    def levels(self, first: int, last: int) -> Bytes:
        """As a sound track. It is LOST where the reel has no sound."""
        runs = [self._sound]
        if not (self._sound and self._sound.first <= first):
            span = first * STEP_S - SOUND_SKEW_S, last * STEP_S + SOUND_SKEW_S
            runs = [*(segment.sound() for segment in self._overlapping(span)), self._sound]
        if len(runs := [run.between(first, last) for run in runs]) > 1:
            return Sound.join(runs).levels(first, last)
        return runs[0].levels(first, last)

    def samples(self, start_s: float, end_s: float = inf) -> Samples:
        runs = [segment.samples() for segment in self._overlapping((start_s, end_s))]
        if len(self._open) and end_s > self._open.times[0]:
            runs.append(self._open)
        return Samples.join([run.between(start_s, end_s) for run in runs])

    def marks(self, start_s: float, end_s: float) -> list[Mark]:
        """The pieces that start within these times."""
        stored = [
            Mark(segment.start_s + offset_s, segment.start_s + offset_s + length_s, flags, features)
            for segment in self._overlapping((start_s - 1, end_s + 1))
            for offset_s, length_s, flags, features in segment.pieces.tolist()
        ]
        return [mark for mark in stored + self.open_marks if start_s <= mark.start_s < end_s]

    def cuts(self, start_s: float, end_s: float) -> list[float]:
        """When decoded shots open. Pieces pass over a cut that comes soon after another."""
        marks, seen = self.marks(start_s, end_s), self.samples(start_s - OUTAGE_S, end_s)
        changes = 2 - 2 * np.vecdot(seen.descriptors[1:], seen.descriptors[:-1])
        times = seen.times[1:][(changes > CUT) & ~seen.is_lone[1:]]
        opening = [m.start_s for m in marks if m.flags & (OPENS_SHOT | LONE) == OPENS_SHOT]
        return sorted([*opening, *times[times >= start_s].tolist()])

    def descriptors(self, first: int, last: int) -> Floats:
        grid: Times = np.arange(first, last, dtype=float) * self.step_s
        known = self.samples(grid[0] - OUTAGE_S, grid[-1] + OUTAGE_S)
        return interpolated(known, grid)

    def _overlapping(self, span: Span) -> list[Segment]:
        first = max(bisect_right(self.segments, span[0], key=_start) - 1, 0)
        last = bisect_left(self.segments, span[1], key=_start)
        return [segment for segment in self.segments[first:last] if segment.end_s > span[0]]

    def _open_times(self) -> Times:
        """Those of the open part's pictures, or on radio of the sound that was heard."""
        return self._sound.heard_times() if self.radio else self._open.times


def _thinned(samples: Samples) -> Samples:
    """Never two in a row are left out, and none in fast motion or at a cut."""
    times, seen = samples.times, samples.descriptors
    gaps = times[2:] - times[:-2]
    share = ((times[1:-1] - times[:-2]) / gaps).astype(np.float32)[:, None]
    residuals = 2 - 2 * np.vecdot(seen[1:-1], unit(seen[:-2] * (1 - share) + seen[2:] * share))
    needless = (gaps <= GUESSED_S) & (residuals < GUESSED_RESIDUAL) & ~samples.is_lone[1:-1]
    kept = np.ones(len(samples), bool)
    for before in needless.nonzero()[0].tolist():
        kept[before + 1] = not kept[before]
    return samples[kept]


def _thinned_patches(patches: Table) -> Table:
    is_new = patches["flags"] & REPEATED == 0
    kept: Table = patches[is_new | (np.arange(len(patches)) % REPEATED_EVERY == 0)]
    return kept


def _sealed(marks: list[Mark], start_s: float, until_s: float, kind: np.dtype[Any]) -> Table:
    """Take the marks that start before a time out of a list."""
    taken = [mark for mark in marks if mark.start_s < until_s]
    del marks[: len(taken)]
    for mark in taken:
        mark.sealed = True
    rows = [(m.start_s - start_s, m.end_s - m.start_s, m.flags, m.features) for m in taken]
    return np.array(rows, kind)
