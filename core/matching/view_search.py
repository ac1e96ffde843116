"""The views worth trying on a feed at the moment."""

from collections import deque
from functools import lru_cache
from operator import sub

import numpy as np

from rerunwatch.core.matching.windows import between_smooth_sides, find_windows
from rerunwatch.core.pictures.descriptors import describe_views, visible
from rerunwatch.core.pictures.planes import BLACK, HEIGHT, WIDTH, Bytes, Floats, Pictures
from rerunwatch.core.pictures.views import (
    CENTRE_CUT,
    FULL,
    LETTERBOX,
    LETTERBOX_14_9,
    SHAPES,
    WIDESCREEN,
    WINDOWBOX,
    Clear,
    View,
    fitted,
    middle,
    own_view,
)

_STANDARD = {FULL, CENTRE_CUT, LETTERBOX, LETTERBOX_14_9, WINDOWBOX}
_DARK = BLACK + 14  # luma that a bar stays under, with noise and raised levels
_DARK_SHARE = 0.7  # of a bar's pixels; a logo may sit in it
# Pixels that lie safely inside the bars of a 14:9 letterbox, a 16:9 one, and a 4:3 pillarbox.
_THIN_BAR, _THICK_BAR, _SIDE_BAR = HEIGHT // 16, HEIGHT // 9, WIDTH // 9
_REMEMBERED = 2  # views that have carried an airing; each costs time in every look-up
_NUDGE = 0.01  # of a view's width: the step over which slopes are taken
_MAX_NUDGES = 4  # in one refinement, as the slopes hold no further
_DAMPING = 1e-4  # a residual for each picture; it holds a view still where nothing places it
_NARROW = 9 / 16, 2 / 3, 3 / 4, 4 / 5, 1.0  # shapes whose bars may reach into the centre
_SAME_WINDOW = 0.012  # of the picture: about what its edges can be found to
_SAME_FIT = 0.035  # of the picture: what blanking and overscan change, and matching allows


def is_standard(view: View) -> bool:
    """Whether the view is exact, as one that was found from edges is not."""
    view = View(*view.frame)
    return view in _STANDARD or view.mirrored() in _STANDARD


def _dark(bar: np.ndarray) -> bool:
    return bool(np.count_nonzero(bar < _DARK) > _DARK_SHARE * bar.size)


def is_windowboxed(luma: Bytes) -> bool:
    """Whether bars lie above a video and beside it. A banner may hide the lower half of them."""
    upper = luma[:, : HEIGHT // 2]
    inside = upper[:, _THICK_BAR:, _SIDE_BAR:-_SIDE_BAR]
    return _dark(upper[:, :_THICK_BAR]) and _dark(upper[:, :, :_SIDE_BAR]) and not _dark(inside)


@lru_cache(maxsize=64)
def _between_bars(aspect: float) -> list[tuple[tuple[slice, slice, slice], View]]:
    """The further views that a picture of this shape offers, each with the pixels of one bar."""
    found, known = [], [own_view(aspect), *_STANDARD]
    # Of shapes that share a view, the one with the thinnest bars stands for all.
    for shape in sorted(SHAPES, key=lambda shape: abs(shape - aspect)):
        box, view = fitted(shape, aspect)
        rows, columns = int(HEIGHT * (1 - box.height) / 2), int(WIDTH * (1 - box.width) / 2)
        if (rows or columns) and not any(near(view, other, _SAME_FIT) for other in known):
            known.append(view)
            found.append(((slice(None), slice(rows or None), slice(columns or None)), view))
    return found


def _between_blurred_sides(luma: Bytes, aspect: float) -> list[View]:
    """The view of a narrow video, if two smooth sides end about where its edges would be."""
    if (width := between_smooth_sides(luma)) is None or _dark(luma[:, :, :_SIDE_BAR]):
        return []
    shapes = (fitted(shape, aspect) for shape in _NARROW)
    box, view = min(shapes, key=lambda pair: abs(pair[0].width - width))
    barred = view._replace(clear=Clear(columns=middle(box.width), barred=True))
    return [barred] if abs(box.width - width) < _SAME_FIT else []


class ViewSearch:
    """Standard views whatever the stream's flags say, windows in sight, and recent successes."""

    def __init__(self) -> None:
        self.own, self._aspect = FULL, WIDESCREEN
        self._proven: deque[View] = deque(maxlen=_REMEMBERED)

    def set_aspect(self, aspect: float) -> None:
        self.own, self._aspect = own_view(aspect), aspect

    def views(self, pictures: Pictures) -> list[View]:
        luma = pictures.luma[:: max(len(pictures) - 1, 1)]
        views = [self.own, self.own.mirrored(), FULL, CENTRE_CUT, *self._proven]
        if _dark(luma[:, :_THIN_BAR]):
            views.append(LETTERBOX_14_9)
            if _dark(luma[:, _THIN_BAR:_THICK_BAR]):
                views += [LETTERBOX, WINDOWBOX] if _dark(luma[:, :, :_SIDE_BAR]) else [LETTERBOX]
        # A 5:4 or 3:2 picture may really be so, and not standard definition without its flag.
        if self.own == CENTRE_CUT:
            true = View(width=WIDESCREEN / self._aspect)
            views += [] if near(true, self.own, _SAME_FIT) else [true]
        views += [view for bar, view in _between_bars(self._aspect) if _dark(luma[bar])]
        views += _between_blurred_sides(luma, self._aspect)
        for window in find_windows(luma):
            if not any(near(window, view) for view in views):
                views.append(window)
        return list(dict.fromkeys(views))

    def remember(self, view: View) -> None:
        """A window that has carried an airing may carry the next, even with its edges dark."""
        if not is_standard(view) and not any(near(view, known) for known in self._proven):
            self._proven.append(view)


def near(view: View, other: View, within: float = _SAME_WINDOW) -> bool:
    return bool(max(map(abs, map(sub, view.frame, other.frame))) < within)


def _moved(view: View, frame: np.ndarray) -> View:
    x, y, width, height = frame.tolist()
    return View(x, y, width, height, view.clear)


def refined(view: View, pictures: Pictures, targets: Floats) -> View:
    """One Gauss-Newton step towards the view in which the pictures match their targets."""
    nudge = _NUDGE * abs(view.width)
    frame = np.array(view.frame)
    nudged = [_moved(view, frame + row) for row in nudge * np.eye(4)]
    here, *moved = visible(describe_views(pictures, (view, *nudged)), view).reshape(5, -1)
    slopes = np.array(moved) - here
    normal = slopes @ slopes.T + _DAMPING * len(pictures) * np.eye(4)
    step = np.linalg.solve(normal, slopes @ (targets.ravel() - here))
    step = np.clip(step, -_MAX_NUDGES, _MAX_NUDGES)
    return _moved(view, frame + nudge * step)
