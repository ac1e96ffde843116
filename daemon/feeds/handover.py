"""Moving a source from one running daemon to another, so that one of them always watches it.

The holder offers the source. Another daemon opens it too and *stands by*: it matches, but reports
nothing. Once that one has seen enough, the holder stops and leaves its checkpoint with nothing
closed, and the other carries on from it. A source that cannot be opened twice is closed first.
"""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from rerunwatch.daemon.feeds.running import Group, RunningFeeds, names_of
from rerunwatch.daemon.store.locks import LockStatus, Presence
from rerunwatch.daemon.times.moments import utc

_OPENING_S = 15.0  # a stand-by that has had no picture by then is not going to get one
_UNCLAIMED_S = 8.0  # a few rounds: if nobody has claimed an offer by then, nobody has room


class Offers:
    """The holder's side. It waits for a good moment for no longer than `patience_s`."""

    def __init__(self, running: RunningFeeds, patience_s: float) -> None:
        self.groups: list[Group] = []
        self._running, self._patience_s = running, patience_s
        self._claimed_at: dict[str, float] = {}  # by each source's first feed
        self._progress_at = time.monotonic()
        self._deadline = float("inf")

    @property
    def is_busy(self) -> bool:
        return bool(self._claimed_at)

    @property
    def is_hopeful(self) -> bool:
        """Whether a daemon that is leaving may still hand something over."""
        now = time.monotonic()
        is_wanted = self.is_busy or now < self._progress_at + _UNCLAIMED_S
        return is_wanted and now < self._deadline + _UNCLAIMED_S

    def leave(self) -> None:
        self._progress_at = time.monotonic()
        self._deadline = self._progress_at + self._patience_s

    async def follow(self, groups: list[Group], others: Collection[Presence]) -> None:
        """Offer these, and let go of those that another daemon is ready for."""
        now, running = time.monotonic(), self._running
        claims = {feed: each for each in others for feed in each.standing_by}
        claimed = {group[0].name: group for group in groups if group[0].name in claims}
        self._claimed_at = {name: self._claimed_at.get(name, now) for name in claimed}
        self._progress_at = now if claimed else self._progress_at
        due = [group for name, group in claimed.items() if self._is_due(group, claims[name], now)]
        names = names_of(due)
        times = ((name, claims[name].standing_by[name]) for name in names if name in claims)
        followed = {name: utc(since) for name, since in times if since}
        await running.hand_over(names, followed)
        self.groups = [group for group in groups if running.is_started(group)]

    def _is_due(self, group: Group, claim: Presence, now: float) -> bool:
        feeds = [feed for feed in self._running.feeds(group) if feed.watched]
        if now > self._deadline:
            return True
        if group[0].name in claim.unable:  # a mere change of shares never cuts an airing
            return not any(feed.airs_something for feed in feeds)
        is_late = now > self._claimed_at[group[0].name] + self._patience_s
        times = [claim.standing_by.get(feed.name) for feed in feeds]
        return all(
            feed.can_pass_on(utc(since), midway=is_late) if since else is_late
            for feed, since in zip(feeds, times, strict=True)
        )


@dataclass
class _Claim:
    group: Group
    made_at: float
    is_unable: bool = False


class Claims:
    """The other side: the offered sources that this daemon means to take."""

    def __init__(self, running: RunningFeeds) -> None:
        self._running = running
        self._claims: dict[str, _Claim] = {}  # by each source's first feed

    @property
    def groups(self) -> list[Group]:
        return [claim.group for claim in self._claims.values()]

    @property
    def standing_by(self) -> dict[str, float | None]:
        times: dict[str, float | None] = dict.fromkeys(names_of(self.groups))
        for name, feed in self._running.standbys.items():
            if feed.watched and (since := feed.coverage.watching_since):
                times[name] = since.timestamp()
        return times

    @property
    def unable(self) -> frozenset[str]:
        return frozenset(name for name, claim in self._claims.items() if claim.is_unable)

    def __contains__(self, group: Group) -> bool:
        return group[0].name in self._claims

    def make(self, groups: Iterable[Group], *, may_open: bool) -> None:
        now = time.monotonic()
        self._claims |= {group[0].name: _Claim(group, now, not may_open) for group in groups}

    async def confirm(self, groups: Iterable[Group], status: LockStatus) -> None:
        """Given the first status that told of these claims. The first to claim keeps a source."""
        earlier = {feed for each in status.others for feed in each.standing_by}
        for group in groups:
            if not earlier.isdisjoint(names_of([group])):
                await self.drop(group)
            elif not self._claims[group[0].name].is_unable:
                self._running.stand_by(group)

    async def review(self, wanted: Collection[str]) -> None:
        """Give up the claims to any other feeds, and stop trying sources that do not open."""
        for name, claim in list(self._claims.items()):
            feeds = [self._running.standbys.get(each.name) for each in claim.group]
            if name not in wanted:
                await self.drop(claim.group)
            elif not claim.is_unable and not any(feed and feed.watched for feed in feeds):
                is_late = time.monotonic() > claim.made_at + _OPENING_S
                if is_late or all(not feed or feed.problem for feed in feeds):
                    claim.is_unable = True  # more tries might only push the holder off the source
                    await self._running.stand_down(names_of([claim.group]))

    async def drop(self, group: Group) -> None:
        if self._claims.pop(group[0].name, None):
            await self._running.stand_down(names_of([group]))
