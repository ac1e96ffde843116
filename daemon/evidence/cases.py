"""What a piece of evidence is about: an airing, a booking, or a booking with its airing."""

import re
from dataclasses import dataclass
from typing import Self

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import AiringRecord
from rerunwatch.daemon.reports.findings import Finding
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.kinds import BOOKINGS
from rerunwatch.daemon.text import short_hash

_WORD_BYTES = 80  # for the feed and for the spot, as a file's name has room for 255
_UNSAFE = re.compile(r"[\s\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\x9f]+")  # ASCII's signs, and controls


@dataclass(frozen=True)
class EvidenceCase:
    feed: str
    airing: AiringRecord | None
    booking: Finding | None = None

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(finding.feed, finding.airing, finding if finding.booked else None)

    @property
    def name(self) -> str:
        """For its files, on any system. The last part tells apart cases that read alike."""
        if booking := self.booking:
            moment, spot, start_s = booking.booked, booking.spot, 0.0
            identity: object = booking.sheet, booking.line, self.airing and self.airing.id
        else:
            assert self.airing
            moment, spot, start_s = self.airing.start, self.airing.reference, self.airing.start_s
            identity = self.airing.id
        time = f"{moment.astimezone():%Y-%m-%d_%H-%M-%S}" if moment else f"{start_s:.0f}s"
        unique = short_hash(self.feed, spot, identity, length=6)
        return f"{_word(self.feed)}_{time}_{_word(spot)}_{unique}"


def _word(text: str) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text)
    return _UNSAFE.sub("-", printable).encode()[:_WORD_BYTES].decode(errors="ignore").strip("-")


def find_case(store: Store, id: str) -> EvidenceCase:
    """By the id of an airing, or of a booking whose verdict `watch` has published."""
    airings, id = Airings(store), id.strip().lower()
    for airing in airings.get([id]):
        return EvidenceCase(airing.feed, airing)
    for record in BOOKINGS.get(store, [id]):
        shared = set(Finding.__struct_fields__) & set(record.__struct_fields__)
        found = airings.get([record.airing_id] if record.airing_id else [])
        fields = {name: getattr(record, name) for name in shared}
        return EvidenceCase.of(Finding(**fields, airing=next(iter(found), None)))
    raise UserError(f"no airing or booking has the id {id!r}: see `rerunwatch airings --ids`")
