"""A block of time in the archive: four tables, which are written in order and expire together.

Entries keep the `number` that they had in Redis's log. A table takes only numbers above those that
it has, and changes in one step, so writing can be repeated after a kill at any point.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from lancedb.index import BTree

from rerunwatch.daemon.archive import index

FORMAT = 2
TABLE_NAME = re.compile(r"format(\d+)-(?:(\w+)-(\d+)-([a-z]+)$)?")


def _schema(**columns: Any) -> Any:
    return pa.schema({"number": pa.int64(), **columns})


SCHEMAS = {
    "segments": _schema(
        place=pa.int64(),
        key=pa.string(),
        feed=pa.string(),
        radio=pa.bool_(),
        first=pa.float64(),  # its earliest and latest date
        last=pa.float64(),
        dates=pa.list_(pa.float64()),  # the start and the end of each stretch between leaps
        outline=pa.binary(),  # deflated
        parts=pa.binary(),  # the others by name, in MessagePack
    ),
    "reruns": _schema(
        id=pa.string(),
        moment=pa.float64(),
        record=pa.binary(),
        source=pa.string(),  # names a thumbnail, which one of the reruns that share it has
        webp=pa.binary(),
    ),
    "copies": _schema(original=pa.int64(), place=pa.int64()),
    "sketches": index.SCHEMA,
}
_SORTED_BY = {"segments": "place", "copies": "original"}
# Small files are joined up to so many rows, which is some tens of megabytes.
_FILE_ROWS = {"segments": 2_000, "reruns": 20_000, "copies": 500_000}
_OLD_VERSIONS = timedelta(minutes=10)  # for which another process may go on reading one


class BlockName(NamedTuple):
    first: int  # the number of its first entry, which tells when that was stored
    store: str  # the identity of the one Redis whose log it continues

    def table(self, kind: str) -> str:
        return f"format{FORMAT}-{self.store}-{self.first}-{kind}"


def text(value: str) -> str:
    """As a literal in a filter."""
    return "'" + value.replace("'", "''") + "'"


def numbers(values: Iterable[int]) -> str:
    return "(" + ",".join(map(str, values)) + ")"


class Block:
    """It sees each table as that was when it first used it, with its own changes."""

    def __init__(self, database: Any, name: BlockName) -> None:
        self.name, self._database = name, database
        self._tables: dict[str, Any] = {}

    def create(self) -> None:
        for kind, schema in SCHEMAS.items():
            name = self.name.table(kind)
            self._tables[kind] = self._database.create_table(name, schema=schema, exist_ok=True)

    def table(self, kind: str) -> Any:
        if kind not in self._tables:
            self._tables[kind] = self._database.open_table(self.name.table(kind))
        return self._tables[kind]

    def select(self, kind: str, columns: Sequence[str], where: str = "true") -> Any:
        """A query, to be limited or run."""
        return self.table(kind).search().where(where).select(list(columns)).limit(None)

    def newest(self, kind: str, since: int) -> int:
        """The highest number in a table, or 0 if it has none from `since` on."""
        batches = self.select(kind, ["number"], f"number >= {since}").to_batches()
        return max((pc.max(each["number"]).as_py() or 0 for each in batches), default=0)

    def append(self, kind: str, rows: Any) -> None:
        """Those that it does not have yet."""
        if len(rows):
            newest = self.newest(kind, pc.min(rows["number"]).as_py())
            if len(rows := rows.filter(pc.field("number") > newest)):
                self.table(kind).add(rows)

    def correct(self, kind: str, key: str, rows: Any) -> None:
        """Replace some columns of the rows that have these keys."""
        if len(rows) and self.table(kind).count_rows():
            self.table(kind).merge_insert(key).when_matched_update_all().execute(rows)

    @cached_property
    def sketches(self) -> index.SketchIndex:
        return index.SketchIndex(self.table("sketches"))

    def tidy(self) -> None:
        """Bring the sorted columns up to date, join small files, and delete old versions."""
        for kind in SCHEMAS:
            table = self.table(kind)
            if kind in _SORTED_BY and table.count_rows():
                table.create_index(_SORTED_BY[kind], config=BTree(), replace=True)
            options = {"target_rows_per_fragment": _FILE_ROWS.get(kind, 1), "num_threads": 1}
            table.optimize(cleanup_older_than=_OLD_VERSIONS, compaction_options=options)
