"""Keeping to one sender where several send to a port (RFC 3550, 8.2)."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from rerunwatch.core.sources.rtp import ssrc_of, without_rtp

_MAX_WAITING = 8192  # datagrams: two seconds of a 40 Mb/s multiplex

Sender = tuple[bytes, bytes]  # its address, and its SSRC if it sends RTP


def payloads(datagrams: Iterable[tuple[bytes, bytes]], silence_s: float) -> Iterator[bytes]:
    """The first sender's MPEG-TS; once it has been silent, the next one's since it stopped.

    Each datagram comes after its sender's address. One with no address says that no more are
    waiting, and gives empty bytes.
    """
    for (_, ssrc), run in groupby(_one_at_a_time(datagrams, silence_s), itemgetter(0)):
        own = map(itemgetter(1), run)
        yield from without_rtp(own) if ssrc else own


def _one_at_a_time(
    datagrams: Iterable[tuple[bytes, bytes]], silence_s: float
) -> Iterator[tuple[Sender, bytes]]:
    current: Sender = b"", b""
    waiting: deque[tuple[Sender, bytes]] = deque(maxlen=_MAX_WAITING)
    due, bare_in_a_row = 0.0, 0
    for address, data in datagrams:
        # Where bare MPEG-TS is cut inside packets, one datagram may look like RTP by chance.
        ssrc, is_bare = ssrc_of(data), bare_in_a_row > 1 and current == (address, b"")
        bare_in_a_row = 0 if ssrc else bare_in_a_row + bool(data)
        sender = current if is_bare else (address, ssrc)
        datagram = sender, data
        if sender == current and not waiting:
            yield datagram
        elif not address:
            if waiting and time.monotonic() >= due:
                [(current, _)] = Counter(sender for sender, _ in waiting).most_common(1)
                yield from (each for each in waiting if each[0] == current)
                waiting.clear()
            yield current, b""
        elif sender == current or not current[0]:
            current = sender
            waiting.clear()
            yield datagram
        else:
            due = due if waiting else time.monotonic() + silence_s
            waiting.append(datagram)
