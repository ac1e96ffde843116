"""A reference's sound: which mixes are worth keeping, and where it is silent or a tone."""

from collections.abc import Callable, Sequence
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.planes import Bytes
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.references.trimming import MIN_PADDING_S, Heard
from rerunwatch.core.sound import stored
from rerunwatch.core.sound.levels import (
    BANDS,
    STEP_S,
    Sound,
    Soundtrack,
    audible_span,
    decibels,
    frames_of,
    is_lost,
    mixes_of,
)
from rerunwatch.core.sound.movement import movement
from rerunwatch.core.sound.patches import PATCH, patches
from rerunwatch.core.spans import Span

MAX_MIXES = 4  # each takes 1 MB an hour
SAME_MIX = 0.8  # the correlation from which one mix would pass for the other anyway
COMPARED_S = 300.0  # of two mixes, to tell that
SILENT_DB = -52.0  # in all bands together
TONE_SHARE = 0.98  # of the power, in two bands side by side
SHOWN_DB, SHOWN_COLOUR = 45.0, (120, 200, 255)  # the range and the peak of a thumbnail
MIN_RADIO_S = 2.0  # a patch, and room for it to start at any frame
EDGE_S = 0.15  # sound and pictures are cut only about together
_IN_MEMORY_BYTES = 2**19  # of a track's levels, which is a quarter of an hour
_JUDGED, _JUDGED_RUN = 10_000, 100  # frames that speak for a longer stretch, and in one run


class _Track:
    """The levels of a track of any length. What was never written reads as LOST."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self.mono, self.last = False, 0

    def write(self, run: Sound) -> None:
        if run := run.between(0, run.last):
            self.file.seek(run.first * BANDS)
            self.file.write(run.frames.tobytes())
            self.mono, self.last = run.mono, max(self.last, run.last)

    def read(self, first: int, last: int) -> Sound:
        self.file.seek((start := max(first, 0)) * BANDS)
        frames = np.frombuffer(self.file.read(max(last - start, 0) * BANDS), np.uint8)
        levels = Sound(start, frames.reshape(-1, BANDS)).levels(first, last)
        return Sound(first, levels, mono=self.mono)


class _Mix(NamedTuple):
    """It is mixed only as it is read."""

    tracks: list[_Track]
    number: int

    def levels(self, first: int, last: int) -> Bytes:
        return mixes_of([track.read(first, last) for track in self.tracks])[self.number].frames


class MasterSound:
    """Takes the batches of a file whose sound is all decoded. Times are the file's."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []

    def close(self) -> None:
        for track in self._tracks:
            track.file.close()

    def push(self, batch: Batch) -> None:
        self._tracks += [_Track() for _ in batch.sound[len(self._tracks) :]]
        for track, run in zip(self._tracks, batch.sound, strict=False):
            track.write(run)

    @property
    def last(self) -> int:
        """The frame that would follow the first track's."""
        return self._tracks[0].last if self._tracks else 0

    @property
    def mixes(self) -> Sequence[Soundtrack]:
        count = len(mixes_of([track.read(0, 1) for track in self._tracks]))
        return [_Mix(self._tracks, number) for number in range(count)]

    def most(self, start_s: float, end_s: float) -> Heard | None:
        """What fills most of a stretch of the first mix; None where the file has no sound."""
        frames = frames_of((start_s + EDGE_S, end_s - EDGE_S))
        if not ((mixes := self.mixes) and frames):
            return None
        firsts = frames[:: _JUDGED_RUN * (len(frames) // _JUDGED + 1)]
        runs = (mixes[0].levels(first, min(first + _JUDGED_RUN, frames.stop)) for first in firsts)
        levels = np.concatenate(list(runs))
        power = 10 ** (decibels(levels[~is_lost(levels)]) / 10)
        total = power.sum(axis=1)
        silent = total < 10 ** (SILENT_DB / 10)
        tone = ~silent & ((power[:, 1:] + power[:, :-1]).max(axis=1) > TONE_SHARE * total)
        counts = {Heard.SILENCE: silent, Heard.TONE: tone, Heard.PROGRAMME: ~silent & ~tone}
        return max(Heard, key=lambda kind: int(counts[kind].sum())) if len(power) else None

    def parts(self, span: Span) -> dict[str, bytes]:
        """What is stored of a stretch: the mixes that can be heard and that differ, if any."""
        return _parts(self.mixes, frames_of(span))


def radio_signatures(
    sound: MasterSound, in_s: float | None, out_s: float | None, note: Callable[[str], None]
) -> Signatures:
    """For a file with sound alone. A point that is not given leaves out a long silence."""
    mix = sound.mixes[0] if sound.mixes else Sound.empty()
    length_s = (sound.last + 1) * STEP_S  # the last frame's window reaches so much further
    if max(in_s or 0, out_s or 0) > length_s + 0.1:
        raise MediaError(f"lasts only {length_s:.2f} s, less than its in or out point")
    first_s, last_s = _audible_span(mix, range(sound.last)) or (0, length_s)
    if in_s is None and (in_s := first_s * (first_s >= MIN_PADDING_S)):
        note(f"trimmed {in_s:.2f} s of silence from its start (--in 0 undoes that)")
    if out_s is None and length_s - last_s >= MIN_PADDING_S:
        out_s, silent_s = last_s, length_s - last_s
        note(f"trimmed {silent_s:.2f} s of silence from its end (--out {length_s:.2f} undoes that)")
    return sound_signatures(mix, (in_s or 0, length_s if out_s is None else out_s))


def sound_signatures(mix: Soundtrack, span: Span) -> Signatures:
    """A reference with sound alone, from a file's sound or from history's."""
    frames = frames_of(span)
    if (length_s := span[1] - span[0]) < MIN_RADIO_S - 1e-3:
        raise MediaError(f"lasts {max(length_s, 0):.2f} s; sound alone needs {MIN_RADIO_S:g} s")
    parts, tried = _parts([mix], frames), range(frames.start, frames.stop - PATCH, PATCH // 4)
    if not (parts and any(len(patches(mix, some)[0]) for some in _in_chunks(tried))):
        raise MediaError("has nothing to recognise: its sound is silence or a steady tone")
    return Signatures.of_sound(span, _spectrogram(mix, frames), parts)


def _in_chunks(frames: range) -> list[range]:
    return [frames[first : first + stored.CHUNK] for first in range(0, len(frames), stored.CHUNK)]


def _audible_span(mix: Soundtrack, frames: range) -> Span | None:
    def edge(chunks: list[range], end: int) -> float | None:
        spans = ((each, audible_span(mix.levels(each.start, each.stop))) for each in chunks)
        return next((each.start * STEP_S + span[end] for each, span in spans if span), None)

    first_s = edge(chunks := _in_chunks(frames), 0)
    return None if first_s is None else (first_s, edge(chunks[::-1], 1) or first_s)


def _parts(mixes: Sequence[Soundtrack], frames: range) -> dict[str, bytes]:
    kept: list[Soundtrack] = []
    for mix in mixes:
        if _audible_span(mix, frames) and not any(_are_alike(mix, each, frames) for each in kept):
            kept.append(mix)
    return {stored.PART: stored.encode_mixes(kept[:MAX_MIXES], frames)} if kept else {}


def _spectrogram(mix: Soundtrack, frames: range) -> Bytes:
    """An RGB thumbnail, with time from left to right and low notes at the bottom."""
    columns = np.linspace(frames[0], frames[-1], images.THUMBNAIL_WIDTH).astype(np.intp).tolist()
    rows = np.linspace(BANDS, 0, images.THUMBNAIL_HEIGHT + 1)[1:].astype(np.intp)
    shown = decibels(np.concatenate([mix.levels(n, n + 1) for n in columns]).T[rows])
    brightness = (1 + (shown - shown.max()) / SHOWN_DB).clip(0, 1)
    pixels: Bytes = (brightness[..., None] * SHOWN_COLOUR).astype(np.uint8)
    return pixels


def _are_alike(one: Soundtrack, other: Soundtrack, frames: range) -> bool:
    """In every second: a mix with another closing line is another mix."""
    second, compared = round(1 / STEP_S), frames[: round(COMPARED_S / STEP_S)]
    a, b = (movement(decibels(each.levels(compared.start, compared.stop))) for each in (one, other))
    starts = np.arange(0, len(a), second)
    shared, own, others = (np.add.reduceat(np.vecdot(*p), starts) for p in ((a, b), (a, a), (b, b)))
    return bool((shared >= SAME_MIX * np.sqrt(own * others)).all())
