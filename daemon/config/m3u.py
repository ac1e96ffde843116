"""The text of an M3U channel list, with the options that VLC, Kodi and IPTV apps add."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from rerunwatch.core.sources.addresses import headers_of

# The title follows the first comma outside the quoted attributes.
_ENTRY = re.compile(r'#EXTINF\s*:((?:[^,"]|"[^"]*")*+),(.*)', re.IGNORECASE)
_ATTRIBUTE = re.compile(r'\s([\w-]++)="([^"]*)"')
_OPTION = re.compile(r"#(?:EXTVLCOPT|KODIPROP)\s*:\s*([\w.-]+)\s*=\s*(.*)", re.IGNORECASE)
_JSON_HEADERS = re.compile(r"#EXTHTTP\s*:(.*)", re.IGNORECASE)
_HEADERS = {
    "http-user-agent": "User-Agent",
    "http-referrer": "Referer",
    "http-referer": "Referer",
    "http-origin": "Origin",
    "http-cookie": "Cookie",
}


@dataclass
class Channel:
    url: str = ""
    line: int = 0
    title: str = ""
    program: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


def entries(text: str) -> Iterator[Channel]:
    entry = Channel()
    for number, found in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text), 1):
        line = found[1].strip()
        if line and not line.startswith("#"):
            entry.url, entry.line = line, number
            yield entry
            entry = Channel()
        elif match := _ENTRY.match(line):
            entry.title = match[2]
            for name, value in _ATTRIBUTE.findall(match[1]):
                _set_option(entry, name, value)
        elif match := _OPTION.match(line):
            _set_option(entry, match[1], match[2].strip('"'))
        elif match := _JSON_HEADERS.match(line):
            with suppress(msgspec.DecodeError):
                entry.headers |= msgspec.json.decode(match[1], type=dict[str, str])


def _set_option(entry: Channel, name: str, value: str) -> None:
    name, value = name.lower(), " ".join(value.split())
    if name == "program" and (number := re.match(r"\d+", value)):
        entry.program = number[0]
    elif name in _HEADERS and value:
        entry.headers[_HEADERS[name]] = value
    elif name.startswith("inputstream.") and name.endswith("_headers"):
        entry.headers |= headers_of(f"|{value}")
