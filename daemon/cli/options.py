"""What several commands share: their options, and reaching the store."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rerunwatch.daemon.store.connection import Store

Command = Callable[..., None]
PATH = click.Path(path_type=Path, readable=False)

json_option = click.option("--json", is_flag=True, help="Print one JSON object a line.")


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
    click.option("--redis-url", metavar="URL", help="A Redis of your own."),
)
period_options = _together(
    click.option("--feed", metavar="NAME", help="Only this feed."),
    click.option("--since", metavar="TIME", help="From then: 2027-01-02 18:00, 2h, yesterday."),
    click.option("--until", metavar="TIME", help="Up to then."),
)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Modules are never garbage, and searching them for it takes a third of a command's start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def opened_store(flags: dict[str, Any]) -> contextlib.AbstractContextManager["Store"]:
    with importing():
        from rerunwatch.daemon.settings import load_settings
        from rerunwatch.daemon.store.connection import open_store

    return open_store(load_settings(**flags))
