"""Keeps the store small: packs old airings, and expires what the settings no longer keep."""

import asyncio
import logging
from collections.abc import Callable
from datetime import timedelta

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.store.retention import prune
from rerunwatch.daemon.times.moments import now

log = logging.getLogger(__name__)

_EVERY_S, _RETRY_S = 3600, 5


async def pack_old_airings(store: Store) -> None:
    """A page at a time, so that stopping waits for no more than one."""
    while True:
        with suppress_outage():
            pages = Airings(store).upgrade()
            while await asyncio.to_thread(next, pages, False):
                pass
            return
        await asyncio.sleep(_RETRY_S)


async def prune_hourly(settings: Callable[[], Settings], store: Store) -> None:
    while True:
        if days := settings().airings_days:
            with suppress_outage():
                if count := await asyncio.to_thread(prune, store, now() - timedelta(days=days)):
                    log.info("Deleted the airings older than %g days: %d", days, count)
        with suppress_outage():
            before = now() - timedelta(days=settings().replaced_days)
            for each in await asyncio.to_thread(References(store).expire, before):
                log.info("Reference %s: the replaced version %d has expired", each.id, each.version)
        await asyncio.sleep(_EVERY_S)
