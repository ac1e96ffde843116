"""The commands that change and show the library."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.options import (
    PATH,
    cluster_option,
    importing,
    json_option,
    opened_store,
    store_options,
)
from rerunwatch.daemon.cli.output import complain, local, position, print_rows, progress_bar
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_tags, clean_text

if TYPE_CHECKING:
    from rerunwatch.daemon.records import ReferenceRecord


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@click.option("--id", metavar="ID", help="The id, if not the file's name.")
@click.option("--title", help="A title to show with each airing.")
@click.option("--tag", multiple=True, help="Give it this tag. May be repeated.")
@click.option(
    "--in", "in_s", type=float, metavar="S", help="Start this many seconds into the file."
)
@click.option(
    "--out", "out_s", type=float, metavar="S", help="End this many seconds into the file."
)
@click.option(
    "--length", "length_s", type=float, metavar="S", help="For how many seconds a still image airs."
)
@cluster_option
@json_option
@store_options
def add(
    paths: Sequence[Path],
    id: str | None,
    title: str | None,
    tag: Sequence[str],
    in_s: float | None,
    out_s: float | None,
    length_s: float | None,
    scheduler: str | None,
    json: bool,
    **flags: Any,
) -> None:
    """Add videos or still images to the library.

    Each PATH is a file or a folder. A file becomes a reference, which is a video that is looked
    for. A changed file becomes the next version of its reference.
    """
    with importing():
        from msgspec.structs import asdict

        from rerunwatch.daemon.cluster.client import open_cluster
        from rerunwatch.daemon.history.looking_back import look_back_for_new
        from rerunwatch.daemon.library import adding
        from rerunwatch.daemon.library.indexing import Request

    title, tags = clean_text(title or "") or None, clean_tags(tag) if tag else None
    like = Request(Path(), "", title, tags, in_s, out_s, length_s)
    requests, problems = adding.requests_for(paths, id, like, complain)
    for problem in problems:
        complain(problem)
    if requests:
        with opened_store(flags) as store, open_cluster(scheduler) as cluster:
            for result in adding.add(store, requests, partial(progress_bar, json=False), cluster):
                if isinstance(result, UserError):
                    problems.append(str(result))
                    complain(result)
                else:
                    outcome, new = result
                    print_added(outcome, new, {"outcome": outcome, **asdict(new)} if json else None)
            look_back_for_new(store)
    if problems:
        sys.exit(1)


def print_added(outcome: str, new: "ReferenceRecord", json_row: object) -> None:
    if json_row:
        print_rows([json_row], {}, json=True, empty="")
    else:
        line = f"{outcome} {new.id}: version {new.version}, {new.duration_s:.2f} s"
        print(line, *new.notes or (), sep="\n  ", flush=True)


@click.command("list")
@click.option(
    "--all",
    "every",
    is_flag=True,
    help="Include replaced versions, and those whose files are gone.",
)
@json_option
@store_options
def list_references(every: bool, json: bool, **flags: Any) -> None:
    """List the references in the library."""
    from rerunwatch.daemon.store.references import References

    with opened_store(flags) as store:
        versions = References(store).every_version()
    shown = [each for each in versions if every or not (each.replaced or each.absent)]
    print_rows(
        shown,
        {
            "Id": lambda r: r.id,
            ">Version": lambda r: r.version,
            ">Length": lambda r: position(r.duration_s),
            ">Shots": lambda r: r.shots,
            "Added": lambda r: local(r.added)[:16],
            **({"State": _state} if every else {}),
            "Title": lambda r: r.title,
            "Tags": lambda r: ", ".join(r.tags),
        },
        json=json,
        empty="The library is empty. Add videos with `rerunwatch add PATH`.",
    )
    if not json and (hidden := len(versions) - len(shown)):
        print(f"Replaced or absent, and shown by --all: {hidden}", file=sys.stderr)


def _state(reference: "ReferenceRecord") -> str:
    if reference.replaced:
        return f"replaced {local(reference.replaced)[:16]}"
    return f"absent since {local(reference.absent)[:16]}" if reference.absent else "current"


@click.command()
@click.argument("ids", nargs=-1, metavar="ID...")
@click.option("--title", help="The new title; '' goes back to the id.")
@click.option("--tag", multiple=True, help="Add this tag. May be repeated.")
@click.option("--untag", multiple=True, metavar="TAG", help="Take this tag off. May be repeated.")
@click.option(
    "--from",
    "sheet",
    type=PATH,
    metavar="FILE",
    help="Take titles and tags from a workbook or a CSV file.",
)
@store_options
def edit(
    ids: Sequence[str],
    title: str | None,
    tag: Sequence[str],
    untag: Sequence[str],
    sheet: Path | None,
    **flags: Any,
) -> None:
    """Change the titles and tags of references.

    The change also applies to their past airings.
    """
    from rerunwatch.daemon.library import describing, editing
    from rerunwatch.daemon.sheets.tables import read_file

    is_typed = title is not None or tag or untag
    if (ids or is_typed) if sheet else not (ids and is_typed):
        raise UserError("say what to change: ids with --title, --tag or --untag; or --from alone")
    with opened_store(flags) as store:
        if sheet:
            edited, problems = describing.describe_from_sheet(store, read_file(sheet), str(sheet))
        else:
            edited, problems = editing.edit(store, ids, title, tag, untag), []
    for new in edited:
        print(f"{new.id}: {new.title} [{', '.join(new.tags)}]")
    for problem in problems:
        complain(problem)
    if problems:
        sys.exit(1)
    if not edited:
        print("The library already says what the sheet says.", file=sys.stderr)


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--replaced", is_flag=True, help="Remove only the versions that were replaced.")
@click.option("--version", type=int, metavar="N", help="Remove only this replaced version.")
@store_options
def remove(ids: Sequence[str], replaced: bool, version: int | None, **flags: Any) -> None:
    """Remove references, or their replaced versions.

    Their airings stay in the log.
    """
    from rerunwatch.daemon.library import editing

    with opened_store(flags) as store:
        if replaced or version is not None:
            removed = editing.remove_replaced(store, ids, version)
            gone = [f"{each.id}: version {each.version}" for each in removed]
        else:
            gone = editing.remove(store, ids)
    for each in gone:
        print("removed", each)
    if not gone:
        print("There is no replaced version to remove.", file=sys.stderr)
