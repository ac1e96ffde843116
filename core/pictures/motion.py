"""The first paper's signature: for each cell of a grid, the distribution of its motion vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.pictures.planes import Floats, Indices

PAPER_WIDTH, PAPER_HEIGHT, BLOCK = 352, 240, 16
COLUMNS, ROWS = 20, 9  # the valid macroblocks of figure 2, out of 22 x 15
CELLS = COLUMNS * ROWS
STEP_S = 0.1  # the paper's anchor interval: three pictures at 30 a second
QUANTUM = 5  # I in equation 1
REACH = 2  # u and v run from -2 to 2, as in figure 3
SIDE = 2 * REACH + 1
BINS = SIDE * SIDE
MIN_OVERLAP = 0.01  # bounds equation 5 where two distributions share no bin

# FFmpeg's AVMotionVector: a block at `dst` came from `dst + motion / motion_scale`.
VECTOR = np.dtype(
    {
        "names": ["source", "dst_x", "dst_y", "motion_x", "motion_y", "motion_scale"],
        "formats": ["i4", "i2", "i2", "i4", "i4", "u2"],
        "offsets": [0, 10, 12, 24, 28, 32],
        "itemsize": 40,
    }
)
Vectors = NDArray[Any]


class Field(NamedTuple):
    """The motion vectors that lead to one picture."""

    time: float
    interval_s: float  # the time that the vectors span
    vectors: bytes  # of VECTOR
    width: int  # of the coded picture, in the vectors' unit
    height: int


def bridge(vectors: Vectors) -> Vectors:
    """F - B of a B picture's blocks: the motion from the anchor before it to the one after."""
    forward, backward = vectors[:-1], vectors[1:]  # a block's two vectors are exported in a row
    paired = (forward["source"] < 0) & (backward["source"] > 0)
    paired &= (forward["dst_x"] == backward["dst_x"]) & (forward["dst_y"] == backward["dst_y"])
    rows = paired.nonzero()[0]
    bridged = vectors.take(rows)
    for axis in ("motion_x", "motion_y"):
        bridged[axis] -= backward[axis][rows]
    return bridged


def quantise(x: Floats, y: Floats) -> Indices:
    """Equation 1, as one bin number. Longer vectors fall into the outermost bins."""
    u, v = (
        np.minimum(np.maximum(axis / QUANTUM + (0.5 + REACH), 0), SIDE - 1).astype(np.intp)
        for axis in (x, y)
    )
    return v * SIDE + u


def count(fields: Sequence[Field]) -> Floats:
    """How many vectors fall into each bin of each cell: the numerator of equation 2."""
    vectors = np.frombuffer(b"".join(field.vectors for field in fields), VECTOR)
    sizes = [len(field.vectors) // VECTOR.itemsize for field in fields]
    scales = [
        (PAPER_WIDTH / f.width, PAPER_HEIGHT / f.height, STEP_S / f.interval_s) for f in fields
    ]
    across, down, pace = np.array(scales, np.float32).T.repeat(sizes, axis=1)
    pace /= vectors["motion_scale"]
    bins = quantise(
        np.multiply(vectors["motion_x"], across * pace, dtype=np.float32),
        np.multiply(vectors["motion_y"], down * pace, dtype=np.float32),
    )
    column = (vectors["dst_x"] * (across / BLOCK)).astype(np.intp) - 1
    row = (vectors["dst_y"] * (down / BLOCK)).astype(np.intp) - 3
    valid = (column >= 0) & (column < COLUMNS) & (row >= 0) & (row < ROWS)
    slots = ((row * COLUMNS + column) * BINS + bins)[valid]
    return np.bincount(slots, minlength=CELLS * BINS).reshape(CELLS, BINS).astype(np.float32)


_ONES = np.ones((BINS, 1), np.float32)  # a product with it sums short rows far faster than sum()


def distributions(counts: Floats) -> Floats:
    """Equation 2. A cell that had no vector is all zero."""
    shares: Floats = counts / np.maximum(counts @ _ONES, 1e-9)
    return shares


def entropy(shares: Floats) -> float:
    """Equation 3, summed over the cells."""
    present = shares[shares > 0]
    return abs(float(present @ np.log(present)))


def bhattacharyya(roots: Floats, others: Floats) -> Floats:
    """Equations 5 and 6, from the square roots of distributions: one shot against many.

    Cells that are empty on either side are left out; NaN where that leaves none.
    """
    overlap = np.vecdot(others, roots)
    counted = ((others @ _ONES)[..., 0] > 0) & ((roots @ _ONES)[..., 0] > 0)
    total = np.vecdot(-np.log(np.minimum(np.maximum(overlap, MIN_OVERLAP), 1)), counted)
    cells = counted.sum(axis=-1, dtype=np.float32)
    mean: Floats = total / np.where(cells > 0, cells, np.nan)
    return mean
