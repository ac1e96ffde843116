"""Keeps a folder of videos indexed."""

import asyncio
import contextlib
import fcntl
import logging
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.library.indexing import Prepared, Request
from rerunwatch.daemon.library.listed import Listed
from rerunwatch.daemon.library.preparing import STALL_S, prepare_apart
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References, has_signatures
from rerunwatch.daemon.text import clean_text

log = logging.getLogger(__name__)

_POLL_S = 0.5
_QUIET_S = 1.5  # a file left alone for this long has been copied
_GONE_S = 2.0  # a file that is being replaced, or a folder being deleted, is missing for less


@dataclass(frozen=True)
class _Listing:
    identity: tuple[int, int]
    stamps: dict[Path, str]
    passed_over: frozenset[Path]  # images that have no length


class FolderIndexer:
    def __init__(self, folder: Path, references: References) -> None:
        self.folder = folder
        self.caught_up = asyncio.Event()  # the files that were there at the start are indexed
        self._name = indexing.file_name(folder)
        self._references = references
        self._listed = Listed()
        self._passed_over: frozenset[Path] = frozenset()
        self._first_seen: dict[Path, tuple[str, float]] = {}
        self._tried: dict[Path, str] = {}
        self._missing_since: dict[str, float] = {}
        self._filled_identity: tuple[int, int] | None = None
        self._problems: set[str] = set()

    async def run(self) -> None:
        started = time.monotonic()
        while True:
            before = time.monotonic()
            with suppress_outage():
                if await self._look() or before - started > 2 * _QUIET_S:
                    self.caught_up.set()
            await asyncio.sleep(_POLL_S + min(4 * (time.monotonic() - before), 1))

    async def _look(self) -> bool:
        """Bring the library up to date. False if some file has to be waited for."""
        await asyncio.to_thread(self._read_store)
        try:
            listing = await asyncio.to_thread(self._list)
        except OSError as error:
            self._report({f"{error.filename}: {error.strerror}; its references are kept"})
            self._missing_since.clear()
            return True
        if images := listing.passed_over - self._passed_over:
            log.info("%s", indexing.without_length(images))
        self._passed_over = listing.passed_over
        clashes = indexing.clashes(listing.stamps)
        self._report(set(clashes.values()))
        await self._remove_missing(listing)
        now = time.monotonic()
        self._first_seen = {
            path: seen
            if (seen := self._first_seen.get(path)) and seen[0] == stamp
            else (stamp, now)
            for path, stamp in listing.stamps.items()
        }
        self._tried = {p: stamp for p, stamp in self._tried.items() if p in listing.stamps}
        settled = True
        for path, (stamp, seen_at) in self._first_seen.items():
            if path in clashes or self._tried.get(path) == stamp:
                continue
            if not self._describes(self._listed.current.get(clean_text(path.stem)), path, stamp):
                if now - seen_at < _QUIET_S or await asyncio.to_thread(_is_being_written, path):
                    settled = False
                    continue
                await self._index(path, stamp)
            self._tried[path] = stamp
        return settled

    def _list(self) -> _Listing:
        status, stamps = self.folder.stat(), {}
        videos, images = indexing.media_in(self.folder)
        slides = [path for path in images if self._was_added(path)]
        for path in videos + slides:
            try:
                stamps[path] = indexing.stamp_of(path.stat())
            except OSError:
                stamps[path] = ""  # a link to a share that is away is not a deleted file
        return _Listing((status.st_dev, status.st_ino), stamps, frozenset(images) - {*slides})

    def _was_added(self, image: Path) -> bool:
        """An image has no length until `add --length` gives it one. From then on it is followed."""
        id = clean_text(image.stem)
        old = self._listed.current.get(id) or self._listed.absent.get(id)
        return old is not None and old.file == indexing.file_name(image)

    def _read_store(self) -> None:
        old, self._listed = self._listed, self._listed.updated(self._references)
        if self._listed.revision[0] != old.revision[0]:  # another store: everything goes in again
            self._tried.clear()

    def _describes(self, old: ReferenceRecord | None, path: Path, stamp: str) -> bool:
        here = (stamp, indexing.file_name(path), self._name)
        # One from format 1 is read once more, for its lettering and sound.
        return bool(old and not old.is_format_1 and (old.stamp, old.file, old.folder) == here)

    async def _index(self, path: Path, stamp: str) -> None:
        try:
            id = indexing.default_id(path)
            old = await asyncio.to_thread(self._references.latest, id)
            # Trimming that was set with `add --in --out` stays with its file.
            trimmed = old if old and old.file == indexing.file_name(path) else None
            in_s, out_s = (trimmed.in_s, trimmed.out_s) if trimmed else (None, None)
            request = Request(path, id, in_s=in_s, out_s=out_s, folder=self._name)
            if old and has_signatures(old) and self._describes(old, path, stamp):
                result = Prepared(replace(old, absent=None), None)  # it is back, untouched
            else:
                result = await prepare_apart(request, old, lambda *_: None)
            outcome, new = await asyncio.to_thread(indexing.commit, self._references, result, old)
        except UserError as error:
            log.error("%s", error)
        else:
            log.info("Reference %s, version %d: %s", new.id, new.version, outcome)
            for note in (new.notes or ()) if result.parts else ():
                log.warning("%s: %s", path, note)

    async def _remove_missing(self, listing: _Listing) -> None:
        if listing.stamps:
            self._filled_identity = listing.identity
        elif listing.identity != self._filled_identity:
            return  # an empty folder that was never seen filled may be a bare mount point
        present = {clean_text(path.stem) for path in listing.stamps}
        now = time.monotonic()
        self._missing_since = {
            id: self._missing_since.get(id, now)
            for id, reference in self._listed.current.items()
            if reference.folder == self._name and id not in present
        }
        # Nothing goes while files are still disappearing: the whole folder may be next.
        if self._missing_since and now - max(self._missing_since.values()) >= _GONE_S:
            missing = [self._listed.current[id] for id in self._missing_since]
            if gone := await asyncio.to_thread(self._references.set_absent, missing):
                log.info("Removed until their files are back: %s", ", ".join(gone))

    def _report(self, problems: set[str]) -> None:
        for problem in sorted(problems - self._problems):
            log.error("%s", problem)
        self._problems = problems


def _is_being_written(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing: a copy that has stalled."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default signal would kill us
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                # NFS and SMB refuse leases for reasons of their own, so this cannot be for ever.
                return time.time() - os.fstat(file).st_mtime < STALL_S
            finally:
                os.close(file)
    return False
