"""The music under a voice, as far as the voice's pauses let it be heard."""

import numpy as np

from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.sound.movement import audible_part, moving_mean

DETAIL_BANDS = 5  # a music's notes stand out from the mean of so many
PAUSE_SHARE = 0.15  # of the time, a voice leaves a band to the music
VOICE_DB = 8.0  # above that level, where a band counts for a third
MAX_NOTE_DB = 4.0  # what stands out by more may well be the voice, so it counts no more
ENDING = 100  # frames, the last four seconds


def peaks(levels_db: Floats) -> Floats:
    """How far each band stands out from those beside it."""
    return levels_db - moving_mean(levels_db.T, DETAIL_BANDS).T


def voiced_db(levels_db: Floats) -> Floats:
    """How far each band is above its level in the voice's pauses."""
    smooth = moving_mean(levels_db.T, 3).T
    return np.asarray(np.maximum(smooth - np.quantile(smooth, PAUSE_SHARE, axis=0), 0), np.float32)


def notes(levels_db: Floats) -> Floats:
    """Which bands stand out in each frame more than they usually do. The mean square is 1."""
    raised = audible_part(levels_db)
    detail, weights = peaks(raised), np.exp(-voiced_db(raised) / VOICE_DB)
    detail -= np.average(detail, axis=0, weights=weights)
    found = weights * detail.clip(-MAX_NOTE_DB, MAX_NOTE_DB)
    return np.asarray(found / np.sqrt(np.mean(found**2, axis=0) + 0.01), np.float32)


def ending(played: Floats) -> Floats:
    """The last of some notes, as a unit vector."""
    return unit(played[-ENDING:].reshape(ENDING // 2, 2, -1).sum(axis=1).ravel())
