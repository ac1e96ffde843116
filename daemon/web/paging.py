"""Reading a request's filters, and cutting a list into pages that new entries do not shift."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Annotated, Any

import msgspec

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.times.moments import parse_time, utc

MAX_LIMIT = 500
_LAST_S = 2.5e11  # near the end of the year 9999


class Query(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    feed: str | None = None
    reference: str | None = None
    id: str = ""
    search: str = ""
    since: str | None = None
    until: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_LIMIT)] = 50
    cursor: str = ""

    @property
    def start(self) -> datetime | None:
        return parse_time(self.since) if self.since else None

    @property
    def end(self) -> datetime | None:
        """`until`, or just after the cursor."""
        ends = [parse_time(self.until)] if self.until else []
        ends += [utc(max(self._place()[0], 0) + 0.002)] if self.cursor else []
        return min(ends, default=None)

    def newest_first(self, rows: Iterable[tuple[float, Any]]) -> dict[str, Any]:
        """A page of records that come in falling order of their moments and then their ids."""
        place = self._place() if self.cursor else (_LAST_S, "")
        return self._page((f"{at!r}_{row.id}", row) for at, row in rows if (at, row.id) < place)

    def by_name(self, rows: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """A page of records that come in rising order of their names."""
        return self._page((name, row) for name, row in rows if name > self.cursor)

    def _page(self, rows: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        found = list(islice(rows, self.limit + 1))
        following = found[self.limit - 1][0] if len(found) > self.limit else None
        return {"items": [row for _, row in found[: self.limit]], "next": following}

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
