"""A finder's reruns with their names and dates."""

import time
from datetime import datetime
from typing import TYPE_CHECKING, cast

from rerunwatch.daemon.records import ClockName, RerunRecord, StoredRerun
from rerunwatch.daemon.times.moments import utc

if TYPE_CHECKING:  # the worker that lists repeats has no need of the matcher
    from rerunwatch.core.history.reruns import Rerun

_FAR_FUTURE = 4.2e9
_FASTEST_READING = 1000  # times real time


def reel_name(clock: ClockName | None, unique: str) -> str:
    return f"{unique}-{clock}" if clock else unique


def clock_of(reel: str) -> ClockName | None:
    return cast(ClockName, reel.partition("-")[2]) or None


def undated_epoch() -> float:
    """A zero for a recording without a date: before 1970, and after those read before it end."""
    return (time.time() - _FAR_FUTURE) * _FASTEST_READING


def date_of(shared_s: float | None) -> datetime | None:
    """A time on the clock that all feeds share, unless it lies in an undated recording."""
    return utc(shared_s) if shared_s is not None and shared_s > 0 else None


def describe_rerun(
    rerun: "Rerun", *, id: str, feed: str, epoch_s: float, clock: ClockName | None
) -> StoredRerun:
    def moment(zero_s: float, time: float | None) -> datetime | None:
        return date_of(None if time is None else zero_s + time)

    source_epoch_s = rerun.source_epoch_s
    comparable = source_epoch_s > 0 or abs(source_epoch_s - epoch_s) < 0.01
    record = RerunRecord(
        id=id,
        feed=feed,
        start=moment(epoch_s, rerun.start_s),
        end=moment(epoch_s, rerun.end_s),
        clock=clock,
        start_s=float(rerun.start_s),
        end_s=_rounded(rerun.end_s),
        duration_s=_rounded(None if rerun.end_s is None else rerun.end_s - rerun.start_s),
        source_feed=rerun.source_feed,
        source_start=moment(source_epoch_s, rerun.source_start_s),
        source_end=moment(source_epoch_s, rerun.source_end_s),
        source_start_s=float(rerun.source_start_s),
        source_end_s=_rounded(rerun.source_end_s),
        delay_s=float(rerun.delay_s) if comparable else None,
        score=float(rerun.score),
    )
    epochs = round(float(epoch_s), 3), round(float(source_epoch_s), 3)
    return StoredRerun(record, *epochs, rerun.on_cuts, rerun.other_sources)


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(float(seconds), 3)
