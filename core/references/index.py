"""Latent semantic indexing: pieces are compared in the truncated SVD space of their features."""

from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.analysis.descriptors import unit
from rerunwatch.core.analysis.pictures import Floats
from rerunwatch.core.references.neighbours import Cells, Ids, Scan

DIMENSIONS = 64
MAX_SCANNED = 20_000  # rows, about seven hours; more go into cells
ALWAYS_REFIT = 2_000  # so few rows may not span what the next reference brings
_BLOCK = 50_000  # rows projected at a time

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
    owner: Owner
    features: Features
    rows: NDArray[np.intp]  # which of them are indexed

    def ids(self, serial: int) -> Ids:
        return (serial << 32) + self.rows.astype(np.int64)


class Index(Generic[Owner]):
    """Rows of features, each belonging to an owner. Changes are applied by the next query."""

    def __init__(self) -> None:
        self._serials = count()
        self._serial_of: dict[Owner, int] = {}
        self._entries: dict[int, _Entry[Owner]] = {}
        self._added: list[int] = []
        self._removed: list[Ids] = []
        self._size = self._fitted = self._dead = 0
        self._basis = np.zeros((0, DIMENSIONS), np.float32)
        self._vectors: Scan | Cells = Scan(DIMENSIONS)

    def __len__(self) -> int:
        return self._size

    def add(self, owner: Owner, features: Features, rows: NDArray[np.intp] | None = None) -> None:
        """Index these rows of the features, or all of them."""
        rows = np.arange(len(features)) if rows is None else rows
        if len(rows):
            serial = self._serial_of[owner] = next(self._serials)
            self._entries[serial] = _Entry(owner, features, rows)
            self._added.append(serial)
            self._size += len(rows)

    def remove(self, owner: Owner) -> None:
        if (serial := self._serial_of.pop(owner, None)) is not None:
            self._removed.append(ids := self._entries.pop(serial).ids(serial))
            self._size -= len(ids)
            self._dead += len(ids)

    def settle(self) -> None:
        """Apply the changes now. After a large load this takes seconds."""
        scanned = isinstance(self._vectors, Scan)
        outgrown = self._size > min(2 * self._fitted, MAX_SCANNED) or self._size < ALWAYS_REFIT
        if self._added and self._size and scanned and outgrown:
            self._refit()
        for ids, features in self._blocks(self._added):
            self._vectors.add(ids, features @ self._basis)
        self._added = []
        # Cells are swept whole, so what is removed waits there until it is worth the sweep.
        if self._dead > (0 if scanned else self._size // 50):
            self._vectors.remove(np.concatenate(self._removed))
            self._removed, self._dead = [], 0

    def query(self, features: Floats, count: int, floor: float) -> Iterator[Hit[Owner]]:
        """The best hits over all the queries, with a cosine above `floor`, the best first."""
        if not self._size:
            return iter(())
        if self._added or self._dead:
            self.settle()
        cosines, queries, ids = self._vectors.search(features @ self._basis, count, floor)
        best = np.argsort(-cosines, kind="stable")[:count]
        found = zip(cosines[best].tolist(), queries[best].tolist(), ids[best].tolist(), strict=True)
        return (  # a look-up needs only the first few
            Hit(cosine, query, entry.owner, number & 0xFFFFFFFF)
            for cosine, query, number in found
            if (entry := self._entries.get(number >> 32))
        )

    def _refit(self) -> None:
        stride = self._size // MAX_SCANNED + 1
        self._added = list(self._entries)
        chosen = self._added[:: stride if len(self._added) > 100 * stride else 1]
        sample = np.concatenate([features for _, features in self._blocks(chosen)])
        sample = sample[:: len(sample) // (2 * MAX_SCANNED) + 1]
        self._basis, self._fitted = lsi_basis(sample), self._size
        self._vectors = Cells(sample @ self._basis) if stride > 1 else Scan(DIMENSIONS)
        self._removed, self._dead = [], 0

    def _blocks(self, serials: list[int]) -> Iterator[tuple[Ids, Floats]]:
        live = [(serial, entry) for serial in serials if (entry := self._entries.get(serial))]
        ends = np.cumsum([len(entry.rows) for _, entry in live]) // _BLOCK
        first = 0
        for last in [*(np.diff(ends).nonzero()[0] + 1).tolist(), len(live)]:
            if block := live[first:last]:
                features = [entry.features[entry.rows] for _, entry in block]
                ids = np.concatenate([entry.ids(serial) for serial, entry in block])
                yield ids, unit(np.concatenate(features, dtype=np.float32))
            first = last
