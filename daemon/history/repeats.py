"""What repeats and has no name yet."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from msgspec import Struct

from rerunwatch.core.history.repeats import Repeat, RerunLink, Showing, find_repeats
from rerunwatch.core.spans import overlap_s
from rerunwatch.daemon.airings.identity import span_of
from rerunwatch.daemon.history.reruns import date_of
from rerunwatch.daemon.library.indexing import MAX_REFERENCE_S
from rerunwatch.daemon.records import StoredRerun
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import short_hash

_NEARBY = 4  # airings that start before a showing ends, one of which may cover it


class ItemShowing(Struct, frozen=True):
    feed: str
    start: datetime | None
    end: datetime | None
    start_s: float  # the feed's own seconds
    end_s: float


class ItemRecord(Struct, frozen=True, kw_only=True):
    id: str
    duration_s: float
    count: int
    first: datetime | None
    last: datetime | None
    feeds: tuple[str, ...]
    showings: tuple[ItemShowing, ...]


@dataclass(frozen=True)
class Item:
    record: ItemRecord
    whole: list[Showing]  # the most typical in length first
    place: str  # of its thumbnail

    def thumbnail(self, store: Store) -> bytes | None:
        """WebP."""
        return HistoryStore(store).thumbnail(self.place)


def find_items(store: Store) -> list[Item]:
    """The most often aired first. An item keeps the id under which it was last listed."""
    history = HistoryStore(store)
    reruns = {stored.rerun.id: stored for stored in history.reruns()}
    repeats = find_repeats(
        RerunLink(id, Showing(*each.showing), Showing(*each.source), each.on_cuts)
        for id, each in reruns.items()
    )
    ids = _identify(repeats, listed := history.items())
    remembered = {id: tuple(repeat.whole[-1]) for id, repeat in zip(ids, repeats, strict=True)}
    if remembered != listed:
        history.remember_items(remembered)
    feeds = _Feeds(store, list(reruns.values()))
    items = []
    for id, repeat in zip(ids, repeats, strict=True):
        if 2 * sum(map(feeds.is_named, repeat.showings)) <= len(repeat.showings):
            whole = sorted(repeat.whole, key=lambda each: abs(each.length_s - repeat.length_s))
            items.append(Item(_describe(id, repeat, feeds), whole, reruns[repeat.link].place))
    return items


def _identify(repeats: Sequence[Repeat], listed: dict[str, tuple[str, float, float]]) -> list[str]:
    timeline = sorted((s, number) for number, each in enumerate(repeats) for s in each.showings)
    ids: dict[int, str] = {}
    for id, (feed, start_s, end_s) in listed.items():
        after = bisect_left(timeline, (Showing(feed, (start_s + end_s) / 2, 0), 0))
        for showing, number in timeline[max(after - 1, 0) : after]:
            longer_s = max(end_s - start_s, showing.length_s)
            if showing.feed == feed and overlap_s(showing[1:], (start_s, end_s)) > longer_s / 2:
                ids.setdefault(number, id)
    taken = set(listed)  # one that a user has seen never comes to mean something else
    for number, repeat in enumerate(repeats):
        id = short_hash(repeat.showings[0].feed, round(repeat.showings[0].start_s), length=8)
        while number not in ids:
            if id not in taken:
                taken.add(ids.setdefault(number, id))
            id = short_hash(id, length=8)
    return [ids[number] for number in range(len(repeats))]


class _Feeds:
    """For each feed, the zero of its own seconds at any time, and what references explain."""

    def __init__(self, store: Store, reruns: Sequence[StoredRerun]) -> None:
        self._zeros: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for each in reruns:
            self._zeros[each.rerun.feed].append((each.showing[1], each.epoch_s))
            self._zeros[each.rerun.source_feed].append((each.source[1], each.source_epoch_s))
        exists = cache(References(store).get)
        self._named: dict[str, list[tuple[float, float]]] = {}
        for feed, zeros in self._zeros.items():
            zeros.sort()
            undated = {round(zero_s, 1) for _, zero_s in zeros if zero_s < 0}
            since = None if undated else date_of(zeros[0][0] - MAX_REFERENCE_S)
            self._named[feed] = sorted(
                (zero_s + span_of(airing)[0], zero_s + span_of(airing)[1])
                for airing in Airings(store).find(feed=feed, since=since)
                if exists(airing.reference)
                for zero_s in ([0.0] if airing.start else undated)
            )

    def zero_s(self, showing: Showing) -> float:
        zeros = self._zeros[showing.feed]
        return zeros[max(bisect_left(zeros, (showing.end_s, 0)) - 1, 0)][1]

    def is_named(self, showing: Showing) -> bool:
        named = self._named[showing.feed]
        after = bisect_left(named, (showing.end_s, 0))
        near = named[max(after - _NEARBY, 0) : after]
        return sum(overlap_s(showing[1:], span) for span in near) > 0.6 * showing.length_s


def _describe(id: str, repeat: Repeat, feeds: _Feeds) -> ItemRecord:
    showings = tuple(
        ItemShowing(
            each.feed,
            date_of(each.start_s),
            date_of(each.end_s),
            round(each.start_s - feeds.zero_s(each), 3),
            round(each.end_s - feeds.zero_s(each), 3),
        )
        for each in repeat.showings
    )
    return ItemRecord(
        id=id,
        duration_s=round(repeat.length_s, 2),
        count=len(showings),
        first=showings[0].start,
        last=showings[-1].start,
        feeds=tuple(sorted({each.feed for each in showings})),
        showings=showings,
    )
