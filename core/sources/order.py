"""Timing reordered pictures whose timestamps have stopped."""

from bisect import insort
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, islice, takewhile

import av
from av.video.stream import VideoStream

from rerunwatch.core.sources.containers import spare_decoder
from rerunwatch.core.sources.timeline import Packet, Timeline

_STUCK = 2  # repeats of a timestamp in a row; one is damage, which the timeline mends
_HELD = 24  # packets within which a decoder shows a picture
_SETTLED = 3 * _HELD  # packets with timestamps again, by when all without have passed
_MAX_GROUP = 300  # packets


class Reordering:
    """A timeline's packets. While timestamps stand still it can only count pictures as they
    are coded, so then its times are dealt out again in the order in which a decoder shows them.
    """

    def __init__(self, timeline: Timeline, stream: VideoStream) -> None:
        self._timeline, self._stream = timeline, stream
        self._stated: int | None = None
        self._repeats = self._left = 0
        self._group: list[Packet] = []  # delivered since the last key frame, to start a decoder
        self._decoder: av.VideoCodecContext | None = None
        self._held: deque[Packet] = deque()
        self._times: list[int] = []  # the held packets', in order
        self._ranks: dict[int | None, int] = {}  # by the time that the timeline gave
        self._shown = count()

    def place(self, packet: Packet) -> Iterable[Packet]:
        pts = packet.pts
        self._repeats = self._repeats + 1 if pts == self._stated and pts is not None else 0
        self._stated = pts
        if self._repeats >= _STUCK:
            self._left = _SETTLED
        placed = self._timeline.place(packet)
        if self._left:
            self._left -= 1
            return self._reorder(placed, last=not self._left)
        return map(self._remember, placed)

    def flush(self) -> Iterable[Packet]:
        placed, stuck, self._left = self._timeline.flush(), self._left, 0
        return self._reorder(placed, last=True) if stuck else placed

    def _remember(self, packet: Packet) -> Packet:
        if packet.is_keyframe:
            self._group = [packet]
        elif len(self._group) < _MAX_GROUP:
            self._group.append(packet)
        return packet

    def _reorder(self, placed: Iterable[Packet], last: bool) -> Iterator[Packet]:
        if self._decoder is None:
            self._decoder = spare_decoder(self._stream)
            for packet in self._group:
                self._decode(packet)
        for packet in placed:
            self._held.append(packet)
            insort(self._times, packet.pts or 0)
            self._decode(packet)
            if len(self._held) > _HELD:
                yield self._release()
        if last:
            self._decode(None)
            while self._held:
                yield self._release()
            self._decoder, self._ranks = None, {}

    def _decode(self, packet: Packet | None) -> None:
        assert self._decoder
        frames = []
        with suppress(av.FFmpegError):
            frames = self._decoder.decode(packet)
        for frame in frames:
            if any(frame.pts == held.pts for held in self._held):
                self._ranks[frame.pts] = next(self._shown)

    def _release(self) -> Packet:
        packet, before = self._held.popleft(), 0
        if (rank := self._ranks.pop(packet.pts, None)) is not None:
            later = [self._ranks.get(each.pts) for each in self._held]
            before = sum(other is not None and other < rank for other in later)
            if packet.is_keyframe:  # the leading pictures of an open GOP may not decode
                before += len(list(takewhile(lambda r: r is None, islice(later, _HELD // 3))))
        packet.pts = self._times.pop(before)
        return self._remember(packet)
