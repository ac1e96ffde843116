"""Arithmetic on stretches of time."""

from collections.abc import Iterable

from rerunwatch.core.pictures.planes import Span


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
