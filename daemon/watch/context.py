"""What all of a daemon's feeds share."""

from dataclasses import dataclass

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
