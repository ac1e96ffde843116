"""Keeping to one sender where several send to a port (RFC 3550, 8.2)."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

from rerunwatch.core.sources.datagrams import Run
from rerunwatch.core.sources.rtp import ssrc_of, without_rtp

_MAX_WAITING, _MAX_WAITING_BYTES = 8192, 10 << 20  # two seconds of a 40 Mb/s multiplex

Sender = tuple[bytes, bytes]  # its address, and its SSRC if it sends RTP


def payloads(runs: Iterable[Run], silence_s: float) -> Iterator[bytes]:
    """The first sender's MPEG-TS; once it has been silent, the next one's since it stopped.

    A run with no address says that no more datagrams are waiting, and gives empty bytes.
    """
    for (_, ssrc), group in groupby(_one_at_a_time(runs, silence_s), itemgetter(0)):
        own = map(itemgetter(1), group)
        yield from without_rtp(chain.from_iterable(own)) if ssrc else map(b"".join, own)


def _one_at_a_time(runs: Iterable[Run], silence_s: float) -> Iterator[tuple[Sender, list[bytes]]]:
    current: Sender = b"", b""
    waiting = _Waiting()
    due, bare_in_a_row = 0.0, 0
    for address, datagrams in runs:
        if not address:
            if waiting.datagrams and time.monotonic() >= due:
                current, taken = waiting.take_busiest()
                yield current, taken
            yield current, [b""]
        elif address == current[0] and set(map(ssrc_of, datagrams)) == {current[1]}:
            bare_in_a_row = 0 if current[1] else bare_in_a_row + len(datagrams)
            waiting.clear()
            yield current, datagrams
        else:
            for data in datagrams:
                # Where bare MPEG-TS is cut inside packets, one may look like RTP by chance.
                ssrc, is_bare = ssrc_of(data), bare_in_a_row > 1 and current == (address, b"")
                bare_in_a_row = 0 if ssrc else bare_in_a_row + 1
                sender = current if is_bare else (address, ssrc)
                if sender == current or not current[0]:
                    current = sender
                    waiting.clear()
                    yield sender, [data]
                else:
                    due = due if waiting.datagrams else time.monotonic() + silence_s
                    waiting.add(sender, data)


class _Waiting:
    """The newest datagrams of other senders, since the current one was last heard."""

    def __init__(self) -> None:
        self.datagrams: deque[tuple[Sender, bytes]] = deque()
        self._bytes = 0

    def add(self, sender: Sender, data: bytes) -> None:
        self.datagrams.append((sender, data))
        self._bytes += len(data)
        while self._bytes > _MAX_WAITING_BYTES or len(self.datagrams) > _MAX_WAITING:
            self._bytes -= len(self.datagrams.popleft()[1])

    def clear(self) -> None:
        self.datagrams.clear()
        self._bytes = 0

    def take_busiest(self) -> tuple[Sender, list[bytes]]:
        sizes = Counter[Sender]()
        for sender, data in self.datagrams:
            sizes[sender] += len(data)
        [(busiest, _)] = sizes.most_common(1)
        taken = [data for sender, data in self.datagrams if sender == busiest]
        self.clear()
        return busiest, taken
