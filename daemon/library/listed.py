"""A copy of the library's records, which reads only what has changed."""

from collections.abc import Mapping
from typing import NamedTuple

from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.references import References, Revision


class Listed(NamedTuple):
    """The latest version of every reference, at some revision."""

    revision: Revision = (None, b"")
    current: Mapping[str, ReferenceRecord] = {}
    absent: Mapping[str, ReferenceRecord] = {}

    def updated(self, references: References) -> "Listed":
        if (update := references.since(self.revision)) is None:
            return self
        current, absent = (
            {id: each for id, each in known.items() if not update.covers(id)}
            for known in (self.current, self.absent)
        )
        for id, latest in {each.id: each for each in update.versions}.items():
            (absent if latest.absent else current)[id] = latest
        return Listed(update.revision, current, absent)
