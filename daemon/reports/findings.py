"""What became of each booking, and what the bookings add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Literal, get_args

from msgspec import Struct

from rerunwatch.daemon.records import AiringRecord, BookingVerdict
from rerunwatch.daemon.schedules.bookings import UnreadableRow

Verdict = BookingVerdict | Literal["not booked", "unreadable"]
_ALWAYS_COUNTED = ("aired", "partial", "wrong version", "wrong time", "missed", "not watched")
# How the value of a verdict's bookings is named. The others aired with a fault.
_VALUE_NAMES = {"aired": "aired as booked", "missed": "did not run", "not watched": "not watched"}
_FAULTY = "ran with a fault"
TIME_IN_DOUBT = "its time is in doubt, because it lies in a blind spell"


class Finding(Struct, frozen=True, kw_only=True, gc=False):
    verdict: Verdict
    line: int | None = None
    booking: str = ""
    feed: str
    spot: str = ""
    booked: datetime | None = None
    booked_until: datetime | None = None
    late_s: float | None = None  # from the booked time, or the nearer end of the window
    watched: float | None = None  # the share of the time in which it could have aired
    note: str = ""
    airing: AiringRecord | None = None
    sheet: str = ""
    booked_length_s: float | None = None
    value: float | None = None  # the rate of this one spot
    currency: str = ""
    columns: dict[str, str] = {}

    @property
    def is_problem(self) -> bool:
        """Doubt about what aired, or when, is one too."""
        in_doubt = TIME_IN_DOUBT in self.note or bool(self.airing and self.airing.alternatives)
        return self.verdict != "aired" or in_doubt


def unreadable(row: UnreadableRow) -> Finding:
    return Finding(
        verdict="unreadable",
        line=row.line,
        sheet=row.sheet,
        feed=row.feed,
        spot=row.spot,
        note=row.cause,
        columns=row.columns,
    )


def summary(findings: Sequence[Finding]) -> list[str]:
    """A sentence that counts the verdicts, and one that totals their value if there are rates."""
    counts: Counter[str] = Counter(finding.verdict for finding in findings)
    rare = [each for each in get_args(BookingVerdict) if counts[each]]
    shown = dict.fromkeys([*_ALWAYS_COUNTED, *rare, "not booked"])
    booked = [finding for finding in findings if finding.booked]
    lines = [f"{len(booked)} booked: {', '.join(f'{counts[each]} {each}' for each in shown)}."]
    if any(finding.value is not None for finding in booked):
        lines.append(_value_line(booked))
    if counts["unreadable"]:
        lines.append(f"Rows that cannot be read, and were not checked: {counts['unreadable']}.")
    return lines


def _value_line(booked: Sequence[Finding]) -> str:
    groups: dict[str, list[Finding]] = {"did not run": [], _FAULTY: [], "not watched": []}
    for finding in booked:
        groups.setdefault(_VALUE_NAMES.get(finding.verdict, _FAULTY), []).append(finding)
    currency = next(finding.currency for finding in booked if finding.value is not None)
    parts = [f"{_total(own, currency)} {name}" for name, own in groups.items()]
    line = f"Value: {', '.join(parts)}; {_total(booked, currency)} in all."
    if unpriced := sum(finding.value is None for finding in booked):
        line += f" Bookings with no rate, which these leave out: {unpriced}."
    return line


def _total(findings: Iterable[Finding], usual_currency: str) -> str:
    """Currencies are never added to one another."""
    sums: defaultdict[str, Decimal] = defaultdict(Decimal)
    for (value, currency), count in Counter((f.value, f.currency) for f in findings).items():
        if value:
            sums[currency] += Decimal(repr(value)) * count
    return " + ".join(
        f"{currency}{' ' * currency[-1:].isalpha()}{amount:,.2f}"
        for currency, amount in (sums or {usual_currency: Decimal()}).items()
    )
