"""An alignment of radio with a reference's sound, and the airing that it amounts to."""

from dataclasses import replace

import numpy as np

from rerunwatch.core.airing import Airing, Difference, Evidence
from rerunwatch.core.alignment.sound_comparison import SoundComparison, compare
from rerunwatch.core.alignment.sound_following import SoundAlignment, SoundHit
from rerunwatch.core.alignment.sound_verdict import check_sound, differences_of
from rerunwatch.core.matching.sighting import COMPLETE_SLACK_S
from rerunwatch.core.references.library import Reference
from rerunwatch.core.references.sound_index import KnownMix
from rerunwatch.core.sound import loudness
from rerunwatch.core.sound.levels import STEP_S, RecentSound, Soundtrack, frames_of
from rerunwatch.core.sound.movement import runs_of
from rerunwatch.core.sound.patches import PATCH_S
from rerunwatch.core.spans import Span, overlap_s

START_EVIDENCE, MIDWAY_EVIDENCE = 0.6, 1.5  # about 1.5 s and 3.5 s of the same sound
# Less of a reference than this is its jingle or its music, heard in something else.
MIN_PART_S, MIN_PART_SHARE, ALWAYS_PART_S = 3.0, 1 / 3, 15.0
MAX_OTHER_LINE_S = 8.0  # an opening or closing line, or one in the middle
FOUND_WITHIN_S = 2.5  # of the moment at which an airing goes on
WHOLE_BONUS = 0.5  # of evidence: a whole reference goes before the same part of a longer one
CHECKED_S = 55.0  # of a long airing's end; the feed's sound is kept no longer
SAME_MUSIC = 0.22  # `music_likeness` over 3 s: 9 in 10 with the same music, 1 in 20 with other


class RadioSighting(SoundAlignment[KnownMix[Reference]]):
    """It becomes an airing if it is believed, and no rival explains its sound better."""

    def __init__(self, hit: SoundHit[KnownMix[Reference]], heard: Soundtrack) -> None:
        super().__init__(hit, heard)
        self.references = sorted(hit.track.owners, key=lambda r: (r.replaced, r.name, -r.version))
        self.known_s = hit.track.known[1] - hit.track.known[0]
        self._before: RadioSighting | None = None  # the part that it goes on from
        self._own_start_s = 0.0  # in the reference, where its own part starts

    @property
    def from_head(self) -> bool:
        return self.stretch.reference_start_s <= self.track.known[0] + COMPLETE_SLACK_S

    @property
    def is_whole(self) -> bool:
        aired_s = self.stretch.reference_end_s - self.stretch.reference_start_s
        return not self._before and self.known_s - aired_s <= COMPLETE_SLACK_S

    @property
    def is_proven(self) -> bool:
        least = START_EVIDENCE if self.from_head else MIDWAY_EVIDENCE
        return self.has_evidence(min(least, self.known_s / 4))

    @property
    def is_under_way(self) -> bool:
        return self.matching and self.is_proven

    @property
    def is_airing(self) -> bool:
        least_s = min(max(MIN_PART_S, MIN_PART_SHARE * self.known_s), ALWAYS_PART_S)
        return self.is_proven and (self.is_whole or self.stretch.telling_s >= least_s)

    @property
    def merit(self) -> tuple[float, bool]:
        evidence = self.stretch.evidence + WHOLE_BONUS * self.is_whole
        return evidence, not self.references[0].replaced

    def follow(self, now_s: float) -> None:
        super().follow(now_s)
        self._join()

    def may_go_on(self, now_s: float) -> bool:
        """Once it is over: whether the rest of it, or its closing line, may yet be heard."""
        reached_s, tail_s = self.stretch.reference_end_s, self.track.known[1]
        until_s = min(tail_s, reached_s + MAX_OTHER_LINE_S + FOUND_WITHIN_S)
        is_short = tail_s - reached_s > COMPLETE_SLACK_S
        return self.is_proven and is_short and now_s < self.line.to_feed(until_s)

    def go_on_from(self, earlier: "RadioSighting") -> bool:
        """Take over an earlier part of the same airing, if that is one."""
        then, now = earlier.stretch, self.stretch
        drift_s = self.line.to_reference(then.end_s) - then.reference_end_s
        is_later = then.end_s < now.end_s and then.start_s < now.start_s and not self._before
        if goes_on := earlier.track is self.track and is_later and abs(drift_s) < COMPLETE_SLACK_S:
            self._before = earlier
            self._join()
        return goes_on

    def airing(self, serial: int, detected_s: float) -> Airing:
        """As far as it has come. It is never complete before it has been checked."""
        span = self.stretch.reference_start_s, self.stretch.reference_end_s
        return self._airing(serial, detected_s, self._with_silent_ends(span))

    def checked(self, serial: int, detected_s: float, taken: list[Span], tied: set[str]) -> Airing:
        """`taken` are the feed's stretches that other airings explain."""
        matched = self.stretch.reference_start_s, self.stretch.reference_end_s
        lines = [span for span in self._other_lines(matched) if not self._is_taken(span, taken)]
        span = min(each[0] for each in [matched, *lines]), max(s[1] for s in [matched, *lines])
        span, lost = self._heard_part(span)
        compared = max(span[0], span[1] - CHECKED_S), span[1]
        verdict = check_sound([self.track], [self.heard], self.line, compared)
        found = [*differences_of([verdict] if verdict else [])]
        found += [Difference("missing", *each) for each in lost]
        for line in lines + self._breaks():  # too unlike to match, whatever the check lets pass
            if not any(overlap_s(line, (d.reference_start_s, d.reference_end_s)) for d in found):
                found.append(Difference("sound", *_rounded(line)))
        airing = self._airing(serial, detected_s, self._with_silent_ends(span))
        kept = self.heard.tracks[0] if isinstance(self.heard, RecentSound) else None
        blocks = loudness.blocks_in(kept, (airing.start_s, self.line.to_feed(span[1])))
        return replace(
            airing,
            coverage=round(airing.coverage - sum(b - a for a, b in lost) / self._duration_s, 3),
            complete=self.known_s - (span[1] - span[0]) <= COMPLETE_SLACK_S and not found,
            alternatives=tuple(sorted(tied - {airing.reference})),
            missing=tuple(lost),
            differences=tuple(sorted(found, key=lambda each: each.reference_start_s)),
            loudness_lufs=loudness.integrated_lufs(blocks),
        )

    @property
    def _duration_s(self) -> float:
        return self.references[0].signatures.duration_s

    def _join(self) -> None:
        if self._before and self._before.stretch.start_s < self.stretch.start_s:
            self._own_start_s = self.stretch.reference_start_s
            self.stretch = self._before.stretch.then(self.stretch)

    def _breaks(self) -> list[Span]:
        """Where its parts do not meet."""
        if not (before := self._before):
            return []
        span = before.stretch.reference_end_s, self._own_start_s
        return before._breaks() + ([span] if span[1] - span[0] > COMPLETE_SLACK_S else [])

    def _airing(self, serial: int, detected_s: float, span: Span) -> Airing:
        stretch, reference, hit = self.stretch, self.references[0], self.found_by
        patch, distance = _rounded((hit.feed_s, hit.feed_s + PATCH_S)), max(1 - hit.cosine, 0)
        earlier_s = (stretch.reference_start_s - span[0]) / self.line.speed
        return Airing(
            serial=serial,
            reference=reference.name,
            version=reference.version,
            start_s=round(stretch.start_s - earlier_s, 3) + 0.0,
            end_s=round(self.line.to_feed(span[1]), 3),
            detected_s=round(detected_s, 3),
            reference_start_s=round(span[0], 3),
            reference_end_s=round(span[1], 3),
            coverage=round((span[1] - span[0]) / self._duration_s, 3),
            complete=False,
            score=round(1 - stretch.residual / 2, 3),
            speed=round(self.line.speed, 3),
            alternatives=tuple(sorted({each.name for each in self.references} - {reference.name})),
            evidence=Evidence(*patch, None, round(distance, 3), None, None, None, None),
            checked=("sound",),
        )

    def _with_silent_ends(self, span: Span) -> Span:
        """What aired from the reference's first sound aired from its start, and so for its end."""
        head_s, tail_s = self.track.known
        return (
            0.0 if span[0] - head_s <= COMPLETE_SLACK_S else span[0],
            self._duration_s if tail_s - span[1] <= COMPLETE_SLACK_S else span[1],
        )

    def _comparison(self, span: Span) -> SoundComparison:
        return compare(self.track, self.heard, frames_of(span), self.line)

    def _heard_part(self, span: Span) -> tuple[Span, list[Span]]:
        """Without the ends that were lost; and what was lost between them."""
        frames = frames_of((max(span[0], span[1] - CHECKED_S), span[1]))
        runs = runs_of(compare(self.track, self.heard, frames, self.line).lost)
        lost = [
            _rounded(((frames.start + run.start) * STEP_S, (frames.start + run.stop) * STEP_S))
            for run in runs
            if len(run) * STEP_S > COMPLETE_SLACK_S
        ]
        first_s = lost.pop(0)[1] if lost and lost[0][0] < span[0] + STEP_S else span[0]
        last_s = lost.pop()[0] if lost and lost[-1][1] > span[1] - STEP_S else span[1]
        return (first_s, max(last_s, first_s)), lost

    def _other_lines(self, matched: Span) -> list[Span]:
        """An opening or closing line in which only the voice differs."""
        (head_s, tail_s), (first_s, last_s) = self.track.known, matched
        ends = (head_s, first_s), (last_s, tail_s)
        ends_left = [s for s in ends if COMPLETE_SLACK_S < s[1] - s[0] <= MAX_OTHER_LINE_S]
        if not ends_left or last_s - first_s > CHECKED_S:
            return []
        same = self._comparison(matched)
        equalising = np.median(same.heard_db - same.known_db, axis=0)
        likeness = {span: self._comparison(span).music_likeness(equalising) for span in ends_left}
        return [span for span in ends_left if likeness[span] > SAME_MUSIC]

    def _is_taken(self, span: Span, taken: list[Span]) -> bool:
        aired = self.line.to_feed(span[0]), self.line.to_feed(span[1])
        return any(overlap_s(aired, other) > COMPLETE_SLACK_S for other in taken)


def _rounded(span: Span) -> Span:
    return round(span[0], 3), round(span[1], 3)
