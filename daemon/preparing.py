"""Making references' signatures in worker processes, on every core."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from rerunwatch.daemon import indexing
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.indexing import Prepared, Progress, Request
from rerunwatch.daemon.records import Reference
from rerunwatch.daemon.watch.workers import Link, WorkerError, start_worker

STALL_S = 60.0

Job = tuple[Request, Reference | None]  # and the reference that has its id now


async def prepare_apart(request: Request, old: Reference | None, progress: Progress) -> Prepared:
    """`indexing.prepare` in a worker, so that a decoder that crashes costs only this file."""
    place: tuple[float, float | None] = (0, None)
    try:
        async with start_worker(_prepare, request, old) as worker:
            while not isinstance(message := await worker.receive(), Prepared | UserError):
                progress(*(place := message or place))
    except WorkerError as error:
        raise UserError(f"{request.path}: {error}") from None
    if isinstance(message, UserError):
        raise message
    return message


def _prepare(link: Link, request: Request, old: Reference | None) -> Prepared | UserError:
    def progress(done_s: float, total_s: float | None) -> None:
        link.allow(STALL_S)
        link.send((done_s, total_s))

    link.allow(STALL_S)
    try:
        return indexing.prepare(request, old, progress)
    except UserError as error:
        return error


def prepare_all(jobs: Iterable[Job]) -> Iterator[tuple[Job, Callable[[Progress], Prepared]]]:
    """Each job in order, with a call that waits for it. The next ones are under way meanwhile."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    jobs, stop = iter(jobs), threading.Event()
    first = list(islice(jobs, 4 * (cores or 1)))
    if len(first) == 1:  # which is done before a worker would have started
        yield first[0], lambda progress: indexing.prepare(*first[0], progress)
        return
    with ThreadPoolExecutor(cores) as threads:
        try:
            running = deque(_Running(job, threads, stop) for job in first)
            while running:
                yield running[0].job, running.popleft().result
                running += (_Running(job, threads, stop) for job in islice(jobs, 1))
        finally:
            stop.set()
            threads.shutdown(cancel_futures=True)


class _Running:
    def __init__(self, job: Job, threads: ThreadPoolExecutor, stop: threading.Event) -> None:
        self.job, self._stop = job, stop
        self._progress: Progress | None = None
        self._future: Future[Prepared] = threads.submit(
            lambda: asyncio.run(prepare_apart(*job, self._report))
        )

    def result(self, progress: Progress) -> Prepared:
        self._progress = progress
        return self._future.result()

    def _report(self, done_s: float, total_s: float | None) -> None:
        if self._stop.is_set():
            raise UserError("interrupted")
        if self._progress:
            self._progress(done_s, total_s)
