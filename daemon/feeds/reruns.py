"""One feed's history and reruns: from its batches to segments and records."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.errors import FormatError
from rerunwatch.core.history.reruns import Rerun, RerunEvent, RerunFinder
from rerunwatch.core.pictures.planes import Span
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.reruns import describe_rerun, reel_name, undated_epoch
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import ClockName, StoredRerun
from rerunwatch.daemon.text import short_hash, token
from rerunwatch.daemon.worker.clock import FeedDates

log = logging.getLogger(__name__)

_LEAP_S = 0.5  # a reel has one clock, so a leap of the feed's starts another
_REPLAY_S, _OPENING_S = 30.0, 3.0


@dataclass
class _Reel:
    name: str
    finder: RerunFinder
    clock: ClockName | None
    first_s: float
    epoch_s: float
    replay: int | None = None  # the serial of a rerun that is not reported
    events: list[RerunEvent] | None = None  # of its last step, unless that failed


class Reruns:
    """A damaged part of the history costs reruns, and never an airing."""

    def __init__(
        self,
        feed: str,
        left: StoredRerun | None,
        settings: Callable[[], Settings],
        recorder: Recorder,
        matching: Matching,
        history_writer: HistoryWriter,
        metrics: Metrics,
    ) -> None:
        self.on_air = left  # as it would be stored after a kill
        self._feed, self._settings, self._recorder = feed, settings, recorder
        self._matching, self._history_writer, self._metrics = matching, history_writer, metrics
        self._reel: _Reel | None = None
        self._known_recording: str | None = None
        self._abandon()

    async def prepare(self, batch: Batch, timeline: FeedDates, recording: str | None) -> None:
        """For each batch: this, `push` on the matching thread, and then `report`."""
        reel, clock = self._reel, timeline.clock
        epoch_s = timeline.timestamp(batch.newest_s) - batch.newest_s if clock else None
        if reel and epoch_s is not None and _has_leapt(reel, clock, epoch_s):
            await self.close()
            recording = None  # its first reel has the name that it is known by
        if not self._reel and len(batch.pictures):
            await self._open(float(batch.pictures.times[0]), clock, recording)
        if self._reel and epoch_s is not None:
            self._reel.epoch_s = epoch_s

    def push(self, batch: Batch, explained: list[Span]) -> None:
        if reel := self._reel:
            self._step(reel, lambda: reel.finder.push(batch, reel.epoch_s, explained))

    async def report(self) -> None:
        if self._reel and not self._report(self._reel):
            await self.close()

    async def close(self) -> None:
        if reel := self._reel:
            self._reel = None
            await self._matching.do(lambda: self._step(reel, reel.finder.flush))
            self._report(reel)
            self._history_writer.recordings.discard(self._feed)
        self._abandon()

    async def _open(self, first_s: float, clock: ClockName | None, recording: str | None) -> None:
        if recording and recording == self._known_recording:
            return
        history = self._history_writer.mirror.history
        name = reel_name(clock, short_hash(self._feed, recording) if recording else token())

        def open_reel() -> RerunFinder | None:
            if recording and any(reel.name == name for reel in history):
                return None
            return RerunFinder(history, self._feed, name, self._settings().min_rerun_s)

        # A recording can wait, and would otherwise be a rerun of its last reading.
        while recording and not self._history_writer.loaded.is_set():
            if not self._recorder.up:
                return
            await asyncio.sleep(0.05)
        if finder := await self._matching.do(open_reel):
            self._reel = _Reel(name, finder, clock, first_s, undated_epoch())
            self._history_writer.recordings |= {self._feed} if recording else set()
        else:
            self._known_recording = recording
            log.info("%s: this recording is in the history already", self._feed)

    def _step(self, reel: _Reel, step: Callable[[], list[RerunEvent]]) -> None:
        history_writer = self._history_writer
        before = history_writer.mirror.cache.unreached
        try:
            reel.events = step()
            history_writer.keep(reel.finder.sealed)
        except FormatError as error:
            log.error("%s: looking for reruns failed: %s", self._feed, error)
            reel.events = None
        if unreached := history_writer.mirror.cache.unreached - before:
            self._metrics.misses.labels("history").inc(unreached)

    def _report(self, reel: _Reel) -> bool:
        """False if the last step failed."""
        if reel.events is None:
            return False
        for event in reel.events:
            if event.type == "start" and self._is_replay(reel, event.rerun):
                reel.replay = event.rerun.serial
            if event.rerun.serial != reel.replay:
                self._announce(event.type, self._describe(reel, event.rerun), event.rerun.thumbnail)
        current = reel.finder.on_air
        reported = current and current.serial != reel.replay
        self.on_air = self._describe(reel, current) if current and reported else None
        return True

    def _is_replay(self, reel: _Reel, rerun: Rerun) -> bool:
        """A source that is opened again may start with what it sent last time."""
        at_opening = rerun.start_s < reel.first_s + _OPENING_S
        same_reel = reel.first_s - 1 <= rerun.source_start_s < rerun.start_s - 1
        just_seen = rerun.source_feed == self._feed and abs(rerun.delay_s) < _REPLAY_S
        return bool(reel.clock) and at_opening and just_seen and not same_reel

    def _describe(self, reel: _Reel, rerun: Rerun) -> StoredRerun:
        id = short_hash(reel.name, rerun.serial)
        return describe_rerun(rerun, id=id, feed=self._feed, epoch_s=reel.epoch_s, clock=reel.clock)

    def _abandon(self) -> None:
        """The finder is gone: close what it had on air as it last stood."""
        if self.on_air:
            self._announce("end", self.on_air, None)
        self.on_air = None

    def _announce(self, type: str, stored: StoredRerun, thumbnail: bytes | None) -> None:
        rerun = stored.rerun
        self._recorder.announce("rerun", type, rerun, (stored, thumbnail))
        if type == "end":
            self._metrics.reruns.labels(self._feed).inc()
            log.info(
                "%s: showed %.0f s of %s again", self._feed, rerun.duration_s, rerun.source_feed
            )


def _has_leapt(reel: _Reel, clock: ClockName | None, epoch_s: float) -> bool:
    # An arrival clock that moves earlier has only learnt better, for the past as well.
    leap_s = epoch_s - reel.epoch_s
    return clock != reel.clock or (leap_s if clock == "arrival" else abs(leap_s)) > _LEAP_S
