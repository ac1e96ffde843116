"""Users' text made safe for keys, topics and logs."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import quote

from rerunwatch.daemon.errors import UserError

MAX_NAME_LENGTH = 200
_URL = re.compile(r"[a-z][a-z0-9+.-]{0,20}://", re.IGNORECASE)
# A word, or the rest of the line after `URL|Header=`, as a header's value may hold spaces.
_WORD = re.compile(r"[^\s|]*+(?:\|[\w-]+=.*|\S*)")
# Where an address starts in a word: it may have been taken for a path, or lack its scheme.
_ADDRESS = re.compile(
    r"""(?P<scheme>[a-z][a-z0-9+.-]{0,20}:)(?://|/(?=[^/]))
    | (?<![^/='"(]) (?:
        [^/:@='"(]*+ (?<!"): (?:(?!"[,:]).){0,300}? @ (?=[a-z\[]|\d+\.\d)  # user:password@host
        | (?:[^/@='"(]++@)? (?:
            (?:[\w.-]++|\[[0-9a-f:]++\]) : (?:[89]\d|\d{3,5}) [/?|]  # host:port/, but not 18:30/
            | (?:\d{1,3}\.){3}\d{1,3} [/?|]
            | [\w-]++ (?:\.[\w-]++)++ (?<=[a-z]{2}) (?:/[^/]*+/ | [^?|]{0,300}+[?|][\w-]+=)
        )
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_HOST_AND_PORT = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]*)(:\d{1,5})?", re.IGNORECASE)


def token() -> str:
    return os.urandom(8).hex()


def clean_text(text: str) -> str:
    """One printable line, the same however its accents and spaces were typed."""
    if text.isascii() and text.isprintable():  # for speed
        return " ".join(text.split())
    text = " ".join(unicodedata.normalize("NFC", text).split())
    # A file name that is not UTF-8 arrives with surrogates, which nothing else can encode.
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text
    )


def clean_tags(typed: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(clean_text, typed))))


def _split_tag(tag: str) -> tuple[str, str]:
    key, separator, value = tag.partition("=" if "=" in tag else ":")
    return (folded(key), value.strip()) if separator else ("", tag)


def folded(text: str) -> str:
    return clean_text(text).casefold()


def tag_parts(tag: str) -> tuple[str, str]:
    """The key and value of `advertiser=Fizz` or `advertiser:Fizz`. A plain tag has no key."""
    return _split_tag(tag.casefold())


def tag_values(tags: Iterable[str], key: str) -> list[str]:
    """As they were typed."""
    return [value for own_key, value in map(_split_tag, tags) if own_key == key]


def code_key(text: str) -> str:
    """The same for a spot's code in any letter case, and after a spreadsheet drops its zeros."""
    return text.lstrip("0") if text.isdecimal() else text.casefold()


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
    address = re.split(r"\|[\w-]+=", url.partition("://")[2], maxsplit=1)[0]  # headers follow
    authority, *rest = re.split(r"[/?#]", address, maxsplit=1)
    if ":" in authority and "@" not in authority and any("@" in part for part in rest):
        return ""
    host = authority.rpartition("@")[2]
    return host if all(map(_HOST_AND_PORT.fullmatch, host.split(","))) else ""


def public_url(url: str) -> str:
    """A URL without its user, path and query, any of which may be a credential."""
    match = _URL.match(url)
    return f"{match[0]}{host_of(url)}" if match else clean_text(redact(url))


def redact(text: str) -> str:
    """Text with every address in it cut down to its public part."""
    return _WORD.sub(lambda word: _public_word(word[0]), text)


def _public_word(whole: str) -> str:
    word = whole.rstrip(":,;.)'\"")
    for match in _ADDRESS.finditer(word):
        before, address = word[: match.start()], word[match.start() :]
        if match["scheme"]:
            public = public_url(f"{match['scheme']}//{word[match.end() :]}")
        elif os.path.lexists(before.lstrip("'\"(") + address.partition("/")[0]):
            continue  # a real file or folder that only looks like one
        else:
            public = host_of(f"://{address}") or "..."
        return before + public + whole[len(word) :]
    return whole


def short_hash(*parts: object, length: int = 20) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:length]
