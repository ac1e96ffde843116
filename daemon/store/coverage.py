"""When each feed was watched, and for which references: live, in recordings and looking back."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.records import BlindSpell, Checkpoint
from rerunwatch.daemon.store.connection import LEASE, PREFIX, Store, atomically
from rerunwatch.daemon.store.indexes import pages
from rerunwatch.daemon.store.libraries import EMPTY, Libraries, whole_library, write_library
from rerunwatch.daemon.text import short_hash
from rerunwatch.daemon.times.moments import span, utc

# An airing this young may not have been recognised yet, so a kill's blind spell reaches back.
UNSETTLED = timedelta(seconds=5)

_CHECKPOINTS = PREFIX + "feeds"
_SPELLS = PREFIX + "blind:"  # scored by end, which finds every spell that reaches into a period
_SEARCHES = PREFIX + "filled:"  # likewise
_CHANGES = PREFIX + "library-changes:"
_DISMISSED = PREFIX + "feeds:dismissed"  # and until when each had been watched
_OVERLAPPING = 20  # spells that may end while another lasts, as one that Redis lost can
_NEVER_S = 2.5e11  # near the end of the year 9999
_LET_GO = ("daemon_stopped", "feed_removed", "handed_over", "no_room")
_HISTORY_STEP_S = 2.5  # history that stops for longer than this has a hole

# Format 1 named no libraries. These stand for what its records meant.
EVERY_REFERENCE = "*"  # in a recording
SINCE_ADDED = ""  # live: each reference, from when it was added


class Search(Struct, frozen=True, array_like=True):
    """A stretch of a feed that was searched for a library's references after it aired."""

    start: datetime
    end: datetime
    library: str = EVERY_REFERENCE
    looked_back: bool = False  # in the history, which has nothing of the blind spells


class LibraryChange(Struct, frozen=True):
    """From `since` until its next change, a live feed was watched for this library."""

    feed: str
    since: datetime
    library: str


class Retraction(Struct, frozen=True):
    """Takes back a record that was dated by a wrong clock."""

    record: BlindSpell | LibraryChange
    and_later: bool = False  # with every change of library that is dated after it


CoverageRecord = BlindSpell | LibraryChange | Retraction


def write_coverage(transaction: Any, record: CoverageRecord) -> None:
    match record:
        case BlindSpell(feed=feed, end=end):
            assert end  # an open one lives in its feed's checkpoint
            transaction.zadd(_SPELLS + feed, {msgspec.json.encode(record): end.timestamp()})
        case LibraryChange(feed, since):
            write_coverage(transaction, Retraction(record))  # of two at one moment, the last holds
            transaction.zadd(_CHANGES + feed, {msgspec.json.encode(record): since.timestamp()})
        case Retraction(BlindSpell() as spell):
            transaction.zrem(_SPELLS + spell.feed, msgspec.json.encode(spell))
        case Retraction(LibraryChange(feed, since), and_later):
            last = math.inf if and_later else since.timestamp()
            transaction.zremrangebyscore(_CHANGES + feed, since.timestamp(), last)


def write_search(transaction: Any, feed: str, search: Search) -> None:
    transaction.zadd(_SEARCHES + feed, {msgspec.json.encode(search): search.end.timestamp()})


def write_scan(
    transaction: Any,
    feed: str,
    spans: Sequence[tuple[datetime, datetime]],
    references: Collection[str],
) -> None:
    """Queue the record that these stretches of a recording were searched for these references."""
    write_library(transaction, library := whole_library(references))
    for start, end in spans:
        write_search(transaction, feed, Search(start, end, library.name))


def write_checkpoint(transaction: Any, checkpoint: Checkpoint) -> None:
    transaction.hset(_CHECKPOINTS, checkpoint.feed, msgspec.json.encode(checkpoint))


def spell_after(checkpoint: Checkpoint) -> BlindSpell | None:
    """The spell that a feed is in when the daemon that wrote its checkpoint is gone."""
    if checkpoint.blind or checkpoint.watched_until is None:
        return checkpoint.blind
    feed, start = checkpoint.feed, checkpoint.watched_until
    id = short_hash(feed, start.timestamp(), "daemon_killed")
    return BlindSpell(id=id, feed=feed, start=start, cause="daemon_killed")


class Coverage:
    def __init__(self, store: Store) -> None:
        self._store, self._redis, self._libraries = store, store.redis, Libraries(store)

    def checkpoints(self) -> dict[str, Checkpoint]:
        records = self._redis.hvals(_CHECKPOINTS)
        checkpoints = (msgspec.json.decode(record, type=Checkpoint) for record in records)
        return {checkpoint.feed: checkpoint for checkpoint in checkpoints}

    def checkpoint(self, feed: str) -> Checkpoint | None:
        record = self._redis.hget(_CHECKPOINTS, feed)
        return msgspec.json.decode(record, type=Checkpoint) if record else None

    def is_held(self, checkpoint: Checkpoint) -> bool:
        return bool(self.held([checkpoint]))

    def held(self, checkpoints: Iterable[Checkpoint]) -> set[str]:
        """The live feeds that a running daemon is watching, or trying to."""
        live = [
            each
            for each in checkpoints
            if each.watched_until and not (each.blind and each.blind.cause in _LET_GO)
        ]
        running = {name for name in {c.daemon for c in live} if self._redis.exists(LEASE + name)}
        return {each.feed for each in live if each.daemon in running}

    def dismiss(self, checkpoint: Checkpoint) -> None:
        """Stop listing a feed until it is watched again. Its log stays."""
        self._redis.hset(_DISMISSED, checkpoint.feed, str(checkpoint.watched_until))

    def dismissed(self, checkpoints: Iterable[Checkpoint]) -> set[str]:
        marks = self._redis.hgetall(_DISMISSED)
        return {
            c.feed
            for c in checkpoints
            if marks.get(c.feed.encode()) == str(c.watched_until).encode()
        }

    def blind_spells(
        self, feed: str | None = None, since: datetime | None = None, until: datetime | None = None
    ) -> list[BlindSpell]:
        """The spells that reach into a period, less what recordings have filled."""
        spells: list[BlindSpell] = []
        checkpoints = [self.checkpoint(feed)] if feed else self.checkpoints().values()
        for checkpoint in filter(None, checkpoints):
            filled = recorded(self.searches(checkpoint.feed, since))
            for spell in self.live_spells(checkpoint, since):
                spells += _outside(spell, filled)
        return sorted(
            (
                spell
                for spell in spells
                if not (until and spell.start >= until)
                and not (since and spell.end and spell.end <= since)
            ),
            key=lambda spell: (spell.start, spell.feed),
        )

    def newest_spells(
        self, checkpoint: Checkpoint, since: datetime | None, until: datetime | None
    ) -> Iterator[BlindSpell]:
        """As `blind_spells`, but the latest first, and read only as far as they are taken."""
        feed, edge = checkpoint.feed, until or utc(_NEVER_S)
        filled = recorded(self.searches(feed, since))
        period = repr(_score(since)), f"({edge.timestamp()!r}"
        earlier = pages(self._store, _SPELLS + feed, *period, reverse=True)
        decoded = ({msgspec.json.decode(r, type=BlindSpell) for r, _ in page} for page in earlier)
        latest = {*self.live_spells(checkpoint, edge, edge), *next(decoded, ())}
        for page in chain([latest], decoded):
            parts = (part for spell in page for part in _outside(spell, filled))
            for part in sorted(parts, key=lambda spell: (spell.start, spell.id), reverse=True):
                if part.start < edge and not (since and part.end and part.end <= since):
                    yield part

    def count_spells(self, feed: str, since: datetime, until: datetime) -> int:
        return int(self._redis.zcount(_SPELLS + feed, since.timestamp(), until.timestamp()))

    def closed_spells(
        self, feed: str, since: datetime | None = None, until: datetime | None = None
    ) -> list[BlindSpell]:
        """As they are stored, with nothing filled. A few that start after `until` come too."""
        key, last = _SPELLS + feed, until.timestamp() if until else math.inf
        records = self._redis.zrangebyscore(key, _score(since), last)
        if until:
            records += self._redis.zrangebyscore(key, f"({last!r}", math.inf, 0, _OVERLAPPING)
        return [msgspec.json.decode(record, type=BlindSpell) for record in records]

    def live_spells(
        self, checkpoint: Checkpoint, since: datetime | None, until: datetime | None = None
    ) -> list[BlindSpell]:
        """The closed spells and the open one, with nothing filled."""
        spells = self.closed_spells(checkpoint.feed, since, until)
        current = checkpoint.blind if self.is_held(checkpoint) else spell_after(checkpoint)
        if current and all(spell.id != current.id for spell in spells):
            spells.append(current)
        return spells

    def searched_feeds(self) -> list[str]:
        """Some may never have been live."""
        return self._store.suffixes(_SEARCHES)

    def searches(self, feed: str, since: datetime | None = None) -> list[Search]:
        records = self._redis.zrangebyscore(_SEARCHES + feed, _score(since), math.inf)
        return [msgspec.json.decode(record, type=Search) for record in records]

    def library_changes(self, feed: str, since: datetime | None = None) -> list[LibraryChange]:
        """In order, from the one that was in force at `since`."""
        key, score = _CHANGES + feed, _score(since)
        earlier, later = atomically(
            self._redis,
            ("ZREVRANGEBYSCORE", key, score, -math.inf, "LIMIT", 0, 1),
            ("ZRANGEBYSCORE", key, f"({score!r}", math.inf),
        )
        return [msgspec.json.decode(record, type=LibraryChange) for record in earlier + later]

    def looked_back(
        self, references: Collection[str], history: Mapping[str, Iterable[Span]]
    ) -> None:
        """Record that these stretches of each feed's history were searched for these references."""
        library = whole_library(references)
        with self._redis.pipeline() as transaction:
            for feed, stretches in history.items():
                if not references or not (dated := [each for each in stretches if each[0] > 0]):
                    continue
                first, last = min(dated)[0], max(end for _, end in dated)
                # Spells are left out again by whoever reads this, so one record can span many.
                spells = [span(s.start, s.end) for s in self.closed_spells(feed, utc(first))]
                for start, end in Spans(dated + spells, _HISTORY_STEP_S).within(first, last):
                    search = Search(utc(start), utc(end), library.name, looked_back=True)
                    write_search(transaction, feed, search)
            if len(transaction):
                write_library(transaction, library)
                transaction.execute()

    def forget_looking_back_after(self, feed: str, moment: datetime) -> None:
        """A clock that was ahead made it seem that a time still to come had been searched."""
        with self._redis.pipeline() as transaction:
            for search in self.searches(feed, moment):
                if search.looked_back:
                    transaction.zrem(_SEARCHES + feed, msgspec.json.encode(search))
                    if search.start < moment:
                        write_search(transaction, feed, replace(search, end=moment))
            transaction.execute()

    def prune_searches(self, before: datetime) -> None:
        """Forget that anything earlier was searched after it aired."""
        for feed in self.searched_feeds():
            key, commands = _SEARCHES + feed, list[tuple[object, ...]]()
            for record, score in self._redis.zrange(key, 0, -1, withscores=True):
                search = msgspec.json.decode(record, type=Search)
                if search.start < before:
                    commands.append(("ZREM", key, record))
                    if search.end > before:
                        rest = msgspec.json.encode(replace(search, start=before))
                        commands.append(("ZADD", key, score, rest))
            atomically(self._redis, *commands)

    def prune_live(self, before: datetime) -> None:
        """Delete the spells and libraries of earlier times, which no longer count as watched."""
        libraries = self._libraries.all()  # first, so that one stored meanwhile stays
        used: set[str] = set()
        for feed in self.checkpoints():
            self._redis.zremrangebyscore(_SPELLS + feed, -math.inf, before.timestamp())
            if changes := self.library_changes(feed, before):
                first = changes[0].since.timestamp()
                self._redis.zremrangebyscore(_CHANGES + feed, -math.inf, f"({first!r}")
            used.update(change.library for change in changes)
        for feed in self.searched_feeds():
            used.update(search.library for search in self.searches(feed))
        self._libraries.prune(libraries, used)


def recorded(searches: Iterable[Search]) -> Spans:
    """The time of which a recording was searched for anything."""
    scans = (each for each in searches if not each.looked_back and each.library != EMPTY)
    return Spans(span(each.start, each.end) for each in scans)


def _score(since: datetime | None) -> float:
    return since.timestamp() if since else -math.inf


def _outside(spell: BlindSpell, filled: Spans) -> Iterator[BlindSpell]:
    whole = span(spell.start, spell.end)
    if not (parts := filled.within(*whole)):
        yield spell
        return
    for start, end in Spans([whole]) - Spans(parts):
        yield replace(spell, start=utc(start), end=utc(end) if end < math.inf else None)
