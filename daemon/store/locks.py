"""Which daemon watches which feed, by redis-py's locks."""

import contextlib
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from redis.exceptions import LockError

from rerunwatch.daemon.store.connection import PREFIX, Store

LOCK_S = 8.0
MAX_DAEMONS = 64  # that share one list of feeds
# Each feed's last holder. It outlives the lock, so that a write can be refused after a take-over.
HOLDERS = PREFIX + "holders"
_FEED, _SEAT = PREFIX + "lock:feed:", PREFIX + "lock:seat:"


@dataclass(frozen=True)
class LockStatus:
    """The locks as one daemon finds them."""

    daemons: int  # that have its list of feeds, itself included
    rank: int  # how many of them started before it
    watchers: dict[str, str]  # for each feed that another daemon has locked, that one's name
    lapsed: set[str]  # feeds whose holder neither renewed the lock nor let go
    lost: set[str]  # feeds that it held, and another has taken


class Locks:
    """One call at a time. The daemon must have claimed its name."""

    def __init__(self, store: Store, daemon: str) -> None:
        self.token = self._seniority = _new_token(daemon)
        self.held: dict[str, Any] = {}
        self.seen_others = False
        self._redis, self._daemon = store.redis, daemon
        self._seat: Any = None

    def renew(self, group: str, feeds: Sequence[str]) -> LockStatus:
        """Keep every lock, and a seat among the daemons of this group."""
        feeds = list(dict.fromkeys([*self.held, *feeds]))
        seats = [f"{_SEAT}{group}:{number}" for number in range(MAX_DAEMONS)]
        # One transaction, as Redis may sync its file after each.
        with self._redis.pipeline() as transaction:
            transaction.mget(seats + [_FEED + feed for feed in feeds])
            transaction.hmget(HOLDERS, [*feeds, ""])
            for lock in filter(None, [self._seat, *self.held.values()]):
                arguments = lock.local.token, int(LOCK_S * 1000)
                transaction.eval(lock.LUA_REACQUIRE_SCRIPT, 1, lock.name, *arguments)
            tokens, holders = (list(map(_text, found)) for found in transaction.execute()[:2])
        seated = dict(zip(seats, tokens, strict=False))
        self._sit(seated)
        peers = [token for token in seated.values() if self._is_anothers(token)]
        survey = LockStatus(
            len(peers) + 1, sum(str(p) < self._seniority for p in peers), {}, set(), set()
        )
        for feed, token, holder in zip(feeds, tokens[len(seats) :], holders, strict=False):
            if self._is_anothers(token):
                survey.watchers[feed] = _name(token)
            elif self._is_anothers(holder):
                survey.lapsed.add(feed)
            if feed in self.held and not self._keep(feed, token, holder):
                survey.lost.add(feed)
        if survey.lost:  # it joins as the youngest, so that no feed is handed back for nothing
            self._stand_up()
            self._seniority = _new_token(self._daemon)
        self.seen_others |= bool(peers or survey.watchers)
        return survey

    def take(self, feeds: Sequence[str]) -> bool:
        """All of them or none. From here on, their last holder's writes are refused."""
        locks: dict[str, Any] = {}
        for feed in sorted(feeds):
            if (lock := self._acquire(_FEED + feed, self.token)) is None:
                for taken in locks.values():
                    _release(taken)
                return False
            locks[feed] = lock
        self._redis.hset(HOLDERS, mapping=dict.fromkeys(feeds, self.token))
        self.held |= locks
        return True

    def release(self, feeds: Collection[str]) -> None:
        def let_go(transaction: Any) -> None:
            holders = zip(feeds, transaction.hmget(HOLDERS, list(feeds)), strict=True)
            own = [feed for feed, holder in holders if _text(holder) == self.token]
            transaction.multi()
            for feed in own:
                transaction.hset(HOLDERS, feed, "")

        if feeds:
            self._redis.transaction(let_go, HOLDERS)
        for feed in feeds:
            _release(self.held.pop(feed))

    def leave(self) -> None:
        self._stand_up()
        self.release(list(self.held))

    def _keep(self, feed: str, token: str | None, holder: str | None) -> bool:
        """A lock that only ran out, as in an outage of Redis, is still ours."""
        return token == holder == self.token or (holder in (None, self.token) and self.take([feed]))

    def _sit(self, seated: dict[str, str | None]) -> None:
        if self._seat and seated.get(self._seat.name) == self._seniority:
            return
        self._stand_up()
        for seat, token in seated.items():
            if not self._seat and not self._is_anothers(token):
                self._seat = self._acquire(seat, self._seniority)

    def _stand_up(self) -> None:
        seat, self._seat = self._seat, None
        if seat:
            _release(seat)

    def _acquire(self, key: str, own: str) -> Any:
        lock = self._redis.lock(key, LOCK_S, blocking=False, thread_local=False)
        token = _text(self._redis.get(key))
        if token and not self._is_anothers(token):  # left by an earlier run under this name
            with contextlib.suppress(LockError):
                lock.do_release(token)
        return lock if lock.acquire(token=own) else None

    def _is_anothers(self, token: str | None) -> bool:
        return bool(token) and _name(token) != self._daemon


def _new_token(daemon: str) -> str:
    return f"{time.time_ns():020}:{daemon}"


def _release(lock: Any) -> None:
    with contextlib.suppress(LockError):  # it has run out
        lock.release()


def _text(token: bytes | None) -> str | None:
    return None if token is None else token.decode()


def _name(token: str | None) -> str:
    return (token or "").partition(":")[2]
