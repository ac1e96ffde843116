"""What one feed's batches go through, whether it is watched live or read from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from rerunwatch.core.airing import Airing, Break, BreakEvent, Event
from rerunwatch.core.analysis.batch import Batch, Feedback, Pace
from rerunwatch.core.breaks.finder import BreakFinder
from rerunwatch.core.checking.checker import Checker
from rerunwatch.core.errors import FormatError
from rerunwatch.core.history.radio import NearStills
from rerunwatch.core.history.reruns import Rerun, RerunEvent, RerunFinder
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.matching.matcher import Matcher, Timer
from rerunwatch.core.matching.radio import RadioMatcher
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.references.library import Library
from rerunwatch.core.spans import Span


@dataclass(slots=True)
class Outcome:
    """What one batch led to."""

    airings: list[Event] = field(default_factory=list)
    feedback: Feedback = field(default_factory=Feedback)
    reruns: list[RerunEvent] = field(default_factory=list)
    breaks: list[BreakEvent] = field(default_factory=list)
    in_break: Break | None = None  # the one that is under way
    sealed: list[Segment] = field(default_factory=list)  # new history, to be stored
    damage: FormatError | None = None  # in the history: it costs reruns, and never an airing


@dataclass(slots=True)
class HistoryOutcome:
    """The history's part of an outcome, and what it wants decoded."""

    reruns: list[RerunEvent] = field(default_factory=list)
    sealed: list[Segment] = field(default_factory=list)
    damage: FormatError | None = None
    on_air: Rerun | None = None  # as it would be closed now
    dense_from_s: float | None = None  # None while key frames and sound will do


def suits_history(batch: Batch) -> bool:
    """Lone key frames do only with the sound between them."""
    return batch.all_sound or not batch.skimmed


def find_reruns(
    finder: RerunFinder, batch: Batch | None, epoch_s: float = 0.0, explained: Sequence[Span] = ()
) -> HistoryOutcome:
    """Record a batch, or without one end the reel. This touches the history and no library."""
    try:
        events = finder.push(batch, epoch_s, list(explained)) if batch else finder.flush()
    except FormatError as error:
        return HistoryOutcome(damage=error)
    dense_from_s = finder.dense_from_s if batch else None
    return HistoryOutcome(events, finder.sealed, None, finder.on_air, dense_from_s)


def paced(feedback: Feedback, dense_from_s: float | None) -> Feedback:
    """The history has a say only where the matcher would skim, and so has nothing in sight."""
    if dense_from_s is None or not feedback.pace.skim_s:
        return feedback
    return replace(feedback, pace=feedback.pace._replace(skim_s=0, replay_s=dense_from_s))


class FeedPipeline:
    """Batches in; airings, reruns, breaks and feedback for the analyser out.

    The matcher finds airings, and the checker says what differs in them. A feed with sound
    alone has a matcher of its own for both.

    `push` is `match`, `find_reruns` and `paced` in turn. A daemon takes these steps itself, so that
    it can leave the second to another thread. Public attributes may be changed between batches.
    """

    def __init__(
        self,
        library: Library,
        reruns: RerunFinder | None = None,
        *,
        skim: bool = True,
        on_lookup: Timer | None = None,
    ) -> None:
        self.skim, self.reruns = skim, reruns
        self.keeps_history = reruns is not None
        self.epoch_s = 0.0  # the feed's zero on the clock that all feeds share
        recent = Recent()
        self._matcher, self._checker = Matcher(library, on_lookup, recent), Checker(recent)
        self._radio = RadioMatcher(library, on_lookup)
        self._breaks, self._near_stills = BreakFinder(), NearStills()
        self._new_reruns: list[RerunEvent] = []  # of which the breaks have yet to be told

    @property
    def on_air(self) -> list[Airing]:
        """The airings that have started, as they would be closed now."""
        return self._matcher.on_air or self._radio.on_air

    @property
    def break_since_s(self) -> float | None:
        """The start of what is a break, or may yet turn out to be one."""
        return self._breaks.since_s

    @property
    def explained(self) -> list[Span]:
        """The recent stretches that references account for, which are no reruns."""
        return self._matcher.explained + self._radio.explained

    def push(self, batch: Batch) -> Outcome:
        outcome, finder = self.match(batch, self._new_reruns), self.reruns
        self._new_reruns = []
        gains_pictures = finder and finder.radio and batch.radio is None
        if finder and self.keeps_history and suits_history(batch) and not gains_pictures:
            return self._joined(outcome, find_reruns(finder, batch, self.epoch_s, self.explained))
        return outcome

    def flush(self) -> Outcome:
        """Close whatever is open: no more batches will come."""
        finder, self.reruns = self.reruns, None
        past = self._joined(Outcome(), find_reruns(finder, None)) if finder else Outcome()
        outcome, self._new_reruns = self.finish(self._new_reruns), []
        return replace(past, airings=outcome.airings, breaks=outcome.breaks)

    def match(self, batch: Batch, reruns: Sequence[RerunEvent]) -> Outcome:
        """A batch's airings and breaks. `reruns` are those raised since the last call."""
        outcome, finder = self._find_airings(batch), self._breaks
        outcome.breaks = finder.push(batch, outcome.airings, self.on_air, reruns)
        outcome.in_break = finder.under_way
        if finder.wanted:
            urgent = outcome.feedback.urgent or batch.last
            outcome.feedback = replace(outcome.feedback, joins=finder.wanted, urgent=urgent)
        return outcome

    def finish(self, reruns: Sequence[RerunEvent]) -> Outcome:
        """What `match` is to `push`, this is to `flush`."""
        self._checker.flush()
        airings = self._matcher.flush() + self._radio.flush()
        return Outcome(airings, breaks=self._breaks.flush(airings, reruns))

    def _find_airings(self, batch: Batch) -> Outcome:
        if batch.radio is not None:
            radio, airings = self._radio, self._radio.push(batch)
            return Outcome(airings, Feedback(listen_s=radio.listen_s, urgent=radio.is_ending))
        matcher, ended = self._matcher, self._radio.flush()  # a service may gain pictures
        airings = ended + matcher.push(batch, partial(self._checker.push, batch))
        feedback = replace(
            self._checker.take_feedback(),
            review=matcher.wanted,
            pace=matcher.pace if self.skim else Pace(),
            all_sound=self.keeps_history,
        )
        if self.keeps_history and (from_s := self._near_stills.push(batch)) is not None:
            listen_s = from_s if feedback.listen_s is None else min(from_s, feedback.listen_s)
            feedback = replace(feedback, listen_s=listen_s)
        return Outcome(airings, feedback)

    def _joined(self, outcome: Outcome, past: HistoryOutcome) -> Outcome:
        self._new_reruns += past.reruns
        outcome.reruns, outcome.sealed, outcome.damage = past.reruns, past.sealed, past.damage
        outcome.feedback = paced(outcome.feedback, past.dense_from_s)
        return outcome
