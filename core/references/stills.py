"""A still image as a slide: one picture, shown for a given time."""

from collections.abc import Iterator
from os import PathLike
from typing import TYPE_CHECKING

import av
import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.pieces import PieceCloser
from rerunwatch.core.decoding.shrinking import Shrinker
from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.wavelet import small_planes

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_LENGTH_S = 3600
RATE = 25  # pictures a second, at least
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
_ANIMATED = ("PNG", "WEBP", "GIF")  # in the others, further pictures are pages or previews
_ENOUGH = (1280, 1280)  # pixels; far more than are kept


def is_still(path: str | PathLike[str]) -> bool:
    """By what the file holds, whatever it is called."""
    from PIL import Image

    try:
        with Image.open(path, formats=_FORMATS) as image:
            return not (image.format in _ANIMATED and getattr(image, "is_animated", False))
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):  # reading it as video will say what is wrong
        return False


def read_still(path: str | PathLike[str]) -> "Image":
    """The image as a viewer shows it, in RGBA."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=_FORMATS) as stored:
            image = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError:
        raise MediaError("is a picture of too many pixels; make it smaller") from None
    except (OSError, SyntaxError, ValueError):  # Pillow's words for a damaged file
        raise MediaError("is a picture that is damaged or truncated") from None
    if image.mode.startswith("I;16"):  # converting would clip it, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA")
    image.thumbnail(_ENOUGH)
    return image


def over_black(image: "Image") -> av.VideoFrame:
    rgba = np.asarray(image)
    rgb = (rgba[..., :3] * (rgba[..., 3:] / np.float32(255))).astype(np.uint8)
    return av.VideoFrame.from_ndarray(rgb, format="rgb24")


def slide(image: "Image", length_s: float) -> Iterator[Batch]:
    """The batches of a video that shows the image over black."""
    if not length_s <= MAX_LENGTH_S:
        raise MediaError(f"is a still picture, which may last {MAX_LENGTH_S} s at most")
    one = Pictures.blank(1)
    one.luma[0], one.chroma[0, 0], one.chroma[0, 1] = Shrinker()(over_black(image))
    count = max(int(np.ceil(length_s * RATE - 1e-6)), 1)
    picture_s, closer = length_s / count, PieceCloser()
    for first in range(0, count, RATE):
        numbers = np.arange(first, min(first + RATE, count))
        pictures = one[np.zeros_like(numbers)]
        pictures.times[:] = numbers * picture_s
        pieces = closer.push(pictures.times, small_planes(pictures), [])
        yield Batch(
            pictures=pictures,
            pieces=pieces + (closer.close(length_s) if first + RATE >= count else []),
            aspect=image.width / image.height,
            picture_s=picture_s,
            newest_s=float(pictures.times[-1]),
            frozen=True,
        )
