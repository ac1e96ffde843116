"""Where a reference's picture may lie within a feed's."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.spans import Span

WIDESCREEN, ACADEMY = 16 / 9, 4 / 3
SHAPES = 4 / 5, 1.0, ACADEMY, 14 / 9, WIDESCREEN, 2.0, 64 / 27  # in which videos are made
CENTRE = 0.7  # the share of each side that counts: clear of logos, tickers and a 4:3 centre cut


class Clear(NamedTuple):
    """The rows and columns of a picture that show a video, where some of the video is hidden."""

    rows: tuple[Span, ...] = ((0.0, 1.0),)
    columns: tuple[Span, ...] = ((0.0, 1.0),)
    barred: bool = False  # the rest is no part of the video, but stands in place of its bars


class View(NamedTuple):
    """The 16:9 frame around a video, in shares of the picture that carries it.

    It may reach past the picture's edges. A negative width means that the video is mirrored.
    """

    x: float = 0.5  # the centre
    y: float = 0.5
    width: float = 1.0
    height: float = 1.0
    clear: Clear | None = None  # with none, whatever lies past the picture's edges is black

    @property
    def frame(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.width, self.height

    @property
    def hides(self) -> bool:
        """Whether some of the video is out of sight."""
        return self.clear is not None and not self.clear.barred

    @property
    def zooms(self) -> bool:
        """Whether only the picture's own edges hide some of it."""
        return self.clear == Clear()

    @property
    def covers(self) -> bool:
        """Whether graphics do."""
        return self.hides and not self.zooms

    def mirrored(self) -> "View":
        return self._replace(width=-self.width)


FULL = View()
CENTRE_CUT = View(width=4 / 3)
LETTERBOX = View(height=3 / 4)
LETTERBOX_14_9 = View(width=8 / 7, height=6 / 7)
WINDOWBOX = View(width=3 / 4, height=3 / 4)


def own_view(aspect: float) -> View:
    """The view of a picture of this display aspect when it is taken as it comes."""
    # Standard definition is 5:4 or 3:2 in square pixels, and a little wide with its blanking.
    if 1.2 < aspect < 1.52:
        return CENTRE_CUT
    if 1.7 < aspect < 1.83:
        return FULL
    return View(width=max(WIDESCREEN / aspect, 1), height=max(aspect / WIDESCREEN, 1))


def middle(width: float) -> tuple[Span, ...]:
    """The columns between two sides."""
    return ((0.5 - width / 2, 0.5 + width / 2),)


def fitted(shape: float, aspect: float) -> tuple[View, View]:
    """For a video of this shape, fitted between bars into a picture: its box, and its view."""
    box = View(width=min(shape / aspect, 1), height=min(aspect / shape, 1))
    frame = own_view(shape)
    return box, View(width=box.width * frame.width, height=box.height * frame.height)


def _edges(centre: float, extent: float, pixels: int) -> Floats:
    """The pixels' edges, placed so that the stretch runs from 0 to 1."""
    return ((np.arange(pixels + 1) / pixels - centre) / extent + 0.5).astype(np.float32)


@lru_cache(maxsize=512)
def cell_matrix(centre: float, extent: float, pixels: int, cells: int) -> Floats:
    """The matrix that averages a stretch of a line into equal cells. Past the line lies zero."""
    inside = _edges(centre, extent, pixels) * cells - np.arange(cells, dtype=np.float32)[:, None]
    inside = np.minimum(np.maximum(inside, 0), 1)
    matrix: Floats = np.abs(inside[:, 1:] - inside[:, :-1])
    return matrix


@lru_cache(maxsize=512)
def cosine_matrix(centre: float, extent: float, pixels: int, terms: int) -> Floats:
    """The matrix that takes a line to the lowest orthonormal DCT terms of a stretch of it."""
    edges = np.minimum(np.maximum(_edges(centre, extent, pixels), 0), 1)
    turns, scales = _waves(terms)
    integral = np.sin(turns * edges) * scales
    integral[0] = edges
    before, after = integral[:, :-1], integral[:, 1:]
    matrix: Floats = after - before if extent > 0 else before - after
    return matrix


@lru_cache(maxsize=16)
def _waves(terms: int) -> tuple[Floats, Floats]:
    turns = np.pi * np.maximum(np.arange(terms), 1)[:, None]
    return turns.astype(np.float32), (2**0.5 / turns).astype(np.float32)
