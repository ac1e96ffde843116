"""One feed's airings: from the matcher's events to records with lasting ids."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from math import inf

from msgspec.structs import replace

from rerunwatch.core.airing import Airing, Event
from rerunwatch.daemon.names import short_hash
from rerunwatch.daemon.proof.witness import Witness
from rerunwatch.daemon.records import AiringRecord, describe
from rerunwatch.daemon.showings import join, same_showing
from rerunwatch.daemon.watch.clock import Timeline
from rerunwatch.daemon.watch.context import Context

log = logging.getLogger(__name__)

RECENT = 20  # a source that is opened again replays a few segments at most
_SHARED_S = 0.5  # airings that follow each other may overlap by a few pictures


class Ledger:
    """After a fault, a showing that is seen again, or seen to go on, keeps its one record."""

    def __init__(self, feed: str, context: Context, stored: Sequence[AiringRecord]) -> None:
        self.started: dict[int, AiringRecord] = {}  # by the matcher's serial
        self.on_air: tuple[AiringRecord, ...] = ()  # as they would be stored after a kill
        self._standing: dict[int, Airing] = {}
        self._feed, self._context = feed, context
        self.witness = Witness(feed, context.proof)
        self._recent = deque(stored, maxlen=RECENT)
        self._found_later = [each for each in stored if each.found_later and not each.start]
        self._earlier: list[AiringRecord] = []
        self._timeline, self._salt = Timeline(), ""

    def begin(self, timeline: Timeline, salt: str) -> None:
        """A new matcher starts. Ids depend on the salt: read twice, a file gives the same ones."""
        self._timeline, self._salt = timeline, salt
        self._earlier = list(self._recent)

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
        self._standing = {airing.serial: airing for airing in on_air}
        self.on_air = tuple(self._as_closed(airing, True) for airing in on_air)

    def abandon(self, checkpointed: Iterable[AiringRecord]) -> None:
        """The matcher is gone: close what it had on air as it last stood."""
        records = {record.id: record for record in checkpointed}
        for start in self.started.values():
            if start.id not in records:
                self._withdraw(start)
        self.started, self._standing, self.on_air = {}, {}, ()
        self.witness.close()
        for record in records.values():
            self._close(record)

    def _note(self, event: Event, interrupted: bool) -> None:
        airing, metrics = event.airing, self._context.metrics
        if event.type == "start":
            record = self._describe(airing)
            if twin := self._twin(record):
                if twin.complete:
                    return
                record = replace(record, id=twin.id)
            self.started[airing.serial] = record
            metrics.alert_delay.observe(max(0, airing.detected_s - airing.start_s))
            self._context.recorder.announce("airing", "start", record)
            log.info("%s: %s is on air", self._feed, record.title)
            return
        closed = self._as_closed(airing, interrupted) if event.type == "end" else None
        start = self.started.pop(airing.serial, None)
        if start and (closed is None or closed.id != start.id):
            self._withdraw(start)
        if closed and (start or closed not in self._earlier):
            self._close(closed)
            reference = self._context.matching.catalogue.described[airing.reference]
            self.witness.aired(closed, airing, reference if self._context.recorder.up else None)

    def _as_closed(self, airing: Airing, interrupted: bool) -> AiringRecord:
        record = replace(self._describe(airing), interrupted=interrupted and not airing.complete)
        if twin := self._twin(record):
            return join(twin, record, self._length_s(record))
        start = self.started.get(airing.serial)
        if start and not self._was_stored(start):
            return replace(record, id=start.id)
        return record

    def _close(self, record: AiringRecord) -> None:
        self._context.recorder.announce("airing", "end", record)
        metrics = self._context.metrics
        metrics.last_airing.labels(self._feed).set_to_current_time()
        others = [other for other in self._recent if other.id != record.id]
        if len(others) == len(self._recent):
            metrics.airings.labels(self._feed).inc()
            metrics.partial.labels(self._feed).inc(not record.complete)
        self._recent = deque([*others, record], maxlen=RECENT)
        self._earlier = [other for other in self._earlier if other.id != record.id]
        if record.interrupted:  # by a hole, after which this same matcher may find the rest
            self._earlier = [*self._earlier[-RECENT:], record]
        verdict = "in full" if record.complete else f"in part ({record.coverage:.0%})"
        log.info("%s: %s aired %s", self._feed, record.title, verdict)

    def _withdraw(self, start: AiringRecord) -> None:
        if stored := self._was_stored(start):  # only its continuation was a mistake
            self._context.recorder.announce("airing", "end", stored)
        else:
            self._context.recorder.announce("airing", "withdrawn", start)
            self._context.metrics.withdrawn.labels(self._feed).inc()
            log.info("%s: %s was not on air after all", self._feed, start.title)

    def _was_stored(self, start: AiringRecord) -> AiringRecord | None:
        return next((other for other in self._recent if other.id == start.id), None)

    def _twin(self, record: AiringRecord) -> AiringRecord | None:
        return same_showing(record, self._earlier, self._length_s(record))

    def _length_s(self, record: AiringRecord) -> float:
        return self._context.matching.catalogue.described[record.reference].duration_s

    def _describe(self, airing: Airing) -> AiringRecord:
        record = describe(
            airing,
            id=short_hash(self._feed, self._salt, airing.reference, round(airing.start_s, 2)),
            feed=self._feed,
            reference=self._context.matching.catalogue.described[airing.reference],
            clock=self._timeline.clock,
            timestamp=self._timeline.timestamp,
        )
        # A file that is watched again takes over the airings that were found in it meanwhile.
        twin = next((each for each in self._found_later if _starts_alike(each, record)), None)
        return replace(record, id=twin.id) if twin else record


def _starts_alike(one: AiringRecord, other: AiringRecord) -> bool:
    related = one.reference in (other.reference, *other.alternatives)
    return related and abs(one.start_s - other.start_s) < 1


def _overlap(one: Airing, other: Airing) -> bool:
    shared_s = min(one.end_s or inf, other.end_s or inf) - max(one.start_s, other.start_s)
    return shared_s > _SHARED_S
