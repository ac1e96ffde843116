"""The commands that read the log."""

from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.options import json_option, opened_store, period_options, store_options
from rerunwatch.daemon.cli.output import local, position, print_rows
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.names import clean_text
from rerunwatch.daemon.times import parse_time

if TYPE_CHECKING:
    from rerunwatch.daemon.records import AiringRecord


def _verdict(airing: "AiringRecord") -> str:
    return "complete" if airing.complete else "interrupted" if airing.interrupted else "partial"


AIRING_COLUMNS: dict[str, Callable[["AiringRecord"], object]] = {
    "Start": lambda a: local(a.start) or position(a.start_s),
    ">Seconds": lambda a: f"{(a.end_s or a.start_s) - a.start_s:.2f}",
    "Feed": lambda a: a.feed,
    "Reference": lambda a: a.reference,
    "Aired": _verdict,
    ">Coverage": lambda a: f"{a.coverage:.0%}",
    ">Score": lambda a: f"{a.score:.2f}",
    "Title": lambda a: "" if a.title == a.reference else a.title,
}


@click.command()
@period_options
@click.option("--reference", metavar="ID", help="Only this reference.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest N.")
@json_option
@store_options
def airings(
    feed: str | None,
    since: str | None,
    until: str | None,
    reference: str | None,
    last: int | None,
    json: bool,
    **flags: Any,
) -> None:
    """List what aired, oldest first."""
    from rerunwatch.daemon.store.airings import Airings

    start, end = _period(since, until)
    with opened_store(flags) as store:
        found = Airings(store).find(
            feed=clean_text(feed) if feed else None,
            reference=clean_text(reference) if reference else None,
            since=start,
            until=end,
            newest_first=last is not None,
        )
        rows = reversed(list(islice(found, last))) if last else found
        print_rows(rows, AIRING_COLUMNS, json=json, empty="No airings.")


@click.command()
@period_options
@json_option
@store_options
def blind_spells(
    feed: str | None, since: str | None, until: str | None, json: bool, **flags: Any
) -> None:
    """List the periods in which a feed was not watched."""
    from rerunwatch.daemon.store.coverage import Coverage

    period = _period(since, until)
    with opened_store(flags) as store:
        spells = Coverage(store).blind_spells(clean_text(feed) if feed else None, *period)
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


def _period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    start, end = (parse_time(text) if text else None for text in (since, until))
    if start and end and end <= start:
        raise UserError("--until must come after --since")
    return start, end
