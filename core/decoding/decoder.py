"""Turning packets into small pictures and motion vectors, decoding as little as will do."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from math import inf

import av
import numpy as np
from av.codec.context import Flags, Flags2
from av.sidedata.sidedata import SideDataContainer, Type
from av.video.frame import PictureType

from rerunwatch.core.decoding.geometry import AS_CODED, Display
from rerunwatch.core.decoding.shrinking import Planes, Shrinker
from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.planes import WIDTH, Pictures
from rerunwatch.core.sources.timeline import Packet

MIN_SPACING_S = 0.095  # a feed's pictures are thinned to this
MAX_PIXELS = 8192 * 4352
DEBLOCKED_BELOW = 360  # lines; in smaller pictures, the error from leaving it out swamps the detail
VECTORS_KEPT = 500  # of each picture: about two for each cell of the motion grid
_LOWRES_CODECS = {"mpeg1video", "mpeg2video"}
_VECTORS_ALONE = {"mpeg2video", "h264"}  # decoders that need no reference picture to read them
_RECORD = np.dtype((np.void, motion.VECTOR.itemsize))  # copied far faster than named fields


class Effort(Enum):
    REDUCED = auto()  # a feed: low resolution, no deblocking, thinned
    REVIEW = auto()  # a stretch of a feed: as cheap, but every picture
    FULL = auto()  # a reference: every picture as it was coded


class Decoder:
    """Decodes one stream. What it makes gathers in `take_pictures` and `take_fields`."""

    def __init__(
        self, context: av.VideoCodecContext, tick_s: float, effort: Effort, display: Display
    ) -> None:
        self.context = context
        self.tick_s = tick_s
        self.bridge_pts: int | None = None  # a B picture that is decoded for its vectors alone
        self.on_picture: Callable[[av.VideoFrame, float], None] | None = None  # that is kept
        self.decoded = 0
        self.errors = 0
        self.has_vectors = False  # whether any picture has given some
        self.times: list[float] = []  # of the pictures not yet taken, in the stream's own seconds
        self._spacing_s = MIN_SPACING_S if effort is Effort.REDUCED else 1e-4
        self._display = display
        self._leads = effort is not Effort.REVIEW  # a review needs no geometry or vectors
        self._lowres = 0
        self._planes: list[Planes] = []
        self._fields: list[motion.Field] = []
        self._bridge: tuple[bytes, int, int] | None = None
        self._passed_over: tuple[av.VideoFrame, float] | None = None
        self._anchor_s = self._kept_s = -inf
        self._interval_s = inf
        self._intra = False  # whether the last picture was
        self._shrink = Shrinker()
        options = {"flags2": "+export_mvs" if self._leads else "0"}
        if effort is not Effort.FULL:
            options["flags2"] += "+fast"
            if context.height >= DEBLOCKED_BELOW:
                options["skip_loop_filter"] = "all"
            if context.name in _LOWRES_CODECS:
                self._lowres = min(max((context.width // WIDTH).bit_length() - 1, 0), 3)
                options["lowres"] = str(self._lowres)
        if context.width * context.height > MAX_PIXELS:
            raise MediaError(f"has pictures of {context.width}x{context.height}, larger than 8K")
        options["max_pixels"] = str(MAX_PIXELS)  # for a size that changes midway
        context.thread_count = 1
        context.options = {**options}

    def keep_from(self, time: float) -> None:
        """Pass over the pictures before this time."""
        self._kept_s = time - self._spacing_s - 1e-4

    def decode(self, packet: Packet | None) -> None:
        """Decode a packet, or with None drain."""
        try:
            frames = self.context.decode(packet)
        except av.FFmpegError:
            self.errors += 1
            return
        for frame in frames:
            if (pts := frame.pts) is None:
                continue
            time = pts * self.tick_s
            self.decoded += 1
            self.errors += frame.is_corrupt
            if self._leads:
                self._display.follow(frame, self._lowres)
                self._note_motion(frame, time, bridging=pts == self.bridge_pts)
            if pts == self.bridge_pts or time <= self._kept_s:
                continue
            self._passed_over = frame, time
            if time - self._kept_s >= self._spacing_s:
                self._keep(frame, time)
        if packet is None and self._passed_over:  # the very last picture marks the end
            self._keep(*self._passed_over)

    def decode_alone(self, key_frame: Sequence[Packet]) -> bool:
        """Decode a key frame by itself. False unless that gives a sound picture.

        A recovery point of intra refresh is flagged as a key frame too, and gives none.
        """
        pictures, errors = len(self.times), self.errors
        # This lasts until the next sequence header, so `motion_after` is answered at once.
        is_prompt = self.context.name == "mpeg2video"
        self.context.flags |= Flags.low_delay.value * is_prompt
        for packet in (*key_frame, None):
            self.decode(packet)
        self.context.flush_buffers()
        self.context.flags &= ~Flags.low_delay.value
        return len(self.times) > pictures and self.errors == errors and self._intra

    def motion_after(
        self, key_frame: Sequence[Packet], picture: Sequence[Packet], origin_s: float
    ) -> list[motion.Field]:
        """The vectors of the P picture that follows the key frame that was decoded alone.

        They do not depend on the key frame's pixels, so FFmpeg can mostly do without it.
        Otherwise that goes first, and the picture twice, as one that is held back has no vectors.
        """
        context = self.context
        context.flags2 |= Flags2.show_all.value
        tries = [picture] if context.name in _VECTORS_ALONE else []
        for packets in (*tries, [*key_frame, *picture, *picture]):
            if picture and not self._fields:
                with suppress(av.FFmpegError):
                    for frame in (f for packet in (*packets, None) for f in context.decode(packet)):
                        self._note_motion(frame, (frame.pts or 0) * self.tick_s, bridging=False)
                context.flush_buffers()
        context.flags2 &= ~Flags2.show_all.value
        return self.take_fields(origin_s)

    def restart(self) -> None:
        """Forget all that is under way."""
        self.context.flush_buffers()
        self.times, self._planes, self._fields, self._passed_over = [], [], [], None

    def _keep(self, frame: av.VideoFrame, time: float) -> None:
        self._planes.append(self._shrink(frame, self._display.geometry))
        self.times.append(time)
        self._kept_s, self._passed_over = time, None
        if self.on_picture:
            self.on_picture(frame, time)

    def _note_motion(self, frame: av.VideoFrame, time: float, bridging: bool) -> None:
        kind = frame.pict_type
        self._intra = kind == PictureType.I
        if kind == PictureType.B:
            if self._bridge is None and (bridging or self._spacing_s < MIN_SPACING_S):
                self._bridge = self._vectors(frame, bridged=True)
            return
        if kind == PictureType.I:
            # The bridge spans one interval, though the anchors before it may have been skipped.
            found, self._interval_s = self._bridge, min(time - self._anchor_s, self._interval_s)
        else:
            found, self._interval_s = self._vectors(frame, bridged=False), time - self._anchor_s
        if found and 0 < self._interval_s < 1:
            self._fields.append(motion.Field(time, self._interval_s, *found))
            self.has_vectors = True
        self._anchor_s, self._bridge = time, None

    def _vectors(self, frame: av.VideoFrame, bridged: bool) -> tuple[bytes, int, int] | None:
        # frame.side_data would tie the frame into a cycle, and keep it until the next collection.
        data = SideDataContainer(frame).get(Type.MOTION_VECTORS)  # type: ignore[call-arg]
        if data is None:
            return None
        vectors = np.frombuffer(memoryview(data), _RECORD)
        if bridged:
            vectors = motion.bridge(vectors.view(motion.VECTOR)).view(_RECORD)
        stride = len(vectors) // VECTORS_KEPT + 1
        sample = vectors[len(self._fields) % stride :: stride]
        size = frame.width << self._lowres, frame.height << self._lowres
        if (geometry := self._display.geometry) != AS_CODED:
            return geometry.vectors(sample.view(motion.VECTOR), *size)
        return sample.tobytes(), *size

    def take_pictures(self, origin_s: float) -> Pictures:
        pictures = Pictures.blank(len(self.times))
        pictures.times[:] = [time - origin_s for time in self.times]
        for index, (y, u, v) in enumerate(self._planes):
            pictures.luma[index], pictures.chroma[index, 0], pictures.chroma[index, 1] = y, u, v
        self.times, self._planes = [], []
        return pictures

    def take_fields(self, origin_s: float) -> list[motion.Field]:
        fields, self._fields = self._fields, []
        return [motion.Field(field.time - origin_s, *field[1:]) for field in fields]
