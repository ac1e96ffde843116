"""Finding where a squeezed or inset video may lie, from the straight edges around it."""

from functools import reduce

import numpy as np

from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Bytes, Floats
from rerunwatch.core.pictures.views import CENTRE, View

LINES = 5  # the strongest in each direction
MIN_SHARE, MAX_SHARE = 0.24, 0.97  # of the picture's width or height
EDGE_STEP = 2  # luma levels by which an edge must stand out from its surroundings
CHANCE = 0.35  # the share of a line that texture alone may light up
BORDER_WORTH = 0.3  # of a side that lies on the picture's border, where no edge can show
MIN_SCORE = 0.9  # the four sides' worth together: more than one edge and one border give
MIN_SUPPORT = 0.55  # the share of a line that must be lit, along a third of the picture
MIN_STRETCH, MAX_STRETCH = 0.7, 1.4  # of a window's shape: 4:3 shown as 16:9, and the reverse
SAME_SHAPE, STRETCH_COST = 0.03, 0.5  # a stretch of more than this share is rare, and costs score
OVERHANG = 0.003  # of the picture: half a pixel, by which a side may lie outside it
SAME_WINDOW = 3 / max(WIDTH, HEIGHT)  # of the picture: the width over which one edge shows
# Blur leaves slopes in luma, but no bends. A side's edge bends it so many times as much, and more.
SIDE_TIMES, SIDE_LEVELS = 2.0, 2.0
SIDE_EDGE, SIDE_WITHIN = 4, 9  # pixels over which a bend is taken, and the side is judged
_BORDERS = 2  # among the lines of each direction
_STRIDE = 4  # pixels between the starts of the runs that are tried along a line

# The widths that a smooth side may have. For each, on the left and on the right, the columns of
# the bend at its edge and then of those within it.
_SIDES = np.arange(round(WIDTH * (1 - CENTRE) / 2), round(WIDTH * (1 - MIN_SHARE) / 2))
_INWARD = (
    _SIDES - np.array([SIDE_EDGE, *range(2 * SIDE_EDGE, 2 * SIDE_EDGE + SIDE_WITHIN)])[:, None]
)
_AROUND_SIDES = np.stack([_INWARD, WIDTH - SIDE_EDGE - 1 - _INWARD], axis=1)


class _Edges:
    """Edges that run along the last axis of (across, pictures, length) luma.

    In that order, numpy takes each step between neighbours as one run of memory.
    """

    def __init__(self, luma: np.ndarray) -> None:
        self._luma = luma = luma.astype(np.int16, order="C")
        self._across, self._count, self._length = across, _, length = luma.shape
        step = np.abs(luma[2:] - luma[:-2])
        stands_out = step[2:-2] > np.maximum(step[:-4], step[4:]) + EDGE_STEP
        # Line n is the boundary between pixels n - 1 and n, on whichever of them it shows.
        lit = reduce(np.add, (stands_out[1:] | stands_out[:-1]).view(np.uint8).swapaxes(0, 1))
        self._totals = np.zeros((across + 1, length + 1), np.int16)
        np.add.accumulate(lit, axis=1, dtype=np.int16, out=self._totals[4:-4, 1:])

    def lines(self) -> Floats:
        """The places of the best lines, as shares, with both borders."""
        reach = self._length // 3
        runs = self._totals[:, reach::_STRIDE] - self._totals[:, :-reach:_STRIDE]
        starts = runs.argmax(axis=1)
        strength = runs[np.arange(len(runs)), starts]
        patches, lines = [], []
        for _ in range(LINES):
            best = int(strength.argmax())
            if strength.item(best) < MIN_SUPPORT * reach * self._count:
                break
            strength[best - 2 : best + 3] = 0
            start = _STRIDE * starts.item(best)
            patches.append(self._luma[best - 3 : best + 3, :, start : start + reach])
            lines.append(best)
        places, around = [0.0, 1.0], np.array(patches).reshape(-1, 6, self._count * reach)
        all_steps = np.abs(around[:, 1:] - around[:, :-1]).sum(axis=2).tolist()
        for line, steps in zip(lines, all_steps, strict=True):
            # Between pixels, an edge shares its step out in proportion.
            peak = max((1, 2, 3), key=steps.__getitem__)
            before, middle, after = steps[peak - 1 : peak + 2]
            shift = (after - before) / (before + middle + after - 3 * min(steps) + 1)
            places.append((line - 2 + peak + shift) / self._across)
        return np.array(sorted(places), np.float32)

    def worth(self, sides: Floats, ends: Floats) -> Floats:
        """How much better than chance two sides are lit. Both arguments are (2, rectangles)."""
        line = np.rint(sides * self._across).astype(np.intp)
        first, last = np.rint(ends * self._length).astype(np.intp)
        row = line * (self._length + 1)
        lit = self._totals.take(row + last) - self._totals.take(row + first)
        support = lit / ((last - first) * self._count) - CHANCE
        support[line % self._across == 0] = BORDER_WORTH
        worth: Floats = support[0] + support[1]
        return worth


def _pairs(lines: Floats) -> Floats:
    gaps = lines - lines[:, None]
    return lines[np.array(((gaps > MIN_SHARE) & (gaps < MAX_SHARE)).nonzero())]


def _completed(pairs: Floats, lines: Floats, others: Floats) -> Floats:
    """Rectangles of the picture's own shape, from two opposite sides and one more.

    `others` are the pairs among the `lines`.
    """
    size = (pairs[1] - pairs[0])[:, None]
    # A video with bars of its own shows its inner edges, which lie around the same middle.
    middles = np.concatenate([(others[0] + others[1]) / 2, [0.5]])
    starts = np.concatenate([lines + 0 * size, lines - size, middles - size / 2], axis=1)
    rows, columns = ((starts > -OVERHANG) & (starts + size < 1 + OVERHANG)).nonzero()
    start = starts[rows, columns]
    return np.concatenate([pairs.take(rows, axis=1), [start, start + size.take(rows)]])


def between_smooth_sides(luma: Bytes) -> float | None:
    """The width left in the middle of a few pictures, if their sides reach into the centre."""
    rows = luma[:, ::_STRIDE].astype(np.int16)
    ends, middles = rows[..., SIDE_EDGE:] + rows[..., :-SIDE_EDGE], rows[..., SIDE_EDGE // 2 :]
    bends = np.abs(ends - 2 * middles[..., : ends.shape[-1]]).reshape(-1, ends.shape[-1])
    around = np.add.reduce(bends, dtype=np.int32).take(_AROUND_SIDES)
    within = np.maximum.reduce(around[1:])
    left, right = around[0] > SIDE_TIMES * within + SIDE_LEVELS * len(bends)
    found = (left & right).nonzero()[0]
    return 1 - 2 * _SIDES.item(found[0]) / WIDTH if len(found) else None


def find_windows(luma: Bytes, count: int = 3) -> list[View]:
    """The likeliest rectangles in a few pictures from one piece."""
    if len(xs := (upright := _Edges(luma.transpose(2, 0, 1))).lines()) == _BORDERS:
        return []
    ys = (level := _Edges(luma.transpose(1, 0, 2))).lines()
    across, down = _pairs(xs), _pairs(ys)
    stretch = (across[1] - across[0])[:, None] / (down[1] - down[0])
    rows, columns = ((stretch > MIN_STRETCH) & (stretch < MAX_STRETCH)).nonzero()
    same_shape = [_completed(across, ys, down), _completed(down, xs, across)[[2, 3, 0, 1]]]
    sides = np.concatenate(
        [np.concatenate([across[:, rows], down[:, columns]]), *same_shape], axis=1
    )
    scores = upright.worth(sides[:2], sides[2:]) + level.worth(sides[2:], sides[:2])
    scores[: len(rows)] -= STRETCH_COST * (np.abs(stretch[rows, columns] - 1) > SAME_SHAPE)
    found = []
    for _ in range(min(count, len(scores))):
        best = int(scores.argmax())
        if scores[best] < MIN_SCORE:
            break
        left, right, top, bottom = sides[:, best].tolist()
        found.append(View((left + right) / 2, (top + bottom) / 2, right - left, bottom - top))
        scores[np.abs(sides - sides[:, best, None]).max(axis=0) < SAME_WINDOW] = 0
    return found
