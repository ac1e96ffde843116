"""A Dask cluster, as an executor. Dask places the pieces, and repeats those whose worker dies."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib import metadata
from itertools import count
from typing import Any, TypeVar

from rerunwatch.core.analysis.files import Progress
from rerunwatch.core.errors import MediaError
from rerunwatch.daemon.cluster import pieces
from rerunwatch.daemon.config.extras import require_extra
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import host_of, is_url, token

log = logging.getLogger(__name__)

_PATIENCE_S = 10  # with a scheduler that does not answer

Result = TypeVar("Result")


class _Call:
    """Unpickling it runs a piece. So the scheduler sees only bytes, and needs no rerunwatch."""

    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[object, ...]:
        return pieces.run, self._arguments


class Cluster:
    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name = client, name
        self._version, self._numbers = metadata.version("rerunwatch"), count()
        self._running: dict[str, tuple[object, Progress | None]] = {}  # Dask's future, by its key
        client.subscribe_topic(pieces.TOPIC, self._on_progress)

    @property
    def cores(self) -> int:
        """Workers come and go. Each runs one piece at a time."""
        with self._reaching():
            return max(len(self._client.nthreads()), 1)

    def check(self) -> None:
        """A worker that joins later is checked by its first piece."""
        with self._reaching():
            threads = self._client.nthreads()
            versions = self._client.run(metadata.version, "rerunwatch", on_error="return")
        for address, found in versions.items():
            if found != self._version and not isinstance(found, OSError):  # as from one that left
                theirs = found if isinstance(found, str) else None
                raise pieces.other_version(address, theirs, self._version)
        if not threads:
            log.warning("The cluster has no workers yet. Waiting for one")
        elif max(threads.values()) > 1:
            log.warning(
                "A worker uses only one of its threads. To use every core, start one worker for "
                "each: dask worker --nworkers N --nthreads 1"
            )

    def submit(
        self,
        job: Callable[..., Result],
        *arguments: object,
        files: Sequence[tuple[str, int]] = (),
        progress: Progress | None = None,
    ) -> Future[Result]:
        """Run `job(*arguments, progress)` on a worker that has these files, with their sizes.

        The arguments go through the scheduler as they are, so they must hold no secret.
        """
        piece = pickle.dumps((job, arguments, files, progress is not None))
        call, key = pickle.dumps(_Call(self._version, piece)), f"rerunwatch-{token()}"
        with self._reaching():
            running = self._client.submit(
                pickle.loads, call, key=key, priority=-next(self._numbers)
            )
        self._running[key], result = (running, progress), Future[Result]()
        running.add_done_callback(partial(self._fetch, result))
        return result

    def _fetch(self, result: Future[Result], running: Any) -> None:
        """At once, so that a worker's death cannot cost what it has finished."""
        try:
            answer = self._answer(running)
        except Exception as error:
            answer = error
        del self._running[running.key]
        running.release()
        (result.set_exception if isinstance(answer, Exception) else result.set_result)(answer)

    def _answer(self, running: Any) -> Any:
        from distributed import KilledWorker

        try:
            with self._reaching():
                return pickle.loads(running.result())
        except KilledWorker:
            raise MediaError("each worker that read it died, as when a decoder crashes") from None
        except ImportError as error:
            problem = f"a worker cannot run rerunwatch ({error})"
            raise pieces.wrong_install(problem, self._version) from None

    def _on_progress(self, event: tuple[float, Any]) -> None:
        key, done, total = event[1]
        if progress := self._running.get(key, (None, None))[1]:
            with suppress(UserError):  # the command is ending
                progress(done, total)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from distributed.client import ClosedClientError

        try:
            if self._client.status != "running":
                raise CancelledError
            yield
        except (OSError, CancelledError, ClosedClientError):
            raise UserError(f"lost the Dask scheduler at {self._name}") from None


@contextmanager
def open_cluster(address: str | None) -> Iterator[Cluster | None]:
    """Leaving the block, or dying, cancels every piece that is not done."""
    if address is None:
        yield None
        return
    require_extra("cluster", "distributed", "--cluster")
    scheme, _, rest = address.strip().rpartition("://")
    address = f"{scheme.lower() or 'tcp'}://{rest.rstrip('/')}"
    host = host_of(address) if is_url(address) else ""
    if not host or not address.endswith(f"://{host}"):
        raise UserError("--cluster takes a Dask scheduler's address, such as tcp://host:8786")
    import distributed

    for name in "distributed", "distributed.client":  # what they would log is raised too
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client: Any = distributed.Client(address, timeout=_PATIENCE_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = str(error.__cause__ or error).rpartition("Error: ")[2]
        raise UserError(f"cannot reach the Dask scheduler at {address}: {cause}") from None
    with client:
        (cluster := Cluster(client, address)).check()
        yield cluster
