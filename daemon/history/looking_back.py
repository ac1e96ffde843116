"""A new reference's past airings: found in the history, and added to the log once."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from datetime import timedelta
from functools import partial
from operator import add

from msgspec.structs import replace

from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.pictures.planes import Span
from rerunwatch.daemon.airings.combining import seen_within
from rerunwatch.daemon.airings.identity import same_airing
from rerunwatch.daemon.airings.merging import Route
from rerunwatch.daemon.airings.writing import store_airings
from rerunwatch.daemon.history.loader import load_history
from rerunwatch.daemon.history.reruns import clock_of
from rerunwatch.daemon.library.catalogue import Catalogue, load_catalogue
from rerunwatch.daemon.records import AiringRecord, Checkpoint, describe
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.store.references import References

log = logging.getLogger(__name__)

_UNRAISED = timedelta(seconds=3)  # beyond a checkpoint's own margin
_PATIENCE_S = 15


def past_airings(history: History, catalogue: Catalogue, id: str) -> Iterator[list[AiringRecord]]:
    """In small steps, so that other work can go between."""
    if id not in catalogue:
        return
    reels = {reel.name: reel for reel in history}
    for step in look_back(history, catalogue.library, id):
        records = [
            describe(
                past.airing,
                feed=past.feed,
                timeline=past.reel,
                reference=catalogue.record(id, past.airing.version),
                clock=clock_of(past.reel),
                timestamp=partial(add, past.epoch_s),
            )
            for past in step
        ]
        yield [_found_in(reels.get(record.timeline or ""), record) for record in records]


def _found_in(reel: Reel | None, airing: AiringRecord) -> AiringRecord:
    if reel and not airing.complete:
        airing = seen_within(airing, [(_start_s(reel), reel.end_s)])
    return replace(airing, found_later=True)


def _start_s(reel: Reel) -> float:
    if reel.segments:
        return reel.segments[0].start_s
    return reel.open_marks[0].start_s if reel.open_marks else reel.end_s


def history_spans(history: History) -> dict[str, list[Span]]:
    """What a search that begins now will cover of each feed, in seconds since 1970."""
    spans: dict[str, list[Span]] = defaultdict(list)
    for reel in history:
        own = [(each.start_s, each.end_s, each.epoch_s) for each in reel.segments]
        if (sealed_s := own[-1][1] if own else _start_s(reel)) < reel.end_s:
            own.append((sealed_s, reel.end_s, reel.epoch_s))
        spans[reel.feed] += [(zero_s + first_s, zero_s + last_s) for first_s, last_s, zero_s in own]
    return spans


def findable(catalogue: Catalogue, ids: Collection[str]) -> set[str]:
    """With their current versions. The history is too coarse to prove a still."""
    moving = [id for id in ids if id in catalogue and not catalogue.library[id].signatures.still]
    return {*moving, *(version_id(id, catalogue.described[id].version) for id in moving)}


def store_past(
    store: Store, found: Sequence[AiringRecord], library: Container[str]
) -> tuple[int, bool]:
    """Returns how many entries were added or corrected, and whether all could be decided.

    One cannot be while a live matcher may yet report it.
    """
    by_feed: dict[str, list[AiringRecord]] = defaultdict(list)
    pruned = Airings(store).pruned_before()
    for airing in found:
        if not (pruned and airing.start and airing.start < pruned):
            by_feed[airing.feed].append(airing)
    coverage, stored, decided = Coverage(store), 0, True
    route = Route(knows=lambda entry: entry.reference in library)
    for feed, own in by_feed.items():
        left = coverage.checkpoint(feed)
        on_air, ready = left.on_air if left else (), own
        if left and coverage.is_held(left):
            ready = [airing for airing in own if not _may_be_reported_live(airing, left)]
            waiting = [airing for airing in own if _may_be_reported_live(airing, left)]
            decided &= all(any(same_airing(a, live) for live in on_air) for a in waiting)
        stored += sum(store_airings(store, ready, route, on_air))
    return stored, decided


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
    done = {}
    for id, version in waiting.items():
        found = [airing for step in past_airings(history, catalogue, id) for airing in step]
        stored, decided = store_past(store, found, catalogue.described)
        if decided:
            done[id] = version
        if stored:
            log.info("Past airings of %s found in the history: %d", id, stored)
    Coverage(store).looked_back(findable(catalogue, done), history_spans(history))
    references.searched(done)
