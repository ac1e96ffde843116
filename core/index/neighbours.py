"""Two ways to find the vectors nearest to a query: look at all, or only at the cells near it."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.pictures.planes import Floats, Indices

Ids = NDArray[np.int64]
Found = tuple[Floats, Indices, Ids]  # for each hit: its cosine, its query and its id

CELL_BITS = 7  # for each half of a vector
PROBES = 96  # cells visited for each query; a partly hidden picture lies far from its own cell
COMPARED_A_PROBE = 125  # vectors in a search for the nearest few, however full the cells are


class FlatSearch:
    """Exact, and the quicker of the two for a small library."""

    def __init__(self, dimensions: int) -> None:
        self._ids = np.zeros(0, np.int64)
        self._vectors = np.zeros((0, dimensions), np.float32)

    def add(self, ids: Ids, vectors: Floats) -> None:
        self._ids = np.concatenate([self._ids, ids])
        self._vectors = np.concatenate([self._vectors, vectors])

    def remove(self, ids: Ids) -> None:
        kept = ~np.isin(self._ids, ids)
        self._ids, self._vectors = self._ids[kept], self._vectors[kept]

    def search(self, queries: Floats, count: int | None, floor: float) -> Found:
        cosines = (self._vectors @ queries.T).ravel()
        near = (cosines > floor).nonzero()[0]
        rows, which = np.divmod(near, len(queries))
        return cosines[near], which, self._ids[rows]


class CellSearch:
    """faiss's inverted multi-index, with a byte for each term. Its cost hardly grows with size."""

    def __init__(self, sample: Floats, probes: int) -> None:
        import faiss  # slow to load, and most libraries never need it

        faiss.omp_set_num_threads(1)
        dimensions = sample.shape[1]
        # The terms come in order of variance, and each half should have its share of it.
        self._order = np.arange(dimensions).reshape(-1, 2).T.ravel()
        index = cast(Any, faiss.index_factory(dimensions, f"IMI2x{CELL_BITS},SQ8"))
        quantiser = cast(Any, faiss.downcast_index(index.quantizer))
        index.by_residual, quantiser.pq.cp.niter = False, 8
        index.train(sample[:, self._order])
        self._index, self._probes = index, probes

    def add(self, ids: Ids, vectors: Floats) -> None:
        self._index.add_with_ids(vectors[:, self._order], ids)

    def remove(self, ids: Ids) -> None:
        self._index.remove_ids(ids)

    def search(self, queries: Floats, count: int | None, floor: float) -> Found:
        """Without a `count`, it finds all, at a cost that grows with their number."""
        queries, radius = queries[:, self._order], 2 - 2 * floor
        if count is None:
            return self._search_all(queries, radius)
        self._index.nprobe, self._index.max_codes = self._probes, self._probes * COMPARED_A_PROBE
        distances, ids = self._index.search(queries, count)
        which, places = (distances < radius).nonzero()
        return 1 - distances[which, places] / 2, which, ids[which, places]

    def _search_all(self, queries: Floats, radius: float) -> Found:
        # Thousands of copies of one piece are shared out among hundreds of cells around it.
        to_cells, _ = self._index.quantizer.search(queries, self._index.nlist)
        near = int(np.count_nonzero(to_cells < radius, axis=1).max())
        self._index.nprobe, self._index.max_codes = self._probes + near, 0
        limits, distances, ids = self._index.range_search(queries, radius)
        hits = np.diff(limits.astype(np.intp))
        return 1 - distances / 2, np.repeat(np.arange(len(queries)), hits), ids
