"""A recording's airings, dated and, if wanted, stored."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.archive import History
from rerunwatch.core.recordings import Progress, RerunScanner, scan
from rerunwatch.daemon.catalogue import Catalogue
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.names import short_hash
from rerunwatch.daemon.records import AiringRecord, RerunRecord, describe
from rerunwatch.daemon.reruns import describe_rerun
from rerunwatch.daemon.showings import news_in_recording
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.times import now, utc

_LONGEST_AIRING = timedelta(hours=6)
_LONGEST_STEP_S = 2.5  # pictures further apart than this have a hole between them
_CLOCK_SLACK = timedelta(minutes=1)
_UNDATED_S = -1e10  # before 1970, a time is no date


class Scan:
    def __init__(self, file: str, feed: str, start: datetime | None, service: str | None) -> None:
        self.found: list[AiringRecord] = []
        self._file, self._feed, self._start, self._service = file, feed, start, service
        self._zero = start.timestamp() if start else 0.0
        self._seen: list[tuple[float, float]] = []  # the stretches that had pictures

    def airings(
        self, catalogue: Catalogue, progress: Progress | None, skim: bool
    ) -> Iterator[AiringRecord]:
        events = scan(
            self._file,
            catalogue.library,
            progress,
            service=self._service,
            skim=skim,
            on_batch=self._note,
        )
        for event in events:
            if event.type == "end":
                airing = event.airing
                record = describe(
                    airing,
                    id=short_hash(
                        self._feed, self._zero, airing.reference, round(airing.start_s, 2)
                    ),
                    feed=self._feed,
                    reference=catalogue.described[airing.reference],
                    clock="given" if self._start else None,
                    timestamp=lambda feed_s: self._zero + feed_s,
                )
                self.found.append(record)
                yield record

    def store(self, store: Store) -> int:
        """Add to the log what it lacks, and count the period as watched. Returns how many."""
        spans = [(utc(self._zero + first), utc(self._zero + last)) for first, last in self._seen]
        start, end = spans[0][0], spans[-1][1]
        if end > now() + _CLOCK_SLACK:
            raise UserError("nothing was stored: by --start, this recording ends in the future")
        stored = Airings(store).find(
            feed=self._feed, since=start - _LONGEST_AIRING, until=end + _CLOCK_SLACK
        )
        coverage = Coverage(store)
        # What was on air when a daemon was killed joins the log only when it starts again.
        checkpoint = coverage.checkpoints().get(self._feed)
        known = {
            airing.id: airing for airing in (*(checkpoint.on_air if checkpoint else ()), *stored)
        }
        news = news_in_recording(self.found, list(known.values()))
        coverage.fill(self._feed, spans, news)
        return len(news)

    def _note(self, batch: Batch) -> None:
        for time in batch.pictures.times.tolist():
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
