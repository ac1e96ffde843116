"""The index by which radio finds references. It is made only once a feed is radio."""

from collections.abc import Hashable, Iterator
from hashlib import blake2b
from typing import Generic, TypeVar

import numpy as np

from rerunwatch.core.index.pieces import Index
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Bytes, Floats
from rerunwatch.core.references.signatures import Signatures, quantise_features
from rerunwatch.core.sound import beds, stored
from rerunwatch.core.sound.levels import STEP_S, Sound, audible_span, decibels, frames_of
from rerunwatch.core.sound.patches import MIN_COSINE, PATCH, patches

PATCH_EVERY = 15  # frames, so that an airing is found within two seconds
SHORTLIST = 64  # hits for one batch
BED_S = 4.5, 60.0  # the lengths of the spots whose music is looked for under other voices
BEDS, MIN_ENDING = 4, 0.1  # that are tried at one moment, and the cosine that their endings need

Owner = TypeVar("Owner", bound=Hashable)


class KnownMix(Generic[Owner]):
    """One mix of all the references that have the very same sound, such as one spot's prices."""

    def __init__(self, owners: dict[Owner, Signatures], number: int, levels: Bytes) -> None:
        self.owners, self._number = owners, number
        self.known = audible_span(levels) or (0.0, 0.0)
        starts = range(round(self.known[0] / STEP_S), len(levels) - PATCH + 1, PATCH_EVERY)
        self.starts, vectors = patches(Sound(0, levels), starts)
        self.features = quantise_features(vectors)
        self._signatures = next(iter(owners.values()))
        self.ending = None
        if BED_S[0] <= self.known[1] - self.known[0] <= BED_S[1] + STEP_S:
            last = levels[: frames_of(self.known).stop][-beds.ENDING :]
            self.ending = quantise_features(beds.ending(beds.notes(decibels(last))))

    def levels(self, first: int, last: int) -> Bytes:
        self._signatures = next(iter(self.owners.values()), self._signatures)
        mixes = stored.decode_mixes(self._signatures.extra(stored.PART))
        return (mixes[self._number] if mixes else Sound.empty()).levels(first, last)


class SoundIndex(Generic[Owner]):
    def __init__(self) -> None:
        self._index: Index[KnownMix[Owner]] = Index()
        self._waiting: dict[Owner, Signatures] = {}
        self._mixes: dict[bytes, list[KnownMix[Owner]]] = {}  # by the digest of their part
        self._digests: dict[Owner, bytes] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._digests)

    def add(self, owner: Owner, signatures: Signatures) -> None:
        if stored.PART in signatures.extras:
            self._waiting[owner] = signatures

    def remove(self, owner: Owner) -> None:
        self._waiting.pop(owner, None)
        if digest := self._digests.pop(owner, None):
            del (owners := self._mixes[digest][0].owners)[owner]
            for mix in [] if owners else self._mixes.pop(digest):
                self._index.remove(mix)

    def query(self, vectors: Floats) -> Iterator[tuple[float, int, KnownMix[Owner], float]]:
        """The best first: each hit's cosine, its query, its mix and where it starts in that."""
        for owner, signatures in list(self._waiting.items()):
            if part := signatures.extra(stored.PART):  # or else it cannot be had at the moment
                self._enter(owner, self._waiting.pop(owner), part)
        for cosine, query, mix, row in self._index.query(vectors, SHORTLIST, MIN_COSINE):
            yield cosine, query, mix, float(mix.starts[row]) * STEP_S

    def by_ending(self, vectors: Floats) -> list[KnownMix[Owner]]:
        """The few spots whose music ends most like one of these."""
        mixes = [mix for each in self._mixes.values() for mix in each if mix.ending is not None]
        if not mixes:
            return []
        endings = np.array([mix.ending for mix in mixes], np.float32)
        cosines = (unit(endings) @ vectors.T).max(axis=1)
        return [mixes[n] for n in cosines.argsort()[-BEDS:] if cosines[n] > MIN_ENDING]

    def _enter(self, owner: Owner, signatures: Signatures, part: bytes) -> None:
        digest = blake2b(part).digest()
        if digest not in self._mixes:
            owners, mixes = {owner: signatures}, enumerate(stored.decode_mixes(part))
            self._mixes[digest] = [KnownMix(owners, n, m.levels(0, m.count)) for n, m in mixes]
            for mix in self._mixes[digest]:
                self._index.add(mix, mix.features)
        self._mixes[digest][0].owners[owner], self._digests[owner] = signatures, digest
