"""Files of a transport stream that follow on, read as one from any byte."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import accumulate, pairwise
from math import inf
from pathlib import Path

import numpy as np

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import (
    CHUNK_BYTES,
    Chunks,
    Item,
    Mark,
    Transport,
    Watchdog,
    describe,
)
from rerunwatch.core.sources.mpegts.framing import PACKET, Framer, is_transport_stream
from rerunwatch.core.sources.mpegts.multiplex import Multiplex
from rerunwatch.core.sources.mpegts.tables import payload_of
from rerunwatch.core.sources.source import Source
from rerunwatch.core.sources.timeline import Packet

_WINDOW_BYTES = 1 << 20  # holds several pictures, even of a whole multiplex
_WINDOWS = 8  # over which the bit rate is averaged
_STEP_S = -0.7, 1.5  # from one timestamp to the next: pictures are reordered, and sound is bundled
_TICKS, _WRAP = 90_000, 1 << 33
_TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class Joined:
    """A file that grows is read only up to the size that is given here."""

    paths: tuple[str, ...]
    sizes: tuple[int, ...]

    @cached_property
    def starts(self) -> list[int]:
        """Where each file starts, and last where all end."""
        return [0, *accumulate(self.sizes)]

    @property
    def size(self) -> int:
        return self.starts[-1]

    def file_at(self, position: int) -> int:
        return min(bisect_right(self.starts, position), len(self.paths)) - 1

    def near(self, position: int, end: int) -> "Joined":
        """The same bytes under few names. Outside this stretch, they may not be readable."""
        kept = range(self.file_at(position), min(self.file_at(end) + 2, len(self.paths)))
        numbers = sorted({0, *kept})  # the first and the last also stand for those that follow them
        starts = [*(self.starts[number] for number in numbers), self.size]
        sizes = tuple(later - start for start, later in pairwise(starts))
        return Joined(tuple(self.paths[number] for number in numbers), sizes)

    def chunks(self, position: int, end: int) -> Generator[bytes, None, None]:
        while position < min(end, self.size):
            number = self.file_at(position)
            until, path = min(end, self.starts[number + 1]), Path(self.paths[number])
            try:
                with path.open("rb", buffering=0) as file:
                    file.seek(position - self.starts[number])
                    while position < until:
                        if not (chunk := file.read(min(CHUNK_BYTES, until - position))):
                            raise MediaError("became shorter while it was being read")
                        position += len(chunk)
                        yield chunk
            except OSError as error:
                raise describe(error, 0) from None

    def read(self, position: int, end: int) -> bytes:
        return b"".join(self.chunks(max(position, 0), end))

    def is_transport_stream(self) -> bool:
        return is_transport_stream(self.read(0, CHUNK_BYTES))

    def runs_on(self, position: int) -> bool:
        """Whether the timestamps after a byte go on from those before it."""
        before = self._timestamps(position - _WINDOW_BYTES, position)
        after = self._timestamps(position, position + _WINDOW_BYTES)
        return any(
            _STEP_S[0] < _step_s(before[pid][-1], after[pid][0]) < _STEP_S[1]
            for pid in before.keys() & after.keys()
        )

    def estimate_s(self) -> float:
        """Its length, by the bit rate at a few places. It is 0 where nothing tells."""
        step = self.size // _WINDOWS
        window, total_s = min(step, _WINDOW_BYTES), 0.0
        for start in (number * step for number in range(_WINDOWS)):
            steps = (
                [_step_s(*pair) for pair in pairwise(sorted(stamps))]
                for stamps in self._timestamps(start, start + window).values()
            )
            total_s += max((sum(s for s in own if 0 < s < _STEP_S[1]) for own in steps), default=0)
        return total_s * step / max(window, 1)

    def _timestamps(self, position: int, end: int) -> dict[int, list[int]]:
        """Those that the PES packets between two bytes state, by PID."""
        found = defaultdict(list)
        framer = Framer(Chunks(iter([self.read(position, end)]), Watchdog(inf)))
        while isinstance(block := framer.take(), bytes):
            flags = np.frombuffer(block, np.uint8)[1::PACKET]
            for at in (np.flatnonzero(flags & 0x40) * PACKET).tolist():
                pes = payload_of(block[at : at + PACKET])
                if pes.startswith(b"\0\0\1") and len(pes) >= 14 and pes[7] & 0x80:
                    high, middle, low = pes[9] >> 1 & 7, pes[10:12], pes[12:14]
                    stamp = high << 30 | int.from_bytes(middle) >> 1 << 15
                    pid = int.from_bytes(block[at + 1 : at + 3]) & 0x1FFF
                    found[pid].append(stamp | int.from_bytes(low) >> 1)
        return found


def _step_s(earlier: int, later: int) -> float:
    return ((later - earlier + _WRAP // 2) % _WRAP - _WRAP // 2) / _TICKS


class Excerpt(Source):
    """Joined files from one byte on, with their sound.

    `bookmarks` are later bytes. `passed` gains each of them with the time of the first packet that
    starts after it, so two excerpts that pass one bookmark can be put on one timeline.
    """

    def __init__(
        self, joined: Joined, start: int, service: str | None, bookmarks: Sequence[int] = ()
    ) -> None:
        self.position = start  # of the next byte to be read
        self.passed: list[tuple[int, float]] = []
        self._joined, self._bookmarks = joined, sorted(bookmarks)
        self._coming: deque[tuple[int, int]] = deque()  # where FFmpeg sees each, and the bookmark
        super().__init__(joined.paths[0], services=[service] if service else [], sound=True)

    def packets(self) -> Iterator[Packet]:
        coming = self._coming
        for packet in super().packets():
            while coming and packet.pos is not None and packet.pos >= coming[0][0]:
                time_s = float((packet.pts or 0) * packet.time_base)
                self.passed.append((coming.popleft()[1], time_s))
            yield packet

    def _open_transport(self, url: str, only_new: bool) -> Transport:
        items = self._cleanup.enter_context(closing(self._items()))
        return Transport(items, live=False, patience_s=None, always_ts=True)

    def _items(self) -> Generator[Item, None, None]:
        """A date keeps its place among the bytes that are picked out, so bookmarks go as dates."""
        for end in (*self._bookmarks, self._joined.size):
            with closing(self._joined.chunks(self.position, end)) as chunks:
                for chunk in chunks:
                    self.position += len(chunk)
                    yield chunk
            if end < self._joined.size:
                yield datetime.min + end * _TICK

    def _expect(self, position: int, mark: Mark) -> None:
        if isinstance(mark, datetime):
            self._coming.append((position, (mark - datetime.min) // _TICK))
        else:
            super()._expect(position, mark)

    def _survey(self, multiplex: Multiplex) -> None:
        for number, (_, bookmark) in enumerate(list(self._coming)):  # a new demuxer counts from 0
            self._coming[number] = 0, bookmark
        super()._survey(multiplex)
