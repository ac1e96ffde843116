"""The airings that a report is about, and how much of its period was watched."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from difflib import get_close_matches
from heapq import merge

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.names import clean_text
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.reports.watched import watched_feeds, watched_share
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times import now, utc


def folded(text: str) -> str:
    return clean_text(text).casefold()


def tag_parts(tag: str) -> tuple[str, str]:
    """The kind and value of `advertiser=Fizz` or `advertiser:Fizz`. A plain tag has no kind."""
    kind, separator, value = tag.casefold().replace(":", "=", 1 - ("=" in tag)).partition("=")
    return (kind.strip(), value.strip()) if separator else ("", kind)


def spelled_like(typed: str, names: Iterable[str]) -> list[str]:
    """The name itself, or else those that differ from it in letter case alone."""
    alike = [name for name in names if name.casefold() == folded(typed)]
    return [clean_text(typed)] if clean_text(typed) in alike else alike


def _known(typed: Sequence[str], names: Iterable[str], what: str) -> list[str]:
    """A mistyped name is an error, as an empty report would say that nothing aired."""
    found, names = set(), list(names)
    for text in typed:
        if not (alike := spelled_like(text, names)):
            hint = "".join(f"; is it {name!r}?" for name in get_close_matches(text, names, 1))
            raise UserError(f"no {what} is called {text!r}{hint}")
        found.update(alike)
    return sorted(found)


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
    ) -> None:
        self._log, self._since, self._until = Airings(store), since, until
        self.end = min(until or now(), now())  # first, so that what was watched reaches it
        known = watched_feeds(store)
        self._feeds = _known(feeds, known, "feed")
        self.watched = {feed: known[feed] for feed in self._feeds or known}
        ids = {*self._log.references(), *References(store).last_versions()} if references else ()
        self.references = _known(references, ids, "reference")
        self._tags = [tag_parts(clean_text(tag)) for tag in tags]
        starts = (start for feed in self.watched.values() for start, _ in feed.all)
        self.start = min(since or utc(min(starts, default=self.end.timestamp())), self.end)

    def airings(self, *, newest_first: bool = False) -> Iterator[AiringRecord]:
        feeds: Sequence[str | None] = self._feeds or [None]
        references: Sequence[str | None] = self.references or [None]
        lanes = [
            self._log.filed(feed, reference, self._since, self._until, newest_first)
            for feed in feeds
            for reference in references
        ]
        for _, airing in merge(*lanes, key=lambda filed: filed[0], reverse=newest_first):
            if not self._tags or self._is_tagged(airing):
                yield airing

    def share(
        self, feed: str | None = None, start: datetime | None = None, end: datetime | None = None
    ) -> float:
        """Of the period, or of its part between two moments; for one feed or for them all."""
        feeds = [watched for name, watched in self.watched.items() if feed in (None, name)]
        start, end = max(start or self.start, self.start), min(end or self.end, self.end)
        return watched_share(feeds, start.timestamp(), end.timestamp())

    def _is_tagged(self, airing: AiringRecord) -> bool:
        tags = {
            pair for k, value in map(tag_parts, airing.tags) for pair in ((k, value), ("", value))
        }
        return tags.issuperset(self._tags)
