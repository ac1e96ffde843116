"""Reading the text of an HLS playlist (RFC 8216, and its revision's gaps and variables)."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from rerunwatch.core.errors import MediaError

MAX_BYTES = 16 << 20
MAX_SEGMENTS = 100_000  # over a day of one-second segments
_MAX_LINES = 5 * MAX_SEGMENTS
_MAX_VARIANTS = 1000
MAX_RANGES = 5000  # the last of them are read; a day has some hundreds
_BROKEN = "has a playlist that cannot be understood"
_HLS_TAG = re.compile(r"#EXT-X-(TARGETDURATION|MEDIA-SEQUENCE|STREAM-INF)\s*:")
_ATTRIBUTE = re.compile(r'(?:^|,)\s*+([\w-]++)\s*+=\s*+(?:"([^"]*+)"|([^,]*+))')
_VARIABLE = re.compile(r"\{\$([\w-]+)\}")

Attributes = dict[str, str]


class Resource(NamedTuple):
    base: str
    uri: str
    span: range | None = None

    @property
    def url(self) -> str:
        """Worked out late, since few of a long playlist's addresses are ever needed."""
        try:
            return urljoin(self.base, self.uri)
        except ValueError:
            raise MediaError(_BROKEN) from None


class Key(NamedTuple):
    resource: Resource | None  # None if only a DRM system can get or use it
    iv: bytes | None


class InitSection(NamedTuple):
    """The initialization section that EXT-X-MAP names."""

    resource: Resource
    key: Key | None


class MediaSegment(NamedTuple):
    number: int
    media: Resource
    duration_s: float
    header: InitSection | None
    key: Key | None
    date: datetime | None
    tags: dict[str, str]  # those since the segment before, with the last value of each

    @property
    def states_date(self) -> bool:
        """Otherwise its date was worked out from rounded durations."""
        return "#EXT-X-PROGRAM-DATE-TIME" in self.tags

    @property
    def discontinuity(self) -> bool:
        return "#EXT-X-DISCONTINUITY" in self.tags

    @property
    def is_gap(self) -> bool:
        return "#EXT-X-GAP" in self.tags


class Variant(NamedTuple):
    playlist: Resource
    attributes: Attributes


@dataclass
class Playlist:
    """A media playlist has segments, and a master playlist variants."""

    url: str
    segments: list[MediaSegment] = field(default_factory=list)
    variants: list[Variant] = field(default_factory=list)
    sounds: list[Variant] = field(default_factory=list)  # with a playlist of their own
    ranges: deque[str] = field(default_factory=lambda: deque(maxlen=MAX_RANGES))  # EXT-X-DATERANGE
    variables: dict[str, str] = field(default_factory=dict)
    target_s: float = 0
    ended: bool = False


def is_playlist(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"#EXTM3U")


def is_hls(text: str) -> bool:
    """As opposed to a channel list, which may well have other #EXT-X- tags."""
    return _HLS_TAG.search(text) is not None


def parse(data: bytes, url: str, inherited: Mapping[str, str]) -> Playlist:
    """`inherited` are the variables of the master playlist."""
    if max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise MediaError(f"has a playlist of more than {_MAX_LINES:,} lines")
    text = data.decode("utf-8-sig", "replace")
    if not is_hls(text):
        raise MediaError("is a channel list (give it as `channels`) or a broken playlist, not HLS")
    playlist = Playlist(url)
    try:
        _read(playlist, _substituted(re.split(r"[\r\n]+", text), playlist, inherited))
    except (ValueError, LookupError, OverflowError):
        raise MediaError(_BROKEN) from None
    if not (playlist.variants or playlist.target_s):
        raise MediaError(_BROKEN)
    return playlist


def _substituted(lines: list[str], playlist: Playlist, known: Mapping[str, str]) -> Iterator[str]:
    """The lines with their variables (EXT-X-DEFINE) filled in."""
    variables, room = playlist.variables, MAX_BYTES

    def value(match: re.Match[str]) -> str:
        nonlocal room
        found = variables.get(match[1], match[0])
        if (room := room - len(found)) < 0:
            raise MediaError(f"has a playlist of more than {MAX_BYTES >> 20} MiB")
        return found

    fields = (each.partition("=") for each in urlsplit(playlist.url).query.split("&"))
    query = {name: unquote(text) for name, _, text in fields}
    for line in map(str.strip, lines):
        if line.startswith("#EXT-X-DEFINE:"):
            given = read_attributes(line.partition(":")[2])
            if name := given.get("IMPORT"):
                variables[name] = known[name]
            elif name := given.get("QUERYPARAM"):
                variables[name] = query[name]
            else:
                variables[given["NAME"]] = given["VALUE"]
        elif line:
            yield _VARIABLE.sub(value, line) if variables else line


def _read(playlist: Playlist, lines: Iterable[str]) -> None:
    base, segments = playlist.url, playlist.segments
    tags: dict[str, str] = {}
    keys: dict[str, Key] = {}  # by format: one segment may be offered under several
    key = header = date = None
    first = end = 0
    for line in lines:
        if line[0] == "#":
            tag, _, value = line.partition(":")
            tags[tag] = value = value.strip()
            if tag == "#EXT-X-KEY":
                keys = _keys(keys, read_attributes(value), base)
                key = keys.get("identity", Key(None, None)) if keys else None
            elif tag == "#EXT-X-MAP":
                given = read_attributes(value)
                header = InitSection(
                    Resource(base, given["URI"], _span(given.get("BYTERANGE"))), key
                )
            elif tag == "#EXT-X-MEDIA" and len(playlist.sounds) < _MAX_VARIANTS:
                given = read_attributes(value)
                if given.get("TYPE") == "AUDIO" and given.get("URI"):
                    playlist.sounds.append(Variant(Resource(base, given["URI"]), given))
            elif tag == "#EXT-X-PROGRAM-DATE-TIME":
                date = datetime.fromisoformat(value)
                date = date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
            elif tag == "#EXT-X-DATERANGE":
                playlist.ranges.append(value)
            elif tag == "#EXT-X-MEDIA-SEQUENCE":
                first = int(value)
            elif tag == "#EXT-X-TARGETDURATION":
                playlist.target_s = min(max(1, float(value)), 60)
            elif tag == "#EXT-X-ENDLIST":
                playlist.ended = True
            continue
        if "#EXT-X-STREAM-INF" in tags:
            given = read_attributes(tags["#EXT-X-STREAM-INF"])
            playlist.variants.append(Variant(Resource(base, line), given))
        elif "#EXTINF" in tags:
            duration_s = min(max(0.0, float(tags["#EXTINF"].partition(",")[0])), 3600)
            media = Resource(base, line, _span(tags.get("#EXT-X-BYTERANGE"), end))
            number = first + len(segments)
            segments.append(MediaSegment(number, media, duration_s, header, key, date, tags))
            end = media.span.stop if media.span else 0
            date = date and date + timedelta(seconds=duration_s)
        if len(segments) > MAX_SEGMENTS or len(playlist.variants) > _MAX_VARIANTS:
            raise MediaError(
                f"lists more than {MAX_SEGMENTS:,} segments or {_MAX_VARIANTS:,} variants"
            )
        tags = {}


def _keys(keys: dict[str, Key], given: Attributes, base: str) -> dict[str, Key]:
    """The keys in force after an EXT-X-KEY. All formats but the plain one count as one."""
    if given["METHOD"] == "NONE":
        return {}
    if given.get("KEYFORMAT", "identity") != "identity":
        return keys | {"other": Key(None, None)}
    resource = Resource(base, given["URI"]) if given["METHOD"] == "AES-128" else None
    iv = int(given["IV"], 16).to_bytes(16) if "IV" in given else None
    return keys | {"identity": Key(resource, iv)}


def read_attributes(text: str) -> Attributes:
    found = (match.groups("") for match in _ATTRIBUTE.finditer(text))
    return {name.upper(): quoted or bare.strip() for name, quoted, bare in found}


def _span(text: str | None, follows: int = 0) -> range | None:
    if not text:
        return None
    length, _, offset = text.partition("@")
    start = int(offset or follows)
    return range(start, start + int(length))
