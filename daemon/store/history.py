"""The feeds' history: one log of segments and reruns, whose oldest entries give way."""

import contextlib
import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby, islice
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import redis

from rerunwatch.core.formats.packing import deflate
from rerunwatch.daemon.archive.entries import SEQUENCE_BITS
from rerunwatch.daemon.records import RerunRecord, StoredRerun
from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.store.indexes import pages, score_range
from rerunwatch.daemon.store.parts import Parts, read_part, split

LOG, BYTES = PREFIX + "history", PREFIX + "history:bytes"
RERUNS, _ITEMS = PREFIX + "history:reruns", PREFIX + "history:items"
_RERUNS_BY_TIME = PREFIX + "history:reruns:by-time"
_SEARCHER = PREFIX + "history:searcher"
# With an archive: how far the log is in it, and what the log `held` when it was last within its
# limits; the corrections that the archive lacks; and its writer's lock.
ARCHIVED, CORRECTED = PREFIX + "history:archived", PREFIX + "history:corrected"
ARCHIVING = PREFIX + "lock:archiving"
_SEGMENT, _THUMBNAIL = PREFIX + "segment:", PREFIX + "thumbnail:"
_SEGMENT_OVERHEAD, _RERUN_OVERHEAD = 1300, 530  # Redis's own bytes, measured
_FREE_SHARE = 0.25  # of `maxmemory`, which history leaves to references and airings
_SEARCHER_S = 10
# Without a process that has the archive, the others stop keeping history for it after so long.
_HOLD_S = 86400
_SPARE_BYTES = 2e9  # the least that history may take while it waits for the archive
MAX_ARCHIVED_RERUNS = 50_000  # that are grouped into repeats, all in memory
PAGE = 200
_CHECKED = 64  # archived reruns at a time, of which many readers want only a few

_Filed = Iterator[tuple[float, bytes]]  # the records of reruns by their moments, the newest first
_decode = msgspec.json.Decoder(StoredRerun).decode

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
    redis.call('HSET', KEYS[3], 'redated', ARGV[2])
    redis.call('INCRBY', KEYS[2], ARGV[1])
end
if redis.call('EXISTS', KEYS[4]) == 1 then
    redis.call('HSET', KEYS[5], KEYS[3], ARGV[2])
end
"""
_ADD_RERUN = """
redis.call('ZADD', KEYS[5], ARGV[5], ARGV[2])
if redis.call('HSET', KEYS[3], ARGV[2], ARGV[3]) == 1 then
    redis.call('XADD', KEYS[1], '*', 'bytes', ARGV[1], 'key', KEYS[4], 'rerun', ARGV[2])
    redis.call('HINCRBY', KEYS[4], 'reruns', 1)
    redis.call('HDEL', KEYS[7], ARGV[2])
    local pictured = ARGV[4] ~= '' and redis.call('HSETNX', KEYS[4], 'webp', ARGV[4]) == 1
    redis.call('INCRBY', KEYS[2], ARGV[1] + (pictured and #ARGV[4] or 0))
elseif redis.call('EXISTS', KEYS[6]) == 1 then
    redis.call('HSET', KEYS[7], ARGV[2], ARGV[3])
end
"""
# It deletes before it counts, as a full Redis lets a script go on once that has written.
_TRIM = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local function order(id)
    return string.format('%020.0f %020.0f', id:match('(%d+)-(%d+)'))
end
local archived = redis.call('HGET', KEYS[6], 'cursor') or (ARGV[5] ~= '0' and '0-0')
if ARGV[5] ~= '0' and redis.call('TTL', KEYS[6]) < ARGV[5] / 2 then
    redis.pcall('HSETNX', KEYS[6], 'cursor', archived)
    redis.pcall('HSETNX', KEYS[6], 'held', redis.call('GET', KEYS[2]) or 0)
    redis.call('EXPIRE', KEYS[6], ARGV[5])
end
local function note_held(size)
    if ARGV[5] ~= '0' then
        redis.pcall('HSET', KEYS[6], 'held', size)
    end
end
local lost = 0
for _ = 1, ARGV[3] do
    local size = tonumber(redis.call('GET', KEYS[2]) or 0)
    local entry = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
    if not entry then
        redis.call('DEL', KEYS[2], KEYS[4])
        note_held(0)
        return {0, 0, 0, lost}
    end
    local age = now - entry[1]:match('%d+') / 1000
    local waits = archived and order(entry[1]) > order(archived)
    local is_within = size <= tonumber(ARGV[1]) and age < tonumber(ARGV[2])
    if is_within then
        note_held(size)
    end
    if is_within or (waits and size <= tonumber(ARGV[4])) then
        return {0, size, age, lost}
    end
    redis.call('XDEL', KEYS[1], entry[1])
    local _, freed, _, key, kind, id = unpack(entry[2])
    if waits then
        lost = lost + freed
    elseif archived then
        redis.call('HINCRBY', KEYS[6], 'bytes', -freed)
    end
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
return {1, 0, 0, lost}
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
    lost_bytes: int  # that had to go before the archive took them


def segment_key(reel: str, start_s: float) -> str:
    return f"{_SEGMENT}{reel}:{start_s}"


def segment_bytes(parts: Parts) -> int:
    return _SEGMENT_OVERHEAD + sum(map(len, parts.values()))


def write_rerun(transaction: Any, stored: StoredRerun, thumbnail: bytes | None) -> None:
    """Queue a rerun's writes. The reruns of one source share a thumbnail."""
    record = msgspec.json.encode(stored)
    keys = LOG, BYTES, RERUNS, _THUMBNAIL + stored.place, _RERUNS_BY_TIME, ARCHIVED, CORRECTED
    size = len(record) + _RERUN_OVERHEAD
    arguments = size, stored.rerun.id, record, thumbnail or b"", round(stored.showing[1], 3)
    transaction.eval(_ADD_RERUN, len(keys), *keys, *arguments)


def number_of(id: bytes) -> int:
    milliseconds, _, sequence = id.partition(b"-")
    return int(milliseconds) << SEQUENCE_BITS | int(sequence)


def _oldest(first: Any) -> float:
    return number_of(first[0][0]) if first else inf


def _after(entries: Any, otherwise: str) -> str:
    return f"({entries[-1][0].decode()}" if entries else otherwise


class HistoryStore:
    def __init__(self, store: Store) -> None:
        self.store, self._redis, self.archive = store, store.redis, store.archive

    def is_empty(self) -> bool:
        return not self._redis.xlen(LOG)

    def is_archived(self) -> bool:
        return bool(self.archive or self._redis.exists(ARCHIVED))  # another process may have it

    def add(self, segments: Mapping[str, Parts]) -> list[int]:
        """Store segments by their keys. Returns their numbers."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for key, parts in segments.items():
                rest = {name: part for name, part in parts.items() if name != "outline"}
                outline = deflate(parts["outline"])
                size = segment_bytes({**rest, "outline": outline})
                arguments = size, outline, *chain(*split(rest).items())
                pipeline.eval(_ADD_SEGMENT, 3, LOG, BYTES, key, *arguments)
            return [number_of(id) for id in pipeline.execute()]

    def redate(self, outlines: Mapping[str, bytes]) -> None:
        """Give stored segments, by their keys, outlines with better dates."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for key, outline in outlines.items():
                data = deflate(outline)
                keys = LOG, BYTES, key, ARCHIVED, CORRECTED
                pipeline.eval(_REDATE_SEGMENT, len(keys), *keys, 2 * len(data), data)
            pipeline.execute()

    def budget(self, wanted_bytes: float) -> int:
        """What history may take now: less than is wanted if Redis is near its own limit."""
        with contextlib.suppress(redis.exceptions.NoPermissionError):
            memory = self._redis.info("memory")
            if limit := memory.get("maxmemory"):
                others = memory["used_memory"] - int(self._redis.get(BYTES) or 0)
                wanted_bytes = min(wanted_bytes, (1 - _FREE_SHARE) * limit - others)
        return max(int(wanted_bytes), 0)

    def room(self, budget_bytes: int) -> int:
        """What it may take at most, which is more while some of it waits for the archive.

        A budget that has been lowered counts only once the archive has caught up with it.
        """
        if not self.is_archived():
            return budget_bytes
        held = int(self._redis.hget(ARCHIVED, "held") or self._redis.get(BYTES) or 0)
        return self.budget(max(2 * budget_bytes, 2 * held, _SPARE_BYTES))

    def trim(self, budget_bytes: int, retention_s: float, coming_bytes: int = 0) -> HistoryExtent:
        """Delete the oldest entries, a few at a time, until the rest are within both.

        Those that the archive lacks stay for as long as there is room.
        """
        more, lost, keys = True, 0, (LOG, BYTES, RERUNS, _ITEMS, _RERUNS_BY_TIME, ARCHIVED)
        limits = budget_bytes - coming_bytes, retention_s, PAGE
        holding = self.room(budget_bytes) - coming_bytes, _HOLD_S if self.archive else 0
        while more:
            more, size, age_s, gone = self._redis.eval(_TRIM, len(keys), *keys, *limits, *holding)
            lost += gone
        return HistoryExtent(size, max(age_s, 0), lost)

    def oldest(self) -> float:
        """Whatever is numbered below this has expired."""
        return _oldest(self._redis.xrange(LOG, count=1))

    def read(self, cursor: str = "-") -> HistoryPage:
        with self._redis.pipeline() as transaction:
            transaction.xrange(LOG, count=1)
            transaction.xrange(LOG, cursor, count=PAGE)
            first, found = transaction.execute()
        entries = [
            HistoryEntry(number_of(id), fields[b"key"].decode(), fields[kind], kind == b"redated")
            for id, fields in found
            for kind in fields.keys() & {b"outline", b"redated"}
        ]
        return HistoryPage(entries, _after(found, cursor), len(found) == PAGE, _oldest(first))

    def part(self, key: str, name: str) -> bytes:
        return read_part(self._redis, [key], name)[0]

    def reruns(self, archived: Sequence[bytes] = ()) -> list[StoredRerun]:
        """All that Redis has, and these of the archive's."""
        recent = dict(self._redis.hscan_iter(RERUNS, count=2000)).values()
        found = {stored.rerun.id: stored for stored in map(_decode, chain(archived, recent))}
        return sorted(found.values(), key=lambda stored: stored.showing[1:])

    def archived_reruns(self) -> list[bytes]:
        """The newest, as they are stored."""
        return [record for _, record in islice(self._archived(None, None), MAX_ARCHIVED_RERUNS)]

    def end(self) -> str:
        """The cursor from which only later entries are read."""
        return _after(self._redis.xrevrange(LOG, count=1), "-")

    def reruns_after(self, cursor: str) -> tuple[list[StoredRerun], str] | None:
        """Those in the next page of the log, if there is one, and the cursor to read on from."""
        found = self._redis.xrange(LOG, cursor, count=PAGE)
        ids = [fields[b"rerun"] for _, fields in found if b"rerun" in fields]
        records = filter(None, self._redis.hmget(RERUNS, ids) if ids else ())
        return ([*map(_decode, records)], _after(found, cursor)) if found else None

    def rerun_state(self) -> tuple[int, object]:
        """How many there are, and the latest: it changes when they do."""
        count = self._redis.hlen(RERUNS) + int(self._redis.hget(ARCHIVED, "reruns") or 0)
        return count, self._redis.zrange(_RERUNS_BY_TIME, -1, -1)

    def newest_reruns(
        self, since: datetime | None, until: datetime | None
    ) -> Iterator[tuple[float, RerunRecord]]:
        """Each with the moment that it is filed under. Undated ones come last."""
        runs = self._uncorrected(self._archived(since, until)), self._recent(since, until)
        for moment, own in groupby(
            heapq.merge(*runs, key=itemgetter(0), reverse=True), itemgetter(0)
        ):
            reruns = (_decode(record).rerun for _, record in own)
            both = {rerun.id: rerun for rerun in reruns}  # if it is in both, Redis's is the newer
            yield from ((moment, rerun) for rerun in both.values())

    def _recent(self, since: datetime | None, until: datetime | None) -> _Filed:
        for page in pages(self.store, _RERUNS_BY_TIME, *score_range(since, until), True):
            records = self._redis.hmget(RERUNS, [id for id, _ in page])
            for (_, moment), record in zip(page, records, strict=True):
                if record:
                    yield moment, record

    def _archived(self, since: datetime | None, until: datetime | None) -> _Filed:
        if self.archive:
            span = since.timestamp() if since else -inf, until.timestamp() if until else inf
            with self.archive().database.optional("The older reruns are left out"):
                yield from self.archive().newest_reruns(*span)

    def _uncorrected(self, archived: _Filed) -> _Filed:
        """Without those that Redis has under another date."""
        while page := list(islice(archived, _CHECKED)):
            ids = [_decode(record).rerun.id for _, record in page]
            moments = zip(page, self._redis.zmscore(_RERUNS_BY_TIME, ids), strict=True)
            yield from (filed for filed, moment in moments if moment in (None, filed[0]))

    def thumbnail(self, place: str) -> bytes | None:
        """WebP."""
        found: bytes | None = self._redis.hget(_THUMBNAIL + place, "webp")
        if self.archive and not found:
            with self.archive().database.optional("An older picture is left out"):
                return self.archive().thumbnail(place)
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
