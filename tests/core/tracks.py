"""Made-up descriptors, for testing alignment and tracking without any video."""

import numpy as np

from rerunwatch.core.airing import Evidence
from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.following import Proposal
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.references.growing import PackedMotion, PackedThumbnails, PackedTrack
from rerunwatch.core.references.library import Reference
from rerunwatch.core.references.signatures import PIECE, SHOT, Signatures

STEP_S = 0.04


def _random(seed, count):
    rows = np.random.default_rng(seed).normal(size=(count, TERMS)).astype(np.float32)
    rows[:, -1] = 0
    return rows


def moving(seed, seconds, scene=None):
    """One shot. Those of one `scene` look alike, and move otherwise."""
    count = round(seconds / STEP_S)
    steps = _random([seed, 0], count + 11)
    drift = unit(np.lib.stride_tricks.sliding_window_view(steps, 12, axis=0).sum(axis=2))
    return unit(unit(_random([seed if scene is None else scene, 1], 1)) + 0.3 * drift)


def held(picture, seconds):
    return np.tile(picture, (round(seconds / STEP_S), 1))


def still(seed, seconds):
    return held(unit(_random([seed, 1], 1)), seconds)


def black(seconds):
    return held(np.eye(TERMS, dtype=np.float32)[-1], seconds)


def part(rows, start_s, end_s):
    return rows[round(start_s / STEP_S) : round(end_s / STEP_S)]


def reference(name, *parts, version=1, replaced=False):
    rows = np.concatenate(parts)
    signatures = Signatures.build(
        in_s=0,
        duration_s=len(rows) * STEP_S,
        step_s=STEP_S,
        track=PackedTrack(rows),
        pieces=np.zeros(0, PIECE),
        shots=np.zeros(1, SHOT),
        motion_levels=PackedMotion(),
        thumbnails=PackedThumbnails(),
        card=None,
    )
    return Reference(name, version, signatures, replaced)


def feed(*parts, every=3):
    """The parts in turn, with coding noise, as a decoder that skips pictures gives them."""
    rows = np.concatenate(parts)
    rows = unit(rows + 0.002 * _random(0, len(rows)))
    return Samples(np.arange(len(rows)) * STEP_S, rows)[::every]


def sighting(known, samples, origin_s, seed_s=None):
    """Of a reference that starts at `origin_s`, after it has been followed through the samples."""
    seed_s = origin_s + 0.5 if seed_s is None else seed_s
    proposal = Proposal(Line(origin_s, 1.0), 1.0, seed_s)
    found = Sighting(known, FULL, proposal, samples.between)
    found.found_by = Evidence(seed_s, seed_s + 1, None, 0.0, None, None, None, None)
    return found
