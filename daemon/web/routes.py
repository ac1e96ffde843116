"""The page's files and the JSON's paths. Everything here only reads."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import msgspec
import redis
from aiohttp import web
from aiohttp.typedefs import Handler

from rerunwatch.core.errors import FormatError
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.feeds.running import RunningFeeds
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.web.access import Access
from rerunwatch.daemon.web.answers import Answers
from rerunwatch.daemon.web.paging import Query, read_query
from rerunwatch.daemon.web.repeats import Repeats
from rerunwatch.daemon.worker.link import WorkerError

_MAX_WAITING = 64
_FILES = {
    "": ("index.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "icon.svg": ("icon.svg", "image/svg+xml"),
    **{name: (name, "text/javascript") for name in ("page.js", "parts.js", "timeline.js")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Answer = Callable[[Query], Awaitable[object]]


class Page:
    def __init__(
        self,
        daemon: str,
        settings: Settings,
        store: Store,
        catalogue: Catalogue,
        proof: ProofWriter,
        running: RunningFeeds,
        problems: Callable[[], list[str]],
    ) -> None:
        self.access = Access(settings)
        self._daemon, self._problems = daemon, problems
        self._catalogue, self._proof = catalogue, proof
        self._answers = Answers(store, catalogue, proof, running.feed)
        self._repeats = Repeats(settings)
        # Its own threads: however busy the page is, the recorder finds one free.
        self._threads = ThreadPoolExecutor(2, "page")
        self._waiting = 0

    def routes(self) -> list[web.RouteDef]:
        answers, threaded = self._answers, self._threaded
        paths: dict[str, Answer] = {
            "api/status": self._status,
            "api/feeds": threaded(answers.feeds),
            "api/feed/picture": threaded(answers.feed_picture),
            "api/timeline": threaded(answers.timeline),
            "api/airings": threaded(answers.airings),
            "api/airing": threaded(answers.airing),
            "api/airing/picture": threaded(answers.airing_picture),
            "api/airing/clip": threaded(self._clip),
            "api/reruns": threaded(answers.reruns),
            "api/blind-spells": threaded(answers.blind_spells),
            "api/references": threaded(answers.references),
            "api/reference/picture": threaded(answers.reference_picture),
            "api/repeats": self._list_repeats,
            "api/repeat/picture": threaded(answers.repeat_picture),
        }
        return [
            *(web.get(f"/{path}", self._file(*file)) for path, file in _FILES.items()),
            *(web.get(f"/{path}", self._handler(answer)) for path, answer in paths.items()),
        ]

    def _file(self, name: str, kind: str) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            self.access.check(request)
            text = (files("rerunwatch.daemon.web") / "static" / name).read_text("utf-8")
            return web.Response(text=text, content_type=kind, headers=_HEADERS)

        return handle

    def _handler(self, answer: Answer) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            self.access.check(request)
            if self._waiting >= _MAX_WAITING:
                return _json({"error": "too many requests at once"}, 503)
            self._waiting += 1
            try:
                found = await answer(read_query(dict(request.query)))
            except UserError as error:
                return _json({"error": str(error)}, 400)
            except (redis.RedisError, WorkerError):
                return _json({"error": "Redis does not answer"}, 503)
            except (msgspec.DecodeError, FormatError):
                return _json({"error": "Redis holds a damaged record"}, 500)
            finally:
                self._waiting -= 1
            if isinstance(found, web.StreamResponse):
                return found
            if isinstance(found, bytes):
                return web.Response(body=found, content_type="image/webp", headers=_HEADERS)
            return _json({"error": "not found"}, 404) if found is None else _json(found, 200)

        return handle

    def _threaded(self, work: Callable[[Query], object]) -> Answer:
        return lambda query: asyncio.wrap_future(self._threads.submit(work, query))

    async def _status(self, _: Query) -> object:
        references = len(self._catalogue.library)
        daemon, problems = self._daemon, self._problems()
        return {"daemon": daemon, "now": now(), "problems": problems, "references": references}

    async def _list_repeats(self, query: Query) -> object:
        items = await self._repeats.items()
        wanted = (item for item in items if query.feed in (None, *item["feeds"]))
        return query.by_name((f"{rank:08}", item) for rank, item in enumerate(wanted))

    def _clip(self, query: Query) -> web.FileResponse | None:
        path = self._proof.clips.path(query.id)
        headers = _HEADERS | {"Content-Type": "video/mp2t", "Content-Disposition": "attachment"}
        return web.FileResponse(path, headers=headers) if path.exists() else None


def _json(body: object, status: int) -> web.Response:
    return web.json_response(body=msgspec.json.encode(body), status=status, headers=_HEADERS)
