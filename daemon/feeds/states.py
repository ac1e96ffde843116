"""Whether a feed is up, down, black, frozen or silent."""

import logging

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import State
from rerunwatch.daemon.times.moments import now

log = logging.getLogger(__name__)


class StateTracker:
    def __init__(self, feed: str, metrics: Metrics) -> None:
        self.state: State = "down"
        self.since = now()
        self._feed, self._metrics = feed, metrics
        self._faults: dict[State, float] = {}  # the feed second since which each has lasted

    def see(self, batch: Batch, first_s: float, last_s: float, settings: Settings) -> None:
        """The picture's faults go before the sound's."""
        present: dict[State, float] = {}  # with how long each must last
        if batch.black:
            present["black"] = settings.black_s
        elif batch.frozen:
            present["frozen"] = settings.frozen_s
        if batch.silent:
            present["silent"] = settings.silent_s
        self._faults = {fault: self._faults.get(fault, first_s) for fault in present}
        for fault, needed_s in present.items():
            if last_s - self._faults[fault] >= needed_s:
                self._set(fault)
                return
        # A picture that goes from black to frozen is not up meanwhile.
        if not (self.state in ("black", "frozen") and (batch.black or batch.frozen)):
            self._set("up")

    def lose(self) -> None:
        self._faults = {}
        self._set("down")

    def _set(self, state: State) -> None:
        if state != self.state:
            self.state, self.since = state, now()
            self._metrics.set_state(self._feed, state)
            log.info("%s: is %s", self._feed, state)
