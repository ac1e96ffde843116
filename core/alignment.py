"""Following one reference along a feed, from the first picture that matches to the last."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from rerunwatch.core.airing import Evidence
from rerunwatch.core.comparison import MAX_PICTURE_S, Comparison, Line, compare, fit, targets
from rerunwatch.core.descriptors import describe
from rerunwatch.core.library import Reference
from rerunwatch.core.pictures import Floats, Pictures, Span, Times
from rerunwatch.core.views import View

SPEEDS = [1.0, 25 / 24, 24 / 25]  # as made, and film's change to and from 25 pictures a second
MAX_SPEED_CHANGE = 0.12
GIVE_UP = 1.0  # seconds of plain mismatch that end an alignment
MAX_SILENCE_S = 2.0  # without any picture
MARGIN_S = 1.2  # of pictures kept on either side
WINDOW_S = 70.0  # older pictures are folded into totals
COMPLETE_SLACK_S = 0.5


@dataclass(frozen=True, slots=True)
class Stretch:
    """The part of a feed that an alignment explains."""

    start_s: float
    end_s: float
    reference_start_s: float
    reference_end_s: float
    missing_s: float  # inside it
    evidence: float  # summed over its seconds
    residual: float  # the median

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class _Past(NamedTuple):
    """What is left of the pictures before `until_s`."""

    until_s: float
    stretch: Stretch


def _reach(gains: Times) -> tuple[int, bool]:
    """How many of the gains to take for the highest total, and whether to stop looking."""
    if not len(gains):
        return 0, False
    totals = np.concatenate([[0], gains.cumsum()])
    lost = np.maximum.accumulate(totals) - totals >= GIVE_UP
    stop = int(lost.argmax()) if lost.any() else len(totals)
    return int(totals[:stop].argmax()), stop < len(totals)


class Alignment:
    """One reference, in one view, on one line through time."""

    stretch: Stretch

    def __init__(
        self, reference: Reference, view: View, line: Line, pictures: Pictures, seed_s: float
    ) -> None:
        self.reference, self.view, self.line = reference, view, line
        self.signatures = reference.signatures
        self.found_by: Evidence | None = None
        self.over = False  # no later picture can belong to it
        self.slack = 0
        self.times, self._seen = pictures.times, describe(pictures, view)
        self._seed_s = seed_s  # a time known to lie within it
        self._past: _Past | None = None
        self._judged_s = -inf
        self._first = self._last = 0  # the pictures that match, the last included
        self._judge()

    @property
    def absent_s(self) -> float:
        """How much of the reference did not air. Its black ends do not count."""
        lit_start_s, lit_end_s = self.signatures.lit
        lost_head_s = max(self.stretch.reference_start_s - lit_start_s, 0)
        return (
            lost_head_s + self.stretch.missing_s + max(lit_end_s - self.stretch.reference_end_s, 0)
        )

    @property
    def complete(self) -> bool:
        return self.absent_s <= COMPLETE_SLACK_S

    @property
    def from_head(self) -> bool:
        return self.stretch.reference_start_s <= self.signatures.lit[0] + COMPLETE_SLACK_S

    @property
    def matching(self) -> bool:
        """Whether the newest picture matches."""
        return self._last == len(self.times) - 1

    def extend(self, pictures: Pictures, closely: bool) -> None:
        """Take the feed's next pictures. Unless `closely`, a plain match is not weighed at once."""
        seen, was_matching = describe(pictures, self.view), self.matching
        newest_s, gap_s = float(pictures.times[-1]), pictures.times[0] - self.times[-1]
        self.times = np.concatenate([self.times, pictures.times])
        self._seen = np.concatenate([self._seen, seen])
        if self.over:
            return
        place_s = self.line.to_reference(newest_s)
        due_s = self._judged_s + min(self._judged_s - self.stretch.start_s, 10)
        if was_matching and not closely and newest_s < due_s and gap_s < MAX_SILENCE_S:
            worst = np.vecdot(seen, targets(self.signatures, self.line, pictures.times)).min()
            if (
                place_s < self.signatures.duration_s - 0.1
                and 2 - 2 * worst < 3 * self.stretch.residual + 0.01
            ):
                self.stretch = replace(self.stretch, end_s=newest_s, reference_end_s=place_s)
                self._last = len(self.times) - 1
                return
        self.refit(1.5 if closely else 0.3)
        if not self.over and self.matching and newest_s - self.times[0] > WINDOW_S:
            self._fold()

    def absorb(self, pictures: Pictures) -> None:
        """Take pictures from between those already seen."""
        pictures = pictures.between(self.times[0], self.times[-1])
        if len(pictures):
            self.times, order = np.unique(
                np.concatenate([self.times, pictures.times]).round(6), True
            )
            self._seen = np.concatenate([self._seen, describe(pictures, self.view)])[order]
            self.refit(0.5)

    def try_view(self, view: View, pictures: Pictures) -> bool:
        """Switch to a view in which the newest pictures match clearly better."""
        pictures = pictures.between(self.times[0], inf)
        if not len(pictures):
            return False
        places = np.minimum(self.times.searchsorted(pictures.times - 1e-5), len(self.times) - 1)
        seen, wanted = describe(pictures, view), self.targets(pictures.times)
        new, old = (2 - 2 * np.vecdot(each, wanted) for each in (seen, self._seen[places]))
        if new[-3:].mean() > min(0.8 * old[-3:].mean(), 0.4):
            return False
        self._seen[places[new < old]] = seen[new < old]
        self.view, self.over = view, False
        self.refit(0.3)
        return True

    def targets(self, times: Times) -> Floats:
        return targets(self.signatures, self.line, times)

    def refit(self, reach_s: float) -> None:
        """Settle offset and speed again from all that has been seen."""
        step_s, line = self.signatures.step_s, self.line
        end_s = (
            float(self.times[-1]) if self.stretch.end_s >= self._judged_s else self.stretch.end_s
        )
        span = max(self.stretch.start_s, self.times[0]), end_s
        near = slice(*self.times.searchsorted((span[0] - MARGIN_S, span[1] + MARGIN_S)))
        pivot_s = float(
            self.times[min(self.times.searchsorted(sum(span) / 2), len(self.times) - 1)]
        )
        # Each of these speeds moves the far ends by one more picture.
        nudge = 2 * step_s / max(span[1] - span[0], 2.0)
        others = [line.speed + nudge * turns for turns in (0, -1, 1, -2, 2, -4, 4)]
        speeds = SPEEDS + [speed for speed in others if abs(speed - 1) < MAX_SPEED_CHANGE]
        place, reach = round(line.to_reference(pivot_s) / step_s), round(reach_s / step_s)
        places = range(place - reach, place + reach + 1)
        self.line, _, self.slack = fit(
            self.signatures, self.times[near], self._seen[near], pivot_s, places, speeds
        )
        self._judge()

    def doubts(self) -> tuple[Span | None, Span | None]:
        """Around each end that skipped pictures leave in doubt, the stretch to look at."""
        stretch, picture_s = self.stretch, self.signatures.step_s
        free_start = stretch.reference_start_s > picture_s / 2
        free_end = stretch.reference_end_s < self.signatures.duration_s - picture_s / 2
        return (
            self._around(stretch.start_s) if free_start or self.signatures.still else None,
            self._around(stretch.end_s) if free_end or self.slack else None,
        )

    def _around(self, time: float) -> Span:
        after = int(self.times.searchsorted(time - 1e-3))
        first, last = self.times[[max(after - 1, 0), min(after + 1, len(self.times) - 1)]].tolist()
        return max(first, time - 1), min(max(last, time + 0.4), time + 1)

    def cut_off(self, reference_s: float) -> None:
        """Disown the reference from this point on."""
        stretch = self.stretch
        reference_s = min(max(reference_s, stretch.reference_start_s), stretch.reference_end_s)
        self.stretch = replace(
            stretch, end_s=self.line.to_feed(reference_s), reference_end_s=reference_s
        )

    def residuals(self) -> tuple[Times, Floats]:
        comparison = compare(self.signatures, self.line, self.times, self._seen)
        return self.times[comparison.inside], comparison.residuals[comparison.inside]

    def leaves_at(self, backward: bool) -> float | None:
        """How soon past an end the feed shows something else; None if it has not."""
        edge, direction = (self._first, -1) if backward else (self._last, 1)
        changed = self._seen[edge::direction] @ self._seen[edge] < 0.97
        if not changed.any():
            return None
        return abs(float(self.times[edge::direction][changed.argmax() - 1] - self.times[edge]))

    def _judge(self) -> None:
        comparison = compare(self.signatures, self.line, self.times, self._seen)
        times, scores = self.times, comparison.scores
        gaps = times[1:] - times[:-1]
        shares = np.minimum(
            np.concatenate([gaps, gaps[-1:] if len(gaps) else [0.04]]), MAX_PICTURE_S
        )
        gains = scores * shares
        seed = min(int(times.searchsorted(self._seed_s)), len(times) - 1)
        silences = (gaps > MAX_SILENCE_S).nonzero()[0] + 1
        earliest = int(max(silences[silences <= seed], default=0))
        latest = int(min(silences[silences > seed], default=len(times)))
        back, _ = _reach(gains[earliest:seed][::-1])
        ahead, gave_up = _reach(gains[seed + 1 : latest])
        first = 0 if self._past else self._edge(comparison, seed - back, -1, seed)
        self._first, self._last = first, self._edge(comparison, seed + ahead, 1, seed)
        run_out = self.line.to_reference(times[-1]) > self.signatures.duration_s + 0.2
        self.over = gave_up or run_out or latest < len(times)
        self._judged_s = float(times[-1])
        self.stretch = self._measure(comparison, shares, self._first, self._last)

    def _edge(self, comparison: Comparison, index: int, direction: int, seed: int) -> int:
        """Move an end to where the residual jumps: scores lag, since a change takes time."""
        if not 0 <= index + direction < len(self.times) or not comparison.inside[index + direction]:
            return index
        near = (np.abs(self.times - self.times[index]) < 0.7) & comparison.inside
        # Most airings run to the reference's own end, so near it only a plain mismatch counts.
        rest = index + direction * comparison.inside[index::direction].nonzero()[0]
        if near[rest].all() and not comparison.unlike[rest].any():
            return int(rest[-1])
        order = near.nonzero()[0][::direction]
        order = order[(order - seed) * direction >= 0]
        if len(order) < 2:
            return index
        levels = np.log(comparison.residuals[order] + 0.01)
        taken = np.arange(1, len(order))
        jumps = (levels.mean() * taken - levels.cumsum()[:-1]) / np.sqrt(taken * taken[::-1])
        return int(order[jumps.argmax()]) if jumps.max() > 0.3 else index

    def _measure(self, comparison: Comparison, shares: Times, first: int, last: int) -> Stretch:
        signatures, line, times = self.signatures, self.line, self.times
        picture_s = signatures.step_s / line.speed
        head_s, tail_s = line.origin_s, line.to_feed(signatures.duration_s)
        start_s, end_s = float(times[first]), float(times[last]) + picture_s
        # Between two pictures, an end is the reference's own where that fits, or else halfway.
        before_s = float(times[first - 1]) if first else start_s - picture_s
        after_s = float(times[last + 1]) if last + 1 < len(times) else end_s
        if start_s - before_s < MAX_SILENCE_S:
            halfway_s = min((before_s + picture_s + start_s) / 2, start_s)
            start_s = head_s if head_s > before_s - picture_s / 2 else halfway_s
        if after_s - end_s < MAX_SILENCE_S:
            end_s = (
                tail_s
                if tail_s < after_s + picture_s * 1.5
                else min((end_s + after_s) / 2, after_s)
            )
        start_s, end_s = max(start_s, head_s), min(end_s, tail_s)
        within = slice(first, last + 1)
        scores, shares = comparison.scores[within], shares[within]
        # A lone bad picture is damage, and not a missing part.
        bad = scores < -0.4
        missing = bad[:-1] & bad[1:]
        stretch = Stretch(
            start_s,
            end_s,
            line.to_reference(start_s),
            line.to_reference(end_s),
            float(shares[:-1] @ missing),
            float((comparison.evidence[within] - 0.3 * (scores < 0.3)) @ shares),
            float(np.sort(comparison.residuals[within])[len(scores) // 2]),
        )
        if self._past is None:
            return stretch
        past = self._past.stretch
        return replace(
            stretch,
            start_s=past.start_s,
            reference_start_s=past.reference_start_s,
            missing_s=past.missing_s + stretch.missing_s,
            evidence=past.evidence + stretch.evidence,
        )

    def _fold(self) -> None:
        kept = int(self.times.searchsorted(self.times[-1] - WINDOW_S / 2))
        if kept > self._first:
            comparison = compare(self.signatures, self.line, self.times, self._seen)
            shares = np.minimum(np.diff(self.times), MAX_PICTURE_S)
            old = self._measure(comparison, shares, self._first, kept - 1)
            self._past = _Past(float(self.times[kept]), old)
        self.times, self._seen = self.times[kept:], self._seen[kept:]
        self._seed_s = float(self.times[-1])
        self._judge()
