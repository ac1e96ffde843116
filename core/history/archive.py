"""What all feeds have shown, and the indexes of it."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rerunwatch.core.analysis.pictures import Floats
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.history.segments import REPEATED, SEARCHABLE, Segment
from rerunwatch.core.references.index import Index

MIN_COSINE = 0.72


class Moment(NamedTuple):
    """A piece of history that resembles a query."""

    cosine: float
    query: int
    reel: Reel
    start_s: float


class History:
    """First showings are indexed apart from repeats, so that a thousand copies cost nothing."""

    def __init__(self) -> None:
        self._reels: dict[str, Reel] = {}
        self._open: dict[str, Reel] = {}
        self._firsts: Index[Segment] = Index()
        self._repeats: Index[Segment] = Index()

    def __iter__(self) -> Iterator[Reel]:
        return iter(self._reels.values())

    @property
    def pieces(self) -> int:
        return len(self._firsts) + len(self._repeats)

    def open_reel(self, feed: str, name: str) -> Reel:
        """Start a reel. Its name must be new among all feeds and all time."""
        reel = self._reels[name] = self._open[name] = Reel(feed, name)
        return reel

    def close_reel(self, reel: Reel) -> None:
        del self._open[reel.name]
        self._forget_if_empty(reel)

    def add(self, segment: Segment) -> None:
        if (reel := self._reels.get(segment.reel)) is None:
            reel = self._reels[segment.reel] = Reel(segment.feed, segment.reel)
        reel.insert(segment)
        features, flags = (
            segment.pieces["features"],
            segment.pieces["flags"] & (SEARCHABLE | REPEATED),
        )
        self._firsts.add(segment, features, (flags == SEARCHABLE).nonzero()[0])
        self._repeats.add(segment, features, (flags == SEARCHABLE | REPEATED).nonzero()[0])

    def remove(self, segment: Segment) -> None:
        self._firsts.remove(segment)
        self._repeats.remove(segment)
        (reel := self._reels[segment.reel]).drop(segment)
        self._forget_if_empty(reel)

    def settle(self) -> None:
        """Apply changes to the indexes now, and not at the next query."""
        self._firsts.settle()
        self._repeats.settle()

    def firsts(self, features: Floats, count: int) -> list[Moment]:
        """Among first showings, and whatever is not sealed yet. The best come first."""
        found = self._query(self._firsts, features, count) + self._unsealed(features)
        return sorted(found, key=lambda moment: -moment.cosine)

    def repeats(self, features: Floats, count: int) -> list[Moment]:
        return self._query(self._repeats, features, count)

    def _query(self, index: Index[Segment], features: Floats, count: int) -> list[Moment]:
        if not len(index):
            return []
        return [
            Moment(
                cosine, query, self._reels[at.reel], at.start_s + float(at.pieces["start_s"][row])
            )
            for cosine, query, at, row in index.query(features, count, MIN_COSINE)
        ]

    def _unsealed(self, features: Floats) -> list[Moment]:
        if not (reels := list(self._open.values())):
            return []
        cosines = features @ np.concatenate([reel.open_features for reel in reels]).T
        firsts = list(accumulate((len(reel.open_marks) for reel in reels), initial=0))
        found = []
        for query, row in np.argwhere(cosines > MIN_COSINE).tolist():
            number = bisect_right(firsts, row) - 1
            mark = reels[number].open_marks[row - firsts[number]]
            found.append(Moment(cosines.item(query, row), query, reels[number], mark.start_s))
        return found

    def _forget_if_empty(self, reel: Reel) -> None:
        if not reel.segments and reel.name not in self._open:
            del self._reels[reel.name]
