"""Reports as CSV that a spreadsheet opens safely. It loads little, as every command imports it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, TypeVar

from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import Days

if TYPE_CHECKING:
    from rerunwatch.daemon.records import AiringRecord
    from rerunwatch.daemon.reports.reconcile import Finding
    from rerunwatch.daemon.reports.selection import Selection

Row = TypeVar("Row")
Columns = Mapping[str, Callable[[Row], object]]  # by their headings
# Where a spreadsheet would see a formula start, even one that splits at the other delimiter.
_FORMULA = re.compile(r'(?:^|(?<=[;,]))(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])')

FINDING_CSV: Columns["Finding"] = {
    "line": lambda f: f.line,
    "booking": lambda f: f.booking,
    "verdict": lambda f: f.verdict,
    "feed": lambda f: f.feed,
    "spot": lambda f: f.spot,
    "booked": lambda f: f.booked,
    "booked_until": lambda f: f.booked_until,
    "aired": lambda f: f.airing and f.airing.start,
    "late_s": lambda f: f.late_s,
    "reference": lambda f: f.airing and f.airing.reference,
    "title": lambda f: f.airing and f.airing.title,
    "coverage": lambda f: f.airing and f.airing.coverage,
    "watched": lambda f: f.watched,
    "note": lambda f: f.note,
    "airing_id": lambda f: f.airing and f.airing.id,
    "version": lambda f: f.airing and f.airing.version,
    "outdated": lambda f: "yes" if f.airing and f.airing.outdated else "",
}


def aired(airing: "AiringRecord") -> str:
    return "complete" if airing.complete else "interrupted" if airing.interrupted else "partial"


def airing_csv(selection: "Selection", days: Days) -> Columns["AiringRecord"]:
    share = cache(selection.share)
    return {
        "day": lambda a: a.start and days.of(a.start),
        "start": lambda a: a.start,
        "end": lambda a: a.end,
        "seconds": lambda a: round((a.end_s or a.start_s) - a.start_s, 2),
        "feed": lambda a: a.feed,
        "reference": lambda a: a.reference,
        "version": lambda a: a.version,
        "title": lambda a: a.title,
        "tags": lambda a: ", ".join(a.tags),
        "aired": aired,
        "coverage": lambda a: a.coverage,
        "score": lambda a: a.score,
        "start_utc": lambda a: a.start and a.start.isoformat(timespec="milliseconds"),
        "start_s": lambda a: a.start_s,
        "found_later": lambda a: "yes" if a.found_later else "",
        "id": lambda a: a.id,
        "feed_watched": lambda a: share(a.feed),
        "outdated": lambda a: "yes" if a.outdated else "",
    }


def csv_lines(rows: Iterable[Row], columns: Columns[Row], decimal_comma: bool) -> Iterator[bytes]:
    """With the BOM by which Excel knows UTF-8, whatever the locale. Times are local."""
    delimiter, point = (";", ",") if decimal_comma else (",", ".")

    def cell(value: object) -> str:
        if isinstance(value, str):
            return _quoted(value)
        if isinstance(value, float):
            return repr(value).replace(".", point)
        if isinstance(value, datetime):  # with a fraction, Excel shows minutes and seconds alone
            return value.astimezone().isoformat(" ")[:19]
        return "" if value is None else str(value)

    yield f"{delimiter.join(columns)}\r\n".encode("utf-8-sig")
    for row in rows:
        yield f"{delimiter.join([cell(of(row)) for of in columns.values()])}\r\n".encode()


@lru_cache(maxsize=4096)
def _quoted(text: str) -> str:
    """Always quoted, which the csv module cannot do for text alone if numbers have commas."""
    text = _FORMULA.sub("'", clean_text(text))
    return '"' + text.replace('"', '""') + '"' if text else ""
