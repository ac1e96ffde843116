"""What repeats and has no name: the list as it was last found, and what is noted about items."""

import contextlib
from collections.abc import Sequence
from datetime import datetime

import msgspec
import redis
from msgspec import Struct

from rerunwatch.core.history.repeats import Parts, Showing
from rerunwatch.daemon.store.connection import PREFIX, Store

_LIST, _KEEPER = PREFIX + "history:repeats", PREFIX + "history:repeats:keeper"
_READ, _READ_S = PREFIX + "history:repeats:read", 60


class ItemPart(Struct, frozen=True):
    start: datetime | None
    end: datetime | None
    start_s: float  # the feed's own seconds
    end_s: float


class ItemShowing(Struct, frozen=True):
    feed: str
    start: datetime | None
    end: datetime | None
    start_s: float
    end_s: float
    parts: tuple[ItemPart, ...] = ()  # around its breaks, if it has any


class ItemRecord(Struct, frozen=True, kw_only=True):
    id: str
    duration_s: float  # without its breaks
    parts: int = 1  # the most that any showing has
    count: int
    in_breaks: int  # how many of its showings were
    first: datetime | None
    last: datetime | None
    feeds: tuple[str, ...]
    ignored: bool
    showings: tuple[ItemShowing, ...]


class Item(Struct, frozen=True):
    record: ItemRecord
    whole: list[Showing]  # the most typical in length first
    place: str | None  # of the thumbnail of a rerun that starts with it
    broken: list[list[Showing]] = []  # the parts of each whole showing that has breaks

    @property
    def parts(self) -> Parts:
        return {own[0]._replace(end_s=own[-1].end_s): own for own in self.broken}


class RepeatRecord(Struct, frozen=True, kw_only=True):
    """An item as it was when it was announced."""

    id: str
    feed: str  # of its latest showing
    duration_s: float
    count: int
    in_breaks: int
    first: datetime | None
    last: datetime | None
    feeds: tuple[str, ...]


class IgnoredItem(Struct, frozen=True, kw_only=True):
    id: str
    feed: str
    duration_s: float
    by: str
    at: datetime
    showing: Showing  # its latest then
    parts: dict[str, bytes]  # its signatures, by which it is known after its history has expired


class ItemList:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._decode = msgspec.json.Decoder(Item).decode

    def __len__(self) -> int:
        return int(self._redis.hlen(_LIST))

    def all(self) -> list[Item]:
        return list(map(self._decode, dict(self._redis.hscan_iter(_LIST, count=500)).values()))

    def get(self, id: str) -> Item | None:
        stored = self._redis.hget(_LIST, id)
        return self._decode(stored) if stored else None

    def replace(self, items: Sequence[Item]) -> None:
        """Only what has changed is written."""
        old = dict(self._redis.hscan_iter(_LIST, count=500))
        new = {item.record.id.encode(): msgspec.json.encode(item) for item in items}
        with self._redis.pipeline() as transaction:
            if gone := old.keys() - new.keys():
                transaction.hdel(_LIST, *gone)
            if changed := {id: item for id, item in new.items() if old.get(id) != item}:
                transaction.hset(_LIST, mapping=changed)
            transaction.execute()

    def remove(self, id: str) -> None:
        self._redis.hdel(_LIST, id)

    def note_read(self) -> None:
        with contextlib.suppress(redis.ResponseError):  # the store may be full
            self._redis.set(_READ, 1, ex=_READ_S)

    def is_being_read(self) -> bool:
        return bool(self._redis.exists(_READ))

    def claim(self, daemon: str, seconds: int) -> bool:
        """One daemon at a time keeps the list, so that each item is announced once."""
        claimed = self._redis.set(_KEEPER, daemon, nx=True, ex=seconds)
        if held := bool(claimed or self._redis.get(_KEEPER) == daemon.encode()):
            self._redis.expire(_KEEPER, seconds)
        return held

    def release(self, daemon: str) -> None:
        if self._redis.get(_KEEPER) == daemon.encode():
            self._redis.delete(_KEEPER)
