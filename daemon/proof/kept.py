"""Where the proof is kept, and reading it."""

import contextlib
from math import inf
from pathlib import Path

import msgspec

from rerunwatch.daemon.config.buckets import is_bucket
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.proof import pairs
from rerunwatch.daemon.proof.bucket import proof_bucket
from rerunwatch.daemon.proof.folder import ProofFolder
from rerunwatch.daemon.proof.snapshots import SnapshotFolder

_DAY_S = 86400


class KeptProof:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings  # a daemon's is replaced on a reload
        self.bucket = proof_bucket(settings) if is_bucket(settings.proof_dir) else None
        if self.bucket:
            self.folder = settings.data_folder / "unsent-proof"
        else:
            self.folder = Path(settings.proof_dir or settings.data_folder / "proof")
        self.pictures = ProofFolder(self.folder / "pictures", ".json", self.bucket)
        self.clips = ProofFolder(self.folder / "clips", ".ts", self.bucket)
        self.snapshots = SnapshotFolder(self.folder / "snapshots", ".shots", self.bucket)

    @property
    def limits(self) -> dict[ProofFolder, tuple[float, float]]:
        """Each folder's most bytes and seconds. What matters least comes first."""
        settings = self.settings
        shots_mb, shots_days = settings.history_mb, settings.history_days
        if settings.archive:  # they last as long as the history that they show
            shots_mb = max(shots_mb, settings.archive_pictures_mb)
            shots_days = max(shots_days, settings.archive_days or inf)
        return {
            self.clips: (settings.clips_mb * 1e6, settings.clips_days * _DAY_S),
            self.snapshots: (shots_mb * 1e6, shots_days * _DAY_S),
            self.pictures: (settings.proof_mb * 1e6, settings.proof_days * _DAY_S),
        }

    def read(self, airing: str) -> pairs.Proof:
        """It has no pictures if none were kept. Like all reading, it may raise BucketError."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            proof = msgspec.json.decode(self.pictures.read(airing), type=pairs.Proof)
            if proof.format == pairs.FORMAT:
                return proof
        return pairs.Proof(pairs.FORMAT, airing, [])
