"""Integrated loudness by ITU-R BS.1770, and the blocks that it is made of."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, floor

import numpy as np

from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.sound.levels import STEP_S, Sound
from rerunwatch.core.spans import Span

BLOCK_S, METER_STEP_S = 0.4, 0.1  # the length of a block, and how often one ends
ABSOLUTE_GATE_LUFS, RELATIVE_GATE_LU = -70.0, -10.0
MIN_MEASURED_SHARE = 0.9  # of an airing, for the figure to be the airing's
_STEPS = round(BLOCK_S / METER_STEP_S)
_GAIN = 10 ** (-0.691 / 10)
# The standard's K weighting: the numerator and denominator of two filters at this rate.
_K_RATE = 48_000
_K_FILTERS = (
    (
        (1.53512485958697, -2.69169618940638, 1.19839281085285),
        (1.0, -1.69065929318241, 0.73248077421585),
    ),
    ((1.0, -2.0, 1.0), (1.0, -1.99004745483398, 0.99007225036621)),
)
_SURROUND = {"BL", "BC", "BR", "SL", "SR", "SDL", "SDR", "TBL", "TBC", "TBR"}  # FFmpeg's names
_SURROUND_WEIGHT = 1.41


class Meter:
    """Measures the blocks of an unbroken sound.

    It weighs each step's spectrum, which takes a fifth of the time of FFmpeg's `ebur128` filter.
    """

    def __init__(self, rate: int, channels: Sequence[str]) -> None:
        self._rate, self._step = rate, round(rate * METER_STEP_S)
        weights = (_SURROUND_WEIGHT if c in _SURROUND else "LFE" not in c for c in channels)
        self._weights = np.fromiter(weights, np.float32) * np.float32(_GAIN / _STEPS)
        self._rest: Floats = np.zeros((len(channels), 0), np.float32)
        self._last: list[float] = []  # the steps that belong to the next block too
        self._steps = 0

    def push(self, samples: Floats) -> list[tuple[float, float]]:
        """Takes a row for each channel. Gives each new block's end, in seconds, and its power."""
        samples = np.concatenate([self._rest, samples], axis=1)
        count = samples.shape[1] // self._step
        self._rest = samples[:, count * self._step :].copy()
        whole = samples[:, : count * self._step].reshape(len(samples), count, self._step)
        spectra = np.fft.rfft(whole, norm="forward")
        parts = spectra.astype(np.complex64, copy=False).view(np.float32)
        powers = self._weights @ (np.square(parts, out=parts) @ _weighting(self._rate, self._step))
        steps, first = self._last + powers.tolist(), self._steps - len(self._last)
        self._last, self._steps = steps[1 - _STEPS :], self._steps + count
        return [
            ((first + end) * self._step / self._rate, sum(steps[end - _STEPS : end]))
            for end in range(_STEPS, len(steps) + 1)
        ]


@lru_cache(maxsize=8)
def _weighting(rate: int, length: int) -> Floats:
    """By which the squares of a one-sided spectrum's real and imaginary parts add up to a power."""
    hertz = np.fft.rfftfreq(length, 1 / rate).clip(max=_K_RATE / 2)
    z = np.exp(2j * np.pi * hertz / _K_RATE)
    gains = np.prod([np.polyval(top, z) / np.polyval(bottom, z) for top, bottom in _K_FILTERS], 0)
    return np.asarray(2 * np.abs(gains) ** 2, np.float32).repeat(2)


def blocks_in(track: Sound | None, span: Span) -> Floats:
    """The powers of the blocks that lie inside a stretch; NaN for each that was not measured."""
    first, last = ceil((span[0] + BLOCK_S) / STEP_S), floor(span[1] / STEP_S)
    blocks = np.full(max(last - first, 0), np.nan, np.float32)
    if track and (part := track.between(first, last)) and part.powers is not None:
        blocks[part.first - first : part.last - first] = part.powers
    return blocks


def integrated_lufs(blocks: Floats) -> float | None:
    """None for silence, and where too much was not measured."""
    loud = blocks[blocks > 10 ** (ABSOLUTE_GATE_LUFS / 10)]
    if not len(loud) or np.isfinite(blocks).mean() < MIN_MEASURED_SHARE:
        return None
    gated = loud[loud > loud.mean() * 10 ** (RELATIVE_GATE_LU / 10)]
    return round(float(10 * np.log10(gated.mean())), 1)
