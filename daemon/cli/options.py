"""What several commands share: their options, and reaching the store."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerunwatch.daemon.cli import plain_interrupt
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import is_url, public_url
from rerunwatch.daemon.times.moments import Days, use_zone

if TYPE_CHECKING:
    from rerunwatch.daemon.config.settings import Settings
    from rerunwatch.daemon.store.connection import Store

Command = Callable[..., None]


class _LocalPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and is_url(value):
            raise UserError(f"{public_url(value)}: is a URL, where a file is expected")
        return super().convert(value, param, ctx)


PATH = _LocalPath(path_type=Path, readable=False)

json_option = click.option("--json", is_flag=True, help="Print one JSON object on each line.")
cluster_option = click.option(
    "--cluster", "scheduler", metavar="ADDRESS", help="Read the files on this Dask cluster."
)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


# A command takes these as `**flags`, and hands them to `opened_store` or `load_settings`.
store_options = _together(
    click.option("--config", type=PATH, metavar="FILE", help="A TOML settings file."),
    click.option("--data-dir", metavar="DIR", help="Where the private servers keep their data."),
    click.option("--redis-url", metavar="URL", help="Use this Redis in place of a private one."),
)
calendar_options = _together(
    click.option("--timezone", metavar="ZONE", help="The time zone, such as Europe/Paris."),
    click.option("--day-start", metavar="HH:MM", help="When the broadcast day starts."),
)
time_options = _together(
    click.option(
        "--since", metavar="TIME", help="From this time, such as 2027-01-02 18:00, 2h or yesterday."
    ),
    click.option("--until", metavar="TIME", help="Up to this time."),
)
period_options = _together(
    click.option("--feed", metavar="NAME", help="Only this feed."), time_options
)
format_options = _together(
    json_option,
    click.option("--csv", is_flag=True, help="Print CSV for a spreadsheet."),
    click.option(
        "--decimal-comma", is_flag=True, help="Print CSV with semicolons and decimal commas."
    ),
    click.option("--xlsx", type=PATH, metavar="FILE", help="Write an Excel workbook."),
)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Modules are never garbage, and searching them for it takes a sixth of a command's start."""
    gc.disable()
    try:
        with plain_interrupt():
            yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def opened_settings(flags: dict[str, Any]) -> Iterator[tuple["Store", "Settings"]]:
    """From here on, local time is the settings' zone: read the times that users typed inside."""
    with importing():
        from rerunwatch.daemon.config.settings import load_settings
        from rerunwatch.daemon.store.connection import open_store

    settings = load_settings(**flags)
    if settings.timezone:
        use_zone(settings.timezone)
    with open_store(settings) as store:
        yield store, settings


@contextlib.contextmanager
def opened_log(flags: dict[str, Any]) -> Iterator[tuple["Store", Days]]:
    with opened_settings(flags) as (store, settings):
        yield store, Days.starting(settings.day_start)


@contextlib.contextmanager
def opened_store(flags: dict[str, Any]) -> Iterator["Store"]:
    with opened_log(flags) as (store, _):
        yield store
