"""Shares the sources out among the daemons that have the same Redis and the same feeds."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from rerunwatch.daemon.config.feed_list import FeedSettings, is_file
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.feeds.running import Group, RunningFeeds
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.locks import LOCK_S, Locks, LockStatus
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.text import is_url, short_hash

log = logging.getLogger(__name__)

ROUND_S = 1.0
_AT_ONCE = 10  # sources started or stopped between two renewals of the locks
_GRACE_S = 12.0  # after an outage, for the others to renew theirs: a socket times out in 10 s
Result = TypeVar("Result")


class Sharing:
    """Each daemon takes its share, and the older ones the remainder. A file needs no lock."""

    def __init__(
        self,
        store: Store,
        running: RunningFeeds,
        recorder: Recorder,
        history_writer: HistoryWriter,
        metrics: Metrics,
        indexed: asyncio.Event,
    ) -> None:
        self._running, self._recorder, self._history_writer = running, recorder, history_writer
        self._metrics, self._indexed = metrics, indexed
        self._locks, self._coverage = Locks(store, recorder.daemon), Coverage(store)
        self._files: list[Group] = []
        self._live: list[Group] = []
        self._watchers: dict[str, str] = {}
        self._renewed_at = time.monotonic()
        self._calm_at = 0.0
        self._asking, self._steering = threading.Lock(), asyncio.Lock()

    async def recover(self, wanted: Sequence[FeedSettings]) -> None:
        """Close the books of the last run's feeds that are no longer wanted."""
        checkpoints = await asyncio.to_thread(self._coverage.checkpoints)
        for feed in wanted:
            left = checkpoints.get(feed.name)
            if not left or left.daemon == self._recorder.daemon or left.source == feed.fingerprint:
                continue
            if await asyncio.to_thread(self._coverage.is_held, left):
                raise UserError(
                    f"the daemon {left.daemon!r} is watching {left.feed!r} already, at another URL"
                )
        for name in checkpoints.keys() - {feed.name for feed in wanted}:
            left = checkpoints[name]
            unclosed = left.on_air or left.rerun or (left.watched_until and not left.blind)
            if left.daemon == self._recorder.daemon and unclosed and await self._lock([name]):
                await self._running.open([FeedSettings("", name)], self._locks.token)
                await self._running.close([name], "feed_removed")

    async def follow(self, wanted: Sequence[FeedSettings]) -> None:
        """Start and stop sources. One whose feeds are as they were is not touched."""
        by_source: dict[tuple[str, str], Group] = {}
        for feed in wanted:
            by_source.setdefault(feed.source, []).append(feed)
        async with self._steering:
            self._files = [group for group in by_source.values() if is_file(group[0].url)]
            self._live = [group for group in by_source.values() if not is_file(group[0].url)]
            await self._running.want(list(by_source.values()))
        await self.share()

    async def leave(self) -> None:
        """After the feeds' last write."""
        await self._with_locks(self._locks.leave)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(ROUND_S)
            await self.share()

    async def keep_locks(self) -> None:
        """Renew them whenever a round is late, as when a source is slow to start or stop."""
        while True:
            await asyncio.sleep(ROUND_S)
            if self._locks.held and time.monotonic() - self._renewed_at > 2 * ROUND_S:
                with suppress_outage():
                    await self._renew()

    async def share(self) -> None:
        """Renew the locks, and take or give sources."""
        async with self._steering:
            with suppress_outage():
                while await self._round():
                    pass

    async def _round(self) -> bool:
        """Returns whether there is more to do at once."""
        running, recorder = self._running, self._recorder
        survey = await self._renew()
        if lost := set(recorder.disowned):
            log.error("Another daemon has taken over %s", ", ".join(sorted(lost)))
            await running.let_go(lost)
            for feed in lost:
                self._history_writer.forget(feed)
                await self._with_locks(self._locks.held.pop, feed, None)
                recorder.forget(feed)
        for group in self._files:
            if not running.is_started(group) and self._is_due(group):
                await running.start(group, None)
        if lost:
            return True  # its rank has changed
        share, extra = divmod(len(self._live), survey.daemons)
        own = [group for group in self._live if running.is_started(group)]
        room = share + (survey.rank < extra) - len(own)
        quiet = [group for group in own if is_url(group[0].url) and running.is_quiet(group)]
        for_others = quiet[::-1][: min(max(-room, 0), _AT_ONCE)]
        await running.hand_over([feed.name for group in for_others for feed in group])
        free = [g for g in self._live if not running.is_started(g) and self._is_free(g, survey)]
        free.sort(key=lambda group: group[0].name not in self._locks.held)  # changed by a reload
        started = 0
        for group in free[: min(max(room, 0), _AT_ONCE)]:
            if await self._lock([feed.name for feed in group]):
                await running.start(group, self._locks.token)
                started += 1
        if started < _AT_ONCE:
            await running.hand_over(running.idle())
            await self._release_closed()
        self._report(survey)
        return _AT_ONCE in (started, len(for_others))

    async def _renew(self) -> LockStatus:
        names = sorted(feed.name for group in self._live for feed in group)
        began = time.monotonic()
        survey = await self._with_locks(self._locks.renew, short_hash(names, length=12), names)
        self._recorder.disown(survey.lost)
        if time.monotonic() - self._renewed_at > LOCK_S - 2 * ROUND_S and self._locks.seen_others:
            self._calm_at = time.monotonic() + _GRACE_S
        self._renewed_at = began
        # With nobody to take over, a lock that cannot be renewed is as good as held.
        alone = survey.daemons == 1 and not survey.watchers and began >= self._calm_at
        self._recorder.sure_until = float("inf") if alone else began + LOCK_S
        return survey

    async def _with_locks(self, call: Callable[..., Result], *arguments: object) -> Result:
        def alone() -> Result:
            with self._asking:
                return call(*arguments)

        return await asyncio.to_thread(alone)

    def _is_due(self, group: Group) -> bool:
        """A live feed cannot wait for the folder to be indexed. A file or pipe can."""
        return is_url(group[0].url) or self._indexed.is_set()

    def _is_free(self, group: Group, survey: LockStatus) -> bool:
        calm = time.monotonic() >= self._calm_at
        return self._is_due(group) and not any(
            feed.name in survey.watchers or (feed.name in survey.lapsed and not calm)
            for feed in group
        )

    async def _lock(self, feeds: list[str]) -> bool:
        new = [feed for feed in feeds if feed not in self._locks.held]
        return not new or await self._with_locks(self._locks.take, new)

    async def _release_closed(self) -> None:
        """A feed's next daemon needs its last checkpoint, so that is stored first."""
        recorder = self._recorder
        if closed := [feed for feed in self._locks.held if feed not in self._running]:
            await recorder.write()
            if recorder.up:
                await self._with_locks(self._locks.release, closed)
                for feed in closed:
                    recorder.forget(feed)

    def _report(self, survey: LockStatus) -> None:
        for feed, daemon in survey.watchers.items():
            if self._watchers.get(feed) != daemon:
                log.info("%s: standing by, as the daemon %s has it", feed, daemon)
        self._watchers = survey.watchers
        waiting = [feed for group in self._live for feed in group if feed.name not in self._running]
        self._metrics.standby.set(len(waiting))
        self._metrics.daemons.set(survey.daemons)
