"""What the history takes from a batch's pictures. Any process can work it out."""

from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rerunwatch.core.analysis.analyser import MAX_PICTURES
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.reels import Mark
from rerunwatch.core.history.segments import LONE, OPENS_SHOT, SEARCHABLE
from rerunwatch.core.matching.candidates import MIN_ENTROPY
from rerunwatch.core.pictures.descriptors import describe
from rerunwatch.core.pictures.planes import BLACK, Pictures
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import (
    ACADEMY,
    CENTRE_CUT,
    FULL,
    WIDESCREEN,
    View,
    fitted,
    own_view,
)
from rerunwatch.core.references.signatures import quantise_features
from rerunwatch.core.sound.levels import STEP_S

LETTERBOX_AFTER_S = 60.0  # a centre cut of a wide film has the same bars, for a while
BAR_SHARE = 0.9  # of a bar that is clear of the picture's edge
BAR_LEVEL, FILLED_SHARE = BLACK + 6, 0.25  # more of the bars is brighter than a logo would make it
SIDE = 3  # pixels in from the edge, past any blanking
LIT_LEVEL, LIT_SHARE = BLACK + 14, 0.5  # of the sides, for a picture to reach them


class Description(NamedTuple):
    samples: Samples
    marks: list[Mark]
    view: View  # of the newest picture


@dataclass(frozen=True, slots=True, kw_only=True)
class DescribedBatch(Batch):
    """A batch that is small enough to send. It has no pieces, and only its middle picture."""

    description: Description

    def shifted(self, by_s: float) -> Self:
        """On a timeline that began this much earlier."""
        (samples, marks, view), frames = self.description, round(by_s / STEP_S)
        samples = replace(samples, times=samples.times + by_s)
        marks = [replace(m, start_s=m.start_s + by_s, end_s=m.end_s + by_s) for m in marks]
        radio = self.radio
        return replace(
            self,
            pictures=replace(self.pictures, times=self.pictures.times + by_s),
            newest_s=self.newest_s + by_s,
            sound=tuple(replace(run, first=run.first + frames) for run in self.sound),
            radio=None if radio is None else range(radio.start + frames, radio.stop + frames),
            description=Description(samples, marks, view),
        )

    def since(self, time_s: float, mark_s: float) -> Self:
        """Its pictures or radio from one time on, and its marks that lie mostly after another."""
        (samples, marks, view), radio = self.description, self.radio
        marks = [mark for mark in marks if mark.start_s + mark.end_s > 2 * mark_s]
        if radio is not None and radio.start * STEP_S < time_s:
            radio = range(min(round(time_s / STEP_S), radio.stop), radio.stop)
        return replace(
            self,
            pictures=self.pictures.between(time_s, np.inf),
            radio=radio,
            description=Description(samples.between(time_s), marks, view),
        )


class Describer:
    """Keeps one view of the feed: the picture as it comes, or what lies between its bars."""

    def __init__(self) -> None:
        self._view = FULL
        self._recent: deque[tuple[float, View]] = deque(maxlen=MAX_PICTURES)
        self._boxed = False
        self._filled_s = -np.inf  # when the picture last reached into the bars

    def push(self, batch: Batch) -> Description:
        if isinstance(batch, DescribedBatch):
            return batch.description
        samples, marks = self._samples(batch.pictures, batch.aspect), []
        for piece in batch.pieces:
            view = self._view_at((piece.start_s + piece.end_s) / 2)
            features = quantise_features(piece.features([view])[0])
            flags = OPENS_SHOT * piece.opens_shot | SEARCHABLE * (piece.entropy >= MIN_ENTROPY)
            marks.append(Mark(piece.start_s, piece.end_s, flags | LONE * batch.skimmed, features))
        return Description(samples, marks, self._view)

    def to_send(self, batch: Batch) -> DescribedBatch:
        """In place of `push`."""
        middle = len(batch.pictures) // 2
        return DescribedBatch(
            batch.pictures[np.arange(len(batch.pictures)) == middle],  # a copy
            batch.aspect,
            batch.picture_s,
            batch.newest_s,
            skimmed=batch.skimmed,
            frozen=batch.frozen,
            sound=batch.sound,
            all_sound=batch.all_sound,
            radio=batch.radio,
            description=self.push(batch),
        )

    def _samples(self, pictures: Pictures, aspect: float) -> Samples:
        if not len(pictures):
            return Samples.join([])
        views = self._views_of(pictures, aspect)
        self._recent.extend(zip(pictures.times.tolist(), views, strict=True))
        self._view = views[-1]
        seen = [describe(pictures, view)[number] for number, view in enumerate(views)]
        return Samples(pictures.times, np.array(seen))

    def _views_of(self, pictures: Pictures, aspect: float) -> list[View]:
        """For each picture, the feed's own view, or that of a 16:9 video between bars."""
        if (own := own_view(aspect)) == FULL:
            return [own] * len(pictures)
        after_s = LETTERBOX_AFTER_S if own == CENTRE_CUT else 0.0
        box, inside = fitted(WIDESCREEN, ACADEMY if own == CENTRE_CUT else aspect)
        luma = pictures.luma if box.height < 1 else pictures.luma.mT  # the bars now lie along it
        _, lines, length = luma.shape
        bar = max(int(lines * (1 - box.width * box.height) / 2 * BAR_SHARE), 1)
        bars = np.concatenate([luma[:, :bar], luma[:, -bar:]], axis=1)
        sides = luma[:, lines // 4 : -lines // 4, [SIDE, length - 1 - SIDE]]
        filled = (bars > BAR_LEVEL).mean(axis=(1, 2)) > FILLED_SHARE
        lit = (sides > LIT_LEVEL).mean(axis=(1, 2)) > LIT_SHARE  # a dark scene proves nothing
        views = []
        for time, is_filled, is_lit in zip(pictures.times.tolist(), filled, lit, strict=True):
            if is_filled:
                self._boxed, self._filled_s = False, time
            elif is_lit or not after_s:
                self._boxed = time - self._filled_s > after_s
            views.append(inside if self._boxed else own)
        return views

    def _view_at(self, time: float) -> View:
        return next((view for then, view in reversed(self._recent) if then <= time), self._view)
