"""One feed's batches and airings in, breaks out: a `start`, and then an `end`."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from rerunwatch.core.airing import (
    MAX_BREAK_S,
    MAX_SPOT_S,
    MIN_SPOT_S,
    Airing,
    Break,
    BreakEvent,
    Event,
)
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.breaks.clues import CUT_SLACK_S, Clues
from rerunwatch.core.breaks.cued import CuedBreak, CuedBreaks
from rerunwatch.core.breaks.layout import (
    LONG_S,
    MAX_BRIDGE_S,
    MAX_LOGOLESS_S,
    MIN_UNMARKED_S,
    Anchor,
    BreakLayout,
    is_usual,
)
from rerunwatch.core.history.reruns import RerunEvent
from rerunwatch.core.spans import Span

MIN_BREAK_S = 14.0  # without a cue: a spot of 5 s and one of 10, a little sped up
FINDING_S = 6.0  # a known spot is found sooner than this after its start
NEAR_CUE_S = 3.0  # a known spot that starts this near to a cue is the one that it meant
CUE_REACH_S = 1.0  # how far from a cue an unknown spot's first picture is sought
EDGE_S = 0.5  # what lies this near to an end of what was seen may reach beyond it


class _Reading(NamedTuple):
    found: Break | None  # None if it is too little to be a break
    until_s: float | None  # up to where it accounts for the feed, once it can grow no more


class BreakFinder:
    """A cue gives a break. Without one, it takes two spots in a row, of which one is known."""

    def __init__(self) -> None:
        self.under_way: Break | None = None
        self._cued, self._clues = CuedBreaks(), Clues()
        self._ended: list[Anchor] = []
        self._on_air: list[Anchor] = []
        self._last: Airing | None = None
        self._first_s = self._floor_s = -inf  # of the feed, and of what is not yet accounted for

    @property
    def wanted(self) -> list[Span]:
        """The stretches to look at closely before the next batch."""
        return self._clues.wanted

    @property
    def since_s(self) -> float | None:
        """The start of what is a break, or may yet turn out to be one."""
        if self.under_way:
            return self.under_way.start_s
        return min((each.start_s for each in self._ended + self._on_air), default=None)

    def push(
        self,
        batch: Batch,
        airings: Sequence[Event],
        on_air: Sequence[Airing],
        reruns: Sequence[RerunEvent] = (),
    ) -> list[BreakEvent]:
        self._clues.push(batch)
        if self._first_s == -inf and len(times := batch.times):
            self._first_s = self._floor_s = float(times[0])
        for cue in batch.cues:
            self._cued.push(cue)
        self._note(airings, on_air, reruns)
        return self._report(last=False) if self._first_s > -inf else []

    def flush(self, airings: Sequence[Event], reruns: Sequence[RerunEvent]) -> list[BreakEvent]:
        """Close what is open, given the last events: no more batches will come."""
        self._note(airings, (), reruns)
        return self._report(last=True) if self._first_s > -inf else []

    def _note(
        self, airings: Sequence[Event], on_air: Sequence[Airing], reruns: Sequence[RerunEvent]
    ) -> None:
        self._on_air = [anchor for each in on_air if (anchor := _anchor(each, is_over=False))]
        for airing in (event.airing for event in airings if event.type == "end"):
            if anchor := _anchor(airing, is_over=True):
                if self._ended and self._last and _goes_on(self._last, airing):
                    anchor = self._ended.pop()._replace(end_s=anchor.end_s)
                self._ended.append(anchor)
                self._last = airing
        for rerun in (event.rerun for event in reruns if event.type == "end"):
            length_s = (rerun.end_s or 0) - rerun.start_s
            if all(rerun.on_cuts) and MIN_UNMARKED_S < length_s < LONG_S[-1] + 1:
                span = rerun.start_s, rerun.start_s + length_s
                if is_usual(length_s):
                    self._ended.insert(0, Anchor(*span, sum(span) / 2, is_known=False))

    def _anchors(self) -> list[Anchor]:
        """In order, and one for each place."""
        anchors: list[Anchor] = []
        for anchor in sorted(self._ended + self._on_air):
            if anchor.middle_s > (anchors[-1].end_s if anchors else self._floor_s):
                anchors.append(anchor)
        return anchors

    def _report(self, last: bool) -> list[BreakEvent]:
        events = []
        while True:
            found, until_s = self._read(last)
            if found and not self.under_way:
                events.append(BreakEvent("start", found))
            self.under_way = found or self.under_way
            if until_s is None or (self._clues.is_waiting and not last):
                return events
            if ended := self.under_way:
                events.append(BreakEvent("end", ended))
                self._clues.samples.forget_scenes((ended.start_s, ended.end_s))
            self.under_way, self._floor_s = None, until_s
            self._ended = [each for each in self._ended if each.middle_s > until_s]
            self._cued.forget(until_s if found and found.cued else -inf)
            self._clues.forget(until_s)

    def _read(self, last: bool) -> _Reading:
        """The earliest break that is not closed."""
        anchors, cued = self._anchors(), self._cued.first()
        ceiling_s = cued.start_s if cued else inf
        if before := [anchor for anchor in anchors if anchor.middle_s < ceiling_s]:
            return self._without_cue(before, ceiling_s, last)
        if cued and cued.start_s <= self._clues.now_s:
            return self._with_cue(cued, anchors, last)
        return _Reading(None, self.under_way.end_s if self.under_way else None)

    def _with_cue(self, cued: CuedBreak, anchors: list[Anchor], last: bool) -> _Reading:
        clues, now_s = self._clues, self._clues.now_s
        start_s = max(cued.start_s, self._first_s)
        is_seen = start_s < cued.start_s + EDGE_S
        end_s = min(cued.end_s, now_s)
        if cued.end_s < max(start_s, self._floor_s) + EDGE_S:  # it was over when the feed began
            self._cued.forget(max(cued.end_s, cued.start_s + 2 * EDGE_S))
            return self._read(last)
        inside = [anchor for anchor in anchors if anchor.middle_s < cued.end_s]
        offset_s = self._cue_offset_s(start_s, inside) if is_seen else None
        first_s = start_s + (offset_s or 0)
        if inside or now_s > start_s + FINDING_S:
            clues.learn_marks(inside[0].start_s if inside else first_s)
        span = first_s - clues.black_s, end_s
        spots, counted = BreakLayout(clues, inside).spots(span, inside, cued.splices)
        is_whole = is_seen and cued.is_closed and now_s > cued.end_s - EDGE_S
        found = Break(start_s, end_s, spots, counted * is_seen, True, offset_s, not is_whole)
        is_filled = inside and inside[-1].end_s > cued.end_s - MIN_SPOT_S
        due_s = max(cued.final_s, cued.end_s + (0 if is_filled else MIN_SPOT_S))
        is_over = last or (now_s >= due_s and all(anchor.is_over for anchor in inside))
        return _Reading(found, cued.end_s if is_over else None)

    def _cue_offset_s(self, cue_s: float, inside: list[Anchor]) -> float | None:
        if inside and inside[0].has_head and inside[0].start_s < cue_s + NEAR_CUE_S:
            return inside[0].start_s - cue_s
        if not (inside or self._clues.now_s > cue_s + FINDING_S):
            return None
        if not (join := self._clues.join_at(cue_s, CUE_REACH_S)):
            return None
        if join.black and join.is_brief:
            return join.black[1] - cue_s
        cuts = [cut for cut in join.cuts if abs(cut - cue_s) < CUT_SLACK_S] or join.cuts
        return cuts[0] - cue_s if len(cuts) == 1 else None

    def _without_cue(self, anchors: list[Anchor], ceiling_s: float, last: bool) -> _Reading:
        clues, now_s, first = self._clues, self._clues.now_s, anchors[0]
        layout, run = BreakLayout(clues, anchors), [first]
        clues.learn_marks(first.start_s)
        if first.is_over or first.end_s - first.start_s > MIN_SPOT_S:
            clues.learn_logo((first.start_s, first.end_s))
        start_s = layout.reach(first.start_s, min(self._floor_s, first.start_s - EDGE_S))
        for anchor in [*anchors[1:], None]:
            end_s, limit_s = run[-1].end_s, anchor.start_s if anchor else min(ceiling_s, now_s)
            if run[-1].is_over and limit_s - end_s > MIN_SPOT_S:
                end_s = layout.reach(end_s, limit_s)
            is_too_long = end_s - start_s > MAX_BREAK_S
            if not anchor or is_too_long or not layout.bridges(end_s, anchor.start_s):
                break
            run.append(anchor)
        span = max(start_s - clues.black_s, self._floor_s), min(end_s + clues.black_s, ceiling_s)
        spots, counted = layout.spots(span, run)
        is_over = run[-1].is_over and (
            last or bool(anchor) or now_s > min(ceiling_s, end_s + self._patience_s(end_s))
        )
        # A spot that has only just been found may yet be withdrawn.
        doubtful = sum(not each.is_over and each.end_s - each.start_s < MIN_SPOT_S for each in run)
        is_founded = len(run) > 1 or first.is_known
        found = None
        if is_founded and len(spots) - doubtful > 1 and end_s - start_s >= MIN_BREAK_S:
            is_at_start = start_s < self._first_s + EDGE_S
            interrupted = is_at_start or not is_over or (last and now_s < end_s + MIN_SPOT_S)
            counted *= first.has_head or not is_at_start
            found = Break(*span, spots, counted, interrupted=interrupted)
        return _Reading(found, max(span[1], run[-1].middle_s) if is_over else None)

    def _patience_s(self, end_s: float) -> float:
        """How long after a spot another may still be found in the same break."""
        if not self._clues.logo:
            return MAX_BRIDGE_S + FINDING_S
        return FINDING_S if self._clues.shows_logo(end_s, self._clues.now_s) else MAX_LOGOLESS_S


def _anchor(airing: Airing, is_over: bool) -> Anchor | None:
    """None for a programme."""
    shown_s = (airing.reference_end_s or 0) - airing.reference_start_s
    whole_s, end_s = shown_s / max(airing.coverage, 1e-3), airing.end_s or airing.start_s
    if (whole_s > MAX_SPOT_S and not airing.missing) or shown_s > MAX_SPOT_S:
        return None
    length_s = end_s - airing.start_s if is_over else whole_s - airing.reference_start_s
    middle_s, has_head = airing.start_s + length_s / 2, airing.reference_start_s < EDGE_S
    return Anchor(airing.start_s, end_s, middle_s, airing.speed or 1, is_over, has_head)


def _goes_on(earlier: Airing, later: Airing) -> bool:
    """Whether they are two parts of one showing, with a fault between them."""
    ahead_s = later.reference_start_s - (earlier.reference_end_s or 0)
    slip_s = later.start_s - (earlier.end_s or 0) - ahead_s
    return earlier.reference == later.reference and ahead_s > -1 and abs(slip_s) < MIN_SPOT_S
