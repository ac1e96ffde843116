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
_CHANGES_KEPT = 64  # far more than come between two batches of a feed
Result = TypeVar("Result")


class Held(NamedTuple):
    """The references that are being looked for."""

    name: str = EMPTY
    ids: frozenset[str] = frozenset()
    # The newest first: the library's name before each, and the ids that came or went.
    changes: tuple[tuple[str, frozenset[str]], ...] = ()

    def now(self, sought: list[str]) -> "Held":
        if (ids := frozenset(sought)) == self.ids:
            return self
        changes = (self.name, ids ^ self.ids), *self.changes[: _CHANGES_KEPT - 1]
        return Held(library_name(sought), ids, changes)  # the list is far quicker to sort

    def changed_since(self, name: str) -> frozenset[str]:
        """The ids that have come or gone since the library had this name."""
        changed = frozenset[str]()
        for before, ids in self.changes:
            changed = changed | ids if changed else ids
            if before == name:
                break
        return changed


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
                if not self._loading:
                    await self._store_held()  # a feed may have been watched for it, however briefly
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
            await self._store_held()  # each time, in case Redis has lost it

    async def _store_held(self) -> None:
        for libraries, held in zip(self._libraries, (self.held, self.held_on_radio), strict=True):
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
