"""The repeats, as a daemon last stored them."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.items import (
    ItemFilter,
    item_picture,
    item_pictures,
    select,
    stored_items,
)
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.repeats import ItemList
from rerunwatch.daemon.web.paging import Listing, Query


class ListedRepeat(Struct):
    id: str
    duration_s: float
    parts: int
    count: int
    in_breaks: int
    first: datetime | None
    last: datetime | None
    feeds: tuple[str, ...]
    ignored: bool
    picture: str


class RepeatList:
    def __init__(self, store: Store, settings: Callable[[], Settings]) -> None:
        self._store, self._settings = store, settings

    def repeats(self, query: Query) -> Listing[ListedRepeat]:
        """What repeats and has no name, the most often aired first."""
        ItemList(self._store).note_read()
        items = select(stored_items(self._store), ItemFilter(query.feed, ignored=query.ignored))
        page = query.by_name((f"{rank:08}", item.record) for rank, item in enumerate(items))
        rows: Any = (asdict(record) | {"picture": record.id} for record in page.items)
        fields = ListedRepeat.__struct_fields__
        return Listing([ListedRepeat(*(row[name] for name in fields)) for row in rows], page.next)

    def picture(self, query: Query) -> bytes | None:
        """One picture of a repeat."""
        item = ItemList(self._store).get(query.id)
        return item_picture(self._store, self._settings(), item) if item else None

    def pictures(self, query: Query) -> list[bytes]:
        """A repeat's pictures as WebP, in the order shown."""
        item = ItemList(self._store).get(query.id)
        return item_pictures(self._store, self._settings(), item) if item else []
