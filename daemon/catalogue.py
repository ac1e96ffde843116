"""The search structure, built from the stored references and following their changes."""

from collections.abc import Iterator

from rerunwatch.core.errors import FormatError
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import Reference
from rerunwatch.daemon.store.references import Parts, References

# A reference and its new parts; no parts where only its description changed; or a removed id.
Change = tuple[Reference, Parts | None] | str


class Catalogue:
    def __init__(self, references: References) -> None:
        self.library = Library()
        self.described: dict[str, Reference] = {}  # keeps the removed: they may still be on air
        self._references = references
        self._versions: dict[str, Reference] = {}
        self._revision: tuple[bytes | None, ...] = ()

    @property
    def store_identity(self) -> bytes | None:
        """Of the store that the library last caught up with."""
        return self._revision[0] if self._revision else None

    def changes(self) -> Iterator[Change]:
        """What differs in Redis. This reads Redis and leaves the library alone."""
        while (revision := self._references.revision()) != self._revision:
            stored, held = self._references.all(), dict(self._versions)
            yield from held.keys() - stored.keys()
            fresh = []
            for id, reference in stored.items():
                old = held.get(id)
                if not old or (old.version, old.content) != (reference.version, reference.content):
                    fresh.append(reference)
                elif old != reference:
                    yield reference, None
            for reference, parts in self._references.signatures(fresh):
                if parts or self._references.get(reference.id) == reference:
                    yield reference, parts
            self._revision = revision

    def apply(self, change: Change) -> None:
        """This changes the library and leaves Redis alone."""
        if isinstance(change, str):
            del self._versions[change]
            self.library.remove(change)
            return
        reference, parts = change
        self._versions[reference.id] = reference
        if parts is not None:
            try:
                self.library.add(reference.id, reference.version, Signatures(dict(parts)))
            except FormatError as error:
                raise UserError(
                    f"the reference {reference.id!r} cannot be read ({error}): "
                    "remove it and add it again"
                ) from None
        self.described[reference.id] = reference


def load_catalogue(references: References) -> Catalogue:
    catalogue = Catalogue(references)
    for change in catalogue.changes():
        catalogue.apply(change)
    return catalogue
