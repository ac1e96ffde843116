"""Dates and times of day as people and spreadsheets write them."""

import contextlib
import re
import unicodedata
from datetime import date, timedelta
from functools import lru_cache

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b")
_CLOCK = re.compile(
    r"(?P<h>\d\d?)(?:[:.h]?(?P<m>\d\d)(?:[:.]?(?P<s>\d\d(?:[.,]\d+)?)(?:[:;]\d\d)?)?|h)?"
    r" ?(?:(?P<half>[ap])\.?m?\.?)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zh>[01]?\d)(?::?(?P<zm>[0-5]\d))?)?"
)
_DATE_FIRST = re.compile(
    r"((?:[a-z]+[.,]* )?(?:\d{8}|\w+[-/., ]+\w+[-/., ]+\d{1,4}\.?))(?:(?:t|_|,? (?:at )?)(\d.*))?"
)
_BARE = re.compile(r"\d\d?|0\.\d+")
_DASHES = re.compile("[\N{EN DASH}\N{EM DASH}]")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_YEARS = range(1971, 2200)
_SHORT_YEARS = range(20, 70)

Clock = tuple[timedelta, timedelta | None]  # since midnight, and any offset from UTC


def tidy(text: str) -> str:
    return " ".join((text if text.isascii() else _in_plain_forms(text)).lower().split())


def _in_plain_forms(text: str) -> str:
    """Without full-width digits or a word processor's dashes, which here only ever mean `to`."""
    return _DASHES.sub(" - ", unicodedata.normalize("NFKC", text))


@lru_cache(maxsize=4096)
def split_date(text: str) -> tuple[str, str]:
    """A tidy text's date and what follows it. Either may be empty."""
    if ":" in text[:3]:  # for speed
        return "", text
    if serial := re.fullmatch(r"([45]\d{4})[.,](\d+)", text):
        minutes, seconds = divmod(round(float(f"0.{serial[2]}") * 86400), 60)
        return serial[1], f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    match = _DATE_FIRST.fullmatch(text)
    if match and date_readings(match[1]):
        return match[1], match[2] or ""
    return (text, "") if date_readings(text) else ("", text)


@lru_cache(maxsize=4096)
def date_readings(text: str) -> dict[str, date]:
    """What a date means under each order of day, month and year in which it can be read."""
    if re.fullmatch(r"[45]\d{4}", text):  # a date cell that lost its format
        return dict.fromkeys(ORDERS, _SPREADSHEET_EPOCH + timedelta(int(text)))
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _WEEKDAY.sub("", text))
    text = re.sub(r"^(\d\d?)([a-z]{3})(\d+)$", r"\1-\2-\3", text)
    parts = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text).strip("., "))
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdecimal():
        certain = "ymd"
    else:
        certain = "mdy" if parts[0].isalpha() else "dmy" if parts[1].isalpha() else ""
    readings = {}
    for order in ORDERS:
        if order == "ymd" and not certain and "-" not in text:
            continue  # with a short year first, dates are written with dashes
        with contextlib.suppress(ValueError, OverflowError):
            named = dict(zip(certain or order, parts, strict=True))
            readings[order] = date(_year(named["y"]), _month(named["m"]), int(named["d"]))
    return readings


def _year(text: str) -> int:
    year = int(text) + 2000 * (int(text) in _SHORT_YEARS)
    if year not in _YEARS:
        raise ValueError(text)
    return year


def _month(text: str) -> int:
    named = (n for n, name in enumerate(_MONTHS, 1) if len(text) > 2 and name.startswith(text))
    return next(named, 0) or int(text)


@lru_cache(maxsize=4096)
def read_clock(text: str) -> Clock:
    """`18:00`, `6pm`, `18h00`, `1800`, a timecode, or a broadcaster's `25:30`. Or ValueError."""
    match = _CLOCK.fullmatch(text)
    # A bare number may be anything, and 0.25 is a spreadsheet's six o'clock.
    if not match or _BARE.fullmatch(text):
        raise ValueError(text)
    hours, minutes = int(match["h"]), int(match["m"] or 0)
    seconds = float((match["s"] or "0").replace(",", "."))
    if hours > (12 if match["half"] else 35) or minutes > 59 or seconds >= 60:
        raise ValueError(text)
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"] == "p")
    since_midnight = timedelta(0, 3600 * hours + 60 * minutes + seconds)
    if not match["zone"]:
        return since_midnight, None
    offset = timedelta(hours=int(match["zh"] or 0), minutes=int(match["zm"] or 0))
    return since_midnight, -offset if match["sign"] == "-" else offset
