"""A worker's job: store the list of repeats, and say which of them are to be announced."""

from collections.abc import Iterable

from rerunwatch.core.history.repeats import MAX_SPOT_S
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.repeats import update_items
from rerunwatch.daemon.store.connection import Store, open_store
from rerunwatch.daemon.store.kinds import REPEATS
from rerunwatch.daemon.store.repeats import Item, RepeatRecord
from rerunwatch.daemon.worker.link import Link

MIN_SHOWINGS = 3  # twice may be a recap, or one programme on two feeds
SPOT_S = 4.0, MAX_SPOT_S  # from a billboard of 5 s on
_PATIENCE_S = 300.0


def list_repeats(link: Link, settings: Settings) -> list[RepeatRecord]:
    link.allow(_PATIENCE_S)
    with open_store(settings) as store:
        return unannounced(store, update_items(store))


def unannounced(store: Store, items: Iterable[Item]) -> list[RepeatRecord]:
    spots = {
        each.id: each
        for each in (item.record for item in items)
        if each.count >= MIN_SHOWINGS and SPOT_S[0] <= each.duration_s <= SPOT_S[1]
        if not each.ignored
    }
    announced = {record.id for record in REPEATS.get(store, list(spots))}
    shared = [name for name in RepeatRecord.__struct_fields__ if name != "feed"]
    return [
        RepeatRecord(feed=each.showings[-1].feed, **{name: getattr(each, name) for name in shared})
        for id, each in spots.items()
        if id not in announced
    ]
