"""One feed's blind spells."""

import logging
from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from rerunwatch.daemon.feeds.machine_clock import Moment
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import BlindSpell, Cause
from rerunwatch.daemon.store.coverage import Retraction
from rerunwatch.daemon.text import short_hash

log = logging.getLogger(__name__)

SHORTEST_SPELL = timedelta(seconds=0.5)  # and the least that one is moved by
_REMEMBERED = 1000  # gaps, whose dates may yet change
_NEWEST = 100  # of those; a tie that changes reaches no further back
_STEPPED = "the machine was paused, or its clock was behind"


@dataclass
class Unwatched:
    """A time that was not watched. Its length may change once its ends are better dated."""

    start: Moment
    end: Moment
    cause: Cause
    detail: str = ""
    spell: BlindSpell | None = None  # as it was last announced


class BlindSpells:
    def __init__(
        self, feed: str, recorder: Recorder, metrics: Metrics, inherited: BlindSpell | None
    ) -> None:
        self._feed, self._recorder, self._metrics = feed, recorder, metrics
        self.start_afresh(inherited)

    def start_afresh(self, inherited: BlindSpell | None) -> None:
        self._closed: deque[Unwatched] = deque(maxlen=_REMEMBERED)
        self._open: Unwatched | None = None
        if inherited:
            start = fixed(inherited.start)
            self._open = Unwatched(start, start, inherited.cause, inherited.detail, inherited)

    @property
    def spell(self) -> BlindSpell | None:
        """The one that is open."""
        gap = self._open
        return replace(gap.spell, start=gap.start()) if gap and gap.spell else None

    def begin(
        self, start: Moment, cause: Cause, detail: str = "", now: Moment | None = None
    ) -> None:
        """If a spell with another cause is open, the new one takes over from `now`."""
        if self._open:
            if self._open.cause == cause:
                return
            start = max(now or start, self._open.start, key=lambda moment: moment())
            self.end(start)
        self._open = Unwatched(start, start, cause, detail)
        self._open.spell = self._announced(self._open)

    def restart(self, start: Moment) -> None:
        if self._open:
            self._open.start = start

    def end(self, end: Moment) -> None:
        if gap := self._open:
            self._open, gap.end = None, end
            self._closed.append(gap)
            self._close(gap)

    def passed(self, gap: Unwatched, *, however_short: bool = False) -> Unwatched:
        """One that is only known about once it is over."""
        self._closed.append(gap)
        if however_short or gap.end() - gap.start() >= SHORTEST_SPELL:
            self._close(gap)
        return gap

    def redate(self, *, stepped: bool) -> None:
        """Announce again those whose dates have changed, and those that have become long enough."""
        for gap in list(self._closed)[0 if stepped else -_NEWEST :]:
            start, old = gap.start(), gap.spell
            end = max(gap.end(), start)
            if not (old and old.end):
                if end - start >= SHORTEST_SPELL:
                    if stepped:
                        gap.cause = "clock_stepped"
                    self._close(gap)
            elif max(abs(start - old.start), abs(end - old.end)) >= SHORTEST_SPELL:
                gap.spell = replace(old, start=start, end=end)
                self._recorder.keep(self._feed, Retraction(old))
                # One that has come to nothing is sent with no length, and leaves the log.
                kept = Retraction(old) if start == end else None
                self._recorder.announce("blind", "end", gap.spell, kept)

    def _announced(self, gap: Unwatched) -> BlindSpell:
        start, cause = gap.start(), gap.cause
        id = short_hash(self._feed, start.timestamp(), cause)
        detail = gap.detail or (_STEPPED if cause == "clock_stepped" else "")
        spell = BlindSpell(id=id, feed=self._feed, start=start, cause=cause, detail=detail)
        self._recorder.announce("blind", "start", spell)
        self._metrics.blind_spells.labels(self._feed, cause).inc()
        return spell

    def _close(self, gap: Unwatched) -> None:
        start = gap.start()
        end = max(gap.end(), start)
        gap.spell = replace(gap.spell or self._announced(gap), start=start, end=end)
        self._recorder.announce("blind", "end", gap.spell)
        length_s = (end - start).total_seconds()
        self._metrics.blind_seconds.labels(self._feed).inc(length_s)
        log.info("%s: was not watched for %.1f s (%s)", self._feed, length_s, gap.cause)


def fixed(date: datetime) -> Moment:
    return lambda: date
