"""A stretch of a feed that repeats an earlier one, and how it is followed by its pictures."""

from dataclasses import replace

import numpy as np

from rerunwatch.core.alignment.comparison import FAINT, Comparison, Line, targets
from rerunwatch.core.alignment.following import Alignment, Proposal
from rerunwatch.core.alignment.stretch import MAX_SKIMMED_S, SOME_EVIDENCE, Stretch, exact_residual
from rerunwatch.core.history.reels import CUT, MAX_PAIR_S, Mark, Reel
from rerunwatch.core.history.segments import REPEATED
from rerunwatch.core.matching import acceptance
from rerunwatch.core.pictures.descriptors import flatness
from rerunwatch.core.pictures.planes import Mask
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.spans import Span

MIN_DELAY_S = 2.5  # within one feed; nearer than this is the same shot going on
MAX_WAIT_S = 15.0  # for a source that has stalled
PROVEN_EVIDENCE = 1.0  # to report a match
MIN_MOVING_S = 0.9  # more than one cut between two frozen pictures gives
LOOP_SHARE, LOOP_SLACK_S = 1.3, 1.0  # a match that outlasts its own delay by both is a loop
# A glitch should not split a long simulcast, so each second of a match earns it more patience.
PATIENCE_S, PATIENCE_EARNED, MAX_PATIENCE_S = 1.0, 1 / 60, 4.0
OTHER_STILL = 0.015  # the least residual that other lettering on one background adds
UNSEEN_RESIDUAL = 0.1  # taken where the source has no sample: worse than the same picture gives
# Weighing a match costs most of the history's time. So one that is sure, and has lasted so long, is
# weighed only so often while its newest picture is within this residual.
SETTLED_S, WEIGHED_EVERY_S, GOES_ON_RESIDUAL = 5.0, 10.0, 0.1
UNKNOWN_SCORE = -0.1  # of a picture that the source's samples may have missed, as in a fast montage


class ReelMatch:
    """A stretch of a feed's reel that repeats an earlier one of any reel, by picture or sound."""

    reel: Reel
    source: Reel
    line: Line
    stretch: Stretch
    over: bool

    @property
    def proven(self) -> bool:
        raise NotImplementedError

    @property
    def delay_s(self) -> float:
        stretch = self.stretch
        return self.reel.clock(stretch.start_s) - self.source.clock(stretch.reference_start_s)

    @property
    def is_itself(self) -> bool:
        """In a slow scene a fit can slide up to the very pictures that it is matching."""
        now_s = self.stretch.end_s
        return self.source is self.reel and now_s - self.line.to_reference(now_s) < MIN_DELAY_S

    @property
    def is_loop(self) -> bool:
        return (
            self.source is self.reel
            and self.stretch.length_s > LOOP_SHARE * self.delay_s + LOOP_SLACK_S
        )

    def lies_on(self, source: Reel, line: Line, time: float, slack_s: float) -> bool:
        apart_s = abs(self.line.to_reference(time) - line.to_reference(time))
        return self.source is source and apart_s < slack_s

    def residual_in(self, span: Span) -> float:
        """How far the source's samples mostly are from what the reel shows at these times."""
        if not len(seen := self.source.samples(*map(self.line.to_reference, span))):
            return UNSEEN_RESIDUAL
        shown = targets(self.reel, self.line.inverse, seen.times)
        return float(np.median(2 - 2 * np.vecdot(shown, seen.descriptors)))

    def note_repeat(self, marks: list[Mark]) -> None:
        stretch = self.stretch
        for mark in marks:
            if stretch.start_s < (mark.start_s + mark.end_s) / 2 < stretch.end_s:
                mark.flags |= REPEATED
        if self.is_loop:
            source_s, loops = stretch.reference_start_s, self.reel.loops
            known = (a for a, b in loops.items() if a - LOOP_SLACK_S < source_s < b)
            loops[next(known, round(source_s, 1))] = stretch.end_s


class HeardMatch(ReelMatch):
    """A match of sound."""

    matching: bool  # the newest sound may belong to it


class ReelAlignment(Alignment):
    """One reel's pictures along another reel."""

    def __init__(self, seen: Reel, along: Reel, proposal: Proposal) -> None:
        self._seen, self._along, self.line = seen, along, proposal.line
        super().__init__(along, proposal, self._comparable_since)

    @property
    def proven(self) -> bool:
        moves = self.stretch.telling_s >= MIN_MOVING_S
        return moves and acceptance.is_proven(
            self, PROVEN_EVIDENCE, acceptance.fragment_rate(self) / 2
        )

    @property
    def refuted(self) -> bool:
        return acceptance.is_refuted(self)

    def catch_up(self, is_sure: bool) -> None:
        if not len(samples := self._comparable_since(self.newest_s + 1e-3)):
            return
        if is_sure and self._goes_on(samples):
            self.samples = Samples.join([self.samples, samples])
            self._last, place_s = len(self.samples) - 1, self.line.to_reference(self.newest_s)
            self.stretch = replace(self.stretch, end_s=self.newest_s, reference_end_s=place_s)
        else:
            self.patience_s = min(
                PATIENCE_S + PATIENCE_EARNED * self.stretch.length_s, MAX_PATIENCE_S
            )
            self.extend(samples, closely=not self.proven)

    def _goes_on(self, samples: Samples) -> bool:
        is_due = samples.times[-1] > self._judged_s + WEIGHED_EVERY_S
        is_unbroken = self.matching and samples.times[0] - self.newest_s < MAX_SKIMMED_S
        if self.over or is_due or not is_unbroken or self.stretch.length_s < SETTLED_S:
            return False
        [known] = self.targets(samples.times[-1:])
        return 2 - 2 * float(samples.descriptors[-1] @ known) < GOES_ON_RESIDUAL

    def _other_stills(self, comparison: Comparison) -> Mask:
        """Still pictures that fit worse than the rest, as another slide of one design does.

        Slides may outnumber the other pictures, so those that prove the match count apart too.
        """
        residuals, usual = comparison.residuals, 2.0
        is_proof = (comparison.evidence > SOME_EVIDENCE) & ~comparison.idle
        for alike in (residuals[comparison.scores > 0], residuals[is_proof]):
            if len(alike):
                usual = min(usual, float(np.sort(alike)[len(alike) // 4]))
        is_lit = flatness(self.samples.descriptors) < FAINT[1]
        return comparison.idle & is_lit & (residuals > exact_residual(usual) + OTHER_STILL)

    def _comparable_since(self, time: float) -> Samples:
        """The samples, as far as the other reel has come."""
        along = self._along
        return self._seen.samples(time, self.line.to_feed(along.end_s - along.step_s / 4))


class RerunMatch(ReelAlignment, ReelMatch):
    """An alignment of a reel's pictures with earlier ones."""

    def __init__(self, reel: Reel, source: Reel, proposal: Proposal) -> None:
        self.reel, self.source = reel, source
        super().__init__(reel, source, proposal)

    def comparison(self) -> Comparison:
        """Where there is sound, it can vouch for a still picture that is in doubt."""
        comparison = super().comparison()
        if self.reel.has_sound:
            comparison.scores[self._unknowable(comparison)] = UNKNOWN_SCORE
            comparison.scores[self._other_stills(comparison)] = -1
        return comparison

    def _unknowable(self, comparison: Comparison) -> Mask:
        """Pictures that do not match where the source changes wholly between two samples."""
        found: Mask = comparison.inside & ~comparison.idle & (comparison.scores < UNKNOWN_SCORE)
        if found.any():
            times = self.samples.times[found, None] + [-MAX_PAIR_S / 2, MAX_PAIR_S / 2]
            around = self.targets(times.ravel())
            alike = np.vecdot(around[::2], around[1::2])
            found[found] = (alike != 0) & (2 - 2 * alike > CUT)  # 0 where it has no sample near
        return found

    def follow(self) -> None:
        self.catch_up(self.proven)
        self.over |= self.reel.end_s - self.newest_s > MAX_WAIT_S
