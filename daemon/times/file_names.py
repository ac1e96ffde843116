"""When a recording started, as its file's name says."""

import re
from datetime import date, datetime, timedelta
from pathlib import PurePath
from typing import NamedTuple

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.times.moments import moment_on, utc
from rerunwatch.daemon.times.spellings import Clock, date_readings, read_clock, tidy

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"""(?:19|20)\d{{6}}
    | (?:\d{{4}}|\d\d?) [-_./ ] (?:\d\d?|{_MONTH}) [-_./ ] (?:\d{{4}}|\d\d?(?!\d))
    | \d\d? {_MONTH} \d{{4}} | {_MONTH} [-_. ] \d\d? ,? [-_. ] \d{{4}}"""
_TIME = r"""(?: (?P<h>\d\d?) (?P<mark>[-_.:h ]) (?P<m>\d\d) (?: (?:(?P=mark)|m) (?P<s>\d\d) s? )?
    | (?P<digits>\d{4}(?:\d\d)?) ) (?P<fraction>[.,]\d{1,6})?
    (?: [-_ ]? (?P<half>[ap]m) (?![a-z]) )?
    (?: [_ ]? (?P<zone> (?:z|utc|gmt)(?![a-z+-]) | (?:utc|gmt)? [+-] [01]\d :? [034][05] ) )?
"""
_DATED = re.compile(
    rf"(?<!\d) (?P<date>{_DATE}) (?: [-_./,t ]{{0,3}} | [ ]at[ ] ) {_TIME} (?!\d)", re.VERBOSE
)
_UNIX = re.compile(r"(?<!\d)1\d{9}(?:\d{3})?(?!\d)")  # seconds or milliseconds, from 2001 to 2033
_CODES = {  # of a pattern
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    **{"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "z": r"z|[+-]\d\d:?\d\d", "p": "[ap]m"},
    **dict.fromkeys("bB", _MONTH),
}
_FOLDERS = 4  # above a file, whose names may hold a part of its date, as in 2026/12/28/1100.ts


class NamedStart(NamedTuple):
    start: datetime
    precision_s: float  # a name without seconds may be up to a minute early
    rest: str  # what comes before the date: often the feed's name


def start_in(path: PurePath, pattern: str | None = None) -> NamedStart | None:
    """None if the name has no date and time. A UserError if they can be read in two ways."""
    parts = (*path.parts[-1 - _FOLDERS : -1], path.stem)
    if pattern:
        return _by_pattern("/".join((*parts[:-1], path.name)), pattern)
    for first in reversed(range(len(parts))):
        text = "/".join(parts[first:])
        if found := _usual(tidy(text)):
            start, precision_s, at = found
            return NamedStart(start, precision_s, _rest(text, at))
    if unix := _UNIX.search(path.stem):
        return NamedStart(
            utc(int(unix[0]) / 10 ** (len(unix[0]) - 10)), 1, _rest(path.stem, unix.start())
        )
    return None


def _rest(text: str, at: int) -> str:
    return " ".join(text.split())[:at].rpartition("/")[2].strip(" _-.([")


def _usual(text: str) -> tuple[datetime, float, int] | None:
    """A channel's number may pass for a part of a date, so every place is tried."""
    readings: dict[datetime, tuple[float, int]] = {}
    at = 0
    while match := _DATED.search(text, at):
        at = match.start() + 1
        if clock := _clock(match):
            days = _days(match["date"])
            precision_s = 1 if match["s"] or len(match["digits"] or "") == 6 else 60
            for day in days:
                readings.setdefault(moment_on(day, clock), (precision_s, match.start()))
            if days and re.search(r"\d{4}", match["date"]):
                at = match.end()
    if len(readings) > 1:
        first, second, *_ = (f"{each.astimezone():%Y-%m-%d %H:%M}" for each in sorted(readings))
        raise UserError(f"its name may mean {first} or {second}")
    return next(((start, *rest) for start, rest in readings.items()), None)


def _days(text: str) -> set[date]:
    readings = date_readings(re.sub(r"[_./ ]", "-", text))
    return set(readings.values())


def _clock(match: re.Match[str]) -> Clock | None:
    digits = match["digits"] or f"{match['h']:0>2}{match['m']}{match['s'] or ''}"
    seconds = digits[4:] and f":{digits[4:]}{match['fraction'] or ''}"
    zone = match["zone"] or ""
    if zone.startswith("-") and "t" not in match.string[match.end("date") : match.end("date") + 1]:
        zone = ""  # outside ISO 8601, 1100-1200 gives the recording's end
    try:
        clock = read_clock(
            f"{digits[:2]}:{digits[2:4]}{seconds} {match['half'] or ''}{zone}".strip()
        )
    except ValueError:
        return None
    return clock if clock[0] < timedelta(hours=30) else None  # a broadcast day may end at 29:59


def check_pattern(pattern: str) -> None:
    codes = re.findall(r"%(.?)", pattern)
    if unknown := set(codes) - _CODES.keys():
        known = " ".join(f"%{code}" for code in sorted(_CODES))
        raise UserError(f"--pattern cannot have %{min(unknown)}: its codes are {known}")
    needed = ("Yy", "mbBj", "dj", "HI")
    if len(set(codes)) < len(codes) or not all(set(codes) & set(each) for each in needed):
        raise UserError("--pattern needs a date and an hour, once each, as in %d-%m-%Y_%H%M%S")


def _by_pattern(text: str, pattern: str) -> NamedStart | None:
    """The pattern may lie anywhere in the path, and `*` in it stands for any text."""
    codes, regex = [], ""
    for word in re.findall(r"%.|.", pattern):
        if word.startswith("%"):
            codes.append(word)
            regex += f"({_CODES[word[1]]})"
        else:
            regex += "[^/]*?" if word == "*" else re.escape(word)
    if not (matches := list(re.finditer(rf"(?<!\d){regex}(?!\d)", text, re.IGNORECASE))):
        return None
    try:
        read = datetime.strptime("|".join(matches[-1].groups()).upper(), "|".join(codes))
    except ValueError:
        return None
    since_midnight = read - read.replace(hour=0, minute=0, second=0, microsecond=0)
    start = moment_on(read.date(), (since_midnight, read.utcoffset()))
    precision_s = 1 if "%S" in codes else 60
    return NamedStart(start, precision_s, _rest(text, matches[-1].start(1)))
