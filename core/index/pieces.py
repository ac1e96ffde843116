"""Latent semantic indexing: pieces are compared in the truncated SVD space of their features."""

from collections import deque
from collections.abc import Hashable, Iterator
from itertools import count
from math import inf
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.index.neighbours import PROBES, CellSearch, FlatSearch, Ids
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Floats

DIMENSIONS = 64
MAX_SCANNED = 20_000  # rows, about seven hours; more go into cells
ALWAYS_REFIT = 2_000  # so few rows may not span what the next reference brings
_BLOCK = 50_000  # rows projected at a time
# A new fit of a large index is filled while the old one serves, so that no query waits long: by
# twice the rows that were just added, and this many more.
_REFILLED = 2_000
_DEAD_SHARE = 0.02  # of the rows in cells, that may be removed ones

Owner = TypeVar("Owner", bound=Hashable)
Features = NDArray[np.int8]


def lsi_basis(features: Floats, dimensions: int = DIMENSIONS) -> Floats:
    """The first singular vectors of the feature matrix, one a column.

    They come from the features' own products, so that one row is enough to give a full basis.
    """
    _, vectors = np.linalg.eigh((features.T @ features).astype(np.float64))
    return np.ascontiguousarray(vectors[:, ::-1][:, :dimensions], np.float32)


class Hit(NamedTuple, Generic[Owner]):
    cosine: float
    query: int
    owner: Owner
    row: int


class _Entry(NamedTuple, Generic[Owner]):
    serial: int
    owner: Owner
    features: Features
    rows: NDArray[np.intp]  # which of them are indexed

    def ids(self) -> Ids:
        return (self.serial << 32) + self.rows.astype(np.int64)


def _blocks(entries: list[_Entry[Owner]]) -> Iterator[tuple[Ids, Floats]]:
    ends = np.cumsum([len(entry.rows) for entry in entries]) // _BLOCK
    first = 0
    for last in [*(np.diff(ends).nonzero()[0] + 1).tolist(), len(entries)]:
        if block := entries[first:last]:
            features = [entry.features[entry.rows] for entry in block]
            ids = np.concatenate([entry.ids() for entry in block])
            yield ids, unit(np.concatenate(features, dtype=np.float32))
        first = last


class _Fit(Generic[Owner]):
    """A basis and cells that suit the entries as they were at one time, and the vectors in them."""

    def __init__(self, entries: dict[int, _Entry[Owner]], size: int, probes: int) -> None:
        stride = size // MAX_SCANNED + 1
        chosen = list(entries.values())[:: stride if len(entries) > 100 * stride else 1]
        sample = np.concatenate([features for _, features in _blocks(chosen)])
        sample = sample[:: len(sample) // (2 * MAX_SCANNED) + 1]
        self.basis = lsi_basis(sample)
        self.vectors = (
            CellSearch(sample @ self.basis, probes) if stride > 1 else FlatSearch(DIMENSIONS)
        )
        self.waiting = deque(entries)  # serials, to be added
        self.newest = self.waiting[-1]
        self._entries = entries
        self._removed: list[Ids] = []
        self._dead = 0

    @property
    def scanned(self) -> bool:
        return isinstance(self.vectors, FlatSearch)

    def fill(self, rows: float = inf) -> None:
        """Add about so many of the rows that wait."""
        taken = []
        while self.waiting and rows > 0:
            if entry := self._entries.get(self.waiting.popleft()):
                taken.append(entry)
                rows -= len(entry.rows)
        for ids, features in _blocks(taken):
            self.vectors.add(ids, features @ self.basis)

    def remove(self, ids: Ids) -> None:
        self._removed.append(ids)
        self._dead += len(ids)

    def sweep(self, size: int) -> None:
        # Cells are swept whole, so what is removed waits there until it is worth the sweep.
        if self._dead > (0 if self.scanned else size * _DEAD_SHARE):
            self.vectors.remove(np.concatenate(self._removed))
            self._removed, self._dead = [], 0


class Index(Generic[Owner]):
    """Rows of features, each belonging to an owner. Changes are applied by the next query."""

    def __init__(self, probes: int = PROBES) -> None:
        self._probes, self._serials = probes, count()
        self._serial_of: dict[Owner, int] = {}
        self._entries: dict[int, _Entry[Owner]] = {}
        self._fits: list[_Fit[Owner]] = []  # the one in use, and any that is being filled
        self._size = 0
        self._fitted = 0  # rows that the newest fit was made from, and that are still here
        self._added = 0  # rows, since it was last settled
        self._settled = True

    def __len__(self) -> int:
        return self._size

    def add(self, owner: Owner, features: Features, rows: NDArray[np.intp] | None = None) -> None:
        """Index these rows of the features, or all of them."""
        rows = np.arange(len(features)) if rows is None else rows
        if len(rows):
            serial = self._serial_of[owner] = next(self._serials)
            self._entries[serial] = _Entry(serial, owner, features, rows)
            for fit in self._fits:
                fit.waiting.append(serial)
            self._size += len(rows)
            self._added += len(rows)
            self._settled = False

    def remove(self, owner: Owner) -> None:
        if (serial := self._serial_of.pop(owner, None)) is not None:
            ids = self._entries.pop(serial).ids()
            for fit in self._fits:
                fit.remove(ids)
            self._size -= len(ids)
            if self._fits and serial <= self._fits[-1].newest:
                self._fitted -= len(ids)
            self._settled = False

    def fill(self, rows: int) -> bool:
        """Do so many rows' share of a large load. True once a query would not have to do any."""
        if self._size and not self._fits:
            self._refit()
        for fit in self._fits[:1]:
            fit.fill(rows)
        return not (self._fits and self._fits[0].waiting)

    def settle(self) -> None:
        """Apply the changes now. After a large load this takes seconds."""
        if not self._size:
            self._fits = []
            return
        if self._is_outgrown():
            self._refit()
        newest = self._fits[-1]
        at_once = newest.scanned or self._fits[0].scanned or len(self._fits) == 1
        newest.fill(inf if at_once else 2 * self._added + _REFILLED)
        if not newest.waiting:
            self._fits = [newest]
        self._fits[0].fill()
        self._fits[0].sweep(self._size)
        self._added, self._settled = 0, len(self._fits) == 1

    def query(self, features: Floats, count: int | None, floor: float) -> Iterator[Hit[Owner]]:
        """The best `count` hits of all the queries, or all above `floor`, the best first."""
        if not self._size:
            return iter(())
        if not self._settled:
            self.settle()
        fit = self._fits[0]
        cosines, queries, ids = fit.vectors.search(features @ fit.basis, count, floor)
        best = np.argsort(-cosines, kind="stable")[:count]
        found = zip(cosines[best].tolist(), queries[best].tolist(), ids[best].tolist(), strict=True)
        return (  # a look-up needs only the first few
            Hit(cosine, query, entry.owner, number & 0xFFFFFFFF)
            for cosine, query, number in found
            if (entry := self._entries.get(number >> 32))
        )

    def project(self, features: Floats) -> Floats:
        """Unit vectors in the space that the last query searched."""
        return unit(features @ self._fits[0].basis)

    def _refit(self) -> None:
        self._fits = [*self._fits[:1], _Fit(self._entries, self._size, self._probes)]
        self._fitted = self._size

    def _is_outgrown(self) -> bool:
        """Whether most rows are new to the fit, by growth or by replacement, or it is too small."""
        if not self._fits or self._size > 2 * self._fitted:
            return True
        crowded = self._fits[-1].scanned and self._size > MAX_SCANNED
        return crowded or bool(self._added and self._size < ALWAYS_REFIT)
