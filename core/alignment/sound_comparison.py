"""Comparing two sounds, frame by frame, by how their levels move."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, floor, log

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.pictures.planes import Floats, Mask, Times
from rerunwatch.core.sound import beds
from rerunwatch.core.sound.levels import (
    BAND_RATIO,
    BANDS,
    STEP_S,
    Soundtrack,
    decibels,
    is_lost,
    windows,
)
from rerunwatch.core.sound.movement import STEADY_OVER, movement, moving_mean, widened

# Squared decibels in each band by which a sound must move before its movement counts. Codecs and
# time stretching move a steady sound by about this much.
JITTER = 2.0
# The correlation over a second. Right sound stays above 0.55 through harsh chains, and another
# voice over the same music goes below 0.4 unless the music drowns it.
SAME = 0.42
SCORED_OVER = 5  # frames, about a syllable
COVERED_DB = 5.0  # above its level in the pauses, where a band counts for a third
_SUBSTEPS = 2  # offsets are tried this many to a frame
_AT_ONCE = 100  # frames; each is compared with all the sound that any of them may meet


def fit(
    known: Soundtrack, heard: Soundtrack, frames: range, lines: Sequence[Line], reach_s: float
) -> Line:
    """The best of these lines for some of the known frames, each moved by up to `reach_s`."""
    times = np.arange(frames.start, frames.stop) * STEP_S
    places = np.array([line.origin_s + times / line.speed for line in lines]) / STEP_S
    reach = ceil(reach_s / STEP_S)
    first, last = floor(places.min()) - reach, ceil(places.max()) + reach + 1
    wanted = movement(decibels(known.levels(frames.start, frames.stop)))
    seen = movement(decibels(heard.levels(first, last)))
    between = seen[:-1] + seen[1:]
    between *= np.sqrt(np.vdot(seen, seen) / (np.vdot(between, between) + 1))  # or it would lose
    fine = np.empty((2 * len(seen) - 1, BANDS), np.float32)
    fine[::2], fine[1::2] = seen, between
    shifts = np.arange(-reach * _SUBSTEPS, reach * _SUBSTEPS + 1)
    earliest = np.rint((places - first) * _SUBSTEPS).astype(np.intp) + shifts[0]
    totals = np.zeros((len(lines), len(shifts)), np.float32)
    for part in (slice(at, at + _AT_ONCE) for at in range(0, len(wanted), _AT_ONCE)):
        columns = earliest[:, part] - (low := earliest[:, part].min())
        products = wanted[part] @ fine[low : low + columns.max() + len(shifts)].T
        starts = columns + np.arange(len(products)) * products.shape[1]
        totals += np.einsum("lfs->ls", windows(products.ravel(), len(shifts), 1)[starts])
    # Where nothing tells them apart, the earlier line and the smaller shift win.
    which, shift = divmod(int((totals - np.abs(shifts)).argmax()), len(shifts))
    best = lines[which]
    return best._replace(origin_s=best.origin_s + float(shifts[shift]) * STEP_S / _SUBSTEPS)


@dataclass(frozen=True, slots=True)
class SoundComparison:
    """Frame by frame of the known sound."""

    known_db: Floats
    heard_db: Floats
    lost: Mask  # on either side
    known: Floats  # the movements
    heard: Floats

    def likeness(self, window: int, ignored: Mask | None = None) -> Floats:
        """The correlation around each frame. It is near 1 too where neither sound moves."""
        ignored = widened(self.lost if ignored is None else self.lost | ignored, STEADY_OVER // 2)
        pairs = (self.known, self.heard), (self.known, self.known), (self.heard, self.heard)
        sums = np.stack([np.vecdot(*pair) for pair in pairs], axis=1) * ~ignored[:, None]
        # Windows stay inside, or one at an end would rest on half as many frames.
        means = moving_mean(sums, window) + np.float32(JITTER * BANDS)
        half = min(window // 2, (len(means) - 1) // 2)
        shared, known, heard = means[np.arange(len(means)).clip(half, len(means) - 1 - half)].T
        correlation: Floats = shared / np.sqrt(known * heard)
        return correlation

    def music_likeness(self, equalising: Floats) -> float:
        """How alike the spectra's peaks and dips are where neither voice covers them."""
        if 2 * self.lost.sum() > len(self.lost):
            return 0.0
        pair = self.known_db[~self.lost], self.heard_db[~self.lost] - equalising
        known, heard = map(beds.peaks, pair)
        weights = np.exp(-(beds.voiced_db(pair[0]) + beds.voiced_db(pair[1])) / COVERED_DB)
        own, others = np.vdot(weights, known**2), np.vdot(weights, heard**2)
        return float(np.vdot(weights, known * heard) / np.sqrt(own * others + 1))

    def scores(self) -> Floats:
        """For each frame: above 0 if it is the same sound, below if not, and 0 if nothing moves."""
        shared = moving_mean(np.vecdot(self.known, self.heard), SCORED_OVER)
        energies = np.vecdot(self.known, self.known) + np.vecdot(self.heard, self.heard)
        energy = moving_mean(energies, SCORED_OVER) / 2
        scores = (shared - SAME * energy) / (energy + JITTER * BANDS)
        return (scores * ~widened(self.lost, STEADY_OVER // 2)).astype(np.float32, copy=False)


def compare(known: Soundtrack, heard: Soundtrack, frames: range, line: Line) -> SoundComparison:
    """A change of speed may or may not have changed the pitch: the better reading is taken."""
    known_levels = known.levels(frames.start, frames.stop)
    pitched, lost = readings(heard, frames, line)
    known_db = decibels(known_levels)
    wanted = movement(known_db)
    (heard_db, seen), *others = ((each, movement(each)) for each in pitched)
    for other_db, other in others:
        if np.vdot(other - seen, other + seen - 2 * wanted) < 0:  # it is nearer
            heard_db, seen = other_db, other
    return SoundComparison(known_db, heard_db, lost | is_lost(known_levels), wanted, seen)


def readings(heard: Soundtrack, frames: range, line: Line) -> tuple[list[Floats], Mask]:
    """The decibels at some known frames, for each pitch that is possible; and which were lost."""
    places = (line.origin_s + np.arange(frames.start, frames.stop) * STEP_S / line.speed) / STEP_S
    heard_db, lost = _at(heard, places)
    return [heard_db, *([heard_db @ _pitched_back(line.speed)] if line.speed != 1 else [])], lost


def _at(track: Soundtrack, places: Times) -> tuple[Floats, Mask]:
    """The decibels between frames, and whether a frame beside each place is lost."""
    first = floor(places[0])
    levels = track.levels(first, floor(places[-1]) + 2)
    before = np.floor(places).astype(np.intp) - first
    share = (places - first - before).astype(np.float32)[:, None]
    levels_db, lost = decibels(levels), is_lost(levels)
    between: Floats = levels_db[before] * (1 - share) + levels_db[before + 1] * share
    return between, lost[before] | lost[before + 1]


@lru_cache(maxsize=64)
def _pitched_back(pitch: float) -> Floats:
    """The matrix that takes levels back to the bands that they had before a change of pitch."""
    bands = np.arange(BANDS, dtype=np.float32)
    sources = (bands + log(pitch) / log(BAND_RATIO)).clip(0, BANDS - 1)
    matrix: Floats = np.maximum(1 - np.abs(sources - bands[:, None]), 0)
    return matrix
