"""The first paper's search: the shot of largest entropy, then that shot with its neighbour."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.library import Reference
from rerunwatch.core.search.clip import Clip
from rerunwatch.core.search.portions import Place, Portion, Portions
from rerunwatch.core.shots.closer import Shot

SHELF_SHOTS = 2048  # 37 MB
FARTHEST = -log(motion.MIN_OVERLAP)  # also the distance to a shot that is absent or has no vectors


class MotionQuery(NamedTuple):
    shots: list[Shot]  # the shot of the first stage, then any neighbour
    complete: bool


def choose(shots: Sequence[Shot]) -> MotionQuery:
    """Figure 4. A clip without a complete shot falls back on the better of its incomplete ones."""
    complete = [n for n in range(1, len(shots) - 1) if _has_vectors(shots[n])]
    usable = complete or [n for n in range(len(shots)) if _has_vectors(shots[n])]
    if not usable:
        return MotionQuery([], False)
    best = max(usable, key=lambda n: shots[n].motion_entropy)
    neighbours = [n for n in (best + 1, best - 1) if n in complete]
    return MotionQuery([shots[n] for n in (best, *neighbours[:1])], bool(complete))


def _has_vectors(shot: Shot) -> bool:
    return shot.motion is not None and bool(shot.motion.any())


def roots(shot: Shot) -> Floats:
    """The square roots of a shot's distributions; all zero where it has none."""
    if shot.motion is None:
        return np.zeros((motion.CELLS, motion.BINS), np.float32)
    return np.sqrt(motion.distributions(shot.motion))


class MotionTable:
    """Many shots, cell by cell, so that equation 5 is one matrix product for each cell."""

    def __init__(self, shots: Floats) -> None:
        self._roots = shots.transpose(1, 2, 0)
        self._filled = np.sign(np.ones(motion.BINS, np.float32) @ self._roots)

    def distances(self, query: Floats) -> Floats:
        """Equation 6 from one shot to each of these, over the cells that both have."""
        filled = query.any(axis=1).astype(np.float32)
        overlap = (query[:, None] @ self._roots)[:, 0]
        logs = np.log(np.clip(overlap, motion.MIN_OVERLAP, 1, out=overlap), out=overlap)
        logs *= self._filled
        cells = filled @ self._filled
        return np.where(cells > 0, np.abs(filled @ logs) / np.maximum(cells, 1), FARTHEST)


def _open(shelf: Portion) -> MotionTable:
    shots = np.empty((motion.CELLS, shelf.firsts[-1], motion.BINS), np.float32).transpose(1, 0, 2)
    for reference, first in zip(shelf.references, shelf.firsts.tolist(), strict=False):
        for shot in range(reference.signatures.shot_count):
            shots[first + shot] = reference.signatures.motion_roots(shot)
    return MotionTable(shots)


class MotionSearch:
    def __init__(self, references: Sequence[Reference]) -> None:
        self._portions = Portions(references, lambda r: r.signatures.shot_count, SHELF_SHOTS, _open)

    def places(self, clip: Clip, query: MotionQuery, limit: int) -> list[Place]:
        """The shots that the first stage keeps, the nearest pair first."""
        shot, *neighbours = query.shots
        found = []
        for shelf, table in self._portions:
            distances = table.distances(roots(shot))
            rows = shelf.shortlist(distances, limit)
            distances, owners = distances[rows], shelf.owners(rows)
            for neighbour in neighbours:
                beside = rows + (1 if neighbour.start_s > shot.start_s else -1)
                second = table.distances(roots(neighbour)).take(beside, mode="clip")
                second[shelf.owners(beside) != owners] = FARTHEST
                distances = (distances + second) / 2
            numbers = rows - shelf.firsts[owners]
            for distance, owner, number in zip(distances.tolist(), owners, numbers, strict=True):
                reference = shelf.references[owner]
                start_s = float(reference.signatures.shots["start_s"][number])
                line = Line(shot.start_s - start_s, 1.0)
                found.append(Place(distance, reference, line, clip.views[0]))
        return sorted(found, key=lambda place: place.distance)
