"""How far the files of a folder have been scanned and stored, for one feed and one library."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.text import short_hash

_KEPT_S = 90 * 86400  # after the last scan with that library; forgetting costs only time


class Resumption(msgspec.Struct, frozen=True):
    """A border up to which all is stored. Its bytes count from the start of its file."""

    lead_in: int
    position: int
    feed_s: float
    zero: float  # the date of the feed's second 0, in seconds since 1970
    timeline: str
    is_sure: bool  # that no leap of the timestamps has made the dates early


class ScannedFile(msgspec.Struct, frozen=True):
    done: bool = False
    resumption: Resumption | None = None


class Scanned:
    def __init__(self, store: Store, feed: str, library: str, service: str | None) -> None:
        self._redis = store.redis
        self._key = f"{PREFIX}scanned:{short_hash(feed, library, service)}"

    def of(self, files: Sequence[str]) -> list[ScannedFile]:
        return [
            msgspec.json.decode(record or b"{}", type=ScannedFile)
            for record in self._redis.hmget(self._key, files)
        ]

    def write(self, transaction: Any, files: Mapping[str, ScannedFile]) -> None:
        for file, state in files.items():
            transaction.hset(self._key, file, msgspec.json.encode(state))
        transaction.expire(self._key, _KEPT_S)
