"""Asking a feed's worker for the pictures that a reference's posters show."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rerunwatch.core.airing import Airing, Event
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.decoding.stills import Still, StillRequest
from rerunwatch.core.pictures.views import own_view
from rerunwatch.core.references.library import Library

_MAX_ASKED = 6  # for one airing, in which another version with other posters may take over


class LargeStill(NamedTuple):
    reference_s: float
    still: Still


def ended_in(events: Iterable[Event]) -> list[Airing]:
    return [event.airing for event in events if event.type == "end"]


def moments_of(library: Library, airings: Iterable[Airing]) -> dict[str, list[float]]:
    """For each of their references, the seconds that the proof is to show."""
    known = {each.reference for each in airings if each.reference in library}
    signatures = {name: library[name].signatures for name in known}
    return {name: each.pictured_times for name, each in signatures.items() if each.has_pictures}


class LargeStills:
    """Airings are known by the matcher's serial. An answer comes with the next batch."""

    def __init__(self) -> None:
        self._asked: dict[StillRequest, tuple[int, float]] = {}
        self._stills: dict[int, dict[float, Still | None]] = {}  # by the reference's second

    def add(self, batch: Batch) -> None:
        for request, (serial, reference_s) in self._asked.items():
            self._stills[serial][reference_s] = batch.stills.get(request)
        self._asked = {}

    def ask(
        self, airings: Sequence[Airing], moments: Mapping[str, Sequence[float]], aspect: float
    ) -> list[StillRequest]:
        """For those of each reference's moments that have aired by now. Forgets other airings."""
        self._stills = {each.serial: self._stills.get(each.serial, {}) for each in airings}
        for airing in airings:
            stills, reached_s = self._stills[airing.serial], airing.reference_end_s
            if airing.end_s is None or reached_s is None:
                continue
            for time in moments.get(airing.reference, ()):
                is_new = time not in stills and len(stills) < _MAX_ASKED
                if is_new and airing.reference_start_s <= time < reached_s:
                    # From the end, which stays true after a stall.
                    at_s = airing.end_s - (reached_s - time) / airing.speed
                    stills[time] = None
                    request = StillRequest(at_s, at_s, at_s, own_view(aspect))
                    self._asked[request] = airing.serial, time
        return list(self._asked)

    def awaits(self, airing: Airing) -> bool:
        return any(serial == airing.serial for serial, _ in self._asked.values())

    def of(self, airing: Airing) -> list[LargeStill]:
        stills = self._stills.get(airing.serial, {})
        return [LargeStill(time, still) for time in sorted(stills) if (still := stills[time])]

    def clear(self) -> None:
        self._asked, self._stills = {}, {}
