"""What a booking asks for, in the log's own terms."""

from bisect import bisect_right
from typing import NamedTuple

from rerunwatch.core.spans import Span


class Slot(NamedTuple):
    """Equal bookings share one."""

    feed: str
    references: frozenset[str]
    other_lengths: frozenset[str]  # which the spot's name also fits, but its booked length does not
    windows: tuple[Span, ...]  # in order; a booking to the minute starts and ends at once
    slack_s: float

    @property
    def open_s(self) -> float:
        return sum([end - start for start, end in self.windows])

    def late_s(self, moment: float) -> float:
        """From the nearest window: 0 inside it, and less before it."""
        if len(self.windows) == 1:  # for speed
            start, end = self.windows[0]
            return moment - end if moment > end else min(moment - start, 0.0)
        after = bisect_right(self.windows, (moment, moment))
        near = self.windows[max(after - 1, 0) : after + 1]
        return min([moment - min(max(moment, start), end) for start, end in near], key=abs)
