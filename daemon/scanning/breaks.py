"""A recording's breaks, whose airings may come from two sections."""

from collections import deque
from collections.abc import Iterator
from math import inf

from rerunwatch.daemon.airings.breaks import link
from rerunwatch.daemon.records import AiringRecord, BreakRecord

_SHARED_S = 1.0  # breaks that follow each other may overlap by a few pictures


class RecordedBreaks:
    """Each is held until all its airings have been placed."""

    def __init__(self) -> None:
        self._held: deque[BreakRecord] = deque()
        self._airings: list[AiringRecord] = []
        self._until_s = -inf

    @property
    def since_s(self) -> float:
        return self._held[0].start_s if self._held else inf

    def add(self, record: BreakRecord) -> None:
        """A section has only the rest of a break that the section before it saw whole."""
        if record.start_s > self._until_s - _SHARED_S:
            self._held.append(record)
            self._until_s = record.end_s or 0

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
