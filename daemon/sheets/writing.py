"""Writes a table as a workbook, in which numbers and times are such and text is only ever text."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any, BinaryIO

from rerunwatch.daemon.times.moments import wall_clock

_SHEET_ROWS = 1_048_575  # below the headings; Excel holds no more
_NARROWEST, _WIDEST = 10, 50  # characters
_SAMPLED_ROWS = 200  # that set the columns' widths


def write_workbook(
    file: BinaryIO,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    summary: Iterable[str] = (),
) -> None:
    """Times are local. The summary's lines get a sheet of their own."""
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        bold = book.add_format({"bold": True})
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

        def add_sheet() -> Any:
            sheet = book.add_worksheet(f"Report {len(book.worksheets()) + 1}".removesuffix(" 1"))
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, _SHEET_ROWS, len(headings) - 1)
            for column, heading in enumerate(headings):
                _write_text(sheet, 0, column, heading, bold)
            return sheet

        sheet, widths = add_sheet(), [max(_NARROWEST, len(heading) + 2) for heading in headings]
        for number, cells in enumerate(rows):
            row = number % _SHEET_ROWS + 1
            sheet = add_sheet() if number and row == 1 else sheet
            for column, cell in enumerate(cells):
                if cell is None or cell == "":
                    continue
                if isinstance(cell, datetime):
                    cell = wall_clock(cell).replace(microsecond=0)
                    sheet.write_datetime(row, column, cell, moment)
                elif isinstance(cell, date):
                    sheet.write_datetime(row, column, cell, day)
                elif isinstance(cell, int | float):
                    sheet.write_number(row, column, cell)
                else:
                    _write_text(sheet, row, column, str(cell))
                if number < _SAMPLED_ROWS:
                    widths[column] = max(widths[column], min(len(str(cell)), _WIDEST))
        for sheet in book.worksheets():
            for column, width in enumerate(widths):
                sheet.set_column(column, column, width + 1)
        if lines := list(summary):
            sheet = book.add_worksheet("Summary")
            for row, line in enumerate(lines):
                _write_text(sheet, row, 0, line)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if text.startswith("<r>"):  # the library would take it for its own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)
