"""The feeds that a daemon watches now, grouped by source."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime

from rerunwatch.daemon.config.feed_list import FeedSettings, is_file
from rerunwatch.daemon.feeds.feed import Feed, Past
from rerunwatch.daemon.feeds.ledger import RECENT
from rerunwatch.daemon.feeds.supervisor import Supervisor
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import Cause
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.text import public_url
from rerunwatch.daemon.times.moments import utc

log = logging.getLogger(__name__)

_STOPPING_S = 7.0  # longer than it takes to give up on a worker that hangs

Group = list[FeedSettings]  # the feeds of one source


def names_of(groups: Iterable[Group]) -> list[str]:
    return [feed.name for group in groups for feed in group]


class RunningFeeds:
    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        metrics: Metrics,
        open_feed: Callable[[FeedSettings, Past | None], Feed],
        supervise: Callable[[str, list[Feed]], Supervisor],
        on_finished: Callable[[BaseException | None], None],
    ) -> None:
        self.failed = False
        self._recorder, self._metrics = recorder, metrics
        self._open_feed, self._supervise, self._on_finished = open_feed, supervise, on_finished
        self._airings, self._coverage = Airings(store), Coverage(store)
        self._wanted = 0  # sources
        self.standbys: dict[str, Feed] = {}  # that are read, but are still another daemon's
        self._feeds: dict[str, Feed] = {}
        self._sources: dict[tuple[str, str], tuple[Supervisor, asyncio.Task[None]]] = {}
        self._read: set[str] = set()  # the feeds of those sources

    def __contains__(self, feed: str) -> bool:
        return feed in self._feeds

    def feed(self, name: str) -> Feed | None:
        return self._feeds.get(name)

    def feeds(self, group: Group) -> list[Feed]:
        return [self._feeds[feed.name] for feed in group]

    @property
    def count(self) -> int:
        """Of its own feeds whose sources are being read."""
        return len(self._read.intersection(self._feeds))

    def is_started(self, group: Group) -> bool:
        return group[0].name in self._read and group[0].name in self._feeds

    def idle(self) -> list[str]:
        """The feeds that are open, but whose source is not being read."""
        return [name for name in self._feeds if name not in self._read]

    async def want(self, by_source: Mapping[tuple[str, str], Group]) -> None:
        """Stop the sources that differ from these, and close the feeds that are not among them."""
        self._wanted = len(by_source)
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
        await self.close(self._feeds.keys() - names_of(by_source.values()), "feed_removed")
        for feed in changed:
            if feed.name in self._feeds:
                await feed.lose("source_down", "its settings changed")

    async def open(self, feeds: Sequence[FeedSettings], token: str | None) -> None:
        """Take over from whichever daemon had these feeds last. `token` is that of their locks."""
        recorder, pasts = self._recorder, dict[str, Past]()
        for settings in feeds:
            if settings.name not in self._feeds:
                left, stored = await asyncio.to_thread(self._past, settings)
                if left and left.daemon != self._recorder.daemon:
                    await recorder.adopt(left.daemon)
                # A feed that was only just removed may not have its last checkpoint in Redis yet.
                pasts[settings.name] = recorder.last_checkpoint(settings.name) or left, stored
        for settings in feeds:
            recorder.hold(name := settings.name, token)
            if name in self.standbys:
                self._feeds[name] = self.standbys.pop(name)
                self._feeds[name].take_over(pasts[name])
            elif name in pasts:
                self._feeds[name] = self._open_feed(settings, pasts[name])

    async def start(self, group: Group, token: str | None) -> None:
        """If it has been standing by for the source, it carries on with that connection."""
        await self.open(group, token)
        for settings in group:
            self._feeds[settings.name].settings = settings
            log.info("%s: watching %s", settings.name, public_url(group[0].url))
        if not self.is_started(group):
            self._begin(group, self.feeds(group))

    def stand_by(self, group: Group) -> None:
        """Read and match a source that another daemon holds, and report nothing."""
        self._begin(group, feeds := [self._open_feed(settings, None) for settings in group])
        for feed in feeds:
            self.standbys[feed.name] = feed
            log.info("%s: opening it, to take it over", feed.name)

    async def stand_down(self, names: Iterable[str]) -> None:
        await self._stop(names := [name for name in names if name in self.standbys])
        for name in names:
            (feed := self.standbys.pop(name)).collector.close()
            await feed.finish()
            self._recorder.muted.discard(name)
            self._metrics.remove_feed(name)

    async def hand_over(
        self, names: Collection[str], followed: Mapping[str, datetime] = {}
    ) -> None:
        await self.let_go(names, followed)
        for name in names:
            log.info("%s: handed over to another daemon", name)

    async def let_go(self, names: Collection[str], followed: Mapping[str, datetime] = {}) -> None:
        """Nothing is closed of the `followed` ones, which another daemon has watched since then."""
        await self._stop(names)
        feeds = [self._feeds[name] for name in names if name in self._feeds]
        passed = [feed for feed in feeds if feed.name in followed and feed.watched]
        await asyncio.gather(*(feed.pass_on(followed[feed.name]) for feed in passed))
        self._remove(passed)
        await self.close([name for name in names if name in self._feeds], "handed_over")
        for name in names:
            self._recorder.unretain(name)

    async def close(self, names: Iterable[str], cause: Cause) -> None:
        feeds = [self._feeds[name] for name in names]
        for feed in feeds:
            await feed.lose(cause)
        await asyncio.gather(*(feed.finish() for feed in feeds))
        self._remove(feeds)

    async def stop(self) -> None:
        await self._stop(self._read)
        await self.stand_down(list(self.standbys))
        await self.close(list(self._feeds), "daemon_stopped")

    def store_lost(self, since: float) -> None:
        for feed in self._feeds.values():
            feed.coverage.store_lost(utc(since))

    def _begin(self, group: Group, feeds: list[Feed]) -> None:
        supervisor = self._supervise(group[0].url, feeds)
        task = asyncio.create_task(supervisor.run())
        self._sources[group[0].source] = supervisor, task
        self._read.update(names_of([group]))
        task.add_done_callback(lambda _: self._source_ended(supervisor, task))

    def _remove(self, feeds: Iterable[Feed]) -> None:
        for feed in feeds:
            del self._feeds[feed.name]
            self._metrics.remove_feed(feed.name)

    def _past(self, feed: FeedSettings) -> Past:
        left = self._coverage.checkpoint(feed.name)
        if is_file(feed.url):  # any of its airings may have been found later
            return left, list(self._airings.find(feed=feed.name, with_rejected=True))
        return left, self._airings.latest(feed.name, RECENT)

    async def _stop(self, feeds: Collection[str]) -> None:
        """Stop the sources that carry any of these."""
        if not (feeds := set(feeds)):
            return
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
            self._read -= {feed.name for feed in self._sources.pop(source)[0].feeds}

    def _source_ended(self, supervisor: Supervisor, task: asyncio.Task[None]) -> None:
        crash = None if task.cancelled() else task.exception()
        self.failed = self.failed or supervisor.failed or crash is not None
        done = [s for s, t in self._sources.values() if t.done() and s.feeds[0].name in self._feeds]
        if crash or (len(done) == self._wanted and not supervisor.stopped):
            self._on_finished(crash)
