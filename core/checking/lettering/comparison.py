"""What one picture of a feed shows in the place of one text."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from rerunwatch.core.checking.lettering import graphics
from rerunwatch.core.checking.lettering.fitting import Template, TextFit
from rerunwatch.core.checking.lettering.planes import detail, mean_along, mean_around
from rerunwatch.core.checking.lettering.texts import UNREST_COLUMNS, Lettering, Text
from rerunwatch.core.decoding.stills import FRAME, Still
from rerunwatch.core.pictures.planes import Floats, Mask

# Misfits are in units of the line's contrast. Between the first two, nothing is said.
MAX_SAME = 0.45
MIN_DIFFERENT = 0.6
IN_PLACE = 0.35  # a line that fits this well where it was stored is not sought around there
# Somewhere, a changed glyph reaches this, or more in a line that may be scenery; and this many
# luma levels, as faint lines are the first that coding spoils.
MIN_PEAK, MIN_SCENERY_PEAK, MIN_LEVELS = 0.74, 0.9, 11.0
MOSTLY_HIDDEN = 0.4  # of a line: the contrast of the rest can then not be told
# In squares of the line's height. Coding spoils smaller specks, and so does what moves behind it.
MIN_COVERED, MIN_MOVING_COVERED = 0.5, 2.0
OVER_NOISE = 3.7  # a changed glyph stands out by this factor from the better part of its line
OVER_UNREST = 0.8  # and from what the reference itself does, since timing may be a picture off
CONFINED_UNREST = 0.6  # the share of that which counts where the rows beside the line fit
MAX_CONFINED = 1.5  # more unrest than a whole glyph makes is bold scenery, and counts in full
SAME_UNREST = 1.1  # times the unrest: what scenery alone leaves at another moment, after coding
WIPED = 0.6  # the share of a faint line's strength below which no other strokes are in its place
LASTING = 0.7  # the share of a misfit that a second picture has too, whatever moves behind it
REWRITTEN = 1.5  # a misfit that coding does not make, however bad the rest of the line is
GONE = 0.15  # the gain below which a line is not there: coding leaves more of a plain one
MAX_BLUR = 0.02  # of the line's height squared: past it, an 8 and a 6 look alike
# Of the feed's own, across a line of text: to read it, and for coding never to wipe it out.
MIN_LINES, SURE_LINES = 5.5, 7.5
MIN_PICTURE_LINES = 120  # and down the whole picture: with fewer, strokes that were stored are lost


class Verdict(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    COVERED = "covered"  # by a station's graphics, or cut off by the picture's edge
    UNCLEAR = "unclear"


class Reading(NamedTuple):
    verdict: Verdict
    fit: TextFit
    wrong: Mask  # where it is different, or hidden


class Comparer:
    """Only a picture of the text's own moment can show a difference: at another, so may motion."""

    def __init__(self, text: Text, lettering: Lettering) -> None:
        self.text, self._lettering = text, lettering
        self.template = Template(detail(text.planes()[0]), text.box, text.line, text.step)
        self._proven = np.zeros(self.template.width, bool)  # the columns that some picture fitted

    def read(self, still: Still, at_its_moment: bool) -> Reading:
        fit = self.template.fit(still.luma, self.template.box, still.visible)
        if fit.misfit.max() > IN_PLACE or not self._is_sharp(fit):
            fit = self.template.find(still.luma, still.visible)
        nowhere = np.zeros(fit.misfit.shape, bool)
        if self._fits(fit, still):
            return Reading(Verdict.COVERED if self.is_cut(still) else Verdict.SAME, fit, nowhere)
        if not at_its_moment or still.lines * self.text.step < MIN_PICTURE_LINES:
            return Reading(Verdict.UNCLEAR, fit, nowhere)
        backdrop = graphics.compare_backdrop(
            self.text, still, self._lettering.lines_at(self.text.at_s)
        )
        if not backdrop.agrees:
            return Reading(Verdict.UNCLEAR, fit, nowhere)
        hidden = graphics.hidden_columns(self.text, self.template, fit, still, backdrop)
        if backdrop.same_scene and (wrong := self._wrong(fit, hidden, still)).any():
            return Reading(Verdict.DIFFERENT, fit, wrong)
        wrong = hidden & self._unexplained(fit)
        least = MIN_MOVING_COVERED if self.text.moving else MIN_COVERED
        is_legible = self._lines(still) >= MIN_LINES  # or all of it misfits, covered or not
        if is_legible and np.count_nonzero(wrong) >= least * self.template.line.height**2:
            return Reading(Verdict.COVERED, fit, wrong)
        return Reading(Verdict.COVERED if self.is_cut(still) else Verdict.UNCLEAR, fit, nowhere)

    def confirm(self, reading: Reading, its_still: Still, still: Still) -> Verdict:
        """A reading stands if another picture is wrong in the same way, as noise is not."""
        first = reading.fit
        second = self.template.fit(still.luma, first.place, still.visible)
        if self._fits(second, still):
            return Verdict.SAME
        if not reading.wrong.any() or not still.is_independent_of(its_still):
            return Verdict.UNCLEAR
        one, other = first.residual[reading.wrong], second.residual[reading.wrong]
        least = MAX_SAME**2
        if reading.verdict is Verdict.DIFFERENT:
            if self._may_be_scenery(reading, second):
                return Verdict.UNCLEAR
            # A ticker moves.
            least = max(least, float(min(np.mean((one - other) ** 2), LASTING * np.mean(one**2))))
        return reading.verdict if np.mean(one * other) > least else Verdict.UNCLEAR

    def is_within_unrest(self, reading: Reading) -> bool:
        """Whether the reference itself changes as much, so that the picture may be one off."""
        return bool((reading.fit.misfit < SAME_UNREST * self._unrest_near())[reading.wrong].all())

    def is_explained(self, reading: Reading, still: Still) -> bool:
        """Whether another picture has the stored strokes where the reading did not."""
        fits = reading.fit, self.template.fit(still.luma, reading.fit.place, still.visible)
        one, other = (fit.misfit[reading.wrong] for fit in fits)
        return bool(other.max() < MIN_PEAK and np.mean(other**2) < LASTING * np.mean(one**2))

    def is_cut(self, still: Still) -> bool:
        line = self.text.line
        return (line & still.visible).area < 0.9 * line.area

    def _lines(self, still: Still) -> float:
        return self.text.line.height * still.lines / FRAME.height

    def _is_sharp(self, fit: TextFit) -> bool:
        return fit.blur < MAX_BLUR * self.template.line.height**2

    def _fits(self, fit: TextFit, still: Still) -> bool:
        """Whether every glyph has now been seen: what moves behind one spoils it only at times."""
        large = self._lines(still) >= MIN_LINES
        spoilt = fit.misfit.max(axis=0) >= MAX_SAME
        if self._is_sharp(fit) and large and spoilt.mean() < 0.5:
            self._proven |= ~self._near(spoilt)
        return bool(self._proven.all())

    def _wrong(self, fit: TextFit, hidden: Mask, still: Still) -> Mask:
        line, lines = self.template.line, self._lines(still)
        along: Floats = fit.misfit.max(axis=0)
        # Glyphs that fit are in sight, however near to graphics they stand.
        unseen = hidden & self._near(along >= MAX_SAME)
        mostly_hidden = unseen[line.slices[1]].mean() > MOSTLY_HIDDEN
        along = along[line.slices[1]][((along > 0) & ~unseen)[line.slices[1]]]
        if lines < MIN_LINES or len(along) < line.height or mostly_hidden:
            return np.zeros(fit.misfit.shape, bool)
        noise = float(np.percentile(along, 30))
        # Coding wipes strokes out, but it does not draw bold new ones.
        bold = mean_around(fit.seen**2, self.template.window) > (0.7 * fit.contrast) ** 2
        wrong = (fit.misfit > OVER_NOISE * noise) | (bold & (fit.misfit > REWRITTEN))
        if self.text.promised and lines >= SURE_LINES and fit.gain < GONE and not hidden.any():
            wrong |= fit.misfit > 1
        if not self.text.plain:
            # Bold scenery that is amiss all along the line is a picture or two off its time.
            is_off = self._unrest_near().max() > MAX_CONFINED and np.median(along) > MAX_SAME
            wrong &= self._rewritable(fit) & (not is_off)
        least = max(MIN_PEAK if self.text.plain else MIN_SCENERY_PEAK, MIN_LEVELS / fit.contrast)
        possible = self._unexplained(fit) & ~hidden
        peaks = (wrong & possible & (fit.misfit > least)).astype(np.float32)
        return np.asarray(possible & (mean_around(peaks, self.template.window) > 0))

    def _rewritable(self, fit: TextFit) -> Mask:
        """A faint line may be scenery, which a side panel may wipe out or stand next to."""
        line, columns = self.template.line.slices, np.zeros(self.template.width, bool)
        seen, known = (np.linalg.norm(each[line]) for each in (fit.seen, self.template.strokes))
        columns[line[1]] = seen > WIPED * known
        return columns

    def _may_be_scenery(self, reading: Reading, second: TextFit) -> bool:
        """Scenery that is pictured with a line is amiss in every other picture, as a glyph is.

        So where the first picture has it out of place, the second must differ by more than the
        reference itself does at another moment.
        """
        usual = self._spilt(reading.fit) & (second.misfit < SAME_UNREST * self._unrest_near())
        return bool(usual[reading.wrong].all())

    def _unrest_near(self) -> Floats:
        unrest = self.text.unrest_by_column(self.template.width)
        near: Floats = np.max([np.roll(unrest, way * UNREST_COLUMNS) for way in (-1, 0, 1)], axis=0)
        return near

    def _spilt(self, fit: TextFit) -> Mask:
        """What moves behind a line is seldom confined to its rows, as another glyph is."""
        return self._near(graphics.spills(self.template, fit))

    def _near(self, columns: Mask) -> Mask:
        """These, and those whose window reaches them."""
        return np.asarray(mean_along(columns.astype("f"), self.template.window, 0) > 0)

    def _unexplained(self, fit: TextFit) -> Mask:
        unrest = self.text.unrest_by_column(self.template.width)
        in_full = self._spilt(fit) | (unrest > MAX_CONFINED)
        unrest = np.where(in_full, unrest, CONFINED_UNREST * unrest)
        least = np.maximum(OVER_UNREST * unrest, MIN_DIFFERENT)
        return np.asarray((fit.misfit > least) & ~self._proven)
