"""Adding to the archive, and expiring it. One process at a time does so for each store."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from rerunwatch.core.archive.indexing import COPY_BITS, NO_PLACE, Rows, filed, rows_of
from rerunwatch.core.archive.places import Places, place_of
from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.packing import inflate
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.pictures.planes import Bytes
from rerunwatch.daemon.archive.blocks import SCHEMAS, Block, BlockName, text
from rerunwatch.daemon.archive.database import Database
from rerunwatch.daemon.archive.entries import LeavingRerun, LeavingSegment, stored_at
from rerunwatch.daemon.records import StoredRerun

log = logging.getLogger(__name__)

# Each block costs every question some time, and its whole index is written again as it grows.
BLOCK_SKETCHES = 24_000_000  # about 6,000 feed-hours of footage that is all new
_BLOCK_DAYS, _BLOCK_SHARE = 180.0, 1 / 3  # its longest time, and its most of `archive_days`
_CELLS = 12  # that are read in looking for an original
_DAY_S = 86400

_Entry = LeavingSegment | LeavingRerun


class ArchiveWriter:
    def __init__(
        self, database: Database, store: str, days: float | None, check: Callable[[], object]
    ) -> None:
        """`check` raises once this process may no longer write for the store."""
        self._database, self._store, self._check = database, store, check
        self._kept_s = days and days * _DAY_S
        self._block_s = min(_BLOCK_DAYS, _BLOCK_SHARE * (days or np.inf)) * _DAY_S
        self._block: Block | None = None
        self._unfiled: list[Rows] = []
        self._newest = 0
        database.refresh()

    def add(self, entries: Sequence[_Entry]) -> None:
        """The next entries of the log. Those that are archived already are passed over."""
        with self._database.blocks() as blocks:
            block = self._block = self._block or next(reversed(self._own(blocks)), None)
            if not (entries := [e for e in entries if not block or e.number >= block.name.first]):
                return
            if not (block and self._takes(block, entries[0].number)):
                self.finish()
                block = self._block = self._database.block(
                    BlockName(entries[0].number, self._store)
                )
                block.create()
            tables, segments = _tables(self._without_corrections(entries))
            for kind, rows in tables.items():
                self._check()
                block.append(kind, rows)
            self._sketch(block, segments, tables["segments"]["number"].to_numpy())
            self._newest = entries[-1].number

    def _without_corrections(self, entries: Sequence[_Entry]) -> list[_Entry]:
        """A rerun that is corrected after it has left Redis comes again, and replaces itself."""
        ids = {
            each: _rerun(each.record)["id"] for each in entries if isinstance(each, LeavingRerun)
        }
        where = f"number < {entries[0].number} AND id IN ({','.join(map(text, ids.values()))})"
        with self._database.blocks() as blocks:
            queries = (block.select("reruns", ["id"], where) for block in self._recent(blocks))
            known = {row["id"] for query in queries for row in query.to_list()} if ids else set()
        again = {each.number: each.record for each, id in ids.items() if id in known}
        self.correct({}, list(again.values()))
        return [each for each in entries if each.number not in again]

    def _sketch(self, block: Block, segments: list[Segment], segment_numbers: Any) -> None:
        rows = rows_of(segments, partial(_originals, block))
        rows = rows[segment_numbers[rows["segment"]] > block.sketches.newest]
        if not len(rows):
            return
        numbers = segment_numbers[rows["segment"]]
        # A write that was cut short has already said which of its sketches are copies.
        said = block.select("copies", ["number", "place"], f"number >= {numbers[0]}").to_arrow()
        is_said = numbers <= np.max(said["number"].to_numpy(), initial=0)
        is_copy = np.where(
            is_said, np.isin(rows["place"], said["place"]), rows["original"] != NO_PLACE
        )
        copies = [each[is_copy] for each in (numbers, rows["original"], rows["place"])]
        self._check()
        block.append("copies", pa.table(copies, schema=SCHEMAS["copies"]))
        self._unfiled.append(rows[~is_copy])

    def finish(self) -> None:
        """Index what was added."""
        with self._database.blocks():
            if self._block:
                if self._unfiled and len(rows := np.concatenate(self._unfiled)):
                    self._block.sketches.add(filed(rows), self._newest, self._check)
                self._block.tidy()
            self._unfiled = []
        self._database.refresh()

    def correct(self, outlines: Mapping[str, bytes], reruns: Sequence[bytes]) -> None:
        """Give segments, by their keys, and reruns the better dates that they have got since."""
        dated = [_dated(key, each) for key, each in outlines.items()]
        changes = {("segments", "key"): dated, ("reruns", "id"): [*map(_rerun, reruns)]}
        with self._database.blocks() as blocks:
            for block in self._recent(blocks):
                for (kind, key), rows in changes.items():
                    if rows:
                        self._check()
                        schema = pa.schema(map(SCHEMAS[kind].field, rows[0]))
                        block.correct(kind, key, pa.Table.from_pylist(rows, schema))

    def expire(self, now_s: float) -> None:
        """Delete the blocks of which all was stored too long ago, whichever store they are from."""
        if self._kept_s:
            with self._database.blocks():
                for name, kinds in self._database.tables().items():
                    if self._is_before(name, kinds, now_s - self._kept_s):
                        self._database.drop(name)

    def _is_before(self, name: BlockName, kinds: set[str], time: float) -> bool:
        if stored_at(name.first) >= time or not kinds >= SCHEMAS.keys():
            return stored_at(name.first) < time
        return stored_at(_last_number(self._database.block(name), name.first)) < time

    def _own(self, blocks: Sequence[Block]) -> list[Block]:
        return [block for block in blocks if block.name.store == self._store]

    def _recent(self, blocks: Sequence[Block]) -> list[Block]:
        """Those whose dates may yet be corrected."""
        return self._own(blocks)[-2:]

    def _takes(self, block: Block, number: int) -> bool:
        """A write that was cut short is finished in the block where it began."""
        is_young = stored_at(number) - stored_at(block.name.first) < self._block_s
        has_room = is_young and len(block.sketches) < BLOCK_SKETCHES
        return has_room or bool(_last_number(block, number))


def _last_number(block: Block, since: int) -> int:
    return max(block.newest(kind, since) for kind in ("segments", "reruns"))


def _tables(entries: Sequence[_Entry]) -> tuple[dict[str, Any], list[Segment]]:
    rows: dict[str, list[dict[str, Any]]] = {"segments": [], "reruns": []}
    segments, pictured = [], set()
    for entry in entries:
        if isinstance(entry, LeavingRerun):
            row = _rerun(entry.record) | {"number": entry.number}
            rows["reruns"].append(row | {"webp": None if row["source"] in pictured else entry.webp})
            pictured.add(row["source"])
            continue
        try:
            (segment := Segment({"outline": inflate(entry.outline), **entry.parts})).sound()
        except FormatError as error:
            log.error("Half a minute of the history is not archived: %s", error)
            continue
        segments.append(segment)
        rows["segments"].append(_segment(entry, segment))
    tables = {kind: pa.Table.from_pylist(own, SCHEMAS[kind]) for kind, own in rows.items()}
    return tables, segments


def _segment(entry: LeavingSegment, segment: Segment) -> dict[str, Any]:
    return {
        "number": entry.number,
        "place": int(place_of(segment.reel, segment.start_s)),
        "feed": segment.feed,
        "radio": segment.radio,
        "parts": msgspec.msgpack.encode(entry.parts),
        **_dated(entry.key, entry.outline, segment),
    }


def _dated(key: str, outline: bytes, segment: Segment | None = None) -> dict[str, Any]:
    segment = segment or Segment({"outline": inflate(outline)})
    dates = [date for span in segment.epochs.dates(segment.span) for date in span]
    first, last = min(dates, default=0), max(dates, default=0)
    return {"key": key, "first": first, "last": last, "dates": dates, "outline": outline}


def _rerun(record: bytes) -> dict[str, Any]:
    stored = msgspec.json.decode(record, type=StoredRerun)
    moment = round(stored.showing[1], 3)
    return {"id": stored.rerun.id, "moment": moment, "record": record, "source": stored.place}


def _originals(block: Block, bits: Bytes) -> Places:
    """Only in its own block, so that no copy outlives its original."""
    places, found = np.full(len(bits), NO_PLACE), block.sketches.nearest(bits, 1, _CELLS, COPY_BITS)
    places[found[:, 0]] = found[:, 1]
    return places
