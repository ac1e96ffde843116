"""What repeats and has no name yet."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache

from msgspec.structs import replace

from rerunwatch.core.history.programmes import join_programmes
from rerunwatch.core.history.repeats import (
    SAME_END_S,
    OtherSource,
    Repeat,
    RerunLink,
    Showing,
    find_repeats,
    shown_s,
)
from rerunwatch.core.spans import overlap_s
from rerunwatch.daemon.airings.identity import span_of
from rerunwatch.daemon.history.reruns import date_of
from rerunwatch.daemon.records import MAX_REFERENCE_S, StoredRerun
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.kinds import BREAKS, IGNORED
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.store.repeats import Item, ItemList, ItemPart, ItemRecord, ItemShowing
from rerunwatch.daemon.text import short_hash

_NEARBY = 4  # airings that start before a showing ends, one of which may cover it

_Found = tuple[list[Item], dict[str, Repeat]]  # the items; and all that repeats, named or not


def find_items(store: Store) -> list[Item]:
    """The most often aired first, with those that are ignored. This writes nothing."""
    return _find(store, HistoryStore(store).archived_reruns())[0]


def update_items(store: Store) -> list[Item]:
    """Store the list too. From then on an item keeps its id, whichever showings expire."""
    return update_repeats(store, HistoryStore(store).archived_reruns())[0]


def update_repeats(store: Store, archived: Sequence[bytes]) -> _Found:
    """As `update_items`, for a caller that has read the archive's reruns."""
    history, (items, repeats) = HistoryStore(store), _find(store, archived)
    showings = {id: repeat.whole[-1] for id, repeat in repeats.items()}
    if showings != history.items():
        history.remember_items(showings)
    ItemList(store).replace([item for item in items if item.whole])
    return items, repeats


def in_order(store: Store, items: Sequence[Item]) -> list[Item]:
    """Marked as ignored where they are, and with the ignored ones that no longer air."""
    ignored = {each.id: each for _, each in IGNORED.filed(store)}
    marked = [replace(i, record=replace(i.record, ignored=i.record.id in ignored)) for i in items]
    for id in ignored.keys() - {item.record.id for item in items}:
        record = ItemRecord(
            id=id,
            duration_s=ignored[id].duration_s,
            count=0,
            in_breaks=0,
            first=None,
            last=None,
            feeds=(ignored[id].feed,),
            ignored=True,
            showings=(),
        )
        marked.append(Item(record, [], None))
    return sorted(marked, key=lambda i: (-i.record.count, min(i.whole, default=()), i.record.id))


def link_of(stored: StoredRerun) -> RerunLink:
    showings = Showing(*stored.showing), Showing(*stored.source)
    others = [OtherSource(*each) for each in stored.other_sources]
    return RerunLink(stored.rerun.id, *showings, stored.on_cuts, others)


def _find(store: Store, archived: Sequence[bytes]) -> _Found:
    reruns = {stored.rerun.id: stored for stored in HistoryStore(store).reruns(archived)}
    repeats = join_programmes(find_repeats(map(link_of, reruns.values())))
    found = dict(zip(_identify(store, repeats), repeats, strict=True))
    feeds, items = _Feeds(store, list(reruns.values())), []
    for id, repeat in found.items():
        parts, length_s = repeat.parts, repeat.length_s
        named = sum(all(map(feeds.is_named, parts.get(s, [s]))) for s in repeat.showings)
        if 2 * named <= len(repeat.showings):
            whole = sorted(repeat.whole, key=lambda each: abs(shown_s(each, parts) - length_s))
            rerun = reruns[repeat.link]
            # A rerun's thumbnail is of its start, so it is no picture of an item further in.
            opens = any(abs(s.start_s - rerun.showing[1]) < SAME_END_S for s in repeat.showings)
            place, broken = rerun.place if opens else None, [parts[s] for s in whole if s in parts]
            items.append(Item(_describe(id, repeat, feeds), whole, place, broken))
    return in_order(store, items), found


def _identify(store: Store, repeats: Sequence[Repeat]) -> list[str]:
    history = HistoryStore(store)
    listed, ignored = history.items(), {each.id: each for _, each in IGNORED.filed(store)}
    timeline = sorted((s, number) for number, each in enumerate(repeats) for s in each.showings)
    ids: dict[int, str] = {}
    unknown = dict(enumerate(repeats))  # new, or of a new length
    known = [*((id, each.showing) for id, each in ignored.items()), *listed.items()]
    for id, (feed, start_s, end_s) in known:
        after = bisect_left(timeline, (Showing(feed, (start_s + end_s) / 2, 0), 0))
        for showing, number in timeline[max(after - 1, 0) : after]:
            longer_s = max(end_s - start_s, showing.length_s)
            same = showing.feed == feed and overlap_s(showing[1:], (start_s, end_s)) > longer_s / 2
            if same and not (id in ignored and id in ids.values()):
                ids.setdefault(number, id)
                if ids[number] in ignored or abs(end_s - start_s - showing.length_s) < SAME_END_S:
                    unknown.pop(number, None)
    if unknown and (absent := [ignored[id] for id in sorted(ignored.keys() - ids.values())]):
        from rerunwatch.daemon.history.recognising import recognise  # slow to load

        ids |= recognise(history, absent, unknown)
    taken = {*listed, *ignored}  # one that a user has seen never comes to mean something else
    for number, repeat in enumerate(repeats):
        id = short_hash(repeat.showings[0].feed, round(repeat.showings[0].start_s), length=8)
        while number not in ids:
            if id not in taken:
                taken.add(ids.setdefault(number, id))
            id = short_hash(id, length=8)
    return [ids[number] for number in range(len(repeats))]


class _Feeds:
    """For each feed, the zero of its own seconds at any time, its airings and its breaks."""

    def __init__(self, store: Store, reruns: Sequence[StoredRerun]) -> None:
        self._zeros: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for each in reruns:
            self._zeros[each.rerun.feed].append((each.showing[1], each.epoch_s))
            self._zeros[each.rerun.source_feed].append((each.source[1], each.source_epoch_s))
            for other in map(OtherSource._make, each.other_sources):
                self._zeros[other.feed].append((other.start_s, other.epoch_s))
        exists = cache(References(store).get)
        self._named: dict[str, list[tuple[float, float]]] = {}
        self._breaks: dict[str, list[tuple[float, float]]] = {}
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
            self._breaks[feed] = sorted(
                (start_s, start_s + (each.end_s or each.start_s) - each.start_s)
                for _, each in BREAKS.filed(store, since, feed=feed)
                for start_s in (
                    [each.start.timestamp()] if each.start else [z + each.start_s for z in undated]
                )
            )

    def zero_s(self, showing: Showing) -> float:
        zeros = self._zeros[showing.feed]
        return zeros[max(bisect_left(zeros, (showing.end_s, 0)) - 1, 0)][1]

    def is_named(self, showing: Showing) -> bool:
        return _is_within(showing, self._named[showing.feed])

    def is_in_break(self, showing: Showing) -> bool:
        return _is_within(showing, self._breaks[showing.feed])


def _is_within(showing: Showing, spans: Sequence[tuple[float, float]]) -> bool:
    after = bisect_left(spans, (showing.end_s, 0))
    near = spans[max(after - _NEARBY, 0) : after]
    return sum(overlap_s(showing[1:], span) for span in near) > 0.6 * showing.length_s


def _describe(id: str, repeat: Repeat, feeds: _Feeds) -> ItemRecord:
    def times(each: Showing) -> tuple[datetime | None, datetime | None, float, float]:
        start_s, end_s = (round(time - feeds.zero_s(each), 3) for time in each[1:])
        return date_of(each.start_s), date_of(each.end_s), start_s, end_s

    showings = tuple(
        ItemShowing(
            each.feed, *times(each), tuple(ItemPart(*times(p)) for p in repeat.parts.get(each, ()))
        )
        for each in repeat.showings
    )
    return ItemRecord(
        id=id,
        duration_s=round(repeat.length_s, 2),
        parts=max(map(len, repeat.parts.values()), default=1),
        count=len(showings),
        in_breaks=sum(map(feeds.is_in_break, repeat.showings)),
        ignored=False,
        first=showings[0].start,
        last=showings[-1].start,
        feeds=tuple(sorted({each.feed for each in showings})),
        showings=showings,
    )
