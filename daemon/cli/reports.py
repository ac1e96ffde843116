"""The commands that read the log."""

import gc
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.options import (
    calendar_options,
    format_options,
    json_option,
    opened_log,
    period_options,
    store_options,
    time_options,
)
from rerunwatch.daemon.cli.output import Format, local, percent, position, print_rows, write_table
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.reports.spreadsheets import Columns, aired, airing_csv
from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import Days, parse_period

if TYPE_CHECKING:
    from rerunwatch.daemon.records import AiringRecord
    from rerunwatch.daemon.reports.selection import Selection

_WORST_FEEDS = 5
_NAMED = 3  # alternatives in a table, since a family may have hundreds


def _aired(airing: "AiringRecord") -> str:
    """Everything that a reader must not overlook."""
    words = [aired(airing), *(each.kind for each in airing.differences)]
    words += [f"outdated version {airing.version}"] * airing.outdated
    words += [f"may be {' or '.join(airing.alternatives[:_NAMED])}"] * bool(airing.alternatives)
    if (more := len(airing.alternatives) - _NAMED) > 0:
        words[-1] += f" or {more} more"
    words += [airing.review.decision] if airing.review else []
    return ", ".join(dict.fromkeys(words))


AIRING_COLUMNS: Columns["AiringRecord"] = {
    "Start": lambda a: local(a.start) or position(a.start_s),
    ">Seconds": lambda a: f"{(a.end_s or a.start_s) - a.start_s:.2f}",
    "Feed": lambda a: a.feed,
    "Reference": lambda a: a.reference,
    "Aired": _aired,
    ">Coverage": lambda a: f"{a.coverage:.0%}",
    ">Score": lambda a: f"{a.score:.2f}",
    "Title": lambda a: "" if a.title == a.reference else a.title,
}
WITH_IDS: Columns["AiringRecord"] = {"Id": lambda a: a.id, **AIRING_COLUMNS}


@click.command()
@click.option("--feed", multiple=True, metavar="NAME", help="Only this feed. May be repeated.")
@click.option(
    "--reference", multiple=True, metavar="ID", help="Only this reference. May be repeated."
)
@click.option(
    "--tag",
    multiple=True,
    help="Only airings that have this tag. If it is repeated, they need all the tags.",
)
@time_options
@click.option(
    "--day", metavar="DATE", help="Only this broadcast day, such as 2027-01-02 or yesterday."
)
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest N airings.")
@click.option(
    "--by",
    multiple=True,
    metavar="GROUP,...",
    help="Print totals by reference, feed, day, hour, tag, or a tag's key such as advertiser.",
)
@click.option("--ids", is_flag=True, help="Show each airing's id, for `review`.")
@click.option(
    "--rejected", is_flag=True, help="Only the rejected airings, which are usually left out."
)
@format_options
@calendar_options
@store_options
def airings(
    feed: Sequence[str],
    reference: Sequence[str],
    tag: Sequence[str],
    since: str | None,
    until: str | None,
    day: str | None,
    last: int | None,
    by: Sequence[str],
    ids: bool,
    rejected: bool,
    json: bool,
    csv: bool,
    decimal_comma: bool,
    xlsx: Path | None,
    **flags: Any,
) -> None:
    """List what aired, or add it up.

    The report ends with the share of its period that was watched.
    """
    from rerunwatch.daemon.reports.selection import Selection, tag_keys
    from rerunwatch.daemon.reports.totals import groups_named

    gc.set_threshold(100_000)  # a page of airings is then gone before it is searched for garbage
    format = Format.chosen(json, csv, decimal_comma, xlsx)
    if by and last:
        raise UserError("--by cannot be given with --last")
    with opened_log(flags) as (store, days):
        period = parse_period(since, until, day, days)
        keys = tag_keys(store) if by or format.is_spreadsheet else []
        groups = groups_named(by, keys)
        each = bool(set(groups) - {"feed", "day", "hour"})
        selection = Selection(
            store,
            *period,
            feeds=feed,
            references=reference,
            tags=tag,
            each_reference=each,
            rejected=rejected,
        )
        shares = {name: selection.share(name) for name in selection.watched}
        watched = watched_line(selection.start, selection.end, selection.share(), shares)
        if groups:
            _print_totals(selection, groups, days, format, watched)
        else:
            found = selection.airings(newest_first=last is not None)
            rows = reversed(list(islice(found, last))) if last else found
            if format.is_spreadsheet:
                write_table(rows, airing_csv(selection, days, keys), format, [watched])
            else:
                columns = WITH_IDS if ids else AIRING_COLUMNS
                doubtful = selection.doubtful_times
                marked = {"Aired": lambda a: _aired(a) + ", time in doubt" * (a in doubtful)}
                print_rows(rows, {**columns, **marked}, json=json, empty="No airings.", live=False)
    print_summary(format, watched)


def _print_totals(
    selection: "Selection", groups: list[str], days: Days, format: Format, watched: str
) -> None:
    from rerunwatch.daemon.reports.totals import RARE, totals

    rows = totals(selection, groups, days)
    names = [*groups, *["title"] * ("reference" in groups)]
    counts = ["airings", "complete", "partial"]
    if format.is_spreadsheet:
        names += [*counts, "seconds", "watched", *RARE]
        write_table(rows, {name: itemgetter(name) for name in names}, format, [watched])
        return

    def cell(name: str) -> Callable[[dict[str, Any]], object]:
        return lambda row: "undated" if row[name] is None else row[name]

    columns = {name.title(): cell(name) for name in names}
    counts += [name for name in RARE if any(row[name] for row in rows)]
    columns |= {f">{name.replace('_', ' ').capitalize()}": cell(name) for name in counts}
    columns[">Seconds"] = lambda row: f"{row['seconds']:.2f}"
    columns[">Watched"] = lambda row: percent(row["watched"])
    print_rows(rows, columns, json=format.json, empty="No airings.", live=False)


def watched_line(start: datetime, end: datetime, share: float, feeds: Mapping[str, float]) -> str:
    if end <= start:
        return "Watched: nothing yet."
    line = f"Watched: {percent(share)} of {local(start)[:-3]} to {end.astimezone():%F %T %Z}"
    gaps = sorted((part, feed) for feed, part in feeds.items() if part < 1)
    if len(feeds) > 1 and gaps:
        worst = ", ".join(f"{feed} {percent(part)}" for part, feed in gaps[:_WORST_FEEDS])
        line += f" (least: {worst})"
    return clean_text(line) + "."


def print_summary(format: Format, *lines: str) -> None:
    """Under a table, and on standard error where a program reads the output."""
    if format.json or format.csv:
        print(*lines, sep="\n", file=sys.stderr)
    else:
        print("", *lines, sep="\n")


@click.command()
@period_options
@json_option
@calendar_options
@store_options
def blind_spells(
    feed: str | None, since: str | None, until: str | None, json: bool, **flags: Any
) -> None:
    """List the periods in which a feed was not watched."""
    from rerunwatch.daemon.reports.selection import find_blind_spells

    with opened_log(flags) as (store, days):
        spells = find_blind_spells(store, feed, *parse_period(since, until, days=days))
    print_rows(
        spells,
        {
            "Start": lambda s: local(s.start),
            "End": lambda s: local(s.end) or "not yet",
            ">Length": lambda s: position((s.end - s.start).total_seconds() if s.end else None),
            "Feed": lambda s: s.feed,
            "Cause": lambda s: s.cause,
            "Detail": lambda s: s.detail,
        },
        json=json,
        empty="No blind spells.",
    )
