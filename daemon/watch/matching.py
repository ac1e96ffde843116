"""The one thread that touches the library and the history, and the task that follows the first."""

import asyncio
import gc
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import msgspec
import redis

from rerunwatch.core.matching.matcher import Matcher
from rerunwatch.daemon.cache import Cache
from rerunwatch.daemon.catalogue import Catalogue, Change
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.watch.fetching import Fetcher
from rerunwatch.daemon.watch.metrics import Metrics

log = logging.getLogger(__name__)

_POLL_S = 0.4
Result = TypeVar("Result")


class Matching:
    """Work is done in the order asked, and a feed asks for one batch at a time, so none starves."""

    def __init__(self, references: References, metrics: Metrics, cache_bytes: float) -> None:
        self.fetcher = Fetcher(references.part)
        self.catalogue = Catalogue(references, Cache(self.fetcher, cache_bytes), cache_bytes)
        self.emptied = False  # a flushed Redis took every reference, so nothing can be found
        self.arrived: dict[str, int] = {}  # since the start, with their versions; for the taking
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "matching")
        self._identity: bytes | None = None
        self._syncing = asyncio.Lock()
        metrics.cache.labels("references").set_function(lambda: self.catalogue.cache.bytes)

    def new_matcher(self) -> Matcher:
        return Matcher(self.catalogue.library, on_lookup=self._metrics.lookup.time, skim=True)

    async def do(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def load(self) -> None:
        """The first `sync`. Searching a large library for garbage would halt matching each time."""
        gc.disable()
        try:
            await self.sync()
        finally:
            gc.freeze()
            gc.enable()
        self.arrived.clear()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            try:
                await self.sync()
            except redis.RedisError:
                pass  # matching goes on from memory, and the recorder reports the outage
            except msgspec.DecodeError as error:
                log.error("Redis holds a damaged reference record: %s", error)
                await asyncio.sleep(60)

    async def sync(self) -> None:
        async with self._syncing:
            library = self.catalogue.library
            had_references, changed = len(library) > 0, False
            pending = self.catalogue.changes()
            while (changes := await asyncio.to_thread(next, pending, None)) is not None:
                for problem in await self.do(partial(self.catalogue.apply, changes)):
                    log.error("%s", problem)
                self.arrived |= _new_versions(changes)
                changed = True
            self.fetcher.reachable = True
            identity = self.catalogue.store_identity
            replaced = identity != self._identity
            self.emptied = len(library) == 0 and (self.emptied or (replaced and had_references))
            self._identity = identity
            if changed:
                await self.do(self._settle)

    def _settle(self) -> None:
        library = self.catalogue.library
        library.index.settle()
        self._metrics.references.set(len(library))
        self._metrics.pieces.set(library.pieces)
        self._metrics.seconds.set(library.seconds)


def _new_versions(changes: list[Change]) -> dict[str, int]:
    added = (change[0] for change in changes if not isinstance(change, str) and change[1])
    return {reference.id: reference.version for reference in added}
