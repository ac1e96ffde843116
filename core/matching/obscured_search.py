"""Looking up a picture of which a part may be hidden, and settling the view that it lies in."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rerunwatch.core.analysis.pieces import Piece
from rerunwatch.core.matching.candidates import REACH_S, Candidate, pictured
from rerunwatch.core.matching.obscured_views import (
    covered_views,
    rough_views,
    under_banner,
    views_in_sight,
    zoomed_views,
)
from rerunwatch.core.matching.view_search import ViewSearch, is_windowboxed
from rerunwatch.core.pictures.descriptors import (
    TERMS,
    Views,
    describe_views,
    flatness,
    unit,
    visibility,
)
from rerunwatch.core.pictures.planes import Floats, Pictures
from rerunwatch.core.pictures.views import WINDOWBOX, View
from rerunwatch.core.references.key_frames import KeyFrameHit, KeyFrameIndex
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.single_pictures import FLAT

HITS = 64  # pieces, of which many are one place in several views
# Residuals, in a rough view and in the best fine one. Unrelated pictures seldom get under 0.3.
ROUGH_RESIDUAL, FINE_RESIDUAL = 0.3, 0.12
SETTLED = 6  # of the known pictures, the nearest in their rough views
# A choice of views, and fewer terms to compare, both make a small residual likelier.
NOISE = 0.004  # the residual below which no view is better than another
CHOICE_TIMES, DOUBLING_TERMS = 2.0, 25


class _Depth(NamedTuple):
    """How far down an index's hits to look."""

    key_frame_cosine: float
    piece_cosine: float
    places: int


_BLIND = _Depth(0.72, 0.64, 4)  # with a third filled in, a picture is mostly still among these
_IN_SIGHT = _Depth(0.45, 0.45, 12)  # edges show that a part is hidden, which may be over half


class Found(NamedTuple):
    """Which of some known pictures a feed's picture is, and in what view."""

    row: int
    view: View


@lru_cache(maxsize=512)
def handicap(view: View) -> float:
    """How many times smaller a residual must be in this view, to be as good as a plain one."""
    if not view.hides:
        return 1.0
    return float(CHOICE_TIMES * 2 ** ((TERMS - np.trace(visibility(view))) / DOUBLING_TERMS))


@lru_cache(maxsize=32)
def _weighting(views: Views) -> tuple[Floats, Floats]:
    weights = np.array([visibility(view) for view in views])
    return weights, np.array([handicap(view) for view in views], np.float32)


def best_cover(pictures: Pictures, known: Floats, own: View) -> View:
    """The view in which pictures best match one known picture each: `own`, or it under graphics."""
    weights, handicaps = _weighting(views := covered_views(own))
    cosines = np.vecdot(unit(describe_views(pictures, views) @ weights), unit(known @ weights))
    return views[int((((2 - 2 * cosines).mean(axis=1) + NOISE) * handicaps).argmin())]


def _settle(picture: Pictures, known: Floats, rough: View, own: View) -> list[Found]:
    """The best fine view, with each known picture that matches in it. None if that is `own`."""
    if rough.zooms:  # so little is hidden that it may count in full
        views = zoomed_views(own, rough)
        cosines = describe_views(picture, views)[:, 0] @ known.T
        handicaps = np.where(np.arange(len(views)), CHOICE_TIMES, 1).astype(np.float32)
    else:
        weights, handicaps = _weighting(views := covered_views(own))
        cosines = np.vecdot(unit(describe_views(picture, views) @ weights), unit(known @ weights))
    residuals = 2 - 2 * cosines
    best = int(((residuals.min(axis=1) + NOISE) * handicaps).argmin())
    rows = (residuals[best] < FINE_RESIDUAL).nonzero()[0].tolist() if best else []
    return [Found(row, views[best]) for row in rows]


class ObscuredSearch:
    """A second look, for pictures that no plain view accounts for."""

    def __init__(self, library: Library, view_search: ViewSearch) -> None:
        self._library, self._view_search = library, view_search

    def key_frame(self, picture: Pictures, index: KeyFrameIndex) -> list[tuple[KeyFrameHit, View]]:
        for own, views, depth in self._searches(picture):
            seen = describe_views(picture, views)[:, 0]
            if hits := index.query(seen, depth.key_frame_cosine):
                known = unit(np.array([hit.descriptor for hit in hits], np.float32))
                if found := _identify(picture, own, views, seen, known):
                    return [(hits[each.row], each.view) for each in found]
        return []

    def piece(self, piece: Piece, picture: Pictures) -> list[Candidate]:
        """`picture` is from the piece's middle."""
        for own, views, depth in self._searches(picture):
            if places := self._places(piece, views, depth):
                seen = describe_views(picture, views)[:, 0]
                queries = np.array([views.index(place.view) for place in places])
                known = np.array(
                    [each[1] for each in map(Candidate.nearest, places, seen[queries])]
                )
                if found := _identify(picture, own, views, seen, known):
                    return [replace(places[each.row], view=each.view) for each in found]
        return []

    def by_picture(self, piece: Piece, picture: Pictures) -> list[Candidate]:
        """Graphics may change a piece's colours and edges too much, and its pictures less."""
        index = self._library.key_frame_index()
        hits = self.key_frame(picture, index)[:1] if index else []
        return [pictured(self._library, piece, picture, *each) for each in hits]

    def _searches(self, picture: Pictures) -> Iterator[tuple[View, Views, _Depth]]:
        """Each has the view that the video would have without any graphics."""
        own = self._view_search.own
        if in_sight := views_in_sight(own, picture.luma[0]):
            yield own, in_sight, _IN_SIGHT
        yield own, rough_views(own), _BLIND
        if is_windowboxed(picture.luma):
            yield WINDOWBOX, under_banner(WINDOWBOX), _BLIND

    def _places(self, piece: Piece, views: Views, depth: _Depth) -> list[Candidate]:
        places: list[Candidate] = []
        hits = self._library.index.query(piece.features(views), HITS, depth.piece_cosine)
        for cosine, query, reference, row in hits:
            start_s = float(reference.signatures.pieces["start_s"][row])
            if not any(
                each.reference is reference and abs(each.starts[0] - start_s) < REACH_S
                for each in places
            ):
                places.append(Candidate(reference, views[query], row, (start_s,) * 2, 1 - cosine))
            if len(places) == depth.places:
                break
        return places


def _identify(
    picture: Pictures, own: View, views: Views, seen: Floats, known: Floats
) -> list[Found]:
    """`seen` describes the picture in each rough view.

    All are tried, because an index may rank a known picture best in a view that hides nothing.
    """
    weights = _weighting(views)[0]
    here, there = unit(seen[:, None] @ weights), unit(known @ weights)
    by_view = np.where(flatness(here) < FLAT, 2 - 2 * np.vecdot(here, there), np.inf)
    queries, residuals = by_view.argmin(axis=0), by_view.min(axis=0)
    rows = residuals.argsort()[:SETTLED]
    rows = rows[residuals[rows] < ROUGH_RESIDUAL]
    # Only fine views tell a zoom from a graphic, so the best of each kind is settled.
    best = {views[query].zooms: views[query] for query in queries[rows[::-1]]}
    settled = [_settle(picture, known[rows], rough, own) for rough in best.values()]
    return [each._replace(row=int(rows[each.row])) for found in settled for each in found]
