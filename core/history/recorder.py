"""Writing one feed into the history."""

from dataclasses import replace

import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.describing import Describer
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reels import Mark
from rerunwatch.core.history.segments import LONE, OPENS_SHOT, SEARCHABLE, Segment
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.references.signatures import quantise_features
from rerunwatch.core.sound.levels import STEP_S, Sound
from rerunwatch.core.sound.patches import PATCH, PATCH_S, patches

BEFORE_S = 1.5  # of samples before a piece, to take in the piece before it
PATCH_EVERY = 25  # frames; the shortest rerun still holds two patches
STILL = 0.0005  # the residual within which a piece is the same picture as the one before


class HistoryRecorder:
    def __init__(self, history: History, feed: str, reel: str) -> None:
        self.reel = history.open_reel(feed, reel)
        self.view = FULL
        self._history, self._describer = history, Describer()
        self._next_patch: int | None = None
        self._from_s = -np.inf  # pieces that come again are taken only after this

    def push(self, batch: Batch, epoch_s: float) -> list[Mark]:
        """Returns the new pieces that are worth looking up."""
        self.reel.epochs = self.reel.epochs._replace(zero_s=epoch_s)
        samples, marks, self.view = self._describer.push(batch)
        if len(samples):
            lone = np.full(len(samples), batch.skimmed)
            lone[0] |= self.reel.skimming  # what lies before it was not decoded
            self._from_s = max(self._from_s, self.reel.rewind(float(samples.times[0])))
            self.reel.record(replace(samples, lone=lone if lone[0] else None))
        if batch.radio is not None:
            self.reel.radio = True
            self._record_sound(batch.sound[0].between(batch.radio.start, batch.radio.stop))
        elif batch.all_sound and batch.sound:
            self.reel.other_tracks |= len(batch.sound) > 1
            self._record_sound(batch.sound[0])
        marks = [mark for mark in marks if mark.start_s > self._from_s]
        for mark in (each for each in marks if not each.flags & (OPENS_SHOT | LONE)):
            seen = self.reel.samples(mark.start_s - BEFORE_S, mark.end_s).descriptors
            # Hours of one picture would only crowd the index.
            if not len(seen) or 2 - 2 * float((seen @ seen[0]).min()) <= STILL:
                mark.flags &= ~SEARCHABLE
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
