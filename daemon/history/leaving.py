"""The entries of Redis's log that are next to go into the archive."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rerunwatch.daemon.archive.entries import LeavingRerun, LeavingSegment, stored_at
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import ARCHIVED, BYTES, CORRECTED, LOG, RERUNS, number_of
from rerunwatch.daemon.store.parts import join

PAGE = 2_000  # entries, which is about 30 MB

_ADVANCE = """
if (redis.call('HGET', KEYS[1], 'cursor') or '0-0') == ARGV[1] then
    redis.call('HSET', KEYS[1], 'cursor', ARGV[2])
    redis.call('HINCRBY', KEYS[1], 'bytes', ARGV[3])
    redis.call('HINCRBY', KEYS[1], 'reruns', ARGV[4])
end
"""
_SETTLE = """
if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then
    redis.call('HDEL', KEYS[1], ARGV[1])
end
"""


class Unarchived(NamedTuple):
    cursor: str  # the id of the last entry that is archived
    bytes: int
    age_s: float  # of the oldest
    now_s: float  # by Redis's clock, which numbers the entries
    corrections: int


class LeavingPage(NamedTuple):
    entries: list[LeavingSegment | LeavingRerun]
    cursor: str
    bytes: int


class Leaving:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis

    def state(self) -> Unarchived:
        with self._redis.pipeline(transaction=False) as pipeline:
            pipeline.hmget(ARCHIVED, "cursor", "bytes").get(BYTES).hlen(CORRECTED).time()
            (cursor, archived), size, corrections, (seconds, micros) = pipeline.execute()
        cursor, now_s = (cursor or b"0-0").decode(), seconds + micros / 1e6
        if not (oldest := self._redis.xrange(LOG, f"({cursor}", count=1)):
            return Unarchived(cursor, 0, 0, now_s, corrections)
        size = max(int(size or 0) - int(archived or 0), 1)
        return Unarchived(
            cursor, size, now_s - stored_at(number_of(oldest[0][0])), now_s, corrections
        )

    def read(self, cursor: str, size: float, before_s: float) -> LeavingPage:
        """What follows the cursor: so many bytes, and all that was stored before a time."""
        taken: list[tuple[int, Any]] = []
        total = 0
        for id, fields in self._redis.xrange(LOG, f"({cursor}", count=PAGE):
            if total >= size and stored_at(number_of(id)) >= before_s:
                break
            cursor, total = id.decode(), total + int(fields[b"bytes"])
            if b"redated" not in fields:  # its segment has those dates too
                taken.append((number_of(id), fields))
        with self._redis.pipeline(transaction=False) as pipeline:
            for _, fields in taken:
                pipeline.hgetall(fields[b"key"]).hget(RERUNS, fields.get(b"rerun", ""))
            found = pipeline.execute()
        entries: list[LeavingSegment | LeavingRerun] = []
        for (number, fields), held, record in zip(taken, found[::2], found[1::2], strict=True):
            if record:
                entries.append(LeavingRerun(number, record, held.get(b"webp")))
            elif held and b"outline" in fields:
                outline = held.pop(b"redated", fields[b"outline"])
                entries.append(LeavingSegment(number, fields[b"key"].decode(), outline, join(held)))
        return LeavingPage(entries, cursor, total)

    def advance(self, old: str, pages: Sequence[tuple[str, int, int]]) -> None:
        """Let these pages expire. Each is given by its cursor, its bytes and its reruns."""
        if pages:
            cursors, sizes, reruns = zip(*pages, strict=True)
            self._redis.eval(_ADVANCE, 1, ARCHIVED, old, cursors[-1], sum(sizes), sum(reruns))

    def corrections(self) -> dict[bytes, bytes]:
        """Deflated outlines by their segments' keys, and the records of reruns by their ids."""
        return dict(self._redis.hscan_iter(CORRECTED, count=PAGE))

    def settle(self, corrections: Mapping[bytes, bytes]) -> None:
        """These are in the archive. One that has been corrected again meanwhile stays."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for name, value in corrections.items():
                pipeline.eval(_SETTLE, 1, CORRECTED, name, value)
            pipeline.execute()
