"""Descriptors at an even pace, compressed along time and opened only where they are needed.

They are padded to blocks of 16 pictures, and each of their 64 terms goes through an orthonormal
DCT along its block. The results are divided by the block's step, rounded, and folded so that
0, -1, 1, -2 become 0, 1, 2, 3. A chunk holds a byte for each block's step in thousandths, then all
low bytes, then all high bytes, each ordered by frequency, block and term. It is deflated.
"""

from functools import lru_cache

import numpy as np

from rerunwatch.core.formats.packing import deflate, inflate
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.planes import Floats

BLOCK = 16  # pictures under one DCT
CHUNK = 32 * BLOCK  # pictures that are opened together
_STEP_UNIT = 0.001
_SHARE, _FINEST, _COARSEST = 0.05, 0.008, 0.03  # a block's step follows how much it changes


def dct_matrix(size: int) -> Floats:
    """Orthonormal, with a row for each frequency."""
    rows = np.cos(np.pi * np.arange(size)[:, None] * (np.arange(size) + 0.5) / size)
    matrix: Floats = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
    return matrix


_DCT = dct_matrix(BLOCK)


def encode_chunk(descriptors: Floats) -> bytes:
    """At most CHUNK descriptors: each block's step, then the terms' low and high bytes."""
    padded = np.pad(descriptors, ((0, -len(descriptors) % BLOCK), (0, 0)), "edge")
    blocks = padded.reshape(-1, BLOCK, TERMS)
    change = np.median(np.linalg.norm(blocks[:, 6:] - blocks[:, :-6], axis=2), axis=1)
    steps = np.rint(np.clip(_SHARE * change, _FINEST, _COARSEST) / _STEP_UNIT)
    scaled = _DCT @ blocks / (steps * _STEP_UNIT)[:, None, None]
    levels = np.trunc(scaled + 0.4 * np.sign(scaled)).astype(np.int16).transpose(1, 0, 2)
    folded = (levels << 1) ^ (levels >> 15)  # so that small negative numbers are small
    planes = (steps, folded & 0xFF, folded >> 8)
    return deflate(b"".join(plane.astype(np.uint8).tobytes() for plane in planes))


@lru_cache(maxsize=256)
def decode_chunk(chunk: bytes) -> Floats:
    """The descriptors, padded to whole blocks."""
    data = np.frombuffer(inflate(chunk), np.uint8)
    count = len(data) // (1 + 2 * BLOCK * TERMS)
    low, high = data[count:].reshape(2, BLOCK, count, TERMS).astype(np.int16)
    folded = low | high << 8
    levels = ((folded >> 1) ^ -(folded & 1)).transpose(1, 0, 2).astype(np.float32, order="C")
    levels *= data[:count, None, None] * np.float32(_STEP_UNIT)
    return unit((_DCT.T @ levels).reshape(-1, TERMS))
