"""What Prometheus can scrape. docs/reference/metrics.md lists it."""

import platform
from functools import partial
from importlib.metadata import version
from itertools import product
from typing import TypeVar, get_args

import prometheus_client as prometheus

from rerunwatch.core.airing import DifferenceKind
from rerunwatch.daemon.records import BookingVerdict, Cause, State

_LOOKUP_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5)
_DELAY_BUCKETS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 30, 60)
# Of the labels beside `feed`.
_VALUES = {
    "cause": get_args(Cause),
    "state": get_args(State),
    "verdict": get_args(BookingVerdict),
    "kind": get_args(DifferenceKind),
}
Metric = TypeVar("Metric", prometheus.Gauge, prometheus.Counter)


class Metrics:
    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(namespace="rerunwatch", registry=self.registry)
        self._by_feed: list[tuple[prometheus.Gauge | prometheus.Counter, tuple[str, ...]]] = []
        gauge, counter = (
            partial(self._add, prometheus.Gauge),
            partial(self._add, prometheus.Counter),
        )
        histogram = self._histogram

        build = gauge("build_info", "The running release", "version", "python", "av")
        build.labels(version("rerunwatch"), platform.python_version(), version("av")).set(1)
        self.lookup = histogram("lookup", "Time of one look-up in the index", _LOOKUP_BUCKETS)
        self.alert_delay = histogram(
            "alert_delay", "From an airing's first picture to its alert", _DELAY_BUCKETS
        )
        self.references = gauge("index_references", "References in the index")
        self.pieces = gauge("index_pieces", "Pieces of shots in the index")
        self.seconds = gauge("index_duration_seconds", "Length of the references in the index")
        self.outbox = gauge("outbox_messages", "Messages that the broker has not acknowledged")
        self.unstored = gauge("unstored_records", "Writes waiting in memory for Redis")
        self.redis_up = gauge("redis_up", "Whether the last write to Redis succeeded")
        self.redis_memory = gauge("redis_memory_bytes", "The memory that Redis uses")
        self.redis_memory_limit = gauge("redis_memory_limit_bytes", "The most that it may use")
        self.mqtt_up = gauge("mqtt_up", "Whether the broker is connected")
        self.mqtt_refused = counter("mqtt_refused_messages", "Messages that the broker refused")
        self.workers_memory = gauge("workers_memory_bytes", "Memory of the decoding processes")
        self.store_losses = counter("store_losses", "Times that Redis lost what it had stored")
        self.daemons = gauge("sharing_daemons", "Daemons with this list of feeds, itself included")
        self.standby = gauge("standby_feeds", "Feeds of its list that it does not watch itself")
        self.roomless = gauge("roomless_feeds", "Feeds of its list that no daemon has room for")
        self.cache = gauge("cache_bytes", "Fetched parts of signatures in memory", "of")
        self.misses = counter("cache_failures", "Times that a part could not be fetched", "of")
        for kind in ("references", "history"):
            self.misses.labels(kind)
        self.history_retention = gauge("history_retention_seconds", "Age of the oldest history")
        self.history_bytes = gauge("history_bytes", "What the history takes in Redis")
        self.history_budget = gauge("history_budget_bytes", "What it may take now")
        self.history_pieces = gauge("history_pieces", "Pieces of shots in the history's index")
        self.history_loaded = gauge("history_loaded", "Whether the stored history has been read")
        self.history_dropped = counter("history_dropped_seconds", "History that was never stored")
        self.archive_failing = gauge("archive_failing", "Whether the archive's last use failed")
        self.archive_lost = counter("archive_lost_bytes", "History that left Redis unarchived")
        self.archive_recalled = gauge("archive_recalled_segments", "Archived history in memory")
        self.found_later = counter("found_later_airings", "Airings found by looking back")
        self.schedule_problems = gauge("schedule_problems", "Unreadable rows of the schedule")

        self.up = gauge("feed_up", "Whether the feed is being watched", "feed")
        self.state = gauge("feed_state", "1 for the state that the feed is in", "feed", "state")
        self.lag = gauge("feed_lag_seconds", "How far reading is behind the source", "feed")
        self.last_picture = gauge(
            "feed_last_picture_timestamp_seconds", "When a picture was last matched", "feed"
        )
        self.last_airing = gauge(
            "feed_last_airing_timestamp_seconds", "When an airing last ended", "feed"
        )
        self.pictures = counter("feed_pictures", "Pictures decoded", "feed")
        self.shots = counter("feed_shots", "Shots closed", "feed")
        self.decode_errors = counter("feed_decode_errors", "Packets that did not decode", "feed")
        self.reconnects = counter("feed_reconnects", "Times the source was opened again", "feed")
        self.hurried = counter("feed_hurried_batches", "Batches analysed while far behind", "feed")
        self.history_denied = counter(
            "feed_history_denied_batches", "Batches after which reruns lacked pictures", "feed"
        )
        self.airings = counter("airings", "Airings that ended", "feed")
        self.partial = counter("partial_airings", "Airings that ended incomplete", "feed")
        self.differences = counter(
            "differing_airings", "Airings that had a difference of this kind", "feed", "kind"
        )
        self.doubtful = counter("doubtful_airings", "Airings that had alternatives", "feed")
        self.withdrawn = counter("withdrawn_airings", "Alerts taken back", "feed")
        self.reruns = counter("reruns", "Reruns that ended", "feed")
        self.breaks = counter("breaks", "Breaks that started", "feed")
        self.in_break = gauge("feed_in_break", "Whether a break is under way", "feed")
        self.cue_offset = gauge(
            "feed_cue_offset_seconds", "From the last cue to its break's first picture", "feed"
        )
        self.bookings = counter("booking_verdicts", "Verdicts published", "feed", "verdict")
        self.blind_spells = counter("blind_spells", "Blind spells begun", "feed", "cause")
        self.blind_seconds = counter("blind_seconds", "Length of blind spells that ended", "feed")

    def add_feed(self, feed: str) -> None:
        """Series exist from the start, or `increase()` would miss their first event."""
        for metric, labels in self._by_feed:
            metric.labels(feed, *labels)
        self.set_state(feed, "down")

    def remove_feed(self, feed: str) -> None:
        for metric, labels in self._by_feed:
            metric.remove(feed, *labels)

    def set_state(self, feed: str, current: State) -> None:
        self.up.labels(feed).set(current != "down")
        for state in get_args(State):
            self.state.labels(feed, state).set(state == current)

    def _add(self, kind: type[Metric], name: str, text: str, *labels: str) -> Metric:
        metric = kind(f"rerunwatch_{name}", text, labels, registry=self.registry)
        if labels[:1] == ("feed",):
            self._by_feed += product([metric], product(*map(_VALUES.__getitem__, labels[1:])))
        return metric

    def _histogram(self, name: str, text: str, buckets: tuple[float, ...]) -> prometheus.Histogram:
        name = f"rerunwatch_{name}_seconds"
        return prometheus.Histogram(name, text, buckets=buckets, registry=self.registry)
