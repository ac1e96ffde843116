"""The log of airings, indexed by time, feed and reference."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.store.connection import PREFIX, Store

_RECORDS = PREFIX + "airings"
_BY_TIME = PREFIX + "airings:by-time"
_BY_FEED = PREFIX + "airings:by-feed:"
_BY_REFERENCE = PREFIX + "airings:by-reference:"
_PAGE = 1000
_decode = msgspec.json.Decoder(AiringRecord).decode


def write_airing(transaction: Any, airing: AiringRecord) -> None:
    """Queue an airing's writes. Doing so twice stores it once."""
    transaction.hset(_RECORDS, airing.id, msgspec.json.encode(airing))
    # An undated airing, from a file, is filed under the moment at which it was first found.
    score = airing.start.timestamp() if airing.start else time.time()
    for index in (_BY_TIME, _BY_FEED + airing.feed, _BY_REFERENCE + airing.reference):
        transaction.zadd(index, {airing.id: score}, nx=airing.start is None)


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
        low = repr(since.timestamp()) if since else "-inf"
        high = f"({until.timestamp()!r}" if until else "+inf"
        indexes = [_BY_FEED + feed] if feed else []
        indexes += [_BY_REFERENCE + reference] if reference else []
        index = min(indexes or [_BY_TIME], key=lambda key: self._redis.zcount(key, low, high))
        bounds = (high, low) if newest_first else (low, high)
        for ids in self._pages(index, *bounds, newest_first):
            for airing in self.get(ids):
                # An airing that turned out to be a sibling's stays in its first reference's index.
                if feed in (None, airing.feed) and reference in (None, airing.reference):
                    yield airing

    def latest(self, feed: str, count: int) -> list[AiringRecord]:
        return self.get(self._redis.zrange(_BY_FEED + feed, -count, -1))

    def get(self, ids: Sequence[str | bytes]) -> list[AiringRecord]:
        records = self._redis.hmget(_RECORDS, ids) if ids else []
        return [_decode(record) for record in records if record]

    def _pages(self, index: str, first: str, last: str, reverse: bool) -> Iterator[Sequence[bytes]]:
        """Paged by score, not by rank, so that airings stored meanwhile shift nothing."""
        skip = 0
        while page := self._redis.zrange(
            index, first, last, desc=reverse, byscore=True, offset=skip, num=_PAGE, withscores=True
        ):
            yield [id for id, _ in page]
            edge = page[-1][1]
            ties = sum(score == edge for _, score in page)
            skip = skip + ties if first == repr(edge) else ties
            first = repr(edge)
