"""Reaching the archive, and the blocks that it has."""

import logging
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lancedb
import msgspec
import pyarrow as pa

from rerunwatch.core.errors import FormatError
from rerunwatch.daemon.archive.blocks import FORMAT, SCHEMAS, TABLE_NAME, Block, BlockName
from rerunwatch.daemon.archive.entries import ArchiveError
from rerunwatch.daemon.text import redact

log = logging.getLogger(__name__)

_INDEX_CACHE_BYTES, _OTHER_CACHE_BYTES = 96 << 20, 32 << 20  # Lance's own limits are gigabytes
_FRESH_S = 30.0  # for which a list of blocks is used
_REST_S = 5.0  # after a failure, in which nobody waits for another
_QUIET_S = 60.0  # between two warnings
# Whoever calls knows better when to try again.
_PATIENCE = {
    "client_max_retries": "1",
    "client_retry_timeout": "5",
    "connect_timeout": "5s",
    "timeout": "30s",
}
_FAILURES = OSError, RuntimeError, ValueError, pa.ArrowException, FormatError, msgspec.DecodeError
# Lance names the places in its source that an error came through, and a server's reply may quote
# the key's id.
_DETAIL = re.compile(r", (location: )?/\S+\.rs:\d+.*|:? *<\?xml.*|:? *<Error>.*", re.DOTALL)


class Database:
    """Any thread may use it."""

    def __init__(self, place: str, s3_options: dict[str, str] | None) -> None:
        self.place = place
        self.problem: str | None = None  # while the last use has failed
        self._options = None if s3_options is None else s3_options | _PATIENCE
        self._session = lancedb.Session(_INDEX_CACHE_BYTES, _OTHER_CACHE_BYTES)
        self._connection: Any = None
        self._blocks: list[Block] | None = None
        self._listing = threading.Lock()
        self._trying = threading.RLock()  # after a failure, only one thread waits for the next
        self._fresh_until = self._resting_until = self._quiet_until = 0.0

    @contextmanager
    def blocks(self) -> Iterator[list[Block]]:
        """The oldest first. Whatever fails in Lance meanwhile becomes an ArchiveError."""
        if (problem := self.problem) and (
            time.monotonic() < self._resting_until or not self._trying.acquire(blocking=False)
        ):
            raise ArchiveError(problem)
        try:
            yield self._listed()
        except _FAILURES as error:
            cause = redact(_DETAIL.sub("", str(error)).partition("\n")[0])
            self.problem = f"cannot use the archive at {self.place}: {cause}"
            self._fresh_until, self._resting_until = 0.0, time.monotonic() + _REST_S
            raise ArchiveError(self.problem) from None
        else:
            self.problem = None
        finally:
            if problem:
                self._trying.release()

    def _listed(self) -> list[Block]:
        with self._listing:
            if self._blocks is None or time.monotonic() > self._fresh_until:
                # First, so that a `refresh` meanwhile still counts.
                self._blocks, self._fresh_until = None, time.monotonic() + _FRESH_S
                whole = [name for name, kinds in self.tables().items() if kinds >= SCHEMAS.keys()]
                self._blocks = [self.block(name) for name in sorted(whole)]
            return self._blocks

    @contextmanager
    def optional(self, consequence: str) -> Iterator[None]:
        """For work that can go on without the archive."""
        try:
            yield
        except ArchiveError as error:
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _QUIET_S
                log.warning("%s: %s", consequence, error)

    def refresh(self) -> None:
        """See at the next use what others have written."""
        self._fresh_until = 0.0

    def block(self, name: BlockName) -> Block:
        return Block(self._connection, name)

    def tables(self) -> dict[BlockName, set[str]]:
        """A block lacks some while it is being made or deleted."""
        self._connection = self._connection or lancedb.connect(
            self.place, storage_options=self._options, session=self._session
        )
        found = defaultdict(set)
        for match in filter(None, map(TABLE_NAME.match, self._connection.list_tables())):
            if int(match[1]) != FORMAT:
                raise ValueError(
                    f"it has format {match[1]}, and this release reads format {FORMAT}: "
                    "upgrade rerunwatch"
                )
            if match[2]:
                found[BlockName(int(match[3]), match[2])].add(match[4])
        return found

    def drop(self, name: BlockName) -> None:
        for kind in ("copies", "sketches", "reruns", "segments"):  # the quickest hides the rest
            self._connection.drop_table(name.table(kind), ignore_missing=True)
        self.refresh()
