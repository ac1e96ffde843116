"""One daemon's writes: records, checkpoints and outbox, in one transaction that can be repeated."""

import threading
import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from rerunwatch.daemon.airings.merging import Route
from rerunwatch.daemon.airings.writing import plan
from rerunwatch.daemon.records import AiringRecord, BreakRecord, Checkpoint
from rerunwatch.daemon.store.connection import LEASE, LEASE_S, META, PREFIX, Store
from rerunwatch.daemon.store.coverage import write_checkpoint
from rerunwatch.daemon.store.kinds import write_record
from rerunwatch.daemon.store.locks import HOLDERS
from rerunwatch.daemon.text import token, topic_level

_BROKERS, _OUTBOX = PREFIX + "brokers", PREFIX + "outbox:"
COMMANDS = ""  # the name of the outbox that commands write to, which no daemon can have
POSTED = _OUTBOX + COMMANDS
_MAX_POSTED = 10_000  # while no daemon runs


class TakenOver(Exception):
    def __init__(self, feeds: set[str]) -> None:
        self.feeds = feeds


class Message(msgspec.Struct, frozen=True):
    number: int
    topic: str
    payload: msgspec.Raw


@dataclass(frozen=True)
class Loss:
    """Redis no longer holds everything that it acknowledged."""

    kept_until: float | None  # when the last write that it still has was made


def feed_topic(feed: str, kind: str) -> str:
    return f"rerunwatch/{topic_level(feed)}/{kind}"


def encode_event(kind: str, type: str, record: Any) -> tuple[str, bytes]:
    """The topic and the payload that publish a record."""
    payload = msgspec.json.encode({"type": type, **msgspec.to_builtins(record)})
    return feed_topic(record.feed, kind), payload


def post(transaction: Any, topic: str, payload: bytes) -> None:
    """Leave a command's message for a daemon to publish. Watch `POSTED`; this calls MULTI."""
    last = transaction.zrange(POSTED, -1, -1, withscores=True)
    number = max(time.time_ns() // 1000, int(last[0][1]) + 1 if last else 0)
    transaction.multi()
    message = Message(number, topic, msgspec.Raw(payload))
    transaction.zadd(POSTED, {msgspec.json.encode(message): number})
    transaction.zremrangebyrank(POSTED, 0, -_MAX_POSTED - 1)


class Journal:
    def __init__(self, store: Store, daemon: str) -> None:
        self.daemon, self._store, self._redis = daemon, store, store.redis
        self._lease = LEASE + daemon
        self._outbox = _OUTBOX + daemon
        self._mark = f"{PREFIX}mark:{daemon}"
        self._run = token()
        self._acknowledged = 0
        self._identity = store.identity()

    def claim(self) -> bool:
        """Take the daemon's name, waiting out the lease of one that was killed."""
        deadline = time.monotonic() + LEASE_S + 0.5
        while not self._redis.set(self._lease, self._run, nx=True, px=int(LEASE_S * 1000)):
            if time.monotonic() > deadline:
                return False
            threading.Event().wait(0.05)  # time.sleep fails under libfaketime
        return True

    def release(self) -> None:
        self._redis.delete(self._lease)

    def bequest(self, count: int) -> list[Message]:
        """The oldest waiting messages, unless their daemon is running."""
        return [] if self._redis.exists(self._lease) else self.waiting(0, count)

    def drop_adopted(self, delivered: int) -> None:
        """Drop the messages up to this number, which another daemon's outbox has now."""
        self._redis.zremrangebyscore(self._outbox, "-inf", delivered)

    def write(
        self,
        records: Sequence[object],
        messages: Sequence[Message],
        checkpoints: Sequence[Checkpoint],
        delivered: int,
        held: Mapping[str, str] | None = None,
        set_back: Container[str] = (),
    ) -> Loss | None:
        """Write all or nothing, and drop the messages numbered up to `delivered`.

        `held` has the token of each feed's lock. Raises TakenOver if another has had one since.
        `set_back` has the ids of airings whose dates a clock has gone over twice.
        """
        identity = self._store.identity()  # also refuses a replacement in another format
        count = self._acknowledged + 1
        # A ledger's last word on an airing holds all that it knows, and its best date.
        airings = list({r.id: r for r in records if isinstance(r, AiringRecord)}.values())
        breaks = [record for record in records if isinstance(record, BreakRecord)]
        route = Route(published=True, set_back=lambda airing: airing.id in set_back)

        def queue(transaction: Any) -> None:
            if held:
                holders = zip(held.items(), transaction.hmget(HOLDERS, list(held)), strict=True)
                if lost := {f for (f, own), last in holders if last not in (None, own.encode())}:
                    raise TakenOver(lost)
            changes = plan(self._store, transaction, airings, route, breaks=breaks)
            transaction.multi()
            transaction.hget(META, "identity")
            transaction.hmget(self._mark, "run", "count", "time")
            changes.queue(transaction)
            for record in records:
                if not isinstance(record, AiringRecord | BreakRecord):
                    write_record(transaction, record)
            for message in messages:
                transaction.zadd(self._outbox, {msgspec.json.encode(message): message.number})
            transaction.zremrangebyscore(self._outbox, "-inf", delivered)
            for checkpoint in checkpoints:
                write_checkpoint(transaction, checkpoint)
            mark = {"run": self._run, "count": count, "time": time.time()}
            transaction.hset(self._mark, mapping=mark)
            transaction.set(self._lease, self._run, px=int(LEASE_S * 1000))

        replies = self._redis.transaction(queue, *([HOLDERS] if held else []))
        found_identity, (run, kept, kept_until), *_ = replies
        same_store = found_identity == self._identity.encode()
        same_run = same_store and run == self._run.encode()
        intact = same_store and (int(kept) if same_run else 0) >= self._acknowledged
        self._identity = identity if found_identity else self._store.identity()
        self._acknowledged = count
        return None if intact else Loss(float(kept_until) if same_run else None)

    def waiting(self, after: int, count: int) -> list[Message]:
        """The oldest messages in the outbox that are numbered above `after`."""
        members = self._redis.zrangebyscore(self._outbox, f"({after}", "+inf", start=0, num=count)
        return [msgspec.json.decode(member, type=Message) for member in members]

    def outbox_range(self) -> tuple[int, int]:
        """The numbers before the first waiting message and of the last."""
        ends = [self._redis.zrange(self._outbox, end, end, withscores=True) for end in (0, -1)]
        if all(ends):
            return int(ends[0][0][1]) - 1, int(ends[1][0][1])
        start = time.time_ns() // 1000  # above any number in a backup that may be restored
        return start, start

    def knows_broker(self, address: str) -> bool:
        return bool(self._redis.sismember(_BROKERS, address))

    def remember_broker(self, address: str) -> None:
        self._redis.sadd(_BROKERS, address)
