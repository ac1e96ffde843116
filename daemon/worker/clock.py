"""Ties a feed's own seconds to the machine's monotonic clock, or to the dates that it states."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from rerunwatch.daemon.records import ClockName

TIE_S = 300.0  # each stretch of this length keeps its own offset, so drift stays out of the past
GAIN_S = 2.0  # timestamps that gain more on the machine's clock may show that it stood still
_MAX_DRIFT = 300e-6  # MPEG allows an encoder's clock 30 ppm; cheap ones take more
_LATE_S = 0.7  # a steady delay this large is a hole in the feed, not jitter
_LATE_AFTER_CUT_S = 0.06
_JUST_AFTER_S = 1e-3
_STEADY_S = 0.5
_STEADY_FOR_S, _UNSTEADY_FOR_S = 3.0, 30.0  # how long a delay lasts before it is a hole
# The seconds with a packet on time that make an offset firm. A hole may prove to be a backlog.
_FIRM, _FIRM_AFTER_HOLE = 4, 30
# A segment of HLS may be fetched half its length late, which is this share of its packets' lag.
_JITTER_SHARE, _JITTER_MEMORY_S, _MAX_JITTER_S = 0.6, 30.0, 6.0
_PROGRAMME_JITTER_S = 0.02
_PROGRAMME_LEAP_S = 1.5  # some packagers round their dates to the second
_EARLIER_KEPT = 64  # a backlog of half a minute leaves one for each half second


class OnTime(NamedTuple):
    offset: float
    arrival: float


@dataclass(frozen=True, slots=True)
class Tie:
    """From feed second `from_s` on, a picture aired at its feed time plus `offset`.

    That is since 1970 by a programme's clock, and on the monotonic clock by arrival. There, packets
    came at this offset from `since` to `until`, and at the previous one until `before`. In between,
    the stream's timestamps went on for `gained_s` longer than the machine's clock did.
    """

    from_s: float
    offset: float
    clock: ClockName
    before: float = -math.inf
    since: float = 0.0
    until: float = 0.0
    gained_s: float = 0.0
    earlier: tuple[OnTime, ...] = ()  # the larger offsets that these timestamps have had
    is_sure: bool = True  # not so after a jump or a gain, until the reader has caught up
    to_s: float = 0.0  # its newest packet
    idle_at: float = -math.inf  # when a packet was last on time while the reader had time to spare


@dataclass(slots=True)
class _Delay:
    since_s: float
    since_arrival: float
    first_lag_s: float
    least_lag_s: float


class ArrivalClock:
    """Ties a stream's own clock to the arrival of its packets.

    A packet can be late but never early, so the earliest arrivals give the offset: a burst or a
    backlog cannot move it. It may creep later as fast as two clocks drift. A delay that lasts while
    the reader has time to spare is a hole that the timestamps hide, and is stepped over. Once an
    offset is firm, packets that come much earlier begin a new stretch and leave its dates alone.
    """

    def __init__(self) -> None:
        self.lag_s = 0.0
        self.early_after_s: float | None = None  # for the taking
        self._offset = self._expected = math.inf  # the latter by the timestamps, from `_before`
        self._from_s = self._last_s = self._on_time_s = self._last_arrival = 0.0
        self._before = self._since = self._until = self._counted_at = -math.inf
        self._cut_at = self._cut_s = self._idle_at = -math.inf
        self._is_measured = False  # a packet has been on time since the timestamps last broke off
        self._may_be_backlog = False  # what was stepped over, until the reader has caught up
        self._candidate, self._count, self._needed = OnTime(math.inf, 0), 0, _FIRM
        self._firm: OnTime | None = None
        self._earlier: deque[OnTime] = deque(maxlen=_EARLIER_KEPT)
        self._usual_lag_s = 0.0
        self._steady: _Delay | None = None
        self._late: _Delay | None = None
        self._finished: list[Tie] = []  # not yet taken
        self._programme: list[Tie] = []

    @property
    def unsure_after_s(self) -> float | None:
        """The feed second after which nothing has yet shown the dates to be right."""
        return None if self._programme or self._tie().is_sure else self._from_s - _JUST_AFTER_S

    @property
    def never_kept_pace_from_s(self) -> float | None:
        """The connection's first feed second, if all that it has given may be an old backlog."""
        is_new = self._before == -math.inf and not (self._programme or self._firm or self._count)
        return self._from_s if is_new and self._until - self._since < _STEADY_S else None

    def arrived(self, feed_s: float, arrival: float, *, idle: bool) -> tuple[float, float] | None:
        """Note a packet that is newer than all before it. Returns the ends of a hidden hole."""
        if feed_s - self._from_s > TIE_S or self._offset == math.inf:
            self._begin_stretch(feed_s)
            self._earlier.clear()
        offset = min(arrival - feed_s, self._offset + _MAX_DRIFT * (arrival - self._last_arrival))
        if self._firm and offset < self._firm.offset - GAIN_S:
            # On its way from late to early, a backlog only seemed to be on time.
            self._offset, self._until = self._firm.offset, max(self._firm.arrival, self._since)
            self._begin_anew(self._last_s + _JUST_AFTER_S)
            self.early_after_s = self._last_s
        self._offset, self.lag_s = offset, arrival - feed_s - offset
        late_s = max(_LATE_S, min(_JITTER_SHARE * self._usual_lag_s, _MAX_JITTER_S))
        if idle:
            weight = min(feed_s - self._last_s, 1) / _JITTER_MEMORY_S
            self._usual_lag_s += (min(self.lag_s, 4 * late_s) - self._usual_lag_s) * weight
        self._last_s, self._last_arrival = feed_s, arrival
        if self.lag_s < late_s:
            self._note_on_time(arrival, idle)
        delay = self._lasting_delay(feed_s, arrival, late_s, idle)
        return self._step_over(delay, arrival, idle) if delay else None

    def cut(self, last_s: float, arrival: float, closed_s: float | None = None) -> None:
        """Packets are missing after here, or the timestamps jumped by `closed_s` and were joined.

        What follows must not re-date what went before.
        """
        is_catching_up = not self._firm and self._tie().gained_s > GAIN_S
        if closed_s is not None or (self._is_measured and not is_catching_up):
            self._begin_anew(last_s + _JUST_AFTER_S)
        if closed_s is not None:
            self._expected, self._is_measured = self._expected + closed_s, False
            self._steady = None
            self._earlier.clear()
        self._cut_at, self._cut_s, self._late = arrival, last_s, None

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
        if self._programme or self._offset == math.inf:
            ties, self._programme = self._programme, self._programme[-1:]
            return ties
        return [*finished, self._tie()]

    def _tie(self) -> Tie:
        is_known = self._is_measured and self._expected < math.inf
        gained_s = self._expected - self._offset if is_known else 0
        is_doubted = gained_s > GAIN_S or self._may_be_backlog
        return Tie(
            self._from_s,
            self._offset,
            "arrival",
            self._before,
            self._since,
            self._until,
            gained_s,
            tuple(self._earlier),
            self._is_measured and bool(not is_doubted or self._firm or self._count),
            self._last_s,
            self._idle_at,
        )

    def _note_on_time(self, arrival: float, idle: bool) -> None:
        now = OnTime(self._offset, arrival)
        if not self._is_measured or now.offset < self._candidate.offset - _STEADY_S:
            if self._is_measured and arrival - self._candidate.arrival >= _STEADY_S / 2:
                self._earlier.append(self._firm or self._candidate)
            self._since = self._since if self._firm else arrival
            self._candidate, self._count, self._counted_at = now, 0, arrival
        elif idle and arrival - self._counted_at >= 1:
            self._count, self._counted_at, self._may_be_backlog = self._count + 1, arrival, False
            if self._count >= self._needed:
                self._firm, self._candidate = self._candidate, now
                self._count, self._needed = 0, _FIRM
        self._idle_at = arrival if idle else self._idle_at
        self._until, self._is_measured, self._late = arrival, True, None

    def _lasting_delay(
        self, feed_s: float, arrival: float, late_s: float, idle: bool
    ) -> _Delay | None:
        """A steady one shows soon. One of packets that come in bursts takes longer, or a jump."""
        lag_s, after_cut = self.lag_s, arrival - self._cut_at < 3 * _STEADY_FOR_S
        if lag_s < (_LATE_AFTER_CUT_S if after_cut else _LATE_S):
            self._steady, self._on_time_s = None, feed_s
            return None
        if not (idle and self._steady and abs(lag_s - self._steady.first_lag_s) <= _STEADY_S):
            self._steady = _Delay(feed_s, arrival, lag_s, lag_s)
        if lag_s >= late_s and not (self._late and (idle or not self._is_measured)):
            self._late = _Delay(feed_s, arrival, lag_s, lag_s)
        unsteady_for_s = _STEADY_FOR_S if idle and not self._is_measured else _UNSTEADY_FOR_S
        for delay, for_s in (self._steady, _STEADY_FOR_S), (self._late, unsteady_for_s):
            if delay:
                delay.least_lag_s = min(delay.least_lag_s, lag_s)
                if arrival - delay.since_arrival >= for_s:
                    return delay
        return None

    def _step_over(self, delay: _Delay, arrival: float, idle: bool) -> tuple[float, float] | None:
        last_s = max(self._on_time_s, self._cut_s)  # what came late before a cut had only waited
        is_known = self._from_s == last_s + _JUST_AFTER_S and last_s == self._cut_s
        if not is_known:
            self._begin_anew(last_s + _JUST_AFTER_S)
        self._offset += delay.least_lag_s
        self.lag_s -= delay.least_lag_s
        self._firm, self._needed, self._is_measured = None, _FIRM_AFTER_HOLE, False
        self._steady, self._on_time_s = None, self._last_s
        self._earlier.clear()
        self._note_on_time(arrival, idle)
        self._may_be_backlog = not idle
        self._since = max(delay.since_arrival, self._before)
        return None if is_known or self._programme else (last_s, self._from_s + _JUST_AFTER_S)

    def _begin_stretch(self, from_s: float) -> None:
        if self._offset < math.inf:
            self._finished.append(self._tie())
        if self._is_measured:
            self._before = self._since = self._until
            self._expected = self._offset
        self._from_s = from_s

    def _begin_anew(self, from_s: float) -> None:
        if self._firm:
            self._earlier.append(OnTime(self._firm.offset, self._since))
        self._begin_stretch(from_s)
        self._firm, self._count, self._needed = None, 0, _FIRM
        self._candidate = OnTime(self._offset, self._until)
