"""Deciding between sightings that explain the same pictures."""

from collections.abc import Iterable

import numpy as np

from rerunwatch.core.matching.acceptance import MIN_PARTIAL_S
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.pictures.images import framed_luma
from rerunwatch.core.references import cards
from rerunwatch.core.references.signatures import LETTERING
from rerunwatch.core.spans import overlap_s, uncovered

OWN_S = 1.0  # what a sighting must explain alone to be an airing beside another
SAME_END_S = 0.75  # ends this near are the same: a feed's few pictures place them no better

# A picture is astray with so many times the usual residual and a margin for noise, if it also has
# less than this share of the other sighting's evidence, again with a margin.
ASTRAY_TIMES, ASTRAY_MARGIN = 4, 0.002
ASTRAY_SHARE, ASTRAY_EVIDENCE = 0.5, 0.05
ASTRAY_S = 0.5  # of such pictures, to tell an edit from damage
ASTRAY_STEP_S = 0.4  # the most that two of them speak for, so that two are never enough
BEST_PART = 4  # the best one in so many of its pictures shows how well it can fit

SAME_CARD_S = 1.0  # two references' cards this near in time show the same moment
CARD_REACH_S = 0.5, 0.3  # before and after a card, in which a feed has a picture of it
CLEARLY_CLOSER = 0.25  # on the scale of `cards.closer`, from 0 for a tie to 1


def shared_s(one: Sighting, other: Sighting) -> float:
    return overlap_s(one.stretch.span, other.stretch.span)


def unexplained_s(sighting: Sighting, others: Iterable[Sighting]) -> float:
    """How much of what a sighting shows none of the others reaches."""
    reached = [span for other in others for span in other.stretch.shown]
    parts = [part for span in sighting.stretch.shown for part in uncovered(span, reached)]
    return sum(end_s - start_s for start_s, end_s in parts)


def is_explained(sighting: Sighting, others: Iterable[Sighting]) -> bool:
    """Whether the others account for nearly all of it."""
    return unexplained_s(sighting, others) < min(OWN_S, sighting.stretch.shown_s / 2)


def same_stretch(one: Sighting, other: Sighting) -> bool:
    a, b = one.stretch, other.stretch
    return abs(a.start_s - b.start_s) < SAME_END_S and abs(a.end_s - b.end_s) < SAME_END_S


def encloses(longer: Sighting, sighting: Sighting) -> bool:
    """Whether a sighting lies inside that of a longer spot, of which it may be a straight lift."""
    return (
        not longer.is_programme
        and longer.signatures.duration_s >= sighting.signatures.duration_s + SAME_END_S
        and is_explained(sighting, [longer])
    )


def holds(longer: Sighting, sighting: Sighting) -> bool:
    """Whether the feed also showed what only the longer spot has, so that it is what aired.

    A moment of black or of a held picture beside a cut-down does not show that.
    """
    if not encloses(longer, sighting):
        return False
    own_s = unexplained_s(longer, [sighting])
    moving_s = longer.stretch.telling_s - sighting.stretch.telling_s
    telling = longer.complete or moving_s >= OWN_S / 2
    return own_s >= (SAME_END_S if telling else MIN_PARTIAL_S)


def is_other_slide(sighting: Sighting, others: Iterable[Sighting]) -> bool:
    """Whether it is a still with wrong lettering, which another reference's proves to be right."""
    if not (sighting.signatures.still and sighting.is_lettered_wrong):
        return False
    return any(
        each.is_lettered_right and not each.is_programme and shared_s(sighting, each) > OWN_S
        for each in others
    )


def is_outrun(sighting: Sighting, others: Iterable[Sighting]) -> bool:
    """Whether it broke off where another, such as a sibling, has gone on: its ends are moot."""
    own = sighting.stretch
    return (sighting.over and not sighting.complete) and any(
        other.matching
        and other.stretch.start_s < own.start_s + SAME_END_S / 2
        and other.stretch.end_s > own.end_s + SAME_END_S
        for other in others
    )


def strays(sighting: Sighting, other: Sighting) -> bool:
    """Whether for a while it fits far worse than the other does, and than it does elsewhere."""
    mine, theirs = sighting.comparison(), other.comparison()
    times, other_times = sighting.samples.times.round(4), other.samples.times.round(4)
    times, here, there = np.intersect1d(times, other_times, return_indices=True)
    within = mine.inside[here] & theirs.inside[there]
    if np.count_nonzero(within) < BEST_PART:
        return False
    here, there = here[within], there[within]
    residuals = mine.residuals[here]
    best = np.sort(residuals)[(len(residuals) - 1) // BEST_PART]
    astray = residuals > ASTRAY_TIMES * np.maximum(theirs.residuals[there], best) + ASTRAY_MARGIN
    astray &= mine.evidence[here] < ASTRAY_SHARE * theirs.evidence[there] + ASTRAY_EVIDENCE
    steps = np.minimum(np.diff(times[within]), ASTRAY_STEP_S)
    return bool(steps @ (astray[1:] & astray[:-1]) > ASTRAY_S)


def _faults(sighting: Sighting, other: Sighting) -> tuple[int, bool]:
    """Its wrong lines of text and whether its sound is wrong, as far as both were checked."""
    kinds, both = [each.kind for each in sighting.differences], other.findings.checked
    wrong_sound = "sound" in both and ("sound" in kinds or "silent" in kinds)
    # In format 1, `checked` does not list an end card that was found right.
    compared = "lettering" in both or LETTERING not in sighting.signatures.extras
    return kinds.count("lettering") * compared, wrong_sound


def preference(one: Sighting, other: Sighting, recent: Recent) -> int:
    """For two that explain one stretch: 1 if the first is right, -1 the second, 0 if unknown."""
    if (faults := _faults(one, other)) != (others := _faults(other, one)):
        return 1 if faults < others else -1
    if verdict := strays(other, one) - strays(one, other):
        return verdict
    # What one takes for a station's graphic may be the other's own.
    if verdict := bool(other.covered.spells) - bool(one.covered.spells):
        return verdict
    if one.view.covers or all(LETTERING in each.signatures.extras for each in (one, other)):
        return 0
    end_s = one.stretch.end_s
    card_times = [each.line.to_feed(each.signatures.card_s) for each in (one, other)]
    if one.reference is other.reference or not abs(card_times[0] - card_times[1]) < SAME_CARD_S:
        return 0
    before_s, after_s = CARD_REACH_S
    pictures = recent.since(card_times[0] - before_s, min(card_times[0] + after_s, end_s))
    if not len(pictures) or max(card_times) > end_s:
        return 0
    nearest = pictures.nearest(card_times[0])
    known = one.signatures.card(), other.signatures.card()
    # The feed may well be nearer to a replaced version than to a poorer copy of the same spot.
    if (one.reference.replaced or other.reference.replaced) and not cards.edited(*known):
        return 0
    closer = cards.closer(*known, framed_luma(nearest, one.view))
    return 0 if abs(closer) < CLEARLY_CLOSER else 1 if closer > 0 else -1
