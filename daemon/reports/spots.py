"""Which references a schedule means, and which are versions of one another."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from rerunwatch.daemon.records import AiringRecord, ReferenceRecord
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.text import code_key, tag_parts

if TYPE_CHECKING:
    from rerunwatch.core.pictures.planes import Floats

_FAMILY_TAGS = ("advertiser", "brand", "campaign")
_LONGEST_SPOT_S = 600
_SAME_PICTURE = 0.95  # a cosine between descriptors
_SHARED = 0.5  # of the pictures of either
_COMPARED_STEP_S = 0.1
_LENGTH_S = 1.5  # a spot may be this far from its booked length, as its black is trimmed
_LENGTH_SHARE = 0.05  # or this far, as a half-hour slot holds 28:30
_LATE_COPY_S = 4 * 86_400  # new copy may air for a long weekend before anyone adds it


def has_length(length_s: float, booked_s: Iterable[float]) -> bool:
    return any(abs(length_s - each) <= max(_LENGTH_S, _LENGTH_SHARE * each) for each in booked_s)


class Spots:
    def __init__(self, references: References, airings: Iterable[AiringRecord]) -> None:
        self._references = references
        self.library = references.all()
        self._records = references.absent() | self.library
        self._versions: dict[str, list[ReferenceRecord]] = {}
        for each in references.every_version():
            self._versions.setdefault(each.id, []).append(each)
        self.pictures = cache(self._pictures)
        self.are_versions = cache(self._are_versions)
        # A reference that was removed is known by its airings.
        self._described: dict[str, AiringRecord | ReferenceRecord] = {
            a.reference: a for a in airings
        }
        self._described |= self._records
        self._names: list[dict[str, set[str]]] = [{}, {}, {}]
        ids, tags, titles = self._names
        for id, described in self._described.items():
            ids.setdefault(code_key(id), set()).add(id)
            titles.setdefault(code_key(described.title), set()).add(id)
            for tag in described.tags:
                for name in (tag, tag_parts(tag)[1]):
                    tags.setdefault(code_key(name), set()).add(id)

    def named(self, spot: str) -> frozenset[str]:
        """By id, or else by tag, or else by title. Any of them fulfils the booking."""
        if spot in self._described:
            return frozenset([spot])
        return frozenset(next(filter(None, (n.get(code_key(spot)) for n in self._names)), ()))

    def meant(
        self, spot: str, lengths_s: Iterable[float], known: set[str]
    ) -> tuple[frozenset[str], frozenset[str]]:
        """Of those named, the ones with the booked length if any has it; and the others."""
        named = self.named(spot) & known
        fitting = frozenset(id for id in named if has_length(self.length_s(id), lengths_s)) or named
        return fitting, named - fitting

    def version_due(self, id: str, moment: float) -> str:
        """The `version_id` of the newest copy that may have been on air then."""
        kept = self._versions.get(id, [])
        due = [each for each in kept if each.added.timestamp() < moment + _LATE_COPY_S] or kept
        return version_id(id, due[-1].version) if due else id

    def length_s(self, id: str) -> float:
        described = self._described[id]
        if isinstance(described, ReferenceRecord):
            return described.duration_s
        return described.reference_duration_s or described.reference_end_s or 0

    def _are_versions(self, one: str, other: str) -> bool:
        if self._family(one) & self._family(other):
            return True
        ours, theirs = self.pictures(one), self.pictures(other)
        if ours is None or theirs is None:
            return False
        same = ours @ theirs.T >= _SAME_PICTURE
        return bool(max(same.any(axis=0).mean(), same.any(axis=1).mean()) >= _SHARED)

    def _family(self, id: str) -> set[tuple[str, str]]:
        return {tag for tag in map(tag_parts, self._described[id].tags) if tag[0] in _FAMILY_TAGS}

    def _pictures(self, id: str) -> "Floats | None":
        from rerunwatch.core.pictures.descriptors import flatness
        from rerunwatch.core.references.signatures import Signatures

        reference = self.library.get(id)
        if reference is None or reference.duration_s > _LONGEST_SPOT_S:
            return None
        [(_, parts)] = self._references.signatures([reference])
        if not parts:
            return None
        signatures = Signatures(parts)
        if not signatures.has_pictures:
            return None
        step = max(1, round(_COMPARED_STEP_S / signatures.step_s))
        track = signatures.descriptors(0, signatures.count)[::step]
        lit: Floats = track[flatness(track) < 0.5]
        return lit if len(lit) else None
