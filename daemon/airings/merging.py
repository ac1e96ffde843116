"""One feed's entries, as new reports change them. Nothing here reads or writes the store."""

from bisect import bisect_left, insort
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from msgspec.structs import replace

from rerunwatch.core.airing import PROGRAMME_S
from rerunwatch.core.history.epochs import LEAP_S
from rerunwatch.daemon.airings.combining import Knows
from rerunwatch.daemon.airings.identity import (
    MAX_SLIP_S,
    duration_s,
    same_airing,
    same_showing,
    share_timeline,
    slip_s,
    span_of,
)
from rerunwatch.daemon.airings.reviews import as_found, combine_all, may_be_one
from rerunwatch.daemon.records import AiringRecord, BreakRecord


@dataclass(frozen=True)
class Route:
    """What is known of whoever made some reports."""

    knows: Knows = lambda _: True
    slack_s: float = 0.0  # how far its clock may be from the log's
    published: bool = False  # its ids have gone out to subscribers
    distinct: Container[str] = ()  # ids that it vouches for, each as an airing of its own
    # Whether a record was dated by a clock that had been set back or had stood still.
    set_back: Callable[[AiringRecord | BreakRecord], bool] = lambda _: False


def reach(report: AiringRecord) -> tuple[float, float]:
    """The times between which an entry for the same airing can start."""
    start, whole_s = span_of(report)[0], 1.2 * duration_s(report)  # it may have aired slowed down
    return start - max(whole_s, PROGRAMME_S) - MAX_SLIP_S, start + whole_s + MAX_SLIP_S


class Entries:
    def __init__(self, entries: Iterable[AiringRecord] = ()) -> None:
        self.by_id = {entry.id: entry for entry in entries}
        self.moved: dict[str, str] = {}  # the ids of entries that became part of another
        self._starts = sorted(map(_key, self.by_id.values()))

    def merge(self, reports: Sequence[AiringRecord], route: Route) -> list[AiringRecord]:
        """Take in reports, and return each one's entry."""
        slips = [self._least_slip_s(report, route) for report in reports]
        shift_s = median([slip for slip in slips if slip is not None] or [0])
        claims: dict[str, AiringRecord] = {}
        ids = {}
        # When a clock is put right, a date must not land on one that has yet to be corrected.
        moving = {report.id for report in reports if self._is_redated(report)}
        # The surest go first, as a spot may air twice in a row on a clock that is a little out.
        for number in sorted(range(len(reports)), key=lambda n: _nearest_first(slips[n])):
            report = reports[number]
            twins = [
                twin
                for twin in self.twins(report, route, shift_s)
                if twin.id not in claims or same_airing(claims[twin.id], report)
                if twin.id == report.id
                or not (twin.id in moving or (report.id in moving and twin.found_later))
            ]
            moving.discard(report.id)
            ids[number] = self._take(report, twins, route).id
            claims.setdefault(ids[number], report)
        return [self.by_id[self.moved.get(id, id)] for _, id in sorted(ids.items())]

    def twins(self, report: AiringRecord, route: Route, shift_s: float = 0) -> list[AiringRecord]:
        """The entries for a report's airing: those of the same showing first."""
        if self.by_id.get(report.id) == report:
            return [report]
        found = [
            each
            for each in self._near(report, route)
            if each.id == self.moved.get(report.id)
            or (
                may_be_one(each, report)
                and _share_a_clock(each, report, route)
                and same_airing(as_found(each), as_found(report), route.slack_s, shift_s)
            )
        ]
        found.sort(key=lambda each: (each.id != report.id, abs(slip_s(each, report))))
        # Two showings in a row may both be within reach of it.
        return found[:1] + [
            each
            for each in found[1:]
            if each.reference != found[0].reference
            or each.reference != report.reference
            or same_showing(found[0], each)
        ]

    def outcome(
        self, report: AiringRecord, twins: Sequence[AiringRecord], route: Route
    ) -> AiringRecord:
        """The one entry that a report and its twins make."""
        entry = combine_all(report, twins, route.knows)
        if not twins or (route.published and report.id not in self.moved):
            return replace(entry, id=report.id)
        return replace(entry, id=min(twins, key=_published_first).id)

    def put(self, entry: AiringRecord) -> None:
        self.drop(entry.id)
        self.by_id[entry.id] = entry
        insort(self._starts, _key(entry))

    def drop(self, id: str) -> None:
        if entry := self.by_id.pop(id, None):
            del self._starts[bisect_left(self._starts, _key(entry))]

    def _is_redated(self, report: AiringRecord) -> bool:
        old = self.by_id.get(report.id)
        return old is not None and report.clock == "arrival" and _zero_moved(old, report)

    def _take(self, report: AiringRecord, twins: list[AiringRecord], route: Route) -> AiringRecord:
        entry = self.outcome(report, twins, route)
        if gone := {twin.id for twin in twins} - {entry.id}:
            for id in gone:
                self.drop(id)
            self.moved |= {old: entry.id for old, new in self.moved.items() if new in gone}
            self.moved |= dict.fromkeys(gone, entry.id)
        self.moved.pop(entry.id, None)
        self.put(entry)
        return entry

    def _near(self, report: AiringRecord, route: Route) -> list[AiringRecord]:
        first, last = (bisect_left(self._starts, (time, "")) for time in reach(report))
        ids = {id for _, id in self._starts[first:last] if id not in route.distinct}
        ids.add(self.moved.get(report.id, report.id))
        return [self.by_id[id] for id in sorted(ids) if id in self.by_id]

    def _least_slip_s(self, report: AiringRecord, route: Route) -> float | None:
        slips = [
            slip_s(each, report)
            for each in self._near(report, route)
            if not share_timeline(each, report) and same_showing(each, report, route.slack_s)
        ]
        return min(slips, key=abs, default=None)


def _zero_moved(old: AiringRecord, new: AiringRecord) -> bool:
    return old.start_s == new.start_s and abs(span_of(new)[0] - span_of(old)[0]) > LEAP_S


def _share_a_clock(one: AiringRecord, other: AiringRecord, route: Route) -> bool:
    """If not, their dates say nothing about whether they are one airing."""
    same = one.id == other.id or share_timeline(one, other)
    return same or route.set_back(one) == route.set_back(other)


def _key(entry: AiringRecord) -> tuple[float, str]:
    return span_of(entry)[0], entry.id


def _nearest_first(slip: float | None) -> float:
    return float("inf") if slip is None else abs(slip)


def _published_first(entry: AiringRecord) -> tuple[bool, float]:
    return entry.found_later or entry.clock == "given", span_of(entry)[0]
