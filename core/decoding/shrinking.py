"""From a decoded picture of any size and format to small planes of one."""

from typing import cast

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from rerunwatch.core.decoding.geometry import AS_CODED, Geometry
from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Bytes

ENOUGH_LINES = 360  # nearly four for each line that is made
_SAMPLES = {"yuv420p": "u1", "yuv422p": "u1", "yuv420p10le": "<u2", "yuv422p10le": "<u2"}

Planes = tuple[Bytes, Bytes, Bytes]


def pixels_of(plane: VideoPlane, sample: str = "u1") -> Bytes:
    rows = np.frombuffer(cast(bytes, plane), sample).reshape(plane.height, -1)
    return rows[:, : plane.width]


def _lines(frame: av.VideoFrame, geometry: Geometry) -> av.VideoFrame:
    """Some lines, uncopied and as one picture: scaled field by field, it would be half as sharp."""
    left, top, width, height = geometry.box(frame.width, frame.height)
    step, cropped = _step(height), (width, height) != (frame.width, frame.height)
    if not (step > 1 or frame.interlaced_frame or cropped):
        return frame
    if frame.format.name not in _SAMPLES or frame.planes[0].line_size < 0:  # or stored bottom up
        if not cropped:
            return frame
        other = "yuv422p" if frame.format.name == "yuv420p" else "yuv420p"
        ranges = ColorRange(frame.color_range), ColorRange.MPEG
        frame = frame.reformat(
            format=other, src_color_range=ranges[0], dst_color_range=ranges[1], threads=1
        )
    lines = []
    for plane in frame.planes:
        across, down = round(frame.width / plane.width), round(frame.height / plane.height)
        pixels = pixels_of(plane, _SAMPLES[frame.format.name])[top // down :, left // across :]
        lines.append(pixels[step // 2 : -(-height // down) : step, : -(-width // across)])
    for axis, size in enumerate(lines[0].shape):
        if size % 2:  # PyAV takes only even sizes, and MPEG-2's 1080 lines are decoded as 135
            doubled = (np.arange(2 * size // round(size / each.shape[axis])) // 2 for each in lines)
            lines = [each.take(places, axis) for each, places in zip(lines, doubled, strict=True)]
    part = av.VideoFrame.from_dlpack(tuple(lines), frame.format.name)
    part.color_range = frame.color_range
    return part


def _step(height: int) -> int:
    """Odd, so as to take from both fields, and such that the chroma's lines divide too."""
    return next((s for s in (5, 3) if height >= s * ENOUGH_LINES and height % (2 * s) == 0), 1)


class Shrinker:
    """Of a large picture it reads only some lines, which is quicker and rounds less."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame, geometry: Geometry = AS_CODED) -> Planes:
        frame = _lines(frame, geometry)
        small = self._reformatter.reformat(
            frame,
            HEIGHT if geometry.transposed else WIDTH,
            WIDTH if geometry.transposed else HEIGHT,
            "yuv420p",
            interpolation=Interpolation.AREA,
            src_color_range=ColorRange(frame.color_range),
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        y, u, v = (geometry.upright(pixels_of(plane)) for plane in small.planes)
        return y, u[::2, ::2], v[::2, ::2]
