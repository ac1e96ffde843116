"""The one thread that touches the library, and the task that follows its changes."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec

from rerunwatch.daemon.library.catalogue import Catalogue, Change
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.cache import Cache
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.fetching import Fetcher
from rerunwatch.daemon.store.libraries import EMPTY, Libraries, library_name
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References

log = logging.getLogger(__name__)

_POLL_S = 0.4
Result = TypeVar("Result")


class Held(NamedTuple):
    """The references that are being looked for."""

    name: str = EMPTY
    ids: frozenset[str] = frozenset()
    changed: frozenset[str] = frozenset()  # those that have just come or gone

    def now(self, sought: list[str]) -> "Held":
        ids = frozenset(sought)  # the list is nearly in order, so it is far quicker to name
        return self if ids == self.ids else Held(library_name(sought), ids, ids ^ self.ids)


class Matching:
    """Work is done in the order asked, and a feed asks for one batch at a time, so none starves."""

    def __init__(self, store: Store, metrics: Metrics, cache_bytes: float) -> None:
        references = References(store)
        self._libraries = Libraries(store), Libraries(store)
        self.held = Held()  # only the matching thread changes it, along with the library
        self.held_on_radio = Held()
        self.fetcher = Fetcher(references.part)
        self.catalogue = Catalogue(references, Cache(self.fetcher, cache_bytes), cache_bytes)
        self.emptied = False  # a flushed Redis took every reference, so nothing can be found
        self.arrived: dict[str, int] = {}  # since the start, with their versions; for the taking
        self._metrics = metrics
        self._loading = False
        self._thread = ThreadPoolExecutor(1, "matching")
        self._identity: bytes | None = None
        self._syncing = asyncio.Lock()
        metrics.cache.labels("references").set_function(lambda: self.catalogue.cache.bytes)

    async def do(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def load(self) -> None:
        """The first `sync`."""
        self._loading = True
        await self.sync()
        self._loading = False
        self.arrived.clear()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            try:
                with suppress_outage():  # matching goes on from memory
                    await self.sync()
            except msgspec.DecodeError as error:
                log.error("Redis holds a damaged reference record: %s", error)
                await asyncio.sleep(60)

    async def sync(self) -> None:
        async with self._syncing:
            library = self.catalogue.library
            had_references, changed = len(library) > 0, False
            pending = self.catalogue.changes()
            while (changes := await asyncio.to_thread(next, pending, None)) is not None:
                for problem in await self.do(partial(self._apply, changes)):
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
            # Each time, in case Redis has lost it.
            for libraries, held in zip(
                self._libraries, (self.held, self.held_on_radio), strict=True
            ):
                await asyncio.to_thread(libraries.put, held.name, held.ids)

    def _apply(self, changes: list[Change]) -> list[str]:
        problems = self.catalogue.apply(changes)
        if changes and not self._loading:  # no feed is open yet
            self._note_held()
        return problems

    def _note_held(self) -> None:
        self.held = self.held.now(self.catalogue.sought())
        self.held_on_radio = self.held_on_radio.now(self.catalogue.sought(radio=True))

    def _settle(self) -> None:
        if self._loading:
            self._note_held()
        library = self.catalogue.library
        library.index.settle()
        self._metrics.references.set(len(library))
        self._metrics.pieces.set(library.pieces)
        self._metrics.seconds.set(library.seconds)


def _new_versions(changes: list[Change]) -> dict[str, int]:
    added = (change[0] for change in changes if not isinstance(change, str) and change[1])
    return {each.id: each.version for each in added if not each.replaced}
