"""Writing one feed into the history."""

from collections import deque

import numpy as np

from rerunwatch.core.analysis.analyser import MAX_PICTURES
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reels import Mark
from rerunwatch.core.history.segments import LONE, OPENS_SHOT, SEARCHABLE, Segment
from rerunwatch.core.matching.candidates import MIN_ENTROPY
from rerunwatch.core.pictures.descriptors import describe
from rerunwatch.core.pictures.planes import BLACK, Mask, Pictures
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
from rerunwatch.core.sound.levels import STEP_S, Sound
from rerunwatch.core.sound.patches import PATCH, PATCH_S, patches

LETTERBOX_AFTER_S = 60.0  # a centre cut of a wide film has the same bars, for a while
BAR_SHARE = 0.9  # of a bar that is clear of the picture's edge
BAR_LEVEL, FILLED_SHARE = BLACK + 6, 0.25  # more of the bars is brighter than a logo would make it
SIDE = 3  # pixels in from the edge, past any blanking
LIT_LEVEL, LIT_SHARE = BLACK + 14, 0.5  # of the sides, for a picture to reach them
BEFORE_S = 1.5  # of samples before a piece, to take in the piece before it
PATCH_EVERY = 25  # frames; the shortest rerun still holds two patches
STILL = 0.0005  # the residual within which a piece is the same picture as the one before


class HistoryRecorder:
    """Keeps one view of the feed: the picture as it comes, or what lies between its bars."""

    def __init__(self, history: History, feed: str, reel: str) -> None:
        self.reel = history.open_reel(feed, reel)
        self.view = FULL
        self._history = history
        self._recent: deque[tuple[float, View]] = deque(maxlen=MAX_PICTURES)
        self._next_patch: int | None = None
        self._from_s = -np.inf  # pieces that come again are taken only after this
        self._boxed = False
        self._filled_s = -np.inf  # when the picture last reached into the bars

    def push(self, batch: Batch, epoch_s: float) -> list[Mark]:
        """Returns the new pieces that are worth looking up."""
        self.reel.epochs = self.reel.epochs._replace(zero_s=epoch_s)
        if len(batch.pictures):
            lone = np.full(len(batch.pictures), batch.skimmed)
            lone[0] |= self.reel.skimming  # what lies before it was not decoded
            self._from_s = max(self._from_s, self.reel.rewind(float(batch.pictures.times[0])))
            self._record(batch.pictures, batch.aspect, lone if lone[0] else None)
        if batch.radio is not None:
            self.reel.radio = True
            self._record_sound(batch.sound[0].between(batch.radio.start, batch.radio.stop))
        elif batch.all_sound and batch.sound:
            self.reel.other_tracks |= len(batch.sound) > 1
            self._record_sound(batch.sound[0])
        marks = []
        for piece in (each for each in batch.pieces if each.start_s > self._from_s):
            seen = self.reel.samples(piece.start_s - BEFORE_S, piece.end_s).descriptors
            # Hours of one picture would only crowd the index.
            moves = len(seen) > 0 and 2 - 2 * float((seen @ seen[0]).min()) > STILL
            searchable = piece.entropy >= MIN_ENTROPY and (
                moves or piece.opens_shot or batch.skimmed
            )
            view = self._view_at((piece.start_s + piece.end_s) / 2)
            features = quantise_features(piece.features([view])[0])
            flags = OPENS_SHOT * piece.opens_shot | SEARCHABLE * searchable | LONE * batch.skimmed
            marks.append(Mark(piece.start_s, piece.end_s, flags, features))
        self._history.add_marks(self.reel, marks)
        return [mark for mark in marks if mark.flags & SEARCHABLE]

    def seal(self, last: bool) -> list[Segment]:
        """The segments that are due, already added to the history."""
        segments = list(self.reel.seal(everything=last))
        for segment in segments:
            self._history.add(segment)
        if last:
            self._history.close_reel(self.reel)
        return segments

    def _record_sound(self, run: Sound) -> None:
        self.reel.record_sound(run)
        first = max(run.first - PATCH, self._next_patch or run.first)
        if due := range(first, run.last - PATCH + 1, PATCH_EVERY):
            starts, vectors = patches(self.reel, due)
            found = zip((starts * STEP_S).tolist(), quantise_features(vectors), strict=True)
            marks = [Mark(time, time + PATCH_S, SEARCHABLE, features) for time, features in found]
            self._history.add_patches(self.reel, marks)
        self._next_patch = first + len(due) * PATCH_EVERY

    def _record(self, pictures: Pictures, aspect: float, lone: Mask | None) -> None:
        views = self._views_of(pictures, aspect)
        self._recent.extend(zip(pictures.times.tolist(), views, strict=True))
        self.view = views[-1]
        seen = [describe(pictures, view)[number] for number, view in enumerate(views)]
        self.reel.record(Samples(pictures.times, np.array(seen), lone))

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
        return next((view for then, view in reversed(self._recent) if then <= time), self.view)
