"""The command line. Each command imports what it needs itself, so that all start quickly."""

import os
import signal
import sys
from typing import Annotated

import typer

from rerunwatch.daemon.cli import library, live, recordings, reports
from rerunwatch.daemon.cli.output import complain
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.logs import start_logging

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(live.demo)
app.command()(live.watch)
app.command()(live.probe)
app.command()(library.add)
app.command("list")(library.list_references)
app.command()(library.remove)
app.command()(recordings.scan)
app.command()(recordings.search)
app.command()(recordings.shots)
app.command()(reports.airings)
app.command()(reports.blind_spells)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("rerunwatch", version("rerunwatch"))
        raise typer.Exit


@app.callback()
def _rerunwatch(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Watches live MPEG feeds and says, to the frame, when a known video airs."""


def main() -> None:
    # The matrices are small: more threads would only spin. numpy reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    start_logging()
    try:
        app()
    except UserError as error:
        complain(error)
        sys.exit(1)
    except OSError as error:  # such as a full disk under standard output
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
