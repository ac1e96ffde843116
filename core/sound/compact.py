"""Levels of sound as the history keeps them: chunks, as `formats.packing` frames them.

The first has a u32 count of frames, a u8 step, and each band's mean level as a u8. The second has a
bit for each frame that was lost, deflated. The levels less those means are padded to blocks of 16
frames, and each block goes through an orthonormal DCT both ways. The third chunk has the results
divided by the step, by term from the slowest and widest on, as `formats.numbers` codes them.
"""

import struct
from functools import lru_cache

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.descriptors import BLOCK, dct_matrix
from rerunwatch.core.formats.numbers import deflate_numbers, inflate_numbers
from rerunwatch.core.formats.packing import deflate, inflate, pack, unpack
from rerunwatch.core.pictures.planes import Bytes
from rerunwatch.core.sound.levels import BANDS, LOST, STEP_DB, is_lost
from rerunwatch.core.sound.stored import KEPT_RANGE

_HEAD = struct.Struct(f"<IB{BANDS}s")
_ALONG_TIME, _ALONG_BANDS = dct_matrix(BLOCK), dct_matrix(BANDS)
# Terms of about one size lie together, in so many runs.
_ORDER, _RUNS = np.add.outer(2 * np.arange(BLOCK), np.arange(BANDS)).ravel().argsort(stable=True), 4
_ROUNDING = 0.45  # a little towards 0, which is the cheapest number


def encode_sound(levels: Bytes, step_db: float) -> bytes:
    """A level comes back wrong by about a third of the step."""
    floors = levels.max(axis=1, keepdims=True).astype(np.int16) - KEPT_RANGE
    raised, step = np.maximum(levels, floors), round(step_db / STEP_DB)
    means = raised.mean(axis=0).astype(np.uint8)
    padded = np.pad(raised - means, ((0, -len(levels) % BLOCK), (0, 0)), "edge").astype(np.float32)
    terms = _ALONG_TIME @ (padded @ _ALONG_BANDS.T).reshape(-1, BLOCK, BANDS) / step
    steps = (terms + _ROUNDING * np.sign(terms)).astype(np.int16).reshape(len(terms), -1)
    head, lost = _HEAD.pack(len(levels), step, means.tobytes()), np.packbits(is_lost(levels))
    return pack([head, deflate(lost.tobytes()), deflate_numbers(np.split(steps.T[_ORDER], _RUNS))])


@lru_cache(maxsize=256)
def decode_sound(part: bytes) -> Bytes:
    head, lost = unpack(part, 0), np.frombuffer(inflate(unpack(part, 1)), np.uint8)
    count, step, means = _HEAD.unpack(head) if len(head) == _HEAD.size else (0, 0, b"")
    if not count or len(lost) != -(-count // 8):
        raise FormatError("a part of the history is damaged")
    blocks = -(-count // BLOCK)
    steps = inflate_numbers(unpack(part, 2), blocks * len(_ORDER)).reshape(len(_ORDER), blocks)
    terms = np.empty((blocks, len(_ORDER)), np.float32)
    terms[:, _ORDER] = steps.T * np.float32(step)
    changes = (_ALONG_TIME.T @ terms.reshape(-1, BLOCK, BANDS)).reshape(-1, BANDS) @ _ALONG_BANDS
    exact = changes[:count] + np.frombuffer(means, np.uint8)
    levels: Bytes = np.rint(exact).clip(LOST + 1, 255).astype(np.uint8)
    levels[np.unpackbits(lost, count=count).view(bool)] = LOST
    return levels
