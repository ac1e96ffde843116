"""The history's descriptors, which come at an uneven pace: chunks, as `packing` frames them.

The first has the milliseconds from each sample to the next, the first from the start, as u32 in
four planes of bytes, deflated. The top bit is set for a lone key frame. The second has a byte for
each sample's grade, deflated. A sample's terms are divided by its grade's step, and rounded. The
third has, grade by grade, their changes since the last sample of that grade, as `numbers` codes
them.

Format 1 has only two chunks: the times, and the descriptors as `descriptors` codes them.
"""

from functools import lru_cache

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.descriptors import decode_chunk
from rerunwatch.core.formats.numbers import deflate_numbers, inflate_numbers
from rerunwatch.core.formats.packing import chunk_count, deflate, inflate, pack, unpack
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.planes import Bytes, Floats
from rerunwatch.core.pictures.samples import Samples

_LONE_TICK = 2**31
# The faster pictures move, the less a guess between them is worth, and the coarser they may be.
_STEPS = 0.007, 0.014, 0.028
_MOVEMENTS = 0.008, 0.06  # the residual to its nearer neighbour, from which a sample is a grade up


def _grades(samples: Samples) -> Bytes:
    """A key frame's neighbours are too far away to tell its movement."""
    seen = samples.descriptors
    changes = np.pad(2 - 2 * np.vecdot(seen[1:], seen[:-1]), 1)
    movements = np.minimum(changes[1:], changes[:-1]) * ~samples.is_lone
    grades: Bytes = np.digitize(movements, _MOVEMENTS).astype(np.uint8)
    return grades


def encode_samples(samples: Samples, start_s: float) -> bytes:
    ticks = np.diff(np.rint((samples.times - start_s) * 1000).clip(0), prepend=0)
    ticks += samples.is_lone * _LONE_TICK
    planes, grades = ticks.astype("<u4").view(np.uint8).reshape(-1, 4).T, _grades(samples)
    levels = (np.rint(samples.descriptors[grades == n] / step) for n, step in enumerate(_STEPS))
    changes = [np.diff(each, axis=0, prepend=0).astype(np.int16) for each in levels]
    return pack([deflate(planes.tobytes()), deflate(grades.tobytes()), deflate_numbers(changes)])


@lru_cache(maxsize=256)
def decode_samples(track: bytes, start_s: float) -> Samples:
    if len(planes := np.frombuffer(inflate(unpack(track, 0)), np.uint8)) % 4:
        raise FormatError("a part of the history is damaged")
    words = planes.reshape(4, -1).T.copy().view("<u4")[:, 0]
    words[words == 2**32 - 1] = 0  # in format 1, rounding could put the first before the start
    lone, ticks = np.divmod(words, _LONE_TICK)
    if chunk_count(track) == 2:
        descriptors = decode_chunk(unpack(track, 1))[: len(ticks)]
    else:
        descriptors = _descriptors(track, len(ticks))
    return Samples(start_s + ticks.cumsum() / 1000, descriptors, lone > 0 if lone.any() else None)


def _descriptors(track: bytes, count: int) -> Floats:
    grades = np.frombuffer(inflate(unpack(track, 1)), np.uint8)
    if len(grades) != count or (grades >= len(_STEPS)).any():
        raise FormatError("a part of the history is damaged")
    changes = inflate_numbers(unpack(track, 2), count * TERMS).reshape(count, TERMS)
    descriptors = np.empty((count, TERMS), np.float32)
    for grade, step in enumerate(_STEPS):
        own, changes = np.split(changes, [np.count_nonzero(grades == grade)])
        descriptors[grades == grade] = own.cumsum(axis=0) * step
    return unit(descriptors)
