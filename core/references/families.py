"""Families: versions of one spot, which are as long as each other and mostly the same pictures.

Only outlines are needed to form them, since a large library holds no more in memory. Two versions
that are not recognised as a family are still told apart, but each is followed by itself.
"""

from math import isclose

import numpy as np

from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Mask
from rerunwatch.core.references.signatures import LETTERING, Signatures

# Between pieces. Coding and a price leave more, and the same scene at another moment has less.
SAME_COSINE = 0.998
MIN_SHARED = 0.4  # of a version's length
KEYS, KEY_BITS = 6, 20  # a key is the same for two in three pieces that are just alike enough

_PLANES = np.random.default_rng(0).standard_normal((KEYS, FEATURES, KEY_BITS), np.float32)


def keys(signatures: Signatures) -> list[int]:
    """Hashes of a few pieces, of which two versions nearly always share one."""
    if LETTERING not in signatures.extras:
        return []  # it could not be told from other versions
    length_s = round(signatures.duration_s)
    rows = signatures.piece_at((np.arange(KEYS) + 0.5) * (length_s / KEYS))
    signs = (signatures.pieces["features"][rows, None] @ _PLANES)[:, 0] > 0
    hashes: list[int] = (signs @ (1 << np.arange(KEY_BITS)) + (length_s << KEY_BITS)).tolist()
    return hashes


def own_pieces(version: Signatures, first: Signatures) -> Mask | None:
    """Which of a version's pieces the first one does not have. None if it is another spot."""
    if abs(version.count - first.count) > 1 or not isclose(
        version.step_s, first.step_s, rel_tol=0.01
    ):
        return None  # they would not share one time line
    pieces = version.pieces
    others = first.pieces[first.piece_at(pieces["start_s"] + pieces["length_s"] / 2)]
    cosines = np.vecdot(*(unit(each["features"].astype(np.float32)) for each in (pieces, others)))
    own: Mask = cosines < SAME_COSINE
    lengths = pieces["length_s"].astype(np.float32)
    return own if lengths[~own].sum() >= MIN_SHARED * lengths.sum() else None
