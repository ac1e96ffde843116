"""Tables, JSON lines, CSV, progress bars and complaints."""

import contextlib
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, Self, TypeVar

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_text, redact

Row = TypeVar("Row")
# Where a spreadsheet would see a formula start, even one that splits at the other delimiter.
_FORMULA = re.compile(r'(?:^|(?<=[;,]))(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])')


class Format(NamedTuple):
    json: bool
    csv: bool
    decimal_comma: bool

    @classmethod
    def chosen(cls, json: bool, csv: bool, decimal_comma: bool) -> Self:
        if json and (csv or decimal_comma):
            raise UserError("choose either JSON or CSV")
        return cls(json, csv or decimal_comma, decimal_comma)


def complain(problem: object) -> None:
    print(f"rerunwatch: {clean_text(redact(str(problem)))}", file=sys.stderr)


def print_rows(
    rows: Iterable[Row],
    columns: Mapping[str, Callable[[Row], object]],
    *,
    json: bool,
    empty: str,
    live: bool = True,
) -> None:
    """JSON lines, as they come if `live`, or one table. A heading after `>` aligns right."""
    if json:
        import msgspec

        for row in rows:
            sys.stdout.buffer.write(msgspec.json.encode(row) + b"\n")
            if live:
                sys.stdout.buffer.flush()
        sys.stdout.buffer.flush()
        return
    from rich.cells import cell_len

    table = [[_printable(str(cell(row))) for cell in columns.values()] for row in rows]
    if not table:
        print(empty, file=sys.stderr)
        return
    # Laid out here because rich's Table takes a second for every few hundred rows.
    table.insert(0, [heading.lstrip(">") for heading in columns])
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for number, cells in enumerate(table):
        padded = []
        for heading, width, cell in zip(columns, widths, cells, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if heading.startswith(">") else cell + padding)
        line = "  ".join(padded).rstrip()
        print(f"\x1b[1m{line}\x1b[0m" if number == 0 and sys.stdout.isatty() else line)


def _printable(text: str) -> str:
    return text if text.isascii() and text.isprintable() else clean_text(text)


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]], format: Format) -> None:
    """With the BOM by which Excel knows UTF-8, whatever the locale. Times are local."""
    delimiter, point = (";", ",") if format.decimal_comma else (",", ".")

    def cell(value: object) -> str:
        if isinstance(value, str):
            return _csv_text(value)
        if isinstance(value, float):
            return repr(value).replace(".", point)
        if isinstance(value, datetime):  # with a fraction, Excel shows minutes and seconds alone
            return value.astimezone().isoformat(" ")[:19]
        return "" if value is None else str(value)

    write = sys.stdout.buffer.write
    write(f"{delimiter.join(headings)}\r\n".encode("utf-8-sig"))
    for row in rows:
        write(f"{delimiter.join(map(cell, row))}\r\n".encode())
    sys.stdout.buffer.flush()


@lru_cache(maxsize=4096)
def _csv_text(text: str) -> str:
    """Always quoted, which the csv module cannot do for text alone if numbers have commas."""
    text = _FORMULA.sub("'", _printable(text))
    return '"' + text.replace('"', '""') + '"' if text else ""


def percent(share: float) -> str:
    """Rounded down: 100% is never shown for less."""
    return f"{math.floor(round(share * 1000, 6)) / 10:g}%"


def position(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, hundredths = divmod(round(abs(seconds) * 100), 6000)
    sign = "-" if round(seconds, 2) < 0 else ""
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"


def local(moment: datetime | None) -> str:
    return moment.astimezone().isoformat(" ", "milliseconds")[:22] if moment else ""


@contextlib.contextmanager
def progress_bar(label: str, *, json: bool) -> Iterator[Callable[[float, float | None], None]]:
    """A bar on a terminal's standard error, unless JSON lines are being printed across it."""
    if not sys.stderr.isatty() or (json and sys.stdout.isatty()):
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(clean_text(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
