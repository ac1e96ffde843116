"""Finding a new reference's past airings, by running the matcher over parts of the history."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rerunwatch.core.airing import PROGRAMME_S, Airing, Event
from rerunwatch.core.alignment.following import LOOK_BACK_S
from rerunwatch.core.analysis.pieces import Piece
from rerunwatch.core.history import radio
from rerunwatch.core.history.history import History
from rerunwatch.core.history.listening import listen
from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.history.segments import OPENS_SHOT, SEARCHABLE
from rerunwatch.core.matching.candidates import MIN_ENTROPY, SHORTLIST
from rerunwatch.core.matching.matcher import Matcher
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import FULL, View
from rerunwatch.core.references.library import Library, Reference

MAX_QUERIES, QUERY_SPACING_S = 24, 15.0  # a long reference gets one for each of these
MIN_COSINE = 0.8  # one hit is enough for an airing, so only its surer pieces need to pass
RIVAL_QUERIES = 32  # every piece of a spot of a minute


@dataclass(frozen=True, slots=True)
class PastAiring:
    reel: Reel
    airing: Airing


class _Replay(Recent):
    """A reel up to some moment. It has the samples of one view, and no pictures."""

    def __init__(self, reel: Reel) -> None:
        super().__init__()
        self.reel, self.now_s = reel, 0.0

    def samples(self, view: View, start_s: float) -> Samples:
        return self.reel.samples(start_s, self.now_s + self.reel.step_s / 2)


def look_back(history: History, library: Library, name: str) -> Iterator[list[PastAiring]]:
    """A reference's airings, in steps of a few milliseconds, so that other work can go between.

    Each place is matched against the whole library, since a sibling may explain it better.
    """
    reference = library[name]
    pieces, duration_s = reference.signatures.pieces, reference.signatures.duration_s
    queries = max(MAX_QUERIES, int(duration_s / QUERY_SPACING_S))
    hits: dict[Reel, set[float]] = defaultdict(set)
    for piece in pieces[:: len(pieces) // (queries + 1) + 1]:
        features = unit(piece["features"][None].astype(np.float32))
        for hit in history.pictures.everywhere(features):
            if hit.cosine > MIN_COSINE:
                hits[hit.reel].add(hit.start_s)
        yield []
    for found in radio.hits_of(history, reference):
        for hit in found:
            hits[hit.reel].add(hit.start_s)
        yield []
    for reel, starts in hits.items():
        match = radio.replay if reel.radio else _match
        for events in match(reel, library, name, deque(sorted(starts))):
            ended = (event.airing for event in events if event.type == "end")
            yield [
                PastAiring(reel, own) for each in ended if (own := _as_airing_of(reference, each))
            ]


def rivals(library: Library, name: str) -> set[Reference]:
    """All of a library that `look_back` needs on television: what shows the same pictures."""
    if name not in library:
        return set()
    pieces, near = (reference := library[name]).signatures.pieces, {reference}
    for piece in pieces[:: len(pieces) // (RIVAL_QUERIES + 1) + 1]:
        features = unit(piece["features"][None].astype(np.float32))
        near.update(hit.owner for hit in library.index.query(features, SHORTLIST, MIN_COSINE))
    return {member for family in {each.family for each in near} for member in family.members}


def _as_airing_of(reference: Reference, airing: Airing) -> Airing | None:
    """None if another explains it better. A tie goes to the reference that is sought."""
    tied = {airing.reference, *airing.alternatives}
    is_older = airing.reference == reference.name and airing.version != reference.version
    # Without its lettering one still looks like another, so only its sound can prove it.
    is_proven = not reference.signatures.still or ("sound" in airing.checked and airing.complete)
    if reference.name not in tied or is_older or not is_proven:
        return None
    return replace(
        airing,
        reference=reference.name,
        version=reference.version,
        alternatives=tuple(sorted(tied - {reference.name})),
        evidence=replace(airing.evidence, entropy=None),
    )


def _match(reel: Reel, library: Library, name: str, hits: deque[float]) -> Iterator[list[Event]]:
    """Match from each hit on, until the reference is out of sight."""
    matcher = Matcher(library, recent=(replay := _Replay(reel)))

    def close(running: list[Sighting], over: list[Sighting]) -> list[Sighting]:
        for sighting in over:
            listen(reel, sighting)
        return over

    def gate(running: list[Sighting], over: list[Sighting]) -> list[Sighting]:
        """On the line that its sound tells, one may turn out to go on."""
        return [each for each in close(running, over) if each.over]

    while hits:
        for mark in _marks_from(reel, hits.popleft()):
            replay.now_s = mark.end_s
            yield matcher.advance([_as_piece(mark)], mark.end_s, gate)
            while hits and hits[0] < mark.end_s - reel.step_s:
                hits.popleft()
            names = {each.name for sighting in matcher.in_sight for each in sighting.versions}
            # Another spot that is on air may turn out to hold the next hit.
            if name not in names and not (names and hits and hits[0] < mark.end_s + PROGRAMME_S):
                break
        yield matcher.flush(close)


def _marks_from(reel: Reel, start_s: float) -> Iterator[Mark]:
    """Up to the reel's end, or to a hole that no airing would go on after."""
    while marks := reel.marks(start_s - reel.step_s, start_s + LOOK_BACK_S):
        yield from marks
        start_s = marks[-1].start_s + 2 * reel.step_s


def _as_piece(mark: Mark) -> Piece:
    entropy = MIN_ENTROPY if mark.flags & SEARCHABLE else 0.0  # history keeps only the verdict
    features, no_maps = unit(mark.features[None].astype(np.float32))[0], np.zeros(0, np.float32)
    opens_shot = bool(mark.flags & OPENS_SHOT)
    return Piece(mark.start_s, mark.end_s, opens_shot, no_maps, None, entropy, {FULL: features})
