"""Query by clip: ranking a library's references by one of three methods."""

from dataclasses import dataclass
from functools import cached_property

from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures.planes import Span
from rerunwatch.core.recordings import Path
from rerunwatch.core.references.library import Library, Reference
from rerunwatch.core.search import combined as combined_search
from rerunwatch.core.search.clip import Clip, read_clip
from rerunwatch.core.search.lsi import LsiSearch
from rerunwatch.core.search.motion import MotionSearch, choose
from rerunwatch.core.search.portions import Place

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
    """Ranks clips against a library as it stands now. The first ranking opens its signatures."""

    def __init__(self, library: Library) -> None:
        self._references = sorted(library, key=lambda reference: reference.name)

    @cached_property
    def _motion(self) -> MotionSearch:
        return MotionSearch(self._references)

    @cached_property
    def _lsi(self) -> LsiSearch:
        return LsiSearch(self._references)

    def rank(self, clip: Clip, method: str = "combined", limit: int = 10) -> Ranking:
        if method not in METHODS:
            raise ValueError(f"the method is one of {', '.join(METHODS)}, not {method!r}")
        if limit < 1:
            raise ValueError(f"the limit is 1 or more, not {limit}")
        looked_up, note = (0.0, clip.duration_s), None
        if not self._references:
            places = []
        elif method == "motion":
            query = choose(clip.shots)
            if not query.shots:
                raise MediaError("has no shot with motion vectors; try another method")
            places = self._motion.places(clip, query, limit)
            looked_up = min(s.start_s for s in query.shots), max(s.end_s for s in query.shots)
            note = None if query.complete else NO_COMPLETE_SHOT
        elif method == "lsi":
            places = self._lsi.places(clip, clip.views[:1], limit)
        else:
            places = combined_search.rank(clip, self._lsi.places(clip, clip.views, limit), limit)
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
