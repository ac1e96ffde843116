"""What a person does with the items that repeat: filter them, look at them, and ignore them."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history.repeats import find_items, in_order
from rerunwatch.daemon.proof.kept import KeptProof
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.kinds import IGNORED, write_record
from rerunwatch.daemon.store.repeats import IgnoredItem, Item, ItemList, ItemRecord
from rerunwatch.daemon.text import clean_text
from rerunwatch.daemon.times.moments import now

MAX_PICTURES = 8
_TRIED_SHOWINGS = 8
_EDGE_S = 0.3  # a picture this near to an end may be a neighbour's
_LENGTH_PLAY_S = 0.5  # a spot of 30 s may be measured as 29.8


class ItemFilter(NamedTuple):
    """The feed and the times ask for one showing that fits them all."""

    feed: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    min_s: float | None = None
    max_s: float | None = None
    in_breaks: bool | None = None  # whether most of its showings were
    ignored: bool = False

    def allows(self, item: ItemRecord) -> bool:
        feed, since, until = self.feed and clean_text(self.feed), self.since, self.until
        aired = not (feed or since or until) or any(
            (not feed or each.feed == feed)
            and (not since or (each.start and each.start >= since))
            and (not until or (each.start and each.start < until))
            for each in item.showings
        )
        return (
            aired
            and item.ignored == self.ignored
            and (self.min_s is None or item.duration_s >= self.min_s - _LENGTH_PLAY_S)
            and (self.max_s is None or item.duration_s <= self.max_s + _LENGTH_PLAY_S)
            and self.in_breaks in (None, 2 * item.in_breaks > item.count)
        )


def select(items: Iterable[Item], wanted: ItemFilter) -> list[Item]:
    return [item for item in items if wanted.allows(item.record)]


def stored_items(store: Store) -> list[Item]:
    """As `find_items` gave them when a daemon last ran it, which is much quicker."""
    return in_order(store, ItemList(store).all())


def item_called(store: Store, id: str) -> Item:
    wanted = id.strip().lower()
    found = ItemList(store).get(wanted)
    if found := found or next((i for i in find_items(store) if i.record.id == wanted), None):
        return found
    raise UserError(f"no item is called {id!r}: see `rerunwatch repeats`")


def item_pictures(store: Store, settings: Settings, item: Item) -> list[bytes]:
    """WebP, in the order shown. Without the pictures of its shots, there may be a rerun's one."""
    folder, parts = KeptProof(settings).snapshots, item.parts
    showings = (
        [
            shot
            for feed, start_s, end_s in parts.get(showing, [showing])
            for shot in folder.between(feed, start_s + _EDGE_S, end_s - _EDGE_S)
        ]
        for showing in item.whole[:_TRIED_SHOWINGS]
    )
    shots = max(showings, key=len, default=[])
    if count := min(len(shots), MAX_PICTURES):
        return [shots[number * len(shots) // count].webp for number in range(count)]
    thumbnail = HistoryStore(store).thumbnail(item.place) if item.place else None
    return [thumbnail] if thumbnail else []


def item_picture(store: Store, settings: Settings, item: Item) -> bytes | None:
    """The one with the most detail."""
    return max(item_pictures(store, settings, item), key=len, default=None)


def ignore(store: Store, id: str, by: str) -> ItemRecord:
    from rerunwatch.daemon.history.recognising import signatures_to_keep  # slow to load

    item, history = item_called(store, id), HistoryStore(store)
    record = item.record
    if not IGNORED.get(store, [record.id]):
        note = IgnoredItem(
            id=record.id,
            feed=record.feeds[0],
            duration_s=record.duration_s,
            by=clean_text(by),
            at=now(),
            showing=max(item.whole, key=lambda each: each.start_s),
            parts=signatures_to_keep(history, item),
        )
        with store.redis.pipeline() as transaction:
            write_record(transaction, note)
            transaction.execute()
    return replace(record, ignored=True)


def unignore(store: Store, id: str) -> None:
    if not (found := IGNORED.get(store, [id.strip().lower()])):
        raise UserError(f"no ignored item is called {id!r}: see `rerunwatch repeats --ignored`")
    with store.redis.pipeline() as transaction:
        IGNORED.erase(transaction, found[0])
        transaction.execute()
