"""One feed's packets in, batches of pictures and signatures out."""

from collections import deque
from itertools import pairwise
from math import inf
from typing import cast

import av

from rerunwatch.core.analysis import blank
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.decoder import Decoder, Effort
from rerunwatch.core.analysis.pictures import Pictures, Span
from rerunwatch.core.analysis.pieces import PIECE_S, PieceCloser
from rerunwatch.core.analysis.ring import PacketRing
from rerunwatch.core.analysis.skipping import Skipper
from rerunwatch.core.analysis.wavelet import small_planes
from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.timeline import Packet

SILENT_BATCH_S = 3.0  # packets that give no picture for this long still make a batch
MAX_PICTURES = 512


class _Stream:
    """The stages that belong to one coded stream, and are replaced with it."""

    def __init__(self, stream: av.stream.Stream, tick_s: float, every_picture: bool) -> None:
        self.stream = stream
        context = cast(av.VideoCodecContext | None, stream.codec_context)
        if context is None:
            raise MediaError("has video in a format that cannot be decoded")
        self.decoder = Decoder(context, tick_s, Effort.FULL if every_picture else Effort.REDUCED)
        self.skipper = None if every_picture else Skipper(self.decoder)
        self.ring = PacketRing(context, tick_s)
        # The container's word overrides the codec's, as in MXF and MP4 files.
        stated = cast(av.VideoStream, stream).sample_aspect_ratio
        self._widening = float(stated / (context.sample_aspect_ratio or 1)) if stated else 1.0

    @property
    def aspect(self) -> float:
        return self.decoder.aspect * self._widening


class Analyser:
    """Decodes a feed and closes its shots.

    A feed is decoded in part. With `every_picture`, as for a reference, nothing is skipped, and
    `keep` limits the work to a stretch. `start_s` is the time given to the first picture.
    """

    def __init__(
        self, *, start_s: float = 0.0, every_picture: bool = False, keep: Span = (-inf, inf)
    ) -> None:
        self._start_s, self._every_picture, self._keep = start_s, every_picture, keep
        self._stream: _Stream | None = None
        self._pieces = PieceCloser()
        self._origin_s: float | None = None  # the stream's own time at the feed's zero
        self._due_s = self._newest_s = self._emitted_s = -inf
        self._recent: deque[float] = deque(maxlen=24)
        self._reviewed: list[Pictures] = []
        self._last_s = 0.0

    def push(self, packet: Packet) -> Batch | None:
        """Take a packet with a `pts`, and return a batch whenever a piece is due to close."""
        stream = self._stream
        if stream is None or packet.stream is not stream.stream:
            last = self._drain(end_of_feed=False)
            self._stream = _Stream(packet.stream, float(packet.time_base), self._every_picture)
            return self.push(packet) or last
        time = (packet.pts or 0) * stream.decoder.tick_s
        self._recent.append(time)
        if time > self._newest_s:
            self._newest_s = time
        if stream.skipper:
            stream.ring.push(packet, time)
            stream.skipper.push(packet, time)
        else:
            stream.decoder.decode(packet)
        times = stream.decoder.times
        if times and self._origin_s is None:
            self._origin_s = times[0] - self._start_s
            self._due_s = times[0] + PIECE_S
        if self._emitted_s == -inf:
            self._emitted_s = time
        due = times and (times[-1] >= self._due_s or len(times) >= MAX_PICTURES)
        if due or self._reviewed or time - self._emitted_s > SILENT_BATCH_S:
            return self._batch(stream, end_of_feed=False)
        return None

    def flush(self) -> Batch | None:
        """What is left when the packets end."""
        return self._drain(end_of_feed=True)

    def review(self, spans: list[Span]) -> None:
        """Decode every picture of these stretches. They come with the next batch, at once."""
        if self._stream is not None and self._origin_s is not None:
            self._reviewed += [self._stream.ring.decode(*span, self._origin_s) for span in spans]

    @property
    def codec(self) -> str | None:
        return self._stream.decoder.context.name if self._stream else None

    def feed_time(self, packet: Packet) -> float | None:
        """A packet's place in the feed, once there is a first picture to count from."""
        if self._origin_s is None or packet.pts is None:
            return None
        return float(packet.pts * packet.time_base) - self._origin_s

    def _drain(self, end_of_feed: bool) -> Batch | None:
        if (stream := self._stream) is None:
            return None
        if stream.skipper:
            stream.skipper.flush()
        stream.decoder.decode(None)
        if self._origin_s is None and stream.decoder.times:
            self._origin_s = stream.decoder.times[0] - self._start_s
        return None if self._origin_s is None else self._batch(stream, end_of_feed)

    def _picture_s(self) -> float:
        times = sorted(set(self._recent))
        steps = sorted(later - earlier for earlier, later in pairwise(times))
        return steps[len(steps) // 2] if steps else 0.04

    def _batch(self, stream: _Stream, end_of_feed: bool) -> Batch:
        decoder, picture_s = stream.decoder, self._picture_s()
        origin_s = self._newest_s - self._start_s if self._origin_s is None else self._origin_s
        pictures = decoder.take_pictures(origin_s).between(*self._keep)
        fields = decoder.take_fields(origin_s)
        shots, pieces, black, frozen = self._pieces.shots, [], False, False
        if len(pictures):
            small = small_planes(pictures)
            pieces = self._pieces.push(pictures.times, small, fields)
            black, frozen = blank.is_black(small), blank.is_frozen(small)
            self._last_s = float(pictures.times[-1])
        if end_of_feed:
            pieces += self._pieces.close(self._last_s + picture_s)
        if self._pieces.start_s is not None:
            self._due_s = origin_s + self._pieces.start_s + PIECE_S
        if not len(pictures):
            self._due_s = max(self._due_s, self._newest_s + picture_s)
        reviewed, self._reviewed = Pictures.join(self._reviewed), []
        errors, decoder.errors = decoder.errors, 0
        self._emitted_s = self._newest_s
        return Batch(
            pictures=pictures,
            pieces=pieces,
            reviewed=reviewed,
            aspect=stream.aspect,
            picture_s=picture_s,
            newest_s=self._newest_s - origin_s,
            shots=self._pieces.shots - shots,
            decode_errors=errors,
            black=black,
            frozen=frozen,
        )
