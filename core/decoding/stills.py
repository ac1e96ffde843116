"""Large single pictures: asking for one, and decoding it where the packets are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import av
import numpy as np
from av.video.plane import VideoPlane

from rerunwatch.core.decoding.fields import CodedPicture
from rerunwatch.core.decoding.geometry import AS_CODED, Geometry
from rerunwatch.core.decoding.shrinking import pixels_of
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.pictures.images import in_colour
from rerunwatch.core.pictures.planes import BLACK, NEUTRAL, Bytes
from rerunwatch.core.pictures.views import View
from rerunwatch.core.sources.timeline import Packet

if TYPE_CHECKING:
    from PIL.Image import Image

FRAME = Box(0, 0, 640, 360)  # a digit in a line 4% of the picture high is 10 pixels tall
CHROMA_STEP = 4
MAX_MISS_S = 0.06  # a picture further than this from the moment asked for is another picture
MAX_STEP_S = 0.75  # between packets; past it, a worker that was behind has dropped some
_PLANAR = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p"}


class StillRequest(NamedTuple):
    """For a key frame between two times, which is cheap, or else for the picture at a third."""

    start_s: float
    end_s: float
    at_s: float
    view: View


@dataclass(frozen=True, slots=True, eq=False)
class Still:
    """The 16:9 frame around a video, the right way round, at the size of FRAME."""

    luma: Bytes
    chroma: Bytes  # (2, rows, columns), with one pixel for CHROMA_STEP of the luma's
    visible: Box  # the part of the frame that the picture reaches
    lines: float  # how many of the picture's own lines the frame is high
    time: float = 0.0
    key_s: float = 0.0  # the time of the key frame that it was decoded from
    damaged: bool = False  # something was lost since that key frame

    def is_independent_of(self, other: "Still") -> bool:
        """Whether they cannot share the damage from one lost packet."""
        return self.key_s != other.key_s or not (self.damaged or other.damaged)

    def image(self) -> "Image":
        planes = self.luma.astype(np.float32), self.chroma.astype(np.float32)
        return in_colour(*planes, (FRAME.width, FRAME.height))

    @classmethod
    def of(
        cls,
        frame: av.VideoFrame,
        view: View,
        geometry: Geometry = AS_CODED,
        time: float = 0.0,
        key_s: float = 0.0,
        damaged: bool = False,
    ) -> "Still":
        if frame.format.name not in _PLANAR or frame.planes[0].line_size < 0:
            frame = frame.reformat(format="yuv444p", threads=1)
        y, u, v = (_shown(plane, geometry) for plane in frame.planes)
        luma, visible = _framed(y, view, 1, BLACK)
        chroma = np.array([_framed(plane, view, CHROMA_STEP, NEUTRAL)[0] for plane in (u, v)])
        return cls(luma, chroma, visible, len(y) * view.height, time, key_s, damaged)


def _shown(plane: VideoPlane, geometry: Geometry) -> Bytes:
    left, top, width, height = geometry.box(plane.width, plane.height)
    return geometry.upright(pixels_of(plane)[top : top + height, left : left + width])


def _framed(plane: Bytes, view: View, step: int, blank: int) -> tuple[Bytes, Box]:
    """The view's frame cut out of a plane, and the part of it that the plane reaches."""
    if view.width < 0:
        plane, view = plane[:, ::-1], View(1 - view.x, view.y, -view.width, view.height)
    whole = FRAME.within(FRAME, step)
    left, top = view.x - view.width / 2, view.y - view.height / 2
    across, down = view.width / whole.width, view.height / whole.height  # shares for each pixel
    reach = -left / across, -top / down, (1 - left) / across, (1 - top) / down
    visible = Box(*map(round, reach)) & whole
    framed = np.full((whole.height, whole.width), blank, np.uint8)
    if visible.area:
        rows = _pixels(top + visible.top * down, top + visible.bottom * down, plane.shape[0])
        columns = _pixels(
            left + visible.left * across, left + visible.right * across, plane.shape[1]
        )
        part = av.VideoFrame.from_ndarray(plane[rows, columns], "gray")
        scaled = part.reformat(visible.width, visible.height, interpolation="BICUBIC", threads=1)
        framed[visible.slices] = pixels_of(scaled.planes[0])
    return framed, visible


def _pixels(first: float, last: float, count: int) -> slice:
    """The whole pixels nearest to two shares of a line, and at least one."""
    start = min(max(round(first * count), 0), count - 1)
    return slice(start, max(round(last * count), start + 1))


def run_for(request: StillRequest, pictures: Sequence[CodedPicture]) -> Sequence[CodedPicture]:
    """From a key frame to the picture that answers a request; empty if none does."""
    keys = [number for number, each in enumerate(pictures) if each.is_key_frame]
    within = [n for n in keys if request.start_s <= pictures[n].time <= request.end_s]
    # Failing that, the nearest picture; which is decoded from the last key frame shown before it.
    misses = [abs(each.time - request.at_s) for each in pictures]
    last = min(within or range(len(pictures)), key=misses.__getitem__, default=None)
    if last is None or not (within or misses[last] <= MAX_MISS_S):
        return []
    earlier = [key for key in keys if key <= last and pictures[key].time <= pictures[last].time]
    return pictures[earlier[-1] : last + 1] if earlier else []


class StillDecoder:
    """Decodes runs that begin with a key frame. Where it can, it goes on from the last run."""

    def __init__(self, context: av.VideoCodecContext) -> None:
        self._context, context.thread_count = context, 1
        self._done: Sequence[CodedPicture] = ()
        self._damaged = False

    def still(self, run: Sequence[CodedPicture], view: View, geometry: Geometry) -> Still | None:
        """The run's last picture."""
        if not (self._done and self._done == run[:-1][: len(self._done)]):
            self._context.flush_buffers()
            self._done, self._damaged = (), False
        time, wanted = run[-1]
        frame = self._decode([p for each in run[len(self._done) :] for p in each.packets], wanted)
        self._done = run if frame else ()
        # A stream with B pictures holds one back until it is told that no more will come.
        if not (frame := frame or self._decode([None], wanted)):
            return None
        has_hole = (np.diff(sorted(each.time for each in run)) > MAX_STEP_S).any()
        return Still.of(frame, view, geometry, time, run[0].time, self._damaged or bool(has_hole))

    def _decode(
        self, packets: Sequence[Packet | None], wanted: Sequence[Packet]
    ) -> av.VideoFrame | None:
        context, found = self._context, None
        for packet in packets:
            context.skip_frame = "DEFAULT" if packet is None or packet in wanted else "NONREF"
            frames = None
            with suppress(av.FFmpegError):
                frames = context.decode(packet)
            self._damaged |= frames is None or (packet is not None and packet.is_corrupt)
            for frame in frames or ():
                self._damaged |= frame.is_corrupt
                if frame.pts == wanted[0].pts:
                    found = frame
        return found
