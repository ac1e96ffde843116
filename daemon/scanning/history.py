"""A stored recording's history and reruns, which are kept as a live feed's are."""

import logging
from math import inf

from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.pipeline import FeedPipeline, Outcome
from rerunwatch.core.spans import Spans
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.loader import key_of, loaded
from rerunwatch.daemon.history.reruns import describe_rerun, reel_name
from rerunwatch.daemon.records import StoredRerun
from rerunwatch.daemon.scanning.sections import LONGEST_STEP_S
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore, segment_bytes, write_rerun
from rerunwatch.daemon.text import short_hash

log = logging.getLogger(__name__)

_BATCH_S = 1.5  # how far the next batch reaches
_NO_LIMIT = 2**52


class RecordedHistory:
    """What the history has of the feed already is left out, or it would be its own rerun."""

    def __init__(self, store: Store, settings: Settings, feed: str) -> None:
        self._store, self._segments = store, HistoryStore(store)
        self._settings, self._feed = settings, feed
        self._loader = loaded(self._segments)
        # A daemon with other settings may keep more, which is not for a command to take away.
        self._allowed = max(settings.history_mb * 1e6, self._trim(_NO_LIMIT))
        self._known = Spans()
        self._reel, self._epoch_s, self._sealed_s = "", 0.0, 0.0
        self._unstored: list[Segment] = []
        self._reruns: list[tuple[StoredRerun, bytes | None]] = []

    @property
    def sealed_s(self) -> float:
        """Up to which of the pipeline's seconds all history is ready to be stored."""
        return self._sealed_s if self._reel else inf

    def begin(self) -> None:
        """Another recording starts. What was not stored of the last one is given up."""
        for segment in self._unstored:
            self._loader.drop(key_of(segment))
        own = (s for reel in self._loader.history if reel.feed == self._feed for s in reel.segments)
        spans = (dates for each in own for dates in each.epochs.dates(each.span))
        self._known, self._reel = Spans(spans, LONGEST_STEP_S), ""
        self._unstored, self._reruns = [], []

    def steer(self, pipeline: FeedPipeline, epoch_s: float, now_s: float, timeline: str) -> None:
        """Before each batch. `epoch_s` is the date of the pipeline's second 0."""
        next_s = epoch_s + now_s + _BATCH_S
        is_known = bool(self._known.within(next_s, next_s + 1e-3))
        if self._reel and (is_known or epoch_s != self._epoch_s):  # a reel has one clock
            self.take(pipeline.close_reel())
            self._reel = ""
        if not (self._reel or is_known):
            history = self._loader.history
            name = reel_name("given", short_hash(timeline, round(next_s))) if now_s else timeline
            if all(reel.name != name for reel in history):
                self._reel, self._epoch_s, self._sealed_s = name, epoch_s, now_s
                pipeline.reruns = RerunFinder(history, self._feed, name, self._settings.min_rerun_s)
        pipeline.keeps_history, pipeline.epoch_s = bool(self._reel), epoch_s

    def take(self, outcome: Outcome) -> None:
        if outcome.damage:
            log.error("%s: looking for reruns failed: %s", self._feed, outcome.damage)
        for segment in outcome.sealed:
            self._loader.sealed(segment)
            self._unstored.append(segment)
            self._sealed_s = segment.end_s
        for rerun in (event.rerun for event in outcome.reruns if event.type == "end"):
            if rerun.source_feed != self._feed or abs(rerun.delay_s) > FOREIGN_SLIP_S:
                id, feed = short_hash(self._reel, rerun.serial), self._feed
                stored = describe_rerun(
                    rerun, id=id, feed=feed, epoch_s=self._epoch_s, clock="given"
                )
                self._reruns.append((stored, rerun.thumbnail))

    def store(self) -> None:
        """Room is made first, so that history is never what fills Redis."""
        segments, self._unstored = self._unstored, []
        room = self._segments.budget(self._allowed) - sum(segment_bytes(s.parts) for s in segments)
        if room < 0:
            log.warning("%s: Redis has no room for history", self._feed)
            for segment in segments:
                self._loader.drop(key_of(segment))
        else:
            self._trim(room)
            numbers = self._segments.add({key_of(each): each.parts for each in segments})
            for segment, number in zip(segments, numbers, strict=True):
                self._loader.stored(segment, number)
        with self._store.redis.pipeline() as transaction:
            for pictured in self._reruns:
                write_rerun(transaction, *pictured)
            transaction.execute()
        self._reruns = []

    def _trim(self, budget_bytes: int) -> int:
        return self._segments.trim(budget_bytes, _NO_LIMIT).bytes
