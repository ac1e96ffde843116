"""Query by clip: ranking a library's references by one of three methods."""

from dataclasses import dataclass

from rerunwatch.core.analysis.files import Path
from rerunwatch.core.errors import MediaError
from rerunwatch.core.references.library import Library, Reference
from rerunwatch.core.search import combined, lsi, motion
from rerunwatch.core.search.clip import Clip, Place, read_clip
from rerunwatch.core.spans import Span

METHODS = ("combined", "motion", "lsi")
NO_COMPLETE_SHOT = (
    "the clip has no complete shot, so an incomplete one was looked up; "
    "a longer clip, or the combined method, will do better"
)


@dataclass(frozen=True, slots=True)
class Result:
    reference: str
    start_s: float  # the part of the reference that the clip covers, from its in point
    end_s: float
    distance: float  # 0 for the same; each method has its own scale
    place: Place


@dataclass(frozen=True, slots=True)
class Ranking:
    method: str
    results: list[Result]  # one for each reference, the nearest first
    clip: Clip
    looked_up: Span  # the part of the clip that the method used
    note: str | None = None  # a caution for the user


class Searcher:
    """Ranks clips against a library as it stands now."""

    def __init__(self, library: Library) -> None:
        self._library = library

    def rank(self, clip: Clip, method: str = "combined", limit: int = 10) -> Ranking:
        if method not in METHODS:
            raise ValueError(f"the method is one of {', '.join(METHODS)}, not {method!r}")
        if limit < 1:
            raise ValueError(f"the limit is 1 or more, not {limit}")
        looked_up, note = (0.0, clip.duration_s), None
        if not len(self._library):
            places = []
        elif method == "motion":
            query = motion.choose(clip.shots)
            if not query.shots:
                raise MediaError("has no shot with motion vectors; try another method")
            places = motion.places(self._library, clip, query, limit)
            looked_up = min(s.start_s for s in query.shots), max(s.end_s for s in query.shots)
            note = None if query.complete else NO_COMPLETE_SHOT
        elif method == "lsi":
            places = lsi.places(self._library, clip, 1, limit)
        else:
            places = combined.rank(
                clip, lsi.places(self._library, clip, len(clip.views), limit), limit
            )
        best: dict[Reference, Place] = {}
        for place in places:
            best.setdefault(place.reference, place)
        results = [_result(clip, place) for place in list(best.values())[:limit]]
        return Ranking(method, results, clip, looked_up, note)


def _result(clip: Clip, place: Place) -> Result:
    start_s, end_s = (
        min(max(0.0, place.line.to_reference(time)), place.reference.signatures.duration_s)
        for time in (0.0, clip.duration_s)
    )
    return Result(place.reference.name, start_s, end_s, place.distance, place)


def search(path: Path, library: Library, method: str = "combined", limit: int = 10) -> Ranking:
    """The references nearest to a clip. Raises MediaError if the clip cannot be used."""
    return Searcher(library).rank(read_clip(path), method, limit)
