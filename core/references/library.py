"""The references that feeds are matched against."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.index.pieces import Index
from rerunwatch.core.pictures.descriptors import TERMS
from rerunwatch.core.pictures.planes import Indices, Mask
from rerunwatch.core.references import families
from rerunwatch.core.references.key_frames import KeyFrameHit, KeyFrameIndex
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.references.sound_index import SoundIndex


@dataclass(eq=False, slots=True)
class Reference:
    name: str
    version: int
    signatures: Signatures
    replaced: bool = False  # the library holds a later version
    family: "Family" = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.found_family()

    def found_family(self) -> None:
        self.family = Family({self: np.ones(len(self.signatures.pieces), bool)})

    @property
    def seniority(self) -> float:
        """Of those that tie, a current version comes first, and then the one that was so last."""
        return -self.version if self.replaced else -inf


@dataclass(eq=False, slots=True)
class Family:
    """The versions of one spot. What they share with the first of them is indexed only once."""

    members: dict[Reference, Mask]  # each with its pieces that are indexed
    tracks: tuple[Indices, NDArray[np.float16]] | None = None

    @property
    def first(self) -> Reference:
        return next(iter(self.members))

    def sharing(self, member: Reference, row: int) -> Iterator[tuple[Reference, int]]:
        """The members and rows that one indexed piece stands for, itself included."""
        start_s, length_s, _ = member.signatures.pieces[row].item()
        for each, own in self.members.items():
            (its,) = each.signatures.piece_at(np.array([start_s + length_s / 2])).tolist()
            if each is member:
                yield member, row
            elif member is self.first and not own[its]:
                yield each, its

    def side_by_side(self) -> tuple[Indices, NDArray[np.float16]]:
        """The numbers of the pictures in which members differ, and each member's descriptors."""
        if self.tracks:
            return self.tracks
        first, *others = self.members
        times = np.arange(first.signatures.count - 1) * first.signatures.step_s
        own = [self.members[each][each.signatures.piece_at(times)] for each in others]
        numbers = np.flatnonzero(np.any(own, axis=0))
        tracks = np.zeros((len(self.members), len(numbers), TERMS), np.float16)
        if len(numbers):
            start, end = int(numbers[0]), int(numbers[-1]) + 1
            for track, member in zip(tracks, self.members, strict=True):
                track[:] = member.signatures.descriptors(start, end)[numbers - start]
        if not len(numbers) or tracks.any(axis=(1, 2)).all():  # none was out of reach
            self.tracks = numbers, tracks
        return numbers, tracks


class Library:
    """The versions of each reference, and the index of their pieces."""

    def __init__(self) -> None:
        self.index: Index[Reference] = Index()
        self.sound_index: SoundIndex[Reference] = SoundIndex()
        self._references: dict[str, dict[int, Reference]] = {}
        self._key_frame_index = KeyFrameIndex()
        self._families: dict[int, Family] = {}  # by their members' keys
        self._owners: dict[Signatures, Reference] = {}  # of what the key-frame index holds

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
        shown = (each.signatures.lit for each in self if each.signatures.has_pictures)
        return min((end_s - start_s for start_s, end_s in shown), default=inf)

    def key_frame_index(self) -> KeyFrameIndex | None:
        """The index of single pictures, or None while it lacks any. Each call builds it further."""
        return self._key_frame_index if self._key_frame_index.build(self.seconds) else None

    def owner(self, hit: KeyFrameHit) -> Reference:
        return self._owners[hit.signatures]

    @cached_property
    def seconds(self) -> float:
        return sum(reference.signatures.duration_s for reference in self)

    def add(self, name: str, version: int, signatures: Signatures) -> None:
        """Add a version beside the others. The highest is the current one."""
        self.remove(name, version)
        reference = Reference(name, version, signatures)
        self._references.setdefault(name, {})[version] = reference
        self._enter(reference)
        self.sound_index.add(reference, signatures)
        self._mark_replaced(name)

    def remove(self, name: str, version: int) -> None:
        for total in ("seconds", "shortest_s"):
            vars(self).pop(total, None)
        versions = self._references.get(name, {})
        if reference := versions.pop(version, None):
            self.sound_index.remove(reference)
            self._leave(reference)
        if versions:
            self._mark_replaced(name)
        else:
            self._references.pop(name, None)

    def _enter(self, reference: Reference) -> None:
        """Index a reference, as one more of a family if it has one."""
        signatures, keys = reference.signatures, families.keys(reference.signatures)
        for family in dict.fromkeys(self._families[key] for key in keys if key in self._families):
            if (own := families.own_pieces(signatures, family.first.signatures)) is not None:
                reference.family, family.members[reference], family.tracks = family, own, None
                break
        if reference is reference.family.first:
            self._families.update(dict.fromkeys(keys, reference.family))
        if (own := reference.family.members[reference]).any():
            self.index.add(reference, signatures.pieces["features"], own.nonzero()[0])
            self._key_frame_index.add(signatures, own)
            self._owners[signatures] = reference

    def _leave(self, reference: Reference) -> None:
        family = reference.family
        leaving = [reference]
        if reference is family.first:  # the others have relied on its pieces
            leaving = list(family.members)
            for key in families.keys(reference.signatures):
                if self._families.get(key) is family:
                    del self._families[key]
        for each in leaving:
            self.index.remove(each)
            self._key_frame_index.remove(each.signatures)
            self._owners.pop(each.signatures, None)
            del family.members[each]
            each.found_family()
        family.tracks = None
        for each in leaving[:0:-1]:  # from the last, as those that came first are apt to go first
            self._enter(each)

    def _mark_replaced(self, name: str) -> None:
        current = self[name]
        for each in self._references[name].values():
            each.replaced = each is not current
