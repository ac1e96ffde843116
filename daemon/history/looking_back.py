"""A new reference's past airings: found in the history, and added to the log once."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from rerunwatch.core.archive.questions import reference_questions
from rerunwatch.core.errors import FormatError
from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import PastAiring, look_back
from rerunwatch.core.history.reels import SEGMENT_S
from rerunwatch.core.spans import Span, overlap_s
from rerunwatch.daemon.airings.combining import seen_within
from rerunwatch.daemon.airings.describing import describe
from rerunwatch.daemon.airings.identity import same_airing
from rerunwatch.daemon.airings.merging import Route
from rerunwatch.daemon.airings.writing import store_airings
from rerunwatch.daemon.history.excerpts import excerpts
from rerunwatch.daemon.history.loader import load_history
from rerunwatch.daemon.history.reruns import clock_of
from rerunwatch.daemon.library.catalogue import Catalogue, load_catalogue
from rerunwatch.daemon.records import AiringRecord, Checkpoint
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.cache import Cache
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.store.references import References

log = logging.getLogger(__name__)

_UNRAISED = timedelta(seconds=3)  # beyond a checkpoint's own margin
_PATIENCE_S = 15  # of a command, while a daemon looks
_POLL_S = 0.1
_LATER = "Older airings will be looked for later"


@dataclass
class Backfill:
    """Looks back in small steps. A daemon runs them on the history's thread."""

    store: Store
    history: History
    catalogue: Catalogue  # with the references that are sought, and their rivals
    whole: Catalogue  # which is only asked what ids it has
    do: Callable[[Callable[[], Any]], Awaitable[Any]] = asyncio.to_thread
    caches: Sequence[Cache] = ()  # that give no part while Redis is away
    recordings: Collection[str] = ()  # feeds that no checkpoint says how far they are matched
    write_checkpoints: Callable[[], Awaitable[object]] | None = None
    on_stored: Callable[[int], None] = lambda count: None
    set_back: Collection[str] = ()  # feeds whose newest dates may be other airings' too
    redatings: Callable[[], int] = lambda: 0  # how often the history's dates have changed

    async def search(self, versions: dict[str, int]) -> dict[str, int]:
        """Look for these references. Returns those of which nothing is left to find."""
        spans = {on: await self.do(partial(_spans, self.history, on)) for on in (False, True)}
        is_empty = not (any(spans.values()) or self.store.archive)
        is_whole = await asyncio.to_thread(self._add_archived, spans)
        done = {id: each for id, each in versions.items() if is_empty or await self._search(id)}
        done = done if is_whole else {}
        for radio, searched in spans.items():
            found = await self.do(partial(_findable, self.catalogue, done, radio))
            await asyncio.to_thread(Coverage(self.store).looked_back, found, searched)
        await asyncio.to_thread(References(self.store).searched, done)
        return done

    def _add_archived(self, spans: dict[bool, dict[str, list[Span]]]) -> bool:
        """Returns whether the archive could be asked."""
        if not self.store.archive:
            return True
        with (archive := self.store.archive()).database.optional(_LATER):
            for radio, feeds in spans.items():
                for feed, own in archive.spans(radio).items():
                    feeds[feed] += own
            return True
        return False

    async def _search(self, id: str) -> bool:
        unreached, reading = [cache.unreached for cache in self.caches], set(self.recordings)
        redatings = await self.do(self.redatings)
        try:
            found = await self._past_airings(self.history, id)
            is_whole = await self._add_older(found, id)  # later, as history moves that way
        except FormatError as error:
            log.error("Looking back for %s failed: %s", id, error)
            return False
        if [cache.unreached for cache in self.caches] != unreached:
            return False  # with parts missing, a whole airing may have looked like a partial one
        if self.write_checkpoints:
            await self.write_checkpoints()
        if found and await self.do(self.redatings) != redatings:
            return False
        unsure = {*reading, *self.recordings, *self.set_back}
        sure = [airing for airing in found if airing.feed not in unsure]
        library = self.whole.described
        stored, decided = await asyncio.to_thread(store_past, self.store, sure, library)
        self.on_stored(stored)
        if stored:
            log.info("Past airings of %s found in the history: %d", id, stored)
        return is_whole and decided and len(sure) == len(found)

    async def _add_older(self, found: list[AiringRecord], id: str) -> bool:
        """Those in the archive. Returns whether it could be asked."""
        if not (self.store.archive and await self.do(partial(self._is_sought, id))):
            return True
        archive, library = self.store.archive(), self.catalogue.library
        asked = await self.do(lambda: reference_questions(library[id].signatures))
        pending = excerpts(archive, asked, self.catalogue.described[id].duration_s)
        with archive.database.optional(_LATER):
            while excerpt := await asyncio.to_thread(next, pending, None):
                history = await self.do(partial(excerpt.history, self.history))
                found += await self._past_airings(history, id, excerpt.holds)
            found[:] = _longest(found)
            return True
        return False

    async def _past_airings(
        self, history: History, id: str, wanted: Callable[[PastAiring], bool] = lambda _: True
    ) -> list[AiringRecord]:
        def search() -> Iterator[list[AiringRecord]]:
            if self._is_sought(id):
                for step in look_back(history, self.catalogue.library, id):
                    yield [self._describe(past) for past in step if wanted(past)]

        steps, found = search(), []
        while (step := await self.do(lambda: next(steps, None))) is not None:
            found += step
        return found

    def _is_sought(self, id: str) -> bool:
        return id in self.catalogue and id in self.whole

    def _describe(self, past: PastAiring) -> AiringRecord:
        reel, airing = past.reel, past.airing
        record = describe(
            airing,
            feed=reel.feed,
            timeline=reel.name,
            reference=self.catalogue.record(airing.reference, airing.version),
            clock=clock_of(reel.name),
            timestamp=reel.clock,
        )
        if not record.complete:
            parts = reel.dated_parts(airing.start_s - SEGMENT_S)
            leaps = {time for _, epochs in parts for time, _ in epochs.earlier}
            edges = sorted(time for time in leaps if reel.start_s < time < reel.end_s)
            record = seen_within(record, list(pairwise([reel.start_s, *edges, reel.end_s])))
        return replace(record, found_later=True)


def _longest(found: Sequence[AiringRecord]) -> list[AiringRecord]:
    """An airing at the edge of Redis's history or of the archive's is found twice, once whole."""

    def span(airing: AiringRecord) -> Span:
        return airing.start_s, airing.end_s or airing.start_s

    def length_s(airing: AiringRecord) -> float:
        return span(airing)[1] - airing.start_s

    def is_same(one: AiringRecord, other: AiringRecord) -> bool:
        shared_s = overlap_s(span(one), span(other))
        return one.timeline == other.timeline and 2 * shared_s > min(map(length_s, (one, other)))

    kept: list[AiringRecord] = []
    for airing in sorted(found, key=lambda each: (each.timeline or "", each.start_s)):
        if kept and is_same(kept[-1], airing):
            kept[-1] = max(kept[-1], airing, key=length_s)
        else:
            kept.append(airing)
    return kept


def _spans(history: History, radio: bool) -> dict[str, list[Span]]:
    """What a search that begins now will cover of each feed, in seconds since 1970."""
    spans: dict[str, list[Span]] = defaultdict(list)
    for reel in (each for each in history if each.radio == radio):
        for span, epochs in reel.dated_parts():
            spans[reel.feed] += epochs.dates(span)
    return spans


def _findable(catalogue: Catalogue, ids: Collection[str], radio: bool) -> set[str]:
    """With their current versions. The history is too coarse to prove a still."""
    held = {id: catalogue.library[id].signatures for id in ids if id in catalogue}
    found = [
        id for id, each in held.items() if ("sound" in each.extras if radio else not each.still)
    ]
    return {*found, *(version_id(id, catalogue.described[id].version) for id in found)}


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
        time.sleep(_POLL_S)
    if not waiting or (segments.is_empty() and not store.archive):
        references.searched(waiting)
        return
    history, catalogue = load_history(segments), load_catalogue(references)
    asyncio.run(Backfill(store, history, catalogue, catalogue).search(waiting))
