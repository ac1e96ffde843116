"""A service's compressed sound, kept on the timeline of its pictures until it is wanted."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from typing import NamedTuple, cast

import av
from av.audio.codeccontext import AudioCodecContext
from av.audio.stream import AudioStream

from rerunwatch.core.sources.containers import Clocking
from rerunwatch.core.sources.timeline import Packet, Timeline

MAX_TRACKS = 16  # of one service; an MXF master may have so many
KEPT_S = 30.0  # an airing is found sooner than this after its start
BURST_S = 0.25
SLACK_S = 0.5  # by which sound may reach past the pictures that have its clock
# How far sound and pictures of one moment may lie apart in the bytes: where they are sent as they
# air, and where they come in segments or from a file.
STREAM_SKEW_S, SEGMENT_SKEW_S = 5.0, 30.0
MAX_WAITING_BYTES = 64 << 20  # a file may hold a whole track before its pictures
_PACKET_BYTES = 400  # that each takes beside its data
_MAX_BURSTS, _MAX_PACKETS = 256, 256  # in a ring, and in a burst
_WITNESSES = 32  # bursts after one that does not fit, to show that it never will
_MPEG_WRAP_S = (1 << 33) / 90_000
_MPEG_AUDIO = ("mp1", "mp2", "mp3")


class SoundStream(NamedTuple):
    stream: AudioStream | None  # None for a track that cannot be read
    codec: str | None = None  # the true one, if FFmpeg takes it for another and leaves it unparsed


@dataclass(slots=True)
class Burst:
    """Packets in a row, timed by the first. In MPEG-TS the others may have no timestamp."""

    time_s: float  # as stated, until it is placed on the timeline
    decoder: AudioCodecContext
    packets: list[Packet] = field(default_factory=list)
    arrived_s: float | None = None  # where the pictures were by then

    @property
    def size(self) -> int:
        """Roughly."""
        return len(self.packets) * (self.packets[0].size + _PACKET_BYTES)


class SoundRing:
    """The last KEPT_S of one sound track.

    Sound runs ahead of its pictures in the bytes, or behind them. So around a jump of the clock,
    each burst waits until the timeline has a clock by which it follows the burst before it.
    """

    def __init__(self, timeline: Timeline) -> None:
        self.bursts: deque[Burst] = deque(maxlen=_MAX_BURSTS)
        self.stream: AudioStream | None = None  # None while the track cannot be read
        self.decoder: AudioCodecContext | None = None
        self.codec = ""
        self._unparsed = self._has_overflowed = False
        self.skew_s = STREAM_SKEW_S
        self.unreliable = False  # its packets may have been sent and yet not get here
        self._timeline = timeline
        self._open: Burst | None = None
        self._waiting: deque[Burst] = deque()
        self._waiting_bytes = 0
        self._format: object = None
        self._tick_s = self._zero_s = 0.0
        self._wrap_s = _MPEG_WRAP_S
        self._first = self._span = 0  # the open burst's timestamp, and its length in ticks
        self._arrived_s: float | None = None  # where the pictures were at the newest burst
        self._clock_s = self._placed_s = self._lost_s = -inf

    @property
    def doubtful_until_s(self) -> float:
        """Before this time, a lack of packets may be a loss. After it, none were sent."""
        if self.unreliable or self._has_overflowed or not self.stream:
            return inf
        return max(self._lost_s, self._timeline.resumed_s)

    @property
    def is_idle(self) -> bool:
        """Whether the pictures have gone on for too long for any packets to be merely late."""
        now_s = self._timeline.newest_s
        if now_s is None or self._arrived_s is None:
            return False
        return not self._waiting and now_s - self._arrived_s > self.skew_s

    def begin(self, sound: SoundStream, clocking: Clocking, zero_s: float = 0.0) -> None:
        """Go on with another stream, whose timestamps count from `zero_s`."""
        self._close_burst()
        stream, self._unparsed = sound.stream, bool(sound.codec)
        context = stream.codec_context if stream else None
        self.stream = stream if context else None
        if not (stream and context):
            return
        self._tick_s, self._zero_s = float(stream.time_base or 1), zero_s
        self._span = round(BURST_S / self._tick_s)
        self._wrap_s = (1 << clocking.bits) * self._tick_s if clocking.bits else _MPEG_WRAP_S
        self.skew_s = STREAM_SKEW_S if clocking.bits and not clocking.dated else SEGMENT_SKEW_S
        self.codec = sound.codec or context.codec.canonical_name
        form = self.codec, context.extradata, context.sample_rate, context.layout.name
        if form != self._format:  # otherwise its decoder goes on, without a click
            # That one is the quickest, and reads every layer.
            if name := "mp3float" if self.codec in _MPEG_AUDIO else sound.codec:
                context = cast(AudioCodecContext, av.CodecContext.create(name, "r"))
            # Samples that prime an encoder are kept, so that each packet's sound has its time.
            context.options = {"flags2": "+skip_manual"}
            self._format, self.decoder = form, context

    def take(self, packet: Packet) -> None:
        if not (self._unparsed and self.decoder):
            self._add(packet, packet.pts)
            return
        for number, frame in enumerate(self.decoder.parse(bytes(packet))):
            self._add(frame, None if number else packet.pts)

    def _add(self, packet: Packet, pts: int | None) -> None:
        burst = self._open
        is_in_burst = pts is None or 0 <= pts - self._first < self._span
        if burst and is_in_burst and len(burst.packets) < _MAX_PACKETS:
            burst.packets.append(packet)
        elif pts is not None and self.decoder:
            self._close_burst()
            self._first, self._arrived_s = pts, None
            self._open = Burst(self._zero_s + pts * self._tick_s, self.decoder, [packet])
            self.settle()

    def settle(self, *, last: bool = False) -> None:
        """Place the bursts that the pictures have reached; after the `last` picture, all."""
        if last:
            self._close_burst()
        if (now_s := self._timeline.newest_s) is None:
            return
        if self._arrived_s is None:
            self._arrived_s = now_s
        waiting, reach_s = self._waiting, now_s + (self.skew_s if last else SLACK_S)
        while waiting:
            burst = waiting[0]
            if burst.arrived_s is None:
                burst.arrived_s = now_s
            if place := self._place(burst, now_s, reach_s):
                self._clock_s, burst.time_s = place
                self._placed_s = burst.time_s
                self.bursts.append(self._next_waiting())
            elif last or self._is_astray(burst, now_s, now_s - burst.arrived_s):
                self._lost_s = now_s
                self._next_waiting()
            else:
                break
        while self.bursts and self.bursts[0].time_s < now_s - KEPT_S:
            self._lost_s = max(self._lost_s, self.bursts.popleft().time_s + BURST_S)

    def _close_burst(self) -> None:
        if self._open:
            self._open.arrived_s = self._timeline.newest_s
            self._waiting.append(self._open)
            self._waiting_bytes, self._open = self._waiting_bytes + self._open.size, None
            while self._waiting_bytes > MAX_WAITING_BYTES:
                self._has_overflowed = True
                self._next_waiting()

    def _next_waiting(self) -> Burst:
        self._waiting_bytes -= self._waiting[0].size
        return self._waiting.popleft()

    def _place(self, burst: Burst, now_s: float, reach_s: float) -> tuple[float, float] | None:
        """The start of the first clock that the burst fits, and its time by that clock."""
        found, end_s = None, reach_s
        for start_s, offset_s in reversed(self._timeline.clocks):
            time_s = burst.time_s + offset_s
            time_s += round((now_s - time_s) / self._wrap_s) * self._wrap_s
            if max(self._placed_s, start_s - SLACK_S, now_s - 2 * KEPT_S) < time_s <= end_s:
                found = start_s, time_s
            if start_s <= self._clock_s:
                break
            end_s = start_s + SLACK_S
        return found

    def _is_astray(self, burst: Burst, now_s: float, waited_s: float) -> bool:
        """Whether its timestamp is damaged, or of a clock that the pictures never had."""
        if self._place(burst, now_s, now_s + self.skew_s):
            return False
        is_passed = any(
            self._place(later, now_s, now_s + SLACK_S)
            for later in islice(self._waiting, _WITNESSES)
        )
        return is_passed or waited_s > self.skew_s


class ServiceSound:
    """A ring for each of a service's sound tracks."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.scrambled = False
        self._muxed: list[SoundRing] = []
        self._renditions: list[SoundRing] = []

    @property
    def rings(self) -> list[SoundRing]:
        return self._muxed + self._renditions

    def begin(
        self, streams: Sequence[SoundStream], clocking: Clocking
    ) -> dict[AudioStream, SoundRing]:
        """The tracks that come with the pictures."""
        added = [SoundRing(self.timeline) for _ in streams[len(self._muxed) :]]
        self._muxed = (self._muxed + added)[: min(len(streams), MAX_TRACKS)]
        for ring, stream in zip(self._muxed, streams, strict=False):
            ring.begin(stream, clocking)
            ring.unreliable = self.scrambled
        return {ring.stream: ring for ring in self._muxed if ring.stream}

    def note_scrambling(self, scrambled: bool) -> None:
        self.scrambled = scrambled
        for ring in self._muxed:
            ring.unreliable = scrambled

    def add_rendition(self) -> SoundRing:
        """A track that HLS serves apart from the pictures."""
        self._renditions.append(ring := SoundRing(self.timeline))
        ring.unreliable, ring.skew_s = True, SEGMENT_SKEW_S
        return ring
