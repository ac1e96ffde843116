"""Child processes for whatever decodes, so that a crash or a hang costs only that one job."""

import asyncio
import contextlib
import multiprocessing
import os
import pickle
import signal
import socket
import struct
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

HUNG_S = 6.0  # a step of decoding never takes this long
_HEARTBEAT_S = 0.5
_SILENT_S = 6.0
_NICENESS = 5  # the daemon's own process, which raises the alerts, goes first
_LENGTH = struct.Struct("!I")

_processes = multiprocessing.get_context("forkserver")
_starter = ThreadPoolExecutor(1, "starting")  # the first start waits for the fork server's imports


def preload(module: str) -> None:
    """Before the first worker starts: load the module of their job once, to be shared."""
    # Each worker runs the launcher script again, which imports the commands.
    _processes.set_forkserver_preload([module, "rerunwatch.daemon.cli"])


preload("rerunwatch.daemon.watch.reader")


class WorkerError(Exception):
    """The worker crashed or hung."""


def _frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


class Link:
    """The worker's end. Its heartbeat goes on only while the work keeps its promises."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")
        self._sending = threading.Lock()
        self.allow(HUNG_S)
        threading.Thread(target=self._beat, daemon=True).start()

    def allow(self, seconds: float) -> None:
        """Promise to call this again within so many seconds."""
        self._deadline = time.monotonic() + seconds

    def send(self, message: object) -> None:
        try:
            with self._sending:
                self._connection.sendall(_frame(message))
        except OSError:
            os._exit(0)  # the daemon is gone, and nothing can interrupt a blocked read

    def ask(self, message: object) -> Any:
        self.allow(float("inf"))
        self.send(message)
        try:
            (length,) = _LENGTH.unpack(self._incoming.read(_LENGTH.size))
            return pickle.loads(self._incoming.read(length))
        except (OSError, struct.error):
            os._exit(0)
        finally:
            self.allow(HUNG_S)

    def _beat(self) -> None:
        while True:
            self.send(time.monotonic() < self._deadline)
            time.sleep(_HEARTBEAT_S)


def _work(connection: socket.socket, job: Callable[..., object], *arguments: object) -> None:
    # A terminal or systemd signals the whole group; the daemon decides when its workers end.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.nice(_NICENESS)
    connection.setblocking(True)
    link = Link(connection)
    try:
        link.send(job(link, *arguments))
    except Exception as error:  # a traceback printed here would not be cleared of credentials
        link.send(WorkerError(f"the decoder failed: {type(error).__name__}: {error}"))


class Worker:
    """The daemon's end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def receive(self) -> Any:
        """The next message, the last being the job's result; or None twice a second."""
        try:
            async with asyncio.timeout(_SILENT_S):
                (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
                message = pickle.loads(await self._reader.readexactly(length))
        except TimeoutError:
            message = False
        except (asyncio.IncompleteReadError, OSError):
            raise WorkerError("the decoder crashed") from None
        if message is False:
            raise WorkerError("the decoder hung")
        if isinstance(message, WorkerError):
            raise message
        return None if message is True else message

    def answer(self, message: object) -> None:
        self._writer.write(_frame(message))


@contextlib.asynccontextmanager
async def start_worker(job: Callable[..., object], *arguments: object) -> AsyncIterator[Worker]:
    """Run `job(link, *arguments)` in a new process, which is killed when the block ends."""
    with contextlib.ExitStack() as stack:
        try:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            process = _processes.Process(target=_work, args=(theirs, job, *arguments), daemon=True)
            await asyncio.get_running_loop().run_in_executor(_starter, process.start)
        except (OSError, EOFError) as error:
            raise WorkerError(f"no decoder could be started: {error}") from error
        stack.callback(process.kill)
        theirs.close()
        reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
        stack.callback(writer.transport.abort)
        yield Worker(reader, writer)
