"""The edges of the recordings that were stored last, until their neighbours are scanned."""

import time
from typing import Literal

import msgspec

from rerunwatch.core.edges import Edge
from rerunwatch.daemon.store.connection import PREFIX, Store

_EDGES = PREFIX + "edges"
_BY_AGE = PREFIX + "edges:by-age"
_KEPT = 400  # at about 100 kB each

Side = Literal["head", "tail"]


class Edges:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis

    def put(self, feed: str, side: Side, moment: float, edge: Edge) -> None:
        """`moment` is when the recording starts or ends, in seconds since 1970."""
        name = msgspec.json.encode((feed, side, round(moment, 3)))
        oldest = [each for each in self._redis.zrange(_BY_AGE, 0, -_KEPT) if each != name]
        with self._redis.pipeline() as transaction:
            if oldest:
                transaction.hdel(_EDGES, *oldest).zrem(_BY_AGE, *oldest)
            transaction.hset(_EDGES, name, msgspec.msgpack.encode(edge))
            transaction.zadd(_BY_AGE, {name: time.time()}).execute()

    def near(
        self, feed: str, side: Side, moment: float, reach_s: float
    ) -> list[tuple[float, Edge]]:
        found = []
        for name in self._redis.zrange(_BY_AGE, 0, -1):
            *whose, when = msgspec.json.decode(name)
            is_near = whose == [feed, side] and abs(when - moment) < reach_s
            if is_near and (packed := self._redis.hget(_EDGES, name)):
                found.append((when, msgspec.msgpack.decode(packed, type=Edge)))
        return found
