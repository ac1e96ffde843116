"""Taking the datagrams that wait at a socket, many with one call."""

import ctypes
import mmap
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress

Run = tuple[bytes, list[bytes]]  # a sender's address, and datagrams that came from it in a row

_AT_ONCE = 128
_LARGEST, _USUAL = 1 << 16, 7 * 188  # bytes
_SHOWS_SIZE = 8  # so many datagrams at once show how large a sender's usually are
_ADDRESS_BYTES = 28  # of an IPv6 socket address, the longer kind
_VECTORS, _HEADER = struct.Struct("PNPN"), struct.Struct("PIPNPNi0PI0P")  # two iovecs; an mmsghdr
_SIZE_AT = struct.calcsize("PIPNPNi0P")  # of msg_len


def inbox_of(listener: socket.socket) -> "Inbox":
    return _LinuxInbox(listener) if sys.platform == "linux" else Inbox(listener)


class Inbox:
    """For a socket that does not block."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener

    def take(self) -> Iterator[Run]:
        """Until no more are waiting."""
        with suppress(OSError):
            while True:
                datagram, address = self._listener.recvfrom(_LARGEST)
                yield repr(address).encode(), [datagram]


class _LinuxInbox(Inbox):
    """Uses recvmmsg(2), and keeps the interpreter's lock, which can take 5 ms to win back.

    Beside a busy thread, and with a small buffer, letting go of it loses 3% of a 20 Mb/s stream.
    Datagrams of the usual size lie side by side, and if they are bare MPEG-TS they come as one.
    """

    def __init__(self, listener: socket.socket) -> None:
        # These take memory only where they are written.
        self._slots, self._overflow = (mmap.mmap(-1, _AT_ONCE * _LARGEST) for _ in range(2))
        self._addresses, self._vectors, headers = (
            ctypes.create_string_buffer(_AT_ONCE * size)
            for size in (_ADDRESS_BYTES, _VECTORS.size, _HEADER.size)
        )
        for n in range(_AT_ONCE):
            address = ctypes.addressof(self._addresses) + n * _ADDRESS_BYTES
            vectors = ctypes.addressof(self._vectors) + n * _VECTORS.size
            fields = address, _ADDRESS_BYTES, vectors, 2, 0, 0, 0, 0
            _HEADER.pack_into(headers, n * _HEADER.size, *fields)
        self._lay_out(_USUAL)
        self._sizes = memoryview(headers).cast("B").cast("I")[_SIZE_AT // 4 :: _HEADER.size // 4]
        self._receive = ctypes.PyDLL(None).recvmmsg
        self._arguments = listener.fileno(), headers, _AT_ONCE, 0, None

    def take(self) -> Iterator[Run]:
        count = _AT_ONCE
        while count == _AT_ONCE and (count := self._receive(*self._arguments)) > 0:
            addresses = self._addresses.raw[: count * _ADDRESS_BYTES]
            sizes, slot = self._sizes[:count].tolist(), self._slot
            if addresses != (first := addresses[:_ADDRESS_BYTES]) * count:
                for n, datagram in enumerate(self._datagrams(sizes)):
                    yield addresses[n * _ADDRESS_BYTES : (n + 1) * _ADDRESS_BYTES], [datagram]
            elif sizes == [slot] * count and self._slots[: count * slot : slot] == b"G" * count:
                yield first, [self._slots[: count * slot]]
            else:
                yield first, self._datagrams(sizes)
                if count >= _SHOWS_SIZE and 0 < max(sizes) != slot:
                    self._lay_out(max(sizes))

    def _datagrams(self, sizes: list[int]) -> list[bytes]:
        slots, slot = self._slots, self._slot
        return [
            slots[n * slot : n * slot + size]
            if size <= slot
            else slots[n * slot : (n + 1) * slot]
            + self._overflow[n * _LARGEST : n * _LARGEST + size - slot]
            for n, size in enumerate(sizes)
        ]

    def _lay_out(self, slot: int) -> None:
        """Give each datagram a slot of so many bytes, and room elsewhere for any more."""
        self._slot = slot
        slots, overflow = (
            ctypes.addressof(ctypes.c_char.from_buffer(each))
            for each in (self._slots, self._overflow)
        )
        for n in range(_AT_ONCE):
            places = slots + n * slot, slot, overflow + n * _LARGEST, _LARGEST
            _VECTORS.pack_into(self._vectors, n * _VECTORS.size, *places)
