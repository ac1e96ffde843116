"""The feeds of every daemon on the store, and how they are."""

import time
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.feeds.feed import Feed
from rerunwatch.daemon.proof import pairs
from rerunwatch.daemon.records import Checkpoint, FeedState, OnAir
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage, spell_after
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.web.paging import Listing, Query
from rerunwatch.daemon.web.searching import searcher

_SCANS_FRESH_S = 5.0  # finding the scanned feeds goes through every key


class ListedFeed(FeedState, frozen=True, kw_only=True):
    first_watched: datetime | None
    picture: bool
    live: bool  # not a recording, nor taken away
    removable: bool  # no daemon is trying to watch it


class Summary(Struct):
    """How many live feeds there are, how many are down or faulty, and what waits for review."""

    feeds: int
    down: int
    faulty: int
    waiting: int


class _Scene(NamedTuple):
    """Sets of feeds, found once for a whole list."""

    listed: set[str]  # in this daemon's settings
    held: set[str]  # by any daemon
    gone: set[str]  # taken away


class FeedList:
    def __init__(
        self,
        store: Store,
        daemon: str,
        running: Callable[[str], Feed | None],
        listed: Callable[[], Collection[str]],
    ) -> None:
        self._daemon, self._running, self._listed = daemon, running, listed
        self._coverage, self._airings = Coverage(store), Airings(store)
        self._scans: tuple[float, list[str]] = -_SCANS_FRESH_S, []

    def feeds(self, query: Query) -> Listing[ListedFeed]:
        """The feeds of every daemon on the store, less those that were taken away."""
        return self.page(self._current(), query)

    def summary(self) -> Summary:
        """What needs attention."""
        states = [feed.state for feed in self._current() if feed.live]
        down, waiting = states.count("down"), self._airings.count_waiting()
        return Summary(len(states), down, len(states) - down - states.count("up"), waiting)

    def picture(self, query: Query) -> bytes | None:
        """The latest picture of one of this daemon's feeds."""
        feed = self._running(query.id)
        if feed and (picture := feed.collector.stills.latest):
            return pairs.feed_webp(picture, feed.collector.aspect)
        return None

    def remove(self, name: str) -> None:
        checkpoint = self._coverage.checkpoint(name)
        if not checkpoint:
            raise UserError(f"no feed is called {name!r}")
        if not self._describe(checkpoint, self._scene([checkpoint])).removable:
            raise UserError(f"{name!r} is still being watched: take it out of the settings")
        self._coverage.dismiss(checkpoint)

    def during(self, since: datetime, until: datetime) -> list[ListedFeed]:
        """Also those that are gone, or were only scanned, if they were watched in the period."""
        checkpoints = self._coverage.checkpoints()
        scene = self._scene(checkpoints.values())
        found = {
            name: self._describe(each, scene)
            for name, each in checkpoints.items()
            if name not in scene.gone or (each.watched_until and each.watched_until > since)
        }
        if time.monotonic() - self._scans[0] > _SCANS_FRESH_S:
            self._scans = time.monotonic(), self._coverage.searched_feeds()
        for name in set(self._scans[1]) - found.keys():
            if any(search.start < until for search in self._coverage.searches(name, since)):
                scanned = Checkpoint(feed=name, daemon="", watched_until=None)
                found[name] = self._describe(scanned, scene)
        return list(found.values())

    def page(self, feeds: Iterable[ListedFeed], query: Query) -> Listing[ListedFeed]:
        def key(feed: ListedFeed) -> str:
            rank = {"down": 0, "up": 2}.get(feed.state, 1) if feed.live else 3
            return f"{rank}{feed.feed}" if query.order == "trouble" else feed.feed

        finds = searcher(query.search)
        wanted = (feed for feed in feeds if query.feed in (None, feed.feed) and finds(feed.feed))
        return query.by_name((key(feed), feed) for feed in sorted(wanted, key=key))

    def _current(self) -> list[ListedFeed]:
        checkpoints = self._coverage.checkpoints().values()
        scene = self._scene(checkpoints)
        return [self._describe(each, scene) for each in checkpoints if each.feed not in scene.gone]

    def _scene(self, checkpoints: Collection[Checkpoint]) -> _Scene:
        listed, held = set(self._listed()), self._coverage.held(checkpoints)
        dismissed = self._coverage.dismissed(checkpoints) - held
        gone = {
            each.feed
            for each in checkpoints
            if each.feed not in listed
            if (each.daemon == self._daemon and each.watched_until)
            or (each.blind and each.blind.cause == "feed_removed")
            or each.feed in dismissed
        }
        return _Scene(listed, held, gone)

    def _describe(self, checkpoint: Checkpoint, scene: _Scene) -> ListedFeed:
        feed = self._running(name := checkpoint.feed)
        held = feed is not None or name in scene.held
        return ListedFeed(
            **asdict(feed.state if feed else _state_elsewhere(checkpoint, held)),
            first_watched=checkpoint.first_watched,
            picture=feed is not None and feed.collector.stills.latest is not None,
            live=held or (checkpoint.watched_until is not None and name not in scene.gone),
            removable=not held and name not in scene.listed,
        )


def _state_elsewhere(checkpoint: Checkpoint, held: bool) -> FeedState:
    """As far as the store knows it, which cannot tell black, frozen or silent from up."""
    up = held and not checkpoint.blind
    spell = None if up else spell_after(checkpoint)
    return FeedState(
        feed=checkpoint.feed,
        state="up" if up else "down",
        since=spell.start if spell else now(),
        cause=spell.cause if spell else None,
        detail=spell.detail if spell else "",
        on_air=tuple(OnAir(a.id, a.reference, a.title, a.start) for a in checkpoint.on_air if up),
        daemon=checkpoint.daemon,
    )
