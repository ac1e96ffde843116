"""A feed's latest pictures, for an alignment to look back through."""

from collections import deque
from dataclasses import replace
from itertools import chain, takewhile
from math import inf

import numpy as np

from rerunwatch.core.alignment.following import LOOK_BACK_S
from rerunwatch.core.alignment.stretch import OUTAGE_S
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import View

DENSE_S = 12.0  # for which every picture stays; nearly all airings are found sooner
SPARSE_STEP_S = 0.55  # between the older pictures that stay: enough to cross a still
MAX_SKIMMED = 64  # key frames, which reach about as far as an alignment looks back


def _thinned(pictures: Pictures) -> Pictures:
    """The first in each step, and any without which the feed would seem to have had an outage."""
    slots = pictures.times // SPARSE_STEP_S
    is_first = slots.searchsorted(slots) == np.arange(len(slots))
    is_needed = np.diff(pictures.times, append=inf) > OUTAGE_S - SPARSE_STEP_S
    return pictures[is_first | is_needed]


class Recent:
    def __init__(self) -> None:
        self._sparse: deque[Pictures] = deque()
        self._dense: deque[Pictures] = deque()
        self._skimmed: deque[Pictures] = deque(maxlen=MAX_SKIMMED)
        self._lone: deque[float] = deque(maxlen=MAX_SKIMMED)  # the times of those that were taken

    def skim(self, key_frames: Pictures) -> None:
        self._skimmed.append(key_frames)

    def push(self, pictures: Pictures, wanted_s: float = inf) -> None:
        """Key frames stand in, if decoding was wanted from before the oldest packets."""
        newest_s, first_s = pictures.times[-1], pictures.times[0]
        for run in self._skimmed if wanted_s < first_s - SPARSE_STEP_S else ():
            if run.times[-1] < first_s and not self._runs(run.times[0]):
                self._dense.append(run)
                self._lone += run.times.tolist()
        self._skimmed.clear()
        self._dense.append(pictures)
        while self._dense[0].times[-1] < newest_s - DENSE_S:
            self._sparse.append(_thinned(self._dense.popleft()))
        while self._sparse and self._sparse[0].times[0] < newest_s - LOOK_BACK_S:
            self._sparse.popleft()

    def since(self, start_s: float, end_s: float = float("inf")) -> Pictures:
        return Pictures.join([run.between(start_s, end_s) for run in self._runs(start_s)])

    def samples(self, view: View, start_s: float) -> Samples:
        """Run by run, as each may have been described in this view already."""
        found = Samples.join([Samples.of(run, view) for run in self._runs(start_s)])
        if self._lone and self._lone[-1] >= start_s:
            found = replace(found, lone=np.isin(found.times, self._lone))
        return found.between(start_s)

    def _runs(self, start_s: float) -> list[Pictures]:
        newest_first = chain(reversed(self._dense), reversed(self._sparse))
        return list(takewhile(lambda run: run.times[-1] >= start_s, newest_first))[::-1]
