"""The sketches of segments that go into the archive, and which of them are copies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.archive.cells import FILED, Filed
from rerunwatch.core.archive.places import Places, place_of
from rerunwatch.core.archive.sketches import BITS, PictureSketcher, joined, sound_sketches
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.history.segments import REPEATED, SEARCHABLE, Segment
from rerunwatch.core.pictures.planes import Bytes
from rerunwatch.core.sound.levels import frames_of

# `segment` counts among those that were given. A copy has the place of its `original`.
ROW = np.dtype(
    [("segment", "<i8"), ("place", "<i8"), ("original", "<i8"), ("bits", "u1", BITS // 8)]
)
Rows = NDArray[Any]
NO_PLACE = -1
COPY_BITS = 28  # a copy is found through its original, so it must be much nearer than an answer
_REPEATED_S = 2.5  # a sketch this near to a piece or patch that was a rerun may be a copy


def rows_of(segments: Sequence[Segment], find: Callable[[Bytes], Places]) -> Rows:
    """`find` gives, for each sketch, the place of an original that is archived, or NO_PLACE."""
    rows, repeated = _sketched(segments)
    rows["original"] = NO_PLACE
    rows["original"][repeated] = find(rows["bits"][repeated])
    _find_among_themselves(rows, repeated)
    return rows


def filed(rows: Rows) -> Filed:
    made = np.empty(len(rows), FILED)
    made["place"], made["bits"] = rows["place"], np.ascontiguousarray(rows["bits"]).view("<u8")
    return made


def _sketched(segments: Sequence[Segment]) -> tuple[Rows, NDArray[np.bool_]]:
    reels = {segment.reel: Reel(segment.feed, segment.reel) for segment in segments}
    for segment in segments:
        reels[segment.reel].insert(segment)
    rows, repeated = [np.empty(0, ROW)], [np.empty(0, bool)]
    for number, segment in enumerate(segments):
        pieces = segment.pieces[segment.pieces["flags"] & SEARCHABLE > 0]
        times = (segment.start_s + pieces["start_s"].astype(float)).tolist()
        frames = frames_of(segment.span) if segment.sound() else range(0)
        pictures = PictureSketcher().push(times, pieces["features"])
        own = joined([pictures, sound_sketches(reels[segment.reel], frames)])
        rows.append(made := np.empty(len(own), ROW))
        made["segment"], made["bits"] = number, own["bits"]
        made["place"] = place_of(segment.reel, own["time"])
        tables = segment.pieces, segment.patches
        reruns = np.concatenate([each["start_s"][each["flags"] & REPEATED > 0] for each in tables])
        apart_s = np.abs(own["time"][:, None] - segment.start_s - reruns)
        repeated.append((apart_s < _REPEATED_S).any(axis=1))
    return np.concatenate(rows), np.concatenate(repeated)


def _find_among_themselves(rows: Rows, repeated: NDArray[np.bool_]) -> None:
    if not len(waiting := (repeated & (rows["original"] == NO_PLACE)).nonzero()[0]):
        return
    import faiss  # slow to load

    faiss.omp_set_num_threads(1)
    bits, originals = np.ascontiguousarray(rows["bits"]), faiss.IndexBinaryFlat(BITS)
    originals.add(bits[~repeated])
    places = rows["place"][~repeated].tolist()
    for asked in np.split(waiting, np.diff(rows["segment"][waiting]).nonzero()[0] + 1):
        distances, nearest = (each[:, 0] for each in originals.search(bits[asked], 1))
        is_copy = (nearest >= 0) & (distances <= COPY_BITS)
        rows["original"][asked[is_copy]] = [places[each] for each in nearest[is_copy]]
        originals.add(bits[asked[~is_copy]])
        places += rows["place"][asked[~is_copy]].tolist()
