"""The command that lists breaks, and how breaks are printed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.options import (
    calendar_options,
    json_option,
    opened_log,
    period_options,
    store_options,
)
from rerunwatch.daemon.cli.output import local, position, print_rows
from rerunwatch.daemon.reports.spreadsheets import Columns
from rerunwatch.daemon.times.moments import parse_period

if TYPE_CHECKING:
    from rerunwatch.daemon.records import BreakRecord


def _cue(record: "BreakRecord") -> str:
    offset_s = record.cue_offset_s
    if not record.cued or offset_s is None:
        return "yes" if record.cued else "none"
    if abs(offset_s) < 0.02:  # half a picture
        return "on time"
    return f"{abs(offset_s):.2f} s {'early' if offset_s > 0 else 'late'}"


def _length(record: "BreakRecord") -> str:
    if record.end_s is None:
        return "on air"
    return f"{record.end_s - record.start_s:.2f}" + " (interrupted)" * record.interrupted


BREAK_COLUMNS: Columns["BreakRecord"] = {
    "Start": lambda b: local(b.start) or position(b.start_s),
    ">Seconds": _length,
    "Feed": lambda b: b.feed,
    "Cue": _cue,
    "Spots": lambda b: ", ".join(
        spot.reference or f"({spot.end_s - spot.start_s:.0f} s unknown)" for spot in b.spots
    ),
}


def edl(records: Iterable["BreakRecord"]) -> str:
    """An edit decision list as Comskip writes it by default: from, until, and 0 for a cut."""
    return "".join(f"{max(b.start_s, 0):.2f}\t{b.end_s:.2f}\t0\n" for b in records)


@click.command()
@period_options
@json_option
@calendar_options
@store_options
def breaks(
    feed: str | None, since: str | None, until: str | None, json: bool, **flags: Any
) -> None:
    """List the advert breaks, with their spots in order."""
    from rerunwatch.daemon.reports.breaks import find_breaks

    with opened_log(flags) as (store, days):
        rows = find_breaks(store, feed, *parse_period(since, until, days=days))
        print_rows(rows, BREAK_COLUMNS, json=json, empty="No breaks.", live=False)
