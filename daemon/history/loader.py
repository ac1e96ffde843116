"""The history's search structure, built from the stored segments and following their changes."""

import heapq
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.packing import inflate
from rerunwatch.core.history.history import History
from rerunwatch.core.history.repeats import Showing
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.spans import Span, overlap_s
from rerunwatch.daemon.store.cache import Cache, StoredParts
from rerunwatch.daemon.store.history import (
    PAGE,
    HistoryEntry,
    HistoryPage,
    HistoryStore,
    segment_key,
)

log = logging.getLogger(__name__)

_PARTS = ("track", "sound")  # the outline is opened at once, and not kept
_COMMAND_CACHE_BYTES = 64e6
_MAX_MISDATED = 50_000  # half an hour of 800 feeds
_MARGIN_S = 5.0


def key_of(segment: Segment) -> str:
    return segment_key(segment.reel, segment.start_s)


def opened(archived: Iterable[Mapping[str, bytes]]) -> Iterator[Segment]:
    for parts in archived:
        try:
            yield Segment(parts)
        except FormatError as error:
            log.error("Half a minute of the archive is left out: %s", error)


class HistoryLoader:
    """Holds each segment's outline, and leaves its track in Redis. It never asks for a page."""

    def __init__(self, cache: Cache) -> None:
        self.history, self.cache = History(), cache
        self._segments: dict[str, Segment] = {}
        self._stored: list[tuple[int, str]] = []  # a heap of numbers and keys
        self._redated: set[str] = set()  # by this daemon, which knows better than the log
        self.misdated: deque[tuple[str, Span]] = deque(maxlen=_MAX_MISDATED)  # reels' old dates
        self.redatings = 0

    def __len__(self) -> int:
        return len(self._segments)

    def sealed(self, segment: Segment) -> None:
        """One of this daemon's own, which is in the history already, but not yet in Redis."""
        self._segments[key_of(segment)] = segment

    def stored(self, segment: Segment, number: int) -> None:
        if self._segments.get(key := key_of(segment)) is segment:
            own, parts = segment.parts, self._leave_in_redis(segment, key, number)
            for name in own.keys() & _PARTS:
                self.cache.keep(parts, name, own[name])

    def recall(self, segment: Segment) -> bool:
        """Add one from the archive, until it is dropped. False if it is here already."""
        if is_new := (key := key_of(segment)) not in self._segments:
            self._segments[key] = segment
            self.history.add(segment)
        return is_new

    def redated(self, reel: str, segments: Iterable[Segment], old: list[Span]) -> None:
        """A reel no longer has these dates. The segments are this daemon's own."""
        self._redated.update(map(key_of, segments))
        self.misdated.extend((reel, span) for span in old)
        self.redatings += bool(old)

    def drop(self, key: str) -> None:
        self._redated.discard(key)
        if segment := self._segments.pop(key, None):
            self.history.remove(segment)
            if isinstance(segment.parts, StoredParts):
                self.cache.forget(segment.parts)

    def apply(self, page: HistoryPage, wanted: Callable[[Segment], bool] | None = None) -> bool:
        """Take in a page, and let some of what has expired go. Returns whether more has."""
        for entry in page.entries:
            if entry.key not in (self._redated if entry.redated else self._segments):
                self._add(entry, wanted)
        return self.expire(page.oldest)

    def expire(self, oldest: float) -> bool:
        """Let some of those go that are numbered below this. Returns whether there are more."""
        for _ in range(PAGE):
            if not self._stored or self._stored[0][0] >= oldest:
                return False
            self.drop(heapq.heappop(self._stored)[1])
        return True

    def _add(self, entry: HistoryEntry, wanted: Callable[[Segment], bool] | None) -> None:
        try:
            segment = Segment({"outline": inflate(entry.outline)})
        except FormatError as error:
            log.error("Half a minute of the history is left out: %s", error)
            return
        if known := self._segments.get(entry.key):
            self.redated(known.reel, [], known.epochs.dates(known.span))
            known.epochs = segment.epochs
        elif wanted is None or wanted(segment):
            self._segments[entry.key] = segment
            self._leave_in_redis(segment, entry.key, entry.number)
            self.history.add(segment)

    def _leave_in_redis(self, segment: Segment, key: str, number: int) -> StoredParts:
        parts = segment.parts = StoredParts(self.cache, key, _PARTS)
        heapq.heappush(self._stored, (number, key))
        return parts


def load_history(store: HistoryStore, wanted: Callable[[Segment], bool] | None = None) -> History:
    """For a command: all that is stored now, or the wanted segments of it."""
    return loaded(store, wanted).history


def loaded(store: HistoryStore, wanted: Callable[[Segment], bool] | None = None) -> HistoryLoader:
    loader, cursor, more = HistoryLoader(Cache(store.part, _COMMAND_CACHE_BYTES)), "-", True
    while more:
        loader.apply(page := store.read(cursor), wanted)
        cursor, more = page.cursor, page.more
    return loader


def load_around(store: HistoryStore, showings: Sequence[Showing]) -> History:
    """Only the segments that hold these stretches, from Redis and from the archive."""

    def is_wanted(segment: Segment) -> bool:
        own = [each[1:] for each in showings if each.feed == segment.feed]
        dates = segment.epochs.dates((segment.start_s - _MARGIN_S, segment.end_s + _MARGIN_S))
        return any(overlap_s(span, near) for span in own for near in dates)

    loader = loaded(store, is_wanted)
    if store.archive:
        with (archive := store.archive()).database.optional("The older history is left out"):
            for feed, start_s, end_s in showings:
                span = start_s - _MARGIN_S, end_s + _MARGIN_S
                for segment in opened(archive.segments_during(feed, span)):
                    loader.recall(segment)
    return loader.history
