"""Writes and trims the proof on a thread of its own, so that a slow disk delays no alert."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import msgspec

from rerunwatch.core.airing import Airing
from rerunwatch.core.errors import FormatError
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.daemon.config.feed_list import MAX_FEEDS
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.proof import pairs
from rerunwatch.daemon.proof.bucket import BucketError
from rerunwatch.daemon.proof.folder import ProofFolder, make_folder, spare_bytes
from rerunwatch.daemon.proof.kept import KeptProof
from rerunwatch.daemon.proof.large_stills import LargeStill
from rerunwatch.daemon.proof.sender import ProofSender
from rerunwatch.daemon.proof.snapshots import RawSnapshot
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.outages import suppress_outage
from rerunwatch.daemon.store.references import References

log = logging.getLogger(__name__)

_MAX_WAITING = MAX_FEEDS  # of each kind of work, since every feed may bring one at once
_TRIM_EVERY_S, _DRAIN_S = 600.0, 5.0


class ProofWriter(KeptProof):
    def __init__(self, references: References, settings: Settings) -> None:
        super().__init__(settings)
        self.sender, self._references = ProofSender(self), references
        self._thread = ThreadPoolExecutor(1, "proof")
        self._waiting: set[asyncio.Future[None]] = set()
        self._counts = Counter[str]()  # of those that wait, by what they are to do
        self._problems: dict[str, str] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.sender.run())
            while True:
                self._submit("trim the proof", partial(self._trim, always=True))
                await asyncio.sleep(_TRIM_EVERY_S)

    async def close(self) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting, timeout=_DRAIN_S)
        self._thread.shutdown(wait=False, cancel_futures=True)
        await self.sender.close(_DRAIN_S)

    def keep_pictures(
        self,
        id: str,
        airing: Airing,
        pictures: list[Pictures],
        stills: list[LargeStill],
        aspect: float,
        reference: ReferenceRecord | None,
        continued: bool,
    ) -> None:
        def write() -> None:
            signatures = None
            with suppress_outage(), contextlib.suppress(FormatError):
                if reference:
                    signatures = pairs.fetch_thumbnails(self._references, reference)
            made = pairs.make_pairs(airing, pictures, aspect, signatures)
            differing, earlier = pairs.differing_pairs(airing), pairs.Proof(pairs.FORMAT, id, [])
            with contextlib.suppress(BucketError):  # few airings have earlier proof
                earlier = self.read(id)
            if continued and earlier.pairs:
                made = pairs.joined(earlier.pairs, made)
            # A later reading that checked less leaves the entry's differences, and so their proof.
            if continued or "lettering" not in airing.checked:
                differing = earlier.differing + [d for d in differing if d not in earlier.differing]
            large = pairs.large_pairs(stills, signatures)
            large = sorted(
                {pair.reference_s: pair for pair in earlier.large * continued + large}.values(),
                key=lambda pair: pair.reference_s,
            )
            differing, large = differing[: pairs.MAX_DIFFERING], large or earlier.large
            proof = pairs.Proof(pairs.FORMAT, id, made, differing, large[-pairs.MAX_LARGE :])
            self._write(self.pictures, id, msgspec.json.encode(proof))

        self._submit("keep an airing's pictures", write)

    def keep_snapshots(self, feed: str, snapshots: list[RawSnapshot]) -> None:
        def write() -> None:
            self._make_room(self.snapshots)
            self.snapshots.add(feed, snapshots)
            self._trim(always=False)

        if snapshots:
            self._submit("keep the pictures of shots", write)

    def keep_clip(self, draft: Path, id: str | None, continued: bool) -> None:
        """Without an id, there was no airing after all."""

        def move() -> None:
            with contextlib.suppress(FileNotFoundError):  # the worker has said why
                if id and draft.stat().st_size:
                    self.clips.put(draft, id, append=continued)
                    self._trim(always=False)
                else:
                    draft.unlink()

        self._submit("keep a clip", move)

    def _write(self, folder: ProofFolder, id: str, data: bytes) -> None:
        self._make_room(folder)
        (draft := folder.draft()).write_bytes(data)
        folder.put(draft, id)
        self._trim(always=False)

    def _make_room(self, folder: ProofFolder) -> None:
        make_folder(folder.folder)
        if spare_bytes(folder.folder) < 0:
            self._trim(always=False)
        if spare_bytes(folder.folder) < 0:
            raise OSError(0, "the disk is nearly full")

    def _trim(self, always: bool) -> None:
        for folder, limits in self.limits.items():  # on a disk that fills, the clips go first
            if always or (folder.folder.exists() and folder.is_full()):
                folder.trim(*limits)

    def _submit(self, what: str, work: Callable[[], None]) -> None:
        def done(future: asyncio.Future[None]) -> None:
            self._waiting.discard(future)
            self._counts[what] -= 1
            if error := None if future.cancelled() else future.exception():
                self._complain(what, getattr(error, "strerror", None) or repr(error))
            else:
                self._problems.pop(what, None)

        if self._counts[what] >= _MAX_WAITING:
            self._complain(what, "the disk is too slow")
        else:
            self._counts[what] += 1
            self._waiting.add(future := asyncio.wrap_future(self._thread.submit(work)))
            future.add_done_callback(done)

    def _complain(self, what: str, cause: str) -> None:
        if self._problems.get(what) != cause:
            self._problems[what] = cause
            log.warning("Cannot %s in %s: %s", what, self.folder, cause)
