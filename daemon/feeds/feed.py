"""One feed inside the daemon: its pipeline, its state and its checkpoint."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from rerunwatch.core.airing import PROGRAMME_S, Airing
from rerunwatch.core.pipeline import FeedPipeline, Outcome, paced, suits_history
from rerunwatch.core.sources.services import NO_VIDEO
from rerunwatch.core.spans import Span
from rerunwatch.daemon.config.feed_list import FeedSettings
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.feeds.breaks import BreakLedger
from rerunwatch.daemon.feeds.counting import BatchCounter
from rerunwatch.daemon.feeds.coverage import LiveCoverage
from rerunwatch.daemon.feeds.ledger import Ledger
from rerunwatch.daemon.feeds.machine_clock import MachineClock
from rerunwatch.daemon.feeds.redating import Redater
from rerunwatch.daemon.feeds.reruns import Reruns
from rerunwatch.daemon.feeds.standby import WARM_UP, Standby
from rerunwatch.daemon.feeds.states import StateTracker
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.matching import Held, Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.proof.collector import ProofCollector
from rerunwatch.daemon.proof.large_stills import ended_in, moments_of
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.records import AiringRecord, Cause, Checkpoint, FeedState, OnAir
from rerunwatch.daemon.text import token
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.worker.messages import Hole, Reply, Report

log = logging.getLogger(__name__)

_LAST_RERUNS_S = 3.0  # how long a feed that is leaving waits for the history to catch up

Past = tuple[Checkpoint | None, Sequence[AiringRecord]]  # with the latest airings in the log


class Feed:
    """Only its source's task calls `take` and `lose`, one after the other.

    One that is given no past stands by: it is matched, but reports nothing until `take_over`.
    """

    def __init__(
        self,
        own: FeedSettings,
        past: Past | None,
        *,
        settings: Callable[[], Settings],
        recorder: Recorder,
        matching: Matching,
        history_writer: HistoryWriter,
        proof: ProofWriter,
        machine: MachineClock,
        metrics: Metrics,
    ) -> None:
        self.settings, self.name = own, own.name
        checkpoint, stored = past or (None, [])
        self._standby = None if past else Standby()
        recorder.muted |= set() if past else {self.name}
        self.heard_at = time.monotonic()  # when a picture last came
        self._settings, self._recorder = settings, recorder
        self._matching, self._metrics = matching, metrics
        self._pipeline: FeedPipeline | None = None
        self._recording: str | None = None
        self._states = StateTracker(self.name, metrics)
        self._has_had_pictures = False
        self._dropped: list[Hole] = []  # by overload, and reported while it had no pictures
        self._detail = ""
        self._counter = BatchCounter(self.name, metrics)
        self._break_since_s: float | None = None  # of one that is, or may prove to be, under way
        self._newest: tuple[float, float] | None = None  # a feed second, and when it was read
        metrics.add_feed(self.name)
        self.collector = ProofCollector(self.name, proof)
        self.coverage = LiveCoverage(self.name, recorder, metrics, checkpoint, machine)
        redater = Redater(recorder, self.coverage.may_repeat)
        self._breaks = BreakLedger(self.name, checkpoint, recorder, metrics, redater)
        self._ledger = Ledger(
            self.name,
            stored,
            recorder,
            matching.catalogue,
            self.collector,
            metrics,
            self.coverage.timeline,
            redater,
            self._breaks.placed,
        )
        left = checkpoint.rerun if checkpoint else None
        self._reruns = Reruns(self.name, left, settings, recorder, history_writer, metrics)
        if checkpoint:
            self._breaks.abandon()
            self._ledger.abandon(checkpoint.on_air)
        self._publish()

    @property
    def watched(self) -> bool:
        return self._pipeline is not None

    @property
    def airs_something(self) -> bool:
        return bool(self._ledger.started)

    @property
    def problem(self) -> str:
        return self._detail

    @property
    def was_live(self) -> bool:
        """A server may answer a second connection with a recorded apology."""
        return self.coverage.first_watched is not None or self._standby is not None

    def can_pass_on(self, since: datetime, *, midway: bool) -> bool:
        """Whether a daemon that has watched since then has seen enough to carry on alone.

        A spot is checked best by one that sees it whole, and a break may have a cue at its start.
        """
        spots = [a for a in self._ledger.on_air if (a.reference_duration_s or 0) <= PROGRAMME_S]
        starts = [each.start for each in spots]
        if self._break_since_s is not None:
            starts.append(self.coverage.timeline.moment(self._break_since_s)())
        needed = self.coverage.settled_until, *(() if midway else starts)
        return all(date and date >= since + WARM_UP for date in needed)

    async def pass_on(self, since: datetime) -> None:
        """In place of its last `lose`: what is on air stays open, in the checkpoint."""
        self._reruns.close()
        self._ledger.pass_on(since + WARM_UP)
        await self.finish()
        self._publish()

    def take_over(self, past: Past) -> None:
        """Stop standing by, and carry on from where the other daemon's checkpoint ends."""
        (checkpoint, stored), standby, coverage = past, self._standby, self.coverage
        assert standby
        self._standby, warm = None, (coverage.watching_since or now()) + WARM_UP
        self._recorder.muted.discard(self.name)
        until = checkpoint and checkpoint.watched_until

        def is_the_others(airing: Airing) -> bool:
            """Any other is merged with what that daemon logged. This may be a misnamed part."""
            date = coverage.timeline.timestamp
            is_part = date(airing.start_s) < warm.timestamp()
            return is_part and bool(until and date(airing.end_s or 0) < until.timestamp())

        coverage.take_over(checkpoint, standby.sure_from_s if self.watched else None)
        self._breaks.take_over(checkpoint, stored)
        self._reruns.inherit(checkpoint.rerun if checkpoint else None)
        self._ledger.take_over(stored, checkpoint.on_air if checkpoint else (), warm)
        self._ledger.update(standby.events(is_the_others), standby.on_air, coverage.is_cut_off)
        if not self.watched:  # no matcher would end them
            self._ledger.abandon(self._ledger.on_air)
        self._publish()

    def connect(self) -> float:
        """A new connection begins. Returns the feed time to give to its first picture."""
        self.coverage.connect()
        self.heard_at = time.monotonic()
        return round(self._newest[0] + self.heard_at - self._newest[1], 3) if self._newest else 0.0

    async def take(self, report: Report) -> Reply:
        batch, matching, coverage = report.batch, self._matching, self.coverage
        self._counter.count(report)
        self._recording = report.recording
        if report.recording:
            self.undated()
        self._newest = (batch.newest_s, time.monotonic())
        for tie in report.ties:
            coverage.timeline.add(tie)
        if batch.radio is not None and self._has_had_pictures:  # its sound alone proves no airing
            await self.lose("source_down", f"the source {NO_VIDEO}")
            return Reply()
        self._has_had_pictures |= len(batch.pictures) > 0
        dropped = [hole for hole in report.holes if hole.cause == "overload"]
        if (times := batch.times.tolist()) or dropped:  # either accounts for the time until now
            self.heard_at = time.monotonic()
        if matching.emptied:
            await self.lose("store_lost", "Redis lost every reference")
            return Reply()
        if self._pipeline is None:
            if not times:
                self._dropped = dropped or self._dropped
                return Reply()
            self._follow_clock()
            self._see(times[0])
        pipeline, settings = self._pipeline, self._settings()
        assert pipeline
        holes, self._dropped = self._dropped + report.holes, []
        for hole in holes:
            coverage.note_hole(hole)
            if hole.jumped:
                self._ledger.note_break(hole.to_s)
        coverage.note_pictures(times, batch.picture_s)
        self._follow_clock()
        pipeline.skim, pipeline.keeps_history = settings.skim, settings.keeps_history(self.settings)
        reruns = self._reruns
        reruns.collect()
        self._publish_rerun()
        new_reruns = reruns.take_events()
        moments: dict[str, list[float]] = {}  # that the proof is to show, by reference

        def match() -> tuple[Outcome, list[Airing], list[Span], int, Held]:
            before = matching.catalogue.misses
            outcome = pipeline.match(batch, new_reruns)
            held = matching.held if batch.radio is None else matching.held_on_radio
            on_air, self._break_since_s = pipeline.on_air, pipeline.break_since_s
            moments.update(
                moments_of(matching.catalogue.library, [*on_air, *ended_in(outcome.airings)])
            )
            return outcome, on_air, pipeline.explained, matching.catalogue.misses - before, held

        outcome, on_air, explained, misses, held = await matching.do(match)
        coverage.note_library(held)
        self._metrics.misses.labels("references").inc(misses > 0)
        coverage.note_misses(batch.newest_s, misses, matching.fetcher.reachable)
        self.collector.see(batch, settings.saves_clips(self.settings), report.clip_problem)
        if standby := self._standby:
            standby.note(outcome.airings, on_air, batch.newest_s, misses)
        unreported = [*on_air, *standby.ended] if standby else on_air  # whose proof is held
        stills = self.collector.ask(
            [*unreported, *ended_in(outcome.airings)], {} if report.hurried else moments
        )
        self._breaks.update(outcome.breaks, outcome.in_break, self._ledger.describe_break)
        if not standby:
            self._ledger.update(outcome.airings, on_air, coverage.is_cut_off)
        clips = self.collector.settle(batch.newest_s, unreported)
        if times:
            coverage.saw(times[-1])
            self._states.see(batch, times[0], times[-1], settings)
        self._publish()
        feedback = replace(outcome.feedback, stills=outcome.feedback.stills + stills)
        if pipeline.keeps_history and suits_history(batch) and not standby:
            await reruns.push(batch, explained, coverage.timeline, report.recording)
            if reruns.epoch_s is not None:
                self.collector.remember(batch, reruns.epoch_s)
            await reruns.wait(briefly=feedback.pace.skim_s > 0)
            self._publish_rerun()
            from_s = reruns.dense_from_s(report.busy_lag_s, hurried=report.hurried)
            feedback = paced(feedback, from_s)
        return Reply(feedback, clips)

    async def lose(self, cause: Cause | None, detail: str = "") -> None:
        """The feed is no longer watched. Without a cause, a recording has reached its end."""
        if pipeline := self._pipeline:
            self._pipeline = None
            self._reruns.close()
            await self._reruns.wait(briefly=False)
            outcome = await self._matching.do(partial(pipeline.finish, self._reruns.take_events()))
            events = [] if self._standby else outcome.airings
            self._standby = self._standby and Standby()
            self.coverage.finish(self._newest[0] if self._newest else 0)
            self._breaks.update(outcome.breaks, None, self._ledger.describe_break)
            self._breaks.abandon()
            self._ledger.update(events, [], lambda a: bool(cause) or self.coverage.is_cut_off(a))
            self._ledger.abandon(self._ledger.on_air)
            self._publish()
        self._follow_clock(finally_=cause == "daemon_stopped")
        if cause:
            self.coverage.lose(cause, detail)
        if cause and detail and detail != self._detail:
            log.warning("%s: %s", self.name, detail)
        self._detail = detail
        self._states.lose()
        self._metrics.lag.labels(self.name).set(0)
        self._publish()

    def check_clock(self) -> None:
        """At any time: a feed that is silent must not keep wrong dates until it next speaks."""
        self._follow_clock()
        self._reruns.follow_history()
        self._reruns.collect()
        self._publish_rerun()

    async def finish(self) -> None:
        """After its last `lose`."""
        self.coverage.leave()
        await self._reruns.finish(_LAST_RERUNS_S)
        self._publish_rerun()

    def undated(self) -> None:
        self.coverage.undated()

    def _see(self, first_s: float) -> None:
        library = self._matching.catalogue.library
        self._pipeline = FeedPipeline(library, on_lookup=self._metrics.lookup.time)
        self._ledger.begin(self.coverage.timeline, self._recording or token())
        self.coverage.resume(first_s)
        self._detail = ""

    def _follow_clock(self, *, finally_: bool = False) -> None:
        redating = self.coverage.follow_clock(finally_=finally_)
        self._reruns.note_set_back(self.coverage.repeats_dates)
        if redating:
            self._breaks.redate(redating.since_s)
            self._ledger.redate(redating.since_s)
            self._publish()
            if redating.stepped:
                self._reruns.redate(redating.since_s)

    def _publish_rerun(self) -> None:
        if self._reruns.on_air is not self._published_rerun:
            self._publish()

    def _publish(self) -> None:
        self._published_rerun = self._reruns.on_air
        if self._standby:
            return
        recorder, daemon = self._recorder, self._recorder.daemon
        spell = self.coverage.blind_spells.spell
        self._breaks.publish(self._ledger.on_air)
        recorder.checkpoint(
            Checkpoint(
                feed=self.name,
                daemon=daemon,
                watched_until=self.coverage.settled_until,
                first_watched=self.coverage.first_watched,
                on_air=self._ledger.on_air,
                blind=spell,
                rerun=self._reruns.on_air,
                last_break=self._breaks.last,
                in_break=self._breaks.is_open,
                source=self.settings.fingerprint,
            )
        )
        started = self._ledger.started.values()
        self.state = FeedState(
            feed=self.name,
            state=self._states.state,
            since=self._states.since,
            cause=spell.cause if spell else None,
            detail=self._detail,
            on_air=tuple(OnAir(a.id, a.reference, a.title, a.start) for a in started),
            in_break=self._breaks.is_open,
            daemon=daemon,
        )
        recorder.retain(self.state)
