"""Whether two reports are of one airing."""

import math

from rerunwatch.core.airing import PROGRAMME_S
from rerunwatch.daemon.records import AiringRecord

MAX_SLIP_S = 15.0  # how far two connections' clocks can differ: a few segments of HLS
FOREIGN_SLIP_S = 5.0  # how far out a typed time, or another installation's clock, may be
_EXACT_S = 0.75  # two readings of one timeline agree this well
_STALL_S = 5.0  # a picture that freezes may hold up the rest of even the shortest reference
_OWN_S = 1.0  # pictures that last this long show which reference they are from
_SIBLING_SHARE = 0.9  # versions of one programme are at least this near in length


def span_of(airing: AiringRecord) -> tuple[float, float]:
    """In seconds since 1970, or in its timeline's own if it has no date."""
    if airing.start:
        return airing.start.timestamp(), (airing.end or airing.start).timestamp()
    return airing.start_s, airing.end_s or airing.start_s


def length_s(airing: AiringRecord) -> float:
    return (airing.end_s or airing.start_s) - airing.start_s


def duration_s(airing: AiringRecord) -> float:
    """Of its reference. Format 1 did not record that."""
    return airing.reference_duration_s or length_s(airing) / max(airing.coverage, 0.01)


def candidates(airing: AiringRecord) -> set[str]:
    return {airing.reference, *airing.alternatives}


def share_timeline(one: AiringRecord, other: AiringRecord) -> bool:
    return one.timeline is not None and one.timeline == other.timeline


def slip_s(one: AiringRecord, other: AiringRecord) -> float:
    """How much later `other` says that the reference began. Infinite for different references."""
    if candidates(one).isdisjoint(candidates(other)):
        return math.inf
    ahead_s = (other.reference_start_s - one.reference_start_s) / (other.speed or 1)
    return _apart_s(one, other) - ahead_s


def same_airing(
    one: AiringRecord, other: AiringRecord, slack_s: float = 0.0, shift_s: float = 0.0
) -> bool:
    """Whether two reports on one feed are of the same showing, or of the same pictures.

    The clock that dated `other` is `shift_s` ahead if that is known, and may be `slack_s` out.
    """
    return (
        one.id == other.id
        or same_showing(one, other, slack_s)
        or _same_pictures(one, other, shift_s)
        or place_in(one, other) is not None
        or place_in(other, one) is not None
    )


def same_showing(one: AiringRecord, other: AiringRecord, slack_s: float = 0.0) -> bool:
    """Whether both put the beginning of one reference at about the same moment."""
    slip, whole_s = abs(slip_s(one, other)), min(duration_s(one), duration_s(other))
    if slip < _EXACT_S:
        return True
    if abs(slip - whole_s) < _EXACT_S:  # it aired twice in a row
        return False
    reach_s = min(whole_s / 2, MAX_SLIP_S)
    if share_timeline(one, other):
        first, second = sorted((one, other), key=lambda each: each.start_s)
        goes_on = second.reference_start_s > (first.reference_end_s or math.inf) - _EXACT_S
        return goes_on and slip < max(reach_s, _STALL_S)
    return slip < max(reach_s, slack_s)


def place_in(part: AiringRecord, other: AiringRecord) -> tuple[float, float] | None:
    """Where in an interrupted airing's reference the other lies, if it is more of that airing.

    On its own, the rest of a spot passes for a cut-down or a sibling that has the same pictures.
    """
    if not part.interrupted or part.reference == other.reference:
        return None
    apart_s, speed = _apart_s(part, other), part.speed or 1
    first_s = part.reference_start_s + apart_s * speed
    last_s = first_s + length_s(other) * speed
    if not -_OWN_S < first_s < last_s < duration_s(part) + _OWN_S:
        return None
    shared_s = _shared_s(part, other, apart_s)
    own_s = length_s(part) - max(shared_s, 0)
    # It fits no better than this one's reference: it is shorter, or it was seen to break off.
    lesser = duration_s(other) + _OWN_S < duration_s(part) or not (other.whole or other.interrupted)
    lifted = shared_s > _OWN_S and lesser and duration_s(part) <= PROGRAMME_S
    if own_s > _OWN_S and (lifted or part.reference in other.alternatives):
        return max(first_s, 0), min(last_s, duration_s(part))
    return None


def _same_pictures(one: AiringRecord, other: AiringRecord, shift_s: float) -> bool:
    """Siblings, or a spot and its cut-down: only one of them aired."""
    if one.reference == other.reference and one.version == other.version:
        return False
    inner, outer = sorted((one, other), key=length_s)
    if _is_inside_programme(inner, outer):
        return False
    apart_s = _apart_s(one, other) - (0 if share_timeline(one, other) else shift_s)
    return _shared_s(one, other, apart_s) > length_s(inner) / 2 > 0


def _shared_s(one: AiringRecord, other: AiringRecord, apart_s: float) -> float:
    return min(length_s(one), apart_s + length_s(other)) - max(0, apart_s)


def _is_inside_programme(inner: AiringRecord, outer: AiringRecord) -> bool:
    return (
        duration_s(outer) > PROGRAMME_S
        and duration_s(inner) < _SIBLING_SHARE * duration_s(outer)
        and length_s(inner) < _SIBLING_SHARE * length_s(outer)
    )


def _apart_s(one: AiringRecord, other: AiringRecord) -> float:
    """From one's start to the other's. Infinite if nothing relates their times."""
    # Seconds come before dates, which crowd together while a source hands over its buffer.
    if share_timeline(one, other):
        return other.start_s - one.start_s
    if one.start and other.start:
        return (other.start - one.start).total_seconds()
    # Format 1 did not say which recording an undated airing is from.
    unknown = None in (one.timeline, other.timeline) and not (one.start or other.start)
    related = not candidates(one).isdisjoint(candidates(other))
    return other.start_s - one.start_s if unknown and related else math.inf
