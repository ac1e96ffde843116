"""Finding a known sound on a feed that has no pictures, and following it along."""

from collections.abc import Callable, Iterable
from math import ceil, floor, inf
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.sound_comparison import SAME, compare, fit
from rerunwatch.core.alignment.stretch import Stretch
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.sound.levels import STEP_S, Soundtrack
from rerunwatch.core.sound.patches import ASKED_EVERY, PATCH, PATCH_S, patches
from rerunwatch.core.spans import Span

MAX_SPEED_CHANGE = 0.06  # stations play spots and music up to about 5% fast
WINDOW_S = 12.0  # only so much of a long match is compared again
GROWTH_S = 3.0  # how far past the match the line is trusted, while its speed is being settled
MAX_LOOK_BACK_S = 60.0
OFFSET_REACH_S = 0.12
# A line that was settled on this much sound is trusted for as long again, up to WINDOW_S.
SPEED_SHOWN_S = 4.0  # which shows the speed to within 1%
RESCORED = 12  # frames at the end of a comparison, which lacked the sound that came next
# In seconds of plain mismatch; a pause of both sounds costs nothing. So much ends a match; so
# much shows that it has stopped for now; and so much at its own end is a fade, or an echo.
PATIENCE_S, STOPPED_S, END_SLACK_S = 2.5, 0.4, 0.25
SAME_LINE_S = 0.2
MIN_EVIDENCE = 0.25  # what a patch that really is the same gives by itself
MIN_RATE = 0.2  # evidence for each second; the same music under other speech gives less
CROWD, MAX_FOLLOWED = 4, 48  # alignments that explain one moment, and in all
_NUDGES = (0, -1, 1, -2, 2, -3, 3, -4, 4)


class KnownSound(Soundtrack, Protocol):
    """A reference's mix, or a reel of history."""

    @property
    def known(self) -> Span:
        """The stretch of it that may match."""


Track = TypeVar("Track", bound=KnownSound)


class SoundHit(NamedTuple, Generic[Track]):
    cosine: float
    feed_s: float  # where the patch starts in the feed
    track: Track
    track_s: float  # and in the track


class SoundAlignment(Generic[Track]):
    """A known sound on one line through time.

    Its stretch's evidence is about half the seconds that are plainly the same, less half of those
    that are not.
    """

    grows = False  # whether the track's end may yet move on

    def __init__(self, hit: SoundHit[Track], heard: Soundtrack) -> None:
        self.found_by, self.track, self.heard = hit, hit.track, heard
        self.line = Line(hit.feed_s - hit.track_s, 1.0)
        self.over = False  # no later sound can belong to it
        self.matching = True  # the newest sound may
        self.stretch = Stretch(hit.feed_s, hit.feed_s, hit.track_s, hit.track_s, (), 0, 0, 2)
        self._first = round(hit.track_s / STEP_S)  # the track's frames that match
        self._last, self._seed = self._first + PATCH, self._first + PATCH // 2
        self._start_s = hit.feed_s
        self._scores: Floats = np.zeros(0, np.float32)  # of the frames up to `_last` in the window
        self._earlier = np.zeros(2)  # evidence and matched seconds from before the window
        self._window_first = -inf
        self._trusted_until = -inf  # the frame at which the line is to be settled again

    def has_evidence(self, least: float) -> bool:
        return self.stretch.evidence >= max(least, MIN_RATE * self.stretch.telling_s)

    def on_line(self, feed_s: float, track_s: float) -> bool:
        return abs(self.line.to_reference(feed_s) - track_s) < SAME_LINE_S

    def follow(self, now_s: float) -> None:
        """Take in what has been heard up to a feed time."""
        if not (self.over or self._extend(now_s)):
            while not self.over and self._grow(now_s):
                pass
        evidence, matched_s = (self._earlier + _totals(self._scores)).tolist()
        first_s, last_s = self._first * STEP_S, min(self._last * STEP_S, self.track.known[1])
        likeness = min(SAME + evidence / max(last_s - first_s, PATCH_S), 1)
        span = self._start_s, self.line.to_feed(last_s)
        self.stretch = Stretch(*span, first_s, last_s, (), evidence, matched_s, 2 - 2 * likeness)

    def _extend(self, now_s: float) -> bool:
        """Compare only the new sound. Returns False, and changes nothing, if there is any doubt."""
        end = round(self.track.known[1] / STEP_S)
        last = min(self._heard_until(now_s), end)
        if not self._last < last < self._trusted_until or (last == end and not self.grows):
            return False
        first = self._last - RESCORED
        scores = compare(self.track, self.heard, range(first - RESCORED, last), self.line).scores()
        ahead, mismatch_s = _reach(scores[RESCORED:], to_own_end=False)
        if mismatch_s >= STOPPED_S or first + ahead < max(self._last, last - PATCH):
            return False
        self._scores = np.concatenate([self._scores[:-RESCORED], scores[RESCORED:][:ahead]])
        self._last = first + ahead
        self._forget_oldest()
        return True

    def _heard_until(self, now_s: float) -> int:
        return floor(self.line.to_reference(now_s) / STEP_S) - 1

    def _grow(self, now_s: float) -> bool:
        """Settle the line, and match a little further both ways. Returns whether it may go on."""
        before, growth = (self._first, self._last), round(GROWTH_S / STEP_S)
        head_s, tail_s = self.track.known
        oldest_s = max(head_s, self.line.to_reference(now_s - MAX_LOOK_BACK_S))
        lowest, end = ceil(oldest_s / STEP_S - 1e-6), round(tail_s / STEP_S)
        self._settle_line()
        heard, self._trusted_until = self._heard_until(now_s), -inf
        first = int(max(self._first - growth, lowest, self._window_first))
        last = min(self._last + 2 * growth, heard, end)
        if last <= first:
            self.over = heard >= end
            return False
        scores = compare(self.track, self.heard, range(first, last), self.line).scores()
        seed, at_end = min(max(self._seed, first), last) - first, last == end and not self.grows
        ahead, mismatch_s = _reach(scores[seed:], at_end)
        self._last = first + seed + ahead
        if first > self._window_first:
            at_head = first * STEP_S < head_s + STEP_S and not self.grows
            self._first = first + seed - _reach(scores[:seed][::-1], at_head)[0]
            self._start_s = self.line.to_feed(self._first * STEP_S)
        self._scores = scores[max(self._first - first, 0) : self._last - first]
        self.matching = mismatch_s < STOPPED_S
        self.over = mismatch_s >= PATIENCE_S or at_end or last - self._last >= 2 * growth
        if self._first < before[0]:
            self.over = False  # its speed is known better once its start is
            return True
        if self.matching and (settled := before[1] - before[0]) * STEP_S >= SPEED_SHOWN_S:
            self._trusted_until = before[1] + min(settled, WINDOW_S / STEP_S)
        self._forget_oldest()
        return self._last > before[1] and last < min(heard, end)

    def _settle_line(self) -> None:
        first = int(max(self._first, self._window_first))
        frames = range(first, max(self._last, first + PATCH))
        pivot_s = (frames.start + frames.stop) / 2 * STEP_S
        nudge = 1 / max(len(frames), 2 * PATCH)  # moves the far ends by half a frame
        speeds = [1.0, *(self.line.speed + nudge * turns for turns in _NUDGES)]
        lines = [
            Line(self.line.to_feed(pivot_s) - pivot_s / speed, speed)
            for speed in speeds
            if abs(speed - 1) <= MAX_SPEED_CHANGE
        ]
        self.line = fit(self.track, self.heard, frames, lines, OFFSET_REACH_S)

    def _forget_oldest(self) -> None:
        if (spare := len(self._scores) - round(WINDOW_S / STEP_S)) > 0:
            self._earlier += _totals(self._scores[:spare])
            self._scores = self._scores[spare:]
            self._window_first = self._last - len(self._scores)
            self._seed = self._last - PATCH


def _totals(scores: Floats) -> Floats:
    return np.array([scores.sum(), np.count_nonzero(scores > 0)], np.float32) * np.float32(STEP_S)


def _reach(scores: Floats, to_own_end: bool) -> tuple[int, float]:
    """How many of the scores to take for the highest total, and the mismatch after them."""
    totals = np.concatenate([[0], scores.cumsum()]) * (STEP_S / SAME)  # in seconds of mismatch
    lost = np.maximum.accumulate(totals) - totals
    if (lost >= PATIENCE_S).any():
        return int(totals[: (lost >= PATIENCE_S).argmax()].argmax()), PATIENCE_S
    taken = len(scores) if to_own_end and lost[-1] < END_SLACK_S else int(totals.argmax())
    return taken, float(lost[-1])


Followed = TypeVar("Followed", bound=SoundAlignment[Any])


class SoundFinder(Generic[Followed]):
    """References and history differ only in what `search` asks, and in what `begin` makes."""

    def __init__(
        self,
        heard: Soundtrack,
        search: Callable[[Floats, list[float]], Iterable[SoundHit[Any]]],
        begin: Callable[[SoundHit[Any], Soundtrack], Followed],
    ) -> None:
        """`search` is given patches and when each starts. It gives the best hits first."""
        self.running: list[Followed] = []
        self.again = inf  # a frame from which the next push asks once more
        self._heard, self._search, self._begin = heard, search, begin
        self._over: list[Followed] = []  # later patches may still hit these
        self._next = -inf  # the frame at which the next patch starts

    def push(self, frames: range, asks: bool = True) -> list[Followed]:
        """These frames have been added to the sound. Returns what is now over."""
        now_s = frames.stop * STEP_S
        for each in self.running:
            each.follow(now_s)
        first = int(min(max(self._next, frames.start - PATCH), self.again))
        self.again = inf
        asked = range(first, frames.stop - PATCH + 1, ASKED_EVERY)
        self._next = first + len(asked) * ASKED_EVERY
        if asks and len((found := patches(self._heard, asked))[0]):
            self._take_up(self._search(found[1], (found[0] * STEP_S).tolist()), now_s)
        self._over = [each for each in self._over if each.stretch.end_s > now_s - 2 * PATCH_S]
        over = [each for each in self.running if each.over]
        self._over += over
        self.running = [each for each in self.running if not each.over]
        return over

    def flush(self) -> list[Followed]:
        over, self.running = self.running, []
        return over

    def _take_up(self, hits: Iterable[SoundHit[Any]], now_s: float) -> None:
        tried = [*self.running, *self._over]
        for rank, hit in enumerate(hits):
            # Where many versions share a moment, only the best hit may be a better one.
            explaining = [a for a in self.running if a.stretch.end_s > hit.feed_s + PATCH_S / 2]
            if (rank and len(explaining) >= CROWD) or len(tried) >= MAX_FOLLOWED:
                continue
            if not any(a.track is hit.track and a.on_line(hit.feed_s, hit.track_s) for a in tried):
                tried.append(new := self._begin(hit, self._heard))
                new.follow(now_s)
                if new.stretch.evidence >= MIN_EVIDENCE:
                    self.running.append(new)
