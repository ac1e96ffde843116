"""Which feeds to watch: from arguments, settings and M3U channel lists."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import msgspec

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.names import clean_name, clean_text, host_of, is_url, short_hash

MAX_FEEDS = 500
MAX_TEXT_BYTES = 16 << 20
STANDARD_INPUT = "-"
_SERVICE_MARK = "#service="
# The title follows the first comma outside the quoted attributes.
_ENTRY = re.compile(r'#EXTINF\s*:(?:[^,"]|"[^"]*")*+,(.*)', re.IGNORECASE)
_PROGRAM = re.compile(r"#EXTVLCOPT\s*:\s*program\s*=\s*(\d+)", re.IGNORECASE)


class FeedSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    name: str = ""
    service: int | str | None = None
    history: bool | None = None  # None leaves it to the setting of that name
    clips: bool | None = None  # likewise

    @property
    def fingerprint(self) -> str:
        """Tells sources apart, and is too short to give a password away."""
        return short_hash(self.url, self.service, length=6)

    @property
    def source(self) -> tuple[str, str]:
        """Equal for the services of one multiplex, which is read once."""
        return self.url, self.name if self.service is None else ""


def is_file(url: str) -> bool:
    return not is_url(url) and Path(url).is_file()


def read_text(path: Path) -> str:
    """A settings file, channel list or secret, with or without a BOM and CRLF."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_TEXT_BYTES:
        raise UserError(f"{path}: is larger than {MAX_TEXT_BYTES >> 20} MB")
    return text


def parse_feed(argument: str) -> FeedSettings:
    """`[NAME=]URL[#service=NUMBER or NAME]`."""
    text, _, service = argument.strip().partition(_SERVICE_MARK)
    name, equals, url = text.partition("=")
    if not equals or is_url(name) or (not is_url(url.strip()) and Path(text).exists()):
        name, url = "", text
    url = STANDARD_INPUT if url.strip() in ("pipe:", "pipe:0", "/dev/stdin") else url
    return FeedSettings(url.strip(), name, unquote(service) or None)


def relative_to(folder: Path, feed: FeedSettings) -> FeedSettings:
    """A file that a settings file or channel list names is looked for beside it."""
    if feed.url.lower().startswith("file://"):
        return msgspec.structs.replace(feed, url=unquote(feed.url[len("file://") :]))
    if is_url(feed.url) or feed.url in ("", STANDARD_INPUT):
        return feed
    return msgspec.structs.replace(feed, url=str(folder / Path(feed.url).expanduser()))


def resolve_feeds(feeds: Iterable[FeedSettings], channels: Path | None) -> list[FeedSettings]:
    """Every feed under its final name, with channel lists spread out."""
    resolved = read_channels(channels) if channels else []
    for feed in feeds:
        if _is_channel_list(feed.url):
            resolved += read_channels(Path(feed.url))
        else:
            resolved.append(_named(feed))
    if len(resolved) > MAX_FEEDS:
        raise UserError(f"{len(resolved)} feeds given: one daemon watches at most {MAX_FEEDS}")
    for name, count in Counter(feed.name for feed in resolved).items():
        if count > 1:
            raise UserError(f"{count} feeds are called {name!r}: name each one, as NAME=URL")
    if len({feed.source for feed in resolved if feed.url == STANDARD_INPUT}) > 1:
        raise UserError("standard input can carry one feed, or several services of one multiplex")
    for (_, service), count in Counter((feed.source, feed.service) for feed in resolved).items():
        if count > 1:
            raise UserError(f"{count} feeds are the service {service!r} of one source")
    return resolved


def read_channels(path: Path) -> list[FeedSettings]:
    feeds: list[FeedSettings] = []
    name, program = "", None
    for line in map(str.strip, read_text(path).split("\n")):
        if line.startswith("#EXT-X-"):
            raise UserError(f"{path}: is an HLS playlist, not a list of channels")
        if entry := _ENTRY.match(line):
            name = entry[1]
        elif option := _PROGRAM.match(line):
            program = option[1]
        elif line and not line.startswith("#"):
            url, _, service = line.partition(_SERVICE_MARK)
            feed = FeedSettings(url, name, unquote(service) or program)
            feeds.append(_named(relative_to(path.parent, feed)))
            name, program = "", None
    if not feeds:
        raise UserError(f"{path}: lists no channel")
    # Providers list one title several times. A number would shift when the list is edited.
    feeds = list(dict.fromkeys(feeds))
    counts = Counter(feed.name for feed in feeds)
    return [
        msgspec.structs.replace(f, name=f"{f.name}-{f.fingerprint}") if counts[f.name] > 1 else f
        for f in feeds
    ]


def _is_channel_list(url: str) -> bool:
    if is_url(url) or Path(url).suffix.lower() not in (".m3u", ".m3u8"):
        return False
    return "#EXT-X-" not in read_text(Path(url))


def _named(feed: FeedSettings) -> FeedSettings:
    if not feed.url:
        raise UserError(f"the feed {feed.name!r} has no URL")
    service = None if feed.service is None else clean_text(str(feed.service)) or None
    name = feed.name.strip() or "-".join(filter(None, (default_name(feed.url), service)))
    return msgspec.structs.replace(feed, name=clean_name(name, "a feed's name"), service=service)


def default_name(url: str) -> str:
    if url == STANDARD_INPUT:
        return "stdin"
    if not is_url(url):
        return Path(url).stem
    host = host_of(url).replace(":", "-") or "feed"
    if url.lower().startswith(("udp:", "rtp:")):
        return host
    # The path tells one server's channels apart, but may hold a password.
    return f"{host}-{short_hash(url, length=6)}"
