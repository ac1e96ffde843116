"""Writing one feed into the history."""

import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.pictures import BLACK, HEIGHT, WIDTH, Pictures
from rerunwatch.core.analysis.samples import Samples
from rerunwatch.core.analysis.views import CENTRE_CUT, FULL, LETTERBOX, own_view
from rerunwatch.core.history.archive import History
from rerunwatch.core.history.reels import Mark
from rerunwatch.core.history.segments import OPENS_SHOT, SEARCHABLE, Segment
from rerunwatch.core.matching.candidates import MIN_ENTROPY
from rerunwatch.core.references.signatures import quantise_features

LETTERBOX_AFTER_S = 60.0  # a centre cut of a wide film has the same bars, for a while
STILL = 0.0005  # the residual within which a piece is the same picture as the one before


class Recorder:
    """Keeps one view of the feed: the picture as it comes, or the inside of a letterbox."""

    def __init__(self, history: History, feed: str, reel: str) -> None:
        self.reel = history.open_reel(feed, reel)
        self.view = FULL
        self._history = history
        self._letterboxed = False
        self._filled_s = -np.inf  # when the picture last reached into the bars

    def push(self, batch: Batch, epoch_s: float) -> list[Mark]:
        """Returns the new pieces that are worth looking up."""
        self.reel.epoch_s = epoch_s
        if len(batch.pictures):
            self.view = own_view(batch.aspect)
            if self.view == CENTRE_CUT and self._has_bars(batch.pictures):
                self.view = LETTERBOX
            self.reel.record(Samples.of(batch.pictures, self.view))
        marks = []
        for piece in batch.pieces:
            seen = self.reel.samples(piece.start_s - 1.5, piece.end_s).descriptors
            # Hours of one picture would only crowd the index.
            moves = len(seen) > 0 and 2 - 2 * float((seen @ seen[0]).min()) > STILL
            searchable = piece.entropy >= MIN_ENTROPY and (moves or piece.opens_shot)
            features = quantise_features(piece.features([self.view])[0])
            flags = OPENS_SHOT * piece.opens_shot | SEARCHABLE * searchable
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

    def _has_bars(self, pictures: Pictures) -> bool:
        luma, now_s = pictures.luma[-1], float(pictures.times[-1])
        bars = np.concatenate([luma[: HEIGHT // 9], luma[-(HEIGHT // 9) :]])
        sides = luma[HEIGHT // 4 : -HEIGHT // 4, [3, WIDTH - 4]]
        if np.count_nonzero(bars > BLACK + 6) > 0.25 * bars.size:
            self._letterboxed, self._filled_s = False, now_s
        elif np.count_nonzero(sides > BLACK + 14) > 0.5 * sides.size:  # a dark scene proves nothing
            self._letterboxed = now_s - self._filled_s > LETTERBOX_AFTER_S
        return self._letterboxed
