"""The dates that one feed's airings and breaks have now, by their feed seconds."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from rerunwatch.core.history.epochs import LEAP_S
from rerunwatch.daemon.feeds.dates import FeedDates
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.records import AiringRecord, BreakRecord, SpotRecord
from rerunwatch.daemon.times.moments import utc

_REMEMBERED = 2000  # timelines; more than the ledgers remember records of
_ROUNDING_S = 0.005

_Dated = TypeVar("_Dated", AiringRecord, BreakRecord, SpotRecord)


class Redater:
    """Only what this daemon dated by the machine's clock can change. The rest is given back."""

    def __init__(self, recorder: Recorder, may_repeat: Callable[[FeedDates, float], bool]) -> None:
        self._recorder, self._may_repeat = recorder, may_repeat
        self._timelines: dict[str, FeedDates] = {}  # by name, the oldest first

    def note(self, timeline: str, dates: FeedDates) -> None:
        self._timelines[timeline] = dates
        if len(self._timelines) > _REMEMBERED:
            del self._timelines[next(iter(self._timelines))]

    def airing(self, record: AiringRecord) -> AiringRecord:
        if not (dates := self._dates(record)) or dates.was_better(_end_s(record)):
            return record
        new = _dated(record, dates)
        if record.start and record.end and new.start and _has_one_zero(record):
            # Its end may have been seen on another connection, and counted by the reference.
            new = replace(new, end=record.end + (new.start - record.start))
        return new if _has_moved(record, new) else record

    def break_(self, record: BreakRecord) -> BreakRecord:
        if not (dates := self._dates(record)) or dates.was_better(_end_s(record)):
            return record
        new = replace(_dated(record, dates), spots=tuple(_dated(s, dates) for s in record.spots))
        return new if _has_moved(record, new) else record

    def is_set_back(self, record: AiringRecord | BreakRecord) -> bool:
        """Whether its date says nothing of how far it is from the records before it."""
        dates, middle_s = self._dates(record), (record.start_s + _end_s(record)) / 2
        return dates is not None and self._may_repeat(dates, middle_s)

    def mark(self, record: AiringRecord | BreakRecord) -> bool:
        """Tell the log whether it is set back. Returns whether it was, and is no longer."""
        marked = self._recorder.set_back
        was, is_ = record.id in marked, self.is_set_back(record)
        (marked.add if is_ else marked.discard)(record.id)
        return was and not is_

    def _dates(self, record: AiringRecord | BreakRecord) -> FeedDates | None:
        dates = self._timelines.get(record.timeline or "") if record.clock == "arrival" else None
        return dates if dates and dates.can_move(record.start_s) else None


def _end_s(record: AiringRecord | BreakRecord | SpotRecord) -> float:
    if isinstance(record, AiringRecord) and record.end_s is None:
        return record.detected_s
    return record.end_s or record.start_s


def _dated(record: _Dated, dates: FeedDates) -> _Dated:
    timestamp = dates.within(record.start_s, _end_s(record))
    end = None if record.end_s is None else utc(timestamp(record.end_s))
    return replace(record, start=utc(timestamp(record.start_s)), end=end)


def _apart_s(one: datetime | None, other: datetime | None) -> float:
    return abs((other - one).total_seconds()) if one and other else 0


def _has_one_zero(record: AiringRecord) -> bool:
    return abs(_apart_s(record.start, record.end) - _end_s(record) + record.start_s) < _ROUNDING_S


def _has_moved(old: _Dated, new: _Dated) -> bool:
    return max(_apart_s(old.start, new.start), _apart_s(old.end, new.end)) > LEAP_S
