"""One live feed's account of time: every second is watched, for a library, or is a blind spell."""

import logging
import math
from collections import deque
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from rerunwatch.core.airing import Airing
from rerunwatch.core.sources.timeline import LONGEST_LOSS_S
from rerunwatch.daemon.feeds.blind_spells import BlindSpells
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.matching import Held
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import AiringRecord, Cause, Checkpoint
from rerunwatch.daemon.store.coverage import LibraryChange, Retraction, spell_after
from rerunwatch.daemon.times.moments import now, utc
from rerunwatch.daemon.worker.clock import FeedDates
from rerunwatch.daemon.worker.messages import Hole
from rerunwatch.daemon.worker.steps import (
    BREAK_SHOWS_S,
    SAME_S,
    ClockBreak,
    ClockStep,
    Pause,
    WallClock,
)

log = logging.getLogger(__name__)

# An airing this young may not have been recognised yet, so a kill's blind spell reaches back.
_UNSETTLED = timedelta(seconds=5)
_SHORTEST_SPELL = timedelta(seconds=0.5)
_NEAR_S = 1.5  # pictures decode badly for this long around a hole
_HEAD_S = 3.0  # an airing that was joined midway may be picked up this much later
_LONGEST_STEP_S = 3.0  # between pictures; skimming takes key frames up to 2.1 s apart
_LONGEST_REPLAY = timedelta(minutes=1)  # a source that is opened again goes back no further
_REMEMBERED, _MEASURED = 200, 10


class _Change(NamedTuple):
    feed_s: float
    ids: frozenset[str]  # that came or went
    record: LibraryChange


class LiveCoverage:
    def __init__(
        self,
        feed: str,
        recorder: Recorder,
        metrics: Metrics,
        checkpoint: Checkpoint | None,
        pauses: deque[Pause] | None = None,
    ) -> None:
        self._feed, self._recorder, self._clock = feed, recorder, WallClock(pauses)
        self._reached = checkpoint.watched_until if checkpoint else None  # by an earlier daemon
        # From this feed second on, the dates before this one have been used for other pictures.
        self._set_back: tuple[float, datetime] | None = None
        self.timeline = FeedDates(self._clock)
        self.first_watched = checkpoint.first_watched if checkpoint else None
        self.watched_until: datetime | None = now()  # None for a recording
        self._watched_since: datetime | None = None
        self._accounted_until = now()  # no hole before this needs a spell of its own
        self._first_s = self._last_s = -math.inf  # the pictures of those two moments
        self._resumed_s = 0.0
        self._is_dated = False  # by its source, and not by the machine's clock
        self._holes: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)
        self._unmeasured: deque[Hole] = deque(maxlen=_MEASURED)  # a backlog may hide a leap
        self._changes: deque[_Change] = deque(maxlen=_REMEMBERED)
        left = checkpoint.blind if checkpoint else None
        self.blind_spells = BlindSpells(feed, recorder, metrics, left)
        if checkpoint and not checkpoint.blind and (spell := spell_after(checkpoint)):
            self.blind_spells.inherit(spell)

    @property
    def settled_until(self) -> datetime | None:
        if self.watched_until and self._watched_since:
            return max(self._watched_since, self.watched_until - _UNSETTLED)
        return self.watched_until

    @property
    def repeats_dates(self) -> bool:
        """Whether the clock was set back, and has not yet reached where it was."""
        return self._set_back is not None and now() < self._set_back[1]

    def is_set_back(self, airing: AiringRecord) -> bool:
        """Whether one of this daemon's airings has a date that other pictures had before."""
        if not (self._set_back and airing.start):
            return False
        return airing.start_s >= self._set_back[0] and airing.start < self._set_back[1]

    def connect(self) -> None:
        self.timeline = FeedDates(self._clock)
        self._unmeasured.clear()

    def resume(self, first_s: float) -> None:
        """A connection's first picture has come."""
        self._holes.clear()
        self._resumed_s, self._is_dated = first_s, self.timeline.clock == "programme"
        if self.watched_until is None:
            self.blind_spells.end(now())
            return
        moment, spell = self._moment(first_s) or now(), self.blind_spells.spell
        if spell and not self._is_dated and spell.start > moment + _LONGEST_REPLAY:
            # The clock was set back while no daemon ran, so the outage may be of any length.
            self.blind_spells.restart(moment - (spell.start - moment))
        self.blind_spells.end(moment, first_s)
        self._clock.note_resumed(moment)
        if self._last_s == -math.inf:
            behind_s = 0.0
            if self._reached and self._reached > now() and not self._is_dated:
                behind_s = (self._reached - now()).total_seconds()
                self._set_back = first_s - _NEAR_S, self._reached + _UNSETTLED
            self._clock.note_start(first_s, moment, behind_s)
        if not self.first_watched:
            self.first_watched, self._first_s = moment, first_s
        self._watched_since = self.watched_until = self._accounted_until = moment
        self._last_s = first_s

    def note_pictures(self, times: list[float], picture_s: float) -> None:
        """Packets that give no pictures, as scrambled or damaged ones do, are a hole too."""
        for last_s, next_s in pairwise([self._last_s, *times] if self.watched_until else []):
            if next_s - last_s > _LONGEST_STEP_S + picture_s:
                self.note_hole(Hole(last_s, next_s, "signal_lost"))

    def saw(self, last_s: float) -> None:
        if self.watched_until:
            self.watched_until, self._last_s = self._moment(last_s) or now(), last_s
        # A backlog's first pictures are dated too late until all of it has come.
        first = self._moment(self._first_s) if self._first_s == self._resumed_s else None
        if first and self.first_watched and first < self.first_watched:
            self._move_changes(first - self.first_watched, self._first_s, self._first_s)
            self.first_watched = first

    def lose(self, cause: Cause, detail: str) -> None:
        if self.watched_until:
            self.blind_spells.begin(self.watched_until, cause, detail, self._last_s + _NEAR_S)

    def finish(self, last_s: float) -> None:
        """No more pictures come on this connection."""
        self._holes.append((last_s, math.inf))
        if self.watched_until:
            self._clock.note_break(ClockBreak(self._last_s, self.watched_until))

    def store_lost(self, since: datetime) -> None:
        detail = "records of this period may be missing from Redis"
        self.blind_spells.passed(since, now(), "store_lost", detail)
        for change in self._changes:
            self._recorder.keep(self._feed, change.record)

    def note_hole(self, hole: Hole) -> None:
        self._holes.append((hole.from_s, hole.to_s))
        start, end = self._moment(hole.from_s), self._moment(hole.to_s)
        if not (start and end):
            return
        if hole.jumped or hole.to_s - hole.from_s > SAME_S:
            self._unmeasured.append(hole)
            self._measure(hole)
        if end - (start := max(start, self._accounted_until)) >= _SHORTEST_SPELL:
            self.blind_spells.passed(start, end, hole.cause, feed_s=hole.to_s)
            self._accounted_until = end

    def _measure(self, hole: Hole) -> None:
        """Timestamps that leap while the pictures keep coming leave no hole, by our clock."""
        start, end = self._moment(hole.from_s), self._moment(hole.to_s)
        if start and end:
            gap_s, lasted_s = hole.to_s - hole.from_s, (end - start).total_seconds()
            closed_s = hole.closed_s if 0 < hole.closed_s < LONGEST_LOSS_S else 0
            lost_s = leap_s if (leap_s := gap_s + closed_s - lasted_s) > SAME_S else 0
            room_s = math.inf if hole.jumped else gap_s
            self._clock.note_break(ClockBreak(hole.from_s, start, lost_s, lasted_s, room_s))

    def note_misses(self, feed_s: float, misses: int, reachable: bool) -> None:
        """Without a part that Redis did not give, a reference may have aired unnoticed."""
        spell, moment = self.blind_spells.spell, self._moment(feed_s) or now()
        if misses:
            if not spell:
                detail = "references that are not in memory cannot be fetched from Redis"
                log.error("%s: %s", self._feed, detail)
                start = max(moment - 2 * _UNSETTLED, self._accounted_until)
                self.blind_spells.begin(start, "store_away", detail)
        elif spell and reachable:
            self._accounted_until = moment
            self.blind_spells.end(moment, feed_s)

    def note_library(self, held: Held) -> None:
        """The pictures after the last that was seen were matched against this."""
        last = self._changes[-1].record if self._changes else None
        if self.watched_until and not (last and last.library == held.name):
            record = LibraryChange(self._feed, self.watched_until, held.name)
            self._changes.append(
                _Change(self._last_s, held.changed if last else frozenset(), record)
            )
            if not last:
                self._recorder.keep(self._feed, Retraction(record, and_later=True))
            self._recorder.keep(self._feed, record)

    def is_cut_off(self, airing: Airing) -> bool:
        """Whether a part of it may have aired unseen."""
        head_s = min(airing.reference_start_s, _HEAD_S)
        start_s = airing.start_s - head_s - _NEAR_S
        end_s = (airing.end_s or airing.start_s) + _NEAR_S
        if head_s > _SHORTEST_SPELL.total_seconds() and start_s <= self._resumed_s:
            return True
        changes = [(c.feed_s, c.feed_s) for c in self._changes if airing.reference in c.ids]
        return any(first <= end_s and last >= start_s for first, last in (*self._holes, *changes))

    def follow_clock(self, patience_s: float = BREAK_SHOWS_S) -> ClockStep | None:
        """If the machine's clock was stepped, date again what it had dated wrongly."""
        for hole in self._unmeasured:
            self._measure(hole)
        until = None if self._is_dated else self.watched_until
        last = ClockBreak(self._last_s, until) if until and self._last_s > -math.inf else None
        if not (step := self._clock.follow(last, patience_s)) or not until:
            return None
        self._unmeasured.clear()
        log.warning("%s: the machine's clock was stepped by %+.1f s", self._feed, step.by_s)
        if last and step.by_s < 0 and not step.undoes:
            since_s, reached = (
                self._set_back if self._set_back and self.repeats_dates else (math.inf, until)
            )
            self._set_back = min(since_s, step.since_s), max(reached, until)
        elif self._set_back and step.by_s > 0 and step.since_s <= self._set_back[0] + _NEAR_S:
            self._set_back = None
        if last or step.by_s < 0:  # or else the open spell grows to cover the step
            self._redate(step)
        if step.skipped:
            self._holes.append((step.since_s, step.since_s))
        return step if last else None

    def _redate(self, step: ClockStep) -> None:
        assert self.watched_until
        by = timedelta(seconds=step.by_s)
        self.blind_spells.redate(step)
        self.watched_until += by
        self._accounted_until += by
        if self._watched_since:
            self._watched_since += by
        if self.first_watched and self._first_s >= step.since_s:
            self.first_watched += by
        self._move_changes(by, step.since_s, math.inf)

    def _move_changes(self, by: timedelta, first_s: float, last_s: float) -> None:
        for number, change in enumerate(list(self._changes)):
            if first_s <= change.feed_s <= last_s:
                moved = replace(change.record, since=change.record.since + by)
                self._changes[number] = change._replace(record=moved)
                self._recorder.keep(self._feed, Retraction(change.record))
                self._recorder.keep(self._feed, moved)

    def _moment(self, feed_s: float) -> datetime | None:
        return utc(self.timeline.timestamp(feed_s)) if self.timeline.clock else None
