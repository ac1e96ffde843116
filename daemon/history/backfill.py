"""Looks back for each reference that arrives, a step at a time between the feeds' batches."""

import asyncio
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from rerunwatch.core.errors import FormatError
from rerunwatch.daemon.history.looking_back import findable, history_spans, past_airings, store_past
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References

log = logging.getLogger(__name__)

_POLL_S, _AGAIN_S = 0.1, 5.0
_TRIES = 8  # then it is left to the next `add`, or the next start


@dataclass
class _Job:
    version: int
    due: float = 0.0
    tries: int = 0


class Backfill:
    """Every daemon looks, since each alone has the last seconds of its own feeds."""

    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        matching: Matching,
        history_writer: HistoryWriter,
        metrics: Metrics,
    ) -> None:
        self._store, self._references, self._recorder = store, References(store), recorder
        self._matching, self._history_writer, self._metrics = matching, history_writer, metrics
        self._jobs: dict[str, _Job] = {}

    async def run(self) -> None:
        matching, inherited = self._matching, None
        await self._history_writer.loaded.wait()
        while True:
            with suppress_outage():
                if inherited is None:
                    inherited = await asyncio.to_thread(self._references.unsearched)
                    await matching.sync()
                    matching.arrived = inherited | matching.arrived
                await self._work()
            await asyncio.sleep(_POLL_S)

    async def _work(self) -> None:
        matching = self._matching
        if matching.arrived:
            self._jobs |= {id: _Job(version) for id, version in matching.arrived.items()}
            matching.arrived = {}
        if self._jobs and not self._history_writer.mirror.history.pieces:
            reels = await matching.do(lambda: list(self._history_writer.mirror.history))
            if not reels:
                await self._done(list(self._jobs))
        due = {id: job for id, job in self._jobs.items() if job.due <= time.monotonic()}
        if not due or not self._recorder.up:
            return
        spans = await matching.do(partial(history_spans, self._history_writer.mirror.history))
        done = []
        for id, job in due.items():
            job.due = time.monotonic() + _AGAIN_S
            if await self._search(id):
                done.append(id)
            elif (tries := job.tries + (not self._history_writer.recordings)) < _TRIES:
                job.tries = tries
            else:
                log.warning("Some past airings of %s may be missing until the next start", id)
                del self._jobs[id]
        found = await matching.do(partial(findable, matching.catalogue, done))
        await asyncio.to_thread(Coverage(self._store).looked_back, found, spans)
        await self._done(done)

    async def _done(self, ids: list[str]) -> None:
        versions = {id: self._jobs[id].version for id in ids}
        await asyncio.to_thread(self._references.searched, versions)
        for id in ids:
            del self._jobs[id]

    async def _search(self, id: str) -> bool:
        """Returns whether nothing is left to find."""
        mirror, catalogue = self._history_writer.mirror, self._matching.catalogue
        unreached = mirror.cache.unreached + catalogue.cache.unreached
        steps: Iterator[list[AiringRecord]] = past_airings(mirror.history, catalogue, id)
        found: list[AiringRecord] = []
        reading = set(self._history_writer.recordings)
        try:
            while (step := await self._matching.do(partial(_next, steps))) is not None:
                found += step
        except FormatError as error:
            log.error("Looking back for %s failed: %s", id, error)
            return False
        if mirror.cache.unreached + catalogue.cache.unreached != unreached:
            return False  # with parts missing, a whole airing may have looked like a partial one
        # No checkpoint says how far a recording has been matched.
        reading |= self._history_writer.recordings
        sure = [airing for airing in found if airing.feed not in reading]
        await self._recorder.write()
        library = catalogue.described
        stored, decided = await asyncio.to_thread(store_past, self._store, sure, library)
        self._metrics.found_later.inc(stored)
        if stored:
            log.info("Past airings of %s found in the history: %d", id, stored)
        return decided and len(sure) == len(found)


def _next(steps: Iterator[list[AiringRecord]]) -> list[AiringRecord] | None:
    return next(steps, None)
