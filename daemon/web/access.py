"""Who may see the page and the JSON."""

import contextlib
import hmac
import ipaddress
from base64 import b64decode
from collections.abc import Iterable
from urllib.parse import urlsplit

from aiohttp import web

from rerunwatch.daemon.config.settings import Settings, secret
from rerunwatch.daemon.errors import UserError

NO_PASSWORD = "beyond loopback the status page needs a password: set http_password_file"
NO_PASSWORD += " or http_password (RERUNWATCH_HTTP_PASSWORD)"


class Access:
    def __init__(self, settings: Settings) -> None:
        self._password = secret(settings.http_password, settings.http_password_file)
        if settings.http_password_file and not self._password:
            raise UserError(f"{settings.http_password_file}: holds no password")
        self._own_name: str | None = None  # known once the server listens, on loopback alone

    def listen(self, name: str, addresses: Iterable[str]) -> None:
        self._own_name = name.lower() if all(map(_is_loopback, addresses)) else None

    @property
    def closed(self) -> bool:
        return not (self._own_name or self._password)

    def check(self, request: web.Request) -> None:
        if self.closed:
            raise web.HTTPForbidden(text=NO_PASSWORD + "\n")
        # Any web site can point a name of its own at 127.0.0.1, and would then read the answers.
        if self._own_name and not self._is_own(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="foreign Host: ask for localhost or 127.0.0.1\n")
        if self._password and not hmac.compare_digest(_given(request), self._password.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="rerunwatch", charset="UTF-8"'}
            text = "give http_password, with any user name\n"
            raise web.HTTPUnauthorized(headers=challenge, text=text)

    def _is_own(self, host: str) -> bool:
        with contextlib.suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", self._own_name) or _is_loopback(name)
        return False


def _is_loopback(address: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return False


def _given(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    with contextlib.suppress(ValueError):
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    return b""
