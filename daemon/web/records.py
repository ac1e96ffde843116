"""Lists of reruns, blind spells, bookings and changes."""

from heapq import merge

from rerunwatch.daemon.records import BlindSpell, BookingRecord, ChangeRecord, RerunRecord
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.kinds import BOOKINGS, CHANGES
from rerunwatch.daemon.times.moments import Days
from rerunwatch.daemon.web.paging import Listing, Query


class RecordLists:
    def __init__(self, store: Store, days: Days) -> None:
        self._store, self._days = store, days

    def reruns(self, query: Query) -> Listing[RerunRecord]:
        """Reruns, newest first."""
        found = HistoryStore(self._store).newest_reruns(*query.unread(self._days))
        return query.newest_first(found, lambda rerun: query.feed in (None, rerun.feed))

    def blind_spells(self, query: Query) -> Listing[BlindSpell]:
        """The blind spells that reach into a period, newest first."""
        coverage, period = Coverage(self._store), query.unread(self._days)
        lanes = [
            coverage.newest_spells(checkpoint, *period)
            for feed, checkpoint in coverage.checkpoints().items()
            if query.feed in (None, feed)
        ]
        spells = merge(*lanes, key=lambda spell: (spell.start, spell.id), reverse=True)
        return query.newest_first((spell.start.timestamp(), spell) for spell in spells)

    def bookings(self, query: Query) -> Listing[BookingRecord]:
        """The verdicts that `watch --schedule` has published, the latest booking first."""
        found = BOOKINGS.filed(self._store, *query.unread(self._days), True, feed=query.feed)
        return query.newest_first(found, lambda b: not query.problems or b.verdict != "aired")

    def changes(self, query: Query) -> Listing[ChangeRecord]:
        """Who changed what through this JSON, newest first."""
        return query.newest_first(CHANGES.filed(self._store, *query.unread(self._days), True))
