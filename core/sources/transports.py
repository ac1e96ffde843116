"""Getting bytes from files, pipes, UDP, RTP and HTTP."""

import ipaddress
import os
import re
import select
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote, urlsplit

import av

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import CHUNK_BYTES, Item

_URL = re.compile(r"([a-z][a-z0-9+.-]*)://", re.IGNORECASE)
_STANDARD_INPUT = ("-", "pipe:", "pipe:0")
_UDP_QUEUE_BYTES = 24 << 20  # five seconds of a 40 Mb/s multiplex
_UDP_SOCKET_BYTES = 4 << 20
_BATCH_DATAGRAMS, _BATCH_PICTURES = 96, 5
_PICTURE_START = b"\0\0\1\xe0"
_RTP_REORDER = 32  # datagrams that may overtake one before it counts as lost


@dataclass
class Transport:
    """An open connection or file."""

    items: Iterator[Item]
    live: bool
    patience_s: float | None  # how long it may send no video; None where nothing is waited for
    descriptor: int | None = None  # of a regular file
    always_ts: bool = False
    dated: bool = False


def scheme_of(url: str) -> str:
    """A URL's scheme in lower case, or "" for the name of a file."""
    match = _URL.match(url)
    return match[1].lower() if match else ""


def open_transport(url: str, timeout_s: float, cleanup: ExitStack) -> Transport:
    """Open `url`, leaving in `cleanup` whatever must be closed."""
    scheme = scheme_of(url)
    try:
        if scheme in ("udp", "rtp"):
            return _open_udp(url, timeout_s, cleanup)
        if scheme in ("http", "https"):
            # Loaded late: TLS and the playlist parser would slow down every command on files.
            from rerunwatch.core.sources.hls import open_http

            return open_http(url, timeout_s, cleanup)
        if scheme == "file":
            path = unquote(url[len("file://") :], errors="surrogateescape")
            return _open_path(path, timeout_s, cleanup)
        if not scheme:
            return _open_path(url, timeout_s, cleanup)
    except ValueError:
        raise MediaError("is not a valid address") from None
    raise MediaError(f"uses {scheme}, which cannot be read directly: pipe it in as MPEG-TS")


def describe(error: Exception, timeout_s: float) -> MediaError:
    """The cause of a failure to read, without the address that FFmpeg's errors carry."""
    if isinstance(error, av.ExitError | TimeoutError):
        return MediaError(f"is silent: nothing arrived for {timeout_s:g} s")
    if isinstance(error, FileNotFoundError):
        return MediaError("does not exist")
    if isinstance(error, ConnectionRefusedError):
        return MediaError("refused the connection")
    return MediaError(f"cannot be read: {getattr(error, 'strerror', None) or 'broken data'}")


def _open_path(path: str, timeout_s: float, cleanup: ExitStack) -> Transport:
    try:
        # Without O_NONBLOCK, opening a named pipe waits for ever for a writer.
        file = os.dup(0) if path in _STANDARD_INPUT else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise describe(error, timeout_s) from None
    cleanup.callback(os.close, file)
    mode = os.fstat(file).st_mode
    if stat.S_ISDIR(mode):
        raise MediaError("is a folder")
    if stat.S_ISREG(mode):
        return Transport(_read(file, None), live=False, patience_s=None, descriptor=file)
    return Transport(_read(file, timeout_s), live=True, patience_s=timeout_s)


def _read(file: int, timeout_s: float | None) -> Iterator[bytes]:
    readable = select.poll()
    readable.register(file, select.POLLIN)
    try:
        while True:
            if timeout_s is not None and not readable.poll(timeout_s * 1000):
                raise TimeoutError
            if not (chunk := os.read(file, CHUNK_BYTES)):
                return
            yield chunk
    except OSError as error:
        raise describe(error, timeout_s or 0) from None


def _open_udp(url: str, timeout_s: float, cleanup: ExitStack) -> Transport:
    """RTP is read as UDP too, because only there does FFmpeg receive on a thread of its own."""
    parts = urlsplit(url)
    if not parts.port:
        raise MediaError("needs a port, as in udp://239.0.0.1:1234")
    options = {
        "protocol_whitelist": "udp",
        "fifo_size": str(_UDP_QUEUE_BYTES // 188),
        "buffer_size": str(_UDP_SOCKET_BYTES),
        "overrun_nonfatal": "1",
        "raw_packet_size": "9216",  # a jumbo frame
        "probesize": "32",
    }
    if parts.username:  # udp://sender@group:port is source-specific multicast
        options["sources"] = parts.username
    if parts.hostname and not _is_multicast(parts.hostname):
        options["localaddr"] = parts.hostname  # or FFmpeg listens on every interface
    address = f"udp://{parts.netloc.rpartition('@')[2]}?{parts.query}".rstrip("?")
    try:
        socket = av.open(address, format="data", options=options, timeout=timeout_s)
    except av.FFmpegError as error:
        raise describe(error, timeout_s) from None
    cleanup.callback(socket.close)
    packets = cleanup.enter_context(closing(socket.demux()))  # type: ignore[type-var]
    items = _batches(without_rtp(map(bytes, packets)), timeout_s)
    return Transport(items, live=True, patience_s=timeout_s, always_ts=True)


def _is_multicast(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_multicast
    except ValueError:
        return False


def _batches(payloads: Iterator[bytes], timeout_s: float) -> Iterator[bytes]:
    """Join a few pictures' datagrams: work that is done in bursts finds the caches warm."""
    batch: list[bytes] = []
    pictures = 0
    try:
        for payload in payloads:
            batch.append(payload)
            pictures += _PICTURE_START in payload
            if pictures >= _BATCH_PICTURES or len(batch) >= _BATCH_DATAGRAMS:
                yield b"".join(batch)
                batch, pictures = [], 0
    except av.FFmpegError as error:
        yield b"".join(batch)
        raise describe(error, timeout_s) from None
    # FFmpeg reports a read that timed out while it was opening as the end of the stream.
    raise describe(TimeoutError(), timeout_s)


def without_rtp(datagrams: Iterable[bytes]) -> Iterator[bytes]:
    """The payloads of RTP datagrams in the order they were sent. Bare MPEG-TS passes through."""
    early: dict[int, bytes] = {}
    expected = None
    for datagram in datagrams:
        payload = _rtp_payload(datagram)
        if payload is None:
            yield datagram
            continue
        number = int.from_bytes(datagram[2:4])
        if expected is None:
            expected = number
        if 0 < (expected - number) % 0x10000 <= _RTP_REORDER * 4:
            continue  # doubled, or too late
        early[number] = payload
        if len(early) > _RTP_REORDER:
            expected = min(early, key=partial(_distance, expected))
        while expected in early:
            yield early.pop(expected)
            expected = (expected + 1) % 0x10000


def _distance(start: int, number: int) -> int:
    return (number - start) % 0x10000


def _rtp_payload(datagram: bytes) -> bytes | None:
    """What follows an RTP header (RFC 3550, 5.1), if that is whole transport packets."""
    if len(datagram) < 200 or datagram[0] >> 6 != 2:
        return None
    start = 12 + 4 * (datagram[0] & 0x0F)
    if datagram[0] & 0x10:
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
    payload = datagram[start : len(datagram) - (datagram[-1] if datagram[0] & 0x20 else 0)]
    return payload if payload[:1] == b"G" and len(payload) % 188 == 0 else None
