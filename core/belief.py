"""When an alignment is an airing, and not the same scene at another moment."""

from rerunwatch.core.alignment import Alignment

MIN_START_S, MIN_MIDWAY_START_S = 1.0, 2.5
START_EVIDENCE, MIDWAY_EVIDENCE = 1.3, 3.0
MIN_PARTIAL_S, MIN_PARTIAL_SHARE = 3.0, 0.6
MIN_EVIDENCE_RATE = 0.15
STILL_RESIDUAL = 0.08
MAX_HELD_S = 5.0


def is_under_way(alignment: Alignment) -> bool:
    """Enough to raise `start`. It takes more midway through a reference, where chance is wider."""
    stretch = alignment.stretch
    if alignment.signatures.still:
        return False
    if alignment.from_head:
        return stretch.length_s >= MIN_START_S and stretch.evidence >= START_EVIDENCE
    return stretch.length_s >= MIN_MIDWAY_START_S and stretch.evidence >= MIDWAY_EVIDENCE


def held_s(alignment: Alignment) -> float:
    """How long a playout may hold a still's last picture before that is a frozen feed."""
    return min(max(alignment.signatures.duration_s / 2, 1.0), MAX_HELD_S)


def may_be_still(alignment: Alignment) -> bool:
    """Where nothing moves, the proof is that the pictures come and go when they should."""
    entered_s = alignment.leaves_at(backward=True)
    return (
        (alignment.complete or alignment.signatures.still)
        and alignment.stretch.residual < STILL_RESIDUAL
        and alignment.stretch.evidence > -0.1 * alignment.stretch.length_s
        and entered_s is not None
        and entered_s < 0.5
    )


def is_airing(alignment: Alignment) -> bool:
    """The verdict on an alignment that is over."""
    stretch = alignment.stretch
    shortest_s = min(MIN_PARTIAL_S, MIN_PARTIAL_SHARE * alignment.signatures.duration_s)
    if stretch.length_s - stretch.missing_s < shortest_s and not alignment.complete:
        return False
    needed = START_EVIDENCE if alignment.complete else MIDWAY_EVIDENCE
    if stretch.evidence >= min(needed, stretch.length_s) and not alignment.signatures.still:
        return True
    left_s = alignment.leaves_at(backward=False)
    return may_be_still(alignment) and left_s is not None and left_s <= held_s(alignment)
