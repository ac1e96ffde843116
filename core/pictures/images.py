"""Pictures kept for people to look at, and end cards kept for close comparison."""

from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.pictures.planes import BLACK, HEIGHT, NEUTRAL, WIDTH, Bytes, Floats, Pictures
from rerunwatch.core.pictures.views import View, cell_matrix

if TYPE_CHECKING:
    from PIL.Image import Image

THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT = 80, 48


def framed(planes: Floats, view: View, width: int, height: int) -> Floats:
    """The view's 16:9 frame, cut out of planes that have black at zero."""
    rows = cell_matrix(view.y, view.height, planes.shape[-2], height)
    return rows @ planes @ cell_matrix(view.x, view.width, planes.shape[-1], width).T


def framed_luma(picture: Pictures, view: View) -> Floats:
    """The first picture's luma within the view, with black at zero."""
    return framed(picture.luma[0].astype(np.float32) - BLACK, view, WIDTH, HEIGHT)


def to_rgb(picture: Pictures, view: View, width: int, height: int) -> Bytes:
    """The first picture as (height, width, 3)."""
    from PIL import Image

    luma = framed(picture.luma[0].astype(np.float32) - BLACK, view, width, height) * (255 / 219)
    chroma = framed(picture.chroma[0].astype(np.float32) - NEUTRAL, view, width, height)
    planes = np.clip([luma, *(chroma * (255 / 224) + NEUTRAL)], 0, 255).astype(np.uint8)
    return np.asarray(Image.merge("YCbCr", [Image.fromarray(p) for p in planes]).convert("RGB"))


def in_colour(luma: Floats, chroma: Floats, size: tuple[int, int]) -> "Image":
    """Planes in studio range, of any sizes, as one RGB image."""
    from PIL import Image

    full_range = (luma - BLACK) * (255 / 219), *((chroma - NEUTRAL) * (255 / 224) + NEUTRAL)
    planes = [Image.fromarray(each.clip(0, 255).astype(np.uint8)) for each in full_range]
    return Image.merge("YCbCr", [each.resize(size) for each in planes]).convert("RGB")


def to_webp(pixels: Bytes, quality: int, hurried: bool = False) -> bytes:
    """In a hurry it takes a sixth of the time, and about a tenth more bytes."""
    from PIL import Image, WebPImagePlugin

    output, kind = BytesIO(), WebPImagePlugin.WebPImageFile.format  # or all plugins would load
    Image.fromarray(pixels).save(output, kind, quality=quality, method=2 if hurried else 6)
    return output.getvalue()


def from_webp(data: bytes) -> "Image":
    from PIL import WebPImagePlugin  # opening by name would load every other format's plugin

    try:
        return WebPImagePlugin.WebPImageFile(BytesIO(data)).convert("RGB")
    except (OSError, SyntaxError) as error:
        raise FormatError("a stored picture is damaged") from error
