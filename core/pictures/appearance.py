"""The second paper's features of a shot: L*a*b* block DCT, edge density and block change."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rerunwatch.core.pictures import hidden
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import SMALL_HEIGHT, SMALL_WIDTH, Floats
from rerunwatch.core.pictures.views import View, cell_matrix, cosine_matrix

BLOCK, BLOCKS = 8, 2  # the centre is resampled to 2 x 2 blocks of 8 x 8
SIDE = BLOCK * BLOCKS
LIGHTNESS_TERMS, COLOUR_TERMS = 10, 3  # the first c of each block's zigzag scan
GRID = 4  # cells along each side, for edge density and block change
COLOUR = slice(0, BLOCKS**2 * (LIGHTNESS_TERMS + 2 * COLOUR_TERMS))
EDGES = slice(COLOUR.stop, COLOUR.stop + GRID**2)
CHANGE = slice(EDGES.stop, EDGES.stop + GRID**2)
FEATURES = CHANGE.stop
EDGE_WEIGHT, CHANGE_WEIGHT = 0.3, 0.25

# BT.601 studio range to R'G'B', and linear sRGB to XYZ over the D65 white.
_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]]) / [219, 224, 224]
_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
) / np.array([[0.9505], [1], [1.089]])
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_TO_RGB, _TO_XYZ, _TO_LAB = (matrix.astype(np.float32) for matrix in (_TO_RGB, _TO_XYZ, _TO_LAB))


def _power(values: Floats, exponent: float) -> Floats:
    """Several times quicker than numpy's own, which most processors work out one at a time."""
    return np.exp(exponent * np.log(np.maximum(values, 1e-9)))


def to_lab(planes: Floats) -> Floats:
    """CIE L*a*b* of pixels given as (..., 3, n): Y, Cb and Cr, with black at zero."""
    rgb = np.minimum(np.maximum(_TO_RGB @ planes, 0), 1)
    linear = np.where(rgb > 0.04045, _power((rgb + 0.055) / 1.055, 2.4), rgb / 12.92)
    xyz = _TO_XYZ @ linear
    curved = np.where(xyz > (6 / 29) ** 3, _power(xyz, 1 / 3), xyz * (841 / 108) + 4 / 29)
    lab: Floats = _TO_LAB @ (curved - 4 / 29)
    return lab


def zigzag(count: int) -> list[tuple[int, int]]:
    """The first (row, column) places of JPEG's scan."""
    places = [(row, column) for row in range(BLOCK) for column in range(BLOCK)]
    return sorted(places, key=lambda p: (sum(p), p[0] if sum(p) % 2 else p[1]))[:count]


def _block_dct(terms: int) -> Floats:
    """The matrix from a plane, less its mean, to each block's first terms."""
    basis = np.kron(np.eye(BLOCKS), cosine_matrix(0.5, 1.0, BLOCK, BLOCK)).reshape(
        BLOCKS, BLOCK, -1
    )
    rows = np.array(
        [
            # Weighted by frequency, or the blocks' means would drown the rest.
            np.outer(down[row], across[column]).ravel() * (1 + 2 * np.hypot(row, column)) ** 0.5
            for down in basis
            for across in basis
            for row, column in zigzag(terms)
        ]
    )
    return np.ascontiguousarray((rows - rows.mean(axis=1, keepdims=True)).T, np.float32)


def _cell_means() -> Floats:
    """The matrix from a plane to its cells' means."""
    line = cell_matrix(0.5, 1.0, SIDE, GRID)
    return np.ascontiguousarray(np.kron(line, line).T, np.float32)


_LIGHTNESS_DCT, _COLOUR_DCT = _block_dct(LIGHTNESS_TERMS), _block_dct(COLOUR_TERMS) / 2
_CELL_MEANS = _cell_means()
_CENTRED = (np.eye(GRID**2) - 1 / GRID**2).astype(np.float32)


@lru_cache(maxsize=64)
def _resamplers(views: tuple[View, ...]) -> tuple[Floats, Floats]:
    pairs = (hidden.matrices(cell_matrix, v, (SMALL_HEIGHT, SMALL_WIDTH), SIDE) for v in views)
    rows, columns = map(np.array, zip(*pairs, strict=True))
    return rows[:, None], np.ascontiguousarray(columns[:, None].mT)


def features(maps: Floats, views: Sequence[View]) -> Floats:
    """One unit vector for each view of a piece's maps."""
    rows, columns = _resamplers(tuple(views))
    planes = (rows @ maps @ columns).reshape(len(views), -1, SIDE * SIDE)
    lab = to_lab(planes[:, :3])
    colour = [lab[:, 0] @ _LIGHTNESS_DCT, (lab[:, 1:] @ _COLOUR_DCT).reshape(len(views), -1)]
    cells = np.sqrt(np.maximum(planes[:, 3:] @ _CELL_MEANS, 0)) @ _CENTRED
    parts = [
        unit(np.concatenate(colour, axis=1), floor=0.2),
        unit(cells[:, 0], floor=0.3) * EDGE_WEIGHT,
        unit(cells[:, 1], floor=3) * CHANGE_WEIGHT,
    ]
    return unit(np.concatenate(parts, axis=1))
