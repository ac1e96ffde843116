"""Who may see the page and the JSON, and who may change anything."""

import contextlib
import getpass
import hmac
import ipaddress
import logging
import math
import os
import secrets
import time
from base64 import b64decode
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from rerunwatch.daemon.config.settings import Settings, secret
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_name, clean_text
from rerunwatch.daemon.web.guesses import Guesses
from rerunwatch.daemon.web.refusals import Refusal

log = logging.getLogger(__name__)

NO_PASSWORD = "beyond loopback the status page needs a password: set http_password_file"
NO_PASSWORD += " or http_password (RERUNWATCH_HTTP_PASSWORD)"
_SESSION_S = 30 * 86400
_MAX_SESSIONS = 1000
_LOGIN_FILE = """<!doctype html><title>rerunwatch</title>
<meta http-equiv="refresh" content="0; url={link}">
To log in, open {link}
"""


class Access:
    """Without a password, a token that is new at each start takes its place for changes."""

    def __init__(self, settings: Settings) -> None:
        password = secret(settings.http_password, settings.http_password_file)
        if settings.http_password_file and not password:
            raise UserError(f"{settings.http_password_file}: holds no password")
        self.token = None if password else secrets.token_hex(24)
        self._secret = (password or self.token or "").encode(errors="surrogateescape")
        self._own_name: str | None = None  # known once the server listens, on loopback alone
        self._folder = settings.data_folder
        self._login_file: Path | None = None
        self._guesses = Guesses()
        self._sessions: dict[str, tuple[str, float]] = {}  # by cookie: a name, and until when

    def listen(self, name: str, addresses: Iterable[str]) -> None:
        self._own_name = name.lower() if all(map(_is_loopback, addresses)) else None

    @property
    def closed(self) -> bool:
        return not self._own_name and self.token is not None

    def link(self, url: str) -> str:
        """To the page, logging in if that can be done without a password."""
        return f"{url}/?token={self.token}" if self.token else f"{url}/"

    def announce(self, url: str) -> None:
        if self.closed:
            log.warning("Only metrics and health are served: %s", NO_PASSWORD)
            return
        log.info("Status page: %s/", url, extra={"public": True})
        if not self.token:
            return
        # Others may read a log, so the link goes into a file that only this user can.
        file = self._folder.absolute() / f"login-{urlsplit(url).port}.html"
        try:
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            with open(file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as page:
                page.write(_LOGIN_FILE.format(link=self.link(url)))
        except OSError as error:
            advice = "To make changes there, set http_password_file"
            log.warning("%s: cannot write %s: %s", advice, file, error.strerror)
            return
        self._login_file = file
        log.info("To make changes there, open %s", file.as_uri(), extra={"public": True})

    def close(self) -> None:
        if self._login_file:
            with contextlib.suppress(OSError):
                self._login_file.unlink()

    def admit(self, request: web.Request) -> None:
        """What every request must pass, with or without a login."""
        if self.closed:
            raise Refusal(403, NO_PASSWORD)
        # Any web site can point a name of its own at 127.0.0.1, and would then read the answers.
        if self._own_name and not self._is_own(request.headers.get("Host", "")):
            raise Refusal(403, "foreign Host: ask for localhost or 127.0.0.1")
        is_link = request.headers.get("Sec-Fetch-Dest", "document") == "document"
        if _is_foreign(request) and not (request.method in ("GET", "HEAD") and is_link):
            raise Refusal(403, "the request comes from another origin")

    def reader(self, request: web.Request) -> str | None:
        return self._session(request) if self.token else self.writer(request)

    def writer(self, request: web.Request) -> str:
        if name := self._session(request):
            return name
        name, given = _basic(request)
        if given is not None and self._is_right(request, given):
            return clean_name(clean_text(name) or "api", "the user name")
        what = "the token in the file that `watch` named" if self.token else "http_password"
        # A browser would answer the Basic challenge with a box of its own, in front of the page's.
        accepted = request.headers.get("Accept", "")
        in_page = "X-Requested-With" in request.headers or accepted.startswith(("text/h", "image/"))
        challenge = f'{"Cookie" if in_page else "Basic"} realm="rerunwatch", charset="UTF-8"'
        message = f"log in, or give {what} with any user name"
        raise Refusal(401, message, {"WWW-Authenticate": challenge})

    def log_in(self, request: web.Request, name: str, given: str, answer: web.Response) -> None:
        if not self._is_right(request, given.strip() if self.token else given):
            raise Refusal(403, f"that is not the {'token' if self.token else 'password'}")
        name = clean_name(clean_text(name) or (_own_user() if self.token else ""), "your name")
        self._sessions.pop(request.cookies.get(_cookie(request), ""), None)
        if len(self._sessions) >= _MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        self._sessions[key := secrets.token_hex(24)] = name, time.time() + _SESSION_S
        answer.set_cookie(
            _cookie(request),
            key,
            max_age=_SESSION_S,
            httponly=True,
            samesite="Strict",
            secure=request.secure or request.headers.get("Origin", "").startswith("https:"),
        )

    def log_out(self, request: web.Request, answer: web.Response) -> None:
        self._sessions.pop(request.cookies.get(_cookie(request), ""), None)
        answer.del_cookie(_cookie(request))

    def _session(self, request: web.Request) -> str | None:
        name, until = self._sessions.get(request.cookies.get(_cookie(request), ""), (None, 0))
        return name if time.time() < until else None

    def _is_right(self, request: web.Request, given: str) -> bool:
        client = request.remote or ""
        if wait_s := math.ceil(self._guesses.wait_s(client)):
            message = f"too many wrong guesses: try again in {wait_s} s"
            raise Refusal(429, message, {"Retry-After": str(wait_s)})
        if not (right := hmac.compare_digest(given.encode(errors="surrogateescape"), self._secret)):
            self._guesses.wrong(client, given)
        return right

    def _is_own(self, host: str) -> bool:
        with contextlib.suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", self._own_name) or _is_loopback(name)
        return False


def _is_foreign(request: web.Request) -> bool:
    """Browsers say where a request comes from. Other programs hold no one else's login."""
    if site := request.headers.get("Sec-Fetch-Site"):  # which survives a proxy's change of Host
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")


def _cookie(request: web.Request) -> str:
    """Browsers share cookies among a host's ports, and a host may have several daemons."""
    return f"rerunwatch-{request.get_extra_info('sockname', ('', 0))[1]}"


def _is_loopback(address: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return False


def _basic(request: web.Request) -> tuple[str, str | None]:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    with contextlib.suppress(ValueError):
        if scheme.lower() == "basic":
            name, _, given = b64decode(credentials).decode(errors="surrogateescape").partition(":")
            return name, given
    return "", None


def _own_user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return "token"
