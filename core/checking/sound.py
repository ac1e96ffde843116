"""Checking an airing's sound against its reference's, and measuring its loudness."""

from dataclasses import dataclass
from math import inf

import numpy as np

from rerunwatch.core.airing import Findings
from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.sound_comparison import SAME, compare
from rerunwatch.core.alignment.sound_verdict import (
    BEFORE_S,
    MAX_DELAY_S,
    WINDOW,
    SoundVerdict,
    check_sound,
    differences_of,
)
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.checking.check import Needs, Part, parts
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.library import Reference
from rerunwatch.core.sound import loudness, stored
from rerunwatch.core.sound.levels import STEP_S, RecentSound, Sound, frames_of, mixes_of
from rerunwatch.core.spans import Span

STEP_LENGTH_S, LAST_STEP_S = 30.0, 45.0  # a long airing is compared in steps, as it goes on
MIN_PART_S = 1.5  # a shorter one, between two gaps, is too short to judge
RESTART_S = 1.0  # by which an airing's start may move without its sound being decoded again
LATE_S = 7.0  # for sound that is still to come: HLS may send it after a segment's pictures


class FeedSound(RecentSound):
    """What the checks of one feed share."""

    usual: int | None = None  # the track that last had the right sound


@dataclass(frozen=True, slots=True)
class _Step:
    part: Part
    verdicts: dict[Reference, SoundVerdict | None]
    blocks: Floats  # for the loudness
    is_final: bool  # no more sound could change it


class SoundCheck:
    def __init__(self, sighting: Sighting, feed: FeedSound) -> None:
        self._sighting, self._feed = sighting, feed
        self._steps: list[_Step] = []
        self._last: _Step | None = None  # of the rest, which is done again if the airing goes on
        self._from_s = inf

    @property
    def findings(self) -> Findings:
        reference, steps = self._sighting.reference, [*self._steps, *filter(None, [self._last])]
        verdicts = [step.verdicts.get(reference) for step in steps]
        differences = differences_of(filter(None, verdicts))
        if not self._last:
            return Findings(differences)
        judged = [v for v, s in zip(verdicts, steps, strict=True) if _length_s(s.part) > MIN_PART_S]
        is_checked = bool(differences) or (all(judged) and any(v and v.audible for v in verdicts))
        lufs = loudness.integrated_lufs(np.concatenate([step.blocks for step in steps]))
        return Findings(differences, ("sound",) if is_checked else (), lufs)

    def step(self, batch: Batch, ended: bool) -> Needs:
        sighting, rest = self._sighting, self._take_steps()
        ended |= sighting.over and sighting.signatures.still  # its `end` may outwait the sound
        if (from_s := self._sighting.stretch.start_s - BEFORE_S) < self._from_s - RESTART_S:
            self._from_s = from_s
        if not (ended and rest and batch.has_sound):
            self._last = None
            return Needs(listen_s=self._from_s)
        last = self._last
        is_done = last and last.is_final and self._sighting.reference in last.verdicts
        if not (self._last and is_done and self._last.part == rest):
            self._last = self._compare(rest)
        is_heard = self._last.is_final or (batch.last and bool(batch.sound))
        return Needs(listen_s=self._from_s, waiting=not is_heard, late_s=self._late_s(self._last))

    def _late_s(self, last: _Step) -> float:
        """An `end` is worth delaying only while late sound could change what is said of it."""
        versions = self._sighting.versions
        if not any(stored.PART in each.signatures.extras for each in versions):
            return 0
        verdict = last.verdicts.get(versions[0])
        return 0 if len(versions) == 1 and verdict and not verdict.differing_s else LATE_S

    def conclude(self) -> None:
        """In place of steps, where the airing is over and all of its sound is at hand."""
        if rest := self._take_steps():
            self._last = self._compare(rest)

    def _take_steps(self) -> Part | None:
        """Compare what can no longer change, and return the rest."""
        aired = parts(self._sighting)
        for part in aired:
            while True:
                start_s = max([part.span[0], *(step.part.span[1] for step in self._steps[-1:])])
                left_s = part.span[1] - start_s
                if left_s <= LAST_STEP_S and part is aired[-1]:
                    return part._replace(span=(start_s, max(part.span[1], start_s)))
                if left_s <= 0 or not self._feed.tracks:
                    break
                end_s = part.span[1] if left_s <= LAST_STEP_S else start_s + STEP_LENGTH_S
                self._steps.append(self._compare(part._replace(span=(start_s, end_s))))
        return None

    def _compare(self, part: Part) -> _Step:
        sighting, feed = self._sighting, self._feed
        tracks = feed.tracks
        if sum(track.mono for track in tracks) > 1:  # two languages, or the channels of one mix
            tracks = [*tracks, *mixes_of([track for track in tracks if track.mono])]
        span = part.line.to_feed(part.span[0]), part.line.to_feed(part.span[1])
        tracks = [*tracks, *(each for track in feed.tracks for each in _languages(track, span))]
        sounds = {each: each.signatures.extra(stored.PART) for each in sighting.versions}
        by_sound = {
            sound: check_sound(stored.decode_mixes(sound), tracks, part.line, part.span, feed.usual)
            for sound in set(sounds.values())
        }
        verdicts = {version: by_sound[sound] for version, sound in sounds.items()}
        judged = {version: each for version, each in verdicts.items() if each and each.audible}
        if judged:
            best = min(judged.values(), key=lambda v: (v.differing_s, -v.likeness.mean()))
            sighting.rule_out([each for each in judged if judged[each].is_beaten_by(best)])
        verdict = judged.get(sighting.reference)
        arrived = [track.last * STEP_S >= span[1] + MAX_DELAY_S for track in tracks]
        is_final = bool(tracks) and all(arrived)
        if verdict and not verdict.differing_s:
            feed.usual, is_final = verdict.track, arrived[verdict.track]
        number = verdict.track if verdict else feed.usual or 0
        blocks = loudness.blocks_in(tracks[number] if number < len(tracks) else None, span)
        if verdict and sum(b - a for a, b in verdict.silent) > _length_s(part) - MIN_PART_S:
            blocks *= 0  # or the edges of its neighbours' sound would be its loudness
        return _Step(part, verdicts, blocks, is_final)


def _languages(track: Sound, span: Span) -> list[Sound]:
    """A stereo track's two channels, if they say different things at some time in a stretch."""
    if not (channels := track.apart()) or len(frames := frames_of(span)) < WINDOW:
        return []
    likeness = compare(channels[0], channels[1], frames, Line(0, 1)).likeness(WINDOW)
    return channels if likeness.min() < SAME else []


def _length_s(part: Part) -> float:
    return part.span[1] - part.span[0]
