"""What all feeds have shown, and the indexes of it."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.history.segments import REPEATED, SEARCHABLE, Segment
from rerunwatch.core.history.unsealed import Overflow, Unsealed
from rerunwatch.core.index.pieces import Features, Index
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.signatures import Table
from rerunwatch.core.sound.patches import PATCH_TERMS

MIN_COSINE = 0.72  # below it, a piece is not worth aligning
PROBES = 24  # cells, fewer than in the library: a large history is usual, and each feed asks it


class HistoryHit(NamedTuple):
    """A piece of history that resembles a query."""

    cosine: float
    query: int
    reel: Reel
    start_s: float


class MarkIndex:
    """First showings are indexed apart from repeats, so that a thousand copies cost nothing."""

    def __init__(
        self, reels: Mapping[str, Reel], table: Callable[[Segment], Table], terms: int
    ) -> None:
        """`table` gives a segment's marks, which have so many `terms`."""
        self._reels, self._table = reels, table
        self._firsts: Index[Segment | Overflow] = Index(PROBES)
        self._repeats: Index[Segment | Overflow] = Index(PROBES)
        self._unsealed = Unsealed(terms)
        self._overflows: list[Overflow] = []

    def __len__(self) -> int:
        """Of the segments."""
        unsealed = sum(len(overflow.marks) for overflow in self._overflows)
        return len(self._firsts) + len(self._repeats) - unsealed

    def add_marks(self, reel: Reel, marks: list[Mark]) -> None:
        for mark in marks:
            if mark.flags & SEARCHABLE and (overflow := self._unsealed.add(reel, mark)):
                self.drop_sealed()
                self._overflows.append(overflow)
                features = np.array([each.features for _, each in overflow.marks])
                flags = np.array([each.flags for _, each in overflow.marks])
                self._index(overflow, features, flags)

    def add(self, segment: Segment) -> None:
        if len(table := self._table(segment)):
            self._index(segment, table["features"], table["flags"])

    def remove(self, owner: Segment | Overflow) -> None:
        self._firsts.remove(owner)
        self._repeats.remove(owner)

    def drop_sealed(self) -> None:
        for overflow in [each for each in self._overflows if each.sealed]:
            self._overflows.remove(overflow)
            self.remove(overflow)

    def settle(self) -> None:
        """Apply changes to the indexes now, and not at the next query."""
        self._firsts.settle()
        self._repeats.settle()

    def firsts(self, features: Floats, count: int | None) -> list[HistoryHit]:
        """The best `count` first showings, or all, and the newest pieces. The best come first."""
        found = self._query(self._firsts, features, count) + [
            HistoryHit(cosine, query, reel, mark.start_s)
            for cosine, query, reel, mark in self._unsealed.query(features, MIN_COSINE)
            if not mark.sealed
        ]
        return sorted(found, key=lambda hit: -hit.cosine)

    def repeats(self, features: Floats, count: int | None) -> list[HistoryHit]:
        return self._query(self._repeats, features, count)

    def everywhere(self, features: Floats) -> list[HistoryHit]:
        return self.firsts(features, None) + self.repeats(features, None)

    def _index(self, owner: Segment | Overflow, features: Features, flags: Table) -> None:
        flags = flags & (SEARCHABLE | REPEATED)
        self._firsts.add(owner, features, (flags == SEARCHABLE).nonzero()[0])
        self._repeats.add(owner, features, (flags == SEARCHABLE | REPEATED).nonzero()[0])

    def _query(
        self, index: Index[Segment | Overflow], features: Floats, count: int | None
    ) -> list[HistoryHit]:
        found = []
        for cosine, query, at, row in index.query(features, count, MIN_COSINE):
            if isinstance(at, Segment):
                start_s = at.start_s + float(self._table(at)["start_s"][row])
                found.append(HistoryHit(cosine, query, self._reels[at.reel], start_s))
            else:
                reel, mark = at.marks[row]
                if not mark.sealed:
                    found.append(HistoryHit(cosine, query, reel, mark.start_s))
        return found


class History:
    """The reels, with one index of their pieces of pictures and one of their patches of sound."""

    def __init__(self) -> None:
        self._reels: dict[str, Reel] = {}
        self._open: dict[str, Reel] = {}
        self.pictures = MarkIndex(self._reels, attrgetter("pieces"), FEATURES)
        self.sound = MarkIndex(self._reels, attrgetter("patches"), PATCH_TERMS)
        self._indexes = self.pictures, self.sound

    def __iter__(self) -> Iterator[Reel]:
        return iter(self._reels.values())

    @property
    def pieces(self) -> int:
        return sum(map(len, self._indexes))

    def get(self, name: str) -> Reel | None:
        return self._reels.get(name)

    def open_reel(self, feed: str, name: str) -> Reel:
        """Start a reel. Its name must be new among all feeds and all time."""
        reel = self._reels[name] = self._open[name] = Reel(feed, name)
        return reel

    def close_reel(self, reel: Reel) -> None:
        del self._open[reel.name]
        for index in self._indexes:
            index.drop_sealed()
        self._forget_if_empty(reel)

    def add_marks(self, reel: Reel, marks: list[Mark]) -> None:
        """Add the newest pieces of an open reel."""
        reel.open_marks += marks
        self.pictures.add_marks(reel, marks)

    def add_patches(self, reel: Reel, patches: list[Mark]) -> None:
        reel.open_patches += patches
        self.sound.add_marks(reel, patches)

    def add(self, segment: Segment) -> None:
        if (reel := self._reels.get(segment.reel)) is None:
            reel = self._reels[segment.reel] = Reel(segment.feed, segment.reel)
        reel.insert(segment)
        for index in self._indexes:
            index.add(segment)

    def remove(self, segment: Segment) -> None:
        for index in self._indexes:
            index.remove(segment)
        (reel := self._reels[segment.reel]).drop(segment)
        self._forget_if_empty(reel)

    def settle(self) -> None:
        for index in self._indexes:
            index.settle()

    def _forget_if_empty(self, reel: Reel) -> None:
        if not reel.segments and reel.name not in self._open:
            del self._reels[reel.name]
