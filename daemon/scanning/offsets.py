"""Whether the log shows that a recording was given the wrong start."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from rerunwatch.core.spans import Span
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S, same_showing, slip_s, span_of
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.reports.watched import watched_feeds
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.times.moments import utc

_REACH_S = 26 * 3600.0  # the wrong day, or the wrong time zone
_LONE_REACH_S = 600.0  # further off, one airing is as likely to be another showing of its spot
_AGREE_S = 1.0  # airings that are out by the same amount, to within this, have one cause
_WATCHED_SHARE = 0.9


def start_error_s(
    store: Store, found: Sequence[AiringRecord], seen: Sequence[Span]
) -> float | None:
    """By how much a recording's dates are too late, if its airings are in the log at other times.

    `seen` is when it has pictures, by those dates. Only what contradicts the log counts: an airing
    that was watched for and not logged, or a logged one that the recording does not have.
    """
    if not found:
        return None
    feed, references = found[0].feed, {airing.reference for airing in found}
    starts = [span_of(airing)[0] for airing in found]
    since, until = utc(min(starts) - _REACH_S), utc(max(starts) + _REACH_S)
    logged = defaultdict(list)
    for entry in Airings(store).find(feed=feed, since=since, until=until):
        logged[entry.reference].append(entry)
    twins = [
        [entry.id for entry in logged[each.reference] if same_showing(entry, each, FOREIGN_SLIP_S)]
        for each in found
    ]
    taken = {id for ids in twins for id in ids}
    watched = watched_feeds(store, [feed], references, since, settled=True)[feed]
    slips = []
    for airing in (each for each, ids in zip(found, twins, strict=True) if not ids):
        start, end = span_of(airing)
        unlogged = watched.seconds(start, end, [airing.reference]) > _WATCHED_SHARE * (end - start)
        slips += [
            slip_s(entry, airing)
            for entry in logged[airing.reference]
            if entry.id not in taken and (unlogged or _lies_in(span_of(entry), seen))
        ]
    count, error_s = _commonest(slips)
    is_sure = count > 1 or (len(found) == 1 and abs(error_s) < _LONE_REACH_S)
    return error_s if is_sure and count > sum(map(bool, twins)) else None


def _lies_in(span: Span, seen: Sequence[Span]) -> bool:
    return any(first <= span[0] and span[1] <= last for first, last in seen)


def _commonest(slips: list[float]) -> tuple[int, float]:
    """How many agree on one slip, and that slip. Of equals, the smallest."""
    slips.sort()
    counts = [
        (bisect_right(slips, slip + _AGREE_S) - bisect_left(slips, slip - _AGREE_S), slip)
        for slip in slips
    ]
    return max(counts, key=lambda each: (each[0], -abs(each[1])), default=(0, 0.0))
