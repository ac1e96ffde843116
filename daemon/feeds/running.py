"""The feeds that a daemon watches now, grouped by source."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Sequence

from rerunwatch.daemon.config.feed_list import FeedSettings, is_file
from rerunwatch.daemon.feeds.feed import Feed
from rerunwatch.daemon.feeds.ledger import RECENT
from rerunwatch.daemon.feeds.supervisor import Supervisor
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import AiringRecord, Cause, Checkpoint
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.text import public_url
from rerunwatch.daemon.times.moments import utc

log = logging.getLogger(__name__)

_STOPPING_S = 7.0  # longer than it takes to give up on a worker that hangs

Group = list[FeedSettings]  # the feeds of one source
Past = tuple[Checkpoint | None, list[AiringRecord]]


class RunningFeeds:
    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        metrics: Metrics,
        open_feed: Callable[[FeedSettings, Checkpoint | None, list[AiringRecord]], Feed],
        supervise: Callable[[str, list[Feed]], Supervisor],
        on_finished: Callable[[BaseException | None], None],
    ) -> None:
        self.failed = False
        self._recorder, self._metrics = recorder, metrics
        self._open_feed, self._supervise, self._on_finished = open_feed, supervise, on_finished
        self._airings, self._coverage = Airings(store), Coverage(store)
        self._wanted: list[Group] = []
        self._feeds: dict[str, Feed] = {}
        self._sources: dict[tuple[str, str], tuple[Supervisor, asyncio.Task[None]]] = {}

    def __contains__(self, feed: str) -> bool:
        return feed in self._feeds

    def feed(self, name: str) -> Feed | None:
        return self._feeds.get(name)

    def is_started(self, group: Group) -> bool:
        return group[0].source in self._sources

    def is_quiet(self, group: Group) -> bool:
        return not any(self._feeds[feed.name].airs_something for feed in group)

    def idle(self) -> list[str]:
        """The feeds that are open, but whose source is not being read."""
        read = {feed.name for supervisor, _ in self._sources.values() for feed in supervisor.feeds}
        return [name for name in self._feeds if name not in read]

    async def want(self, groups: list[Group]) -> None:
        """Stop the sources that differ from these, and close the feeds that are not among them."""
        self._wanted = groups
        by_source = {group[0].source: group for group in groups}
        changed = [
            feed
            for source, (supervisor, _) in self._sources.items()
            if {feed.settings.without_tickets for feed in supervisor.feeds}
            != {each.without_tickets for each in by_source.get(source, ())}
            for feed in supervisor.feeds
        ]
        await self._stop([feed.name for feed in changed])
        for source, (supervisor, _) in self._sources.items():
            supervisor.url = by_source[source][0].url  # with a fresh ticket, for when it reconnects
        names = {feed.name for group in groups for feed in group}
        await self.close(self._feeds.keys() - names, "feed_removed")
        for feed in changed:
            if feed.name in self._feeds:
                await feed.lose("source_down", "its settings changed")

    async def open(self, feeds: Sequence[FeedSettings], token: str | None) -> None:
        """Take over from whichever daemon had these feeds last. `token` is that of their locks."""
        recorder = self._recorder
        for settings in feeds:
            if settings.name not in self._feeds:
                left, stored = await asyncio.to_thread(self._past, settings)
                if left and left.daemon != self._recorder.daemon:
                    await recorder.adopt(left.daemon)
                # A feed that was only just removed may not have its last checkpoint in Redis yet.
                left = recorder.last_checkpoint(settings.name) or left
                self._feeds[settings.name] = self._open_feed(settings, left, stored)
            recorder.hold(settings.name, token)

    async def start(self, group: Group, token: str | None) -> None:
        await self.open(group, token)
        url = group[0].url
        for settings in group:
            self._feeds[settings.name].settings = settings
            log.info("%s: watching %s", settings.name, public_url(url))
        supervisor = self._supervise(url, [self._feeds[feed.name] for feed in group])
        task = asyncio.create_task(supervisor.run())
        self._sources[group[0].source] = supervisor, task
        task.add_done_callback(lambda _: self._source_ended(supervisor, task))

    async def hand_over(self, names: Collection[str]) -> None:
        await self.let_go(names)
        for name in names:
            log.info("%s: handed over to another daemon", name)

    async def let_go(self, names: Collection[str]) -> None:
        await self._stop(names)
        await self.close([name for name in names if name in self._feeds], "handed_over")
        for name in names:
            self._recorder.unretain(name)

    async def close(self, names: Iterable[str], cause: Cause) -> None:
        feeds = [self._feeds[name] for name in names]
        for feed in feeds:
            await feed.lose(cause)
        await asyncio.gather(*(feed.finish() for feed in feeds))
        for feed in feeds:
            del self._feeds[feed.name]
            self._metrics.remove_feed(feed.name)

    async def stop(self) -> None:
        await self._stop(self._feeds)
        await self.close(list(self._feeds), "daemon_stopped")

    def store_lost(self, since: float) -> None:
        for feed in self._feeds.values():
            feed.coverage.store_lost(utc(since))

    def _past(self, feed: FeedSettings) -> Past:
        left = self._coverage.checkpoint(feed.name)
        if is_file(feed.url):  # any of its airings may have been found later
            return left, list(self._airings.find(feed=feed.name, with_rejected=True))
        return left, self._airings.latest(feed.name, RECENT)

    async def _stop(self, feeds: Collection[str]) -> None:
        """Stop the sources that carry any of these."""
        sources = [
            source
            for source, (supervisor, _) in self._sources.items()
            if any(feed.name in feeds for feed in supervisor.feeds)
        ]
        for source in sources:
            self._sources[source][0].stop()
        if tasks := [self._sources[source][1] for source in sources]:
            _, stuck = await asyncio.wait(tasks, timeout=_STOPPING_S)
            for task in stuck:
                task.cancel()
            await asyncio.wait(tasks)
        for source in sources:
            del self._sources[source]

    def _source_ended(self, supervisor: Supervisor, task: asyncio.Task[None]) -> None:
        crash = None if task.cancelled() else task.exception()
        self.failed = self.failed or supervisor.failed or crash is not None
        done = [other for _, other in self._sources.values() if other.done()]
        if crash or (len(done) == len(self._wanted) and not supervisor.stopped):
            self._on_finished(crash)
