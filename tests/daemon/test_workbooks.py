"""What is written to a workbook is read back by another library."""

import io
from datetime import date, datetime
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest
from python_calamine import load_workbook

from rerunwatch.daemon.sheets import writing


def written(headings, rows):
    """The rows of each sheet."""
    writing.write_workbook(file := io.BytesIO(), headings, rows, ["All is well"])
    for name in (package := ZipFile(file)).namelist():
        ElementTree.fromstring(package.read(name))
    book = load_workbook(io.BytesIO(file.getvalue()))
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
    return {sheet.name: sheet.to_python() for sheet in sheets}


def test_cells_keep_their_kinds():
    texts = [" =1+1 ", "<r>&</r>", "a\nb", "bell\x07", "_x0041_", "007", "Café 🎬"]
    moment = datetime(2024, 3, 31, 23, 59, 59)
    cells = [*texts, 0, -2.5, 1e-7, date(2024, 2, 29), moment]
    headings = [f"<r>{number}" for number in range(len(cells) + 3)]
    row = [None, *cells[:-1], moment.replace(microsecond=900_000).astimezone(), "", "é" * 40_000]
    assert written(headings, [row]) == {
        "Report": [headings, ["", *cells, "", "é" * 32_767]],
        "Summary": [["All is well"]],
    }


@pytest.mark.parametrize(("count", "sheets"), [(0, [0]), (3, [3]), (4, [3, 1]), (6, [3, 3])])
def test_rows_that_do_not_fit_go_on_further_sheets(monkeypatch, count, sheets):
    monkeypatch.setattr(writing, "_SHEET_ROWS", 3)
    rows = [[number, date(2024, 1, 1 + number)] for number in range(count)]
    *reports, _ = written(["n", "day"], rows).values()
    assert [report[0] for report in reports] == [["n", "day"]] * len(sheets)
    assert [len(report) - 1 for report in reports] == sheets
    assert [row for report in reports for row in report[1:]] == rows
