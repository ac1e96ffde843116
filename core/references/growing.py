"""The parts of signatures that are packed as they grow, so that a long reference takes little."""

from collections.abc import Iterable

import numpy as np

from rerunwatch.core.formats.descriptors import CHUNK, encode_chunk
from rerunwatch.core.formats.packing import deflate
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.descriptors import flatness
from rerunwatch.core.pictures.planes import Bytes, Floats

SHOTS_IN_CHUNK = THUMBNAILS_IN_CHUNK = 32
THUMBNAIL_QUALITY = 35
STILL_COSINE = 0.999


class PackedTrack:
    def __init__(self, whole: Floats | None = None) -> None:
        self.chunks: list[bytes] = []
        self.count = 0
        self.lit: tuple[int, int] | None = None  # from the first that is not flat, to past the last
        self.still = True
        self._usual: Floats | None = None
        if whole is not None:
            self.add(whole)

    def add(self, descriptors: Floats) -> None:
        """Whole chunks of them, but for the last call."""
        if len(lit := np.flatnonzero(flatness(descriptors) < 0.5)):
            first = self.lit[0] if self.lit else self.count + int(lit[0])
            self.lit = first, self.count + int(lit[-1]) + 1
            flat = flatness(descriptors[lit])
            shown = descriptors[lit][flat <= 2 * np.median(flat)]
            self._usual = np.median(shown, axis=0) if self._usual is None else self._usual
            self.still &= bool((shown @ self._usual).min() > STILL_COSINE)
        firsts = range(0, len(descriptors), CHUNK)
        self.chunks += [encode_chunk(descriptors[first : first + CHUNK]) for first in firsts]
        self.count += len(descriptors)


class PackedMotion:
    def __init__(self, shots: Iterable[Bytes] = ()) -> None:
        self._chunks: list[bytes] = []
        self._open: list[Bytes] = []
        for levels in shots:
            self.add(levels)

    def add(self, levels: Bytes) -> None:
        """Of one shot."""
        if len(self._open) == SHOTS_IN_CHUNK:
            self._chunks, self._open = self.chunks(), []
        self._open.append(levels)

    def chunks(self) -> list[bytes]:
        """Bin by bin, since neighbouring cells move alike."""
        if not self._open:
            return []
        return [*self._chunks, deflate(np.array(self._open).transpose(2, 0, 1).tobytes())]


class PackedThumbnails:
    def __init__(self, timed: Iterable[tuple[float, Bytes]] = ()) -> None:
        self.times: list[float] = []
        self._strips: list[bytes] = []
        self._open: list[Bytes] = []
        for time, pixels in timed:
            self.add(time, pixels)

    def add(self, time: float, pixels: Bytes) -> None:
        if len(self._open) == THUMBNAILS_IN_CHUNK:
            self._strips, self._open = self.strips(), []
        self.times.append(time)
        self._open.append(pixels)

    def strips(self) -> list[bytes]:
        if not self._open:
            return []
        return [*self._strips, images.to_webp(np.concatenate(self._open), THUMBNAIL_QUALITY)]
