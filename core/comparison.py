"""The finer comparison: a feed's pictures against a reference's, one by one."""

from typing import NamedTuple, Protocol

import numpy as np

from rerunwatch.core.descriptors import flatness
from rerunwatch.core.pictures import Floats, Indices, Mask, Times

UNLIKE = 0.4  # the residual past which pictures earn nothing in a fit
MISMATCH_COST = 0.3  # pins a still picture between the cuts around it
NOISE = 0.002  # the residual that coding leaves even between equal pictures
CHANGE_S = 0.45  # changes are taken over at least this long
SHIFT_S = 0.4  # a true alignment beats the ones this far off
SPEED_COST = 2.0  # what another speed must gain over the normal one
MAX_PICTURE_S = 0.5  # the most time that one picture speaks for


class Track(Protocol):
    step_s: float
    count: int

    def descriptors(self, first: int, last: int) -> Floats: ...


class Line(NamedTuple):
    """The map from feed time to reference time."""

    origin_s: float  # when the reference's first picture is, or would be, shown
    speed: float

    def to_reference(self, time: float) -> float:
        return (time - self.origin_s) * self.speed

    def to_feed(self, time: float) -> float:
        return self.origin_s + time / self.speed

    def numbers(self, times: Times, track: Track) -> Indices:
        return np.rint((times - self.origin_s) * (self.speed / track.step_s)).astype(np.intp)


class Fit(NamedTuple):
    line: Line
    gain: float  # for each picture
    slack: int  # how many other offsets do about as well


def _rows(track: Track, numbers: Indices) -> tuple[Floats, Indices]:
    """The part of the track that holds these numbers, and their places in it, clamped."""
    first = min(max(int(numbers.min()), 0), track.count - 1)
    last = min(max(int(numbers.max()), 0), track.count - 1)
    return track.descriptors(first, last + 1), np.minimum(
        np.maximum(numbers - first, 0), last - first
    )


def targets(track: Track, line: Line, times: Times) -> Floats:
    """The reference's descriptors at these feed times."""
    rows, places = _rows(track, line.numbers(times, track))
    return rows[places]


def fit(
    track: Track, times: Times, seen: Floats, pivot_s: float, places: range, speeds: list[float]
) -> Fit:
    """The best line that shows one of the track's `places` at `pivot_s`."""
    steps = np.rint(np.multiply.outer(speeds, (times - pivot_s) / track.step_s)).astype(np.intp)
    first, last = places.start + int(steps.min()), places.stop + int(steps.max())
    inside = slice(max(first, 0), min(last, track.count))
    gains = np.zeros((len(times), last - first), np.float32)
    if inside.start < inside.stop:
        residuals = (2 + NOISE) - 2 * (seen @ track.descriptors(inside.start, inside.stop).T)
        likeness = np.maximum(np.log(UNLIKE / residuals), -MISMATCH_COST)
        likeness *= 1 - 0.9 * flatness(seen)[:, None]
        gains[:, inside.start - first : inside.stop - first] = likeness
    row, item = gains.strides
    shape = len(times), gains.shape[1] - len(places) + 1, len(places)
    sweeps = np.ndarray(shape, np.float32, gains, strides=(row, item, item))
    totals = sweeps[np.arange(len(times)), steps - steps.min()].sum(axis=1)
    totals -= np.array([0 if speed == 1 else SPEED_COST for speed in speeds], np.float32)[:, None]
    which, place = divmod(int(totals.argmax()), len(places))
    best, speed = float(totals[which, place]), speeds[which]
    slack = int(np.count_nonzero(totals[which] > best - 1 - 0.03 * len(times))) - 1
    return Fit(
        Line(pivot_s - places[place] * track.step_s / speed, speed), best / len(times), slack
    )


class Comparison(NamedTuple):
    """For each of the feed's pictures."""

    inside: Mask  # whether the line puts it within the reference
    residuals: Floats  # squared distance: 0 if the same, about 2 if unrelated
    unlike: Mask  # whether it plainly looks different
    scores: Floats  # above 0 where it may well be the reference's picture
    evidence: Floats  # the log of how much better this moment explains it than any near by


def compare(track: Track, line: Line, times: Times, seen: Floats) -> Comparison:
    numbers = line.numbers(times, track)
    inside = (numbers >= 0) & (numbers < track.count)
    shift = round(SHIFT_S / track.step_s)
    rows, places = _rows(track, numbers[:, None] + np.array([0, -1, 1, -shift, shift]))
    around = rows[places]
    all_residuals = np.maximum(2 - 2 * np.vecdot(around, seen[:, None]), 0)
    # A change of frame rate shows some pictures a little early or late.
    each = np.arange(len(times))
    nearest = (all_residuals[:, :3] * np.array([1, 2, 2], np.float32)).argmin(axis=1)
    residuals, around[:, 2] = all_residuals[each, nearest], around[each, nearest]
    flat_seen, flat_known = flatness(seen), flatness(around[:, 2])

    earlier = np.maximum(times.searchsorted(times - CHANGE_S, "right") - 1, inside.argmax())
    seen_change, known_changes = seen - seen[earlier], around[:, 2:] - around[earlier, 2:]
    seen_energy, known_energies = (np.vecdot(c, c) for c in (seen_change, known_changes))
    shared = np.vecdot(known_changes, seen_change[:, None])
    unexplained = seen_energy[:, None] + known_energies - 2 * shared
    known_energy = known_energies[:, 0]
    lit = 1 - np.maximum(flat_seen, flat_known)
    # Damage and overlays add changes of their own, which say little against a match.
    weight = known_energy / (known_energy + NOISE + 0.3 * seen_energy) * lit * lit[earlier]
    alike = 2 * shared[:, 0] / (seen_energy + known_energy + 1e-9)
    change = weight * np.minimum(np.maximum((alike - 0.45) / 0.3, -1.3), 1)

    looks = np.minimum(np.maximum((0.45 - residuals) / 0.3, -1), 0.35)
    faint = (np.maximum(flat_seen, flat_known) > 0.1) & (np.minimum(flat_seen, flat_known) > 0.02)
    looks[faint] = np.maximum(looks[faint], 0.1)
    # A change that starts at a foreign picture tells nothing of this one.
    change[looks[earlier] < 0] = 0
    change = np.maximum(change, -0.2 - residuals / (4 * NOISE))  # nor can an exact match be wrong
    scores = np.where(inside, np.minimum(np.maximum(looks + change, -1), 1), -1)

    by_looks = (all_residuals[:, 3:].min(axis=1) + NOISE) / (residuals + NOISE)
    other_changes = np.minimum(unexplained[:, 1:].min(axis=1), seen_energy)
    by_change = (other_changes + NOISE / 2) / (unexplained[:, 0] + NOISE / 2)
    evidence = np.minimum(np.log(np.maximum(by_looks, by_change)), 3) * lit
    return Comparison(inside, residuals, looks < 0, scores, evidence)
