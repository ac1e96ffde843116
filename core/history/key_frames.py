"""A rerun of what was skimmed: its key frames lie along the feed, and sound does the rest."""

from dataclasses import replace
from math import inf, prod, sqrt

import numpy as np

from rerunwatch.core.alignment.comparison import (
    UNLIKE,
    Comparison,
    DescriptorTrack,
    Line,
    compare,
    targets,
)
from rerunwatch.core.alignment.following import Proposal
from rerunwatch.core.alignment.stretch import MAX_SKIMMED_S, OUTAGE_S, Stretch
from rerunwatch.core.history.matches import MAX_WAIT_S, ReelAlignment, ReelMatch
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.matching import acceptance
from rerunwatch.core.pictures.descriptors import flatness
from rerunwatch.core.pictures.planes import Floats, Mask
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.spans import Span, overlap_s

SKEW_S = 0.3  # by which two chains may differ in how late their sound is
HEARD_S = 2.5  # of pictures that agree under the same sound, to prove a rerun
HEARD_RESIDUAL = 0.1  # how closely they must, where they do not prove it by themselves
EXACT_EVIDENCE = 0.7  # or else what one picture gives that is exactly the same
SAME_RESIDUAL = 0.03  # what storing, guessing and another chain may leave of one picture
HEARD_SCORE = 0.65  # the benefit of the doubt for a picture under it, as fast motion is guessed
# Under the same sound, a picture within this residual counts for a match, as a banner may cover
# it. Any other counts so little against, that a match outlasts a freeze of a few seconds.
COVERED_RESIDUAL, COVERED_SCORE, LEAST_SCORE = 1.2, 0.1, -0.15
# Such pictures prove a rerun if there are so many, they differ so much from their mean, and the
# two showings' differences correlate so well. Those of other pictures correlate at about 0.
VARIED_PICTURES, VARIED, ALIKE_CHANGES = 3, 0.01, 0.6
_SKEWS_S = np.array([0, -SKEW_S / 2, SKEW_S / 2])  # at which they are compared
AWAITED_S = 10.0  # of pictures that do not match, for as long as the sound still does
SOUND_SHORT_S = 1.5  # a pause or a fade may end a match of sound this long before its pictures
GUIDED_S = 8.0  # past its end, a match of sound still tells the line; it also lags the pictures
NEAR_CUT_S = 0.35  # a feed's few pictures show a cut this late, and sound may end as far from it
CUT_LATE_S = 0.06  # and usually this late
_SHIFTS_S = np.linspace(-0.24, 0.24, 7)  # by which a key frame may lie beside its guessed picture
CLEARLY_NEARER = 3  # times, for it to be taken to


def residuals_around(reel: DescriptorTrack, line: Line, seen: Samples) -> Floats:
    """A row for each picture, with its residual at each shift."""
    known = targets(reel, line, (seen.times[:, None] + _SHIFTS_S).ravel())
    known = known.reshape(len(seen), len(_SHIFTS_S), -1)
    residuals: Floats = 2 - 2 * np.vecdot(known, seen.descriptors[:, None])
    return residuals


class _SourcePictures(ReelAlignment):
    """Its "feed" is the source, and its "reference" is the reel that is on air."""

    def __init__(self, source: Reel, reel: Reel, proposal: Proposal, heard: list[ReelMatch]):
        self._heard, self.start = heard, (0.0, 0.0)
        self.changes_alike = False
        self._vouched: Mask = np.zeros(0, bool)  # alike, and under the same sound
        super().__init__(source, reel, proposal)
        if heard:
            self.refit(SKEW_S)

    @property
    def end(self) -> tuple[float, float]:
        return self._around(self._last, 1)

    def refit(self, reach_s: float) -> None:
        """A few key frames fit many lines, so the sound's is taken for as long as it matches."""
        heard = self._heard[-1] if self._heard else None
        if heard and heard.stretch.end_s > self.stretch.reference_end_s - GUIDED_S:
            self.move_to(heard.line.inverse, SKEW_S)
            if self.stretch.residual > UNLIKE:  # under a banner, every offset fits as badly
                self.line = heard.line.inverse
                self._judge()
        else:
            super().refit(reach_s)

    def comparison(self) -> Comparison:
        """A key frame often opens a shot, and the reel knows its own cuts only roughly."""
        samples, times = self.samples, self.samples.times.copy()
        if (lone := samples.is_lone).any():
            residuals = residuals_around(self.track, self.line, samples[lone])
            nearest = residuals.argmin(axis=1)
            is_astray = residuals[:, len(_SHIFTS_S) // 2] > CLEARLY_NEARER * residuals.min(axis=1)
            is_astray &= residuals[:, len(_SHIFTS_S) // 2] > HEARD_RESIDUAL
            times[lone] += _SHIFTS_S[nearest] * is_astray
        comparison = compare(self.track, self.line, np.sort(times), samples.descriptors)
        is_heard = self._under_sound()
        scores = np.where(self._other_stills(comparison), -1, comparison.scores)
        least = np.where(comparison.residuals < COVERED_RESIDUAL, COVERED_SCORE, LEAST_SCORE)
        heard_scores = (comparison.scores + HEARD_SCORE).clip(least, 1)
        scores = np.where(is_heard & comparison.inside, heard_scores, scores).astype(np.float32)
        self._vouched = is_heard & (comparison.residuals < UNLIKE)
        # A guess is too coarse to tell against a picture that is all but the same.
        excused = is_heard & (comparison.residuals < SAME_RESIDUAL) & (comparison.evidence < 0)
        evidence = comparison.evidence * ~excused
        return comparison._replace(scores=scores, evidence=evidence, lone=samples.lone)

    def _under_sound(self) -> Mask:
        shown_s = (self.samples.times - self.line.origin_s) * self.line.speed
        is_heard = np.zeros(len(shown_s), bool)
        for start_s, end_s in (each.stretch.span for each in self._heard):
            is_heard |= (start_s < shown_s) & (shown_s < end_s - NEAR_CUT_S / 2)
        return is_heard

    def _have_alike_changes(self) -> bool:
        """What covers a picture stays, and so does a scene that is shown at another moment."""
        within = slice(self._first, self._last + 1)
        seen = self.samples[within][self._under_sound()[within]]
        if len(seen) < VARIED_PICTURES:
            return False
        one = seen.descriptors - seen.descriptors.mean(axis=0)
        shifted = self.targets((seen.times + _SKEWS_S[:, None]).ravel()).reshape(-1, *one.shape)
        for other in shifted - shifted.mean(axis=1, keepdims=True):
            spreads = float(np.vdot(one, one)), float(np.vdot(other, other))
            is_varied = min(spreads) > VARIED * len(seen)
            if is_varied and float(np.vdot(one, other)) > ALIKE_CHANGES * sqrt(prod(spreads)):
                return True
        return False

    def _judge(self) -> None:
        super()._judge()
        self.changes_alike = not self.proven and self._have_alike_changes()
        if not self._past:
            self.start = self._around(self._first, -1)

    def _around(self, index: int, direction: int) -> tuple[float, float]:
        """When the reel shows an outermost picture that matches, and the next one, if any."""
        while 0 <= index + direction < len(self._vouched) and self._vouched[index + direction]:
            index += direction
        times, beyond = self.samples.times, index + direction
        next_s = float(times[beyond]) if 0 <= beyond < len(times) else direction * inf
        return self.line.to_reference(float(times[index])), self.line.to_reference(next_s)


class KeyFrameMatch(ReelMatch):
    """Sound alone never proves it, since other pictures may have the same music."""

    def __init__(
        self, reel: Reel, source: Reel, proposal: Proposal, heard: ReelMatch | None = None
    ) -> None:
        """The proposal puts the source's times on the reel's."""
        self.reel, self.source, self.over = reel, source, False
        self.heard = [heard] if heard else []  # the matches of sound on its line
        self._earlier: Stretch | None = None  # which it carries on
        self._pictures = _SourcePictures(source, reel, proposal, self.heard)
        self._measure()

    @classmethod
    def under(cls, heard: ReelMatch, span: Span) -> "KeyFrameMatch | None":
        """The pictures that go with a match of sound, if any in a span are at all alike."""
        reel, line = heard.reel, heard.line.inverse
        start_s, end_s = map(heard.line.to_reference, span)
        if not len(seen := heard.source.samples(start_s, end_s)):
            return None
        residuals = residuals_around(reel, line, seen).min(axis=1)
        if residuals.min() > COVERED_RESIDUAL:
            return None
        seed_s = float(seen.times[(residuals + flatness(seen.descriptors)).argmin()])
        return cls(reel, heard.source, Proposal(line, 0, seed_s), heard)

    @property
    def proven(self) -> bool:
        return bool(self._earlier) or self._pictures.proven or self._is_proven_by_sound

    @property
    def refuted(self) -> bool:
        return self._pictures.refuted and not (self.is_heard or self._pictures.changes_alike)

    @property
    def is_heard(self) -> bool:
        """Whether its sound goes on, and its pictures may."""
        pictures = self._pictures
        is_recent = pictures.newest_s - pictures.stretch.end_s < AWAITED_S
        return is_recent and any(not each.over for each in self.heard)

    def carry_on(self, earlier: Stretch) -> None:
        self._earlier = earlier
        self._measure()

    @property
    def carried_from_s(self) -> float:
        return self._earlier.end_s if self._earlier else -inf

    def follow(self) -> None:
        pictures = self._pictures
        pictures.over = False  # the sound comes later, and may have vouched for more
        pictures.catch_up(self.proven)
        stalled = self.reel.end_s - pictures.line.to_reference(pictures.newest_s) > MAX_WAIT_S
        self.over = (pictures.over and not self.is_heard) or stalled
        self._measure()

    @property
    def _is_proven_by_sound(self) -> bool:
        seen = self._pictures.stretch
        due = acceptance.STILL_RATE * seen.telling_s - acceptance.STILL_NOISE * seen.length_s
        is_exact = seen.evidence > EXACT_EVIDENCE
        is_alike = seen.residual < HEARD_RESIDUAL and seen.evidence >= due
        if not (is_exact or is_alike or self._pictures.changes_alike):
            return False
        sure = (each for each in self.heard if each.proven or is_exact)
        return any(overlap_s(each.stretch.span, self.stretch.span) > HEARD_S for each in sure)

    def _measure(self) -> None:
        seen, self.line = self._pictures.stretch, self._pictures.line.inverse
        start_s = self._end(-1, *self._pictures.start)
        end_s = max(self._end(1, *self._pictures.end), start_s)
        self.stretch = replace(
            seen,
            start_s=start_s,
            end_s=end_s,
            # The line may have slipped since the start.
            reference_start_s=seen.start_s + (start_s - seen.reference_start_s) * self.line.speed,
            reference_end_s=self.line.to_reference(end_s),
            gaps=(),
        )
        if self._earlier:
            self.stretch = self._earlier.then(self.stretch)

    def _end(self, outward: int, inner_s: float, outer_s: float) -> float:
        """Between the last picture that matches and the next: where the sound ends, or at a cut.

        Times are multiplied by `outward`, so that the start is worked out as an end is.
        """
        inner_s, outer_s = outward * inner_s, outward * outer_s
        heard_s = max((outward * h.stretch.span[outward > 0] for h in self.heard), default=None)
        # Alike pictures that prove nothing go only as far as the sound, as two slides in a row.
        if heard_s is not None and heard_s < inner_s - SOUND_SHORT_S and not self._pictures.proven:
            inner_s = heard_s - NEAR_CUT_S
        elif outer_s - inner_s < OUTAGE_S:
            return outward * (inner_s + outer_s) / 2 + self.reel.step_s / 2
        last_s = min(outer_s, inner_s + MAX_SKIMMED_S, outward * self.reel.known[outward > 0])
        end_s, first_s = inner_s, inner_s - NEAR_CUT_S * (outward < 0)
        if heard_s is not None and inner_s < heard_s < outer_s + NEAR_CUT_S:
            end_s = min(heard_s, last_s)
            first_s = max(first_s, end_s - NEAR_CUT_S)
        if outer_s < inf or outward < 0:
            low_s, high_s = sorted((outward * first_s, outward * last_s))
            if cuts := self.reel.cuts(low_s + 1e-3, high_s + NEAR_CUT_S * (outward > 0)):
                return cuts[-(outward < 0)] - CUT_LATE_S
        return outward * end_s
