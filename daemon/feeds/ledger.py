"""One feed's airings: from the matcher's events to records with lasting ids."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import inf

from msgspec.structs import replace

from rerunwatch.core.airing import Airing, Break, Event
from rerunwatch.daemon.airings.breaks import describe_break
from rerunwatch.daemon.airings.combining import cut_off
from rerunwatch.daemon.airings.describing import describe
from rerunwatch.daemon.airings.identity import same_airing, share_timeline, slip_s
from rerunwatch.daemon.airings.merging import Entries, Route
from rerunwatch.daemon.feeds.dates import FeedDates
from rerunwatch.daemon.feeds.redating import Redater
from rerunwatch.daemon.history.reruns import reel_name
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.proof.collector import ProofCollector
from rerunwatch.daemon.records import AiringRecord, BreakRecord
from rerunwatch.daemon.text import short_hash

log = logging.getLogger(__name__)

RECENT = 20  # a source that is opened again replays a few segments at most
_REMEMBERED = 1000  # hours of airings, for a clock that is found to have been wrong
_CARRIED_S = 10.0  # by then a daemon that took over has recognised what the last one had on air
_PICTURE_S = 0.05
_SHARED_S = 0.5  # airings that follow each other may overlap by a few pictures
_LONGEST_REPLAY_S = 120.0  # of a relay's buffer
_SETTLED_S, _SETTLED_BATCHES = 0.1, 3  # a date that moves less for this long is final


@dataclass
class _Held:
    """It has ended, but may be a replay: a buffer's dates are too late until it has all come."""

    airing: Airing
    interrupted: bool
    date: float = inf
    steady_batches: int = 0


class Ledger:
    """After a fault, a showing that is seen again, or seen to go on, keeps its one record.

    It merges in memory as the log will, so that its messages are right while Redis is away.
    """

    def __init__(
        self,
        feed: str,
        stored: Sequence[AiringRecord],
        recorder: Recorder,
        catalogue: Catalogue,
        collector: ProofCollector,
        metrics: Metrics,
        timeline: FeedDates,
        redater: Redater,
        placed: Callable[[AiringRecord], AiringRecord],
    ) -> None:
        self._placed = placed  # in its break
        self.started: dict[int, AiringRecord] = {}  # by the matcher's serial
        self.on_air: tuple[AiringRecord, ...] = ()  # as they would be stored after a kill
        self._standing: dict[int, Airing] = {}
        self._held: list[_Held] = []
        self._carried: list[AiringRecord] = []  # what the last daemon had on air, until it is found
        self._carried_until = 0.0
        self._begun_unseen: set[str] = set()  # the ids of those whose start only that one saw
        self._feed, self._recorder, self._catalogue = feed, recorder, catalogue
        self._collector, self._metrics = collector, metrics
        self._entries = Entries(stored)
        self._closed: dict[str, None] = {}  # the ids of its own, the oldest first
        self._breaks: deque[float] = deque(maxlen=RECENT)
        self._timeline, self._salt, self._redater = timeline, "", redater
        self._route = Route(set_back=redater.is_set_back)

    def pass_on(self, seen_from: datetime) -> None:
        """Keep the proof of those airings whose start the next daemon has not seen."""
        for airing in self._standing.values():
            if (closed := self._as_closed(airing, True)).start and closed.start < seen_from:
                self._prove(closed, airing)
        self._collector.close()

    def take_over(
        self, stored: Sequence[AiringRecord], on_air: Sequence[AiringRecord], seen_from: datetime
    ) -> None:
        """After standing by. The last daemon's airings go on under their ids, and start no more."""
        self._entries, self._carried = Entries(stored), list(on_air)
        self._carried_until = time.monotonic() + _CARRIED_S
        self._begun_unseen = {each.id for each in on_air if each.start and each.start < seen_from}

    def begin(self, timeline: FeedDates, salt: str) -> None:
        """A new matcher starts. Ids depend on the salt: read twice, a file gives the same ones."""
        self._timeline, self._salt = timeline, salt
        self._breaks.clear()

    def note_break(self, feed_s: float) -> None:
        """The timestamps broke off before here, so what follows may be what was seen already."""
        self._breaks.append(feed_s)

    def redate(self, since_s: float) -> None:
        """Store again the airings from this feed second on that have come to have other dates."""
        redater, entries, changed = self._redater, self._entries, []
        self.on_air = tuple(map(redater.airing, self.on_air))
        self.started = {serial: redater.airing(start) for serial, start in self.started.items()}
        for old in [entries.by_id[id] for id in self._closed]:
            if (old.end_s or 0) >= since_s:
                is_freed = redater.mark(record := redater.airing(old))
                if record is not old:
                    entries.put(record)
                    self._store(record)
                changed += [record] if is_freed or record is not old else []
        # With all of them in place, two may turn out to be parts of one.
        for record in changed:
            if entries.by_id.get(record.id) is record:
                entries.drop(record.id)
                if entries.twins(record, self._route):
                    self._close(record)
                else:
                    entries.put(record)

    def update(
        self, events: list[Event], on_air: list[Airing], is_cut_off: Callable[[Airing], bool]
    ) -> None:
        for event in events:
            last = self._standing.get(event.airing.serial)
            # Too little to count on its own, but a fault hid the rest, and no rival explains it.
            if event.type == "withdrawn" and last and is_cut_off(last):
                rivals = [*on_air, *(other.airing for other in events if other.type == "end")]
                if not any(_overlap(last, rival) for rival in rivals):
                    event = Event("end", last)
            self._note(event, is_cut_off(event.airing))
        self._held = [held for held in self._held if not self._release(held)]
        while self._carried and time.monotonic() > self._carried_until:
            self._close(self._carried.pop(0))
        self._standing = {airing.serial: airing for airing in on_air}
        self.on_air = (
            *self._carried,
            *(self._as_closed(held.airing, held.interrupted) for held in self._held),
            *(self._as_closed(airing, True) for airing in on_air),
        )

    def abandon(self, checkpointed: Iterable[AiringRecord]) -> None:
        """The matcher is gone: close what it had on air as it last stood."""
        records = {record.id: record for record in checkpointed}
        for start in self.started.values():
            if start.id not in records:
                self._withdraw(start)
        self.started, self._standing, self._held, self.on_air = {}, {}, [], ()
        self._carried = []
        self._collector.close()
        for record in records.values():
            self._close(record)

    def describe_break(self, found: Break) -> BreakRecord:
        dates, name = self._timeline, self._timeline_name()
        self._redater.note(name, dates)
        timestamp = dates.within(found.start_s, found.end_s)
        return describe_break(
            found, feed=self._feed, timeline=name, clock=dates.clock, timestamp=timestamp
        )

    def _timeline_name(self) -> str:
        """As the history calls it."""
        return reel_name(self._timeline.clock, short_hash(self._feed, self._salt))

    def _note(self, event: Event, interrupted: bool) -> None:
        airing, metrics = event.airing, self._metrics
        if event.type == "start":
            record = self._describe(airing)
            if self._carries_on(airing.serial, record):
                return
            for twin in self._entries.twins(record, self._route)[:1]:
                if twin.whole and twin.start and not twin.found_later:
                    return  # the source is sending it again
                record = replace(record, id=twin.id)
            self.started[airing.serial] = record
            metrics.alert_delay.observe(max(0, airing.detected_s - airing.start_s))
            self._recorder.announce("airing", "start", record)
            log.info("%s: %s is on air", self._feed, record.title)
            return
        if event.type == "withdrawn":
            if start := self.started.pop(airing.serial, None):
                self._withdraw(start)
            return
        closed = self._as_closed(airing, interrupted)
        if not closed.start or closed != self._entries.by_id.get(closed.id):
            self._prove(closed, airing)
        if self._must_wait(airing, closed):
            self._held.append(_Held(airing, interrupted))
        else:
            self._end(airing.serial, closed)

    def _carries_on(self, serial: int, start: AiringRecord) -> bool:
        """Whether the last daemon has announced this airing."""
        if part := next((each for each in self._carried if same_airing(each, start)), None):
            self._carried.remove(part)
            self.started[serial] = replace(start, id=part.id)
            if part.id in self._begun_unseen:
                # To be joined with the rest, even if it lacks too little to be called partial.
                is_over = part.ends_lacking_s < _PICTURE_S
                self._entries.put(replace(part, complete=part.complete and is_over))
        return part is not None

    def _prove(self, closed: AiringRecord, airing: Airing) -> None:
        reference = self._catalogue.record(airing.reference, airing.version)
        self._collector.aired(closed, airing, reference if self._recorder.up else None)

    def _must_wait(self, airing: Airing, closed: AiringRecord) -> bool:
        """No entry gives way to an airing whose date has only just fallen on it."""
        if self._timeline.is_settling and self._entries.twins(self._describe(airing), self._route):
            return True
        return self._may_be_replay(closed)

    def _may_be_replay(self, record: AiringRecord) -> bool:
        is_new = record.clock == "arrival" and record.id not in self._entries.by_id
        return is_new and any(
            not share_timeline(entry, record) and 0 < slip_s(entry, record) < _LONGEST_REPLAY_S
            for entry in self._entries.by_id.values()
        )

    def _release(self, held: _Held) -> bool:
        """End it if its date has settled, or has shown it to be a replay."""
        date = self._timeline.timestamp(held.airing.start_s)
        held.steady_batches = held.steady_batches + 1 if date > held.date - _SETTLED_S else 0
        held.date, closed = date, self._as_closed(held.airing, held.interrupted)
        if held.steady_batches < _SETTLED_BATCHES and self._must_wait(held.airing, closed):
            return False
        self._end(held.airing.serial, closed)
        return True

    def _end(self, serial: int, closed: AiringRecord) -> None:
        start = self.started.pop(serial, None)
        if start and closed.id != start.id:
            self._withdraw(start)
        if (start and closed.id == start.id) or closed != self._entries.by_id.get(closed.id):
            self._close(closed)

    def _as_closed(self, airing: Airing, interrupted: bool) -> AiringRecord:
        record = self._describe(airing)
        if interrupted:
            record = cut_off(record, head=True, inside=True, tail=True)
        start = self.started.get(airing.serial)
        if start and start.id not in self._entries.by_id:
            record = replace(record, id=start.id)
        return self._entries.outcome(record, self._entries.twins(record, self._route), Route())

    def _close(self, record: AiringRecord) -> None:
        recorder, metrics = self._recorder, self._metrics
        twins, before = self._entries.twins(record, self._route), dict(self._entries.by_id)
        [record] = self._entries.merge(
            [record], Route(published=True, set_back=self._route.set_back)
        )
        # Merging allows for the slip between two connections' clocks, and so may find more.
        twins += [before[id] for id in self._entries.moved if before[id] not in twins]
        self._entries.moved.clear()  # the log remembers them
        for twin in twins:
            self._closed.pop(twin.id, None)
            recorder.set_back.discard(twin.id)
            if twin.id not in self._entries.by_id:
                recorder.announce("airing", "withdrawn", twin)
        self._store(record)
        self._closed[record.id] = None
        if len(self._closed) > _REMEMBERED:
            self._entries.drop(oldest := next(iter(self._closed)))
            del self._closed[oldest]
            recorder.set_back.discard(oldest)
        metrics.last_airing.labels(self._feed).set_to_current_time()
        if not twins or record.id in self._begun_unseen:
            self._begun_unseen.discard(record.id)
            metrics.airings.labels(self._feed).inc()
            metrics.partial.labels(self._feed).inc(not record.complete)
            metrics.doubtful.labels(self._feed).inc(bool(record.alternatives))
        kinds = {each.kind for each in record.differences}
        for kind in kinds - {each.kind for twin in twins for each in twin.differences}:
            metrics.differences.labels(self._feed, kind).inc()
        verdict = "in full" if record.whole else f"in part ({record.coverage:.0%})"
        verdict += f", with differences: {', '.join(sorted(kinds))}" if kinds else ""
        log.info("%s: %s aired %s", self._feed, record.title, verdict)

    def _store(self, record: AiringRecord) -> None:
        self._redater.mark(record)
        self._recorder.announce("airing", "end", self._placed(record))

    def _withdraw(self, start: AiringRecord) -> None:
        if stored := self._entries.by_id.get(start.id):  # only its continuation was a mistake
            self._recorder.announce("airing", "end", stored)
        else:
            self._recorder.announce("airing", "withdrawn", start)
            self._metrics.withdrawn.labels(self._feed).inc()
            log.info("%s: %s was not on air after all", self._feed, start.title)

    def _describe(self, airing: Airing) -> AiringRecord:
        clock = self._timeline.clock
        timeline = self._timeline_name()
        end_s = airing.end_s or airing.detected_s
        middle_s = (airing.start_s + end_s) / 2
        if clock and (breaks := [each for each in self._breaks if each <= middle_s]):
            timeline = short_hash(timeline, breaks[-1])
        self._redater.note(timeline, self._timeline)
        return describe(
            airing,
            feed=self._feed,
            timeline=timeline,
            reference=self._catalogue.record(airing.reference, airing.version),
            clock=clock,
            timestamp=self._timeline.within(airing.start_s, end_s),
        )


def _overlap(one: Airing, other: Airing) -> bool:
    shared_s = min(one.end_s or inf, other.end_s or inf) - max(one.start_s, other.start_s)
    return shared_s > _SHARED_S
