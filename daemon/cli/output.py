"""Tables, JSON lines, CSV, progress bars and complaints."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.reports.spreadsheets import Columns, Row, csv_lines, workbook
from rerunwatch.daemon.text import clean_text, redact
from rerunwatch.daemon.times.moments import wall_clock

_ROWS_AT_ONCE = 200


class Format(NamedTuple):
    json: bool
    csv: bool
    decimal_comma: bool
    xlsx: Path | None

    @classmethod
    def chosen(cls, json: bool, csv: bool, decimal_comma: bool, xlsx: Path | None) -> Self:
        if json + (csv or decimal_comma) + bool(xlsx) > 1:
            raise UserError("choose either JSON or CSV or a workbook")
        if xlsx and xlsx.suffix.lower() != ".xlsx":
            raise UserError(f"{xlsx}: a workbook's name must end in .xlsx")
        return cls(json, csv or decimal_comma, decimal_comma, xlsx)

    @property
    def is_spreadsheet(self) -> bool:
        return self.csv or self.xlsx is not None


def complain(problem: object) -> None:
    print(f"rerunwatch: {clean_text(redact(str(problem)))}", file=sys.stderr)


def print_rows(
    rows: Iterable[Row],
    columns: Columns[Row],
    *,
    json: bool,
    empty: str,
    live: bool = True,
) -> None:
    """JSON lines, as they come if `live`, or one table. A heading after `>` aligns right."""
    if json:
        import msgspec

        remaining, encode = iter(rows), msgspec.json.Encoder().encode_lines
        while some := list(islice(remaining, 1 if live else _ROWS_AT_ONCE)):
            sys.stdout.buffer.write(encode(some))
            sys.stdout.buffer.flush()
        return
    from rich.cells import cell_len

    table = [[clean_text(str(cell(row))) for cell in columns.values()] for row in rows]
    if not table:
        print(empty, file=sys.stderr)
        return
    # Laid out here because rich's Table takes a second for every few hundred rows.
    table.insert(0, [heading.lstrip(">") for heading in columns])
    padded = []
    for heading, cells in zip(columns, zip(*table, strict=True), strict=True):
        lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        width, pad = max(lengths), str.rjust if heading.startswith(">") else str.ljust
        padded.append([pad(c, width + len(c) - n) for c, n in zip(cells, lengths, strict=True)])
    for number, cells in enumerate(zip(*padded, strict=True)):
        line = "  ".join(cells).rstrip()
        print(f"\x1b[1m{line}\x1b[0m" if number == 0 and sys.stdout.isatty() else line)


def write_table(
    rows: Iterable[Row], columns: Columns[Row], format: Format, summary: Iterable[str] = ()
) -> None:
    """As a workbook, which has room for the summary, or as CSV on standard output."""
    if format.xlsx:
        format.xlsx.write_bytes(workbook(rows, columns, summary))
    else:
        sys.stdout.buffer.writelines(csv_lines(rows, columns, format.decimal_comma))
        sys.stdout.buffer.flush()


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
    return wall_clock(moment).isoformat(" ", "milliseconds")[:22] if moment else ""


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
