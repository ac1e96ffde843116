"""The list of references."""

import heapq
from datetime import datetime

from msgspec import Struct

from rerunwatch.daemon.library.listed import Listed
from rerunwatch.daemon.proof import pairs
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.web.paging import Listing, Query
from rerunwatch.daemon.web.searching import searcher


class ListedReference(Struct):
    id: str
    version: int
    title: str
    tags: tuple[str, ...]
    duration_s: float
    shots: int
    added: datetime


def listed(reference: ReferenceRecord) -> ListedReference:
    return ListedReference(
        *(getattr(reference, name) for name in ListedReference.__struct_fields__)
    )


class ReferenceList:
    def __init__(self, store: Store) -> None:
        self._references = References(store)
        self._listed = Listed()

    def references(self, query: Query) -> Listing[ListedReference]:
        """The references whose id, title and tags hold every word of `search`."""
        # Not the matcher's copy, which lags behind a change that was just made.
        self._listed = now = self._listed.updated(self._references)
        library, finds = now.current, searcher(query.search)
        ids = (id for id, r in library.items() if id > query.cursor and finds(id, r.title, *r.tags))
        first = heapq.nsmallest(query.limit + 1, ids)
        return query.by_name((id, listed(library[id])) for id in first)

    def picture(self, query: Query) -> bytes | None:
        """A picture from the middle of a reference."""
        reference = self._references.get(query.id)
        signatures = reference and pairs.fetch_thumbnails(self._references, reference)
        return pairs.reference_webp(signatures, signatures.duration_s / 2) if signatures else None
