"""The feeds that a daemon watches now, grouped by source."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.feed_list import FeedSettings
from rerunwatch.daemon.names import public_url
from rerunwatch.daemon.records import AiringRecord, Cause, Checkpoint
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.times import now, utc
from rerunwatch.daemon.watch.context import Context
from rerunwatch.daemon.watch.feed import Feed
from rerunwatch.daemon.watch.ledger import RECENT
from rerunwatch.daemon.watch.supervisor import Supervisor

log = logging.getLogger(__name__)

Past = tuple[Checkpoint | None, list[AiringRecord]]


class Lineup:
    def __init__(self, context: Context, store: Store, on_finished: Callable[[], None]) -> None:
        self.failed = False
        self._context, self._on_finished = context, on_finished
        self._airings, self._coverage = Airings(store), Coverage(store)
        self._feeds: dict[str, Feed] = {}
        self._sources: dict[tuple[str, str], tuple[Supervisor, asyncio.Task[None]]] = {}

    async def recover(self, wanted: Sequence[FeedSettings]) -> None:
        """Take over from the last run, and close the books of feeds that are no longer wanted."""
        checkpoints = await asyncio.to_thread(self._coverage.checkpoints)
        names = {feed.name for feed in wanted}
        dropped = [
            FeedSettings("", name)
            for name, left in checkpoints.items()
            if left.daemon == self._context.daemon and name not in names
            if left.on_air or (left.watched_until and not left.blind)
        ]
        await self._open([*wanted, *dropped])
        await self._close([feed.name for feed in dropped], "feed_removed")

    async def follow(self, wanted: Sequence[FeedSettings]) -> None:
        """Start and stop sources. One whose feeds are as they were is not touched."""
        await self._open([feed for feed in wanted if feed.name not in self._feeds])
        by_source: dict[tuple[str, str], list[FeedSettings]] = {}
        for settings in wanted:
            by_source.setdefault(settings.source, []).append(settings)
        changed = [
            source
            for source, (supervisor, _) in self._sources.items()
            if {feed.settings for feed in supervisor.feeds} != set(by_source.get(source, ()))
        ]
        stopped = [feed for source in changed for feed in self._sources[source][0].feeds]
        await self._stop(changed)
        await self._close(self._feeds.keys() - {feed.name for feed in wanted}, "feed_removed")
        for feed in stopped:
            if feed.name in self._feeds:
                await feed.lose("source_down", "its settings changed")
        for source, group in by_source.items():
            if source not in self._sources:
                self._start(group)

    async def close(self) -> None:
        await self._stop(list(self._sources))
        await self._close(list(self._feeds), "daemon_stopped")

    def store_lost(self, since: float) -> None:
        for feed in self._feeds.values():
            detail = "records of this period may be missing from Redis"
            feed.blindness.passed(utc(since), now(), "store_lost", detail)

    async def _open(self, feeds: Sequence[FeedSettings]) -> None:
        pasts = await asyncio.to_thread(self._read_pasts, feeds) if feeds else []
        for settings, past in zip(feeds, pasts, strict=True):
            # A feed that was only just removed may not have its last checkpoint in Redis yet.
            checkpoint = self._context.recorder.last_checkpoint(settings.name) or past[0]
            self._feeds[settings.name] = Feed(settings, self._context, checkpoint, past[1])

    def _read_pasts(self, feeds: Sequence[FeedSettings]) -> list[Past]:
        checkpoints = self._coverage.checkpoints()
        for left in filter(None, (checkpoints.get(feed.name) for feed in feeds)):
            if left.daemon != self._context.daemon and self._coverage.is_held(left):
                raise UserError(f"the daemon {left.daemon!r} is watching {left.feed!r} already")
        return [self._past(feed.name, checkpoints.get(feed.name)) for feed in feeds]

    def _past(self, feed: str, left: Checkpoint | None) -> Past:
        if left and left.on_air:  # a recording may have completed them since
            stored = {a.id: a for a in self._airings.get([airing.id for airing in left.on_air])}
            best = (max(stored.get(a.id, a), a, key=lambda a: a.coverage) for a in left.on_air)
            left = replace(left, on_air=tuple(best))
        return left, self._airings.latest(feed, RECENT)

    async def _close(self, names: Iterable[str], cause: Cause) -> None:
        for name in names:
            await self._feeds[name].lose(cause)
            del self._feeds[name]
            self._context.metrics.remove_feed(name)

    def _start(self, group: Sequence[FeedSettings]) -> None:
        url = group[0].url
        for settings in group:
            self._feeds[settings.name].settings = settings
            log.info("%s: watching %s", settings.name, public_url(url))
        supervisor = Supervisor(url, [self._feeds[feed.name] for feed in group], self._context)
        task = asyncio.create_task(supervisor.run())
        self._sources[group[0].source] = supervisor, task
        task.add_done_callback(lambda _: self._source_ended(supervisor, task))

    async def _stop(self, sources: Sequence[tuple[str, str]]) -> None:
        for source in sources:
            self._sources[source][0].stop()
        for source in sources:
            await asyncio.wait([self._sources[source][1]])
            del self._sources[source]

    def _source_ended(self, supervisor: Supervisor, task: asyncio.Task[None]) -> None:
        crash = None if task.cancelled() else task.exception()
        if crash:
            log.error("A source's supervisor failed", exc_info=crash)
        self.failed = self.failed or supervisor.failed or crash is not None
        all_done = all(other.done() for _, other in self._sources.values())
        if crash or (all_done and not supervisor.stopped):
            self._on_finished()
