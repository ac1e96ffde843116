"""Laying known lettering over a picture, and measuring what does not fit."""

from typing import NamedTuple

import numpy as np

from rerunwatch.core.checking.lettering.planes import (
    Place,
    cut,
    detail,
    mean_along,
    mean_around,
)
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.pictures.planes import Bytes, Floats

SEARCH_PX = 12, 8  # across and down: how far off a view that was found from edges may be
MAX_STRETCH = 0.03  # and by what share its size may be off
FOUND, WELL_FOUND = 0.4, 0.8  # correlations: below the first is chance, above the second no better
MAX_STEPS, SETTLED_PX = 4, 0.3
GAINS = 0.35, 2.0  # what regrading and rescaling may do to the contrast of strokes
LOCAL_GAINS = 0.7, 1.4  # and a background that brightens or darkens along the line


class TextFit(NamedTuple):
    """Planes have the template's size. `misfit` and `residual` are in units of its contrast."""

    place: Place  # where the template lies in the picture
    luma: Floats  # what the picture has there
    seen: Floats  # and its detail
    residual: Floats
    misfit: Floats  # the residual's strength, over about half a glyph
    gain: float
    blur: float  # how much softer the picture is: a variance, in square pixels
    contrast: float


class Template:
    """The strokes of a box of the frame, with one pixel in `step`, and a line within it."""

    def __init__(self, strokes: Floats, box: Box, line: Box, step: int) -> None:
        self.strokes, self.box, self.step = strokes, box, step
        self.height, self.width = strokes.shape
        self.line = line.within(box, step)
        # A digit may be added at either end. The outermost pixels have no detail to trust.
        inner = Box(0, 0, self.width, self.height).grown(-3, -2)
        self.compared = self.line.grown(self.line.height, 1) & inner
        self.window = max(self.line.height // 5 * 2 + 1, 5)
        down, across = np.gradient(strokes)
        self._x = np.linspace(-1, 1, self.width, dtype=np.float32)
        y = np.linspace(-1, 1, self.height, dtype=np.float32)[:, None]
        curves = [3 * (mean_along(strokes, 3, axis) - strokes) for axis in (1, 0)]
        self._terms = np.array([strokes, across, down, across * self._x, down * y, *curves])

    def find(self, luma: Bytes, visible: Box) -> TextFit:
        """The fit at the place near its own that suits it best, or at its own if none does."""
        likeness, place = self._search(luma, 0)
        if likeness < WELL_FOUND:
            count = round(MAX_STRETCH * self.line.width / 4)  # so that the ends move by 2 pixels
            stretches = [MAX_STRETCH * n / count for n in range(-count, count + 1) if n]
            likeness, place = max([(likeness, place), *(self._search(luma, s) for s in stretches)])
        if likeness < FOUND:
            return self.fit(luma, self.box, visible)
        for _ in range(MAX_STEPS):
            cutting = cut(luma, place, self.width, self.height)
            seen = detail(cutting)
            weights = self._weights(seen, self.shown(place, visible))
            x, y, wider, taller = np.clip(-weights[1:5] / max(weights[0], GAINS[0]), -1.5, 1.5)
            moves = np.array([x - wider, y - taller, x + wider, y + taller])
            if np.abs(moves).max() < SETTLED_PX:
                return self.compare(cutting, place, visible)
            left, top, right, bottom = (np.array(place) + moves * self.step).tolist()
            place = left, top, right, bottom
        return self.fit(luma, place, visible)

    def fit(self, luma: Bytes, place: Place, visible: Box) -> TextFit:
        return self.compare(cut(luma, place, self.width, self.height), place, visible)

    def compare(self, luma: Floats, place: Place, visible: Box) -> TextFit:
        """The fit to a cut of a picture. It allows for gain, softness and part of a pixel."""
        seen, shown = detail(luma), self.shown(place, visible)
        weights = self._weights(seen, shown)
        gain = float(weights[0])
        weights[0] = np.clip(gain, *GAINS)
        weights[1:] = np.clip(weights[1:], -0.6 * weights[0], 0.8 * weights[0])
        model = np.tensordot(weights, self._terms, 1)
        rows, reach = self.line.slices[0], 2 * self.line.height + 1
        shared, own = (mean_along((model * o)[rows].mean(axis=0), reach, 0) for o in (seen, model))
        contrast = float(np.sqrt(np.mean(model[self.line.slices] ** 2))) + 1
        slack = contrast**2 / 10
        model *= np.clip((shared + slack) / (own + slack), *LOCAL_GAINS)
        residual = np.zeros_like(seen)
        residual[shown.slices] = (seen - model)[shown.slices] / contrast
        misfit = np.sqrt(mean_around(residual * residual, self.window))
        blur = 2 * float(weights[5:].max() / weights[0])
        return TextFit(place, luma, seen, residual, misfit, gain, blur, contrast)

    def shown(self, place: Place, visible: Box) -> Box:
        """The part that is compared, less what lies at or past the picture's edges."""
        origin = Box(*(round(edge) for edge in place))
        return self.compared & visible.within(origin, self.step).grown(-4, -2)

    def _weights(self, seen: Floats, shown: Box) -> Floats:
        terms = self._terms[:, *shown.slices].reshape(len(self._terms), -1)
        normal = terms @ terms.T
        normal += (1e-3 * normal[0, 0] + 1) * np.eye(len(terms), dtype=np.float32)
        return np.linalg.solve(normal, terms @ seen[shown.slices].ravel()).astype(np.float32)

    def _search(self, luma: Bytes, stretch: float) -> tuple[float, Place]:
        """The best correlation over whole shifts, and its place."""
        across, down = (-(-reach // self.step) for reach in SEARCH_PX)
        box, unit = self.box, self.step * (1 + stretch)
        x, y = (box.left + box.right) / 2, (box.top + box.bottom) / 2

        def around(x: float, y: float, width: int, height: int) -> Place:
            dx, dy = width * unit / 2, height * unit / 2
            return x - dx, y - dy, x + dx, y + dy

        width, height = self.width + 2 * across, self.height + 2 * down
        area = detail(cut(luma, around(x, y, width, height), width, height))
        known = self.strokes[self.compared.slices]
        area = area[
            Box(*self.compared[:2], *np.add(self.compared[2:], (2 * across, 2 * down))).slices
        ]
        size = [-(-side // 16) * 16 for side in area.shape]
        spectrum = np.fft.rfft2(area, size) * np.fft.rfft2(known, size).conj()
        shared = np.fft.irfft2(spectrum, size)[: 2 * down + 1, : 2 * across + 1]
        row, column = np.unravel_index(shared.argmax(), shared.shape)
        there = area[row : row + known.shape[0], column : column + known.shape[1]]
        likeness = shared[row, column] / (np.linalg.norm(known) * np.linalg.norm(there) + 1)
        x, y = x + int(column - across) * unit, y + int(row - down) * unit
        return float(likeness), around(x, y, self.width, self.height)
