"""Which feeds to watch: from arguments, settings and M3U channel lists."""

import functools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import unquote, urljoin

import msgspec

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources import addresses
from rerunwatch.core.sources.http.playlists import is_hls
from rerunwatch.daemon.config import m3u
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_name, clean_text, host_of, is_url, public_url, short_hash

MAX_FEEDS, MAX_LISTED = 500, 10_000  # for one daemon, and in a list that several share
MAX_TEXT_BYTES = 16 << 20
STANDARD_INPUT = "-"
_SERVICE_MARK = "#service="
_MAX_ENTRIES = 3 * MAX_LISTED  # of a list, with its repeats and those that cannot be read
_LIST_TIMEOUT_S = 30  # panels are slow to write a list; all of it must come in twice this
_LOGIN = re.compile(r"\w+(://[^/?#|]*@)")
# A login, a query, a damaged scheme, or a host followed by a port or a path.
_ADDRESS = re.compile(r"[@|]|[?&]\w+=|:/|^[\w.-]+:\d+(/|$)|^[\w-]+(\.[\w-]+)+/")
# Parameters that grant access for a while, and do not say which channel is meant.
_TICKET = re.compile(
    r"\w*(ticket|token|sign|signature|session|sessionid)|auth|sig|md5|hash|exp|expires|hdnts",
    re.IGNORECASE,
)


class FeedSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    name: str = ""
    service: int | str | None = None
    history: bool | None = None  # None leaves it to the setting of that name
    clips: bool | None = None  # likewise

    @property
    def without_tickets(self) -> "FeedSettings":
        """What stays the same each time that a list is read."""
        if addresses.scheme_of(self.url) not in addresses.WEB:
            return self
        url = addresses.without_headers(self.url)
        path, _, query = url.partition("?")
        kept = "&".join(f for f in query.split("&") if not _TICKET.fullmatch(f.partition("=")[0]))
        bare = url if kept == query else f"{path}?{kept}".rstrip("?")
        return msgspec.structs.replace(self, url=bare + self.url[len(url) :])

    @property
    def fingerprint(self) -> str:
        """Tells sources apart, and is too short to give a password away."""
        url = addresses.without_headers(self.without_tickets.url)
        return short_hash(url, self.service, length=6)

    @property
    def source(self) -> tuple[str, str]:
        """Equal for the services of one multiplex, which is read once."""
        return (self.without_tickets.url, self.name) if self.service is None else (self.url, "")


def is_file(url: str) -> bool:
    return not is_url(url) and Path(url).is_file()


def read_text(path: Path) -> str:
    """A settings file, channel list or secret, with or without a BOM and CRLF."""
    shown = public_url(str(path))  # a URL may have been given for it
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise UserError(f"{shown}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{shown}: is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_TEXT_BYTES:
        raise UserError(f"{shown}: is larger than {MAX_TEXT_BYTES >> 20} MB")
    return text


def parse_feed(argument: str) -> FeedSettings:
    """`[NAME=]URL[#service=NUMBER or NAME]`."""
    text, _, service = argument.strip().partition(_SERVICE_MARK)
    name, equals, url = text.partition("=")
    is_whole = re.search(r"[@?|]", name) or os.path.exists(text)  # noqa: PTH110
    if not equals or is_url(name) or (is_whole and not is_url(url.strip())):
        name, url = "", text
    url = STANDARD_INPUT if url.strip() in ("pipe:", "pipe:0", "/dev/stdin") else url
    return FeedSettings(url.strip(), name, unquote(service) or None)


def located(folder: Path, place: str, what: str) -> str:
    """A file that a settings file or channel list names is looked for beside it."""
    if place.lower().startswith("file://"):
        return unquote(place[len("file://") :])
    if is_url(place) or place in ("", STANDARD_INPUT):
        return place
    path = str(folder / os.path.expanduser(place))  # noqa: PTH111 (it never raises)
    if _ADDRESS.search(place) and not os.path.exists(path):  # noqa: PTH110 (likewise)
        # It is not quoted, since it may hold a password.
        raise UserError(f"{what} is neither a file nor a URL: it may lack a scheme such as http://")
    return path


def relative_to(folder: Path, feed: FeedSettings) -> FeedSettings:
    return msgspec.structs.replace(feed, url=located(folder, feed.url, "a feed"))


def add_headers(url: str, headers: Mapping[str, str]) -> str:
    if addresses.scheme_of(url) not in addresses.WEB:
        raise UserError("only a feed that comes over HTTP can have headers")
    try:
        return addresses.with_headers(url, headers)
    except MediaError as error:
        raise UserError(f"{_public(url)}: {error}") from None


def may_be_remote_list(feed: FeedSettings) -> bool:
    path = re.split(r"[?#|]", feed.url, maxsplit=1)[0]
    is_web = addresses.scheme_of(path) in addresses.WEB
    return is_web and path.lower().endswith(".m3u") and not feed.name and feed.service is None


def resolve_feeds(feeds: Iterable[FeedSettings], channels: str | Path | None) -> list[FeedSettings]:
    """Every feed under its final name, with channel lists spread out. It may wait for a server."""
    resolved = []
    if channels:
        text, base = _read_list(str(channels))
        if is_hls(text):
            raise UserError(f"{_public(str(channels))}: is an HLS playlist, not a list of channels")
        resolved += _channels(str(channels), text, base)
    for feed in feeds:
        is_local_list = not is_url(feed.url) and feed.url.lower().endswith((".m3u", ".m3u8"))
        if is_local_list or may_be_remote_list(feed):
            text, base = _read_list(feed.url)
            if not is_hls(text):
                resolved += _channels(feed.url, text, base)
                continue
        resolved.append(_named(_checked(feed)))
    if len(resolved) > MAX_LISTED:
        raise UserError(f"{len(resolved)} feeds given: a list may have at most {MAX_LISTED}")
    for name, count in Counter(feed.name for feed in resolved).items():
        if count > 1:
            raise UserError(f"{count} feeds are called {name!r}: name each one, as NAME=URL")
    if len({feed.source for feed in resolved if feed.url == STANDARD_INPUT}) > 1:
        raise UserError("standard input can carry one feed, or several services of one multiplex")
    for (_, service), count in Counter((feed.source, feed.service) for feed in resolved).items():
        if count > 1:
            raise UserError(f"{count} feeds are the service {service!r} of one source")
    return resolved


def _read_list(place: str) -> tuple[str, str]:
    """A channel list's text, and the place that its entries are relative to."""
    if not is_url(place):
        return read_text(Path(place)), place
    from rerunwatch.core.sources.http.client import Web  # loaded late, to keep other commands quick

    try:
        if addresses.scheme_of(place) not in addresses.WEB:
            raise MediaError("is neither a file nor an http or https address")
        addresses.check_address(place)
        with closing(Web(place, _LIST_TIMEOUT_S)) as web:
            data, base = web.fetch(web.url, MAX_TEXT_BYTES)
        text = data.decode("utf-8-sig", "replace")  # its reader cannot mend a provider's list
        if not re.match(r"\s*(#|\w+://)", text):  # such as a page that asks for a login
            raise MediaError("is not an M3U list")
    except MediaError as error:
        raise UserError(f"the channel list {_public(place)}: {error}") from None
    return text, base


def _channels(place: str, text: str, base: str) -> list[FeedSettings]:
    feeds: dict[FeedSettings, None] = {}
    for count, entry in enumerate(m3u.entries(text)):
        if len(feeds) > MAX_LISTED or count > _MAX_ENTRIES:
            raise UserError(
                f"{_public(place)}: lists too many channels: it may have at most {MAX_LISTED}"
            )
        try:
            feed = _channel(entry, place, base)
        except UserError as error:
            if not is_url(place):
                raise UserError(f"{_public(place)}, line {entry.line}: {error}") from None
            _warn_once(f"the channel list {_public(place)} has a channel that is left out: {error}")
        else:
            feeds[feed] = None
    if not feeds:
        raise UserError(f"{_public(place)}: lists no channel")
    # Providers list one title several times. A number would shift when the list is edited.
    listed = list(feeds)
    for mark in (lambda f: f.fingerprint, lambda f: short_hash(f.url, length=6)):
        counts = Counter(feed.name for feed in listed)
        listed = [
            msgspec.structs.replace(f, name=f"{f.name}-{mark(f)}") if counts[f.name] > 1 else f
            for f in listed
        ]
    return [_with_secrets(feed, place) for feed in listed]


def _channel(entry: m3u.Channel, place: str, base: str) -> FeedSettings:
    url, _, service = entry.url.partition(_SERVICE_MARK)
    if not is_url(place):
        url = located(Path(place).parent, url, "a channel")
    elif not is_url(url):
        with suppress(ValueError):
            url = urljoin(base, url)
    if is_url(place) and addresses.scheme_of(url) in ("", "file"):
        raise UserError("a list from a server cannot name a local file")
    if addresses.scheme_of(url) in addresses.WEB:
        url = add_headers(url, entry.headers)
    else:
        url = addresses.without_headers(url)
    feed = _checked(FeedSettings(url, entry.title, unquote(service) or entry.program))
    return msgspec.structs.replace(_named(feed.without_tickets), url=feed.url)


def _with_secrets(feed: FeedSettings, place: str) -> FeedSettings:
    """A channel on its list's own server needs the list's password once its ticket has expired."""
    is_web = is_url(place) and addresses.scheme_of(feed.url) in addresses.WEB
    if not (is_web and addresses.is_own_server(place, feed.url)):
        return feed
    url = add_headers(feed.url, addresses.headers_of(place))
    if (login := _LOGIN.match(place)) and not _LOGIN.match(url):
        url = url.replace("://", login[1], 1)
    return msgspec.structs.replace(feed, url=url)


@functools.lru_cache(_MAX_ENTRIES)
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


def _public(url: str) -> str:
    return public_url(addresses.without_headers(url))


def _checked(feed: FeedSettings) -> FeedSettings:
    try:
        addresses.check_address(feed.url)
    except MediaError as error:
        label = f"{clean_text(feed.name)} ({_public(feed.url)})" if feed.name else _public(feed.url)
        raise UserError(f"{label}: {error}") from None
    if is_url(feed.url) and addresses.without_headers(feed.url) != feed.url:
        return msgspec.structs.replace(feed, url=add_headers(feed.url, {}))  # with no spaces
    return feed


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
    url = addresses.without_headers(url)
    host = host_of(url).replace(":", "-") or "feed"
    if url.lower().startswith(("udp:", "rtp:")):
        return host
    # The path tells one server's channels apart, but may hold a password.
    return f"{host}-{short_hash(url, length=6)}"
