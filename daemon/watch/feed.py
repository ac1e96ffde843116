"""One feed inside the daemon: its matcher, its state and its checkpoint."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta

from rerunwatch.core.airing import Airing, Event
from rerunwatch.core.analysis.batch import Batch, Pace
from rerunwatch.core.matching.matcher import Matcher
from rerunwatch.daemon.feed_list import FeedSettings
from rerunwatch.daemon.names import token
from rerunwatch.daemon.records import AiringRecord, Cause, Checkpoint, FeedState, OnAir, State
from rerunwatch.daemon.store.coverage import spell_after
from rerunwatch.daemon.times import now, utc
from rerunwatch.daemon.watch.blindness import Blindness
from rerunwatch.daemon.watch.clock import Timeline
from rerunwatch.daemon.watch.context import Context
from rerunwatch.daemon.watch.ledger import Ledger
from rerunwatch.daemon.watch.reports import Hole, Reply, Report
from rerunwatch.daemon.watch.reruns import Reruns

log = logging.getLogger(__name__)

# An airing this young may not have been recognised yet, so a kill's blind spell reaches back.
_UNSETTLED = timedelta(seconds=5)
_SHORTEST_SPELL = timedelta(seconds=0.5)
_NEAR_S = 1.5  # pictures decode badly for this long around a hole


class Feed:
    """Only its source's task calls `take` and `lose`, one after the other."""

    def __init__(
        self,
        settings: FeedSettings,
        context: Context,
        checkpoint: Checkpoint | None,
        stored: Sequence[AiringRecord],
    ) -> None:
        self.settings, self.name = settings, settings.name
        self.heard_at = time.monotonic()  # when a picture last came
        self._context = context
        self._matcher: Matcher | None = None
        self._timeline = Timeline()
        self._recording: str | None = None
        self._state: State = "down"
        self._still: tuple[State, float] = ("up", 0.0)
        self._state_since = now()
        self._detail = ""
        self._holes: deque[Hole] = deque(maxlen=50)
        self._hurried = False
        self._accounted_until = now()  # no hole before this needs a spell of its own
        self._watched_since: datetime | None = None
        self._watched_until: datetime | None = now()
        self._first_watched = checkpoint.first_watched if checkpoint else None
        self._newest: tuple[float, float] | None = None  # a feed second, and when it was read
        context.metrics.add_feed(self.name)
        self._ledger = Ledger(self.name, context, stored)
        self.witness = self._ledger.witness
        self.blindness = Blindness(self.name, context, checkpoint.blind if checkpoint else None)
        self._reruns = Reruns(self.name, context, checkpoint.rerun if checkpoint else None)
        if checkpoint:
            self._ledger.abandon(checkpoint.on_air)
            if not checkpoint.blind and (spell := spell_after(checkpoint)):
                self.blindness.begin(spell.start, spell.cause)
        self._publish()

    @property
    def watched(self) -> bool:
        return self._matcher is not None

    @property
    def airs_something(self) -> bool:
        return bool(self._ledger.started)

    @property
    def was_live(self) -> bool:
        return self._first_watched is not None

    def connect(self) -> float:
        """A new connection begins. Returns the feed time to give to its first picture."""
        self._timeline = Timeline()
        self.heard_at = time.monotonic()
        return round(self._newest[0] + self.heard_at - self._newest[1], 3) if self._newest else 0.0

    async def take(self, report: Report) -> Reply:
        batch, matching = report.batch, self._context.matching
        self._count(report)
        self._recording = report.recording
        if report.recording:
            self.undated()
        self._newest = (batch.newest_s, time.monotonic())
        for tie in report.ties:
            self._timeline.add(tie)
        if len(batch.pictures):
            self.heard_at = time.monotonic()
        if matching.emptied:
            await self.lose("store_lost", "Redis lost every reference")
            return Reply()
        if self._matcher is None:
            if not len(batch.pictures):
                return Reply()
            self._see(batch)
        matcher, settings = self._matcher, self._context.settings
        assert matcher
        keeps_history = settings.keeps_history(self.settings)
        if remembered := keeps_history and not batch.skimmed:
            await self._reruns.prepare(batch, self._timeline, report.recording)

        def match() -> tuple[list[Event], list[Airing], int]:
            before = matching.catalogue.misses
            events = matcher.push(batch)
            if remembered:
                self._reruns.push(batch, matcher.explained)
            return events, list(matcher.on_air), matching.catalogue.misses - before

        events, on_air, misses = await matching.do(match)
        self._note_holes(report)
        self._note_misses(batch, misses)
        self.witness.see(batch, settings.saves_clips(self.settings), report.clip_problem)
        self._ledger.update(events, on_air, self._meets_a_hole)
        clips = self.witness.settle(batch.newest_s, on_air)
        if len(batch.pictures):
            if not report.recording:
                self._watched_until = self._moment(float(batch.pictures.times[-1]))
            self._set_state(self._picture_state(batch))
        if remembered:
            await self._reruns.report()
        self._publish()
        pace = matcher.pace if settings.skim else Pace()
        return Reply(list(matcher.wanted), pace.for_history() if keeps_history else pace, clips)

    async def lose(self, cause: Cause | None, detail: str = "") -> None:
        """The feed is no longer watched. Without a cause, a recording has reached its end."""
        if matcher := self._matcher:
            self._matcher = None
            try:
                events = await self._context.matching.do(matcher.flush)
            except Exception:
                log.exception("%s: the matcher failed", self.name)
            else:
                self._ledger.update(events, [], lambda _: cause is not None)
            self._ledger.abandon(self._ledger.on_air)
            self._publish()
            await self._reruns.close()
        if cause and self._watched_until:
            self.blindness.begin(self._watched_until, cause, detail)
        if cause and detail and detail != self._detail:
            log.warning("%s: %s", self.name, detail)
        self._detail = detail
        self._set_state("down")
        self._context.metrics.lag.labels(self.name).set(0)
        self._publish()

    def undated(self) -> None:
        """This is a recording, which has no place on the clock and so no blind spells."""
        self._watched_until = None

    def _see(self, batch: Batch) -> None:
        self._matcher = self._context.matching.new_matcher()
        self._ledger.begin(self._timeline, self._recording or token())
        self._watched_since = self._moment(float(batch.pictures.times[0]))
        self._accounted_until = self._watched_since or now()
        self.blindness.end(self._accounted_until)
        if not self._recording:
            self._first_watched = self._first_watched or self._watched_since
        self._still, self._detail = ("up", 0.0), ""
        self._holes.clear()

    def _moment(self, feed_s: float) -> datetime | None:
        return utc(self._timeline.timestamp(feed_s)) if self._timeline.clock else None

    def _note_holes(self, report: Report) -> None:
        for hole in report.holes:
            start, end = self._moment(hole.from_s), self._moment(hole.to_s)
            # Timestamps that leap while the pictures keep coming leave no hole in real time.
            if start and end and end - max(start, self._accounted_until) >= _SHORTEST_SPELL:
                self.blindness.passed(max(start, self._accounted_until), end, hole.cause)
                self._accounted_until = end
            self._holes.append(hole)

    def _note_misses(self, batch: Batch, misses: int) -> None:
        """Without a part that Redis did not give, a reference may have aired unnoticed."""
        spell, moment = self.blindness.spell, self._moment(batch.newest_s) or now()
        if misses:
            self._context.metrics.misses.labels("references").inc()
            if not spell:
                detail = "references that are not in memory cannot be fetched from Redis"
                log.error("%s: %s", self.name, detail)
                start = max(moment - 2 * _UNSETTLED, self._accounted_until)
                self.blindness.begin(start, "store_away", detail)
        elif spell and self._context.matching.fetcher.reachable:
            self._accounted_until = moment
            self.blindness.end(moment)

    def _meets_a_hole(self, airing: Airing) -> bool:
        start_s, end_s = airing.start_s - _NEAR_S, (airing.end_s or airing.start_s) + _NEAR_S
        return any(hole.from_s <= end_s and hole.to_s >= start_s for hole in self._holes)

    def _picture_state(self, batch: Batch) -> State:
        kind: State = "black" if batch.black else "frozen" if batch.frozen else "up"
        if kind != self._still[0]:
            self._still = (kind, float(batch.pictures.times[0]))
        settings = self._context.settings
        needed_s = settings.black_s if kind == "black" else settings.frozen_s
        if kind == "up" or batch.pictures.times[-1] - self._still[1] >= needed_s:
            return kind
        return "up" if self._state == "down" else self._state

    def _set_state(self, state: State) -> None:
        if state != self._state:
            self._state, self._state_since = state, now()
            self._context.metrics.set_state(self.name, state)
            log.info("%s: is %s", self.name, state)

    def _count(self, report: Report) -> None:
        metrics, batch = self._context.metrics, report.batch
        metrics.pictures.labels(self.name).inc(len(batch.pictures))
        metrics.shots.labels(self.name).inc(batch.shots)
        metrics.decode_errors.labels(self.name).inc(batch.decode_errors)
        metrics.lag.labels(self.name).set(report.lag_s)
        metrics.hurried.labels(self.name).inc(report.hurried)
        if report.hurried and not self._hurried:
            log.warning("%s: is %.0f s behind, so ends are less exact", self.name, report.lag_s)
        self._hurried = report.hurried
        if len(batch.pictures):
            metrics.last_picture.labels(self.name).set_to_current_time()

    def _publish(self) -> None:
        recorder, daemon, spell = self._context.recorder, self._context.daemon, self.blindness.spell
        settled = self._watched_until
        if settled and self._watched_since:
            settled = max(self._watched_since, settled - _UNSETTLED)
        recorder.checkpoint(
            Checkpoint(
                feed=self.name,
                daemon=daemon,
                watched_until=settled,
                first_watched=self._first_watched,
                on_air=self._ledger.on_air,
                blind=spell,
                rerun=self._reruns.on_air,
                source=self.settings.fingerprint,
            )
        )
        started = self._ledger.started.values()
        self.state = FeedState(
            feed=self.name,
            state=self._state,
            since=self._state_since,
            cause=spell.cause if spell else None,
            detail=self._detail,
            on_air=tuple(OnAir(a.id, a.reference, a.title, a.start) for a in started),
            daemon=daemon,
        )
        recorder.retain(self.state)
