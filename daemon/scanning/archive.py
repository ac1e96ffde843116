"""What a scan does with the archive. Unlike a daemon, it waits for each answer."""

import time

from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.spans import Span
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.archiving import HistoryLimits, archive_oldest
from rerunwatch.daemon.history.leaving import Leaving
from rerunwatch.daemon.history.loader import HistoryLoader
from rerunwatch.daemon.history.recall import Recall
from rerunwatch.daemon.store.connection import Store

_REST_S = 60.0  # after a failure, as each try may take many seconds


class ScanArchive:
    def __init__(self, store: Store, settings: Settings, loader: HistoryLoader) -> None:
        assert store.archive
        self._store, self._settings, self._archive = store, settings, store.archive()
        self._recall = Recall(store.archive, loader)
        self._ask_from = self._fill_from = 0.0

    def spans(self, feed: str) -> list[Span]:
        """What it has of a feed."""
        with self._archive.database.optional("What is archived already may be stored again"):
            return self._archive.spans(feed=feed).get(feed, [])
        return []

    def ask(self, finder: RerunFinder, is_last: bool) -> None:
        """Before each of the finder's steps."""
        recall = self._recall
        recall.add(finder)
        asking = recall.gather()
        if time.monotonic() > self._ask_from:
            self._ask_from = time.monotonic() + _REST_S
            with self._archive.database.optional("Reruns of older history may be missed"):
                recall.apply(recall.ask(asking))
                self._ask_from = 0.0
        if is_last:
            recall.remove(finder)

    def fill(self, budget_bytes: int) -> None:
        limits = HistoryLimits(budget_bytes)
        while time.monotonic() > self._fill_from and limits.are_near(Leaving(self._store).state()):
            self._fill_from = time.monotonic() + _REST_S
            with self._archive.database.optional("The oldest history waits in Redis"):
                archive_oldest(self._store, self._settings, limits)
                self._recall.forget_empty()
                self._fill_from = 0.0
