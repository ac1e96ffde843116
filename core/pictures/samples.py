"""A feed's descriptors, with their times."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np

from rerunwatch.core.pictures.descriptors import TERMS, describe
from rerunwatch.core.pictures.planes import Floats, Indices, Mask, Pictures, Times
from rerunwatch.core.pictures.views import View


@dataclass(slots=True, eq=False)
class Samples:
    times: Times
    descriptors: Floats

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        return type(self)(self.times[which], self.descriptors[which])

    def between(self, start_s: float, end_s: float = inf) -> Self:
        first, last = self.times.searchsorted((start_s, end_s))
        return self if last - first == len(self.times) else self[first:last]

    def merged(self, other: Self) -> Self:
        """In order of time, with those of the other's that are of further pictures."""
        joined = self.join([self, other])
        return joined[np.unique(joined.times.round(5), return_index=True)[1]]

    @classmethod
    def of(cls, pictures: Pictures, view: View) -> Self:
        return cls(pictures.times, describe(pictures, view))

    @classmethod
    def join(cls, runs: Sequence[Self]) -> Self:
        if len(runs) <= 1:
            return runs[0] if runs else cls(np.zeros(0), np.zeros((0, TERMS), np.float32))
        return cls(
            np.concatenate([run.times for run in runs]),
            np.concatenate([run.descriptors for run in runs]),
        )
