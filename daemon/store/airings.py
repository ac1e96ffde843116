"""The log of airings, indexed by time, feed and reference."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from rerunwatch.daemon.records import AiringRecord, Reference
from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.store.indexes import PAGE, pages, score_range
from rerunwatch.daemon.times import utc

_RECORDS = PREFIX + "airings"
_BY_TIME = PREFIX + "airings:by-time"
_BY_FEED = PREFIX + "airings:by-feed:"
_BY_REFERENCE = PREFIX + "airings:by-reference:"
_PRUNED = PREFIX + "airings:pruned"  # one member, so that ZADD GT keeps the latest cut
_decode = msgspec.json.Decoder(AiringRecord).decode

Filed = tuple[float, AiringRecord]  # an airing, and the moment that the indexes have it under


def write_airing(transaction: Any, airing: AiringRecord) -> None:
    """Queue an airing's writes. Doing so twice stores it once."""
    transaction.hset(_RECORDS, airing.id, msgspec.json.encode(airing))
    # An undated airing, from a file, is filed under the moment at which it was first found.
    score = airing.start.timestamp() if airing.start else time.time()
    for index in _indexes(airing):
        transaction.zadd(index, {airing.id: score}, nx=airing.start is None)


def erase_airing(transaction: Any, airing: AiringRecord) -> None:
    transaction.hdel(_RECORDS, airing.id)
    for index in _indexes(airing):
        transaction.zrem(index, airing.id)


def _indexes(airing: AiringRecord) -> tuple[str, str, str]:
    return _BY_TIME, _BY_FEED + airing.feed, _BY_REFERENCE + airing.reference


class Airings:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis

    def find(
        self,
        *,
        feed: str | None = None,
        reference: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        newest_first: bool = False,
    ) -> Iterator[AiringRecord]:
        """The airings that started at or after `since` and before `until`, in order."""
        return (airing for _, airing in self.filed(feed, reference, since, until, newest_first))

    def filed(
        self,
        feed: str | None = None,
        reference: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        newest_first: bool = False,
    ) -> Iterator[Filed]:
        low, high = score_range(since, until)
        indexes = [_BY_FEED + feed] if feed else []
        indexes += [_BY_REFERENCE + reference] if reference else []
        index = min(indexes or [_BY_TIME], key=lambda key: self._redis.zcount(key, low, high))
        bounds = (high, low) if newest_first else (low, high)
        for page in pages(self._redis, index, *bounds, newest_first):
            records = self._redis.hmget(_RECORDS, [id for id, _ in page])
            for (_, moment), record in zip(page, records, strict=True):
                airing = _decode(record) if record else None
                # An airing that turned out to be a sibling's stays in its first reference's index.
                if airing and feed in (None, airing.feed) and reference in (None, airing.reference):
                    yield moment, airing

    def latest(self, feed: str, count: int) -> list[AiringRecord]:
        return self.get(self._redis.zrange(_BY_FEED + feed, -count, -1))

    def get(self, ids: Sequence[str | bytes]) -> list[AiringRecord]:
        records = self._redis.hmget(_RECORDS, ids) if ids else []
        return [_decode(record) for record in records if record]

    def feeds(self) -> list[str]:
        return self._named(_BY_FEED)

    def references(self) -> list[str]:
        return self._named(_BY_REFERENCE)

    def count_before(self, moment: datetime) -> int:
        return int(self._redis.zcount(_BY_TIME, "-inf", f"({moment.timestamp()!r}"))

    def add_missing(self, airings: Sequence[Filed]) -> int:
        """Store those whose ids the log lacks, and count them."""
        stored = self._redis.zmscore(_BY_TIME, [airing.id for _, airing in airings])
        new = {f[1].id: f for f, score in zip(airings, stored, strict=True) if score is None}
        indexes: dict[str, dict[str, float]] = {}
        for moment, airing in new.values():
            for index in _indexes(airing):
                indexes.setdefault(index, {})[airing.id] = moment
        if new:
            with self._redis.pipeline() as transaction:
                records = {id: msgspec.json.encode(airing) for id, (_, airing) in new.items()}
                transaction.hset(_RECORDS, mapping=records)
                for index, members in indexes.items():
                    transaction.zadd(index, members)
                transaction.execute()
        return len(new)

    def relabel(self, reference: Reference) -> None:
        """Give a reference's title and tags to the airings of its current version."""
        title, tags = reference.title, reference.tags
        for page in pages(self._redis, _BY_REFERENCE + reference.id, "-inf", "+inf", False):
            if changed := {
                a.id: msgspec.json.encode(msgspec.structs.replace(a, title=title, tags=tags))
                for a in self.get([id for id, _ in page])
                if (a.reference, a.version) == (reference.id, reference.version)
                and (a.title, a.tags) != (title, tags)
            }:
                self._redis.hset(_RECORDS, mapping=changed)

    def prune(self, before: datetime) -> int:
        """Delete the airings that started earlier, a page at a time, and count them."""
        self._redis.zadd(_PRUNED, {"before": before.timestamp()}, gt=True)
        high, count = f"({before.timestamp()!r}", 0
        while ids := self._redis.zrangebyscore(_BY_TIME, "-inf", high, start=0, num=PAGE):
            with self._redis.pipeline() as transaction:
                count += transaction.hdel(_RECORDS, *ids).zrem(_BY_TIME, *ids).execute()[0]
        for prefix in (_BY_FEED, _BY_REFERENCE):
            for name in self._named(prefix):
                self._redis.zremrangebyscore(prefix + name, "-inf", high)
        return count

    def pruned_before(self) -> datetime | None:
        moment = self._redis.zscore(_PRUNED, "before")
        return None if moment is None else utc(moment)

    def _named(self, prefix: str) -> list[str]:
        keys = self._redis.scan_iter(prefix + "*", 10_000)
        return sorted({key.decode().removeprefix(prefix) for key in keys})
