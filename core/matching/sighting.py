"""An alignment with a reference, seen in one view."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf

import numpy as np

from rerunwatch.core.airing import PROGRAMME_S, Difference, Evidence, Findings
from rerunwatch.core.alignment.comparison import UNLIKE, Comparison, targets
from rerunwatch.core.alignment.following import Alignment, Proposal
from rerunwatch.core.alignment.gaps import idle_pictures
from rerunwatch.core.alignment.stretch import exact_residual, shares_of
from rerunwatch.core.alignment.visible import seen_in, without_traces
from rerunwatch.core.matching.covered import Covered
from rerunwatch.core.matching.faults import brief_faults
from rerunwatch.core.matching.versions import Versions
from rerunwatch.core.pictures.descriptors import visible
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Reference
from rerunwatch.core.spans import Span, overlap_s, uncovered

COMPLETE_SLACK_S = 0.5  # what a playout may clip from an airing that still counts as whole
# In a gap, an airing is waited for until it would have ended, within these limits. A playout that
# has stalled may go on later than that.
MIN_WAIT_S, MAX_WAIT_S = 15.0, 60.0
WAIT_EVIDENCE = 1.0  # or each piece of a frozen feed would leave a sighting waiting
LONE_SHARE = 0.25  # of the evidence, that key frames alone give
# An end in doubt is decoded in full up to the pictures on either side, within these limits.
MAX_REVIEW_S, MIN_REVIEW_AFTER_S = 1.0, 0.4
_EARLY_S = 1e-3  # an end may be rounded to just after its picture


class Sighting(Alignment):
    """It becomes an airing if it is accepted, and no other explains its pictures better."""

    found_by: Evidence
    findings = Findings()
    crosses_gaps = True

    def __init__(
        self,
        reference: Reference,
        view: View,
        proposal: Proposal,
        since: Callable[[float], Samples],
    ) -> None:
        self._versions, self.view = Versions(reference), view
        self.reference = self.versions[0]
        self.signatures = self.reference.signatures
        self.reviewed: set[int] = set()  # its ends, 0 and 1, whose pictures have been asked for
        self._examined_s = -inf  # for faults, up to here
        self.paused = False  # in a gap, after which it may go on
        self.covered = Covered()
        super().__init__(seen_in(self.signatures, view), proposal, since)

    @property
    def versions(self) -> list[Reference]:
        """The members of its family that may be on air. The first is `reference`."""
        return self._versions.likely

    @property
    def repeatable_s(self) -> float:
        """For how long after its end the same picture may still be further showings of it."""
        return 0.0

    @property
    def is_held_over(self) -> bool:
        """Whether it is only the picture of the showing before, on which the feed has frozen."""
        return False

    def rule_out(self, references: Iterable[Reference]) -> None:
        """Unless that would leave no version at all."""
        self._versions.rule_out(references)
        self._follow_likeliest()

    @property
    def absent_s(self) -> float:
        """How much of the reference did not air. Its black ends do not count."""
        stretch, (lit_start_s, lit_end_s) = self.stretch, self.signatures.lit
        lost_head_s = max(stretch.reference_start_s - lit_start_s, 0)
        return lost_head_s + stretch.missing_s + max(lit_end_s - stretch.reference_end_s, 0)

    @property
    def complete(self) -> bool:
        return self.absent_s + self.stretch.stalled_s <= COMPLETE_SLACK_S

    @property
    def missing(self) -> list[Span]:
        """The reference's seconds that its gaps hide."""
        gaps = self.stretch.gaps
        return [gap.reference for gap in gaps if max(gap.feed_s, gap.reference_s) > 0]

    @property
    def differences(self) -> list[Difference]:
        """Its gaps, unless slight, any large graphics, and what checking found in the rest."""
        stretch = self.stretch
        aired = uncovered((stretch.reference_start_s, stretch.reference_end_s), self.missing)
        found = [] if self.complete else [Difference("missing", *span) for span in self.missing]
        found += self.covered.differences(stretch.reference_start_s, stretch.reference_end_s)
        for each in self.findings.differences:
            span = each.reference_start_s, each.reference_end_s
            hidden_s = sum(overlap_s(span, gap) for gap in self.missing)
            touches = any(first_s <= span[1] and span[0] <= last_s for first_s, last_s in aired)
            if touches and hidden_s <= (span[1] - span[0]) / 2:
                found.append(each)
        return sorted(found, key=lambda each: each.reference_start_s)

    @property
    def is_lettered_wrong(self) -> bool:
        return any(each.kind == "lettering" for each in self.differences)

    @property
    def is_lettered_right(self) -> bool:
        return "lettering" in self.findings.checked and not self.is_lettered_wrong

    @property
    def from_head(self) -> bool:
        return self.stretch.reference_start_s <= self.signatures.lit[0] + COMPLETE_SLACK_S

    @property
    def is_programme(self) -> bool:
        return round(self.signatures.duration_s) > PROGRAMME_S

    def try_view(self, view: View, pictures: Pictures) -> bool:
        """Switch to a view in which the newest pictures match clearly better."""
        if better := self.improve(Samples.of(pictures, view)):
            # A review would show the pictures from before the switch in the wrong view.
            self.view, self._examined_s = view, self.newest_s
        return better

    def see_through(self, view: View, samples: Samples) -> None:
        """Switch to a view that hides another part, given the feed's samples in it."""
        track = seen_in(self.signatures, view)
        # Few of the older pictures are still at hand, so their samples stay wherever they fit.
        old = Samples(self.samples.times, visible(self.samples.descriptors, view))
        before = 2 - 2 * np.vecdot(self.samples.descriptors, self.targets(old.times))
        after = 2 - 2 * np.vecdot(old.descriptors, targets(track, self.line, old.times))
        fits = after < np.minimum(exact_residual(before), UNLIKE)
        kept = old[fits | (old.times < samples.times[0])]  # a hole would count as an outage
        self.view = view
        self.reviewed.clear()
        self.start_over(track, samples.merged(kept))

    def comparison(self) -> Comparison:
        if not self.view.covers:
            return super().comparison()
        known = self.targets(self.samples.times)
        return without_traces(super().comparison(), self.samples.descriptors, known)

    def doubts(self) -> tuple[Span | None, Span | None]:
        """Around each end that skipped pictures leave in doubt, the stretch to look at."""
        stretch, signatures = self.stretch, self.signatures
        free_start = stretch.reference_start_s > signatures.step_s / 2
        free_end = stretch.reference_end_s < signatures.duration_s - signatures.step_s
        return (
            self._around(stretch.start_s) if free_start or signatures.still else None,
            self._around(stretch.end_s) if free_end or self.slack else None,
        )

    def take_faults(self) -> list[Span]:
        """Inside it, the new stretches to look at. A programme's track is too rough for that."""
        if self.track.sparse:
            return []
        spans, self._examined_s = brief_faults(self, self._examined_s)
        return spans

    def keep_only(self, start_s: float, end_s: float) -> None:
        """Disown what lies outside these feed times."""
        old = self.stretch
        start_s, end_s = (min(max(time, old.start_s), old.end_s) for time in (start_s, end_s))
        self.stretch = replace(
            old,
            start_s=start_s,
            end_s=end_s,
            reference_start_s=old.reference_start_s + (start_s - old.start_s) * self.line.speed,
            reference_end_s=old.reference_end_s - (old.end_s - end_s) * self.line.speed,
            gaps=tuple(gap for gap in old.gaps if start_s < sum(gap.feed) / 2 < end_s),
        )

    def _follow_likeliest(self) -> None:
        if self.reference is not self.versions[0]:
            self.reference = self.versions[0]
            self.signatures = self.reference.signatures
            self.track = seen_in(self.signatures, self.view)

    def _fold(self) -> None:
        self.rule_out(())  # the pictures that told against some versions are about to go
        super()._fold()

    def _judge(self) -> None:
        if not self.over:
            self._versions.weigh(self.samples, self.line, self.view)
            self._follow_likeliest()
        super()._judge()
        if self.paused and self.matching:
            self.reviewed.discard(1)  # what was taken for its end was not
        self.paused = self.over and self._may_resume()
        self.over &= not self.paused

    def _may_resume(self) -> bool:
        """Whether it has more to show, and the feed has shown next to nothing else since."""
        stretch, lost = self.stretch, self.samples[self._last + 1 :]
        left_s = self.signatures.lit[1] - stretch.reference_end_s
        needed = WAIT_EVIDENCE * (LONE_SHARE if self.has_lone_pictures else 1)
        if left_s <= COMPLETE_SLACK_S or stretch.evidence < needed or not len(lost):
            return False
        if self.newest_s - stretch.end_s > min(max(left_s, MIN_WAIT_S), MAX_WAIT_S):
            return False
        moving = ~idle_pictures(lost.times, lost.descriptors)
        return bool(shares_of(lost.times) @ moving < self.patience_s)

    def _around(self, time: float) -> Span:
        times = self.samples.times
        after = int(times.searchsorted(time - _EARLY_S))
        first, last = times[[max(after - 1, 0), min(after + 1, len(times) - 1)]].tolist()
        last = max(last, time + MIN_REVIEW_AFTER_S)
        return max(first, time - MAX_REVIEW_S), min(last, time + MAX_REVIEW_S)
