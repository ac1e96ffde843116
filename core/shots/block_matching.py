"""Motion vectors estimated from the pictures, for streams that export none."""

import numpy as np

from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Floats, Pictures
from rerunwatch.core.pictures.views import cell_matrix

# Pictures are matched at half the paper's size, where a macroblock is 8 pixels wide.
_WIDTH, _HEIGHT, _BLOCK = motion.PAPER_WIDTH // 2, motion.PAPER_HEIGHT // 2, motion.BLOCK // 2
_LEFT, _TOP = _BLOCK, 3 * _BLOCK  # of the valid macroblocks
_STEPS = (0, -1, 1, -2, 2, -3, 3, -5, 5)  # one or two for each side of each bin of equation 1
_SHIFTS = np.array([(x, y) for y in _STEPS for x in _STEPS])
_REACH = max(_STEPS)
_ROWS = cell_matrix(0.5, 1.0, HEIGHT, _HEIGHT)[_TOP - _REACH : _TOP + motion.ROWS * _BLOCK + _REACH]
_COLUMNS = cell_matrix(0.5, 1.0, WIDTH, _WIDTH).T
_COSTS = 6 * np.hypot(*_SHIFTS.T).astype(np.float32)  # as for an encoder, flat blocks stay still
_UNMATCHED = 24 * _BLOCK**2  # a block that differs more has no vector, like an intra block
_PAIRS = 6  # of pictures, spread over a piece
_ACROSS = np.eye(motion.COLUMNS, dtype=np.float32).repeat(_BLOCK, axis=0)


def estimate(pictures: Pictures) -> Floats | None:
    """Counts of vectors, as `motion.count` gives them; None if no two pictures are near enough."""
    later = pictures.times.searchsorted(pictures.times + 0.75 * motion.STEP_S)
    earlier = np.flatnonzero(later < len(pictures))
    if not len(earlier):
        return None
    earlier = earlier[np.unique(np.linspace(0, len(earlier) - 1, _PAIRS).round().astype(np.intp))]
    later = later[earlier]
    before, after = (
        (_ROWS @ pictures.luma[which].astype(np.float32) @ _COLUMNS + 0.5).astype(np.int16)
        for which in (earlier, later)
    )
    differences = _differences(before, after)
    best = (differences + _COSTS[:, None, None, None]).argmin(axis=0)
    matched = differences.min(axis=0) < _UNMATCHED

    vectors = np.zeros(best.shape, motion.VECTOR)
    vectors["dst_x"] = _LEFT + _BLOCK * np.arange(motion.COLUMNS) + _BLOCK // 2
    vectors["dst_y"] = _TOP + _BLOCK * np.arange(motion.ROWS)[:, None] + _BLOCK // 2
    vectors["motion_x"], vectors["motion_y"] = _SHIFTS[best, 0], _SHIFTS[best, 1]
    vectors["motion_scale"] = 1
    ends, spans = pictures.times[later], pictures.times[later] - pictures.times[earlier]
    fields = [
        motion.Field(time, interval_s, found[kept].tobytes(), _WIDTH, _HEIGHT)
        for time, interval_s, found, kept in zip(ends, spans, vectors, matched, strict=True)
    ]
    return motion.count(fields)


def _differences(before: np.ndarray, after: np.ndarray) -> Floats:
    """The sum of absolute differences for each shift, pair, row and column."""
    height, width = motion.ROWS * _BLOCK, motion.COLUMNS * _BLOCK
    blocks = after[:, _REACH : _REACH + height, _LEFT : _LEFT + width].copy()
    strips = np.empty((len(_SHIFTS), len(blocks), motion.ROWS, width), np.int16)
    for strip, (x, y) in zip(strips, (_SHIFTS + np.array([_LEFT, _REACH])).tolist(), strict=True):
        step = np.abs(before[:, y : y + height, x : x + width] - blocks)
        step.reshape(-1, motion.ROWS, _BLOCK, width).sum(axis=2, dtype=np.int16, out=strip)
    sums: Floats = strips.astype(np.float32) @ _ACROSS
    return sums
