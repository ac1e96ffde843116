"""Which live feeds the history may have decoded densely, when the machine cannot do all of them."""

import logging
import math
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

BEHIND_S = 3.0  # more than a batch, so it is no passing delay
STEP_S = 3.0  # between two changes of the limit, in which the last one takes effect
MIN_LIMIT = 2  # feeds; so few are not what overloads a machine
BARRED_S = 300.0  # far longer than the ring, or the history would have it all replayed afterwards


class DenseLimit:
    """The limit halves while most feeds are behind, and otherwise grows by one at each step.

    A feed keeps its place until the history is done with it, so that a rerun is found whole.
    """

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic, self._limit = monotonic, math.inf
        self._dense: list[str] = []  # the longest there first
        self._behind: dict[str, bool] = {}  # the feeds that have reported in this step
        self._barred_until: dict[str, float] = {}
        self._stepped_at, self._warned_at = monotonic(), -math.inf

    def allows(self, feed: str, *, wanted: bool, lag_s: float, hurried: bool) -> bool:
        """Call it for each batch. A feed that has to hurry is barred, however the others are."""
        now = self._monotonic()
        self._behind[feed] = lag_s > BEHIND_S
        if now - self._stepped_at >= STEP_S:
            self._step(now)
        if hurried:
            self._barred_until[feed] = now + BARRED_S
        if not wanted or feed in self._barred_until:
            self.release(feed)
        elif feed not in self._dense and len(self._dense) < self._limit:
            self._dense.append(feed)
        if wanted and feed not in self._dense and now - self._warned_at > BARRED_S:
            self._warned_at = now
            log.warning("The machine is too busy to decode all feeds for reruns, and may miss some")
        return feed in self._dense

    def release(self, feed: str) -> None:
        if feed in self._dense:
            self._dense.remove(feed)

    def _step(self, now: float) -> None:
        if 2 * sum(self._behind.values()) > len(self._behind):
            self._limit = max(len(self._dense) // 2, MIN_LIMIT)
            del self._dense[self._limit :]
        else:
            self._limit += 1
        self._behind, self._stepped_at = {}, now
        self._barred_until = {feed: at for feed, at in self._barred_until.items() if at > now}
