"""The unnamed repeats. Finding them takes long, so a worker does it and the answer is kept."""

import asyncio
import time
from typing import Any

import msgspec

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.repeats import find_items
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.worker.link import Link
from rerunwatch.daemon.worker.process import start_worker

_PATIENCE_S = 300.0
_FRESH_S, _REST = 20.0, 10  # the worker rests for ten times as long as it worked


def _find(link: Link, settings: Settings) -> list[dict[str, Any]]:
    link.allow(_PATIENCE_S)
    with open_store(settings) as store:
        found = [msgspec.structs.asdict(i.record) | {"picture": i.place} for i in find_items(store)]
    return [{key: value for key, value in item.items() if key != "showings"} for item in found]


class Repeats:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._items: list[dict[str, Any]] = []
        self._stale_at = 0.0
        self._finding = asyncio.Lock()

    async def items(self) -> list[dict[str, Any]]:
        async with self._finding:
            if (began := time.monotonic()) >= self._stale_at:
                async with start_worker(_find, self._settings) as worker:
                    while (found := await worker.receive()) is None:
                        pass
                self._items, ended = found, time.monotonic()
                self._stale_at = ended + max(_FRESH_S, _REST * (ended - began))
        return self._items
