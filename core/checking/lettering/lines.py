"""Finding lines of lettering: rows of upright edges that stay put, with calm above and below."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rerunwatch.core.checking.lettering.planes import mean_along
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.pictures.planes import Bytes, Floats

STEPS = 1, 2, 4, 8  # large lettering is found, stored and compared in a picture shrunk by these
MIN_ROWS, MIN_SHRUNK_ROWS, MAX_ROWS = 5, 9, 24  # a line's height, once shrunk
STRIP = 8  # pixels across the strips that lines are followed through
MAX_GAP = 2  # strips between the words of a line
FAINT = 0.35  # the share of its strokes at which a line still goes on
MIN_EDGES = 10.0  # luma levels a pixel: about what strokes 35 levels from their background give
# The same, less what lies above and below the line. Much scenery passes for very large lettering.
MIN_BOLDNESS = {1: 9.0, 2: 9.0, 4: 12.0, 8: 16.0}

Edges = NDArray[np.int16]


class TextLine(NamedTuple):
    box: Box  # in the whole picture
    step: int
    boldness: float


def edges(luma: Bytes) -> list[Edges]:
    """The slope along each row, at each of STEPS."""
    image, found = Image.fromarray(luma), []
    for step in STEPS:
        plane = np.asarray(image := image.reduce(min(step, 2)), np.int16)
        slope = np.zeros_like(plane)
        slope[:, 1:-1] = plane[:, 2:] - plane[:, :-2]
        found.append(slope)
    return found


def steady(pictures: Sequence[list[Edges]]) -> list[Edges]:
    """As much of each edge as all the pictures have, which leaves out what moves behind it."""
    return [
        np.maximum(np.minimum.reduce(slopes), 0) + np.minimum(np.maximum.reduce(slopes), 0)
        for slopes in zip(*pictures, strict=True)
    ]


def find_lines(slopes: list[Edges]) -> list[TextLine]:
    """From small to large. A paragraph is not found again as one large line."""
    lines: list[TextLine] = []
    finer: Floats | None = None
    for step, slope in zip(STEPS, slopes, strict=True):
        strokes = _strokes(slope)
        passes = [(strokes, step)]
        if finer is not None and step < STEPS[-1]:
            # Shrinking wipes out outlines and hairlines, so their strokes are counted before it.
            rows, strips = strokes.shape
            passes.append((finer.reshape(rows, 2, strips, 2).mean(axis=(1, 3)), step // 2))
        for counted, kept_step in passes:
            earlier = [line.box for line in lines]
            for box, boldness in _boxes(counted, MIN_ROWS if step == 1 else MIN_SHRUNK_ROWS):
                box = box.times(step)
                if boldness >= MIN_BOLDNESS[step] and not _is_known(box, earlier):
                    lines.append(TextLine(box, kept_step, boldness))
        finer = strokes
    return lines


def _is_known(box: Box, others: list[Box]) -> bool:
    known = np.zeros((box.height, box.width), bool)
    for other in others:
        known[(other.grown(box.height // 2, 2) & box).within(box).slices] = True
    return bool((known.mean(axis=0) > 0.7).mean() > 0.9)


def _strokes(slope: Edges) -> Floats:
    """For each row of each strip, its edges that pair up: a stroke has two, an outline one."""
    strips = slope.reshape(len(slope), -1, STRIP).astype(np.float32)
    means = np.full(STRIP, 1 / STRIP, np.float32)
    total, net = (mean_along(each @ means, 3, 1) for each in (np.abs(strips), strips))
    return total - np.abs(net)


def _boxes(strokes: Floats, min_rows: int) -> Iterator[tuple[Box, float]]:
    strokes = mean_along(strokes, 3, 0)
    for chain in _chains(strokes, min_rows):
        left, right = chain[0][0], chain[-1][0] + 1
        tops, bottoms = (sorted(run[side] for run in chain) for side in (1, 2))
        top, bottom = tops[len(chain) // 4], bottoms[-1 - len(chain) // 4]
        if (right - left) * STRIP < max(bottom - top, 3 * STRIP):
            continue
        rows = strokes[:, left:right].mean(axis=1)
        reach = (bottom - top) // 2 + 2
        above, below = rows[max(top - reach, 0) : top + 1], rows[bottom - 1 : bottom + reach]
        boldness = float(rows[top:bottom].mean() - above.min() - below.min())
        # A line goes on where its background makes it faint, or joins it to the scenery.
        goes_on = strokes[top:bottom].mean(axis=0) > FAINT * rows[top:bottom].mean()
        while goes_on[max(left - 2, 0) : left].any():
            left -= 1
        while goes_on[right : right + 2].any():
            right += 1
        yield Box(left * STRIP, top, right * STRIP, bottom), boldness


def _chains(strokes: Floats, min_rows: int) -> list[list[tuple[int, int, int]]]:
    """Runs of rows with strokes, as (strip, top, bottom), linked from strip to strip."""
    padded = np.pad(strokes, ((4, 4), (0, 0)))
    nearby = np.maximum.reduce([padded[row : row + len(strokes)] for row in range(0, 9, 2)])
    inside = (strokes > 0.45 * nearby) & (nearby > MIN_EDGES)
    strips, rows = np.diff(inside.T, prepend=False, append=False).nonzero()
    runs = np.column_stack([strips[::2], rows[::2], rows[1::2]])
    heights = runs[:, 2] - runs[:, 1]
    chains: list[list[tuple[int, int, int]]] = []
    by_row: dict[int, list[tuple[int, int, int]]] = {}  # the chain that last crossed each row
    for strip, top, bottom in runs[(heights >= min_rows) & (heights <= MAX_ROWS)].tolist():
        chain = by_row.get((top + bottom) // 2, [])
        if not any(_follows(run, strip, top, bottom) for run in chain[-2:]):
            chains.append(chain := [])
        chain.append((strip, top, bottom))
        by_row.update(dict.fromkeys(range(top, bottom), chain))
    return [chain for chain in chains if len(chain) > 1]


def _follows(run: tuple[int, int, int], strip: int, top: int, bottom: int) -> bool:
    shared, joint = min(run[2], bottom) - max(run[1], top), max(run[2], bottom) - min(run[1], top)
    return 0 < strip - run[0] <= MAX_GAP + 1 and shared >= 0.55 * joint
