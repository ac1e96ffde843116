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
    lone: Mask | None = None  # which are key frames, with no picture decoded around them

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        lone = None if self.lone is None else self.lone[which]
        return type(self)(self.times[which], self.descriptors[which], lone)

    @property
    def is_lone(self) -> Mask:
        return np.zeros(len(self), bool) if self.lone is None else self.lone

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
        has_lone = any(run.lone is not None and run.lone.any() for run in runs)
        return cls(
            np.concatenate([run.times for run in runs]),
            np.concatenate([run.descriptors for run in runs]),
            np.concatenate([run.is_lone for run in runs]) if has_lone else None,
        )
