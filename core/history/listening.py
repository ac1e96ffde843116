"""What the history's sound adds to a past airing: proof, its ends, and a check."""

from dataclasses import replace

import numpy as np

from rerunwatch.core.airing import Findings
from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.following import SAME_LINE_S, SPEEDS
from rerunwatch.core.alignment.sound_comparison import compare, fit
from rerunwatch.core.alignment.sound_following import MIN_RATE
from rerunwatch.core.alignment.sound_verdict import BEFORE_S, MAX_DELAY_S
from rerunwatch.core.alignment.stretch import MAX_SKIMMED_S, exact_residual
from rerunwatch.core.checking.sound import FeedSound, SoundCheck
from rerunwatch.core.history.key_frames import HEARD_RESIDUAL, HEARD_S
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.matching import acceptance
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.sound import stored
from rerunwatch.core.sound.levels import STEP_S, Sound, Soundtrack, frames_of, is_lost

COMPARED_S = 30.0  # of a long airing, enough to place its sound


def listen(reel: Reel, sighting: Sighting) -> None:
    """For a sighting in a reel that is over."""
    if sighting.stretch.length_s < HEARD_S or acceptance.is_refuted(sighting):
        return
    margin_s = MAX_SKIMMED_S + BEFORE_S
    frames = frames_of((sighting.stretch.start_s - margin_s, sighting.stretch.end_s + margin_s))
    heard = Sound(frames.start, reel.levels(frames.start, frames.stop))
    if is_lost(heard.frames).all():
        return
    found = _place(sighting, heard)
    if found and _is_loose(sighting):
        _add_sound(sighting, heard, *found)
    # The right sound may have been on a track that history does not keep.
    if acceptance.is_airing(sighting) and (found or not reel.other_tracks):
        feed = FeedSound()
        feed.tracks = [heard]
        (check := SoundCheck(sighting, feed)).conclude()
        is_sure = not (reel.other_tracks and check.findings.differences)
        sighting.findings = check.findings if is_sure else Findings()


def _is_loose(sighting: Sighting) -> bool:
    """Whether its pictures may leave its offset and its speed open."""
    return sighting.has_lone_pictures or sighting.signatures.still


def _place(sighting: Sighting, heard: Sound) -> tuple[float, Line, Soundtrack] | None:
    """The evidence, line and mix of the version whose sound was heard best, if any was."""
    start_s, end_s = sighting.stretch.reference_start_s, sighting.stretch.reference_end_s
    frames = frames_of((max(start_s, end_s - COMPARED_S), end_s))
    reach_s = MAX_DELAY_S + min(sighting.slack * sighting.track.step_s, MAX_SKIMMED_S)
    lines, pivot_s = [sighting.line], (frames.start + frames.stop) / 2 * STEP_S
    if _is_loose(sighting):
        lines += [Line(lines[0].to_feed(pivot_s) - pivot_s / speed, speed) for speed in SPEEDS]
        reach_s += MAX_DELAY_S
    tried: list[tuple[float, Line, Soundtrack]] = []
    for part in {each.signatures.extra(stored.PART) for each in sighting.versions}:
        for mix in stored.decode_mixes(part) if frames else ():
            line = fit(mix, heard, frames, lines, reach_s)
            evidence = float(compare(mix, heard, frames, line).scores().sum()) * STEP_S
            if evidence >= MIN_RATE * len(frames) * STEP_S:
                tried.append((evidence, line, mix))
    return max(tried, key=lambda each: each[0], default=None)


def _add_sound(
    sighting: Sighting, heard: Sound, evidence: float, line: Line, mix: Soundtrack
) -> None:
    """Key frames alone leave a slow scene's offset open, and the ends of an airing cut short."""
    by_pictures, residual = sighting.line, sighting.stretch.residual
    sighting.move_to(line, SAME_LINE_S)
    if sighting.stretch.residual > exact_residual(residual):  # the sound is only late
        sighting.move_to(by_pictures, 0)
    old, own = sighting.stretch, sighting.line
    first_s, last_s = old.reference_start_s, old.reference_end_s
    duration_s, reach_s = sighting.signatures.duration_s, MAX_SKIMMED_S / 2
    if first_s > STEP_S:
        frames = frames_of((max(first_s - reach_s, 0), first_s + reach_s))
        first_s = (frames.stop - _matching(mix, heard, frames, line, -1)) * STEP_S
    if last_s < duration_s - STEP_S:
        frames = frames_of((last_s - reach_s, min(last_s + reach_s, duration_s)))
        last_s = (frames.start + _matching(mix, heard, frames, line, 1)) * STEP_S
    if first_s < last_s and old.residual < HEARD_RESIDUAL:
        sighting.stretch = replace(
            old,
            start_s=old.start_s + (first_s - old.reference_start_s) / own.speed,
            end_s=old.end_s + (last_s - old.reference_end_s) / own.speed,
            reference_start_s=first_s,
            reference_end_s=last_s,
            evidence=old.evidence + evidence,
        )


def _matching(mix: Soundtrack, heard: Sound, frames: range, line: Line, direction: int) -> int:
    """How many of the frames are the same sound, from the first on or from the last back."""
    scores = compare(mix, heard, frames, line).scores()[::direction]
    return int(np.append(0, scores.cumsum()).argmax())
