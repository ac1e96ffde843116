"""Recognising one showing in two reports, so that no airing is stored twice."""

import math
from collections.abc import Iterable, Sequence
from datetime import timedelta

from msgspec.structs import replace

from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.times import utc

_MAX_SLIP_S = 15.0  # how far two connections' clocks can differ
_TYPED_SLIP_S = 5.0  # how far out a recording's start time may be, even for the shortest reference
_SAME_LENGTH_S = 1.5


def slip(earlier: AiringRecord, later: AiringRecord) -> float:
    """The seconds between the moments at which the two say that the reference began."""
    if earlier.start is None or later.start is None:
        return math.inf
    # Siblings are alike up to the point where a fault cut the first report off.
    siblings = earlier.interrupted and later.reference in earlier.alternatives
    if earlier.reference != later.reference and not siblings:
        return math.inf
    apart_s = (later.start - earlier.start).total_seconds()
    return abs(apart_s - (later.reference_start_s - earlier.reference_start_s) / later.speed)


def same_showing(
    airing: AiringRecord, earlier: Iterable[AiringRecord], reference_s: float
) -> AiringRecord | None:
    """The report from an earlier connection that this one repeats or continues."""
    nearest = min(earlier, key=lambda other: slip(other, airing), default=None)
    if nearest and slip(nearest, airing) < min(reference_s / 2, _MAX_SLIP_S):
        return nearest
    return None


def join(first: AiringRecord, second: AiringRecord, reference_s: float) -> AiringRecord:
    """Two closed reports of one showing as one, under the first's id."""
    if first.complete:
        return first
    if second.complete or second.reference_start_s <= first.reference_start_s:
        return replace(second, id=first.id) if second.coverage > first.coverage else first
    assert first.start and second.end_s is not None
    seen_twice_s = max(0, (first.reference_end_s or 0) - second.reference_start_s)
    gained = second.coverage - seen_twice_s / reference_s
    if gained <= 0:
        return first
    # The reference measures the gap: two connections' clocks can differ by a segment of HLS.
    start_s = second.start_s - (second.reference_start_s - first.reference_start_s) / second.speed
    return replace(
        second,
        id=first.id,
        start=first.start,
        end=utc(first.start.timestamp() + second.end_s - start_s),
        start_s=round(start_s, 3),
        detected_s=round(start_s + first.detected_s - first.start_s, 3),
        reference_start_s=first.reference_start_s,
        coverage=round(min(1.0, first.coverage + gained), 4),
        interrupted=True,
        evidence=first.evidence,
    )


def span_of(airing: AiringRecord) -> tuple[float, float]:
    """In seconds since 1970, or in the feed's own if it has no date."""
    if airing.start and airing.end:
        return airing.start.timestamp(), airing.end.timestamp()
    return airing.start_s, airing.end_s or airing.start_s


def same_pictures(one: AiringRecord, other: AiringRecord) -> bool:
    """Whether two airings of one feed lie mostly on each other."""
    (a, b), (c, d) = span_of(one), span_of(other)
    return min(b, d) - max(a, c) > min(b - a, d - c) / 2


def supersedes(found: AiringRecord, stored: AiringRecord) -> bool:
    """Whether an airing found in the history should take the place of one of the same pictures.

    It has been judged against the whole library, which was smaller when the other was found.
    """
    if not stored.found_later:
        return False  # an alert went out for it
    (start, end), (old_start, old_end) = span_of(found), span_of(stored)
    gained_s = (end - start) - (old_end - old_start)
    if stored.complete:
        told_apart = stored.reference not in (found.reference, *found.alternatives)
        return found.complete and told_apart and gained_s > -_SAME_LENGTH_S
    return gained_s > (-_SAME_LENGTH_S if found.complete else _SAME_LENGTH_S)


def news_in_recording(
    scanned: Sequence[AiringRecord], stored: Sequence[AiringRecord]
) -> list[AiringRecord]:
    """The scanned airings that the log lacks, and, under its ids, those it holds less of."""
    pairs = []
    by_reference: dict[str, list[AiringRecord]] = {}
    for old in stored:
        for reference in (old.reference, *old.alternatives):
            by_reference.setdefault(reference, []).append(old)
    for new in scanned:
        length = new.end - new.start if new.start and new.end else timedelta()
        reach_s = max(_TYPED_SLIP_S, length.total_seconds() / 2)
        slips = ((slip(old, new), new, old) for old in by_reference.get(new.reference, ()))
        pairs += [pair for pair in slips if pair[0] < reach_s]
    # Nearest first and one to one, as a spot may air twice in a row.
    twins: dict[str, AiringRecord] = {}
    taken = set()
    for _, new, old in sorted(pairs, key=lambda pair: pair[0]):
        if new.id not in twins and old.id not in taken:
            twins[new.id] = old
            taken.add(old.id)
    news = []
    for new in scanned:
        twin = twins.get(new.id)
        if twin is None:
            news.append(new)
        elif not twin.complete and (new.complete or new.coverage > twin.coverage):
            news.append(replace(new, id=twin.id))
    return news
