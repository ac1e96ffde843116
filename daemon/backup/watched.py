"""What was watched, on its way into a backup and out of one."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rerunwatch.daemon.records import Checkpoint
from rerunwatch.daemon.reports.watched import known_feeds, library_spans, live_spans
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import (
    EVERY_REFERENCE,
    Coverage,
    LibraryChange,
    Search,
    recorded,
    spell_after,
    write_checkpoint,
    write_coverage,
    write_search,
)
from rerunwatch.daemon.store.libraries import Libraries, LibraryRecord, write_library
from rerunwatch.daemon.times.moments import utc
from rerunwatch.daemon.times.spans import Spans, span


class FeedCoverage(Struct, frozen=True):
    feed: str
    checkpoint: Checkpoint | None
    recorded: list[Search]
    watched: list[tuple[datetime, datetime]]  # live; format 1 has its recordings here too
    libraries: list[LibraryChange]


class WatchedExport(NamedTuple):
    libraries: list[LibraryRecord]
    feeds: list[FeedCoverage]


def export_watched(store: Store) -> WatchedExport:
    coverage, pruned = Coverage(store), Airings(store).pruned_before()
    feeds = []
    for feed in known_feeds(store):
        checkpoint = coverage.checkpoint(feed)
        live = [(utc(a), utc(b)) for a, b in live_spans(store, checkpoint, settled=True)]
        if checkpoint:
            first = checkpoint.first_watched
            first = first and max(first, pruned or first)
            checkpoint = replace(checkpoint, first_watched=first, blind=spell_after(checkpoint))
        searches, changes = coverage.searches(feed), coverage.library_changes(feed)
        feeds.append(FeedCoverage(feed, checkpoint, searches, live, changes))
    return WatchedExport(list(Libraries(store).all().values()), feeds)


class WatchedImport:
    """A feed has one checkpoint. What only the other side saw live is kept as if recorded."""

    def __init__(self, store: Store) -> None:
        self._store, self._coverage = store, Coverage(store)
        self._live_before = {
            feed: live_spans(store, checkpoint, settled=True)
            for feed, checkpoint in self._coverage.checkpoints().items()
        }

    def add_libraries(self, records: Iterable[LibraryRecord]) -> None:
        with self._store.redis.pipeline() as transaction:
            for record in records:
                write_library(transaction, record)
            transaction.execute()

    def add_feeds(self, feeds: Iterable[FeedCoverage]) -> None:
        for theirs in feeds:
            with self._store.redis.pipeline() as transaction:
                checkpoint = self._coverage.checkpoint(theirs.feed)
                if theirs.checkpoint and not checkpoint:
                    write_checkpoint(transaction, checkpoint := theirs.checkpoint)
                    for change in theirs.libraries:
                        write_coverage(transaction, change)
                for search in self._searches(theirs, checkpoint):
                    write_search(transaction, theirs.feed, search)
                transaction.execute()

    def _searches(self, theirs: FeedCoverage, checkpoint: Checkpoint | None) -> Iterator[Search]:
        live = live_spans(self._store, checkpoint, settled=False)
        ours = self._coverage.searches(theirs.feed)
        yield from set(theirs.recorded) - set(ours)
        lost = self._live_before.get(theirs.feed, Spans()) - live  # to the other side's spells
        yield from _as_searches(lost, self._coverage.library_changes(theirs.feed))
        covered = recorded(s for s in (*ours, *theirs.recorded) if s.library == EVERY_REFERENCE)
        gained = Spans(span(*each) for each in theirs.watched) - live - covered
        yield from _as_searches(gained, theirs.libraries)


def _as_searches(live: Spans, changes: Sequence[LibraryChange]) -> Iterator[Search]:
    for first, last, library in library_spans(changes):
        for start, end in live.within(first, last):
            yield Search(utc(start), utc(end), library)
