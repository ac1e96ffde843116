"""The command that writes evidence."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli.options import PATH, importing, opened_settings, store_options
from rerunwatch.daemon.cli.output import complain
from rerunwatch.daemon.errors import UserError

if TYPE_CHECKING:
    from rerunwatch.daemon.config.settings import Settings
    from rerunwatch.daemon.evidence.cases import EvidenceCase
    from rerunwatch.daemon.reports.findings import Finding
    from rerunwatch.daemon.store.connection import Store


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option(
    "--out", type=PATH, default=".", metavar="DIR", help="Where to write. The default is here."
)
@click.option("--timezone", metavar="ZONE", help="The time zone, such as Europe/Paris.")
@store_options
def evidence(ids: Sequence[str], out: Path, **flags: Any) -> None:
    """Write a PDF that can be sent to a broadcaster.

    Each ID is an airing's, or a published booking's. Where video was kept, an MP4 is written too.
    For the bookings of a schedule's file, use `rerunwatch reconcile --evidence`.
    """
    with importing():
        from rerunwatch.daemon.evidence.cases import find_case

    with opened_settings(flags) as (store, settings):
        if not _save_cases(store, settings, [find_case(store, id) for id in ids], out, err=False):
            raise SystemExit(1)


def save_bookings(
    store: "Store", settings: "Settings", findings: Iterable["Finding"], folder: Path
) -> bool:
    """The paths go to standard error, as standard output has the report."""
    from rerunwatch.daemon.evidence.cases import EvidenceCase

    cases = [EvidenceCase.of(each) for each in findings if each.booked]
    return _save_cases(store, settings, cases, folder, err=True)


def _save_cases(
    store: "Store",
    settings: "Settings",
    cases: Iterable["EvidenceCase"],
    folder: Path,
    *,
    err: bool,
) -> bool:
    """Prints each file's path. Returns whether all could be made."""
    from rerunwatch.daemon.evidence.files import save

    well = True
    for case in {case.name: case for case in cases}.values():
        try:
            for path in save(store, settings, case, folder):
                click.echo(path, err=err)
        except UserError as error:
            complain(error)
            well = False
    return well
