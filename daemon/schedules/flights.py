"""When a row's spots may air: its dates, its days of the week, its hours and its counts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.schedules.amounts import read_count
from rerunwatch.daemon.schedules.hours import (
    LATEST_DAY_START,
    RANGE,
    Hours,
    clock_of,
    read_hours,
)
from rerunwatch.daemon.schedules.weekdays import EVERY_DAY, read_weekdays
from rerunwatch.daemon.times.moments import DAY, Days, moment_on, utc
from rerunwatch.daemon.times.spellings import ORDERS, date_readings, split_date, tidy

MAX_FLIGHT_DAYS = 400  # a year's contract, and its last broadcast month
_WHOLE_DAY = timedelta(hours=23, minutes=59)
_TICKS = ("x", "y", "yes", "true", "*", "\N{CHECK MARK}")
_BLANKS = ("", "-", "--", ".", "n", "no", "false")
_PAST_MIDNIGHT = re.compile(r"\d ?xm?\b|\b2[5-9]:\d\d")

Window = tuple[datetime, datetime]  # the same moment twice, for a booking to the minute
Flight = list[tuple[tuple[Window, ...], int]]  # so many spots, each in any of these windows


class When(NamedTuple):
    """A row's cells, tidied."""

    date: str
    end_date: str
    start: str
    end: str
    days: str
    weeks: str
    spots: str
    per_week: str
    per_day: str
    weekdays: tuple[str, ...]  # from Monday on, where each has a column
    is_week: bool  # the date is the first of seven


class UnclearDates(UserError):
    """The whole file's problem, and not one row's."""


@lru_cache(maxsize=4096)
def _date_range(text: str) -> tuple[str, str]:
    """The first date in a cell, and the last if it has two."""
    for dash in re.finditer(rf"{RANGE.pattern}| ?- ?", text[:80]):
        first, last = text[: dash.start()], text[dash.end() :]
        if date_readings(last):
            year = re.search(r"[-/., ]+\d+$", last)
            for whole in (first, first + year[0] if year else first):  # as in 1/4-1/10/27
                if date_readings(whole):
                    return whole, last
    return split_date(text)[0], ""


def has_time(text: str) -> bool:
    """Whether a cell of a date column has a time after its date."""
    return all(split_date(RANGE.split(text)[0])) and not _date_range(text)[1]


class Calendar:
    """A file writes all its dates one way, so one 13/01 settles how to read its 02/01."""

    def __init__(
        self, days: Days, order: str | None, date_role: str, dayparts: Mapping[str, str]
    ) -> None:
        self._days, self._role = days, date_role
        self._dayparts = {tidy(name): tidy(hours) for name, hours in dayparts.items()}
        self._orders = {order} if order else set(ORDERS)
        self._by_weekday = set(ORDERS)  # those under which the dates fall on the days beside them
        self._counts_past_midnight = False
        self._noted: set[tuple[str, ...]] = set()
        self._dates: dict[str, date] = {}

    def note(self, when: When) -> None:
        """Every row is noted before any is read."""
        self._counts_past_midnight |= bool(_PAST_MIDNIGHT.search(when.start))
        own_day, _, end_day, _ = _dated_times(when.start, when.end)
        if (dated := (when.date, when.end_date, when.days, own_day, end_day)) in self._noted:
            return
        self._noted.add(dated)
        texts = *_date_range(when.date), split_date(when.end_date)[0], own_day, end_day
        for text in filter(None, texts):
            readings = date_readings(text)
            self._orders.intersection_update(readings)
            if not self._orders:
                raise UnclearDates(
                    f"{text!r} is not in the order of the other dates, or of --dates"
                )
            if text == when.date and not when.end_date and (day := _one_weekday(when.days)) >= 0:
                self._by_weekday &= {o for o, each in readings.items() if each.weekday() == day}

    def flight(self, when: When) -> Flight:
        own_day, first, end_day, last = _dated_times(when.start, when.end)
        if not (own_day or when.date):
            raise UserError(f"has no date for {when.start!r}" if first else "has no date or time")
        if not first:
            raise UserError(
                "has no time: for a whole day write ROS, or give --column start=HEADING"
            )
        column_day, range_end = _date_range(when.date)
        day = self._date(own_day or column_day or when.date)
        hours = read_hours(first, last, self._dayparts, self._days.start)
        if own_day and "-" in first and not last and _has_offset(first, when.start):
            hours = Hours(clock_of(first))
        if not own_day:
            hours = self._on_broadcast_day(hours, first, day)
        if end_day and not last:
            raise UserError("has an end date, but no end time")
        if end_day and self._date(end_day) != day:
            return _one_window(when, self._long_window(day, hours, self._date(end_day), last))
        # Beside one date and a time to the minute, weeks only repeat what was ordered.
        is_moment = not (hours.end or range_end or when.end_date or when.is_week)
        last_day = day if is_moment else self._last_day(when, day, range_end)
        if last_day == day + DAY and when.end_date and _ends_next_day(hours, last):
            return _one_window(when, _window(day, hours))
        if is_moment or (last_day == day and not (when.per_week or any(when.weekdays))):
            _check_weekday(when, day, hours)
            return _one_window(when, _window(day, hours))
        dates = [day + DAY * n for n in range((last_day - day).days + 1)]
        return [
            (_windows(own, hours), count) for own, count in _shares(when, dates, hours) if count
        ]

    def _date(self, text: str) -> date:
        if text not in self._dates:
            orders = self._orders & self._by_weekday or self._orders
            readings = {o: day for o, day in date_readings(text).items() if o in orders}
            if not readings:
                raise UserError(f"cannot read the date {text!r}: write it as 2027-01-02")
            if len(set(readings.values())) > 1:
                choices = " or ".join(f"{day} (--dates {order})" for order, day in readings.items())
                raise UnclearDates(f"{text!r} may be {choices}: say which")
            self._dates[text] = next(iter(readings.values()))
        return self._dates[text]

    def _last_day(self, when: When, day: date, range_end: str) -> date:
        if text := range_end or when.end_date:
            last = self._date(split_date(text)[0] or text)
        elif when.weeks or when.is_week:
            last = day + DAY * min(7 * read_count(when.weeks or "1")[0] - 1, MAX_FLIGHT_DAYS)
        elif when.per_week or any(when.weekdays):
            raise UserError("has spots for a week, but no end date or number of weeks")
        else:
            return day
        if last < day:
            raise UserError("ends before it starts")
        if (last - day).days >= MAX_FLIGHT_DAYS:
            raise UserError(f"runs for more than {MAX_FLIGHT_DAYS} days")
        return last

    def _on_broadcast_day(self, hours: Hours, typed: str, day: date) -> Hours:
        """The small hours under a broadcast day's date are on the next calendar day."""
        start, is_broadcast = hours.start[0], self._role == "broadcast date"
        if self._role == "calendar date":
            return hours
        if start < self._days.start:
            if is_broadcast:
                end = hours.end and (hours.end[0] + DAY, hours.end[1])
                return hours._replace(start=(start + DAY, hours.start[1]), end=end)
            advice = "head the column 'calendar date' or 'broadcast date'"
        elif is_broadcast and not (self._days.start or self._counts_past_midnight):
            if (hours.end or hours.start)[0] > LATEST_DAY_START or start == LATEST_DAY_START:
                return hours
            advice = "give --day-start, or head the column 'calendar date'"
        else:
            return hours
        raise UserError(f"{typed!r} may be on {day} or in the night after it: {advice}")

    def _long_window(self, day: date, hours: Hours, last_day: date, last: str) -> Window:
        since_midnight, offset = clock_of(last)
        start = moment_on(day, hours.start)
        end = moment_on(last_day, (since_midnight, hours.start[1] if offset is None else offset))
        if not start <= end <= start + DAY * MAX_FLIGHT_DAYS:
            raise UserError(f"ends before it starts, or over {MAX_FLIGHT_DAYS} days later")
        return start, end


def _dated_times(first: str, last: str) -> tuple[str, str, str, str]:
    """The start's date and time, and the end's, where a date shares a cell with its time."""
    if not last and ":" in first[:3]:  # for speed
        return "", first, "", ""
    if not last and len(halves := RANGE.split(first)) == 2 and split_date(halves[0])[0]:
        first, last = halves
    return *split_date(first), *split_date(last)


def _has_offset(time: str, cell: str) -> bool:
    """After a date, ISO 8601 has a dash before an offset from UTC."""
    if not re.search(r"^[^ap]*-(0\d|1[0-2])(:?[03]0)?$", time):
        return False
    if time.count(":") < 3 and "t" + time not in cell and " -" not in time:
        raise UserError(f"{time!r} may be a window or have an offset: put spaces round the -")
    return True


def _ends_next_day(hours: Hours, last: str) -> bool:
    """Whether an end date is only that of the morning on which one night's window ends."""
    return bool(last and hours.end and hours.end[0] >= DAY > clock_of(last)[0])


@lru_cache(maxsize=1024)
def _one_weekday(typed: str) -> int:
    with suppress(UserError):
        if typed and len(days := read_weekdays(typed)) == 1:
            return min(days)
    return -1


def _check_weekday(when: When, day: date, hours: Hours) -> None:
    """Beside a time to the minute, several days only repeat what was ordered."""
    if _one_weekday(when.days) not in (-1, day.weekday()):
        raise UserError(f"says {when.days!r}, but {day} is a {day:%A}")
    if hours.end and when.spots and not (when.end_date or _date_range(when.date)[1]):
        weekdays = read_weekdays(when.days) if re.search("[a-z]", when.days) else hours.weekdays
        if len(weekdays or ()) > 1 and read_count(when.spots)[0] > 1:
            raise UserError("has several days of the week, but one date: add an end date")


def _window(day: date, hours: Hours) -> Window:
    if not hours.end:
        return (start := moment_on(day, hours.start)), start
    if hours.start[1] is not None or hours.end[1] is not None:
        return moment_on(day, hours.start), moment_on(day, hours.end)
    # When the clocks change, a window takes in both of the times that its end may mean.
    first, last = (datetime.combine(day, time()) + clock[0] for clock in (hours.start, hours.end))
    return utc(first.timestamp()), utc(max(last.timestamp(), last.replace(fold=1).timestamp()))


def _one_window(when: When, window: Window) -> Flight:
    count, unit = read_count(when.spots or when.per_day or "1")
    if unit == "w":
        raise UserError("has spots for a week, but no end date or number of weeks")
    return [((window,), count)]


def _windows(dates: Iterable[date], hours: Hours) -> tuple[Window, ...]:
    """Whole days that follow one another are one window."""
    windows: list[Window] = []
    for start, end in (_window(day, hours) for day in dates):
        if windows and start - windows[-1][1] <= DAY - _WHOLE_DAY:
            start = windows.pop()[0]
        windows.append((start, end))
    return tuple(windows)


def _shares(when: When, dates: list[date], hours: Hours) -> list[tuple[Sequence[date], int]]:
    """How many spots each day, each week or the whole flight has."""
    counts = {"": when.spots, "w": when.per_week, "d": when.per_day}
    given = {read_count(t)[1] or unit: read_count(t)[0] for unit, t in counts.items() if t}
    marks = {day: mark for day, mark in enumerate(when.weekdays) if mark not in _BLANKS}
    numbers = {day: read_count(mark)[0] for day, mark in marks.items() if mark not in _TICKS}
    if numbers and len(numbers) == len(marks):
        daily = [([day], numbers.get(day.weekday(), 0)) for day in dates]
        sums = {"": sum(count for _, count in daily), "w": sum(numbers.values())}
        if all(count in (sums.get(unit), sums["w"]) for unit, count in given.items()):
            return list(daily)
        if max(numbers.values()) > 1:  # ones and noughts may only tick the days
            raise UserError("its spots for each day do not add up to its count")
    allowed = read_weekdays(when.days) if when.days else hours.weekdays or EVERY_DAY
    if marks:
        allowed = frozenset(day for day in marks if numbers.get(day, 1))
    if not (chosen := [day for day in dates if day.weekday() in allowed]):
        raise UserError("none of its dates is on its days of the week")
    shares: list[tuple[Sequence[date], int]]
    if "d" in given or (not hours.end and given.get("") == len(chosen)):
        shares = [([day], given.get("d", 1)) for day in chosen]
    elif "w" in given:
        weeks = groupby(
            chosen, key=lambda day: day.isocalendar()[:2]
        )  # from Monday, as in the trade
        shares = [(list(week), given["w"]) for _, week in weeks]
        if "" not in given and len(shares) > (len(dates) + 6) // 7:
            raise UserError(
                "its weeks may start on Monday or on its first day: add its total spots"
            )
    elif "" in given or len(chosen) == 1 or _is_all_day(hours, chosen, dates):
        shares = [(chosen, given.get("", 1))]
    else:
        raise UserError(
            "may mean one spot on each day, or one in all: add a column of spots or spots per day"
        )
    if (total := sum(count for _, count in shares)) != given.get("", total):
        raise UserError(f"its days and weeks make {total} spots, but its count is {given['']}")
    return shares


def _is_all_day(hours: Hours, chosen: list[date], dates: list[date]) -> bool:
    return bool(hours.end and hours.end[0] - hours.start[0] >= _WHOLE_DAY and chosen == dates)
