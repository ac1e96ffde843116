"""The few moments of a feed that the archive indexes and asks for, each as 256 bits.

Each bit says on which side of a fixed plane a piece or a patch lies, so the number of bits in which
two sketches differ tells the angle between them. Nothing is trained, and all archives agree.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import shake_128
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Floats, Indices
from rerunwatch.core.sound.levels import STEP_S, Sound, Soundtrack, decibels
from rerunwatch.core.sound.movement import LOUDEST_OVER
from rerunwatch.core.sound.patches import PATCH, patches

BITS = 256
SKETCH = np.dtype([("time", "<f8"), ("bits", "u1", BITS // 8)])
Sketches = NDArray[Any]

# A piece this like the last one that was taken adds nothing, until so many seconds have passed.
SAME_SHOT_COSINE, SAME_SHOT_S = 0.95, 4.0
# In frames. An onset is where loudness rises most, from one RISE to the next, within ALONE.
RISE, ALONE = 6, 25
ONSET_LAG = max(RISE + ALONE, PATCH)  # frames that must follow one before it is known


@cache
def _planes(terms: int) -> Floats:
    """Planes at right angles to each other measure an angle best. No library's dice make them."""
    count = -(-BITS // terms)
    noise = shake_128(b"sketch %d" % terms).digest(count * terms * terms)
    squares = np.frombuffer(noise, np.uint8).reshape(count, terms, terms) - 127.5
    axes, lengths = np.linalg.qr(squares)
    axes *= np.sign(lengths.diagonal(axis1=1, axis2=2))[:, None]  # the one choice that QR leaves
    return np.concatenate(list(axes), axis=1)[:, :BITS].astype(np.float32)


def joined(runs: Iterable[Sketches]) -> Sketches:
    return np.concatenate([np.empty(0, SKETCH), *runs])


def sketch(times: Any, vectors: Floats) -> Sketches:
    """Pictures and sound have other numbers of terms, and so never resemble each other."""
    made = np.empty(len(vectors), SKETCH)
    made["time"], made["bits"] = times, np.packbits(vectors @ _planes(vectors.shape[1]) > 0, axis=1)
    return made


class PictureSketcher:
    """Takes the pieces of one reel in order, and passes over those that show nothing new."""

    def __init__(self) -> None:
        self._last: tuple[float, Floats] | None = None

    def push(self, times: Sequence[float], features: Any) -> Sketches:
        if not times:
            return joined([])
        vectors, taken = unit(np.array(features, np.float32)), []
        for row, (time, vector) in enumerate(zip(times, vectors, strict=True)):
            last = self._last
            if not last or time - last[0] > SAME_SHOT_S or vector @ last[1] < SAME_SHOT_COSINE:
                self._last = time, vector
                taken.append(row)
        return sketch(np.array(times)[taken], vectors[taken])


def sound_sketches(track: Soundtrack, frames: range) -> Sketches:
    return joined(sketch(starts * STEP_S, patch) for starts, patch in onset_patches(track, frames))


def onset_patches(track: Soundtrack, frames: range) -> list[tuple[Indices, Floats]]:
    """The patches that start at an onset among these frames.

    The sound itself says where those are, so two showings pick the same ones. Patches at fixed
    steps would have to be asked for at every frame.
    """
    if not frames:
        return []
    first = frames.start - max(RISE + ALONE, LOUDEST_OVER // 2)
    heard = Sound(first, track.levels(first, frames.stop + ONSET_LAG))
    totals = np.append(0, decibels(heard.frames).mean(axis=1).cumsum())
    rises = totals[2 * RISE :] - 2 * totals[RISE:-RISE] + totals[: -2 * RISE]
    peaks = (sliding_window_view(rises, 2 * ALONE + 1).argmax(axis=1) == ALONE).nonzero()[0]
    onsets = (peak for peak in (peaks + first + RISE + ALONE).tolist() if peak in frames)
    return [patches(heard, range(onset, onset + 1)) for onset in onsets]
