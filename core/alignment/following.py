"""Following one track along a feed, from the first picture that matches to the last."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from rerunwatch.core.alignment.comparison import (
    UNLIKE,
    Comparison,
    DescriptorTrack,
    Line,
    compare,
    fit,
    targets,
    without_bias,
)
from rerunwatch.core.alignment.gaps import FROZEN_S, Gap, idle_pictures
from rerunwatch.core.alignment.stretch import (
    GUESSED_S,
    MAX_SILENCE_S,
    SAME_TIME_S,
    Stretch,
    exact_residual,
    extent,
    measure,
)
from rerunwatch.core.analysis.pieces import PIECE_S
from rerunwatch.core.pictures.planes import Floats, Times
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.spans import Span

SPEEDS = [1.0, 25 / 24, 24 / 25]  # as made, and film's change to and from 25 pictures a second
MAX_SPEED_CHANGE = 0.1  # a share; playouts that squeeze time stay well within it
NUDGES = 0, -1, 1, -2, 2, -4, 4  # pictures by which other speeds move a match's far ends
MIN_NUDGED_S = 2.0  # a shorter match is nudged as if it were this long
MIN_GAIN = 0.15  # for each picture, for a line to be worth following
SAME_LINE_S = 0.2  # lines this near are one, as a refit would join them

PATIENCE_S = 1.0  # of plain mismatch, to end a match; damage seldom outlasts it
MARGIN_S = PATIENCE_S + SAME_LINE_S  # of pictures kept on either side, enough to see an end
GLANCE_S, LOOK_BACK_S = 3.0, 65.0  # how far back to go at first, and if all of that matches
MIN_PICTURES = 3  # to tell anything from; one or two may be damaged
HOPEFUL_RATE = -0.3  # evidence a telling second, above which a glance that matches is widened
WINDOW_S = 70.0  # older pictures are folded into totals
WEIGHED_EVERY_S = 10.0, 30.0  # at least, in a long match with a reference and with history
NEAR_END_S = 0.1  # from here to a track's end, every picture is weighed

# How far a refit may move a line: before it is proven, with new pictures among the old, and after.
WIDE_REACH_S, REVIEW_REACH_S, NARROW_REACH_S = 1.5, 0.5, 0.3
# In a refit, pictures earn nothing past so many times the usual residual, and a margin.
REFIT_TIMES, REFIT_MARGIN = 15, (0.006, 0.1)  # with a reference, and with history's guesses
BIASED = 0.003, 0.15  # residuals above coding's and below another picture's: levels, or a logo
MIN_BIASED = 5  # pictures, to tell that a shot moves less than its bias
CLEARLY_BETTER = 0.8  # the share of the residual that other descriptors may leave, at most
OTHER_PICTURE = 0.97  # the cosine below which a still has given way to something else

SLIP_EVIDENCE = 2.0  # summed over pictures, for a new line after a slip
SLIP_SAMPLE_S = 3.0  # of the pictures after a slip, enough to place them
SLIP_EXACT_SHARE = 0.6  # of those, that must fit as well as the ones before it
MIN_LEFT_S = 0.5  # of a track; a slip any nearer to its end leaves too little to place


class Proposal(NamedTuple):
    line: Line
    gain: float  # how well the pictures look alike, on average
    seed_s: float  # the one that does best


def propose(
    track: DescriptorTrack, samples: Samples, start_s: float, starts: Span
) -> Proposal | None:
    """The line on which a piece that starts at `start_s` best fits, about at these times."""
    places = range(
        round((starts[0] - PIECE_S) / track.step_s),
        round((starts[1] + PIECE_S + SAME_LINE_S) / track.step_s),
    )
    times, seen = samples.times, samples.descriptors
    pivot_s = float(times[min(int(times.searchsorted(start_s)), len(times) - 1)])
    line, gain, _ = fit(track, times, seen, pivot_s, places, SPEEDS)
    if gain < MIN_GAIN:
        return None
    numbers = line.numbers(times, track)
    unfit = (times < pivot_s) | (numbers < 0) | (numbers >= track.count)
    best = (np.vecdot(seen, targets(track, line, times)) - unfit).argmax()
    return Proposal(line, gain, float(times[best]))


class Alignment:
    """One track on one line through time. `since` gives the feed's samples from a time on."""

    stretch: Stretch
    crosses_gaps = False  # whether it goes on after the feed was frozen, black or lost

    def __init__(
        self,
        track: DescriptorTrack,
        proposal: Proposal,
        since: Callable[[float], Samples],
        look_back_s: float = LOOK_BACK_S,
    ) -> None:
        self.track, self.line = track, proposal.line
        self.over = False  # no later picture can belong to it
        self.slack = 0  # how many other offsets fit about as well
        self.patience_s = PATIENCE_S
        self._seed_s = proposal.seed_s
        self._past: Stretch | None = None  # what is left of the pictures folded away
        self._judged_s = -inf
        self._first = self._last = 0  # the pictures that match, the last included
        head_s = self.line.origin_s - MARGIN_S
        for reach_s in (GLANCE_S, look_back_s + 2 * MARGIN_S):
            self.samples = since(max(head_s, self._seed_s - reach_s))
            self._judge()
            stretch = self.stretch
            rate = HOPEFUL_RATE if self._first < MIN_PICTURES else 0
            promising = stretch.evidence > rate * stretch.telling_s
            if self._seed_s - reach_s <= head_s or not promising:
                break
        if self.stretch.length_s > GLANCE_S + PIECE_S or self._is_biased_and_slow():
            self.refit(WIDE_REACH_S)

    @property
    def matching(self) -> bool:
        """Whether the newest picture matches."""
        return self._last == len(self.samples) - 1

    @property
    def newest_s(self) -> float:
        return float(self.samples.times[-1])

    @property
    def has_lone_pictures(self) -> bool:
        """Whether key frames stand for any of the match, or for what lies next to it."""
        return bool(self.samples.is_lone[max(self._first - 1, 0) : self._last + 2].any())

    def targets(self, times: Times) -> Floats:
        return targets(self.track, self.line, times)

    def on_line(self, line: Line, time: float) -> bool:
        return abs(self.line.to_reference(time) - line.to_reference(time)) < SAME_LINE_S

    def extend(self, samples: Samples, closely: bool) -> None:
        """Take the feed's next samples. Unless `closely`, a plain match is not weighed at once."""
        unbroken = self.matching and samples.times[0] - self.newest_s < MAX_SILENCE_S
        self.samples = Samples.join([self.samples, samples])
        if self.over:
            return
        stretch, place_s = self.stretch, self.line.to_reference(self.newest_s)
        period_s = min(self._judged_s - stretch.start_s, WEIGHED_EVERY_S[self.track.sparse])
        due = self.newest_s > self._judged_s + period_s
        at_end = place_s > self.track.count * self.track.step_s - NEAR_END_S
        if unbroken and not (closely or due or at_end):
            worst = 2 - 2 * np.vecdot(samples.descriptors, self.targets(samples.times)).min()
            if worst < exact_residual(stretch.residual):
                self.stretch = replace(stretch, end_s=self.newest_s, reference_end_s=place_s)
                self._last = len(self.samples) - 1
                return
        self.refit(WIDE_REACH_S if closely else NARROW_REACH_S)
        if not (closely or self.matching):
            self._slip()
        if self.matching and self.newest_s - self.samples.times[0] > WINDOW_S:
            self._fold()

    def absorb(self, samples: Samples) -> None:
        """Take samples from between those already seen."""
        samples = samples.between(self.samples.times[0], self.newest_s)
        if len(samples):
            self.samples = self.samples.merged(samples)
            self.refit(REVIEW_REACH_S)

    def improve(self, samples: Samples) -> bool:
        """Take other descriptors of the same pictures, if the newest match clearly better."""
        samples = samples.between(self.samples.times[0], self.newest_s + SAME_TIME_S)
        if not len(samples):
            return False
        places = self.samples.times.searchsorted(samples.times - 2 * SAME_TIME_S)
        seen, wanted = self.samples.descriptors.copy(), self.targets(samples.times)
        new, old = (2 - 2 * np.vecdot(each, wanted) for each in (samples.descriptors, seen[places]))
        newest = slice(-MIN_PICTURES, None)
        if new[newest].mean() > min(CLEARLY_BETTER * old[newest].mean(), UNLIKE):
            return False
        seen[places[new < old]] = samples.descriptors[new < old]
        self.samples = Samples(self.samples.times, seen)
        self.refit(NARROW_REACH_S)
        return True

    def start_over(self, track: DescriptorTrack, samples: Samples) -> None:
        """Take other descriptors of both sides. Those of the feed need not reach as far back."""
        oldest_s = max(self.stretch.start_s, self.samples.times[0])
        if oldest_s < samples.times[0] - MAX_SILENCE_S:
            self._fold()
        self.track = track
        self.samples = samples.between(self.samples.times[0]) if self._past else samples
        self._judge()
        self.refit(NARROW_REACH_S)

    def move_to(self, line: Line, reach_s: float) -> None:
        """Take a line that the sound has told. The pictures settle only its offset."""
        self.line = line
        self._settle(reach_s, [line.speed])

    def refit(self, reach_s: float) -> None:
        """Settle offset and speed again from all that has been seen."""
        self._settle(reach_s, None)

    def _settle(self, reach_s: float, speeds: list[float] | None) -> None:
        track, line, stretch = self.track, self.line, self.stretch
        start_s = max(stretch.start_s, float(self.samples.times[0]))
        end_s = self.newest_s if stretch.end_s >= self._judged_s else stretch.end_s
        near = self.samples.between(start_s - MARGIN_S, end_s + MARGIN_S)
        if not len(near):
            near = self.samples
        pivot_s = float(near.times[len(near) // 2])
        nudge = 2 * track.step_s / max(end_s - start_s, MIN_NUDGED_S)
        others = [line.speed + nudge * turns for turns in NUDGES]
        speeds = speeds or SPEEDS + [each for each in others if abs(each - 1) < MAX_SPEED_CHANGE]
        place, reach = (round(s / track.step_s) for s in (line.to_reference(pivot_s), reach_s))
        seen = without_bias(track, line, near) if self._is_biased_and_slow() else near.descriptors
        places = range(place - reach, place + reach + 1)
        # Or the same scene on either side would draw the line out to take it in.
        unlike = min(REFIT_TIMES * stretch.residual + REFIT_MARGIN[track.sparse], UNLIKE)
        self.line, _, self.slack = fit(track, near.times, seen, pivot_s, places, speeds, unlike)
        self._judge()

    def comparison(self) -> Comparison:
        comparison = compare(self.track, self.line, self.samples.times, self.samples.descriptors)
        return comparison._replace(lone=self.samples.lone)

    def leaves_at(self, backward: bool) -> float | None:
        """How soon past an end the feed shows something else; None if it has not."""
        outward = self.samples[self._first :: -1] if backward else self.samples[self._last :]
        changed = outward.descriptors @ outward.descriptors[0] < OTHER_PICTURE
        if not changed.any():
            return None
        return abs(float(outward.times[changed.argmax() - 1] - outward.times[0]))

    def _slip(self) -> None:
        """Carry on where a few pictures were dropped or repeated, or the playout stalled."""
        track, stretch, lost = self.track, self.stretch, self.samples[self._last + 1 :]
        place_s = self.line.to_reference(stretch.end_s)
        if len(lost) < MIN_PICTURES or track.count * track.step_s - place_s < MIN_LEFT_S:
            return
        resumed_s = self._resumed_s(lost) if self.crosses_gaps else stretch.end_s
        after = lost.between(resumed_s - track.step_s / 2, resumed_s + SLIP_SAMPLE_S)
        if len(after) < MIN_PICTURES or after.times[0] - resumed_s > MAX_SILENCE_S:
            return
        places = place_s, self.line.to_reference(resumed_s)
        if (proposal := propose(track, after, resumed_s, places)) is None:
            return
        line = proposal.line
        skipped_s = line.to_reference(proposal.seed_s) - self.line.to_reference(proposal.seed_s)
        comparison = compare(track, line, after.times, after.descriptors)
        exact = comparison.inside & (comparison.residuals < exact_residual(stretch.residual))
        proven = comparison.evidence[exact].sum() > SLIP_EVIDENCE
        proven = proven and exact[comparison.inside].mean() > SLIP_EXACT_SHARE
        if not proven or abs(skipped_s) <= track.step_s:
            return
        if resumed_s > stretch.end_s:  # the reference may itself stand still for some of that time
            comparison = compare(track, line, lost.times, lost.descriptors)
            first, _, _ = extent(comparison, lost.times, proposal.seed_s, self.patience_s, False)
            lost = lost[
                first + (comparison.residuals[first:] < exact_residual(stretch.residual)).argmax() :
            ]
            resumed_s = float(lost.times[0])
        hidden = place_s, max(line.to_reference(resumed_s), place_s)
        gap = Gap((stretch.end_s, resumed_s), hidden)
        # A guessed picture may stand this far from its place, so the feed need not have slipped.
        is_guessed = track.sparse and max(gap.feed_s, gap.reference_s) < GUESSED_S / 2
        self._past = stretch if is_guessed else replace(stretch, gaps=(*stretch.gaps, gap))
        self.samples, self.line, self._seed_s = lost, line, proposal.seed_s
        self._judge()

    def _resumed_s(self, lost: Samples) -> float:
        """When moving pictures came again after a gap; the match's end if it ended in none."""
        end_s, idle = self.stretch.end_s, idle_pictures(lost.times, lost.descriptors)
        if lost.times[0] - end_s > MAX_SILENCE_S and not idle[0]:
            return float(lost.times[0])
        if not idle.any() or lost.times[idle.argmax()] - lost.times[0] > FROZEN_S:
            return end_s
        moving = ~idle & np.maximum.accumulate(idle)
        return float(lost.times[moving.argmax()]) if moving.any() else inf

    def _is_biased_and_slow(self) -> bool:
        seen = self.samples.descriptors[self._first : self._last + 1]
        biased = BIASED[0] < self.stretch.residual < BIASED[1]
        if len(seen) < MIN_BIASED or not biased or self.track.sparse:
            return False
        steps = 2 - 2 * np.vecdot(seen[2:], seen[:-2])
        return bool(np.count_nonzero(steps < self.stretch.residual) > len(steps) / 2)

    def _judge(self) -> None:
        track, line, times = self.track, self.line, self.samples.times
        comparison = self.comparison()
        first, self._last, ended = extent(
            comparison, times, self._seed_s, self.patience_s, self.crosses_gaps
        )
        self._first = 0 if self._past else first
        stretch = measure(comparison, times, self._first, self._last, track, line)
        self.stretch = self._past.then(stretch) if self._past else stretch
        self._judged_s = self.newest_s
        past_end_s = line.to_reference(self.newest_s) - track.count * track.step_s
        self.over = ended or past_end_s > SAME_LINE_S

    def _fold(self) -> None:
        track, line, times = self.track, self.line, self.samples.times
        kept = int(times.searchsorted(self.newest_s - WINDOW_S / 2))
        if kept > self._first:
            comparison = self.comparison()
            old = measure(comparison, times, self._first, kept - 1, track, line)
            self._past = self._past.then(old) if self._past else old
        self.samples, self._seed_s = self.samples[kept:], self.newest_s
        self._judge()
