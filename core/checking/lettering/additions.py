"""Lettering that a feed has and its reference lacks."""

from collections.abc import Sequence

from rerunwatch.core.checking.lettering import lines
from rerunwatch.core.checking.lettering.cases import APART_S, Examination, Look, TextResult
from rerunwatch.core.checking.lettering.comparison import Verdict
from rerunwatch.core.checking.lettering.texts import BACKDROP_CELL, Lettering, cells, detailed_cells
from rerunwatch.core.decoding.stills import FRAME, Still
from rerunwatch.core.pictures.boxes import Box

# Stations keep their logos and clocks above this, and captions and subtitles below it.
MIDDLE = Box(0, 72, FRAME.right, 232)
MAX_OFF_CENTRE = 0.2  # of the width: further out stand interpreters and side panels
MIN_BOLDNESS, MIN_GLYPHS = 25.0, 3.0  # only what is lettering beyond doubt


def examine(lettering: Lettering, look: Look) -> Examination:
    """An added line counts if a second picture has it too."""
    seen = yield look
    if not seen or not _find(lettering, [seen.still], seen.time):
        return []
    other = yield Look.apart((seen.time - 3 * APART_S, seen.time + 2 * APART_S), seen.time)
    if not other or other.still is seen.still or not seen.still.is_independent_of(other.still):
        return []
    boxes = _find(lettering, [seen.still, other.still], seen.time)
    span = min(seen.time, other.time), max(seen.time, other.time)
    return [TextResult(Verdict.DIFFERENT, span, box, None, seen.still) for box in boxes]


def _find(lettering: Lettering, stills: Sequence[Still], time: float) -> list[Box]:
    """The lines that all the stills have, in the middle, where the reference is bare."""
    rows = cells(MIDDLE).any(axis=1)
    new = detailed_cells(stills[0].luma[rows.repeat(BACKDROP_CELL)]) & lettering.bare(time)[rows]
    # A line has edges in cells side by side, or nearly so. Most pictures end here.
    if not any((new[:, apart:] & new[:, :-apart]).any() for apart in (1, 2)):
        return []
    edges = lines.steady([lines.edges(still.luma[MIDDLE.slices]) for still in stills])
    found = []
    for (left, top, right, bottom), step, boldness in lines.find_lines(edges):
        box = Box(left, top + MIDDLE.top, right, bottom + MIDDLE.top)
        if (
            boldness >= MIN_BOLDNESS
            and box.width >= MIN_GLYPHS * box.height
            and abs((left + right) / 2 / FRAME.width - 0.5) < MAX_OFF_CENTRE
            and box & MIDDLE.grown(0, -step) == box
            and lettering.is_bare(box, time)
        ):
            found.append(box)
    return found
