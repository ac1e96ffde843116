"""Reading sections on every core, and handing their reports back in order."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.scanning.sections import Section, SectionReport, scan_section

_AHEAD = 2  # sections for each core, so that a slow one leaves no core idle
# A fork has the modules and the library already. Loading them takes as long as reading ten minutes.
_METHOD = "fork" if sys.platform == "linux" else "spawn"


def on_cores(
    sections: Iterable[Section], cores: int
) -> Generator[tuple[Section, Iterator[SectionReport]], None, None]:
    """Each section with its reports, which raise what reading it raised."""
    context, waiting = multiprocessing.get_context(_METHOD), iter(sections)
    lifeline, ours = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(cores, context, _serve, (lifeline, ours))
    started: deque[tuple[Section, Future[list[SectionReport]]]] = deque()
    try:
        while True:
            for section in islice(waiting, _AHEAD * cores - len(started)):
                with warnings.catch_warnings():  # no other thread holds a lock that a fork needs
                    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
                    started.append((section, pool.submit(scan_section, section)))
            if not started:
                pool.shutdown()
                return
            section, future = started.popleft()
            yield section, _reports(future)
    finally:
        ours.close()
        pool.shutdown(cancel_futures=True)
        lifeline.close()


def _reports(future: Future[list[SectionReport]]) -> Iterator[SectionReport]:
    try:
        yield from future.result()
    except BrokenProcessPool:
        raise UserError("the decoder crashed: `scan --jobs 1` shows in which file") from None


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
