"""The commands that work on live sources."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rerunwatch.daemon.cli.options import Config, DataDir, Json, RedisUrl
from rerunwatch.daemon.cli.output import print_rows
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.logs import start_logging
from rerunwatch.daemon.names import public_url


def demo() -> None:
    """Air made-up spots on a local live stream, and show them being caught."""
    from rerunwatch.daemon.demo import run_demo

    run_demo()


def watch(
    feeds: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=]URL...",
            help="A stream, a file, an M3U list, or - for standard input. "
            "Add #service=NUMBER or #service=NAME to choose from a multiplex.",
        ),
    ] = None,
    references: Annotated[
        Path | None, Option(metavar="DIR", help="Keep this folder of videos indexed.")
    ] = None,
    channels: Annotated[
        Path | None, Option(metavar="FILE", help="Watch every channel of an M3U list.")
    ] = None,
    config: Config = None,
    data_dir: DataDir = None,
    redis_url: RedisUrl = None,
    mqtt_url: Annotated[
        str | None, Option(metavar="URL", help="An MQTT broker of your own.")
    ] = None,
    http: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where to serve metrics and health.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="This daemon's name, if not the host's.")
    ] = None,
    log_level: Annotated[
        str | None, Option(metavar="LEVEL", help="debug, info, warning or error.")
    ] = None,
) -> None:
    """Watch feeds; store and publish what airs."""
    from rerunwatch.daemon.settings import Settings, load_settings
    from rerunwatch.daemon.watch import daemon

    def load() -> Settings:
        return load_settings(
            config,
            feeds=feeds or None,
            references=references,
            channels=channels,
            data_dir=data_dir,
            redis_url=redis_url,
            mqtt_url=mqtt_url,
            http=http,
            name=name,
            log_level=log_level,
        )

    start_logging(stamped=True)
    if not daemon.watch(load):
        raise Exit(1)


def probe(
    url: Annotated[str, Argument(metavar="URL", help="A stream, a file, or - for standard input.")],
    timeout: Annotated[
        float, Option(min=1, max=3600, metavar="S", help="How long the source may be silent.")
    ] = 10,
    json: Json = False,
) -> None:
    """Show what a source carries, and whether it can be watched."""
    from dataclasses import asdict

    from rerunwatch.core.errors import MediaError
    from rerunwatch.core.probe import probe as find_services

    try:
        services = find_services(url, timeout_s=timeout)
    except MediaError as error:
        raise UserError(f"{public_url(url)}: {error}") from None
    print_rows(
        [{**asdict(service), "watchable": service.watchable} for service in services],
        {
            ">Service": lambda s: s["number"] or "",
            "Name": lambda s: s["name"],
            ">PID": lambda s: s["pid"] or "",
            "Codec": lambda s: s["codec"] or "",
            "Size": lambda s: f"{s['width']}x{s['height']}" if s["width"] else "",
            "Can be watched": lambda s: "yes" if s["watchable"] else f"no: it {s['problem']}",
        },
        json=json,
        empty="",
    )
    if not any(service.watchable for service in services):
        raise UserError(f"{public_url(url)}: has no service that can be watched")
