"""How a sound's levels move, which a transmission chain leaves alone."""

import numpy as np

from rerunwatch.core.pictures.planes import Floats, Mask

RANGE_DB = 30.0  # below the loudest band nearby; encoders spend no bits on what is fainter
INAUDIBLE_DB = -85.0
LOUDEST_OVER = 25  # frames, one second
STEADY_OVER = 9  # frames; what a band keeps for this long may be an equaliser's doing
SHARED_GAIN = 0.7  # of a change in all bands at once, which may be a compressor's doing


def moving_mean(values: Floats, count: int) -> Floats:
    """Along the first axis, over an odd count, with the ends held."""
    half = count // 2
    held = np.concatenate([values[:1].repeat(half + 1, 0), values, values[-1:].repeat(half, 0)])
    totals = held.cumsum(axis=0, dtype=np.float64)
    means: Floats = ((totals[count:] - totals[:-count]) / count).astype(np.float32)
    return means


def widened(mask: Mask, frames: int) -> Mask:
    """True also within so many frames of where it was."""
    return moving_mean(mask.astype(np.float32), 2 * frames + 1) > 0.5 / (2 * frames + 1)


def audible_part(levels_db: Floats) -> Floats:
    """The levels, raised to where they stop mattering."""
    loudest = 10 * np.log10(moving_mean(10 ** (levels_db.max(axis=1) / 10), LOUDEST_OVER) + 1e-12)
    raised: Floats = np.maximum(levels_db, np.maximum(loudest - RANGE_DB, INAUDIBLE_DB)[:, None])
    return raised


def movement(levels_db: Floats) -> Floats:
    """What is left of the levels without gain, equalising and most compression."""
    raised = audible_part(levels_db)
    moved = raised - moving_mean(raised, STEADY_OVER)
    own: Floats = moved - np.float32(SHARED_GAIN) * moved.mean(axis=1, keepdims=True)
    return own


def runs_of(mask: Mask) -> list[range]:
    padded = np.concatenate([[False], mask, [False]])
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    return [range(first, last) for first, last in zip(edges[::2], edges[1::2], strict=True)]
