"""Finds the row of headings in a workbook or a text file, and the rows below it."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.sheets.workbooks import MAX_CELLS, Rows, is_workbook, read_workbook
from rerunwatch.daemon.text import clean_text

MAX_FILE_BYTES = 32 << 20
MAX_ROWS = 600_000
MAX_COLUMNS = 500
_TITLE_ROWS = 50  # the headings are among the first rows
_TITLE_CHARACTERS = 100_000
_EXCEL_ENCODINGS = ["utf-8", "windows-1252"]  # after any that a byte-order mark names


@dataclass(frozen=True)
class Sheet:
    name: str  # empty in a text file
    titles: Rows  # above the headings
    headings: list[str]
    rows: Rows


def read_file(path: Path) -> bytes:
    """Enough of it for `read_tables` to read or to refuse."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def heading_key(heading: str) -> str:
    """The same however a heading is spaced, punctuated or capitalised."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def read_tables(data: bytes, known: Callable[[list[str]], int], sheet: str = "") -> list[Sheet]:
    """One for each sheet. Its headings are the row in which `known` counts the most."""
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"is larger than {MAX_FILE_BYTES >> 20} MB")
    if len(data) <= len(codecs.BOM_UTF8):
        raise UserError("is empty")
    sheets = read_workbook(data) if is_workbook(data) else {"": _text_rows(data, known)}
    if sheet and "" not in sheets:
        if not (named := [name for name in sheets if heading_key(name) == heading_key(sheet)]):
            raise UserError(f"has no sheet called {sheet!r}, only {', '.join(map(repr, sheets))}")
        sheets = {name: sheets[name] for name in named}
    if sum(map(len, sheets.values())) > MAX_ROWS:
        raise UserError(f"has more than {MAX_ROWS:,} rows")
    tables = []
    for name, rows in sheets.items():
        if scores := _scores(rows, known):
            at = scores.index(max(scores))
            headings = [clean_text(cell) for cell in rows[at][1]]
            tables.append(Sheet(clean_text(name), rows[:at], headings, rows[at + 1 :]))
    if not tables:
        raise UserError("is empty")
    return tables


def _scores(rows: Rows, known: Callable[[list[str]], int]) -> list[int]:
    if any(len(cells) > MAX_COLUMNS for _, cells in rows[:_TITLE_ROWS]):
        raise UserError(f"has more than {MAX_COLUMNS} columns")
    return [known(cells) for _, cells in rows[:_TITLE_ROWS]]


def _text_rows(data: bytes, known: Callable[[list[str]], int]) -> Rows:
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=_EXCEL_ENCODINGS).unicode_markup or ""
    if re.match(r"\s*(%PDF|<[?!a-zA-Z])", text) or text[:1000].count("\0") > 10:
        raise UserError("is neither a workbook nor a table as text: save it as .xlsx or CSV")

    def best_score(delimiter: str) -> int:
        top = _split(text[:_TITLE_CHARACTERS], delimiter)
        return max(_scores(list(islice(top, _TITLE_ROWS)), known), default=0)

    delimiter = max(",;\t|", key=best_score)
    rows: Rows = []
    count = last_line = 0
    for line, cells in islice(_split(text, delimiter), MAX_ROWS + 1):
        if (count := count + len(cells)) > MAX_CELLS:
            raise UserError(f"has more than {MAX_CELLS:,} cells")
        if line > last_line + 1 and any(_holds_rows(c, delimiter, len(cells)) for c in cells):
            raise UserError(f"has a quotation mark after line {last_line} that is not closed")
        rows.append((last_line := line, cells))
    return rows


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) >= max(2, width - 1) for line in cell.splitlines()[1:])


def _split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader if any(cells))
    except csv.Error as error:
        raise UserError(f"cannot be read at line {reader.line_num}: {error}") from None
