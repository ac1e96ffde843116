"""Choosing the pictures of a track by which a feed's key frames can find it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.pictures.descriptors import TERMS, flatness
from rerunwatch.core.pictures.planes import Floats

MAX_GAP_S = 2.1  # between the key frames of a feed that is skimmed; a wider one would delay alerts
SPACING = 0.35  # the distance that the descriptors travel from one chosen picture to the next
MAX_SPACING_S = 0.5  # in a slow shot, so that a hit still tells the time
FLAT = 0.6  # the flatness from which pictures are left out, as they resemble too much
PICTURE = np.dtype([("time", "<f4"), ("descriptor", "i1", TERMS)])
SCALE = 127


def choose(track: Floats, step_s: float, first: int = 0) -> NDArray[Any]:
    """A table of PICTURE, from a part of a track that begins at the number `first`."""
    steps = np.sqrt(np.maximum(2 - 2 * np.vecdot(track[1:], track[:-1]), 0)) / SPACING
    travelled = np.maximum(steps, step_s / MAX_SPACING_S).cumsum().astype(np.intp)
    chosen = (np.diff(travelled, prepend=[-1, 0]) > 0) & (flatness(track) < FLAT)
    table = np.zeros(np.count_nonzero(chosen), PICTURE)
    table["time"] = (first + chosen.nonzero()[0]) * step_s
    table["descriptor"] = np.rint(track[chosen] * SCALE)
    return table


def is_elusive(track: Floats, step_s: float) -> bool:
    """Whether all of a feed's key frames may fall on its flat pictures."""
    edges = np.flatnonzero(np.diff(flatness(track) < FLAT, prepend=False, append=False))
    return bool((edges[1::2] - edges[::2]).max(initial=0) * step_s < MAX_GAP_S)
