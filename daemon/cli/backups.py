"""The commands that move, back up and shorten what is stored."""

import gc
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from rerunwatch.daemon.cli.options import (
    PATH,
    calendar_options,
    opened_log,
    opened_store,
    store_options,
)
from rerunwatch.daemon.cli.output import local
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import now, parse_time

_library_option = click.option("--library", is_flag=True, help="Take only the references.")


def _listed(counts: Mapping[str, int], otherwise: str) -> str:
    return ", ".join(f"{noun}: {count}" for noun, count in counts.items() if count) or otherwise


@click.command()
@click.argument("file", type=PATH)
@_library_option
@store_options
def export(file: Path, library: bool, **flags: Any) -> None:
    """Back up the library and the log to one file."""
    from rerunwatch.daemon.backup import transfer
    from rerunwatch.daemon.store.history import HistoryStore

    with opened_store(flags) as store:
        counts = transfer.export(store, file, library_only=library)
        has_archive = not library and HistoryStore(store).is_archived()
    print(f"Exported {_listed(counts, 'an empty store')}")
    if has_archive:
        print("This leaves out the archive and its reruns, so copy that too.", file=sys.stderr)


@click.command("import")
@click.argument("file", type=PATH)
@_library_option
@click.option("--replace", is_flag=True, help="Replace references that differ from the file's.")
@store_options
def import_backup(file: Path, library: bool, replace: bool, **flags: Any) -> None:
    """Restore a backup, or merge it with what is here.

    Only what is missing is added, so it is safe to import a file twice.
    """
    from rerunwatch.daemon.backup.transfer import Import

    gc.set_threshold(100_000)  # a batch of records is then gone before it is searched for garbage
    if file.exists() and not file.is_file():
        raise UserError(f"{file}: is not a regular file")
    with file.open("rb") as backup, opened_store(flags) as store:
        job = Import(store, library_only=library, replacing=replace)
        try:
            job.run(backup)
        except UserError as error:
            raise UserError(f"{file}: {error}") from None
    print(f"Imported {_listed(job.added, 'nothing new')}")
    if job.kept:
        kept = clean_text(", ".join(job.kept))
        print(f"These differ from the file's, and stay (see --replace): {kept}", file=sys.stderr)


@click.command()
@click.option(
    "--before",
    required=True,
    metavar="TIME",
    help="Delete what aired before this date or age, such as 400d.",
)
@click.option("--dry-run", is_flag=True, help="Count the airings, but delete nothing.")
@calendar_options
@store_options
def prune(before: str, dry_run: bool, **flags: Any) -> None:
    """Delete old airings for good."""
    from rerunwatch.daemon.store import retention
    from rerunwatch.daemon.store.airings import Airings

    with opened_log(flags) as (store, days):
        moment = parse_time(before, days)
        if moment > now():
            raise UserError(f"--before {before!r} is in the future")
        count = Airings(store).count_before(moment) if dry_run else retention.prune(store, moment)
    done = "Would delete" if dry_run else "Deleted"
    print(f"{done} the airings before {local(moment)[:-3]}: {count}")
