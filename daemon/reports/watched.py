"""When each feed was watched, which is what a report's silence is worth."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.times import now

Span = tuple[float, float]  # seconds since 1970


class Spans:
    """A set of moments."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._spans: list[Span] = []
        for start, end in sorted(span for span in spans if span[0] < span[1]):
            if self._spans and start <= self._spans[-1][1]:
                start, earlier_end = self._spans.pop()
                end = max(end, earlier_end)
            self._spans.append((start, end))
        self._totals = list(accumulate(end - start for start, end in self._spans))

    def __iter__(self) -> Iterator[Span]:
        return iter(self._spans)

    def __or__(self, other: "Spans") -> "Spans":
        return Spans([*self, *other])

    def __sub__(self, other: "Spans") -> "Spans":
        return (self._outside() | other)._outside()

    def seconds(self, start: float, end: float) -> float:
        return self._before(end) - self._before(start)

    def _before(self, moment: float) -> float:
        last = bisect_right(self._spans, (moment, math.inf)) - 1
        return self._totals[last] - max(0, self._spans[last][1] - moment) if last >= 0 else 0

    def _outside(self) -> "Spans":
        edges = [-math.inf, *(edge for span in self for edge in span), math.inf]
        return Spans(zip(edges[::2], edges[1::2], strict=True))


@dataclass
class Watched:
    """Of one feed."""

    recorded: Spans = field(default_factory=Spans)
    all: Spans = field(default_factory=Spans)  # live or from a recording


def watched_feeds(store: Store, *, settled: bool = False) -> dict[str, Watched]:
    """Every feed that the log knows. `settled` leaves out the moments still being judged."""
    coverage, airings = Coverage(store), Airings(store)
    checkpoints, present = coverage.checkpoints(), now().timestamp()
    feeds = {feed: Watched() for feed in (*airings.feeds(), *checkpoints)}
    for feed, spans in coverage.filled().items():
        recorded = Spans((start.timestamp(), end.timestamp()) for start, end in spans)
        feeds[feed] = Watched(recorded, recorded)
    blind: dict[str, list[Span]] = {feed: [] for feed in checkpoints}
    for spell in coverage.blind_spells():
        end = spell.end.timestamp() if spell.end else math.inf
        blind.setdefault(spell.feed, []).append((spell.start.timestamp(), end))
    pruned = airings.pruned_before()
    for feed, checkpoint in checkpoints.items():
        if checkpoint.first_watched and checkpoint.watched_until:
            first = max(checkpoint.first_watched, pruned or checkpoint.first_watched).timestamp()
            undecided = [checkpoint.watched_until, *(a.start for a in checkpoint.on_air if a.start)]
            last = min(undecided).timestamp() if settled else present
            feeds[feed].all |= Spans([(first, last)]) - Spans(blind[feed])
    return dict(sorted(feeds.items()))


def watched_share(feeds: Iterable[Watched], start: float, end: float) -> float:
    """Rounded down, so that 1 means that not a moment is missing."""
    seconds = [feed.all.seconds(start, end) for feed in feeds]
    if not seconds or end <= start:
        return 0.0
    return math.floor(1e4 * (sum(seconds) / len(seconds) + 0.002) / (end - start + 0.001)) / 1e4
