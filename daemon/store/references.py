"""The library: each reference's record, and the signatures of its current version."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from rerunwatch.daemon.records import Reference
from rerunwatch.daemon.store.connection import META, PREFIX, Store, token

_RECORDS = PREFIX + "references"
_VERSIONS = PREFIX + "versions"  # outlives removal, so that no version number is used twice
# With Redis's string header this fills a 4 kB allocation. Whole blobs would waste up to a fifth.
_CHUNK_BYTES = 4096 - 6
_FETCHED_AT_ONCE = 50
_decode = msgspec.json.Decoder(Reference).decode

Parts = Mapping[str, bytes]


def _signatures_key(reference: Reference) -> str:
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
                    pipeline.hgetall(_signatures_key(reference))
                yield from zip(group, map(_join, pipeline.execute()), strict=True)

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
                transaction.hset(_signatures_key(new), mapping=_split(parts))
                if old:
                    transaction.unlink(_signatures_key(old))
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
                transaction.unlink(*(_signatures_key(_decode(record)) for record in records))
                transaction.hdel(_RECORDS, *ids)
                transaction.hset(META, "library", token())
            return unknown

        return list(self._redis.transaction(write, _RECORDS, value_from_callable=True))


def _split(parts: Parts) -> dict[str, bytes]:
    """The parts end to end in numbered chunks, and their lengths."""
    whole = b"".join(parts.values())
    starts = enumerate(range(0, len(whole), _CHUNK_BYTES))
    chunks = {str(number): whole[start : start + _CHUNK_BYTES] for number, start in starts}
    return {"parts": msgspec.json.encode({name: len(b) for name, b in parts.items()}), **chunks}


def _join(fields: Mapping[bytes, bytes]) -> Parts:
    lengths = msgspec.json.decode(fields.get(b"parts", b"{}"), type=dict[str, int])
    whole = io.BytesIO(b"".join(fields.get(b"%d" % n, b"") for n in range(len(fields) - 1)))
    return {name: whole.read(length) for name, length in lengths.items()}
