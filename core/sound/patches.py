"""Short patches of sound as vectors, by which an index finds the same sound."""

import numpy as np

from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Floats, Indices
from rerunwatch.core.pictures.views import cosine_matrix
from rerunwatch.core.sound.levels import BANDS, STEP_S, Soundtrack, decibels, is_lost, windows
from rerunwatch.core.sound.movement import LOUDEST_OVER, audible_part

PATCH = 32  # frames
PATCH_S = PATCH * STEP_S
# In frames. Patches are stored at odd steps, so that every other one lines up with a question.
ASKED_EVERY = 2
MIN_COSINE = 0.76  # the same sound gives 0.85 or more, and other sound hardly ever 0.7
MIN_MOVEMENT = 1.5  # weighted decibels; silence, tones and hum move less, and all look alike
_SIDE = 8  # terms along time and along the bands
PATCH_TERMS = _SIDE**2

# No term is steady in time, so equalising changes none. Higher terms are weaker, and tell more.
_ALONG_TIME = cosine_matrix(0.5, 1.0, PATCH, _SIDE + 1)[1:]
_ALONG_BANDS = cosine_matrix(0.5, 1.0, BANDS, _SIDE)
_WEIGHTS = np.sqrt(np.outer(np.arange(2, _SIDE + 2), np.arange(_SIDE) + 0.25)).astype(np.float32)
_WEIGHTS /= _WEIGHTS.mean()


def patches(track: Soundtrack, starts: range) -> tuple[Indices, Floats]:
    """The frames among `starts` at which a patch worth looking up starts, and its unit vector."""
    if not starts:
        return np.zeros(0, np.intp), np.zeros((0, PATCH_TERMS), np.float32)
    levels = track.levels(starts[0] - LOUDEST_OVER // 2, starts[-1] + PATCH)
    across = audible_part(decibels(levels))[LOUDEST_OVER // 2 :] @ _ALONG_BANDS.T
    terms = _ALONG_TIME @ windows(across, PATCH, starts.step)
    vectors = (terms * _WEIGHTS).reshape(len(starts), -1)
    usable = np.vecdot(vectors, vectors) > MIN_MOVEMENT**2
    if (lost := is_lost(levels[LOUDEST_OVER // 2 :])).any():
        usable &= ~windows(lost.astype(np.float32), PATCH, starts.step).any(axis=1)
    return np.arange(starts.start, starts.stop, starts.step)[usable], unit(vectors[usable])
