"""Follows the schedule's file, and announces each booking's verdict when it falls due."""

import asyncio
import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import BookingRecord, BookingVerdict
from rerunwatch.daemon.reports.findings import Finding
from rerunwatch.daemon.reports.reconcile import Reconciliation, Terms, feed_called
from rerunwatch.daemon.reports.schedules import schedule_in, terms_of
from rerunwatch.daemon.schedules.bookings import Booking, Schedule
from rerunwatch.daemon.sheets.tables import read_file
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.kinds import BOOKINGS
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.text import short_hash
from rerunwatch.daemon.times.moments import now

log = logging.getLogger(__name__)

_TICK_S = 1.0
_RECHECK_S = 30.0  # how soon a verdict follows a change to the log
_RECHECK_SHARE = 0.05  # of the time, at most, goes to checking verdicts again
_REPLAY_S = 60.0  # a source that comes back may replay this much of its blind spell
_BATCH = 1000  # verdicts in one write
_PROBLEMS_LOGGED = 20


@dataclass
class _FeedBookings:
    bookings: list[Booking]
    next_due: float = -math.inf  # when the time of the next booking is over
    checked: float = -math.inf  # on the monotonic clock


def checked_schedule(settings: Settings) -> Schedule:
    if not settings.schedule:
        return Schedule()
    terms_of(settings)
    return schedule_in(read_file(settings.schedule), str(settings.schedule), settings)


class ScheduleFollower:
    """It speaks only for the feeds that this daemon holds, so their locks keep a verdict single."""

    def __init__(
        self,
        store: Store,
        settings: Callable[[], Settings],
        listed: Callable[[], Sequence[str]],
        is_held: Callable[[str], bool],
        recorder: Recorder,
        metrics: Metrics,
    ) -> None:
        self._store, self._settings, self._listed = store, settings, listed
        self._is_held = is_held
        self._recorder, self._metrics = recorder, metrics
        self._feeds: dict[str, _FeedBookings] = {}
        self._terms: Terms | None = None
        self._seen: object = None  # the file, the settings and the feeds, at the last tick
        self._read: object = None  # and when the file was last read
        self._resting_until = 0.0

    async def run(self) -> None:
        while True:
            await self.tick()
            await asyncio.sleep(_TICK_S)

    async def tick(self) -> None:
        await self._follow_file()
        with suppress_outage():
            await self._check_feeds()

    async def _follow_file(self) -> None:
        settings, names = self._settings(), self._listed()
        state = await asyncio.to_thread(_stamp, settings.schedule) if settings.schedule else ()
        last, self._seen = self._seen, (state, settings, names)
        if self._seen != last or self._seen == self._read:  # it may be half written
            return
        self._read = self._seen
        try:
            schedule = await asyncio.to_thread(checked_schedule, settings)
            self._terms = terms = terms_of(settings)
        except UserError as error:
            log.error("The bookings stay as they were: %s", error)
            self._metrics.schedule_problems.set(1)
            return
        named: defaultdict[str, list[Booking]] = defaultdict(list)
        feeds = {n: feed_called(n, names, terms) for n in {b.feed for b in schedule.bookings}}
        for booking in schedule.bookings:
            named[feeds[booking.feed]].append(booking)
        self._feeds = {feed: _FeedBookings(own) for feed, own in named.items() if feed in names}
        self._metrics.schedule_problems.set(len(schedule.unreadable))
        if settings.schedule:
            log.info("%s: %d bookings", settings.schedule, len(schedule.bookings))
        for problem in schedule.problems()[:_PROBLEMS_LOGGED]:
            log.error("%s, %s", settings.schedule, problem)
        if others := sorted(named.keys() - self._feeds.keys())[:_PROBLEMS_LOGGED]:
            log.warning(
                "This daemon has no feed called %s, so it gives those bookings no verdict: see the "
                "setting `aliases`",
                ", ".join(map(repr, others)),
            )

    async def _check_feeds(self) -> None:
        """Every feed on which a booking has fallen due, and the one that has waited longest."""
        held = {feed: own for feed, own in self._feeds.items() if self._is_held(feed)}
        for feed, own in held.items():
            is_over = own.next_due <= now().timestamp()
            if is_over and own.next_due <= await asyncio.to_thread(self._decided_until, feed):
                await self._check(feed, own)
        if held and (began := time.monotonic()) >= self._resting_until:
            feed = min(held, key=lambda name: held[name].checked)
            if began - held[feed].checked >= _RECHECK_S:
                await self._check(feed, held[feed])
                self._resting_until = began + (time.monotonic() - began) / _RECHECK_SHARE

    async def _check(self, feed: str, own: _FeedBookings) -> None:
        recorder = self._recorder
        await asyncio.shield(recorder.write())  # so that the store has every earlier verdict
        if not (recorder.up and self._terms):
            return
        news, next_due = await asyncio.to_thread(self._news, feed, own.bookings, self._terms)
        for first in range(0, len(news), _BATCH):
            if not recorder.up or not self._is_held(feed):
                return
            for record in news[first : first + _BATCH]:
                recorder.announce("booking", "verdict", record)
                self._metrics.bookings.labels(feed, record.verdict).inc()
            await asyncio.shield(recorder.write())
        own.next_due, own.checked = next_due, time.monotonic()

    def _decided_until(self, feed: str) -> float:
        """Up to this moment, the log has all of a feed's airings and blind spells."""
        checkpoint = Coverage(self._store).checkpoint(feed)
        if not (checkpoint and checkpoint.watched_until):
            return -math.inf  # a recording, or a feed that has only just been opened
        seen = [checkpoint.watched_until, *(a.start for a in checkpoint.on_air if a.start)]
        blind_until = now().timestamp() - _REPLAY_S if checkpoint.blind else -math.inf
        return max(min(seen).timestamp(), blind_until)

    def _news(
        self, feed: str, bookings: list[Booking], terms: Terms
    ) -> tuple[list[BookingRecord], float]:
        """The verdicts that are due and differ from those stored, and when the next falls due."""
        until = self._decided_until(feed)  # first, so that the log that is read reaches it
        job = Reconciliation(self._store, bookings, terms, feed)
        findings, ends = job.findings(), job.ends()
        pruned = Airings(self._store).pruned_before()  # its verdicts were deleted with it
        due = {
            id: finding
            for id, finding, end in zip(_ids(feed, bookings), findings, ends, strict=False)
            if end <= until and not (pruned and finding.booked and finding.booked < pruned)
        }
        said = {record.id: record.verdict for record in BOOKINGS.get(self._store, list(due))}
        news = [_record(id, f, said.get(id)) for id, f in due.items() if said.get(id) != f.verdict]
        news.sort(key=lambda record: record.booked)
        return news, min((end for end in ends if end > until), default=math.inf)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        about = path.stat()
    except OSError:
        return ()
    return about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns


def _ids(feed: str, bookings: list[Booking]) -> list[str]:
    """They stay the same when rows are moved, or when other cells of them change."""
    ids, copies = [], Counter[object]()
    for booking in bookings:
        what = booking.name, booking.spot.casefold(), booking.windows
        copies[what] += 1
        times = [moment.timestamp() for window in booking.windows for moment in window]
        ids.append(short_hash(feed, *what[:2], times, copies[what]))
    return ids


def _record(id: str, finding: Finding, previous: BookingVerdict | None) -> BookingRecord:
    assert finding.booked and finding.line
    return BookingRecord(
        id=id,
        feed=finding.feed,
        verdict=cast(BookingVerdict, finding.verdict),
        previous=previous,
        decided=now(),
        note=finding.note,
        spot=finding.spot,
        booking=finding.booking,
        line=finding.line,
        booked=finding.booked,
        booked_until=finding.booked_until,
        booked_length_s=finding.booked_length_s,
        value=finding.value,
        currency=finding.currency,
        columns=finding.columns,
        airing_id=finding.airing.id if finding.airing else None,
        reference=finding.airing.reference if finding.airing else None,
        aired=finding.airing.start if finding.airing else None,
        late_s=finding.late_s,
    )
