"""Finding cuts as they arrive, with no look-ahead."""

from collections import deque

import numpy as np

from rerunwatch.core.pictures.planes import Floats, Times
from rerunwatch.core.pictures.wavelet import coefficients, distances

MIN_DISTANCE = 0.4
MIN_RISE = 0.25  # above what the recent motion would give
MAX_USUAL = 0.7  # even in the fastest motion, unrelated pictures are a cut
GROWTH = 0.7  # within a shot, distance grows as about this power of the time between pictures


class CutDetector:
    """Marks each picture that is far from the one before it. Looks back five pictures."""

    def __init__(self) -> None:
        self._last: Floats | None = None
        self._last_s = -np.inf
        self._paces = deque([np.inf] * 4, maxlen=4)

    def push(self, times: Times, small: Floats) -> list[bool]:
        """For each picture, whether a new shot starts with it."""
        current = coefficients(small)
        earlier = np.concatenate([current[:1] if self._last is None else self._last, current[:-1]])
        self._last = current[-1:]
        cuts = []
        for time, distance in zip(
            times.tolist(), distances(earlier, current).tolist(), strict=True
        ):
            reach, self._last_s = min(max(time - self._last_s, 0.01), 1) ** GROWTH, time
            usual = sorted(self._paces)[-2] * reach  # the highest may be a cut itself
            cuts.append(distance > max(MIN_DISTANCE, min(usual, MAX_USUAL) + MIN_RISE))
            self._paces.append(distance / reach)
        return cuts
