"""A matcher's airing as a record."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from rerunwatch.core.airing import Airing, Evidence
from rerunwatch.daemon.records import AiringRecord, ClockName, ReferenceRecord, describe_difference
from rerunwatch.daemon.text import short_hash
from rerunwatch.daemon.times.moments import utc


def describe(
    airing: Airing,
    *,
    feed: str,
    timeline: str,
    reference: ReferenceRecord,
    clock: ClockName | None,
    timestamp: Callable[[float], float],
) -> AiringRecord:
    """A matcher's airing with its id, names and dates. `timestamp` dates a feed second."""

    def moment(feed_s: float | None) -> datetime | None:
        return utc(timestamp(feed_s)) if clock and feed_s is not None else None

    def rounded(value: float | None, digits: int = 3) -> float | None:
        return None if value is None else round(float(value), digits)

    evidence: dict[str, Any] = {
        key: rounded(getattr(airing.evidence, key), 4) for key in Evidence.__slots__
    }
    start = moment(airing.start_s)
    return AiringRecord(
        id=short_hash(feed, timeline, airing.reference, round(float(airing.start_s), 2)),
        feed=feed,
        reference=airing.reference,
        version=airing.version,
        title=reference.title,
        tags=reference.tags,
        start=start,
        end=moment(airing.end_s),
        clock=clock,
        timeline=timeline,
        start_s=round(float(airing.start_s), 3),
        end_s=rounded(airing.end_s),
        detected_s=round(float(airing.detected_s), 3),
        reference_start_s=round(float(airing.reference_start_s), 3),
        reference_end_s=rounded(airing.reference_end_s),
        reference_duration_s=reference.duration_s,
        coverage=round(float(airing.coverage), 4),
        complete=bool(airing.complete),
        differences=tuple(map(describe_difference, airing.differences)),
        checked=airing.checked,
        loudness_lufs=rounded(airing.loudness_lufs, 1),
        outdated=bool(start and reference.replaced and start >= reference.replaced),
        score=round(float(airing.score), 4),
        speed=round(float(airing.speed), 4),
        alternatives=airing.alternatives,
        evidence=Evidence(**evidence),
    )
