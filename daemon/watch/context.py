"""What all of a daemon's feeds share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from rerunwatch.daemon.proof.keeper import ProofKeeper
from rerunwatch.daemon.settings import Settings
from rerunwatch.daemon.watch.archivist import Archivist
from rerunwatch.daemon.watch.matching import Matching
from rerunwatch.daemon.watch.metrics import Metrics
from rerunwatch.daemon.watch.recorder import Recorder


@dataclass
class Context:
    daemon: str
    settings: Settings  # replaced on a reload
    recorder: Recorder
    matching: Matching
    archivist: Archivist
    metrics: Metrics
    proof: ProofKeeper
    fail: Callable[[BaseException], None]  # ends the daemon with this cause
    # The watched folder's first indexing is over, or the daemon stops. Recordings wait for it.
    indexed: asyncio.Event = field(default_factory=asyncio.Event)
