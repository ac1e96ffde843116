"""Booked against aired. docs/how-to/reconcile.md defines the verdicts."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from rerunwatch.core.spans import Span
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.reports.doubtful_times import DoubtfulTimes
from rerunwatch.daemon.reports.findings import TIME_IN_DOUBT, Finding, Verdict
from rerunwatch.daemon.reports.pairing import pair
from rerunwatch.daemon.reports.selection import spelled_like
from rerunwatch.daemon.reports.slots import Slot
from rerunwatch.daemon.reports.spots import Spots, has_length
from rerunwatch.daemon.reports.spreadsheets import differences_of, review_of
from rerunwatch.daemon.reports.watched import known_feeds, watched_feeds, watched_share
from rerunwatch.daemon.schedules.bookings import Booking
from rerunwatch.daemon.schedules.flights import Window
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import DAY, Days, now, utc

_RECOGNISED_S = 10  # an airing of which this much is seen is not overlooked
_UNSEEN_S = 0.5  # less than this is the play in an airing's dates
_BLOCK_S = 6 * 3600  # the bookings in a block that was wholly watched need no sums of their own
_EDGE_S = 2  # a spot booked from 18:00 that starts a moment sooner by our clock is on time


class Terms(NamedTuple):
    days: Days
    tolerance_s: float  # this near its time, a spot is on time
    reach_s: float  # and this near, it is at the wrong time
    aliases: Mapping[str, str]  # the feed for each other name


def feed_called(typed: str, feeds: Sequence[str], terms: Terms) -> str:
    """The feed with this name or this other name, in any letter case; or else the name itself."""
    # A feed on the left can only mean that the pair was written the other way round.
    aliases = dict(
        (feed, name)
        if spelled_like(name, feeds) and not spelled_like(feed, feeds)
        else (name, feed)
        for name, feed in terms.aliases.items()
    )
    if others := spelled_like(typed, aliases):
        typed = aliases[others[0]]
    alike = spelled_like(typed, feeds)
    return alike[0] if len(alike) == 1 else typed


class Reconciliation:
    def __init__(
        self, store: Store, bookings: Sequence[Booking], terms: Terms, feed: str | None = None
    ) -> None:
        """With `feed`, all the bookings are that feed's, whatever they call it."""
        self._bookings, self._terms = bookings, terms
        self._reach_s = max(terms.reach_s, terms.tolerance_s)
        self._known_feeds = known = known_feeds(store)
        names = {booking.feed for booking in bookings}
        feed_of = {name: feed or feed_called(name, known, terms) for name in names}
        self.unknown_feeds = sorted(set(feed_of.values()) - set(known))
        feeds = sorted(set(feed_of.values()))
        self.start, end = _booked_days(bookings, terms.days)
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
        self._doubtful_times = DoubtfulTimes(store, period[0])
        self._spots = Spots(References(store), self._airings.values())
        meant = cache(lambda spot, lengths_s: self._spots.meant(spot, lengths_s, ids))
        self._slots: list[Slot] = []
        for _, copies in groupby(bookings, key=id):  # a row with a count is one booking, repeated
            each, *others = copies
            what, when = meant(each.spot, each.lengths_s), self._timing(each.windows)
            self._slots += [Slot(feed_of[each.feed], *what, *when)] * (1 + len(others))
        self._sought, self._lengths = cache(self._sought_of), cache(self._lengths_of)
        self._booked: defaultdict[str, set[str]] = defaultdict(set)  # each feed's references
        for name, references in {slot[:2] for slot in self._slots}:
            self._booked[name] |= self._sought(references)
        self._is_whole = cache(self._is_watched_throughout)
        self._settled: dict[int, tuple[Verdict, AiringRecord]] = {}
        self._free = dict(self._airings)

    def findings(self) -> list[Finding]:
        """One for each booking, in the schedule's order; then the airings that nobody booked."""
        doubt, share = cache(self._doubt), lru_cache(1)(self._share)  # a row's copies are adjacent
        self._settle("aired", lambda a: _is_right(a) and a.complete and not a.differences)
        self._settle("covered", lambda airing: _is_right(airing) and airing.complete)
        self._settle("partial", lambda airing: _is_right(airing) and not airing.faults)
        self._settle("silent", _is_right)
        # What is left might have aired unseen, and then nothing else may be held against it.
        self._settle("wrong version", lambda _: True, lambda s: not doubt(s._replace(slack_s=0)))
        self._settle("wrong time", _is_right, lambda slot: not doubt(slot))
        booked = [self._finding(n, doubt, share) for n in range(len(self._bookings))]
        return booked + self._unbooked()

    def shares(self) -> dict[str, float]:
        """How much of the booked days each feed was watched, for the spots booked on it."""
        period = self.start.timestamp(), self.end.timestamp()
        return {f: watched_share([w], *period, self._booked[f]) for f, w in self._watched.items()}

    def ends(self) -> list[float]:
        """For each booking, when the last airing that would be on time is over."""
        return [self._spans(slot)[-1][1] for slot in self._slots]

    def _timing(self, windows: tuple[Window, ...]) -> tuple[tuple[Span, ...], float]:
        spans = tuple([(start.timestamp(), end.timestamp()) for start, end in windows])
        return spans, _EDGE_S if spans[0][0] < spans[0][1] else self._terms.tolerance_s

    def _settle(
        self,
        verdict: Verdict,
        counts: Callable[[AiringRecord], bool],
        may: Callable[[Slot], bool] = lambda _: True,
    ) -> None:
        any_spot = verdict == "wrong version"
        lanes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for id, airing in self._free.items():  # each feed's are in order of time
            if counts(airing):
                for reference in [""] if any_spot else {airing.reference, *airing.alternatives}:
                    lanes[airing.feed, reference].append(id)
        if not lanes:
            return
        waiting: defaultdict[Slot, list[int]] = defaultdict(list)
        for number, slot in enumerate(self._slots):
            if number not in self._settled and may(slot):
                waiting[slot].append(number)
        start_of = self._starts.__getitem__
        choices: dict[Slot, list[str]] = {}
        claims: dict[Slot, tuple[float, float, float, str]] = {}
        for slot in waiting:
            slack_s = self._reach_s if verdict == "wrong time" else slot.slack_s
            near: set[str] = set()
            for reference in [""] if any_spot else slot.references:
                lane = lanes[slot.feed, reference]
                for start, end in slot.windows:
                    first = bisect_left(lane, start - slack_s, key=start_of)
                    near.update(lane[first : bisect_right(lane, end + slack_s, key=start_of)])
            if any_spot:
                near = {id for id in near if self._is_version(id, slot)}
            if near:
                nearest = sorted([(abs(slot.late_s(at := start_of(id))), at, id) for id in near])
                choices[slot] = [id for _, _, id in nearest]
                # A booking to the minute has a better claim than a window that happens to hold it.
                claims[slot] = slot.open_s, *nearest[0]
        ranked = sorted(claims, key=claims.__getitem__)
        holders = pair([slot for slot in ranked for _ in waiting[slot]], choices)
        numbers = {slot: iter(waiting[slot]) for slot in choices}
        for id in sorted(holders, key=start_of):
            self._settled[next(numbers[holders[id]])] = verdict, self._free.pop(id)

    def _is_version(self, id: str, slot: Slot) -> bool:
        airing = self._airings[id]
        if not slot.references.isdisjoint([airing.reference, *airing.alternatives]):
            return not _is_right(airing)
        if airing.reference in slot.other_lengths:
            return True
        return any(self._spots.are_versions(each, airing.reference) for each in slot.references)

    def _sought_of(self, references: frozenset[str]) -> frozenset[str]:
        """Those that were removed count only where a booking names no other."""
        return frozenset(id for id in references if id in self._spots.library) or references

    def _lengths_of(self, references: frozenset[str]) -> list[float]:
        return sorted(self._spots.length_s(id) for id in self._sought(references)) or [0]

    def _spans(self, slot: Slot) -> list[Span]:
        after_s = slot.slack_s + self._lengths(slot.references)[-1]
        return [(start - slot.slack_s, end + after_s) for start, end in slot.windows]

    def _is_watched_throughout(self, feed: str, first_block: float, last_block: float) -> bool:
        start, end = first_block * _BLOCK_S, (last_block + 1) * _BLOCK_S
        return self._watched[feed].seconds(start, end, self._booked[feed]) >= end - start

    def _share(self, slot: Slot) -> float:
        sought, watched = self._sought(slot.references), [self._watched[slot.feed]]
        spans = self._spans(slot)
        if sought and self._is_whole(slot.feed, spans[0][0] // _BLOCK_S, spans[-1][1] // _BLOCK_S):
            return 1.0
        shares = [watched_share(watched, *span, sought) for span in spans if sought]
        return math.floor(round(1e4 * sum(shares) / len(shares), 6)) / 1e4 if shares else 0

    def _doubt(self, slot: Slot) -> str:
        """Why the spot could have aired in its time without being logged; empty if it could not."""
        spans = self._spans(slot)
        if slot.feed not in self._known_feeds:
            return "no feed of this name was ever watched"
        if not slot.references:
            return "the spot is not in the library"
        if spans[-1][1] > now().timestamp():
            return "its time is not over yet"
        watched, sought = self._watched[slot.feed], self._sought(slot.references)
        harmless_s = max(0.01, self._lengths(slot.references)[0] - _RECOGNISED_S)
        due = {self._spots.version_due(id, start) for id in sought for start, _ in spans}
        wanted: dict[str, Iterable[str]] = {
            "{:.0f} s of its time were not watched": (),
            "the spot was not being looked for in {:.0f} s of its time": sought,
            "its new version was not being looked for in {:.0f} s of its time": due & self._askable,
        }
        for reason, ids in wanted.items():
            blind_s = sum(end - start - watched.seconds(start, end, ids) for start, end in spans)
            if blind_s > harmless_s:
                return reason.format(blind_s)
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
        self, number: int, doubt: Callable[[Slot], str], share: Callable[[Slot], float]
    ) -> Finding:
        booking, slot = self._bookings[number], self._slots[number]
        verdict: Verdict
        verdict, airing = self._settled.get(number) or ("missed", None)
        notes = []
        if airing is None:
            if reason := doubt(slot):
                verdict, notes = "not watched", [reason]
        elif not airing.whole:
            notes = [f"{airing.coverage:.0%} of it was seen"]
            if self._is_cut_off(airing):
                verdict = "not watched" if verdict == "partial" else verdict
                notes.append("a blind spell hid the rest")
        notes += self._remarks(airing, slot.references) if airing else []
        ran = airing.reference if airing else min(slot.references, default="")
        lengths_s = booking.lengths_s
        length_s = self._spots.length_s(ran) if ran and lengths_s else 0
        booked_s = min(lengths_s, key=lambda each: abs(each - length_s)) if lengths_s else None
        if length_s and not has_length(length_s, lengths_s):
            verdict = "wrong length" if verdict in ("aired", "covered") else verdict
            notes.append(f"{booked_s:g} s were booked, but {ran} lasts {length_s:.0f} s")
        if booking.note:
            notes.append(booking.note)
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
            sheet=booking.sheet,
            booked_length_s=booked_s,
            value=None if booking.value is None else float(booking.value),
            currency=booking.currency,
            columns=booking.columns,
        )

    def _remarks(self, airing: AiringRecord, booked: frozenset[str] = frozenset()) -> list[str]:
        remarks = [differences_of(airing)] if airing.differences else []
        if airing.outdated:
            remarks.append(f"version {airing.version} had been replaced")
        if airing.alternatives:
            others = (
                name for name in (airing.reference, *airing.alternatives) if name not in booked
            )
            named = (booked and ", ".join(others)) or ", ".join(airing.alternatives)
            remarks.append(f"it could not be told from {named}")
        if airing in self._doubtful_times:
            remarks.append(TIME_IN_DOUBT)
        if airing.review:
            remarks.append(review_of(airing))
        return remarks

    def _unbooked(self) -> list[Finding]:
        """On each feed, from its first booked day to its last."""
        by_feed = defaultdict(list)
        for slot, booking in zip(self._slots, self._bookings, strict=True):
            by_feed[slot.feed].append(booking)
        periods = {feed: _booked_days(own, self._terms.days) for feed, own in by_feed.items()}
        return [
            Finding(
                verdict="not booked",
                feed=airing.feed,
                note="; ".join(self._remarks(airing)),
                airing=airing,
            )
            for airing in sorted(self._free.values(), key=lambda airing: self._starts[airing.id])
            if airing.start and periods[airing.feed][0] <= airing.start < periods[airing.feed][1]
        ]


def _is_right(airing: AiringRecord) -> bool:
    """Whether it is the current copy of its reference, however badly that aired."""
    return not (airing.outdated or airing.is_wrong_version)


def _booked_days(bookings: Sequence[Booking], days: Days) -> Window:
    """From the start of the first day with a booking to the end of the last."""
    first, last = min(booking.start for booking in bookings), max(map(_last_moment, bookings))
    return days.begin(days.of(first)), days.begin(days.of(last) + DAY)


def _last_moment(booking: Booking) -> datetime:
    """A window that ends as a day does has no part in the next."""
    start, end = booking.windows[-1]
    return end - datetime.resolution if start < end else end
