"""The first paper's search: the shot of largest entropy, then that shot with its neighbour."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.library import Library
from rerunwatch.core.search.clip import Clip, Place
from rerunwatch.core.shots.closer import Shot

SHORTLIST = 64  # shots that the first stage keeps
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


def distances(shot: Shot, stored: Floats) -> Floats:
    """Equation 6 from one shot to each of many."""
    return np.nan_to_num(motion.bhattacharyya(roots(shot), stored), nan=FARTHEST)


def places(library: Library, clip: Clip, query: MotionQuery, limit: int) -> list[Place]:
    """The shots that the first stage keeps, the nearest pair first."""
    shot, *neighbours = query.shots
    found: list[tuple[float, int, Place]] = []  # with its first distance and rank in its reference
    shown = [each for each in library if each.signatures.has_pictures]
    for reference in sorted(shown, key=lambda each: each.name):
        signatures = reference.signatures  # one at a time, so that memory has a bound
        stored = np.array([*map(signatures.motion_roots, range(signatures.shot_count))])
        pairs = firsts = distances(shot, stored)
        for neighbour in neighbours:
            seconds = np.pad(distances(neighbour, stored), 1, constant_values=FARTHEST)
            pairs = (
                firsts + (seconds[2:] if neighbour.start_s > shot.start_s else seconds[:-2])
            ) / 2
        for rank, row in enumerate(firsts.argsort(kind="stable")[:SHORTLIST]):
            line = Line(shot.start_s - float(signatures.shots["start_s"][row]), 1.0)
            place = Place(float(pairs[row]), reference, line, clip.views[0])
            found.append((float(firsts[row]), rank, place))
    found.sort(key=lambda each: each[0])
    kept = found[:SHORTLIST] + [each for each in found if each[1] == 0][:limit]
    return sorted((place for _, _, place in kept), key=lambda place: place.distance)
