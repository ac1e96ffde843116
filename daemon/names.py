"""Users' text made safe for keys, topics and logs."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import quote

from rerunwatch.daemon.errors import UserError

MAX_NAME_LENGTH = 200
_URL = re.compile(r"([a-z][a-z0-9+.-]{0,20}://)(\S*)", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]*)(:\d{1,5})?", re.IGNORECASE)


def token() -> str:
    return os.urandom(8).hex()


def clean_text(text: str) -> str:
    """One printable line, the same however its accents and spaces were typed."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    # A file name that is not UTF-8 arrives with surrogates, which nothing else can encode.
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text
    )


def clean_tags(typed: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(clean_text, typed))))


def clean_name(text: str, what: str) -> str:
    name = clean_text(text)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise UserError(f"{what} must have 1 to {MAX_NAME_LENGTH} characters")
    return name


def topic_level(name: str) -> str:
    """A name as exactly one level of an MQTT topic. Percent-decoding gives the name back."""
    if name == "daemons":  # that level belongs to the daemons' own status
        return "%64aemons"
    return "".join(
        char if char.isprintable() and char not in "/+#%" else quote(char, safe="") for char in name
    )


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def host_of(url: str) -> str:
    """A URL's host and port; empty where an unescaped password makes that uncertain."""
    authority, *rest = re.split(r"[/?#]", url.partition("://")[2], maxsplit=1)
    if ":" in authority and "@" not in authority and any("@" in part for part in rest):
        return ""
    host = authority.rpartition("@")[2]
    return host if all(map(_HOST_AND_PORT.fullmatch, host.split(","))) else ""


def public_url(url: str) -> str:
    """A URL without its user, path and query, any of which may be a credential."""
    match = _URL.match(url)
    return f"{match[1]}{host_of(url)}" if match else clean_text(url)


def redact(text: str) -> str:
    """Text with every URL in it cut down to its public part."""

    def public(match: re.Match[str]) -> str:
        url = match[0].rstrip(":,;.)'\"")
        return public_url(url) + match[0][len(url) :] if is_url(url) else match[0]

    return _URL.sub(public, text)


def short_hash(*parts: object, length: int = 20) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:length]
