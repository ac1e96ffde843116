"""The second paper's search: cosines in the truncated SVD space of the library's features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.index.pieces import lsi_basis
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Floats, Times
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Reference
from rerunwatch.core.search.clip import MAX_CLIP_S, Clip
from rerunwatch.core.search.portions import Place, Portion, Portions

SHELF_PIECES = 16384
BASIS_PIECES = 65536  # a larger library's basis comes from an even sample
OUTSIDE = 0.5  # the cosine given to a piece of the clip that falls outside the reference


class _Table(NamedTuple):
    vectors: Floats  # (pieces, dimensions)
    zeros: Times  # where each reference starts on the shelf's one timeline
    starts: Times  # of the pieces, on that timeline
    ends: Times


class LsiSearch:
    def __init__(self, references: Sequence[Reference]) -> None:
        features = [reference.signatures.pieces["features"] for reference in references]
        stride = sum(map(len, features)) // BASIS_PIECES + 1
        sample = np.concatenate([rows[::stride] for rows in features], dtype=np.float32)
        self._basis = lsi_basis(unit(sample))
        self._portions = Portions(
            references, lambda each: len(each.signatures.pieces), SHELF_PIECES, self._open
        )

    def _open(self, shelf: Portion) -> _Table:
        signatures = [reference.signatures for reference in shelf.references]
        features, starts, lengths = (
            np.concatenate([each.pieces[column] for each in signatures], dtype=np.float32)
            for column in ("features", "start_s", "length_s")
        )
        zeros = np.cumsum([0, *(each.duration_s + MAX_CLIP_S for each in signatures[:-1])])
        starts = starts + zeros.repeat(np.diff(shelf.firsts))
        return _Table(unit(features @ self._basis), zeros, starts, starts + lengths)

    def places(self, clip: Clip, views: Sequence[View], limit: int) -> list[Place]:
        """Stretches as long as the clip, by the mean cosine of their pieces, the nearest first."""
        queries = unit(clip.features[[clip.views.index(view) for view in views]] @ self._basis)
        flat = queries.reshape(-1, queries.shape[-1])
        found = []
        for shelf, table in self._portions:
            # Each piece that is near one of the clip's says where the whole clip would lie.
            cosines = flat @ table.vectors.T
            rows = shelf.shortlist(-cosines.max(axis=0), limit)
            seen_in, pieces = np.divmod(cosines[:, rows].argmax(axis=0), len(clip.middles))
            offsets = (table.starts[rows] + table.ends[rows]) / 2 - clip.middles[pieces]
            times = offsets[:, None] + clip.middles
            facing = np.maximum(table.starts.searchsorted(times, "right") - 1, 0)
            inside = (times >= table.starts[facing]) & (times < table.ends[facing])
            alike = np.where(inside, np.vecdot(queries[seen_in], table.vectors[facing]), OUTSIDE)
            owners = shelf.owners(rows)
            found += [
                Place(max(distance, 0), shelf.references[owner], Line(origin_s, 1.0), views[view])
                for distance, owner, origin_s, view in zip(
                    (1 - alike.mean(axis=1)).tolist(),
                    owners.tolist(),
                    (table.zeros[owners] - offsets).tolist(),
                    seen_in.tolist(),
                    strict=True,
                )
            ]
        return sorted(found, key=lambda place: place.distance)
