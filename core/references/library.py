"""The references that feeds are matched against."""

from collections.abc import Iterator
from dataclasses import dataclass

from rerunwatch.core.references.index import Index
from rerunwatch.core.references.signatures import Signatures


@dataclass(frozen=True, eq=False, slots=True)
class Reference:
    name: str
    version: int
    signatures: Signatures


class Library:
    """One version of each reference, and the index of their pieces."""

    def __init__(self) -> None:
        self.index: Index[Reference] = Index()
        self._references: dict[str, Reference] = {}

    def __len__(self) -> int:
        return len(self._references)

    def __iter__(self) -> Iterator[Reference]:
        return iter(self._references.values())

    def __getitem__(self, name: str) -> Reference:
        return self._references[name]

    @property
    def pieces(self) -> int:
        return len(self.index)

    @property
    def seconds(self) -> float:
        return sum(reference.signatures.duration_s for reference in self)

    def add(self, name: str, version: int, signatures: Signatures) -> None:
        """Add a reference, in place of any other version of it."""
        self.remove(name)
        reference = self._references[name] = Reference(name, version, signatures)
        self.index.add(reference, signatures.pieces["features"])

    def remove(self, name: str) -> None:
        if reference := self._references.pop(name, None):
            self.index.remove(reference)
