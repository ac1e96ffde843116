"""A schedule's bookings, and the rows of it that cannot be read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.schedules.amounts import decimal_mark, read_lengths, read_money
from rerunwatch.daemon.schedules.flights import Calendar, UnclearDates, When, Window, has_time
from rerunwatch.daemon.schedules.headings import (
    DATE_ROLES,
    Layout,
    checked_roles,
    count_known,
    is_feed_heading,
    layout_of,
)
from rerunwatch.daemon.sheets.tables import Sheet, heading_key, read_tables
from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import Days
from rerunwatch.daemon.times.spellings import tidy

MAX_BOOKINGS = 500_000
MAX_WINDOWS = 3_000_000  # a booking that may air on any of five days has five
_LONGEST_CELL = 200  # characters of a date or a time
_WHEN = ("end date", "start", "end", "days", "weeks", "count", "per week", "per day")
_WHAT = ("feed", "spot", "booking", "length", "rate", "total", "cost")
_TOTAL = re.compile(r"^(grand |sub[- ]?)?totals?\b|\b(sub)?totals?\b[^a-z]*$|^sum$")
_FOOTER = re.compile(r"page \d|end of |(printed|generated|exported|created)\b|[-=_*` ]+$")
_LINES_NAMED = 10  # for each cause


class Booking(Struct, frozen=True, gc=False):
    line: int
    sheet: str  # where the schedule has several
    name: str  # the schedule's own number for it, if it has one
    feed: str
    spot: str
    windows: tuple[Window, ...]  # it is to air once, in any of these
    lengths_s: tuple[float, ...]  # what its booked length may mean
    value: Decimal | None
    currency: str
    note: str
    columns: dict[str, str]  # the user's others

    @property
    def start(self) -> datetime:
        return self.windows[0][0]

    @property
    def end(self) -> datetime | None:
        """None for a booking to the minute."""
        return None if self.windows[-1][1] == self.start else self.windows[-1][1]


class UnreadableRow(Struct, frozen=True):
    line: int
    sheet: str
    cause: str
    feed: str
    spot: str
    columns: dict[str, str]


@dataclass(frozen=True)
class ScheduleOptions:
    """What a file may leave open."""

    dates: str | None = None  # the order of day, month and year
    feed: str | None = None  # for rows that name none
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # the heading for a role
    dayparts: Mapping[str, str] = field(default_factory=dict)  # the hours for a name


@dataclass
class Schedule:
    bookings: list[Booking] = field(default_factory=list)
    unreadable: list[UnreadableRow] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)  # of the columns that are carried through

    def problems(self) -> list[str]:
        """A line for each cause, with the rows that have it."""
        rows: dict[tuple[str, str], set[int]] = {}
        for row in self.unreadable:
            rows.setdefault((row.sheet, row.cause), set()).add(row.line)
        return [f"{_place(sheet, sorted(own))}: {cause}" for (sheet, cause), own in rows.items()]


def _place(sheet: str, lines: Sequence[int]) -> str:
    named = ", ".join(map(str, lines[:_LINES_NAMED]))
    more = f" and {len(lines) - _LINES_NAMED} more" if lines[_LINES_NAMED:] else ""
    return f"{f'sheet {sheet!r}, ' if sheet else ''}line{'s' * (len(lines) > 1)} {named}{more}"


def read_schedule(data: bytes, name: str, days: Days, options: ScheduleOptions) -> Schedule:
    """From the bytes of a workbook or a text file. `name` stands for it in messages."""
    mapped = checked_roles(options.columns)
    try:
        tables = read_tables(data, lambda cells: count_known(cells, mapped), options.sheet or "")
        schedule = _Reader(_with_bookings(tables, mapped), days, options).read()
    except UnclearDates as error:
        raise UserError(f"{name}, {error}") from None
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    if not schedule.bookings:
        causes = "; ".join(schedule.problems()[:_LINES_NAMED])
        raise UserError(f"{name}, {causes}" if causes else f"{name}: holds no bookings")
    return schedule


def _with_bookings(tables: list[Sheet], mapped: Mapping[str, str]) -> list[tuple[Sheet, Layout]]:
    """Sheets with the same headings are one schedule. A sheet of notes is passed over."""
    tables = sorted(tables, key=lambda table: -count_known(table.headings, mapped))
    found, errors = [], []
    for table in tables:
        try:
            found.append((table, layout_of(table, mapped)))
        except UserError as error:
            errors.append(error)
            if found and set(table.headings) >= set(found[0][0].headings):
                raise
    if not found:
        raise errors[0]
    kinds = {frozenset(heading_key(t.headings[n]) for n in own.places.values()) for t, own in found}
    if len(kinds) > 1:
        names = ", ".join(repr(table.name) for table, _ in found)
        raise UserError(f"its sheets {names} differ, and may repeat each other: give --sheet")
    return found


def _named_feed(cells: list[str]) -> str:
    """From a title such as `Station: WXYZ`, in one cell or two."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    for cell, following in zip(filled, [*filled[1:], ""], strict=True):
        label, colon, name = cell.partition(":")
        if is_feed_heading(label) and (colon or len(filled) == 2):
            return clean_text(name or following)
    return ""


class _Row(Struct, gc=False):
    line: int
    sheet: str
    when: When
    what: tuple[str, ...]  # the cells for the roles in _WHAT
    columns: dict[str, str]
    is_too_wide: bool


class _Reader:
    def __init__(
        self, tables: list[tuple[Sheet, Layout]], days: Days, options: ScheduleOptions
    ) -> None:
        self._tables, self._options = tables, options
        places = tables[0][1].places
        self._date_role = next((role for role in DATE_ROLES if role in places), "date")
        self._calendar = Calendar(days, options.dates, self._date_role, options.dayparts)
        self._flight, self._priced = lru_cache(4096)(self._calendar.flight), cache(self._price)
        self._clean, self._tidy = cache(clean_text), cache(lambda cell: tidy(cell[:_LONGEST_CELL]))
        self._decimal_mark = ""

    def read(self) -> Schedule:
        rows = [row for table, layout in self._tables for row in self._rows(table, layout)]
        marks = {decimal_mark(cell) for cell in {c for row in rows for c in row.what[-3:]}} - {""}
        self._decimal_mark = marks.pop() if len(marks) == 1 else ""
        headings = dict.fromkeys(name for _, layout in self._tables for name in layout.carried)
        schedule, windows = Schedule(headings=list(headings)), 0
        try:
            for row in rows:
                self._calendar.note(row.when)
            for row in rows:
                for booking, count in self._bookings(row, schedule.unreadable):
                    windows += len(booking.windows) * max(count, 1)
                    if len(schedule.bookings) + count > MAX_BOOKINGS or windows > MAX_WINDOWS:
                        raise UserError(
                            f"holds more than {MAX_BOOKINGS:,} bookings, or {MAX_WINDOWS:,} days "
                            "on which one may air: split it"
                        )
                    schedule.bookings += [booking] * count
        except UnclearDates as error:
            raise UnclearDates(f"{_place(row.sheet, [row.line])}: {error}") from None
        return schedule

    def _rows(self, table: Sheet, layout: Layout) -> Iterator[_Row]:
        """Without totals, and without the titles and headings that each page repeats."""
        width, places = len(table.headings), layout.places
        # A role without a column gets the empty cell that is put after each row.
        when, when_ordered = (
            itemgetter(*(each.get(role, width) for role in (self._date_role, *_WHEN)))
            for each in (places, layout.as_ordered)
        )
        what = itemgetter(*(places.get(role, width) for role in _WHAT))
        weekdays = [layout.weekdays.get(day, width) for day in range(7) if layout.weekdays]
        titled = [name for _, cells in table.titles if (name := _named_feed(cells))]
        sheet = table.name if len(self._tables) > 1 else ""
        feed = clean_text(self._options.feed or "")
        if not (feed or "feed" in places):
            feed = titled[-1] if titled else sheet
        if not (feed or "feed" in places or any(_named_feed(c) for _, c in table.rows[:1])):
            raise UserError("has no column for the feed, such as Station or Channel: give --feed")
        repeated = [table.headings, *(cells for _, cells in table.titles)]
        repeats = {tuple(filter(None, map(clean_text, cells))) for cells in repeated}
        for line, typed in table.rows:
            cells = [*map(self._clean, typed[:width]), *[""] * max(1, width + 1 - len(typed))]
            times, names = [*map(self._tidy, when(cells))], what(cells)
            if not (names[1] and (times[0][:1].isdecimal() or times[2][:1].isdecimal())):
                filled = tuple(filter(None, cells))
                if filled == tuple(filter(None, table.headings)):
                    continue
                if "feed" not in places and (named := _named_feed(cells)):
                    feed = feed if filled in repeats and self._options.feed else named
                    continue
                if filled in repeats or _is_no_booking(filled, times[2]):
                    continue
            if not times[2] and "start" in places:
                times = [*map(self._tidy, when_ordered(cells))]
            elif not times[2] and has_time(times[0]):
                times[2] = times[0]
            row = _Row(
                line,
                sheet,
                When._make(
                    [*times, tuple([self._tidy(cells[n]) for n in weekdays]), layout.is_weekly]
                ),
                (names[0] or feed, *names[1:]),
                {heading: cells[place] for heading, place in layout.carried.items()},
                len(typed) > width and any(cell.strip() for cell in typed[width:]),
            )
            yield from (layout.grid and [*self._spread(row, cells, layout)]) or (row,)

    def _spread(self, row: _Row, cells: list[str], layout: Layout) -> Iterator[_Row]:
        """A row for each of a grid's weeks or days. The totals are the whole row's, not theirs."""
        days = row.when.days if layout.is_weekly else ""
        when = row.when._replace(end_date="", days=days, weeks="", per_week="", per_day="")
        for place, day in layout.grid.items():
            if (spots := self._tidy(cells[place])) not in ("", "-"):
                own = when._replace(date=day, spots=spots)
                yield replace(row, when=own, what=(*row.what[:-2], "", ""))

    def _bookings(self, row: _Row, unreadable: list[UnreadableRow]) -> list[tuple[Booking, int]]:
        feed, spot, name, length, *prices = row.what
        try:
            if row.is_too_wide:
                raise UserError("has more cells than there are headings")
            flight, lengths_s = self._flight(row.when), read_lengths(length)
            if not (feed and spot):
                raise UserError("has no spot" if feed else "has no feed")
        except UnclearDates:
            raise
        except UserError as error:
            unreadable.append(
                UnreadableRow(row.line, row.sheet, str(error), feed, spot, row.columns)
            )
            return []
        price = self._priced(*prices, sum([count for _, count in flight]))
        about = row.line, row.sheet, name, feed, spot
        return [
            (Booking(*about, _starts(windows, lengths_s), lengths_s, *price, row.columns), count)
            for windows, count in flight
        ]

    def _price(
        self, rate: str, total: str, cost: str, spots: int
    ) -> tuple[Decimal | None, str, str]:
        """One spot's value, its currency, and why it has none. A verdict does not need it."""
        try:
            value, currency = read_money(rate or total or cost, self._decimal_mark)
        except UserError as error:
            return None, "", str(error)
        if rate or not value or spots <= 1:
            return value, currency, ""
        if total:
            return value / spots, currency, ""
        return None, "", f"{cost!r} may be for each spot or for all: give --column rate=HEADING"


def _starts(windows: tuple[Window, ...], lengths_s: tuple[float, ...]) -> tuple[Window, ...]:
    """A log may give the spot's own end, which makes no window."""
    start, end = windows[0][0], windows[-1][1]
    if lengths_s and start != end and (end - start).total_seconds() <= lengths_s[0] + 1:
        return ((start, start),)
    return windows


def _is_no_booking(filled: Sequence[str], time: str) -> bool:
    """Whether a row that lacks a spot or a date is empty, a total, or a page's footer."""
    is_timed = any(character.isdecimal() for character in time)
    if not is_timed and any(_TOTAL.search(tidy(cell)) for cell in filled):
        return True
    return not filled or (len(filled) <= 2 and bool(_FOOTER.match(tidy(filled[0]))))
