"""Airings that began in one stored recording and ended in the next."""

from collections.abc import Iterator
from functools import partial
from operator import add

from rerunwatch.core.edges import EDGE_S, Edge, across
from rerunwatch.daemon.airings.combining import seen_within
from rerunwatch.daemon.airings.describing import describe
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.store.edges import Edges
from rerunwatch.daemon.text import short_hash

Dated = tuple[float, Edge]  # when its recording starts or ends, in seconds since 1970


def across_joins(
    edges: Edges, catalogue: Catalogue, feed: str, head: Dated | None, tail: Dated | None
) -> Iterator[AiringRecord]:
    """Keep a recording's edges, and search its joins with the recordings before and after it."""
    # Each is kept first, so that of two scans at once at least one finds the other's.
    if head:
        edges.put(feed, "head", *head)
        for earlier in edges.near(feed, "tail", head[0], FOREIGN_SLIP_S):
            if not tail or earlier[0] < tail[0] - 0.01:  # a very short one is near its other end
                yield from _search(catalogue, feed, earlier, head)
    if tail:
        edges.put(feed, "tail", *tail)
        for later in edges.near(feed, "head", tail[0], FOREIGN_SLIP_S):
            if not head or later[0] > head[0] + 0.01:
                yield from _search(catalogue, feed, tail, later)


def _search(catalogue: Catalogue, feed: str, tail: Dated, head: Dated) -> Iterator[AiringRecord]:
    # Their times were typed, so they may follow on exactly even where the times differ.
    for gap_s in dict.fromkeys([0, round(head[0] - tail[0], 1)]):
        seen = [(EDGE_S + tail[1].times[0], EDGE_S + gap_s + head[1].times[-1])]
        for airing in across(tail[1], head[1], gap_s, catalogue.library):
            record = describe(
                airing,
                feed=feed,
                timeline=short_hash(feed, round(tail[0], 3), gap_s),
                reference=catalogue.record(airing.reference, airing.version),
                clock="given",
                timestamp=partial(add, tail[0] - EDGE_S),
            )
            yield seen_within(record, seen)
