"""Making references' signatures in a worker process."""

from rerunwatch.core.analysis.files import Progress
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.library.indexing import Prepared, Request
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.worker.link import Link, WorkerError
from rerunwatch.daemon.worker.process import start_worker

STALL_S = 60.0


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
