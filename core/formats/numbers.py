"""Runs of small whole numbers, deflated.

Each is folded so that 0, -1, 1, -2 become 0, 1, 2, 3. Two share a byte, the first in its high half,
with 15 for any that is larger. Then come the low bytes of what those have over 15, and then the
high bytes. In pairs, the commonest numbers cost less than the one bit that a Huffman code takes.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.packing import compressor, inflate

Numbers = NDArray[np.int16]
_LARGE = 15


def deflate_numbers(runs: Sequence[Numbers]) -> bytes:
    """Each run has an even count, and gets a code of its own."""
    blocks, rests = [], []
    for run in runs:
        folded = ((run << 1) ^ (run >> 15)).ravel()
        halves = np.minimum(folded, _LARGE)
        blocks.append(halves[::2] << 4 | halves[1::2])
        rests.append(folded[folded >= _LARGE] - _LARGE)
    rest, stream = np.concatenate(rests), compressor()
    coded = [
        stream.compress(block.astype(np.uint8).tobytes()) + stream.flush(zlib.Z_BLOCK)
        for block in (*blocks, rest & 0xFF, rest >> 8)
    ]
    return b"".join(coded) + stream.flush()


def inflate_numbers(data: bytes, count: int) -> Numbers:
    """All the runs as one. `count` is how many numbers they have."""
    pairs, rest = np.split(np.frombuffer(inflate(data), np.uint8).astype(np.int16), [count // 2])
    folded = np.stack([pairs >> 4, pairs & _LARGE], axis=1).ravel()
    large = (folded == _LARGE).nonzero()[0]
    if len(folded) != count or len(rest) != 2 * len(large):
        raise FormatError("a part of the history is damaged")
    folded[large] += rest[: len(large)] | rest[len(large) :] << 8
    numbers: Numbers = (folded >> 1) ^ -(folded & 1)
    return numbers
