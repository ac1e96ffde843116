"""Stores a daemon's segments, expires old ones, and follows those of other daemons."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.history.segments import Segment
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.archiving import HistoryLimits
from rerunwatch.daemon.history.backlog import HistoryThread
from rerunwatch.daemon.history.dense_limit import DenseLimit
from rerunwatch.daemon.history.keeper import ArchiveKeeper
from rerunwatch.daemon.history.loader import HistoryLoader, key_of
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.cache import Cache
from rerunwatch.daemon.store.fetching import Fetcher
from rerunwatch.daemon.store.history import PAGE, HistoryPage, HistoryStore, segment_bytes
from rerunwatch.daemon.store.outages import suppress_outage

log = logging.getLogger(__name__)

MAX_UNSTORED = 5_000  # segments: 40 feed-hours, and about 60 MB
_CACHE_BYTES = 64e6
_POLL_S = 1.0
_CATCH_UP_S = 10.0  # at a stop


class HistoryWriter:
    """Nothing here can hold an airing up: history that Redis will not take is dropped."""

    def __init__(
        self,
        store: HistoryStore,
        settings: Callable[[], Settings],
        recorder: Recorder,
        metrics: Metrics,
    ) -> None:
        self.thread, self.fetcher = HistoryThread(), Fetcher(store.part)
        self.loader = HistoryLoader(Cache(self.fetcher, _CACHE_BYTES))
        self.dense_limit = DenseLimit()
        self.archive: ArchiveKeeper | None = None
        if store.archive:
            self.archive = ArchiveKeeper(store.store, settings, self.loader, self.thread, metrics)
        self.needed = False  # a daemon none of whose feeds keep history only expires it
        self.recordings: set[str] = set()  # the feeds whose recordings are being read
        self.set_back: set[str] = set()  # the feeds whose newest dates have been used before
        self.loaded = asyncio.Event()
        self._store, self._settings = store, settings
        self._recorder, self._metrics = recorder, metrics
        self._unstored: deque[Segment] = deque()
        self._redated: dict[str, Segment] = {}  # whose new dates are not stored yet
        self._cursor = "-"
        metrics.cache.labels("history").set_function(lambda: self.loader.cache.bytes)
        metrics.history_pieces.set_function(lambda: self.loader.history.pieces)
        metrics.history_loaded.set_function(self.loaded.is_set)

    def keep(self, segments: Iterable[Segment]) -> None:
        """On the history's thread: these have just been sealed."""
        for segment in segments:
            self.loader.sealed(segment)
            if len(self._unstored) < MAX_UNSTORED:
                self._unstored.append(segment)
            else:
                self._drop([segment])

    def redate(self, dates: Iterable[tuple[str, Epochs, float]]) -> None:
        """On the history's thread: these reels of this daemon's have these dates from a time on."""
        for name, epochs, since_s in dates:
            if reel := self.loader.history.get(name):
                moved, old = reel.redate(epochs, since_s)
                self.loader.redated(name, moved, old)
                self._redated |= {key_of(segment): segment for segment in moved}

    def forget(self, feed: str) -> None:
        """Another daemon has taken the feed over, and may have recorded the same pictures."""
        self.thread.do(lambda: self._drop([s for s in self._unstored if s.feed == feed]))

    def tasks(self) -> Iterator[Coroutine[Any, Any, None]]:
        yield self.run()
        if self.archive:
            yield self.archive.keep_filling()
            yield self.archive.keep_asking(self.loaded)

    async def run(self) -> None:
        while True:
            more = False
            with suppress_outage():
                more = await self._write()
                self.fetcher.reachable = True
                if self.needed:
                    more |= await self._follow()
            if not more:
                await asyncio.sleep(_POLL_S)

    async def close(self) -> None:
        _, stuck = await asyncio.wait([self.thread.do(lambda: None)], timeout=_CATCH_UP_S)
        if stuck:
            log.warning("The history is too far behind, so the last of it is not stored")
            self.thread.give_up()
        with suppress_outage():
            while not stuck and await self._write():
                pass
            if self.needed:
                await asyncio.to_thread(self._store.withdraw_offer)

    async def _write(self) -> bool:
        """Make room first, so that history is never what fills Redis. Returns whether more wait."""
        store, metrics = self._store, self._metrics
        budget, age_s = await asyncio.to_thread(HistoryLimits.of, store.store, self._settings())
        segments = []
        if self._unstored and self._recorder.may_publish():
            segments = await self.thread.do(lambda: list(islice(self._unstored, PAGE)))
        fitting, size = deque(segments), sum(segment_bytes(each.parts) for each in segments)
        room = await asyncio.to_thread(store.room, budget) if size > budget else budget
        while size > room:
            size -= segment_bytes(fitting.popleft().parts)
        kept = await asyncio.to_thread(store.trim, budget, age_s, size)
        metrics.archive_lost.inc(kept.lost_bytes)
        metrics.history_bytes.set(kept.bytes + size)
        metrics.history_budget.set(budget)
        metrics.history_retention.set(kept.age_s)
        if not segments:
            await self._write_dates()
            return False
        numbers = await asyncio.to_thread(store.add, {key_of(s): s.parts for s in fitting})

        def note() -> None:
            for segment, number in zip(fitting, numbers, strict=True):
                self.loader.stored(segment, number)
            self._dequeue(fitting)
            self._drop(segments[: len(segments) - len(fitting)])

        await self.thread.do(note)
        await self._write_dates()
        return len(segments) == PAGE

    async def _write_dates(self) -> None:
        """A segment's new dates follow it in the log."""

        def outlines() -> dict[str, bytes]:
            waiting = set(self._unstored)
            return {key: s.outline() for key, s in self._redated.items() if s not in waiting}

        def note() -> None:
            self._redated = {k: s for k, s in self._redated.items() if due.get(k) != s.outline()}

        if self._redated and (due := await self.thread.do(outlines)):
            await asyncio.to_thread(self._store.redate, due)
            await self.thread.do(note)

    async def _follow(self) -> bool:
        await asyncio.to_thread(self._store.offer_to_search)
        page = await asyncio.to_thread(self._store.read, self._cursor)
        expiring = await self.thread.do(partial(self._apply, page))
        self._cursor = page.cursor
        if not page.more and not self.loaded.is_set():
            self.loaded.set()
            log.debug("The history is loaded: %d segments", len(self.loader))
        return page.more or expiring

    def _apply(self, page: HistoryPage) -> bool:
        expiring = self.loader.apply(page)
        self.loader.history.settle()
        return expiring

    def _dequeue(self, segments: Iterable[Segment]) -> None:
        done = set(segments)
        self._unstored = deque(each for each in self._unstored if each not in done)

    def _drop(self, segments: list[Segment]) -> None:
        self._dequeue(segments)
        for segment in segments:
            self.loader.drop(key_of(segment))
            self._metrics.history_dropped.inc(segment.end_s - segment.start_s)
