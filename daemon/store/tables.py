"""Records that are kept by id in one hash, and indexed by time in sorted sets beside it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from rerunwatch.daemon.store.connection import PREFIX, Store

PAGE = 1000
_FIRST_PAGE = 64  # many readers want only a few rows


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


Row = TypeVar("Row", bound=_HasId)


class Table(Generic[Row]):
    """A row is filed under a moment, in seconds since 1970: among all, and by each field of `by`.

    `derived` names further indexes, and gives a row's value in each. An empty value is not indexed.
    Writes are queued in the caller's transaction. A row replaces the one that had its id.
    """

    def __init__(
        self,
        name: str,
        kind: type[Row],
        by: Sequence[str] = ("feed",),
        derived: Mapping[str, Callable[[Row], str]] = {},
    ) -> None:
        self.name, self.kind = name, kind
        self._by: dict[str, Callable[[Row], str]] = {field: attrgetter(field) for field in by}
        self._by |= derived
        self.key, self.by_time = PREFIX + name, f"{PREFIX}{name}:by-time"
        self._decode = msgspec.json.Decoder(kind).decode

    def index(self, field: str, value: str) -> str:
        return f"{self.key}:by-{field}:{value}"

    def write(self, transaction: Any, filed: Sequence[tuple[float, Row]]) -> None:
        indexes: dict[str, dict[str, float]] = defaultdict(dict)
        for moment, row in filed:
            for index in self._indexes(row):
                indexes[index][row.id] = moment
        if filed:
            transaction.hset(self.key, mapping={r.id: msgspec.json.encode(r) for _, r in filed})
        for index, members in indexes.items():
            transaction.zadd(index, members)

    def erase(self, transaction: Any, row: Row) -> None:
        transaction.hdel(self.key, row.id)
        for index in self._indexes(row):
            transaction.zrem(index, row.id)

    def get(self, store: Store, ids: Sequence[str | bytes]) -> list[Row]:
        """Those that exist."""
        return [self._decode(row) for row in store.redis.hmget(self.key, ids) if row] if ids else []

    def filed(
        self,
        store: Store,
        since: datetime | None = None,
        until: datetime | None = None,
        newest_first: bool = False,
        **where: str | None,
    ) -> Iterator[tuple[float, Row]]:
        """The rows from `since` up to, but without, `until` whose fields have the given values."""
        wanted = {field: value for field, value in where.items() if value}
        period = score_range(since, until)
        indexes = [self.index(*each) for each in wanted.items()] or [self.by_time]
        index = min(indexes, key=lambda key: store.redis.zcount(key, *period))
        for page in pages(store, index, *period, newest_first):
            found = store.redis.hmget(self.key, [id for id, _ in page])
            for (_, moment), stored in zip(page, found, strict=True):
                # An index may still list a row whose field has changed since.
                row = self._decode(stored) if stored else None
                if row and all(self._by[field](row) == value for field, value in wanted.items()):
                    yield moment, row

    def values(self, store: Store, field: str) -> list[str]:
        return store.suffixes(self.index(field, ""))

    def prune(self, store: Store, before: datetime) -> int:
        """Delete the earlier rows, a page at a time, and count them."""
        period, count = score_range(None, before), 0
        while ids := store.redis.zrangebyscore(self.by_time, *period, start=0, num=PAGE):
            with store.redis.pipeline() as transaction:
                count += transaction.hdel(self.key, *ids).zrem(self.by_time, *ids).execute()[0]
        for field in self._by:
            for value in self.values(store, field):
                store.redis.zremrangebyscore(self.index(field, value), *period)
        return count

    def _indexes(self, row: Row) -> list[str]:
        values = ((field, value_of(row)) for field, value_of in self._by.items())
        return [self.by_time, *(self.index(field, value) for field, value in values if value)]


def score_range(since: datetime | None, until: datetime | None) -> tuple[str, str]:
    """From `since` up to, but without, `until`."""
    low = repr(since.timestamp()) if since else "-inf"
    return low, f"({until.timestamp()!r}" if until else "+inf"


def pages(
    store: Store, index: str, low: str = "-inf", high: str = "+inf", reverse: bool = False
) -> Iterator[Sequence[tuple[bytes, float]]]:
    """Paged by score, not by rank, so that rows stored meanwhile shift nothing."""
    (first, last), skip = (high, low) if reverse else (low, high), 0
    size = _FIRST_PAGE
    while page := store.redis.zrange(
        index, first, last, desc=reverse, byscore=True, offset=skip, num=size, withscores=True
    ):
        yield page
        edge = page[-1][1]
        ties = sum(score == edge for _, score in page)
        skip = skip + ties if first == repr(edge) else ties
        first, size = repr(edge), min(4 * size, PAGE)
