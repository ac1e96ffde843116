"""A query: a short video with everything that the three search methods need of it."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import Path, batches
from rerunwatch.core.analysis.pieces import MIN_PIECE_S, Piece
from rerunwatch.core.errors import MediaError
from rerunwatch.core.matching.view_search import ViewSearch, near
from rerunwatch.core.pictures.descriptors import describe
from rerunwatch.core.pictures.planes import Floats, Pictures, Times
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Reference
from rerunwatch.core.shots.closer import Shot, ShotCloser
from rerunwatch.core.sources.source import Source

MAX_CLIP_S = 300
SPACING_S = 0.075  # of the pictures kept
MAX_VIEWS = 16


@dataclass(frozen=True, slots=True)
class Clip:
    duration_s: float
    pictures: Pictures
    shots: list[Shot]
    views: list[View]  # the first is the picture as it comes
    middles: Times  # of the pieces that show something
    features: Floats  # (views, pieces, FEATURES)

    def descriptors(self, view: View) -> Floats:
        return describe(self.pictures, view)


class Place(NamedTuple):
    """Where a clip may lie in a reference."""

    distance: float
    reference: Reference
    line: Line  # from the clip's time to the reference's
    view: View


def read_clip(path: Path) -> Clip:
    closer, view_search = ShotCloser(), ViewSearch()
    runs: list[Pictures] = []
    pieces: list[Piece] = []
    shots: list[Shot] = []
    duration_s, kept_s = 0.0, -inf
    with Source(path) as source:
        for batch in batches(source, Analyser(every_picture=True)):
            if batch.newest_s > MAX_CLIP_S:
                raise MediaError(f"lasts over {MAX_CLIP_S} s; scan it, or search for a part of it")
            kept = []
            for number, time in enumerate(batch.pictures.times.tolist()):
                duration_s = time + batch.picture_s
                if time - kept_s >= SPACING_S:
                    kept.append(number)
                    kept_s = time
            runs.append(batch.pictures[np.array(kept, np.intp)])
            pieces += [piece for piece in batch.pieces if piece.entropy]
            shots += closer.push(batch)
            view_search.set_aspect(batch.aspect)
    shots += closer.flush()
    if duration_s < MIN_PIECE_S:
        raise MediaError(f"lasts {duration_s:.2f} s; a search needs {MIN_PIECE_S:g} s")
    if not pieces:
        raise MediaError("has nothing to search for: every picture is black, flat or colour bars")
    pictures = Pictures.join(runs)
    views = _views(view_search, pictures, pieces)
    middles = np.array([(piece.start_s + piece.end_s) / 2 for piece in pieces])
    features = np.stack([piece.features(views) for piece in pieces], axis=1)
    return Clip(duration_s, pictures, shots, views, middles, features)


def _views(view_search: ViewSearch, pictures: Pictures, pieces: list[Piece]) -> list[View]:
    """The views that the pieces suggest, those that most of them agree on first."""
    votes = {view_search.own: len(pieces) + 1}
    for piece in pieces:
        if len(shown := pictures.between(piece.start_s, piece.end_s)):
            for view in view_search.views(shown):
                known = next((other for other in votes if near(view, other)), view)
                votes[known] = votes.get(known, 0) + 1
    return sorted(votes, key=lambda view: -votes[view])[:MAX_VIEWS]
