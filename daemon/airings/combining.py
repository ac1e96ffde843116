"""Two reports of one airing as one: parts join, and better knowledge replaces worse."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from math import inf

from msgspec.structs import replace

from rerunwatch.daemon.airings.findings import examined, in_order, with_findings
from rerunwatch.daemon.airings.identity import (
    candidates,
    duration_s,
    length_s,
    place_in,
    same_showing,
    share_timeline,
    slip_s,
)
from rerunwatch.daemon.records import COMPLETE_SLACK_S, AiringRecord, DifferenceRecord, End

_SAME_LENGTH_S = 1.5  # the ends of a partial airing are no surer than this
_NEAR_S = 1.5  # pictures decode badly for this long around a hole
_SAME_PLACE_S = 0.15  # two readings of one cut differ by a few pictures

# Whether the maker of a new report had this entry's reference in its library.
Knows = Callable[[AiringRecord], bool]


def combine(old: AiringRecord, new: AiringRecord, knows: Knows) -> AiringRecord:
    """Under the old one's id. It equals `old` if `new` adds nothing."""
    if new == old:
        return old
    # Its clock may have been set. The history's dates are coarser, so live dates are better.
    redates = old.start_s == new.start_s and new.found_later <= old.found_later
    if redates and share_timeline(old, new) and knows(old):
        if old.end_s == new.end_s:
            old = replace(old, start=new.start, end=new.end)
        elif old.start and old.end and new.start:
            old = replace(old, start=new.start, end=old.end + (new.start - old.start))
    if _can_join(old, new):
        return with_findings(join(old, new), [old, new])
    for part, rest in (old, new), (new, old):
        if place := place_in(part, rest):
            parts = [part, _as_part(rest, part, place)]
            return replace(with_findings(join(*parts), parts), id=old.id)
    old, new = _named_after(old, new), _named_after(new, old)
    best = new if is_better(new, old, knows) else old
    alike = [r for r in (old, new) if (r.reference, r.version) == (best.reference, best.version)]
    return replace(with_findings(best, alike), id=old.id)


def is_better(new: AiringRecord, old: AiringRecord, knows: Knows) -> bool:
    if _overrules(new, old) or _overrules(old, new):
        return old.found_later
    gained_s = length_s(new) - length_s(old)
    if new.reference == old.reference and new.whole != old.whole:
        return new.whole
    if old.reference in new.alternatives and not new.whole:
        return False
    if abs(gained_s) > _SAME_LENGTH_S:
        return gained_s > 0
    # Versions with the same pictures are told apart only by whoever checked more than those.
    weighed_both = knows(old) and len(new.checked) > 1 and not new.alternatives
    if examined(old) - examined(new) and not weighed_both:
        return False
    if examined(new) > examined(old) and (new.complete or (new.whole and knows(old))):
        return True
    if new.complete != old.complete:
        return new.complete
    if new.reference == old.reference:
        return candidates(new) < candidates(old) and knows(old) and not new.found_later
    # Siblings fit equally well, unless the new report had both to choose from, and was sure.
    chose = knows(old) or new.reference in old.alternatives
    return chose and not new.alternatives and (new.complete or not new.found_later)


def join(old: AiringRecord, new: AiringRecord) -> AiringRecord:
    """Two incomplete reports of one showing. What neither saw is missing."""
    gaps = tuple(
        _gap(first_s, last_s, one.blind and other.blind)
        for one in _gaps(old)
        for other in _gaps(new)
        if (first_s := max(one.reference_start_s, other.reference_start_s))
        < (last_s := min(one.reference_end_s, other.reference_end_s))
    )
    stalls = _stalls(old, new)
    gaps = tuple(sorted(gaps + stalls, key=lambda gap: gap.reference_start_s))
    absent_s, possible = _total_s(gaps), candidates(old) & candidates(new)
    complete = absent_s <= COMPLETE_SLACK_S and not stalls
    interrupted = not complete and _is_interrupted(gaps)
    unchanged = (complete, interrupted, possible) == (False, old.interrupted, candidates(old))
    if unchanged and absent_s > _total_s(_gaps(old)) - _SAME_PLACE_S:
        return old

    head = min(old, new, key=lambda part: part.reference_start_s)
    tail = max(old, new, key=lambda part: part.reference_end_s or 0)
    first_s, last_s = head.reference_start_s, tail.reference_end_s or 0
    if head is tail or share_timeline(head, tail):
        aired_s = (tail.end_s or 0) - head.start_s
    else:  # the reference measures it, as two clocks can differ by a segment of HLS
        aired_s = (last_s - first_s) / (max(old, new, key=length_s).speed or 1)
    shown_s = last_s - first_s - _total_s(gaps, first_s, last_s)
    named = old if old.reference in possible else new
    joined = replace(
        _renamed(head, named, possible),
        id=old.id,
        end=head.start and head.start + timedelta(milliseconds=round(1000 * aired_s)),
        end_s=round(head.start_s + aired_s, 3),
        reference_end_s=last_s,
        coverage=round(shown_s / (shown_s + absent_s), 4),
        complete=complete,
        found_later=old.found_later and new.found_later,
        score=min(old.score, new.score),
    )
    return _with_gaps(joined, () if complete else gaps)


def cut_off(airing: AiringRecord, *, head: bool, inside: bool, tail: bool) -> AiringRecord:
    """The airing, given that the feed was not watched before it, within it or after it."""

    def is_blind(gap: DifferenceRecord) -> bool:
        if gap.reference_end_s <= airing.reference_start_s:
            return head
        return tail if gap.reference_start_s >= (airing.reference_end_s or 0) else inside

    gaps = tuple(replace(gap, blind=gap.blind or is_blind(gap)) for gap in _gaps(airing))
    return _with_gaps(airing, gaps)


def seen_within(airing: AiringRecord, watched: Sequence[tuple[float, float]]) -> AiringRecord:
    """The airing, given that only these stretches of its timeline were watched."""
    start_s, end_s = airing.start_s, airing.end_s or 0

    def is_unbroken(first_s: float, last_s: float) -> bool:
        return any(since_s <= first_s and last_s <= until_s for since_s, until_s in watched)

    return cut_off(
        airing,
        head=not is_unbroken(start_s - _NEAR_S, start_s),
        inside=not is_unbroken(start_s + _SAME_PLACE_S, end_s - _SAME_PLACE_S),
        tail=not is_unbroken(end_s, end_s + _NEAR_S),
    )


def _as_part(rest: AiringRecord, part: AiringRecord, place: tuple[float, float]) -> AiringRecord:
    """A report under a sibling's name, as the stretch of `part`'s reference that it really is."""
    by_s, whole_s = place[0] - rest.reference_start_s, duration_s(part)
    # Beyond its own reference's ends, the sibling's report says nothing.
    watched = [gap for gap in _gaps(rest) if not gap.blind]
    head, tail = (
        not any(gap.reference_start_s <= edge_s <= gap.reference_end_s for gap in watched)
        for edge_s in (rest.reference_start_s, rest.reference_end_s or 0)
    )
    inner = [
        _gap(
            round(gap.reference_start_s + by_s, 3), round(gap.reference_end_s + by_s, 3), gap.blind
        )
        for gap in rest.missing
    ]
    return replace(
        rest,
        reference=part.reference,
        alternatives=part.alternatives,
        reference_start_s=round(place[0], 3),
        reference_end_s=round(place[1], 3),
        reference_duration_s=whole_s,
        coverage=0,  # so that all the rest is lacking
        differences=tuple(inner),  # the others are from another reference
        checked=tuple(aspect for aspect in rest.checked[:1] if aspect in part.checked),
        blind_ends=_ends(head, tail),
        complete=False,
    )


def _named_after(report: AiringRecord, other: AiringRecord) -> AiringRecord:
    """A report that could not choose among versions takes the name from one that checked more."""
    alike = abs(duration_s(report) - duration_s(other)) < _SAME_LENGTH_S
    if alike and other.reference in report.alternatives and examined(other) > examined(report):
        doubt = candidates(other) if other.whole else candidates(report)
        return _renamed(report, other, doubt)
    return report


def _renamed(airing: AiringRecord, named: AiringRecord, possible: set[str]) -> AiringRecord:
    return replace(
        airing,
        reference=named.reference,
        version=named.version,
        title=named.title,
        tags=named.tags,
        outdated=named.outdated,
        alternatives=tuple(sorted(possible - {named.reference})),
    )


def _can_join(old: AiringRecord, new: AiringRecord) -> bool:
    if old.whole or new.whole or _overrules(old, new) or _overrules(new, old):
        return False
    named = old.reference in candidates(new) or new.reference in candidates(old)
    # Siblings of another length count their seconds otherwise, unless they open alike.
    alike = abs(duration_s(old) - duration_s(new)) < _SAME_LENGTH_S or same_showing(old, new)
    return named and alike


def _overrules(one: AiringRecord, other: AiringRecord) -> bool:
    """The feed itself, watched from the airing's start, shows more than its history does."""
    watched = not one.interrupted and one.reference_start_s <= COMPLETE_SLACK_S
    return one.reference == other.reference and watched and other.found_later > one.found_later


def _gap(first_s: float, last_s: float, blind: bool = False) -> DifferenceRecord:
    return DifferenceRecord("missing", first_s, last_s, blind=blind)


def _gaps(airing: AiringRecord) -> tuple[DifferenceRecord, ...]:
    """All that was not seen: what is missing inside it, and its lacking ends."""
    if airing.whole or airing.reference_end_s is None:
        return ()
    first_s, last_s = airing.reference_start_s, airing.reference_end_s
    # Format 1 recorded neither what was missing inside, nor which end was not watched.
    vague = airing.reference_duration_s is None and not (airing.missing or airing.blind_ends)
    lacking_s = inf if vague else airing.ends_lacking_s  # beyond that, the reference is black
    blind = _ends(airing.interrupted, airing.interrupted) if vague else airing.blind_ends
    head = _gap(round(max(first_s - lacking_s, 0), 3), first_s, "head" in blind)
    tail = _gap(last_s, round(min(last_s + lacking_s, duration_s(airing)), 3), "tail" in blind)
    ends = [end for end in (head, tail) if end.reference_start_s < end.reference_end_s]
    if vague and not ends:
        return (_gap(first_s, last_s, airing.interrupted),)
    return in_order([*ends, *airing.missing])


def _with_gaps(airing: AiringRecord, gaps: tuple[DifferenceRecord, ...]) -> AiringRecord:
    first_s, last_s = airing.reference_start_s, airing.reference_end_s or 0
    head = [gap for gap in gaps if gap.reference_start_s < first_s]
    tail = [gap for gap in gaps if gap.reference_end_s > last_s]
    others = [each for each in airing.differences if each.kind != "missing"]
    return replace(
        airing,
        differences=in_order(others + [gap for gap in gaps if gap not in head + tail]),
        blind_ends=_ends(any(gap.blind for gap in head), any(gap.blind for gap in tail)),
        interrupted=_is_interrupted(gaps),
    )


def _ends(head: bool, tail: bool) -> tuple[End, ...]:
    return (*(("head",) if head else ()), *(("tail",) if tail else ()))


def _stalls(old: AiringRecord, new: AiringRecord) -> tuple[DifferenceRecord, ...]:
    """Gaps of no length: the picture stopped, and then went on from where it was."""
    for part in old, new:
        if known := tuple(
            gap for gap in part.missing if gap.reference_start_s == gap.reference_end_s
        ):
            return known
    first, second = sorted((old, new), key=lambda part: part.start_s)
    watched = share_timeline(old, new) and not (old.interrupted or new.interrupted)
    if watched and slip_s(first, second) > _SAME_LENGTH_S:
        return (_gap(second.reference_start_s, second.reference_start_s),)
    return ()


def _is_interrupted(gaps: tuple[DifferenceRecord, ...]) -> bool:
    return _total_s(tuple(gap for gap in gaps if gap.blind)) > _SAME_PLACE_S


def _total_s(gaps: tuple[DifferenceRecord, ...], first_s: float = 0, last_s: float = inf) -> float:
    return sum(
        max(min(gap.reference_end_s, last_s) - max(gap.reference_start_s, first_s), 0)
        for gap in gaps
    )
