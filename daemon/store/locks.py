"""Which daemon watches which feed.

Each daemon keeps one short-lived key alive, its *presence*. A feed is locked while the presence of
its holder lasts, so renewing costs the same for any number of feeds.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.text import token

LOCK_S = 8.0
# Each feed's last holder. It outlives the lock, so that a write can be refused after a take-over.
HOLDERS = PREFIX + "holders"
_CHANGE = PREFIX + "lock:change"  # a new token whenever the holders change
_DAEMONS, _PRESENCE = PREFIX + "lock:daemons", PREFIX + "lock:daemon:"
# In one step, so that of two daemons that announce the same thing, the later one knows it.
_RENEW = """
redis.call('SET', ARGV[1] .. ARGV[2], ARGV[3], 'PX', ARGV[4])
redis.call('SADD', KEYS[1], ARGV[2])
local others = {}
for _, name in ipairs(redis.call('SMEMBERS', KEYS[1])) do
    local presence = redis.call('GET', ARGV[1] .. name)
    if not presence then redis.call('SREM', KEYS[1], name)
    elseif name ~= ARGV[2] then others[#others + 1] = presence end
end
return {redis.call('GET', KEYS[2]) or '', others}
"""


class Presence(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a running daemon tells the others."""

    pool: str = ""  # equal for those that share feeds out
    spare: int = 0  # how many more feeds it could watch
    leaving: bool = False
    offers: frozenset[str] = frozenset()  # feeds that it would hand over
    # Offered feeds that it means to take, each with the time since which it has been watching it.
    standing_by: dict[str, float | None] = {}
    unable: frozenset[str] = frozenset()  # those of them that it could not open beside their holder
    token: str = ""  # in the holders of its feeds
    seniority: str = ""

    @property
    def daemon(self) -> str:
        return _name(self.token)


@dataclass(frozen=True)
class LockStatus:
    """The locks as one daemon finds them."""

    others: list[Presence] = field(default_factory=list)  # of every pool
    peers: list[Presence] = field(default_factory=list)  # of its own, unless they are leaving
    rank: int = 0  # how many of its peers started before it
    watchers: dict[str, str] = field(default_factory=dict)  # of the feeds that others have locked
    lapsed: set[str] = field(default_factory=set)  # feeds whose holder went without letting go
    lost: set[str] = field(default_factory=set)  # feeds that it held, and another has taken


class Locks:
    """One call at a time. The daemon must have claimed its name."""

    def __init__(self, store: Store, daemon: str) -> None:
        self.token = _new_token(daemon)
        self.held: set[str] = set()
        self._redis, self._daemon = store.redis, daemon
        self._presence = Presence(token=self.token, seniority=self.token)
        self._holders: dict[str, str] = {}
        self._change = b""  # as of which they were read

    def renew(self, presence: Presence) -> LockStatus:
        """Keep every lock, and say how this daemon stands."""
        seniority = self._presence.seniority
        self._presence = replace(presence, token=self.token, seniority=seniority)
        change, others = self._announce()
        if not change or change != self._change:
            holders = self._redis.hgetall(HOLDERS).items()
            self._holders = {feed.decode(): holder.decode() for feed, holder in holders}
            self._change = change
            # A holder may have come since the presences were read, and must not pass for gone.
            others = self._announce()[1] if holders else others
        peers = [each for each in others if each.pool == presence.pool and not each.leaving]
        status = LockStatus(others, peers, sum(peer.seniority < seniority for peer in peers))
        names = {each.token: each.daemon for each in others}
        for feed, holder in self._holders.items():
            if holder in names:
                status.watchers[feed] = names[holder]
            elif self._is_anothers(holder):
                status.lapsed.add(feed)
        # A lock that only ran out, as in an outage of Redis, is still ours.
        for feed in [feed for feed in self.held if self._holders.get(feed) != self.token]:
            if feed in self._holders or not self.take([feed]):
                status.lost.add(feed)
        if status.lost:  # it goes on as the youngest, so that no feed is handed back for nothing
            self._presence = replace(self._presence, seniority=_new_token(self._daemon))
        return status

    def take(self, feeds: Sequence[str]) -> bool:
        """All of them or none. From here on, their last holder's writes are refused."""

        def claim(transaction: Any) -> bool:
            holders = {(holder or b"").decode() for holder in transaction.hmget(HOLDERS, feeds)}
            for holder in filter(self._is_anothers, holders):
                transaction.watch(key := _PRESENCE + _name(holder))
                if (found := transaction.get(key)) and _decode(found).token == holder:
                    return False
            transaction.multi()
            self._queue_renewal(transaction)
            transaction.hset(HOLDERS, mapping=dict.fromkeys(feeds, self.token))
            transaction.set(_CHANGE, token())
            return True

        if taken := bool(self._redis.transaction(claim, HOLDERS, value_from_callable=True)):
            self.held.update(feeds)
        return taken

    def release(self, feeds: Collection[str]) -> None:
        def let_go(transaction: Any) -> None:
            holders = zip(feeds, transaction.hmget(HOLDERS, list(feeds)), strict=True)
            own = [feed for feed, holder in holders if holder == self.token.encode()]
            transaction.multi()
            if own:
                transaction.hset(HOLDERS, mapping=dict.fromkeys(own, "")).set(_CHANGE, token())

        if feeds:
            self._redis.transaction(let_go, HOLDERS)
        self.held.difference_update(feeds)

    def leave(self) -> None:
        self.release(list(self.held))
        self._redis.delete(_PRESENCE + self._daemon)

    def _announce(self) -> tuple[bytes, list[Presence]]:
        change, others = self._queue_renewal(self._redis)
        return change, list(map(_decode, others))

    def _queue_renewal(self, redis: Any) -> Any:
        own = self._daemon, msgspec.json.encode(self._presence), int(LOCK_S * 1000)
        return redis.eval(_RENEW, 2, _DAEMONS, _CHANGE, _PRESENCE, *own)

    def _is_anothers(self, holder: str) -> bool:
        """What an earlier run under this daemon's name left is free to it."""
        return bool(holder) and _name(holder) != self._daemon


_decode = msgspec.json.Decoder(Presence).decode


def _new_token(daemon: str) -> str:
    return f"{time.time_ns():020}:{daemon}"


def _name(holder: str) -> str:
    return holder.partition(":")[2]
