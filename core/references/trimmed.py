"""Building a programme's signatures in the same reading that finds its in and out points."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from math import inf

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.references.builder import ReferenceBuilder
from rerunwatch.core.references.programmes import TAIL_S
from rerunwatch.core.references.trimming import MAX_LEADER_S
from rerunwatch.core.spans import Span

_EARLY_S = 0.001  # a time that a user typed may be rounded to just after its picture
_STRIDE_S = 10.0  # between looks at where the programme starts


def early(keep: Span) -> Span:
    """In and out points, as the bounds of the pictures' times."""
    return keep[0] - _EARLY_S, keep[1] - _EARLY_S


class TrimmedBuilding:
    """Keeps a builder a minute behind the reading, by when it is known what is to be left out.

    `start_s` tells the in point as it seems so far. `out_s` is the out point, if that was given.
    """

    def __init__(
        self, new: Callable[[], ReferenceBuilder], start_s: Callable[[], float], out_s: float | None
    ) -> None:
        self._new, self._start_s = new, start_s
        self._builder, self._keep = new(), (0.0, inf if out_s is None else out_s)
        self._held: deque[Batch] = deque()
        self._passed_s = -inf  # the last picture that is no longer held

    def push(self, batch: Batch) -> None:
        self._held.append(replace(batch, sound=(), stills={}, reviewed=Pictures.blank(0)))
        if self._held[0].newest_s < batch.newest_s - TAIL_S - _STRIDE_S:
            if self._passed_s < MAX_LEADER_S:
                self._start_at(self._start_s())
            self._pass_on(batch.newest_s - TAIL_S)

    def finish(self, keep: Span) -> ReferenceBuilder | None:
        """With all of this stretch. None if it has come to light too late."""
        self._start_at(keep[0])
        is_in_time = keep[1] == self._keep[1] or early(keep)[1] > self._passed_s
        if keep[0] != self._keep[0] or not is_in_time:
            return None
        self._keep = keep
        self._pass_on(inf)
        return self._builder

    def _start_at(self, in_s: float) -> None:
        if in_s != self._keep[0] and in_s - _EARLY_S > self._passed_s:
            self._builder, self._keep = self._new(), (in_s, self._keep[1])

    def _pass_on(self, until_s: float) -> None:
        first_s, last_s = self._keep
        while self._held and self._held[0].newest_s < until_s:
            batch = self._held.popleft()
            self._passed_s = max([self._passed_s, *batch.pictures.times[-1:].tolist()])
            pieces = [
                replace(each, start_s=max(each.start_s, first_s), end_s=min(each.end_s, last_s))
                for each in batch.pieces
                if first_s < (each.start_s + each.end_s) / 2 < last_s
            ]
            pictures = batch.pictures.between(*early(self._keep))
            self._builder.push(replace(batch, pictures=pictures, pieces=pieces))
