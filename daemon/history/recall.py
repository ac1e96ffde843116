"""Bringing back from the archive what the feeds may be showing again, for as long as they do."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from rerunwatch.core.archive.places import SLOT, place_of
from rerunwatch.core.archive.questions import FeedQuestions, slots_of_source
from rerunwatch.core.archive.sketches import Sketches
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.history.segments import Segment
from rerunwatch.daemon.history.loader import HistoryLoader, key_of, opened

if TYPE_CHECKING:
    from rerunwatch.daemon.archive.reading import Archive

MAX_SLOTS = 4_000  # about a segment each, and 80 MB
_KEPT_S = 120.0  # after its last use
_LEAD_IN_S = 2.0  # before a lead's first answer, that is looked up again


class Asking(NamedTuple):
    questions: dict[FeedQuestions, Sketches]
    followed: set[int]  # the slots that matches will need next


class Recalled(NamedTuple):
    slots: Mapping[int, list[Segment]]  # that were fetched
    used: set[int]
    again: dict[FeedQuestions, float]  # the time from which each feed may have a source now


class Recall:
    """Fetched segments join the recent ones, and are matched as those are.

    One round is `gather`, `ask` and `apply`. Only `ask` waits for the archive, and it alone may run
    off the history's thread.
    """

    def __init__(self, archive: Callable[[], "Archive"], loader: HistoryLoader) -> None:
        self.archive, self._loader = archive, loader
        self._feeds: dict[RerunFinder, FeedQuestions] = {}
        self._slots: OrderedDict[int, tuple[float, list[Segment]]] = OrderedDict()  # by last use

    def __len__(self) -> int:
        """Of the segments."""
        return sum(len(segments) for _, segments in list(self._slots.values()))

    def add(self, finder: RerunFinder) -> None:
        if finder not in self._feeds:
            self._feeds[finder] = FeedQuestions(finder)

    def remove(self, finder: RerunFinder) -> None:
        self._feeds.pop(finder, None)

    def gather(self) -> Asking:
        self._forget_oldest()
        questions = {feed: asked for feed in self._feeds.values() if len(asked := feed.ask())}
        sources = (place for feed in self._feeds.values() for place in feed.sources())
        recalled = (
            each for each in sources if {each // SLOT, each // SLOT - 1} & self._slots.keys()
        )
        return Asking(questions, {slot for place in recalled for slot in slots_of_source(place)})

    def ask(self, asking: Asking) -> Recalled:
        """Raises ArchiveError."""
        archive, used, again = self.archive(), set(asking.followed), dict[FeedQuestions, float]()
        answers = archive.nearest(list(asking.questions.values())) if asking.questions else []
        for feed, own in zip(asking.questions, answers, strict=True):
            for lead in feed.take(own):
                used |= (slots := {s for place in lead.places for s in slots_of_source(place)})
                if any(slot not in self._slots for slot in slots):
                    again[feed] = min(*lead.times, again.get(feed, lead.times[0]))
        fetched: dict[int, list[Segment]] = {slot: [] for slot in used if slot not in self._slots}
        for segment in opened(archive.segments_in(fetched)):
            fetched[place_of(segment.reel, segment.start_s) // SLOT].append(segment)
        return Recalled(fetched, used, again)

    def apply(self, recalled: Recalled) -> None:
        now, gained = time.monotonic(), False
        for slot in recalled.used:
            if slot in self._slots:
                self._slots[slot] = now, self._slots.pop(slot)[1]
                continue
            # One that Redis still has is fetched again if it is needed after it has left.
            fetched = recalled.slots.get(slot, [])
            if (new := [each for each in fetched if self._loader.recall(each)]) or not fetched:
                self._slots[slot], gained = (now, new), gained or bool(new)
        for feed, since_s in recalled.again.items() if gained else ():
            feed.finder.look_again(since_s - _LEAD_IN_S)

    def forget_empty(self) -> None:
        """The archive has grown, so it may have something for them now."""
        self._slots = OrderedDict(each for each in self._slots.items() if each[1][1])

    def _forget_oldest(self) -> None:
        before, slots = time.monotonic() - _KEPT_S, self._slots
        while slots and (len(slots) > MAX_SLOTS or next(iter(slots.values()))[0] < before):
            for segment in slots.popitem(last=False)[1][1]:
                self._loader.drop(key_of(segment))
