"""What all of a daemon's feeds share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.proof.writer import ProofWriter


@dataclass
class Context:
    daemon: str
    settings: Settings  # replaced on a reload
    recorder: Recorder
    matching: Matching
    history_writer: HistoryWriter
    metrics: Metrics
    proof: ProofWriter
    fail: Callable[[BaseException], None]  # ends the daemon with this cause
    # The watched folder's first indexing is over, or the daemon stops. Recordings wait for it.
    indexed: asyncio.Event = field(default_factory=asyncio.Event)
