"""Dissolves: stretches whose middle picture is a blend of their two ends."""

import numpy as np

from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Floats, Indices
from rerunwatch.core.shots.looks import Looks

HALF_LENGTHS_S = (0.08, 0.16, 0.24, 0.36, 0.52, 0.76, 1.08)
STRIDE_S = 0.08
MIN_DISTANCE = 0.45
MAX_COSINE = 0.8  # above it, the ends are one picture in another light
NOISE_ENERGY = 200.0


def find_dissolves(looks: Looks, breaks: list[float]) -> list[float]:
    """The middle of each dissolve. None reaches across one of the times in `breaks`."""
    times = looks.times
    parts = np.searchsorted(sorted(breaks), times, "right")
    energy = np.vecdot(looks.detail, looks.detail) + NOISE_ENERGY
    directions = unit(looks.coarse)
    found = []
    for half in {looks.count_in(seconds) for seconds in HALF_LENGTHS_S} - {1}:
        middle = np.arange(half, len(looks) - half, looks.count_in(STRIDE_S))
        # The cheap tests come first, and leave few.
        ends = energy[middle - half] + energy[middle + half]
        middle = middle[
            (parts[middle - half] == parts[middle + half]) & (energy[middle] < 0.45 * ends)
        ]
        first, last = middle - half, middle + half
        middle = middle[
            (looks.distances(first, last) > MIN_DISTANCE)
            & (np.vecdot(directions[first], directions[last]) < MAX_COSINE)
        ]
        scores = _scores(looks, energy, parts, middle, half)
        found += [
            (score, times[at - half], times[at], times[at + half])
            for score, at in zip(scores.tolist(), middle.tolist(), strict=True)
            if score > 0
        ]
    kept: list[tuple[float, float, float]] = []
    for _, start_s, middle_s, end_s in sorted(found, reverse=True):
        if all(end_s < other[0] - 0.2 or start_s > other[2] + 0.2 for other in kept):
            kept.append((start_s, float(middle_s), end_s))
    return sorted(middle_s for _, middle_s, _ in kept)


def _progress(rows: Floats, middle: Indices, half: int) -> Floats:
    """How far the middle picture has come along the line from the first to the last."""
    first = rows[middle - half]
    span = rows[middle + half] - first
    share: Floats = np.vecdot(rows[middle] - first, span) / (np.vecdot(span, span) + 1)
    return share


def _scores(looks: Looks, energy: Floats, parts: Indices, middle: Indices, half: int) -> Floats:
    """Weighted by a logistic regression; docs/method/shots.md says what a dissolve is."""
    first, last, quarter = middle - half, middle + half, half // 2

    def off_line(rows: Floats) -> Floats:
        span, error = rows[last] - rows[first], rows[middle] - (rows[first] + rows[last]) / 2
        share: Floats = np.vecdot(error, error) / (np.vecdot(span, span) + 1)
        return share

    # An even blend of two unrelated pictures has half their mean energy, however they move.
    dip = np.abs(np.log(4 * energy[middle] / (energy[first] + energy[last])))
    slope = np.maximum(
        energy[middle - quarter] / energy[first], energy[middle + quarter] / energy[last]
    )
    # What happens just outside tells a transition from a scene that keeps changing.
    before = np.maximum(first - half, parts.searchsorted(parts[middle]))
    after = np.minimum(last + half, parts.searchsorted(parts[middle], "right") - 1)
    drift = looks.tone_distances(before, first) + looks.tone_distances(last, after)
    scores: Floats = (
        -9.6
        - 5.7 * dip
        - 4.6 * np.log(slope)
        + 2.6 * looks.distances(first, last)
        - 3.4 * np.log(off_line(looks.coarse) + 0.03)
        + 1.9 * np.log(off_line(looks.detail) + 0.05)
        + 1.9 * (looks.distances(before, first) + looks.distances(last, after))
        - 6.5 * np.abs(_progress(looks.tones, middle, half) - 0.5)
        - 1.9 * np.log((drift + 0.02) / (looks.tone_distances(first, last) + 0.02))
    )
    return scores
