"""Deciding between sightings that explain the same pictures."""

from collections.abc import Iterable

import numpy as np

from rerunwatch.core.analysis.images import framed_luma
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.matching.viewfinder import is_standard
from rerunwatch.core.references import cards
from rerunwatch.core.spans import overlap_s, uncovered

SAME_END_S = 0.75
CLEARLY_CLOSER = 0.25


def shared_s(one: Sighting, other: Sighting) -> float:
    return overlap_s(one.stretch.span, other.stretch.span)


def unexplained_s(sighting: Sighting, others: Iterable[Sighting]) -> float:
    """How much of a sighting's stretch none of the others reaches."""
    parts = uncovered(sighting.stretch.span, (other.stretch.span for other in others))
    return sum(end_s - start_s for start_s, end_s in parts)


def same_stretch(one: Sighting, other: Sighting) -> bool:
    a, b = one.stretch, other.stretch
    return abs(a.start_s - b.start_s) < SAME_END_S and abs(a.end_s - b.end_s) < SAME_END_S


def check_card(sighting: Sighting, recent: Recent) -> None:
    """Take the end card off a sighting if the feed showed other lettering on it."""
    signatures, stretch = sighting.signatures, sighting.stretch
    exact = is_standard(sighting.view) and stretch.residual < 0.04
    if not exact or not (bold := signatures.lettering()).any():
        return
    time = sighting.line.to_feed(signatures.card_s)
    pictures = recent.since(time - cards.BEFORE_S, min(time + cards.AFTER_S, stretch.end_s))
    if len(pictures) < 2 or time > stretch.end_s:
        return
    chosen = dict.fromkeys([len(pictures) - 1, len(pictures) // 2, 0])
    seen = [framed_luma(pictures[index : index + 1], sighting.view) for index in chosen]
    if cards.lettering_differs(signatures.card(), bold, seen):
        card = round(signatures.card_s / signatures.step_s)
        first = max(card - round(60 / signatures.step_s), 0)
        known = signatures.descriptors(first, min(card + 1, signatures.count))
        moving = (known @ known[-1] < 0.98).nonzero()[0]
        since_s = (first + (moving[-1] + 1 if len(moving) else 0)) * signatures.step_s
        sighting.cut_off(min(float(since_s), signatures.card_s - 0.5))


def preference(one: Sighting, other: Sighting, recent: Recent) -> int:
    """For two that explain one stretch: 1 if the first is right, -1 the second, 0 if unknown."""
    (times, mine), (other_times, theirs) = one.residuals(), other.residuals()
    _, here, there = np.intersect1d(times.round(4), other_times.round(4), return_indices=True)
    start_s, end_s = one.stretch.start_s, one.stretch.end_s
    within = (times[here] >= start_s) & (times[here] < end_s)
    mine, theirs = mine[here][within], theirs[there][within]
    lead = np.count_nonzero(theirs > 3 * mine + 0.02) - np.count_nonzero(mine > 3 * theirs + 0.02)
    if abs(lead) >= 3:
        return 1 if lead > 0 else -1
    card_times = [each.line.to_feed(each.signatures.card_s) for each in (one, other)]
    if one.reference is other.reference or not abs(card_times[0] - card_times[1]) < 1:
        return 0
    pictures = recent.since(card_times[0] - 0.5, min(card_times[0] + 0.3, end_s))
    if not len(pictures) or max(card_times) > end_s:
        return 0
    nearest = pictures.nearest(card_times[0])
    verdict = cards.closer(
        one.signatures.card(), other.signatures.card(), framed_luma(nearest, one.view)
    )
    return 0 if abs(verdict) < CLEARLY_CLOSER else 1 if verdict > 0 else -1
