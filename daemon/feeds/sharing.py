"""Shares the sources out among the daemons that have the same Redis and the same feeds."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rerunwatch.daemon.config.feed_list import FeedSettings, is_file
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.feeds.handover import Claims, Offers
from rerunwatch.daemon.feeds.running import Group, RunningFeeds, names_of
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.locks import LOCK_S, Locks, LockStatus, Presence
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.text import is_url, short_hash

log = logging.getLogger(__name__)

ROUND_S, _HANDOVER_ROUND_S = 1.0, 0.25
_AT_ONCE = 10  # sources started between two renewals of the locks
_REPORTED_AT_ONCE = 100  # sources for which nobody has room
_GRACE_S = 12.0  # after an outage, for the others to renew theirs: a socket times out in 10 s
_ANYONES_S = 3.0  # a source that has waited this long goes to any daemon with room, share or not
_NO_ROOM_S = 10.0  # daemons that are started together have all appeared by then
_NO_ROOM = "every daemon has as many feeds as its max_feeds allows"
Result = TypeVar("Result")


class Sharing:
    """Each daemon takes its share, and the older ones the remainder. A file needs no lock."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        running: RunningFeeds,
        recorder: Recorder,
        history_writer: HistoryWriter,
        metrics: Metrics,
        indexed: asyncio.Event,
    ) -> None:
        self._running, self._recorder, self._history_writer = running, recorder, history_writer
        self._settings, self._metrics, self._indexed = settings, metrics, indexed
        self._locks, self._coverage = Locks(store, recorder.daemon), Coverage(store)
        self._offers, self._claims = Offers(running, settings.handover_s), Claims(running)
        self._files: list[Group] = []
        self._live: list[Group] = []
        self._pool, self._leaving, self._seen_others = "", False, False
        self._status = LockStatus()
        self._watchers: dict[str, str] = {}
        self._waiting: dict[str, float] = {}  # since when each source has needed a daemon
        self._roomless: set[str] = set()  # the feeds that this daemon has reported as such
        self._leavers: set[str] = set()  # the daemons of its pool that hand over before they stop
        self._renewed_at = time.monotonic()
        self._calm_at = 0.0
        self._asking, self._steering = threading.Lock(), asyncio.Lock()

    async def recover(self, wanted: Sequence[FeedSettings]) -> None:
        """Close the books of the last run's feeds that are no longer wanted."""
        checkpoints = await asyncio.to_thread(self._coverage.checkpoints)
        for feed in () if self._settings.pool else wanted:  # a pool's lists change one by one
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
            self._pool = short_hash(self._settings.pool or sorted(names_of(self._live)), length=12)
            await self._claims.review(())
            await self._running.want(by_source)
        await self.share()

    async def retire(self, on_wait: Callable[[], None], is_urgent: Callable[[], bool]) -> None:
        """Offer every source to the other daemons, and wait while they may still take one."""

        def waits() -> bool:
            is_possible = self._status.peers and self._recorder.up and self._settings.handover_s
            may_begin = self._offers.is_hopeful and self._movable(self._live)
            return bool(is_possible and (may_begin or self._running.idle())) and not is_urgent()

        self._leaving = True
        self._offers.leave()
        if waits():
            log.info("Handing the feeds over. A second signal stops the daemon at once")
            on_wait()
        while waits():  # noqa: ASYNC110 (it also watches the time)
            await asyncio.sleep(_HANDOVER_ROUND_S)

    async def leave(self) -> None:
        """After the feeds' last write."""
        await self._with_locks(self._locks.leave)

    async def run(self) -> None:
        while True:
            is_busy = self._leaving or self._offers.is_busy or self._claims.groups
            await asyncio.sleep(_HANDOVER_ROUND_S if is_busy else ROUND_S)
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
        status = await self._renew()
        if lost := set(recorder.disowned):
            log.error("Another daemon has taken over %s", ", ".join(sorted(lost)))
            await running.let_go(lost)
            for feed in lost:
                self._history_writer.forget(feed)
                await self._with_locks(self._locks.held.discard, feed)
                recorder.forget(feed)
        for group in self._files:
            if not running.is_started(group) and self._is_due(group):
                await running.start(group, None)
        if lost:
            return True  # its rank has changed
        share, extra = divmod(len(self._live), len(status.peers) + 1)
        own = [group for group in self._live if running.is_started(group)]
        room = (0 if self._leaving else share + (status.rank < extra)) - len(own)
        await self._offers.follow(self._movable(own)[::-1][: max(-room, 0)], status.others)
        more = await self._take(status, room)
        if not more:
            await running.hand_over(running.idle())
            await self._release_closed()
            await self._adopt_messages(status)
        return await self._report(status) or more

    async def _take(self, status: LockStatus, room: int) -> bool:
        """Start free sources and claim offered ones. Returns whether more may be waiting."""
        running, claims, now = self._running, self._claims, time.monotonic()
        others = [g for g in self._live if not running.is_started(g) and self._is_due(g)]
        claimed = {feed for each in status.others for feed in each.standing_by}
        offered = {feed: each.leaving for each in status.others for feed in each.offers}
        free = {group[0].name: group for group in others if self._is_free(group, status)}
        await claims.review(() if self._leaving else offered.keys() | free.keys())
        for group in claims.groups:
            if group[0].name in free and await self._lock(names_of([group])):
                await running.start(free.pop(group[0].name), self._locks.token)
                await claims.drop(group)
                room -= 1
        # Its own that a reload has changed come first, and offers come last.
        wanted = sorted(free.values(), key=lambda group: group[0].name not in self._locks.held)
        wanted += [g for g in others if g[0].name in offered and g[0].name in status.watchers]
        wanted = [g for g in wanted if g[0].name not in claimed and g not in claims]
        needy = (g[0].name for g in wanted if g[0].name in free or offered[g[0].name])
        self._waiting = {name: self._waiting.get(name, now) for name in needy}
        room, spare = room - len(claims.groups), self._spare()
        started, new = 0, list[Group]()
        for group in wanted if spare else ():
            is_anyones = now - self._waiting.get(group[0].name, now) > _ANYONES_S
            is_own = group[0].name in self._locks.held
            if len(group) > spare or not (room > 0 or is_anyones or is_own):
                continue
            if group[0].name not in free:
                new.append(group)
            elif await self._lock(names_of([group])):
                await running.start(group, self._locks.token)
                del self._waiting[group[0].name]
            else:
                continue
            room, spare, started = room - 1, spare - len(group), started + 1
            if started == _AT_ONCE:
                break
        if new:
            claims.make(new, may_open=self._settings.handover_s > 0)
            await claims.confirm(new, await self._renew())
        return started == _AT_ONCE

    def _spare(self) -> int:
        taken = self._running.count + len(names_of(self._claims.groups))
        return 0 if self._leaving else max(self._settings.max_feeds - taken, 0)

    def _movable(self, groups: Iterable[Group]) -> list[Group]:
        """Of those that it reads. A pipe is this daemon's own, and a recording would start anew."""
        own = (g for g in groups if self._running.is_started(g) and is_url(g[0].url))
        return [g for g in own if all(f.coverage.watched_until for f in self._running.feeds(g))]

    async def _renew(self) -> LockStatus:
        claims, began = self._claims, time.monotonic()
        offers = frozenset(names_of(self._offers.groups))
        presence = Presence(
            self._pool, self._spare(), self._leaving, offers, claims.standing_by, claims.unable
        )
        status = self._status = await self._with_locks(self._locks.renew, presence)
        self._recorder.disown(status.lost)
        is_shared = any(each.pool == self._pool for each in status.others) or any(
            feed.name in status.watchers for group in self._live for feed in group
        )
        self._seen_others |= is_shared
        if time.monotonic() - self._renewed_at > LOCK_S - 2 * ROUND_S and self._seen_others:
            self._calm_at = time.monotonic() + _GRACE_S
        self._renewed_at = began
        # With nobody to take over, a lock that cannot be renewed is as good as held.
        is_alone = not is_shared and began >= self._calm_at
        self._recorder.sure_until = float("inf") if is_alone else began + LOCK_S
        return status

    async def _with_locks(self, call: Callable[..., Result], *arguments: object) -> Result:
        def alone() -> Result:
            with self._asking:
                return call(*arguments)

        return await asyncio.to_thread(alone)

    def _is_due(self, group: Group) -> bool:
        """A live feed cannot wait for the folder to be indexed. A file or pipe can."""
        return self._indexed.is_set() or is_url(group[0].url)

    def _is_free(self, group: Group, status: LockStatus) -> bool:
        return not any(
            feed.name in status.watchers
            or (feed.name in status.lapsed and time.monotonic() < self._calm_at)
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

    async def _adopt_messages(self, status: LockStatus) -> None:
        """Those of a daemon that has gone. It still had them when its feeds were taken over."""
        pool = (each for each in status.others if each.pool == self._pool)
        self._leavers.update(each.daemon for each in pool if each.leaving and each.offers)
        for daemon in self._leavers - {each.daemon for each in status.others}:
            if not (status.rank or self._leaving):
                await self._recorder.adopt(daemon)
            self._leavers.discard(daemon)

    async def _report(self, status: LockStatus) -> bool:
        """Say what is left to others or to nobody. Returns whether there is more to say."""
        running, now = self._running, time.monotonic()
        left = [group for group in self._live if group[0].name not in running]
        watchers = {
            name: status.watchers[name] for name in names_of(left) if name in status.watchers
        }
        news = [name for name, daemon in watchers.items() if self._watchers.get(name) != daemon]
        for name in news:
            self._recorder.unretain(name)
        for name in news if len(news) <= _AT_ONCE else ():
            log.info("%s: standing by, as the daemon %s has it", name, watchers[name])
        if len(news) > _AT_ONCE:
            log.info("%d feeds: standing by, as other daemons have them", len(news))
        self._watchers = watchers
        spare = max([self._spare(), *(peer.spare for peer in status.peers)])
        roomless = [
            group
            for group in left
            if len(group) > spare and group[0].name not in watchers
            if now - self._waiting.get(group[0].name, now) > _NO_ROOM_S
        ]
        self._metrics.standby.set(sum(map(len, left)))
        self._metrics.roomless.set(count := sum(map(len, roomless)))
        self._metrics.daemons.set(len(status.peers) + 1)
        self._roomless.intersection_update(group[0].name for group in roomless)
        new = [group for group in roomless if group[0].name not in self._roomless]
        if status.rank or self._leaving or not (due := new[:_REPORTED_AT_ONCE]):
            return False
        if not self._roomless:
            log.error("%d feeds are not watched, as %s: start another daemon", count, _NO_ROOM)
        if not await self._lock(names_of(due)):
            return False
        await running.open([feed for group in due for feed in group], self._locks.token)
        await running.close(names_of(due), "no_room")
        self._roomless.update(group[0].name for group in due)
        return True
