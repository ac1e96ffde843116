"""One chosen service as it is being read."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from fractions import Fraction
from functools import partial
from operator import itemgetter

from av.audio.stream import AudioStream
from av.stream import Discard, Stream
from av.video.stream import VideoStream

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import Mark
from rerunwatch.core.sources.containers import (
    Clocking,
    DisplayOrder,
    fraction,
    lacks_display_order,
    learn_format,
)
from rerunwatch.core.sources.cues import Cue, ServiceCues
from rerunwatch.core.sources.order import Reordering
from rerunwatch.core.sources.services import UNDECODABLE, UNDECODABLE_SOUND, Service
from rerunwatch.core.sources.sound import ServiceSound, SoundRing
from rerunwatch.core.sources.timeline import Packet, Timeline

_MAX_DATES = 4096
_MAX_UNPROVEN = 300  # packets kept of a stream that has not decoded yet
_WAIT_FOR_FIRST_CHOICE = 125  # packets of a later stream, before an earlier one is passed over


class Track:
    """One entry of `Source(services=...)`.

    `choice` is that entry, or None where none was given. `service` is what it has been found to
    mean, and is replaced when the stream changes. `sound` has its last seconds of sound.
    """

    def __init__(self, choice: str | None) -> None:
        self.choice = choice
        self.service = Service()
        self.number: int | None = None  # of the service, once it has played
        self.timeline = Timeline()
        self.sound = ServiceSound(self.timeline)
        self.cues = ServiceCues()
        self._placer: Timeline | Reordering = self.timeline
        self.failure: MediaError | None = None  # why there is no such service
        self.stream: VideoStream | AudioStream | None = None  # the one that gives its packets
        self.is_unchanged = False  # whether the next demuxer goes on with the same video
        self._position = 0  # of `stream` among the candidates
        # Takes the next packet of any candidate stream, and returns those to deliver.
        self.take: Callable[[Packet], Iterable[Packet]] = self._audition
        self._unproven: dict[VideoStream, deque[Packet]] = {}
        self._rates: dict[VideoStream, Fraction | None] = {}  # of the streams that decode
        self._clocking = Clocking()
        self._order: DisplayOrder | None = None
        self._coming_dates: deque[tuple[int, datetime]] = deque(maxlen=_MAX_DATES)
        self._dates: deque[tuple[float, datetime]] = deque(maxlen=_MAX_DATES)

    @property
    def problem(self) -> str | None:
        """Why no packets are coming for this track, as far as is known now."""
        if self.failure:
            return str(self.failure)
        undecodable = UNDECODABLE_SOUND if self.service.radio else UNDECODABLE
        return self.service.problem or (None if self.stream else undecodable)

    @property
    def jumps(self) -> int:
        """How many jumps of the stream's clock have been closed, up to the newest packet.

        The timeline goes on without a gap there, so a wall clock should be tied to it anew.
        """
        return self.timeline.jumps

    @property
    def is_dated(self) -> bool:
        """Whether `date_of` has an answer."""
        return bool(self._dates)

    def date_of(self, time_s: float) -> datetime | None:
        """When the picture at `packet.pts * packet.time_base` aired, in UTC, if HLS says so."""
        if not self._dates:
            return None
        # The margin lets a segment's first picture find its own date despite rounding.
        index = bisect_right(self._dates, time_s + 1e-3, key=itemgetter(0))
        start_s, date = self._dates[max(0, index - 1)]
        return date + timedelta(seconds=float(time_s) - start_s)

    # The rest is for Source and Multiplex.

    def assign(self, service: Service) -> None:
        self.failure = None
        if self.stream and (service.number, service.radio) == (self.number, self.service.radio):
            service = replace(self.service, name=service.name, problem=service.problem)
        self.service = service

    def expect(self, position: int, mark: Mark) -> None:
        """It is about the bytes from this position on."""
        if not isinstance(mark, Cue):
            self._coming_dates.append((position, mark))
        elif mark.service in (None, self.service.number):
            self.cues.coming.append((position, mark))

    def place_cues(self, packet: Packet) -> None:
        """With each packet that is delivered while cues are coming."""
        now_s = float((packet.pts or 0) * packet.time_base)
        self.cues.place(packet.pos or 0, now_s, self.timeline.clocks[-1][1])

    def begin(self, candidates: Sequence[VideoStream], clocking: Clocking) -> None:
        """Go on with the first of these streams that decodes."""
        if self.is_unchanged and self.stream and self._position < len(candidates):
            self.take = partial(self._carry_on, candidates[self._position])
            return
        self.stream, self._order, self._clocking = None, None, clocking
        self._unproven = {stream: deque(maxlen=_MAX_UNPROVEN) for stream in candidates}
        self._rates = {}
        self.take = self._audition

    def begin_radio(self, ring: SoundRing, clocking: Clocking) -> None:
        """Go on with sound alone, whose timestamps then make the timeline."""
        assert ring.stream
        self.stream, self.number, self._order = ring.stream, self.service.number, None
        is_listed = ring.codec == "mp3" and self.service.pid  # a PMT does not tell the layer
        codec = "mp2 or mp3" if is_listed else ring.codec
        self.service = replace(self.service, codec=codec, radio=True)
        self._placer, self.take = self.timeline, self._take_sound
        self._begin_timeline(ring.stream, None, clocking)

    def flush(self) -> Iterator[Packet]:
        """Deliver what is still held, at the end of the streams."""
        if not self.stream and self._rates:
            yield from self._adopt(next(s for s in self._unproven if s in self._rates))
        for packet in self._order.flush() if self._order else ():
            yield from self._dated(self._placer.place(packet))
        yield from self._dated(self._placer.flush())
        self._coming_dates.clear()
        self.cues.carry_over()

    def _begin_timeline(self, stream: Stream, rate: Fraction | None, clocking: Clocking) -> None:
        tick = fraction(stream.time_base)
        self.timeline.begin(tick, rate, longest_gap_s=clocking.longest_gap_s, bits=clocking.bits)

    def _take_sound(self, packet: Packet) -> Iterable[Packet]:
        placed = () if packet.pts is None else self.timeline.place(packet)
        return self._dated(placed) if self._coming_dates else placed

    def _carry_on(self, twin: VideoStream, packet: Packet) -> Iterable[Packet]:
        """Keep the caller's decoder going when the demuxer was replaced for another track."""
        if packet.stream is not twin:
            return ()
        packet.stream = self.stream
        return self._dated(self._placer.place(packet))

    def _audition(self, packet: Packet) -> Iterable[Packet]:
        stream = packet.stream
        assert isinstance(stream, VideoStream)
        waiting = self._unproven[stream]
        waiting.append(packet)
        if stream not in self._rates:
            decodes, rate = learn_format(packet, stream)
            if not decodes:
                return ()
            self._rates[stream] = rate
        if stream is next(iter(self._unproven)) or len(waiting) >= _WAIT_FOR_FIRST_CHOICE:
            return self._adopt(stream)
        return ()

    def _adopt(self, stream: VideoStream) -> Iterator[Packet]:
        self._position = list(self._unproven).index(stream)
        waiting = self._unproven.pop(stream)
        for other in self._unproven:
            other.discard = Discard.all
        context, clocking = stream.codec_context, self._clocking
        self.stream, self.number = stream, self.service.number
        self.service = replace(
            self.service,
            codec=context.name,
            width=context.width,
            height=context.height,
            radio=False,
        )
        if self._unproven and self.service.pid is not None:
            self.service = replace(self.service, pid=stream.id)
        self._begin_timeline(stream, self._rates[stream], clocking)
        self._placer = Reordering(self.timeline, stream)
        if lacks_display_order(stream):
            self._order = DisplayOrder(stream, self._rates[stream])
        is_plain = not (self._unproven or self._order or clocking.dated)
        self.take = self._placer.place if is_plain else self._take_slowly
        self._unproven = {}
        for packet in waiting:
            yield from self.take(packet)

    def _take_slowly(self, packet: Packet) -> Iterator[Packet]:
        if packet.stream is self.stream:  # FFmpeg may still hold some of a stream passed over
            for ordered in self._order.take(packet) if self._order else (packet,):
                yield from self._dated(self._placer.place(ordered))

    def _dated(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        coming = self._coming_dates
        for packet in packets:
            while coming and packet.pos is not None and packet.pos >= coming[0][0]:
                date = coming.popleft()[1]
                if not coming or packet.pos < coming[0][0]:
                    self._dates.append((float((packet.pts or 0) * packet.time_base), date))
            yield packet
