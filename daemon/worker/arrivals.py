"""Keeping up with a live feed: noticing holes in it, and shedding work when behind."""

from rerunwatch.daemon.records import Cause
from rerunwatch.daemon.worker.clock import ArrivalClock
from rerunwatch.daemon.worker.messages import Hole

_WINDOW_S = 2.0
IDLE_SHARE = 0.3  # of its time, a reader that keeps up waits for its source
_SHORTEST_HOLE_S = 0.7
_HOLE_STEPS = 4  # a slide show's pictures are far apart without being holes
_CAUGHT_UP_S = 1.0
_AN_INSTANT_S = 0.002  # long enough for the dates to change within it


class Load:
    """Whether a reader spends a good part of its time waiting for its source."""

    def __init__(self, now: float) -> None:
        self.idle = True
        self._since, self._waited_s = now, 0.0

    def waited(self, start: float, end: float) -> None:
        self._waited_s += end - start
        if end - self._since >= _WINDOW_S:
            self.idle = self._waited_s >= IDLE_SHARE * (end - self._since)
            self._since, self._waited_s = end, 0.0


class Arrivals:
    """At half of `max_lag_s` the exact ends of airings go; at all of it, the backlog."""

    def __init__(self, max_lag_s: float) -> None:
        self.clock = ArrivalClock()
        self.hurried = self.dropping = self._dropped_a_jump = False
        self.busy_lag_s = 0.0
        self._max_lag_s = max_lag_s
        self._holes: list[Hole] = []
        self._last_s: float | None = None
        self._usual_step_s = self._dropped_from_s = 0.0

    def dated(self, feed_s: float, timestamp: float) -> None:
        """The source says when a packet aired. Call this before `arrived`."""
        if self.clock.dated(feed_s, timestamp) and self._last_s is not None:
            self._holes.append(Hole(self._last_s, feed_s, "signal_lost", jumped=True))

    def arrived(
        self,
        feed_s: float,
        arrival: float,
        *,
        idle: bool,
        jumped: bool = False,
        closed_s: float = 0.0,
    ) -> None:
        """Note a packet that is newer than all before it, and the jump that was closed there."""
        last_s = feed_s if self._last_s is None else self._last_s
        self._last_s, step_s = feed_s, feed_s - last_s
        longest_s = max(_SHORTEST_HOLE_S, _HOLE_STEPS * self._usual_step_s)
        self._usual_step_s += (min(step_s, longest_s) - self._usual_step_s) / 4
        if jumped or step_s > longest_s:
            # After a jump, nothing can put right the dates that were still unsure before it.
            if jumped and step_s and (unsure_s := self.clock.unsure_after_s) is not None:
                self._holes.append(Hole(unsure_s, feed_s, "signal_lost"))
            overflowed = not idle and self.clock.lag_s > _CAUGHT_UP_S
            if overflowed and (first_s := self.clock.never_kept_pace_from_s) is not None:
                self._holes.append(Hole(first_s, feed_s, "overload"))
            self.clock.cut(last_s, arrival, closed_s if jumped else None)
            self._dropped_a_jump |= jumped
            if not self.dropping:
                cause: Cause = "overload" if overflowed else "signal_lost"
                self._holes.append(Hole(last_s, feed_s, cause, jumped))
        if hidden := self.clock.arrived(feed_s, arrival, idle=idle):
            self._holes.append(Hole(*hidden, "signal_lost", jumped=True))
        if (early_s := self.clock.early_after_s) is not None:
            self._holes.append(Hole(early_s, early_s + _AN_INSTANT_S, "signal_lost"))
            self.clock.early_after_s = None
        # While we wait, a delay is the source's.
        lag_s = self.busy_lag_s = 0 if idle else self.clock.lag_s
        self.hurried = lag_s > self._max_lag_s / 2
        if self.dropping and lag_s < _CAUGHT_UP_S:
            self.dropping = False
            self._holes.append(Hole(self._dropped_from_s, feed_s, "overload", self._dropped_a_jump))
        elif not self.dropping and lag_s > self._max_lag_s:
            self.dropping, self._dropped_from_s, self._dropped_a_jump = True, last_s, jumped

    def take_holes(self) -> list[Hole]:
        holes, self._holes = self._holes, []
        return holes
