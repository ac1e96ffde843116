"""The sound that HLS serves in a playlist of its own, fetched in step with the pictures."""

import io
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import av

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources import containers
from rerunwatch.core.sources.http.client import Web
from rerunwatch.core.sources.http.playlists import MediaSegment, Playlist
from rerunwatch.core.sources.http.segments import Segments
from rerunwatch.core.sources.http.sequence import Sequence
from rerunwatch.core.sources.sound import SoundRing, SoundStream

_JOINED = 2  # segments from a live playlist's end, since it may be one ahead of the pictures'
_MAX_DUE = 8  # segments of a live playlist that are fetched at once
_LEAD_S = 1.0  # by which a recording's sound is fetched ahead of its pictures
_REST_S = 30.0  # after a failure that took time, so that it cannot hold the pictures up
_SLOW_S = 1.0
_ID3_HEAD = 10
_TIMESTAMP = re.compile(rb"com\.apple\.streaming\.transportStreamTimestamp\0(.{8})", re.DOTALL)


def unpacked(segment: bytes) -> tuple[bytes, float]:
    """A segment without the ID3 tags of packed audio (RFC 8216, 3.4), and the time they state."""
    start = 0
    while segment.startswith(b"ID3", start) and len(segment) >= start + _ID3_HEAD:
        size = sum(byte << 7 * n for n, byte in enumerate(segment[start + 6 : start + 10][::-1]))
        has_footer = bool(segment[start + 5] & 0x10)
        start += _ID3_HEAD + size + _ID3_HEAD * has_footer
    stated = _TIMESTAMP.search(segment, 0, start)
    return segment[start:], int.from_bytes(stated[1]) / 90_000 if stated else 0.0


class Rendition:
    """Whatever fails here loses some sound, and never the pictures."""

    def __init__(self, web: Web, load: Callable[[], Playlist], ring: SoundRing) -> None:
        self._load, self._ring = load, ring
        self._segments = Segments(web)
        self._sequence: Sequence | None = None
        self._due: deque[MediaSegment] = deque()
        self._ended = False
        self._ahead_s = self._rest_until = 0.0

    def keep_up(self, duration_s: float, *, live: bool) -> None:
        """Fetch the sound for a segment of pictures that has just come."""
        self._ahead_s -= duration_s
        if (began := time.monotonic()) < self._rest_until:
            return
        try:
            if not self._ended:
                self._reload(live)
            while self._due and (live or self._ahead_s < _LEAD_S):
                segment = self._due.popleft()
                self._ahead_s += segment.duration_s
                if not segment.is_gap:
                    self._fetch(segment)
        except MediaError:
            if live and time.monotonic() - began > _SLOW_S:
                self._rest_until = time.monotonic() + _REST_S

    def _reload(self, live: bool) -> None:
        playlist, now = self._load(), time.monotonic()
        if self._sequence is None:
            self._sequence = Sequence(playlist, now, self._segments.media)
            self._due += playlist.segments[-_JOINED:] if live else playlist.segments
        else:
            restarted = self._sequence.has_restarted(playlist)
            steps = self._sequence.advance(playlist, now, restarted=restarted)
            self._due += [step.segment for step in steps]
        while live and len(self._due) > _MAX_DUE:
            self._due.popleft()
        self._ended = playlist.ended

    def _fetch(self, segment: MediaSegment) -> None:
        header = self._segments.header(segment, anew=segment.discontinuity)
        data = self._segments.media(segment)
        assert self._sequence
        self._sequence.remember(segment, data)
        data, zero_s = unpacked(data)
        with suppress(av.FFmpegError, IndexError):
            file, before = io.BytesIO(header + data), self._ring.stream
            container = containers.open_container(file, options=containers.SHORT_PROBE)
            stream = container.streams.audio[0]
            self._ring.begin(SoundStream(stream), containers.Clocking(dated=True), zero_s)
            if before:
                before.container.close()
            for packet in container.demux(stream):
                if packet.size:
                    self._ring.take(packet)
