"""Levels of sound as they are stored: chunks, as `formats.packing` frames them.

The first has a u8 count of mixes and a u32 count of frames. Each mix follows, 750 frames to a
chunk: band by band, the level's change since the frame before as an i8 in steps of 2 dB, deflated.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.packing import deflate, inflate, pack, unpack
from rerunwatch.core.pictures.planes import Bytes
from rerunwatch.core.sound.levels import BANDS, LOST, STEP_DB, Sound, Soundtrack

PART = "sound"  # its name among the parts of signatures and of history
_HEAD = struct.Struct("<BI")  # the number of mixes, and of frames in each
CHUNK = 750  # frames, half a minute
COARSENESS = round(2 / STEP_DB)  # steps of 2 dB compare as well as finer ones
KEPT_RANGE = round(40 / STEP_DB)  # below a frame's loudest band; comparing looks at less


def encode_levels(levels: Bytes) -> bytes:
    """Each level as its change since the frame before."""
    raised = np.maximum(levels, levels.max(axis=1, keepdims=True).astype(np.int16) - KEPT_RANGE)
    steps = ((raised + COARSENESS // 2) // COARSENESS).clip(1, 255 // COARSENESS) * (levels != LOST)
    return deflate(np.diff(steps, axis=0, prepend=0).astype(np.int8).T.tobytes())


@lru_cache(maxsize=256)
def decode_levels(chunk: bytes) -> Bytes:
    changes = np.frombuffer(inflate(chunk), np.int8)
    if len(changes) % BANDS:
        raise FormatError("signatures are damaged")
    levels: Bytes = changes.reshape(BANDS, -1).T.cumsum(axis=0).astype(np.uint8) * COARSENESS
    return levels


def encode_mixes(mixes: Sequence[Soundtrack], frames: range) -> bytes:
    """These frames of each mix, to be numbered from 0."""
    firsts = range(frames.start, frames.stop, CHUNK)
    chunks = [
        encode_levels(mix.levels(first, min(first + CHUNK, frames.stop)))
        for mix in mixes
        for first in firsts
    ]
    return pack([_HEAD.pack(len(mixes), len(frames)), *chunks])


def decode_mixes(part: bytes | None) -> list["StoredSound"]:
    if part is None:
        return []
    if len(head := unpack(part, 0)) != _HEAD.size:
        raise FormatError("signatures are damaged")
    mixes, count = _HEAD.unpack(head)
    return [StoredSound(part, 1 + mix * -(-count // CHUNK), count) for mix in range(mixes)]


class StoredSound:
    """One mix. Only the chunks that are asked for are opened."""

    def __init__(self, part: bytes, first_chunk: int, count: int) -> None:
        self._part, self._first_chunk, self.count = part, first_chunk, count

    def levels(self, first: int, last: int) -> Bytes:
        numbers = range(max(first, 0) // CHUNK, (min(last, self.count) - 1) // CHUNK + 1)
        opened = [decode_levels(unpack(self._part, self._first_chunk + n)) for n in numbers]
        frames = np.concatenate([Sound.empty().frames, *opened])
        return Sound(numbers.start * CHUNK, frames).levels(first, last)
