"""Keeps the stored list of repeats current, and announces those that may be new spots."""

import asyncio
import logging
import time
from collections.abc import Callable

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.listing import list_repeats
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.store.repeats import ItemList, RepeatRecord
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.worker.link import WorkerError
from rerunwatch.daemon.worker.process import start_worker

log = logging.getLogger(__name__)

_TICK_S = 2.0
_REST_S, _REST_TIMES = 15.0, 20  # it rests for at least so long, and so many times its work
_CLAIM_S = 400  # longer than a worker may take


class RepeatKeeper:
    def __init__(self, store: Store, settings: Callable[[], Settings], recorder: Recorder) -> None:
        self._store, self._settings, self._recorder = store, settings, recorder
        self._list = ItemList(store)
        self._listed: object = None  # the state of the log when the list was last made

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            began = time.monotonic()
            with suppress_outage():
                if await self.tick():
                    await asyncio.sleep(max(_REST_S, _REST_TIMES * (time.monotonic() - began)))

    async def tick(self) -> bool:
        """Whether there was work."""
        recorder, state = self._recorder, await asyncio.to_thread(self._state)
        if state in (None, self._listed) or not recorder.up:
            return False
        if not await asyncio.to_thread(self._list.claim, recorder.daemon, _CLAIM_S):
            return False
        try:
            for record in await self._update():
                recorder.announce("repeat", "found", record)
            self._listed = state
        except WorkerError as error:
            log.error("The list of repeats stays as it was: %s", error)
        await asyncio.shield(recorder.write())
        if recorder.up:  # or the next daemon would not find what this one has announced
            await asyncio.to_thread(self._list.release, recorder.daemon)
        return True

    def _state(self) -> object:
        """It changes whenever the list may have. None while there is nothing to list."""
        reruns = HistoryStore(self._store).rerun_state()
        if not (reruns[0] or len(self._list)):
            return None
        return reruns, References(self._store).revision(), Airings(self._store).count_before(now())

    async def _update(self) -> list[RepeatRecord]:
        """In a worker, as grouping a week of reruns would hold the matching up."""
        async with start_worker(list_repeats, self._settings()) as worker:
            while (news := await worker.receive()) is None:
                pass
        return list(news)
