"""What each feed showed in a period. However long that is, only so much is read."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from itertools import islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from rerunwatch.core.spans import Spans
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import BlindSpell, Cause, RerunRecord
from rerunwatch.daemon.reports.spreadsheets import aired
from rerunwatch.daemon.reports.watched import watched_feeds, watched_share
from rerunwatch.daemon.store import indexes
from rerunwatch.daemon.store.airings import AIRINGS, Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.times.moments import Days, now, span, utc
from rerunwatch.daemon.web.airings import is_wanted
from rerunwatch.daemon.web.feeds import FeedList, ListedFeed
from rerunwatch.daemon.web.paging import Query

_LANES, _RERUNS, _SPELLS = 24, 10_000, 20_000  # that one timeline reads, at most
_AIRING_REACH_S = 6 * 3600  # the longest reference
_RERUN_REACH_S = 24 * 3600  # what started this long before a timeline may reach into it
_BINS = 96


class LaneMark(Struct):
    start: datetime
    end: datetime | None


Shown = TypeVar("Shown", bound=LaneMark)


class AiringMark(LaneMark):
    id: str
    title: str
    complete: bool
    outdated: bool
    verdict: str
    wanted: bool  # it passes the filters


class RerunMark(LaneMark):
    id: str
    source_feed: str


class SpellMark(LaneMark):
    id: str
    cause: Cause


class Lane(ListedFeed, frozen=True, kw_only=True):
    """No mark after `complete_since` is left out. `density` counts the airings before it.

    `watched` is null where there are too many blind spells to add up.
    """

    airings: list[AiringMark]
    reruns: list[RerunMark]
    blind_spells: list[SpellMark]
    not_watched: list[LaneMark]
    complete_since: datetime
    density: list[int]
    watched: float | None


class TimelinePage(Struct):
    items: list[Lane]
    next: str | None
    since: datetime
    until: datetime


class TimelineReader:
    def __init__(self, store: Store, feeds: FeedList, days: Days) -> None:
        self._store, self._feeds, self._days = store, feeds, days
        self._airings, self._coverage = Airings(store), Coverage(store)

    def timeline(self, query: Query) -> TimelinePage:
        """Up to 24 feeds, each with what it showed. The period is an hour unless it is given."""
        since, until = query.period(self._days)
        until = until or now()
        since = since or until - timedelta(hours=1)
        if since.timestamp() <= 0:  # all that there is
            since = min(until - timedelta(hours=1), self._airings.first_moment() or until)
        if until <= since:
            raise UserError("the period must start before it ends")
        query = replace(query, limit=min(query.limit, _LANES))
        page = self._feeds.page(self._feeds.during(since, until), query)
        reruns, cut = self._reruns({feed.feed for feed in page.items}, since, until)
        spells = _SPELLS // max(len(page.items), 1)
        lanes = [
            self._lane(feed, query, since, until, reruns[feed.feed], cut, spells)
            for feed in page.items
        ]
        return TimelinePage(lanes, page.next, since, until)

    def _reruns(
        self, feeds: Collection[str], since: datetime, until: datetime
    ) -> tuple[dict[str, list[RerunRecord]], datetime]:
        """By feed, and how far back they were read. A feed's reruns follow one another."""
        found: dict[str, list[RerunRecord]] = defaultdict(list)
        unfinished = set(feeds)
        stored = HistoryStore(self._store).newest_reruns(_before(since, _RERUN_REACH_S), until)
        for count, (moment, rerun) in enumerate(stored):
            if not unfinished or count == _RERUNS:
                return found, max(since, utc(moment))
            if rerun.feed in unfinished:
                found[rerun.feed].append(rerun)
                if moment < since.timestamp():
                    unfinished.remove(rerun.feed)
        return found, since

    def _lane(
        self,
        feed: ListedFeed,
        query: Query,
        since: datetime,
        until: datetime,
        reruns: list[RerunRecord],
        cut: datetime,
        max_spells: int,
    ) -> Lane:
        name, cuts = feed.feed, [cut]

        def shown(marks: Iterable[Shown]) -> list[Shown]:
            inside = (m for m in marks if m.start < until and (not m.end or m.end > since))
            newest = list(islice(inside, query.marks))
            cuts.extend(mark.start for mark in newest[query.marks - 1 :])
            return newest

        earliest = _before(since, _AIRING_REACH_S)
        airings = shown(
            AiringMark(
                a.start, a.end, a.id, a.title, a.complete, a.outdated, aired(a), is_wanted(query, a)
            )
            for a in self._airings.find(feed=name, since=earliest, until=until, newest_first=True)
            if a.start
        )
        checkpoint = self._coverage.checkpoint(name)
        spells: Iterable[BlindSpell] = ()
        if checkpoint:
            spells = self._coverage.newest_spells(checkpoint, since, until)
            if checkpoint.rerun and all(r.id != checkpoint.rerun.rerun.id for r in reruns):
                reruns = [checkpoint.rerun.rerun, *reruns]  # it is under way
        blind = shown(SpellMark(each.start, each.end, each.id, each.cause) for each in spells)
        again = shown(RerunMark(r.start, r.end, r.id, r.source_feed) for r in reruns if r.start)
        drawn, past = max(cuts), min(until, now())
        countable = self._coverage.count_spells(name, since, until) <= max_spells
        watched = watched_feeds(self._store, [name], (), since if countable else drawn, until)[name]
        # What is left was before the feed was first watched, or had nothing to look for.
        rest = Spans([span(drawn, past)]) - watched.spans()
        rest -= Spans(span(each.start, each.end) for each in blind)
        return Lane(
            **asdict(feed),
            airings=airings,
            reruns=again,
            blind_spells=blind,
            not_watched=[LaneMark(utc(start), utc(end)) for start, end in rest][-query.marks :],
            complete_since=drawn,
            density=self._density(name, *span(since, drawn)) if drawn > since else [],
            watched=watched_share([watched], *span(since, past)) if countable else None,
        )

    def _density(self, feed: str, first: float, last: float) -> list[int]:
        edges = [first + (last - first) * number / _BINS for number in range(_BINS + 1)]
        return indexes.histogram(self._store, AIRINGS.index("feed", feed), edges)


def _before(moment: datetime, seconds: float) -> datetime:
    return utc(max(moment.timestamp() - seconds, 0))
