"""A library opened a few references at a time, so that a search's memory has a bound."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.pictures.planes import Floats, Indices
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Reference

SHORTLIST = 64  # rows of each shelf
KEPT_OPEN = 4  # shelves; the rest are opened again for each search
Table = TypeVar("Table")


class Place(NamedTuple):
    """Where a clip may lie in a reference."""

    distance: float
    reference: Reference
    line: Line  # from the clip's time to the reference's
    view: View


class Portion:
    """Whole references, with their rows (shots or pieces) numbered through."""

    def __init__(self, references: list[Reference], sizes: list[int]) -> None:
        self.references = references
        self.firsts: Indices = np.cumsum([0, *sizes])  # and, last, the number of rows

    def owners(self, rows: Indices) -> Indices:
        return self.firsts.searchsorted(rows, "right") - 1

    def shortlist(self, distances: Floats, limit: int) -> Indices:
        """The nearest rows, and the nearest row of each of `limit` references."""
        count = min(SHORTLIST, len(distances))
        rows = distances.argpartition(count - 1)[:count].tolist()
        least = np.minimum.reduceat(distances, self.firsts[:-1])
        for owner in least.argsort(kind="stable")[:limit]:
            first, last = self.firsts[owner : owner + 2]
            rows.append(first + distances[first:last].argmin())
        return np.unique(rows)


class Portions(Generic[Table]):
    """Shelves of about `rows` rows, each with the table that `open_shelf` makes of it."""

    def __init__(
        self,
        references: Sequence[Reference],
        size: Callable[[Reference], int],
        rows: int,
        open_shelf: Callable[[Portion], Table],
    ) -> None:
        self._portions: list[Portion] = []
        self._open_shelf = open_shelf
        self._tables: dict[int, Table] = {}
        group, total = list[Reference](), 0
        for reference in references:
            group.append(reference)
            total += size(reference)
            if total >= rows or reference is references[-1]:
                self._portions.append(Portion(group, [size(each) for each in group]))
                group, total = [], 0

    def __iter__(self) -> Iterator[tuple[Portion, Table]]:
        for number, shelf in enumerate(self._portions):
            table = self._tables[number] if number in self._tables else self._open_shelf(shelf)
            if number < KEPT_OPEN:
                self._tables[number] = table
            yield shelf, table
