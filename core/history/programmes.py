"""A programme that is rerun with other breaks repeats in pieces. Here they become one item."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from statistics import fmean
from typing import NamedTuple

from rerunwatch.core.history.repeats import (
    MAX_SPOT_S,
    TOUCHING_S,
    Repeat,
    Showing,
    most_aired_first,
    shown_s,
)
from rerunwatch.core.spans import overlap_s

MIN_PIECE_S = 35.0  # longer than the usual spots, whose order two breaks may well share
MAX_BREAK_S = 600.0
MIN_BREAK_S = 5.0  # less between two pieces is a glitch in one showing
WHOLE_SHARE = 0.94  # of the longest showing, since another may be played 4% faster


class _Shown(NamedTuple):
    showing: Showing
    number: int  # of its repeat


def _gap_s(one: Showing, other: Showing) -> float:
    return other.start_s - one.end_s if one.feed == other.feed else inf


def _pieces(repeats: Sequence[Repeat], timeline: list[_Shown]) -> set[int]:
    """Those that are long, or always air beside a long one, as where a break has been moved."""
    long = {number for number, repeat in enumerate(repeats) if repeat.length_s >= MIN_PIECE_S}
    beside: dict[int, set[Showing]] = defaultdict(set)
    for one, other in pairwise(timeline):
        if _gap_s(one.showing, other.showing) < MIN_BREAK_S:
            for own, neighbour in ((one, other), (other, one)):
                if neighbour.number in long:
                    beside[own.number].add(own.showing)
    return long | {n for n, own in beside.items() if len(own) == len(repeats[n].showings)}


def _orders(repeats: Sequence[Repeat], timeline: list[_Shown]) -> list[list[int]]:
    """The pieces that follow each other whenever they air, with at most a break between."""
    gaps: dict[tuple[int, int], list[float]] = defaultdict(list)
    for at, (showing, number) in enumerate(timeline):
        following: dict[int, float] = {}
        for later, other in map(timeline.__getitem__, range(at + 1, len(timeline))):
            if (gap_s := _gap_s(showing, later)) > MAX_BREAK_S or other == number:
                break
            following.setdefault(other, gap_s)
        for other, gap_s in following.items():
            gaps[number, other].append(gap_s)

    def is_enough(number: int, together: int) -> bool:
        """What is too long for a spot may also have aired alone, as when a feed came up late."""
        count = len(repeats[number].showings)
        return together > (count / 2 if repeats[number].length_s > MAX_SPOT_S else count - 1)

    order_of = {number: [number] for _, number in timeline}
    for (one, other), own in sorted(gaps.items(), key=lambda pair: fmean(pair[1])):
        head, tail = order_of[one], order_of[other]
        is_free = head is not tail and (head[-1], tail[0]) == (one, other)
        if is_free and is_enough(one, len(own)) and is_enough(other, len(own)):
            head += tail
            order_of.update(dict.fromkeys(tail, head))
    return [order for number, order in order_of.items() if order[0] == number]


def _runs(repeats: Sequence[Repeat], order: list[int]) -> Iterator[list[_Shown]]:
    """The pieces of each showing. A break that most showings lack leaves one piece in two."""
    run: list[_Shown] = []
    for shown in sorted(_Shown(each, n) for n in order for each in repeats[n].showings):
        same_s = sum(each.length_s for each, n in (*run, shown) if n == shown.number)
        if run and (
            _gap_s(run[-1].showing, shown.showing) > MAX_BREAK_S
            or order.index(shown.number) < order.index(run[-1].number)
            or same_s * WHOLE_SHARE > repeats[shown.number].length_s + TOUCHING_S
        ):
            yield run
            run = []
        run.append(shown)
    yield run


def _as_one(repeats: Sequence[Repeat], order: list[int], timeline: list[_Shown]) -> Repeat:
    """What lies between two pieces every time, such as a scene that a trailer uses, is no break."""

    def between(one: _Shown, other: _Shown) -> list[_Shown]:
        return timeline[bisect_left(timeline, one) + 1 : bisect_left(timeline, other)]

    runs = sorted(_runs(repeats, order), key=lambda run: run[0].showing.start_s)
    fillers: dict[tuple[int, int], list[set[int]]] = defaultdict(list)
    for one, other in (pair for run in runs for pair in pairwise(run)):
        fillers[one.number, other.number].append({each.number for each in between(one, other)})
    parts = {}
    for run in runs:
        own = [run[0].showing]
        for one, other in pairwise(run):
            seen, gap = fillers[one.number, other.number], (own[-1].end_s, other.showing.start_s)
            always = set.intersection(*seen) if len(seen) > 1 else set()
            kept_s = sum(overlap_s(s[1:], gap) for s, n in between(one, other) if n in always)
            if gap[1] - gap[0] - kept_s < MIN_BREAK_S:
                own[-1] = own[-1]._replace(end_s=other.showing.end_s)
            else:
                own.append(other.showing)
        parts[own[0]._replace(end_s=own[-1].end_s)] = own
    least_s = WHOLE_SHARE * max(shown_s(showing, parts) for showing in parts)
    whole = [showing for showing in parts if shown_s(showing, parts) >= least_s]
    broken = {showing: own for showing, own in parts.items() if len(own) > 1}
    return Repeat(list(parts), whole, repeats[order[0]].link, broken)


def join_programmes(repeats: Sequence[Repeat]) -> list[Repeat]:
    """The same things, with the pieces of each programme as one. The most often aired first."""
    timeline = sorted(_Shown(s, n) for n, repeat in enumerate(repeats) for s in repeat.showings)
    pieces, found = _pieces(repeats, timeline), dict(enumerate(repeats))
    for order in _orders(repeats, [each for each in timeline if each.number in pieces]):
        if sum(repeats[number].length_s for number in order) > MAX_SPOT_S:
            for number in order:
                del found[number]
            found[order[0]] = _as_one(repeats, order, timeline)
    return most_aired_first(found.values())
