"""What a daemon checks and claims before it watches anything."""

import contextlib
import logging
import resource
import socket
from collections.abc import Sequence
from pathlib import Path

import redis

from rerunwatch.daemon.config.feed_list import (
    MAX_FEEDS,
    STANDARD_INPUT,
    FeedSettings,
    resolve_feeds,
)
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.text import clean_name, is_url

log = logging.getLogger(__name__)

_MAX_UNNAMED_DAEMONS = 8
_OPEN_FILES = 8 * MAX_FEEDS


def checked_feeds(
    settings: Settings, running: Sequence[FeedSettings], folder: Path | None = None
) -> list[FeedSettings]:
    """What is in use already may be away for a while; what is new has to exist."""
    feeds = resolve_feeds(settings.feeds, settings.channels)
    if not feeds:
        raise UserError("no feed to watch: give one as [NAME=]URL, or in the settings file")
    if (local := sum(not is_url(feed.url) for feed in feeds)) > settings.max_feeds:
        raise UserError(f"{local} files and pipes given, but max_feeds is {settings.max_feeds}")
    for feed in set(feeds) - set(running):
        if not is_url(feed.url) and feed.url != STANDARD_INPUT and not Path(feed.url).exists():
            raise UserError(f"{feed.url}: No such file or directory")
    if settings.references not in (None, folder) and not Path(settings.references or "").is_dir():
        raise UserError(f"{settings.references}: is not a folder")
    return feeds


def warn_if_unsafe(store: Store) -> None:
    with contextlib.suppress(redis.ResponseError):  # its access list may forbid asking
        info = store.redis.info()
        if not info.get("aof_enabled"):
            log.warning("%s has `appendonly no`: a crash loses its latest records", store.place)
        if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys"):
            log.warning("%s evicts keys when full: set `maxmemory-policy noeviction`", store.place)


def allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def claim_name(store: Store, given: str | None) -> tuple[str, Journal]:
    host = socket.gethostname()
    unnamed = [host, *(f"{host}-{number}" for number in range(2, _MAX_UNNAMED_DAEMONS + 1))]
    for name in [clean_name(given, "the daemon's name")] if given else unnamed:
        journal = Journal(store, name)
        if journal.claim():
            return name, journal
    raise UserError(f"a daemon called {name!r} is running already: give this one another --name")
