"""The second paper's shot measure: the L2 distance between biorthogonal wavelet coefficients."""

import numpy as np

from rerunwatch.core.pictures.planes import (
    BLACK,
    HEIGHT,
    NEUTRAL,
    SMALL_HEIGHT,
    SMALL_WIDTH,
    WIDTH,
    Floats,
    Pictures,
)

LOW_PASS = np.array([-1, 2, 6, 2, -1]) / 8  # the analysis filter of bior2.2, with a gain of one
FAINT_CONTRAST = 4.0  # luma levels; keeps the noise of a flat picture from looking like a cut


def approximation_matrix(size: int, levels: int) -> Floats:
    """The matrix that takes a line of pixels to its approximation coefficients."""
    matrix = np.eye(size)
    for _ in range(levels):
        padded = np.pad(matrix, ((2, 2), (0, 0)), mode="reflect")
        matrix = np.sum(
            [tap * padded[i : i + len(matrix) : 2] for i, tap in enumerate(LOW_PASS)], 0
        )
    return matrix.astype(np.float32)


_ROWS = approximation_matrix(HEIGHT, 2)
_COLUMNS = np.ascontiguousarray(approximation_matrix(WIDTH, 2).T)
_COARSE_ROWS = approximation_matrix(SMALL_HEIGHT, 1)
_COARSE_COLUMNS = np.ascontiguousarray(approximation_matrix(SMALL_WIDTH, 1).T)
_ZERO = np.array([BLACK, NEUTRAL, NEUTRAL], np.float32)[:, None, None]


def small_planes(pictures: Pictures) -> Floats:
    """Y (the level 2 approximation), Cb and Cr at a quarter of the size, with black at zero."""
    planes = np.empty((len(pictures), 3, SMALL_HEIGHT, SMALL_WIDTH), np.float32)
    planes[:, 0] = _ROWS @ pictures.luma.astype(np.float32) @ _COLUMNS
    planes[:, 1:] = pictures.chroma
    planes -= _ZERO
    return planes


def coefficients(small: Floats) -> Floats:
    """The level 3 approximation of each picture's centre, each plane without its mean."""
    coarse = _COARSE_ROWS[2:-2] @ small @ _COARSE_COLUMNS[:, 2:-2]
    planes = coarse.reshape(len(small), 3, -1)
    planes -= planes.mean(axis=2, keepdims=True)
    return planes.reshape(len(small), -1)


def distances(earlier: Floats, later: Floats) -> Floats:
    """Row by row, the L2 distance as a share of the contrast: 0 if alike, about 1 if unrelated."""
    energy = np.vecdot(earlier, earlier) + np.vecdot(later, later)
    step = later - earlier
    floor = FAINT_CONTRAST**2 * earlier.shape[-1] / 3
    result: Floats = np.sqrt(np.vecdot(step, step) / (energy + floor))
    return result
