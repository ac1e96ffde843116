"""Aligning a feed with the history, its own and that of other feeds."""

from collections import deque
from math import inf

import numpy as np

from rerunwatch.core.alignment.following import Alignment, Proposal, propose
from rerunwatch.core.history.history import History, Moment
from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.history.segments import REPEATED
from rerunwatch.core.matching import acceptance
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import FEATURE_SCALE

LOOK_UP_AFTER_S = 1.5  # a simulcast's source has closed the same piece by then
MIN_DELAY_S = 2.5  # within one feed; nearer than this is the same shot going on
TOGETHER_S = 0.5  # feeds this close are told apart by name, as their clocks cannot
MAX_WAIT_S = 15.0  # for a source that has stalled
SHORTLIST, TRIED, FOLLOWED, MAX_ECHOES = 48, 4, 3, 12
TIE, SLOW_REACH_S = 0.025, 6.0
EVIDENCE = 1.0
MIN_MOVING_S = 0.9  # more than one cut between two frozen pictures gives
LOOP_SHARE = 1.3  # a match that outlasts its own delay by this is a loop


class Echo(Alignment):
    """An alignment of a feed's reel with an earlier stretch of any reel."""

    def __init__(self, reel: Reel, source: Reel, proposal: Proposal) -> None:
        self.reel, self.source, self.line = reel, source, proposal.line
        super().__init__(source, proposal, self._comparable_since)

    @property
    def delay_s(self) -> float:
        stretch = self.stretch
        return self.reel.clock(stretch.start_s) - self.source.clock(stretch.reference_start_s)

    @property
    def proven(self) -> bool:
        moves = self.stretch.telling_s >= MIN_MOVING_S
        return moves and acceptance.is_proven(self, EVIDENCE, acceptance.fragment_rate(self) / 2)

    @property
    def is_itself(self) -> bool:
        """In a slow scene a fit can slide up to the very pictures that it is matching."""
        now_s = self.stretch.end_s
        return self.source is self.reel and now_s - self.line.to_reference(now_s) < MIN_DELAY_S

    @property
    def is_loop(self) -> bool:
        return self.source is self.reel and self.stretch.length_s > LOOP_SHARE * self.delay_s + 1

    def follow(self) -> None:
        samples = self._comparable_since(self.newest_s + 1e-3)
        if len(samples):
            # A glitch should not split a long simulcast.
            self.patience_s = min(1 + self.stretch.length_s / 60, 4)
            self.extend(samples, closely=not self.proven)
        self.over |= self.reel.end_s - self.newest_s > MAX_WAIT_S

    def _comparable_since(self, time: float) -> Samples:
        """The feed's samples, as far as the source has come."""
        return self.reel.samples(
            time, self.line.to_feed(self.source.end_s - self.source.step_s / 4)
        )


class EchoFinder:
    """Looks up one reel's pieces, and follows the echoes that come of it."""

    def __init__(self, history: History, reel: Reel) -> None:
        self.running: list[Echo] = []
        self._history, self._reel = history, reel
        self._waiting: deque[Mark] = deque()

    def push(self, marks: list[Mark], last: bool) -> list[Echo]:
        """Returns the echoes that are over: all of them, if these marks are the `last`."""
        for echo in self.running:
            echo.follow()
        self._waiting += marks
        until_s = inf if last else self._reel.end_s - LOOK_UP_AFTER_S
        while self._waiting and self._waiting[0].end_s < until_s:
            self._look_up(self._waiting.popleft())
        self.running = [echo for echo in self.running if not echo.is_itself]
        for echo in self.running:
            if echo.proven:
                self._note_repeat(echo)
        over = [echo for echo in self.running if last or echo.over or acceptance.is_refuted(echo)]
        self.running = [echo for echo in self.running if echo not in over]
        return over

    def _note_repeat(self, echo: Echo) -> None:
        stretch = echo.stretch
        for mark in self._reel.open_marks:
            if stretch.start_s < (mark.start_s + mark.end_s) / 2 < stretch.end_s:
                mark.flags |= REPEATED
        if echo.is_loop:
            start_s = next(
                (
                    first
                    for first, last in self._reel.loops.items()
                    if first - 1 < stretch.reference_start_s < last
                ),
                round(stretch.reference_start_s, 1),
            )
            self._reel.loops[start_s] = stretch.end_s

    def _is_followed(self, mark: Mark) -> bool:
        return any(
            echo.proven
            and echo.stretch.start_s < mark.start_s + 0.4
            and echo.stretch.end_s > mark.end_s
            for echo in self.running
        )

    def _look_up(self, mark: Mark) -> None:
        if self._is_followed(mark):
            return
        features = (mark.features / np.float32(FEATURE_SCALE))[None].astype(np.float32)
        # Copies serve only where the first showing has expired.
        for search in (self._history.firsts, self._history.repeats):
            if self._try(mark, search(features, SHORTLIST)):
                return

    def _try(self, mark: Mark, moments: list[Moment]) -> bool:
        """Whether any of these moments is, or is being followed as, the piece's source."""
        found = False
        for source, proposal in self._proposals(mark, moments)[:FOLLOWED]:
            line, _, seed_s = proposal
            if any(echo.source is source and echo.on_line(line, seed_s) for echo in self.running):
                found = True
            elif len(self.running) < MAX_ECHOES:
                echo = Echo(self._reel, source, proposal)
                if echo.stretch.length_s > 0.5 and not acceptance.is_refuted(echo):
                    self.running.append(echo)
                    found |= echo.stretch.evidence > 0.3
        return found

    def _proposals(self, mark: Mark, moments: list[Moment]) -> list[tuple[Reel, Proposal]]:
        """The best fit first."""
        moments = [m for m in moments if self._is_earlier(m.reel, m.start_s, mark.start_s, 1.5)]
        if not moments:
            return []
        # Where many pieces tie, the scene is slow, and the right one may be any near them.
        tied = sum(moment.cosine > moments[0].cosine - TIE for moment in moments)
        reach_s, tried = (SLOW_REACH_S, 2 * TRIED) if tied > TRIED else (1.0, TRIED)
        places: list[Moment] = []
        for moment in moments:
            if len(places) == tried or moment.cosine < moments[0].cosine - 0.12:
                break
            near = (p for p in places if abs(p.start_s - moment.start_s) < reach_s + 1)
            if not any(place.reel is moment.reel for place in near):
                places.append(moment)
        samples = self._reel.samples(mark.start_s - 0.5, mark.end_s + LOOK_UP_AFTER_S)
        proposals = []
        for _, _, source, start_s in places if len(samples) else ():
            last_s = start_s + reach_s
            if source is self._reel:  # or the best fit would be the piece itself
                last_s = min(last_s, mark.start_s - MIN_DELAY_S - 1.6)
            proposal = propose(source, samples, mark.start_s, (start_s - reach_s, last_s))
            if proposal and self._is_earlier(
                source, proposal.line.to_reference(proposal.seed_s), proposal.seed_s
            ):
                proposals.append((source, proposal))
        return sorted(proposals, key=lambda pair: -pair[1].gain)

    def _is_earlier(self, source: Reel, source_s: float, time: float, slack_s: float = 0) -> bool:
        reel = self._reel
        if source is reel:
            return time - source_s >= MIN_DELAY_S + slack_s
        if source_s >= source.end_s - 2 * source.step_s:
            return False
        needed_s = -TOGETHER_S if source.feed < reel.feed else TOGETHER_S
        return (
            source.feed == reel.feed
            or reel.clock(time) - source.clock(source_s) >= needed_s - slack_s
        )
