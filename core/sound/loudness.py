"""Integrated loudness by ITU-R BS.1770, from the blocks that FFmpeg's `ebur128` filter measures."""

from math import ceil, floor

import numpy as np

from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.sound.levels import STEP_S, Sound
from rerunwatch.core.spans import Span

BLOCK_S = 0.4
ABSOLUTE_GATE_LUFS, RELATIVE_GATE_LU = -70.0, -10.0
MIN_MEASURED_SHARE = 0.9  # of an airing, for the figure to be the airing's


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
