"""A workbook's cells as text, read in a process of its own.

A small workbook can ask for any amount of memory: it is compressed, its cells share their text, and
two far-apart cells span billions of empty ones. The process's limits bound all of these.
"""

import json
import resource
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from typing import Any

from rerunwatch.daemon.errors import UserError

MAX_CELLS = 10_000_000  # 500,000 bookings of 20 columns
_MAX_CHARACTERS = 100_000_000
_MAX_MEMORY_BYTES = 1 << 30
_MAX_CPU_S = 30
_REFUSED = 3  # the exit status that comes with a reason
_TOO_LARGE = f"is too large: a workbook may hold {MAX_CELLS:,} cells and unpack to 1 GB"
_DAY_ZERO = datetime(1899, 12, 31)  # a time past 24:00 arrives as a date just after this one
_DAY_ZERO_1904 = datetime(1904, 1, 1)

Rows = list[tuple[int, list[str]]]  # those that are not empty, each with its number


def is_workbook(data: bytes) -> bool:
    """By its first bytes, as exports often have the wrong extension."""
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_workbook(data: bytes) -> dict[str, Rows]:
    """The sheets that are not hidden, by name."""
    reader = subprocess.run([sys.executable, "-Pm", __name__], input=data, capture_output=True)
    if reader.returncode:
        raise UserError(reader.stdout.decode() if reader.returncode == _REFUSED else _TOO_LARGE)
    sheets: dict[str, Rows] = json.loads(reader.stdout)
    return sheets


def _clock(since_midnight: timedelta) -> str:
    minutes, seconds = divmod(round(since_midnight.total_seconds()), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = f"{cell:.15g}"
        return text + "0" if text[-4:-3] == "." else text  # 1.250 could be over a thousand
    if isinstance(cell, time):
        return _clock(datetime.combine(_DAY_ZERO, cell) - _DAY_ZERO)
    if isinstance(cell, timedelta):
        return _clock(cell)
    if isinstance(cell, date) and cell.year <= _DAY_ZERO_1904.year:
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return _clock(moment - (_DAY_ZERO_1904 if moment >= _DAY_ZERO_1904 else _DAY_ZERO))
    if isinstance(cell, datetime):
        return (cell + timedelta(seconds=0.5)).isoformat(" ", "seconds")
    return str(getattr(cell, "value", cell))  # an error has a value such as #REF!


def _rows(sheet: Any) -> Rows:
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:
            # A name merged down several rows is each one's, but a number is theirs together.
            is_own_row = len(row) - row.count("") > 1
            if is_own_row and left < len(row) and not isinstance(grid[top][left], int | float):
                row[left] = grid[top][left]
    # A date with the time 00:00 arrives as a date alone.
    for column, cells in enumerate(zip(*grid, strict=True)):
        kinds = list(map(type, cells))
        for row in grid if kinds.count(datetime) >= kinds.count(date) > 0 else ():
            if type(row[column]) is date:
                row[column] = datetime.combine(row[column], time())
    return [
        (number, [cell if type(cell) is str else _text(cell) for cell in row])
        for number, row in enumerate(grid, 1)
        if row.count("") < len(row)
    ]


def _sheets(data: bytes) -> dict[str, Rows]:
    import io

    import python_calamine as calamine

    sheets, cells, characters = {}, 0, 0
    try:
        book = calamine.load_workbook(io.BytesIO(data))
        for about in book.sheets_metadata:
            is_shown = about.visible == calamine.SheetVisibleEnum.Visible
            if not is_shown or about.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            if (cells := cells + (sheet.total_height + 1) * (sheet.total_width + 1)) > MAX_CELLS:
                raise UserError(_TOO_LARGE)
            sheets[about.name] = rows = _rows(sheet)
            characters += sum(sum(map(len, row)) for _, row in rows)
            if characters > _MAX_CHARACTERS:
                raise UserError(_TOO_LARGE)
    except calamine.PasswordError:
        raise UserError("has a password: save it without one") from None
    except calamine.CalamineError as error:
        if "limit exceeded" in str(error):
            raise UserError(_TOO_LARGE) from None
        raise UserError("is damaged, or is not an Excel workbook: save it as .xlsx") from None
    return sheets


def _main() -> None:
    for kind, limit in (
        (resource.RLIMIT_DATA, _MAX_MEMORY_BYTES),
        (resource.RLIMIT_CPU, _MAX_CPU_S),
        (resource.RLIMIT_CORE, 0),
    ):
        if not 0 <= resource.getrlimit(kind)[1] < limit:
            resource.setrlimit(kind, (limit, limit))
    try:
        sys.stdout.write(json.dumps(_sheets(sys.stdin.buffer.read())))
    except UserError as error:
        sys.stdout.write(str(error))
        sys.exit(_REFUSED)


if __name__ == "__main__":
    _main()
