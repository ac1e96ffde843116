"""When a feed's pictures aired."""

import bisect
import math
from collections import deque
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from rerunwatch.core.history.epochs import Epochs
from rerunwatch.daemon.records import ClockName
from rerunwatch.daemon.worker.steps import WallClock

_MAX_DRIFT = 300e-6  # MPEG allows an encoder's clock 30 ppm; cheap ones take more
TIE_S = 300.0  # each stretch of this length keeps its own offset, so drift stays out of the past
_STEP_S = 0.7  # a steady delay this large is a hole in the feed, not jitter
_STEP_AFTER_CUT_S = 0.06
_JUST_AFTER_S = 1e-3
_STEADY_S = 0.5
_STEADY_FOR_S = 3.0
_EARLY_S = 2.0  # packets that gain this much within as long had waited for a paused machine
_SETTLED_S = 10.0  # the offset is known once no packets have been that early for this long
_PROGRAMME_JITTER_S = 0.02
_PROGRAMME_LEAP_S = 1.5  # some packagers round their dates to the second
_TIES_KEPT = 10_000
_SAME_ZERO_S = 0.1  # the history needs no finer dates


@dataclass(frozen=True, slots=True)
class Tie:
    """From feed second `from_s` on, a picture aired at its feed time plus `offset`.

    That is since 1970 by a programme's clock, and on the monotonic clock by arrival.
    """

    from_s: float
    offset: float
    clock: ClockName


@dataclass(slots=True)
class _Delay:
    since_s: float
    since_arrival: float
    first_lag_s: float
    least_lag_s: float


class _Gain(NamedTuple):
    """How things stood before packets began to come earlier."""

    last_s: float
    arrival: float
    offset: float


class ArrivalClock:
    """Ties a stream's own clock to the arrival of its packets.

    A packet can be late but never early, so the earliest arrivals give the offset: a burst or a
    backlog cannot move it. It may creep later as fast as two clocks drift. A delay that stays the
    same while the reader has time to spare is a hole that the timestamps hide, and is stepped over.
    Arrivals are on the monotonic clock, so that setting the machine's time is no delay.
    """

    def __init__(self) -> None:
        self.lag_s = 0.0
        self.early_after_s: float | None = None  # for the taking
        self._offset: float | None = None
        self._from_s = self._on_time_s = self._last_arrival = 0.0
        self._cut_at = self._cut_s = -math.inf
        self._steady: _Delay | None = None
        self._gain: _Gain | None = None
        self._last_s = self._early_at = 0.0
        self._finished: list[tuple[float, float]] = []  # stretches not yet taken: start, offset
        self._programme: list[Tie] = []

    def arrived(self, feed_s: float, arrival: float, *, idle: bool) -> tuple[float, float] | None:
        """Note a packet that is newer than all before it. Returns the ends of a hidden hole."""
        if feed_s - self._from_s > TIE_S:
            self._begin_stretch(feed_s)
        offset = arrival - feed_s
        if self._offset is None:
            self._early_at = arrival
        else:
            offset = min(offset, self._offset + _MAX_DRIFT * (arrival - self._last_arrival))
            if offset < self._offset:
                self._note_gain(_Gain(self._last_s, arrival, self._offset), offset)
        self._offset, self.lag_s = offset, arrival - feed_s - offset
        self._last_s, self._last_arrival = feed_s, arrival
        after_cut = arrival - self._cut_at < 3 * _STEADY_FOR_S
        steady = self._steady
        if self.lag_s < (_STEP_AFTER_CUT_S if after_cut else _STEP_S):
            self._steady, self._on_time_s = None, feed_s
        elif not idle or not steady or abs(self.lag_s - steady.first_lag_s) > _STEADY_S:
            self._steady = _Delay(feed_s, arrival, self.lag_s, self.lag_s)
        else:
            steady.least_lag_s = min(steady.least_lag_s, self.lag_s)
            if arrival - steady.since_arrival >= _STEADY_FOR_S:
                # What came late before a cut had only waited in a buffer.
                from_s = max(self._on_time_s, self._cut_s)
                self._begin_stretch(from_s + _JUST_AFTER_S)
                self._offset += steady.least_lag_s
                self._steady, self.lag_s = None, 0.0
                hole, self._on_time_s = (from_s, max(steady.since_s, self._from_s)), feed_s
                return None if self._programme else hole
        return None

    def cut(self, last_s: float, arrival: float) -> None:
        """The timestamps broke off after here: what follows must not re-date what went before."""
        self._begin_stretch(last_s + _JUST_AFTER_S)
        self._cut_at, self._cut_s = arrival, last_s

    def dated(self, feed_s: float, timestamp: float) -> bool:
        """The source itself says when this packet aired. Returns whether its dates leap ahead."""
        offset = timestamp - feed_s
        leap_s = offset - self._programme[-1].offset if self._programme else 0
        if not self._programme or abs(leap_s) > _PROGRAMME_JITTER_S:
            self._programme.append(Tie(feed_s, offset, "programme"))
        return leap_s > _PROGRAMME_LEAP_S

    def take_ties(self) -> list[Tie]:
        """The stretches that ended since the last call, and the current one."""
        finished, self._finished = self._finished, []
        if self._programme or self._offset is None:
            ties, self._programme = self._programme, self._programme[-1:]
            return ties
        stretches = [*finished, (self._from_s, self._offset)]
        return [Tie(from_s, offset, "arrival") for from_s, offset in stretches]

    def _note_gain(self, gain: _Gain, offset: float) -> None:
        """A settled offset that drops at once must not re-date what went before."""
        if not self._gain or gain.arrival - self._gain.arrival > _EARLY_S:
            self._gain = gain
        if (first := self._gain).offset - offset > _EARLY_S:
            if first.arrival - self._early_at > _SETTLED_S and first.last_s > self._from_s:
                self._finished.append((self._from_s, first.offset))
                self._from_s, self.early_after_s = first.last_s + _JUST_AFTER_S, first.last_s
            self._gain, self._early_at = None, gain.arrival

    def _begin_stretch(self, from_s: float) -> None:
        if self._offset is not None:
            self._finished.append((self._from_s, self._offset))
        self._from_s = from_s


class FeedDates:
    """The ties of one connection, to date any recent feed second."""

    def __init__(self, wall: WallClock | None = None) -> None:
        self._wall = wall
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
        tie = self._ties[max(after - 1, 0)]
        zero = self._wall.zero(feed_s) if self._wall and tie.clock == "arrival" else 0
        return feed_s + tie.offset + zero

    def epochs(self, since_s: float) -> Epochs:
        """The same dates from a time on, in the form that the history keeps."""
        edges = [t.from_s for t in takewhile(lambda t: t.from_s > since_s, reversed(self._ties))]
        edges += [edge for edge in self._wall.edges if edge > since_s] if self._wall else []
        starts = sorted({since_s, *edges})
        zeros = [self.timestamp(start_s) - start_s for start_s in starts]
        earlier, later_s = [], zeros[-1]
        for until_s, zero_s in reversed(list(zip(starts[1:], zeros, strict=False))):
            if abs(zero_s - later_s) > _SAME_ZERO_S:
                earlier.append((until_s, later_s := zero_s))
        return Epochs(zeros[-1], tuple(reversed(earlier)))
