"""Looking up a piece and its neighbour, and ranking the places that they may come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from rerunwatch.core import appearance, motion
from rerunwatch.core.airing import Evidence
from rerunwatch.core.library import Library, Reference
from rerunwatch.core.pictures import Floats, Span
from rerunwatch.core.pieces import Piece
from rerunwatch.core.signatures import FEATURE_SCALE
from rerunwatch.core.views import View

MIN_ENTROPY = 5.0  # one short line of text on a plain slide has more
SHORTLIST = 64  # pieces
MIN_COSINE = 0.68
SAME_PLACE_S = 10.0  # hits in one reference that are aligned in one sweep
RANKED = 8
KEPT, TIE = 3, 0.015  # the best few are aligned, and all that tie with the best: its siblings
NEIGHBOUR_WEIGHT, MAX_NEIGHBOUR_DISTANCE = 0.3, 0.4
MOTION_WEIGHT, MAX_MOTION_DISTANCE = 0.02, 1.5  # enough to break a tie, never to veto


@dataclass(slots=True)
class Candidate:
    """A stretch of a reference in which the piece may start, seen in one view."""

    reference: Reference
    view: View
    row: int  # the best of its pieces
    starts: Span
    distance: float  # of appearance alone


def _roots(piece: Piece | None) -> Floats | None:
    if piece is None or piece.motion is None:
        return None
    return np.sqrt(motion.distributions(piece.motion))


class Lookup:
    """One piece, with the one before it, against the library."""

    def __init__(self, piece: Piece, neighbour: Piece | None, views: Sequence[View]) -> None:
        self.piece, self._neighbour, self._views = piece, neighbour, views

    def shortlist(self, library: Library) -> list[Candidate]:
        """By LSI alone, the nearest first."""
        features = appearance.features(self.piece.maps, self._views)
        found: list[Candidate] = []
        for cosine, query, reference, row in library.index.query(features, SHORTLIST, MIN_COSINE):
            view, start_s = self._views[query], float(reference.signatures.pieces["start_s"][row])
            for known in found:
                first, last = known.starts
                if (
                    known.reference is reference
                    and first - SAME_PLACE_S < start_s < last + SAME_PLACE_S
                ):
                    if 1 - cosine > 2 * known.distance + 0.05:
                        break
                    if known.view == view:
                        known.starts = min(first, start_s), max(last, start_s)
                        break
            else:
                found.append(Candidate(reference, view, row, (start_s, start_s), 1 - cosine))
        return found

    def ranked(self, shortlist: list[Candidate]) -> list[Candidate]:
        """The candidates worth aligning, the likeliest first."""
        if len(shortlist) < 2:
            return shortlist
        tied = [each for each in shortlist if each.distance <= shortlist[0].distance + TIE]
        contenders = shortlist[: max(RANKED, len(tied))]
        order = sorted(contenders, key=lambda each: self._rank(self.evidence(each)))
        return [each for place, each in enumerate(order) if place < KEPT or each in tied]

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
            seen = appearance.features(neighbour.maps, [candidate.view])[0]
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
        if candidate.view != self._views[0] or (roots := _roots(piece)) is None:
            return None
        signatures = candidate.reference.signatures
        start_s, length_s, _ = signatures.pieces[row].item()
        stored = signatures.motion_roots(signatures.shot_at(start_s + length_s / 2))
        distance = float(motion.bhattacharyya(roots, stored))
        return None if isnan(distance) else distance
