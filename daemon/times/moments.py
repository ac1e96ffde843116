"""Moments in time, as they are stored and as people type them."""

import math
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Self

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.times.spellings import Clock, date_readings, read_clock, split_date, tidy

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LENGTH = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|h|d|w|(?:sec|second|min|minute|hr|hour|day|week)s?)")
_DAYS_AGO = {"today": 0, "yesterday": 1}
DAY = timedelta(days=1)


def utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(round(timestamp, 3), UTC)


def now() -> datetime:
    return utc(datetime.now(UTC).timestamp())


def span(start: datetime, end: datetime | None) -> tuple[float, float]:
    return start.timestamp(), end.timestamp() if end else math.inf


def wall_clock(moment: datetime) -> datetime:
    """In local time, without a zone. This takes a third as long as `astimezone`."""
    return datetime.fromtimestamp(moment.timestamp())


def use_zone(name: str) -> None:
    """Make this the process's local time, so that everything typed and shown agrees."""
    import zoneinfo

    spelled = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    zone = spelled.get(name.lower().replace(" ", "_"))
    if zone is None:
        raise UserError(f"unknown time zone {name!r}: write it as Europe/Paris or UTC")
    os.environ["TZ"] = zone
    time.tzset()


def _midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day)


@dataclass(frozen=True)
class Days:
    """Broadcast days, in local time. Each has the date on which it starts."""

    start: timedelta = timedelta()

    @classmethod
    def starting(cls, typed: str) -> Self:
        try:
            start, offset = read_clock(tidy(typed) + ("h" if len(typed) < 3 else ""))
            if start < DAY and offset is None:
                return cls(start)
        except ValueError:
            pass
        raise UserError(f"cannot read the day's start {typed!r}: write it as 06:00")

    def of(self, moment: datetime) -> date:
        day = (moment.astimezone().replace(tzinfo=None) - self.start).date()
        # When the clocks change at the day's start, the wall clock alone can be a day out.
        return day - DAY * (moment < self.begin(day)) + DAY * (moment >= self.begin(day + DAY))

    def begin(self, day: date) -> datetime:
        return utc((_midnight(day) + self.start).timestamp())

    def named(self, typed: str) -> date:
        text = tidy(typed)
        if text in _DAYS_AGO:
            return self.of(now()) - DAY * _DAYS_AGO[text]
        readings = sorted(set(date_readings(text).values()))
        if not readings:
            raise UserError(f"cannot read the date {typed!r}: write it as 2027-01-02 or yesterday")
        if len(readings) > 1:
            raise UserError(
                f"{typed!r} may be {' or '.join(map(str, readings))}: write the one that you mean"
            )
        return readings[0]


CALENDAR_DAYS = Days()


def moment_on(day: date, clock: Clock) -> datetime:
    wall, offset = _midnight(day) + clock[0], clock[1]
    if offset is not None:
        return (wall - offset).replace(tzinfo=UTC)
    earlier, later = wall.timestamp(), wall.replace(fold=1).timestamp()
    if earlier != later:
        raise UserError(
            f"the clocks changed at {wall:%Y-%m-%d %H:%M}: add its offset from UTC, as in +01:00"
        )
    return utc(earlier)


def parse_length(typed: str) -> float:
    """The seconds in `90s`, `5 min` or `2 hours`."""
    if not (match := _LENGTH.fullmatch(tidy(typed))) or len(match[1]) > 9:
        raise UserError(f"cannot read the length {typed!r}: write it as 90s, 5m or 2h")
    return float(match[1]) * _UNIT_S[match[2][0]]


def parse_time(typed: str, days: Days = CALENDAR_DAYS) -> datetime:
    """A date, a time of day, both, or an age. A date alone is the start of its broadcast day."""
    text = tidy(typed)
    if text == "now":
        return now()
    try:
        if _LENGTH.fullmatch(age := text.removesuffix(" ago")):
            return utc(max(0, now().timestamp() - parse_length(age)))
        word, _, rest = text.partition(" ")
        day, rest = (word, rest.removeprefix("at ")) if word in _DAYS_AGO else split_date(text)
        if day and not rest:
            return days.begin(days.named(day))
        since_midnight, offset = read_clock(rest)
        day = day or "today"
        if day in _DAYS_AGO and since_midnight < days.start:
            since_midnight += DAY
        return moment_on(days.named(day), (since_midnight, offset))
    except (ValueError, OverflowError):
        raise UserError(
            f"cannot read the time {typed!r}: write it as 2027-01-02 18:00, 2h or yesterday"
        ) from None


def parse_period(
    since: str | None, until: str | None, day: str | None = None, days: Days = CALENDAR_DAYS
) -> tuple[datetime | None, datetime | None]:
    if day:
        if since or until:
            raise UserError("--day cannot be given with --since or --until")
        return days.begin(first := days.named(day)), days.begin(first + DAY)
    start, end = (parse_time(text, days) if text else None for text in (since, until))
    if start and end and end <= start:
        raise UserError("--until must come after --since; for one whole day, use --day")
    return start, end
