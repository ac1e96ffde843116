"""The kinds of record in the log, and how each is written."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from rerunwatch.daemon.records import BookingRecord, BreakRecord, ChangeRecord
from rerunwatch.daemon.store.coverage import CoverageRecord, write_coverage
from rerunwatch.daemon.store.history import write_rerun
from rerunwatch.daemon.store.repeats import IgnoredItem, RepeatRecord
from rerunwatch.daemon.store.tables import Row, Table

TABLES: dict[str, Table[Any]] = {}  # by name
_WRITERS: dict[type, Callable[[Any, Any], None]] = {
    **dict.fromkeys(CoverageRecord.__args__, write_coverage),
    tuple: lambda transaction, pictured: write_rerun(transaction, *pictured),
}


def register(name: str, kind: type[Row], moment: Callable[[Row], datetime | None]) -> Table[Row]:
    """Have a kind of record stored by the recorder, backed up, restored and pruned.

    It needs an `id` and a `feed`. `moment` dates a record, and an undated one counts as of now.
    Call this below, so that every command knows the kind, and read it with the table's `filed`.
    """
    table = TABLES[name] = Table(name, kind)

    def write(transaction: Any, record: Row) -> None:
        date = moment(record)
        table.write(transaction, [(date.timestamp() if date else time.time(), record)])

    _WRITERS[kind] = write
    return table


CHANGES = register("changes", ChangeRecord, lambda record: record.at)
BOOKINGS = register("bookings", BookingRecord, lambda record: record.booked)
BREAKS = register("breaks", BreakRecord, lambda record: record.start)
_FOR_GOOD = datetime(9000, 1, 1, tzinfo=UTC)  # later than anything that is pruned
REPEATS = register("announced-repeats", RepeatRecord, lambda _: _FOR_GOOD)
IGNORED = register("ignored-repeats", IgnoredItem, lambda _: _FOR_GOOD)


def write_record(transaction: Any, record: object) -> None:
    """Queue the write of any record but an airing, which `airings.writing` has to place first."""
    _WRITERS[type(record)](transaction, record)
