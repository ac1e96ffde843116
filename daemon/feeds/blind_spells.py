"""One feed's blind spells."""

import logging
import math
from collections import deque
from datetime import datetime, timedelta

from msgspec.structs import replace

from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import BlindSpell, Cause
from rerunwatch.daemon.store.coverage import Retraction
from rerunwatch.daemon.text import short_hash
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.worker.steps import ClockStep

log = logging.getLogger(__name__)

_REMEMBERED = 200  # closed spells, to date again should the clock be stepped


class BlindSpells:
    """Where a method takes `feed_s`, that is the feed second at which a spell ends."""

    def __init__(
        self, feed: str, recorder: Recorder, metrics: Metrics, inherited: BlindSpell | None
    ) -> None:
        self.spell = inherited
        self._feed, self._recorder, self._metrics = feed, recorder, metrics
        self._closed: deque[tuple[float, BlindSpell]] = deque(maxlen=_REMEMBERED)
        self._floor = inherited.start if inherited else None  # an earlier daemon watched till then

    def begin(
        self, start: datetime, cause: Cause, detail: str = "", feed_s: float = -math.inf
    ) -> None:
        """If a spell with another cause is open, the new one takes over from now."""
        if self.spell:
            if self.spell.cause == cause:
                return
            start = max(now(), self.spell.start)
            self.end(start, feed_s)
        self.spell = self._announced(start, cause, detail)

    def inherit(self, spell: BlindSpell) -> None:
        """One that began when a daemon was killed, and that nobody has announced."""
        self.begin(spell.start, spell.cause)
        self._floor = spell.start

    def restart(self, start: datetime) -> None:
        if self.spell:
            self.spell = replace(self.spell, start=start)

    def end(self, end: datetime, feed_s: float = -math.inf) -> None:
        if self.spell:
            spell, self.spell = self.spell, None
            self._close(spell, end, feed_s)

    def passed(
        self,
        start: datetime,
        end: datetime,
        cause: Cause,
        detail: str = "",
        feed_s: float = -math.inf,
    ) -> None:
        """A spell that is only known about once it is over."""
        self._close(self._announced(start, cause, detail), end, feed_s)

    def redate(self, step: ClockStep) -> None:
        """Move the open spell and those since the step, and add the time that it skipped."""
        by = timedelta(seconds=step.by_s)
        floor = self._floor if step.by_s > 0 else None
        if self.spell:
            self.restart(self.spell.start + by)
        vacated = []
        for number, (feed_s, spell) in enumerate(list(self._closed)):
            if feed_s >= step.since_s and spell.end:
                is_undone = spell.cause == "clock_stepped" and feed_s == step.since_s
                start = spell.start if is_undone else spell.start + by
                start = max(start, floor or start)
                moved = replace(spell, start=start, end=max(start, spell.end + by))
                self._closed[number] = feed_s, moved
                vacated.append(spell.start)
                self._recorder.keep(self._feed, Retraction(spell))
                self._recorder.announce("blind", "end", moved)
        if step.skipped:
            start = min([step.skipped[0], *vacated])
            start, end = max(start, floor or start), step.skipped[1]
            detail = "the machine was paused, or its clock was behind"
            self.passed(start, end, "clock_stepped", detail, step.since_s)

    def _announced(self, start: datetime, cause: Cause, detail: str) -> BlindSpell:
        id = short_hash(self._feed, start.timestamp(), cause)
        spell = BlindSpell(id=id, feed=self._feed, start=start, cause=cause, detail=detail)
        self._recorder.announce("blind", "start", spell)
        self._metrics.blind_spells.labels(self._feed, cause).inc()
        return spell

    def _close(self, spell: BlindSpell, end: datetime, feed_s: float) -> None:
        end = max(end, spell.start)
        self._closed.append((feed_s, closed := replace(spell, end=end)))
        self._recorder.announce("blind", "end", closed)
        length_s = (end - spell.start).total_seconds()
        self._metrics.blind_seconds.labels(self._feed).inc(length_s)
        log.info("%s: was not watched for %.1f s (%s)", self._feed, length_s, spell.cause)
