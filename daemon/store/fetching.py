"""Fetching a part for a thread that must not wait for a Redis that is away."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import redis

from rerunwatch.daemon.store.outages import is_away

_PATIENCE_S = 1.0


class Fetcher:
    """After one failure it fails at once, until someone else finds that Redis answers."""

    def __init__(self, read: Callable[[str, str], bytes]) -> None:
        self.reachable = True
        self._read = read
        self._threads = ThreadPoolExecutor(2, "fetching")  # one may hang on a dead connection

    def __call__(self, key: str, name: str) -> bytes | None:
        if not self.reachable:
            return None
        reading = self._threads.submit(self._read, key, name)
        try:
            return reading.result(_PATIENCE_S)
        except (TimeoutError, redis.RedisError) as error:
            if isinstance(error, redis.RedisError) and not is_away(error):
                raise
            reading.cancel()
            self.reachable = False
            return None
