"""One live feed's account of time: every second is watched, for a library, or is a blind spell."""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from rerunwatch.core.airing import Airing
from rerunwatch.core.spans import uncovered
from rerunwatch.daemon.feeds.blind_spells import SHORTEST_SPELL, BlindSpells, Unwatched, fixed
from rerunwatch.daemon.feeds.dates import FeedDates
from rerunwatch.daemon.feeds.machine_clock import MachineClock, Moment, Shift
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.library.matching import Held
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import Cause, Checkpoint
from rerunwatch.daemon.store.coverage import UNSETTLED, LibraryChange, Retraction, spell_after
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.worker.messages import Hole

log = logging.getLogger(__name__)

_LITTLE = timedelta(seconds=0.1)
_NEAR_S = 1.5  # pictures decode badly for this long around a hole
_HEAD_S = 3.0  # an airing that was joined midway may be picked up this much later
_LONGEST_STEP_S = 3.0  # between pictures; skimming takes key frames up to 2.1 s apart
_LONGEST_REPLAY = timedelta(minutes=1)  # a source that is opened again goes back no further
_REMEMBERED = 200


class Redating(NamedTuple):
    """Dates may have changed from this feed second on."""

    since_s: float
    stepped: bool  # with the machine's clock, and not only with the newest ties


@dataclass
class _Change:
    feed_s: float
    since: Moment
    ids: frozenset[str]  # that came or went
    record: LibraryChange


class LiveCoverage:
    """It keeps moments, not dates, and stores again whatever has come to have another date."""

    def __init__(
        self,
        feed: str,
        recorder: Recorder,
        metrics: Metrics,
        checkpoint: Checkpoint | None,
        machine: MachineClock,
    ) -> None:
        machine.check()
        self._feed, self._recorder, self._machine = feed, recorder, machine
        self._reached = checkpoint.watched_until if checkpoint else None  # by an earlier daemon
        self.timeline = FeedDates(machine)
        self.first_watched = checkpoint.first_watched if checkpoint else None
        self._timelines: deque[FeedDates] = deque(maxlen=_REMEMBERED)
        self._opened_at, self._opened = machine.monotonic(), machine.moment()
        self._last: Moment | None = self._opened  # picture; None for a recording
        self._first: Moment | None = None  # picture of all, if this daemon saw it
        self._resumed: Moment | None = None  # the first of this connection
        self._last_s, self._resumed_s = -math.inf, 0.0
        self._is_dated = False  # by its source, and not by the machine's clock
        self._holes: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)
        self._changes: deque[_Change] = deque(maxlen=_REMEMBERED)
        self._shifts, self._paused_at = machine.shifts, machine.paused_at  # as last followed
        self._unknown: dict[Shift, Unwatched] = {}
        left = checkpoint.blind if checkpoint else None
        self.blind_spells = BlindSpells(feed, recorder, metrics, left)
        if checkpoint and not left and (spell := spell_after(checkpoint)):
            self.blind_spells.begin(fixed(spell.start), spell.cause)

    @property
    def watched_until(self) -> datetime | None:
        return self._last() if self._last else None

    @property
    def settled_until(self) -> datetime | None:
        if not (self._last and self._resumed):
            return self.watched_until
        settled = max(self._resumed(), self._last() - UNSETTLED)
        dates = self.timeline
        unsure = filter(None, [self._unsure_since(), dates.unsure_after, dates.stale_after])
        return min([settled, *(moment() for moment in unsure)])

    @property
    def watching_since(self) -> datetime | None:
        """On this connection."""
        return self._resumed() if self._resumed else None

    @property
    def repeats_dates(self) -> bool:
        """Whether the newest dates may be those of earlier pictures too."""
        dates = self._timelines[-1] if self._timelines else None
        return bool(dates and dates.clock == "arrival" and self.may_repeat(dates, self._last_s))

    def may_repeat(self, dates: FeedDates, feed_s: float) -> bool:
        """Whether a picture's date says nothing of its distance from those before it."""
        reached = self._reached
        if reached and reached > self._opened() + UNSETTLED:  # the clock is behind an earlier one
            return dates.moment(feed_s)() < reached + UNSETTLED or dates.may_repeat(feed_s)
        return dates.may_repeat(feed_s)

    def undated(self) -> None:
        """This is a recording, which has no place on the clock and so no blind spells."""
        self._last = None

    def take_over(self, checkpoint: Checkpoint | None, sure_from_s: float | None) -> None:
        """After standing by. Only what neither daemon answers for is a blind spell.

        This one does so from `sure_from_s`, which is None if it has no pictures.
        """
        left = checkpoint.blind if checkpoint else None
        self.blind_spells.start_afresh(left)
        self._changes.clear()
        if checkpoint and checkpoint.first_watched:
            self.first_watched, self._first = checkpoint.first_watched, None
        until = checkpoint.watched_until if checkpoint and not left else None
        if sure_from_s is not None:
            hole_ends = (end_s for _, end_s in self._holes)
            since = self._moment(max(sure_from_s, self._resumed_s, *hole_ends))
            self.blind_spells.end(since)
            if until:
                self.blind_spells.passed(Unwatched(fixed(until), since, "handed_over"))
        elif until:
            self.blind_spells.begin(fixed(until), "handed_over")

    def connect(self) -> None:
        self.timeline = FeedDates(self._machine)

    def resume(self, first_s: float) -> None:
        """A connection's first picture has come, or the first since it was lost.

        That may have waited in the decoder since before a hole which has been logged already.
        """
        ahead = (hole for hole in self._holes if first_s < hole[1] < math.inf)
        self._holes = deque(ahead, _REMEMBERED)
        self._resumed_s, self._is_dated = first_s, self.timeline.clock == "programme"
        if not self._last:
            self.blind_spells.end(self._machine.moment())
            return
        moment, spell = self._moment(first_s), self.blind_spells.spell
        if not (self._resumed or self._is_dated):
            if self._reached:
                self._machine.note_behind((self._reached - self._opened()).total_seconds())
            if spell and spell.start > moment() + _LONGEST_REPLAY:
                self.blind_spells.restart(_before_set_back(spell.start, moment))
        self.blind_spells.end(moment)
        if self.timeline not in self._timelines:
            self._timelines.append(self.timeline)
        if not self.first_watched:
            self.first_watched, self._first = moment(), moment
        self._resumed = self._last = moment
        self._last_s = first_s

    def note_pictures(self, times: list[float], picture_s: float) -> None:
        """Packets that give no pictures, as scrambled or damaged ones do, are a hole too."""
        for last_s, next_s in pairwise([self._last_s, *times] if self._last else []):
            if next_s - last_s > _LONGEST_STEP_S + picture_s:
                self.note_hole(Hole(last_s, next_s, "signal_lost"))

    def saw(self, last_s: float) -> None:
        if self._last:
            self._last, self._last_s = self._moment(last_s), last_s

    def lose(self, cause: Cause, detail: str) -> None:
        if self._last:
            self.blind_spells.begin(self._last, cause, detail, self._machine.moment())

    def finish(self, last_s: float) -> None:
        """No more pictures come on this connection."""
        self._holes.append((last_s, math.inf))
        self.timeline.finish()
        if self._last:
            self._last = self.timeline.unsure_after or self._last
        if self._unknown:
            self.blind_spells.redate(stepped=True)

    def leave(self) -> None:
        """Nobody will correct its dates from now on, so those in doubt count as not watched."""
        if self._last and (unsure := self._unsure_since()):
            self.blind_spells.passed(Unwatched(unsure, self._last, "clock_stepped"))

    def store_lost(self, since: datetime) -> None:
        detail = "records of this period may be missing from Redis"
        gap = Unwatched(fixed(since), self._machine.moment(), "store_lost", detail)
        self.blind_spells.passed(gap, however_short=True)
        for change in self._changes:
            self._recorder.keep(self._feed, change.record)

    def note_hole(self, hole: Hole) -> None:
        new = uncovered((max(hole.from_s, self._resumed_s), hole.to_s), self._holes)
        self._holes.append((hole.from_s, hole.to_s))
        for from_s, to_s in new if self.timeline.clock else ():
            self.blind_spells.passed(
                Unwatched(self._moment(from_s), self._moment(to_s), hole.cause)
            )

    def note_misses(self, feed_s: float, misses: int, reachable: bool) -> None:
        """Without a part that Redis did not give, a reference may have aired unnoticed."""
        if misses:
            if not self.blind_spells.spell:
                detail = "references that are not in memory cannot be fetched from Redis"
                log.error("%s: %s", self._feed, detail)
                start_s = max(feed_s - 2 * UNSETTLED.total_seconds(), self._resumed_s)
                self.blind_spells.begin(self._moment(start_s), "store_away", detail)
        elif reachable:
            self.blind_spells.end(self._moment(feed_s))

    def note_library(self, held: Held) -> None:
        """The pictures after the last that was seen were matched against this."""
        last = self._changes[-1].record if self._changes else None
        if self._last and not (last and last.library == held.name):
            record = LibraryChange(self._feed, self._last(), held.name)
            ids = held.changed_since(last.library) if last else frozenset()
            self._changes.append(_Change(self._last_s, self._last, ids, record))
            if not last:
                self._recorder.keep(self._feed, Retraction(record, and_later=True))
            self._recorder.keep(self._feed, record)

    def is_cut_off(self, airing: Airing) -> bool:
        """Whether a part of it may have aired unseen."""
        head_s = min(airing.reference_start_s, _HEAD_S)
        start_s = airing.start_s - head_s - _NEAR_S
        end_s = (airing.end_s or airing.start_s) + _NEAR_S
        if head_s > SHORTEST_SPELL.total_seconds() and start_s <= self._resumed_s:
            return True
        names = {airing.reference, version_id(airing.reference, airing.version)}
        changes = [(c.feed_s, c.feed_s) for c in self._changes if names & c.ids]
        return any(first <= end_s and last >= start_s for first, last in (*self._holes, *changes))

    def follow_clock(self, *, finally_: bool = False) -> Redating | None:
        """Date everything again, if the ties or the machine's clock now say otherwise."""
        machine = self._machine
        machine.check(finally_=finally_)
        changed = [shift.at for shift in {*machine.shifts} ^ {*self._shifts}]
        if machine.paused_at != self._paused_at:
            changed += [at for at in (machine.paused_at, self._paused_at) if at is not None]
        stepped = machine.shifts != self._shifts
        self._shifts, self._paused_at = machine.shifts, machine.paused_at
        firsts = [dates.first_s_after(min(changed)) for dates in self._timelines if changed]
        newest = islice(reversed(self._timelines), 2)
        firsts += [dates.take_moved_s(finally_=finally_) for dates in newest]
        since_s = min(firsts, default=math.inf)
        if self._first and self.first_watched and self._first() < self.first_watched - _LITTLE:
            self._follow_changes()  # a backlog counts as watched from when it aired
        if not self._last or not (changed or since_s < math.inf):
            return None
        self._follow_unknown()
        self.blind_spells.redate(stepped=stepped)
        self._follow_changes()
        return Redating(since_s, stepped)

    def _follow_changes(self) -> None:
        """The first is dated with the first picture, and nothing may lie between them."""
        self.first_watched = self._first() if self._first else self.first_watched
        moved = [change for change in self._changes if change.since() != change.record.since]
        for change in moved:
            self._recorder.keep(self._feed, Retraction(change.record))
        for change in moved:
            change.record = replace(change.record, since=change.since())
            self._recorder.keep(self._feed, change.record)

    def _follow_unknown(self) -> None:
        """The time that a step skipped, or in which dates are in doubt, is a blind spell."""
        for shift in self._unknown.keys() - self._shifts:
            gap = self._unknown.pop(shift)
            if shift.stepped_at > self._machine.known_since:
                gap.end = gap.start
        for shift in self._shifts if self._resumed and not self._is_dated else ():
            if shift not in self._unknown and (ends := self._unknown_ends(shift)):
                gap = Unwatched(_extreme(min, ends), _extreme(max, ends), "clock_stepped")
                self._unknown[shift] = self.blind_spells.passed(gap)

    def _unknown_ends(self, shift: Shift) -> list[Moment]:
        if shift.unknown and shift.unknown[1] > self._opened_at:
            first, last = shift.unknown
            ends = [self._own(first, shift), self._machine.moment(last)]
            # A backlog aired before its tie was measured.
            return ends + [
                m for each in self._timelines for m in each.measured_between(first, last)
            ]
        if self._first and shift.by_s > 0 and shift.at < self._opened_at < shift.stepped_at:
            return [self._own(shift.at, shift), self._first]  # a new feed has no spell to grow
        return []

    def _unsure_since(self) -> Moment | None:
        at = self._machine.unsure_since
        return self._own(at) if at is not None and self._resumed and not self._is_dated else None

    def _own(self, at: float, undoing: Shift | None = None) -> Moment:
        """A moment as it was dated before a shift, unless an earlier daemon answers for it."""
        own_at, reached = max(at, self._opened_at), self._reached
        own_at -= undoing.by_s if undoing and undoing.at < own_at else 0
        moment = self._machine.moment(own_at)
        return fixed(reached) if reached and at < self._opened_at and reached > moment() else moment

    def _moment(self, feed_s: float) -> Moment:
        return self.timeline.moment(feed_s) if self.timeline.clock else self._machine.moment()


def _extreme(choose: Callable[[list[datetime]], datetime], moments: list[Moment]) -> Moment:
    return lambda: choose([moment() for moment in moments])


def _before_set_back(start: datetime, end: Moment) -> Moment:
    """If the clock was set back while no daemon ran, the outage may be of any length."""
    return lambda: start if start < end() + _LONGEST_REPLAY else end() - (start - end())
