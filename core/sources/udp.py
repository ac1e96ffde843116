"""Receiving UDP on a thread, into a queue that takes memory only while the reader is behind.

FFmpeg's own queue is a ring, all of which comes to be resident however little of it is in use.
"""

import ipaddress
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from math import exp
from queue import Empty, SimpleQueue
from urllib.parse import parse_qsl, urlsplit

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import CHUNK_BYTES
from rerunwatch.core.sources.datagrams import Run, inbox_of
from rerunwatch.core.sources.mpegts.framing import PACKET
from rerunwatch.core.sources.senders import payloads

_QUEUE_BYTES = 24 << 20  # five seconds of a 40 Mb/s multiplex
_SOCKET_BYTES = 4 << 20
# Work that is done in bursts finds the caches warm. A socket of that size holds four times this
# much of a 40 Mb/s multiplex, so it is visited no more often.
_BATCH_S = 0.22  # out of step with every usual picture rate, so that some pictures arrive on time
# A sender that leaves no gap this long, for so long, paces its datagrams and sends no bursts.
_GAP_S, _PACED_AFTER_S, _RETRY_S = 0.012, 1.0, 10.0
_RATE_OVER_S = 0.2
_MAX_FILL = 1 / 8  # of a small buffer in one pause; the kernel counts a datagram about twice
_TAKEOVER_S = 1.0  # of a sender's silence, before another is listened to
# Linux's numbers, which Python 3.11 does not name.
_IP_ADD_SOURCE_MEMBERSHIP, _MCAST_JOIN_SOURCE_GROUP, _IP_MULTICAST_ALL = 39, 46, 49


def receive(url: str, timeout_s: float, cleanup: ExitStack) -> Iterator[bytes]:
    """The MPEG-TS that is sent to a udp or rtp address. Silence is a TimeoutError."""
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    senders = [name for name in options.get("sources", parts.username or "").split(",") if name]
    family, *_, address = socket.getaddrinfo(
        parts.hostname or options.get("localaddr", "0.0.0.0"), parts.port, type=socket.SOCK_DGRAM
    )[0]
    is_group = ipaddress.ip_address(address[0]).is_multicast
    if "block" in options or (senders and not is_group):
        raise MediaError("can choose its senders only as in udp://SENDER@GROUP:PORT")
    socket_bytes, queued = (int(options.get(name, 0)) for name in ("buffer_size", "fifo_size"))
    if not (0 <= socket_bytes < 1 << 31 and queued >= 0):
        raise ValueError
    listener = cleanup.enter_context(socket.socket(family, socket.SOCK_DGRAM))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, socket_bytes or _SOCKET_BYTES)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, is_group)
    listener.setblocking(False)
    if not is_group:
        listener.bind((options["localaddr"], parts.port) if "localaddr" in options else address)
    else:
        listener.bind(address)
        if family == socket.AF_INET:
            _join(listener, senders, options.get("localaddr", "0.0.0.0"))
        else:
            _join_ipv6(listener, senders)
    receiver = _Receiver(listener, PACKET * queued or _QUEUE_BYTES, min(_TAKEOVER_S, timeout_s / 2))
    cleanup.callback(receiver.close)
    return receiver.batches(timeout_s)


def _join(listener: socket.socket, senders: list[str], interface: str) -> None:
    group, local, *sources = (
        socket.inet_aton(socket.gethostbyname(host))
        for host in (listener.getsockname()[0], interface, *senders)
    )
    if sys.platform == "linux":  # or it also gets the group from wherever others have joined it
        listener.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
    if not sources:
        listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group + local)
    for source in sources:
        listener.setsockopt(socket.IPPROTO_IP, _IP_ADD_SOURCE_MEMBERSHIP, group + local + source)


def _join_ipv6(listener: socket.socket, senders: list[str]) -> None:
    host, _, _, interface = listener.getsockname()
    group, *sources = (ipaddress.IPv6Address(each).packed for each in (host, *senders))
    if not sources:
        request = struct.pack("16sI", group, interface)
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, request)
    for source in sources:  # a group_source_req
        family = socket.AF_INET6
        request = struct.pack("I0P" + 2 * "H6x120s", interface, family, group, family, source)
        listener.setsockopt(socket.IPPROTO_IPV6, _MCAST_JOIN_SOURCE_GROUP, request)


class Visits:
    """Waits between visits to a socket. Waking for each datagram costs more than decoding does.

    A large buffer is visited at a steady pace. So is a small one, more often, while its sender is
    paced and not too fast. Otherwise a burst could fill it, so each datagram is waited for.
    """

    def __init__(self, listener: socket.socket) -> None:
        self._buffer_bytes = listener.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        self._pause_s = _BATCH_S * min(self._buffer_bytes / _SOCKET_BYTES, 1)
        self._readable, self._never = select.poll(), select.poll()
        self._readable.register(listener, select.POLLIN)
        self._visited = self._trial_from = time.monotonic()
        self._gapless_s = 0.0
        self._rate = 0.0  # bytes a second

    def wait(self, taken_bytes: int) -> None:
        now = time.monotonic()
        elapsed_s, self._visited = now - self._visited, now
        self._rate = self._rate * exp(-elapsed_s / _RATE_OVER_S) + taken_bytes / _RATE_OVER_S
        if self._buffer_bytes >= _SOCKET_BYTES:
            self._never.poll(self._pause_s * 1000)
        elif now < self._trial_from:
            self._readable.poll(_BATCH_S * 1000)
        elif self._gapless_s < _PACED_AFTER_S:
            self._gapless_s += min(elapsed_s, _GAP_S)  # what it slept through proves nothing
            if not self._readable.poll(_GAP_S * 1000):
                self._trial_from, self._gapless_s = now + _RETRY_S, 0
        elif taken_bytes and self._rate * self._pause_s < _MAX_FILL * self._buffer_bytes:
            self._never.poll(self._pause_s * 1000)
        else:
            self._trial_from, self._gapless_s = now + _RETRY_S, 0


class _Receiver:
    """What arrives while the queue is full is lost, as it would be on the wire."""

    def __init__(self, listener: socket.socket, limit_bytes: int, takeover_s: float) -> None:
        self._takeover_s = takeover_s
        self._listener, self._limit_bytes = listener, limit_bytes
        self._queue: SimpleQueue[bytes] = SimpleQueue()
        self._put_bytes = self._taken_bytes = 0  # each is written by one thread
        self._closed = False
        self._thread = threading.Thread(target=self._gather, name="udp", daemon=True)
        self._thread.start()

    def batches(self, timeout_s: float) -> Iterator[bytes]:
        while True:
            try:
                batch = self._queue.get(timeout=timeout_s)
            except Empty:
                raise TimeoutError from None
            self._taken_bytes += len(batch)
            yield batch

    def close(self) -> None:
        self._closed = True
        self._thread.join()

    def _gather(self) -> None:
        batch, size, due = list[bytes](), 0, 0.0
        for payload in payloads(self._runs(), self._takeover_s):
            if payload:
                batch.append(payload)
                size += len(payload)
            is_due = not payload and time.monotonic() >= due
            if size and (is_due or size >= CHUNK_BYTES):
                if self._put_bytes - self._taken_bytes < self._limit_bytes:
                    self._put_bytes += size
                    self._queue.put(b"".join(batch))
                batch, size = [], 0
                due = time.monotonic() + _BATCH_S if is_due else due

    def _runs(self) -> Iterator[Run]:
        """With one that has no address whenever no more datagrams are waiting."""
        inbox, visits, taken_bytes = inbox_of(self._listener), Visits(self._listener), 0
        while not self._closed:
            visits.wait(taken_bytes)
            taken_bytes = 0
            for run in inbox.take():
                if self._closed:
                    return
                taken_bytes += sum(map(len, run[1]))
                yield run
            yield b"", []
