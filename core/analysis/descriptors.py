"""The small description of one picture that alignment compares."""

from functools import lru_cache

import numpy as np

from rerunwatch.core.analysis.pictures import (
    BLACK,
    HEIGHT,
    NEUTRAL,
    SMALL_HEIGHT,
    SMALL_WIDTH,
    WIDTH,
    Floats,
    Pictures,
)
from rerunwatch.core.analysis.views import CENTRE, View, cosine_matrix

TERMS = 64  # 47 of luma, 8 of each chroma plane, and flatness
_LUMA_SIDE, _CHROMA_SIDE = 7, 3
_FLAT = 1.5  # the contrast, in weighted luma levels, at which a picture is half flat


def _frequency_weights(side: int) -> Floats:
    """Pictures have most of their energy in the lowest terms, which tell the least apart."""
    rows, columns = np.indices((side, side), np.float32)
    weights: Floats = np.sqrt(np.hypot(rows, columns)).ravel()
    return weights


_WEIGHTS = np.concatenate(
    [_frequency_weights(_LUMA_SIDE)[1:-1], *[_frequency_weights(_CHROMA_SIDE)[1:]] * 2, [0]],
    dtype=np.float32,
)


class _Transform:
    """One view's DCT of one kind of plane."""

    def __init__(self, view: View, height: int, width: int, side: int, zero: int) -> None:
        self._rows = cosine_matrix(view.y, view.height * CENTRE, height, side)
        self._columns = cosine_matrix(view.x, view.width * CENTRE, width, side).T
        self._zero = zero * np.outer(self._rows.sum(axis=1), self._columns.sum(axis=0))

    def __call__(self, planes: Floats) -> Floats:
        terms: Floats = self._rows @ planes @ self._columns - self._zero
        return terms.reshape(*planes.shape[:-2], self._zero.size)


@lru_cache(maxsize=256)
def _transforms(view: View) -> tuple[_Transform, _Transform]:
    return (
        _Transform(view, HEIGHT, WIDTH, _LUMA_SIDE, BLACK),
        _Transform(view, SMALL_HEIGHT, SMALL_WIDTH, _CHROMA_SIDE, NEUTRAL),
    )


def describe(pictures: Pictures, view: View) -> Floats:
    """A unit vector for each picture. Brightness and contrast do not change it.

    The last term is near 1 for a flat picture, so that black agrees with black and nothing else.
    """
    luma, chroma = _transforms(view)
    terms = np.zeros((len(pictures), TERMS), np.float32)
    terms[:, :47] = luma(pictures.luma.astype(np.float32))[:, 1:-1]
    terms[:, 47:-1] = chroma(pictures.chroma.astype(np.float32))[:, :, 1:].reshape(-1, 16)
    terms *= _WEIGHTS
    terms[:, -1] = _FLAT
    return unit(terms)


def unit(vectors: Floats, floor: float = 1e-6) -> Floats:
    """Scaled to unit length, or less where the length is near `floor`."""
    scaled: Floats = vectors / np.sqrt(np.vecdot(vectors, vectors) + floor**2)[..., None]
    return scaled


def flatness(descriptors: Floats) -> Floats:
    """1 for a picture of one colour, near 0 for any with visible detail."""
    return descriptors[..., -1] ** 2
