"""Doing without the part of a video that graphics hide, or that a zoom leaves out.

The part is filled in from its surroundings, which is near enough for an index. For a close
comparison, whatever a descriptor owes to it is then weighted down, on both sides.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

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
        whole = np.flatnonzero(np.greater(shares, 1 - 1e-5))
        known = _covariance(pixels)[whole + pixels // 2]
        filling[:, whole] = np.linalg.solve(known[:, whole + pixels // 2], known).T
    return filling


class _Axis(NamedTuple):
    """One direction of a view. Many views have one of theirs in common."""

    centre: float
    extent: float
    pixels: int
    clear: tuple[Span, ...] | None = None
    barred: bool = False


def _axes(view: View, shape: tuple[int, int]) -> tuple[_Axis, _Axis]:
    rows, columns, barred = view.clear or (None, None, False)
    return (
        _Axis(view.y, view.height, shape[0], rows, barred),
        _Axis(view.x, view.width, shape[1], columns, barred),
    )


def _longer(basis: Basis, axis: _Axis, count: int) -> Floats:
    return basis((axis.centre + 0.5) / 2, axis.extent * CENTRE / 2, 2 * axis.pixels, count)


@lru_cache(maxsize=512)
def _matrix(basis: Basis, axis: _Axis, count: int) -> Floats:
    if axis.clear is None:
        return basis(axis.centre, axis.extent * CENTRE, axis.pixels, count)
    return _longer(basis, axis, count) @ _filling(axis.clear, axis.pixels, axis.barred)


def matrices(basis: Basis, view: View, shape: tuple[int, int], count: int) -> list[Floats]:
    """For a plane's rows and for its columns, the matrix that takes the centre of a view."""
    return [_matrix(basis, axis, count) for axis in _axes(view, shape)]


@lru_cache(maxsize=256)
def _term_covariances(axis: _Axis, side: int) -> Floats:
    """That of a line's DCT terms with themselves, and with those of the line when filled in."""
    terms, first = _longer(cosine_matrix, axis, side), axis.pixels // 2
    covariance = terms @ _covariance(axis.pixels)
    inside = covariance[:, first : first + axis.pixels]
    return np.array([covariance @ terms.T, inside @ _matrix(cosine_matrix, axis, side).T])


def unknown(view: View, shape: tuple[int, int], side: int) -> Floats:
    """The covariance of what filling gets wrong in a plane's DCT terms."""
    down, across = (_term_covariances(axis, side) for axis in _axes(view, shape))
    whole, known = down[:, :, None, :, None] * across[:, None, :, None, :]  # Kronecker products
    return np.asarray((whole - known).reshape(side**2, side**2), np.float32)
