"""Keeps the stored list of repeats current, and announces those that may be new spots.

Grouping reads every rerun. So it is done promptly only if someone may hear of the result: a new
rerun may be a new spot, the library has changed, or the list is being read. Otherwise it is rare.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from rerunwatch.core.history.repeats import Showing
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.listing import Grouped, RepeatedTimes, list_repeats
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.store.repeats import ItemList
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.worker.link import WorkerError
from rerunwatch.daemon.worker.process import start_worker

log = logging.getLogger(__name__)

_TICK_S = 4.0
_REST_S, _REST_TIMES = 15.0, 20  # it rests for at least so long, and so many times its work
_RARE_TIMES = 500  # its processor time, between two groupings that nobody waits for
_CLAIM_S = 400  # longer than a worker may take


class _State(NamedTuple):
    """It changes whenever the list may have."""

    library: object
    log: object


class RepeatKeeper:
    def __init__(self, store: Store, settings: Callable[[], Settings], recorder: Recorder) -> None:
        self._store, self._settings, self._recorder = store, settings, recorder
        self._list, self._history = ItemList(store), HistoryStore(store)
        self._listed: _State | None = None  # when the list was last made
        self._times, self._cursor = RepeatedTimes(), "-"  # and how far they follow the log
        self._due = 0.0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            began = time.monotonic()
            with suppress_outage():
                if await self.tick():
                    await asyncio.sleep(max(_REST_S, _REST_TIMES * (time.monotonic() - began)))

    async def tick(self) -> bool:
        """Whether there was work."""
        recorder = self._recorder
        if not (recorder.up and (state := await asyncio.to_thread(self._state_to_list))):
            return False
        if not await asyncio.to_thread(self._list.claim, recorder.daemon, _CLAIM_S):
            return False
        try:
            cursor = await asyncio.to_thread(self._history.end)
            news, self._times, cpu_s = await self._update()
            for record in news:
                recorder.announce("repeat", "found", record)
            self._listed, self._cursor = state, cursor
            self._due = time.monotonic() + _RARE_TIMES * cpu_s
        except WorkerError as error:
            log.error("The list of repeats stays as it was: %s", error)
        await asyncio.shield(recorder.write())
        if recorder.up:  # or the next daemon would not find what this one has announced
            await asyncio.to_thread(self._list.release, recorder.daemon)
        return True

    def _state_to_list(self) -> _State | None:
        """None unless the list is to be made now."""
        reruns, references = self._history.rerun_state(), References(self._store)
        if not (reruns[0] or len(self._list)):
            return None
        library = references.revision(), bool(references.unsearched())
        state = _State(library, (reruns, Airings(self._store).count_before(now())))
        if not self._listed or library != self._listed.library:
            return state
        if state == self._listed:
            return None
        while time.monotonic() < self._due and (read := self._history.reruns_after(self._cursor)):
            new, self._cursor = read
            if any(self._times.note(Showing(*e.showing), Showing(*e.source)) for e in new):
                self._due = 0.0
        return state if time.monotonic() >= self._due or self._list.is_being_read() else None

    async def _update(self) -> Grouped:
        """In a worker, as grouping a week of reruns would hold the matching up."""
        archived = await asyncio.to_thread(self._history.archived_reruns)
        async with start_worker(list_repeats, self._settings(), archived) as worker:
            while (grouped := await worker.receive()) is None:
                pass
        return Grouped(*grouped)
