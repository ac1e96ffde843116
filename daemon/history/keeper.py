"""A daemon's two tasks for its archive: filling it, and asking it about the feeds."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from math import inf

from rerunwatch.daemon.archive.entries import ArchiveError
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.archiving import HistoryLimits, archive_in_worker
from rerunwatch.daemon.history.backlog import HistoryThread
from rerunwatch.daemon.history.leaving import Leaving
from rerunwatch.daemon.history.loader import HistoryLoader
from rerunwatch.daemon.history.recall import Recall
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import ARCHIVING
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.worker.link import WorkerError
from rerunwatch.daemon.worker.process import start_worker

log = logging.getLogger(__name__)

ASK_EVERY_S = 2.0  # all feeds ask together, since a call costs far more than a question
_TICK_S = 2.0
_RETRY_S, _MAX_RETRY_S = 5.0, 60.0  # after a failed write; it doubles
_CORRECT_EVERY_S, _EXPIRE_EVERY_S = 60.0, 3600.0
_QUIET_S = 60.0  # between two reports of a problem


class ArchiveKeeper:
    """Neither task is ever waited for by a live feed."""

    def __init__(
        self,
        store: Store,
        settings: Callable[[], Settings],
        loader: HistoryLoader,
        thread: HistoryThread,
        metrics: Metrics,
    ) -> None:
        assert store.archive
        self.recall = Recall(store.archive, loader)
        self._store, self._settings, self._thread = store, settings, thread
        self._asking = asyncio.Lock()
        self._read_problem = self._write_problem = ""
        self._reported, self._quiet_until = False, 0.0
        self._cursor, self._written_at = "", -inf
        metrics.archive_failing.set_function(lambda: bool(self._problem))
        metrics.archive_recalled.set_function(self.recall.__len__)

    @property
    def is_readable(self) -> bool:
        return not self._read_problem

    @property
    def _problem(self) -> str:
        return self._write_problem or self._read_problem

    async def ask(self) -> None:
        """Fetch what the feeds' newest batches may be reruns of."""
        async with self._asking:
            asking = await self._thread.do(self.recall.gather)
            try:
                recalled = await asyncio.to_thread(self.recall.ask, asking)
            except ArchiveError as error:
                self._read_problem = str(error)
            else:
                self._read_problem = ""
                if recalled.used:
                    await self._thread.do(lambda: self.recall.apply(recalled))
        self._report()

    async def has_reel(self, name: str) -> bool:
        """False while it cannot be asked."""
        archive = await asyncio.to_thread(self.recall.archive)
        with archive.database.optional("A recording may be taken for new"):
            return await asyncio.to_thread(archive.has_reel, name)
        return False

    async def has_radio(self) -> bool:
        """False while it cannot be asked, when nothing is looked for in it either."""
        archive = await asyncio.to_thread(self.recall.archive)
        archive.database.refresh()
        with contextlib.suppress(ArchiveError):
            return await asyncio.to_thread(archive.has_radio)
        return False

    async def keep_asking(self, loaded: asyncio.Event) -> None:
        await loaded.wait()
        while True:
            await self.ask()
            await asyncio.sleep(ASK_EVERY_S)

    async def keep_filling(self) -> None:
        retry_s = _RETRY_S
        while True:
            with suppress_outage():
                if await self._is_due():
                    self._write_problem = await self._write()
                    self._written_at = time.monotonic()
            self._report()
            await asyncio.sleep(retry_s if self._write_problem else _TICK_S)
            retry_s = min(2 * retry_s, _MAX_RETRY_S) if self._write_problem else _RETRY_S

    async def _is_due(self) -> bool:
        store, settings = self._store, self._settings()
        state, limits, is_busy = await asyncio.to_thread(
            lambda: (
                Leaving(store).state(),
                HistoryLimits.of(store, settings),
                store.redis.exists(ARCHIVING),
            )
        )
        if state.cursor != self._cursor:
            self._cursor = state.cursor
            await self._see_more()
        idle_s = time.monotonic() - self._written_at
        has_chores = (state.corrections and idle_s > _CORRECT_EVERY_S) or (
            settings.archive_days and idle_s > _EXPIRE_EVERY_S
        )
        return not is_busy and bool(limits.are_near(state) or has_chores or self._write_problem)

    async def _see_more(self) -> None:
        await asyncio.to_thread(lambda: self.recall.archive().database.refresh())
        async with self._asking:
            await self._thread.do(self.recall.forget_empty)

    async def _write(self) -> str:
        try:
            async with start_worker(archive_in_worker, self._settings()) as worker:
                while (problem := await worker.receive()) is None:
                    pass
        except WorkerError as error:
            return f"archiving stopped: {error}"
        return str(problem)

    def _report(self) -> None:
        if self._reported and not self._problem:
            self._reported = False
            log.info("The archive works again")
        elif self._problem and not self._reported and time.monotonic() > self._quiet_until:
            self._reported, self._quiet_until = True, time.monotonic() + _QUIET_S
            log.error("Old history waits in Redis, and old reruns may be missed: %s", self._problem)
