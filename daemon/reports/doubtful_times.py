"""Which airings may be dated wrongly.

A daemon that cannot vouch for its dates logs that time as a blind spell, often long after the
airings in it. So the doubt is read from the spells, and is not stored with the airings.
"""

from datetime import datetime
from functools import cache

from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.records import AiringRecord, BlindSpell
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import UNSETTLED, Coverage
from rerunwatch.daemon.times.moments import span

_PLAY_S = 0.5  # in dates; an airing that was joined as a spell ended starts about there
_SOUND_DATES = ("store_lost", "store_away", "handed_over")  # the feed and the clock were in order


class DoubtfulTimes:
    def __init__(self, store: Store, since: datetime | None = None) -> None:
        self._coverage, self._since = Coverage(store), since
        self._spans = cache(self._spans_of)

    def __contains__(self, airing: AiringRecord) -> bool:
        if airing.clock != "arrival" or not airing.start:
            return False
        start = airing.start.timestamp()
        around = start - _PLAY_S, start + _PLAY_S
        return self._spans(airing.feed).within(*around) == [around]

    def _spans_of(self, feed: str) -> Spans:
        checkpoint = self._coverage.checkpoint(feed)
        spells = self._coverage.live_spells(checkpoint, self._since) if checkpoint else []
        return Spans(_in_doubt(each) for each in spells if each.cause not in _SOUND_DATES)


def _in_doubt(spell: BlindSpell) -> Span:
    """A kill's spell begins early only for the airings that had not been recognised yet."""
    is_early = spell.cause == "daemon_killed"
    return span(spell.start + UNSETTLED * is_early, spell.end)
