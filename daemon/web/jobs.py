"""Work that is too heavy for the daemon's own process, and the files that it takes and makes."""

import asyncio
import contextlib
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from aiohttp import web

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.proof.folder import spare_bytes
from rerunwatch.daemon.store.connection import Store, open_store
from rerunwatch.daemon.text import clean_name
from rerunwatch.daemon.times.moments import use_zone
from rerunwatch.daemon.web.refusals import Refusal
from rerunwatch.daemon.worker.link import Link
from rerunwatch.daemon.worker.process import start_worker

_PATIENCE_S = 3600.0  # a reference may last six hours
_STALL_S = 60.0  # of an upload
_WORKERS, _MAX_FOLDERS = 2, 8
_CHUNK_BYTES = 1 << 20

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Download:
    path: Path
    name: str  # to save it under


class Jobs:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._workers = asyncio.Semaphore(_WORKERS)
        self._folders = 0

    async def run(
        self,
        work: Callable[Concatenate[Store, Settings, Arguments], Result],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        """In a worker, where it delays no alert and a decoder's crash costs nothing else."""
        job = self._settings(), work, arguments, named
        async with self._workers, start_worker(_run, *job) as worker:
            while (message := await worker.receive()) is None:
                pass
        if isinstance(message, UserError):
            raise message
        result: Result = message[0]
        return result

    @contextlib.asynccontextmanager
    async def folder(self) -> AsyncIterator[Path]:
        """For one request's files."""
        if self._folders >= _MAX_FOLDERS:
            raise Refusal(503, "too many uploads and downloads at once")
        path = Path(tempfile.mkdtemp(prefix="rerunwatch-"))
        self._folders += 1
        try:
            yield path
        finally:
            self._folders -= 1
            await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)


def _run(
    link: Link,
    settings: Settings,
    work: Callable[..., object],
    arguments: tuple[object, ...],
    named: dict[str, object],
) -> tuple[object] | UserError:
    link.allow(_PATIENCE_S)
    try:
        if settings.timezone:
            use_zone(settings.timezone)
        with open_store(settings) as store:
            return (work(store, settings, *arguments, **named),)
    except UserError as error:
        return error


async def receive(request: web.Request, folder: Path, name: str, max_bytes: float) -> Path:
    """Save a request's body under its file's name, which can give a reference its id."""
    name = clean_name(name.replace("\\", "/").rpartition("/")[2].lstrip("."), "name")
    if len(name.encode()) > 255:
        raise UserError("the file's name is too long")
    room = spare_bytes(folder)

    def check(size: int) -> None:
        if size > max_bytes:
            raise Refusal(413, f"{name}: is larger than {max_bytes / 1e6:.4g} MB")
        if size > room:
            raise Refusal(507, f"{name}: the daemon's disk is nearly full")

    check(request.content_length or 0)
    with (folder / name).open("wb") as file:
        try:
            while chunk := await asyncio.wait_for(request.content.read(_CHUNK_BYTES), _STALL_S):
                check(file.tell() + len(chunk))
                await asyncio.to_thread(file.write, chunk)
        except (TimeoutError, ConnectionError):
            raise UserError(f"{name}: the upload broke off") from None
    return folder / name
