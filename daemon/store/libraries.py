"""The sets of references that were looked for. Each is stored once, under a hash of its ids.

A reference's first version goes by its id. Each later one is listed too, by its `version_id`.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from rerunwatch.daemon.store.connection import PREFIX, Store
from rerunwatch.daemon.text import short_hash

_LIBRARIES = PREFIX + "libraries"


class LibraryRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """The ids of `base`, if there is one, with these changes."""

    name: str
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    base: str = ""


def version_id(id: str, version: int) -> str:
    return id if version <= 1 else f"{id}\t{version}"  # no id has a tab


def library_name(ids: Collection[str]) -> str:
    return short_hash("\n".join(sorted(ids)), length=16)


EMPTY = library_name(())


def whole_library(ids: Collection[str]) -> LibraryRecord:
    return LibraryRecord(library_name(ids), tuple(sorted(ids)))


def write_library(transaction: Any, record: LibraryRecord) -> None:
    """The first record of a name stays, so no library can come to be its own base."""
    transaction.hsetnx(_LIBRARIES, record.name, msgspec.json.encode(record))


class Libraries:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._last: tuple[str, frozenset[str]] = EMPTY, frozenset()
        self._changes = 0  # since the last one that was written whole

    def put(self, name: str, ids: frozenset[str]) -> None:
        """Store a library, if Redis lacks it: as a change to the last one, where that is less."""
        base, base_ids = self._last
        if not self._redis.hexists(_LIBRARIES, name):
            added, removed = sorted(ids - base_ids), sorted(base_ids - ids)
            self._changes += len(added) + len(removed)
            record = LibraryRecord(name, tuple(added), tuple(removed), base)
            if self._changes >= len(ids) or not self._redis.hexists(_LIBRARIES, base):
                record, self._changes = whole_library(ids), 0
            write_library(self._redis, record)
        self._last = name, ids

    def all(self) -> dict[str, LibraryRecord]:
        stored = (record for _, record in self._redis.hscan_iter(_LIBRARIES, count=1000))
        records = (msgspec.json.decode(record, type=LibraryRecord) for record in stored)
        return {record.name: record for record in records}

    def masks(self, bits: Mapping[str, int]) -> dict[str, int]:
        """For each library, the sum of the bits of those of these references that it has."""
        records = self.all() if bits else {}
        masks: dict[str, int] = {}
        for name in list(records):
            chain = []
            while record := records.pop(name, None):
                chain.append(record)
                name = record.base
            for record in reversed(chain):
                added, removed = (
                    sum(bits[id] for id in bits.keys() & ids)
                    for ids in (record.added, record.removed)
                )
                masks[record.name] = masks.get(record.base, 0) & ~removed | added
        return masks

    def prune(self, records: Mapping[str, LibraryRecord], used: Iterable[str]) -> None:
        """Delete those of these records that no library in use is built on."""
        unused = dict(records)
        for name in used:
            while record := unused.pop(name, None):
                name = record.base
        if unused:
            self._redis.hdel(_LIBRARIES, *unused)
