"""Aligning a feed with the history, its own and that of other feeds."""

from collections import deque
from collections.abc import Iterator
from math import inf

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.following import Alignment, Proposal
from rerunwatch.core.alignment.places import (
    BEST_PROPOSALS,
    LEAD_IN_S,
    Sweep,
    already_followed,
    proposals,
    reaches_over,
)
from rerunwatch.core.alignment.stretch import Stretch
from rerunwatch.core.history.history import History, HistoryHit
from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.history.segments import REPEATED
from rerunwatch.core.matching import acceptance
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import FEATURE_SCALE

LOOK_UP_AFTER_S = 1.5  # a simulcast's source has closed the same piece by then
MIN_DELAY_S = 2.5  # within one feed; nearer than this is the same shot going on
TOGETHER_S = 0.5  # feeds this close are told apart by name, as their clocks cannot
MAX_WAIT_S = 15.0  # for a source that has stalled
OFFSET_SLACK_S = 1.6  # a fit may move a piece by its own length from where the hit put it
SHORTLIST = 48  # hits for one piece
MAX_COSINE_DROP = 0.12  # a hit this far below the best is of something else
TRIED, REACH_S = 4, 1.0  # places that are swept, and how far to either side
# Where more hits than that tie, the scene is slow, and the right piece may be any near them.
TIE, SLOW_TRIED, SLOW_REACH_S = 0.025, 8, 6.0
MAX_MATCHES = 12  # bounds the work for one batch
MIN_MATCH_S = 0.5  # a shorter match is two or three samples
LIKELY_EVIDENCE, PROVEN_EVIDENCE = 0.3, 1.0  # to look no further for a source, and to report it
MIN_MOVING_S = 0.9  # more than one cut between two frozen pictures gives
LOOP_SHARE, LOOP_SLACK_S = 1.3, 1.0  # a match that outlasts its own delay by both is a loop
# A glitch should not split a long simulcast, so each second of a match earns it more patience.
PATIENCE_S, PATIENCE_EARNED, MAX_PATIENCE_S = 1.0, 1 / 60, 4.0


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

    def note_repeat(self, marks: list[Mark]) -> None:
        stretch = self.stretch
        for mark in marks:
            if stretch.start_s < (mark.start_s + mark.end_s) / 2 < stretch.end_s:
                mark.flags |= REPEATED
        if self.is_loop:
            source_s, loops = stretch.reference_start_s, self.reel.loops
            known = (a for a, b in loops.items() if a - LOOP_SLACK_S < source_s < b)
            loops[next(known, round(source_s, 1))] = stretch.end_s


class RerunMatch(Alignment, ReelMatch):
    """An alignment of a reel's pictures with earlier ones."""

    def __init__(self, reel: Reel, source: Reel, proposal: Proposal) -> None:
        self.reel, self.source, self.line = reel, source, proposal.line
        super().__init__(source, proposal, self._comparable_since)

    @property
    def proven(self) -> bool:
        moves = self.stretch.telling_s >= MIN_MOVING_S
        return moves and acceptance.is_proven(
            self, PROVEN_EVIDENCE, acceptance.fragment_rate(self) / 2
        )

    def follow(self) -> None:
        samples = self._comparable_since(self.newest_s + 1e-3)
        if len(samples):
            self.patience_s = min(
                PATIENCE_S + PATIENCE_EARNED * self.stretch.length_s, MAX_PATIENCE_S
            )
            self.extend(samples, closely=not self.proven)
        self.over |= self.reel.end_s - self.newest_s > MAX_WAIT_S

    def _comparable_since(self, time: float) -> Samples:
        """The feed's samples, as far as the source has come."""
        return self.reel.samples(
            time, self.line.to_feed(self.source.end_s - self.source.step_s / 4)
        )


class HistoryMatcher:
    """Looks up one reel's pieces, and follows the matches that come of it."""

    def __init__(self, history: History, reel: Reel) -> None:
        self.running: list[RerunMatch] = []
        self._history, self._reel = history, reel
        self._waiting: deque[Mark] = deque()

    def push(self, marks: list[Mark], last: bool) -> list[RerunMatch]:
        """Returns the matches that are over: all of them, if these marks are the `last`."""
        for match in self.running:
            match.follow()
        self._waiting += marks
        until_s = inf if last else self._reel.end_s - LOOK_UP_AFTER_S
        while self._waiting and self._waiting[0].end_s < until_s:
            self._look_up(self._waiting.popleft())
        self.running = [match for match in self.running if not match.is_itself]
        for match in self.running:
            if match.proven:
                match.note_repeat(self._reel.open_marks)
        over = [
            match for match in self.running if last or match.over or acceptance.is_refuted(match)
        ]
        self.running = [match for match in self.running if match not in over]
        return over

    def _look_up(self, mark: Mark) -> None:
        if any(m.proven and reaches_over(m, mark.start_s, mark.end_s) for m in self.running):
            return
        features = (mark.features / np.float32(FEATURE_SCALE))[None].astype(np.float32)
        # Copies serve only where the first showing has expired.
        for search in (self._history.pictures.firsts, self._history.pictures.repeats):
            if self._try(mark, search(features, SHORTLIST)):
                return

    def _try(self, mark: Mark, hits: list[HistoryHit]) -> bool:
        """Whether any of these hits is, or is being followed as, the piece's source."""
        found = False
        proposed = [
            (source, fit)
            for source, fit in proposals(self._sweeps(mark, hits), mark.start_s)
            if is_earlier(self._reel, source, fit.line.to_reference(fit.seed_s), fit.seed_s)
        ]
        for source, proposal in proposed[:BEST_PROPOSALS]:
            if already_followed((each for each in self.running if each.track is source), proposal):
                found = True
            elif len(self.running) < MAX_MATCHES:
                match = RerunMatch(self._reel, source, proposal)
                if match.stretch.length_s > MIN_MATCH_S and not acceptance.is_refuted(match):
                    self.running.append(match)
                    found |= match.stretch.evidence > LIKELY_EVIDENCE
        return found

    def _sweeps(self, mark: Mark, hits: list[HistoryHit]) -> Iterator[Sweep[Reel]]:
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
        if places:
            samples = self._reel.samples(mark.start_s - LEAD_IN_S, mark.end_s + LOOK_UP_AFTER_S)
        for _, _, source, start_s in places:
            last_s = start_s + reach_s
            if source is self._reel:  # or the best fit would be the piece itself
                last_s = min(last_s, mark.start_s - MIN_DELAY_S - OFFSET_SLACK_S)
            yield Sweep(source, source, samples, (start_s - reach_s, last_s))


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
