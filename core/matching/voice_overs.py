"""Finding a spot's whole music under another voice, on radio.

A presenter may talk over the same music. So it is looked for only where something shows that a
spot has just ended, and it must run from the spot's very start to its very end.
"""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from rerunwatch.core.airing import Airing, Difference, Evidence
from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.sound_comparison import readings
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.library import Reference
from rerunwatch.core.references.sound_index import KnownMix, SoundIndex
from rerunwatch.core.sound import beds, loudness
from rerunwatch.core.sound.levels import (
    AUDIBLE_DB,
    STEP_S,
    RecentSound,
    Soundtrack,
    decibels,
    frames_of,
    is_lost,
)
from rerunwatch.core.sound.movement import runs_of
from rerunwatch.core.spans import Span

SILENCE = 13  # frames, half a second: no music pauses for so long
EARLY, LATE = 13, 4  # frames by which the music may end before or after the sign of an end
SPEED_ERRORS = 0.0, -0.004, 0.004, -0.008, 0.008  # of a speed that another spot has shown
# Correlations of notes. Over ten seconds, the same music under two voices mostly gives 0.15 to
# 0.3, and other music up to about 0.08. Chance gives more over a shorter time.
SAME_BED, SAME_BED_S = 0.15, 10.0
AT_ENDS, END = 0.05, 62  # and this much in so many frames at each end
# It must lead every other offset, or a loop of music would fit wherever it stopped.
MIN_LEAD, SAME_OFFSET, MIN_OVERLAP = 0.03, 8, 0.4  # a correlation, frames, and a share


class VoiceOver(NamedTuple):
    mix: KnownMix[Reference]
    line: Line
    likeness: float

    @property
    def span(self) -> Span:
        return self.line.to_feed(self.mix.known[0]), self.line.to_feed(self.mix.known[1])


def silences(heard: Soundtrack, frames: range) -> list[float]:
    """When each silence began that these new frames have made long enough."""
    levels = heard.levels(first := frames.start - SILENCE, frames.stop)
    silent = (decibels(levels.max(axis=1)) < AUDIBLE_DB) & ~is_lost(levels)
    return [(first + r.start) * STEP_S for r in runs_of(silent) if r.start and len(r) >= SILENCE]


def ending_at(
    end_s: float, speed: float, heard: Soundtrack, index: SoundIndex[Reference]
) -> list[VoiceOver]:
    """The spots whose music has just ended, the longest first. `speed` is a neighbour's."""
    endings = [
        beds.ending(played[: beds.ENDING + offset])
        for played in _notes(heard, end_s, beds.ENDING, speed)
        for offset in range(EARLY + LATE + 1)
    ]
    mixes = index.by_ending(np.array(endings)) if endings else []
    found = [each for mix in mixes if (each := _fit(mix, heard, end_s, speed))]
    return sorted(found, key=lambda each: (round(each.span[0]), -each.likeness))


def _notes(heard: Soundtrack, end_s: float, count: int, speed: float) -> Iterator[Floats]:
    """Of so many known frames, with room to end early or late; at each pitch that is possible."""
    found, lost = readings(heard, range(-count - EARLY, LATE), Line(end_s, speed))
    return (beds.notes(each) for each in found if not lost[EARLY:-LATE].any())


def _fit(
    mix: KnownMix[Reference], heard: Soundtrack, end_s: float, speed: float
) -> VoiceOver | None:
    frames = frames_of(mix.known)
    known, count = beds.notes(decibels(mix.levels(frames.start, frames.stop))), len(frames)
    speeds = [1.0, *(speed + error for error in SPEED_ERRORS if speed != 1)]
    fits = (
        (float(np.vdot(known, played[offset : offset + count])), offset, each, played)
        for each in speeds
        for played in _notes(heard, end_s, count, each)
        for offset in range(EARLY + LATE + 1)
    )
    if not (best := max(fits, key=lambda fit: fit[0], default=None)):
        return None
    total, offset, speed, played = best
    likeness, played = total / known.size, played[offset : offset + count]
    shared = np.mean(known * played, axis=1)
    if (
        likeness < SAME_BED * max(sqrt(SAME_BED_S / (count * STEP_S)), 1)
        or min(shared[:END].mean(), shared[-END:].mean()) < AT_ENDS
        or likeness < _best_elsewhere(known, played) + MIN_LEAD
    ):
        return None
    origin_s = end_s + (offset - EARLY - frames.stop) * STEP_S / speed
    return VoiceOver(mix, Line(origin_s, speed), likeness)


def _best_elsewhere(known: Floats, played: Floats) -> float:
    count, products = len(known), known @ played.T / known.shape[1]
    offsets = range(SAME_OFFSET + 1, round(count * (1 - MIN_OVERLAP)))
    return max(float(products.diagonal(way * n).mean()) for n in offsets for way in (1, -1))


def as_airing(found: Sequence[VoiceOver], heard: Soundtrack, serial: int, now_s: float) -> Airing:
    """The first of them. Those with the same music, and as long, are its alternatives."""
    (mix, line, likeness), span = found[0], found[0].span
    reference = min(mix.owners, key=lambda each: (each.replaced, each.name, -each.version))
    tied = (each.mix for each in found if abs(each.span[0] - span[0]) < EARLY * STEP_S)
    names = {each.name for other in tied for each in other.owners if not each.replaced}
    duration_s = reference.signatures.duration_s
    start_s, end_s = round(line.to_feed(0), 3), round(line.to_feed(duration_s), 3)
    kept = heard.tracks[0] if isinstance(heard, RecentSound) else None
    return Airing(
        serial=serial,
        reference=reference.name,
        version=reference.version,
        start_s=start_s,
        end_s=end_s,
        detected_s=round(now_s, 3),
        reference_start_s=0.0,
        reference_end_s=round(duration_s, 3),
        coverage=1.0,
        complete=False,
        score=round(likeness, 3),
        speed=round(line.speed, 3),
        alternatives=tuple(sorted(names - {reference.name})),
        evidence=Evidence(start_s, end_s, None, round(1 - likeness, 3), None, None, None, None),
        differences=(Difference("sound", 0.0, round(duration_s, 3)),),
        checked=("sound",),
        loudness_lufs=loudness.integrated_lufs(loudness.blocks_in(kept, span)),
    )
