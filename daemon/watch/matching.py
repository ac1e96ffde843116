"""The one thread that touches the library, and the task that keeps the library up to date."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec
import redis

from rerunwatch.core.matching.matcher import Matcher
from rerunwatch.daemon.catalogue import Catalogue
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.watch.metrics import Metrics

log = logging.getLogger(__name__)

_POLL_S = 0.4
Result = TypeVar("Result")


class Matching:
    """Work is done in the order asked, and a feed asks for one batch at a time, so none starves."""

    def __init__(self, references: References, metrics: Metrics) -> None:
        self.catalogue = Catalogue(references)
        self.emptied = False  # a flushed Redis took every reference, so nothing can be found
        self._references, self._metrics = references, metrics
        self._thread = ThreadPoolExecutor(1, "matching")
        self._identity: bytes | None = None
        self._syncing = asyncio.Lock()

    def new_matcher(self) -> Matcher:
        return Matcher(self.catalogue.library, on_lookup=self._metrics.lookup.time)

    async def do(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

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
            had_references = len(library) > 0
            changes = self.catalogue.changes()
            while (change := await asyncio.to_thread(next, changes, None)) is not None:
                try:
                    await self.do(lambda: self.catalogue.apply(change))
                except UserError as error:
                    log.error("%s", error)
            identity = self.catalogue.store_identity
            replaced = identity != self._identity
            self.emptied = len(library) == 0 and (self.emptied or (replaced and had_references))
            self._identity = identity
            self._metrics.references.set(len(library))
            self._metrics.pieces.set(library.pieces)
            self._metrics.seconds.set(library.seconds)
