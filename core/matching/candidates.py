"""Looking up a piece and its neighbour, and ranking the places that they may come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from rerunwatch.core.airing import Evidence
from rerunwatch.core.analysis.pieces import PIECE_S, Piece
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.descriptors import describe, describe_views, visible
from rerunwatch.core.pictures.planes import Floats, Pictures
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.key_frames import KeyFrameHit
from rerunwatch.core.references.library import Family, Library, Reference
from rerunwatch.core.references.signatures import FEATURE_SCALE
from rerunwatch.core.spans import Span

MIN_ENTROPY = 5.0  # one short line of text on a plain slide has more
SHORTLIST = 160  # pieces
MIN_COSINE = 0.68  # below it, a piece is not worth aligning
SAME_PLACE_S = 10.0  # hits in one reference that are aligned in one sweep
REACH_S = 2.5  # a place's pictures are compared with a single one for this long either way
OPENING_BACK_S = 60.0  # a piece that opens a shot may be found anywhere in a still that long
FAR_WORSE_TIMES, FAR_WORSE_BY = 2.0, 0.05  # such a hit, near a better one, is only its neighbour
SAME_SHOT = 0.5  # the cosine between two pictures in a row, below which a cut may part them
RANKED = 6  # candidates whose neighbour and motion are compared
KEPT, TIE = 3, 0.025  # the best few are aligned, and all that tie with the best: its siblings
NEIGHBOUR_WEIGHT, MAX_NEIGHBOUR_DISTANCE = 0.3, 0.4  # a spot may follow anything
MOTION_WEIGHT, MAX_MOTION_DISTANCE = 0.02, 1.5  # enough to break a tie, never to veto


@dataclass(slots=True)
class Candidate:
    """A stretch of a reference in which the piece may start, seen in one view."""

    reference: Reference
    view: View
    row: int  # the best of its pieces
    starts: Span
    distance: float  # of appearance alone

    def takes_in(self, hit: "Candidate") -> bool:
        """Whether a worse hit in the same family is the same place, and needs no alignment."""
        (first_s, last_s), (start_s, _) = self.starts, hit.starts
        if not first_s - SAME_PLACE_S < start_s < last_s + SAME_PLACE_S:
            return False
        if hit.distance > FAR_WORSE_TIMES * self.distance + FAR_WORSE_BY:
            return True
        if hit.view == self.view:
            self.starts = min(first_s, start_s), max(last_s, start_s)
        return hit.view == self.view

    def covers(self, start_s: float) -> bool:
        """Whether aligning it would try this start too."""
        return self.starts[0] - PIECE_S < start_s < self.starts[1] + PIECE_S

    def nearest(self, seen: Floats) -> tuple[float, Floats]:
        """The time and descriptor of the picture around its best piece that is most like one."""
        signatures = self.reference.signatures
        start_s, length_s, _ = signatures.pieces[self.row].item()
        first = max(round((start_s - REACH_S) / signatures.step_s), 0)
        last = min(round((start_s + length_s + REACH_S) / signatures.step_s), signatures.count)
        track = signatures.descriptors(first, last)
        best = int((visible(track, self.view) @ visible(seen, self.view)).argmax())
        return (first + best) * signatures.step_s, track[best]

    def starts_of(self, piece: Piece) -> Span:
        """Where to align. A slow shot's pieces are alike, so any may have been the one found."""
        signatures, (first_s, last_s) = self.reference.signatures, self.starts
        back_s = OPENING_BACK_S if piece.opens_shot else SAME_PLACE_S
        shot_start_s, shot_end_s = (
            signatures.shot_around(first_s)[0],
            signatures.shot_around(last_s)[1],
        )
        return max(shot_start_s, first_s - back_s), min(shot_end_s, last_s + SAME_PLACE_S)


def pictured(
    library: Library, piece: Piece, picture: Pictures, hit: KeyFrameHit, view: View
) -> Candidate:
    """Where a piece lies, going by a hit for one of its pictures."""
    start_s = hit.time - (float(picture.times[0]) - piece.start_s)
    (row,) = hit.signatures.piece_at(np.array([hit.time])).tolist()
    return Candidate(library.owner(hit), view, row, (start_s, start_s), 1 - hit.cosine)


class Lookup:
    """One piece, with the one before it, against the library."""

    def __init__(self, piece: Piece, neighbour: Piece | None, views: Sequence[View]) -> None:
        self.piece, self._neighbour, self._views = piece, neighbour, views

    def shortlist(self, library: Library) -> list[Candidate]:
        """By LSI alone, the nearest first."""
        features = self.piece.features(self._views)
        found: list[Candidate] = []
        of_family: dict[Family, list[Candidate]] = {}
        for cosine, query, reference, row in library.index.query(features, SHORTLIST, MIN_COSINE):
            if len(found) >= RANKED and 1 - cosine > found[0].distance + TIE:
                break
            start_s = float(reference.signatures.pieces["start_s"][row])
            hit = Candidate(reference, self._views[query], row, (start_s, start_s), 1 - cosine)
            siblings = of_family.setdefault(reference.family, [])
            if not any(known.takes_in(hit) for known in siblings):
                siblings.append(hit)
                found.append(hit)
        return found

    def by_picture(
        self, library: Library, pictures: Pictures, known: list[Candidate]
    ) -> list[Candidate]:
        """One more place, from one of its pictures. Quick cuts leave a piece's mean to chance."""
        seen = describe(pictures, self._views[0])
        if (np.vecdot(seen[1:], seen[:-1]) > SAME_SHOT).all():
            return []
        picture, index = pictures.nearest(pictures.times.mean()), library.key_frame_index()
        seen = describe_views(picture, tuple(self._views))[:, 0]
        if index is None or not (hits := index.query(seen, index.min_cosine)):
            return []
        new = pictured(library, self.piece, picture, hits[0], self._views[hits[0].query])
        kin = (each for each in known if each.reference.family is new.reference.family)
        return [] if any(each.covers(new.starts[0]) for each in kin) else [new]

    def ranked(self, shortlist: list[Candidate]) -> list[Candidate]:
        """The candidates worth aligning, the likeliest first."""
        if len(shortlist) < 2:
            return shortlist
        tied = shortlist[0].distance + TIE
        order = sorted(shortlist[:RANKED], key=lambda each: self._rank(self.evidence(each)))
        kept = order[:KEPT]
        for each in order[KEPT:] + shortlist[RANKED:]:
            # What surrounds an inset may resemble several references, and must not crowd it out.
            if each.distance <= tied or all(each.view != other.view for other in kept):
                kept.append(each)
        return kept

    @staticmethod
    def _rank(evidence: Evidence) -> float:
        pair = evidence.neighbour_appearance_distance
        pair = evidence.appearance_distance if pair is None else pair
        moved = [evidence.motion_distance, evidence.neighbour_motion_distance]
        known = [min(d, MAX_MOTION_DISTANCE) for d in moved if d is not None]
        return (
            evidence.appearance_distance
            + NEIGHBOUR_WEIGHT * min(pair, MAX_NEIGHBOUR_DISTANCE)
            + MOTION_WEIGHT * (sum(known) / len(known) if known else MAX_MOTION_DISTANCE / 2)
        )

    def evidence(self, candidate: Candidate) -> Evidence:
        piece, neighbour, row = (
            self.piece,
            self._neighbour if candidate.row else None,
            candidate.row,
        )
        pair = None
        if neighbour is not None:
            (seen,) = neighbour.features([candidate.view])
            stored = candidate.reference.signatures.pieces["features"][row - 1]
            pair = max(1 - float(seen @ stored) / FEATURE_SCALE, 0.0)
        return Evidence(
            shot_start_s=piece.start_s,
            shot_end_s=piece.end_s,
            entropy=piece.entropy,
            appearance_distance=max(candidate.distance, 0.0),
            motion_distance=self._motion_distance(piece, candidate, row),
            neighbour_start_s=neighbour.start_s if neighbour else None,
            neighbour_appearance_distance=pair,
            neighbour_motion_distance=self._motion_distance(neighbour, candidate, row - 1),
        )

    def _motion_distance(self, piece: Piece | None, candidate: Candidate, row: int) -> float | None:
        # The motion grid is fixed to the whole picture, so it says nothing of a window in it.
        if candidate.view != self._views[0] or piece is None or piece.motion_roots is None:
            return None
        signatures = candidate.reference.signatures
        start_s, length_s, _ = signatures.pieces[row].item()
        stored = signatures.motion_roots(signatures.shot_at(start_s + length_s / 2))
        if not stored.any():
            return None
        distance = float(motion.bhattacharyya(piece.motion_roots, stored))
        return None if isnan(distance) else distance
