"""The log of airings, indexed by time, feed and reference."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from rerunwatch.daemon.records import AiringRecord, ReferenceRecord
from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.store.indexes import PAGE, pages, score_range
from rerunwatch.daemon.times.moments import utc

_RECORDS = PREFIX + "airings"
_BY_TIME = PREFIX + "airings:by-time"
_BY_FEED = PREFIX + "airings:by-feed:"
_BY_REFERENCE = PREFIX + "airings:by-reference:"
_MOVED = PREFIX + "airings:moved"  # from the id of one that was merged, to its entry's
_PRUNED = PREFIX + "airings:pruned"  # one member, so that ZADD GT keeps the latest cut
_decode = msgspec.json.Decoder(AiringRecord).decode

Filed = tuple[float, AiringRecord]  # an airing, and the moment that the indexes have it under


def feed_key(feed: str) -> str:
    """Every write of one of the feed's airings changes this key, so it is the one to WATCH."""
    return _BY_FEED + feed


def filing_time(airing: AiringRecord, found: float | None = None) -> float:
    """An undated airing is filed under the moment at which it was first found, to expire by."""
    if airing.start:
        return airing.start.timestamp()
    return time.time() if found is None else found


def write_airings(transaction: Any, airings: Sequence[Filed]) -> None:
    """Queue writes, with no questions asked: `airings.writing` decides what to write."""
    indexes: dict[str, dict[str, float]] = defaultdict(dict)
    for moment, airing in airings:
        for index in _indexes(airing):
            indexes[index][airing.id] = moment
    if airings:
        transaction.hset(_RECORDS, mapping={a.id: msgspec.json.encode(a) for _, a in airings})
        transaction.hdel(_MOVED, *(airing.id for _, airing in airings))
    for index, members in indexes.items():
        transaction.zadd(index, members)


def write_airing(transaction: Any, airing: AiringRecord) -> None:
    write_airings(transaction, [(filing_time(airing), airing)])


def write_moves(transaction: Any, moved: Mapping[str, str]) -> None:
    if moved:
        transaction.hset(_MOVED, mapping=moved)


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
        """The airings that started at or after `since` and before `until`, in order.

        An undated airing lies in no period.
        """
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
                if not airing or (airing.start is None and (since or until)):
                    continue
                # In format 1, one that turned out to be a sibling's stayed in the other's index.
                if feed in (None, airing.feed) and reference in (None, airing.reference):
                    yield moment, airing

    def latest(self, feed: str, count: int) -> list[AiringRecord]:
        return self.get(self._redis.zrange(_BY_FEED + feed, -count, -1))

    def get(self, ids: Sequence[str | bytes]) -> list[AiringRecord]:
        """An id that was merged into another entry gives that entry."""
        moved = self.moved(ids)
        records = self._redis.hmget(_RECORDS, [moved.get(id, id) for id in ids]) if ids else []
        return [_decode(record) for record in records if record]

    def moved(self, ids: Sequence[Any], depth: int = 8) -> dict[Any, str]:
        """For those that were merged into another entry, its id."""
        targets = self._redis.hmget(_MOVED, ids) if ids else []
        found = {id: target.decode() for id, target in zip(ids, targets, strict=True) if target}
        # Its entry may have been merged again.
        further = self.moved(list(found.values()), depth - 1) if found and depth else {}
        return {id: further.get(target, target) for id, target in found.items()}

    def all_moved(self) -> dict[str, str]:
        return {old.decode(): new.decode() for old, new in self._redis.hscan_iter(_MOVED)}

    def around(
        self, periods: Mapping[str, Sequence[tuple[float, float]]], ids: Sequence[str]
    ) -> dict[str, list[Filed]]:
        """By feed: those that are filed in its periods, and those with these ids."""
        with self._redis.pipeline(transaction=False) as queries:
            for feed, own in periods.items():
                for first, last in own:
                    queries.zrangebyscore(_BY_FEED + feed, first, last, withscores=True)
            *listed, scores = queries.zmscore(_BY_TIME, ids).execute()
        moments = {id: score for id, score in zip(ids, scores, strict=True) if score is not None}
        moments |= {id.decode(): score for page in listed for id, score in page}
        records = self._redis.hmget(_RECORDS, list(moments)) if moments else []
        found: dict[str, list[Filed]] = defaultdict(list)
        for airing in map(_decode, filter(None, records)):
            found[airing.feed].append((moments[airing.id], airing))
        return found

    def feeds(self) -> list[str]:
        return self._named(_BY_FEED)

    def references(self) -> list[str]:
        return self._named(_BY_REFERENCE)

    def count_before(self, moment: datetime) -> int:
        return int(self._redis.zcount(_BY_TIME, "-inf", f"({moment.timestamp()!r}"))

    def relabel(self, reference: ReferenceRecord) -> None:
        """Give a reference's title and tags to the airings of all its versions."""
        index, title, tags = _BY_REFERENCE + reference.id, reference.title, reference.tags

        def write(ids: list[bytes], transaction: Any) -> None:
            changed = {
                a.id: msgspec.json.encode(msgspec.structs.replace(a, title=title, tags=tags))
                for a in self.get(ids)
                if a.reference == reference.id and (a.title, a.tags) != (title, tags)
            }
            transaction.multi()
            if changed:
                transaction.hset(_RECORDS, mapping=changed)

        for page in pages(self._redis, index, "-inf", "+inf", False):
            self._redis.transaction(partial(write, [id for id, _ in page]), index)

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
        for id, target in self._redis.hscan_iter(_MOVED, count=PAGE):
            if not self.get([target]):
                self._redis.hdel(_MOVED, id)
        return count

    def pruned_before(self) -> datetime | None:
        moment = self._redis.zscore(_PRUNED, "before")
        return None if moment is None else utc(moment)

    def _named(self, prefix: str) -> list[str]:
        keys = self._redis.scan_iter(prefix + "*", 10_000)
        return sorted({key.decode().removeprefix(prefix) for key in keys})
