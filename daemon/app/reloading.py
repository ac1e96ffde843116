"""Reads the settings again on SIGHUP, and a server's channel list at times."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

import msgspec

from rerunwatch.daemon.app.startup import checked_feeds
from rerunwatch.daemon.config.feed_list import FeedSettings, resolve_feeds
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.feeds.running import RunningFeeds

log = logging.getLogger(__name__)

_RELOADED = {
    *("feeds", "channels", "channels_refresh_s", "references", "replaced_days", "log_level"),
    *("schedule", "schedule_columns", "schedule_dates", "schedule_feed", "schedule_sheet"),
    *("schedule_tolerance", "schedule_reach", "aliases", "dayparts"),
    *("timeout_s", "max_lag_s", "black_s", "frozen_s", "silent_s"),
    *("history_days", "history_mb", "archive_days", "archive_pictures_mb", "min_rerun_s"),
    *("airings_days", "proof", "proof_days", "proof_mb", "clips", "clips_days", "clips_mb"),
}
_TICKET_CHECK_S = 1.0
Result = TypeVar("Result")


class Reloader:
    def __init__(
        self,
        load: Callable[[], Settings],
        settings: Settings,
        feeds: list[FeedSettings],
        running: RunningFeeds,
        on_change: Callable[[], Awaitable[None]],
    ) -> None:
        self.feeds = self._listed = feeds  # those in use may have older tickets than those listed
        self.asked = asyncio.Event()
        self.settings = settings
        self._load, self._running, self._on_change = load, running, on_change
        self._list_problem = ""

    async def run(self) -> None:
        while True:
            settings = self.settings
            refresh_s = settings.channels_refresh_s if settings.has_remote_list else None
            try:
                await asyncio.wait_for(self.asked.wait(), refresh_s)
            except TimeoutError:
                await self._read_list()
            else:
                self.asked.clear()
                await self._reload()

    async def follow_list(self) -> None:
        """Take up what was listed last, and a feed's new ticket as soon as it is down."""
        while True:
            await asyncio.sleep(_TICKET_CHECK_S)
            if self.feeds != self._listed and self.feeds != (wanted := self._wanted()):
                self.feeds = wanted
                await self._on_change()

    def _wanted(self) -> list[FeedSettings]:
        """A source that is being watched is not opened again for a new ticket."""
        working = {
            settings.source
            for settings in self.feeds
            if (feed := self._running.feed(settings.name)) and feed.watched
        }
        kept = {feed.without_tickets: feed for feed in self.feeds if feed.source in working}
        return [kept.get(feed.without_tickets, feed) for feed in self._listed]

    async def _read_list(self) -> None:
        settings = self.settings
        try:
            self._listed = await _aside(lambda: resolve_feeds(settings.feeds, settings.channels))
        except UserError as error:
            if str(error) != self._list_problem:
                log.warning("The feeds stay as they are: %s", error)
            self._list_problem = str(error)
        else:
            if self._list_problem:
                log.info("The channel list can be read again")
            self._list_problem = ""

    async def _reload(self) -> None:
        old = self.settings
        try:
            new = await _aside(self._load)
            self._listed = await _aside(lambda: checked_feeds(new, self.feeds, old.references))
        except UserError as error:
            log.error("The old settings stay: %s", error)
            return
        self.settings = msgspec.structs.replace(
            old, **{key: getattr(new, key) for key in _RELOADED}
        )
        self.feeds = self._wanted()
        await self._on_change()
        logging.getLogger("rerunwatch").setLevel(new.log_level.upper())
        for key in set(Settings.__struct_fields__) - _RELOADED:
            if getattr(new, key) != getattr(old, key):
                log.warning("The new %s takes effect at the next start", key)
        log.info("Settings reloaded")


async def _aside(read: Callable[[], Result]) -> Result:
    """Like asyncio.to_thread, but the daemon does not wait for a slow server when it ends."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(read())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
