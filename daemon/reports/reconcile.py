"""Booked against aired. docs/how-to/reconcile.md defines the verdicts."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct

from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.reports.pairing import pair
from rerunwatch.daemon.reports.schedule import Booking
from rerunwatch.daemon.reports.selection import spelled_like
from rerunwatch.daemon.reports.spots import Spots
from rerunwatch.daemon.reports.watched import known_feeds, watched_feeds, watched_share
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import DAY, Days, now, utc

Verdict = Literal[
    "aired", "partial", "wrong version", "wrong time", "missed", "not watched", "not booked"
]
_RECOGNISED_S = 10  # an airing of which this much is seen is not overlooked
_UNSEEN_S = 0.5  # less than this is the play in an airing's dates
_EDGE_S = 2  # a spot booked from 18:00 that starts a moment sooner by our clock is on time


class Finding(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    line: int | None = None
    booking: str = ""
    feed: str
    spot: str = ""
    booked: datetime | None = None
    booked_until: datetime | None = None
    late_s: float | None = None  # from the booked time, or the nearer end of the window
    watched: float | None = None  # the share of the time in which it could have aired
    note: str = ""
    airing: AiringRecord | None = None


class _Slot(NamedTuple):
    """What is booked. Equal bookings share one."""

    feed: str
    references: frozenset[str]
    start: float
    end: float
    slack_s: float

    def late_s(self, moment: float) -> float:
        return moment - min(max(moment, self.start), self.end)


class Reconciliation:
    def __init__(
        self,
        store: Store,
        bookings: Sequence[Booking],
        days: Days,
        tolerance_s: float,
        reach_s: float,
    ) -> None:
        self._bookings, self._days, self._reach_s = bookings, days, max(reach_s, tolerance_s)
        self._known_feeds = known_feeds(store)
        feed_of = {name: self._feed(name) for name in {booking.feed for booking in bookings}}
        feeds = sorted(set(feed_of.values()))
        self.start = days.begin(days.of(min(booking.start for booking in bookings)))
        end = days.begin(days.of(max(map(_last_moment, bookings))) + DAY)
        self.end = min(end, now())
        period = (
            utc(self.start.timestamp() - self._reach_s),
            utc(end.timestamp() + self._reach_s),
        )
        # Read before the airings, so that whatever counts as watched has its airings in the log.
        ids = {*References(store).last_versions(), *Airings(store).references()}
        versions = {version_id(r.id, r.version) for r in References(store).every_version()}
        self._askable = ids | versions
        self._watched = watched_feeds(store, feeds, self._askable, period[0], settled=True)
        self._airings = {
            airing.id: airing
            for feed in feeds
            for airing in Airings(store).find(feed=feed, since=period[0], until=period[1])
            if airing.start
        }
        self._starts = {id: a.start.timestamp() for id, a in self._airings.items() if a.start}
        self._spots = Spots(References(store), self._airings.values())
        named = cache(lambda spot: self._spots.named(spot) & ids)
        self._slots = [
            _Slot(
                feed_of[booking.feed],
                named(booking.spot),
                booking.start.timestamp(),
                (booking.end or booking.start).timestamp(),
                _EDGE_S if booking.end else tolerance_s,
            )
            for booking in bookings
        ]
        self._settled: dict[int, tuple[Verdict, AiringRecord]] = {}
        self._free = dict(self._airings)

    def findings(self) -> list[Finding]:
        """One for each booking, in the schedule's order; then the airings that nobody booked."""
        doubt, share = cache(self._doubt), cache(self._share)
        self._settle("aired", lambda airing: airing.complete and not airing.outdated)
        self._settle("partial")
        # What is left might have aired unseen, and then nothing else may be held against it.
        self._settle("wrong version", lambda _: True, lambda s: not doubt(s._replace(slack_s=0)))
        self._settle("wrong time", may=lambda slot: not doubt(slot))
        booked = [self._finding(n, doubt, share) for n in range(len(self._bookings))]
        return booked + self._unbooked()

    def shares(self) -> dict[str, float]:
        """How much of the booked days each feed was watched, for the spots booked on it."""
        booked: defaultdict[str, set[str]] = defaultdict(set)
        for feed, references in {(slot.feed, slot.references) for slot in self._slots}:
            booked[feed] |= self._sought(references)
        period = self.start.timestamp(), self.end.timestamp()
        return {f: watched_share([each], *period, booked[f]) for f, each in self._watched.items()}

    def _feed(self, typed: str) -> str:
        alike = spelled_like(typed, self._known_feeds)
        return alike[0] if len(alike) == 1 else typed

    def _settle(
        self,
        verdict: Verdict,
        counts: Callable[[AiringRecord], bool] = lambda airing: not airing.outdated,
        may: Callable[[_Slot], bool] = lambda _: True,
    ) -> None:
        any_spot = verdict == "wrong version"
        lanes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for id, airing in self._free.items():  # each feed's are in order of time
            if counts(airing):
                for reference in [""] if any_spot else {airing.reference, *airing.alternatives}:
                    lanes[airing.feed, reference].append(id)
        waiting: defaultdict[_Slot, list[int]] = defaultdict(list)
        for number, slot in enumerate(self._slots):
            if number not in self._settled and may(slot):
                waiting[slot].append(number)
        start_of = self._starts.__getitem__
        choices: dict[_Slot, list[str]] = {}
        for slot in waiting:
            slack_s = self._reach_s if verdict == "wrong time" else slot.slack_s
            near: set[str] = set()
            for reference in [""] if any_spot else slot.references:
                lane = lanes[slot.feed, reference]
                first = bisect_left(lane, slot.start - slack_s, key=start_of)
                near.update(lane[first : bisect_right(lane, slot.end + slack_s, key=start_of)])
            if any_spot:
                near = {id for id in near if self._is_version(id, slot)}
            if near:
                choices[slot] = sorted(near, key=lambda id: self._distance(slot, id))
        # A booking to the minute has a better claim than a window that happens to hold it.
        ranked = sorted(choices, key=lambda s: (s.end - s.start, self._distance(s, choices[s][0])))
        holders = pair([slot for slot in ranked for _ in waiting[slot]], choices)
        numbers = {slot: iter(waiting[slot]) for slot in choices}
        for id in sorted(holders, key=start_of):
            self._settled[next(numbers[holders[id]])] = verdict, self._free.pop(id)

    def _distance(self, slot: _Slot, id: str) -> tuple[float, float, str]:
        return abs(slot.late_s(self._starts[id])), self._starts[id], id

    def _is_version(self, id: str, slot: _Slot) -> bool:
        airing = self._airings[id]
        if airing.reference in slot.references:
            return airing.outdated
        return any(self._spots.are_versions(each, airing.reference) for each in slot.references)

    def _sought(self, references: frozenset[str]) -> frozenset[str]:
        """Those that were removed count only where a booking names no other."""
        return frozenset(id for id in references if id in self._spots.library) or references

    def _lengths(self, slot: _Slot) -> list[float]:
        return [self._spots.length_s(id) for id in self._sought(slot.references)] or [0]

    def _span(self, slot: _Slot) -> tuple[float, float]:
        return slot.start - slot.slack_s, slot.end + slot.slack_s + max(self._lengths(slot))

    def _share(self, slot: _Slot) -> float:
        sought = self._sought(slot.references)
        return watched_share([self._watched[slot.feed]], *self._span(slot), sought) if sought else 0

    def _doubt(self, slot: _Slot) -> str:
        """Why the spot could have aired in its time without being logged; empty if it could not."""
        start, end = self._span(slot)
        if slot.feed not in self._known_feeds:
            return "no feed of this name was ever watched"
        if not slot.references:
            return "the spot is not in the library"
        if end > now().timestamp():
            return "its time is not over yet"
        watched = self._watched[slot.feed]
        harmless_s = max(0.01, min(self._lengths(slot)) - _RECOGNISED_S)
        if (blind_s := end - start - watched.seconds(start, end)) > harmless_s:
            return f"{blind_s:.0f} s of its time were not watched"
        blind_s = end - start - watched.seconds(start, end, self._sought(slot.references))
        if blind_s > harmless_s:
            return f"the spot was not being looked for in {blind_s:.0f} s of its time"
        due = {self._spots.version_due(id, start) for id in self._sought(slot.references)}
        if (blind_s := end - start - watched.seconds(start, end, due & self._askable)) > harmless_s:
            return f"its new version was not being looked for in {blind_s:.0f} s of its time"
        return ""

    def _is_cut_off(self, airing: AiringRecord) -> bool:
        """Whether its missing head or tail lies in time that was not watched for it."""
        if airing.interrupted or not (airing.start and airing.end):
            return airing.interrupted
        head_s = airing.reference_start_s
        length_s = airing.reference_duration_s or self._spots.length_s(airing.reference)
        tail_s = length_s - (airing.reference_end_s or 0)
        start, end = airing.start.timestamp(), airing.end.timestamp()
        watched = self._watched[airing.feed]
        return any(
            last - first - watched.seconds(first, last, [airing.reference]) > _UNSEEN_S
            for first, last in ((start - head_s, start), (end, end + tail_s))
            if last > first
        )

    def _finding(
        self, number: int, doubt: Callable[[_Slot], str], share: Callable[[_Slot], float]
    ) -> Finding:
        booking, slot = self._bookings[number], self._slots[number]
        verdict: Verdict
        verdict, airing = self._settled.get(number) or ("missed", None)
        notes = []
        if airing is None:
            if reason := doubt(slot):
                verdict, notes = "not watched", [reason]
        elif not airing.complete:
            notes = [f"{airing.coverage:.0%} of it was seen"]
            if self._is_cut_off(airing):
                verdict = "not watched" if verdict == "partial" else verdict
                notes.append("a blind spell hid the rest")
        if airing and airing.outdated:
            notes.append(_outdated(airing))
        if airing and slot.references.intersection(airing.alternatives):
            notes.append(f"it could not be told from {airing.reference}")
        return Finding(
            verdict=verdict,
            line=booking.line,
            booking=booking.name,
            feed=slot.feed,
            spot=booking.spot,
            booked=booking.start,
            booked_until=booking.end,
            late_s=round(slot.late_s(self._starts[airing.id]), 2) if airing else None,
            watched=share(slot),
            note="; ".join(notes),
            airing=airing,
        )

    def _unbooked(self) -> list[Finding]:
        """On each feed, from its first booked day to its last."""
        periods = {}
        for feed, bookings in _grouped(zip(self._slots, self._bookings, strict=True)).items():
            first = self._days.of(min(booking.start for booking in bookings))
            last = self._days.of(max(map(_last_moment, bookings)))
            periods[feed] = self._days.begin(first), self._days.begin(last + DAY)
        return [
            Finding(verdict="not booked", feed=airing.feed, note=_outdated(airing), airing=airing)
            for airing in sorted(self._free.values(), key=lambda airing: self._starts[airing.id])
            if airing.start and periods[airing.feed][0] <= airing.start < periods[airing.feed][1]
        ]


def _outdated(airing: AiringRecord) -> str:
    return f"version {airing.version} had been replaced" if airing.outdated else ""


def _grouped(bookings: Iterable[tuple[_Slot, Booking]]) -> dict[str, list[Booking]]:
    by_feed = defaultdict(list)
    for slot, booking in bookings:
        by_feed[slot.feed].append(booking)
    return by_feed


def _last_moment(booking: Booking) -> datetime:
    """A window that ends as a day does has no part in the next."""
    return booking.end - datetime.resolution if booking.end else booking.start
