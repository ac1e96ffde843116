"""Moments in time, as they are stored and as people type them."""

import re
from datetime import UTC, date, datetime, time, timedelta

from rerunwatch.daemon.errors import UserError

_UNIT_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(round(timestamp, 3), UTC)


def now() -> datetime:
    return utc(datetime.now(UTC).timestamp())


def parse_time(typed: str) -> datetime:
    """ISO 8601 (local time unless it has a zone), `now`, `today`, `yesterday`, or an age: `2h`."""
    text = " ".join(typed.lower().split())
    try:
        if text == "now":
            return now()
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|min|m|h|d|w)(?: ago)?", text):
            return now() - timedelta(seconds=float(age[1]) * _UNIT_S[age[2]])
        if text in _DAYS_AGO:
            moment = datetime.combine(date.today() - timedelta(days=_DAYS_AGO[text]), time())
        else:
            text = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", text)
            text = re.sub(r" (\d:)", r" 0\1", re.sub(r" ?(utc|gmt|z)$", "+00:00", text))
            moment = datetime.fromisoformat(text)
        earlier, later = (moment.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    except (ValueError, OverflowError):
        raise UserError(
            f"cannot read the time {typed!r}: write it as 2027-01-02 18:00, 2h or yesterday"
        ) from None
    if earlier != later:
        raise UserError(f"the clocks changed at {typed!r}: add its offset from UTC, as in +01:00")
    return earlier
