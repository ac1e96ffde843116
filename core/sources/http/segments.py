"""Fetching and decrypting the segments of HLS."""

import base64
from urllib.parse import unquote_to_bytes

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.http.client import Web
from rerunwatch.core.sources.http.deadline import TooSlow
from rerunwatch.core.sources.http.playlists import InitSection, Key, MediaSegment, Resource
from rerunwatch.core.sources.mpegts.framing import SNIFF_BYTES, is_transport_stream

MAX_SEGMENT_BYTES = 256 << 20
_MAX_KEY_BYTES = 1 << 20
_MP4_BOXES = (b"ftyp", b"styp", b"sidx", b"moof", b"moov", b"emsg", b"prft", b"free")


class Scrambled(MediaError):
    """A segment needs DRM."""


class Segments:
    """Gets the bytes of one rendition, keeping its current header and key."""

    def __init__(self, web: Web) -> None:
        self._web = web
        self._header: tuple[InitSection | None, bytes] = None, b""
        self._key: tuple[str, bytes] = "", b""

    def header(self, segment: MediaSegment, *, anew: bool) -> bytes:
        """`anew` where the same address may have come to hold another header."""
        header = segment.header
        if not header:
            return b""
        if anew or header != self._header[0]:
            data = self._fetch(header.resource, MAX_SEGMENT_BYTES)
            if not _is_media(data):  # some packagers leave it clear, wherever the key is listed
                data = self._decrypted(data, header.key, segment.number)
            self._header = header, data
        return self._header[1]

    def media(self, segment: MediaSegment) -> bytes:
        data = self._fetch(segment.media, MAX_SEGMENT_BYTES, extra_s=segment.duration_s)
        return self._decrypted(data, segment.key, segment.number)

    def _fetch(self, resource: Resource, limit: int, extra_s: float = 0) -> bytes:
        url, span = resource.url, resource.span
        try:
            return self._web.fetch(url, limit, span=span, extra_s=extra_s)[0]
        except TooSlow:
            raise
        except MediaError:
            return self._web.fetch(url, limit, span=span, extra_s=extra_s)[0]

    def _decrypted(self, data: bytes, key: Key | None, number: int) -> bytes:
        if not key or not data:
            return data
        if not key.resource:
            raise Scrambled("is scrambled (DRM)")
        url, iv = key.resource.url, key.iv or (number % (1 << 128)).to_bytes(16)
        try:
            if url == self._key[0] and _is_media(clear := _decrypt(data, self._key[1], iv)):
                return _unpadded(clear)
            # A key may be replaced while its address stays.
            self._key = url, _embedded(url) or self._fetch(key.resource, _MAX_KEY_BYTES)
            return _unpadded(_decrypt(data, self._key[1], iv))
        except ValueError:
            self._key = "", b""
            raise MediaError("is scrambled, and its key does not fit") from None


def _embedded(url: str) -> bytes | None:
    """The content of a data: URL (RFC 2397)."""
    if not url.lower().startswith("data:"):
        return None
    kind, _, text = url.partition(",")
    data = unquote_to_bytes(text)
    return base64.b64decode(data + b"==") if kind.lower().endswith(";base64") else data


def _decrypt(data: bytes, key: bytes, iv: bytes) -> bytes:
    decryptor = Cipher(algorithms.AES128(key), modes.CBC(iv)).decryptor()
    return decryptor.update(data) + decryptor.finalize()


def _unpadded(data: bytes) -> bytes:
    if 1 <= data[-1] <= 16 and data.endswith(data[-1:] * data[-1]):
        return data[: -data[-1]]
    if _is_media(data):
        return data
    raise ValueError


def _is_media(data: bytes) -> bool:
    is_packed_audio = data.startswith(b"ID3")
    return is_packed_audio or data[4:8] in _MP4_BOXES or is_transport_stream(data[:SNIFF_BYTES])
