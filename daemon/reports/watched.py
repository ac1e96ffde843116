"""When each feed was watched for each reference, which is what a report's silence is worth.

Sets of references are bit masks over those that the report asks about.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate, pairwise, product
from operator import xor

from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.records import Checkpoint
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import (
    EVERY_REFERENCE,
    SINCE_ADDED,
    Coverage,
    LibraryChange,
    Search,
)
from rerunwatch.daemon.store.libraries import EMPTY, Libraries, version_id
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import now, span

_ANYTHING = 1  # the bit of every library that is not empty


class _Masks:
    """Which of some references each library had."""

    def __init__(
        self, store: Store, references: Collection[str], surely_held: Iterable[tuple[str, Span]]
    ) -> None:
        self.bits = {id: 2 << number for number, id in enumerate(references)}
        self._stored = Libraries(store).masks(self.bits)
        flips: defaultdict[float, int] = defaultdict(int)
        for id, held in surely_held:
            for edge in held:
                flips[edge] ^= self.bits[id]
        self.added_edges = sorted(flips)
        self._added = list(accumulate(map(flips.__getitem__, self.added_edges), xor, initial=0))

    def of(self, library: str, moment: float) -> int:
        if library == SINCE_ADDED:
            return _ANYTHING | self._added[bisect_right(self.added_edges, moment)]
        if library == EVERY_REFERENCE:
            return -1
        return 0 if library == EMPTY else _ANYTHING | self._stored.get(library, 0)


def _surely_held(
    store: Store, references: Collection[str], since: datetime | None
) -> Iterator[tuple[str, Span]]:
    """When references were in the library, going by their records and their airings."""
    library, log = References(store).all() if references else {}, Airings(store)
    kept = References(store).every_version() if references else []
    later = {version_id(each.id, each.version): each for each in kept if each.version > 1}
    for id in references:
        if id in later:
            yield id, (later[id].added.timestamp(), math.inf)
            continue
        current = library.get(id)
        known = [current.added.timestamp(), math.inf] if current else []
        if not current or current.version > 1:  # `added` is the latest version's
            for newest_first in (False, True)[: 1 if current else 2]:
                airings = log.find(reference=id, since=since, newest_first=newest_first)
                airing = next((each for each in airings if each.start), None)
                if airing and airing.start and not (current and airing.version >= current.version):
                    known.append(airing.start.timestamp())
        if known:
            yield id, (min(known), max(known))


def library_spans(changes: Sequence[LibraryChange]) -> Iterator[tuple[float, float, str]]:
    """From when to when a live feed had each library."""
    edges = [-math.inf, *(change.since.timestamp() for change in changes), math.inf]
    names = [SINCE_ADDED, *(change.library for change in changes)]
    return ((start, end, name) for (start, end), name in zip(pairwise(edges), names, strict=True))


class Watched:
    """Of one feed. Between two of its edges, the references that were looked for stay the same."""

    def __init__(
        self,
        masks: _Masks,
        live: Spans,
        changes: Sequence[LibraryChange],
        searches: Sequence[Search],
    ) -> None:
        self._bits, self._live = masks.bits, live
        parts = [(*part, True) for part in library_spans(changes)]
        parts += [
            (*span(each.start, each.end), each.library, each.looked_back) for each in searches
        ]
        edges = sorted({*masks.added_edges, *(edge for part in parts for edge in part[:2])})
        self._edges = edges
        self._while_live, self._throughout = [0] * len(edges), [0] * len(edges)
        for start, end, library, needs_live in parts:
            sought = self._while_live if needs_live else self._throughout
            for number in range(bisect_left(edges, start), bisect_left(edges, end)):
                sought[number] |= masks.of(library, edges[number])

    def spans(self) -> Spans:
        """When anything at all was looked for."""
        spans: list[Span] = []
        for number, part in enumerate(pairwise(self._edges)):
            if self._throughout[number]:
                spans.append(part)
            elif self._while_live[number]:
                spans += self._live.within(*part)
        return Spans(spans)

    def seconds(self, start: float, end: float, references: Iterable[str] = ()) -> float:
        """For how long all of these were looked for; with none given, anything at all."""
        wanted = self._mask(references)
        return sum(s for s, sought in self._parts(start, end) if sought & wanted == wanted)

    def _mask(self, references: Iterable[str]) -> int:
        return sum(self._bits[id] for id in set(references)) or _ANYTHING

    def _parts(self, start: float, end: float) -> Iterator[tuple[float, int]]:
        edges = self._edges
        for number in range(bisect_right(edges, start) - 1, bisect_left(edges, end)):
            first, last = max(start, edges[number]), min(end, edges[number + 1])
            live_s = self._live.seconds(first, last)
            yield live_s, self._while_live[number] | self._throughout[number]
            yield last - first - live_s, self._throughout[number]


def known_feeds(store: Store) -> list[str]:
    coverage = Coverage(store)
    return sorted({*Airings(store).feeds(), *coverage.checkpoints(), *coverage.searched_feeds()})


def live_spans(
    store: Store,
    checkpoint: Checkpoint | None,
    since: datetime | None = None,
    until: datetime | None = None,
    *,
    settled: bool,
) -> Spans:
    """When a feed's pictures were seen live. `settled` leaves out those still being judged."""
    if not (checkpoint and checkpoint.first_watched and checkpoint.watched_until):
        return Spans()
    first = max(filter(None, [checkpoint.first_watched, Airings(store).pruned_before(), since]))
    undecided = [checkpoint.watched_until, *(a.start for a in checkpoint.on_air if a.start)]
    spells = Coverage(store).live_spells(checkpoint, since, until)
    blind = Spans(span(spell.start, spell.end) for spell in spells)
    return Spans([span(first, min(undecided) if settled else now())]) - blind


def watched_feeds(
    store: Store,
    feeds: Iterable[str],
    references: Collection[str] = (),
    since: datetime | None = None,
    until: datetime | None = None,
    *,
    settled: bool = False,
) -> dict[str, Watched]:
    """It can be asked about these references only, and about no time outside the period."""
    coverage = Coverage(store)
    # Each record is read before those that it relies on, as a daemon may be writing.
    records = {
        feed: (
            live_spans(store, coverage.checkpoint(feed), since, until, settled=settled),
            coverage.library_changes(feed, since),
            coverage.searches(feed, since),
        )
        for feed in feeds
    }
    unnamed = any(_has_format_1(*own) for own in records.values())
    masks = _Masks(store, references, _surely_held(store, references, since) if unnamed else ())
    return {feed: Watched(masks, *own) for feed, own in records.items()}


def _has_format_1(live: Spans, changes: list[LibraryChange], searches: list[Search]) -> bool:
    named_from = changes[0].since.timestamp() if changes else math.inf
    return bool(live.within(0, named_from)) or any(s.library == SINCE_ADDED for s in searches)


def watched_share(
    feeds: Sequence[Watched], start: float, end: float, references: Collection[str] = ()
) -> float:
    """The mean over feeds and references. Rounded down, so 1 means that no moment is missing."""
    return share_of_spans(feeds, [(start, end)])(references) if feeds and start < end else 0.0


def share_of_spans(
    feeds: Sequence[Watched], spans: Sequence[Span]
) -> Callable[[Collection[str]], float]:
    """Like `watched_share` over several spans, which are read once for any number of references."""
    seconds: defaultdict[int, float] = defaultdict(float)  # by what was looked for
    for feed, (start, end) in product(feeds, spans):
        for length_s, sought in feed._parts(start, end):
            seconds[sought] += length_s / len(feeds)
    whole_s = sum(end - start for start, end in spans)

    def share(references: Collection[str]) -> float:
        wanted = feeds[0]._mask(references) if feeds else _ANYTHING
        total = sum(s * (sought & wanted).bit_count() for sought, s in seconds.items())
        watched_s = total / wanted.bit_count()
        return min(1.0, math.floor(1e4 * (watched_s + 0.002) / (whole_s + 0.001)) / 1e4)

    return share
