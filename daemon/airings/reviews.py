"""A person's decision about an airing, which is kept beside what the machine found."""

from collections.abc import Sequence

from msgspec.structs import replace

from rerunwatch.daemon.airings.combining import Knows, combine
from rerunwatch.daemon.airings.identity import candidates
from rerunwatch.daemon.records import AiringRecord, ReviewRecord


def as_found(entry: AiringRecord) -> AiringRecord:
    """The machine's view of an entry. One that only a person has seen stays as it is."""
    if not (entry.review and (found := entry.review.found)):
        return entry
    named = entry if entry.reference == found.reference else found  # its title may be newer
    return replace(found, id=entry.id, title=named.title, tags=named.tags)


def may_be_one(one: AiringRecord, other: AiringRecord) -> bool:
    """An entry that was rejected, or typed in, must not swallow an airing of another reference."""
    if one.id == other.id or not (_stands_apart(one) or _stands_apart(other)):
        return True
    return not candidates(as_found(one)).isdisjoint(candidates(as_found(other)))


def decided(shown: AiringRecord, review: ReviewRecord) -> AiringRecord:
    """The entry under a review. `shown` is what the person settled on."""
    if found := review.found:
        same = (found.reference, found.version) == (shown.reference, shown.version)
        if review.decision in ("rejected", "noted") or (review.decision == "confirmed" and same):
            shown = found  # so it gains whatever the machine learns later
    if review.decision == "confirmed":
        shown = replace(shown, alternatives=())
    return replace(shown, review=review)


def combine_all(report: AiringRecord, twins: Sequence[AiringRecord], knows: Knows) -> AiringRecord:
    """The machine's views are combined as ever, and the latest review is laid over them."""
    if all(twin == report for twin in twins):
        return report
    found, latest = None, None
    for each in report, *twins:
        if not (own := as_found(each)).review:
            found = combine(own, found, knows) if found else own
        if each.review and (not latest or each.review.at >= latest[1].at):
            latest = each, each.review
    return decided(latest[0], replace(latest[1], found=found)) if latest else found or report


def _stands_apart(entry: AiringRecord) -> bool:
    return entry.review is not None and (entry.is_rejected or not entry.review.found)
