"""The feeds' history: one log of segments and reruns, whose oldest entries give way."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import redis

from rerunwatch.core.formats.packing import deflate
from rerunwatch.daemon.records import RerunRecord, StoredRerun
from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.store.indexes import pages, score_range
from rerunwatch.daemon.store.parts import Parts, read_part, split

_LOG, _BYTES = PREFIX + "history", PREFIX + "history:bytes"
_RERUNS, _ITEMS = PREFIX + "history:reruns", PREFIX + "history:items"
_RERUNS_BY_TIME = PREFIX + "history:reruns:by-time"
_SEARCHER = PREFIX + "history:searcher"
_SEGMENT, _THUMBNAIL = PREFIX + "segment:", PREFIX + "thumbnail:"
_SEGMENT_OVERHEAD, _RERUN_OVERHEAD = 1300, 530  # Redis's own bytes, measured
_FREE_SHARE = 0.25  # of `maxmemory`, which history leaves to references and airings
_SEARCHER_S = 10
PAGE = 200

# Scripts, since a write whose answer was lost is made again, and must count once.
_ADD_SEGMENT = """
if redis.call('EXISTS', KEYS[3]) == 0 then
    redis.call('HSET', KEYS[3], unpack(ARGV, 3))
    redis.call('INCRBY', KEYS[2], ARGV[1])
    return redis.call('XADD', KEYS[1], '*', 'bytes', ARGV[1], 'key', KEYS[3], 'outline', ARGV[2])
end
return redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1][1]
"""
_REDATE_SEGMENT = """
if redis.call('EXISTS', KEYS[3]) == 1 then
    redis.call('XADD', KEYS[1], '*', 'bytes', ARGV[1], 'key', KEYS[3], 'redated', ARGV[2])
    redis.call('INCRBY', KEYS[2], ARGV[1])
end
"""
_ADD_RERUN = """
redis.call('ZADD', KEYS[5], ARGV[5], ARGV[2])
if redis.call('HSET', KEYS[3], ARGV[2], ARGV[3]) == 1 then
    redis.call('XADD', KEYS[1], '*', 'bytes', ARGV[1], 'key', KEYS[4], 'rerun', ARGV[2])
    redis.call('HINCRBY', KEYS[4], 'reruns', 1)
    local pictured = ARGV[4] ~= '' and redis.call('HSETNX', KEYS[4], 'webp', ARGV[4]) == 1
    redis.call('INCRBY', KEYS[2], ARGV[1] + (pictured and #ARGV[4] or 0))
end
"""
# It deletes before it counts, as a full Redis lets a script go on once that has written.
_TRIM = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
for _ = 1, ARGV[3] do
    local size = tonumber(redis.call('GET', KEYS[2]) or 0)
    local entry = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
    if not entry then
        redis.call('DEL', KEYS[2], KEYS[4])
        return {0, 0, 0}
    end
    local age = now - entry[1]:match('%d+') / 1000
    if size <= tonumber(ARGV[1]) and age < tonumber(ARGV[2]) then
        return {0, size, age}
    end
    redis.call('XDEL', KEYS[1], entry[1])
    local _, freed, _, key, kind, id = unpack(entry[2])
    if kind == 'rerun' then
        redis.call('HDEL', KEYS[3], id)
        redis.call('ZREM', KEYS[5], id)
    end
    if kind ~= 'rerun' or redis.call('HINCRBY', key, 'reruns', -1) <= 0 then
        freed = freed + redis.call('HSTRLEN', key, 'webp')
        redis.call('DEL', key)
    end
    redis.call('DECRBY', KEYS[2], freed)
end
return {1, 0, 0}
"""


class HistoryEntry(NamedTuple):
    number: int  # its place in the log
    key: str
    outline: bytes  # deflated
    redated: bool  # it has better dates than an earlier entry with its key


@dataclass(frozen=True)
class HistoryPage:
    entries: list[HistoryEntry]
    cursor: str  # to read on from
    more: bool
    oldest: float  # whatever is numbered below this has expired


class HistoryExtent(NamedTuple):
    bytes: int
    age_s: float


def segment_key(reel: str, start_s: float) -> str:
    return f"{_SEGMENT}{reel}:{start_s}"


def segment_bytes(parts: Parts) -> int:
    return _SEGMENT_OVERHEAD + sum(map(len, parts.values()))


def write_rerun(transaction: Any, stored: StoredRerun, thumbnail: bytes | None) -> None:
    """Queue a rerun's writes. The reruns of one source share a thumbnail."""
    record = msgspec.json.encode(stored)
    keys = _LOG, _BYTES, _RERUNS, _THUMBNAIL + stored.place, _RERUNS_BY_TIME
    size = len(record) + _RERUN_OVERHEAD
    arguments = size, stored.rerun.id, record, thumbnail or b"", round(stored.showing[1], 3)
    transaction.eval(_ADD_RERUN, len(keys), *keys, *arguments)


def _number(id: bytes) -> int:
    milliseconds, _, sequence = id.partition(b"-")
    return int(milliseconds) << 20 | int(sequence)


class HistoryStore:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, store.redis

    def is_empty(self) -> bool:
        return not self._redis.xlen(_LOG)

    def add(self, segments: Mapping[str, Parts]) -> list[int]:
        """Store segments by their keys. Returns their numbers."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for key, parts in segments.items():
                rest = {name: part for name, part in parts.items() if name != "outline"}
                outline = deflate(parts["outline"])
                size = segment_bytes({**rest, "outline": outline})
                arguments = size, outline, *chain(*split(rest).items())
                pipeline.eval(_ADD_SEGMENT, 3, _LOG, _BYTES, key, *arguments)
            return [_number(id) for id in pipeline.execute()]

    def redate(self, outlines: Mapping[str, bytes]) -> None:
        """Give stored segments, by their keys, outlines with better dates."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for key, outline in outlines.items():
                data = deflate(outline)
                pipeline.eval(_REDATE_SEGMENT, 3, _LOG, _BYTES, key, len(data), data)
            pipeline.execute()

    def budget(self, wanted_bytes: float) -> int:
        """What history may take now: less than is wanted if Redis is near its own limit."""
        with contextlib.suppress(redis.exceptions.NoPermissionError):
            memory = self._redis.info("memory")
            if limit := memory.get("maxmemory"):
                others = memory["used_memory"] - int(self._redis.get(_BYTES) or 0)
                wanted_bytes = min(wanted_bytes, (1 - _FREE_SHARE) * limit - others)
        return max(int(wanted_bytes), 0)

    def trim(self, budget_bytes: int, retention_s: float) -> HistoryExtent:
        """Delete the oldest entries, a few at a time, until the rest are within both."""
        more, keys = True, (_LOG, _BYTES, _RERUNS, _ITEMS, _RERUNS_BY_TIME)
        while more:
            more, size, age_s = self._redis.eval(
                _TRIM, len(keys), *keys, budget_bytes, retention_s, PAGE
            )
        return HistoryExtent(size, max(age_s, 0))

    def read(self, cursor: str = "-") -> HistoryPage:
        with self._redis.pipeline() as transaction:
            transaction.xrange(_LOG, count=1)
            transaction.xrange(_LOG, cursor, count=PAGE)
            first, found = transaction.execute()
        entries = [
            HistoryEntry(_number(id), fields[b"key"].decode(), fields[kind], kind == b"redated")
            for id, fields in found
            for kind in fields.keys() & {b"outline", b"redated"}
        ]
        cursor = f"({found[-1][0].decode()}" if found else cursor
        oldest = _number(first[0][0]) if first else float("inf")
        return HistoryPage(entries, cursor, len(found) == PAGE, oldest)

    def part(self, key: str, name: str) -> bytes:
        return read_part(self._redis, [key], name)[0]

    def reruns(self) -> list[StoredRerun]:
        decode = msgspec.json.Decoder(StoredRerun).decode
        records = dict(self._redis.hscan_iter(_RERUNS, count=2000))
        return sorted(map(decode, records.values()), key=lambda stored: stored.showing[1:])

    def rerun_state(self) -> tuple[int, object]:
        """How many there are, and the latest: it changes when they do."""
        return self._redis.hlen(_RERUNS), self._redis.zrange(_RERUNS_BY_TIME, -1, -1)

    def newest_reruns(
        self, since: datetime | None, until: datetime | None
    ) -> Iterator[tuple[float, RerunRecord]]:
        """Each with the moment that it is filed under. Undated ones come last."""
        decode = msgspec.json.Decoder(StoredRerun).decode
        for page in pages(self._store, _RERUNS_BY_TIME, *score_range(since, until), True):
            records = self._redis.hmget(_RERUNS, [id for id, _ in page])
            for (_, moment), record in zip(page, records, strict=True):
                if record:
                    yield moment, decode(record).rerun

    def thumbnail(self, place: str) -> bytes | None:
        """WebP."""
        found: bytes | None = self._redis.hget(_THUMBNAIL + place, "webp")
        return found

    def items(self) -> dict[str, tuple[str, float, float]]:
        """For each item that was last stored, one of its showings."""
        kind = dict[str, tuple[str, float, float]]
        return msgspec.json.decode(self._redis.get(_ITEMS) or b"{}", type=kind)

    def remember_items(self, items: Mapping[str, Sequence[object]]) -> None:
        with contextlib.suppress(redis.ResponseError):  # the store may be full
            self._redis.set(_ITEMS, msgspec.json.encode(items))

    def offer_to_search(self) -> None:
        """Tell commands that a daemon holds the history, so that they need not load it."""
        self._redis.set(_SEARCHER, 1, ex=_SEARCHER_S)

    def withdraw_offer(self) -> None:
        self._redis.delete(_SEARCHER)

    def has_searcher(self) -> bool:
        return bool(self._redis.exists(_SEARCHER))
