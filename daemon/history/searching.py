"""A daemon's task of looking back for each new reference, until nothing is left to find."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Collection
from functools import partial
from operator import attrgetter

from rerunwatch.core.history.lookback import rivals
from rerunwatch.daemon.history.looking_back import Backfill
from rerunwatch.daemon.history.redating import redate_found
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.cache import Cache
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References

log = logging.getLogger(__name__)

_POLL_S, _AGAIN_S = 0.1, 5.0
_CACHE_BYTES = 64e6
_TRIES = 8  # then it is left to the next `add`, or the next start


class _HistoryLibrary:
    """References for the history's thread, which must leave the live library alone."""

    def __init__(self, matching: Matching, writer: HistoryWriter) -> None:
        self._matching, self._writer = matching, writer
        self._for_radio = self._empty()

    async def around(self, ids: Collection[str]) -> Catalogue:
        """These and their rivals. On radio, any reference may have the same music."""
        matching, do = self._matching, self._writer.thread.do
        if await self._has_radio():
            catalogue, pending = self._for_radio, self._for_radio.changes()
        else:
            versions: set[ReferenceRecord] = set()
            for id in ids:
                versions.update(await matching.do(partial(self._rivals, id)))
            catalogue = self._empty()
            pending = catalogue.read(sorted(versions, key=attrgetter("id", "version")), whole=False)
        while (changes := await asyncio.to_thread(next, pending, None)) is not None:
            await do(partial(catalogue.apply, changes))  # the live library has told its problems
        return catalogue

    async def _has_radio(self) -> bool:
        writer = self._writer
        if await writer.thread.do(lambda: any(reel.radio for reel in writer.loader.history)):
            return True
        return writer.archive is not None and await writer.archive.has_radio()

    def _rivals(self, id: str) -> list[ReferenceRecord]:
        live = self._matching.catalogue
        return [live.record(each.name, each.version) for each in rivals(live.library, id)]

    def _empty(self) -> Catalogue:
        references = self._matching.catalogue.references
        return Catalogue(references, Cache(self._writer.fetcher, _CACHE_BYTES), whole_bytes=0)


async def keep_looking_back(
    store: Store,
    recorder: Recorder,
    matching: Matching,
    writer: HistoryWriter,
    metrics: Metrics,
) -> None:
    """Every daemon looks, since each alone has the last seconds of its own feeds."""
    loader, do, library = writer.loader, writer.thread.do, _HistoryLibrary(matching, writer)

    async def search(versions: dict[str, int]) -> dict[str, int]:
        catalogue = await library.around(versions)
        return await Backfill(
            store,
            loader.history,
            catalogue,
            matching.catalogue,
            do,
            (loader.cache, catalogue.cache),
            writer.recordings,
            recorder.write,
            metrics.found_later.inc,
            writer.set_back,
            lambda: loader.redatings,
        ).search(versions)

    def is_archive_away() -> bool:
        return writer.archive is not None and not writer.archive.is_readable

    await writer.loaded.wait()
    waiting, tries, due = None, Counter[tuple[str, int]](), 0.0
    while True:
        with suppress_outage():
            if waiting is None:
                inherited = await asyncio.to_thread(References(store).unsearched)
                await matching.sync()
                waiting = inherited
            if loader.misdated and recorder.up and not writer.set_back:
                await recorder.write()  # live airings get their new dates first
                await redate_found(store, loader, do)
            is_due = time.monotonic() > due and not is_archive_away()
            if (matching.arrived or (waiting and is_due)) and recorder.up:
                waiting, matching.arrived = waiting | matching.arrived, {}
                due, done = time.monotonic() + _AGAIN_S, await search(waiting)
                left = waiting.items() - done.items()
                counts = not (writer.recordings or writer.set_back or is_archive_away())
                tries = Counter({each: tries[each] + counts for each in left})
                waiting = dict(each for each in left if tries[each] < _TRIES)
                for id in dict(left).keys() - waiting.keys():
                    log.warning("Some past airings of %s may be missing until the next start", id)
        await asyncio.sleep(_POLL_S)
