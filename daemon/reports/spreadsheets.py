"""Reports as CSV or workbooks that open safely. It loads little, as every command imports it."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache, lru_cache
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar

from rerunwatch.daemon.text import clean_text, tag_values
from rerunwatch.daemon.times.moments import Days, wall_clock

if TYPE_CHECKING:
    from rerunwatch.daemon.records import AiringRecord
    from rerunwatch.daemon.reports.findings import Finding
    from rerunwatch.daemon.reports.selection import Selection

Row = TypeVar("Row")
Columns = Mapping[str, Callable[[Row], object]]  # by their headings
# Where a spreadsheet would see a formula start, even one that splits at the other delimiter.
_FORMULA = re.compile(r'(?:^|(?<=[;,]))(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])')
_MAX_TAG_COLUMNS = 100
_ROWS_AT_ONCE = 500

_FINDINGS: Columns["Finding"] = {
    "line": attrgetter("line"),
    "booking": attrgetter("booking"),
    "verdict": attrgetter("verdict"),
    "feed": attrgetter("feed"),
    "spot": attrgetter("spot"),
    "booked": attrgetter("booked"),
    "booked_until": attrgetter("booked_until"),
    "aired": lambda f: f.airing and f.airing.start,
    "late_s": attrgetter("late_s"),
    "reference": lambda f: f.airing and f.airing.reference,
    "title": lambda f: f.airing and f.airing.title,
    "coverage": lambda f: f.airing and f.airing.coverage,
    "watched": attrgetter("watched"),
    "note": attrgetter("note"),
    "airing_id": lambda f: f.airing and f.airing.id,
    "version": lambda f: f.airing and f.airing.version,
    "outdated": lambda f: "yes" if f.airing and f.airing.outdated else "",
    "sheet": attrgetter("sheet"),
    "booked_length_s": attrgetter("booked_length_s"),
    "value": attrgetter("value"),
    "currency": attrgetter("currency"),
    "differences": lambda f: f.airing and differences_of(f.airing),
    "checked": lambda f: f.airing and ", ".join(f.airing.checked),
    "alternatives": lambda f: f.airing and ", ".join(f.airing.alternatives),
}


def finding_csv(headings: Iterable[str]) -> Columns["Finding"]:
    """With the schedule's own columns under these headings."""

    def carried(heading: str) -> Callable[["Finding"], str]:
        return lambda finding: finding.columns.get(heading, "")

    return _extended(_FINDINGS, {heading: carried(heading) for heading in headings}, "schedule:")


def _tag_columns(keys: Iterable[str]) -> Columns["AiringRecord"]:
    def column(key: str) -> Callable[["AiringRecord"], str]:
        joined = cache(lambda tags: ", ".join(tag_values(tags, key)))
        return lambda airing: joined(airing.tags)

    return {key: column(key) for key in islice(keys, _MAX_TAG_COLUMNS)}


def _extended(own: Columns[Row], users: Columns[Row], prefix: str) -> Columns[Row]:
    """The user's columns come last, and never take the place of ours."""
    return {**own, **{prefix * (name in own) + name: cell for name, cell in users.items()}}


def aired(airing: "AiringRecord") -> str:
    if airing.faults:
        return "wrong version" if airing.is_wrong_version else "silent"
    return "complete" if airing.complete else "interrupted" if airing.interrupted else "partial"


def differences_of(airing: "AiringRecord") -> str:
    return ", ".join(
        f"{each.kind} from {each.reference_start_s:.1f} to {each.reference_end_s:.1f} s"
        for each in airing.differences
    )


def review_of(airing: "AiringRecord") -> str:
    if not (review := airing.review):
        return ""
    return f"{review.decision} by {review.by}" + f": {review.note}" * bool(review.note)


def airing_csv(selection: "Selection", days: Days, keys: Iterable[str]) -> Columns["AiringRecord"]:
    share = cache(selection.share)
    own: Columns[AiringRecord] = {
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
        "differences": differences_of,
        "checked": lambda a: ", ".join(a.checked),
        "loudness_lufs": lambda a: a.loudness_lufs,
        "alternatives": lambda a: ", ".join(a.alternatives),
        "review": review_of,
        "break": lambda a: a.break_ and a.break_.id,
        "position": lambda a: a.break_ and a.break_.position,
        "time_in_doubt": lambda a: "yes" if a in selection.doubtful_times else "",
    }
    return _extended(own, _tag_columns(keys), "tag:")


def workbook(rows: Iterable[Row], columns: Columns[Row], summary: Iterable[str] = ()) -> bytes:
    from rerunwatch.daemon.sheets.writing import write_workbook

    cells = ([of(row) for of in columns.values()] for row in rows)
    write_workbook(file := io.BytesIO(), list(columns), cells, summary)
    return file.getvalue()


def csv_lines(rows: Iterable[Row], columns: Columns[Row], decimal_comma: bool) -> Iterator[bytes]:
    """With the BOM by which Excel knows UTF-8, whatever the locale. Times are local."""
    delimiter, point = (";", ",") if decimal_comma else (",", ".")

    @lru_cache(maxsize=4096, typed=True)
    def cell(value: object) -> str:
        if isinstance(value, str):
            return _quoted(value)
        if isinstance(value, float):
            return repr(value).replace(".", point)
        if isinstance(value, datetime):  # with a fraction, Excel shows minutes and seconds alone
            return wall_clock(value).isoformat(" ", "seconds")
        return "" if value is None else str(value)

    headings = [name if name.isidentifier() else _quoted(name) for name in columns]
    yield f"{delimiter.join(headings)}\r\n".encode("utf-8-sig")
    # A column of many rows at a time takes far fewer steps than a row at a time.
    remaining = iter(rows)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        cells = zip(*(map(cell, map(of, some)) for of in columns.values()), strict=True)
        yield "\r\n".join([*map(delimiter.join, cells), ""]).encode()


def _quoted(text: str) -> str:
    """Always quoted, which the csv module cannot do for text alone if numbers have commas."""
    if not (text.isascii() and text.isalnum()):  # for speed
        text = _FORMULA.sub("'", clean_text(text))
    return '"' + text.replace('"', '""') + '"' if text else ""
