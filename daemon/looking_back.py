"""A new reference's past airings: found in the history, and added to the log once."""

import logging
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from operator import add

from msgspec.structs import replace

from rerunwatch.core.history.archive import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.daemon.catalogue import Catalogue, load_catalogue
from rerunwatch.daemon.mirror import load_history
from rerunwatch.daemon.names import short_hash
from rerunwatch.daemon.records import AiringRecord, Checkpoint, describe
from rerunwatch.daemon.reruns import clock_of
from rerunwatch.daemon.showings import same_pictures, span_of, supersedes
from rerunwatch.daemon.store.airings import Airings, erase_airing, write_airing
from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times import utc

log = logging.getLogger(__name__)

_LOCK, _LOCK_S = PREFIX + "lock:looking-back", 60
_UNRAISED = timedelta(seconds=3)  # beyond a checkpoint's own margin
_SHORTEST_LEAD_S = 600  # covers the airings of most references that have been removed
_PATIENCE_S = 15


def past_airings(history: History, catalogue: Catalogue, id: str) -> Iterator[list[AiringRecord]]:
    """In small steps, so that other work can go between."""
    if id not in catalogue:
        return
    reference = catalogue.described[id]
    for step in look_back(history, catalogue.library, id):
        records = [
            describe(
                past.airing,
                id=short_hash(past.feed, id, round(past.epoch_s + past.airing.start_s, 2)),
                feed=past.feed,
                reference=reference,
                clock=clock_of(past.reel),
                timestamp=partial(add, past.epoch_s),
            )
            for past in step
        ]
        yield [replace(record, found_later=True) for record in records]


def longest_s(catalogue: Catalogue) -> float:
    return max((each.duration_s for each in catalogue.described.values()), default=0)


def store_past(store: Store, found: Sequence[AiringRecord], longest_s: float) -> tuple[int, bool]:
    """Add to the log what it lacks. Returns how many, and whether all could be decided.

    One cannot be while a live matcher may yet report it.
    """
    by_feed: dict[str, list[AiringRecord]] = defaultdict(list)
    pruned = Airings(store).pruned_before()
    for airing in found:
        if not (pruned and airing.start and airing.start < pruned):
            by_feed[airing.feed].append(airing)
    coverage, stored, decided = Coverage(store), 0, True
    lead_s = max(1.1 * longest_s, _SHORTEST_LEAD_S)
    for feed, own in by_feed.items():
        with store.redis.lock(_LOCK, _LOCK_S), store.redis.pipeline() as transaction:
            # In this order, since an airing moves from the checkpoint into the log.
            left = coverage.checkpoint(feed)
            known = {each.id: each for each in left.on_air} if left else {}
            known |= {each.id: each for each in _logged(Airings(store), own, lead_s)}
            live = left if left and coverage.is_held(left) else None
            ordered = sorted(known.values(), key=span_of)
            for airing in own:
                first, last = (
                    bisect_left(ordered, time, key=lambda each: span_of(each)[0])
                    for time in (span_of(airing)[0] - lead_s, span_of(airing)[1])
                )
                twins = [each for each in ordered[first:last] if same_pictures(each, airing)]
                if not all(supersedes(airing, twin) for twin in twins):
                    continue
                if live and _may_be_reported_live(airing, live):
                    decided = False
                    continue
                for twin in twins:
                    erase_airing(transaction, twin)
                write_airing(transaction, replace(airing, id=twins[0].id) if twins else airing)
                stored += 1
            transaction.execute()
    return stored, decided


def _logged(log: Airings, found: list[AiringRecord], lead_s: float) -> Iterator[AiringRecord]:
    """One feed's airings that may overlap these."""
    feed = found[0].feed
    if any(airing.start is None for airing in found):
        yield from log.find(feed=feed)
        return
    periods: list[list[float]] = []
    for start, end in sorted(map(span_of, found)):
        if not periods or start - lead_s > periods[-1][1]:
            periods.append([start - lead_s, end])
        periods[-1][1] = max(periods[-1][1], end)
    for start, end in periods:
        yield from log.find(feed=feed, since=utc(start), until=utc(end))


def _may_be_reported_live(airing: AiringRecord, checkpoint: Checkpoint) -> bool:
    until = checkpoint.watched_until
    if not (airing.end and until) or (checkpoint.blind and checkpoint.blind.cause != "store_away"):
        return False
    return airing.end + _UNRAISED > until


def look_back_for_new(store: Store) -> None:
    """For a command that has added references. A daemon that holds the history does it sooner."""
    references, segments = References(store), HistoryStore(store)
    deadline = time.monotonic() + _PATIENCE_S
    while (waiting := references.unsearched()) and segments.has_searcher():
        if time.monotonic() > deadline:
            log.info("The daemon goes on looking for past airings")
            return
        time.sleep(0.1)
    if not waiting or segments.is_empty():
        references.searched(waiting)
        return
    history, catalogue = load_history(segments), load_catalogue(references)
    longest = longest_s(catalogue)
    for id, version in waiting.items():
        found = [airing for step in past_airings(history, catalogue, id) for airing in step]
        stored, decided = store_past(store, found, longest)
        if decided:
            references.searched({id: version})
        if stored:
            log.info("Past airings of %s found in the history: %d", id, stored)
