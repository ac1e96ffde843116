"""Noticing a brief freeze, black or other video inside an airing, from its few decoded pictures.

One picture may be all that is seen of such a fault, so only a review can tell its length.
"""

import numpy as np

from rerunwatch.core.alignment.comparison import targets
from rerunwatch.core.alignment.following import Alignment
from rerunwatch.core.alignment.stretch import FOREIGN, exact_residual
from rerunwatch.core.pictures.planes import Mask
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.spans import Span

ON_TIME_S = 0.1  # a change of picture rate, or a line that is a little off, moves one by less
FROZEN_FOR_S = 0.6  # the longest that a feed can have been frozen before a picture shows it
MAX_BRIEF_S = 2.0  # between the good pictures around a fault; a longer one is plain as it is


def _is_faulty(alignment: Alignment, samples: Samples) -> Mask:
    """Damage and graphics spoil a picture, but make it neither foreign nor an earlier one."""
    exact, times = exact_residual(alignment.stretch.residual), samples.times
    faulty: Mask = 2 - 2 * np.vecdot(samples.descriptors, alignment.targets(times)) > exact
    if faulty.any():
        lags = np.arange(-ON_TIME_S, FROZEN_FOR_S, alignment.track.step_s)
        known = targets(alignment.track, alignment.line, times[faulty, None] - lags)
        residuals = 2 - 2 * np.vecdot(known, samples.descriptors[faulty, None])
        on_time, best = residuals[:, lags <= ON_TIME_S].min(axis=1), residuals.min(axis=1)
        faulty[faulty] = (on_time > FOREIGN) | ((best < exact) & (on_time > exact_residual(best)))
    return faulty


def brief_faults(alignment: Alignment, since_s: float) -> tuple[list[Span], float]:
    """The stretches to review from a time on, and the time from which to go on looking."""
    start_s, end_s = alignment.stretch.span
    samples = alignment.samples.between(max(since_s, start_s), end_s)
    if not len(samples) or not len(good := (~_is_faulty(alignment, samples)).nonzero()[0]):
        return [], since_s
    times, before = samples.times[good].tolist(), (good[1:] - good[:-1] > 1).nonzero()[0].tolist()
    spans = [(times[n] - ON_TIME_S, times[n + 1]) for n in before]
    return [span for span in spans if span[1] - span[0] < MAX_BRIEF_S], times[-1]
