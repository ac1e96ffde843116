"""All the commands. Each imports what it needs itself, so that all start quickly."""

import io
import os
import signal
import sys

import click

from rerunwatch.daemon.cli import (
    backups,
    bookings,
    breaks,
    corrections,
    evidence,
    history,
    library,
    live,
    recordings,
    reports,
)
from rerunwatch.daemon.cli.output import complain
from rerunwatch.daemon.config.logs import log_crash, start_logging
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import redact

_TASKS: dict[str, list[click.Command]] = {
    "Watch live feeds": [live.demo, live.watch, live.probe],
    "Keep a library": [library.add, library.list_references, library.edit, library.remove],
    "Examine files": [recordings.scan, recordings.search, recordings.shots],
    "Report what aired": [reports.airings, breaks.breaks, bookings.reconcile, reports.blind_spells],
    "Settle a dispute": [corrections.review, evidence.evidence],
    "Find reruns": [history.reruns, history.repeats, history.name_item, history.ignore_items],
    "Back up and prune": [backups.export, backups.import_backup, backups.prune],
}


class _ByTask(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, commands in _TASKS.items():
            with formatter.section(task):
                # On a narrow terminal a summary is wrapped, where click would cut it off.
                formatter.write_dl(
                    [(f"{c.name:{width}}", c.get_short_help_str(sys.maxsize)) for c in commands]
                )


@click.group(
    cls=_ByTask,
    commands=[command for commands in _TASKS.values() for command in commands],
    epilog="Run `rerunwatch COMMAND --help` for a command's options.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rerunwatch", message="%(prog)s %(version)s")
def rerunwatch() -> None:
    """Watches live MPEG feeds and says, to the frame, when a known video airs."""


def run() -> None:
    # The matrices are small: more threads would only spin. numpy reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a title may not fit the locale
    start_logging()
    sys.excepthook = log_crash
    try:
        sys.exit(rerunwatch(prog_name="rerunwatch", standalone_mode=False))
    except click.ClickException as error:  # it quotes what was typed
        error.show(usage := io.StringIO())
        print(redact(usage.getvalue()), end="", file=sys.stderr)
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit("Aborted!")
    except UserError as error:
        complain(error)
        sys.exit(1)
    except OSError as error:  # such as a full disk under standard output
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
