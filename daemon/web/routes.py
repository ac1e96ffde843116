"""The paths below /api/. The server and the OpenAPI file are both made from this list.

A function asks for what it needs by naming it: the `query`, the JSON `body`, the user (`by`), the
`request`, the request as an `upload`, or a scratch `folder`. A plain function runs on a thread.
"""

import contextlib
import os
import time
import zoneinfo
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.feeds.running import RunningFeeds
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.times.moments import Days, now
from rerunwatch.daemon.web.access import Access
from rerunwatch.daemon.web.airings import AiringList
from rerunwatch.daemon.web.changing import Changing
from rerunwatch.daemon.web.downloads import Downloads
from rerunwatch.daemon.web.feeds import FeedList
from rerunwatch.daemon.web.jobs import Jobs
from rerunwatch.daemon.web.library import ReferenceList
from rerunwatch.daemon.web.records import RecordLists
from rerunwatch.daemon.web.repeats import RepeatList
from rerunwatch.daemon.web.timeline import TimelineReader

JSON, _WEBP, _CSV = "application/json", "image/webp", "text/csv"
_PAGED, _PERIOD, _FILTERS = "limit cursor", "since until day", "feed reference tag verdict"
_TIMELINE = f"{_FILTERS} search order marks {_PERIOD} {_PAGED}"


@dataclass(frozen=True)
class ApiRoute:
    method: Literal["GET", "POST"]  # whatever is posted needs a login
    path: str
    answer: Callable[..., Any]
    parameters: str = ""  # those of `Query` that it heeds
    media: str = JSON
    public: bool = False
    reads: str = ""  # the settings that may send it to an object store


@dataclass(frozen=True)
class DaemonParts:
    """What the page is given of the running daemon."""

    name: str
    settings: Callable[[], Settings]
    store: Store
    catalogue: Catalogue
    proof: ProofWriter
    running: RunningFeeds
    listed: Callable[[], Collection[str]]  # the feeds in its settings
    problems: Callable[[], list[str]]
    warnings: list[str]  # these do not keep it from being ready


class DaemonStatus(Struct):
    """`zone` is null if the local time has no name. `user` is null until someone logs in."""

    daemon: str
    now: datetime
    problems: list[str]
    warnings: list[str]
    references: int
    zone: str | None
    utc_offset_s: int
    day_start_s: float
    user: str | None
    login: Literal["password", "token"]
    upload_mb: float


class Login(Struct, forbid_unknown_fields=True):
    password: str
    name: str = ""


class _Visits:
    def __init__(self, daemon: DaemonParts, access: Access, days: Days) -> None:
        self._daemon, self._access, self._days, self._zone = daemon, access, days, _zone_name()

    async def status(self, request: web.Request) -> DaemonStatus:
        """The daemon's state. It answers even while Redis is away."""
        daemon = self._daemon
        return DaemonStatus(
            daemon.name,
            now(),
            daemon.problems(),
            daemon.warnings,
            len(daemon.catalogue.library),
            self._zone,
            time.localtime().tm_gmtoff,
            self._days.start.total_seconds(),
            self._access.reader(request),
            "token" if self._access.token else "password",
            daemon.settings().upload_mb,
        )

    async def log_in(self, request: web.Request, body: Login) -> web.Response:
        """Exchange the password or the token for a cookie."""
        self._access.log_in(request, body.name, body.password, answer := web.Response(status=204))
        return answer

    async def log_out(self, request: web.Request) -> web.Response:
        """End the cookie's session."""
        self._access.log_out(request, answer := web.Response(status=204))
        return answer


def _zone_name() -> str | None:
    named = os.environ.get("TZ", "/etc/localtime").lstrip(":")
    with contextlib.suppress(ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        if named.startswith("/"):
            named = str(Path(named).resolve()).rpartition("zoneinfo/")[2]
        return zoneinfo.ZoneInfo(named).key
    return None


def api_routes(daemon: DaemonParts, access: Access, jobs: Jobs) -> list[ApiRoute]:
    store, days = daemon.store, Days.starting(daemon.settings().day_start)
    visits = _Visits(daemon, access, days)
    feeds = FeedList(store, daemon.name, daemon.running.feed, daemon.listed)
    timeline = TimelineReader(store, feeds, days).timeline
    airings = AiringList(store, daemon.catalogue, daemon.proof, days)
    records, library = RecordLists(store, days), ReferenceList(store)
    repeats, files = RepeatList(store, daemon.settings), Downloads(daemon.proof, jobs)
    changing = Changing(store, daemon.settings, feeds, jobs)
    return [
        ApiRoute("GET", "status", visits.status),
        ApiRoute("GET", "summary", feeds.summary),
        ApiRoute("POST", "login", visits.log_in, public=True),
        ApiRoute("POST", "logout", visits.log_out, public=True),
        ApiRoute("GET", "feeds", feeds.feeds, f"search order {_PAGED}"),
        ApiRoute("GET", "feed/picture", feeds.picture, "id v", _WEBP),
        ApiRoute("POST", "feed/remove", changing.remove_feed),
        ApiRoute("GET", "timeline", timeline, _TIMELINE, reads="archive"),
        ApiRoute("GET", "airings", airings.airings, f"{_FILTERS} {_PERIOD} {_PAGED}"),
        ApiRoute("GET", "airings.csv", files.airings, f"{_FILTERS} {_PERIOD}", _CSV),
        ApiRoute("GET", "airing", airings.airing, "id", reads="proof_dir"),
        ApiRoute("GET", "airing/picture", airings.picture, "id v", _WEBP, reads="proof_dir"),
        ApiRoute("GET", "airing/clip", files.clip, "id", "video/mp2t", reads="proof_dir"),
        ApiRoute("GET", "airing/video", files.video, "id", "video/mp4"),
        ApiRoute("GET", "airing/evidence", files.evidence, "id", "application/pdf"),
        ApiRoute("POST", "airing/review", changing.review),
        ApiRoute("GET", "reruns", records.reruns, f"feed {_PERIOD} {_PAGED}", reads="archive"),
        ApiRoute("GET", "reruns.csv", files.reruns, f"feed {_PERIOD}", _CSV),
        ApiRoute("GET", "blind-spells", records.blind_spells, f"feed {_PERIOD} {_PAGED}"),
        ApiRoute("GET", "blind-spells.csv", files.blind_spells, f"feed {_PERIOD}", _CSV),
        ApiRoute("GET", "references", library.references, f"search {_PAGED}"),
        ApiRoute("GET", "reference/picture", library.picture, "id v", _WEBP),
        ApiRoute("POST", "reference/add", changing.add, "name replace length_s"),
        ApiRoute("POST", "reference/edit", changing.edit),
        ApiRoute("POST", "reference/remove", changing.remove),
        ApiRoute("GET", "repeats", repeats.repeats, f"feed ignored {_PAGED}"),
        ApiRoute("GET", "repeat/picture", repeats.picture, "id", _WEBP, reads="proof_dir archive"),
        ApiRoute("GET", "repeat/pictures", repeats.pictures, "id", reads="proof_dir archive"),
        ApiRoute("POST", "repeat/name", changing.name),
        ApiRoute("POST", "repeat/ignore", changing.ignore),
        ApiRoute("GET", "bookings", records.bookings, f"feed problems {_PERIOD} {_PAGED}"),
        ApiRoute("GET", "bookings.csv", files.bookings, f"feed problems {_PERIOD}", _CSV),
        ApiRoute("POST", "schedule", files.check, "name problems"),
        ApiRoute("POST", "schedule.csv", files.check_to_csv, "name problems", _CSV),
        ApiRoute("GET", "changes", records.changes, f"{_PERIOD} {_PAGED}"),
    ]
