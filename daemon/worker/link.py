"""A worker's end of its line to the daemon. It loads little, as each worker needs it."""

import gc
import os
import pickle
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

HUNG_S = 6.0  # a step of decoding never takes this long
LENGTH = struct.Struct("!I")
HEARTBEAT_S = 1.0
_NICENESS = 5  # the daemon's own process, which raises the alerts, goes first


class WorkerError(Exception):
    """The worker crashed or hung."""


class Idle:
    """The heartbeat of a worker that is waiting for its source."""


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body


class Link:
    """The worker's end. Its heartbeat goes on only while the work keeps its promises."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")
        self._sending = threading.Lock()
        self.is_idle: Callable[[], bool] = lambda: False
        self.allow(HUNG_S)
        threading.Thread(target=self._beat, daemon=True).start()

    def allow(self, seconds: float) -> None:
        """Promise to call this again within so many seconds."""
        self._deadline = time.monotonic() + seconds

    def send(self, message: object) -> None:
        try:
            with self._sending:
                self._connection.sendall(frame(message))
        except OSError:
            os._exit(0)  # the daemon is gone, and nothing can interrupt a blocked read

    def ask(self, message: object) -> Any:
        self.allow(float("inf"))
        self.send(message)
        try:
            (length,) = LENGTH.unpack(self._incoming.read(LENGTH.size))
            return pickle.loads(self._incoming.read(length))
        except (OSError, struct.error):
            os._exit(0)
        finally:
            self.allow(HUNG_S)

    def _beat(self) -> None:
        never = threading.Event()  # time.sleep fails under libfaketime
        while True:
            is_on_time = time.monotonic() < self._deadline
            self.send(Idle() if is_on_time and self.is_idle() else is_on_time)
            never.wait(HEARTBEAT_S)


def work(connection: socket.socket, job: Callable[..., object], *arguments: object) -> None:
    gc.freeze()  # a collection would write to, and so copy, 9 MB that the workers share
    # A terminal or systemd signals the whole group; the daemon decides when its workers end.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.nice(_NICENESS)
    connection.setblocking(True)
    link = Link(connection)
    try:
        link.send(job(link, *arguments))
    except Exception as error:  # a traceback printed here would not be cleared of credentials
        link.send(WorkerError(f"the worker process failed: {type(error).__name__}: {error}"))
