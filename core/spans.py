"""Arithmetic on stretches of time."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

Span = tuple[float, float]


def overlap_s(one: Span, other: Span) -> float:
    return max(min(one[1], other[1]) - max(one[0], other[0]), 0.0)


def uncovered(span: Span, others: Iterable[Span]) -> list[Span]:
    """The parts of a span that none of the others reaches, in order."""
    (reached_s, end_s), parts = span, []
    for first_s, last_s in [*sorted(others), (end_s, end_s)]:
        if min(first_s, end_s) > reached_s:
            parts.append((reached_s, min(first_s, end_s)))
        reached_s = max(reached_s, last_s)
    return parts


class Spans:
    """Spans that are at most `bridge_s` apart become one."""

    def __init__(self, spans: Iterable[Span] = (), bridge_s: float = 0) -> None:
        self._spans: list[Span] = []
        for start, end in sorted(span for span in spans if span[0] < span[1]):
            if self._spans and start <= self._spans[-1][1] + bridge_s:
                start, earlier_end = self._spans.pop()
                end = max(end, earlier_end)
            self._spans.append((start, end))
        self._totals = list(accumulate(end - start for start, end in self._spans))

    def __iter__(self) -> Iterator[Span]:
        return iter(self._spans)

    def __or__(self, other: "Spans") -> "Spans":
        return Spans([*self, *other])

    def __sub__(self, other: "Spans") -> "Spans":
        return (self._outside() | other)._outside()

    def seconds(self, start: float, end: float) -> float:
        return self._before(end) - self._before(start)

    def within(self, start: float, end: float) -> list[Span]:
        first = bisect_right(self._spans, start, key=lambda span: span[1])
        last = bisect_left(self._spans, end, key=lambda span: span[0])
        return [(max(a, start), min(b, end)) for a, b in self._spans[first:last]]

    def _before(self, moment: float) -> float:
        last = bisect_right(self._spans, (moment, math.inf)) - 1
        return self._totals[last] - max(0, self._spans[last][1] - moment) if last >= 0 else 0

    def _outside(self) -> "Spans":
        edges = [-math.inf, *(edge for span in self for edge in span), math.inf]
        return Spans(zip(edges[::2], edges[1::2], strict=True))
