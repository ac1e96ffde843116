"""Getting bytes from files, pipes, UDP, RTP and HTTP."""

import os
import select
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from urllib.parse import unquote

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.addresses import INVALID, WEB, scheme_of
from rerunwatch.core.sources.chunks import CHUNK_BYTES, Transport
from rerunwatch.core.sources.sound import ServiceSound

_STANDARD_INPUT = ("-", "pipe:", "pipe:0")


def open_transport(
    url: str, timeout_s: float, cleanup: ExitStack, sound: ServiceSound | None, only_new: bool
) -> Transport:
    """Open a `url` that has been checked, leaving in `cleanup` whatever must be closed.

    `sound` gets the sound that does not come among the bytes. It and its items may raise OSError.
    """
    scheme = scheme_of(url)
    try:
        if scheme in ("udp", "rtp"):
            from rerunwatch.core.sources.udp import receive  # loaded late, as HTTP is

            items = receive(url, timeout_s, cleanup)
            return Transport(items, live=True, patience_s=timeout_s, always_ts=True)
        if scheme in WEB:
            # Loaded late: httpx and TLS would slow down every command on files.
            from rerunwatch.core.sources.http.opening import open_http

            return open_http(url, timeout_s, cleanup, sound, only_new)
        if scheme == "file":
            url = unquote(url[len("file://") :], errors="surrogateescape")
        return _open_path(url, timeout_s, cleanup)
    except ValueError:
        raise MediaError(INVALID) from None


def _open_path(path: str, timeout_s: float, cleanup: ExitStack) -> Transport:
    # Without O_NONBLOCK, opening a named pipe waits for ever for a writer.
    file = os.dup(0) if path in _STANDARD_INPUT else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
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
    while True:
        if timeout_s is not None and not readable.poll(timeout_s * 1000):
            raise TimeoutError
        if not (chunk := os.read(file, CHUNK_BYTES)):
            return
        yield chunk
