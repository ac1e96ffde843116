"""Writes to Redis in order, and keeps in memory what Redis cannot take yet."""

import asyncio
import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import redis

from rerunwatch.daemon.journal.outbox import WINDOW, Outbox
from rerunwatch.daemon.journal.transactions import (
    COMMANDS,
    Journal,
    Loss,
    Message,
    TakenOver,
    encode_event,
    feed_topic,
)
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import AiringRecord, BlindSpell, Checkpoint, FeedState
from rerunwatch.daemon.store.connection import Store, one_line
from rerunwatch.daemon.store.outages import is_away, suppress_outage

log = logging.getLogger(__name__)

MAX_PENDING = 50_000
_REMEMBERED = 5_000  # stored records, to write again should Redis lose them
_INTERVAL_S, _RELAY_S = 0.5, 1.0
_PATIENCE_S = 1.0  # how long an alert waits for a Redis that does not answer


@dataclass(frozen=True, slots=True)
class _Entry:
    record: object
    message: Message | None
    feed: str = ""  # whose lock it needs
    made: float = field(default_factory=time.time)


def _billed(entries: Iterable[_Entry]) -> list[object]:
    """The airings and spells among them."""
    return [each.record for each in entries if isinstance(each.record, AiringRecord | BlindSpell)]


class Recorder:
    """A checkpoint is never stored ahead of a record, so a lost record is in a blind spell."""

    def __init__(
        self, store: Store, journal: Journal, metrics: Metrics, on_loss: Callable[[float], None]
    ) -> None:
        self.daemon, self.up = journal.daemon, True
        self.sure_until = math.inf  # on the monotonic clock: no other daemon has its feeds before
        self.disowned: set[str] = set()
        self.muted: set[str] = set()  # feeds that are read, but are still another daemon's
        self.set_back: set[str] = set()  # airings whose dates a clock has gone over twice
        self.discovery: Callable[[str], dict[str, bytes]] = lambda _: {}  # retained for each feed
        self._tokens: dict[str, str] = {}
        self.outbox = Outbox(*journal.outbox_range())
        self._store, self._journal, self._metrics = store, journal, metrics
        self._on_loss = on_loss
        self._pending: deque[_Entry] = deque()
        self._written: deque[_Entry] = deque()
        self._checkpoints: dict[str, Checkpoint] = {}
        self._unwritten_feeds: set[str] = set()
        self._stored_number = self.outbox.delivered + len(self.outbox)
        self._started = self._last_write = time.time()
        self._forgotten_until = 0.0
        self._dropped_since: float | None = None
        self._due = asyncio.Event()
        self._writing = asyncio.Lock()
        metrics.outbox.set_function(lambda: len(self.outbox))
        metrics.unstored.set_function(lambda: len(self._pending))
        metrics.redis_up.set_function(lambda: self.up)

    def may_publish(self) -> bool:
        """Without Redis's word. Otherwise messages wait until they are stored."""
        return time.monotonic() < self.sure_until

    def hold(self, feed: str, token: str | None) -> None:
        """Write for a feed only while its lock's last holder has this token."""
        self._tokens.pop(feed, None)
        self._tokens |= {feed: token} if token else {}

    def disown(self, feeds: Collection[str]) -> None:
        """Others have taken these over from their last stored checkpoints: say no more of them."""
        if not feeds:
            return
        self.disowned.update(feeds)
        lost = [entry for entry in self._pending if entry.feed in feeds]
        self._pending = deque(entry for entry in self._pending if entry.feed not in feeds)
        self.outbox.recall({entry.message.number for entry in lost if entry.message})
        for record in _billed(lost):
            log.error("Not stored, as its feed was lost: %s", msgspec.json.encode(record).decode())
        for feed in feeds:
            self._checkpoints.pop(feed, None)
            self.unretain(feed)

    def forget(self, feed: str) -> None:
        """The feed is closed and its lock is gone."""
        self.disowned.discard(feed)
        self._checkpoints.pop(feed, None)
        self._tokens.pop(feed, None)

    def announce(self, kind: str, type: str, record: Any, kept: object = None) -> None:
        """Publish a record on its feed's topic of this kind, and store it, or else `kept`.

        A `start` or a `withdrawn` is only published.
        """
        if not self._speaks_for(record.feed):
            return
        message = self.outbox.add(*encode_event(kind, type, record))
        kept = None if type in ("start", "withdrawn") else kept or record
        self._queue(_Entry(kept, message, record.feed))
        patience_s = _PATIENCE_S if self.up else 0
        asyncio.get_running_loop().call_later(patience_s, self._release_unstored, message.number)

    def keep(self, feed: str, record: object) -> None:
        """Store a record that is not published."""
        if self._speaks_for(feed):
            self._queue(_Entry(record, None, feed))

    async def adopt(self, daemon: str) -> None:
        """Take over the waiting messages of another daemon, unless it is running."""
        other = await asyncio.to_thread(Journal, self._store, daemon)
        while messages := await asyncio.to_thread(other.bequest, WINDOW):
            for message in messages:
                self._queue(_Entry(None, self.outbox.add(message.topic, bytes(message.payload))))
            await self.write()
            if not self.up:
                return
            await asyncio.to_thread(other.drop_adopted, messages[-1].number)

    def checkpoint(self, checkpoint: Checkpoint) -> None:
        if self._speaks_for(checkpoint.feed):
            self._checkpoints[checkpoint.feed] = checkpoint
            self._unwritten_feeds.add(checkpoint.feed)

    def last_checkpoint(self, feed: str) -> Checkpoint | None:
        return self._checkpoints.get(feed)

    def retain(self, state: FeedState) -> None:
        if self._speaks_for(state.feed) and self.may_publish():
            if (topic := feed_topic(state.feed, "state")) not in self.outbox.retained:
                for each in self.discovery(state.feed).items():
                    self.outbox.retain(*each)
            self.outbox.retain(topic, msgspec.json.encode(state))

    def unretain(self, feed: str) -> None:
        if self.outbox.retained.pop(feed_topic(feed, "state"), None):
            for topic in self.discovery(feed):
                self.outbox.retained.pop(topic, None)

    @property
    def unstored(self) -> list[object]:
        return _billed(self._pending)

    async def run(self) -> None:
        while True:
            # Shielded, as a thread cannot be cancelled and the last write must follow this one.
            await asyncio.shield(self.write())
            if not self.up:
                await asyncio.sleep(_INTERVAL_S)
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_INTERVAL_S):
                    await self._due.wait()

    async def relay(self) -> None:
        """Publish what commands have left to be published."""
        while True:
            await asyncio.sleep(_RELAY_S)
            with suppress_outage():
                if self.up:
                    await self.adopt(COMMANDS)

    async def write(self) -> None:
        async with self._writing:
            try:
                if not self.up:
                    await asyncio.to_thread(self._store.redis.ping)
                while not await self._write():
                    pass
                await self._refill()
            except redis.RedisError as error:
                if not is_away(error):
                    raise
                if self.up:
                    cause = one_line(error)
                    log.error("Cannot write to %s, so records wait: %s", self._store.place, cause)
                self.up = False
            else:
                if not self.up:
                    log.info("Redis takes writes again")
                self.up = True

    def _speaks_for(self, feed: str) -> bool:
        return feed not in self.disowned and feed not in self.muted

    def _queue(self, entry: _Entry) -> None:
        if len(self._pending) >= MAX_PENDING:
            dropped = self._pending.popleft()
            if self._dropped_since is None:
                log.error("Redis has been away for so long that the oldest records are dropped")
                self._dropped_since = min(dropped.made, self._last_write)
        self._pending.append(entry)
        self._due.set()

    def _release_unstored(self, number: int) -> None:
        if self.may_publish():
            self.outbox.release(number)

    async def _write(self) -> bool:
        """False if it was refused for a feed that is lost, and is to be made again without."""
        self._due.clear()
        entries, feeds = list(self._pending), self._unwritten_feeds & self._checkpoints.keys()
        self._unwritten_feeds = set()
        messages = [entry.message for entry in entries if entry.message]
        involved = (feeds | {entry.feed for entry in entries}) & self._tokens.keys()
        try:
            loss = await asyncio.to_thread(
                self._journal.write,
                [entry.record for entry in entries if entry.record],
                messages,
                [self._checkpoints[feed] for feed in feeds],
                self.outbox.delivered,
                {feed: self._tokens[feed] for feed in involved},
                frozenset(self.set_back),
            )
        except TakenOver as refusal:
            self._unwritten_feeds |= feeds
            self.disown(refusal.feeds)
            return False
        except BaseException:
            self._unwritten_feeds |= feeds
            raise
        written = set(map(id, entries))  # some may have been dropped meanwhile
        while self._pending and id(self._pending[0]) in written:
            self._pending.popleft()
        self._stored_number = max([self._stored_number, *(m.number for m in messages)])
        self.outbox.release(self._stored_number)
        self._written.extend(_Entry(e.record, None, made=e.made) for e in entries if e.record)
        while len(self._written) > _REMEMBERED:
            self._forgotten_until = self._written.popleft().made
        if loss:
            self._repair(loss)
        if self._dropped_since is not None:
            since, self._dropped_since = self._dropped_since, None
            self._on_loss(since)
        self._last_write = time.time()
        return True

    def _repair(self, loss: Loss) -> None:
        log.error(
            "Redis was flushed, replaced or rolled back. The last %d records are written again; "
            "whatever else it lost, references included, needs a backup",
            len(self._written),
        )
        self._metrics.store_losses.inc()
        again = [*self._written, *(_Entry(None, message) for message in self.outbox.window)]
        self._pending.extendleft(reversed(again))
        self._written.clear()
        self._unwritten_feeds |= self._checkpoints.keys()
        kept_until = loss.kept_until or self._started
        self._on_loss(kept_until if self._forgotten_until > kept_until else self._last_write)
        self._due.set()

    async def _refill(self) -> None:
        outbox, room = self.outbox, WINDOW - len(self.outbox.window)
        if outbox.window_end < self._stored_number and room >= WINDOW // 2:
            messages = await asyncio.to_thread(self._journal.waiting, outbox.window_end, room)
            outbox.refill(messages, messages[-1].number if messages else self._stored_number)
