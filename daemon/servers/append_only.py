"""Repairing the end of Redis's append-only file after a power cut.

Redis syncs each write before it acknowledges it, so only the last one can be torn.
"""

import logging
import mmap
import os
import re
import shutil
import time
from pathlib import Path

log = logging.getLogger(__name__)

_COUNT = re.compile(rb"\*(\d{1,10})\r\n")
_LENGTH = re.compile(rb"\$(\d{1,10})\r\n")
_COMMAND = re.compile(rb"\*\d{1,10}\r\n\$\d{1,2}\r\n([A-Za-z]+)\r\n")


def repair(folder: Path, *, refused: bool) -> None:
    """Cut a torn last write off, and keep a copy. Damage before that is left alone.

    Only the last bytes are read, unless they are wrong or Redis has `refused` the file.
    """
    path = _newest_file(folder)
    if not path.exists() or not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        finished = data.rfind(b"$4\r\nEXEC\r\n") >= data.rfind(b"$5\r\nMULTI\r\n")
        if finished and data[-2:] == b"\r\n" and not refused:
            return
        size, whole = len(data), _length_before_tear(data)
    if whole is None:
        return
    copy = folder / f"{path.name}.torn-{time.strftime('%Y%m%dT%H%M%S')}-{size}"
    try:
        shutil.copy(path, copy)
        with copy.open("rb") as file:
            os.fsync(file)
    except OSError:
        copy.unlink(missing_ok=True)
        raise
    os.truncate(path, whole)
    log.warning(
        "The store ended in %d bytes of an unfinished write, as after a power cut. They are "
        "removed, and the old file is kept as %s",
        size - whole,
        copy,
    )


def _newest_file(folder: Path) -> Path:
    manifest = folder / "appendonlydir/appendonly.aof.manifest"
    text = manifest.read_text(errors="replace") if manifest.exists() else ""
    names = re.findall(r"^file (\S+) .*\btype i\b", text, re.MULTILINE)
    return manifest.with_name(names[-1]) if names else folder / "appendonly.aof"  # before Redis 7


def _length_before_tear(data: mmap.mmap) -> int | None:
    """None if nothing is damaged, or if later writes follow the damage."""
    whole = position = 0
    in_transaction = False
    while (command := _COMMAND.match(data, position)) and (end := _end_of(data, position)):
        name = command[1].upper()
        in_transaction = name == b"MULTI" or (in_transaction and name != b"EXEC")
        position = end
        whole = whole if in_transaction else end
    later = [command[1].upper() for command in _COMMAND.finditer(data, position + 1)]
    # A write's blocks reach the disk in any order, so the rest of its transaction may follow.
    same_write = in_transaction and b"MULTI" not in later and b"EXEC" not in later[:-1]
    return whole if whole < len(data) and (same_write or not later) else None


def _end_of(data: mmap.mmap, position: int) -> int | None:
    """Where the command that starts here ends, if it is whole."""
    if not (count := _COUNT.match(data, position)):
        return None
    position = count.end()
    for _ in range(int(count[1])):
        if not (length := _LENGTH.match(data, position)):
            return None
        position = length.end() + int(length[1]) + 2
        if data[position - 2 : position] != b"\r\n":
            return None
    return position
