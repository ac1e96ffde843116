"""A limit on how long an exchange over sockets may take in all."""

import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rerunwatch.core.errors import MediaError


class TooSlow(MediaError):
    """A server took longer than it was allowed."""


class Deadline:
    """Shuts sockets down when time is up. Their own timeouts start again with every byte."""

    def __init__(self, precision_s: float) -> None:
        self._sockets: list[socket.socket] = []
        self._due = math.inf
        self._has_passed = False
        self._closed = threading.Event()
        threading.Thread(target=self._run, args=[precision_s], name="deadline", daemon=True).start()

    def cover(self, connection: socket.socket) -> None:
        self._sockets = [*(each for each in self._sockets if each.fileno() >= 0), connection]

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Inside another such block, the outer one's limit holds."""
        if self._due < math.inf:
            yield
            return
        self._due, self._has_passed = time.monotonic() + seconds, False
        try:
            yield
        except MediaError:
            if not self._has_passed:
                raise
        finally:
            self._due = math.inf
        if self._has_passed:  # even with no error: a body that was cut off can look complete
            raise TooSlow(f"is too slow: an answer took more than {seconds:g} s")

    def close(self) -> None:
        self._closed.set()

    def _run(self, precision_s: float) -> None:
        while not self._closed.wait(precision_s):
            if time.monotonic() > self._due:
                self._has_passed = True
                for each in self._sockets:
                    with suppress(OSError):  # not SSLSocket's own, which is not thread-safe
                        socket.socket.shutdown(each, socket.SHUT_RDWR)
