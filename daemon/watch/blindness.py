"""One feed's blind spells."""

import logging
from datetime import datetime

from msgspec.structs import replace

from rerunwatch.daemon.names import short_hash
from rerunwatch.daemon.records import BlindSpell, Cause
from rerunwatch.daemon.times import now
from rerunwatch.daemon.watch.context import Context

log = logging.getLogger(__name__)


class Blindness:
    def __init__(self, feed: str, context: Context, inherited: BlindSpell | None) -> None:
        self.spell = inherited
        self._feed, self._context = feed, context

    def begin(self, start: datetime, cause: Cause, detail: str = "") -> None:
        """If a spell with another cause is open, the new one takes over from now."""
        if self.spell:
            if self.spell.cause == cause:
                return
            start = max(now(), self.spell.start)
            self.end(start)
        self.spell = self._announced(start, cause, detail)

    def end(self, end: datetime) -> None:
        if self.spell:
            spell, self.spell = self.spell, None
            self._close(spell, end)

    def passed(self, start: datetime, end: datetime, cause: Cause, detail: str = "") -> None:
        """A spell that is only known about once it is over."""
        self._close(self._announced(start, cause, detail), end)

    def _announced(self, start: datetime, cause: Cause, detail: str) -> BlindSpell:
        id = short_hash(self._feed, start.timestamp(), cause)
        spell = BlindSpell(id=id, feed=self._feed, start=start, cause=cause, detail=detail)
        self._context.recorder.announce("blind", "start", spell)
        self._context.metrics.blind_spells.labels(self._feed, cause).inc()
        return spell

    def _close(self, spell: BlindSpell, end: datetime) -> None:
        end = max(end, spell.start)
        self._context.recorder.announce("blind", "end", replace(spell, end=end))
        length_s = (end - spell.start).total_seconds()
        self._context.metrics.blind_seconds.labels(self._feed).inc(length_s)
        log.info("%s: was not watched for %.1f s (%s)", self._feed, length_s, spell.cause)
