"""Deciding from key frames alone whether a feed needs the whole pipeline."""

from collections import deque

from rerunwatch.core.analysis.batch import Batch, Pace
from rerunwatch.core.analysis.pieces import PIECE_S, Piece
from rerunwatch.core.decoding.intake import UNSETTLED_S
from rerunwatch.core.matching.candidates import MIN_ENTROPY, Lookup
from rerunwatch.core.matching.obscured_search import ObscuredSearch
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.matching.view_search import ViewSearch
from rerunwatch.core.pictures.descriptors import Views, describe_views, flatness
from rerunwatch.core.pictures.planes import Floats, Pictures
from rerunwatch.core.references.key_frames import KeyFrameHit
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.single_pictures import FLAT, MAX_GAP_S

QUIET_S = 2.0  # with nothing in sight, before skimming starts
UNSEEN_S = 0.5  # of a piece that is left open when it does
NEAR_BEST = 0.04  # of cosine; a hit further behind the best is only a look-alike
SAME_PICTURE = 0.97  # a cosine that needs no second key frame, which a fragment may not have
TIED_TIMES, TIED_BY = 3, 0.005  # and it is at most this much further off than the best hit
MARGIN_S = 0.8  # by which a hit may be off: the index's spacing, and a little more
SAME_LINE_S = 1.2  # by which two hits may disagree about when their reference began
SAME_SHOTS = 0.04, 0.08  # distances of a shot and of its neighbour, each from one key frame
OPENED, NEAR_PIECE = 2, 0.18  # tracks for one key frame, and the distance that their pieces need
REMEMBERED = 3  # key frames, so that one or two without a hit do not break a line


class Skimmer:
    def __init__(self, library: Library, view_search: ViewSearch) -> None:
        self._library, self._view_search = library, view_search
        self._obscured = ObscuredSearch(library, view_search)
        self._last: list[Pictures] = []
        self._neighbour: Piece | None = None
        self._busy_s: float | None = None  # when something was last in sight
        self._unready = False  # the index of single pictures is being built
        self._earlier: deque[tuple[float, list[KeyFrameHit]]] = deque(maxlen=REMEMBERED)

    def after_analysis(self, batch: Batch, in_sight: list[Sighting]) -> Pace:
        now_s = float(batch.pictures.times[-1])
        self._earlier.clear()
        self._last, self._neighbour = [], None
        ends = (each.stretch.end_s if each.over else now_s for each in in_sight)
        self._busy_s = max([now_s if self._busy_s is None else self._busy_s, *ends])
        self._unready = self._unready and self._library.key_frame_index() is None
        all_looked_up = batch.pieces and batch.pieces[-1].end_s > now_s - UNSEEN_S
        quiet = all_looked_up and not in_sight and now_s - self._busy_s >= QUIET_S
        return Pace(self._gap_s) if quiet and not self._unready else Pace()

    def after_key_frame(self, batch: Batch) -> Pace:
        picture = batch.pictures[-1:]
        now_s = float(picture.times[-1])
        if (index := self._library.key_frame_index()) is None:
            self._unready = True
            return Pace(replay_s=now_s - UNSETTLED_S)
        # A window's edges stay where they are, so two pictures show them better than one.
        views = tuple(self._view_search.views(Pictures.join([*self._last, picture])))
        self._last = [picture]
        seen = describe_views(picture, views)[:, 0]
        if flatness(seen[0]) > FLAT:
            # It may lie in a reference between parts too short to see, or hide a second hit.
            in_doubt = not index.sees_past_flat or (self._earlier and self._earlier[-1][1])
            return Pace(replay_s=now_s - UNSETTLED_S) if in_doubt else Pace(self._gap_s)
        found = index.query(seen, floor := index.min_cosine)
        if not (found or index.is_whole) and batch.pieces:
            found = self._between_ends(Lookup(batch.pieces[-1], None, views), views, seen, floor)
        found = [each for each in found if each.cosine > found[0].cosine - NEAR_BEST]
        since_s = now_s - self._earlier[-1][0] if self._earlier else MAX_GAP_S + QUIET_S
        # One look-alike in the middle of a reference is most often its scene at another moment.
        sure = max(SAME_PICTURE, 1 - TIED_TIMES * (1 - found[0].cosine) - TIED_BY) if found else 1
        worthy = [
            each
            for each in found
            if each.time < each.signatures.lit[0] + since_s + MARGIN_S
            or each.cosine > sure
            or self._follows(each, now_s)
        ]
        self._earlier.append((now_s, found))
        worthy = worthy or [hit for hit, _ in self._obscured.key_frame(picture, index)]
        places = [each.time for each in worthy] + self._look_up(batch.pieces)
        if not (places or index.is_whole) and batch.pieces:
            hidden = self._obscured.piece(batch.pieces[-1], picture)
            places = [each.starts[1] + PIECE_S for each in hidden]
        if not places:
            return Pace(self._gap_s)
        self._busy_s = now_s
        return Pace(replay_s=now_s - max(places) - MARGIN_S)

    def _between_ends(
        self, lookup: Lookup, views: Views, seen: Floats, floor: float
    ) -> list[KeyFrameHit]:
        """Where single pictures are not indexed, pieces tell which tracks are worth opening."""
        hits = []
        for place in lookup.shortlist(self._library)[:OPENED]:
            if place.distance < NEAR_PIECE:
                time, known = place.nearest(own := seen[query := views.index(place.view)])
                if (cosine := float(own @ known)) > floor:
                    hits.append(KeyFrameHit(cosine, query, place.reference.signatures, time, known))
        return sorted(hits, key=lambda each: -each.cosine)

    def _look_up(self, pieces: list[Piece]) -> list[float]:
        """Where references have a new shot that is like one of these, after one like the last."""
        places = []
        for piece in pieces:
            neighbour, self._neighbour = self._neighbour, piece
            if piece.opens_shot and piece.entropy >= MIN_ENTROPY and len(self._library):
                lookup = Lookup(piece, neighbour, [self._view_search.own])
                near = (c for c in lookup.shortlist(self._library) if c.distance < SAME_SHOTS[0])
                for candidate in near:
                    distance = lookup.evidence(candidate).neighbour_appearance_distance
                    if distance is not None and distance < SAME_SHOTS[1]:
                        places.append(candidate.starts[1] + PIECE_S)
        return places

    def _follows(self, hit: KeyFrameHit, now_s: float) -> bool:
        return any(
            earlier.signatures is hit.signatures
            and abs(hit.time - earlier.time - (now_s - then_s)) < SAME_LINE_S
            for then_s, found in self._earlier
            for earlier in found
        )

    @property
    def _gap_s(self) -> float:
        """The widest gap that every reference is sure to be seen through."""
        return min(MAX_GAP_S, self._library.shortest_s / 2)
