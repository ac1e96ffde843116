"""A recording's airings, dated and, if wanted, stored."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from math import inf
from pathlib import Path

from rerunwatch.core.airing import Airing
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.edges import EDGE_S, EdgeCollector
from rerunwatch.core.history.history import History
from rerunwatch.core.recordings import Progress, RerunScanner, scan
from rerunwatch.daemon.airings.combining import seen_within
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S, MAX_SLIP_S, duration_s
from rerunwatch.daemon.airings.merging import Entries, Route
from rerunwatch.daemon.airings.writing import store_airings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history.reruns import describe_rerun
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.records import AiringRecord, RerunRecord, describe
from rerunwatch.daemon.scanning.joins import across_joins
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage, write_scan
from rerunwatch.daemon.store.edges import Edges
from rerunwatch.daemon.text import short_hash
from rerunwatch.daemon.times.moments import now, utc

log = logging.getLogger(__name__)

_LONGEST_STEP_S = 2.5  # pictures further apart than this have a hole between them
_CLOCK_SLACK = timedelta(minutes=1)
_UNDATED_S = -1e10  # before 1970, a time is no date


class Scan:
    def __init__(self, file: str, feed: str, start: datetime | None, service: str | None) -> None:
        self.found: list[AiringRecord] = []
        self._file, self._feed, self._start, self._service = file, feed, start, service
        self._zero = start.timestamp() if start else 0.0
        self._timeline = short_hash(feed, self._zero, Path(file).name)
        self._edges, self._radio = EdgeCollector(), False
        self._seen: list[tuple[float, float]] = []  # the stretches that had pictures
        self._sure_until_s = inf  # its timestamps leap after here, so later dates may be early

    def airings(
        self, catalogue: Catalogue, progress: Progress | None, skim: bool
    ) -> Iterator[AiringRecord]:
        """An incomplete one is held back until no other part of it can follow."""
        held = Entries()
        events = scan(
            self._file,
            catalogue.library,
            progress,
            service=self._service,
            skim=skim,
            on_batch=self._note,
            edge_s=EDGE_S if self._start else 0,
            on_leap=self._note_leap if self._start else None,
        )
        for event in events:
            if event.type == "end":
                held.merge([self._describe(event.airing, catalogue)], Route())
            yield from self._release(held, self._seen[-1][1])
        yield from self._release(held, inf)

    def store(self, store: Store, catalogue: Catalogue) -> tuple[int, int]:
        """Log its airings, and count the period as watched. Returns the added and the corrected."""
        spans = [(utc(self._zero + first), utc(self._zero + last)) for first, last in self._seen]
        if spans[-1][1] > now() + _CLOCK_SLACK:
            raise UserError(
                "nothing was stored: with this --start, the recording ends in the future"
            )
        # What was on air when a daemon was killed joins the log only when it starts again.
        checkpoint = Coverage(store).checkpoint(self._feed)
        route = Route(lambda entry: entry.reference in catalogue, FOREIGN_SLIP_S)
        counts = store_airings(store, self.found, route, checkpoint.on_air if checkpoint else ())
        first_s, last_s = self._seen[0][0], self._seen[-1][1]
        if edges := self._edges.edges(first_s, last_s):
            head, tail = (self._zero + first_s, edges[0]), (self._zero + last_s, edges[1])
            joins = list(across_joins(Edges(store), catalogue, self._feed, head, tail))
            more = store_airings(store, joins, route)
            counts = counts[0] + more[0], counts[1] + more[1]
        until = utc(self._zero + min(last_s, self._sure_until_s))
        with store.redis.pipeline() as transaction:  # last, so that it covers no unstored airing
            sure = [span for span in spans if span[0] < until]
            spans = [(first, min(last, until)) for first, last in sure]
            write_scan(transaction, self._feed, spans, catalogue.sought(radio=self._radio))
            transaction.execute()
        return counts

    def _release(self, held: Entries, now_s: float) -> Iterator[AiringRecord]:
        for record in list(held.by_id.values()):
            if not record.whole and now_s < record.start_s + duration_s(record) + MAX_SLIP_S:
                return
            held.drop(record.id)
            self.found.append(seen_within(record, self._seen))
            yield self.found[-1]

    def _describe(self, airing: Airing, catalogue: Catalogue) -> AiringRecord:
        return describe(
            airing,
            feed=self._feed,
            timeline=self._timeline,
            reference=catalogue.record(airing.reference, airing.version),
            clock="given" if self._start else None,
            timestamp=lambda feed_s: self._zero + feed_s,
        )

    def _note_leap(self) -> None:
        if self._sure_until_s == inf:
            self._sure_until_s = self._seen[-1][1] if self._seen else 0
            log.warning(
                "The recording's timestamps leap ahead soon after %.0f s. If a part is missing "
                "there, later airings are dated too early, so the rest does not count as watched. "
                "Cut the recording there, and scan each part with its own --start",
                self._sure_until_s,
            )

    def _note(self, batch: Batch) -> None:
        self._radio |= batch.radio is not None
        if self._start:
            self._edges.push(batch)
        for time in batch.times.tolist():
            if self._seen and time < self._seen[-1][1]:
                continue  # replayed after skimming
            goes_on = self._seen and time - self._seen[-1][1] < _LONGEST_STEP_S
            self._seen.append((self._seen.pop()[0] if goes_on else time, time + batch.picture_s))


class RerunScan:
    """Recordings in turn, each against itself and those before it. Nothing is stored."""

    def __init__(self, min_s: float) -> None:
        self._scanner = RerunScanner(History(), min_s)

    def reruns(self, file: str, feed: str, progress: Progress | None) -> Iterator[RerunRecord]:
        for rerun in self._scanner.scan(file, feed, progress):
            id = short_hash(feed, round(rerun.start_s, 2))
            undated = replace(rerun, source_epoch_s=rerun.source_epoch_s + _UNDATED_S)
            epoch_s = self._scanner.epoch_s + _UNDATED_S
            yield describe_rerun(undated, id=id, feed=feed, epoch_s=epoch_s, clock=None).rerun
