"""From the store to a backup's entries, and back."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from rerunwatch.daemon.airings.writing import import_airings
from rerunwatch.daemon.backup.entries import (
    AiringEntry,
    Entry,
    FeedEntry,
    LibraryEntry,
    MovedEntry,
    ReferenceEntry,
    RepeatsEntry,
    RerunEntry,
    RowEntry,
    SpellEntry,
    VersionsEntry,
    format_of,
    read_backup,
    write_backup,
)
from rerunwatch.daemon.backup.validation import validate
from rerunwatch.daemon.backup.watched import WatchedImport, export_watched
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.store.airings import Airings, write_moves
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage, write_coverage
from rerunwatch.daemon.store.history import HistoryStore, write_rerun
from rerunwatch.daemon.store.kinds import TABLES
from rerunwatch.daemon.store.libraries import Libraries, write_library
from rerunwatch.daemon.store.references import References, has_signatures
from rerunwatch.daemon.times.moments import now

_BATCH = 1000
_NOUNS: dict[type, str] = {
    ReferenceEntry: "references",
    AiringEntry: "airings",
    SpellEntry: "blind spells",
    RerunEntry: "reruns",
}


def export(store: Store, path: Path, *, library_only: bool) -> dict[str, int]:
    """Returns how many of each kind of record were written."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path}: is not a regular file")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if format_of(file) is None:
                raise UserError(f"{path}: exists, and is not an earlier export")
    counts: Counter[str | None] = Counter()

    def entries() -> Iterator[Entry]:
        for entry in chain(_library(store, library_only), () if library_only else _log(store)):
            try:  # now, while the store is still there, and not when the backup is needed
                validate(entry)
            except UserError as error:
                id = getattr(getattr(entry, "record", None), "id", None)
                raise UserError(f"{repr(id) if id else 'a record'} in the store {error}") from None
            counts[_noun(entry)] += 1
            yield entry

    write_backup(path, entries())
    return {noun: count for noun, count in counts.items() if noun}


def _noun(entry: Entry) -> str | None:
    if isinstance(entry, RowEntry):
        return entry.table
    is_replaced = isinstance(entry, ReferenceEntry) and entry.record.replaced
    return "replaced versions" if is_replaced else _NOUNS.get(type(entry))


def _library(store: Store, leaving: bool) -> Iterator[Entry]:
    references = References(store)
    # The current versions first, as a replaced one is restored only beside its own.
    versions = sorted(references.every_version(absent=not leaving), key=lambda r: bool(r.replaced))
    for reference, parts in references.signatures(versions):
        if not parts and has_signatures(reference):
            lost = references.version(reference.id, reference.version) == reference
            cause = "has lost its signatures: remove it" if lost else "changed meanwhile: try again"
            raise UserError(f"version {reference.version} of {reference.id!r} {cause}")
        # A watched folder of the same name elsewhere would remove it for lack of its video.
        yield ReferenceEntry(replace(reference, folder=None) if leaving else reference, dict(parts))
    if not leaving:
        yield VersionsEntry(references.last_versions())


def _log(store: Store) -> Iterator[Entry]:
    """What was watched is read first and written last: it never covers an airing left out."""
    coverage, airings = Coverage(store), Airings(store)
    watched, libraries = export_watched(store), Libraries(store).all()
    yield from (AiringEntry(moment, airing) for moment, airing in airings.filed(with_rejected=True))
    moved = iter(airings.all_moved().items())
    while ids := dict(islice(moved, _BATCH)):
        yield MovedEntry(ids)
    for feed in watched:
        yield from map(SpellEntry, coverage.closed_spells(feed.feed))
    yield from _reruns(HistoryStore(store))
    for name, table in TABLES.items():
        yield from (RowEntry(name, *filed) for filed in table.filed(store))
    yield from map(LibraryEntry, libraries.values())
    yield from watched


def _reruns(history: HistoryStore) -> Iterator[Entry]:
    pictured = set()  # the reruns of one source share a thumbnail
    for stored in history.reruns():
        place = stored.place
        yield RerunEntry(stored, None if place in pictured else history.thumbnail(place))
        pictured.add(place)
    yield RepeatsEntry(history.items())


class Import:
    """Adds what the store lacks. Nothing is written until the whole backup has been checked."""

    def __init__(self, store: Store, *, library_only: bool, replacing: bool) -> None:
        self.added: Counter[str] = Counter()
        self.kept: list[str] = []  # the references that differ from the backup's
        self._agreed: set[str] = set()  # and those that are the same in both, by now
        self._store, self._library_only, self._replacing = store, library_only, replacing
        self._references = References(store)
        self._history = HistoryStore(store)

    @cached_property
    def _rerun_ids(self) -> set[str]:
        return {stored.rerun.id for stored in self._history.reruns()}

    def run(self, file: IO[bytes]) -> None:
        for entry in read_backup(file):
            validate(entry)
        watched = WatchedImport(self._store)
        for kind, group in groupby(read_backup(file), type):
            entries: Iterator[Any] = group
            if kind is ReferenceEntry:
                for entry in entries:
                    self._add_reference(entry)
            elif kind is AiringEntry and not self._library_only:
                filed = ((entry.filed, entry.record) for entry in entries)
                self.added["airings"] += import_airings(self._store, filed)
            elif not self._library_only:
                while batch := list(islice(entries, _BATCH)):
                    self._add_to_log(batch, watched)

    def _add_reference(self, entry: ReferenceEntry) -> None:
        new = replace(entry.record, folder=None) if self._library_only else entry.record
        if new.replaced:
            if new.id in self._agreed:
                self.added["replaced versions"] += self._references.put_replaced(new, entry.parts)
            return
        old = self._references.latest(new.id)
        if new.absent and (self._library_only or (old and not old.absent)):
            return
        same = old and (old.content, old.title, old.tags) == (new.content, new.title, new.tags)
        if old and not (same or self._replacing):
            self.kept.append(new.id)
            return
        self._agreed.add(new.id)
        completes = old and old.is_format_1 and not new.is_format_1
        if old and same and bool(old.absent) == bool(new.absent) and not completes:
            return
        if not (old and old.content == new.content):
            self._references.skip_versions({new.id: new.version - 1})
        # What it replaces here is outdated from now on, whenever it was added elsewhere.
        stored = self._references.put(replace(new, added=now()) if old else new, entry.parts)
        if stored and old:
            Airings(self._store).relabel(stored)
        self.added["references"] += 1

    def _add_to_log(self, batch: list[Any], watched: WatchedImport) -> None:
        with self._store.redis.pipeline() as transaction:
            if isinstance(batch[0], RowEntry):
                self._add_rows(transaction, batch)
            for entry in batch:
                match entry:
                    case VersionsEntry(last):
                        self._references.skip_versions(last)
                    case MovedEntry(ids):
                        self._add_moves(ids)
                    case SpellEntry(spell):
                        write_coverage(transaction, spell)
                    case RerunEntry(stored, thumbnail) if stored.rerun.id not in self._rerun_ids:
                        write_rerun(transaction, stored, thumbnail)
                        self.added["reruns"] += 1
                    case RepeatsEntry(items) if items and not self._history.items():
                        self._history.remember_items(items)
                    case LibraryEntry(library):
                        write_library(transaction, library)
                    case FeedEntry():
                        watched.add_feed(transaction, entry)
                        transaction.execute()  # the next entry may be of the same feed
            replies = transaction.execute()
        if isinstance(batch[0], SpellEntry):
            self.added["blind spells"] += sum(replies)

    def _add_rows(self, transaction: Any, batch: list[RowEntry]) -> None:
        rows = defaultdict(list)
        for entry in batch:
            rows[entry.table].append((entry.filed, entry.record))
        for name, own in rows.items():
            known = {row.id for row in TABLES[name].get(self._store, [row.id for _, row in own])}
            TABLES[name].write(transaction, new := [e for e in own if e[1].id not in known])
            self.added[name] += len(new)

    def _add_moves(self, ids: dict[str, str]) -> None:
        """An id that this log knows keeps its meaning."""
        log = Airings(self._store)
        known = {*log.moved(list(ids)), *(airing.id for airing in log.get(list(ids)))}
        write_moves(self._store.redis, {old: new for old, new in ids.items() if old not in known})
