"""Child processes for whatever decodes, so that a crash or a hang costs only that one job."""

import asyncio
import contextlib
import multiprocessing
import os
import pickle
import re
import signal
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import resource_tracker, util
from pathlib import Path
from typing import Any

from rerunwatch.daemon.worker.link import HUNG_S, LENGTH, WorkerError, frame, work

READER = "rerunwatch.daemon.worker.reader"
_SILENT_S = 6.0
_ASLEEP_S = 2.0  # longer than the time between two heartbeats
_STARTING_S = 60.0  # a worker imports its job before its first heartbeat, slowly on a busy machine
_MAX_TEMP_PATH = 70  # the fork server's socket lies 32 characters below, and has room for 103

_processes = multiprocessing.get_context("forkserver")
_running: set[int | None] = set()


def _prepare_fork_server() -> None:
    usual = tempfile.gettempdir()
    if len(os.fsencode(usual)) > _MAX_TEMP_PATH:
        tempfile.tempdir = "/tmp"
        with contextlib.suppress(OSError):  # the first start says what is wrong
            util.get_temp_dir()  # which is remembered
        tempfile.tempdir = usual
    # The fork server inherits this thread's mask. Ctrl-C in its imports would print a traceback.
    with contextlib.suppress(OSError):
        resource_tracker.ensure_running()  # first, as that unblocks the signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


# The first start waits for the fork server's imports.
_starter = ThreadPoolExecutor(1, "starting", _prepare_fork_server)


def preload(*modules: str) -> None:
    """Before the first worker starts: load the modules of their job once, to be shared."""
    # Each worker runs the launcher script again, which imports the command line's package.
    _processes.set_forkserver_preload([*modules, "rerunwatch.daemon.cli"])


preload(READER)


def workers_memory() -> int:
    """Bytes, with each shared page split among those that share it. 0 but on Linux."""
    total = 0
    for pid in tuple(_running):
        with contextlib.suppress(OSError):  # it has just ended
            sizes = Path(f"/proc/{pid}/smaps_rollup").read_text()
            total += 1024 * sum(map(int, re.findall(r"^Pss: +(\d+) kB", sizes, re.MULTILINE)))
    return total


class Worker:
    """The daemon's end."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, pid: int | None
    ) -> None:
        self._reader, self._writer, self._pid = reader, writer, pid
        self._patience_s = _STARTING_S
        self._length = 0  # of a message that has not all come
        self._overdue: tuple[float, float] | None = None  # its CPU time then, and when it last ran

    async def receive(self) -> Any:
        """The next message, the last being the job's result; or None once a second."""
        try:
            async with asyncio.timeout(self._patience_s):
                if not self._length:
                    (self._length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
                body, self._length = await self._reader.readexactly(self._length), 0
            message = pickle.loads(body)
        except TimeoutError:
            message = False
        except (asyncio.IncompleteReadError, OSError):
            raise WorkerError("the worker process crashed") from None
        self._patience_s = _SILENT_S
        if message is not False:
            self._overdue = None
        elif self._is_hung():
            raise WorkerError("the worker process hung")
        else:
            self._patience_s = _ASLEEP_S
        if isinstance(message, WorkerError):
            raise message
        return None if isinstance(message, bool) else message

    def answer(self, message: object) -> None:
        self._writer.write(frame(message))

    def _is_hung(self) -> bool:
        """On an overloaded machine it may lack a core, or its answer may be waiting to be read.

        A new worker would only add to the load.
        """
        try:  # proc_pid_stat(5): after the name come the state and, 11 fields on, the CPU times
            files = Path(f"/proc/{self._pid}/task").glob("*/stat")
            threads = [file.read_text().rpartition(")")[2].split() for file in files]
        except OSError:
            threads = []
        used_s = sum(int(each[11]) + int(each[12]) for each in threads) / os.sysconf("SC_CLK_TCK")
        now = time.monotonic()
        overdue_at_s, ran_at = self._overdue or (used_s, now)
        ran_at = now if any(each[0] == "R" for each in threads) else ran_at
        self._overdue = overdue_at_s, ran_at
        return used_s - overdue_at_s >= HUNG_S or now - ran_at >= _ASLEEP_S


@contextlib.asynccontextmanager
async def start_worker(job: Callable[..., object], *arguments: object) -> AsyncIterator[Worker]:
    """Run `job(link, *arguments)` in a new process, which is killed when the block ends."""
    with contextlib.ExitStack() as stack:
        try:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            process = _processes.Process(target=work, args=(theirs, job, *arguments), daemon=True)
            await asyncio.get_running_loop().run_in_executor(_starter, process.start)
        except (OSError, EOFError) as error:
            raise WorkerError(f"no worker process could be started: {error}") from error
        stack.callback(process.kill)
        _running.add(process.pid)
        stack.callback(_running.discard, process.pid)
        theirs.close()
        reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
        stack.callback(writer.transport.abort)
        yield Worker(reader, writer, process.pid)
