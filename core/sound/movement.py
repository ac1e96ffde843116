"""How a sound's levels move, which a transmission chain leaves alone."""

import numpy as np

from rerunwatch.core.pictures.planes import Floats, Mask
from rerunwatch.core.sound.levels import BANDS, windows

RANGE_DB = 30.0  # below the loudest band nearby; encoders spend no bits on what is fainter
INAUDIBLE_DB = -85.0
LOUDEST_OVER = 25  # frames, one second
STEADY_OVER = 9  # frames; what a band keeps for this long may be an equaliser's doing
SHARED_GAIN = 0.7  # of a change in all bands at once, which may be a compressor's doing
_PER_DB = np.float32(np.log(10) / 10)
_LESS_SHARED = np.eye(BANDS, dtype=np.float32) - np.float32(SHARED_GAIN / BANDS)


def moving_mean(values: Floats, count: int) -> Floats:
    """Along the first axis, over an odd count, with the ends held."""
    held = values.take(np.arange(len(values) + count - 1) - count // 2, axis=0, mode="clip")
    # As copies that each start one row later, it is summed in long runs, which is quickest.
    totals: Floats = np.add.reduce(windows(held, len(values), 1), axis=0)
    totals *= 1 / count
    return totals


def widened(mask: Mask, frames: int) -> Mask:
    """True also within so many frames of where it was."""
    return moving_mean(mask.astype(np.float32), 2 * frames + 1) > 0 if mask.any() else mask.copy()


def audible_part(levels_db: Floats) -> Floats:
    """The levels, raised to where they stop mattering."""
    loudest_db = np.maximum.reduce(np.ascontiguousarray(levels_db.T))  # quicker than row by row
    nearby = moving_mean(np.exp(loudest_db * _PER_DB), LOUDEST_OVER)
    floor_db = np.maximum(np.log(nearby) / _PER_DB - RANGE_DB, INAUDIBLE_DB)
    raised: Floats = np.maximum(levels_db, floor_db[:, None])
    return raised


def movement(levels_db: Floats) -> Floats:
    """What is left of the levels without gain, equalising and most compression."""
    raised = audible_part(levels_db)
    own: Floats = (raised - moving_mean(raised, STEADY_OVER)) @ _LESS_SHARED
    return own


def runs_of(mask: Mask) -> list[range]:
    padded = np.concatenate([[False], mask, [False]])
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return [range(first, last) for first, last in zip(edges[::2], edges[1::2], strict=True)]
