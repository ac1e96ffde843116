"""What was watched, on its way into a backup and out of one."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from rerunwatch.core.spans import Spans
from rerunwatch.daemon.backup.entries import FeedEntry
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
from rerunwatch.daemon.times.moments import span, utc


def export_watched(store: Store) -> list[FeedEntry]:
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
        feeds.append(FeedEntry(feed, checkpoint, searches, live, changes))
    return feeds


class WatchedImport:
    """A feed has one checkpoint. What only the other side saw live is kept as if recorded."""

    def __init__(self, store: Store) -> None:
        self._store, self._coverage = store, Coverage(store)
        self._live_before = {
            feed: live_spans(store, checkpoint, settled=True)
            for feed, checkpoint in self._coverage.checkpoints().items()
        }

    def add_feed(self, transaction: Any, theirs: FeedEntry) -> None:
        checkpoint = self._coverage.checkpoint(theirs.feed)
        if theirs.checkpoint and not checkpoint:
            write_checkpoint(transaction, checkpoint := theirs.checkpoint)
            for change in theirs.libraries:
                write_coverage(transaction, change)
        for search in self._searches(theirs, checkpoint):
            write_search(transaction, theirs.feed, search)

    def _searches(self, theirs: FeedEntry, checkpoint: Checkpoint | None) -> Iterator[Search]:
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
