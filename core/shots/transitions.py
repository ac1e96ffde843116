"""Cuts, fades and dissolves, found with a few seconds of look-ahead."""

from math import inf
from typing import Literal, NamedTuple

import numpy as np

from rerunwatch.core.pictures.planes import Floats, Indices, Mask, Times
from rerunwatch.core.shots.dissolves import find_dissolves
from rerunwatch.core.shots.looks import Looks, around
from rerunwatch.core.spans import Span

Transition = Literal["start", "cut", "fade", "dissolve"]

MARGIN_S = 3.5  # seen on either side of a boundary before it is believed
STRIDE_S = 14.0  # judged at a time, so that the margins are a small part of the work
MAX_PICTURES = 4096  # held; above 195 pictures a second, the margins shrink
MIN_SPACING_S = {"cut": 0.1, "fade": 0.4, "dissolve": 0.4}

FLASH_S = 0.24
FLASH_LEVELS, FLASH_SHARE = 2.0, 0.08  # above the brightness around it
FLASH_ALLOWANCE = 1.0  # a flash's other steps lower the score of a cut within it

NEAR_S, HELD_S = 0.2, 0.9  # the reach of a step's neighbours, and where pictures are held
MIN_CUT_DISTANCE = 0.3
FLAT_CUT_TONES, FLAT_CUT_RISE = 3.0, 8.0

FLAT_CONTRAST, FLAT_SHARE, FLAT_REACH_S = 0.8, 0.15, 1.2
LIT_CONTRAST = 2.5
RAMP_S, RAMP_SHARE = 0.5, 0.6
MIN_FLAT_SHOT_S = 0.7  # a shorter rest between two fades is part of one transition


class Boundary(NamedTuple):
    time: float  # of the new shot's first picture; in a gradual transition, the middle one
    transition: Transition


class TransitionFinder:
    """Takes every picture, and returns each boundary at most MARGIN_S + STRIDE_S late."""

    def __init__(self) -> None:
        self._runs: list[Looks] = []
        self._start_s = self._judged_s = self._last_s = -inf

    @property
    def settled_s(self) -> float:
        """Every boundary before this time has been returned."""
        return self._judged_s - max(MIN_SPACING_S.values())

    def push(self, times: Times, small: Floats) -> list[Boundary]:
        if not self._runs:
            self._start_s = self._judged_s = float(times[0])
        self._runs.append(Looks.of(times, small))
        crowded = sum(map(len, self._runs)) > MAX_PICTURES
        if times[-1] < self._judged_s + STRIDE_S + MARGIN_S and not crowded:
            return []
        looks = Looks.join(self._runs)
        margin = min(looks.count_in(MARGIN_S), len(looks) - 1, MAX_PICTURES // 6)
        self._runs = [looks[-2 * margin - 1 :]]
        return self._settle(looks, float(looks.times[-margin - 1]))

    def flush(self) -> list[Boundary]:
        runs, self._runs = self._runs, []
        return self._settle(Looks.join(runs), inf) if runs else []

    def _settle(self, looks: Looks, until_s: float) -> list[Boundary]:
        settled = []
        for boundary in find_boundaries(looks):
            # The middle of a dissolve may fall a little earlier than it did in the last window.
            time, spacing_s = boundary.time, MIN_SPACING_S[boundary.transition]
            earliest_s = max(self._judged_s - spacing_s, self._last_s + spacing_s)
            if boundary.transition != "cut":
                earliest_s = max(earliest_s, self._start_s + spacing_s)
            if earliest_s <= time < until_s:
                settled.append(boundary)
                self._last_s = time
        self._judged_s = max(self._judged_s, until_s)
        return settled


def find_boundaries(looks: Looks) -> list[Boundary]:
    """The boundaries within a run of pictures, in order."""
    if len(looks) < 2:
        return []
    fades, faded, blinks = _fades(looks)
    steady = ~(_flashes(looks) | blinks)
    if np.count_nonzero(steady) < 2:
        return []
    cuts = [time for time in _cuts(looks, steady) if not any(a <= time <= b for a, b in faded)]
    dissolves = [
        time
        for time in find_dissolves(looks[steady], cuts + fades)
        if not any(a <= time <= b for a, b in faded)
    ]
    return sorted(
        [Boundary(time, "cut") for time in cuts]
        + [Boundary(time, "fade") for time in fades]
        + [Boundary(time, "dissolve") for time in dissolves]
    )


def _flashes(looks: Looks) -> Mask:
    """The pictures that are brighter than their surroundings for only a moment."""
    reach = looks.count_in(FLASH_S / 2)
    if looks.picture_s > FLASH_S / 2:
        return np.zeros(len(looks), bool)  # too few pictures to tell a flash from a shot
    level = around(around(looks.brightness, reach).min(axis=1), reach).max(axis=1)
    flashes: Mask = looks.brightness - level > FLASH_LEVELS + FLASH_SHARE * np.abs(level)
    return flashes


def _usual(steps: Floats, reach: int) -> Floats:
    """The second highest of each step's neighbours: the highest may be another cut."""
    rows = around(np.pad(steps, 1), reach)[1:-1].copy()
    rows[:, reach] = 0
    return np.sort(rows, axis=1)[:, -2]


def _cuts(looks: Looks, steady: Mask) -> list[float]:
    """Steps between steady pictures that stand out in both layout and tones."""
    kept = np.flatnonzero(steady)
    single = _scores(looks, np.arange(len(looks)))
    scores = single if steady.all() else _scores(looks, kept)
    cuts = []
    for step in np.flatnonzero(scores > 0):
        earlier, later = kept[step : step + 2]
        # A pan past a lamp is as brief as a flash, but none of its own steps stands out.
        sharpest = earlier + single[earlier:later].argmax()
        score = min(scores[step], single[sharpest] + FLASH_ALLOWANCE)
        if score + 2.2 * np.log(looks.unexplained(earlier, later) + 0.02) > 0:
            cuts.append(float(looks.times[sharpest + 1]))
    return cuts


def _scores(looks: Looks, kept: Indices) -> Floats:
    """How like a cut each step between these pictures is, by a logistic regression.

    The costly term, what motion leaves unexplained, is left to the caller: it only lowers a score.
    """
    earlier, later = kept[:-1], kept[1:]
    distances, tones = looks.distances(earlier, later), looks.tone_distances(earlier, later)
    near, far = (max(looks.count_in(seconds), 2) for seconds in (NEAR_S, HELD_S))
    usual, usual_tones = _usual(distances, near), _usual(tones, near)
    # Where pictures are held, as in stop motion, the steps to compare with lie further off.
    held = usual < 0.05
    usual[held] = np.minimum(_usual(distances, far), 0.4)[held]
    usual_tones[held] = np.minimum(_usual(tones, far), 0.04)[held]
    scores: Floats = (
        1.6
        + 2.0 * distances
        + 3.3 * np.log((distances + 1e-6) / (usual + 0.1))
        + 1.8 * np.log(tones + 0.01)
        + 2.1 * np.log((tones + 0.005) / (usual_tones + 0.01))
        - 1.1 * np.log(later - earlier)
    )
    scores[distances < np.maximum(MIN_CUT_DISTANCE, usual)] = -inf
    # Flat pictures have no layout to differ in.
    flat = np.maximum(looks.contrast[earlier], looks.contrast[later]) < LIT_CONTRAST
    scores[flat & (tones > np.maximum(FLAT_CUT_TONES, FLAT_CUT_RISE * usual_tones))] = inf
    return scores


def _fades(looks: Looks) -> tuple[list[float], list[Span], Mask]:
    """The fades, the stretches that they explain, and flat pictures that pass in a blink."""
    times, contrast = looks.times, looks.contrast
    reach, ramp = looks.count_in(FLAT_REACH_S), looks.count_in(RAMP_S)
    rows = around(contrast, reach)
    before, after = rows[:, :reach].max(axis=1), rows[:, -reach:].max(axis=1)
    flat = contrast < np.maximum(FLAT_CONTRAST, FLAT_SHARE * np.minimum(before, after))
    fades, faded, blinks = [], [], np.zeros(len(looks), bool)

    def rises(side: Floats, peak: float) -> bool:
        """Whether the contrast, going away from a flat run, grows step by step."""
        return bool(len(side) and peak > LIT_CONTRAST and side[0] < RAMP_SHARE * side[:ramp].max())

    for first, stop in np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2):
        out = rises(contrast[:first][::-1], before[first])
        into = rises(contrast[stop:], after[stop - 1])
        start_s, end_s = float(times[first]), float(times[min(stop, len(times) - 1)])
        inner = first > 0 and stop < len(times)
        if inner and end_s - start_s < FLASH_S and not (out and into):
            blinks[first:stop] = True
        elif end_s - start_s >= MIN_FLAT_SHOT_S:
            edges = [start_s] * out + [end_s] * into
            fades += edges
            faded += [(time - RAMP_S / 2, time + RAMP_S / 2) for time in edges]
        elif out or into:
            middle_s = float(times[(first + stop) // 2])
            fades += [middle_s if out and into else end_s if out else start_s] * bool(inner)
            faded.append((start_s - out * RAMP_S / 2, end_s + into * RAMP_S / 2))
    return fades, faded, blinks
