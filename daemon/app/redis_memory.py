"""Says how full Redis is, and warns before it has to refuse airings."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Mapping
from typing import Any

import redis

from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.outages import suppress_outage

log = logging.getLogger(__name__)

NEARLY_FULL = 0.85  # history gives way at 0.75, so only what is kept for good gets this far
# Of its machine's memory, where Redis has no limit: its size can double while it saves.
_MACHINE_SHARE = 0.5
_EVERY_S, _REMIND_S = 10.0, 3600.0


class RedisMemory:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.warnings: list[str] = []  # the page holds this list
        self._store, self._metrics = store, metrics
        self._warned_at = -math.inf
        for gauge in metrics.redis_memory, metrics.redis_memory_limit:
            gauge.set(math.nan)

    async def run(self) -> None:
        while True:
            # Its access list may forbid asking.
            with suppress_outage(), contextlib.suppress(redis.exceptions.NoPermissionError):
                self.note(await asyncio.to_thread(self._store.redis.info, "memory"))
            await asyncio.sleep(_EVERY_S)

    def note(self, info: Mapping[str, Any]) -> None:
        """A hosted Redis may tell neither its own limit nor its machine's."""
        used, own_limit = info["used_memory"], info.get("maxmemory")
        limit = own_limit or _MACHINE_SHARE * info.get("total_system_memory", 0) or math.nan
        self._metrics.redis_memory.set(used)
        self._metrics.redis_memory_limit.set(limit)
        self.warnings[:] = ["Redis is nearly full"] if used > NEARLY_FULL * limit else []
        if self.warnings and time.monotonic() - self._warned_at > _REMIND_S:
            self._warned_at = time.monotonic()
            log.warning(
                "Redis is nearly full: it uses %.0f MB, and %s is %.0f MB. Give it more, or lower "
                "history_mb or airings_days",
                used / 1e6,
                "its `maxmemory`" if own_limit else "half of its machine's memory",
                limit / 1e6,
            )
