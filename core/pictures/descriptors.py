"""The small description of one picture that alignment compares."""

from functools import lru_cache

import numpy as np

from rerunwatch.core.pictures import hidden
from rerunwatch.core.pictures.planes import (
    BLACK,
    HEIGHT,
    NEUTRAL,
    SMALL_HEIGHT,
    SMALL_WIDTH,
    WIDTH,
    Bytes,
    Floats,
    Pictures,
)
from rerunwatch.core.pictures.views import View, cosine_matrix

TERMS = 64  # 47 of luma, 8 of each chroma plane, and flatness
_LUMA_SIDE, _CHROMA_SIDE = 7, 3
_FLAT = 1.5  # the contrast, in weighted luma levels, at which a picture is half flat
_CHROMA_VARIANCE = 0.1  # of luma's, in a usual picture
_UNKNOWN = 0.0003  # the variance, by `hidden.unknown`, at which a blend of terms counts half
_TRACE = 0.12  # of its length; with less in view, a descriptor is a trace of the rest, and as flat

Views = tuple[View, ...]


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
    """The DCT of one kind of plane, in each of several views."""

    def __init__(self, views: Views, height: int, width: int, side: int, zero: int) -> None:
        pairs = (hidden.matrices(cosine_matrix, view, (height, width), side) for view in views)
        rows, columns = map(np.array, zip(*pairs, strict=True))
        self._used = ..., _used(rows), _used(columns)  # about half of the pixels
        rows, columns = rows[..., self._used[1]], columns[..., self._used[2]].mT
        self._zero = zero * rows.sum(axis=2, keepdims=True) * columns.sum(axis=1, keepdims=True)
        self._rows, self._columns = np.concatenate(rows), np.ascontiguousarray(columns)

    def __call__(self, planes: Bytes) -> Floats:
        """From (planes, height, width) to (views, planes, terms)."""
        views, width, side = self._columns.shape
        down = self._rows @ planes[self._used].astype(np.float32)  # one product for all the views
        terms: Floats = down.reshape(len(planes), views, side, width) @ self._columns - self._zero
        return terms.reshape(len(planes), views, side**2).swapaxes(0, 1)


def _used(matrices: Floats) -> slice:
    places = np.flatnonzero(matrices[:, 0].any(axis=0)).tolist() or [0]
    return slice(places[0], places[-1] + 1)


@lru_cache(maxsize=128)
def _transforms(views: Views) -> tuple[_Transform, _Transform]:
    return (
        _Transform(views, HEIGHT, WIDTH, _LUMA_SIDE, BLACK),
        _Transform(views, SMALL_HEIGHT, SMALL_WIDTH, _CHROMA_SIDE, NEUTRAL),
    )


def describe(pictures: Pictures, view: View) -> Floats:
    """A unit vector for each picture. Brightness and contrast do not change it.

    The last term is near 1 for a flat picture, so that black agrees with black and nothing else.
    """
    if view not in pictures.described:
        pictures.described[view] = visible(describe_views(pictures, (view,))[0], view)
    return pictures.described[view]


def describe_views(pictures: Pictures, views: Views) -> Floats:
    """The same as (views, pictures, TERMS), at little more than the cost of one view.

    What a view hides is filled in, and counts in full.
    """
    luma, chroma = _transforms(views)
    terms = np.zeros((len(views), len(pictures), TERMS), np.float32)
    terms[..., :47] = luma(pictures.luma)[..., 1:-1]
    planes = pictures.chroma.reshape(-1, SMALL_HEIGHT, SMALL_WIDTH)
    terms[..., 47:-1] = chroma(planes)[..., 1:].reshape(*terms.shape[:2], 16)
    terms *= _WEIGHTS
    terms[..., -1] = _FLAT
    return unit(terms)


@lru_cache(maxsize=256)
def visibility(view: View) -> Floats:
    """The matrix that weights down what descriptors owe to the part that a view hides."""
    if not view.hides:
        return np.eye(TERMS, dtype=np.float32)
    unknown = np.zeros((TERMS, TERMS), np.float32)
    unknown[:47, :47] = hidden.unknown(view, (HEIGHT, WIDTH), _LUMA_SIDE)[1:-1, 1:-1]
    chroma = hidden.unknown(view, (SMALL_HEIGHT, SMALL_WIDTH), _CHROMA_SIDE)[1:, 1:]
    unknown[47:55, 47:55] = unknown[55:-1, 55:-1] = _CHROMA_VARIANCE * chroma
    unknown *= np.outer(_WEIGHTS, _WEIGHTS) / _UNKNOWN
    return np.asarray(np.linalg.inv(np.eye(TERMS) + unknown), np.float32)


def visible(descriptors: Floats, view: View) -> Floats:
    """Descriptors of only the part that a view shows."""
    if not view.hides:
        return descriptors
    shown = descriptors @ visibility(view)
    lacking = _TRACE - np.sqrt(np.vecdot(shown, shown))
    shown[..., -1] = np.maximum(shown[..., -1], lacking)
    return unit(shown)


def unit(vectors: Floats, floor: float = 1e-6) -> Floats:
    """Scaled to unit length, or less where the length is near `floor`."""
    scaled: Floats = vectors / np.sqrt(np.vecdot(vectors, vectors) + floor**2)[..., None]
    return scaled


def flatness(descriptors: Floats) -> Floats:
    """1 for a picture of one colour, near 0 for any with visible detail."""
    return descriptors[..., -1] ** 2
