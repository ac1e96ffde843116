"""Bookings, from a schedule as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path

from rerunwatch.daemon.config.feed_list import read_text
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import DAY, Days, moment_on
from rerunwatch.daemon.times.spellings import (
    ORDERS,
    Clock,
    date_readings,
    read_clock,
    split_date,
    tidy,
)

# Each column's headings, the best first, without their spaces and punctuation.
_HEADINGS = {
    "feed": "feed feedname channel channelname station network service",
    "spot": "reference referenceid spotcode adid isci iscicode clocknumber copycode code spotid "
    "spot creative copy title",
    "date": "broadcastdate broadcastday calendardate date airdate startdate txdate day",
    "start": "start starttime windowstart from earliest time airtime txtime datetime bookedtime "
    "scheduledtime scheduled booked window timewindow slot",
    "end": "end endtime windowend until to latest",
    "end date": "enddate",
    "booking": "booking bookingid bookingnumber order orderid id",
    "count": "count quantity qty spots",
    "zone": "timezone zone tz",
}
_NEEDED = ("feed", "spot", "start")
_TITLE_ROWS = 50
_LAST_MINUTE = timedelta(hours=23, minutes=59)
MAX_BOOKINGS = 500_000
_COUNTS = f"counts are whole numbers, and a file holds at most {MAX_BOOKINGS} bookings"
_RANGE = re.compile(r" ?(?:\N{EN DASH}|\N{EM DASH}|\.\.) ?| (?:-|to) ")


@dataclass(frozen=True, slots=True)
class Booking:
    line: int
    name: str  # the schedule's own number for it, if it has one
    feed: str
    spot: str
    start: datetime
    end: datetime | None  # of a window


def read_schedule(
    path: Path, days: Days, order: str | None = None, feed: str | None = None
) -> list[Booking]:
    """`order` says how dates are written, and `feed` stands in for a missing column."""
    line = 0
    try:
        headings, rows = _table(read_text(path), feed)
    except (csv.Error, ValueError) as error:
        raise UserError(f"{path}: {error}") from None
    try:
        dates, cleaned = _Dates(order), cache(clean_text)
        for line, row in rows:  # noqa: B007
            for column in ("date", "end date", "start", "end"):
                if cell := row.get(column):
                    dates.note(split_date(_RANGE.split(tidy(cell))[0])[0])
        bookings: list[Booking] = []
        for line, row in rows:
            start, end = _window(row, dates, days, headings.get("date", ""))
            row["feed"] = row.get("feed") or feed or ""
            if empty := [column for column in ("feed", "spot") if not row.get(column)]:
                raise UserError(f"has no {empty[0]}")
            count = re.fullmatch(r"(\d{1,6})(?:[.,]0\d?)?", row.get("count") or "1")
            if not count or len(bookings) + int(count[1]) > MAX_BOOKINGS:
                raise UserError(f"cannot read the count {row.get('count')!r}: {_COUNTS}")
            names = (cleaned(row.get(column, "")) for column in ("booking", "feed", "spot"))
            name, feed_name, spot = names
            bookings += [Booking(line, name, feed_name, spot, start, end)] * int(count[1])
    except UserError as error:
        raise UserError(f"{path}, line {line}: {error}") from None
    if not bookings:
        raise UserError(f"{path}: holds no bookings")
    return bookings


def _table(text: str, feed: str | None) -> tuple[dict[str, str], list[tuple[int, dict[str, str]]]]:
    """The heading that each column has, and the rows below with their line numbers."""
    nearest = list(_NEEDED)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for header in islice(reader, _TITLE_ROWS):
            names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
            headings = {
                column: found
                for column, known in _HEADINGS.items()
                if (found := next((name for name in known.split() if name in names), None))
            }
            if "start" not in headings and "date" in headings:
                headings["start"] = headings.pop("date")
            missing = [c for c in _NEEDED if c not in headings and not (c == "feed" and feed)]
            nearest = min(nearest, missing, key=len)
            if missing:
                continue
            if "zone" in headings:
                raise ValueError("has a column of time zones: remove it, and use --timezone")
            if twice := [name for name in headings.values() if names.count(name) > 1]:
                raise ValueError(f"has two columns called {twice[0]!r}")
            places = {column: names.index(name) for column, name in headings.items()}
            rows = ((reader.line_num, cells) for cells in reader if cells != header)
            return headings, list(_filled(rows, places, len(header)))
    examples = {"feed": "feed or channel (or give --feed)", "spot": "reference or spot code"}
    wanted = "; ".join(examples.get(column, "time or start") for column in nearest)
    raise ValueError(f"has no row of headings with a column for: {wanted}")


def _filled(
    rows: Iterator[tuple[int, list[str]]], places: dict[str, int], width: int
) -> Iterator[tuple[int, dict[str, str]]]:
    for line, cells in rows:
        if any(cell.strip() for cell in cells[width:]):
            raise ValueError(f"line {line} has more cells than there are headings")
        row = {column: cells[n].strip() for column, n in places.items() if n < len(cells)}
        is_total = not row.get("start") and re.match(r"(grand |sub)?total\b", tidy(" ".join(cells)))
        if any(row.values()) and not is_total:
            yield line, row


class _Dates:
    """A file writes all its dates one way, so one 13/01 settles how to read its 02/01."""

    def __init__(self, order: str | None) -> None:
        self._orders = {order} if order else set(ORDERS)

    def note(self, text: str) -> None:
        if text:
            self._orders.intersection_update(date_readings(text))
            if not self._orders:
                raise UserError(f"{text!r} is not in the order of the other dates, or of --dates")

    def read(self, text: str) -> date:
        readings = {o: day for o, day in date_readings(text).items() if o in self._orders}
        if not readings:
            raise UserError(f"cannot read the date {text!r}: write it as 2027-01-02")
        if len(set(readings.values())) > 1:
            choices = " or ".join(f"{day} (--dates {order})" for order, day in readings.items())
            raise UserError(f"{text!r} may be {choices}: say which")
        return next(iter(readings.values()))


def _window(
    row: dict[str, str], dates: _Dates, days: Days, date_heading: str
) -> tuple[datetime, datetime | None]:
    first, last = tidy(row.get("start", "")), tidy(row.get("end", ""))
    if not last and len(halves := _RANGE.split(first)) == 2:
        first, last = halves
    own_day, first = split_date(first)
    if not last and first.count("-") == 1:
        # After a date, ISO 8601 has a dash before an offset from UTC.
        if not own_day or not re.search(r"-(0\d|1[0-2])(:?[03]0)?$", first):
            first, last = first.split("-")
        elif first.count(":") < 3 and "t" + first not in tidy(row["start"]) and " -" not in first:
            raise UserError(f"{first!r} may be a window or have an offset: put spaces round the -")
    column_day = tidy(row.get("date", ""))
    if not (own_day or column_day):
        raise UserError(f"has no date for {row['start']!r}" if first else "has no date or time")
    if not first:
        raise UserError("has no time; for a whole day, write 00:00-24:00")
    day, clock = dates.read(own_day or split_date(column_day)[0] or column_day), _clock(first)
    if not own_day and clock[0] < days.start and date_heading != "calendardate":
        if not date_heading.startswith("broadcast"):
            raise UserError(
                f"{first!r} is before the day's start, so it may be on {day} or {day + DAY}: "
                "head the column 'calendar date' or 'broadcast date'"
            )
        clock = clock[0] + DAY, clock[1]
    start = moment_on(day, clock)
    end_day, last = split_date(last)
    if column_end := tidy(row.get("end date", "")):
        end_day = end_day or split_date(column_end)[0] or column_end
    if end_day and not last and (dates.read(end_day) != day or row.get("end")):
        raise UserError("has an end date, but no end time")
    if not last:
        return start, None
    since_midnight, offset = _clock(last)
    if last[-1] in "m." and first[-1].isdigit() and clock[0] < DAY / 2 <= since_midnight:
        raise UserError(f"{first!r} may be morning or evening: add am or pm")
    overnight = not end_day or dates.read(end_day) == day
    if overnight and since_midnight < clock[0]:
        since_midnight += DAY
    end_clock = since_midnight, clock[1] if offset is None else offset
    end = moment_on(dates.read(end_day) if end_day else day, end_clock)
    if column_end and end - start > DAY and (clock[0] or since_midnight < _LAST_MINUTE):
        raise UserError(
            "may mean these hours on each day, or one long window: give each day a row, or put "
            "the dates with the times"
        )
    if end < start:
        raise UserError("ends before it starts")
    return start, end if end - start > timedelta() else None


def _clock(text: str) -> Clock:
    try:
        return read_clock(text.strip())
    except ValueError:
        raise UserError(f"cannot read the time {text!r}: write it as 2027-01-02 18:00") from None
