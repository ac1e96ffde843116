"""The metrics that each of a feed's batches adds to."""

import logging

from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.worker.messages import Report

log = logging.getLogger(__name__)


class BatchCounter:
    def __init__(self, feed: str, metrics: Metrics) -> None:
        self._feed, self._metrics = feed, metrics
        self._hurried = False

    def count(self, report: Report) -> None:
        feed, metrics, batch = self._feed, self._metrics, report.batch
        metrics.pictures.labels(feed).inc(len(batch.pictures))
        metrics.shots.labels(feed).inc(batch.shots)
        metrics.decode_errors.labels(feed).inc(batch.decode_errors)
        metrics.lag.labels(feed).set(report.lag_s)
        metrics.hurried.labels(feed).inc(report.hurried)
        if report.hurried and not self._hurried:
            log.warning("%s: is %.0f s behind, so ends are less exact", feed, report.lag_s)
        self._hurried = report.hurried
        if len(batch.times):
            metrics.last_picture.labels(feed).set_to_current_time()
