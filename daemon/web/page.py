"""Answers requests for the page's files and its JSON."""

import asyncio
import contextlib
import inspect
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import redis
from aiohttp import web
from aiohttp.typedefs import Handler

from rerunwatch.core.errors import FormatError
from rerunwatch.daemon.config.buckets import is_bucket
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.proof.bucket import BucketError
from rerunwatch.daemon.web.access import Access
from rerunwatch.daemon.web.jobs import Download, Jobs
from rerunwatch.daemon.web.openapi import describe_api
from rerunwatch.daemon.web.paging import read_query
from rerunwatch.daemon.web.refusals import Refusal
from rerunwatch.daemon.web.routes import ApiRoute, DaemonParts, api_routes
from rerunwatch.daemon.worker.link import WorkerError

MAX_BODY_BYTES = 64_000  # of JSON
_MAX_WAITING = 64
_STATIC = Path(__file__).parent / "static"
_MEDIA = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; base-uri 'none'"
_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Queue:
    """It has threads of its own: however busy the page is, the recorder finds one free."""

    def __init__(self) -> None:
        self._threads, self._waiting = ThreadPoolExecutor(2, "page"), 0

    async def call(self, answer: partial[Any]) -> object:
        if self._waiting >= _MAX_WAITING:
            raise Refusal(503, "too many requests at once")
        self._waiting += 1
        try:
            if inspect.iscoroutinefunction(answer):
                return await answer()
            return await asyncio.wrap_future(self._threads.submit(answer))
        finally:
            self._waiting -= 1


class Page:
    def __init__(self, daemon: DaemonParts) -> None:
        self.access = Access(daemon.settings())
        self._store, self._jobs = daemon.store, Jobs(daemon.settings)
        self._api = api_routes(daemon, self.access, self._jobs)
        self._api.append(ApiRoute("GET", "openapi.json", self._describe))
        self._settings = daemon.settings
        self._queues: dict[tuple[str, ...], _Queue] = defaultdict(_Queue)

    def routes(self) -> list[web.RouteDef]:
        files = [path for path in _STATIC.rglob("*") if path.suffix in _MEDIA]
        handlers: list[tuple[str, str, Handler]] = [
            ("GET", "", self._front),
            *(("GET", f.relative_to(_STATIC).as_posix(), partial(_file, f)) for f in files),
            *((r.method, f"api/{r.path}", partial(self._answer, r)) for r in self._api),
        ]
        return [web.route(method, f"/{path}", self._guarded(h)) for method, path, h in handlers]

    def _describe(self) -> dict[str, Any]:
        """This description."""
        return describe_api(self._api)

    def _guarded(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                self.access.admit(request)
                return await handler(request)
            except Refusal as refusal:
                return _error(refusal.status, str(refusal), refusal.headers)
            except BucketError as error:
                return _error(503, str(error))
            except UserError as error:
                return _error(400, str(error))
            except redis.RedisError:
                return _error(503, "Redis does not answer")
            except WorkerError as error:
                return _error(503, str(error))
            except (msgspec.DecodeError, FormatError):
                return _error(500, "Redis holds a damaged record")

        return handle

    async def _front(self, request: web.Request) -> web.Response:
        """The page holds no data, and asks for the password itself."""
        answer = await _file(_STATIC / "index.html", request)
        try:
            self.access.reader(request)
        except Refusal as refusal:
            answer.set_status(refusal.status)
            answer.headers.update(refusal.headers)
        return answer

    async def _answer(self, route: ApiRoute, request: web.Request) -> web.StreamResponse:
        identify = self.access.writer if route.method == "POST" else self.access.reader
        by = None if route.public else identify(request)
        query = read_query(dict(request.query))
        known: dict[str, object] = {"query": query, "by": by, "request": request, "upload": request}
        wanted = inspect.signature(route.answer).parameters
        if "body" in wanted:
            known["body"] = await _body(request, wanted["body"].annotation)
        async with contextlib.AsyncExitStack() as stack:
            if "folder" in wanted:
                known["folder"] = await stack.enter_async_context(self._jobs.folder())
            found = await self._queue(route).call(
                partial(route.answer, **{n: known[n] for n in wanted})
            )
            if isinstance(found, Download):
                return await _send(request, found, route.media)
        if isinstance(found, web.Response):
            return found
        if found is None:
            return _error(404, "not found")
        body = found if isinstance(found, bytes) else msgspec.json.encode(found)
        return web.Response(body=body, content_type=route.media, headers=_HEADERS)

    def _queue(self, route: ApiRoute) -> _Queue:
        """An object store that hangs holds up only the requests that need it."""
        settings = self._settings()
        remote = (name for name in route.reads.split() if is_bucket(getattr(settings, name)))
        return self._queues[tuple(remote)]


async def _file(path: Path, _: web.Request) -> web.Response:
    text = await asyncio.to_thread(path.read_text, "utf-8")
    media = _MEDIA.get(path.suffix, "text/html")
    return web.Response(text=text, content_type=media, headers=_HEADERS)


async def _body(request: web.Request, kind: type) -> object:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, f"the body is larger than {MAX_BODY_BYTES} bytes") from None
    except (msgspec.DecodeError, ValueError, RecursionError, ConnectionError) as error:
        raise UserError(f"cannot read the body: {error}".replace("$.", "")) from None


async def _send(request: web.Request, download: Download, media: str) -> web.StreamResponse:
    """At once, as its folder is about to go."""
    headers = _HEADERS | {"Content-Type": media}
    headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(download.name, '')}"
    answer = web.StreamResponse(headers=headers)
    with (
        contextlib.suppress(ConnectionError),
        await asyncio.to_thread(download.path.open, "rb") as file,
    ):
        answer.content_length = download.path.stat().st_size
        await answer.prepare(request)
        while request.method != "HEAD" and (chunk := await asyncio.to_thread(file.read, 1 << 20)):
            await answer.write(chunk)
    return answer


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response({"error": message}, status=status, headers=_HEADERS | (headers or {}))
