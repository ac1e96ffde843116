"""Time inside an airing for which the feed is frozen, black or lost."""

from typing import NamedTuple

import numpy as np

from rerunwatch.core.pictures.descriptors import flatness
from rerunwatch.core.pictures.planes import Floats, Indices, Mask, Times
from rerunwatch.core.spans import Span

FLAT = 0.5  # the flatness above which a picture shows nothing
FROZEN_S = 0.44  # longer than a picture is repeated by a change of frame rate, or in animation
FROZEN_RESIDUAL = 0.005  # the most that coding, and then storing as history, changes a picture
# How far a reference moves on before that can be seen, and before it proves that a feed is frozen.
SEEN_RESIDUAL, MOVED_RESIDUAL = 0.001, 0.01
MOVED_TIMES = 10  # it must also move this many times as far as the feed


class Gap(NamedTuple):
    """Dropped pictures take none of the feed's time, and a stall none of the reference's."""

    feed: Span
    reference: Span

    @property
    def feed_s(self) -> float:
        return self.feed[1] - self.feed[0]

    @property
    def reference_s(self) -> float:
        return self.reference[1] - self.reference[0]


def _residuals(one: Floats, other: Floats) -> Floats:
    residuals: Floats = 2 - 2 * np.vecdot(one, other)
    return residuals


def idle_pictures(times: Times, seen: Floats) -> Mask:
    """Those that are flat, or belong to a spell in which nothing changes."""
    earlier = times.searchsorted(times - FROZEN_S, "right") - 1
    unchanged = (earlier >= 0) & (_residuals(seen, seen[earlier]) < FROZEN_RESIDUAL)
    # A picture is in a spell if any from it on is the same as one up to it.
    since = np.minimum.accumulate(np.where(unchanged, earlier, len(times))[::-1])[::-1]
    idle: Mask = (since <= np.arange(len(times))) | (flatness(seen) > FLAT)
    return idle


def left_behind(idle: Mask, seen: Floats, known: Floats, residuals: Floats) -> Mask:
    """The idle pictures from which the reference has moved on since the feed last kept up."""
    begins = idle.copy()
    begins[1:] &= ~idle[:-1]
    first = _latest(begins)
    # A freeze begins with the reference's first move, which may come before its first picture.
    late = residuals > MOVED_RESIDUAL + MOVED_TIMES * residuals[np.maximum(first - 1, 0)]
    # A slow scene is idle too, and what it moved before a freeze must not count against that.
    first = _latest(begins | (~late & (residuals < residuals[first] + SEEN_RESIDUAL)))
    moved = _residuals(known, known[first]) - MOVED_TIMES * _residuals(seen, seen[first])
    worse = idle & (residuals > residuals[first])
    proven = np.zeros_like(idle)
    proven[first[worse & (moved > MOVED_RESIDUAL)]] = True
    behind: Mask = idle & proven[first] & (late | (worse & (moved > SEEN_RESIDUAL)))
    return behind


def _latest(mask: Mask) -> Indices:
    """For each place, the last one up to it that is set."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))
