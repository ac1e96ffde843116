"""When a match is the very same pictures, and not the same scene at another moment."""

from rerunwatch.core.alignment.following import SPEEDS, Alignment
from rerunwatch.core.matching.sighting import Sighting

# Seconds and evidence that raise `start`. Midway through a reference, chance is wider.
FROM_HEAD, MIDWAY = (1.0, 1.0), (2.5, 2.0)
MIN_RATE = 0.25  # evidence for each second that could give any
FRAGMENT_S, FRAGMENT_RATE = 4.5, 0.9  # a shorter part of a reference needs this higher rate
BRIEF_RATE = 0.5  # evidence a second that will do where an airing is too short to gather more
USUAL_SPEED = 0.012  # a share: how near a fit comes to one of the usual speeds
ODD_SPEED_TIMES = 3  # as much evidence, since a free choice of speed makes a chance fit likelier
REFUTING_RATE, REFUTING_MARGIN = -0.15, -0.1  # evidence a telling second, and in all
# The least of a reference that is an airing, and not a quotation: seconds, or a short one's share.
MIN_PARTIAL_S, MIN_PARTIAL_SHARE = 3.0, 0.6

STILL_RESIDUAL = 0.08  # with no movement to prove it, a picture must look this much alike
MOVING_SHARE = 0.6  # of its length; a match that moves for longer must be proven by that
STILL_RATE, STILL_NOISE = 0.1, 0.03  # evidence due for each telling second, and excused for any
COVERED_EVIDENCE = 0.3  # due under graphics, which may hide all that tells two stills apart
ENTRY_S = 0.5  # the longest that a still may have been on before its match starts
MIN_HELD_S, MAX_HELD_S = 1.0, 5.0  # limits on holding it past its end, for half its length


def is_proven(alignment: Alignment, evidence: float, rate: float = MIN_RATE) -> bool:
    stretch = alignment.stretch
    usual = any(abs(alignment.line.speed - speed) < USUAL_SPEED for speed in SPEEDS)
    needed = max(evidence, rate * stretch.telling_s)
    return stretch.evidence >= needed * (1 if usual else ODD_SPEED_TIMES)


def fragment_rate(alignment: Alignment) -> float:
    """Scenes that nearly repeat, such as laps of a track, do so only briefly."""
    return FRAGMENT_RATE if alignment.stretch.shown_s < FRAGMENT_S else MIN_RATE


def is_refuted(alignment: Alignment) -> bool:
    """The pictures look alike, but move otherwise."""
    stretch = alignment.stretch
    return stretch.evidence < REFUTING_RATE * stretch.telling_s + REFUTING_MARGIN


def is_under_way(sighting: Sighting) -> bool:
    """Enough to raise `start`."""
    length_s, evidence = FROM_HEAD if sighting.from_head else MIDWAY
    if sighting.stretch.shown_s < length_s:
        return False
    if sighting.signatures.still:
        return may_be_still(sighting)
    return is_proven(
        sighting, evidence, MIN_RATE if sighting.from_head else fragment_rate(sighting)
    )


def held_s(sighting: Sighting) -> float:
    """How long a playout may hold a still's last picture before that is a frozen feed."""
    return min(max(sighting.signatures.duration_s / 2, MIN_HELD_S), MAX_HELD_S)


def may_be_still(sighting: Sighting) -> bool:
    """Where little moves, the proof is that the pictures come and go when they should."""
    stretch = sighting.stretch
    if not (sighting.complete or sighting.signatures.still) or stretch.residual > STILL_RESIDUAL:
        return False
    if sighting.has_lone_pictures:  # key frames do not tell when a picture came or went
        return False
    if sighting.view.covers and stretch.evidence < COVERED_EVIDENCE:
        return False
    moves = stretch.telling_s > MOVING_SHARE * stretch.length_s
    if moves or stretch.evidence < STILL_RATE * stretch.telling_s - STILL_NOISE * stretch.length_s:
        return False
    entered_s = sighting.leaves_at(backward=True)
    return entered_s is not None and entered_s < ENTRY_S


def is_airing(sighting: Sighting) -> bool:
    """The verdict on a sighting that is over."""
    stretch = sighting.stretch
    shortest_s = min(MIN_PARTIAL_S, MIN_PARTIAL_SHARE * sighting.signatures.duration_s)
    if sighting.is_held_over or (stretch.shown_s < shortest_s and not sighting.complete):
        return False
    _, evidence = FROM_HEAD if sighting.from_head else MIDWAY
    rate = MIN_RATE if sighting.complete else fragment_rate(sighting)
    if not sighting.signatures.still and is_proven(
        sighting, min(evidence, BRIEF_RATE * stretch.shown_s), rate
    ):
        return True
    if not may_be_still(sighting):
        return False
    left_s = sighting.leaves_at(backward=False)
    return left_s is not None and left_s <= held_s(sighting)
