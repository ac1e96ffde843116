"""The stretches of the archive in which a reference may have aired, as small histories."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rerunwatch.core.archive.leads import Lead, all_leads
from rerunwatch.core.archive.places import SLOT, place_of
from rerunwatch.core.archive.questions import MAX_REACH_S, slots_of_airing
from rerunwatch.core.archive.sketches import SAME_SHOT_S, Sketches
from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import PastAiring
from rerunwatch.core.history.segments import Segment
from rerunwatch.daemon.history.loader import opened

if TYPE_CHECKING:
    from rerunwatch.daemon.archive.reading import Archive

_SLOTS = 200  # in one history, unless a programme needs more


class ArchiveExcerpt:
    def __init__(self, segments: list[Segment], slots: set[int], places: Sequence[int]) -> None:
        self._segments, self._slots, self._places = segments, slots, places

    def history(self, recent: History) -> History:
        """With the recent segments among them, as an airing may lie partly in each."""
        segments = {(each.reel, each.start_s): each for each in self._segments}
        for name in {each.reel for each in self._segments}:
            own = reel.segments if (reel := recent.get(name)) else []
            slots = (place_of(name, [each.start_s for each in own]) // SLOT).tolist()
            near = (each for each, slot in zip(own, slots, strict=True) if slot in self._slots)
            segments |= {(name, each.start_s): each for each in near}
        history = History()
        for segment in segments.values():
            history.add(segment)
        return history

    def holds(self, past: PastAiring) -> bool:
        """False for one that no lead points to, if it may be only cut short by the excerpt."""
        airing = past.airing
        span = airing.start_s - SAME_SHOT_S, airing.end_s or airing.start_s
        first, last = place_of(past.reel.name, span).tolist()
        return airing.complete or any(first <= place <= last for place in self._places)


def excerpts(archive: "Archive", asked: Sketches, duration_s: float) -> Iterator[ArchiveExcerpt]:
    """Each step waits for the archive, and may raise ArchiveError."""
    archive.database.refresh()
    for slots, places in _groups(all_leads(archive.everywhere(asked)), duration_s):
        yield ArchiveExcerpt(list(opened(archive.segments_in(slots))), slots, places)


def _groups(found: Iterable[Lead], duration_s: float) -> Iterator[tuple[set[int], list[int]]]:
    """One lead brings a whole spot. A programme may need several, which must stay together."""
    slots, places = set[int](), list[int]()
    needs = ((slots_of_airing(lead, duration_s), lead.places) for lead in found)
    for own, answers in sorted(needs, key=lambda each: min(each[0])):
        if len(slots) >= _SLOTS and (duration_s <= MAX_REACH_S or min(own) > max(slots) + 1):
            yield slots, places
            slots, places = set(), []
        slots |= own
        places += answers
    if slots:
        yield slots, places
