"""Aligning with only the part of a track that a view shows."""

import numpy as np

from rerunwatch.core.alignment.comparison import FAINT, FAINT_LOOKS, Comparison, DescriptorTrack
from rerunwatch.core.pictures.descriptors import flatness, visible
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.pictures.views import View

TRACE_RESIDUAL = 0.1  # what movement under a graphic may add, while the rest stands still


class _VisibleTrack:
    def __init__(self, track: DescriptorTrack, view: View) -> None:
        self.step_s, self.sparse, self.count = track.step_s, track.sparse, track.count
        self._track, self._view = track, view

    def descriptors(self, first: int, last: int) -> Floats:
        return visible(self._track.descriptors(first, last), self._view)


def seen_in(track: DescriptorTrack, view: View) -> DescriptorTrack:
    return _VisibleTrack(track, view) if view.hides else track


def without_traces(comparison: Comparison, seen: Floats, known: Floats) -> Comparison:
    """What graphics hide leaves a trace in the reference's descriptors, but not in the feed's.

    Where the rest is empty or still, that trace is neither a mismatch nor a frozen feed.
    """
    empty = (flatness(seen) > FAINT[0]) & (flatness(known) > FAINT[1])
    still = comparison.absent & (comparison.residuals < TRACE_RESIDUAL)
    excused = comparison.inside & (empty | still)
    return comparison._replace(
        absent=comparison.absent & ~excused,
        scores=np.where(excused, FAINT_LOOKS, comparison.scores),
        evidence=comparison.evidence * ~excused,
        telling=comparison.telling * ~excused,
    )
