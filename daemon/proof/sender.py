"""Moves the proof to the object store, and trims it there. Nothing else waits for this."""

import asyncio
import contextlib
import fcntl
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from math import inf

from rerunwatch.daemon.proof.bucket import BucketError
from rerunwatch.daemon.proof.kept import KeptProof

log = logging.getLogger(__name__)

_SEND_EVERY_S, _RETRY_AFTER_S = 1.0, 20.0
_TRIM_EVERY_S = 3600.0  # a listing takes a request for each thousand objects


class ProofSender:
    """It does nothing if the proof is kept in a folder."""

    def __init__(self, kept: KeptProof) -> None:
        self._kept, self._thread = kept, ThreadPoolExecutor(1, "proof-sender")
        self._trimmed_s, self._failed_s, self._until_s = -inf, -inf, inf
        self._problem: str | None = None

    async def run(self) -> None:
        while self._kept.bucket:
            await asyncio.wrap_future(self._thread.submit(self.send))
            await asyncio.sleep(_SEND_EVERY_S)

    async def close(self, patience_s: float) -> None:
        """What is not sent by then waits for the next start."""
        self._until_s = time.monotonic() + patience_s
        if self._kept.bucket and not self._problem:
            last = asyncio.wrap_future(self._thread.submit(self.send, is_last=True))
            await asyncio.wait([last], timeout=patience_s)
        self._thread.shutdown(wait=False, cancel_futures=True)

    def send(self, *, is_last: bool = False) -> None:
        is_too_soon = time.monotonic() < self._failed_s + _RETRY_AFTER_S
        if not self._kept.bucket or (is_too_soon and not is_last):
            return
        try:
            self._send(is_last)
        except (BucketError, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            if cause != self._problem:
                log.warning("The proof waits in %s: %s", self._kept.folder, cause)
            self._problem, self._failed_s = cause, time.monotonic()
        else:
            if self._problem:
                log.info("The proof reaches the object store again")
            self._problem = None

    def _send(self, is_last: bool) -> None:
        limits = self._kept.limits
        self._kept.folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self._kept.folder / "lock").open("w") as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # or another process is at it
            for folder in reversed(limits):
                for path in folder.unsent(even_growing=is_last):
                    if time.monotonic() > self._until_s:
                        return
                    folder.send(path)
        is_due = time.monotonic() > self._trimmed_s + _TRIM_EVERY_S
        for folder, (cap_bytes, retention_s) in limits.items():
            if is_due or folder.bucket_room < 0:
                folder.trim_bucket(cap_bytes, retention_s)
        if is_due:
            self._trimmed_s = time.monotonic()
