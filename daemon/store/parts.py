"""Named runs of bytes under one key, which can be read one at a time."""

import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

import msgspec

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.store.connection import PREFIX
from rerunwatch.daemon.text import token

Parts = Mapping[str, bytes]

# With Redis's string header this fills a 4 kB allocation. Whole blobs would waste up to a fifth.
_CHUNK_BYTES = 4096 - 6
_CHUNKS_AT_ONCE = 256  # a megabyte; Redis holds several copies of a command while it runs
_DRAFT, _DRAFT_S = PREFIX + "draft:", 60  # which expires if its writer dies
_READ_PART = """
local found, size = {}, tonumber(ARGV[2])
for number, key in ipairs(KEYS) do
    local start, chunks = 0, {}
    found[number] = ''
    for _, part in ipairs(cjson.decode(redis.call('HGET', key, 'parts') or '[]')) do
        if part[1] == ARGV[1] then
            for chunk = math.floor(start / size), math.floor((start + part[2] - 1) / size) do
                chunks[#chunks + 1] = redis.call('HGET', key, chunk) or ''
            end
            found[number] = table.concat(chunks):sub(start % size + 1, start % size + part[2])
        end
        start = start + part[2]
    end
end
return found
"""


def split(parts: Parts) -> dict[str, bytes]:
    """A hash's fields: the parts end to end in numbered chunks, and their names and lengths."""
    return dict(_fields(parts))


def _fields(parts: Parts) -> Iterator[tuple[str, bytes]]:
    yield "parts", msgspec.json.encode([(name, len(part)) for name, part in parts.items()])
    numbers, rest = map(str, count()), b""
    for part in parts.values():
        for start in range(0, len(part), _CHUNK_BYTES):
            if len(rest := rest + part[start : start + _CHUNK_BYTES]) >= _CHUNK_BYTES:
                yield next(numbers), rest[:_CHUNK_BYTES]
                rest = rest[_CHUNK_BYTES:]
    if rest:
        yield next(numbers), rest


def write_parts(redis: Any, transaction: Any, key: str, parts: Parts) -> None:
    """Queue the replacing of a key. Large parts are sent ahead in pieces, under another name."""
    fields, draft, sent = _fields(parts), _DRAFT + token(), 0
    piece = dict(islice(fields, _CHUNKS_AT_ONCE))
    while following := dict(islice(fields, _CHUNKS_AT_ONCE)):
        with redis.pipeline() as ahead:
            ahead.hset(draft, mapping=piece).expire(draft, _DRAFT_S).hlen(draft)
            if ahead.execute()[-1] != (sent := sent + len(piece)):
                raise UserError("Redis lost the signatures while they were being stored: try again")
        piece = following
    transaction.hset(draft, mapping=piece).rename(draft, key).persist(key)


def join(fields: Mapping[bytes, bytes]) -> Parts:
    lengths = msgspec.json.decode(fields.get(b"parts", b"[]"), type=list[tuple[str, int]])
    whole = io.BytesIO(b"".join(fields.get(b"%d" % n, b"") for n in range(len(fields) - 1)))
    return {name: whole.read(length) for name, length in lengths}


def read_part(redis: Any, keys: Sequence[str], name: str) -> list[bytes]:
    """One part of each key; empty where it is gone."""
    return list(redis.eval(_READ_PART, len(keys), *keys, name, _CHUNK_BYTES))
