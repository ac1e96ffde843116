"""The last seconds of compressed packets, kept to be decoded in full where it matters."""

from collections import deque
from dataclasses import dataclass, field
from math import inf
from typing import cast

import av

from rerunwatch.core.decoding.decoder import Decoder, Effort
from rerunwatch.core.decoding.fields import coded_pictures
from rerunwatch.core.decoding.geometry import Display
from rerunwatch.core.decoding.stills import Still, StillDecoder, StillRequest, run_for
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.views import View
from rerunwatch.core.sources.timeline import Packet

RING_S = 12.0
MAX_BYTES = 64 * 2**20
MAX_MASTER_BYTES = 256 * 2**20  # nine seconds of ProRes HQ in HD
# Unknown spots open a break, so its start is sought this far behind the first known one.
OLDER_S, MAX_OLDER_BYTES = 45.0, 24 * 2**20
RECOVERY_GROUPS = 2  # that intra refresh may take to give a whole picture
REORDERED = 4  # pictures that may wait to be shown, in the deepest pyramids of B pictures
STILLS_KEPT = 16  # which is about 4 MB
_SELF_DESCRIBING = {"mpeg1video", "mpeg2video", "h264", "hevc"}


@dataclass(slots=True)
class _Group:
    """A key frame and the packets up to the next one."""

    start_s: float
    packets: list[Packet] = field(default_factory=list)
    size: int = 0


class PacketRing:
    """Holds whole groups of pictures that reach at least RING_S back, within MAX_BYTES."""

    def __init__(self, context: av.VideoCodecContext, tick_s: float, display: Display) -> None:
        self._context, self._tick_s, self._display = context, tick_s, display
        self._reach_s, self._older_s, self._max_bytes = RING_S, OLDER_S, MAX_BYTES
        self._groups: deque[_Group] = deque()
        self._older: deque[_Group] = deque()  # which only `look_back` reads
        self._older_size = 0
        # Versions, checks and proof often want the same picture.
        self._stills: dict[tuple[float, View], Still | None] = {}
        self._still_decoder: StillDecoder | None = None  # kept while any of those is
        self._last_s, self._is_reordered = -inf, False

    def hold_for_master(self, reach_s: float) -> None:
        """A master needs fewer seconds than a feed, but may have many times its bit rate."""
        self._reach_s, self._older_s, self._max_bytes = reach_s, 0, MAX_MASTER_BYTES

    def push(self, packet: Packet, time: float) -> None:
        groups = self._groups
        if time < self._last_s and not self._is_reordered:
            self._is_reordered, self._still_decoder = True, None
        self._last_s = time
        if packet.is_keyframe:
            groups.append(_Group(time))
            size = sum(group.size for group in groups)
            while len(groups) > 1 and (
                groups[1].start_s < time - self._reach_s or size > self._max_bytes
            ):
                self._older.append(oldest := groups.popleft())
                size, self._older_size = size - oldest.size, self._older_size + oldest.size
            self._stills = {k: s for k, s in self._stills.items() if k[0] > time - RING_S}
            if not self._stills:
                self._still_decoder = None
            while self._older and (
                self._older[0].start_s < time - self._older_s or self._older_size > MAX_OLDER_BYTES
            ):
                self._older_size -= self._older.popleft().size
        if groups:
            group = groups[-1]
            group.packets.append(packet)
            group.size += packet.size
            if group.size > self._max_bytes:
                groups.clear()

    def since(self, start_s: float, lead_in: int = 0) -> list[tuple[float, Packet]]:
        """The packets, with their times, from the last key frame before a time or the oldest.

        `lead_in` adds that many groups before them.
        """
        earlier = sum(group.start_s <= start_s for group in self._groups) - lead_in
        return self._timed(list(self._groups)[max(earlier - 1, 0) :])

    def look_back(self, start_s: float, end_s: float, origin_s: float) -> Pictures:
        """As `decode`, but as far back as OLDER_S, and nothing unless all of it is held."""
        first, last = origin_s + start_s, origin_s + end_s
        groups = [*self._older, *self._groups]
        if not (begun := sum(group.start_s <= first for group in groups)):
            return Pictures.blank(0)
        # The pictures just before a key frame may be sent after it.
        needed = groups[begun - 1 : sum(group.start_s <= last for group in groups) + 1]
        decoder = self._decode(self._timed(needed), first, last)
        return decoder.take_pictures(origin_s).between(start_s, end_s)

    def decode(self, start_s: float, end_s: float, origin_s: float) -> Pictures:
        """Every picture of a stretch that the ring still holds, in seconds from `origin_s`."""
        first, last = origin_s + start_s, origin_s + end_s
        for lead_in in (0, RECOVERY_GROUPS):
            packets = self.since(first, lead_in)
            decoder = self._decode(packets, first, last)
            due = min((time for time, _ in packets if first <= time <= last), default=None)
            if due is None or (decoder.times and decoder.times[0] <= due):
                break
        return decoder.take_pictures(origin_s).between(start_s, end_s)

    def still(self, request: StillRequest, origin_s: float) -> Still | None:
        """One large picture, if the ring still holds it. Times are seconds from `origin_s`."""
        first_s = origin_s + min(request.start_s, request.at_s)
        held = [(time - origin_s, packet) for time, packet in self.since(first_s, lead_in=1)]
        if not (run := run_for(request, list(coded_pictures(held)))):
            return None
        if (key := (origin_s + run[-1].time, request.view)) not in self._stills:
            if len(self._stills) >= STILLS_KEPT:
                del self._stills[next(iter(self._stills))]
            self._still_decoder = self._still_decoder or StillDecoder(self._new_context())
            self._stills[key] = self._still_decoder.still(run, request.view, self._display.geometry)
        return self._stills[key]

    def _timed(self, groups: list[_Group]) -> list[tuple[float, Packet]]:
        return [((packet.pts or 0) * self._tick_s, packet) for g in groups for packet in g.packets]

    def _decode(self, packets: list[tuple[float, Packet]], first: float, last: float) -> Decoder:
        decoder = Decoder(self._new_context(), self._tick_s, Effort.REVIEW, self._display)
        decoder.keep_from(first)
        while packets and packets[-1][0] > last:
            packets.pop()
        for time, packet in packets:
            decoder.context.skip_frame = "DEFAULT" if first <= time <= last else "NONREF"
            decoder.decode(packet)
        decoder.decode(None)
        return decoder

    def _new_context(self) -> av.VideoCodecContext:
        model = self._context
        context = cast(av.VideoCodecContext, av.CodecContext.create(model.codec, "r"))
        context.extradata, context.width, context.height = (
            model.extradata,
            model.width,
            model.height,
        )
        # Where a stream does not say how it is reordered, FFmpeg loses a picture to learn it.
        if model.name == "h264" and self._is_reordered:
            context.reorder_depth = max(model.reorder_depth, REORDERED)
        if model.name not in _SELF_DESCRIBING and model.pix_fmt:
            context.pix_fmt, context.codec_tag = model.pix_fmt, model.codec_tag
        return context
