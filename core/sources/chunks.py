"""A source's bytes as they arrive, with what its transport knows about them."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import TypeVar

import av

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.cues import Cue

# Whole transport packets, and few enough to stay in the processor's cache while they are copied.
CHUNK_BYTES = 188 * 1400

T = TypeVar("T")


class SourceEnded(MediaError):
    """A live source was closed in good order by its sender."""


class SourceFrozen(MediaError):
    """A live playlist lists nothing new."""


@dataclass(frozen=True)
class Discontinuity:
    """The bytes that follow do not continue the ones before."""

    lost_s: float = 0.0  # how much is known to be missing
    new_clock: bool = False  # the timestamps that follow say nothing about the time between
    seamless: bool = False  # only the demuxer is to be replaced: the same video goes on


# A datetime is the date of the first picture in the bytes that follow it.
Mark = datetime | Cue
Item = bytes | Mark | Discontinuity


class Watchdog:
    """Notices that bytes keep coming and video does not.

    It counts periods that ran out while the source was being read, so a reader that pauses is
    not taken for a source that stalls.
    """

    _PERIODS = 4

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.idle_periods = 0  # whoever gets video sets this back to zero
        self._due = -inf

    def has_expired(self) -> bool:
        if (now := time.monotonic()) >= self._due:
            self.idle_periods += 1
            self._due = now + self.timeout_s / self._PERIODS
        return self.idle_periods > self._PERIODS


class Waiting:
    """The time spent waiting for a source, as opposed to working on what it has sent."""

    def __init__(self) -> None:
        self.total_s = 0.0
        self.is_now = False  # any thread may look

    def timed(self, items: Iterator[T]) -> Iterator[T]:
        while True:
            self.is_now, since = True, time.monotonic()
            try:
                item = next(items, None)
            finally:
                self.is_now, self.total_s = False, self.total_s + time.monotonic() - since
            if item is None:
                return
            yield item


class Chunks:
    """Bytes in runs, from one break to the next.

    A failure ends the bytes and is kept in `failure`, so that everything that arrived before it
    is still delivered.
    """

    def __init__(self, items: Iterator[Item], watchdog: Watchdog) -> None:
        self.failure: MediaError | None = None
        self.stalled = False
        self._items = items
        self._watchdog = watchdog
        self._waiting: deque[Item] = deque()

    def take(self) -> bytes | Mark | None:
        """The next item of this run, or None at its end."""
        item = self._waiting.popleft() if self._waiting else self._receive()
        if isinstance(item, Discontinuity):
            self._waiting.appendleft(item)
            return None
        return item

    def peek(self, size: int) -> bytes:
        """The next `size` bytes of this run, or all that it has, without taking them."""
        items, head = [], b""
        while len(head) < size and (item := self.take()) is not None:
            items.append(item)
            if isinstance(item, bytes):
                head += item[:size]
        self._waiting.extendleft(reversed(items))
        return head[:size]

    def next_run(self) -> Discontinuity | None:
        """Skip to the next run and return the break before it, or None if there is none."""
        while self.take() is not None:
            pass
        item = self._waiting.popleft() if self._waiting else None
        return item if isinstance(item, Discontinuity) else None

    def _receive(self) -> Item | None:
        if self.failure or self.stalled:
            return None
        if self._watchdog.has_expired():
            self.stalled = True
            return None
        try:
            return next(self._items, None)
        except MediaError as error:
            self.failure = error
        except OSError as error:
            self.failure = describe(error, self._watchdog.timeout_s)
        return None


class ChunkFile:
    """Presents items to FFmpeg as a file that cannot seek.

    PyAV swallows a KeyboardInterrupt that is raised in `read`. So `read` resumes a generator,
    which is inside its `try` from the first instruction, and `raise_caught` raises it afterwards.
    """

    def __init__(self, items: Iterator[bytes | Mark], on_mark: Callable[[int, Mark], None]) -> None:
        self._caught: BaseException | None = None
        reads = self._reads(items, on_mark)
        next(reads)
        self.read = reads.send

    def raise_caught(self) -> None:
        if self._caught:
            raise self._caught

    def _reads(
        self, items: Iterator[bytes | Mark], on_mark: Callable[[int, Mark], None]
    ) -> Generator[bytes, int, None]:
        position = 0
        try:
            size = yield b""
            for item in items:
                if not isinstance(item, bytes):
                    on_mark(position, item)
                    continue
                start = 0
                while start < len(item):
                    piece = item[start : start + size]
                    start += len(piece)
                    size = yield piece
                position += start
        except GeneratorExit:
            raise
        except BaseException as error:
            self._caught = error
        while True:
            yield b""


@dataclass
class Transport:
    """An open connection or file."""

    items: Iterator[Item]
    live: bool
    patience_s: float | None  # how long it may send no video; None where nothing is waited for
    descriptor: int | None = None  # of a regular file
    always_ts: bool = False
    dated: bool = False


def describe(error: Exception, timeout_s: float) -> MediaError:
    """The cause of a failure to read, without the address that FFmpeg's errors carry."""
    if isinstance(error, av.ExitError | TimeoutError):
        return MediaError(f"is silent: nothing arrived for {timeout_s:g} s")
    if isinstance(error, FileNotFoundError):
        return MediaError("does not exist")
    if isinstance(error, ConnectionRefusedError):
        return MediaError("refused the connection")
    return MediaError(f"cannot be read: {getattr(error, 'strerror', None) or 'broken data'}")
