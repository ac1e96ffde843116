"""Reading a programme with the few pictures that a feed is read with, and all where they count."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import inf

import numpy as np

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Batch, Feedback
from rerunwatch.core.decoding.stills import StillRequest
from rerunwatch.core.pictures.planes import Floats, Pictures
from rerunwatch.core.pictures.views import View
from rerunwatch.core.pictures.wavelet import small_planes
from rerunwatch.core.references.survey import (
    BLACK_PEAK,
    CUT_CHANGE,
    GRAPHIC_CHANGE,
    STILL_CHANGE,
    changed_shares,
)
from rerunwatch.core.spans import Span

ENDS_S = 2.0  # at each end, every picture is described
_AROUND_S = 0.25  # and this far around a join, which shows whether it is a fade
_LAG_S = 1.0  # after which all packets of a moment have come, in whatever order they were coded
_HELD_S = 3 * ENDS_S + 2 * _LAG_S  # a batch waits this long for more of its pictures
REACH_S = _HELD_S  # pictures that are asked for later would come too late
_BEGUN_S = 10.0  # of movement, after which no leader is left
TAIL_S = 60.0  # in which the programme may end; an earlier end is found less exactly
_POSTERS = 8  # to choose from


class _Joins:
    """Finds where a leader or a tail may join: at black, and at a cut beside a still."""

    def __init__(self) -> None:
        self.moved_s = 0.0  # for how long the pictures have changed more than graphics do
        self._last: Floats | None = None
        self._recent = deque([(-inf, False, 0.1)] * 2, maxlen=2)  # time, whether black, and change

    def push(self, pictures: Pictures) -> Iterator[tuple[float, float, bool]]:
        """The stretch around each, and whether it leads into black or a still."""
        luma = small_planes(pictures)[:, 0]
        changes = changed_shares(luma, self._last)
        blacks, self._last = (luma.max(axis=(1, 2)) < BLACK_PEAK).tolist(), luma[-1:]
        for time, is_black, change in zip(pictures.times.tolist(), blacks, changes, strict=True):
            (earlier_s, _, _), (last_s, was_black, last_change) = self._recent
            if is_black != was_black or (change > CUT_CHANGE and last_change <= STILL_CHANGE):
                yield max(last_s, time - ENDS_S) - _AROUND_S, time + _AROUND_S, is_black
            elif last_change > CUT_CHANGE and change <= STILL_CHANGE:
                yield max(earlier_s, time - ENDS_S), last_s + _AROUND_S, True
            self.moved_s += min(time - last_s, _LAG_S) * (change > 2 * GRAPHIC_CHANGE)
            self._recent.append((time, is_black, change))


def with_ends(
    batches: Iterable[Batch],
    analyser: Analyser,
    keep: Span,
    length_s: float,
    view_of: Callable[[float], View],
) -> Iterator[Batch]:
    """The batches, with every picture near the ends of `keep` and near joins, and some posters.

    The pictures at a file's own ends must come as reviewed. `length_s` is roughly the file's.
    """
    first_s, last_s = max(keep[0], 0), min(keep[1], length_s)
    wanted = [(keep[0], keep[0] + ENDS_S), (keep[1] - ENDS_S, keep[1])]
    wanted = [span for span in wanted if 0 < span[0] < inf]
    posters = deque(np.linspace(first_s, last_s - ENDS_S, _POSTERS + 1)[1:].tolist())
    held: deque[Batch] = deque()
    joins, dense = _Joins(), Pictures.blank(0)
    for batch in batches:
        held.append(batch)
        if len(batch.reviewed):
            dense = Pictures.merge([dense, batch.reviewed]).between(*keep)
        if len(batch.pictures):
            for start_s, end_s, comes_to_rest in joins.push(batch.pictures):
                if joins.moved_s < _BEGUN_S:
                    wanted.append((start_s, end_s + ENDS_S * (not comes_to_rest)))
                elif batch.newest_s > last_s - TAIL_S:
                    wanted.append((start_s - ENDS_S * comes_to_rest, end_s))
        due = [span for span in wanted if span[1] + _LAG_S < batch.newest_s]
        wanted, stills = [span for span in wanted if span not in due], []
        if posters and posters[0] < batch.newest_s and len(batch.pictures):
            at_s, own = batch.newest_s - _LAG_S, view_of(batch.aspect)
            stills.append(StillRequest(at_s - ENDS_S, at_s, at_s, own))
            posters.popleft()
        if due or stills:
            analyser.apply(Feedback(due, stills=stills, all_sound=analyser.all_sound))
        while held[0].newest_s < batch.newest_s - _HELD_S:
            ready = held.popleft()
            if len(ready.pictures):
                until_s = float(ready.pictures.times[-1]) + 1e-3
                ready = replace(
                    ready, pictures=Pictures.merge([ready.pictures, dense.between(-inf, until_s)])
                )
                dense = dense.between(until_s, inf)
            yield ready
    rest = Pictures.merge([dense, *(batch.pictures for batch in held)])
    for number, batch in enumerate(held):  # the first of them takes all that is left
        yield replace(batch, pictures=rest[:0] if number else rest)
