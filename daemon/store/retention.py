"""Deleting the old part of the log."""

from datetime import datetime

from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.kinds import TABLES


def prune(store: Store, before: datetime) -> int:
    """Delete the airings that started earlier, and count them. Safe beside a running daemon.

    That time stops counting as watched first, or reports would say that nothing aired in it.
    """
    coverage = Coverage(store)
    coverage.prune_searches(before)
    count = Airings(store).prune(before)
    coverage.prune_live(before)
    for table in TABLES.values():
        table.prune(store, before)
    return count
