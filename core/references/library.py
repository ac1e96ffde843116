"""The references that feeds are matched against."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf

from rerunwatch.core.index.pieces import Index
from rerunwatch.core.references.key_frames import KeyFrameIndex
from rerunwatch.core.references.signatures import Signatures

MAX_SKIMMED_S = 10 * 3600  # skimming needs every track opened


@dataclass(eq=False, slots=True)
class Reference:
    name: str
    version: int
    signatures: Signatures
    replaced: bool = False  # the library holds a later version


class Library:
    """The versions of each reference, and the index of their pieces."""

    def __init__(self) -> None:
        self.index: Index[Reference] = Index()
        self._references: dict[str, dict[int, Reference]] = {}
        self._key_frame_index = KeyFrameIndex()
        self._unindexed: set[Signatures] = set()

    def __len__(self) -> int:
        return len(self._references)

    def __iter__(self) -> Iterator[Reference]:
        """Every version."""
        return (each for versions in self._references.values() for each in versions.values())

    def __contains__(self, name: str) -> bool:
        return name in self._references

    def __getitem__(self, name: str) -> Reference:
        """The current version."""
        versions = self._references[name]
        return versions[max(versions)]

    @property
    def pieces(self) -> int:
        return len(self.index)

    @cached_property
    def shortest_s(self) -> float:
        """The least that any reference shows between its black ends."""
        return min((each.signatures.lit[1] - each.signatures.lit[0] for each in self), default=inf)

    @property
    def can_be_skimmed(self) -> bool:
        return self.seconds <= MAX_SKIMMED_S

    def key_frame_index(self) -> KeyFrameIndex | None:
        """The index of single pictures, made once a feed is skimmed. None while it lacks any."""
        for signatures in list(self._unindexed):
            if not self._key_frame_index.add(signatures):
                return None
            self._unindexed.remove(signatures)
        return self._key_frame_index

    @cached_property
    def seconds(self) -> float:
        return sum(reference.signatures.duration_s for reference in self)

    def add(self, name: str, version: int, signatures: Signatures) -> None:
        """Add a version beside the others. The highest is the current one."""
        self.remove(name, version)
        reference = Reference(name, version, signatures)
        self._references.setdefault(name, {})[version] = reference
        self.index.add(reference, signatures.pieces["features"])
        self._unindexed.add(signatures)
        self._mark_replaced(name)

    def remove(self, name: str, version: int | None = None) -> None:
        """Remove one version, or all."""
        for total in ("seconds", "shortest_s"):
            vars(self).pop(total, None)
        versions = self._references.get(name, {})
        for number in [each for each in versions if version in (None, each)]:
            reference = versions.pop(number)
            self.index.remove(reference)
            self._key_frame_index.remove(reference.signatures)
            self._unindexed.discard(reference.signatures)
        if versions:
            self._mark_replaced(name)
        else:
            self._references.pop(name, None)

    def _mark_replaced(self, name: str) -> None:
        current = self[name]
        for each in self._references[name].values():
            each.replaced = each is not current
