"""One piece of work, on a Dask worker."""

import pickle
import threading
import time
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import redact

TOPIC = "rerunwatch"  # of the events that report progress
_PROGRESS_EVERY_S = 0.5

_one_at_a_time = threading.Lock()  # a worker may have threads, and nothing in core/ is safe in them


def run(version: str, piece: bytes) -> bytes:
    """What the job returned or the UserError that it raised, pickled.

    Releases call each other by this name and these arguments, so they must stay.
    """
    import distributed

    worker: Any = distributed.get_worker()
    key, due_s = worker.get_current_task(), 0.0

    def progress(done: float, total: float | None) -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            due_s = time.monotonic() + _PROGRESS_EVERY_S
            if worker.state.tasks[key].state == "cancelled":  # Dask cannot stop a thread
                raise UserError("interrupted")
            if is_followed:
                worker.log_event(TOPIC, (key, done, total))

    try:
        if (own := metadata.version("rerunwatch")) != version:
            raise other_version(worker.address, own, version)
        job, arguments, files, is_followed = pickle.loads(piece)
        _check(files, worker.address)
        with _one_at_a_time:
            return pickle.dumps(job(*arguments, progress))
    except UserError as error:
        return pickle.dumps(error)
    except Exception as error:  # Dask would log it, and send it on, with any credentials in it
        cause = redact(f"{type(error).__name__}: {error}")
        return pickle.dumps(UserError(f"the worker at {worker.address} failed: {cause}"))


def other_version(address: str, theirs: str | None, ours: str) -> UserError:
    has = f"rerunwatch {theirs}" if theirs else "no rerunwatch"
    return wrong_install(f"the worker at {address} has {has}", ours)


def wrong_install(problem: str, version: str) -> UserError:
    return UserError(
        f"{problem}: every worker needs rerunwatch {version}, with its extra 'cluster'"
    )


def _check(files: Iterable[tuple[str, int]], address: str) -> None:
    """A file may have grown since its size was taken."""
    for path, size in files:
        try:
            with Path(path).open("rb") as file:
                cause = "its copy is shorter" if file.seek(0, 2) < size else None
        except OSError as error:
            cause = error.strerror
        if cause:
            raise UserError(
                f"{path}: the worker at {address} cannot read it ({cause}). "
                "Every worker needs the same files under the same paths"
            )
