"""A worker's job: store the list of repeats, and say which of them are to be announced."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rerunwatch.core.history.repeats import MAX_SPOT_S, MIN_ITEM_S, Showing
from rerunwatch.core.spans import uncovered
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.repeats import update_repeats
from rerunwatch.daemon.store.connection import Store, open_store
from rerunwatch.daemon.store.kinds import REPEATS
from rerunwatch.daemon.store.repeats import Item, RepeatRecord
from rerunwatch.daemon.worker.link import Link

MIN_SHOWINGS = 3  # twice may be a recap, or one programme on two feeds
SPOT_S = 4.0, MAX_SPOT_S  # from a billboard of 5 s on
_PATIENCE_S = 300.0


class RepeatedTimes:
    """What has aired more than once. It tells which new reruns are worth grouping at once."""

    def __init__(self, showings: Iterable[tuple[Showing, bool]] = ()) -> None:
        """Each with whether it is known: announced, named or ignored."""
        self._feeds: dict[str, np.ndarray] = {}  # a row has a start, an end, and that flag
        self._add(showings)

    def note(self, showing: Showing, source: Showing) -> bool:
        """Returns whether this rerun may show, for the third time, a spot that is not known."""
        if source.length_s < MIN_ITEM_S:
            return False
        rows = self._feeds.get(source.feed, np.empty((0, 3)))
        starts, ends = rows[:, :2].clip(*source[1:]).T
        met = np.column_stack([starts, ends, rows[:, 2]])[ends - starts >= MIN_ITEM_S].tolist()
        fresh = uncovered(source[1:], ((start, end) for start, end, _ in met))
        self._add((Showing(source.feed, *span), False) for span in fresh)
        parts = [*met, *((*span, False) for span in fresh)]
        self._add((showing.part(source, start, end), known) for start, end, known in parts)
        return any(not known and end - start <= MAX_SPOT_S for start, end, known in met)

    def _add(self, showings: Iterable[tuple[Showing, bool]]) -> None:
        new = defaultdict(list)
        for (feed, start_s, end_s), is_known in showings:
            new[feed].append((start_s, end_s, is_known))
        for feed, rows in new.items():
            self._feeds[feed] = np.concatenate([self._feeds.get(feed, np.empty((0, 3))), rows])


class Grouped(NamedTuple):
    news: list[RepeatRecord]
    times: RepeatedTimes
    cpu_s: float


def list_repeats(link: Link, settings: Settings, archived: Sequence[bytes]) -> Grouped:
    """It is given the archive's reruns, since loading LanceDB would cost more than all else."""
    link.allow(_PATIENCE_S)
    with open_store(settings) as store:
        items, repeats = update_repeats(store, archived)
        news = unannounced(store, items)
    unknown = {each.record.id for each in items if not _is_spot(each) and not each.record.ignored}
    times = RepeatedTimes(
        (part, id not in unknown)
        for id, repeat in repeats.items()
        for showing in repeat.showings
        for part in repeat.parts.get(showing, [showing])
    )
    return Grouped(news, times, time.process_time())


def unannounced(store: Store, items: Iterable[Item]) -> list[RepeatRecord]:
    spots = {each.record.id: each.record for each in items if _is_spot(each)}
    announced = {record.id for record in REPEATS.get(store, list(spots))}
    shared = [name for name in RepeatRecord.__struct_fields__ if name != "feed"]
    return [
        RepeatRecord(feed=each.showings[-1].feed, **{name: getattr(each, name) for name in shared})
        for id, each in spots.items()
        if id not in announced and not each.ignored
    ]


def _is_spot(item: Item) -> bool:
    return item.record.count >= MIN_SHOWINGS and SPOT_S[0] <= item.record.duration_s <= SPOT_S[1]
