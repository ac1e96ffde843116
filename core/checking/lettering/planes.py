"""Rectangles and filters for single planes of a picture."""

import numpy as np
from PIL import Image

from rerunwatch.core.pictures.planes import Bytes, Floats

DETAIL_PX = 7  # what is wider than this is lighting or background, and not a stroke


Place = tuple[float, float, float, float]  # a box between the pixels


def cut(plane: Bytes, place: Place, width: int, height: int) -> Floats:
    """Part of a plane, at a given size. Past its edges, the outermost pixels repeat."""
    left, top = int(np.floor(place[0])) - 2, int(np.floor(place[1])) - 2
    rows, columns = np.arange(top, int(place[3]) + 3), np.arange(left, int(place[2]) + 3)
    part = Image.fromarray(plane.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))
    box = place[0] - left, place[1] - top, place[2] - left, place[3] - top
    return np.asarray(part.resize((width, height), Image.Resampling.BICUBIC, box), np.float32)


def mean_along(values: Floats, size: int, axis: int) -> Floats:
    """The running mean of an odd number of values. The outermost ones repeat."""
    values = values.swapaxes(0, axis)
    count, reach = len(values), size // 2
    padded = values.take(np.arange(-reach, count + reach), 0, mode="clip")
    strides = padded.strides[0], *padded.strides
    shifted = np.ndarray((size, *values.shape), padded.dtype, padded, strides=strides)
    total: Floats = np.add.reduce(shifted)
    return (total / np.float32(size)).swapaxes(0, axis)


def mean_around(values: Floats, size: int) -> Floats:
    return mean_along(mean_along(values, size, 0), size, 1)


def detail(luma: Floats) -> Floats:
    """The strokes: without the background, and without the finest grain, which coding alters."""
    smooth: Floats = 0.25 * luma + 0.75 * mean_around(luma, 3)
    return smooth - mean_around(luma, DETAIL_PX)
