"""The search structure, built from the stored references and following their changes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.descriptors import TERMS
from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Floats
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import ReferenceRecord
from rerunwatch.daemon.store.cache import Cache, StoredParts
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.store.parts import Parts
from rerunwatch.daemon.store.references import References, Revision, signatures_key

_PARTS = ("outline", "track", "motion", "thumbnails", "card", "lettering", "sound")
_BYTES_A_SECOND = 2500  # of a spot, rounded up; a programme takes less
_COMMAND_CACHE_BYTES, _COMMAND_WHOLE_BYTES = 256e6, 16e6
_AT_ONCE = 500

# A version and its new parts; no parts where only its description changed; or a removed one's key.
Change = tuple[ReferenceRecord, Parts | None] | str


class _FetchedSignatures(Signatures):
    """A part that cannot be had is blank, and matches nothing. The others are still looked for."""

    def __init__(self, parts: StoredParts, on_missing: Callable[[], None]) -> None:
        super().__init__(parts)
        self._stored, self._on_missing = parts, on_missing

    def descriptors(self, first: int, last: int) -> Floats:
        if self._has("track"):
            return super().descriptors(first, last)
        return np.zeros((last - first, TERMS), np.float32)

    def motion_roots(self, shot: int) -> Floats:
        # In matching it only breaks ties: it is not worth a fetch for each distant candidate.
        if self._stored.loaded and "motion" in self.parts:
            return super().motion_roots(shot)
        return np.zeros((motion.CELLS, motion.BINS), np.float32)

    def card(self) -> Floats:
        return super().card() if self._has("card") else np.zeros((HEIGHT, WIDTH), np.float32)

    def extra(self, name: str) -> bytes | None:
        return super().extra(name) if name in self.extras and self._has(name) else None

    def _has(self, name: str) -> bool:
        if not (found := name in self.parts) and not self._stored.gone:
            self._on_missing()
        return found


class Catalogue:
    """A library of up to `whole_bytes` is read whole. Of a larger one only the outlines are."""

    def __init__(
        self, references: References, cache: Cache, whole_bytes: float, exact: bool = False
    ) -> None:
        self._exact = exact
        self.library, self.cache = Library(), cache
        # It keeps the removed, since they may still be on air.
        self.described: dict[str, ReferenceRecord] = {}
        self.misses = 0  # how often matching had to do without a part
        self.references, self._whole_bytes = references, whole_bytes
        self._records: dict[tuple[str, int], ReferenceRecord] = {}  # these keep the removed too
        # These three are by the keys of their signatures.
        self._held: dict[str, ReferenceRecord] = {}
        self._parts: dict[str, StoredParts] = {}
        self._audible: set[str] = set()
        self._sought = Counter[str](), Counter[str]()  # on television, and on radio
        self._revision: Revision = ()

    def __contains__(self, id: str) -> bool:
        return id in self.library

    def record(self, id: str, version: int) -> ReferenceRecord:
        """Of any version that has been loaded. `described` has the current ones."""
        return self._records[id, version]

    def sought(self, *, radio: bool = False) -> list[str]:
        """The references and versions that are looked for, as a stored library lists them.

        On radio, those that have no sound stored cannot be.
        """
        return list(self._sought[radio])

    @property
    def store_identity(self) -> bytes | None:
        """Of the store that the library last caught up with."""
        return self._revision[0] if self._revision else None

    def changes(self) -> Iterator[list[Change]]:
        """What differs in Redis, a little at a time. This leaves the library alone."""
        while update := self.references.since(self._revision, absent=False):
            wanted = (each for each in update.versions if not (self._exact and each.replaced))
            stored = {signatures_key(each): each for each in wanted}
            every = dict(self._held)  # at once, since another thread changes it
            held = {key: each for key, each in every.items() if update.covers(each.id)}
            plain: list[Change] = list(held.keys() - stored.keys())
            fresh = []
            for key, reference in stored.items():
                old = held.get(key)
                completed = old and old.is_format_1 != reference.is_format_1
                if not old or old.content != reference.content or completed:
                    fresh.append(reference)
                elif old != reference:
                    plain.append((reference, None))
            size = _BYTES_A_SECOND * (_seconds(every) - _seconds(held) + _seconds(stored))
            yield from self.read(fresh, whole=size <= self._whole_bytes)
            yield plain  # last, so that no version goes before the next one has come
            self._revision = update.revision

    def read(self, versions: Sequence[ReferenceRecord], whole: bool) -> Iterator[list[Change]]:
        """These versions with their parts or outlines, but for any that has gone meanwhile."""
        references = self.references
        read = references.signatures if whole else references.outlines
        for first in range(0, len(versions), _AT_ONCE):
            yield [
                (reference, parts)
                for reference, parts in read(versions[first : first + _AT_ONCE])
                if parts or references.version(reference.id, reference.version) == reference
            ]

    def apply(self, changes: list[Change]) -> list[str]:
        """This changes the library and leaves Redis alone. Returns what is wrong."""
        problems = []
        for change in changes:
            if isinstance(change, str):
                self._remove(self._held.pop(change))
                continue
            reference, parts = change
            self._held[signatures_key(reference)] = reference
            self._records[reference.id, reference.version] = reference
            if not reference.replaced or reference.id not in self.described:
                self.described[reference.id] = reference
            try:
                if parts is not None:
                    self._add(reference, parts)
            except FormatError as error:
                problems.append(
                    f"the reference {reference.id!r} cannot be read ({error}): "
                    "remove it and add it again"
                )
        return problems

    def _add(self, reference: ReferenceRecord, parts: Parts) -> None:
        self._remove(reference)
        stored = StoredParts(self.cache, signatures_key(reference), _PARTS)
        stored.loaded["outline"] = parts.get("outline", b"")
        signatures = Signatures(stored) if self._exact else _FetchedSignatures(stored, self._miss)
        del stored.loaded["outline"]  # it has been opened
        for name in parts.keys() - {"outline"}:
            self.cache.keep(stored, name, parts[name])
        self._parts[stored.key] = stored
        if "sound" in signatures.extras:
            self._audible.add(stored.key)
        self._count(reference, 1)
        self.library.add(reference.id, reference.version, signatures)

    def _remove(self, reference: ReferenceRecord) -> None:
        if (parts := self._parts.pop(signatures_key(reference), None)) is not None:
            self.cache.forget(parts)
            self._count(reference, -1)
            self._audible.discard(parts.key)
            self.library.remove(reference.id, reference.version)

    def _count(self, reference: ReferenceRecord, change: int) -> None:
        for names in self._sought[: 1 + (signatures_key(reference) in self._audible)]:
            for name in {reference.id, version_id(reference.id, reference.version)}:
                names[name] += change
                if not names[name]:
                    del names[name]

    def _miss(self) -> None:
        self.misses += 1


def _seconds(references: dict[str, ReferenceRecord]) -> float:
    return sum(each.duration_s for each in references.values())


def load_catalogue(references: References, *, exact: bool = False) -> Catalogue:
    """For a command, which would rather stop than overlook a reference.

    `exact` is for ranking, which needs every reference's motion, and no replaced versions.
    """

    def fetch(key: str, name: str) -> bytes:
        if part := references.part(key, name):
            return part
        raise UserError("a reference was replaced or removed meanwhile: try again")

    cache = Cache(fetch, _COMMAND_CACHE_BYTES)
    catalogue = Catalogue(references, cache, _COMMAND_WHOLE_BYTES, exact)
    for changes in catalogue.changes():
        for problem in catalogue.apply(changes):
            raise UserError(problem)
    return catalogue
