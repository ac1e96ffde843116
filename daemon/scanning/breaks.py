"""A recording's breaks, whose airings may come from two sections."""

from collections import deque
from collections.abc import Iterator, Sequence
from math import inf

from rerunwatch.core.airing import Airing, Break, BreakEvent, Event
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.breaks.finder import BreakFinder
from rerunwatch.core.history.reruns import Rerun, RerunEvent
from rerunwatch.daemon.airings.breaks import link, same_break
from rerunwatch.daemon.records import AiringRecord, BreakRecord

_SHARED_S = 1.0  # breaks that follow each other may overlap by a few pictures
_RECENT = 64  # breaks, or reruns, that are remembered; no break has so many spots


class RecordedBreaks:
    """Each is held until all its airings have been placed."""

    def __init__(self) -> None:
        self._held: deque[BreakRecord] = deque()
        self._recent: deque[BreakRecord] = deque(maxlen=_RECENT)
        self._airings: list[AiringRecord] = []
        self._until_s = -inf

    @property
    def since_s(self) -> float:
        return self._held[0].start_s if self._held else inf

    def add(self, record: BreakRecord) -> None:
        """A section has only the rest of a break that the section before it saw whole."""
        if record.start_s > self._until_s - _SHARED_S:
            self._held.append(record)
            self._recent.append(record)
            self._until_s = record.end_s or 0

    def has_twin(self, record: BreakRecord) -> bool:
        return any(same_break(each, record) for each in self._recent)

    def place(self, airing: AiringRecord) -> AiringRecord:
        _, [airing] = link(self._held, [airing])
        self._airings += [airing] if airing.break_ else []
        return airing

    def release(self, settled_s: float) -> Iterator[BreakRecord]:
        """Every airing that starts before this time has been placed."""
        while self._held and (self._held[0].end_s or 0) <= settled_s:
            [record], _ = link([self._held.popleft()], self._airings)
            self._airings = [each for each in self._airings if each.start_s > record.start_s]
            yield record


class RerunBreaks:
    """A section knows of no reruns, so the breaks that they are in are sought again, with them.

    This has no decoder to look closely with, so it only adds to what the sections find.
    """

    def __init__(self) -> None:
        self._finder = BreakFinder()
        self._new: list[RerunEvent] = []
        self._recent: deque[float] = deque(maxlen=_RECENT)  # their middles
        self._on_air: Sequence[Airing] = ()

    def add(self, rerun: Rerun) -> None:
        self._new.append(RerunEvent("end", rerun))
        self._recent.append((rerun.start_s + (rerun.end_s or 0)) / 2)

    def push(self, batch: Batch, ended: Sequence[Airing], on_air: Sequence[Airing]) -> list[Break]:
        self._on_air = on_air
        events = [Event("end", airing) for airing in ended]
        return self._ended(self._finder.push(batch, events, on_air, self._new))

    def flush(self) -> list[Break]:
        events = [Event("end", airing) for airing in self._on_air]
        return self._ended(self._finder.flush(events, self._new))

    def _ended(self, events: list[BreakEvent]) -> list[Break]:
        self._new = []
        found = (event.found for event in events if event.type == "end")
        return [b for b in found if any(b.start_s < middle < b.end_s for middle in self._recent)]
