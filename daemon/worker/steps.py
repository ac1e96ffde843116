"""Steps of the machine's clock: noticing them, and telling since when it had been wrong."""

import math
import time
from collections import deque
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

SAME_S = 2.0  # lengths that differ by less than this have the same cause
_STEP_S = 0.5  # the clock is followed quietly through less
_READING_S = 0.01  # two clocks that were read further apart than this cannot be compared
BREAK_SHOWS_S = 3.0  # a source holds packets back for this long to judge a break
_CORRECTED_WITHIN_S = 1800.0  # ntpd polls every 1,024 s at most, and then waits 300 s to step
_LIKELY_WITHIN_S = 130.0  # two of its usual polls
_UNSETTLED_S = 12.0  # for this long after a break, early packets move the dates back to it
_JUST_AFTER_S = 1e-3
_REMEMBERED = 50


class ClockStep(NamedTuple):
    """The dates from this feed second on move with the clock."""

    since_s: float
    by_s: float
    skipped: tuple[datetime, datetime] | None = None  # the time that no picture is dated with
    undoes: bool = False  # an earlier step, which was a mistake


class ClockBreak(NamedTuple):
    """Where the machine may have stood still, with its clocks, while the feed went on."""

    last_s: float  # the picture before it
    moment: datetime
    lost_s: float = 0.0  # by the timestamps, if they tell
    lasted_s: float = math.inf  # until the next picture, if that has come
    room_s: float = math.inf  # the timestamps leave room for no longer a pause


class Pause(NamedTuple):
    """Between these moments, some feed's timestamps went on for longer than the machine did."""

    after: datetime
    before: datetime
    lost_s: float


class WallClock:
    """Dates the monotonic clock for one feed. A step leaves the dates before it as they were.

    Feeds share their `pauses`, since one machine stands still for all of them.
    """

    def __init__(self, pauses: deque[Pause] | None = None) -> None:
        self._pauses = deque(maxlen=_REMEMBERED) if pauses is None else pauses
        self._doubtful: tuple[float, float] | None = None  # the last step, unless it was a pause
        self._right_at: datetime | None = None  # when the clock last caught up
        self._zero = time.time() - time.monotonic()
        self._steps: deque[ClockStep] = deque(maxlen=_REMEMBERED)
        self._breaks: deque[ClockBreak] = deque(maxlen=_REMEMBERED)
        self._start: ClockBreak | None = None
        self._noticed: tuple[float, ClockBreak | None] | None = None  # when, and at which picture

    @property
    def edges(self) -> list[float]:
        """The feed seconds at which `zero` changes."""
        return [step.since_s for step in self._steps]

    def zero(self, feed_s: float) -> float:
        return self._zero - sum(step.by_s for step in self._steps if feed_s < step.since_s)

    def note_start(self, first_s: float, moment: datetime, behind_s: float) -> None:
        """The feed's first picture, and by how much the clock is then known to be behind."""
        self._start = ClockBreak(first_s - 2 * _JUST_AFTER_S, moment, behind_s, 0)

    def note_break(self, new: ClockBreak) -> None:
        """It may be noted again, as more of the lost time shows."""
        old = next((each for each in self._breaks if each.last_s == new.last_s), None)
        if not old:
            self._breaks.append(new)
        elif new.lost_s > old.lost_s + _STEP_S:
            self._breaks[self._breaks.index(old)] = new
        else:
            return
        if new.lost_s:
            until = new.moment + timedelta(seconds=max(new.lasted_s, 0))
            self._pauses.append(Pause(new.moment, until, new.lost_s))

    def note_resumed(self, moment: datetime) -> None:
        if self._breaks and (last := self._breaks[-1]).lasted_s == math.inf:
            self._breaks[-1] = last._replace(lasted_s=(moment - last.moment).total_seconds())

    def follow(self, last: ClockBreak | None, patience_s: float) -> ClockStep | None:
        """The step to allow for now, if any. `last` is the last picture that this clock dated.

        A step forward waits up to `patience_s` for a break in the feed that would explain it.
        """
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        if after - before > _READING_S:
            return None
        if abs(by_s := wall - before - self._zero) < _STEP_S:
            self._zero, self._noticed = self._zero + by_s, None
            return None
        noticed_at, last = self._noticed = self._noticed or (after, last)
        if last and not (by_s > 0 and self._pause(last, by_s)):
            by_s = self._first_of(by_s, after)
        waits = by_s > 0 and after - noticed_at < patience_s
        if last and waits and not (self._pause(last, by_s) or self._undone(by_s)):
            return None
        self._zero, self._noticed = self._zero + by_s, None
        was_measured = bool(last and by_s > 0 and self._pause(last, by_s))
        step = self._explain(last, by_s) if last else ClockStep(0, by_s)
        for number, each in enumerate(list(self._breaks)):
            if each.last_s >= step.since_s:
                self._breaks[number] = each._replace(moment=each.moment + timedelta(seconds=by_s))
        is_doubtful = not step.undoes and step in self._steps and not was_measured
        self._doubtful = (after, by_s) if is_doubtful else None
        if by_s > 0 and not step.undoes:
            self._right_at = datetime.fromtimestamp(wall - by_s, UTC)
        return step

    def _first_of(self, by_s: float, now_s: float) -> float:
        """A busy daemon may see a wrong step's undoing and the next step as one."""
        at_s, wrong_s = self._doubtful or (-math.inf, 0)
        is_both = SAME_S <= abs(by_s + wrong_s) < abs(wrong_s) / 2
        return -wrong_s if is_both and now_s - at_s < _LIKELY_WITHIN_S else by_s

    def _undone(self, by_s: float) -> ClockStep | None:
        opposite = (step for step in reversed(self._steps) if step.by_s * by_s < 0)
        return next((step for step in opposite if abs(step.by_s + by_s) < SAME_S), None)

    def _recent(self, last: ClockBreak) -> list[ClockBreak]:
        """The start is one of the breaks, since a new machine's clock is put right after it."""
        breaks = [self._start, *self._breaks]
        return [b for b in breaks if b and b.last_s > last.last_s - _CORRECTED_WITHIN_S]

    def _pause(self, last: ClockBreak, by_s: float) -> ClockBreak | None:
        """The break at which the clock is known to have fallen behind by this much."""
        if self._start and 0 < self._start.lost_s < by_s + SAME_S and not self._undone(by_s):
            return self._start
        recent = self._recent(last)
        if own := [b for b in recent if b.lost_s and abs(b.lost_s - by_s) < SAME_S]:
            return own[-1]
        since = self._right_at or last.moment - timedelta(seconds=_CORRECTED_WITHIN_S)
        seen = [p for p in self._pauses if abs(p.lost_s - by_s) < SAME_S and p.before > since]
        if not seen:
            return None
        pause = min(seen, key=lambda each: each.before - each.after)
        ages = [
            (b, (pause.before - b.moment).total_seconds())
            for b in (*recent, last)
            if b.room_s > by_s - SAME_S
        ]
        at_it = [b for b, age_s in ages if abs(age_s) < SAME_S]
        across = [b for b, age_s in ages if 0 < age_s < b.lasted_s + _UNSETTLED_S]
        # Otherwise its packets waited, and its own seconds have kept its dates right so far.
        later = [b for b, age_s in ages if age_s < 0]
        return next(iter([*at_it, *reversed(across), *later]), None)

    def _explain(self, last: ClockBreak, by_s: float) -> ClockStep:
        known = self._pause(last, by_s) if by_s > 0 else None
        if not known and (earlier := self._undone(by_s)):
            self._steps.remove(earlier)
            return ClockStep(earlier.since_s, by_s, undoes=True)
        if by_s < 0:  # at least what is now dated in the future was wrong
            self._steps.append(step := ClockStep(last.last_s + by_s, by_s))
            return step
        # A paused machine's clock is put right some time after the break, and a new one's after
        # the start. Where several breaks may have been the pause, none counts as watched.
        pauses = [known] if known else []
        if by_s > SAME_S:
            recent = self._recent(last)
            possible = [b for b in recent if b.lost_s < by_s and (b.lost_s or b.room_s == math.inf)]
            pauses = pauses or [b for b in possible if b is not self._start] or possible
            self._start = None
        *others, pause = pauses or [last]
        if pause in self._breaks:
            self._breaks.remove(pause)
        likely = [b.moment for b in others if b.last_s > last.last_s - _LIKELY_WITHIN_S]
        skipped = min([pause.moment, *likely]), pause.moment + timedelta(seconds=by_s)
        self._steps.append(step := ClockStep(pause.last_s + _JUST_AFTER_S, by_s, skipped))
        return step
