"""The pieces of all feeds that are not yet in a segment, kept ready to be looked up."""

from dataclasses import dataclass

import numpy as np

from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.signatures import FEATURE_SCALE

MAX_ROWS = 2_048  # that a look-up scans, however many feeds there are: those of about 80
MIN_ROWS = 64  # worth clearing the sealed ones out of


@dataclass(eq=False, slots=True)
class Overflow:
    """Pieces for which the table had no room. They are indexed until all have been sealed."""

    marks: list[tuple[Reel, Mark]]

    @property
    def sealed(self) -> bool:
        return all(mark.sealed for _, mark in self.marks)


class Unsealed:
    """One table of the newest pieces, which is cheaper to add to than an index is."""

    def __init__(self, terms: int) -> None:
        self._marks: list[tuple[Reel, Mark]] = []
        self._features = np.zeros((MAX_ROWS, terms), np.float32)
        self._room = MIN_ROWS

    def add(self, reel: Reel, mark: Mark) -> Overflow | None:
        """Returns the older half of the table, if it was full."""
        self._features[len(self._marks)] = mark.features / FEATURE_SCALE
        self._marks.append((reel, mark))
        if len(self._marks) < self._room:
            return None
        rows = [row for row, (_, mark) in enumerate(self._marks) if not mark.sealed]
        older = len(rows) // 2 if len(rows) > MAX_ROWS - MIN_ROWS else 0
        overflow, rows = Overflow([self._marks[row] for row in rows[:older]]), rows[older:]
        self._features[: len(rows)] = self._features[rows]
        self._marks = [self._marks[row] for row in rows]
        self._room = min(len(rows) + max(len(rows), MIN_ROWS), MAX_ROWS)
        return overflow if older else None

    def query(self, features: Floats, floor: float) -> list[tuple[float, int, Reel, Mark]]:
        """For each hit, its cosine, its query, and the piece."""
        cosines = features @ self._features[: len(self._marks)].T
        return [
            (cosines.item(query, row), query, *self._marks[row])
            for query, row in np.argwhere(cosines > floor).tolist()
        ]
