"""Counts and seconds for each reference, feed, day, hour, tag or value of a tag's key."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cache
from itertools import product
from typing import Any

from rerunwatch.core.spans import Span
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.reports.selection import Selection
from rerunwatch.daemon.text import folded, tag_values
from rerunwatch.daemon.times.moments import DAY, Days, span

GROUPS = ("reference", "feed", "day", "hour", "tag")
RARE = ("wrong_version", "silent", "covered", "doubtful")  # counts that are mostly nought
_FIGURES = ("title", "airings", "complete", "partial", "seconds", "watched", *RARE)
_KEY = "tag:"  # before a key that is also the name of a group or a figure
_MAX_EMPTY_DAYS = 3660
_HOUR = timedelta(hours=1)


@dataclass(slots=True)
class _Sum:
    airings: int = 0
    complete: int = 0
    seconds: float = 0
    rare: Counter[str] = field(default_factory=Counter)


def groups_named(typed: Sequence[str], keys: Sequence[str]) -> list[str]:
    """From lists such as `advertiser,day`. `keys` are those that the tags have."""
    known = [*GROUPS, *(_KEY + key if key in (*GROUPS, *_FIGURES) else key for key in keys)]
    parts = [folded(part) for part in ",".join(typed).split(",")]
    groups = [word for part in parts for word in ([part] if part in known else part.split())]
    if unknown := [group for group in groups if group not in known]:
        raise UserError(f"cannot total by {unknown[0]!r}: --by takes any of {', '.join(known)}")
    return list(dict.fromkeys(groups))


def totals(selection: Selection, by: Sequence[str], days: Days) -> list[dict[str, Any]]:
    """Feeds, days and hours with no airing get a row too: it says whether they were watched."""
    sums: defaultdict[tuple[Any, ...], _Sum] = defaultdict(_Sum)
    hours = _hours_of(selection, days) if "hour" in by else {}
    expected: dict[str, Sequence[Any]] = {
        "feed": list(selection.watched),
        "reference": selection.references,
        "day": _days_of(selection, days),
        "hour": [hour for day, hour in hours if day is None],
    }
    for key in product(*(expected.get(group, ()) for group in by)):
        row = dict(zip(by, key, strict=True))
        if "hour" not in row or (row.get("day"), row["hour"]) in hours:
            sums[key] = _Sum()
    titles, values = {}, _Values()
    tagged: defaultdict[tuple[Any, ...], set[str]] = defaultdict(set)
    tag_groups = [n for n, group in enumerate(by) if group not in GROUPS or group == "tag"]
    day, begin, end = None, selection.start, selection.start
    for airing in selection.airings():
        if airing.start and not begin <= airing.start < end:
            day = days.of(airing.start)
            begin, end = days.begin(day), days.begin(day + DAY)
        titles[airing.reference] = airing.title
        for key in product(*[values.of(airing, group, day) for group in by]):
            if tag_groups:
                tagged[tuple(key[n] for n in tag_groups)].add(airing.reference)
            total = sums[key]
            total.airings += 1
            total.complete += airing.complete
            if airing.differences or airing.alternatives:
                total.rare.update(_rare(airing))
            total.seconds += (airing.end_s or airing.start_s) - airing.start_s
    share = cache(selection.share)
    hourly = cache(lambda feed, day, hour: selection.share_during(feed, hours[day, hour]))
    first_hour = f"{days.start // _HOUR:02}:00"

    def rank(group: str, value: object) -> tuple[bool, str]:
        return group == "hour" and str(value) < first_hour, str(value)

    rows = []
    for key in sorted(sums, key=lambda key: tuple(map(rank, by, key))):
        row, total = dict(zip(by, key, strict=True)), sums[key]
        day, feed = row.get("day"), row.get("feed")
        if "reference" in row:
            row["title"] = titles.get(row["reference"], "")
        row["airings"], row["complete"] = total.airings, total.complete
        row["partial"], row["seconds"] = total.airings - total.complete, round(total.seconds, 2)
        ids = (
            [row["reference"]] if "reference" in row else tagged[tuple(key[n] for n in tag_groups)]
        )
        sought = frozenset(ids)
        if (day, row.get("hour")) in hours:
            row["watched"] = hourly(feed, day, row["hour"])(sought)
        else:
            period = (days.begin(day), days.begin(day + DAY)) if day else (None, None)
            row["watched"] = share(feed, *period, sought)
        rows.append(row | {name: total.rare[name] for name in RARE})
    return rows


def _rare(airing: AiringRecord) -> list[str]:
    kinds = {each.kind for each in airing.differences}
    holds = airing.is_wrong_version, "silent" in kinds, "covered" in kinds, airing.alternatives
    return [name for name, is_so in zip(RARE, holds, strict=True) if is_so]


class _Values:
    """What an airing is counted under. Tags' values that differ in letter case alone are one."""

    def __init__(self) -> None:
        self._spellings: dict[tuple[str, str], str] = {}
        self._keyed = cache(self._values_of_key)

    def of(self, airing: AiringRecord, group: str, day: date | None) -> Sequence[Any]:
        if group == "day":
            return [day if airing.start else None]
        if group == "hour":
            return [airing.start and _hour(airing.start)]
        if group == "tag":
            return airing.tags or [""]
        return [getattr(airing, group)] if group in GROUPS else self._keyed(airing.tags, group)

    def _values_of_key(self, tags: tuple[str, ...], group: str) -> list[str]:
        values = tag_values(tags, group.removeprefix(_KEY))
        return sorted({self._spellings.setdefault((group, v.casefold()), v) for v in values}) or [
            ""
        ]


def _hour(moment: datetime) -> str:
    return f"{moment.astimezone().hour:02}:00"


def _days_of(selection: Selection, days: Days) -> list[date]:
    last = days.of(selection.end)
    count = min((last - days.of(selection.start)).days + 1, _MAX_EMPTY_DAYS)
    return [day for n in range(count) if days.begin(day := last - DAY * n) < selection.end]


def _hours_of(selection: Selection, days: Days) -> dict[tuple[date | None, Any], list[Span]]:
    """The period's parts, by their day and hour, and under None by their hour alone."""
    parts = defaultdict(list)
    for day in _days_of(selection, days):
        start, last = max(days.begin(day), selection.start), days.begin(day + DAY)
        while start < (limit := min(last, selection.end)):
            end = min(start.astimezone().replace(minute=0, second=0, microsecond=0) + _HOUR, limit)
            for key in (day, None):
                parts[key, _hour(start)].append(span(start, end))
            start = end
    return parts
