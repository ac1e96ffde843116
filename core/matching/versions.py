"""Which members of a family a feed's small pictures leave possible."""

from collections.abc import Iterable

import numpy as np

from rerunwatch.core.alignment.comparison import UNLIKE, Line
from rerunwatch.core.alignment.stretch import shares_of
from rerunwatch.core.pictures.descriptors import visible
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Reference

# A version is out once its residual is so many times the best one's, with a margin for a poorer
# copy of the same pictures, for this many seconds. Finer differences are left to checking.
WORSE_TIMES, WORSE_MARGIN, WORSE_S = 4, 0.01, 0.5
MAX_PICTURE_S = 0.25  # the most that one picture speaks for, so that two are never enough


class Versions:
    """`likely` is never empty. Its first is the one to follow, and to report."""

    def __init__(self, found: Reference) -> None:
        self._rows = {member: row for row, member in enumerate(found.family.members)}
        self._numbers, self._tracks = found.family.side_by_side()
        self.likely = sorted(self._rows, key=lambda each: (each.seniority, each is not found))
        self._possible = self.likely

    def weigh(self, samples: Samples, line: Line, view: View) -> None:
        """Judge afresh, as the line or the view may have changed."""
        if len(self._possible) < 2 or not len(self._numbers):
            return
        numbers = line.numbers(samples.times, self.likely[0].signatures)
        if not (telling := np.isin(numbers, self._numbers)).any():
            return
        known = self._tracks[:, self._numbers.searchsorted(numbers[telling])]
        rows = [self._rows[each] for each in self._possible]
        shown = visible(known[rows].astype(np.float32), view)
        residuals = 2 - 2 * np.vecdot(shown, samples.descriptors[telling])
        best = residuals.min(axis=0).clip(0)
        shares = np.minimum(shares_of(samples.times)[telling], MAX_PICTURE_S) * (best < UNLIKE)
        worse_s = (residuals > WORSE_TIMES * best + WORSE_MARGIN) @ shares
        order = np.argsort(residuals @ shares, kind="stable")
        left = order[worse_s[order] <= max(WORSE_S, worse_s.min())]
        self.likely = sorted((self._possible[n] for n in left), key=lambda each: each.seniority)

    def rule_out(self, references: Iterable[Reference]) -> None:
        """These, and all that the pictures have ruled out so far, stay out."""
        out = set(references)
        self._possible = self.likely = [e for e in self.likely if e not in out] or self.likely
