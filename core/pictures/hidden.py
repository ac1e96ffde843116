"""Doing without the part of a video that graphics hide, or that a zoom leaves out.

The part is filled in from its surroundings, which is near enough for an index. For a close
comparison, whatever a descriptor owes to it is then weighted down, on both sides.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.pictures.views import CENTRE, View, cosine_matrix
from rerunwatch.core.spans import Span

# What is assumed of any line through a picture: its pixels are alike over this share of it, and
# their common level varies this many times as much as they do.
ALIKE_OVER, LEVEL_VARIANCE = 0.2, 1.0

Basis = Callable[[float, float, int, int], Floats]  # `cell_matrix` or `cosine_matrix`


@lru_cache(maxsize=8)
def _covariance(pixels: int) -> Floats:
    """Along a line that reaches half its length past each of the picture's edges."""
    places = np.arange(2 * pixels, dtype=np.float32) / pixels
    apart = np.abs(places - places[:, None])
    return np.asarray(np.exp(-apart / ALIKE_OVER) + LEVEL_VARIANCE, np.float32)


@lru_cache(maxsize=256)
def _filling(clear: tuple[Span, ...], pixels: int, barred: bool) -> Floats:
    """The matrix from a line's pixels to the likeliest longer line, given the clear ones."""
    starts = np.arange(pixels)
    shares = sum(
        np.clip(last * pixels - starts, 0, 1) - np.clip(first * pixels - starts, 0, 1)
        for first, last in clear
    )
    filling = np.zeros((2 * pixels, pixels), np.float32)
    if barred:
        filling[starts + pixels // 2, starts] = shares
    else:
        whole = np.flatnonzero(np.isclose(shares, 1))
        known = _covariance(pixels)[whole + pixels // 2]
        filling[:, whole] = np.linalg.solve(known[:, whole + pixels // 2], known).T
    return filling


def _longer(basis: Basis, centre: float, extent: float, pixels: int, count: int) -> Floats:
    return basis((centre + 0.5) / 2, extent * CENTRE / 2, 2 * pixels, count)


def matrices(basis: Basis, view: View, shape: tuple[int, int], count: int) -> list[Floats]:
    """For a plane's rows and for its columns, the matrix that takes the centre of a view."""
    axes = (view.y, view.height, shape[0]), (view.x, view.width, shape[1])
    if (clear := view.clear) is None:
        return [basis(centre, extent * CENTRE, pixels, count) for centre, extent, pixels in axes]
    return [
        _longer(basis, centre, extent, pixels, count) @ _filling(spans, pixels, clear.barred)
        for (centre, extent, pixels), spans in zip(axes, (clear.rows, clear.columns), strict=True)
    ]


def unknown(view: View, shape: tuple[int, int], side: int) -> Floats:
    """The covariance of what filling gets wrong in a plane's DCT terms."""
    down, across = matrices(cosine_matrix, view, shape, side)
    whole, known = [], []
    for filled, centre, extent in ((down, view.y, view.height), (across, view.x, view.width)):
        pixels = filled.shape[1]
        terms, inside = _longer(cosine_matrix, centre, extent, pixels, side), pixels // 2
        covariance = terms @ _covariance(pixels)
        whole.append(covariance @ terms.T)
        known.append(covariance[:, inside : inside + pixels] @ filled.T)
    return np.asarray(np.kron(*whole) - np.kron(*known), np.float32)
