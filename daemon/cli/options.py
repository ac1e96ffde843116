"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML settings file.")]
DataDir = Annotated[
    Path | None, Option(metavar="DIR", help="Where the private Redis and Mosquitto keep data.")
]
RedisUrl = Annotated[str | None, Option(metavar="URL", help="A Redis of your own.")]
Service = Annotated[
    str | None, Option(metavar="NUMBER|NAME", help="Which service of a multiplex to read.")
]
OnlyFeed = Annotated[str | None, Option(metavar="NAME", help="Only this feed.")]
Since = Annotated[
    str | None, Option(metavar="TIME", help="From this time: 2027-01-02 18:00, 2h, yesterday.")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time.")]
