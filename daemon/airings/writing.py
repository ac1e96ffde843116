"""The one way into the log. It can be repeated, and many processes may use it at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from rerunwatch.core.spans import Spans
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S
from rerunwatch.daemon.airings.merging import Entries, Route, reach
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.store.airings import (
    AIRINGS,
    Airings,
    Filed,
    filing_time,
    write_airings,
    write_moves,
)
from rerunwatch.daemon.store.connection import Store

_BATCH = 1000  # reports in one transaction, which another writer to their feeds makes start again
_BRIDGE_S = 900.0  # reading the entries of a gap this short costs less than one more query


@dataclass
class Changes:
    """What reports do to the log, to be queued in the transaction that they were planned in."""

    written: list[Filed] = field(default_factory=list)
    replaced: list[AiringRecord] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)
    added: int = 0  # of the written, those that were in the log under no id

    def queue(self, transaction: Any) -> None:
        for entry in self.replaced:
            AIRINGS.erase(transaction, entry)
        write_airings(transaction, self.written)
        write_moves(transaction, self.moved)


def plan(
    store: Store,
    transaction: Any,
    reports: Sequence[AiringRecord],
    route: Route,
    on_air: Sequence[AiringRecord] = (),
    filed: Mapping[str, float] | None = None,
) -> Changes:
    """Call it before MULTI: it watches the reports' feeds, so that no other write comes between.

    `on_air` are a checkpoint's airings, whose ids are published but which may not be stored yet.
    `filed` says when undated reports were found, if not now.
    """
    changes, by_feed = Changes(), defaultdict[str, list[AiringRecord]](list)
    if not reports:
        return changes
    for report in reports:
        by_feed[report.feed].append(report)
    transaction.watch(*(AIRINGS.index("feed", feed) for feed in by_feed))
    log, ids = Airings(store), [each.id for each in (*reports, *on_air)]
    moved = log.moved(ids)
    periods = {feed: _periods(own) for feed, own in by_feed.items()}
    stored = log.around(periods, [moved.get(id, id) for id in ids])
    for feed, own in by_feed.items():
        logged = {entry.id: entry for _, entry in stored[feed]}
        before = {each.id: each for each in on_air if each.id not in moved} | logged
        entries = Entries(before.values())
        entries.moved = {old: new for old, new in moved.items() if new in before}
        entries.merge(own, route)
        moments = {entry.id: moment for moment, entry in stored[feed]}
        for id, entry in entries.by_id.items():
            if entry != before.get(id):
                moment = moments.get(id, filed.get(id) if filed else None)
                changes.written.append((filing_time(entry, moment), entry))
        changes.replaced += [old for id, old in logged.items() if entries.by_id.get(id) != old]
        changes.moved |= {old: new for old, new in entries.moved.items() if moved.get(old) != new}
        changes.added += len(entries.by_id.keys() - before.keys() - set(entries.moved.values()))
    return changes


def store_airings(
    store: Store,
    reports: Sequence[AiringRecord],
    route: Route,
    on_air: Sequence[AiringRecord] = (),
    filed: Mapping[str, float] | None = None,
) -> tuple[int, int]:
    """Returns how many entries were added, and how many corrected."""

    def write(transaction: Any, batch: Sequence[AiringRecord]) -> Changes:
        changes = plan(store, transaction, batch, route, on_air, filed)
        transaction.multi()
        changes.queue(transaction)
        return changes

    added = written = 0
    for first in range(0, len(reports), _BATCH):
        attempt = partial(write, batch=reports[first : first + _BATCH])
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


def _periods(reports: Sequence[AiringRecord]) -> list[tuple[float, float]]:
    """Where in a feed's index the entries for these can be. An undated one can be anywhere."""
    if any(report.start is None for report in reports):
        return [(float("-inf"), float("inf"))]
    return list(Spans(map(reach, reports), _BRIDGE_S))
