"""When and where graphics hide a large part of an airing's picture."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

import numpy as np

from rerunwatch.core.airing import Difference
from rerunwatch.core.alignment.comparison import FAINT, QUICK_S, UNLIKE, Line, targets
from rerunwatch.core.matching.obscured_views import BAND_STEP
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.descriptors import describe, flatness, visible
from rerunwatch.core.pictures.planes import Bytes, Floats, Pictures
from rerunwatch.core.pictures.views import Clear, View
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.spans import Span

# Under a graphic, the whole picture has so many times the clear part's residual, and this more.
COVERED_TIMES, COVERED_BY = 2.5, 0.01
BRIDGED_S = 2.0  # a graphic may not show against a shot of its own colour
MIN_COVERED_S = 0.6  # anything briefer is taken for damage
MIN_PROVEN_S = 2.0  # of a programme's pictures, as a few guessed ones may be further off still
SAME_PICTURE_S = 0.13  # a feed's picture this near to a thumbnail's time is compared with it
GRAPHIC_LEVELS = 12.0  # of 255, by which a graphic differs more than the rest of the picture does
GRAPHIC_SHARE = 0.4  # of the fullest row or column, that one of the graphic's own has

Box = tuple[float, float, float, float]  # left, top, right, bottom, in shares of the video's frame


def residuals(pictures: Pictures, view: View, signatures: Signatures, line: Line) -> Floats:
    """In what a view shows. A change of frame rate shows some pictures a little early or late."""
    times = pictures.times + signatures.step_s * np.array([[-1], [0], [1]])
    known = visible(targets(signatures, line, times), view)
    found: Floats = 2 - 2 * np.vecdot(describe(pictures, view), known).max(axis=0)
    return found


def _guess_errors(pictures: Pictures, signatures: Signatures, line: Line) -> Floats:
    """A programme's guessed pictures may be off by as much as it moves around them."""
    around = targets(signatures, line, pictures.times + np.linspace(-QUICK_S, QUICK_S, 7)[:, None])
    errors: Floats = 2 - 2 * np.vecdot(around, around[len(around) // 2]).min(axis=0)
    return errors


def _bands(view: View) -> list[Box]:
    """What a view hides, right across the frame or right down it."""

    def hidden(clear: tuple[Span, ...], centre: float, extent: float) -> list[list[float]]:
        spans = [(end, start) for (_, end), (start, _) in pairwise([(0, 0), *clear, (1, 1)])]
        placed = np.clip((np.array(spans) - centre) / extent + 0.5, 0, 1).tolist()
        return [sorted(each) for each, span in zip(placed, spans, strict=True) if span[0] < span[1]]

    rows, columns, _ = view.clear or Clear()
    across = [(0.0, top, 1.0, bottom) for top, bottom in hidden(rows, view.y, view.height)]
    return across + [(left, 0.0, right, 1.0) for left, right in hidden(columns, view.x, view.width)]


def _narrowed(band: Box, differs: Floats) -> Box | None:
    """The part of a band in which the feed differs from the reference's thumbnails."""
    size = np.array(differs.shape[::-1] * 2)
    around = np.clip(np.array(band) + BAND_STEP * np.array([-1, -1, 1, 1]), 0, 1)
    left, top, right, bottom = np.rint(around * size).astype(int).tolist()
    usual = float(np.quantile(differs, 0.25))  # graphics may hide more than half
    marked = differs[top:bottom, left:right] > 2 * usual + GRAPHIC_LEVELS
    if not marked.any():
        return None
    xs, ys = ((s >= GRAPHIC_SHARE * s.max()).nonzero()[0] for s in (marked.sum(0), marked.sum(1)))
    box = np.array([left + xs[0], top + ys[0], left + xs[-1] + 1, top + ys[-1] + 1]) / size
    return tuple(box.tolist())


@dataclass(slots=True)
class Spell:
    """One appearance of a graphic, in the reference's seconds."""

    start_s: float
    end_s: float
    view: View
    unproven_s: float  # how many more seconds of pictures must show it beyond doubt
    differences: Floats = field(default_factory=lambda: np.zeros((), np.float32))  # summed
    compared: int = 0  # thumbnails

    def compare(self, picture: Pictures, thumbnail: Bytes) -> None:
        seen = images.to_rgb(picture, self.view, images.THUMBNAIL_WIDTH, images.THUMBNAIL_HEIGHT)
        apart = np.abs(seen.astype(np.float32) - thumbnail).max(axis=2)
        self.differences, self.compared = self.differences + apart, self.compared + 1

    def boxes(self) -> list[Box]:
        """Without a thumbnail in the spell, only the band that the graphic lies in is known."""
        bands = _bands(self.view)
        if not self.compared:
            return bands
        narrowed = (_narrowed(band, self.differences / np.float32(self.compared)) for band in bands)
        return [box for box in narrowed if box] or bands


class Covered:
    """Takes one sighting's pictures as they come, while its view allows for graphics."""

    def __init__(self) -> None:
        self.seen_s = -inf  # the feed's time up to which it has had them
        self._spells: list[Spell] = []

    @property
    def spells(self) -> list[Spell]:
        proven = (each for each in self._spells if each.unproven_s <= 0)
        return [each for each in proven if each.end_s - each.start_s >= MIN_COVERED_S]

    def push(self, pictures: Pictures, view: View, signatures: Signatures, line: Line) -> None:
        if not len(pictures):
            return
        # A graphic came, and went, about half a step from the pictures that show it.
        steps = np.diff(pictures.times, prepend=self.seen_s)
        halves = np.where(steps < BRIDGED_S, steps / 2, 0)
        self.seen_s = float(pictures.times[-1])
        plain = View(*view.frame)
        whole, clear = (residuals(pictures, v, signatures, line) for v in (plain, view))
        excess = whole - (COVERED_TIMES * clear + COVERED_BY)
        apart = (excess > 0) & (clear < UNLIKE) & (flatness(describe(pictures, plain)) < FAINT[0])
        # In a programme, whatever moves fast in one part of the picture looks like a graphic.
        needed_s = MIN_PROVEN_S if signatures.sparse else 0
        proofs = 2 * halves * (excess > _guess_errors(pictures, signatures, line))
        covered = pictures[apart]
        times = (covered.times - line.origin_s) * line.speed
        rows = np.column_stack([times, halves[apart], proofs[apart]])
        for time, half_s, proof_s in rows.tolist():
            if not self._spells or time > self._spells[-1].end_s + BRIDGED_S:
                self._spells.append(Spell(time - half_s, time, view, needed_s))
            spell = self._spells[-1]
            spell.end_s, spell.view = time + half_s, view
            spell.unproven_s -= proof_s
        if not len(times):
            return
        stored = signatures.thumbnail_times
        for thumbnail_s in stored[slice(*stored.searchsorted(times[[0, -1]]))].tolist():
            nearest = int(np.abs(times - thumbnail_s).argmin())
            if abs(times[nearest] - thumbnail_s) < SAME_PICTURE_S:
                spell = next(each for each in self._spells if times[nearest] <= each.end_s)
                spell.compare(covered[nearest : nearest + 1], signatures.thumbnail(thumbnail_s))

    def differences(self, start_s: float, end_s: float) -> list[Difference]:
        """For an airing of these seconds of the reference."""
        return [
            Difference(
                "covered",
                start_s if spell.start_s < start_s + MIN_COVERED_S else spell.start_s,
                end_s if spell.end_s > end_s - MIN_COVERED_S else spell.end_s,
                (round(x, 3), round(y, 3), round(right - x, 3), round(bottom - y, 3)),
            )
            for spell in self.spells
            if spell.start_s < end_s - MIN_COVERED_S and spell.end_s > start_s
            for x, y, right, bottom in spell.boxes()
        ]
