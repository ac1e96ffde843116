"""Made-up footage and its encoding, for the demo and the tests."""

import colorsys
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import BinaryIO, cast

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Picture = NDArray[np.uint8]
Colour = tuple[int, int, int]

_SCENE_SCALE = 1.6  # a scene is this much larger than the picture, to leave room for the pan
_CODEC_OPTIONS = {
    "mpeg2video": {"qmin": "4", "qmax": "4"},
    "libx264": {"preset": "veryfast", "crf": "23"},
    "libx265": {"preset": "ultrafast", "crf": "26", "x265-params": "log-level=none:pools=none"},
}
_ENCODERS = {"h264": "libx264", "hevc": "libx265"}


def footage(
    seed: int,
    seconds: float,
    size: tuple[int, int] = (320, 180),
    fps: float | Fraction = 25,
    *,
    shot_s: float | None = None,
) -> Iterator[Picture]:
    """RGB pictures with a cut every 1.5 to 4 s, or every `shot_s`.

    A seed always shows the same scenes, whatever the length, size and frame rate.
    """
    shots = (_Shot(np.random.default_rng([seed, n]), size, shot_s) for n in itertools.count())
    shot, shot_start = next(shots), 0.0
    for number in range(round(seconds * fps)):
        time = float(number / fps)
        while time >= shot_start + shot.length_s - 1e-6:
            shot_start += shot.length_s
            shot = next(shots)
        yield shot.picture(time - shot_start)


def encode(
    pictures: Iterable[Picture],
    target: str | os.PathLike[str] | BinaryIO,
    codec: str = "mpeg2video",
    fps: float | Fraction = 25,
    options: Mapping[str, str] | None = None,
    container: str | None = None,
) -> None:
    """Write pictures as a broadcaster would: a GOP of 12 with two B frames.

    `options` go to the encoder. The container follows the file's suffix; an open file is MPEG-TS.
    """
    codec = _ENCODERS.get(codec, codec)
    rate = Fraction(fps).limit_denominator(1001)
    file = os.fspath(target) if isinstance(target, str | os.PathLike) else target
    if container is None and not isinstance(file, str):
        container = "mpegts"
    settings = {"g": "12", "bf": "2", **_CODEC_OPTIONS.get(codec, {}), **(options or {})}
    with av.open(file, "w", format=container) as output:
        stream = cast(av.VideoStream, output.add_stream(codec, rate, options=settings))
        context = stream.codec_context
        context.thread_count = 1  # threads would make the bytes differ between runs
        for number, picture in enumerate(pictures):
            if number == 0:
                context.height, context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame = frame.reformat(format=context.pix_fmt or "yuv420p", threads=1)
            frame.pts, frame.time_base = number, 1 / rate
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


class _Shot:
    """A pan over one scene, with shapes wandering across its centre."""

    def __init__(self, rng: np.random.Generator, size: tuple[int, int], length_s: float | None):
        # Whole multiples of 0.2 s fall on a picture at 25, 30 and 50 fps alike.
        drawn_length_s = int(rng.integers(8, 21)) * 0.2
        self.length_s = length_s or drawn_length_s
        self._size = size
        self._hue = rng.random()
        self._scene = self._paint(rng)
        self._pan_phase = rng.uniform(0, 2 * np.pi, 2)
        self._pan_rate = rng.uniform(0.15, 0.5, 2)
        count = int(rng.integers(3, 6))
        self._shapes = [
            (self._colour(rng, 0.5), rng.uniform(0.06, 0.14), int(rng.choice([3, 4, 6, 40])))
            for _ in range(count)
        ]
        # Each path is the sum of three waves on each axis, so that it never quite repeats.
        self._path_rate = rng.uniform(0.5, 3.0, (count, 2, 3))
        self._path_phase = rng.uniform(0, 2 * np.pi, (count, 2, 3))

    def picture(self, time: float) -> Picture:
        width, height = self._size
        room = np.array(self._scene.size) - self._size
        left, top = room * (0.5 + 0.5 * np.sin(self._pan_rate * time + self._pan_phase))
        image = self._scene.crop((int(left), int(top), int(left) + width, int(top) + height))
        draw = ImageDraw.Draw(image)
        waves = np.sin(self._path_rate * time + self._path_phase).sum(axis=2)
        centres = (0.5 + 0.13 * waves) * self._size
        for (x, y), (colour, radius, sides) in zip(centres, self._shapes, strict=True):
            circle = (float(x), float(y), max(1.0, float(radius * height)))
            draw.regular_polygon(circle, sides, rotation=40 * time * (sides - 5), fill=colour)
        return np.asarray(image)

    def _colour(self, rng: np.random.Generator, hue_shift: float = 0.0) -> Colour:
        hue = (self._hue + hue_shift + rng.normal(0, 0.13)) % 1
        red, green, blue = colorsys.hsv_to_rgb(hue, rng.uniform(0.3, 0.9), rng.uniform(0.2, 1))
        return round(red * 255), round(green * 255), round(blue * 255)

    def _paint(self, rng: np.random.Generator) -> Image.Image:
        width, height = (int(side * _SCENE_SCALE) for side in self._size)
        washes = np.array([self._colour(rng) for _ in range(5 * 7)], np.uint8).reshape(5, 7, 3)
        scene = Image.fromarray(washes).resize((width, height), Image.Resampling.BICUBIC)
        draw = ImageDraw.Draw(scene, "RGBA")
        for _ in range(18):
            circle = (rng.random() * width, rng.random() * height, rng.uniform(0.06, 0.25) * height)
            sides, rotation = int(rng.choice([3, 4, 5, 40])), rng.uniform(0, 360)
            draw.regular_polygon(circle, sides, rotation, fill=(*self._colour(rng), 190))
        noise = rng.normal(0, 9, (54, 96)).astype(np.float32)
        grain = Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC)
        textured = np.asarray(scene) + np.asarray(grain)[..., None]
        return Image.fromarray(textured.clip(0, 255).astype(np.uint8))
