"""Questions to the archive. Each raises ArchiveError if it cannot be asked."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from math import isinf
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc

from rerunwatch.core.archive.leads import ANSWER, FAR_BITS, NEAR_BITS, Answers
from rerunwatch.core.archive.places import REEL, SLOT, place_of
from rerunwatch.core.archive.sketches import Sketches
from rerunwatch.core.formats.packing import inflate
from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.archive.blocks import Block, numbers, text
from rerunwatch.daemon.archive.database import Database

# The answers to one question from each block, the cells that are read for them, and their limit.
_NEAREST, _EVERYWHERE = (3, 8, NEAR_BITS), (100, 128, FAR_BITS)
_RANGES = 50  # in one filter
_FIRST_PAGE, _PAGE = 64, 5_000  # of reruns; many readers want only a few
_STEP_S = 1.0  # segments that are no further apart are one stretch

Parts = dict[str, bytes]


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database

    def nearest(self, questions: Sequence[Sketches]) -> list[Answers]:
        """For each run of sketches, the first showings that are most like them."""
        asked = np.concatenate(questions)
        with self.database.blocks() as blocks:
            found = _rows([block.sketches.nearest(asked["bits"], *_NEAREST) for block in blocks])
        run = np.cumsum([len(each) for each in questions]).searchsorted(found[:, 0], "right")
        return [_answers(asked, found[run == number]) for number in range(len(questions))]

    def everywhere(self, asked: Sketches) -> Answers:
        """Their copies too."""
        found = []
        with self.database.blocks() as blocks:
            for block in blocks:
                found.append(originals := block.sketches.nearest(asked["bits"], *_EVERYWHERE))
                found.append(_copies(block, originals))
        return _answers(asked, _rows(found))

    def segments_in(self, slots: Collection[int]) -> list[Parts]:
        steps = groupby(enumerate(sorted(slots)), lambda each: each[1] - each[0])
        runs = ([slot for _, slot in run] for _, run in steps)
        ranges = [f"(place >= {run[0] * SLOT} AND place < {(run[-1] + 1) * SLOT})" for run in runs]
        wheres = (" OR ".join(ranges[n : n + _RANGES]) for n in range(0, len(ranges), _RANGES))
        with self.database.blocks():  # even for no slots, which tells whether it is there
            return [parts for where in wheres for parts in self._segments(where)]

    def segments_during(self, feed: str, span: Span) -> list[Parts]:
        return self._segments(f"feed = {text(feed)} AND last > {span[0]} AND first < {span[1]}")

    def has_reel(self, name: str) -> bool:
        first = int(place_of(name, 0)) // REEL * REEL
        where = f"place >= {first} AND place < {first + REEL} AND contains(key, {text(name)})"
        return self._has_segment(where)

    def has_radio(self) -> bool:
        return self._has_segment("radio = true")

    def spans(self, radio: bool | None = None, feed: str | None = None) -> dict[str, list[Span]]:
        """What it has of each feed, on the clock that all feeds share."""
        where = f"feed = {text(feed)}" if feed else f"radio = {str(radio).lower()}"
        found: dict[str, list[Span]] = defaultdict(list)
        with self.database.blocks() as blocks:
            for block in blocks:
                for rows in block.select("segments", ["feed", "dates"], where).to_batches(100_000):
                    for name, span in _stretches(rows):
                        found[name].append(span)
        return {name: list(Spans(own, _STEP_S)) for name, own in found.items()}

    def newest_reruns(self, since: float, until: float) -> Iterator[tuple[float, bytes]]:
        """The records of those that start from `since` up to `until`, each with that moment."""
        with self.database.blocks() as blocks:
            runs = [self._reruns(block, since, until) for block in blocks]
        return heapq.merge(*runs, key=itemgetter(0), reverse=True)

    def thumbnail(self, source: str) -> bytes | None:
        where = f"source = {text(source)} AND webp IS NOT NULL"
        with self.database.blocks() as blocks:
            for block in reversed(blocks):
                for row in block.select("reruns", ["webp"], where).limit(1).to_list():
                    return bytes(row["webp"])
        return None

    def _has_segment(self, where: str) -> bool:
        with self.database.blocks() as blocks:
            queries = (block.select("segments", ["place"], where) for block in blocks)
            return any(len(query.limit(1).to_arrow()) for query in queries)

    def _segments(self, where: str) -> list[Parts]:
        with self.database.blocks() as blocks:
            found = (b.select("segments", ["key", "outline", "parts"], where) for b in blocks)
            rows = {row["key"]: row for query in found for row in query.to_list()}
            return [
                {"outline": inflate(row["outline"]), **msgspec.msgpack.decode(row["parts"])}
                for row in rows.values()
            ]

    def _reruns(self, block: Block, since: float, until: float) -> Iterator[tuple[float, bytes]]:
        limits = [f"moment {s} {at!r}" for s, at in ((">=", since), ("<", until)) if not isinf(at)]
        with self.database.blocks():
            query = block.select("reruns", ["moment"], " AND ".join(limits) or "true")
            moments, size = np.unique(query.to_arrow()["moment"])[::-1], _FIRST_PAGE
        while len(moments):
            page, moments, size = moments[:size], moments[size:], min(8 * size, _PAGE)
            where = f"moment >= {float(page[-1])!r} AND moment <= {float(page[0])!r}"
            with self.database.blocks():
                rows = block.select("reruns", ["moment", "record"], where).to_arrow()
            rows = rows.sort_by([("moment", "descending")])
            yield from zip(rows["moment"].to_pylist(), rows["record"].to_pylist(), strict=True)


def _rows(found: Sequence[Any]) -> Any:
    return np.concatenate([np.empty((0, 3), np.int64), *found])


def _copies(block: Block, originals: Any) -> Any:
    """Each is taken to answer as its original does."""
    if not len(originals):
        return originals
    where = f"original IN {numbers(set(originals[:, 1].tolist()))}"
    copies, places = (
        block.select("copies", ["original", "place"], where).to_arrow(),
        defaultdict(list),
    )
    for original, place in zip(*(each.to_pylist() for each in copies.columns), strict=True):
        places[original].append(place)
    found = [(asked, at, bits) for asked, place, bits in originals.tolist() for at in places[place]]
    return np.array(found, np.int64).reshape(-1, 3)


def _answers(asked: Sketches, found: Any) -> Answers:
    answers = np.empty(len(found), ANSWER)
    answers["time"] = asked["time"][found[:, 0]]
    answers["place"], answers["bits"] = found[:, 1], found[:, 2]
    return answers


def _stretches(rows: Any) -> Iterator[tuple[str, Span]]:
    """The segments' dates, joined where they follow one another."""
    feeds = rows["feed"].dictionary_encode()
    owners = np.asarray(feeds.indices)[np.asarray(pc.list_parent_indices(rows["dates"]))[::2]]
    dates = np.asarray(rows["dates"].flatten()).reshape(-1, 2)
    order = np.lexsort((dates[:, 0], owners))
    owners, (starts, ends) = owners[order], dates[order].T
    is_apart = (np.diff(owners) != 0) | (np.abs(starts[1:] - ends[:-1]) > _STEP_S)
    firsts = np.append(True, is_apart)[: len(owners)].nonzero()[0]
    for first, after in zip(firsts, np.append(firsts, len(owners))[1:], strict=True):
        yield (
            feeds.dictionary[owners[first]].as_py(),
            (float(starts[first]), float(ends[after - 1])),
        )
