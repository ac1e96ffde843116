"""What looking back put in the log, when the history turns out to have been misdated."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from rerunwatch.core.history.epochs import LEAP_S
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.airings.merging import Route
from rerunwatch.daemon.airings.reviews import as_found
from rerunwatch.daemon.airings.writing import store_airings
from rerunwatch.daemon.history.loader import HistoryLoader
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.times.moments import utc

_MARGIN_S = 5.0  # an airing may be taken to start a little before the pictures that show it


async def redate_found(
    store: Store, loader: HistoryLoader, do: Callable[[Callable[[], Any]], Awaitable[Any]]
) -> None:
    """Give the entries that came from a reel its new dates. It can be repeated."""

    def misdated() -> tuple[int, dict[Reel, list[Span]]]:
        spans = defaultdict(list)
        for name, span in loader.misdated:
            if reel := loader.history.get(name):
                spans[reel].append(span)
        return len(loader.misdated), spans

    count, spans = await do(misdated)
    found = await asyncio.to_thread(_entries, store, spans)
    await asyncio.to_thread(store_airings, store, await do(partial(_redated, found)), Route())
    for reel, own in spans.items():
        first, last = min(own)[0], max(end for _, end in own)
        if await do(partial(_newest, reel)) < last - LEAP_S:
            await asyncio.to_thread(
                Coverage(store).forget_looking_back_after, reel.feed, utc(first)
            )
    await do(lambda: [loader.misdated.popleft() for _ in range(count)])


def _newest(reel: Reel) -> float:
    return reel.clock(reel.end_s)


def _entries(store: Store, spans: Mapping[Reel, list[Span]]) -> list[tuple[Reel, AiringRecord]]:
    return [
        (reel, found)
        for reel, own in spans.items()
        for first, last in Spans((start - _MARGIN_S, end + _MARGIN_S) for start, end in own)
        for entry in Airings(store).find(
            feed=reel.feed, since=utc(first), until=utc(last), with_rejected=True
        )
        if (found := as_found(entry)).timeline == reel.name
    ]


def _redated(found: Sequence[tuple[Reel, AiringRecord]]) -> list[AiringRecord]:
    return [
        replace(airing, start=start, end=airing.end + (start - airing.start))
        for reel, airing in found
        if airing.start and airing.end
        if abs(((start := utc(reel.clock(airing.start_s))) - airing.start).total_seconds()) > LEAP_S
    ]
