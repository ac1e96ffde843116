"""A block's sketches: a table with a row for each cell, from which a few rows are read at a time.

LanceDB's own vector index is not used. It costs about 2.5 ms a question, and as much again for each
time that it was added to, since it cannot be merged but by training it anew.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rerunwatch.core.archive.cells import FILED, Cells, Filed, nearest, side_for
from rerunwatch.core.pictures.planes import Bytes

SCHEMA = pa.schema({"cell": pa.large_binary()})  # the first row is no cell, but the `_Head`
_READ = 1_024  # cells at a time, which is 15 MB of a full block


class _Head(NamedTuple):
    newest: int = 0  # the number of the last segment whose sketches it has
    size: int = 0
    cells: bytes = b""


class SketchIndex:
    def __init__(self, table: Any) -> None:
        self._table = table
        head = self._rows([0])[0].as_py() if table.count_rows() else None
        self._head = msgspec.msgpack.decode(head, type=_Head) if head else _Head()
        self._cells = Cells(self._head.cells) if head else None

    def __len__(self) -> int:
        return self._head.size

    @property
    def newest(self) -> int:
        return self._head.newest

    def nearest(self, bits: Bytes, count: int, cells: int, within: int) -> Any:
        """A row for each answer: the number of its question, its place, and the bits between."""
        found: list[tuple[int, int, int]] = []
        for first in range(0, len(bits) if self._cells else 0, step := _READ // cells):
            assert self._cells
            around = self._cells.around(asked := bits[first : first + step], cells)
            wanted = sorted({cell for own in around for cell in own})
            read = dict(zip(wanted, self._rows([cell + 1 for cell in wanted]), strict=True))
            for number, (question, own) in enumerate(zip(asked, around, strict=True), first):
                filed = np.frombuffer(b"".join(read[cell].as_buffer() for cell in own), FILED)
                found += [(number, *each) for each in nearest(question, filed, count, within)]
        return np.array(found, np.int64).reshape(-1, 3)

    def add(self, new: Filed, newest: int, check: Callable[[], object]) -> None:
        """Write the table again with these too, a part at a time. It changes in one step."""
        size, cells, old = len(self) + len(new), self._cells, self._parts()
        if not cells or side_for(size) > cells.side:
            filed = (np.frombuffer(b"".join(part.to_pylist()), FILED) for part in old)
            new = np.concatenate([*filed, new])
            cells = Cells.trained(new["bits"])
        homes = cells.homes(new["bits"])
        edges = np.append(0, np.bincount(homes, minlength=len(cells)).cumsum()) * FILED.itemsize
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(new[homes.argsort(kind="stable")])]
        added = pa.Array.from_buffers(pa.large_binary(), len(cells), buffers)
        head, nothing = _Head(newest, size, cells.packed), pa.scalar(b"", pa.large_binary())

        def batches() -> Iterator[Any]:
            yield pa.record_batch([[msgspec.msgpack.encode(head)]], SCHEMA)
            for first in range(0, len(added), _READ):
                both = next(old, nothing), added[first : first + _READ]
                yield pa.record_batch([pc.binary_join_element_wise(*both, nothing)], SCHEMA)
            check()

        self._table.add(pa.RecordBatchReader.from_batches(SCHEMA, batches()), mode="overwrite")
        self._head, self._cells = head, cells

    def _parts(self) -> Iterator[Any]:
        rows = range(1, len(self._cells or ()) + 1)
        return (self._rows(rows[first : first + _READ]) for first in range(0, len(rows), _READ))

    def _rows(self, offsets: Sequence[int]) -> Any:
        query = self._table.take_offsets(list(offsets), preserve_order=True)
        return query.to_arrow()["cell"].combine_chunks()
