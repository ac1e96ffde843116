"""The commands that work on live sources."""

import sys
from typing import Any

import click

from rerunwatch.daemon.cli.options import importing, json_option, store_options
from rerunwatch.daemon.cli.output import print_rows
from rerunwatch.daemon.config.logs import start_logging
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import public_url


@click.command()
def demo() -> None:
    """Air made-up spots and show their alerts."""
    with importing():
        from rerunwatch.daemon.app.demo import run_demo

    run_demo()


@click.command()
@click.argument("feeds", nargs=-1, metavar="[NAME=]URL...")
@click.option("--references", metavar="DIR", help="Keep the videos of this folder in the library.")
@click.option("--channels", metavar="FILE|URL", help="Watch every channel of an M3U list.")
@click.option("--schedule", metavar="FILE", help="Publish the verdicts of these bookings.")
@click.option(
    "--alias", "aliases", multiple=True, metavar="NAME=FEED", help="A feed's name in the schedule."
)
@store_options
@click.option("--mqtt-url", metavar="URL", help="Use this MQTT broker in place of a private one.")
@click.option("--http", metavar="HOST:PORT", help="Where to serve the status page and metrics.")
@click.option("--name", metavar="NAME", help="This daemon's name, if not the host's.")
@click.option(
    "--history/--no-history", default=None, help="Remember the feeds and report reruns (default)."
)
@click.option("--log-level", metavar="LEVEL", help="debug, info, warning or error.")
def watch(feeds: tuple[str, ...], **flags: Any) -> None:
    """Watch feeds, and log and publish what airs.

    A URL is a stream, a file, an M3U list, or - for standard input. Add #service=NUMBER or
    #service=NAME to choose from a multiplex.
    """
    with importing():
        from rerunwatch.daemon.app import daemon
        from rerunwatch.daemon.config.settings import load_settings

    start_logging(stamped=True)
    if not daemon.watch(lambda: load_settings(feeds=list(feeds) or None, **flags)):
        sys.exit(1)


@click.command()
@click.argument("url")
@click.option(
    "--timeout",
    type=click.FloatRange(1, 3600),
    default=10,
    metavar="S",
    help="For how many seconds the source may be silent.",
)
@json_option
def probe(url: str, timeout: float, json: bool) -> None:
    """List the services of a source, and say which can be watched."""
    from dataclasses import asdict

    from rerunwatch.core.errors import MediaError
    from rerunwatch.core.sources.probe import probe as find_services

    try:
        services = find_services(url, timeout_s=timeout, sound=True)
    except MediaError as error:
        raise UserError(f"{public_url(url)}: {error}") from None
    print_rows(
        [{**asdict(service), "watchable": service.watchable} for service in services],
        {
            ">Service": lambda s: s["number"] or "",
            "Name": lambda s: s["name"],
            ">PID": lambda s: s["pid"] or "",
            "Codec": lambda s: s["codec"] or "",
            "Size": lambda s: f"{s['width']}x{s['height']}" if s["width"] else "radio" * s["radio"],
            "Can be watched": lambda s: "yes" if s["watchable"] else f"no: it {s['problem']}",
        },
        json=json,
        empty="",
    )
    if not any(service.watchable for service in services):
        raise UserError(f"{public_url(url)}: has no service that can be watched")
