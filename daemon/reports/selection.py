"""The airings that a report is about, and how much of its period was watched."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from difflib import get_close_matches
from heapq import merge
from itertools import islice

from rerunwatch.core.spans import Span
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import AiringRecord, BlindSpell, RerunRecord
from rerunwatch.daemon.reports.doubtful_times import DoubtfulTimes
from rerunwatch.daemon.reports.watched import (
    known_feeds,
    share_of_spans,
    watched_feeds,
    watched_share,
)
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import clean_text, folded, tag_parts
from rerunwatch.daemon.times.moments import now, utc


def _ways(tags: Iterable[str]) -> set[tuple[str, str]]:
    """The ways to ask for these tags: with their kinds, and without."""
    return {way for kind, value in map(tag_parts, tags) for way in ((kind, value), ("", value))}


def has_tag(tags: Iterable[str], typed: str) -> bool:
    return tag_parts(clean_text(typed)) in _ways(tags)


def tag_keys(store: Store) -> list[str]:
    """Such as `advertiser`. Those of references that were removed are found in the log."""
    library, log = References(store).absent() | References(store).all(), Airings(store)
    tags = {tag for each in library.values() for tag in each.tags}
    for id in set(log.references()) - library.keys():
        for airing in islice(log.find(reference=id, newest_first=True), 1):
            tags.update(airing.tags)
    return sorted({tag_parts(tag)[0] for tag in tags} - {""})


def _hint(typed: str, names: Iterable[str]) -> str:
    return "".join(f"; is it {name!r}?" for name in get_close_matches(typed, sorted(names), 1))


def spelled_like(typed: str, names: Iterable[str]) -> list[str]:
    """The name itself, or else those that differ from it in letter case alone."""
    alike = [name for name in names if name.casefold() == folded(typed)]
    return [clean_text(typed)] if clean_text(typed) in alike else alike


def _known(typed: Sequence[str], names: Iterable[str], what: str) -> list[str]:
    """A mistyped name is an error, as an empty report would say that nothing aired."""
    found, names = set(), list(names)
    for text in typed:
        if not (alike := spelled_like(text, names)):
            raise UserError(f"no {what} is called {text!r}{_hint(text, names)}")
        found.update(alike)
    return sorted(found)


def feed_named(store: Store, typed: str | None) -> str | None:
    """The one feed that a list is to be about, if any is given."""
    found = _known([typed], known_feeds(store), "feed") if typed else []
    if len(found) > 1:
        raise UserError(f"the feed {typed!r} may be {' or '.join(map(repr, found))}")
    return next(iter(found), None)


class Selection:
    """Airings on any of the feeds, of any of the references, with all of the tags."""

    def __init__(
        self,
        store: Store,
        since: datetime | None = None,
        until: datetime | None = None,
        *,
        feeds: Sequence[str] = (),
        references: Sequence[str] = (),
        tags: Sequence[str] = (),
        each_reference: bool = False,
        rejected: bool = False,
    ) -> None:
        """With `each_reference`, `share` can be asked about any reference that has aired.

        With `rejected`, it has only the airings that are otherwise left out.
        """
        self._rejected = rejected
        self._log, self._since, self._until = Airings(store), since, until
        self.end = min(until or now(), now())  # first, so that what was watched reaches it
        self.doubtful_times = DoubtfulTimes(store, since)
        known, library = known_feeds(store), References(store)
        self._feeds = _known(feeds, known, "feed")
        aired = self._log.references() if references or each_reference else []
        ids = {*aired, *library.last_versions()} if references else ()
        self.references = _known(references, ids, "reference")
        described = library.absent() | library.all() if tags else {}
        self._check_tags(tags, {tag for each in described.values() for tag in each.tags})
        self._tags = {tag_parts(clean_text(tag)) for tag in tags}
        tagged = [id for id, each in described.items() if _ways(each.tags) >= self._tags]
        self._sought = self.references or tagged
        asked = {*self._sought, *(aired if each_reference else ())}
        self.watched = watched_feeds(store, self._feeds or known, asked, since)
        starts = (start for feed in self.watched.values() for start, _ in feed.spans())
        self.start = min(since or utc(min(starts, default=self.end.timestamp())), self.end)

    def airings(self, *, newest_first: bool = False) -> Iterator[AiringRecord]:
        feeds: Sequence[str | None] = self._feeds or [None]
        references: Sequence[str | None] = self.references or [None]
        lanes = [
            self._log.filed(feed, reference, self._since, self._until, newest_first, self._rejected)
            for feed in feeds
            for reference in references
        ]
        for _, airing in merge(*lanes, key=lambda filed: filed[0], reverse=newest_first):
            is_tagged = not self._tags or _ways(airing.tags) >= self._tags
            if is_tagged and airing.is_rejected == self._rejected:
                yield airing

    def share(
        self,
        feed: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        references: Collection[str] = (),
    ) -> float:
        """Of the period or a part of it, for one feed or all, and for these references or all."""
        feeds = [watched for name, watched in self.watched.items() if feed in (None, name)]
        start, end = max(start or self.start, self.start), min(end or self.end, self.end)
        return watched_share(feeds, start.timestamp(), end.timestamp(), references or self._sought)

    def share_during(
        self, feed: str | None, spans: Sequence[Span]
    ) -> Callable[[Collection[str]], float]:
        """Of these parts of the period, for whichever references it is then given."""
        feeds = [watched for name, watched in self.watched.items() if feed in (None, name)]
        share = share_of_spans(feeds, spans)
        return lambda references: share(references or self._sought)

    def _check_tags(self, typed: Sequence[str], known: set[str]) -> None:
        """A mistyped tag is an error. One that only removed references had is found in the log."""
        airings = self._log.find(newest_first=True)
        for text in typed:
            wanted = tag_parts(clean_text(text))
            while wanted not in _ways(known):
                if not (other := next((a for a in airings if not known.issuperset(a.tags)), None)):
                    names = known | {tag_parts(tag)[1] for tag in known}
                    raise UserError(f"nothing has the tag {text!r}{_hint(text, names)}")
                known.update(other.tags)


def find_reruns(
    store: Store, feed: str | None, since: datetime | None, until: datetime | None
) -> list[RerunRecord]:
    """Oldest first. An undated one lies in no period."""
    feed, found = feed_named(store, feed), HistoryStore(store).newest_reruns(since, until)
    own = (rerun for _, rerun in found if feed in (None, rerun.feed))
    return [rerun for rerun in own if rerun.start or not (since or until)][::-1]


def find_blind_spells(
    store: Store, feed: str | None, since: datetime | None, until: datetime | None
) -> list[BlindSpell]:
    return Coverage(store).blind_spells(feed_named(store, feed), since, until)
