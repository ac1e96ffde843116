"""A sound track as its level in each of a few bands, at an even pace."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rerunwatch.core.pictures.planes import Bytes, Floats, Mask, Times
from rerunwatch.core.spans import Span

RATE = 8000  # samples a second: speech lies below half of this, and every chain passes it
STEP_S = 0.04  # from one frame of levels to the next
BANDS = 24
LOWEST_HZ, HIGHEST_HZ = 200.0, 3800.0  # what the narrowest chain still carries
BAND_RATIO = (HIGHEST_HZ / LOWEST_HZ) ** (1 / BANDS)
STEP_DB = 0.5  # a level is a byte that counts these
FLOOR_DB = -110.0  # the level 0, relative to a full-scale tone
AUDIBLE_DB = -60.0  # in the loudest band
LOST = 0  # the level of a frame that was not heard; even digital silence is above it
RECENT_S = 75.0  # of a feed are kept: a minute's spot, and the wait for its end

HOP = round(STEP_S * RATE)
WINDOW = 768  # samples; so long that levels change smoothly from frame to frame
_TAPER = np.hanning(WINDOW).astype(np.float32) * np.float32(4)


def _band_weights() -> Floats:
    """Overlapping triangles, so that a tone whose pitch shifts slides from band to band."""
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE).clip(1)
    places = np.log(hertz / LOWEST_HZ) / np.log(BAND_RATIO) - 0.5
    weights: Floats = np.maximum(1 - np.abs(places[:, None] - np.arange(BANDS)), 0)
    return weights.astype(np.float32)


_WEIGHTS = _band_weights().repeat(2, axis=0)  # for real and imaginary parts


def windows(values: Floats, length: int, step: int) -> Floats:
    """Runs along the first axis, uncopied. `sliding_window_view` is slow for short arrays."""
    values = np.ascontiguousarray(values)
    shape = (len(values) - length) // step + 1, length, *values.shape[1:]
    return np.ndarray(shape, values.dtype, values, 0, (step * values.strides[0], *values.strides))


def measure_levels(samples: Floats) -> Bytes:
    """(frames, BANDS), for each window of the samples that starts at a multiple of HOP.

    A sample that was lost is NaN.
    """
    if len(samples) < WINDOW:
        return np.zeros((0, BANDS), np.uint8)
    # With its default norm, numpy works in double precision and takes six times as long.
    spectra = np.fft.rfft(windows(samples, WINDOW, HOP) * _TAPER, norm="forward")
    parts = spectra.astype(np.complex64, copy=False).view(np.float32)
    return _as_levels(np.square(parts, out=parts) @ _WEIGHTS)


def _as_levels(power: Floats) -> Bytes:
    steps = np.rint((10 * np.log10(power + 1e-20) - FLOOR_DB) / STEP_DB)
    levels: Bytes = np.fmax(np.minimum(np.maximum(steps, LOST + 1), 255), LOST).astype(np.uint8)
    return levels


def is_lost(levels: Bytes) -> Mask:
    lost: Mask = levels[:, 0] == LOST
    return lost


def decibels(levels: Bytes) -> Floats:
    return levels.astype(np.float32) * STEP_DB + FLOOR_DB


def frames_of(span: Span) -> range:
    return range(round(span[0] / STEP_S), round(span[1] / STEP_S))


def audible_span(levels: Bytes) -> Span | None:
    """From the first frame that can be heard to the last, in seconds from the first of all."""
    heard = np.flatnonzero(decibels(levels.max(axis=1)) > AUDIBLE_DB)
    return (int(heard[0]) * STEP_S, (int(heard[-1]) + 1) * STEP_S) if len(heard) else None


class Soundtrack(Protocol):
    """A feed's, a reference's or history's sound. Frame n is centred on n times STEP_S."""

    def levels(self, first: int, last: int) -> Bytes:
        """The frames from `first` up to, but without, `last`. Those that it lacks are LOST."""


@dataclass(frozen=True, slots=True)
class Sound:
    """A run of one track's frames."""

    first: int
    frames: Bytes
    # For each frame, the power of the 0.4 s up to it by BS.1770; NaN where it was not measured.
    powers: Floats | None = None
    mono: bool = False  # it may be one channel of a mix that lies on several tracks
    # (frames, 2, BANDS): a stereo track's channels, where they were measured and are not alike.
    channels: Bytes | None = None

    @classmethod
    def empty(cls, first: int = 0) -> "Sound":
        return cls(first, np.zeros((0, BANDS), np.uint8))

    @classmethod
    def join(cls, runs: Sequence["Sound"]) -> "Sound":
        """Runs in order. What lies between them is LOST, and the later of two that overlap wins."""
        runs = [run for run in runs if len(run)]
        if not runs:
            return cls.empty()
        first, last = min(run.first for run in runs), max(run.last for run in runs)
        frames = np.full((last - first, BANDS), LOST, np.uint8)
        powers = np.full(last - first, np.nan, np.float32)
        has_channels = any(run.channels is not None for run in runs)
        channels = np.full((last - first, 2, BANDS), LOST, np.uint8) if has_channels else None
        for run in runs:
            place = slice(run.first - first, run.last - first)
            frames[place] = run.frames
            if run.powers is not None:
                powers[place] = run.powers
            if channels is not None:
                channels[place] = run.frames[:, None] if run.channels is None else run.channels
        return cls(first, frames, powers, runs[-1].mono, channels)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def last(self) -> int:
        """The number of the frame that would come next."""
        return self.first + len(self.frames)

    def levels(self, first: int, last: int) -> Bytes:
        if self.first <= first <= last <= self.last:
            return self.frames[first - self.first : last - self.first].copy()
        found = np.full((last - first, BANDS), LOST, np.uint8)
        low, high = max(first, self.first), min(last, self.last)
        if low < high:
            found[low - first : high - first] = self.frames[low - self.first : high - self.first]
        return found

    def heard_times(self) -> Times:
        """Those of the frames that are not LOST."""
        return np.arange(self.first, self.last, dtype=float)[~is_lost(self.frames)] * STEP_S

    def between(self, first: int, last: int) -> "Sound":
        """As much of these frames as it has."""
        part = slice(max(first - self.first, 0), max(last - self.first, 0))
        powers = None if self.powers is None else self.powers[part]
        channels = None if self.channels is None else self.channels[part]
        return Sound(max(first, self.first), self.frames[part], powers, self.mono, channels)

    def apart(self) -> list["Sound"]:
        """Its left and right channels, which may be two languages; none if they are alike."""
        return [Sound(self.first, self.channels[:, n]) for n in (0, 1) if self.channels is not None]


def mixed(tracks: Sequence[Sound]) -> Sound:
    """Channels together. Adding their powers gives nearly the levels of their sum."""
    first, last = max(track.first for track in tracks), min(track.last for track in tracks)
    parts = [track.between(first, max(last, first)) for track in tracks]
    levels = np.stack([part.frames for part in parts])
    power = np.where(levels == LOST, np.nan, 10 ** (decibels(levels) / 10)).sum(axis=0)
    powers = [part.powers for part in parts if part.powers is not None]
    return Sound(first, _as_levels(power), np.sum(powers, axis=0) if powers else None)


def mixes_of(tracks: Sequence[Sound]) -> list[Sound]:
    """What a listener may be meant to hear.

    A master with a track for each channel has its stereo mix on the first two, or else 5.1.
    """
    mono = [track for track in tracks if track.mono]
    if len(mono) < 2:
        return list(tracks)
    together = [mono[:2], mono] if len(mono) > 2 else [mono]
    return [*map(mixed, together), *(track for track in tracks if not track.mono)]


class RecentSound:
    """The last minute or so of each of a feed's tracks."""

    def __init__(self) -> None:
        self.tracks: list[Sound] = []

    def push(self, runs: Sequence[Sound]) -> None:
        """A run for each track, or none while the feed is not listened to."""
        if runs:
            kept = self.tracks + [Sound.empty()] * len(runs)
            self.tracks = [self._extended(*pair) for pair in zip(kept, runs, strict=False)]

    def levels(self, first: int, last: int) -> Bytes:
        """Of the first track."""
        return (self.tracks[0] if self.tracks else Sound.empty()).levels(first, last)

    @staticmethod
    def _extended(kept: Sound, run: Sound) -> Sound:
        frames = round(RECENT_S / STEP_S)
        return (
            Sound.join([kept.between(run.last - frames, run.last + frames), run]) if run else kept
        )
