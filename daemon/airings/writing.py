"""The one way into the log. It can be repeated, and many processes may use it at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from rerunwatch.core.airing import MAX_BREAK_S, MAX_SPOT_S
from rerunwatch.core.spans import Spans
from rerunwatch.daemon.airings.breaks import link, merge_breaks, reach_of
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S
from rerunwatch.daemon.airings.merging import Entries, Route, reach
from rerunwatch.daemon.records import AiringRecord, BreakRecord
from rerunwatch.daemon.store.airings import (
    AIRINGS,
    Airings,
    Filed,
    filing_time,
    write_airings,
    write_moves,
)
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.kinds import BREAKS, write_record

_BATCH = 1000  # reports in one transaction, which another writer to their feeds makes start again
_BRIDGE_S = 900.0  # reading the entries of a gap this short costs less than one more query


@dataclass
class Changes:
    """What reports do to the log, to be queued in the transaction that they were planned in."""

    written: list[Filed] = field(default_factory=list)
    replaced: list[Filed] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)
    added: int = 0  # of the written, those that were in the log under no id
    breaks: list[BreakRecord] = field(default_factory=list)
    replaced_breaks: list[BreakRecord] = field(default_factory=list)

    def queue(self, transaction: Any) -> None:
        for moment, entry in self.replaced:
            AIRINGS.erase(transaction, entry, moment)
        write_airings(transaction, self.written)
        write_moves(transaction, self.moved)
        for record in self.replaced_breaks:
            BREAKS.erase(transaction, record)
        for record in self.breaks:
            write_record(transaction, record)


def plan(
    store: Store,
    transaction: Any,
    reports: Sequence[AiringRecord],
    route: Route,
    on_air: Sequence[AiringRecord] = (),
    filed: Mapping[str, float] | None = None,
    breaks: Sequence[BreakRecord] = (),
) -> Changes:
    """Call it before MULTI: it watches the reports' feeds, so that no other write comes between.

    `on_air` are a checkpoint's airings, whose ids are published but which may not be stored yet.
    `filed` says when undated reports were found, if not now.
    Airings and `breaks` are linked to each other, and to those in the log.
    """
    changes, by_feed = Changes(), defaultdict[str, list[AiringRecord]](list)
    if not (reports or breaks):
        return changes
    by_feed |= {record.feed: [] for record in breaks}
    for report in reports:
        by_feed[report.feed].append(report)
    transaction.watch(*(t.index("feed", feed) for t in (AIRINGS, BREAKS) for feed in by_feed))
    log, ids = Airings(store), [each.id for each in (*reports, *on_air)]
    moved = log.moved(ids)
    found = {feed: [record for record in breaks if record.feed == feed] for feed in by_feed}
    near = {feed: _logged_breaks(store, feed, own, found[feed]) for feed, own in by_feed.items()}
    periods = {feed: _periods(own, found[feed] + near[feed]) for feed, own in by_feed.items()}
    stored = log.around(periods, [moved.get(id, id) for id in ids])
    for feed, own in by_feed.items():
        logged = {entry.id: entry for _, entry in stored[feed]}
        before = {each.id: each for each in on_air if each.id not in moved} | logged
        entries = Entries(before.values())
        entries.moved = {old: new for old, new in moved.items() if new in before}
        entries.merge(own, route)
        if merged := merge_breaks(near[feed], found[feed], route):
            merged, placed = link(merged, entries.by_id.values())
            entries.by_id = {entry.id: entry for entry in placed}
            changes.breaks += [record for record in merged if record not in near[feed]]
            kept = {record.id for record in merged}
            changes.replaced_breaks += [record for record in near[feed] if record.id not in kept]
        moments = {entry.id: moment for moment, entry in stored[feed]}
        for id, entry in entries.by_id.items():
            if entry != before.get(id):
                moment = moments.get(id, filed.get(id) if filed else None)
                changes.written.append((filing_time(entry, moment), entry))
        changes.replaced += [(at, e) for at, e in stored[feed] if entries.by_id.get(e.id) != e]
        changes.moved |= {old: new for old, new in entries.moved.items() if moved.get(old) != new}
        changes.added += len(entries.by_id.keys() - before.keys() - set(entries.moved.values()))
    return changes


def store_airings(
    store: Store,
    reports: Sequence[AiringRecord],
    route: Route,
    on_air: Sequence[AiringRecord] = (),
    filed: Mapping[str, float] | None = None,
    breaks: Sequence[BreakRecord] = (),
) -> tuple[int, int]:
    """Returns how many entries were added, and how many corrected."""

    def write(transaction: Any, first: int) -> Changes:
        batch = slice(first, first + _BATCH)
        changes = plan(store, transaction, reports[batch], route, on_air, filed, breaks[batch])
        transaction.multi()
        changes.queue(transaction)
        return changes

    added = written = 0
    for first in range(0, max(len(reports), len(breaks)), _BATCH):
        attempt = partial(write, first=first)
        changes = store.redis.transaction(attempt, value_from_callable=True)
        added, written = added + changes.added, written + len(changes.written)
    return added, written - added


def entries_for(
    store: Store, reports: Sequence[AiringRecord], route: Route
) -> dict[str, AiringRecord]:
    """By their own ids, the entries that one feed's reports have become."""
    if not reports:
        return {}
    feed, ids = reports[0].feed, [each.id for each in reports]
    entries = Entries(e for _, e in Airings(store).around({feed: _periods(reports)}, ids)[feed])
    return {each.id: twin for each in reports for twin in entries.twins(each, route)[:1]}


def import_airings(store: Store, filed: Iterable[Filed]) -> int:
    """Another log's airings, in its order. Returns how many were new to this one.

    They are compared with this log's entries and never with each other, so a backup restores whole.
    """
    remaining, added, ids = iter(filed), 0, set[str]()
    route = Route(knows=lambda _: False, slack_s=FOREIGN_SLIP_S, distinct=ids)
    while batch := list(islice(remaining, _BATCH)):
        moments = {airing.id: moment for moment, airing in batch}
        ids.update(moments)
        added += store_airings(store, [airing for _, airing in batch], route, filed=moments)[0]
    return added


def _logged_breaks(
    store: Store, feed: str, reports: Sequence[AiringRecord], breaks: Sequence[BreakRecord]
) -> list[BreakRecord]:
    """Those that these airings may be in, or these breaks be."""
    with store.redis.pipeline(transaction=False) as queries:
        for first, last in _periods(reports, breaks):
            queries.zrangebyscore(BREAKS.index("feed", feed), first - MAX_BREAK_S, last)
        ids = dict.fromkeys(id for page in queries.execute() for id in page)
    clocks = {None if each.start else each.timeline for own in (reports, breaks) for each in own}
    return [b for b in BREAKS.get(store, list(ids)) if (None if b.start else b.timeline) in clocks]


def _periods(
    reports: Sequence[AiringRecord], breaks: Sequence[BreakRecord] = ()
) -> list[tuple[float, float]]:
    """Where in a feed's index the entries for these can be. An undated one can be anywhere."""
    if any(each.start is None for own in (reports, breaks) for each in own):
        return [(float("-inf"), float("inf"))]
    around = [(first - MAX_SPOT_S, last + MAX_SPOT_S) for first, last in map(reach_of, breaks)]
    return list(Spans([*map(reach, reports), *around], _BRIDGE_S))
