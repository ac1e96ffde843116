"""An index of single pictures, for a feed that is being skimmed."""

from typing import NamedTuple

import numpy as np

from rerunwatch.core.index.pieces import Features, Index
from rerunwatch.core.pictures.descriptors import flatness
from rerunwatch.core.pictures.planes import Floats, Mask, Times
from rerunwatch.core.references.signatures import Signatures

SPACING = 0.35  # the distance that the descriptors travel from one indexed picture to the next
MAX_SPACING_S = 0.5  # in a slow shot, so that a hit still tells the time
MIN_COSINE = 0.84  # a picture between two indexed ones, through a poor chain, is still this near
HITS = 48  # for one key frame in all its views; a slow shot gives many
FLAT = 0.6  # the flatness from which pictures are left out, as they resemble too much


class KeyFrameHit(NamedTuple):
    """A reference's picture that a key frame resembles."""

    cosine: float
    query: int
    signatures: Signatures
    time: float
    descriptor: Features


class KeyFrameIndex:
    """A piece's mean says little of one picture in fast motion, so skimming has its own index."""

    def __init__(self) -> None:
        self._index: Index[Signatures] = Index()
        self._rows: dict[Signatures, tuple[Times, Features]] = {}

    def add(self, signatures: Signatures, pieces: Mask) -> bool:
        """Index the pictures of some pieces. False if the track cannot be had at the moment."""
        if not (track := signatures.descriptors(0, signatures.count)).any():
            return False
        steps = np.sqrt(np.maximum(2 - 2 * np.vecdot(track[1:], track[:-1]), 0)) / SPACING
        travelled = np.maximum(steps, signatures.step_s / MAX_SPACING_S).cumsum().astype(np.intp)
        chosen = (np.diff(travelled, prepend=[-1, 0]) > 0) & (flatness(track) < FLAT)
        chosen &= pieces[signatures.piece_at(np.arange(len(track)) * signatures.step_s)]
        descriptors = np.rint(track[chosen] * 127).astype(np.int8)
        self._rows[signatures] = chosen.nonzero()[0] * signatures.step_s, descriptors
        self._index.add(signatures, descriptors)
        return True

    def remove(self, signatures: Signatures) -> None:
        self._index.remove(signatures)
        self._rows.pop(signatures, None)

    def query(self, descriptors: Floats, floor: float = MIN_COSINE) -> list[KeyFrameHit]:
        hits = []
        for cosine, query, signatures, row in self._index.query(descriptors, HITS, floor):
            times, known = self._rows[signatures]
            hits.append(KeyFrameHit(cosine, query, signatures, float(times[row]), known[row]))
        return hits
