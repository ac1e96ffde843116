"""Adding files and folders to the library, on every core or on a cluster."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from rerunwatch.core.analysis.files import Progress
from rerunwatch.core.errors import MediaError
from rerunwatch.core.references.stills import is_still
from rerunwatch.daemon.cluster.client import Cluster
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library import indexing, preparing
from rerunwatch.daemon.library.indexing import (
    Outcome,
    Prepared,
    Request,
    clashes,
    media_in,
    without_length,
)
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import clean_name, clean_text
from rerunwatch.daemon.worker.process import preload

_AHEAD = 4  # files for each core, so that a long one holds up no others

Bar = Callable[[str], AbstractContextManager[Progress]]  # shows a labelled file's progress


def requests_for(
    paths: Sequence[Path], id: str | None, like: Request, note: Callable[[str], None]
) -> tuple[list[Request], list[str]]:
    """A request like this one for each file among the paths, and what is wrong with the rest."""
    in_s, out_s, length_s = like.in_s, like.out_s, like.length_s
    if not 0 <= (in_s or 0) < (math.inf if out_s is None else out_s):
        raise UserError("--in must be 0 or more, and --out must come after it")
    if length_s is not None and (not 0 < length_s < math.inf or (in_s, out_s) != (None, None)):
        raise UserError("--length must be more than 0, and cannot be given with --in or --out")
    files, problems = _expand(paths, length_s is not None, note)
    if length_s and files and not any(file.is_file() and is_still(file) for file in files):
        raise UserError("--length is for still images; cut a video with --in and --out")
    if id is not None and len(files) > 1:
        raise UserError(f"--id names one reference, but {len(files)} files were given")
    requests = []
    for path in files:
        try:
            name = indexing.default_id(path) if id is None else clean_name(id, "--id")
            requests.append(replace(like, path=path, id=name, may_replace=id is not None))
        except UserError as error:
            problems.append(str(error))
    return requests, problems


def add(
    store: Store,
    requests: Sequence[Request],
    bar: Bar = lambda _: nullcontext(lambda *_: None),
    cluster: Cluster | None = None,
) -> Iterator[tuple[Outcome, ReferenceRecord] | UserError]:
    """What came of each request, in order. Several files are read at once, by workers."""
    references, stop = References(store), threading.Event()
    bars: dict[Path, Progress] = {}
    cores = indexing.usable_cores()
    preload(preparing.__name__)

    def report(path: Path, done_s: float, total_s: float | None) -> None:
        if stop.is_set():
            raise UserError("interrupted")
        if progress := bars.get(path):
            progress(done_s, total_s)

    def start(request: Request) -> tuple[ReferenceRecord | None, Callable[[], Prepared]]:
        old, progress = references.latest(request.id), partial(report, request.path)
        if cluster and request.path.is_file():
            path = request.path.absolute()
            sent, files = replace(request, path=path), [(str(path), 0)]
            made = cluster.submit(indexing.prepare, sent, old, files=files, progress=progress)
        elif cluster or len(requests) == 1:  # which is done before a worker would have started
            return old, partial(indexing.prepare, request, old, progress)
        else:
            job = request, old, progress
            made = threads.submit(lambda: asyncio.run(preparing.prepare_apart(*job)))
        return old, made.result

    with ExitStack() as stack:
        threads, waiting = ThreadPoolExecutor(cores), iter(requests)
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(stop.set)
        started = deque[tuple[ReferenceRecord | None, Callable[[], Prepared]]]()
        for number, request in enumerate(requests):
            ahead = _AHEAD * (cluster.cores if cluster else cores)
            started += map(start, islice(waiting, max(ahead - len(started), 0)))
            old, result = started.popleft()
            if old != references.latest(request.id):  # it changed meanwhile
                old, result = start(request)
            try:
                with bar(f"{number + 1}/{len(requests)} {request.path.name}") as bars[request.path]:
                    prepared = result()
                outcome, new = indexing.commit(references, prepared, old)
                if request.title or request.tags is not None:
                    Airings(store).relabel(new)
                yield outcome, new
            except UserError as error:
                yield error
            except MediaError as error:
                yield UserError(f"{request.path}: {error}")


def _expand(
    paths: Sequence[Path], with_images: bool, note: Callable[[str], None]
) -> tuple[list[Path], list[str]]:
    files: dict[Path, Path] = {}
    problems = []
    for path in paths:
        try:
            path.stat()
            found, images = media_in(path) if path.is_dir() else ([path], [])
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}")
            continue
        if with_images:
            found += images
        elif images:
            note(without_length(images))
        if not found:
            problems.append(f"{path}: holds no video")
        files |= {file.parent.resolve() / file.name: file for file in found}
    clashing = clashes(files.values())
    one_for_each_stem = {clean_text(path.stem): error for path, error in clashing.items()}
    problems += one_for_each_stem.values()
    return [file for file in files.values() if file not in clashing], problems
