"""Receiving UDP on a thread, into a queue that takes memory only while the reader is behind.

FFmpeg's own queue is a ring, all of which comes to be resident however little of it is in use.
"""

import ctypes
import ipaddress
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from urllib.parse import parse_qsl, urlsplit

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import CHUNK_BYTES
from rerunwatch.core.sources.mpegts.framing import PACKET
from rerunwatch.core.sources.senders import payloads

_QUEUE_BYTES = 24 << 20  # five seconds of a 40 Mb/s multiplex
_SOCKET_BYTES = 4 << 20
# Work that is done in bursts finds the caches warm. A socket of that size holds four times this
# much of a 40 Mb/s multiplex, so it is visited no more often.
_BATCH_S = 0.22  # out of step with every usual picture rate, so that some pictures arrive on time
_TAKEOVER_S = 1.0  # of a sender's silence, before another is listened to
_ADDRESS_BYTES = 28  # of an IPv6 socket address, the longer kind
# Linux's numbers, which Python 3.11 does not name.
_IP_ADD_SOURCE_MEMBERSHIP, _MCAST_JOIN_SOURCE_GROUP, _IP_MULTICAST_ALL = 39, 46, 49

# Unlike socket.recvfrom this keeps the interpreter's lock, which can take 5 ms to win back.
# Beside a busy thread, and with Linux's default buffer, that loses 3% of a 20 Mb/s stream.
_recvfrom = ctypes.PyDLL(None).recvfrom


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
        batch, due = bytearray(), 0.0
        for payload in payloads(self._datagrams(), self._takeover_s):
            batch += payload
            is_due = not payload and time.monotonic() >= due
            if batch and (is_due or len(batch) >= CHUNK_BYTES):
                if self._put_bytes - self._taken_bytes < self._limit_bytes:
                    self._put_bytes += len(batch)
                    self._queue.put(bytes(batch))
                batch.clear()
                due = time.monotonic() + _BATCH_S if is_due else due

    def _datagrams(self) -> Iterator[tuple[bytes, bytes]]:
        """Each after its sender's address, and an empty one whenever no more are waiting."""
        listener, buffer = self._listener, ctypes.create_string_buffer(1 << 16)
        sender = ctypes.create_string_buffer(_ADDRESS_BYTES)
        room, sender_room = ctypes.c_size_t(len(buffer)), ctypes.c_uint32(len(sender))
        arguments = listener.fileno(), buffer, room, 0, sender, ctypes.byref(sender_room)
        view = memoryview(buffer)
        roomy = listener.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) >= _SOCKET_BYTES
        readable = select.poll()
        if not roomy:
            readable.register(listener, select.POLLIN)
        while not self._closed:
            readable.poll(_BATCH_S * 1000)
            while (size := _recvfrom(*arguments)) >= 0 and not self._closed:
                yield sender.raw, view[:size].tobytes()
            yield b"", b""
