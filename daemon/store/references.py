"""The library: each reference's record, and the signatures of its current version."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from rerunwatch.daemon.names import token
from rerunwatch.daemon.records import Reference
from rerunwatch.daemon.store.connection import META, PREFIX, Store
from rerunwatch.daemon.store.parts import Parts as Parts
from rerunwatch.daemon.store.parts import join, read_part, split

_RECORDS = PREFIX + "references"
_VERSIONS = PREFIX + "versions"  # outlives removal, so that no version number is used twice
_UNSEARCHED = PREFIX + "unsearched"  # the references that the history has yet to be searched for
_FETCHED_AT_ONCE = 50
_decode = msgspec.json.Decoder(Reference).decode


def signatures_key(reference: Reference) -> str:
    return f"{PREFIX}signatures:{reference.version}:{reference.id}"


class References:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis

    def revision(self) -> tuple[bytes | None, ...]:
        """The store's identity, and a token that changes whenever the library does."""
        return tuple(self._redis.hmget(META, "identity", "library"))

    def get(self, id: str) -> Reference | None:
        record = self._redis.hget(_RECORDS, id)
        return _decode(record) if record else None

    def all(self) -> dict[str, Reference]:
        references = map(_decode, self._redis.hvals(_RECORDS))
        return {reference.id: reference for reference in sorted(references, key=lambda r: r.id)}

    def signatures(self, references: Sequence[Reference]) -> Iterator[tuple[Reference, Parts]]:
        """The parts of each reference; none for one that was replaced or removed meanwhile."""
        for first in range(0, len(references), _FETCHED_AT_ONCE):
            group = references[first : first + _FETCHED_AT_ONCE]
            with self._redis.pipeline(transaction=False) as pipeline:
                for reference in group:
                    pipeline.hgetall(signatures_key(reference))
                yield from zip(group, map(join, pipeline.execute()), strict=True)

    def outlines(self, references: Sequence[Reference]) -> Iterator[tuple[Reference, Parts]]:
        """The same, with only the part that the index needs."""
        found = read_part(self._redis, [signatures_key(each) for each in references], "outline")
        for reference, outline in zip(references, found, strict=True):
            yield reference, {"outline": outline} if outline else {}

    def part(self, key: str, name: str) -> bytes:
        return read_part(self._redis, [key], name)[0]

    def unsearched(self) -> dict[str, int]:
        """The version of each reference whose past airings nobody has looked for yet."""
        return {id.decode(): int(v) for id, v in self._redis.hgetall(_UNSEARCHED).items()}

    def searched(self, versions: dict[str, int]) -> None:
        def write(transaction: Any) -> None:
            found = zip(versions, transaction.hmget(_UNSEARCHED, list(versions)), strict=True)
            done = [id for id, version in found if int(version or 0) == versions[id]]
            transaction.multi()
            if done:
                transaction.hdel(_UNSEARCHED, *done)

        if versions:
            self._redis.transaction(write, _UNSEARCHED)

    def put(self, reference: Reference, parts: Parts | None) -> Reference | None:
        """Store a reference atomically. Its version is set here.

        Without parts only its description changes, and None is returned if the stored version is
        no longer the one described.
        """

        def write(transaction: Any) -> Reference | None:
            record = transaction.hget(_RECORDS, reference.id)
            old = _decode(record) if record else None
            version = int(transaction.hget(_VERSIONS, reference.id) or 0) + 1
            transaction.multi()
            if old and old.content == reference.content:
                new = msgspec.structs.replace(reference, version=old.version, added=old.added)
            elif parts is None:
                return None
            else:
                new = msgspec.structs.replace(reference, version=version)
                transaction.hset(_VERSIONS, new.id, version)
                transaction.hset(_UNSEARCHED, new.id, version)
                transaction.hset(signatures_key(new), mapping=split(parts))
                if old:
                    transaction.unlink(signatures_key(old))
            transaction.hset(_RECORDS, new.id, msgspec.json.encode(new))
            transaction.hset(META, "library", token())
            return new

        stored: Reference | None = self._redis.transaction(
            write, _RECORDS, value_from_callable=True
        )
        return stored

    def last_versions(self) -> dict[str, int]:
        return {id.decode(): int(last) for id, last in self._redis.hgetall(_VERSIONS).items()}

    def skip_versions(self, last_versions: Mapping[str, int]) -> None:
        """Number each id's next version above this, as an import does to keep its numbers."""

        def write(transaction: Any) -> None:
            used = self.last_versions()
            transaction.multi()
            for id, last in last_versions.items():
                if last > used.get(id, 0):
                    transaction.hset(_VERSIONS, id, last)

        self._redis.transaction(write, _VERSIONS)

    def remove(self, ids: Sequence[str]) -> list[str]:
        """Remove all of these references or, if some are unknown, none. Returns the unknown."""

        def write(transaction: Any) -> list[str]:
            records = transaction.hmget(_RECORDS, ids)
            unknown = [id for id, record in zip(ids, records, strict=True) if not record]
            if not unknown:
                transaction.multi()
                transaction.unlink(*(signatures_key(_decode(record)) for record in records))
                transaction.hdel(_RECORDS, *ids)
                transaction.hdel(_UNSEARCHED, *ids)
                transaction.hset(META, "library", token())
            return unknown

        return list(self._redis.transaction(write, _RECORDS, value_from_callable=True))
