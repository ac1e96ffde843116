"""The commands that read the feeds' history."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.corrections import user_name
from rerunwatch.daemon.cli.library import print_added
from rerunwatch.daemon.cli.options import (
    PATH,
    calendar_options,
    importing,
    json_option,
    opened_log,
    opened_settings,
    opened_store,
    period_options,
    store_options,
)
from rerunwatch.daemon.cli.output import local, position, print_rows
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.reports.spreadsheets import Columns
from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import Days, parse_length, parse_period, parse_time

if TYPE_CHECKING:
    from rerunwatch.daemon.records import RerunRecord
    from rerunwatch.daemon.store.repeats import ItemShowing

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
@calendar_options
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
@period_options
@click.option("--min-length", metavar="LENGTH", help="Only items this long or longer, such as 10s.")
@click.option("--max-length", metavar="LENGTH", help="Only items this long or shorter.")
@click.option(
    "--in-breaks/--outside-breaks", default=None, help="Only items that mostly air there."
)
@click.option("--ignored", is_flag=True, help="List the ignored items in place of the others.")
@click.option("--thumbnails", type=PATH, metavar="DIR", help="Save each item's picture as ID.webp.")
@json_option
@calendar_options
@store_options
def repeats(
    feed: str | None,
    since: str | None,
    until: str | None,
    min_length: str | None,
    max_length: str | None,
    in_breaks: bool | None,
    ignored: bool,
    thumbnails: Path | None,
    json: bool,
    **flags: Any,
) -> None:
    """List what repeats and is not in the library.

    The items that aired most often come first. `rerunwatch name` turns one into a reference, and
    `rerunwatch ignore` takes one off the list.
    """
    with importing():
        from rerunwatch.daemon.history.items import ItemFilter, item_picture, select
        from rerunwatch.daemon.history.repeats import find_items
        from rerunwatch.daemon.reports.selection import feed_named

    min_s, max_s = map(_seconds, (min_length, max_length))
    with opened_settings(flags) as (store, settings):
        period = parse_period(since, until, days=Days.starting(settings.day_start))
        wanted = ItemFilter(feed_named(store, feed), *period, min_s, max_s, in_breaks, ignored)
        items = select(find_items(store), wanted)
        if thumbnails:
            thumbnails.mkdir(parents=True, exist_ok=True)
            for item in items:
                if picture := item_picture(store, settings, item):
                    (thumbnails / f"{item.record.id}.webp").write_bytes(picture)
    print_rows(
        [item.record for item in items],
        {
            "Item": lambda i: i.id,
            ">Seconds": lambda i: f"{i.duration_s:.1f}",
            ">Parts": lambda i: i.parts,
            ">Aired": lambda i: i.count,
            ">In breaks": lambda i: i.in_breaks,
            "First": lambda i: _when(i.showings[0]) if i.showings else "",
            "Last": lambda i: _when(i.showings[-1]) if i.showings else "",
            "Feeds": lambda i: ", ".join(i.feeds),
        },
        json=json,
        empty="No such item." if wanted != ItemFilter() else "Nothing repeats that has no name.",
    )


def _seconds(typed: str | None) -> float | None:
    """A bare number is seconds, as the list shows them."""
    return parse_length(typed + "s" * typed[-1].isdigit()) if typed else None


def _when(showing: "ItemShowing") -> str:
    return local(showing.start)[:19] or position(showing.start_s)


@click.command("ignore")
@click.argument("ids", nargs=-1, required=True, metavar="ITEM...")
@click.option("--by", metavar="NAME", help="Who decides, if not the user who is logged in.")
@click.option("--undo", is_flag=True, help="Stop ignoring them.")
@store_options
def ignore_items(ids: Sequence[str], by: str | None, undo: bool, **flags: Any) -> None:
    """Take items off the list of repeats for good.

    An ignored item is not announced. `rerunwatch repeats --ignored` lists them.
    """
    with importing():
        from rerunwatch.daemon.history.items import ignore, unignore

    with opened_store(flags) as store:
        for id in ids:
            if undo:
                unignore(store, id)
            else:
                ignore(store, id, by or user_name())
            click.echo(f"{'listed again' if undo else 'ignored'} {clean_text(id)}")


@click.command("name")
@click.argument("words", nargs=-1, required=True, metavar="[ITEM] ID")
@click.option("--feed", metavar="NAME", help="Instead of an item, name a stretch of this feed.")
@click.option("--start", metavar="TIME", help="When that stretch starts.")
@click.option("--end", metavar="TIME", help="When that stretch ends.")
@click.option("--title", help="A title to show with each airing.")
@click.option("--tag", multiple=True, help="Give it this tag. May be repeated.")
@json_option
@calendar_options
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
    with opened_settings(flags) as (store, settings):
        if feed and start and end:
            days = Days.starting(settings.day_start)
            times = parse_time(start, days), parse_time(end, days)
            new = naming.name_stretch(store, feed, *times, words[0], title, tag)
        else:
            new = naming.name_item(store, settings, words[0], words[1], title, tag)
        print_added("added", new, new if json else None)
        look_back_for_new(store)
