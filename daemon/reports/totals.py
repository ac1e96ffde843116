"""Counts and seconds for each reference, feed, day or tag."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any

from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.reports.selection import Selection
from rerunwatch.daemon.times.moments import DAY, Days

_MAX_EMPTY_DAYS = 3660


@dataclass(slots=True)
class _Sum:
    airings: int = 0
    complete: int = 0
    seconds: float = 0


def totals(selection: Selection, by: Sequence[str], days: Days) -> list[dict[str, Any]]:
    """Feeds and days with no airing get a row too: it says whether they were watched."""
    sums: defaultdict[tuple[Any, ...], _Sum] = defaultdict(_Sum)
    expected: dict[str, Sequence[Any]] = {
        "feed": list(selection.watched),
        "reference": selection.references,
        "day": _days_of(selection, days),
        "tag": (),
    }
    for key in product(*(expected[group] for group in by)):
        sums[key] = _Sum()
    titles = {}
    tagged: defaultdict[str, set[str]] = defaultdict(set)
    day, begin, end = None, selection.start, selection.start
    for airing in selection.airings():
        if airing.start and not begin <= airing.start < end:
            day = days.of(airing.start)
            begin, end = days.begin(day), days.begin(day + DAY)
        titles[airing.reference] = airing.title
        for tag in _values(airing, "tag", day):
            tagged[tag].add(airing.reference)
        for key in product(*(_values(airing, group, day) for group in by)):
            total = sums[key]
            total.airings += 1
            total.complete += airing.complete
            total.seconds += (airing.end_s or airing.start_s) - airing.start_s
    rows = []
    for key in sorted(sums, key=lambda key: tuple(map(str, key))):
        row, total = dict(zip(by, key, strict=True)), sums[key]
        day = row.get("day")
        first, last = (days.begin(day), days.begin(day + DAY)) if day else (None, None)
        if "reference" in row:
            row["title"] = titles.get(row["reference"], "")
        row["airings"], row["complete"] = total.airings, total.complete
        row["partial"], row["seconds"] = total.airings - total.complete, round(total.seconds, 2)
        sought = {row["reference"]} if "reference" in row else set()
        sought = sought or (tagged[row["tag"]] if "tag" in row else sought)
        row["watched"] = selection.share(row.get("feed"), first, last, sought)
        rows.append(row)
    return rows


def _values(airing: AiringRecord, group: str, day: date | None) -> Sequence[Any]:
    if group == "day":
        return [day if airing.start else None]
    return (airing.tags or [""]) if group == "tag" else [getattr(airing, group)]


def _days_of(selection: Selection, days: Days) -> list[date]:
    last = days.of(selection.end)
    count = min((last - days.of(selection.start)).days + 1, _MAX_EMPTY_DAYS)
    return [day for n in range(count) if days.begin(day := last - DAY * n) < selection.end]
