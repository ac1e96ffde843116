"""The record of a change that was made through the page."""

from datetime import datetime

from msgspec import Struct


class ChangeRecord(Struct, frozen=True):
    id: str
    feed: str  # empty unless it concerns one
    at: datetime
    by: str
    action: str
    kind: str  # of its subject: airing, reference, repeat or feed
    subject: str  # its id
    detail: str
