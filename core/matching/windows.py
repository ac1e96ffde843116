"""Finding where a squeezed or inset video may lie, from the straight edges around it."""

import numpy as np

from rerunwatch.core.analysis.pictures import HEIGHT, WIDTH, Bytes, Floats
from rerunwatch.core.analysis.views import View

LINES = 5  # the strongest in each direction
MIN_SHARE, MAX_SHARE = 0.24, 0.97  # of the picture's width or height
EDGE_STEP = 2  # luma levels by which an edge must stand out from its surroundings
CHANCE = 0.35  # the share of a line that texture alone may light up
BORDER_WORTH = 0.3  # of a side that lies on the picture's border, where no edge can show
MIN_SCORE = 0.9
MIN_SUPPORT = 0.55


class _Edges:
    """Edges that run along the first axis of (pictures, length, across) luma."""

    def __init__(self, luma: np.ndarray) -> None:
        count, length, across = luma.shape
        self._luma, self._length, self._across = luma, length, across
        step = np.abs(luma[:, :, 2:] - luma[:, :, :-2])
        stands_out = step[:, :, 2:-2] > np.maximum(step[:, :, :-4], step[:, :, 4:]) + EDGE_STEP
        # Column n is the boundary between pixels n - 1 and n, on whichever of them it shows.
        lit = (stands_out[:, :, 1:] | stands_out[:, :, :-1]).sum(axis=0, dtype=np.int16)
        self._totals = np.zeros((length + 1, across + 1), np.int16)
        np.cumsum(lit, axis=0, out=self._totals[1:, 4:-4])
        self._count = count

    def lines(self) -> Floats:
        """The places of the best lines, as shares, with both borders."""
        reach = self._length // 3
        runs = self._totals[reach::4] - self._totals[:-reach:4]
        starts, strength = runs.argmax(axis=0) * 4, runs.max(axis=0)
        places = [0.0, 1.0]
        for _ in range(LINES):
            best = int(strength.argmax())
            if strength[best] < MIN_SUPPORT * reach * self._count:
                break
            strength[best - 2 : best + 3] = 0
            patch = self._luma[:, starts[best] : starts[best] + reach, best - 3 : best + 3]
            steps = np.abs(patch[:, :, 1:] - patch[:, :, :-1]).sum(axis=(0, 1)).tolist()
            # Between pixels, an edge shares its step out in proportion.
            peak = max((1, 2, 3), key=steps.__getitem__)
            before, middle, after = (step - min(steps) for step in steps[peak - 1 : peak + 2])
            shift = (after - before) / (before + middle + after + 1)
            places.append((best - 2 + peak + shift) / self._across)
        return np.sort(np.array(places, np.float32))

    def worth(self, sides: Floats, ends: Floats) -> Floats:
        """How much better than chance two sides are lit. Both arguments are (2, rectangles)."""
        column = np.rint(sides * self._across).astype(np.intp)
        first, last = np.rint(ends * self._length).astype(np.intp)
        lit = self._totals[last, column] - self._totals[first, column]
        support = lit / ((last - first) * self._count) - CHANCE
        on_border = (column == 0) | (column == self._across)
        worth: Floats = np.where(on_border, BORDER_WORTH, support).sum(axis=0)
        return worth


def _pairs(lines: Floats) -> Floats:
    gaps = lines - lines[:, None]
    return lines[np.array(((gaps > MIN_SHARE) & (gaps < MAX_SHARE)).nonzero())]


def _completed(pairs: Floats, lines: Floats) -> Floats:
    """Rectangles of the picture's own shape, from two opposite sides and one more."""
    size = (pairs[1] - pairs[0])[:, None]
    # A video with bars of its own shows its inner edges, which lie around the same middle.
    middles = np.append(_pairs(lines).sum(axis=0) / 2, 0.5)
    starts = np.concatenate([lines + 0 * size, lines - size, middles - size / 2], axis=1)
    rows, columns = ((starts > -0.003) & (starts + size < 1.003)).nonzero()
    start = starts[rows, columns]
    return np.array([*pairs[:, rows], start, start + size[rows, 0]])


def find_windows(luma: Bytes, count: int = 3) -> list[View]:
    """The likeliest rectangles in a few pictures from one piece."""
    signed = luma.astype(np.int16)
    upright, level = _Edges(signed), _Edges(np.ascontiguousarray(signed.transpose(0, 2, 1)))
    xs, ys = upright.lines(), level.lines()
    if len(xs) == 2 or len(xs) + len(ys) < 6:
        return []
    across, down = _pairs(xs), _pairs(ys)
    stretch = (across[1] - across[0])[:, None] / (down[1] - down[0])
    rows, columns = ((stretch > 0.7) & (stretch < 1.4)).nonzero()
    same_shape = [_completed(across, ys), _completed(down, xs)[[2, 3, 0, 1]]]
    sides = np.concatenate(
        [np.concatenate([across[:, rows], down[:, columns]]), *same_shape], axis=1
    )
    scores = upright.worth(sides[:2], sides[2:]) + level.worth(sides[2:], sides[:2])
    scores[: len(rows)] -= 0.5 * (np.abs(stretch[rows, columns] - 1) > 0.03)
    found = []
    for _ in range(min(count, len(scores))):
        best = int(scores.argmax())
        if scores[best] < MIN_SCORE:
            break
        left, right, top, bottom = sides[:, best].tolist()
        found.append(View((left + right) / 2, (top + bottom) / 2, right - left, bottom - top))
        scores[np.abs(sides - sides[:, best, None]).max(axis=0) < 3 / max(WIDTH, HEIGHT)] = 0
    return found
