"""A small picture of each shot of a feed, kept for as long as its history.

A file holds one feed's BLOCK_S. It is a run of entries: the f64 time on the clock that all feeds
share, the u16 length of a WebP picture, and that picture. Numbers are little-endian.
"""

import contextlib
import math
import struct
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.pictures.images import to_rgb, to_webp
from rerunwatch.core.pictures.planes import Floats, Pictures
from rerunwatch.core.pictures.views import own_view
from rerunwatch.daemon.proof.folder import ProofFolder

BLOCK_S = 600
SIZE, QUALITY = (128, 72), 40  # about a kilobyte
SPACING_S = 1.9, 15.0  # at least, and within one shot at most
NEW_SHOT_LEVELS = 8.0  # of luma, by which another shot differs on average
_HELD_S = 10.0  # pictures are written together, so that many feeds make few writes
_ENTRY = struct.Struct("<dH")


class Snapshot(NamedTuple):
    time: float  # on the clock that all feeds share
    webp: bytes


class RawSnapshot(NamedTuple):
    time: float
    picture: Pictures
    aspect: float


class SnapshotChoice:
    """It looks for change itself, since a feed that is only skimmed has no known cuts."""

    def __init__(self) -> None:
        self._held: list[RawSnapshot] = []
        self._last_s = -math.inf
        self._last: Floats | None = None

    def push(self, batch: Batch, epoch_s: float) -> list[RawSnapshot]:
        """Those that are due to be written."""
        if count := len(batch.pictures):
            picture = batch.pictures[np.array([count // 2])]  # a copy, and clear of the batch's cut
            time, coarse = float(picture.times[0]), picture.luma[0, ::8, ::8].astype(np.float32)
            is_new = self._last is None or np.abs(coarse - self._last).mean() > NEW_SHOT_LEVELS
            if abs(time - self._last_s) >= SPACING_S[0 if is_new else 1]:
                self._held.append(RawSnapshot(epoch_s + time, picture, batch.aspect))
                self._last_s, self._last = time, coarse
        is_due = self._held and batch.newest_s - self._held[0].picture.times[0] >= _HELD_S
        return self.flush() if is_due else []

    def flush(self) -> list[RawSnapshot]:
        held, self._held = self._held, []
        return held


class SnapshotFolder(ProofFolder):
    def add(self, feed: str, snapshots: Sequence[RawSnapshot]) -> None:
        for block, own in groupby(snapshots, lambda each: int(each.time // BLOCK_S)):
            draft = self.draft()
            draft.write_bytes(b"".join(map(_entry, own)))
            self.put(draft, f"{feed}/{block}", append=True)

    def between(self, feed: str, start_s: float, end_s: float) -> list[Snapshot]:
        """In order of time."""
        found: dict[float, Snapshot] = {}
        for block in range(int(start_s // BLOCK_S), int(end_s // BLOCK_S) + 1):
            with contextlib.suppress(OSError):
                for each in _entries(self.read(f"{feed}/{block}")):
                    if start_s <= each.time < end_s:
                        found[round(each.time)] = each  # a stretch may have been read twice
        return sorted(found.values())


def _entry(snapshot: RawSnapshot) -> bytes:
    pixels = to_rgb(snapshot.picture, own_view(snapshot.aspect), *SIZE)
    webp = to_webp(pixels, QUALITY, hurried=True)
    return _ENTRY.pack(snapshot.time, len(webp)) + webp


def _entries(data: bytes) -> Iterator[Snapshot]:
    """Up to the first that a crash has cut short."""
    at = 0
    while at + _ENTRY.size <= len(data):
        time, length = _ENTRY.unpack_from(data, at)
        at += _ENTRY.size + length
        if at > len(data) or not (webp := data[at - length : at]).startswith(b"RIFF"):
            return
        yield Snapshot(time, webp)
