"""An index of single pictures, for a feed that is being skimmed."""

from typing import NamedTuple

import numpy as np

from rerunwatch.core.index.pieces import Features, Index
from rerunwatch.core.pictures.planes import Floats, Mask
from rerunwatch.core.references.signatures import Signatures, Table
from rerunwatch.core.references.single_pictures import choose, is_elusive

MAX_WHOLE_S = 10 * 3600  # of a larger library, only each reference's two ends are indexed
HITS = 48  # for one key frame in all its views; a slow shot gives many
# The cosine that a hit needs, in a small index and in a large one. A picture between two indexed
# ones reaches the first through any chain, and nearly always the second. Chance grows with size.
MIN_COSINES, AT_SIZES = (0.84, 0.93), (2_000, 200_000)
# One step of building, which keeps the feeds waiting for about a tenth of a second.
STEP_TRACKS, STEP_REFERENCES, STEP_PICTURES = 128, 2_000, 10_000


class KeyFrameHit(NamedTuple):
    """A reference's picture that a key frame resembles."""

    cosine: float
    query: int
    signatures: Signatures
    time: float
    descriptor: Features | Floats


class KeyFrameIndex:
    """A piece's mean says little of one picture in fast motion, so skimming has its own index."""

    def __init__(self) -> None:
        self._index: Index[Signatures] = Index()
        self._waiting: dict[Signatures, Mask] = {}
        self._tables: dict[Signatures, Table] = {}
        self._elusive: set[Signatures] = set()
        self._in_part: set[Signatures] = set()

    @property
    def is_whole(self) -> bool:
        """Whether it holds the middle of every reference too."""
        return not self._in_part

    @property
    def sees_past_flat(self) -> bool:
        """Whether each reference is sure to show a key frame that is indexed, and so not flat."""
        return self.is_whole and not self._elusive

    @property
    def min_cosine(self) -> float:
        return float(np.interp(np.log1p(len(self._index)), np.log(AT_SIZES), MIN_COSINES))

    def add(self, signatures: Signatures, pieces: Mask) -> None:
        """Have `build` index the pictures of some pieces."""
        self._waiting[signatures] = pieces

    def remove(self, signatures: Signatures) -> None:
        self._index.remove(signatures)
        self._waiting.pop(signatures, None)
        self._tables.pop(signatures, None)
        self._elusive.discard(signatures)
        self._in_part.discard(signatures)

    def build(self, library_s: float) -> bool:
        """Take one more step, if any is due. True once every reference is indexed."""
        whole, left = library_s <= MAX_WHOLE_S, 1.0
        while self._waiting and left > 0:
            signatures, pieces = self._waiting.popitem()
            if not self._enter(signatures, pieces, whole):
                self._waiting[signatures] = pieces
                return False
            left -= 1 / (STEP_TRACKS if whole or signatures.ends is None else STEP_REFERENCES)
        return not self._waiting and self._index.fill(STEP_PICTURES)

    def query(self, descriptors: Floats, floor: float) -> list[KeyFrameHit]:
        hits = []
        for cosine, query, signatures, row in self._index.query(descriptors, HITS, floor):
            table = self._tables[signatures]
            time, known = float(table["time"][row]), table["descriptor"][row]
            hits.append(KeyFrameHit(cosine, query, signatures, time, known))
        return hits

    def _enter(self, signatures: Signatures, pieces: Mask, whole: bool) -> bool:
        """False if its track is needed, and cannot be had at the moment."""
        table = None if whole else signatures.ends
        if table is None and not signatures.descriptors(0, 1).any():
            return False
        if whole:
            track = signatures.descriptors(0, signatures.count)
            table = choose(track, signatures.step_s)
            if is_elusive(track, signatures.step_s):
                self._elusive.add(signatures)
        else:
            self._in_part.add(signatures)
        self._tables[signatures] = table = signatures.choose_ends() if table is None else table
        rows = None if pieces.all() else pieces[signatures.piece_at(table["time"])].nonzero()[0]
        self._index.add(signatures, table["descriptor"], rows)
        return True
