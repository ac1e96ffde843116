"""Reading a source's compressed video packets."""

from collections.abc import Iterator
from typing import Self

import av

from rerunwatch.core.errors import MediaError


class Source:
    """A file or live stream, opened for one video service."""

    def __init__(self, url: str, *, timeout_s: float = 10.0) -> None:
        try:
            self._container = av.open(
                url, timeout=timeout_s, options={"tls_verify": "1"}, metadata_errors="replace"
            )
        except av.FFmpegError as error:
            raise MediaError(f"cannot be read as video: {error.strerror}") from error
        stream = self._container.streams.best("video")
        if stream is None:
            self.close()
            raise MediaError("has no video")
        self._stream = stream

    @property
    def duration_s(self) -> float | None:
        """The length, where the container states one."""
        duration = self._container.duration
        return duration / av.time_base if duration else None

    def packets(self) -> Iterator[av.Packet]:
        """The video's packets in decoding order, each with a `pts` on one continuous timeline."""
        try:
            for packet in self._container.demux(self._stream):
                if packet.size and packet.pts is not None:
                    yield packet
        except av.FFmpegError as error:
            raise MediaError(f"stopped delivering video: {error.strerror}") from error

    def close(self) -> None:
        self._container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
