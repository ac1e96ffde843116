"""One feed's history and reruns: from its batches to segments and records."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.pictures import Span
from rerunwatch.core.history.reruns import Rerun, RerunEvent, RerunFinder
from rerunwatch.daemon.names import short_hash
from rerunwatch.daemon.records import ClockName, StoredRerun
from rerunwatch.daemon.reruns import describe_rerun, reel_name, undated_epoch
from rerunwatch.daemon.store.connection import token
from rerunwatch.daemon.watch.clock import Timeline
from rerunwatch.daemon.watch.context import Context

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


class Reruns:
    """A fault in here costs history, and never an airing."""

    def __init__(self, feed: str, context: Context, left: StoredRerun | None) -> None:
        self.on_air = left  # as it would be stored after a kill
        self._feed, self._context = feed, context
        self._reel: _Reel | None = None
        self._known_recording: str | None = None
        self._abandon()

    async def take(
        self, batch: Batch, timeline: Timeline, recording: str | None, explained: list[Span]
    ) -> None:
        reel, clock = self._reel, timeline.clock
        epoch_s = timeline.timestamp(batch.newest_s) - batch.newest_s if clock else None
        if reel and epoch_s is not None and _has_leapt(reel, clock, epoch_s):
            await self.close()
            recording = None  # its first reel has the name that it is known by
        if not self._reel and len(batch.pictures):
            await self._open(float(batch.pictures.times[0]), clock, recording)
        if reel := self._reel:
            zero_s = reel.epoch_s = reel.epoch_s if epoch_s is None else epoch_s
            finder = reel.finder
            if not await self._run(reel, lambda: finder.push(batch, zero_s, explained)):
                await self.close()

    async def close(self) -> None:
        if reel := self._reel:
            self._reel = None
            await self._run(reel, reel.finder.flush)
            self._context.archivist.recordings.discard(self._feed)
        self._abandon()

    async def _open(self, first_s: float, clock: ClockName | None, recording: str | None) -> None:
        if recording and recording == self._known_recording:
            return
        context, history = self._context, self._context.archivist.mirror.history
        name = reel_name(clock, short_hash(self._feed, recording) if recording else token())

        def open_reel() -> RerunFinder | None:
            if recording and any(reel.name == name for reel in history):
                return None
            return RerunFinder(history, self._feed, name, context.settings.min_rerun_s)

        # A recording can wait, and would otherwise be a rerun of its last reading.
        while recording and not context.archivist.loaded.is_set():
            if not context.recorder.up:
                return
            await asyncio.sleep(0.05)
        if finder := await context.matching.do(open_reel):
            self._reel = _Reel(name, finder, clock, first_s, undated_epoch())
            context.archivist.recordings |= {self._feed} if recording else set()
        else:
            self._known_recording = recording
            log.info("%s: this recording is in the history already", self._feed)

    async def _run(self, reel: _Reel, step: Callable[[], list[RerunEvent]]) -> bool:
        archivist, metrics = self._context.archivist, self._context.metrics

        def work() -> list[RerunEvent]:
            before = archivist.mirror.cache.unreached
            events = step()
            archivist.keep(reel.finder.sealed)
            metrics.misses.labels("history").inc(archivist.mirror.cache.unreached - before)
            return events

        try:
            events = await self._context.matching.do(work)
        except Exception:
            log.exception("%s: looking for reruns failed", self._feed)
            return False
        for event in events:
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
        self._context.recorder.announce("rerun", type, rerun, (stored, thumbnail))
        if type == "end":
            self._context.metrics.reruns.labels(self._feed).inc()
            log.info(
                "%s: showed %.0f s of %s again", self._feed, rerun.duration_s, rerun.source_feed
            )


def _has_leapt(reel: _Reel, clock: ClockName | None, epoch_s: float) -> bool:
    # An arrival clock that moves earlier has only learnt better, for the past as well.
    leap_s = epoch_s - reel.epoch_s
    return clock != reel.clock or (leap_s if clock == "arrival" else abs(leap_s)) > _LEAP_S
