"""A time or a window within a day, as traffic systems write it: 11-12p, 1:30 XM, M-F 6a-10a."""

import re
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.schedules.weekdays import read_weekdays
from rerunwatch.daemon.times.moments import DAY
from rerunwatch.daemon.times.spellings import Clock, read_clock

RANGE = re.compile(r" ?\.\. ?| (?:-|to|thru|through|until) ")
LATEST_DAY_START = timedelta(hours=6)  # broadcast days start between midnight and this
_HALF_DAY = DAY / 2
_ANY_TIME = re.compile(r"ro[sdn]|r\.o\.s\.?|bta|run of \w+|all day|any ?(time)?|24 ?(hrs?|hours)")
_NOON = re.compile(r"12(?::?00){0,2} ?(?:n|nn|noon)|noon|midday")
_MIDNIGHT = re.compile(r"12(?::?00){0,2} ?(?:m|mn|md|mid|midnight)|mid|midnight")
_AFTER_MIDNIGHT = re.compile(r"([\d:.]+) ?xm?")
_PLAIN = re.compile(r"(?:(?:0?\d|1[0-2])(?::[0-5]\d){1,2} ?[ap]m?|[0-2]?\d(?::[0-5]\d){1,2})")
_HAS_HALF = re.compile(r"[apxmn]|mid")
_TWELVE_HOUR = re.compile(r"(?:[1-9]|1[0-2])(?:[:.]?[0-5]\d){0,2}")
# Days of the week or a daypart's name, and then its hours.
_LABELLED = re.compile(r"(?!noon|mid(?:night)? ?-)([a-z][^\d(]*?)[ :(]+((?:\d|noon|mid).*?)\)?")
_ZONE = re.compile(r" ([ecmp][sd]?t|bst|[cew]es?t|ae[sd]t|ist)$")


class Hours(NamedTuple):
    start: Clock
    end: Clock | None = None  # of a window; after the start, so it may be past 24:00
    weekdays: frozenset[int] | None = None


def _is_any_time(text: str) -> bool:
    return _ANY_TIME.fullmatch(text) is not None


def read_hours(first: str, last: str, dayparts: Mapping[str, str], day_start: timedelta) -> Hours:
    """From the tidy texts of a start and an end. The start may be a whole window."""
    first = dayparts.get(first, first)
    if not last and _PLAIN.fullmatch(first):  # for speed
        return Hours(read_clock(first))
    if first[:1].isdecimal():
        hours_text, _, after = first.rpartition(" ")
        if "-" in hours_text and after != "m" and _weekdays_in(after):
            return _hours(hours_text, last)._replace(weekdays=read_weekdays(after))
        return _hours(first, last)
    if _is_any_time(first):
        return Hours((day_start, None), (day_start + DAY, None))
    label, _, rest = first.partition(" ")
    if (_is_any_time(rest) or rest in dayparts) and (weekdays := _weekdays_in(label)):
        return read_hours(rest, last, dayparts, day_start)._replace(weekdays=weekdays)
    if labelled := _LABELLED.fullmatch(first):
        hours, weekdays = _hours(labelled[2], last), _weekdays_in(labelled[1])
        if hours.end or weekdays:  # but not a programme's name, as in "News at 6pm"
            return hours._replace(weekdays=weekdays)
    if re.match(r"(noon|mid(night)?)\b", first):
        return _hours(first, last)
    raise UserError(
        f"cannot read the time {first!r}. If it is a daypart, its hours differ between stations: "
        f"give them, as in --daypart '{first}=8p-11p'"
    )


def _weekdays_in(label: str) -> frozenset[int] | None:
    """The days at a label's start or end, as in `M-F Prime`."""
    words = label.split()
    parts = [words[:n] for n in range(len(words), 0, -1)] + [words[-1:]]
    for part in parts:
        try:
            return read_weekdays(" ".join(part))
        except UserError as error:
            if "two ways" in str(error):
                raise
    return None


@lru_cache(maxsize=4096)
def _hours(first: str, last: str) -> Hours:
    is_one_cell = not last
    if is_one_cell and len(halves := RANGE.split(first)) == 2:
        first, last = halves
    elif is_one_cell and first.count("-") == 1 and not re.search("(utc|gmt)-", first):
        first, last = (half.strip() for half in first.split("-"))
    if not last:
        return Hours(clock_of(first))
    start, end = _both(first, last)
    if end[0] == start[0] and not is_one_cell:
        if start[0] <= LATEST_DAY_START and not start[0] % timedelta(hours=1):
            raise UserError(f"{first!r} to {last!r} may be one moment or 24 hours: write ROS")
        return Hours(start)
    is_whole_day = end[0] == start[0] and start[0] <= LATEST_DAY_START
    if end[0] == start[0] and not is_whole_day:
        return Hours(start)
    length = DAY if is_whole_day else end[0] - start[0]
    length = length if length > timedelta() else length % DAY
    return Hours(start, (start[0] + length, start[1] if end[1] is None else end[1]))


def _both(first: str, last: str) -> tuple[Clock, Clock]:
    """Where only one end says am or pm, the other makes the window as short as it can be."""
    for bare, marked, sign in ((first, last, -1), (last, first, 1)):
        if not _HAS_HALF.search(re.sub("gmt|utc", "", marked)) or not bare[-1].isdecimal():
            continue
        known = clock_of(marked)
        if _TWELVE_HOUR.fullmatch(bare):
            if length := (sign * (clock_of(bare + "a")[0] - known[0])) % _HALF_DAY:
                moment = known[0] + sign * length
                other = moment + DAY * (moment < timedelta()), known[1]
                return (other, known) if sign < 0 else (known, other)
        elif sign > 0 or not clock_of(bare)[0] < _HALF_DAY <= known[0]:
            continue
        raise UserError(f"{bare!r} may be morning or evening: add am or pm")
    return clock_of(first), clock_of(last)


def clock_of(text: str) -> Clock:
    """`xm` marks the hours after midnight, which still belong to the day before."""
    text = "12p" if _NOON.fullmatch(text) else "12a" if _MIDNIGHT.fullmatch(text) else text
    try:
        if late := _AFTER_MIDNIGHT.fullmatch(text):
            return read_clock(late[1] + "a")[0] + DAY, None
        if re.fullmatch(r"[01][.,]\d{3,}", text):  # a time cell that lost its format
            return timedelta(seconds=round(float(text.replace(",", ".")) * 86400)), None
        return read_clock(text)
    except ValueError:
        if zone := _ZONE.search(text):
            advice = f"take {zone[1].upper()} off, and give --timezone"
        else:
            advice = "add am or pm" if re.fullmatch(r"\d\d?", text) else "write it as 18:00 or 6pm"
        raise UserError(f"cannot read the time {text!r}: {advice}") from None
