"""A moment of any reel as one number, so that a table can sort and find it."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.history.reels import SEGMENT_S

Places = NDArray[np.int64]

# The upper half is a hash of the reel's name. Two reels that share one only cost a needless read.
PER_S = 10
REEL = 2**32  # places, or 13 years
_BEFORE_ZERO = 2**20
SLOT = round(SEGMENT_S * PER_S)  # places, in which about one segment starts


def place_of(reel: str, time: Any) -> Any:
    """For one time, or an array of them."""
    first = (zlib.crc32(reel.encode()) >> 1) * REEL + _BEFORE_ZERO
    return first + np.rint(np.multiply(time, PER_S)).astype(np.int64)


def slots_around(place: int, before_s: float, after_s: float) -> range:
    """Those in which the segments start that hold this much time on each side of a place."""
    first = place - round((before_s + SEGMENT_S) * PER_S)
    return range(first // SLOT, (place + round(after_s * PER_S)) // SLOT + 1)
