"""The library: each reference's record and signatures, and the versions that it replaced."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.connection import META, PREFIX, Store, atomically
from rerunwatch.daemon.store.parts import Parts as Parts
from rerunwatch.daemon.store.parts import join, read_part, write_parts
from rerunwatch.daemon.text import token
from rerunwatch.daemon.times.moments import now

MAX_REPLACED = 10  # for each id: a spot that changes daily must not crowd look-ups with itself

_RECORDS = PREFIX + "references"
_ABSENT = PREFIX + "references:absent"
_REPLACED = PREFIX + "references:replaced"  # a list for each id, oldest first
_VERSIONS = PREFIX + "versions"  # outlives removal, so that no version number is used twice
_UNSEARCHED = PREFIX + "unsearched"  # the references that the history has yet to be searched for
_CHANGES = PREFIX + "references:changes"  # the newest first: a revision's token, a space and an id
KEPT_CHANGES = 10_000  # whoever is further behind reads every record
_FETCHED_AT_ONCE = 50
_decode = msgspec.json.Decoder(ReferenceRecord).decode
_decode_list = msgspec.json.Decoder(list[ReferenceRecord]).decode
Result = TypeVar("Result")
Revision = tuple[bytes | None, ...]


def signatures_key(reference: ReferenceRecord) -> str:
    return f"{PREFIX}signatures:{reference.version}:{reference.id}"


def has_signatures(reference: ReferenceRecord) -> bool:
    """False for one that has been absent for so long that only its description is left."""
    return not reference.absent or bool(reference.sha256)


class _Versions(NamedTuple):
    """All that is kept under one id."""

    latest: ReferenceRecord | None  # current, or absent
    replaced: list[ReferenceRecord]

    @property
    def keys(self) -> set[str]:
        kept = [*self.replaced, *([self.latest] if self.latest else [])]
        return {signatures_key(each) for each in kept if has_signatures(each)}


class Update(NamedTuple):
    """What is kept now under the ids that have changed."""

    revision: Revision
    ids: frozenset[str] | None  # None for every id
    versions: list[ReferenceRecord]  # by id and version

    def covers(self, id: str) -> bool:
        return self.ids is None or id in self.ids


class References:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis

    def revision(self) -> Revision:
        """The store's identity, and a token that changes whenever the library does."""
        return tuple(self._redis.hmget(META, "identity", "library"))

    def since(self, known: Revision, *, absent: bool = True) -> Update | None:
        """None if nothing has changed. A change that comes meanwhile is told again next time."""
        if (revision := self.revision()) == known:
            return None
        if (ids := self._changed_ids(known, revision)) is None:
            return Update(revision, None, self.every_version(absent=absent))
        versions = [
            each
            for latest, replaced in self._versions(sorted(ids)).values()
            if latest and (absent or not latest.absent)
            for each in (*replaced, latest)
        ]
        return Update(revision, ids, versions)

    def get(self, id: str) -> ReferenceRecord | None:
        record = self._redis.hget(_RECORDS, id)
        return _decode(record) if record else None

    def latest(self, id: str) -> ReferenceRecord | None:
        """The same, even while its file is absent."""
        return self._versions([id])[id].latest

    def version(self, id: str, version: int) -> ReferenceRecord | None:
        latest, replaced = self._versions([id])[id]
        kept = [latest, *replaced] if latest else []
        return next((each for each in kept if each.version == version), None)

    def all(self) -> dict[str, ReferenceRecord]:
        """The current versions."""
        return _by_id(self._redis.hvals(_RECORDS))

    def absent(self) -> dict[str, ReferenceRecord]:
        """Those whose files have left a watched folder. They are not looked for."""
        return _by_id(self._redis.hvals(_ABSENT))

    def replaced(self) -> list[ReferenceRecord]:
        return [each for each in self.every_version() if each.replaced]

    def every_version(self, *, absent: bool = True) -> list[ReferenceRecord]:
        """By id and version. Without `absent`, these are the ones that are looked for."""
        current, away, flat = atomically(
            self._redis, ("HVALS", _RECORDS), ("HVALS", _ABSENT), ("HGETALL", _REPLACED)
        )
        replaced, kept = dict(zip(flat[::2], flat[1::2], strict=True)), []
        for id, latest in _by_id(current + away if absent else current).items():
            kept += [*_decode_list(replaced.get(id.encode(), b"[]")), latest]
        return kept

    def signatures(
        self, references: Sequence[ReferenceRecord]
    ) -> Iterator[tuple[ReferenceRecord, Parts]]:
        """The parts of each reference; none for one that was removed meanwhile."""
        for first in range(0, len(references), _FETCHED_AT_ONCE):
            group = references[first : first + _FETCHED_AT_ONCE]
            with self._redis.pipeline(transaction=False) as pipeline:
                for reference in group:
                    pipeline.hgetall(signatures_key(reference))
                yield from zip(group, map(join, pipeline.execute()), strict=True)

    def outlines(
        self, references: Sequence[ReferenceRecord]
    ) -> Iterator[tuple[ReferenceRecord, Parts]]:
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

    def last_versions(self) -> dict[str, int]:
        return {id.decode(): int(last) for id, last in self._redis.hgetall(_VERSIONS).items()}

    def skip_versions(self, last_versions: Mapping[str, int]) -> None:
        """Number each id's next version above this, as an import does to keep its numbers."""

        def write(transaction: Any) -> None:
            used = transaction.hmget(_VERSIONS, list(last_versions))
            transaction.multi()
            for (id, last), own in zip(last_versions.items(), used, strict=True):
                if last > int(own or 0):
                    transaction.hset(_VERSIONS, id, last)

        if last_versions:
            self._redis.transaction(write, _VERSIONS)

    def put(
        self, reference: ReferenceRecord, parts: Parts | None, *, remade: bool = False
    ) -> ReferenceRecord | None:
        """Store a reference atomically. Its version is set here.

        Without parts only its description changes, and None is returned if the stored version is
        no longer the one described. `remade` says that the same file now gives other signatures.
        """
        id = reference.id

        def change(transaction: Any, kept: dict[str, _Versions]) -> ReferenceRecord | None:
            old, replaced = kept[id]
            if old and old.content == reference.content and not remade:
                new = replace(reference, version=old.version, added=old.added)
                if parts and old.is_format_1 and not new.is_format_1:  # it is completed
                    write_parts(self._redis, transaction, signatures_key(new), parts)
                else:  # the stored signatures stay, and so does what is said of them
                    new = replace(new, notes=old.notes)
            elif parts is None:
                return None
            else:
                new = replace(reference, version=int(self._redis.hget(_VERSIONS, id) or 0) + 1)
                transaction.hset(_VERSIONS, id, new.version)
                if has_signatures(new):
                    write_parts(self._redis, transaction, signatures_key(new), parts)
                if old and has_signatures(old):
                    replaced = [*replaced, replace(old, replaced=new.added, absent=None)]
            # Another cut of the same file is a correction, and not other copy.
            kept[id] = _Versions(new, [each for each in replaced if each.sha256 != new.sha256])
            return new

        return self._change([id], change)

    def put_replaced(self, reference: ReferenceRecord, parts: Parts) -> bool:
        """Add an older version from a backup, unless its number or its file is here already."""
        id = reference.id

        def change(transaction: Any, kept: dict[str, _Versions]) -> bool:
            latest, replaced = kept[id]
            if not latest or latest.version < reference.version:
                return False
            for each in (latest, *replaced):
                if each.version == reference.version or each.sha256 == reference.sha256:
                    return False
            merged = sorted([*replaced, reference], key=lambda each: each.version)
            if reference not in merged[-MAX_REPLACED:]:
                return False
            write_parts(self._redis, transaction, signatures_key(reference), parts)
            kept[id] = _Versions(latest, merged)
            return True

        return self._change([id], change)

    def set_absent(self, references: Sequence[ReferenceRecord]) -> list[str]:
        """Stop looking for these, and keep all that is known. Returns those still as given."""

        def change(_: Any, kept: dict[str, _Versions]) -> list[str]:
            unchanged = [each for each in references if kept[each.id].latest == each]
            for each in unchanged:
                kept[each.id] = kept[each.id]._replace(latest=replace(each, absent=now()))
            return [each.id for each in unchanged]

        return self._change([each.id for each in references], change)

    def remove(self, ids: Sequence[str]) -> None:
        self._change(ids, lambda _, kept: kept.update(dict.fromkeys(ids, _Versions(None, []))))

    def remove_replaced(self, versions: Sequence[ReferenceRecord]) -> None:
        unwanted = {(each.id, each.version) for each in versions}

        def change(_: Any, kept: dict[str, _Versions]) -> None:
            for id, (latest, replaced) in kept.items():
                rest = [each for each in replaced if (id, each.version) not in unwanted]
                kept[id] = _Versions(latest, rest)

        self._change([each.id for each in versions], change)

    def expire(self, before: datetime) -> list[ReferenceRecord]:
        """Remove the versions that were replaced earlier, and return them.

        References that have been absent since then lose their signatures, and keep their titles.
        """

        def change(_: Any, kept: dict[str, _Versions]) -> None:
            for id, (latest, _replaced) in kept.items():
                if latest and latest.absent and latest.absent < before:
                    kept[id] = _Versions(replace(latest, sha256=""), [])

        every = self.every_version()
        self.remove_replaced(expired := [r for r in every if r.replaced and r.replaced < before])
        self._change([r.id for r in every if r.absent and has_signatures(r)], change)
        return expired

    def _changed_ids(self, known: Revision, now: Revision) -> frozenset[str] | None:
        """None unless the list of changes leads from the one revision to the other."""
        count = _FETCHED_AT_ONCE
        while known[:1] == now[:1]:
            changes = [each.split(b" ", 1) for each in self._redis.lrange(_CHANGES, 0, count - 1)]
            tokens = [token for token, _ in changes]
            if known[1] in tokens and now[1] in tokens:
                return frozenset(id.decode() for _, id in changes[: tokens.index(known[1])]) or None
            if len(changes) < count:
                break
            count *= 10
        return None

    def _versions(self, ids: Sequence[str]) -> dict[str, _Versions]:
        with self._redis.pipeline() as transaction:
            for key in (_RECORDS, _ABSENT, _REPLACED):
                transaction.hmget(key, ids)
            found = zip(ids, *transaction.execute(), strict=True)
        return {
            id: _Versions(
                _decode(current or absent) if current or absent else None,
                _decode_list(replaced or b"[]"),
            )
            for id, current, absent, replaced in found
        }

    def _change(
        self, ids: Sequence[str], change: Callable[[Any, dict[str, _Versions]], Result]
    ) -> Result:
        """Let `change` edit what is kept under these ids, and store the difference atomically."""

        def write(transaction: Any) -> Result:
            before = self._versions(ids) if ids else {}
            after = dict(before)
            transaction.multi()
            result = change(transaction, after)
            for id in before:
                if after[id] != before[id]:
                    _write(transaction, id, before[id], after[id])
            return result

        watched = _RECORDS, _ABSENT, _REPLACED, _VERSIONS
        result: Result = self._redis.transaction(write, *watched, value_from_callable=True)
        return result


def _write(transaction: Any, id: str, before: _Versions, after: _Versions) -> None:
    old, new = before.latest, after.latest
    if new:  # a title and tags belong to the id
        older = [replace(each, title=new.title, tags=new.tags) for each in after.replaced]
        after = _Versions(new, older[-MAX_REPLACED:])
    current = new if new and not new.absent else None
    records = {_RECORDS: current, _ABSENT: None if current else new, _REPLACED: after.replaced}
    for key, record in records.items():
        if record:
            transaction.hset(key, id, msgspec.json.encode(record))
        else:
            transaction.hdel(key, id)
    for key in before.keys - after.keys:
        transaction.unlink(key)
    if not current:
        transaction.hdel(_UNSEARCHED, id)
    elif not old or old.absent or old.version != current.version:
        transaction.hset(_UNSEARCHED, id, current.version)
    transaction.hset(META, "library", revision := token())
    transaction.lpush(_CHANGES, f"{revision} {id}").ltrim(_CHANGES, 0, KEPT_CHANGES - 1)


def _by_id(records: Sequence[bytes]) -> dict[str, ReferenceRecord]:
    return {each.id: each for each in sorted(map(_decode, records), key=lambda each: each.id)}
