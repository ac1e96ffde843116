"""When the pictures of one connection aired."""

import bisect
import math
from collections import deque
from collections.abc import Callable
from datetime import datetime
from itertools import takewhile

from rerunwatch.core.history.epochs import Epochs
from rerunwatch.daemon.feeds.machine_clock import MachineClock, Moment
from rerunwatch.daemon.records import ClockName
from rerunwatch.daemon.times.moments import utc
from rerunwatch.daemon.worker.clock import GAIN_S, Tie

_TIES_KEPT = 10_000
_JUST_AFTER_S = 1e-3
_SAME_ZERO_S = 0.1  # the history needs no finer dates
_STEADY_S = 2.0  # while a backlog comes in, its offset falls more often than this
_SETTLING_S = 3.0  # every feed has sent a batch within this long
_EDGE_S = 1.0  # an airing's end may be put this far beyond a hole that it stops at


class FeedDates:
    """A date is a feed second, plus its tie's offset, plus the machine's zero for that tie.

    Both can change as more is learnt, so keep feed seconds and ask again.
    """

    def __init__(self, machine: MachineClock) -> None:
        self._machine, self._connection = machine, object()
        self._ties: deque[Tie] = deque(maxlen=_TIES_KEPT)
        self._noted: Tie | None = None  # the newest, as it was when it last moved
        self._moved_s, self._moved_by_s = math.inf, 0.0  # from where and how far, until taken
        self._is_finished = False
        self._fell = -math.inf, -math.inf  # the last tie to fall far: its start, and the moment

    @property
    def clock(self) -> ClockName | None:
        return self._ties[-1].clock if self._ties else None

    @property
    def is_settling(self) -> bool:
        """Whether dates have just moved far back. Other feeds may be about to show a pause."""
        return self._machine.monotonic() - self._fell[1] < _SETTLING_S

    @property
    def unsure_after(self) -> Moment | None:
        """The last picture with a sure date, if there are later ones."""
        is_sure = not self._ties or self._ties[-1].is_sure
        return None if is_sure else self.moment(self._ties[-1].from_s - _JUST_AFTER_S)

    @property
    def stale_after(self) -> Moment | None:
        """From where the dates that were given are far out, and wait for the ties to be steady."""
        return self.moment(self._moved_s) if self._moved_by_s > GAIN_S else None

    def add(self, tie: Tie) -> None:
        if tie.clock != self.clock:
            self._ties.clear()
        while self._ties and self._ties[-1].from_s >= tie.from_s:
            self._ties.pop()
        self._ties.append(tie)
        self._is_finished = False
        if tie.clock == "arrival":
            self._machine.note_tie(self._connection, tie)
            if tie.earlier and tie.earlier[0].offset - tie.offset > GAIN_S:
                is_new = self._fell[0] != tie.from_s
                self._fell = (tie.from_s, self._machine.monotonic()) if is_new else self._fell
            old = self._noted
            is_same = old and (old.from_s, old.since) == (tie.from_s, tie.since)
            if not (old and is_same and abs(tie.offset - old.offset) < _SAME_ZERO_S):
                self._noted, self._moved_s = tie, min(self._moved_s, tie.from_s)
                if old and old.from_s == tie.from_s:
                    self._moved_by_s += old.offset - tie.offset

    def finish(self) -> None:
        """No more ties will come, so the last is the best, even in the middle of a backlog."""
        self._is_finished = True

    def take_moved_s(self, *, finally_: bool = False) -> float:
        """The feed second from which ties have changed, once they are steady; else infinity."""
        if self._moved_s == math.inf:
            return math.inf
        # By the machine's clock, as a source that falls silent sends no packet to show it.
        is_steady = self._machine.monotonic() - self._ties[-1].since >= _STEADY_S
        if not finally_ and (self.is_settling or not (is_steady or self._is_finished)):
            return math.inf
        moved_s, self._moved_s, self._moved_by_s = self._moved_s, math.inf, 0.0
        return moved_s

    def first_s_after(self, moment: float) -> float:
        """The feed second from which dates depend on the machine's clock after this moment."""
        first_s = math.inf
        for tie in reversed(self._ties if self.clock == "arrival" else ()):
            first_s = tie.from_s
            if tie.until < moment:
                break
        return first_s

    def measured_between(self, first: float, last: float) -> list[Moment]:
        """The ends of the stretches whose ties were measured between two moments."""
        ties = [tie for tie in self._ties if tie.clock == "arrival" and first < tie.since < last]
        if not ties:
            return []
        from_s = ties[-1].from_s  # this one may still be growing
        return [self.moment(ties[0].from_s), lambda: self.moment(self._tie(from_s).to_s)()]

    def timestamp(self, feed_s: float) -> float:
        tie, machine = self._tie(feed_s), self._machine
        if tie.clock != "arrival":
            return feed_s + tie.offset
        # No packet is early. So a reader that has yet to gain all of a pause is that far behind.
        behind = (machine.paused_s(at, tie.since) + tie.offset - each for each, at in tie.earlier)
        moment = feed_s + tie.offset
        return moment + machine.zero(tie.since, moment) - max([0, *behind])

    def within(self, start_s: float, end_s: float) -> Callable[[float], float]:
        """`timestamp` for something that lasts, whose ends are dated by the pictures inside it."""
        edge_s = min(_EDGE_S, (end_s - start_s) / 2)

        def timestamp(feed_s: float) -> float:
            inside_s = min(max(feed_s, start_s + edge_s), end_s - edge_s)
            return self.timestamp(inside_s) + feed_s - inside_s

        return timestamp

    def can_move(self, feed_s: float) -> bool:
        """Whether it is dated by the machine's clock, and all that went into that is remembered."""
        is_lost = len(self._ties) == _TIES_KEPT and feed_s < self._ties[0].from_s
        if self.clock != "arrival" or is_lost:
            return False
        return self._tie(feed_s).since > self._machine.known_since

    def was_better(self, feed_s: float) -> bool:
        """Whether it was read before a pause, by which its tie is out until the clock is set."""
        tie, paused_at = self._tie(feed_s), self._machine.paused_at
        if paused_at is None or tie.since <= paused_at:
            return False
        offsets = [offset for offset, at in tie.earlier if at <= paused_at]
        return bool(offsets) and feed_s + offsets[-1] < paused_at

    def moment(self, feed_s: float) -> Moment:
        last = utc(self.timestamp(feed_s))

        def date() -> datetime:
            nonlocal last
            last = utc(self.timestamp(feed_s)) if self.can_move(feed_s) else last
            return last

        return date

    def may_repeat(self, feed_s: float) -> bool:
        """Whether earlier pictures may have had its date, or one that is too near."""
        tie, machine = self._tie(feed_s), self._machine
        if machine.paused_at is not None and tie.since > machine.paused_at:
            return True
        return machine.is_set_back(max(feed_s + tie.offset, tie.since), self.timestamp(feed_s))

    def epochs(self, since_s: float) -> Epochs:
        """The same dates from a time on, in the form that the history keeps."""
        ties = [*takewhile(lambda t: t.from_s > since_s, reversed(self._ties)), self._tie(since_s)]
        steps = [each.at for each in self._machine.shifts if each.paused_after is None]
        edges, until_s = {since_s}, math.inf
        for tie in ties:
            inside = (at - tie.offset + _JUST_AFTER_S for at in steps)
            edges |= {tie.from_s, *(edge for edge in inside if tie.from_s < edge < until_s)}
            until_s = tie.from_s
        starts = sorted(edge for edge in edges if edge >= since_s)
        zeros = [self.timestamp(start_s) - start_s for start_s in starts]
        earlier, later_s = [], zeros[-1]
        for until_s, zero_s in reversed(list(zip(starts[1:], zeros, strict=False))):
            if abs(zero_s - later_s) > _SAME_ZERO_S:
                earlier.append((until_s, later_s := zero_s))
        return Epochs(zeros[-1], tuple(reversed(earlier)))

    def _tie(self, feed_s: float) -> Tie:
        after = bisect.bisect_right(self._ties, feed_s, key=lambda tie: tie.from_s)
        return self._ties[max(after - 1, 0)]
