"""Slows down whoever guesses at the password."""

import ipaddress
import time
from collections import OrderedDict, deque
from dataclasses import dataclass, field

from rerunwatch.daemon.text import short_hash

FREE_GUESSES = 5  # enough for a person's slips
_LONGEST_WAIT_S = 60.0
_FORGET_S = 900.0  # after the last wrong guess
_MAX_CLIENTS = 10_000
_IPV6_NETWORK = 64  # bits: one client has all the addresses below


@dataclass
class _Record:
    count: int = 0
    last: float = 0.0
    tried: deque[str] = field(default_factory=lambda: deque(maxlen=FREE_GUESSES))


class Guesses:
    """The same wrong password counts once, so a program with an old one locks nobody out."""

    def __init__(self) -> None:
        self._clients: OrderedDict[str, _Record] = OrderedDict()

    def wait_s(self, address: str) -> float:
        """Until this client's next guess is heard. The wait doubles with each wrong one."""
        record = self._clients.get(_client(address))
        if not record or record.count < FREE_GUESSES:
            return 0.0
        wait_s = min(2.0 ** min(record.count - FREE_GUESSES + 1, 10), _LONGEST_WAIT_S)
        return max(record.last + wait_s - time.monotonic(), 0.0)

    def wrong(self, address: str, guess: str) -> None:
        record = self._clients.pop(client := _client(address), None)
        if not record or time.monotonic() - record.last > _FORGET_S:
            record = _Record()
        if (digest := short_hash(guess)) not in record.tried:
            record.tried.append(digest)
            record.count, record.last = record.count + 1, time.monotonic()
        self._clients[client] = record
        if len(self._clients) > _MAX_CLIENTS:
            self._clients.popitem(last=False)


def _client(address: str) -> str:
    if ":" not in address or "." in address:
        return address
    return str(ipaddress.ip_network((address.partition("%")[0], _IPV6_NETWORK), strict=False))
