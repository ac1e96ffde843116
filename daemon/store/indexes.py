"""Sorted sets that may be split into blocks, each small enough for Redis to pack it tightly.

A member of a large sorted set costs 130 bytes, and one of a small set 45. An index's own key holds
its newest members. Its directory lists the older blocks, each by the score that it stays below.
A plain sorted set is an index that has no older blocks, so it is read in the same way.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, pairwise
from typing import Any

from rerunwatch.daemon.store.connection import PREFIX, Store

PAGE = 1000
_FIRST_PAGE = 64  # many readers want only a few rows

Page = Sequence[tuple[bytes, float]]

# Scores stay text wherever they are passed on, as Lua would round them.
_COMMON = f"""
local index = KEYS[1]
local name = index:sub({len(PREFIX) + 1})
local directory = '{PREFIX}blocks:' .. name

local function block(ceiling)
    return ceiling and '{PREFIX}block:' .. ceiling .. ':' .. name or index
end

local function above(score)
    return redis.call('ZRANGE', directory, '(' .. score, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
end

-- Visits the blocks that may hold scores between two bounds, until `visit` returns true.
local function walk(low, high, reverse, visit)
    low, high = low:gsub('^%(', ''), high:gsub('^%(', '')
    local ceiling = above(reverse and high or low)
    while not visit(block(ceiling), ceiling) do
        if reverse then
            local top = ceiling and '(' .. ceiling or '+inf'
            ceiling = redis.call(
                'ZRANGE', directory, top, '(' .. low, 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1]
            if not ceiling then return end
        elseif not ceiling or tonumber(ceiling) > tonumber(high) then
            return
        else
            ceiling = above(ceiling)
        end
    end
end

-- The index's own key exists while it has any member.
local function tidy(key, ceiling)
    if ceiling and redis.call('EXISTS', key) == 0 then redis.call('ZREM', directory, ceiling) end
    local last = redis.call('EXISTS', index) == 0 and redis.call('ZPOPMAX', directory)[1]
    if last then redis.call('RENAME', block(last), index) end
end

-- So that WATCH on the index sees a change to any block.
local function touch()
    redis.call('ZADD', index, 0, '')
    redis.call('ZREM', index, '')
end
"""
# By default Redis packs a set of up to 128 members. The newest block sheds 96, which fill a 4 kB
# allocation, and an older one is halved. Members with equal scores stay together.
_ADD = """
for n = 1, #ARGV, 2 do
    local ceiling = above(ARGV[n + 1])
    local key, shed = block(ceiling), ceiling and 60 or 96
    redis.call('ZADD', key, ARGV[n + 1], ARGV[n])
    if redis.call('ZCARD', key) > 120 then
        local cut = redis.call('ZRANGE', key, shed, shed, 'WITHSCORES')[2]
        if redis.call('ZCOUNT', key, '-inf', '(' .. cut) > 0 then
            redis.call('ZRANGESTORE', block(cut), key, '-inf', '(' .. cut, 'BYSCORE')
            redis.call('ZREMRANGEBYSCORE', key, '-inf', '(' .. cut)
            redis.call('ZADD', directory, cut, cut)
        end
    end
end
touch()
"""
_REMOVE = """
for n = 1, #ARGV, 2 do
    local ceiling = above(ARGV[n + 1])
    redis.call('ZREM', block(ceiling), ARGV[n])
    tidy(block(ceiling), ceiling)
end
touch()
"""
_DELETE_ROWS = f"""
{_REMOVE}
local count = 0
for n = 1, #ARGV, 2 do count = count + redis.call('HDEL', KEYS[2], ARGV[n]) end
return count
"""
_TRIM = """
walk('-inf', ARGV[1], false, function(key, ceiling)
    redis.call('ZREMRANGEBYSCORE', key, '-inf', ARGV[1])
    tidy(key, ceiling)
end)
"""
_COUNT = """
local counts = {}
for n = 1, #ARGV, 2 do
    local count = 0
    walk(ARGV[n], ARGV[n + 1], false, function(key)
        count = count + redis.call('ZCOUNT', key, ARGV[n], ARGV[n + 1])
    end)
    counts[#counts + 1] = count
end
return counts
"""
# What is skipped has one score, so it is all in the first block.
_READ = """
local found, low, high, reverse = {}, ARGV[1], ARGV[2], ARGV[3] == '1'
local skip, wanted = ARGV[4], tonumber(ARGV[5])
walk(low, high, reverse, function(key)
    local part = reverse
        and redis.call('ZREVRANGEBYSCORE', key, high, low, 'WITHSCORES', 'LIMIT', skip, wanted)
        or redis.call('ZRANGEBYSCORE', key, low, high, 'WITHSCORES', 'LIMIT', skip, wanted)
    found[#found + 1], skip, wanted = part, 0, wanted - #part / 2
    return wanted == 0
end)
return found
"""


def add(transaction: Any, index: str, scores: Mapping[str, float]) -> None:
    """A member whose score changes must be removed first."""
    _run(transaction, _ADD, index, *chain.from_iterable(scores.items()))


def remove(transaction: Any, index: str, scores: Mapping[Any, float]) -> None:
    _run(transaction, _REMOVE, index, *chain.from_iterable(scores.items()))


def delete_rows(store: Store, index: str, rows: str, scores: Mapping[Any, float]) -> int:
    """Remove members and their fields of the hash `rows` at once, even from a full Redis."""
    members = chain.from_iterable(scores.items())
    return int(store.redis.eval(_COMMON + _DELETE_ROWS, 2, index, rows, *members))


def trim(transaction: Any, index: str, high: str) -> None:
    """Remove the members up to this bound."""
    _run(transaction, _TRIM, index, high)


def count(store: Store, index: str, low: str = "-inf", high: str = "+inf") -> int:
    return int(_run(store.redis, _COUNT, index, low, high)[0])


def histogram(store: Store, index: str, edges: Sequence[float]) -> list[int]:
    """How many members lie from each edge up to the next."""
    bounds = (bound for low, high in pairwise(edges) for bound in (low, f"({high!r}"))
    return list(_run(store.redis, _COUNT, index, *bounds))


def read(store: Store, ranges: Sequence[tuple[str, float, float]]) -> list[Page]:
    """The members of each of these indexes between two scores, both included."""
    with store.redis.pipeline(transaction=False) as queries:
        for index, low, high in ranges:
            _run(queries, _READ, index, low, high, 0, 0, -1)
        return list(map(_page, queries.execute()))


def score_range(since: datetime | None, until: datetime | None) -> tuple[str, str]:
    """From `since` up to, but without, `until`."""
    low = repr(since.timestamp()) if since else "-inf"
    return low, f"({until.timestamp()!r}" if until else "+inf"


def pages(
    store: Store,
    index: str,
    low: str = "-inf",
    high: str = "+inf",
    reverse: bool = False,
    size: int = _FIRST_PAGE,
) -> Iterator[Page]:
    """Paged by score, not by rank, so that rows stored meanwhile shift nothing."""
    skip = 0
    while page := _page(_run(store.redis, _READ, index, low, high, int(reverse), skip, size)):
        yield page
        if len(page) < size:
            return
        edge = page[-1][1]
        ties = sum(score == edge for _, score in page)
        skip = skip + ties if repr(edge) == (high if reverse else low) else ties
        low, high = (low, repr(edge)) if reverse else (repr(edge), high)
        size = min(4 * size, PAGE)


def _run(redis: Any, script: str, index: str, *arguments: object) -> Any:
    return redis.eval(_COMMON + script, 1, index, *arguments)


def _page(parts: list[list[bytes]]) -> Page:
    flat = list(chain.from_iterable(parts))
    return list(zip(flat[::2], map(float, flat[1::2]), strict=True))
