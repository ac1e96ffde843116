"""Sharing sketches out among cells, so that a question is compared with only a few of them."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.archive.sketches import BITS
from rerunwatch.core.pictures.planes import Bytes, Floats, Indices

FILED = np.dtype([("place", "<i8"), ("bits", "<u8", BITS // 64)])  # a sketch as a cell holds it
Filed = NDArray[Any]

_MAX_SIDE, _PER_CELL = 256, 16  # the cells are trained for the last time on a million sketches
_SAMPLE, _ROUNDS = 200, 8  # of training: sketches for each centre, and how often they move
_AT_ONCE = 8_192  # sketches, as floats


def side_for(sketches: int) -> int:
    """There are this many cells squared. It doubles each time that the sketches quadruple."""
    return min(1 << max((sketches // _PER_CELL).bit_length() - 1, 0) // 2, _MAX_SIDE)


def _floats(bits: Bytes) -> Floats:
    return np.unpackbits(np.ascontiguousarray(bits).view(np.uint8), axis=1) - np.float32(0.5)


def _halves(centres: Floats) -> Floats:
    """The nearest centre is the one whose product with a point exceeds this most."""
    halves: Floats = np.vecdot(centres, centres) / 2
    return halves


def _k_means(points: Floats, count: int) -> tuple[Floats, Floats]:
    """The centres, and what each point differs by from its own."""
    centres = points[np.linspace(0, len(points) - 1, count).astype(int)]
    for _ in range(_ROUNDS):
        nearest = (points @ centres.T - _halves(centres)).argmax(axis=1)
        for number in np.unique(nearest):
            centres[number] = points[nearest == number].mean(axis=0)
    return centres, points - centres[nearest]


class Cells:
    """A cell's centre is one of the coarse centres plus one of the fine ones.

    So it takes only 512 products to choose among 65,536 cells.
    """

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self._centres = np.frombuffer(packed, "<f2").reshape(-1, BITS).astype(np.float32)
        coarse, fine = np.split(self._centres, 2)
        self.side = len(coarse)
        self._coarse_halves = _halves(coarse)
        self._halves = self._coarse_halves[:, None] + _halves(fine) + coarse @ fine.T

    def __len__(self) -> int:
        return self.side**2

    @classmethod
    def trained(cls, bits: Bytes) -> Self:
        side = side_for(len(bits))
        sample = np.random.default_rng(0).permutation(len(bits))[: side * _SAMPLE]
        coarse, left = _k_means(_floats(bits[sample]), side)
        return cls(np.concatenate([coarse, _k_means(left, side)[0]]).astype("<f2").tobytes())

    def homes(self, bits: Bytes) -> Indices:
        """The cell in which each sketch is filed."""
        found = [np.zeros(0, np.intp)]
        for first in range(0, len(bits), _AT_ONCE):
            coarse, fine = np.hsplit(_floats(bits[first : first + _AT_ONCE]) @ self._centres.T, 2)
            rows = (coarse - self._coarse_halves).argmax(axis=1)
            found.append(rows * self.side + (fine - self._halves[rows]).argmax(axis=1))
        return np.concatenate(found)

    def around(self, bits: Bytes, count: int) -> list[list[int]]:
        """For each sketch, its own cell and the nearest others."""
        found, count = [], min(count, len(self))
        for home, products in zip(self.homes(bits), _floats(bits) @ self._centres.T, strict=True):
            coarse, fine = products[: self.side], products[self.side :]
            rows = (self._coarse_halves - coarse).argsort()[:count]
            far = (self._halves[rows] - coarse[rows, None] - fine).ravel()
            row, column = np.divmod(far.argpartition(count - 1)[:count], self.side)
            found.append(list({int(home), *(rows[row] * self.side + column).tolist()}))
        return found


def nearest(asked: Bytes, filed: Filed, count: int, within: int) -> list[tuple[int, int]]:
    """The places of so many of the filed sketches, each with the bits by which it differs."""
    words = np.bitwise_count(filed["bits"] ^ np.ascontiguousarray(asked).view("<u8"))
    apart = sum(words.T[1:], words.T[0].astype(np.int16))
    near = (apart <= within).nonzero()[0]
    near = near[apart[near].argsort(kind="stable")[:count]]
    return list(zip(filed["place"][near].tolist(), apart[near].tolist(), strict=True))
