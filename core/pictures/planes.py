"""Decoded pictures, shrunk to one fixed size whatever the stream's own."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 160, 96
SMALL_WIDTH, SMALL_HEIGHT = WIDTH // 4, HEIGHT // 4
BLACK, NEUTRAL = 16, 128  # luma of black and chroma of grey, in studio range

Floats = NDArray[np.float32]
Times = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(slots=True, eq=False)
class Pictures:
    """A run of pictures in the order shown. They need not be evenly spaced."""

    times: Times  # seconds from the feed's first picture
    luma: Bytes  # (pictures, HEIGHT, WIDTH)
    chroma: Bytes  # (pictures, 2, SMALL_HEIGHT, SMALL_WIDTH)
    described: dict[Hashable, Floats] = field(default_factory=dict)  # by view, for all who ask

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        return type(self)(self.times[which], self.luma[which], self.chroma[which])

    def between(self, start_s: float, end_s: float) -> Self:
        """The pictures from `start_s` up to, but without, `end_s`."""
        first, last = self.times.searchsorted((start_s, end_s))
        return self if last - first == len(self.times) else self[first:last]

    def nearest(self, time: float) -> Self:
        """The one picture nearest to a time."""
        index = int(np.abs(self.times - time).argmin())
        return self[index : index + 1]

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(
            np.zeros(count),
            np.zeros((count, HEIGHT, WIDTH), np.uint8),
            np.zeros((count, 2, SMALL_HEIGHT, SMALL_WIDTH), np.uint8),
        )

    @classmethod
    def join(cls, runs: Sequence[Self]) -> Self:
        if len(runs) <= 1:
            return runs[0] if runs else cls.blank(0)
        return cls(
            np.concatenate([run.times for run in runs]),
            np.concatenate([run.luma for run in runs]),
            np.concatenate([run.chroma for run in runs]),
        )

    @classmethod
    def merge(cls, runs: Sequence[Self]) -> Self:
        """Runs that may overlap or come in any order, with each picture once."""
        joined = cls.join(runs := [run for run in runs if len(run)])
        if len(runs) < 2:
            return joined
        return joined[np.unique(joined.times.round(3), return_index=True)[1]]
