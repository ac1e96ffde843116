"""A feed's latest pictures, for an alignment to look back through."""

from collections import deque

import numpy as np

from rerunwatch.core.analysis.pictures import Pictures

DENSE_S = 12.0
SPARSE_S, SPARSE_STEP_S = 65.0, 0.55  # beyond DENSE_S fewer pictures stay: enough to cross a still


class Recent:
    def __init__(self) -> None:
        self._sparse: deque[Pictures] = deque()
        self._dense: deque[Pictures] = deque()

    def push(self, pictures: Pictures) -> None:
        newest_s = pictures.times[-1]
        self._dense.append(pictures)
        while self._dense[0].times[-1] < newest_s - DENSE_S:
            old = self._dense.popleft()
            slots = old.times // SPARSE_STEP_S
            self._sparse.append(old[np.diff(slots, prepend=-np.inf) > 0])
        while self._sparse and self._sparse[0].times[0] < newest_s - SPARSE_S:
            self._sparse.popleft()

    def since(self, start_s: float, end_s: float = float("inf")) -> Pictures:
        runs = []
        for held in (self._dense, self._sparse):
            for run in reversed(held):
                if run.times[-1] < start_s:
                    break
                runs.append(run.between(start_s, end_s))
        return Pictures.join(runs[::-1])
