"""Where a break's unknown spots lie, around and between the spots that are known."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from rerunwatch.core.airing import MIN_SPOT_S
from rerunwatch.core.breaks.clues import CUT_SLACK_S, Clues
from rerunwatch.core.spans import Span

UNIT_S = 5.0  # spots are sold in multiples of this
USUAL_S = (5, 10, 15, 20, 25, 30)  # a longer stretch between marks may as well be programme
LONG_S = (35, 40, 45, 60)  # inside a break
MIN_UNMARKED_S = 9.0  # a cut alone, or a still picture, is too little to show a shorter spot
MAX_BRIDGE_S = 37.0  # of unknown spots between two known ones, with only their length to go by
LENGTH_SLACK_S = 0.5
LOGO_LAG_S = 7.0  # a logo may go this early, or come back this late
MAX_LOGOLESS_S = 300.0  # longer than this, it is a programme without one
SPEED_ERROR = 0.005


class Anchor(NamedTuple):
    """A spot that has been recognised: a reference, or something that has aired before."""

    start_s: float
    end_s: float
    middle_s: float  # as it will be, if it is still on air
    speed: float = 1.0
    is_over: bool = True
    has_head: bool = True  # it was seen from its start
    is_known: bool = True


def is_usual(length_s: float, scale: float = 1.0, slack_s: float = LENGTH_SLACK_S) -> bool:
    unit_s = UNIT_S * scale
    return abs(length_s - max(round(length_s / unit_s), 1) * unit_s) < slack_s


class BreakLayout:
    """For one break. A station that speeds its known spots up does so with the others too."""

    def __init__(self, clues: Clues, anchors: Sequence[Anchor]) -> None:
        self._clues = clues
        speed = median([anchor.speed for anchor in anchors] or [1.0])
        self._scale = 1 / speed if abs(speed - 1) > SPEED_ERROR else 1.0

    def reach(self, edge_s: float, limit_s: float) -> float:
        """How far from a known spot's edge, towards a limit, there are sure to be spots."""
        way = 1 if limit_s > edge_s else -1
        while (next_s := self._next_marked(edge_s, limit_s, way)) is not None:
            edge_s = next_s
        if (logo := self._clues.logo) is None:
            return edge_s
        far_s = edge_s + way * min(abs(limit_s - edge_s), MAX_LOGOLESS_S)
        gone_s, shown_s = self._clues.samples.without(logo, edge_s, far_s)
        if shown_s is None or abs(gone_s - edge_s) < LOGO_LAG_S:
            return edge_s
        middle_s, unit_s = (gone_s + shown_s) / 2, UNIT_S * self._scale
        usual_s = edge_s + round((middle_s - edge_s) / unit_s) * unit_s
        is_between = abs(usual_s - middle_s) < abs(shown_s - gone_s) / 2 + LENGTH_SLACK_S
        return usual_s if is_between else middle_s

    def bridges(self, end_s: float, start_s: float) -> bool:
        """Whether what lies between two spots is more spots."""
        clues, gap_s = self._clues, start_s - end_s
        if gap_s < MIN_SPOT_S:
            return True
        if clues.logo:
            return gap_s < MAX_LOGOLESS_S and not clues.shows_logo(end_s, start_s)
        length_s, slack_s = gap_s - 2 * clues.black_s, LENGTH_SLACK_S + clues.black_s
        return gap_s < MAX_BRIDGE_S and is_usual(length_s, self._scale, slack_s)

    def spots(
        self, span: Span, anchors: Sequence[Anchor], splices: Sequence[float] = ()
    ) -> tuple[tuple[Span, ...], int]:
        """A break's spots, and how many of the first are sure to be one spot each."""
        spots, edge_s = list[Span](), span[0]
        for anchor in anchors:
            spots += self._unknown(edge_s, anchor.start_s, splices)
            spots.append((anchor.start_s, anchor.end_s))
            edge_s = max(edge_s, anchor.end_s)
        spots += self._unknown(edge_s, span[1], splices)
        known = {anchor.start_s for anchor in anchors}
        several = (
            number
            for number, (start_s, end_s) in enumerate(spots)
            if end_s - start_s > LONG_S[-1] + MIN_SPOT_S and start_s not in known
        )
        return tuple(spots), next(several, len(spots))

    def _next_marked(self, edge_s: float, limit_s: float, way: int) -> float | None:
        clues, is_card = self._clues, True
        for length_s in USUAL_S:
            far_s = edge_s + way * (clues.black_s + length_s * self._scale)
            if (far_s - limit_s) * way > 0 or clues.shows_logo(edge_s, far_s):
                break
            if (found_s := clues.mark_at(far_s, way)) is not None:
                return found_s
            is_card = is_card and not clues.black_s and clues.is_card(edge_s, far_s)
            if is_card and length_s > MIN_UNMARKED_S and (cut_s := self._cut(far_s, length_s)):
                return cut_s
        return None

    def _unknown(self, start_s: float, end_s: float, splices: Sequence[float]) -> list[Span]:
        spots, black_s = [], self._clues.black_s
        edges = [start_s, *(each for each in splices if start_s < each < end_s), end_s]
        for edge_s, last_s in pairwise(edges):
            while last_s - edge_s >= MIN_SPOT_S:
                next_s = self._next_inside(edge_s, last_s)
                spots.append((edge_s + black_s, next_s or last_s - black_s))
                edge_s = next_s or last_s
        return spots

    def _next_inside(self, edge_s: float, last_s: float) -> float | None:
        clues = self._clues
        for length_s in USUAL_S + LONG_S:
            far_s = edge_s + clues.black_s + length_s * self._scale
            if last_s - far_s < MIN_SPOT_S:
                break
            found_s = clues.mark_at(far_s, 1)
            has_room = min(length_s, last_s - far_s) > MIN_UNMARKED_S
            if has_room and not (clues.black_s or clues.silent):
                found_s = self._cut(far_s, length_s)
            if found_s is not None:
                return found_s
        return None

    def _cut(self, time_s: float, length_s: float) -> float | None:
        drift_s = 0 if self._scale == 1 else SPEED_ERROR * length_s
        return self._clues.cut_at(time_s, CUT_SLACK_S + drift_s)
