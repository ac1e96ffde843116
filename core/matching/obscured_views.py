"""The views in which a video may lie under graphics, zoomed, or cut down between blurred sides.

All lengths are shares of the picture's side. A few rough views serve to look a picture up, and
many fine ones to settle what the look-up found.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from rerunwatch.core.matching.windows import between_smooth_sides
from rerunwatch.core.pictures.descriptors import Views
from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Bytes
from rerunwatch.core.pictures.views import CENTRE, Clear, View, middle
from rerunwatch.core.spans import Span

MAX_BAND = 0.35  # the most that one graphic may hide, from the top down or from a side
BAND_STEP = 0.05  # between the edges that are tried; descriptors place one no better
INNER_BANDS = 0.2, 0.3, MAX_BAND + BAND_STEP  # heights tried away from the picture's edges
# Such a band is looked up only if both its edges show: luma steps by so much, over such a share.
EDGE_STEP, EDGE_SHARE = 8, 0.5
MIN_BAND = 0.08  # anything thinner hardly changes a descriptor
MIDDLES = 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6  # left between blurred sides; 9:16 leaves 0.32
MIN_CLEAR = 0.25  # that several graphics must leave between them
ZOOMS, ZOOM_STEP = (1.04, 1.09, 1.15, 1.21, 1.27, 1.33), 0.04  # half a step off still matches
# Half a step from these, a zoom is still found by an index. Each costs time in every look-up.
ROUGH_ZOOMS = {1.12: (0.465, 0.535), 1.27: (0.395, 0.5, 0.605)}  # with the places of their centres
ROUGH_REACH = 0.09  # how far a zoom may lie from the rough one that found it
_MARGIN = round((1 - CENTRE) / 2, 3)  # which no descriptor takes in


def _without(start: float, end: float) -> tuple[Span, ...]:
    """What is clear of a band. A sliver outside the centre is not worth having."""
    start, end = round(start, 3), round(end, 3)
    return ((0.0, start),) * (start > _MARGIN) + ((end, 1.0),) * (end < 1 - _MARGIN)


def _steps(first: float, last: float) -> list[float]:
    return [first + BAND_STEP * step for step in range(round((last - first) / BAND_STEP) + 1)]


def _covers(
    own: View, depths: list[float], inner: tuple[Span, ...], middles: tuple[float, ...]
) -> Views:
    outer = [_without(*band) for depth in depths for band in ((0, depth), (1 - depth, 1))]
    clears = [Clear(rows=rows) for rows in outer + [_without(*band) for band in inner]]
    clears += [Clear(columns=columns) for columns in outer + list(map(middle, middles))]
    return tuple(own._replace(clear=clear) for clear in dict.fromkeys(clears))


def _places(zoom: float) -> tuple[float, ...]:
    steps = round((zoom - 1) / 2 / ZOOM_STEP)
    return tuple(0.5 + ZOOM_STEP * step for step in range(-steps, steps + 1))


def _zooms(own: View, places: dict[float, tuple[float, ...]]) -> Views:
    return tuple(
        View(x, y, own.width * zoom, own.height * zoom, Clear())
        for zoom in places
        for x, y in product(places[zoom], repeat=2)
    )


_INNER = tuple(
    (round(start, 3), round(start + height, 3))
    for height in INNER_BANDS
    for start in _steps(_MARGIN, 1 - _MARGIN - height)
)


def _band_in_sight(luma: Bytes) -> tuple[Span, ...]:
    """The least inner band that holds the two longest level edges, if there is one."""
    columns = luma[:, ::4].astype(np.int16)
    steps = np.abs(columns[2:] - columns[:-2])
    edges = steps[2:-2] > np.maximum(steps[:-4], steps[4:]) + EDGE_STEP
    lengths = np.add.reduce(edges, axis=1) / edges.shape[1]
    lengths[lengths < EDGE_SHARE] = 0
    if not np.count_nonzero(lengths):
        return ()
    places = (np.arange(len(lengths)) + 3.5) / HEIGHT
    from_middle = np.abs(places - 0.5)
    # A band that no outer one holds has an edge near the middle.
    if not (inner := lengths * (from_middle < 0.5 - MAX_BAND + BAND_STEP)).any():
        return ()
    away = np.abs(places - (first := places[inner.argmax()]))
    lengths *= (away > MIN_BAND) & (away < INNER_BANDS[-1])
    lengths[from_middle > CENTRE / 2] /= 2  # these are more often a video's own bars
    if not lengths.any():
        return ()
    top, bottom = np.clip(sorted([first, places[lengths.argmax()]]), _MARGIN, 1 - _MARGIN)
    return tuple(band for band in _INNER if band[0] <= top < bottom <= band[1])[:1]


def views_in_sight(own: View, luma: Bytes) -> Views:
    """Those that the edges in one picture point to."""
    width = between_smooth_sides(luma[None])
    middles = [each for each in MIDDLES if width and each < width + 2 / WIDTH]
    band = _band_in_sight(luma)
    return _covers(own, [], band, tuple(middles[-1:])) if band or middles else ()


@lru_cache(maxsize=4)
def rough_views(own: View) -> Views:
    """Those that are tried whatever a picture shows, as a zoom or a keyed figure has no edges."""
    return own, *_covers(own, [MAX_BAND], (), ()), *_zooms(own, ROUGH_ZOOMS)


def under_banner(own: View) -> Views:
    return own, own._replace(clear=Clear(rows=_without(1 - MAX_BAND, 1)))


@lru_cache(maxsize=4)
def covered_views(own: View) -> Views:
    return own, *_covers(own, _steps(_MARGIN + BAND_STEP, MAX_BAND), _INNER, MIDDLES)


@lru_cache(maxsize=32)
def zoomed_views(own: View, rough: View) -> Views:
    """Those that lie about where a rough one does."""
    return own, *(
        view
        for view in _zooms(own, {zoom: _places(zoom) for zoom in ZOOMS})
        if max(abs(view.x - rough.x), abs(view.y - rough.y)) < ROUGH_REACH
    )


def with_both(view: View, other: View) -> View:
    """The first view, with what the other hides hidden too, if that leaves enough."""
    if view.clear is None or other.clear is None:
        return view
    rows, columns = (
        tuple((max(a, c), min(b, d)) for (a, b), (c, d) in product(*pair) if max(a, c) < min(b, d))
        for pair in ((view.clear.rows, other.clear.rows), (view.clear.columns, other.clear.columns))
    )
    enough = all(sum(end - start for start, end in spans) > MIN_CLEAR for spans in (rows, columns))
    return view._replace(clear=Clear(rows, columns)) if enough else view
