"""What a feed's matcher finds while another daemon still reports that feed."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from math import inf

from rerunwatch.core.airing import Airing, Event

# What began this soon after a connection's first picture may not have been seen from its start.
WARM_UP = timedelta(seconds=3)
_KEPT_S = 60.0  # the other daemon's checkpoint is this old only after an outage of Redis


class Standby:
    def __init__(self) -> None:
        self.on_air: list[Airing] = []
        self.sure_from_s = -inf  # an airing that ended earlier may be forgotten, or was missed
        self._events: list[Event] = []

    @property
    def ended(self) -> list[Airing]:
        return [event.airing for event in self._events if event.type == "end"]

    def note(
        self, events: Sequence[Event], on_air: list[Airing], newest_s: float, misses: int
    ) -> None:
        """`misses` counts the parts of references that could not be fetched."""
        self.sure_from_s = max(self.sure_from_s, newest_s - (0 if misses else _KEPT_S))
        self.on_air, self._events = on_air, [*self._events, *events]
        self._forget({event.airing.serial for event in events if event.type == "withdrawn"})
        self._forget({each.serial for each in self.ended if (each.end_s or 0) < newest_s - _KEPT_S})

    def events(self, is_the_others: Callable[[Airing], bool]) -> list[Event]:
        """To be reported now, less the airings that ended while the other answered for them."""
        self._forget({each.serial for each in self.ended if is_the_others(each)})
        return self._events

    def _forget(self, serials: set[int]) -> None:
        self._events = [event for event in self._events if event.airing.serial not in serials]
