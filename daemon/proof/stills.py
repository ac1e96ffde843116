"""The few pictures of a feed that may become an airing's first, middle and last."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from rerunwatch.core.airing import Airing
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.matching.recent import DENSE_S
from rerunwatch.core.pictures.planes import Pictures

_NEAR_S = 1.0  # an end that is still being settled moves less than this
_SAMPLES = 32  # through an airing, however long
_ROUNDING_S = 0.01


class Stills:
    """While nothing airs it copies nothing, and shares the batches that the matcher holds."""

    def __init__(self) -> None:
        self.latest: Pictures | None = None
        self._recent: deque[tuple[float, Pictures]] = deque()  # and when each run came
        self._older: dict[float, Pictures] = {}

    def add(self, batch: Batch) -> None:
        self._recent += [(batch.newest_s, r) for r in (batch.pictures, batch.reviewed) if len(r)]
        if len(batch.pictures):
            self.latest = batch.pictures[-1:]

    def thin(self, newest_s: float, on_air: Sequence[Airing]) -> None:
        older = self._older if on_air else {}
        while self._recent and self._recent[0][0] < newest_s - DENSE_S:
            run = self._recent.popleft()[1]
            older |= _singles(run) if on_air else {}
        ends = [end for a in on_air for end in (a.start_s, a.end_s) if end is not None]
        first_s = min(ends, default=newest_s)
        # A power of two, so that each coarser grid keeps a part of the finer one.
        step_s = 2 ** math.ceil(math.log2(max(newest_s - first_s, 1) / _SAMPLES))
        near = {time for time in older if any(abs(time - end) < _NEAR_S for end in ends)}
        grid = {time // step_s: time for time in sorted(older, reverse=True) if time > first_s}
        self._older = {time: older[time] for time in near.union(grid.values())}

    def of(self, airing: Airing) -> list[Pictures]:
        start_s, end_s = airing.start_s - _ROUNDING_S, (airing.end_s or math.inf) - _ROUNDING_S
        found = {time: each for time, each in self._older.items() if start_s <= time < end_s}
        for _, run in self._recent:
            found |= _singles(run.between(start_s, end_s))
        return [found[time] for time in sorted(found)]

    def clear(self) -> None:
        self._recent, self._older = deque(), {}


def _singles(run: Pictures) -> dict[float, Pictures]:
    """Copies: a slice would keep its whole batch alive."""
    return {time: run[np.array([index])] for index, time in enumerate(run.times.tolist())}
