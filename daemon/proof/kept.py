"""Where the proof is kept, and reading it."""

import contextlib
from pathlib import Path

import msgspec

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.proof import pairs
from rerunwatch.daemon.proof.folder import ProofFolder
from rerunwatch.daemon.proof.snapshots import SnapshotFolder


class KeptProof:
    def __init__(self, settings: Settings) -> None:
        folder = Path(settings.proof_dir or settings.data_folder / "proof")
        self.pictures = ProofFolder(folder / "pictures", ".json")
        self.clips = ProofFolder(folder / "clips", ".ts")
        self.snapshots = SnapshotFolder(folder / "snapshots")

    def read(self, airing: str) -> pairs.Proof:
        """It has no pictures if none were kept."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            proof = msgspec.json.decode(self.pictures.path(airing).read_bytes(), type=pairs.Proof)
            if proof.format == pairs.FORMAT:
                return proof
        return pairs.Proof(pairs.FORMAT, airing, [])
