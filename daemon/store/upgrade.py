"""From format 1 to this release's, in place."""

import time
from collections.abc import Callable

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.store.connection import FORMAT, META, PREFIX, Store

# Each must be safe to run again, and beside itself: an upgrade may be interrupted, or begun twice.
STEPS: list[Callable[[Store], None]] = []

_LEASE = PREFIX + "lease:"
_LEASE_S = 3.0  # a killed daemon's has run out by then


def upgrade(store: Store) -> None:
    """The format is raised first, so that no earlier release reads a store that is half done."""
    deadline = time.monotonic() + _LEASE_S
    while (daemons := _daemons(store)) and store.redis.hget(META, "format") == b"1":
        if time.monotonic() > deadline:  # it could store nothing more
            raise UserError(
                f"{store.place} is in use by a daemon of an earlier release ({daemons}): "
                "stop it, so that this release can upgrade the store"
            )
        time.sleep(0.1)
    store.redis.hset(META, mapping={"format": FORMAT, "upgrading": 1})
    for step in STEPS:
        step(store)
    store.redis.hdel(META, "upgrading")


def _daemons(store: Store) -> str:
    leases = store.redis.scan_iter(_LEASE + "*", 10_000)
    return ", ".join(sorted({key.decode().removeprefix(_LEASE) for key in leases}))
