"""What one feed's batches go through, whether it is watched live or read from a file."""

from dataclasses import dataclass, field, replace
from functools import partial

from rerunwatch.core.airing import Airing, Break, BreakEvent, Event
from rerunwatch.core.analysis.batch import Batch, Feedback, Pace
from rerunwatch.core.breaks.finder import BreakFinder
from rerunwatch.core.checking.checker import Checker
from rerunwatch.core.errors import FormatError
from rerunwatch.core.history.reruns import RerunEvent, RerunFinder
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.matching.matcher import Matcher, Timer
from rerunwatch.core.matching.radio import RadioMatcher
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.references.library import Library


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


class FeedPipeline:
    """Batches in; airings, reruns, breaks and feedback for the analyser out.

    The matcher finds airings, and the checker says what differs in them. A feed with sound
    alone has a matcher of its own for both.
    Its public attributes may be changed between batches.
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
        self._breaks = BreakFinder()

    @property
    def on_air(self) -> list[Airing]:
        """The airings that have started, as they would be closed now."""
        return self._matcher.on_air or self._radio.on_air

    @property
    def break_since_s(self) -> float | None:
        """The start of what is a break, or may yet turn out to be one."""
        return self._breaks.since_s

    def push(self, batch: Batch) -> Outcome:
        outcome, finder = self._match(batch), self._breaks
        outcome.breaks = finder.push(batch, outcome.airings, self.on_air, outcome.reruns)
        outcome.in_break = finder.under_way
        if finder.wanted:
            urgent = outcome.feedback.urgent or batch.last
            outcome.feedback = replace(outcome.feedback, joins=finder.wanted, urgent=urgent)
        return outcome

    def _match(self, batch: Batch) -> Outcome:
        if batch.radio is not None:
            outcome = Outcome(self._radio.push(batch), Feedback(listen_s=self._radio.listen_s))
            if self.keeps_history and self.reruns:
                self._find_reruns(self.reruns, batch, outcome)
            return outcome
        matcher, ended = self._matcher, self._radio.flush()  # a service may gain pictures
        outcome = Outcome(ended + matcher.push(batch, partial(self._checker.push, batch)))
        pace = matcher.pace if self.skim else Pace()
        if self.keeps_history:
            pace = self._keep_history(batch, outcome, pace)
        outcome.feedback = replace(
            self._checker.take_feedback(),
            review=matcher.wanted,
            pace=pace,
            all_sound=self.keeps_history,
        )
        return outcome

    def close_reel(self) -> Outcome:
        """End the feed's reel of history, and the rerun that is on air. Airings go on."""
        outcome, finder, self.reruns = Outcome(), self.reruns, None
        if finder:
            self._find_reruns(finder, None, outcome)
        return outcome

    def flush(self) -> Outcome:
        """Close whatever is open: no more batches will come."""
        self._checker.flush()
        outcome = self.close_reel()
        outcome.airings = self._matcher.flush() + self._radio.flush()
        outcome.breaks = self._breaks.flush(outcome.airings, outcome.reruns)
        return outcome

    def _keep_history(self, batch: Batch, outcome: Outcome, pace: Pace) -> Pace:
        """Returns the pace that serves both the matcher and the history."""
        finder, dense_s = self.reruns, pace.replay_s
        if finder and not finder.radio and (batch.all_sound or not batch.skimmed):
            self._find_reruns(finder, batch, outcome)
            if finder.dense_from_s is None:
                return pace
            dense_s = finder.dense_from_s
        replay_s = dense_s if pace.skim_s else min(dense_s, pace.replay_s)
        return pace._replace(skim_s=0, replay_s=replay_s)

    def _find_reruns(self, finder: RerunFinder, batch: Batch | None, outcome: Outcome) -> None:
        try:
            explained = self._matcher.explained + self._radio.explained
            outcome.reruns = (
                finder.push(batch, self.epoch_s, explained) if batch else finder.flush()
            )
            outcome.sealed = finder.sealed
        except FormatError as error:
            outcome.damage = error
