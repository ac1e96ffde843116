"""The log of airings, indexed by time, feed and reference."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from rerunwatch.daemon.records import AiringRecord, ReferenceRecord
from rerunwatch.daemon.store.connection import META, PREFIX, Store
from rerunwatch.daemon.store.tables import PAGE, Table, pages, score_range
from rerunwatch.daemon.times.moments import utc

WAITING, REVIEWED = "waiting", "reviewed"


def review_state(airing: AiringRecord) -> str:
    """Empty for most airings, which need no person."""
    if airing.review and airing.review.decision != "noted":
        return REVIEWED
    return WAITING if airing.differences or airing.alternatives or not airing.complete else ""


AIRINGS = Table("airings", AiringRecord, ("feed", "reference"), {"review": review_state})
_MOVED = PREFIX + "airings:moved"  # from the id of one that was merged, to its entry's
_PRUNED = PREFIX + "airings:pruned"  # one member, so that ZADD GT keeps the latest cut

Filed = tuple[float, AiringRecord]  # an airing, and the moment that the indexes have it under


def filing_time(airing: AiringRecord, found: float | None = None) -> float:
    """An undated airing is filed under the moment at which it was first found, to expire by."""
    if airing.start:
        return airing.start.timestamp()
    return time.time() if found is None else found


def write_airings(transaction: Any, airings: Sequence[Filed]) -> None:
    """Queue writes, with no questions asked: `airings.writing` decides what to write."""
    AIRINGS.write(transaction, airings)
    if airings:
        transaction.hdel(_MOVED, *(airing.id for _, airing in airings))


def write_moves(transaction: Any, moved: Mapping[str, str]) -> None:
    if moved:
        transaction.hset(_MOVED, mapping=moved)


class Airings:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, store.redis

    def find(self, **which: Any) -> Iterator[AiringRecord]:
        """As `filed`, without the moments."""
        return (airing for _, airing in self.filed(**which))

    def filed(
        self,
        feed: str | None = None,
        reference: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        newest_first: bool = False,
        with_rejected: bool = False,
    ) -> Iterator[Filed]:
        """Those that started from `since` up to `until`. An undated airing lies in no period."""
        rows = AIRINGS.filed(
            self._store, since, until, newest_first, feed=feed, reference=reference
        )
        for moment, airing in rows:
            if (airing.start or not (since or until)) and (with_rejected or not airing.is_rejected):
                yield moment, airing

    def latest(self, feed: str, count: int) -> list[AiringRecord]:
        return self.get(self._redis.zrange(AIRINGS.index("feed", feed), -count, -1))

    def get(self, ids: Sequence[str | bytes]) -> list[AiringRecord]:
        """An id that was merged into another entry gives that entry."""
        moved = self.moved(ids)
        return AIRINGS.get(self._store, [moved.get(id, id) for id in ids])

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
                    queries.zrangebyscore(AIRINGS.index("feed", feed), first, last, withscores=True)
            *listed, scores = queries.zmscore(AIRINGS.by_time, ids).execute()
        moments = {id: score for id, score in zip(ids, scores, strict=True) if score is not None}
        moments |= {id.decode(): score for page in listed for id, score in page}
        found: dict[str, list[Filed]] = defaultdict(list)
        for airing in AIRINGS.get(self._store, list(moments)):
            found[airing.feed].append((moments[airing.id], airing))
        return found

    def feeds(self) -> list[str]:
        return AIRINGS.values(self._store, "feed")

    def references(self) -> list[str]:
        return AIRINGS.values(self._store, "reference")

    def count_waiting(self) -> int:
        return int(self._redis.zcard(AIRINGS.index("review", WAITING)))

    def index_reviews(self) -> Iterator[bool]:
        """Add what format 1 stored to the index of reviews, once. It yields after each page."""
        waiting = AIRINGS.index("review", WAITING)

        def write(page: dict[bytes, float], transaction: Any) -> None:
            states = {a.id: review_state(a) for a in AIRINGS.get(self._store, list(page))}
            transaction.multi()
            for id, state in states.items():
                if state:
                    transaction.zadd(AIRINGS.index("review", state), {id: page[id.encode()]})

        if not self._redis.hexists(META, "reviews"):
            for page in pages(self._store, AIRINGS.by_time, reverse=True):
                self._redis.transaction(partial(write, dict(page)), waiting)
                yield True
            self._redis.hset(META, "reviews", "indexed")

    def count_before(self, moment: datetime) -> int:
        return int(self._redis.zcount(AIRINGS.by_time, *score_range(None, moment)))

    def relabel(self, reference: ReferenceRecord) -> None:
        """Give a reference's title and tags to the airings of all its versions."""
        index, title, tags = (
            AIRINGS.index("reference", reference.id),
            reference.title,
            reference.tags,
        )

        def write(ids: list[bytes], transaction: Any) -> None:
            changed = {
                a.id: msgspec.json.encode(msgspec.structs.replace(a, title=title, tags=tags))
                for a in self.get(ids)
                if a.reference == reference.id and (a.title, a.tags) != (title, tags)
            }
            transaction.multi()
            if changed:
                transaction.hset(AIRINGS.key, mapping=changed)

        for page in pages(self._store, index):
            self._redis.transaction(partial(write, [id for id, _ in page]), index)

    def prune(self, before: datetime) -> int:
        """Delete the airings that started earlier, and count them."""
        self._redis.zadd(_PRUNED, {"before": before.timestamp()}, gt=True)
        count = AIRINGS.prune(self._store, before)
        for id, target in self._redis.hscan_iter(_MOVED, count=PAGE):
            if not self.get([target]):
                self._redis.hdel(_MOVED, id)
        return count

    def pruned_before(self) -> datetime | None:
        moment = self._redis.zscore(_PRUNED, "before")
        return None if moment is None else utc(moment)
