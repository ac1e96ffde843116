"""The file that `export` writes and `import` reads: gzip around one JSON entry a line."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import IO, Any, Literal

import msgspec
from msgspec import Struct

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import (
    AiringRecord,
    BlindSpell,
    Checkpoint,
    ReferenceRecord,
    StoredRerun,
)
from rerunwatch.daemon.store.coverage import LibraryChange, Search
from rerunwatch.daemon.store.kinds import TABLES
from rerunwatch.daemon.store.libraries import LibraryRecord

FORMAT = 2
_MAX_LINE_BYTES = 512 << 20  # as much as one value in Redis
_DAMAGE = OSError, EOFError, zlib.error, ValueError, RecursionError, msgspec.DecodeError
_LEVEL = 3
_MAX_EXPANSION = 250  # real logs shrink about eight times, and at that level nothing more than 230


class _Entry(Struct, frozen=True, tag=lambda name: name.removesuffix("Entry").lower()):
    pass


class Header(Struct, frozen=True):
    program: Literal["rerunwatch"] = msgspec.field(name="archive")
    format: int


class ReferenceEntry(_Entry, frozen=True):
    record: ReferenceRecord
    parts: dict[str, bytes]


class VersionsEntry(_Entry, frozen=True):
    last: dict[str, int]


class AiringEntry(_Entry, frozen=True):
    filed: float
    record: AiringRecord


class MovedEntry(_Entry, frozen=True):
    """For the id of each airing that was merged into another, the id that it has now."""

    ids: dict[str, str]


class SpellEntry(_Entry, frozen=True):
    record: BlindSpell


class RerunEntry(_Entry, frozen=True):
    record: StoredRerun
    thumbnail: bytes | None


class RepeatsEntry(_Entry, frozen=True):
    """What keeps the repeats' ids the same from one listing to the next."""

    items: dict[str, tuple[str, float, float]]


class LibraryEntry(_Entry, frozen=True):
    record: LibraryRecord


class FeedEntry(_Entry, frozen=True):
    feed: str
    checkpoint: Checkpoint | None
    recorded: list[Search]
    watched: list[tuple[datetime, datetime]]  # live; format 1 has its recordings here too
    libraries: list[LibraryChange] = []


class RowEntry(_Entry, frozen=True):
    """A record of a registered kind."""

    table: str
    filed: float
    record: Any


class EndEntry(_Entry, frozen=True):
    entries: int


Entry = (
    ReferenceEntry
    | VersionsEntry
    | AiringEntry
    | MovedEntry
    | SpellEntry
    | RerunEntry
    | RepeatsEntry
    | LibraryEntry
    | FeedEntry
    | RowEntry
)


def write_backup(path: Path, entries: Iterable[Entry]) -> None:
    """The file appears whole or not at all, so a failure leaves an earlier backup as it was."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            with draft.open("wb") as file:
                with gzip.GzipFile("", "wb", _LEVEL, file) as lines:
                    lines.write(msgspec.json.encode(Header("rerunwatch", FORMAT)) + b"\n")
                    written = 0
                    for entry in entries:
                        lines.write(msgspec.json.encode(entry) + b"\n")
                        written += 1
                    lines.write(msgspec.json.encode(EndEntry(written)) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def format_of(file: IO[bytes]) -> int | None:
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file) as lines:
            return msgspec.json.decode(lines.readline(1000), type=Header).format
    except _DAMAGE:
        return None


def read_backup(file: IO[bytes]) -> Iterator[Entry]:
    """Damage may show only at the very end: read it all before trusting any of it."""
    if (found := format_of(file)) is None:
        raise UserError("is not a file that `rerunwatch export` wrote")
    if not 1 <= found <= FORMAT:
        raise UserError(f"has format {found}, and this release reads {FORMAT}: upgrade rerunwatch")
    decode = msgspec.json.Decoder(Entry | EndEntry).decode
    room = _MAX_EXPANSION * file.seek(0, os.SEEK_END) + (1 << 20)
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file) as lines:
            lines.readline()
            for number in count():
                line = lines.readline(min(room, _MAX_LINE_BYTES))
                room -= len(line)
                if not line.endswith(b"\n"):
                    raise ValueError("it unpacks to too much" if line or not room else "it is cut")
                if isinstance(entry := decode(line), EndEntry):
                    if entry.entries != number or lines.read(1):  # which also checks the CRC
                        raise ValueError("entries were added or removed")
                    return
                if isinstance(entry, RowEntry):
                    if entry.table not in TABLES:
                        raise ValueError("it holds an unknown kind of record")
                    record = msgspec.convert(entry.record, TABLES[entry.table].kind)
                    entry = RowEntry(entry.table, entry.filed, record)
                yield entry
    except _DAMAGE as error:
        raise UserError(f"is damaged: {str(error)[:200]}") from None
