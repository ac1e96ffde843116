"""The command that checks a schedule against the log."""

import gc
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.evidence import save_bookings
from rerunwatch.daemon.cli.options import (
    PATH,
    calendar_options,
    format_options,
    opened_settings,
    store_options,
)
from rerunwatch.daemon.cli.output import Format, complain, local, print_rows, write_table
from rerunwatch.daemon.cli.reports import print_summary, watched_line
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.reports.spreadsheets import Columns, finding_csv
from rerunwatch.daemon.times.spellings import ORDERS

if TYPE_CHECKING:
    from rerunwatch.daemon.reports.findings import Finding

_TABLE: Columns["Finding"] = {
    ">Line": lambda f: f"{f.sheet} {f.line or ''}",
    "Verdict": lambda f: f.verdict,
    "Feed": lambda f: f.feed,
    "Spot": lambda f: f.spot,
    "Booked": lambda f: local(f.booked)[:-3],
    "Until": lambda f: local(f.booked_until)[5:-3],
    "Aired": lambda f: local(f.airing.start)[:-3] if f.airing else "",
    "Reference": lambda f: f.airing.reference if f.airing else "",
    "Note": lambda f: f.note,
}
_PROBLEMS_SHOWN = 100


@click.command()
@click.argument("file", metavar="SCHEDULE", type=PATH)
@click.option(
    "--feed", "schedule_feed", metavar="NAME", help="The feed of bookings that name none."
)
@click.option(
    "--alias",
    "aliases",
    multiple=True,
    metavar="NAME=FEED",
    help="Another name for a feed, as in WXYZ=one. May be repeated.",
)
@click.option(
    "--column",
    "schedule_columns",
    multiple=True,
    metavar="ROLE=HEADING",
    help="Which column holds the feed, spot, date, start, end, count, length or rate.",
)
@click.option(
    "--daypart",
    "dayparts",
    multiple=True,
    metavar="NAME=HOURS",
    help="The hours of a daypart, as in prime=8p-11p.",
)
@click.option(
    "--sheet", "schedule_sheet", metavar="NAME", help="Read only this sheet of a workbook."
)
@click.option(
    "--dates",
    "schedule_dates",
    type=click.Choice(ORDERS, case_sensitive=False),
    help="The order of day, month and year, if the dates leave it open.",
)
@click.option(
    "--tolerance",
    "schedule_tolerance",
    metavar="LENGTH",
    help="A spot this close to its time is on time. The default is 5m.",
)
@click.option(
    "--reach",
    "schedule_reach",
    metavar="LENGTH",
    help="A spot this close to its time is early or late, not missed. The default is 3h.",
)
@click.option(
    "--problems", is_flag=True, help="Leave out the bookings that surely aired as booked."
)
@click.option(
    "--evidence", type=PATH, metavar="DIR", help="Write evidence here for each booking listed."
)
@format_options
@calendar_options
@store_options
def reconcile(
    file: Path,
    problems: bool,
    evidence: Path | None,
    json: bool,
    csv: bool,
    decimal_comma: bool,
    xlsx: Path | None,
    **flags: Any,
) -> None:
    """Check an order or a traffic log against what aired.

    SCHEDULE is a workbook or a CSV file. The exit status is 1 if any of its rows cannot be read.
    """
    from rerunwatch.daemon.reports.findings import summary
    from rerunwatch.daemon.reports.schedules import check_schedule
    from rerunwatch.daemon.sheets.tables import read_file

    # Every booking lives to the end, and looking for garbage among them took a tenth of the time.
    gc.set_threshold(1_000_000)
    format = Format.chosen(json, csv, decimal_comma, xlsx)
    if xlsx and xlsx.exists() and file.exists() and xlsx.samefile(file):
        raise UserError("--xlsx would overwrite the schedule: choose another name")
    with opened_settings(flags) as (store, settings):
        report = check_schedule(store, read_file(file), str(file), settings)
        shown = [each for each in report.findings if each.is_problem or not problems]
        well = not evidence or save_bookings(store, settings, shown, evidence)
    watched = watched_line(report.start, report.end, fmean(report.shares.values()), report.shares)
    lines = [*summary(report.findings), watched]
    if format.is_spreadsheet:
        write_table(shown, finding_csv(report.headings), format, lines)
    else:
        print_rows(shown, _TABLE, json=json, empty="Everything aired as booked.", live=False)
    print_summary(format, *lines)
    _complain_of(report.unknown_feeds, report.problems)
    if not well:
        raise SystemExit(1)


def _complain_of(unknown_feeds: Sequence[str], problems: Sequence[str]) -> None:
    for name in unknown_feeds[:_PROBLEMS_SHOWN]:
        complain(f"no feed is called {name!r}: if it is another name, give --alias '{name}=FEED'")
    for problem in problems[:_PROBLEMS_SHOWN]:
        complain(problem)
    if problems:
        raise SystemExit(1)
