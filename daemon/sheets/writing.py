"""Writes a table as a workbook, in which numbers and times are such and text is only ever text.

XlsxWriter makes the workbook without the table's rows, which are then put into its sheets. Its own
way of writing a cell takes ten times as long, and a month's report has millions.
"""

import io
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from rerunwatch.daemon.times.moments import wall_clock

_SHEET_ROWS = 1_048_575  # below the headings; Excel holds no more
_CELL_BYTES = 2 * 32_767  # of UTF-16; likewise
_NARROWEST, _WIDEST = 10, 50  # characters
_SAMPLED_ROWS = 200  # that set the columns' widths
_DAY_STYLE, _MOMENT_STYLE = 2, 3  # they are numbered as they are first used, after the headings'
_DAY_ZERO = datetime(1899, 12, 30)
# What XML cannot hold is written as _xHHHH_, and so is the start of text that looks like that.
_CODED = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def write_workbook(
    file: BinaryIO,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    summary: Iterable[str] = (),
) -> None:
    """Times are local. The summary's lines get a sheet of their own."""
    rows = iter(rows)
    sample = list(islice(rows, _SAMPLED_ROWS))
    rows, counts, bodies = chain(sample, rows), [_SHEET_ROWS], {}
    with ExitStack() as stack:
        while counts[-1] == _SHEET_ROWS:
            body = bodies[f"xl/worksheets/sheet{len(counts)}.xml"] = TemporaryFile()  # noqa: SIM115
            counts.append(_write_rows(stack.enter_context(body), len(headings), rows))
        if len(bodies) > 1 and not counts[-1]:
            bodies.popitem()
        empty = _without_rows(headings, sample, counts[1 : len(bodies) + 1], summary)
        with ZipFile(empty) as source, ZipFile(file, "w", ZIP_DEFLATED) as target:
            for name in source.namelist():
                with target.open(name, "w") as part:
                    if name in bodies:
                        _fill_sheet(part, source.read(name), bodies[name])
                    else:
                        part.write(source.read(name))


def _write_rows(body: IO[bytes], width: int, rows: Iterable[Sequence[object]]) -> int:
    """As many as fit on a sheet. Returns how many that were."""
    from xlsxwriter import utility

    columns, row = [utility.xl_col_to_name(number) for number in range(width)], 1
    for row, cells in enumerate(islice(rows, _SHEET_ROWS), 2):
        written = [
            f'<c r="{column}{row}"{_content(cell)}</c>'
            for column, cell in zip(columns, cells, strict=True)
            if cell is not None and cell != ""
        ]
        body.write(f'<row r="{row}">{"".join(written)}</row>'.encode())
    return row - 1


def _content(cell: object) -> str:
    """A cell's other attributes, and its value."""
    if isinstance(cell, str):
        return _text(cell)
    if isinstance(cell, (int, float)):
        return f"><v>{cell:.16G}</v>"
    if isinstance(cell, datetime):
        style, moment = _MOMENT_STYLE, wall_clock(cell).replace(microsecond=0)
    elif isinstance(cell, date):
        style, moment = _DAY_STYLE, datetime.combine(cell, time())
    else:
        return _text(str(cell))
    return f' s="{style}"><v>{(moment - _DAY_ZERO) / timedelta(days=1)!r}</v>'


@lru_cache(maxsize=4096)
def _text(text: str) -> str:
    text = text.encode("utf-16-le", "replace")[:_CELL_BYTES].decode("utf-16-le", "ignore")
    text = escape(_CODED.sub(lambda found: f"_x{ord(found[0]):04X}_", text))
    return f' t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'


def _without_rows(
    headings: Sequence[str],
    sample: Sequence[Sequence[object]],
    counts: Sequence[int],
    summary: Iterable[str],
) -> io.BytesIO:
    """With a sheet for each count of rows."""
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO(), {"constant_memory": True}) as book:
        bold = book.add_format({"bold": True})
        dates = [book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss")]
        for number, count in enumerate(counts, 1):
            sheet = book.add_worksheet(f"Report {number}".removesuffix(" 1"))
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, _SHEET_ROWS, len(headings) - 1)
            for column, heading in enumerate(headings):
                _write_text(sheet, 0, column, heading, bold)
                widest = max((_width(cells[column]) for cells in sample), default=0)
                sheet.set_column(column, column, max(_NARROWEST, len(heading) + 2, widest) + 1)
            # In the last row for now, so that the sheet states its size and has these styles.
            for column, style in enumerate(dates if count else ()):
                sheet.write_blank(count, column, None, style)
        if lines := list(summary):
            sheet = book.add_worksheet("Summary")
            for row, line in enumerate(lines):
                _write_text(sheet, row, 0, line)
    return file


def _width(cell: object) -> int:
    shown = f"{cell:%F %T}" if isinstance(cell, datetime) else str(cell)
    return min(len(shown), _WIDEST)


def _fill_sheet(part: IO[bytes], sheet: bytes, body: IO[bytes]) -> None:
    part.write(b"".join(sheet.partition(b"</row>")[:2]))
    body.seek(0)
    shutil.copyfileobj(body, part)
    part.write(sheet[sheet.index(b"</sheetData>") :])


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if text.startswith("<r>"):  # the library would take it for its own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)
