"""One place and moment at which the versions of a spot have different lettering."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rerunwatch.core.checking.lettering.comparison import MAX_SAME
from rerunwatch.core.checking.lettering.fitting import SEARCH_PX, WELL_FOUND, Fit, Template
from rerunwatch.core.checking.lettering.planes import cut, detail, mean_around
from rerunwatch.core.checking.lettering.texts import Text
from rerunwatch.core.decoding.stills import Still
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.pictures.planes import Floats, Mask

SHORTLIST = 3  # of the wordings that look best at half size, to be fitted finely
CLEARLY_CLOSER = 0.35  # where two differ, the right one leaves at most this share of the error
OTHER_MOMENT = 0.9  # of the contrast: what a background that has moved on does not explain

Wording = tuple[Text, ...]  # what one or more versions have in the place


class Contest:
    """Holds the wordings' strokes side by side, so that one product compares them all."""

    def __init__(self, wordings: Sequence[Wording]) -> None:
        self.wordings = wordings
        self._step = max(text.step for wording in wordings for text in wording)
        self._box = reduce(Box.__or__, (text.box for wording in wordings for text in wording))
        self._lines = [reduce(Box.__or__, (text.line for text in each)) for each in wordings]
        _, _, self._width, self._height = self._local(self._box)
        self._strokes = np.zeros((len(wordings), self._height, self._width), np.int8)
        self._bounds = [reduce(Box.__or__, map(self._known, each)) for each in wordings]
        for strokes, wording in zip(self._strokes, wordings, strict=True):
            for text in wording:
                box, known = self._local(text.box), self._known(text)
                own = _strokes(text, box.width, box.height)
                strokes[known.slices] = own[known.within(box).slices]

    def judge(self, still: Still) -> tuple[int, bool, set[int]]:
        """The best wording, whether it is plainly seen, and those that it rules out."""
        fits = {each: self._find(each, still) for each in self._shortlist(still)}
        fit = fits[max(fits, key=lambda each: self._likeness(fits[each], [each])[0])]
        every = range(len(self.wordings))
        best = int(self._likeness(fit, list(every)).argmax())
        fit = fits.get(best) or self._find(best, still)
        seen = bool(self._likeness(fit, [best])[0] > WELL_FOUND)
        return best, seen, {n for n in every if n != best and self._is_closer(fit, best, n)}

    def _local(self, box: Box) -> Box:
        return box.within(self._box, self._step)

    def _known(self, text: Text) -> Box:
        line = self._local(text.line)
        return line.grown(line.height, 1) & self._local(text.box).grown(-3, -2)

    def _find(self, wording: int, still: Still) -> Fit:
        strokes = self._strokes[wording].astype(np.float32)
        template = Template(strokes, self._box, self._lines[wording], self._step)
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

    def _likeness(self, fit: Fit, wordings: list[int]) -> Floats:
        """Each wording's correlation with the picture, over its own extent."""
        strokes = self._strokes[wordings].reshape(len(wordings), -1).astype(np.float32)
        sums = np.pad((fit.seen.astype(float) ** 2).cumsum(0).cumsum(1), (1, 0))
        left, top, right, bottom = np.array([self._bounds[each] for each in wordings]).T
        energy = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        norms = np.sqrt(np.vecdot(strokes, strokes) * np.abs(energy))
        return np.asarray(strokes @ fit.seen.ravel() / (norms + 1))

    def _telling(self, one: int, other: int) -> Mask:
        """Where both wordings are known, and differ by more than coding makes them."""
        first, second = (self._strokes[each].astype(np.float32) for each in (one, other))
        both = (self._bounds[one] & self._bounds[other]).slices
        line, telling = self._local(self._lines[one]), np.zeros(first.shape, bool)
        if first[both].size:
            moments = {text.at_s for each in (one, other) for text in self.wordings[each]}
            moving = any(text.moving for each in (one, other) for text in self.wordings[each])
            least = OTHER_MOMENT if moving and len(moments) > 1 else MAX_SAME
            apart = mean_around((first - second)[both] ** 2, max(line.height // 5 * 2 + 1, 5))
            telling[both] = apart > least**2 * np.mean(first[line.slices] ** 2)
        return telling

    def _is_closer(self, fit: Fit, best: int, other: int) -> bool:
        telling = self._telling(best, other)
        seen = fit.seen[telling] / max(fit.gain, 0.1)
        own, rival = (self._strokes[each][telling].astype("f") for each in (best, other))
        # A blank is closer to the wording with less ink, and may be a banner: the ink must show.
        worst = min(np.sum((seen - rival) ** 2), 1.5 * np.sum(own**2))
        return bool(np.sum((seen - own) ** 2) < CLEARLY_CLOSER * worst)


@lru_cache(maxsize=2048)  # a large family airs again and again
def _strokes(text: Text, width: int, height: int) -> NDArray[np.int8]:
    luma = text.planes()[0]
    if luma.shape != (height, width):
        luma = cut(luma.astype(np.uint8), (0, 0, luma.shape[1], len(luma)), width, height)
    return np.rint(detail(luma)).clip(-127, 127).astype(np.int8)


def _halve(planes: Floats | NDArray[np.int8]) -> Floats:
    rows, columns = (size // 2 * 2 for size in planes.shape[-2:])
    down = planes[..., :rows:2, :columns].astype(np.float32) + planes[..., 1:rows:2, :columns]
    return np.asarray(down[..., ::2] + down[..., 1::2])
