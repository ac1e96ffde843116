"""One feed's history and reruns: from its batches to segments and records."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.epochs import LEAP_S
from rerunwatch.core.history.reels import SEGMENT_S
from rerunwatch.core.history.reruns import Rerun, RerunFinder
from rerunwatch.core.pipeline import FeedPipeline, Outcome
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.reruns import describe_rerun, reel_name, undated_epoch
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import ClockName, StoredRerun
from rerunwatch.daemon.text import short_hash, token
from rerunwatch.daemon.worker.clock import TIE_S, FeedDates

log = logging.getLogger(__name__)

_REMEMBERED = 200  # reels and reruns, to date again should the clock be stepped
_REPLAY_S, _OPENING_S = 30.0, 3.0


@dataclass
class _Reel:
    name: str
    clock: ClockName | None
    first_s: float
    timeline: FeedDates
    replay: int | None = None  # the serial of a rerun that is not reported

    def zero_s(self, feed_s: float, undated_s: float) -> float:
        if self.clock and self.clock == self.timeline.clock:
            return self.timeline.timestamp(feed_s) - feed_s
        return undated_s


@dataclass
class _Ended:
    reel: _Reel
    rerun: Rerun
    epoch_s: float  # as it was announced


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
        self._reels: deque[_Reel] = deque(maxlen=_REMEMBERED)
        self._ended: deque[_Ended] = deque(maxlen=_REMEMBERED)
        self._redatings = 0  # of the whole history, that the ended reruns have followed
        self._known_recording: str | None = None
        self._abandon()

    async def prepare(
        self, pipeline: FeedPipeline, batch: Batch, timeline: FeedDates, recording: str | None
    ) -> None:
        """For each batch: this, `step` on the matching thread, and then `report`."""
        reel, clock = self._reel, timeline.clock
        epoch_s = timeline.timestamp(batch.newest_s) - batch.newest_s if clock else None
        gains_pictures = pipeline.reruns and pipeline.reruns.radio and batch.radio is None
        leaps = reel and epoch_s is not None and _has_leapt(reel, clock, epoch_s - pipeline.epoch_s)
        if leaps or gains_pictures:
            await self._date(reel, batch.newest_s - TIE_S)
            await self.close(pipeline)
            recording = None  # its first reel has the name that it is known by
        if not self._reel and len(batch.times):
            pipeline.reruns = await self._open(float(batch.times[0]), timeline, recording)
            pipeline.epoch_s = undated_epoch()
        if epoch_s is not None:
            pipeline.epoch_s = epoch_s
            await self._date(self._reel, batch.newest_s - TIE_S)

    async def redate(self, since_s: float) -> None:
        """The machine's clock has been found wrong from this feed second on."""
        await asyncio.gather(*(self._date(reel, since_s) for reel in self._reels))

    def note_set_back(self, repeats_dates: bool) -> None:
        feeds = self._history_writer.set_back
        (feeds.add if repeats_dates else feeds.discard)(self._feed)

    async def follow_history(self) -> None:
        """Announce a rerun again if its own dates or its source's have been corrected."""
        loader = self._history_writer.loader
        if self._redatings == loader.redatings:
            return
        self._redatings, ended = loader.redatings, list(self._ended)

        def source_zero_s(rerun: Rerun) -> float:
            source, start_s = loader.history.get(rerun.source_reel), rerun.source_start_s
            return source.clock(start_s) - start_s if source else rerun.source_epoch_s

        zeros = await self._matching.do(lambda: [source_zero_s(each.rerun) for each in ended])
        for each, source_s in zip(ended, zeros, strict=True):
            old, own_s = each.rerun, each.reel.zero_s(each.rerun.start_s, each.epoch_s)
            if max(abs(own_s - each.epoch_s), abs(source_s - old.source_epoch_s)) > LEAP_S:
                delay_s = round(own_s + old.start_s - source_s - old.source_start_s, 3)
                each.rerun = replace(old, source_epoch_s=source_s, delay_s=delay_s)
                each.epoch_s, stored = own_s, self._describe(each.reel, each.rerun, own_s)
                self._recorder.announce("rerun", "end", stored.rerun, (stored, None))

    def step(self, step: Callable[[], Outcome]) -> Outcome:
        """Take a step of the pipeline, and keep the history that it seals."""
        cache = self._history_writer.loader.cache
        before, outcome = cache.unreached, step()
        self._history_writer.keep(outcome.sealed)
        if cache.unreached > before:
            self._metrics.misses.labels("history").inc(cache.unreached - before)
        return outcome

    async def report(self, pipeline: FeedPipeline, outcome: Outcome) -> None:
        if reel := self._reel:
            self._report(reel, pipeline, outcome)
            if outcome.damage:
                await self.close(pipeline)

    async def close(self, pipeline: FeedPipeline) -> None:
        if reel := self._reel:
            self._reel = None
            outcome = await self._matching.do(lambda: self.step(pipeline.close_reel))
            self._report(reel, pipeline, outcome)
            self._history_writer.recordings.discard(self._feed)
        self._abandon()

    async def _date(self, reel: _Reel | None, since_s: float) -> None:
        """Give the history the dates that airings get, which are learnt after the pictures."""
        if reel and reel.clock and reel.clock == reel.timeline.clock:
            since_s = max(since_s, reel.first_s)
            epochs = reel.timeline.epochs(since_s - 2 * SEGMENT_S)
            await self._matching.do(
                partial(self._history_writer.redate, reel.name, epochs, since_s)
            )

    async def _open(
        self, first_s: float, timeline: FeedDates, recording: str | None
    ) -> RerunFinder | None:
        clock = timeline.clock
        if recording and recording == self._known_recording:
            return None
        history = self._history_writer.loader.history
        name = reel_name(clock, short_hash(self._feed, recording) if recording else token())

        def open_reel() -> RerunFinder | None:
            if recording and any(reel.name == name for reel in history):
                return None
            return RerunFinder(history, self._feed, name, self._settings().min_rerun_s)

        # A recording can wait, and would otherwise be a rerun of its last reading.
        while recording and not self._history_writer.loaded.is_set():
            if not self._recorder.up:
                return None
            await asyncio.sleep(0.05)
        if finder := await self._matching.do(open_reel):
            self._reel = _Reel(name, clock, first_s, timeline)
            self._reels.append(self._reel)
            self._history_writer.recordings |= {self._feed} if recording else set()
        else:
            self._known_recording = recording
            log.info("%s: this recording is in the history already", self._feed)
        return finder

    def _report(self, reel: _Reel, pipeline: FeedPipeline, outcome: Outcome) -> None:
        if outcome.damage:
            log.error("%s: looking for reruns failed: %s", self._feed, outcome.damage)
            return

        def describe(rerun: Rerun) -> StoredRerun:
            return self._describe(reel, rerun, reel.zero_s(rerun.start_s, pipeline.epoch_s))

        for event in outcome.reruns:
            if event.type == "start" and self._is_replay(reel, event.rerun):
                reel.replay = event.rerun.serial
            if event.rerun.serial != reel.replay:
                self._announce(event.type, stored := describe(event.rerun), event.rerun.thumbnail)
                if event.type == "end":
                    self._ended.append(
                        _Ended(reel, replace(event.rerun, thumbnail=None), stored.epoch_s)
                    )
            self.on_air = None
        current = pipeline.reruns and pipeline.reruns.on_air
        if current and current.serial != reel.replay:
            self.on_air = describe(current)

    def _describe(self, reel: _Reel, rerun: Rerun, epoch_s: float) -> StoredRerun:
        id = short_hash(reel.name, rerun.serial)
        return describe_rerun(rerun, id=id, feed=self._feed, epoch_s=epoch_s, clock=reel.clock)

    def _is_replay(self, reel: _Reel, rerun: Rerun) -> bool:
        """A source that is opened again may start with what it sent last time."""
        at_opening = rerun.start_s < reel.first_s + _OPENING_S
        same_reel = reel.first_s - 1 <= rerun.source_start_s < rerun.start_s - 1
        just_seen = rerun.source_feed == self._feed and abs(rerun.delay_s) < _REPLAY_S
        return bool(reel.clock) and at_opening and just_seen and not same_reel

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


def _has_leapt(reel: _Reel, clock: ClockName | None, leap_s: float) -> bool:
    # A rerun has one zero. An arrival clock that moves earlier has mostly just learnt better.
    return clock != reel.clock or (leap_s if clock == "arrival" else abs(leap_s)) > LEAP_S
