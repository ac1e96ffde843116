"""Finding cuts as they arrive, with no look-ahead."""

from collections import deque

import numpy as np

from rerunwatch.core.pictures import Floats
from rerunwatch.core.wavelet import coefficients, distances

MIN_DISTANCE = 0.4
MIN_RISE = 0.25  # above the recent distances, which are high throughout fast motion


class CutDetector:
    """Marks each picture that is far from the one before it. Looks back five pictures."""

    def __init__(self) -> None:
        self._last: Floats | None = None
        self._recent = deque([0.0] * 4, maxlen=4)

    def push(self, small: Floats) -> list[bool]:
        """For each picture, whether a new shot starts with it."""
        current = coefficients(small)
        earlier = np.concatenate([current[:1] if self._last is None else self._last, current[:-1]])
        self._last = current[-1:]
        cuts = []
        for distance in distances(earlier, current).tolist():
            usual = sorted(self._recent)[-2]  # the highest may be a cut itself
            cuts.append(distance > max(MIN_DISTANCE, usual + MIN_RISE))
            self._recent.append(distance)
        return cuts
