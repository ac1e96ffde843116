"""How a coded picture is to be shown: which part of it, and which way up."""

import re
from typing import NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer, Type

from rerunwatch.core.pictures.motion import Vectors
from rerunwatch.core.pictures.planes import Bytes
from rerunwatch.core.pictures.views import ACADEMY, WIDESCREEN

VBI_LINES = 32  # that IMX (SMPTE 356M) codes above the picture
_IMX_SIZES = {(720, 608), (720, 512)}
_PADDED_SIZES = {(1920, 1088), (1440, 1088)}  # 1080 lines, filled up to whole macroblocks
_MIN_CROP = 0.03  # of a side; less is a clean aperture, which playout leaves in
_SAME_PICTURE = 0.8  # the correlation of two lines that are near each other in a picture
_DETAIL = 5.0  # luma levels of deviation along a line, below which it tells nothing
_CROPPING = re.compile(r"^ +Frame [Cc]ropping: (\d+)/(\d+)/(\d+)/(\d+)$", re.MULTILINE)


class Geometry(NamedTuple):
    """Shares to crop from each edge, then a transposition, then flips."""

    left: float = 0.0
    right: float = 0.0
    top: float = 0.0
    bottom: float = 0.0
    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The left, top, width and height of what is shown of a picture of this size."""
        left, top = round(width * self.left), round(height * self.top)
        right, bottom = round(width * self.right), round(height * self.bottom)
        return left, top, max(width - left - right, 1), max(height - top - bottom, 1)

    def upright(self, pixels: Bytes) -> Bytes:
        """A cropped plane the right way up, uncopied."""
        turned = pixels.T if self.transposed else pixels
        return turned[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]

    def vectors(self, coded: Vectors, width: int, height: int) -> tuple[bytes, int, int]:
        """Motion vectors as they lie in the shown picture, and its size."""
        left, top, width, height = self.box(width, height)
        shown = coded.copy()
        axes = [("x", left, width), ("y", top, height)][:: -1 if self.transposed else 1]
        for name, flip, (old, start, size) in zip("xy", self[-2:], axes, strict=True):
            place, step = coded[f"dst_{old}"] - start, coded[f"motion_{old}"]
            shown[f"dst_{name}"] = size - place if flip else place
            shown[f"motion_{name}"] = -step if flip else step
        return shown.tobytes(), axes[0][2], axes[1][2]


AS_CODED = Geometry()


class Display:
    """Follows one stream's geometry and shape, for all the decoders that read it."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.geometry = AS_CODED
        self._context = context = stream.codec_context
        # The container's word overrides the codec's, as in MXF and MP4 files.
        stated = stream.sample_aspect_ratio
        self._widening = float(stated / (context.sample_aspect_ratio or 1)) if stated else 1.0
        self._stated_crop = _container_crop(stream)
        self._size = (0, 0)
        self._has_vbi: bool | None = None  # unknown until a picture has detail near its top

    @property
    def aspect(self) -> float:
        """The display aspect of what is shown."""
        (width, height), shown = self._size, self.geometry
        if not height:
            width, height = self._context.width, self._context.height
        if not height:
            return WIDESCREEN
        coded = width / height * float(self._context.sample_aspect_ratio or 1) * self._widening
        aspect = coded * (1 - shown.left - shown.right) / (1 - shown.top - shown.bottom)
        if self._size in _IMX_SIZES:  # its flag may count the lines above the picture, or not
            aspect = min(
                (aspect, coded), key=lambda a: min(abs(a / ACADEMY - 1), abs(a / WIDESCREEN - 1))
            )
        return 1 / aspect if shown.transposed else aspect

    def follow(self, frame: av.VideoFrame, lowres: int) -> None:
        """Take a decoded picture, whose sides are halved `lowres` times."""
        size = frame.width << lowres, frame.height << lowres
        undecided = size in _IMX_SIZES and self._has_vbi is None
        if frame.key_frame or size != self._size or undecided:
            self._size = size
            self.geometry = Geometry(*self._crop(frame), *_orientation(frame))

    def _crop(self, frame: av.VideoFrame) -> tuple[float, float, float, float]:
        height = self._size[1]
        if self._size in _IMX_SIZES:
            if self._has_vbi is None:
                self._has_vbi = self._context.name == "mpeg2video" or _has_vbi(frame)
            if self._has_vbi is not False:
                return 0, 0, VBI_LINES / height, 0
        if self._size in _PADDED_SIZES and not any(self._stated_crop):
            return 0, 0, 0, 1 - 1080 / height
        return self._stated_crop


def _has_vbi(frame: av.VideoFrame) -> bool | None:
    """Whether the picture stops short of the top lines, as in a copy of an IMX master."""
    luma = frame.reformat(format="gray", threads=1).to_ndarray()
    above, below = (luma[row : row + 2].mean(axis=0) for row in (VBI_LINES - 3, VBI_LINES + 1))
    if below.std() < _DETAIL:
        return None
    return bool(above.std() < _DETAIL / 2 or np.corrcoef(above, below)[0, 1] < _SAME_PICTURE)


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """The display matrix takes (x, y) to (ax + cy, bx + dy). To the nearest quarter turn."""
    data = SideDataContainer(frame).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
    if data is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(memoryview(data), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _container_crop(stream: av.VideoStream) -> tuple[float, float, float, float]:
    """MP4's clean aperture, or Matroska's crop. PyAV gives them only in FFmpeg's listing."""
    width, height = stream.codec_context.width, stream.codec_context.height
    if stream.container.format.name.startswith(("mov", "matroska")) and width and height:
        level = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            listing = stream.container.dumps_format()
        finally:
            av.logging.set_level(level)
        own = re.split(r"^ +Stream #0:\d+", listing, flags=re.MULTILINE)[stream.index + 1 :]
        if own and (found := _CROPPING.search(own[0])):
            left, right, top, bottom = map(int, found.groups())
            if _MIN_CROP < max((left + right) / width, (top + bottom) / height) < 1:
                return left / width, right / width, top / height, bottom / height
    return 0, 0, 0, 0
