"""Reading a request's filters, and cutting a list into pages that new entries do not shift."""

from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.times.moments import CALENDAR_DAYS, Days, parse_period, utc

MAX_LIMIT = 500
_MAX_READ = 10_000  # rows for one page, however few of them pass its filters
_LAST_S = 2.5e11  # near the end of the year 9999

Item = TypeVar("Item")
AiringVerdict = Literal[
    "complete", "partial", "interrupted", "wrong version", "silent", "waiting", "rejected"
]


class Listing(Struct, Generic[Item]):
    """Pass `next` as `cursor` for the following page, until it is null."""

    items: list[Item]
    next: str | None


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    id: str = ""
    feed: str | None = None
    reference: str | None = None
    tag: str | None = None
    verdict: AiringVerdict | None = None
    search: str = ""
    since: Annotated[str, Meta(description="A time, as the commands take it.")] | None = None
    until: str | None = None
    day: Annotated[str, Meta(description="A broadcast day, for `since` and `until`.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_LIMIT)] = 50
    cursor: str = ""
    order: Literal["name", "trouble"] = "name"
    marks: Annotated[int, Meta(ge=1, le=1000, description="Of each kind, for a feed.")] = 1000
    problems: Annotated[bool, Meta(description="Leave out what aired as booked.")] = False
    ignored: bool = False
    name: Annotated[str, Meta(description="The file's name.", max_length=200)] = ""
    replace: Annotated[bool, Meta(description="Make it a new version if its id is taken.")] = False
    length_s: Annotated[float, Meta(description="For how long an image is shown.")] | None = None
    v: Annotated[str, Meta(description="Any text, to make the address a new one.")] = ""

    def period(self, days: Days = CALENDAR_DAYS) -> tuple[datetime | None, datetime | None]:
        """`days` counts for `day` alone."""
        if self.day:
            return parse_period(self.since, self.until, self.day, days)
        return parse_period(self.since, None)[0], parse_period(None, self.until)[1]

    def unread(self, days: Days) -> tuple[datetime | None, datetime | None]:
        """The period, up to just after the cursor."""
        start, end = self.period(days)
        ends = [end, utc(max(self._place()[0], 0) + 0.002) if self.cursor else None]
        return start, min(filter(None, ends), default=None)

    def newest_first(
        self, rows: Iterable[tuple[float, Any]], wanted: Callable[[Any], bool] = lambda _: True
    ) -> Listing[Any]:
        """A page of records that come in falling order of their moments and then their ids."""
        place, passed = self._place() if self.cursor else (_LAST_S, ""), None
        found: list[Any] = []
        unread = ((at, row) for at, row in rows if (at, row.id) < place)
        for count, (at, row) in enumerate(unread):
            if count == _MAX_READ or (wanted(row) and len(found) == self.limit):
                return Listing(found, passed)
            found += [row] * wanted(row)
            passed = f"{at!r}_{row.id}"
        return Listing(found, None)

    def by_name(self, rows: Iterable[tuple[str, Item]]) -> Listing[Item]:
        """A page of records that come in rising order of their names."""
        found = list(islice((row for row in rows if row[0] > self.cursor), self.limit + 1))
        following = found[self.limit - 1][0] if len(found) > self.limit else None
        return Listing([row for _, row in found[: self.limit]], following)

    def _place(self) -> tuple[float, str]:
        moment, _, id = self.cursor.partition("_")
        try:
            if float(moment) < _LAST_S:
                return float(moment), id
        except ValueError:
            pass
        raise UserError("cursor must be an earlier answer's `next`")


def read_query(given: dict[str, str]) -> Query:
    try:
        return msgspec.convert({k: v for k, v in given.items() if v}, Query, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(str(error).replace("$.", "")) from None
