"""From a picture-by-picture comparison to the stretch of a feed that matches."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from rerunwatch.core.alignment.comparison import Comparison, DescriptorTrack, Line
from rerunwatch.core.alignment.gaps import FROZEN_S, Gap
from rerunwatch.core.pictures.planes import Floats, Mask, Times
from rerunwatch.core.spans import Span, uncovered

MAX_SILENCE_S = 2.0  # without any picture; after longer, a feed may be showing anything
MAX_PICTURE_S = 0.5  # the most time that one picture speaks for
LONE_PICTURE_S = 0.04  # what one speaks for when there is no other to tell the rate
OUTAGE_S = 0.95  # longer than any encoder leaves between anchors
MAX_SKIMMED_S = 2.65  # between two key frames, in a feed that was skimmed without a break
GUESSED_S = 0.37  # between a sparse track's true pictures, so a shorter mismatch may be its own
BAD_SCORE = -0.4  # below it, a picture is plainly not the reference's
MOVED_ALONG = 0.5  # above it, the feed has changed as the reference has, so it is not frozen
SAME_TIME_S = 1e-4  # rounding may move a picture's time by this much

# A match's residuals vary: mostly up to so many times the usual one, and at worst up to so many.
EXACT_TIMES, DOUBTFUL_TIMES = 3, 20
RESIDUAL_MARGIN = 0.01  # added to both, as the usual one may be next to nothing
NO_EVIDENCE, SOME_EVIDENCE = 0.1, 0.3  # of a picture that proves nothing, and of a proven one
MIN_PROVEN = 5  # pictures, to tell the usual residual from
DRIFT_COST = 0.7  # a score that outweighs good looks, so a match ends where its scene runs on

EDGE_REACH_S = 0.7  # how far an end may move: more than the QUICK_S by which scores lag
FOREIGN = 1.3  # the residual from which a picture is of another scene
EDGE_NOISE = 0.005  # residuals below this are all alike on the log scale
MIN_JUMP = 0.3  # in the residual or its log, weighted by the pictures on each side, at an end
TAIL_PICTURES = 1.5  # a reference that ends this soon after the next picture ran to its end

Residual = TypeVar("Residual", float, Floats)


def exact_residual(usual: Residual) -> Residual:
    """Below this, a picture fits about as well as those with the usual residual."""
    return EXACT_TIMES * usual + RESIDUAL_MARGIN


@dataclass(frozen=True, slots=True)
class Stretch:
    """The part of a feed that an alignment explains."""

    start_s: float
    end_s: float
    reference_start_s: float
    reference_end_s: float
    gaps: tuple[Gap, ...]  # inside it
    evidence: float  # summed over its seconds
    telling_s: float  # how long it moves enough to give any
    residual: float  # the median

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def span(self) -> Span:
        return self.start_s, self.end_s

    @property
    def missing_s(self) -> float:
        """How much of the reference its gaps hide."""
        return sum(gap.reference_s for gap in self.gaps)

    @property
    def stalled_s(self) -> float:
        """How much longer its gaps last than what they hide."""
        return sum(max(gap.feed_s - gap.reference_s, 0) for gap in self.gaps)

    @property
    def shown(self) -> list[Span]:
        """When the feed shows the reference."""
        return uncovered(self.span, (gap.feed for gap in self.gaps)) if self.gaps else [self.span]

    @property
    def shown_s(self) -> float:
        return self.length_s - sum(gap.feed_s for gap in self.gaps)

    def then(self, later: "Stretch") -> "Stretch":
        return Stretch(
            self.start_s,
            later.end_s,
            self.reference_start_s,
            later.reference_end_s,
            self.gaps + later.gaps,
            self.evidence + later.evidence,
            self.telling_s + later.telling_s,
            later.residual,
        )


class Extent(NamedTuple):
    """The pictures that match, the last included."""

    first: int
    last: int
    ended: bool  # what follows them is enough to end the match


def shares_of(times: Times) -> Times:
    """The time that each picture speaks for."""
    gaps: Times = times[1:] - times[:-1]
    shares: Times = np.minimum(
        np.concatenate([gaps, gaps[-1:] if len(gaps) else [LONE_PICTURE_S]]), MAX_PICTURE_S
    )
    return shares


def _lapses(comparison: Comparison, times: Times) -> Times:
    """The time from each picture to the next. What was only skimmed over counts as short."""
    lapses: Times = times[1:] - times[:-1]
    if (lone := comparison.lone) is not None:
        lapses[(lone[1:] | lone[:-1]) & (lapses <= MAX_SKIMMED_S)] = MAX_PICTURE_S
    return lapses


def _reach(gains: Times, patience_s: float) -> tuple[int, bool]:
    """How many of the gains to take for the highest total, and whether to stop looking."""
    if not len(gains):
        return 0, False
    totals = np.concatenate([[0], gains.cumsum()])
    lost = np.maximum.accumulate(totals) - totals >= patience_s
    stop = int(lost.argmax()) if lost.any() else len(totals)
    return int(totals[:stop].argmax()), stop < len(totals)


def _is_doubtful(comparison: Comparison, usual: Floats) -> Mask:
    """Which pictures are far worse than these residuals mostly are, and prove nothing."""
    median = np.partition(usual, len(usual) // 2)[len(usual) // 2]
    far_worse = comparison.residuals > DOUBTFUL_TIMES * median + RESIDUAL_MARGIN
    doubtful: Mask = far_worse & (comparison.evidence <= NO_EVIDENCE)
    return doubtful


def _drift(comparison: Comparison) -> Floats | float:
    """Counts against pictures far worse than the proven ones, that move and prove nothing."""
    proven = comparison.residuals[comparison.evidence > SOME_EVIDENCE]
    if len(proven) < MIN_PROVEN:
        return 0.0
    cost: Floats = DRIFT_COST * comparison.telling * _is_doubtful(comparison, proven)
    return cost


def _across_gaps(comparison: Comparison, times: Times, gains: Times, seed: int) -> Times:
    """The gains, if a gap costs nothing. Past one, looking alike is not enough to earn any."""
    absent, spells = comparison.absent, (~comparison.absent).cumsum()
    in_gap = absent & (np.bincount(spells, shares_of(times) * absent)[spells] >= FROZEN_S)
    parts = (in_gap | np.append(False, _lapses(comparison, times) > MAX_SILENCE_S)).cumsum()
    beyond = parts != parts[seed]
    near = comparison.residuals[~beyond & (gains > 0)]
    if len(near):
        in_gap |= beyond & (gains > 0) & _is_doubtful(comparison, near)
    return np.where(in_gap, 0, gains)


def extent(
    comparison: Comparison, times: Times, seed_s: float, patience_s: float, cross_gaps: bool
) -> Extent:
    """Grow a match both ways from a time within it, across up to `patience_s` of mismatch.

    With `cross_gaps`, time that is frozen, black or without pictures is no mismatch.
    """
    costs = (comparison.scores - _drift(comparison)) * shares_of(times)
    seed = min(int(times.searchsorted(seed_s - SAME_TIME_S)), len(times) - 1)
    silences = ((_lapses(comparison, times) > MAX_SILENCE_S).nonzero()[0] + 1).tolist()
    crossing = cross_gaps and (bool(silences) or bool(comparison.absent.any()))
    gains = _across_gaps(comparison, times, costs, seed) if crossing else costs
    barriers = [] if cross_gaps else silences
    earliest = max((after for after in barriers if after <= seed), default=0)
    latest = min((after for after in barriers if after > seed), default=len(times))
    back, _ = _reach(gains[earliest:seed][::-1], patience_s)
    ahead, gave_up = _reach(gains[seed + 1 : latest], patience_s)
    last = seed + ahead
    silent = bool(silences) and silences[-1] > last
    return Extent(
        _edge(comparison, times, seed - back, -1, seed),
        _edge(comparison, times, last, 1, seed),
        gave_up or silent or (crossing and _reach(costs[last + 1 :], patience_s)[1]),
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
    levels = residuals if residuals[-1] > FOREIGN else np.log(residuals + EDGE_NOISE)
    taken = np.arange(1, len(order))
    jumps = (levels.mean() * taken - levels.cumsum()[:-1]) / np.sqrt(taken * taken[::-1])
    edge = int(order[jumps.argmax()])
    in_gap = comparison.idle[edge] and comparison.scores[edge] < BAD_SCORE
    return edge if jumps.max() > MIN_JUMP and not in_gap else index


def _gaps(
    comparison: Comparison, times: Times, within: slice, line: Line, picture_s: float
) -> tuple[Gap, ...]:
    """One bad picture is only damage, unless it is all that was seen of a second or two.

    Time without any picture is not known to have aired.
    """
    bad = comparison.scores[within] < BAD_SCORE
    lost = (bad[:-1] & bad[1:]) | (_lapses(comparison, times)[within][: len(bad) - 1] > OUTAGE_S)
    if comparison.lone is not None:
        doubtful = _is_doubtful(comparison, comparison.residuals[within])[within]
        doubtful &= comparison.scores[within] < MOVED_ALONG
        astray = comparison.lone[within] & (bad | doubtful)
        lost |= astray[:-1] | astray[1:]
    times = times[within]
    if not lost.any():
        return ()
    # A bad picture speaks for the time halfway to its neighbours, and a good one for its own.
    middles = np.concatenate([times[:1], (times[:-1] + times[1:] + picture_s) / 2, times[-1:]])
    starts, ends = np.where(bad, middles[:-1], times + picture_s), np.where(bad, middles[1:], times)
    firsts, lasts = np.diff(lost, prepend=False, append=False).nonzero()[0].reshape(-1, 2).T
    return tuple(
        Gap((start_s, end_s), (line.to_reference(start_s), line.to_reference(end_s)))
        for start_s, end_s in zip(starts[firsts].tolist(), ends[lasts].tolist(), strict=True)
    )


def measure(
    comparison: Comparison, times: Times, first: int, last: int, track: DescriptorTrack, line: Line
) -> Stretch:
    picture_s = track.step_s / line.speed
    head_s, tail_s = line.origin_s, line.to_feed(track.count * track.step_s)
    start_s, end_s = float(times[first]), float(times[last]) + picture_s
    # Between two pictures, an end is the reference's own where that fits, or else halfway.
    lone = comparison.lone
    reach_s = MAX_SILENCE_S if lone is None else MAX_SKIMMED_S
    before_s = float(times[first - 1]) if first else start_s - picture_s
    if not first and lone is not None and lone[0] and head_s > start_s - MAX_SILENCE_S:
        before_s = head_s - picture_s  # the key frame before lies too far back to be at hand
    after_s = float(times[last + 1]) if last + 1 < len(times) else end_s
    if start_s - before_s < reach_s:
        halfway_s = min((before_s + picture_s + start_s) / 2, start_s)
        start_s = head_s if head_s > before_s - picture_s / 2 else halfway_s
    if after_s - end_s < reach_s:
        halfway_s = min((end_s + after_s) / 2, after_s)
        end_s = tail_s if tail_s < after_s + picture_s * TAIL_PICTURES else halfway_s
    start_s = max(start_s, head_s)
    end_s = max(min(end_s, tail_s), start_s)
    within = slice(first, last + 1)
    shares = shares_of(times)[within]
    shown = comparison.residuals[within][~comparison.absent[within]]
    residuals = np.sort(shown if len(shown) else comparison.residuals[within])
    gaps = _gaps(comparison, times, within, line, picture_s)
    return Stretch(
        start_s,
        end_s,
        line.to_reference(start_s),
        line.to_reference(end_s),
        gaps=tuple(gap for gap in gaps if not track.sparse or gap.feed_s > GUESSED_S),
        evidence=float(comparison.evidence[within] @ shares),
        telling_s=float(comparison.telling[within] @ shares),
        residual=float(residuals[len(residuals) // 2]),
    )
