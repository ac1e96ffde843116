"""Reading a sorted set that is scored by time."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

PAGE = 1000


def score_range(since: datetime | None, until: datetime | None) -> tuple[str, str]:
    """From `since` up to, but without, `until`."""
    low = repr(since.timestamp()) if since else "-inf"
    return low, f"({until.timestamp()!r}" if until else "+inf"


def pages(
    redis: Any, index: str, first: str, last: str, reverse: bool
) -> Iterator[Sequence[tuple[bytes, float]]]:
    """Paged by score, not by rank, so that airings stored meanwhile shift nothing."""
    skip = 0
    while page := redis.zrange(
        index, first, last, desc=reverse, byscore=True, offset=skip, num=PAGE, withscores=True
    ):
        yield page
        edge = page[-1][1]
        ties = sum(score == edge for _, score in page)
        skip = skip + ties if first == repr(edge) else ties
        first = repr(edge)
