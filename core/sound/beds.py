"""The music under a voice, as far as the voice's pauses let it be heard."""

import numpy as np

from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.sound.levels import BANDS
from rerunwatch.core.sound.movement import audible_part, moving_mean

DETAIL_BANDS = 5  # a music's notes stand out from the mean of so many
PAUSE_SHARE = 0.15  # of the time, a voice leaves a band to the music
VOICE_DB = 8.0  # above that level, where a band counts for a third
MAX_NOTE_DB = 4.0  # what stands out by more may well be the voice, so it counts no more
ENDING = 100  # frames, the last four seconds

_SAME = np.eye(BANDS, dtype=np.float32)
_TO_PEAKS, _SMOOTHING = _SAME - moving_mean(_SAME, DETAIL_BANDS).T, moving_mean(_SAME, 3)


def peaks(levels_db: Floats) -> Floats:
    """How far each band stands out from those beside it."""
    return levels_db @ _TO_PEAKS


def voiced_db(levels_db: Floats) -> Floats:
    """How far each band is above its level in the voice's pauses."""
    by_band = _SMOOTHING @ levels_db.T
    before, share = divmod((len(levels_db) - 1) * PAUSE_SHARE, 1)
    low, high = np.sort(by_band).take([int(before), int(before) + 1], axis=1, mode="clip").T
    in_pauses = low + (high - low) * share  # as np.quantile gives, in a fifth of the time
    return np.asarray(np.maximum(by_band.T - in_pauses, 0), np.float32)


def notes(levels_db: Floats) -> Floats:
    """Which bands stand out in each frame more than they usually do. The mean square is 1."""
    raised = audible_part(levels_db)
    detail, weights = peaks(raised), np.exp(-voiced_db(raised) / VOICE_DB)
    detail -= np.einsum("ij,ij->j", detail, weights) / np.einsum("ij->j", weights)
    found = weights * detail.clip(-MAX_NOTE_DB, MAX_NOTE_DB)
    squares = np.einsum("ij,ij->j", found, found) / len(found)
    return np.asarray(found / np.sqrt(squares + 0.01), np.float32)


def ending(played: Floats) -> Floats:
    """The last of some notes, as a unit vector."""
    return unit(played[-ENDING:].reshape(ENDING // 2, 2, -1).sum(axis=1).ravel())
