"""A reference's sound: which mixes are worth keeping, and where it is silent or a tone."""

from collections.abc import Callable
from dataclasses import replace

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
_RUNS_JOINED = 256
_MAX_JUDGED = 10_000  # frames that speak for a longer stretch


class MasterSound:
    """Takes the batches of a file whose sound is all decoded. Times are the file's."""

    def __init__(self) -> None:
        self._runs: list[list[Sound]] = []  # of each track
        self._mixes: list[Sound] | None = None

    def push(self, batch: Batch) -> None:
        self._runs += [[] for _ in batch.sound[len(self._runs) :]]
        for runs, run in zip(self._runs, batch.sound, strict=False):
            runs.append(run)
            if len(runs) % _RUNS_JOINED == 0:  # each has its own overhead
                runs[:] = [replace(Sound.join(runs), powers=None)]

    @property
    def mixes(self) -> list[Sound]:
        """Once all batches are in."""
        if self._mixes is None:
            self._mixes = mixes_of([Sound.join(runs) for runs in self._runs])
        return self._mixes

    def most(self, start_s: float, end_s: float) -> Heard | None:
        """What fills most of a stretch of the first mix; None where the file has no sound."""
        frames = frames_of((start_s + EDGE_S, end_s - EDGE_S))
        if not (self.mixes and frames):
            return None
        levels = self.mixes[0].levels(frames.start, frames.stop)
        levels = levels[:: len(levels) // _MAX_JUDGED + 1]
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
    length_s = (mix.last + 1) * STEP_S  # the last frame's window reaches so much further
    if max(in_s or 0, out_s or 0) > length_s + 0.1:
        raise MediaError(f"lasts only {length_s:.2f} s, less than its in or out point")
    first_s, last_s = audible_span(mix.levels(0, max(mix.last, 0))) or (0, length_s)
    if in_s is None and (in_s := first_s * (first_s >= MIN_PADDING_S)):
        note(f"trimmed {in_s:.2f} s of silence from its start (--in 0 undoes that)")
    if out_s is None and length_s - last_s >= MIN_PADDING_S:
        out_s, silent_s = last_s, length_s - last_s
        note(f"trimmed {silent_s:.2f} s of silence from its end (--out {length_s:.2f} undoes that)")
    return sound_signatures(mix, (in_s or 0, length_s if out_s is None else out_s))


def sound_signatures(mix: Sound, span: Span) -> Signatures:
    """A reference with sound alone, from a file's sound or from history's."""
    frames = frames_of(span)
    if (length_s := span[1] - span[0]) < MIN_RADIO_S - 1e-3:
        raise MediaError(f"lasts {max(length_s, 0):.2f} s; sound alone needs {MIN_RADIO_S:g} s")
    parts, tried = _parts([mix], frames), range(frames.start, frames.stop - PATCH, PATCH // 4)
    if not (parts and len(patches(mix, tried)[0])):
        raise MediaError("has nothing to recognise: its sound is silence or a steady tone")
    return Signatures.of_sound(span, _spectrogram(mix.levels(frames.start, frames.stop)), parts)


def _parts(mixes: list[Sound], frames: range) -> dict[str, bytes]:
    kept: list[Sound] = []
    for mix in (each.between(frames.start, frames.stop) for each in mixes):
        if audible_span(mix.frames) and not any(_are_alike(mix, other) for other in kept):
            kept.append(mix)
    return {stored.PART: stored.encode_mixes(kept[:MAX_MIXES], frames)} if kept else {}


def _spectrogram(levels: Bytes) -> Bytes:
    """An RGB thumbnail, with time from left to right and low notes at the bottom."""
    columns = np.linspace(0, len(levels) - 1, images.THUMBNAIL_WIDTH).astype(np.intp)
    rows = np.linspace(BANDS, 0, images.THUMBNAIL_HEIGHT + 1)[1:].astype(np.intp)
    shown = decibels(levels[columns].T[rows])
    brightness = (1 + (shown - shown.max()) / SHOWN_DB).clip(0, 1)
    pixels: Bytes = (brightness[..., None] * SHOWN_COLOUR).astype(np.uint8)
    return pixels


def _are_alike(one: Sound, other: Sound) -> bool:
    """In every second: a mix with another closing line is another mix."""
    second, last = round(1 / STEP_S), min(one.last, one.first + round(COMPARED_S / STEP_S))
    a, b = (movement(decibels(each.levels(one.first, last))) for each in (one, other))
    starts = np.arange(0, len(a), second)
    shared, own, others = (np.add.reduceat(np.vecdot(*p), starts) for p in ((a, b), (a, a), (b, b)))
    return bool((shared >= SAME_MIX * np.sqrt(own * others)).all())
