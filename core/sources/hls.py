"""HTTP sources: plain streams, and HLS (RFC 8216).

FFmpeg's own HLS reader hides dates and discontinuities and takes a frozen playlist for the end.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urljoin

import m3u8  # type: ignore[import-untyped]
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import Break, Chunks, Item
from rerunwatch.core.sources.transports import Transport
from rerunwatch.core.sources.web import Web

MAX_PLAYLIST_BYTES = 16 << 20
MAX_SEGMENT_BYTES = 256 << 20
_ENOUGH_LINES = 360  # larger pictures cost more to decode and match no better
_AUDIO_CODECS = ("mp4a", "ac-3", "ec-3", "ac-4", "opus", "flac")
_FROZEN_TARGETS = 3  # a playlist must grow within 1.5 target durations


@dataclass(frozen=True)
class Resource:
    url: str
    span: range | None = None


@dataclass(frozen=True)
class Segment:
    number: int
    media: Resource
    header: Resource | None  # EXT-X-MAP
    duration_s: float
    date: datetime | None
    states_date: bool  # or it was worked out from rounded durations
    discontinuity: bool
    key: Resource | None
    iv: bytes


@dataclass(frozen=True)
class Playlist:
    segments: list[Segment]
    target_s: float
    ended: bool
    variant: str | None  # the address to go on to, if this is a master playlist


def is_playlist(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"#EXTM3U")


def open_http(url: str, timeout_s: float, cleanup: ExitStack) -> Transport:
    """Open an address as HLS or as a plain stream, going by what it sends."""
    web = Web(url, timeout_s)
    response = cleanup.enter_context(web.open(url))
    endless = response.length is None
    body = Chunks(web.stream(response), None)
    if not is_playlist(body.peek(16)):
        return Transport(_rest(body), live=endless, patience_s=timeout_s)
    playlist = _parse(_gather(_rest(body), MAX_PLAYLIST_BYTES), response.url)
    if playlist.variant:
        url = playlist.variant
        playlist = _load(web, url)
    frozen_s = max(timeout_s, _FROZEN_TARGETS * playlist.target_s)
    items = _Follower(web, url, frozen_s).follow(playlist)
    return Transport(items, live=not playlist.ended, patience_s=2 * frozen_s, dated=True)


def _rest(body: Chunks) -> Iterator[bytes]:
    while isinstance(chunk := body.take(), bytes):
        yield chunk
    if body.failure:
        raise body.failure


def _gather(chunks: Iterable[bytes], limit: int) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > limit:
            raise MediaError(f"sent a playlist or segment of more than {limit >> 20} MiB")
    return bytes(data)


def _load(web: Web, url: str) -> Playlist:
    with web.open(url) as response:
        return _parse(_gather(web.stream(response), MAX_PLAYLIST_BYTES), response.url)


def _parse(data: bytes, base: str) -> Playlist:
    try:
        parsed = m3u8.parse(data.decode("utf-8-sig", "replace"))
        if parsed["playlists"]:
            return Playlist([], 1, True, urljoin(base, _best_variant(parsed["playlists"])))
        if "targetduration" not in parsed:
            raise MediaError("is a channel list or a broken playlist, not HLS")
        target_s = min(max(float(parsed["targetduration"]), 1), 60)
        return Playlist(list(_segments(parsed, base)), target_s, parsed["is_endlist"], None)
    except (ValueError, LookupError, TypeError, OverflowError):
        raise MediaError("has a playlist that cannot be understood") from None


def _best_variant(variants: list[dict[str, Any]]) -> str:
    """The cheapest rendition with enough lines, or else the best that there is."""

    def rank(variant: dict[str, Any]) -> tuple[bool, int, float]:
        info = variant["stream_info"]
        codecs = info.get("codecs", "video").lower().split(",")
        audio_only = all(codec.strip().startswith(_AUDIO_CODECS) for codec in codecs)
        lines = int(info.get("resolution", "0x0").strip('"').lower().partition("x")[2])
        rate = info.get("bandwidth", 0)
        return audio_only, -min(lines, _ENOUGH_LINES), rate if lines >= _ENOUGH_LINES else -rate

    return str(min(variants, key=rank)["uri"])


def _segments(parsed: dict[str, Any], base: str) -> Iterator[Segment]:
    def resource(entry: dict[str, Any], follows: int = 0) -> Resource:
        length, _, offset = (entry.get("byterange") or "").strip('"').partition("@")
        start = int(offset or follows)
        return Resource(
            urljoin(base, entry["uri"]), range(start, start + int(length)) if length else None
        )

    end = 0
    for number, entry in enumerate(parsed["segments"], parsed.get("media_sequence") or 0):
        if "uri" not in entry:  # low-latency parts of a segment that is not complete yet
            return
        key = entry.get("key") or {"method": "NONE"}
        if key["method"] not in ("NONE", "AES-128"):
            raise MediaError("is scrambled (DRM)")
        media = resource(entry, end)
        end = media.span.stop if media.span else 0
        date = entry.get("current_program_date_time")
        yield Segment(
            number=number,
            media=media,
            header=resource(entry["init_section"]) if entry.get("init_section") else None,
            duration_s=min(max(0.0, float(entry.get("duration", 0))), 3600),
            date=date and date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC),
            states_date="program_date_time" in entry,
            discontinuity=bool(entry.get("discontinuity")),
            key=resource(key) if key["method"] == "AES-128" else None,
            iv=(int(key["iv"], 16) if "iv" in key else number).to_bytes(16),
        )


class _Follower:
    """Fetches a media playlist's segments as they appear."""

    def __init__(self, web: Web, url: str, frozen_s: float) -> None:
        self._web, self._url, self._frozen_s = web, url, frozen_s
        self._last: Segment | None = None  # the last one that was delivered
        self._lost_s = 0.0
        self._new_clock = False
        self._key: tuple[Resource, bytes] | None = None
        self._failure: MediaError | None = None
        self._failures = 0

    def follow(self, playlist: Playlist) -> Iterator[Item]:
        # A live playlist is joined at its newest segment; what is older has already aired.
        fresh = playlist.segments if playlist.ended else playlist.segments[-1:]
        while True:
            for segment in fresh:
                yield from self._deliver(segment)
            if playlist.ended:
                if self._failure:
                    raise self._failure
                return
            playlist, fresh = self._wait_for_more(playlist)

    def _wait_for_more(self, old: Playlist) -> tuple[Playlist, list[Segment]]:
        pause_s = old.target_s / 2
        failure = None
        for _ in range(round(self._frozen_s / pause_s)):
            threading.Event().wait(pause_s)
            try:
                new = _load(self._web, self._url)
            except MediaError as error:
                if failure:  # once may be a playlist caught while it was being rewritten
                    raise
                failure = error
                continue
            failure = None
            if (fresh := self._news(old, new)) or new.ended:
                return new, fresh
        raise MediaError(f"has a frozen playlist: no new segment for {self._frozen_s:g} s")

    def _news(self, old: Playlist, new: Playlist) -> list[Segment]:
        if not old.segments or not new.segments:
            return new.segments
        if new.segments[-1].number < old.segments[0].number - len(old.segments):
            self._new_clock = True  # too far back for a stale copy: the packager restarted
            return new.segments
        following = old.segments[-1].number + 1
        missed_s = max(0, new.segments[0].number - following) * new.target_s
        if missed_s > 3600:  # renumbered, not missed
            self._new_clock = True
        else:
            self._lost_s += missed_s
        return [segment for segment in new.segments if segment.number >= following]

    def _deliver(self, segment: Segment) -> Iterator[Item]:
        last = self._last
        self._new_clock |= segment.discontinuity
        starts_run = not last or self._new_clock or self._lost_s or segment.header != last.header
        try:
            header = self._fetch(segment.header) if starts_run and segment.header else b""
            data = self._decrypt(self._fetch(segment.media), segment)
        except MediaError as error:
            self._failure, self._failures = error, self._failures + 1
            if self._failures >= _FROZEN_TARGETS:
                raise
            self._lost_s += segment.duration_s
            return
        if last and starts_run:
            yield Break(self._lost_s, self._new_clock)
        self._last, self._lost_s, self._new_clock = segment, 0.0, False
        self._failure, self._failures = None, 0
        if segment.date and (segment.states_date or starts_run):
            yield segment.date
        yield from (header, data)

    def _fetch(self, resource: Resource, retry: bool = True) -> bytes:
        span = resource.span
        try:
            with self._web.open(resource.url, span) as response:
                data = _gather(self._web.stream(response), MAX_SEGMENT_BYTES)
        except MediaError:
            if retry:
                return self._fetch(resource, retry=False)
            raise
        return data[span.start : span.stop] if span and response.status != 206 else data

    def _decrypt(self, data: bytes, segment: Segment) -> bytes:
        if not segment.key or not data:
            return data
        if not self._key or self._key[0] != segment.key:
            self._key = segment.key, self._fetch(segment.key)
        try:
            decryptor = Cipher(algorithms.AES128(self._key[1]), modes.CBC(segment.iv)).decryptor()
            padded = decryptor.update(data) + decryptor.finalize()
        except ValueError:
            raise MediaError("is scrambled, and its key does not fit") from None
        return padded[: -padded[-1]]
