"""Child processes for whatever decodes, so that a crash or a hang costs only that one job."""

import asyncio
import contextlib
import multiprocessing
import pickle
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rerunwatch.daemon.watch.link import LENGTH, WorkerError, frame, work

_SILENT_S = 6.0

_processes = multiprocessing.get_context("forkserver")
_starter = ThreadPoolExecutor(1, "starting")  # the first start waits for the fork server's imports


def preload(module: str) -> None:
    """Before the first worker starts: load the module of their job once, to be shared."""
    # Each worker runs the launcher script again, which imports the commands.
    _processes.set_forkserver_preload([module, "rerunwatch.daemon.cli"])


preload("rerunwatch.daemon.watch.reader")


class Worker:
    """The daemon's end."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def receive(self) -> Any:
        """The next message, the last being the job's result; or None twice a second."""
        try:
            async with asyncio.timeout(_SILENT_S):
                (length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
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
        self._writer.write(frame(message))


@contextlib.asynccontextmanager
async def start_worker(job: Callable[..., object], *arguments: object) -> AsyncIterator[Worker]:
    """Run `job(link, *arguments)` in a new process, which is killed when the block ends."""
    with contextlib.ExitStack() as stack:
        try:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            process = _processes.Process(target=work, args=(theirs, job, *arguments), daemon=True)
            await asyncio.get_running_loop().run_in_executor(_starter, process.start)
        except (OSError, EOFError) as error:
            raise WorkerError(f"no decoder could be started: {error}") from error
        stack.callback(process.kill)
        theirs.close()
        reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
        stack.callback(writer.transport.abort)
        yield Worker(reader, writer)
