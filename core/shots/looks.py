"""What shot detection keeps of each picture."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rerunwatch.core.pictures import blank, wavelet
from rerunwatch.core.pictures.planes import Floats, Indices, Mask, Times

FAINT = 1.5  # luma levels; below this, contrast is mostly noise
_QUANTILES = 16
_BLOCK, _REACH_Y, _REACH_X = 8, 4, 8  # a sixth and a fifth of the picture


@dataclass(frozen=True)
class Looks:
    """One row for each picture, taken from its centre."""

    times: Times
    luma: Floats  # the level 2 approximation, edges included
    coarse: Floats  # the wavelet coefficients
    detail: Floats  # steps between the luma coefficients of one level finer
    tones: Floats  # quantiles of Y, Cb and Cr, which motion hardly changes
    brightness: Floats
    contrast: Floats

    @classmethod
    def of(cls, times: Times, small: Floats) -> Self:
        centre = blank.centre(small)
        luma, count = centre[:, 0], len(times)
        steps = [np.diff(luma, axis=axis).reshape(count, -1) for axis in (1, 2)]
        ordered = np.sort(small[:, :, 3:-3, 2:-2].reshape(count, 3, -1))
        stride = ordered.shape[2] // _QUANTILES
        tones = ordered[:, :, stride // 2 :: stride] * np.array([[1], [2], [2]], np.float32)
        return cls(
            times,
            small[:, 0].copy(),
            wavelet.coefficients(small),
            np.concatenate(steps, axis=1),
            tones.reshape(count, -1),
            luma.mean(axis=(1, 2)),
            luma.std(axis=(1, 2)),
        )

    @classmethod
    def join(cls, runs: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(run, f.name) for run in runs]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: slice | Indices | Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    @cached_property
    def picture_s(self) -> float:
        return max(float(np.median(np.diff(self.times))), 1e-4) if len(self) > 1 else 1.0

    def count_in(self, seconds: float) -> int:
        """How many pictures this long a time holds, and at least one."""
        return min(max(round(seconds / self.picture_s), 1), len(self))

    def distances(self, earlier: slice | Indices, later: slice | Indices) -> Floats:
        return wavelet.distances(self.coarse[earlier], self.coarse[later])

    def tone_distances(self, earlier: slice | Indices, later: slice | Indices) -> Floats:
        """As a share of the contrast, so that dark footage is judged like any other."""
        step = np.abs(self.tones[later] - self.tones[earlier]).mean(axis=1)
        shares: Floats = step / (self.contrast[earlier] + self.contrast[later] + FAINT)
        return shares

    def unexplained(self, earlier: int, later: int) -> float:
        """The share of two pictures' contrast that neither motion nor lighting explains."""
        pair = self.luma[[earlier, later]]
        padded = np.pad(pair, ((0, 0), (0, 0), (_REACH_X - 4,) * 2), "edge")
        patches = sliding_window_view(padded, (_BLOCK, _BLOCK), (1, 2))
        patches = patches.reshape(*patches.shape[:3], -1)
        patches = patches - patches.mean(axis=3, keepdims=True)
        energies = np.vecdot(patches, patches)
        directions = patches / np.sqrt(energies + 1)[..., None]
        lost, total = np.zeros(2), np.zeros(2)
        for y in range(_REACH_Y, patches.shape[1] - _REACH_Y, _BLOCK):
            for x in range(_REACH_X, patches.shape[2] - _REACH_X, _BLOCK):
                near = directions[::-1, y - _REACH_Y : y + _REACH_Y + 1]
                near = near[:, :, x - _REACH_X : x + _REACH_X + 1]
                best = np.vecdot(near, directions[:, y, x, None, None]).max(axis=(1, 2))
                weights = np.sqrt(energies[:, y, x])
                lost += weights * (1 - best)
                total += weights
        return float(lost.sum() / (total.sum() + 1))


def around(values: Floats, reach: int) -> Floats:
    """For each value, a row of those within `reach` places. The ends are repeated."""
    padded = np.pad(values, reach, "edge")
    return sliding_window_view(padded, 2 * reach + 1)
