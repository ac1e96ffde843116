"""Telling a station's graphics from other lettering.

Another version of a spot has other strokes on the same background. A banner, a ticker or a logo
replaces the background as well.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyval, polyvander

from rerunwatch.core.checking.lettering import texts
from rerunwatch.core.checking.lettering.fitting import GAINS, Template, TextFit
from rerunwatch.core.checking.lettering.planes import mean_along, mean_around
from rerunwatch.core.checking.lettering.texts import BACKDROP_CELL, Text
from rerunwatch.core.decoding.stills import CHROMA_STEP, FRAME, Still
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.pictures.planes import NEUTRAL, Floats, Mask

LUMA_SLACK, CHROMA_SLACK = 14.0, 12.0  # levels by which coding may move a background
MIN_AGREEING = 0.5  # the share of a picture that the largest graphics leave
ABOVE_BANNERS = 0.65  # of the height
SAME_SCENE = 0.7  # a correlation, which leaves room for a logo or an interpreter
MIN_FOREIGN = 0.7  # the share of a stretch of background that is replaced under graphics
CORNER = 0.25, 0.2  # of the picture's width and height: where logos sit
LONG_LINE = 10  # times its height; a shorter and faint one may be scenery, with any logo over it
STUB = 2  # times its height; a shorter and faint one may also be under a panel at either side
TALL_LINE = 0.15  # of the picture's height, which leaves room for a logo
SPILL = 0.45  # of the line's contrast: strokes that coding did not make
# The share of a line's strokes that a logo leaves where they misfit. Another glyph leaves less.
SHOWING_THROUGH = 0.35


class Backdrop(NamedTuple):
    """How the feed's whole picture compares with the reference's."""

    agrees: bool  # in enough of it to tell what graphics hide
    same_scene: bool  # and in its shapes too, as a frozen or another picture does not
    curves: list[Floats]  # for each plane, the polynomial by which the feed regrades it

    def regraded(self, plane: int, values: Floats) -> Floats:
        return np.asarray(values + polyval(values / NEUTRAL - 1, self.curves[plane]), np.float32)


def compare_backdrop(text: Text, still: Still, lines: list[Box]) -> Backdrop:
    planes = text.backdrop_planes(), texts.backdrop(still)
    shown = texts.cells(still.visible.grown(1 - BACKDROP_CELL, 1 - BACKDROP_CELL))
    if not shown.any():
        return Backdrop(False, False, [])
    scene = shown & texts.cells(FRAME._replace(bottom=round(ABOVE_BANNERS * FRAME.height)))
    for line in lines:
        scene &= ~texts.cells(line.grown(FRAME.width, 0))
    known, seen = (each[:, shown] for each in planes)
    terms = [polyvander(plane / NEUTRAL - 1, n) for plane, n in zip(known, (2, 1, 1), strict=True)]
    moved = seen - known
    errors, curves = np.abs(moved - np.median(moved, axis=1, keepdims=True)), []
    for _ in range(5):  # least squares that heed the cells under graphics less each time
        weights = 1 / (1 + (errors.max(axis=0) / 5) ** 2) ** 2
        curves = [
            np.linalg.solve((x.T * weights) @ x + 0.01 * np.eye(x.shape[1]), (x.T * weights) @ y)
            for x, y in zip(terms, moved, strict=True)
        ]
        errors = np.abs([x @ curve for x, curve in zip(terms, curves, strict=True)] - moved)
    agrees = bool(np.mean(errors[0] < LUMA_SLACK) > MIN_AGREEING)
    return Backdrop(agrees, _is_same_scene(*(each[0, scene] for each in planes)), curves)


def _is_same_scene(known: Floats, seen: Floats) -> bool:
    if len(known) < 2 or known.std() < LUMA_SLACK:
        return True
    return bool(np.mean((known - known.mean()) * seen) > SAME_SCENE * known.std() * seen.std())


def hidden_columns(
    text: Text, template: Template, fit: TextFit, still: Still, backdrop: Backdrop
) -> Mask:
    """The columns of a text's planes that lie under graphics, or next to them."""
    luma, chroma = text.planes()
    seen = texts.cut_chroma(still, fit.place, chroma.shape[2], chroma.shape[1])
    tint = np.maximum(*(_beyond(seen[n], backdrop.regraded(n + 1, chroma[n])) for n in (0, 1)))
    foreign = tint.repeat(CHROMA_STEP, 0).repeat(CHROMA_STEP, 1) > CHROMA_SLACK
    foreign |= _beyond(fit.luma, backdrop.regraded(0, luma)) > LUMA_SLACK
    reach = 2 * template.line.height + 1
    hidden = _under_logo(template, fit, still, text.plain)
    # Other glyphs change most pixels within the line, so only the rows clear of it can tell.
    for rows in _clear_rows(template, foreign.astype("f")):
        hidden |= mean_along(rows.mean(axis=0), reach, 0) > MIN_FOREIGN
    return mean_along(hidden.astype(np.float32), reach + 2 * template.window, 0) > 0


def _beyond(seen: Floats, known: Floats) -> Floats:
    """How far each pixel lies outside the range of the known ones around it."""
    around = sliding_window_view(np.pad(known, 1, mode="edge"), known.shape).reshape(
        9, *known.shape
    )
    return np.asarray(np.maximum(seen - around.max(axis=0), around.min(axis=0) - seen))


def _under_logo(template: Template, fit: TextFit, still: Still, plain: bool) -> Mask:
    """A logo without a plate spills out of the line, or lies over several glyphs or part of one."""
    visible, (left, top, right, bottom) = still.visible, fit.place
    x = (np.linspace(left, right, template.width) - visible.left) / visible.width
    y = min(top - visible.top, visible.bottom - bottom) / visible.height
    aside: Mask = np.minimum(x, 1 - x) < CORNER[0]
    cornered: Mask = aside & (y < CORNER[1])
    if not plain and template.line.width < LONG_LINE * template.line.height:
        return aside if template.line.width < STUB * template.line.height else cornered
    known = template.strokes * np.clip(fit.gain, *GAINS)
    reach = 2 * template.line.height + 1
    spoilt = fit.misfit.max(axis=0) > SPILL
    wide = mean_along(spoilt.astype("f"), reach, 0) > MIN_FOREIGN
    # Weighted by the misfit, or the glyphs beside a changed one would seem to show through.
    weighted = known * fit.misfit**2
    shared, own = (mean_along((weighted * o).mean(axis=0), reach, 0) for o in (fit.seen, known))
    shows_through = wide & (shared > SHOWING_THROUGH * own)
    inside = _fits_beyond_corner(template, fit, visible)
    return np.asarray(cornered & (spills(template, fit) | shows_through | inside))


def _fits_beyond_corner(template: Template, fit: TextFit, visible: Box) -> Mask:
    """A logo may lie wholly inside a tall line. These columns of one fit where no logo reaches."""
    rows = template.line.slices[0]
    y = (np.linspace(fit.place[1], fit.place[3], template.height) - visible.top) / visible.height
    beyond = fit.misfit[rows][np.minimum(y, 1 - y)[rows] >= CORNER[1]]
    is_tall = template.line.height * template.step > TALL_LINE * visible.height
    if not (is_tall and len(beyond)):
        return np.zeros(template.width, bool)
    return np.asarray(beyond.max(axis=0) < SPILL)


def spills(template: Template, fit: TextFit) -> Mask:
    """The columns in which the picture also differs just above or below the line."""
    extra = mean_around((fit.seen - template.strokes * np.clip(fit.gain, *GAINS)) ** 2, 3)
    worst = np.max([rows.max(axis=0) for rows in _clear_rows(template, extra)], axis=0)
    return np.asarray(worst > (SPILL * fit.contrast) ** 2)


def _clear_rows(template: Template, plane: Floats) -> list[Floats]:
    """Above the line and below it, past the reach of any glyph."""
    line = template.line
    above, below = np.clip(np.subtract((line.top, len(plane) - line.bottom), 4), 1, 3)
    return [plane[:above], plane[-below:]]
