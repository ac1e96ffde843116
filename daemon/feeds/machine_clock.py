"""The true time of each moment on the machine's monotonic clock, as far as it is known.

A paused machine's clocks stand still, and the time of day is put right later, by a step forward.
So a step says how much time was lost, but not when. The feeds say that: the machine was running
whenever any feed's timestamps kept pace with it, and it stood still where they gained as much.
The answer is worked out again as more is learnt, and every date follows it.
"""

import logging
import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from rerunwatch.core.sources.timeline import LONGEST_LOSS_S
from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.times.moments import utc
from rerunwatch.daemon.worker.clock import GAIN_S, Tie

log = logging.getLogger(__name__)

Moment = Callable[[], datetime]  # gives its date as that is now known

_STEP_S = 0.05  # the two clocks are slewed together, so only a step parts them
_READING_S = 0.01  # two clocks that were read further apart than this cannot be compared
_CORRECTED_WITHIN_S = 1800.0  # ntpd polls every 1,024 s at most, and then waits 300 s to step
_LIKELY_WITHIN_S = 130.0  # two of its usual polls
_PATIENCE_S = 30.0  # for readers to catch up, and for a clock that is set back to stay so
_SEEMING_S = 10.0  # a backlog may seem to keep pace for this long, as it goes from late to early
_NEAR_SHARE = 0.25  # of a step; lengths that differ by less have the same cause
_AGAIN_S = 0.5  # between two workings
_INSTANT_S = 1e-3
_REMEMBERED = 200  # steps


class Shift(NamedTuple):
    """The dates after a moment move by as much as the clock was stepped."""

    at: float
    by_s: float
    stepped_at: float
    paused_after: float | None = None  # a pause lies between ties, and no earlier than this
    unknown: Span | None = None  # no date between these two moments is both sure and watched


@dataclass
class _Step:
    at: float
    by_s: float
    shift: Shift | None = None  # until it has one, dates go on as if it had not happened
    is_measured: bool = False  # by a feed, so it was no mistake


class MachineClock:
    """All of a daemon's feeds share one. Its moments are those of the monotonic clock."""

    def __init__(
        self,
        monotonic: Callable[[], float] = time.monotonic,
        wall: Callable[[], float] = time.time,
    ) -> None:
        self.monotonic, self._wall = monotonic, wall
        self.shifts: tuple[Shift, ...] = ()
        self.paused_at: float | None = None  # a feed has gained since, and no step has followed
        self.unsure_since: float | None = None  # later dates may be about to move forward
        self.known_since = -math.inf  # earlier shifts are forgotten
        self._started = self._pruned_at = monotonic()
        self._first_zero = self._zero = wall() - monotonic()
        self._behind_s = 0.0
        self._steps: list[_Step] = []
        self._ties: dict[tuple[Hashable, float], Tie] = {}
        self._due = math.inf

    def zero(self, since: float, moment: float = -math.inf) -> float:
        """What dates a moment, by a tie that has held since another."""
        moment = max(moment, since)
        shifts = (
            s.by_s for s in self.shifts if s.at < (moment if s.paused_after is None else since)
        )
        return self._first_zero + sum(shifts)

    def paused_s(self, first: float, last: float) -> float:
        """For how long the machine is known to have stood still between two moments."""
        earlier = (shift for shift in self.shifts if shift.at < last)
        return sum(
            s.by_s for s in earlier if s.paused_after is not None and first <= s.paused_after
        )

    def moment(self, at: float | None = None) -> Moment:
        """Now, unless another is given."""
        moment = self.monotonic() if at is None else at
        date = utc(moment + self.zero(moment))
        return lambda: utc(moment + self.zero(moment)) if moment > self.known_since else date

    def is_set_back(self, moment: float, date: float) -> bool:
        """Whether the date that a moment has was given to an earlier one too."""
        return any(
            s.by_s < -GAIN_S and -math.inf < s.at < moment and date < s.at + self.zero(s.at)
            for s in self.shifts
        )

    def note_tie(self, connection: Hashable, tie: Tie) -> None:
        self._ties[connection, tie.from_s] = tie
        if tie.gained_s > GAIN_S and self.paused_at is None and self._is_recent(tie):
            self._due = -math.inf

    def note_behind(self, by_s: float) -> None:
        """An earlier daemon's clock had got this much further than this one's at its start."""
        self._behind_s = max(self._behind_s, by_s)

    def check(self, *, finally_: bool = False) -> None:
        """Read the clocks, and bring the shifts up to date. At the end nothing is waited for."""
        before, wall, now = self.monotonic(), self._wall(), self.monotonic()
        if now - before < _READING_S and abs(by_s := wall - now - self._zero) > _STEP_S:
            self._zero += by_s
            self._note_step(now, by_s)
        if now >= self._due or finally_:
            self._work_out(now, finally_)
        if now - self._pruned_at > _LIKELY_WITHIN_S:
            oldest, self._pruned_at = now - 2 * _CORRECTED_WITHIN_S, now
            self._ties = {key: tie for key, tie in self._ties.items() if tie.until > oldest}

    def _note_step(self, now: float, by_s: float) -> None:
        self._due = -math.inf
        if abs(by_s) > GAIN_S:
            log.warning("The machine's clock was stepped by %+.1f s", by_s)
        last = next((step for step in reversed(self._steps) if abs(step.by_s) > GAIN_S), None)
        if last and last.by_s * by_s < 0 and self._undoes(last, _Step(now, by_s)):
            self._steps.remove(last)
            by_s += last.by_s
        if abs(by_s) > _STEP_S:
            self._steps.append(_Step(now, by_s))
        else:
            self._zero -= by_s
        if len(self._steps) > _REMEMBERED:
            oldest = self._steps.pop(0)
            self._first_zero, self.known_since = self._first_zero + oldest.by_s, oldest.at

    def _undoes(self, last: _Step, step: _Step) -> bool:
        """A busy daemon may see a mistake's undoing and the next step as one."""
        if last.is_measured or abs(step.by_s) <= GAIN_S:
            return False
        if last.shift is None:
            return True
        is_soon = step.at - last.at < _LIKELY_WITHIN_S
        near_s = max(GAIN_S, is_soon * _NEAR_SHARE * abs(last.by_s))
        gains = [tie for tie in self._ties.values() if tie.before > last.at and _fits(tie, step)]
        return abs(last.by_s + step.by_s) < near_s and not gains

    def _is_recent(self, tie: Tie) -> bool:
        """Whether the clock may yet be stepped for what it gained."""
        set_at = max([-math.inf, *(s.stepped_at for s in self.shifts if s.by_s > GAIN_S)])
        return tie.before > set_at and tie.since > self.monotonic() - _LIKELY_WITHIN_S

    def _work_out(self, now: float, finally_: bool) -> None:
        ties = list(self._ties.values())
        running = Spans(_kept_pace(tie, 0) for tie in ties)
        surely_running = Spans(_kept_pace(tie, _SEEMING_S) for tie in ties)
        idling = self._running_without_backlogs()
        gains = [tie for tie in ties if tie.gained_s > GAIN_S]
        set_at, unsure, meanwhile = -math.inf, [], {}
        for step in self._steps:
            is_overdue = finally_ or now - step.at > _PATIENCE_S
            earliest = max(set_at, step.at - _CORRECTED_WITHIN_S)
            earliest = earliest if earliest > self._started else -math.inf
            if abs(step.by_s) <= GAIN_S:
                step.shift = _on_the_spot(step)
                continue
            if step.shift and now - step.at > _CORRECTED_WITHIN_S:
                pass  # what told its place is being forgotten
            elif step.by_s < 0:
                # It was ahead from the start, or at least what is now dated in the future is wrong.
                at = step.at + step.by_s
                at = at if min(earliest, at) > self._started else -math.inf
                step.shift = Shift(at, step.by_s, step.at) if is_overdue or step.shift else None
            elif own := [t for t in gains if _fits(t, step) and t.since > earliest]:
                step.is_measured = True
                step.shift = _measured(step, own, earliest, running, idling)
                gains = [tie for tie in gains if tie not in own or tie.before > step.shift.at]
            elif set_at == -math.inf and GAIN_S < self._behind_s < step.by_s + GAIN_S:
                step.shift = Shift(-math.inf, step.by_s, step.at, -math.inf)
            else:
                places = list(Spans([(earliest, step.at)]) - idling)
                shift = _among(step, places, _likeliest(places, gains, _unbroken(ties)))
                if is_overdue or step.shift or not places or places[-1][1] < step.at:
                    step.shift = shift
                else:  # the readers may yet tell, but if the daemon ends first, this date stands
                    unsure.append(places[0][0])
                    meanwhile[step.at] = shift._replace(unknown=None)
            gains, set_at = _unexplained(gains, step.shift), step.at
        self.shifts = tuple(filter(None, (s.shift or meanwhile.get(s.at) for s in self._steps)))
        recent = [tie for tie in gains if tie.gained_s < LONGEST_LOSS_S and self._is_recent(tie)]
        paused = [(t.before, t.since) for t in recent]
        paused = [span for span in paused if list(Spans([span]) - surely_running)]
        firsts = (next(iter(Spans([span]) - running), span)[0] for span in paused)
        self.paused_at = min(firsts, default=None)
        self.unsure_since = min([*(first for first, _ in paused), *unsure], default=None)
        is_open = recent or (self._steps and now - self._steps[-1].at < _CORRECTED_WITHIN_S)
        self._due = now + _AGAIN_S if is_open else math.inf

    def _running_without_backlogs(self) -> Spans:
        """A reader that is catching up only seems to keep pace: it is never idle, or then gains."""
        ties = self._ties.items()
        gained = {
            (connection, tie.before) for (connection, _), tie in ties if tie.gained_s > GAIN_S
        }
        spans, idle_later = [], set()
        for (connection, _), tie in reversed(ties):
            end = connection, tie.until
            if end in idle_later or tie.idle_at >= tie.since:
                busy_s = 0 if end in idle_later else tie.until - tie.idle_at
                spans.append(_kept_pace(tie, max(busy_s, _SEEMING_S * (end in gained))))
                idle_later |= {(connection, tie.before)} if _follows_on(tie) else set()
        return Spans(spans)


def _follows_on(tie: Tie) -> bool:
    return tie.before > -math.inf and abs(tie.gained_s) <= GAIN_S


def _kept_pace(tie: Tie, margin_s: float) -> Span:
    first = tie.before if _follows_on(tie) else tie.since
    return first - _INSTANT_S, max(tie.since, tie.until - margin_s)


def _unexplained(gains: list[Tie], shift: Shift | None) -> list[Tie]:
    """A reader that was behind through several pauses gains them all at once, or a part of one."""
    if not shift or shift.paused_after is None:
        return gains
    left = (
        replace(tie, gained_s=tie.gained_s - shift.by_s * (tie.before <= shift.at < tie.since))
        for tie in gains
    )
    return [tie for tie in left if tie.gained_s > GAIN_S]


def _unbroken(ties: list[Tie]) -> Spans:
    """What some feed has read of, if late, where no feed's timestamps broke off."""
    read = Spans((tie.since, tie.to_s + tie.offset) for tie in ties)
    breaks = (t for t in ties if t.before > -math.inf and abs(t.gained_s) > GAIN_S)
    return read - Spans((t.before, t.since) for t in breaks)


def _fits(tie: Tie, step: _Step) -> bool:
    is_near = abs(tie.gained_s - step.by_s) < max(GAIN_S, _NEAR_SHARE * step.by_s)
    return is_near and tie.gained_s > GAIN_S and tie.before < step.at


def _measured(
    step: _Step, gains: list[Tie], earliest: float, running: Spans, idling: Spans
) -> Shift:
    """A pause that feeds have measured. If another seemed to keep pace, its place is in doubt."""
    gains = sorted(gains, key=lambda tie: (tie.since, -tie.before))
    spans = [(max(earliest, t.before), min(step.at, t.since) - _INSTANT_S) for t in gains]
    for first, last in spans:
        if places := list(Spans([(first, last)]) - running):
            return _among(step, places, places[-1])
        for start in first, max(earliest, first - _SEEMING_S):
            if places := list(Spans([(start, last)]) - idling):
                return _among(step, places, places[-1])._replace(unknown=(start, last))
    first, last = spans[0]  # others surely kept pace all through it
    return Shift(last, step.by_s, step.at, unknown=(first, step.at + _INSTANT_S))


def _likeliest(places: list[Span], gains: list[Tie], unbroken: Spans) -> Span | None:
    """Where most feeds gained, if by other lengths, and then the last.

    A place that a reader was only too far behind to rule out comes after all others.
    """

    def evidence(place: Span) -> tuple[int, bool, Span]:
        gained = sum(tie.before < place[1] and place[0] < tie.since for tie in gains)
        return gained, bool(list(Spans([place]) - unbroken)), place

    return max(places, key=evidence, default=None)


def _among(step: _Step, places: list[Span], likeliest: Span | None) -> Shift:
    """If several places are possible, no date between them is trusted."""
    if not likeliest:
        return _on_the_spot(step)
    first, (start, end) = places[0][0], likeliest
    unknown = (first, places[-1][1]) if len(places) > 1 else None
    return Shift(
        end - _INSTANT_S if start > -math.inf else start, step.by_s, step.at, first, unknown
    )


def _on_the_spot(step: _Step) -> Shift:
    """The machine never stood still, so its clock had drifted, or is wrong now."""
    return Shift(step.at, step.by_s, step.at, unknown=(step.at, step.at + _INSTANT_S))
