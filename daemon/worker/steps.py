"""Steps of the machine's clock: noticing them, and telling since when it had been wrong."""

import time
from collections import deque
from datetime import datetime, timedelta
from typing import NamedTuple

SAME_S = 2.0  # lengths that differ by less than this have the same cause
_STEP_S = 0.5  # the clock is followed quietly through less
_READING_S = 0.01  # two clocks that were read further apart than this cannot be compared
_BREAK_SHOWS_S = 3.0  # a source holds packets back for this long to judge a break
_CORRECTED_WITHIN_S = 1800.0  # ntpd polls every 1,024 s at most, and then waits 300 s to step
_LIKELY_WITHIN_S = 130.0  # two of its usual polls
_JUST_AFTER_S = 1e-3
_REMEMBERED = 50


class ClockStep(NamedTuple):
    """The dates from this feed second on move with the clock."""

    since_s: float
    by_s: float
    skipped: tuple[datetime, datetime] | None = None  # the time that no picture is dated with


class ClockBreak(NamedTuple):
    """Where the machine may have stood still, with its clocks, while the feed went on."""

    last_s: float  # the picture before it
    moment: datetime
    lost_s: float = 0.0  # by the timestamps, if they tell


class WallClock:
    """Dates the monotonic clock for one feed. A step leaves the dates before it as they were."""

    def __init__(self) -> None:
        self._zero = time.time() - time.monotonic()
        self._steps: deque[ClockStep] = deque(maxlen=_REMEMBERED)
        self._breaks: deque[ClockBreak] = deque(maxlen=_REMEMBERED)
        self._start: ClockBreak | None = None
        self._noticed: tuple[float, ClockBreak | None] | None = None  # when, and at which picture

    def zero(self, feed_s: float) -> float:
        return self._zero - sum(step.by_s for step in self._steps if feed_s < step.since_s)

    def note_start(self, first_s: float, moment: datetime) -> None:
        self._start = self._start or ClockBreak(first_s - 2 * _JUST_AFTER_S, moment)

    def note_break(self, new: ClockBreak) -> None:
        if not self._breaks or self._breaks[-1].last_s != new.last_s:
            self._breaks.append(new)

    def follow(self, last: ClockBreak | None, *, at_once: bool) -> ClockStep | None:
        """The step to allow for now, if any. `last` is the last picture that this clock dated."""
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        if after - before > _READING_S:
            return None
        if abs(by_s := wall - before - self._zero) < _STEP_S:
            self._zero, self._noticed = self._zero + by_s, None
            return None
        noticed_at, last = self._noticed = self._noticed or (after, last)
        if last and by_s > 0 and not at_once and after - noticed_at < _BREAK_SHOWS_S:
            return None
        self._zero, self._noticed = self._zero + by_s, None
        step = self._explain(last, by_s) if last else ClockStep(0, by_s)
        for number, each in enumerate(list(self._breaks)):
            if each.last_s >= step.since_s:
                self._breaks[number] = each._replace(moment=each.moment + timedelta(seconds=by_s))
        return step

    def _explain(self, last: ClockBreak, by_s: float) -> ClockStep:
        recent = [b for b in self._breaks if b.last_s > last.last_s - _CORRECTED_WITHIN_S]
        pauses = [b for b in recent if b.lost_s and abs(b.lost_s - by_s) < SAME_S][-1:]
        for earlier in [] if pauses else reversed(self._steps):
            if earlier.by_s * by_s < 0 and abs(earlier.by_s + by_s) < SAME_S:  # it is undone
                self._steps.remove(earlier)
                return ClockStep(earlier.since_s, by_s)
        if by_s < 0:  # at least what is now dated in the future was wrong
            self._steps.append(step := ClockStep(last.last_s + by_s, by_s))
            return step
        # A paused machine's clock is put right some time after the break, and a new one's after
        # the start. Where several breaks may have been the pause, none counts as watched.
        if by_s > SAME_S:
            pauses = pauses or [b for b in recent if b.lost_s < by_s]
            if self._start and self._start.last_s > last.last_s - _CORRECTED_WITHIN_S:
                pauses, self._start = pauses or [self._start], None
        *others, pause = pauses or [last]
        if pause in self._breaks:
            self._breaks.remove(pause)
        likely = [b.moment for b in others if b.last_s > last.last_s - _LIKELY_WITHIN_S]
        skipped = min([pause.moment, *likely]), pause.moment + timedelta(seconds=by_s)
        self._steps.append(step := ClockStep(pause.last_s + _JUST_AFTER_S, by_s, skipped))
        return step
