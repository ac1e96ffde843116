"""One feed's history and reruns: from its batches to segments and records."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.epochs import LEAP_S, Epochs
from rerunwatch.core.history.reels import SEGMENT_S
from rerunwatch.core.history.reruns import Rerun, RerunEvent, RerunFinder
from rerunwatch.core.pipeline import HistoryOutcome, find_reruns
from rerunwatch.core.spans import Span
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.feeds.dates import FeedDates
from rerunwatch.daemon.history.backlog import Backlog
from rerunwatch.daemon.history.reruns import describe_rerun, reel_name, undated_epoch
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import ClockName, StoredRerun
from rerunwatch.daemon.text import short_hash, token
from rerunwatch.daemon.worker.clock import TIE_S

log = logging.getLogger(__name__)

_REMEMBERED = 200  # reels and reruns, to date again should the clock be stepped
_REPLAY_S, _OPENING_S = 30.0, 3.0
# How long a live feed with nothing in sight waits to hear what the history wants decoded. It is
# far less than the time to its next key frame. A later answer steers a later batch.
_PATIENCE_S = 0.25


@dataclass
class _Reel:
    name: str
    clock: ClockName | None
    first_s: float
    timeline: FeedDates
    radio: bool
    epoch_s: float  # the feed's zero on the clock that all feeds share
    finder: RerunFinder | None = None  # only the history's thread may touch it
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
    """A history that is damaged, slow or away costs reruns, and never holds up an airing."""

    def __init__(
        self,
        feed: str,
        left: StoredRerun | None,
        settings: Callable[[], Settings],
        recorder: Recorder,
        history_writer: HistoryWriter,
        metrics: Metrics,
    ) -> None:
        self.on_air: StoredRerun | None = None  # as it would be stored after a kill
        self._feed, self._settings, self._recorder = feed, settings, recorder
        self._writer, self._metrics = history_writer, metrics
        self._backlog = Backlog(history_writer.thread)
        self._events: list[RerunEvent] = []
        self._dense_from_s: float | None = None  # as the history last wanted it
        self._can_wait = False  # it is a recording
        self._dropped_s: float | None = None  # how far, while the history is too far behind
        self._reel: _Reel | None = None
        self._reels: deque[_Reel] = deque(maxlen=_REMEMBERED)
        self._ended: deque[_Ended] = deque(maxlen=_REMEMBERED)
        self._redatings = 0  # of the whole history, that the ended reruns have followed
        self._known_recording: str | None = None
        self.inherit(left)

    def inherit(self, left: StoredRerun | None) -> None:
        """Close what a daemon that was killed had on air."""
        self.on_air = left
        self._abandon()

    @property
    def epoch_s(self) -> float | None:
        """The feed's zero on the history's clock, while it is being recorded."""
        return self._reel.epoch_s if self._reel else None

    def dense_from_s(self, lag_s: float, *, hurried: bool) -> float | None:
        """From when the history needs pictures. On a busy machine it may have to do without."""
        wanted, lag_s = self._dense_from_s is not None, max(lag_s, self._backlog.age_s)
        limit = self._writer.dense_limit
        if self._can_wait or limit.allows(self._feed, wanted=wanted, lag_s=lag_s, hurried=hurried):
            return self._dense_from_s
        self._metrics.history_denied.labels(self._feed).inc(wanted)
        return None

    async def push(
        self, batch: Batch, explained: list[Span], timeline: FeedDates, recording: str | None
    ) -> None:
        """Hand a batch to the history. Only a recording may be kept waiting here."""
        self._can_wait = recording is not None
        if self._drops(batch):
            return
        reel, clock = self._reel, timeline.clock
        epoch_s = timeline.timestamp(batch.newest_s) - batch.newest_s if clock else None
        gains_pictures = reel and reel.radio and batch.radio is None
        leaps = reel and epoch_s is not None and _has_leapt(reel, clock, epoch_s - reel.epoch_s)
        if reel and (leaps or gains_pictures):
            self._redate([reel], batch.newest_s - TIE_S)
            self.close()
            recording = None  # its first reel has the name that it is known by
        if not self._reel and len(batch.times):
            await self._open(batch, timeline, recording)
        if reel := self._reel:
            reel.epoch_s = reel.epoch_s if epoch_s is None else epoch_s
            if recording and self._writer.archive:  # it is read too fast for the usual rounds
                await self._writer.archive.ask()
            self._step(reel, replace(batch, stills={}), explained)

    async def wait(self, *, briefly: bool) -> None:
        """Collect. A recording first waits for the history; a live feed briefly, or not at all."""
        patience_s = _PATIENCE_S * briefly - self._backlog.age_s
        await self._backlog.wait(None if self._can_wait else patience_s)

    def collect(self) -> None:
        """Report what the history has found so far."""
        self._backlog.collect()

    def take_events(self) -> list[RerunEvent]:
        """Those that have been reported since the last call."""
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        """End the reel. Its last reruns are reported like any others."""
        if reel := self._reel:
            self._reel = None
            self._writer.dense_limit.release(self._feed)
            self._step(reel, None, [])

    async def finish(self, timeout_s: float) -> None:
        """The feed is leaving this daemon, so nothing can be reported later."""
        await self._backlog.wait(timeout_s)
        self._backlog.give_up()
        self._writer.recordings.discard(self._feed)
        self.note_set_back(False)
        self._abandon()

    def redate(self, since_s: float) -> None:
        """The machine's clock has been found wrong from this feed second on."""
        self._redate(self._reels, since_s)

    def note_set_back(self, repeats_dates: bool) -> None:
        feeds = self._writer.set_back
        (feeds.add if repeats_dates else feeds.discard)(self._feed)

    def follow_history(self) -> None:
        """Announce a rerun again if its own dates or its source's have been corrected."""
        loader = self._writer.loader
        if self._redatings == loader.redatings:
            return
        self._redatings, ended = loader.redatings, list(self._ended)

        def source_zero_s(rerun: Rerun) -> float:
            source, start_s = loader.history.get(rerun.source_reel), rerun.source_start_s
            if source and source.dated_parts(start_s)[0][0][0] <= start_s + SEGMENT_S:
                return source.clock(start_s) - start_s
            return rerun.source_epoch_s  # that part of its reel is no longer in memory

        self._backlog.ask(
            lambda: [(each, source_zero_s(each.rerun)) for each in ended], self._announce_again
        )

    def _announce_again(self, source_zeros: list[tuple[_Ended, float]]) -> None:
        for each, source_s in source_zeros:
            old, own_s = each.rerun, each.reel.zero_s(each.rerun.start_s, each.epoch_s)
            if max(abs(own_s - each.epoch_s), abs(source_s - old.source_epoch_s)) > LEAP_S:
                delay_s = round(own_s + old.start_s - source_s - old.source_start_s, 3)
                each.rerun = replace(
                    old, source_epoch_s=source_s, delay_s=delay_s, other_sources=()
                )
                each.epoch_s, stored = own_s, self._describe(each.reel, each.rerun, own_s)
                self._recorder.announce("rerun", "end", stored.rerun, (stored, None))

    def _drops(self, batch: Batch) -> bool:
        """Once the backlog is full, the feed stays out of the history until its own has gone."""
        is_behind = self._backlog.is_full or (self._dropped_s is not None and self._backlog)
        if self._can_wait or not is_behind:
            self._dropped_s = None
            return False
        if self._dropped_s is None:
            log.warning("%s: the history is too far behind, and leaves some out", self._feed)
            self._dropped_s = min(batch.times.tolist(), default=batch.newest_s)
            self.close()
        self._metrics.history_dropped.inc(max(batch.newest_s - self._dropped_s, 0))
        self._dropped_s, self._dense_from_s = batch.newest_s, None
        return True

    def _step(self, reel: _Reel, batch: Batch | None, explained: list[Span]) -> None:
        """Without a batch, it is the reel's last."""
        writer, epoch_s, min_s = self._writer, reel.epoch_s, self._settings().min_rerun_s
        dates, is_last = _dates([reel], batch.newest_s - TIE_S) if batch else [], batch is None

        def work() -> HistoryOutcome:
            loader, before = writer.loader, writer.loader.cache.unreached
            finder = reel.finder or RerunFinder(loader.history, self._feed, reel.name, min_s)
            reel.finder = None if is_last else finder
            if writer.archive:
                (writer.archive.recall.remove if is_last else writer.archive.recall.add)(finder)
            writer.redate(dates)
            outcome = find_reruns(finder, batch, epoch_s, explained)
            writer.keep(outcome.sealed)
            if loader.cache.unreached > before:
                self._metrics.misses.labels("history").inc(loader.cache.unreached - before)
            return outcome

        def take(outcome: HistoryOutcome) -> None:
            self._report(reel, outcome)
            if is_last:
                self._abandon()
                if not self._reel:
                    writer.recordings.discard(self._feed)
            elif outcome.damage and reel is self._reel:
                self.close()

        self._backlog.ask(work, take)

    def _redate(self, reels: Iterable[_Reel], since_s: float) -> None:
        if dates := _dates(reels, since_s):
            self._backlog.ask(lambda: self._writer.redate(dates))

    async def _open(self, batch: Batch, timeline: FeedDates, recording: str | None) -> None:
        clock, writer = timeline.clock, self._writer
        name = reel_name(clock, short_hash(self._feed, recording) if recording else token())
        if recording:
            if not await self._is_new(recording, name):
                return
            writer.recordings.add(self._feed)
        first_s, radio = float(batch.times[0]), batch.radio is not None
        self._reel = _Reel(name, clock, first_s, timeline, radio, undated_epoch())
        self._reels.append(self._reel)

    async def _is_new(self, recording: str, name: str) -> bool:
        """A recording that the history holds would be a rerun of its last reading."""
        writer = self._writer
        if recording == self._known_recording:
            return False
        while not writer.loaded.is_set():
            if not self._recorder.up:
                return False
            await asyncio.sleep(0.05)
        is_recent = await writer.thread.do(lambda: writer.loader.history.get(name) is not None)
        if not (is_recent or (writer.archive and await writer.archive.has_reel(name))):
            return True
        self._known_recording = recording
        log.info("%s: this recording is in the history already", self._feed)
        return False

    def _report(self, reel: _Reel, outcome: HistoryOutcome) -> None:
        self._dense_from_s = outcome.dense_from_s if reel is self._reel else None
        if outcome.damage:
            log.error("%s: looking for reruns failed: %s", self._feed, outcome.damage)
            return

        def describe(rerun: Rerun) -> StoredRerun:
            return self._describe(reel, rerun, reel.zero_s(rerun.start_s, reel.epoch_s))

        self._events += outcome.reruns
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
        if (current := outcome.on_air) and current.serial != reel.replay:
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


def _dates(reels: Iterable[_Reel], since_s: float) -> list[tuple[str, Epochs, float]]:
    """For the history, the dates that airings get, which are learnt after the pictures."""
    dated = (reel for reel in reels if reel.clock and reel.clock == reel.timeline.clock)
    starts = ((reel, max(since_s, reel.first_s)) for reel in dated)
    return [(reel.name, reel.timeline.epochs(at_s - 2 * SEGMENT_S), at_s) for reel, at_s in starts]


def _has_leapt(reel: _Reel, clock: ClockName | None, leap_s: float) -> bool:
    # A rerun has one zero. An arrival clock that moves earlier has mostly just learnt better.
    return clock != reel.clock or (leap_s if clock == "arrival" else abs(leap_s)) > LEAP_S
