"""From cues, as they are repeated, nested, changed and called off, to breaks."""

from dataclasses import dataclass
from math import inf

from rerunwatch.core.airing import MAX_BREAK_S, MAX_SPOT_S
from rerunwatch.core.sources.cues import MAX_CUES, Cue

OVERRUN_S = 30.0  # how long an `in` is awaited after the stated end; a live break may run over
SAME_S = 0.5  # a segment's start, a date and a timestamp agree this well on one splice


@dataclass(slots=True)
class _Stretch:
    cue: Cue
    start_s: float
    in_s: float | None = None
    abandoned_s: float = inf  # the next of its family began, so its `in` was lost

    @property
    def end_s(self) -> float:
        stated_s = self.start_s + (self.cue.duration_s or inf)
        end_s = min(stated_s, self.abandoned_s) if self.in_s is None else self.in_s
        return min(end_s, self.start_s + MAX_BREAK_S)

    @property
    def final_s(self) -> float:
        """After this, no `in` can move its end."""
        is_awaited = self.in_s is None and self.cue.duration_s and not self.cue.auto_return
        return min(self.end_s + OVERRUN_S * bool(is_awaited), self.abandoned_s)

    @property
    def is_closed(self) -> bool:
        is_stated = self.in_s is not None or self.cue.duration_s is not None
        return is_stated and self.end_s < self.start_s + MAX_BREAK_S


@dataclass(frozen=True, slots=True)
class CuedBreak:
    start_s: float
    end_s: float
    final_s: float
    is_closed: bool  # a cue gave its end, and not the limit
    splices: tuple[float, ...]  # inside it, where its spots have cues of their own


class CuedBreaks:
    """Stretches that overlap or follow each other at once are one break."""

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []
        self._done_s = -inf

    def push(self, cue: Cue) -> None:
        time_s = cue.time_s or 0
        if cue.action == "out":
            self._open(cue, time_s)
        elif cue.action == "in":
            self._close(cue, time_s)
        else:  # what has begun cannot be called off, but its end can
            for each in [each for each in self._stretches if each.cue.event == cue.event]:
                if each.start_s > time_s:
                    self._stretches.remove(each)
                elif each.in_s is not None and each.in_s > time_s:
                    each.in_s = None

    def first(self) -> CuedBreak | None:
        """The break that is under way or comes next."""
        if not self._stretches:
            return None
        ordered = sorted(self._stretches, key=lambda each: each.start_s)
        start_s, joined, last = ordered[0].start_s, ordered[:1], ordered[0]
        for each in ordered[1:]:
            is_lost = not last.is_closed and last.end_s - last.start_s > MAX_SPOT_S
            if each.start_s > last.end_s + (-SAME_S if is_lost else SAME_S):
                break
            joined.append(each)
            # One that has no end of its own ends with another that began with it.
            is_twin = each.start_s - last.start_s < SAME_S and each.is_closed != last.is_closed
            if each.is_closed if is_twin else each.end_s > last.end_s:
                last = each
        end_s = min(last.end_s, start_s + MAX_BREAK_S)
        edges = {edge for each in joined for edge in (each.start_s, each.end_s)}
        splices = sorted(edge for edge in edges if start_s + SAME_S < edge < end_s - SAME_S)
        is_closed = last.is_closed and end_s == last.end_s
        final_s = last.final_s if is_closed else end_s
        return CuedBreak(start_s, end_s, final_s, is_closed, tuple(splices))

    def forget(self, until_s: float) -> None:
        self._done_s = until_s - SAME_S
        self._stretches = [each for each in self._stretches if each.start_s >= self._done_s]

    def _open(self, cue: Cue, time_s: float) -> None:
        if time_s < self._done_s or len(self._stretches) >= MAX_CUES:
            return
        for each in [each for each in self._stretches if each.cue.family == cue.family]:
            is_open = each.in_s is None and time_s < each.end_s - SAME_S
            if each.cue.event == cue.event and cue.ongoing and is_open:
                return
            if each.cue.event == cue.event and abs(each.start_s - time_s) < SAME_S:
                each.cue = cue if cue.duration_s else each.cue
                return
            if each.cue.event == cue.event and cue.event and each.start_s > cue.sent_s:
                self._stretches.remove(each)  # it has been moved
            elif is_open and not each.cue.duration_s and time_s > each.start_s + SAME_S:
                each.abandoned_s = time_s
        self._stretches.append(_Stretch(cue, time_s))

    def _close(self, cue: Cue, time_s: float) -> None:
        """Many encoders give an `in` an event number of its own."""
        kin = [
            each
            for each in self._stretches
            if cue.family in ("", each.cue.family) and each.start_s < time_s - SAME_S
        ]
        own = [each for each in kin if cue.event and each.cue.event == cue.event]
        for each in own or kin:
            # A stretch that the next one has followed is not lengthened by that one's end.
            is_passed = any(other.start_s > each.end_s - SAME_S for other in kin)
            if time_s < each.final_s + SAME_S and not is_passed:
                each.in_s = time_s
