"""Looks back for each reference that arrives, a step at a time between the feeds' batches."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import redis

from rerunwatch.daemon.looking_back import longest_s, past_airings, store_past
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.watch.context import Context

log = logging.getLogger(__name__)

_POLL_S, _AGAIN_S = 0.1, 5.0
_TRIES = 8  # then it is left to the next `add`, or the next start


@dataclass
class _Job:
    version: int
    due: float = 0.0
    tries: int = 0


class Hindsight:
    """Every daemon looks, since each alone has the last seconds of its own feeds."""

    def __init__(self, context: Context, store: Store) -> None:
        self._context, self._store, self._references = context, store, References(store)
        self._jobs: dict[str, _Job] = {}
        self._longest_s = 0.0

    async def run(self) -> None:
        matching, inherited = self._context.matching, None
        await self._context.archivist.loaded.wait()
        while True:
            with contextlib.suppress(redis.RedisError):  # the recorder reports the outage
                if inherited is None:
                    inherited = await asyncio.to_thread(self._references.unsearched)
                    await matching.sync()
                    matching.arrived = inherited | matching.arrived
                await self._work()
            await asyncio.sleep(_POLL_S)

    async def _work(self) -> None:
        matching = self._context.matching
        if matching.arrived:
            self._jobs |= {id: _Job(version) for id, version in matching.arrived.items()}
            matching.arrived = {}
            self._longest_s = await matching.do(partial(longest_s, matching.catalogue))
        if self._jobs and not self._context.archivist.mirror.history.pieces:
            reels = await matching.do(lambda: list(self._context.archivist.mirror.history))
            if not reels:
                await self._done(list(self._jobs))
        for id, job in list(self._jobs.items()):
            if job.due > time.monotonic() or not self._context.recorder.up:
                continue
            job.due = time.monotonic() + _AGAIN_S
            if await self._search(id):
                await self._done([id])
            elif (tries := job.tries + (not self._context.archivist.recordings)) < _TRIES:
                job.tries = tries
            else:
                log.warning("Some past airings of %s may be missing until the next start", id)
                del self._jobs[id]

    async def _done(self, ids: list[str]) -> None:
        versions = {id: self._jobs[id].version for id in ids}
        await asyncio.to_thread(self._references.searched, versions)
        for id in ids:
            del self._jobs[id]

    async def _search(self, id: str) -> bool:
        """Returns whether nothing is left to find."""
        context = self._context
        mirror, catalogue = context.archivist.mirror, context.matching.catalogue
        unreached = mirror.cache.unreached + catalogue.cache.unreached
        steps: Iterator[list[AiringRecord]] = past_airings(mirror.history, catalogue, id)
        found: list[AiringRecord] = []
        reading = set(context.archivist.recordings)
        try:
            while (step := await context.matching.do(partial(_next, steps))) is not None:
                found += step
        except Exception:
            log.exception("Looking back for %s failed", id)
            return False
        if mirror.cache.unreached + catalogue.cache.unreached != unreached:
            return False  # with parts missing, a whole airing may have looked like a partial one
        # No checkpoint says how far a recording has been matched.
        reading |= context.archivist.recordings
        sure = [airing for airing in found if airing.feed not in reading]
        await context.recorder.write()
        stored, decided = await asyncio.to_thread(store_past, self._store, sure, self._longest_s)
        context.metrics.found_later.inc(stored)
        if stored:
            log.info("Past airings of %s found in the history: %d", id, stored)
        return decided and len(sure) == len(found)


def _next(steps: Iterator[list[AiringRecord]]) -> list[AiringRecord] | None:
    return next(steps, None)
