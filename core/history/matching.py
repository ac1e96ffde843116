"""Aligning a feed with the history, its own and that of other feeds."""

from collections import deque
from collections.abc import Iterator, Sequence
from math import inf

from rerunwatch.core.alignment.following import SAME_LINE_S, Proposal, propose
from rerunwatch.core.alignment.places import (
    BEST_PROPOSALS,
    LEAD_IN_S,
    reaches_over,
)
from rerunwatch.core.alignment.stretch import MAX_SKIMMED_S
from rerunwatch.core.analysis.pieces import PIECE_S
from rerunwatch.core.history.history import History, HistoryHit
from rerunwatch.core.history.key_frames import SKEW_S, SOUND_SHORT_S, KeyFrameMatch
from rerunwatch.core.history.long_reruns import LongMatch, note_copy
from rerunwatch.core.history.matches import (
    MAX_WAIT_S,
    MIN_DELAY_S,
    HeardMatch,
    ReelMatch,
    RerunMatch,
)
from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.history.segments import LONE, SEARCHABLE
from rerunwatch.core.spans import Span

LOOK_UP_AFTER_S = 1.5  # a simulcast's source has closed the same piece by then
TOGETHER_S = 0.5  # feeds this close are told apart by name, as their clocks cannot
OFFSET_SLACK_S = 1.6  # a fit may move a piece by its own length from where the hit put it
SHORTLIST = 48  # hits for one piece
MAX_COSINE_DROP = 0.12  # a hit this far below the best is of something else
TRIED, REACH_S = 4, 1.0  # places that are swept, and how far to either side
# Where more hits than that tie, the scene is slow, and the right piece may be any near them.
TIE, SLOW_TRIED, SLOW_REACH_S = 0.025, 8, 6.0
MAX_MATCHES = 12  # bounds the work for one batch
MIN_MATCH_S = 0.5  # a shorter match is two or three samples
LIKELY_EVIDENCE = 0.3  # to look no further for a source
SKIMMED_NEAR_S = 12.0  # a source that was skimmed this near to a hit may be so within the rerun
# A match of sound is worth its pictures with so much evidence, in all and for each second. They
# are compared once so much of it has been decoded.
HEARD_EVIDENCE, HEARD_RATE, COMPARED_S = 0.6, 0.2, 4.0

PictureMatch = RerunMatch | KeyFrameMatch


class HistoryMatcher:
    """Looks up one reel's pieces, and follows the matches that come of it."""

    def __init__(self, history: History, reel: Reel) -> None:
        self.running: list[PictureMatch | LongMatch] = []
        self.uncompared: list[ReelMatch] = []  # matches of sound that wait for their pictures
        # The others, each with the match of pictures that made a comparison needless, if any.
        self._compared: dict[ReelMatch, RerunMatch | None] = {}
        self._history, self._reel = history, reel
        self._waiting: deque[Mark] = deque()

    @property
    def long(self) -> LongMatch | None:
        """While there is one, no other match is sought."""
        return next((each for each in self.running if isinstance(each, LongMatch)), None)

    def push(
        self, marks: list[Mark], last: bool, heard: Sequence[HeardMatch] = ()
    ) -> list[PictureMatch | LongMatch]:
        """Returns the matches that are over: all of them, if these marks are the `last`.

        `heard` are the recent matches of the reel's sound.
        """
        self._take_sound([] if self.long else heard)
        for match in self.running:
            match.follow()
        if long := self.long:
            self.running, marks = [long.handed_over()], []
        elif long := LongMatch.among(self.running, heard):
            self.running, marks = [long], []
            self._waiting.clear()
        self._waiting += marks
        until_s = inf if last else self._reel.end_s - LOOK_UP_AFTER_S
        while self._waiting and self._waiting[0].end_s < until_s:
            self._look_up(self._waiting.popleft())
        self.running = [match for match in self.running if not match.is_itself]
        for match in self.running:
            if match.proven:
                match.note_repeat(self._reel.open_marks)
                note_copy(match)
        over = [match for match in self.running if last or match.over or match.refuted]
        self.running = [match for match in self.running if match not in over]
        return over

    def look_again(self, since_s: float) -> None:
        marks = self._reel.marks(since_s, self._waiting[0].start_s if self._waiting else inf)
        self._waiting.extendleft(
            m for m in marks[::-1] if m.flags & (SEARCHABLE | LONE) == SEARCHABLE
        )

    def _take_sound(self, heard: Sequence[ReelMatch]) -> None:
        self._compared = {
            each: pictures
            for each, pictures in self._compared.items()
            if each in heard and not (pictures and _outlasts(each, pictures))
        }
        worthy = [each for each in heard if each not in self._compared and _is_worthy(each)]
        self.uncompared = [each for each in worthy if not self._compare(each)]

    def _compare(self, heard: ReelMatch) -> bool:
        """Put a match of sound to its pictures. False if they are not decoded yet."""
        start_s, end_s = heard.stretch.span
        for match in self.running:
            if match.lies_on(heard.source, heard.line, end_s, 2 * SKEW_S):
                if isinstance(match, KeyFrameMatch):
                    match.heard += [heard] * (heard not in match.heard)
                    self._compared[heard] = None
                    return True
                if isinstance(match, RerunMatch) and match.proven:
                    self._compared[heard] = match
                    return True
        due_s = min(start_s + COMPARED_S, end_s if heard.over else inf)
        if self._reel.skimming or self._reel.end_s < due_s + 2 * SKEW_S:
            return False
        end_s = min(end_s, self._reel.end_s - 2 * SKEW_S)
        span, self._compared[heard] = (max(start_s, end_s - MAX_WAIT_S), end_s), None
        if len(self.running) < MAX_MATCHES and (new := KeyFrameMatch.under(heard, span)):
            self.running.append(new)
        return True

    def _look_up(self, mark: Mark) -> None:
        spans = (match.stretch for match in self.running if match.proven)
        if any(reaches_over(each, mark.start_s, mark.end_s) for each in spans):
            return
        # Copies serve only where the first showing has expired.
        for search in (self._history.pictures.firsts, self._history.pictures.repeats):
            if self._try(mark, search(mark.query, SHORTLIST)):
                return

    def _try(self, mark: Mark, hits: list[HistoryHit]) -> bool:
        """Whether any of these hits is, or is being followed as, the piece's source."""
        found = False
        proposed = sorted(self._proposals(mark, hits), key=lambda each: -each[0].gain)
        for proposal, source, kind in proposed[:BEST_PROPOSALS]:
            line, seed_s = proposal.line, proposal.seed_s
            slack_s = SAME_LINE_S
            if kind is KeyFrameMatch:
                line, seed_s, slack_s = line.inverse, line.to_reference(seed_s), SKEW_S
            if not is_earlier(self._reel, source, line.to_reference(seed_s), seed_s):
                continue
            if any(each.lies_on(source, line, seed_s, slack_s) for each in self.running):
                found = True
            elif len(self.running) < MAX_MATCHES:
                match = kind(self._reel, source, proposal)
                if match.stretch.length_s > MIN_MATCH_S and not match.refuted:
                    self.running.append(match)
                    found |= match.stretch.evidence > LIKELY_EVIDENCE
        return found

    def _proposals(
        self, mark: Mark, hits: list[HistoryHit]
    ) -> Iterator[tuple[Proposal, Reel, type[PictureMatch]]]:
        reel, samples = self._reel, None
        for source, start_s, starts in self._places(mark, hits):
            if not source.was_skimmed((start_s - SKIMMED_NEAR_S, start_s + SKIMMED_NEAR_S)):
                samples = samples or reel.samples(
                    mark.start_s - LEAD_IN_S, mark.end_s + LOOK_UP_AFTER_S
                )
                if samples and (found := propose(source, samples, mark.start_s, starts)):
                    yield found, source, RerunMatch
                continue
            seen = source.samples(start_s - MAX_SKIMMED_S, start_s + PIECE_S)
            found = propose(reel, seen, start_s, (mark.start_s, mark.end_s)) if seen else None
            if found and 0 <= found.line.to_reference(found.seed_s) < reel.end_s - reel.step_s:
                yield found, source, KeyFrameMatch

    def _places(self, mark: Mark, hits: list[HistoryHit]) -> Iterator[tuple[Reel, float, Span]]:
        """The hits worth aligning, each with the times at which the piece may start there."""
        hits = [
            h
            for h in hits
            if is_earlier(self._reel, h.reel, h.start_s, mark.start_s, LOOK_UP_AFTER_S)
        ]
        tied = sum(hit.cosine > hits[0].cosine - TIE for hit in hits)
        reach_s, tried = (SLOW_REACH_S, SLOW_TRIED) if tied > TRIED else (REACH_S, TRIED)
        places: list[HistoryHit] = []
        for hit in hits:
            if len(places) == tried or hit.cosine < hits[0].cosine - MAX_COSINE_DROP:
                break
            near = (p for p in places if abs(p.start_s - hit.start_s) < reach_s + REACH_S)
            if not any(place.reel is hit.reel for place in near):
                places.append(hit)
        for _, _, source, start_s in places:
            last_s = start_s + reach_s
            if source is self._reel:  # or the best fit would be the piece itself
                last_s = min(last_s, mark.start_s - MIN_DELAY_S - OFFSET_SLACK_S)
            yield source, start_s, (start_s - reach_s, last_s)


def _is_worthy(heard: ReelMatch) -> bool:
    return heard.stretch.evidence >= max(HEARD_EVIDENCE, HEARD_RATE * heard.stretch.length_s)


def _outlasts(heard: ReelMatch, pictures: RerunMatch) -> bool:
    """Whether the sound reaches further, so that the pictures there may be frozen or covered."""
    (start_s, end_s), seen = heard.stretch.span, pictures.stretch
    return pictures.over and max(seen.start_s - start_s, end_s - seen.end_s) > SOUND_SHORT_S


def is_earlier(reel: Reel, source: Reel, source_s: float, time: float, slack_s: float = 0) -> bool:
    """Whether a moment of the source aired before one of the reel."""
    if source is reel:
        return time - source_s >= MIN_DELAY_S + slack_s
    if source_s >= source.end_s - 2 * source.step_s:
        return False
    needed_s = -TOGETHER_S if source.feed < reel.feed else TOGETHER_S
    return (
        source.feed == reel.feed or reel.clock(time) - source.clock(source_s) >= needed_s - slack_s
    )
