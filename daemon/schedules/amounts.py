"""Counts, lengths and rates, as traffic systems write them."""

import re
from decimal import Decimal
from functools import lru_cache
from unicodedata import normalize

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.times.spellings import tidy

_NOT_GIVEN = ("", "-", "--", "n/a", "na", "tbd", "tba", "tbc")
_FREE = ("n/c", "nc", "no charge", "bonus", "free", "foc")
_COUNT = re.compile(
    r"(?:x ?)?(\d{1,7}(?:[.,]\d{1,2}|(?:\.\d+)?e[+-]?0?\d)?) ?(?:x|spots?)?"
    r"(?: ?(?:/|per|a) ?(w|wk|week|d|day))?"
)
_SECONDS = re.compile(
    r""":?(\d{1,5}(?:[.,]\d+)?(?:e[+-]?0?\d)?) ?(?:s|secs?\.?|seconds?|"|''|”)?"""
)
_MINUTES = re.compile(r"""(\d{1,3}) ?(?:m|mins?|minutes?|')(?: ?(\d\d?) ?(?:s|secs?|"|'')?)?""")
_CLOCK = re.compile(r"(?:(\d\d?):)?(\d{1,3}):([0-5]\d(?:\.\d+)?)(?:[:;]\d\d)?")
_CURRENCY = r"[A-Z]{0,2}[$£€¥₹₩₪₺₽]|[A-Z]{3}|R|kr\.?|zł|Kč|Fr\.?|Rs\.?"
_MONEY = re.compile(
    rf"(?P<before>{_CURRENCY})? ?(?P<digits>\d[\d.,' ]{{0,20}}?(?:[eE][+-]?0?\d)?|-)(?:[.,]-)?"
    rf" ?(?P<after>{_CURRENCY})?"
)
_GROUPED = re.compile(r"\d+|[1-9]\d{0,2}(?:([.,' ])\d{2,3})*(?<=\d{3})")


@lru_cache(maxsize=1024)
def read_count(typed: str) -> tuple[int, str]:
    """A number of spots, and `w` or `d` if it says that it is for each week or day."""
    match = _COUNT.fullmatch(tidy(typed))
    if match and (count := float(match[1].replace(",", "."))).is_integer():
        return int(count), (match[2] or "")[:1]
    raise UserError(f"cannot read the count {typed!r}: write a whole number")


@lru_cache(maxsize=1024)
def read_lengths(typed: str) -> tuple[float, ...]:
    """The seconds that a length may mean. The spot's own length settles which."""
    text = tidy(typed).replace("\N{PRIME}", "'")
    if text in _NOT_GIVEN:
        return ()
    if match := _SECONDS.fullmatch(text):
        seconds = float(match[1].replace(",", "."))
        if 0 < seconds < 0.05:  # a time cell that lost its format: a fraction of a day
            return (float(round(seconds * 86400)),)
        if seconds >= 1 or not seconds:
            return (seconds,) if seconds else ()
    elif match := _MINUTES.fullmatch(text):
        return (60.0 * int(match[1]) + int(match[2] or 0),)
    elif match := _CLOCK.fullmatch(text):
        seconds = 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3])
        # A spreadsheet turns a typed 0:30 into 00:30:00.
        may_be_shifted = text.count(":") == 2 and text.endswith(":00")
        return (seconds / 60, seconds) if may_be_shifted else (seconds,)
    raise UserError(f"cannot read the length {typed!r}: write it as 30 or :30")


def decimal_mark(typed: str) -> str:
    """The point or comma before the cents, if this amount shows which the file uses."""
    match = re.search(r"\d([.,])(?:\d\d?|\d{4,})(?![\d.,])", typed)
    return match[1] if match else ""


@lru_cache(maxsize=4096)
def read_money(typed: str, file_mark: str) -> tuple[Decimal | None, str]:
    """An amount and its currency as it was written. `file_mark` is the file's decimal mark."""
    if tidy(typed) in _NOT_GIVEN or tidy(typed) in _FREE:
        return Decimal(0) if tidy(typed) in _FREE else None, ""
    match = _MONEY.fullmatch(
        " ".join(normalize("NFKC", typed).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    )
    if not match:
        raise UserError(f"its rate {typed!r} cannot be read")
    digits = "0" if match["digits"] == "-" else match["digits"]  # as accountants write nought
    currency = match["before"] or match["after"] or ""
    if re.fullmatch(r"\d+(\.\d+)?[eE][+-]?\d+", digits):
        return Decimal(digits), currency
    mark = decimal_mark(digits)
    if not mark and re.fullmatch(r"\d+[.,]\d{3}", digits):
        # Thousands, or three decimals. No price in a currency with a sign has three decimals.
        if digits[-4] == file_mark:
            mark = file_mark
        elif not (file_mark or currency or digits[-4] == ","):
            raise UserError(f"its rate {typed!r} may have thousands or decimals")
    whole, _, cents = digits.rpartition(mark) if mark else (digits, "", "0")
    if not (_GROUPED.fullmatch(whole) and cents.isdecimal()):
        raise UserError(f"its rate {typed!r} cannot be read")
    return Decimal(re.sub(r"\D", "", whole) + "." + cents), currency
