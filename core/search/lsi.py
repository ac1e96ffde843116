"""The second paper's search: cosines in the truncated SVD space of the library's index."""

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.index.pieces import MAX_SCANNED
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.library import Library, Reference
from rerunwatch.core.search.clip import Clip, Place

SHORTLIST = 256  # pairs of pieces
OUTSIDE = 0.5  # the cosine given to a piece of the clip that falls outside the reference


def places(library: Library, clip: Clip, views: int, limit: int) -> list[Place]:
    """Stretches as long as the clip, by the mean cosine of their pieces, the nearest first.

    The clip is seen in its first so many views.
    """
    index, features = library.index, clip.features[:views]
    flat = features.reshape(-1, features.shape[-1])
    pairs = {
        (hit.owner, hit.row): hit.query for hit in [*index.query(flat, SHORTLIST, OUTSIDE)][::-1]
    }
    named, middle = {reference for reference, _ in pairs}, len(clip.middles) // 2
    if len(named) < limit:  # unlike references fill the list, each by its nearest piece
        for _, _, reference, row in index.query(flat[middle][None], MAX_SCANNED, -1):
            if len(named) < limit and reference not in named:
                named.add(reference)
                pairs[reference, row] = middle
    queries = index.project(features)

    def place(reference: Reference, row: int, query: int) -> Place:
        """A piece that is near one of the clip's says where the whole clip would lie."""
        view, piece = divmod(query, len(clip.middles))
        pieces = reference.signatures.pieces
        starts, ends = pieces["start_s"], pieces["start_s"] + pieces["length_s"]
        offset_s = float((starts[row] + ends[row]) / 2 - clip.middles[piece])
        times = offset_s + clip.middles
        facing = reference.signatures.piece_at(times)
        stored: Floats = index.project(pieces["features"][facing].astype(np.float32))
        inside = (times >= starts[facing]) & (times < ends[facing])
        alike = float(np.where(inside, np.vecdot(queries[view], stored), OUTSIDE).mean())
        return Place(max(1 - alike, 0), reference, Line(-offset_s, 1.0), clip.views[view])

    found = [
        place(member, its_row, query)
        for (reference, row), query in pairs.items()
        for member, its_row in reference.family.sharing(reference, row)
    ]
    return sorted(found, key=lambda each: each.distance)
