"""What an address says: its scheme, its server, and the headers written after a `|`."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit

from rerunwatch.core.errors import MediaError

WEB = ("http", "https")
INVALID = "is not a valid address"
_SCHEMES = (*WEB, "udp", "rtp", "rtsp", "rtsps", "rtmp", "rtmps")
_URL = re.compile(r"([a-z][a-z0-9+.-]*)://", re.IGNORECASE)
_HEADER_NAME = r"[\w-]+"
_HEADERS = re.compile(rf"\|\s*(?={_HEADER_NAME}\s*=|$)", re.ASCII)
_NEXT_HEADER = re.compile(rf"[&|]\s*(?={_HEADER_NAME}\s*=|$)", re.ASCII)


def scheme_of(url: str) -> str:
    """A URL's scheme in lower case, or "" for the name of a file."""
    match = _URL.match(url)
    return match[1].lower() if match else ""


def check_address(url: str) -> None:
    """Raise if no attempt to read this URL could ever succeed."""
    scheme = scheme_of(url)
    if scheme in ("", "file"):
        return
    if scheme not in _SCHEMES:
        raise MediaError(
            f"uses {scheme}, which cannot be read directly: "
            f"use one of {', '.join(_SCHEMES)}, or pipe it in as MPEG-TS"
        )
    try:
        parts = urlsplit(without_headers(url))
    except ValueError:
        raise MediaError(INVALID) from None
    try:
        if (port := parts.port) == 0:
            raise ValueError
    except ValueError:
        raise MediaError(f"{INVALID}: its port must be a number from 1 to 65535") from None
    if scheme in ("udp", "rtp"):
        if not port:
            raise MediaError("needs a port, as in udp://239.0.0.1:1234")
    elif not parts.hostname:
        raise MediaError(f"{INVALID}: it names no host")
    _check_headers(headers_of(url))


def is_own_server(own: str, other: str) -> bool:
    """Whether secrets for `own` may go to `other`: the same origin, or its move to HTTPS."""

    def origin(url: str) -> tuple[str, str | None, int]:
        parts = urlsplit(without_headers(url))
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)

    (scheme, host, port), theirs = origin(own), origin(other)
    return theirs == (scheme, host, port) or (port == 80 and theirs == ("https", host, 443))


def without_headers(url: str) -> str:
    return _HEADERS.split(url, maxsplit=1)[0].rstrip() if scheme_of(url) else url


def headers_of(url: str) -> dict[str, str]:
    """Those of `URL|Name=value&Name=value`, as Kodi writes them."""
    _, *written = _HEADERS.split(url.replace("\N{NO-BREAK SPACE}", " "), maxsplit=1)
    fields = (field.partition("=") for field in _NEXT_HEADER.split("".join(written)) if field)
    return {name.strip().title(): unquote(value).strip() for name, _, value in fields}


def with_headers(url: str, headers: Mapping[str, str]) -> str:
    """The URL with these headers besides its own, which come first."""
    headers = {name.strip().title(): value.strip() for name, value in headers.items()}
    _check_headers(headers := headers | headers_of(url))
    written = "&".join(f"{name}={quote(value, '')}" for name, value in sorted(headers.items()))
    return without_headers(url) + (f"|{written}" if written else "")


def _check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not (re.fullmatch(_HEADER_NAME, name, re.ASCII) and value.isprintable()):
            raise MediaError("has a header that is not a name and one line of text")
