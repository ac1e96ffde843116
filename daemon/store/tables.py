"""Records that are kept by id in one hash, and indexed by time in sorted sets beside it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from rerunwatch.daemon.store import indexes
from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.store.indexes import PAGE, pages, score_range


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
        self._decoder = msgspec.json.Decoder(kind)

    def index(self, field: str, value: str) -> str:
        return f"{self.key}:by-{field}:{value}"

    def write(self, transaction: Any, filed: Sequence[tuple[float, Row]]) -> None:
        moments: dict[str, dict[str, float]] = defaultdict(dict)
        for moment, row in filed:
            for index in self._indexes(row):
                moments[index][row.id] = moment
        if filed:
            transaction.hset(self.key, mapping=self._encode(transaction, [r for _, r in filed]))
        for index, members in moments.items():
            self._add(transaction, index, members)

    def erase(self, transaction: Any, row: Row, moment: float = 0) -> None:
        """A table whose indexes are split into blocks needs the moment that the row is under."""
        transaction.hdel(self.key, row.id)
        for index in self._indexes(row):
            indexes.remove(transaction, index, {row.id: moment})

    def get(self, store: Store, ids: Sequence[str | bytes]) -> list[Row]:
        """Those that exist."""
        keys = [id.encode() if isinstance(id, str) else id for id in ids]
        return self._decode(store, keys, store.redis.hmget(self.key, keys)) if keys else []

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
        keys = [self.index(*each) for each in wanted.items()] or [self.by_time]
        if len(keys) > 1:
            keys.sort(key=lambda key: indexes.count(store, key, *period))
        for page in pages(store, keys[0], *period, newest_first):
            ids = [id for id, _ in page]
            stored = store.redis.hmget(self.key, ids)
            moments = compress(map(itemgetter(1), page), stored)
            filed: Iterable[tuple[float, Row]]
            filed = zip(moments, self._decode(store, ids, stored), strict=True)
            # An index may still list a row whose field has changed since.
            for field, value in wanted.items():
                filed = [each for each in filed if self._by[field](each[1]) == value]
            yield from filed

    def values(self, store: Store, field: str) -> list[str]:
        return store.suffixes(self.index(field, ""))

    def prune(self, store: Store, before: datetime) -> int:
        """Delete the earlier rows, a page at a time, and count them."""
        period, count = score_range(None, before), 0
        while page := dict(next(pages(store, self.by_time, *period, size=PAGE), ())):
            count += indexes.delete_rows(store, self.by_time, self.key, page)
        for field in self._by:
            for value in self.values(store, field):
                indexes.trim(store.redis, self.index(field, value), period[1])
        return count

    def _indexes(self, row: Row) -> list[str]:
        values = ((field, value_of(row)) for field, value_of in self._by.items())
        return [self.by_time, *(self.index(field, value) for field, value in values if value)]

    def _add(self, transaction: Any, index: str, scores: Mapping[str, float]) -> None:
        transaction.zadd(index, scores)

    def _encode(self, transaction: Any, rows: Sequence[Row]) -> dict[str, bytes]:
        return {row.id: msgspec.json.encode(row) for row in rows}

    def _decode(self, store: Store, ids: Sequence[bytes], rows: Sequence[bytes]) -> list[Row]:
        return [self._decoder.decode(row) for row in rows if row]
