"""What passes between Redis and the archive. This module alone loads without the extra."""

from collections.abc import Mapping
from typing import NamedTuple

from rerunwatch.daemon.errors import UserError

SEQUENCE_BITS = 20  # an entry's number is the millisecond at which it was stored, and then these


class ArchiveError(UserError):
    """It is away, full, damaged or of a later release. Nothing else stops because of it."""


class LeavingSegment(NamedTuple):
    number: int
    key: str
    outline: bytes  # deflated
    parts: Mapping[str, bytes]  # the others


class LeavingRerun(NamedTuple):
    number: int
    record: bytes
    webp: bytes | None


def stored_at(number: int) -> float:
    """In seconds since 1970."""
    return (number >> SEQUENCE_BITS) / 1000
