"""Latent semantic indexing: pieces are compared in the truncated SVD space of their features."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.appearance import FEATURES
from rerunwatch.core.descriptors import unit
from rerunwatch.core.pictures import Floats

DIMENSIONS = 64
Owner = TypeVar("Owner", bound=Hashable)


def lsi_basis(features: Floats, dimensions: int = DIMENSIONS) -> Floats:
    """The first singular vectors of the feature matrix, one a column.

    They come from the features' own products, so that one row is enough to give a full basis.
    """
    _, vectors = np.linalg.eigh((features.T @ features).astype(np.float64))
    return np.ascontiguousarray(vectors[:, ::-1][:, :dimensions], np.float32)


class Index(Generic[Owner]):
    """Rows of features, each belonging to an owner."""

    def __init__(self) -> None:
        self._features: dict[Owner, NDArray[np.int8]] = {}
        self._built = False

    def __len__(self) -> int:
        return sum(len(rows) for rows in self._features.values())

    def add(self, owner: Owner, features: NDArray[np.int8]) -> None:
        self._features[owner] = features
        self._built = False

    def remove(self, owner: Owner) -> None:
        del self._features[owner]
        self._built = False

    def query(
        self, features: Floats, count: int, floor: float
    ) -> list[tuple[float, int, Owner, int]]:
        """The best (cosine, query row, owner, owner's row) over all queries, above `floor`."""
        if not self._built:
            self._build()
        cosines = (features @ self._basis @ self._projected).ravel()
        near = (cosines > floor).nonzero()[0]
        near = near[np.argsort(-cosines[near], kind="stable")[:count]]
        queries, rows = np.divmod(near, self._projected.shape[1] or 1)
        owners = self._starts.searchsorted(rows, "right") - 1
        found = zip(
            cosines[near].tolist(),
            queries.tolist(),
            owners.tolist(),
            (rows - self._starts[owners]).tolist(),
            strict=True,
        )
        return [(cosine, query, self._owners[owner], row) for cosine, query, owner, row in found]

    def _build(self) -> None:
        self._owners = list(self._features)
        self._starts = np.cumsum([0, *map(len, self._features.values())])
        features = unit(
            np.concatenate([np.zeros((0, FEATURES)), *self._features.values()], dtype=np.float32)
        )
        self._basis = lsi_basis(features)
        self._projected = self._basis.T @ features.T
        self._built = True
