"""Keeping to one sender where several send to a port (RFC 3550, 8.2)."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator

_MAX_WAITING = 8192  # datagrams: two seconds of a 40 Mb/s multiplex

Datagram = tuple[bytes, bytes]  # who sent it, and its bytes


def one_at_a_time(datagrams: Iterable[Datagram], silence_s: float) -> Iterator[Datagram]:
    """The first sender's datagrams; once it has been silent, the next one's since it stopped.

    A datagram with no sender says that no more are waiting, and is passed on.
    """
    current = b""
    waiting: deque[Datagram] = deque(maxlen=_MAX_WAITING)
    due = 0.0
    for datagram in datagrams:
        sender = datagram[0]
        if sender == current and not waiting:
            yield datagram
        elif not sender:
            if waiting and time.monotonic() >= due:
                [(current, _)] = Counter(sender for sender, _ in waiting).most_common(1)
                yield from (each for each in waiting if each[0] == current)
                waiting.clear()
            yield current, b""
        elif sender == current or not current:
            current = sender
            waiting.clear()
            yield datagram
        else:
            due = due if waiting else time.monotonic() + silence_s
            waiting.append(datagram)
