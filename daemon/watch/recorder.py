"""Writes to Redis in order, and keeps in memory what Redis cannot take yet."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import redis

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.names import topic_level
from rerunwatch.daemon.records import Checkpoint, FeedState
from rerunwatch.daemon.store.connection import Store, one_line
from rerunwatch.daemon.store.journal import Journal, Loss, Message, Record
from rerunwatch.daemon.watch.metrics import Metrics
from rerunwatch.daemon.watch.outbox import WINDOW, Outbox

log = logging.getLogger(__name__)

MAX_PENDING = 50_000
_REMEMBERED = 5_000  # stored records, to write again should Redis lose them
_INTERVAL_S = 0.5
_PATIENCE_S = 1.0  # how long an alert waits for a Redis that does not answer


@dataclass(frozen=True, slots=True)
class _Entry:
    record: Record | None
    message: Message | None
    made: float = field(default_factory=time.time)


class Recorder:
    """A checkpoint is never stored ahead of a record, so a lost record is in a blind spell."""

    def __init__(
        self, store: Store, journal: Journal, metrics: Metrics, on_loss: Callable[[float], None]
    ) -> None:
        self.up = True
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

    def announce(self, kind: str, type: str, record: Record) -> None:
        """Publish a record on its feed's topic of this kind. An `end` is stored as well."""
        payload = msgspec.json.encode({"type": type, **msgspec.structs.asdict(record)})
        message = self.outbox.add(f"rerunwatch/{topic_level(record.feed)}/{kind}", payload)
        if len(self._pending) >= MAX_PENDING:
            dropped = self._pending.popleft()
            if self._dropped_since is None:
                log.error("Redis has been away for so long that the oldest records are dropped")
                self._dropped_since = min(dropped.made, self._last_write)
        self._pending.append(_Entry(record if type == "end" else None, message))
        self._due.set()
        patience_s = _PATIENCE_S if self.up else 0
        asyncio.get_running_loop().call_later(patience_s, self.outbox.release, message.number)

    def checkpoint(self, checkpoint: Checkpoint) -> None:
        self._checkpoints[checkpoint.feed] = checkpoint
        self._unwritten_feeds.add(checkpoint.feed)

    def last_checkpoint(self, feed: str) -> Checkpoint | None:
        return self._checkpoints.get(feed)

    def retain(self, state: FeedState) -> None:
        topic = f"rerunwatch/{topic_level(state.feed)}/state"
        self.outbox.retain(topic, msgspec.json.encode(state))

    @property
    def unstored(self) -> list[Record]:
        return [entry.record for entry in self._pending if entry.record]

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

    async def write(self) -> None:
        async with self._writing:
            try:
                if not self.up:
                    await asyncio.to_thread(self._store.redis.ping)
                await self._write()
                await self._refill()
            except (redis.RedisError, UserError) as error:
                if self.up:
                    cause = one_line(error)
                    log.error("Cannot write to %s, so records wait: %s", self._store.place, cause)
                self.up = False
            else:
                if not self.up:
                    log.info("Redis takes writes again")
                self.up = True

    async def _write(self) -> None:
        self._due.clear()
        entries, feeds = list(self._pending), self._unwritten_feeds
        self._unwritten_feeds = set()
        messages = [entry.message for entry in entries if entry.message]
        try:
            loss = await asyncio.to_thread(
                self._journal.write,
                [entry.record for entry in entries if entry.record],
                messages,
                [self._checkpoints[feed] for feed in feeds],
                self.outbox.delivered,
            )
        except BaseException:
            self._unwritten_feeds |= feeds
            raise
        written = set(map(id, entries))  # some may have been dropped meanwhile
        while self._pending and id(self._pending[0]) in written:
            self._pending.popleft()
        self._stored_number = max([self._stored_number, *(m.number for m in messages)])
        self.outbox.release(self._stored_number)
        self._written.extend(_Entry(e.record, None, e.made) for e in entries if e.record)
        while len(self._written) > _REMEMBERED:
            self._forgotten_until = self._written.popleft().made
        if loss:
            self._repair(loss)
        if self._dropped_since is not None:
            since, self._dropped_since = self._dropped_since, None
            self._on_loss(since)
        self._last_write = time.time()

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
