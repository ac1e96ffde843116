"""What a feed and a new reference ask the archive, and what they then need of it."""

from math import inf

import numpy as np

from rerunwatch.core.archive.leads import ANSWER, Answers, Lead, leads
from rerunwatch.core.archive.places import place_of, slots_around
from rerunwatch.core.archive.sketches import (
    ONSET_LAG,
    PictureSketcher,
    Sketches,
    joined,
    sound_sketches,
)
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.history.segments import SEARCHABLE
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.sound import stored
from rerunwatch.core.sound.levels import STEP_S

RECENT_S = 12.0  # of a feed that is asked about; so far back, its pictures can still be decoded
FOLLOWED_S = 3.0  # a match that reaches this near to now explains what is on air
LEADS = 2  # that a feed takes up at a time
BEFORE_S, AHEAD_S = 15.0, 30.0  # that are fetched around a feed's source
# A reference asks with all its sketches up to so many, and a long one with one for each spacing.
MAX_SKETCHES, SPACING_S = 64, 8.0
MARGIN_S, MAX_REACH_S = 12.0, 120.0  # that are fetched around a past airing, and around one answer


class FeedQuestions:
    """For one reel that is being recorded."""

    def __init__(self, finder: RerunFinder) -> None:
        self.finder = finder
        self._pictures = PictureSketcher()
        self._seen_s, self._heard = -inf, 0
        self._answers: Answers = np.empty(0, ANSWER)

    def ask(self) -> Sketches:
        """What the feed has shown since the last call, unless its source is known."""
        reel, seen_s = self.finder.reel, self._seen_s
        marks = [m for m in reel.open_marks if m.start_s > seen_s and m.flags & SEARCHABLE]
        heard = reel.heard - ONSET_LAG
        frames = range(max(self._heard, heard - round(RECENT_S / STEP_S)), heard)
        self._seen_s, self._heard = marks[-1].start_s if marks else seen_s, max(heard, self._heard)
        ends = (match.stretch.end_s for match in self.finder.matches if match.proven)
        if max(ends, default=-inf) > reel.end_s - FOLLOWED_S:
            return joined([])
        pictures = self._pictures.push([m.start_s for m in marks], [m.features for m in marks])
        return joined([pictures, sound_sketches(reel, frames)])

    def take(self, answers: Answers) -> list[Lead]:
        """The leads to which these answers add."""
        if not len(answers):
            return []
        recent = self._answers["time"] > answers["time"].max() - RECENT_S
        self._answers, new = np.concatenate([self._answers[recent], answers]), answers["time"]
        return [each for each in leads(self._answers) if np.isin(each.times, new).any()][:LEADS]

    def sources(self) -> list[int]:
        """The places that its matches have reached."""
        reached = ((m.source.name, m.stretch.reference_end_s) for m in self.finder.matches)
        return [int(place_of(*each)) for each in reached]


def slots_of_source(place: int) -> range:
    return slots_around(place, BEFORE_S, AHEAD_S)


def reference_questions(signatures: Signatures) -> Sketches:
    pieces = signatures.pieces
    kinds = [PictureSketcher().push(pieces["start_s"].tolist(), pieces["features"])]
    for mix in stored.decode_mixes(signatures.extra(stored.PART)):
        kinds.append(sound_sketches(mix, range(mix.count)))
    most = max(MAX_SKETCHES, int(signatures.duration_s / SPACING_S))
    return joined([each[:: len(each) // (most + 1) + 1] for each in kinds])


def slots_of_airing(lead: Lead, duration_s: float) -> set[int]:
    """Where the airing of a reference would lie, if the lead is one."""
    return {
        slot
        for time, place in zip(lead.times, lead.places, strict=True)
        for slot in slots_around(
            place, min(time, MAX_REACH_S) + MARGIN_S, min(duration_s - time, MAX_REACH_S) + MARGIN_S
        )
    }
