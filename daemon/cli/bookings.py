"""The command that checks a schedule against the log."""

from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, get_args

import click

from rerunwatch.daemon.cli.options import (
    PATH,
    calendar_options,
    format_options,
    opened_log,
    store_options,
)
from rerunwatch.daemon.cli.output import Format, local, print_csv, print_rows
from rerunwatch.daemon.cli.reports import print_summary, watched_line
from rerunwatch.daemon.reports.spreadsheets import FINDING_CSV, Columns
from rerunwatch.daemon.times.moments import parse_length
from rerunwatch.daemon.times.spellings import ORDERS

if TYPE_CHECKING:
    from rerunwatch.daemon.reports.reconcile import Finding

_TABLE: Columns["Finding"] = {
    ">Line": lambda f: f.line or "",
    "Verdict": lambda f: f.verdict,
    "Feed": lambda f: f.feed,
    "Spot": lambda f: f.spot,
    "Booked": lambda f: local(f.booked)[:-3],
    "Until": lambda f: local(f.booked_until)[5:-3],
    "Aired": lambda f: local(f.airing.start)[:-3] if f.airing else "",
    "Reference": lambda f: f.airing.reference if f.airing else "",
    "Note": lambda f: f.note,
}


@click.command()
@click.argument("schedule", type=PATH)
@click.option("--feed", metavar="NAME", help="The feed of bookings that name none.")
@click.option(
    "--dates",
    type=click.Choice(ORDERS, case_sensitive=False),
    help="The order of day, month and year, if the dates leave it open.",
)
@click.option(
    "--tolerance",
    default="5m",
    show_default=True,
    metavar="LENGTH",
    help="A spot this close to its time is on time.",
)
@click.option(
    "--reach",
    default="3h",
    show_default=True,
    metavar="LENGTH",
    help="A spot this close to its time is early or late, not missed.",
)
@click.option("--problems", is_flag=True, help="Leave out the bookings that aired as booked.")
@format_options
@calendar_options
@store_options
def reconcile(
    schedule: Path,
    feed: str | None,
    dates: str | None,
    tolerance: str,
    reach: str,
    problems: bool,
    json: bool,
    csv: bool,
    decimal_comma: bool,
    **flags: Any,
) -> None:
    """Check a CSV file of bookings against what aired."""
    from rerunwatch.daemon.reports.reconcile import Reconciliation, Verdict
    from rerunwatch.daemon.reports.schedule import read_schedule

    format = Format.chosen(json, csv, decimal_comma)
    margins = parse_length(tolerance), parse_length(reach)
    with opened_log(flags) as (store, days):
        bookings = read_schedule(schedule, days, dates, feed)
        job = Reconciliation(store, bookings, days, *margins)
        findings = job.findings()
    shown = [finding for finding in findings if not (problems and finding.verdict == "aired")]
    if format.csv:
        print_csv(shown, FINDING_CSV, format)
    else:
        print_rows(shown, _TABLE, json=json, empty="Everything aired as booked.", live=False)
    counts = Counter(finding.verdict for finding in findings)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict))
    shares = job.shares()
    watched = watched_line(job.start, job.end, fmean(shares.values()), shares)
    print_summary(format, f"{len(bookings)} booked: {tally}.", watched)
