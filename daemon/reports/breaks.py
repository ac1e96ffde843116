"""The logged breaks."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from rerunwatch.daemon.airings.breaks import named_after
from rerunwatch.daemon.records import BreakRecord
from rerunwatch.daemon.reports.selection import feed_named
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.kinds import BREAKS

_PAGE = 200


def find_breaks(
    store: Store, feed: str | None, since: datetime | None, until: datetime | None
) -> Iterator[BreakRecord]:
    """Oldest first, with each spot as its airing stands now. An undated one lies in no period."""
    rows = (row for _, row in BREAKS.filed(store, since, until, feed=feed_named(store, feed)))
    wanted = (row for row in rows if row.start or not (since or until))
    while page := list(islice(wanted, _PAGE)):
        ids = [spot.airing_id for record in page for spot in record.spots if spot.airing_id]
        airings = {airing.id: [airing] for airing in Airings(store).get(ids)}
        for record in page:
            spots = (named_after(s, airings.get(s.airing_id or "", ())) for s in record.spots)
            yield replace(record, spots=tuple(spots))
