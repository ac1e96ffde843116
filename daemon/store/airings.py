"""The log of airings, indexed by time, feed and reference."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from rerunwatch.daemon.records import AiringRecord, ReferenceRecord
from rerunwatch.daemon.store import indexes, packed_airings
from rerunwatch.daemon.store.connection import META, PREFIX, Store, atomically
from rerunwatch.daemon.store.indexes import PAGE, pages, score_range
from rerunwatch.daemon.store.tables import Table
from rerunwatch.daemon.times.moments import utc

WAITING, REVIEWED = "waiting", "reviewed"


def review_state(airing: AiringRecord) -> str:
    """Empty for most airings, which need no person."""
    if airing.review and airing.review.decision != "noted":
        return REVIEWED
    return WAITING if airing.differences or airing.alternatives or not airing.complete else ""


class _AiringTable(Table[AiringRecord]):
    """Airings are many and kept for ever, so their rows are packed and their indexes split.

    One whose moment changes must be erased before it is written again.
    """

    _add = staticmethod(indexes.add)
    _encode = staticmethod(packed_airings.pack)
    _decode = staticmethod(packed_airings.unpack)


AIRINGS = _AiringTable("airings", AiringRecord, ("feed", "reference"), {"review": review_state})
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
        page = next(pages(self._store, AIRINGS.index("feed", feed), reverse=True, size=count), ())
        return self.get([id for id, _ in reversed(page)])

    def first_moment(self) -> datetime | None:
        page = next(pages(self._store, AIRINGS.by_time, size=1), None)
        return utc(page[0][1]) if page else None

    def moment_of(self, entry: AiringRecord) -> float:
        """The one that it is filed under. Only the indexes know an undated entry's."""
        own = () if entry.start else pages(self._store, AIRINGS.index("feed", entry.feed))
        found = (moment for page in own for id, moment in page if id.decode() == entry.id)
        return filing_time(entry, next(found, None))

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
        ranges = [(AIRINGS.index("feed", f), *each) for f, own in periods.items() for each in own]
        moments = {id.decode(): at for page in indexes.read(self._store, ranges) for id, at in page}
        found: dict[str, list[Filed]] = defaultdict(list)
        for each in AIRINGS.get(self._store, list(dict.fromkeys([*ids, *moments]))):
            found[each.feed].append((moments.get(each.id) or self.moment_of(each), each))
        return found

    def feeds(self) -> list[str]:
        return AIRINGS.values(self._store, "feed")

    def references(self) -> list[str]:
        return AIRINGS.values(self._store, "reference")

    def count_waiting(self) -> int:
        return indexes.count(self._store, AIRINGS.index("review", WAITING))

    def upgrade(self) -> Iterator[bool]:
        """Write again what format 1 stored, once. It yields after each page.

        That packs the rows, splits the indexes, and fills the index of reviews.
        """

        def write(page: dict[bytes, float], transaction: Any) -> None:
            rows = transaction.hmget(AIRINGS.key, list(page))
            rows = [None if row and packed_airings.is_packed(row) else row for row in rows]
            old = packed_airings.unpack(self._store, list(page), rows)
            filed = [(page[each.id.encode()], each) for each in old]
            transaction.multi()
            AIRINGS.write(transaction, filed)

        if not self._redis.hexists(META, "packed"):
            for page in pages(self._store, AIRINGS.by_time, reverse=True):
                self._redis.transaction(partial(write, dict(page)), AIRINGS.key)
                yield True
            self._redis.hset(META, "packed", "all")

    def count_before(self, moment: datetime) -> int:
        return indexes.count(self._store, AIRINGS.by_time, *score_range(None, moment))

    def relabel(self, reference: ReferenceRecord) -> None:
        """Give a reference's title and tags to the airings of all its versions."""
        index = AIRINGS.index("reference", reference.id)
        title, tags = reference.title, reference.tags

        def write(ids: list[bytes], transaction: Any) -> None:
            changed = [
                replace(each, title=title, tags=tags)
                for each in self.get(ids)
                if each.reference == reference.id and (each.title, each.tags) != (title, tags)
            ]
            transaction.multi()
            if changed:
                transaction.hset(AIRINGS.key, mapping=packed_airings.pack(transaction, changed))

        for page in pages(self._store, index):
            self._redis.transaction(partial(write, [id for id, _ in page]), index)

    def prune(self, before: datetime) -> int:
        """Delete the airings that started earlier, and count them."""
        cut = "ZADD", _PRUNED, "GT", before.timestamp(), "before"
        atomically(self._redis, ("ZREM", _PRUNED, ""), cut)  # the first deletes nothing
        count = AIRINGS.prune(self._store, before)
        for id, target in self._redis.hscan_iter(_MOVED, count=PAGE):
            if not self.get([target]):
                self._redis.hdel(_MOVED, id)
        return count

    def pruned_before(self) -> datetime | None:
        moment = self._redis.zscore(_PRUNED, "before")
        return None if moment is None else utc(moment)
