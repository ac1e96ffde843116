"""From a picture-by-picture comparison to the stretch of a feed that matches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rerunwatch.core.analysis.pictures import Floats, Span, Times
from rerunwatch.core.matching.comparison import Comparison, Line, Track

MAX_SILENCE_S = 2.0  # without any picture
MAX_PICTURE_S = 0.5  # the most time that one picture speaks for
OUTAGE_S = 0.95  # longer than any encoder leaves between anchors
EDGE_REACH_S = 0.7
FOREIGN = 1.3
DRIFT_COST = 0.7


@dataclass(frozen=True, slots=True)
class Stretch:
    """The part of a feed that an alignment explains."""

    start_s: float
    end_s: float
    reference_start_s: float
    reference_end_s: float
    missing_s: float  # inside it
    evidence: float  # summed over its seconds
    telling_s: float  # how long it moves enough to give any
    residual: float  # the median

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def span(self) -> Span:
        return self.start_s, self.end_s

    def then(self, later: "Stretch") -> "Stretch":
        return Stretch(
            self.start_s,
            later.end_s,
            self.reference_start_s,
            later.reference_end_s,
            self.missing_s + later.missing_s,
            self.evidence + later.evidence,
            self.telling_s + later.telling_s,
            later.residual,
        )


class Extent(NamedTuple):
    """The pictures that match, the last included."""

    first: int
    last: int
    ended: bool  # no later picture can join them


def _shares(times: Times) -> Times:
    gaps: Times = times[1:] - times[:-1]
    shares: Times = np.minimum(
        np.concatenate([gaps, gaps[-1:] if len(gaps) else [0.04]]), MAX_PICTURE_S
    )
    return shares


def _reach(gains: Times, patience_s: float) -> tuple[int, bool]:
    """How many of the gains to take for the highest total, and whether to stop looking."""
    if not len(gains):
        return 0, False
    totals = np.concatenate([[0], gains.cumsum()])
    lost = np.maximum.accumulate(totals) - totals >= patience_s
    stop = int(lost.argmax()) if lost.any() else len(totals)
    return int(totals[:stop].argmax()), stop < len(totals)


def _drift(comparison: Comparison) -> Floats | float:
    """Counts against pictures far worse than the proven ones, that move and prove nothing."""
    proven = comparison.residuals[comparison.evidence > 0.3]
    if len(proven) < 5:
        return 0.0
    usual = np.partition(proven, len(proven) // 2)[len(proven) // 2]
    doubtful = (comparison.residuals > 20 * usual + 0.01) & (comparison.evidence <= 0.1)
    cost: Floats = DRIFT_COST * comparison.telling * doubtful
    return cost


def extent(comparison: Comparison, times: Times, seed_s: float, patience_s: float) -> Extent:
    """Grow a match both ways from a time within it, across up to `patience_s` of mismatch."""
    gains = (comparison.scores - _drift(comparison)) * _shares(times)
    seed = min(int(times.searchsorted(seed_s - 1e-4)), len(times) - 1)
    silences = ((times[1:] - times[:-1] > MAX_SILENCE_S).nonzero()[0] + 1).tolist()
    earliest = max((after for after in silences if after <= seed), default=0)
    latest = min((after for after in silences if after > seed), default=len(times))
    back, _ = _reach(gains[earliest:seed][::-1], patience_s)
    ahead, gave_up = _reach(gains[seed + 1 : latest], patience_s)
    return Extent(
        _edge(comparison, times, seed - back, -1, seed),
        _edge(comparison, times, seed + ahead, 1, seed),
        gave_up or latest < len(times),
    )


def _edge(comparison: Comparison, times: Times, index: int, direction: int, seed: int) -> int:
    """Move an end to where the residual jumps: scores lag, since a change takes time."""
    if not 0 <= index + direction < len(times) or not comparison.inside[index + direction]:
        return index
    near = (np.abs(times - times[index]) < EDGE_REACH_S) & comparison.inside
    # Most airings run to the reference's own end, so near it only a plain mismatch counts.
    rest = index + direction * comparison.inside[index::direction].nonzero()[0]
    at_own_end = 0 <= rest[-1] + direction < len(times)
    if at_own_end and near[rest].all() and not comparison.unlike[rest].any():
        return int(rest[-1])
    order = near.nonzero()[0][::direction]
    order = order[(order - seed) * direction >= 0]
    if len(order) < 2:
        return index
    # Beside foreign pictures, damaged ones still belong. Beside the same scene, any rise tells.
    residuals = comparison.residuals[order]
    levels = residuals if residuals[-1] > FOREIGN else np.log(residuals + 0.005)
    taken = np.arange(1, len(order))
    jumps = (levels.mean() * taken - levels.cumsum()[:-1]) / np.sqrt(taken * taken[::-1])
    return int(order[jumps.argmax()]) if jumps.max() > 0.3 else index


def measure(
    comparison: Comparison, times: Times, first: int, last: int, track: Track, line: Line
) -> Stretch:
    picture_s = track.step_s / line.speed
    head_s, tail_s = line.origin_s, line.to_feed(track.count * track.step_s)
    start_s, end_s = float(times[first]), float(times[last]) + picture_s
    # Between two pictures, an end is the reference's own where that fits, or else halfway.
    before_s = float(times[first - 1]) if first else start_s - picture_s
    after_s = float(times[last + 1]) if last + 1 < len(times) else end_s
    if start_s - before_s < MAX_SILENCE_S:
        halfway_s = min((before_s + picture_s + start_s) / 2, start_s)
        start_s = head_s if head_s > before_s - picture_s / 2 else halfway_s
    if after_s - end_s < MAX_SILENCE_S:
        halfway_s = min((end_s + after_s) / 2, after_s)
        end_s = tail_s if tail_s < after_s + picture_s * 1.5 else halfway_s
    start_s = max(start_s, head_s)
    end_s = max(min(end_s, tail_s), start_s)
    within = slice(first, last + 1)
    shares, bad = _shares(times)[within], comparison.scores[within] < -0.4
    gaps = np.diff(times[within])
    # A lone bad picture is only damage. Time without any picture is not known to have aired.
    pairs = np.concatenate([[False], bad[:-1] & bad[1:], [False]])
    missing = np.maximum(pairs[1:-1] | (gaps > OUTAGE_S), (pairs[:-2] | pairs[2:]) / 2)
    return Stretch(
        start_s,
        end_s,
        line.to_reference(start_s),
        line.to_reference(end_s),
        missing_s=float(gaps @ missing),
        evidence=float(comparison.evidence[within] @ shares),
        telling_s=float(comparison.telling[within] @ shares),
        residual=float(np.sort(comparison.residuals[within])[len(shares) // 2]),
    )
