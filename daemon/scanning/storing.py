"""Putting what a recording showed into the log, a part at a time."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from math import inf

from rerunwatch.core.errors import MediaError
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S
from rerunwatch.daemon.airings.merging import Route
from rerunwatch.daemon.airings.writing import entries_for, store_airings
from rerunwatch.daemon.config.feed_list import FeedSettings
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.proof.bucket import BucketError
from rerunwatch.daemon.proof.folder import ProofFolder
from rerunwatch.daemon.records import AiringRecord, BreakRecord
from rerunwatch.daemon.scanning.history import RecordedHistory
from rerunwatch.daemon.scanning.joins import across_joins
from rerunwatch.daemon.scanning.offsets import start_error_s
from rerunwatch.daemon.scanning.proof import DirectProofWriter, ProofJob
from rerunwatch.daemon.scanning.stitching import Stitcher, Unstored
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage, write_scan
from rerunwatch.daemon.store.edges import Edges
from rerunwatch.daemon.store.scanned import Scanned, ScannedFile
from rerunwatch.daemon.times.moments import now, utc

CLOCK_SLACK = timedelta(minutes=1)


class ScanStorer:
    """Each write can be repeated, and what counts as done is written last."""

    def __init__(
        self, store: Store, settings: Settings, catalogue: Catalogue, feed: str, scanned: Scanned
    ) -> None:
        self.added = self.corrected = 0
        self.scanned = scanned
        # What the settings say of the live feed holds for its recordings too.
        own = (each for each in settings.feeds if each.name == feed)
        self.feed = next(own, FeedSettings(name=feed, url=""))
        self._proof = DirectProofWriter(catalogue.references, settings)
        self.history: RecordedHistory | None = None
        if settings.keeps_history(self.feed):
            self.history = RecordedHistory(store, settings, feed, self._proof)
        self._store, self._catalogue, self._feed = store, catalogue, feed
        self._route = Route(lambda entry: entry.reference in catalogue, FOREIGN_SLIP_S)
        self._unfiled: list[tuple[ProofJob, AiringRecord | None]] = []

    def store(
        self, stitcher: Stitcher, span: tuple[float, float], files: Mapping[str, ScannedFile]
    ) -> None:
        """Log what was found, and count a stretch of the recording's seconds as watched."""
        if utc(stitcher.zero_at(inf) + stitcher.end_s) > now() + CLOCK_SLACK:
            raise MediaError("was not stored: with this start, it ends in the future")
        found, stitcher.unstored = stitcher.unstored, Unstored()
        if error_s := start_error_s(self._store, found.airings, [*stitcher.watched(*span)]):
            way = "earlier" if error_s > 0 else "later"
            raise MediaError(
                f"was not stored: the log has its airings {abs(error_s):.0f} s {way}. "
                "Correct its start, or reject those entries if they are the wrong ones"
            )
        # What was on air when a daemon was killed joins the log only when it starts again.
        checkpoint = Coverage(self._store).checkpoint(self._feed)
        self._log(found.airings, checkpoint.on_air if checkpoint else (), found.breaks)
        edges = Edges(self._store)
        self._log(list(across_joins(edges, self._catalogue, self._feed, found.head, found.tail)))
        self._file_proof(found.proof, stitcher.settled_s)
        if self.history:
            self.history.store()
        watched = [(utc(first), utc(last)) for first, last in stitcher.watched(*span)]
        sought = self._catalogue.sought(radio=stitcher.radio)
        with self._store.redis.pipeline() as transaction:
            write_scan(transaction, self._feed, watched, sought)
            self.scanned.write(transaction, files)
            transaction.execute()
        self._proof.sender.send()

    def close(self) -> None:
        self._proof.sender.send(is_last=True)

    def _log(
        self,
        reports: Sequence[AiringRecord],
        on_air: Sequence[AiringRecord] = (),
        breaks: Sequence[BreakRecord] = (),
    ) -> None:
        added, corrected = store_airings(self._store, reports, self._route, on_air, breaks=breaks)
        self.added, self.corrected = self.added + added, self.corrected + corrected

    def _file_proof(
        self, jobs: list[tuple[ProofJob, AiringRecord | None]], settled_s: float
    ) -> None:
        """An entry that was found in another way keeps the proof that it has."""
        jobs = self._unfiled + jobs
        reports = [record for _, record in jobs if record]
        entries, self._unfiled = entries_for(self._store, reports, self._route), []
        for job, record in jobs:
            if record and record.id not in entries and record.start_s >= settled_s:
                self._unfiled.append((job, record))  # its airing is still held back
            elif record and (entry := entries.get(record.id)):
                folder = self._proof.clips if job.clip else self._proof.pictures
                is_own = (entry.timeline, entry.start_s) == (record.timeline, record.start_s)
                is_wanted = is_own or not _has(folder, entry.id)
                self._proof.file(job, entry.id if is_wanted else None)
            else:
                self._proof.file(job, None)


def _has(folder: ProofFolder, id: str) -> bool:
    """In doubt, an airing had better get new proof than have none."""
    try:
        return folder.has(id)
    except BucketError:
        return False
