"""Where a feed's own seconds lie on the clock that all feeds share."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from rerunwatch.core.spans import Span

LEAP_S = 0.5  # a zero that moves less has only drifted


class Epochs(NamedTuple):
    """The feed's zero, which leaps where a machine was paused or its clock was set."""

    zero_s: float
    earlier: tuple[tuple[float, float], ...] = ()  # before each of these times, it was that zero

    def clock(self, time: float) -> float:
        return time + next((zero for until, zero in self.earlier if time < until), self.zero_s)

    def parts(self, span: Span) -> Iterator[tuple[float, float, float]]:
        """The start, the end and the zero of each stretch that has one zero."""
        start_s = span[0]
        for until_s, zero_s in (*self.earlier, (inf, self.zero_s)):
            if start_s < (end_s := min(until_s, span[1])):
                yield start_s, end_s, zero_s
                start_s = end_s

    def dates(self, span: Span) -> list[Span]:
        """A stretch of the feed's seconds, on the shared clock."""
        return [(zero_s + start_s, zero_s + end_s) for start_s, end_s, zero_s in self.parts(span)]

    def within(self, span: Span) -> "Epochs":
        *earlier, last = [*self.parts(span)] or [(*span, self.clock(span[0]) - span[0])]
        return Epochs(last[2], tuple((until_s, zero_s) for _, until_s, zero_s in earlier))

    def differs(self, other: "Epochs", span: Span) -> bool:
        middles = [(a + b) / 2 for each in (self, other) for a, b, _ in each.parts(span)]
        return any(abs(self.clock(time) - other.clock(time)) > LEAP_S for time in middles)
