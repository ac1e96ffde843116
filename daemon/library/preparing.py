"""Making references' signatures in worker processes, on every core."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from rerunwatch.core.recordings import Progress
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.library.indexing import Prepared, Request
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.worker.link import Link, WorkerError
from rerunwatch.daemon.worker.process import preload, start_worker

STALL_S = 60.0
_AHEAD = 4  # files for each core, so that a long one holds up no others

Job = tuple[Request, ReferenceRecord | None]  # and the reference that has its id now
Prepare = Callable[[Request, ReferenceRecord | None, Progress], Prepared]


async def prepare_apart(
    request: Request, old: ReferenceRecord | None, progress: Progress
) -> Prepared:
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


def _prepare(link: Link, request: Request, old: ReferenceRecord | None) -> Prepared | UserError:
    def progress(done_s: float, total_s: float | None) -> None:
        link.allow(STALL_S)
        link.send((done_s, total_s))

    link.allow(STALL_S)
    try:
        return indexing.prepare(request, old, progress)
    except UserError as error:
        return error


def prepared_ahead(files: Sequence[Path], references: References) -> Iterator[tuple[Path, Prepare]]:
    """Each file with its `indexing.prepare`, which also starts on the next ones, asked alike."""
    if len(files) == 1:  # which is done before a worker would have started
        yield files[0], indexing.prepare
        return
    preload(__name__)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    running: dict[Path, _Running] = {}
    unstarted, stop = iter(files), threading.Event()

    def prepare(request: Request, old: ReferenceRecord | None, progress: Progress) -> Prepared:
        while len(running) < _AHEAD * (cores or 1) and (path := next(unstarted, None)):
            with contextlib.suppress(UserError):  # a bad name is reported in its turn
                like = replace(request, path=path, id=indexing.default_id(path))
                running[path] = _Running((like, references.latest(like.id)), threads, stop)
        job = running.pop(request.path)
        if job.job != (request, old):  # its reference changed meanwhile
            job = _Running((request, old), threads, stop)
        return job.result(progress)

    with ThreadPoolExecutor(cores) as threads:
        try:
            yield from ((path, prepare) for path in files)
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
