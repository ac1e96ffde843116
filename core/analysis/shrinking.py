"""From a decoded picture of any size and format to small planes of one."""

from typing import cast

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from rerunwatch.core.analysis.pictures import HEIGHT, WIDTH, Bytes

ENOUGH_LINES = 360  # nearly four for each line that is made
_SAMPLES = {"yuv420p": "u1", "yuv422p": "u1", "yuv420p10le": "<u2", "yuv422p10le": "<u2"}

Planes = tuple[Bytes, Bytes, Bytes]


def _pixels(plane: VideoPlane, sample: str = "u1") -> Bytes:
    rows = np.frombuffer(cast(bytes, plane), sample).reshape(plane.height, -1)
    return rows[:, : plane.width]


def _lines(frame: av.VideoFrame) -> av.VideoFrame:
    """Some lines, uncopied and as one picture: scaled field by field, it would be half as sharp."""
    step = _step(frame.height)
    if not (step > 1 or frame.interlaced_frame) or not (sample := _SAMPLES.get(frame.format.name)):
        return frame
    if (planes := frame.planes)[0].line_size < 0:  # it is stored bottom up
        return frame
    lines = [_pixels(plane, sample)[step // 2 :: step] for plane in planes]
    for axis, size in enumerate(lines[0].shape):
        if size % 2:  # PyAV takes only even sizes, and MPEG-2's 1080 lines are decoded as 135
            doubled = (np.arange(2 * size // round(size / each.shape[axis])) // 2 for each in lines)
            lines = [each.take(places, axis) for each, places in zip(lines, doubled, strict=True)]
    return av.VideoFrame.from_dlpack(tuple(lines), frame.format.name)


def _step(height: int) -> int:
    """Odd, so as to take from both fields, and such that the chroma's lines divide too."""
    return next((s for s in (5, 3) if height >= s * ENOUGH_LINES and height % (2 * s) == 0), 1)


class Shrinker:
    """Of a large picture it reads only some lines, which is quicker and rounds less."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Planes:
        small = self._reformatter.reformat(
            _lines(frame),
            WIDTH,
            HEIGHT,
            "yuv420p",
            interpolation=Interpolation.AREA,
            src_color_range=ColorRange(frame.color_range),
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        y, u, v = map(_pixels, small.planes)
        return y, u[::2, ::2], v[::2, ::2]
