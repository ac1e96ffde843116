"""One place and moment at which the versions of a spot have different lettering."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rerunwatch.core.checking.lettering.comparison import MAX_SAME
from rerunwatch.core.checking.lettering.fitting import SEARCH_PX, WELL_FOUND, Template, TextFit
from rerunwatch.core.checking.lettering.planes import cut, detail, mean_around
from rerunwatch.core.checking.lettering.texts import Text, with_margin
from rerunwatch.core.decoding.stills import Still
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.pictures.planes import Floats, Mask

SHORTLIST = 3  # of the wordings that look best at half size, to be fitted finely
ENOUGH = 8  # once so many in a row are ruled out, so are all that look still less alike
CLEARLY_CLOSER = 0.35  # where two differ, the right one leaves at most this share of the error
OTHER_MOMENT = 0.9  # of the contrast: what a background that has moved on does not explain

Wording = tuple[Text, ...]  # what one or more versions have in the place


class _Laid(NamedTuple):
    """A wording within a contest's box."""

    strokes: NDArray[np.int8]
    line: Box  # in the frame
    known: Box  # the part of the strokes that was stored


class Contest:
    """Holds the wordings' strokes side by side, so that one product compares them all."""

    def __init__(self, wordings: Sequence[Wording]) -> None:
        self.wordings = wordings
        shapes = {(text.line, text.step) for wording in wordings for text in wording}
        self._step = max(step for _, step in shapes)
        self._box = reduce(Box.__or__, (with_margin(*shape) for shape in shapes))
        self._laid = [_lay_out(wording, self._box, self._step) for wording in wordings]
        self._strokes = np.array([each.strokes for each in self._laid])
        _, self._height, self._width = self._strokes.shape

    def judge(self, still: Still) -> tuple[int, bool, set[int]]:
        """The best wording, whether it is plainly seen, and those that it rules out."""
        fits = {each: self._find(each, still) for each in self._shortlist(still)}
        fit = fits[max(fits, key=lambda each: self._likeness(fits[each], [each])[0])]
        best, *others = (-self._likeness(fit, list(range(len(self.wordings))))).argsort().tolist()
        fit = fits.get(best) or self._find(best, still)
        beaten, in_a_row = set(), 0
        for other in others:
            in_a_row = (
                in_a_row + 1 if in_a_row >= ENOUGH or self._is_closer(fit, best, other) else 0
            )
            beaten |= {other} if in_a_row else set()
        return best, bool(self._likeness(fit, [best])[0] > WELL_FOUND), beaten

    def _find(self, wording: int, still: Still) -> TextFit:
        strokes = self._strokes[wording].astype(np.float32)
        template = Template(strokes, self._box, self._laid[wording].line, self._step)
        return template.find(still.luma, still.visible)

    def _shortlist(self, still: Still) -> list[int]:
        if len(self.wordings) <= SHORTLIST:
            return list(range(len(self.wordings)))
        across, down = (2 * -(-reach // (2 * self._step)) for reach in SEARCH_PX)
        area = self._box.grown(across * self._step, down * self._step)
        seen = detail(cut(still.luma, area, self._width + 2 * across, self._height + 2 * down))
        known = _halve(self._strokes).reshape(len(self.wordings), -1)
        shifts = sliding_window_view(_halve(seen), (self._height // 2, self._width // 2))
        scores = (known @ shifts.reshape(-1, known.shape[1]).T).max(axis=1)
        scores /= np.sqrt(np.vecdot(known, known)) + 1
        return [int(each) for each in scores.argsort()[-SHORTLIST:]]

    def _likeness(self, fit: TextFit, wordings: list[int]) -> Floats:
        """Each wording's correlation with the picture, over its own extent."""
        strokes = self._strokes[wordings].reshape(len(wordings), -1).astype(np.float32)
        sums = np.pad((fit.seen.astype(float) ** 2).cumsum(0).cumsum(1), (1, 0))
        left, top, right, bottom = np.array([self._laid[each].known for each in wordings]).T
        energy = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        norms = np.sqrt(np.vecdot(strokes, strokes) * np.abs(energy))
        return np.asarray(strokes @ fit.seen.ravel() / (norms + 1))

    def _telling(self, one: int, other: int) -> Mask:
        """Where both wordings are known, and differ by more than coding makes them."""
        first, second = (self._strokes[each].astype(np.float32) for each in (one, other))
        both = (self._laid[one].known & self._laid[other].known).slices
        line, telling = (
            self._laid[one].line.within(self._box, self._step),
            np.zeros(first.shape, bool),
        )
        if first[both].size:
            moments = {text.at_s for each in (one, other) for text in self.wordings[each]}
            moving = any(text.moving for each in (one, other) for text in self.wordings[each])
            least = OTHER_MOMENT if moving and len(moments) > 1 else MAX_SAME
            apart = mean_around((first - second)[both] ** 2, max(line.height // 5 * 2 + 1, 5))
            telling[both] = apart > least**2 * np.mean(first[line.slices] ** 2)
        return telling

    def _is_closer(self, fit: TextFit, best: int, other: int) -> bool:
        telling = self._telling(best, other)
        seen = fit.seen[telling] / max(fit.gain, 0.1)
        own, rival = (self._strokes[each][telling].astype("f") for each in (best, other))
        # A blank is closer to the wording with less ink, and may be a banner: the ink must show.
        worst = min(np.sum((seen - rival) ** 2), 1.5 * np.sum(own**2))
        return bool(np.sum((seen - own) ** 2) < CLEARLY_CLOSER * worst)


@lru_cache(maxsize=2048)  # a large family airs again and again
def _lay_out(wording: Wording, box: Box, step: int) -> _Laid:
    whole = box.within(box, step)
    strokes, bounds = np.zeros((whole.height, whole.width), np.int8), []
    for text in wording:
        own, line, luma = text.box.within(box, step), text.line.within(box, step), text.planes()[0]
        if text.step != step:
            luma = cut(
                luma.astype(np.uint8), (0, 0, luma.shape[1], len(luma)), own.width, own.height
            )
        bounds.append(known := line.grown(line.height, 1) & own.grown(-3, -2))
        strokes[known.slices] = np.rint(detail(luma)[known.within(own).slices]).clip(-127, 127)
    line = reduce(Box.__or__, (text.line for text in wording))
    return _Laid(strokes, line, reduce(Box.__or__, bounds))


def _halve(planes: Floats | NDArray[np.int8]) -> Floats:
    rows, columns = (size // 2 * 2 for size in planes.shape[-2:])
    down = planes[..., :rows:2, :columns].astype(np.float32) + planes[..., 1:rows:2, :columns]
    return np.asarray(down[..., ::2] + down[..., 1::2])
