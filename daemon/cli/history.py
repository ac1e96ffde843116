"""The commands that read the feeds' history."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.library import print_added
from rerunwatch.daemon.cli.options import (
    PATH,
    importing,
    json_option,
    opened_log,
    opened_store,
    period_options,
    store_options,
)
from rerunwatch.daemon.cli.output import local, position, print_rows
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.reports.spreadsheets import Columns
from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import parse_period, parse_time

if TYPE_CHECKING:
    from rerunwatch.daemon.records import RerunRecord

RERUN_COLUMNS: Columns["RerunRecord"] = {
    "Start": lambda r: local(r.start) or position(r.start_s),
    ">Seconds": lambda r: f"{r.duration_s:.2f}",
    "Feed": lambda r: r.feed,
    "First aired": lambda r: local(r.source_start) or position(r.source_start_s),
    "On": lambda r: r.source_feed,
    ">Delay": lambda r: position(r.delay_s),
    ">Score": lambda r: f"{r.score:.2f}",
}


@click.command()
@period_options
@json_option
@store_options
def reruns(
    feed: str | None, since: str | None, until: str | None, json: bool, **flags: Any
) -> None:
    """List what the feeds showed again, oldest first."""
    from rerunwatch.daemon.reports.selection import find_reruns

    with opened_log(flags) as (store, days):
        rows = find_reruns(store, feed, *parse_period(since, until, days=days))
    print_rows(rows, RERUN_COLUMNS, json=json, empty="No reruns.")


@click.command()
@click.option("--feed", metavar="NAME", help="Only what aired on this feed.")
@click.option("--thumbnails", type=PATH, metavar="DIR", help="Save each item's picture as ID.webp.")
@json_option
@store_options
def repeats(feed: str | None, thumbnails: Path | None, json: bool, **flags: Any) -> None:
    """List what repeats and is not in the library.

    The items that aired most often come first. `rerunwatch name` turns one into a reference.
    """
    with importing():
        from rerunwatch.daemon.history.repeats import find_items

    with opened_store(flags) as store:
        items = [i for i in find_items(store) if not feed or clean_text(feed) in i.record.feeds]
        if thumbnails:
            thumbnails.mkdir(parents=True, exist_ok=True)
            for item in items:
                if picture := item.thumbnail(store):
                    (thumbnails / f"{item.record.id}.webp").write_bytes(picture)
    print_rows(
        [item.record for item in items],
        {
            "Item": lambda i: i.id,
            ">Seconds": lambda i: f"{i.duration_s:.1f}",
            ">Aired": lambda i: i.count,
            "First": lambda i: local(i.first)[:19] or position(i.showings[0].start_s),
            "Last": lambda i: local(i.last)[:19] or position(i.showings[-1].start_s),
            "Feeds": lambda i: ", ".join(i.feeds),
        },
        json=json,
        empty="Nothing repeats that has no name.",
    )


@click.command("name")
@click.argument("words", nargs=-1, required=True, metavar="[ITEM] ID")
@click.option("--feed", metavar="NAME", help="Instead of an item, name a stretch of this feed.")
@click.option("--start", metavar="TIME", help="When that stretch starts.")
@click.option("--end", metavar="TIME", help="When that stretch ends.")
@click.option("--title", help="A title to show with each airing.")
@click.option("--tag", multiple=True, help="Give it this tag. May be repeated.")
@json_option
@store_options
def name_item(
    words: Sequence[str],
    feed: str | None,
    start: str | None,
    end: str | None,
    title: str | None,
    tag: Sequence[str],
    json: bool,
    **flags: Any,
) -> None:
    """Turn something that aired into a reference.

    ITEM is one that `rerunwatch repeats` lists, and ID is what the new reference is to be called.
    To name any stretch of a feed's history, give --feed, --start and --end in place of ITEM.
    """
    with importing():
        from rerunwatch.daemon.history import naming
        from rerunwatch.daemon.history.looking_back import look_back_for_new

    if (len(words), sum(map(bool, (feed, start, end)))) not in ((2, 0), (1, 3)):
        raise UserError("give an item and the new id, or --feed, --start, --end and the new id")
    with opened_store(flags) as store:
        if feed and start and end:
            times = parse_time(start), parse_time(end)
            new = naming.name_stretch(store, feed, *times, words[0], title, tag)
        else:
            new = naming.name_item(store, words[0], words[1], title, tag)
        print_added("added", new, new if json else None)
        look_back_for_new(store)
