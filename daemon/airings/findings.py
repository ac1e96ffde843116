"""What checking found, when several reports of one airing become one entry."""

from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from rerunwatch.core.airing import Aspect
from rerunwatch.daemon.records import COMPLETE_SLACK_S, AiringRecord, DifferenceRecord

# The kinds of difference that are looked for in each aspect. `missing` follows from the extent.
_KINDS: dict[Aspect, tuple[str, ...]] = {
    "picture": (),
    "lettering": ("lettering", "covered"),
    "sound": ("sound", "silent"),
}


def with_findings(entry: AiringRecord, reports: Sequence[AiringRecord]) -> AiringRecord:
    """The entry, with what these reports of its reference found.

    Each aspect is decided by the first report that checked it throughout. Without one, every
    difference stands, and the aspect counts as checked only if each part was checked for it.
    """
    least_s = _seen_s(entry) - COMPLETE_SLACK_S
    throughout = [each for each in reports if _seen_s(each) >= least_s]
    differences, checked = list(entry.missing), []
    for aspect in get_args(Aspect):
        deciding = [each for each in throughout if aspect in each.checked][:1] or reports
        if all(aspect in each.checked for each in deciding):
            checked.append(aspect)
        for report in deciding:
            found = [each for each in report.differences if each.kind in _KINDS[aspect]]
            differences += [new for new in found if not any(_same(d, new) for d in differences)]
    loudness = (each.loudness_lufs for each in throughout if each.loudness_lufs is not None)
    merged = replace(
        entry,
        differences=in_order(differences),
        checked=tuple(checked),
        loudness_lufs=next(loudness, None),
    )
    return replace(merged, complete=entry.whole and not merged.faults)


def examined(airing: AiringRecord) -> set[Aspect]:
    """What was checked throughout, or far enough to find a fault."""
    return {*airing.checked, *(each for each in _KINDS if airing.faults & {*_KINDS[each]})}


def in_order(differences: Sequence[DifferenceRecord]) -> tuple[DifferenceRecord, ...]:
    return tuple(sorted(differences, key=lambda each: (each.reference_start_s, each.kind)))


def _seen_s(airing: AiringRecord) -> float:
    spanned_s = (airing.reference_end_s or 0) - airing.reference_start_s
    return spanned_s - sum(each.reference_end_s - each.reference_start_s for each in airing.missing)


def _same(one: DifferenceRecord, other: DifferenceRecord) -> bool:
    last_s = min(one.reference_end_s, other.reference_end_s)
    overlap = max(one.reference_start_s, other.reference_start_s) <= last_s
    return overlap and (one.kind, one.region) == (other.kind, other.region)
