"""HTTP sources: a plain stream or HLS, going by what the server sends."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain

from rerunwatch.core.sources.chunks import Transport
from rerunwatch.core.sources.http import hls, playlists
from rerunwatch.core.sources.http.client import Web, gather
from rerunwatch.core.sources.sound import ServiceSound

_HEAD_BYTES = 16


def open_http(
    url: str, timeout_s: float, cleanup: ExitStack, sound: ServiceSound | None, only_new: bool
) -> Transport:
    web = cleanup.enter_context(closing(Web(url, timeout_s)))
    with web.deadline.within(web.answer_s):
        response = cleanup.enter_context(closing(web.open(web.url)))
        body = web.stream(response)
        head = _head(body)
        if not playlists.is_playlist(head):
            endless = "Content-Length" not in response.headers
            return Transport(chain([head], body), live=endless, patience_s=timeout_s)
        data = gather(chain([head], body), playlists.MAX_BYTES)
    return hls.open_hls(web, playlists.parse(data, str(response.url), {}), sound, only_new)


def _head(body: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < _HEAD_BYTES and (piece := next(body, None)) is not None:
        head += piece
    return head
