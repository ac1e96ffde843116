"""Records of breaks: one for each break however often it is found, and its airings' places."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from rerunwatch.core.airing import MAX_SPOT_S, MIN_SPOT_S, Break
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S, length_s, span_of
from rerunwatch.daemon.airings.merging import Route
from rerunwatch.daemon.records import AiringRecord, BreakPlace, BreakRecord, ClockName, SpotRecord
from rerunwatch.daemon.text import short_hash
from rerunwatch.daemon.times.moments import utc

_RESUMED_S = 37.0  # spots that follow a cut-off break this soon are the rest of it
_ADJACENT_S = 0.75  # across a longer fault, a spot may have been lost or cut in two


def describe_break(
    found: Break,
    *,
    feed: str,
    timeline: str,
    clock: ClockName | None,
    timestamp: Callable[[float], float],
) -> BreakRecord:
    """Its spots are all unknown until `link` is given the airings."""

    def moment(feed_s: float) -> datetime | None:
        return utc(timestamp(feed_s)) if clock else None

    def rounded(seconds: float) -> float:
        return round(float(seconds), 3) + 0.0

    spots = (
        SpotRecord(
            position=number if number <= found.counted else None,
            start=moment(start_s),
            end=moment(end_s),
            start_s=rounded(start_s),
            end_s=rounded(end_s),
        )
        for number, (start_s, end_s) in enumerate(found.spots, 1)
    )
    return BreakRecord(
        id=short_hash(feed, timeline, "break", round(float(found.start_s), 1)),
        feed=feed,
        start=moment(found.start_s),
        end=moment(found.end_s),
        clock=clock,
        timeline=timeline,
        start_s=rounded(found.start_s),
        end_s=rounded(found.end_s),
        cued=found.cued,
        cue_offset_s=None if found.cue_offset_s is None else rounded(found.cue_offset_s),
        interrupted=bool(found.interrupted),
        spots=tuple(spots),
    )


def reach_of(record: BreakRecord) -> tuple[float, float]:
    """On the clock of `span_of`. One that is under way reaches to its last spot."""
    end_s = record.end_s or max([record.start_s, *(spot.end_s for spot in record.spots)])
    return _zero_s(record) + record.start_s, _zero_s(record) + end_s


def same_break(one: BreakRecord, other: BreakRecord) -> bool:
    if one.id == other.id or not _on_one_clock(one, other):
        return one.id == other.id
    first, second = sorted((one, other), key=reach_of)
    shared_s = min(reach_of(first)[1], reach_of(second)[1]) - reach_of(second)[0]
    is_cut_off = first.interrupted and first.timeline != second.timeline
    shortest_s = min(end - start for start, end in map(reach_of, (one, other)))
    return shared_s > (-_RESUMED_S if is_cut_off else min(FOREIGN_SLIP_S, shortest_s / 2))


def merge_breaks(
    logged: Iterable[BreakRecord], reports: Sequence[BreakRecord], route: Route
) -> list[BreakRecord]:
    """One feed's breaks after these reports. An id that has been published is the one to keep."""
    # A daemon's report replaces its last, whose date may have been wrong and must meet no other.
    replaced = {report.id for report in reports if route.published}
    by_id = {record.id: record for record in logged if record.id not in replaced}
    for report in reports:
        entry, is_set_back = report, route.set_back(report)
        for twin in list(by_id.values()):
            if same_break(twin, report) and route.set_back(twin) == is_set_back:
                del by_id[twin.id]
                if not (route.published and twin.id == report.id):
                    entry = combine_breaks(twin, entry)
        entry = replace(entry, id=report.id) if route.published else entry
        by_id[entry.id] = entry
    return list(by_id.values())


def combine_breaks(old: BreakRecord, new: BreakRecord) -> BreakRecord:
    """Two reports of one break, under the old one's id: the better one, or the two parts joined."""
    head, tail = sorted((old, new), key=reach_of)
    leads_s, trails_s = (b - a for a, b in zip(reach_of(head), reach_of(tail), strict=True))
    if min(leads_s, trails_s) < MIN_SPOT_S or not head.interrupted:
        return replace(max(old, new, key=_worth), id=old.id)
    by_s, spots = _zero_s(tail) - _zero_s(head), list(head.spots)
    for spot in tail.spots:
        start_s, end_s = round(spot.start_s + by_s, 3), round(spot.end_s + by_s, 3)
        last_s = spots[-1].end_s if spots else head.start_s
        if spots and _goes_on(spots[-1], spot, start_s - last_s):
            spots[-1] = replace(spots[-1], end=spot.end, end_s=max(end_s, last_s))
        elif (start_s + end_s) / 2 > last_s:
            before = spots[-1].position if spots else 0
            is_counted = before is not None and start_s - last_s < _ADJACENT_S
            position = (before or 0) + 1 if is_counted else None
            spots.append(replace(spot, position=position, start_s=start_s, end_s=end_s))
    end_s_ = None if tail.end_s is None else round(tail.end_s + by_s, 3)
    return replace(head, id=old.id, end=tail.end, end_s=end_s_, spots=tuple(spots))


def link(
    breaks: Iterable[BreakRecord], airings: Iterable[AiringRecord]
) -> tuple[list[BreakRecord], list[AiringRecord]]:
    """One feed's breaks with their spots' airings, and its airings with their places."""
    linked, by_id = [], {airing.id: airing for airing in airings}
    for record in breaks:
        last_s = reach_of(record)[1] - _zero_s(record) + MAX_SPOT_S
        near = [
            each
            for each in by_id.values()
            if record.start_s < _middle_s(each, record) < last_s
            and length_s(each) < MAX_SPOT_S
            and _on_one_clock(each, record)
        ]
        spots, places, added = list[SpotRecord](), dict[str, BreakPlace](), 0
        for spot in record.spots:
            own = _airings_in(spot, record, near)
            for number, (part, airings_) in enumerate(_parts(spot, record, own)):
                added += number > 0
                spots.append(replace(part, position=spot.position and spot.position + added))
                places |= {each.id: BreakPlace(record.id, spots[-1].position) for each in airings_}
        for each in near:
            if each.id in places or (each.break_ and each.break_.id == record.id):
                by_id[each.id] = replace(each, break_=places.get(each.id))
        linked.append(replace(record, spots=tuple(spots)))
    return linked, list(by_id.values())


def _airings_in(
    spot: SpotRecord, record: BreakRecord, near: list[AiringRecord]
) -> list[AiringRecord]:
    named = [each for each in near if each.id == spot.airing_id]
    inside = [each for each in near if spot.start_s <= _middle_s(each, record) < spot.end_s]
    return sorted(inside if not named or named[0] in inside else named, key=span_of)


def _parts(
    spot: SpotRecord, record: BreakRecord, own: Sequence[AiringRecord]
) -> Iterator[tuple[SpotRecord, Sequence[AiringRecord]]]:
    """What was taken for one unknown spot may be several, once its history has been searched."""
    if spot.airing_id or not own or not all(each.found_later for each in own):
        yield named_after(spot, own), own
        return

    def part(start_s: float, end_s: float) -> SpotRecord:
        start, end = (
            spot.start and spot.start + timedelta(milliseconds=round(1000 * (s - spot.start_s)))
            for s in (start_s, end_s)
        )
        return replace(spot, start=start, end=end, start_s=round(start_s, 3), end_s=round(end_s, 3))

    edge_s = spot.start_s
    for airing in own:
        start_s, end_s = _span_in(record, airing)
        if start_s - edge_s >= MIN_SPOT_S:
            yield part(edge_s, start_s), ()
        yield named_after(part(start_s, end_s), [airing]), [airing]
        edge_s = end_s
    if spot.end_s - edge_s >= MIN_SPOT_S:
        yield part(edge_s, spot.end_s), ()


def named_after(spot: SpotRecord, own: Sequence[AiringRecord]) -> SpotRecord:
    if not own:
        return spot
    best = max(own, key=lambda each: (not each.is_rejected, length_s(each)))
    if best.is_rejected:
        return replace(spot, airing_id=None, reference=None, title=None)
    return replace(spot, airing_id=best.id, reference=best.reference, title=best.title)


def _goes_on(last: SpotRecord, spot: SpotRecord, gap_s: float) -> bool:
    """Whether a fault cut one spot in two."""
    if last.airing_id and spot.airing_id:
        return last.airing_id == spot.airing_id
    return gap_s < -(spot.end_s - spot.start_s) / 2 or gap_s < -MIN_SPOT_S


def _worth(record: BreakRecord) -> tuple[bool, bool, int, int]:
    first, last = reach_of(record)
    known = sum(spot.airing_id is not None for spot in record.spots)
    return not record.interrupted, record.cued, round((last - first) / MIN_SPOT_S), known


def _zero_s(record: BreakRecord) -> float:
    return record.start.timestamp() - record.start_s if record.start else 0.0


def _span_in(record: BreakRecord, airing: AiringRecord) -> tuple[float, float]:
    """In the break's seconds. A live feed's dates move until its buffer has all come."""
    if airing.timeline == record.timeline:
        return airing.start_s, airing.start_s + length_s(airing)
    start, end = span_of(airing)
    return start - _zero_s(record), end - _zero_s(record)


def _middle_s(airing: AiringRecord, record: BreakRecord) -> float:
    return sum(_span_in(record, airing)) / 2


def _on_one_clock(one: AiringRecord | BreakRecord, other: BreakRecord) -> bool:
    if one.start or other.start:
        return bool(one.start and other.start)
    return one.timeline == other.timeline
