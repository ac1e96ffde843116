"""When a feed's pictures aired."""

import bisect
import math
from collections import deque
from dataclasses import dataclass

from rerunwatch.daemon.records import ClockName

_MAX_DRIFT = 300e-6  # MPEG allows an encoder's clock 30 ppm; cheap ones take more
_TIE_S = 300.0  # each stretch of this length keeps its own offset, so drift stays out of the past
_STEP_S = 0.7  # a steady delay this large is a hole in the feed, not jitter
_STEP_AFTER_CUT_S = 0.06
_JUST_AFTER_S = 1e-3
_STEADY_S = 0.5
_STEADY_FOR_S = 3.0
_PROGRAMME_JITTER_S = 0.02
_TIES_KEPT = 10_000


@dataclass(frozen=True, slots=True)
class Tie:
    """From feed second `from_s` on, a picture aired at its feed time plus `offset`, since 1970."""

    from_s: float
    offset: float
    clock: ClockName


@dataclass(slots=True)
class _Delay:
    since_s: float
    since_arrival: float
    first_lag_s: float
    least_lag_s: float


class ArrivalClock:
    """Ties a stream's own clock to the arrival of its packets.

    A packet can be late but never early, so the earliest arrivals give the offset: a burst or a
    backlog cannot move it. It may creep later as fast as two clocks drift. A delay that stays the
    same while the reader has time to spare is a hole that the timestamps hide, and is stepped over.
    Arrivals are on the monotonic clock, so that setting the machine's time is no delay.
    """

    def __init__(self) -> None:
        self.lag_s = 0.0
        self._offset: float | None = None
        self._from_s = self._on_time_s = self._last_arrival = 0.0
        self._cut_at = -math.inf
        self._steady: _Delay | None = None
        self._finished: list[tuple[float, float]] = []  # stretches not yet taken: start, offset
        self._programme: list[Tie] = []

    def arrived(self, feed_s: float, arrival: float, *, idle: bool) -> tuple[float, float] | None:
        """Note a packet that is newer than all before it. Returns the ends of a hidden hole."""
        if feed_s - self._from_s > _TIE_S:
            self._begin_stretch(feed_s)
        offset = arrival - feed_s
        if self._offset is not None:
            offset = min(offset, self._offset + _MAX_DRIFT * (arrival - self._last_arrival))
        self._offset, self.lag_s = offset, arrival - feed_s - offset
        self._last_arrival = arrival
        after_cut = arrival - self._cut_at < 3 * _STEADY_FOR_S
        steady = self._steady
        if self.lag_s < (_STEP_AFTER_CUT_S if after_cut else _STEP_S):
            self._steady, self._on_time_s = None, feed_s
        elif not idle or not steady or abs(self.lag_s - steady.first_lag_s) > _STEADY_S:
            self._steady = _Delay(feed_s, arrival, self.lag_s, self.lag_s)
        else:
            steady.least_lag_s = min(steady.least_lag_s, self.lag_s)
            if arrival - steady.since_arrival >= _STEADY_FOR_S:
                self._begin_stretch(self._on_time_s + _JUST_AFTER_S)
                self._offset += steady.least_lag_s
                self._steady, self.lag_s = None, 0.0
                hole, self._on_time_s = (self._on_time_s, steady.since_s), feed_s
                return None if self._programme else hole
        return None

    def cut(self, last_s: float, arrival: float) -> None:
        """The timestamps broke off after here: what follows must not re-date what went before."""
        self._begin_stretch(last_s + _JUST_AFTER_S)
        self._cut_at = arrival

    def dated(self, feed_s: float, timestamp: float) -> None:
        """The source itself says when this packet aired."""
        offset = timestamp - feed_s
        if not self._programme or abs(offset - self._programme[-1].offset) > _PROGRAMME_JITTER_S:
            self._programme.append(Tie(feed_s, offset, "programme"))

    def take_ties(self, monotonic_zero: float) -> list[Tie]:
        """The stretches that ended since the last call, and the current one.

        `monotonic_zero` is the time since 1970 at which the monotonic clock read 0.
        """
        finished, self._finished = self._finished, []
        if self._programme or self._offset is None:
            ties, self._programme = self._programme, self._programme[-1:]
            return ties
        stretches = [*finished, (self._from_s, self._offset)]
        return [Tie(from_s, offset + monotonic_zero, "arrival") for from_s, offset in stretches]

    def _begin_stretch(self, from_s: float) -> None:
        if self._offset is not None:
            self._finished.append((self._from_s, self._offset))
        self._from_s = from_s


class Timeline:
    """The ties of one connection, to date any recent feed second."""

    def __init__(self) -> None:
        self._ties: deque[Tie] = deque(maxlen=_TIES_KEPT)

    @property
    def clock(self) -> ClockName | None:
        return self._ties[-1].clock if self._ties else None

    def add(self, tie: Tie) -> None:
        if tie.clock != self.clock:
            self._ties.clear()
        while self._ties and self._ties[-1].from_s >= tie.from_s:
            self._ties.pop()
        self._ties.append(tie)

    def timestamp(self, feed_s: float) -> float:
        after = bisect.bisect_right(self._ties, feed_s, key=lambda tie: tie.from_s)
        return feed_s + self._ties[max(after - 1, 0)].offset
