"""Reading sections on other cores or on a cluster, and handing their reports back in order."""

import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from tempfile import SpooledTemporaryFile
from typing import IO, Protocol

from rerunwatch.core.analysis.files import Progress
from rerunwatch.core.errors import MediaError
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.scanning.sections import Section, SectionReport, read_section

_AHEAD = 2  # sections for each core, so that a slow one leaves no core idle
_MAX_AHEAD = 800  # each may hold a file open, and 1,024 is a usual limit
_HELD_BYTES = 1 << 20  # larger reports wait for their turn on disk
# A fork has the modules and the library already. Loading them takes as long as reading ten minutes.
_METHOD = "fork" if sys.platform == "linux" else "spawn"

Readings = Generator[tuple[Section, Iterator[SectionReport]], None, None]


class Executor(Protocol):
    """This machine's other cores, or a cluster."""

    @property
    def cores(self) -> int: ...

    def submit(
        self, job: Callable[..., bytes], *arguments: object, files: Sequence[tuple[str, int]]
    ) -> Future[bytes]:
        """Run `job(*arguments, progress)` where these files are, with at least these sizes."""


def in_order(sections: Iterable[Section], executor: Executor) -> Readings:
    """Each section with its reports, which raise what reading it raised.

    A stream or an address is read here, when its turn comes. An address may hold a password.
    """
    waiting, started = iter(sections), deque[tuple[Section, Iterator[SectionReport]]]()
    while True:
        ahead = min(_AHEAD * executor.cores, _MAX_AHEAD)
        for section in islice(waiting, max(ahead - len(started), 0)):
            if files := section.files:
                held = Future[IO[bytes]]()
                sent = executor.submit(_scan, section.to_send(), files=files)
                sent.add_done_callback(partial(_hold, held))
                del sent  # or its result would stay in memory
                started.append((section, _reports(held)))
            else:
                started.append((section, read_section(section)))
        if not started:
            return
        yield started.popleft()


def _scan(section: Section, progress: Progress) -> bytes:
    """A run of pickles: the section's reports, and then what was wrong with it, if anything."""
    pickles = io.BytesIO()
    try:
        for report in read_section(section):
            progress(report.newest_s, None)
            pickle.dump(report, pickles)
    except MediaError as error:
        pickle.dump(error, pickles)
    return pickles.getvalue()


def _hold(held: Future[IO[bytes]], sent: Future[bytes]) -> None:
    try:
        pickles, file = sent.result(), SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        file.write(pickles)
        file.seek(0)
        held.set_result(file)
    except BrokenProcessPool:
        held.set_exception(_crash())
    except Exception as error:
        held.set_exception(error)


def _reports(held: Future[IO[bytes]]) -> Iterator[SectionReport]:
    with held.result() as file, suppress(EOFError):
        while isinstance(report := pickle.load(file), SectionReport):
            yield report
        raise report


def _crash() -> UserError:
    return UserError("the decoder crashed: `scan --jobs 1` shows in which file")


class _Pool:
    def __init__(self, pool: ProcessPoolExecutor, cores: int) -> None:
        self._pool, self.cores = pool, cores

    def submit(
        self, job: Callable[..., bytes], *arguments: object, files: Sequence[tuple[str, int]]
    ) -> Future[bytes]:
        try:
            # Python and LanceDB warn of a fork. It needs none of their threads' locks.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*fork")
                return self._pool.submit(job, *arguments, _unheeded)
        except BrokenProcessPool:
            raise _crash() from None


def _unheeded(done: float, total: float | None) -> None:
    pass


@contextmanager
def local_cores(cores: int) -> Iterator[Executor]:
    lifeline, ours = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context(_METHOD)
    pool = ProcessPoolExecutor(cores, context, _serve, (lifeline, ours))
    try:
        yield _Pool(pool, cores)
    finally:
        ours.close()
        pool.shutdown(cancel_futures=True)
        lifeline.close()


def _serve(lifeline: Connection, parents: Connection) -> None:
    """A worker ends when its command does, however that came about."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    parents.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
