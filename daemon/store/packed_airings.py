"""An airing in about 115 bytes, where its JSON takes 1,000.

Its numbers are packed as integers. Its text, which many airings share, is in two *labels*: one for
the reference and one for the feed. A label is stored once, under a hash of itself. Any field that
these do not give back exactly, such as `differences` or `review`, follows as JSON.
"""

import hashlib
import re
import struct
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, get_type_hints

import msgspec
from msgspec.structs import astuple, replace

from rerunwatch.core.airing import Aspect, Evidence
from rerunwatch.daemon.records import AiringRecord, BreakPlace, ClockName, End
from rerunwatch.daemon.store.connection import PREFIX, Store

_LABELS = PREFIX + "airings:labels"
_PACKED = b"\x02"  # a row's first byte. Format 1 stored JSON.
_FIXED = struct.Struct("<c 8s8s 10s10s qq 13i 5h")  # `_unpack` names its values
_NO_INT, _NO_SHORT, _NO_HASH = -(2**31), -(2**15), bytes(10)  # each stands for None
_HASH = re.compile("[0-9a-f]{20}")
_NO_EVIDENCE = Evidence(0, 0, None, 0, None, None, None, None)

_REFERENCE_FIELDS = "reference", "version", "title", "tags", "reference_duration_s"
_Reference = tuple[str, int, str, tuple[str, ...], float | None]
_Feed = tuple[
    str, ClockName | None, str, bool, tuple[Aspect, ...], bool, tuple[End, ...], bool, bool
]
_DECODERS = {
    name: msgspec.json.Decoder(kind).decode for name, kind in get_type_hints(AiringRecord).items()
}
_decode_rest = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_json = msgspec.json.Decoder(AiringRecord).decode
_date = datetime.fromtimestamp
_known: dict[bytes, Any] = {}  # a label never changes, whichever store it is from


def is_packed(row: bytes) -> bool:
    return row.startswith(_PACKED)


def pack(transaction: Any, rows: Sequence[AiringRecord]) -> dict[str, bytes]:
    """By id. Their labels are queued each time, as Redis may have lost them."""
    labels: dict[bytes, bytes] = {}
    packed = {row.id: _pack(row, labels) for row in rows}
    transaction.hset(_LABELS, mapping=labels)
    return packed


def unpack(store: Store, ids: Sequence[bytes], rows: Sequence[bytes]) -> list[AiringRecord]:
    """A row that is gone is left out."""

    def unpacked() -> list[AiringRecord]:
        return [_unpack(id.decode(), row) for id, row in zip(ids, rows, strict=True) if row]

    try:
        try:
            return unpacked()
        except KeyError:
            _fetch_labels(store, [row for row in rows if row and is_packed(row)])
            return unpacked()
    except (KeyError, struct.error):
        raise msgspec.DecodeError("an airing is cut short, or lacks its label") from None


def _fetch_labels(store: Store, rows: Sequence[bytes]) -> None:
    kinds = {row[1:9]: _Reference for row in rows} | {row[9:17]: _Feed for row in rows}
    if keys := [key for key in kinds if key not in _known]:
        for key, label in zip(keys, store.redis.hmget(_LABELS, keys), strict=True):
            if label:
                _learn(key, label, kinds[key])


def _learn(key: bytes, label: bytes, kind: Any) -> None:
    """A reference's label is kept as an airing that has nothing else yet."""
    values = msgspec.json.decode(label, type=kind)
    if kind is _Reference:
        blank: Any = dict.fromkeys(AiringRecord.__struct_fields__)
        own = zip(_REFERENCE_FIELDS, values, strict=True)
        values = AiringRecord(**blank | dict(own) | {"alternatives": (), "differences": ()})
    _known[key] = values


def _pack(airing: AiringRecord, labels: dict[bytes, bytes]) -> bytes:
    def label(kind: Any, *values: object) -> bytes:
        text = msgspec.json.encode(values)
        labels[key := hashlib.blake2b(text, digest_size=8).digest()] = text
        if key not in _known:
            _learn(key, text, kind)
        return key

    def number(value: float | None, unit: int, zero: float = 0, none: int = _NO_INT) -> int:
        scaled = none if value is None else (value - zero) * unit
        return round(scaled) if abs(scaled) < -none - 1 else none

    a, evidence, place = airing, airing.evidence or _NO_EVIDENCE, airing.break_
    timeline, dash, suffix = (a.timeline or "").partition("-")
    start = a.start.timestamp() if a.start else 0
    start_ms = number(a.start_s, 1000, none=-(2**62))
    fixed = _FIXED.pack(
        _PACKED,
        label(_Reference, *(getattr(a, name) for name in _REFERENCE_FIELDS)),
        label(
            _Feed,
            *(a.feed, a.clock, dash + suffix, a.complete, a.checked),
            *(a.interrupted, a.blind_ends, a.found_later, a.outdated),
        ),
        _hash_bytes(timeline),
        _hash_bytes(place.id if place else ""),
        round(start * 1000),
        start_ms,
        number(a.end.timestamp() if a.end else None, 1000, start),
        number(a.end_s, 1000, a.start_s),
        number(a.detected_s, 1000, a.start_s),
        number(a.reference_start_s, 1000),
        number(a.reference_end_s, 1000),
        number(evidence.shot_start_s, 10_000, a.start_s),
        number(evidence.shot_end_s, 10_000, a.start_s),
        number(evidence.entropy, 10_000),
        number(evidence.appearance_distance, 10_000),
        number(evidence.motion_distance, 10_000),
        number(evidence.neighbour_start_s, 10_000, a.start_s),
        number(evidence.neighbour_appearance_distance, 10_000),
        number(evidence.neighbour_motion_distance, 10_000),
        number(a.coverage, 10_000, none=_NO_SHORT),
        number(a.score, 10_000, none=_NO_SHORT),
        number(a.speed, 10_000, none=_NO_SHORT),
        number(a.loudness_lufs, 10, none=_NO_SHORT),
        number(place.position if place else None, 1, none=_NO_SHORT),
    )
    if (given := _unpack(a.id, fixed)) == a:
        return fixed
    values = zip(AiringRecord.__struct_fields__, astuple(a), astuple(given), strict=True)
    return fixed + msgspec.json.encode({name: own for name, own, other in values if own != other})


def _hash_bytes(text: str) -> bytes:
    return bytes.fromhex(text) if _HASH.fullmatch(text) else _NO_HASH


def _unpack(id: str, row: bytes) -> AiringRecord:
    """Written out in full, because a report calls it for every airing."""
    if row[:1] != _PACKED:
        return _decode_json(row)
    (
        _, reference_label, feed_label, timeline, break_id, date_ms, start_ms,
        dated_ms, length_ms, detected_ms, first_ms, last_ms,
        shot_start, shot_end, entropy, appearance, motion, near_start, near_appearance, near_motion,
        coverage, score, speed, loudness, position,
    ) = _FIXED.unpack_from(row)  # fmt: skip
    feed, clock, suffix, complete, checked, interrupted, ends, later, outdated = _known[feed_label]
    zero = 10 * start_ms
    # In two steps, because Python is much slower to make a call that has 15 keywords.
    airing: AiringRecord = replace(
        _known[reference_label],
        id=id,
        feed=feed,
        clock=clock,
        timeline=None if timeline == _NO_HASH else timeline.hex() + suffix,
        complete=complete,
        checked=checked,
        interrupted=interrupted,
        blind_ends=ends,
        found_later=later,
        outdated=outdated,
    )
    airing = replace(
        airing,
        start=_date(date_ms / 1000, UTC) if clock else None,
        end=_date((date_ms + dated_ms) / 1000, UTC) if clock else None,
        start_s=start_ms / 1000,
        end_s=(start_ms + length_ms) / 1000,
        detected_s=(start_ms + detected_ms) / 1000,
        reference_start_s=first_ms / 1000,
        reference_end_s=last_ms / 1000,
        coverage=coverage / 10_000,
        loudness_lufs=None if loudness == _NO_SHORT else loudness / 10,
        score=score / 10_000,
        speed=speed / 10_000,
        evidence=Evidence(
            (zero + shot_start) / 10_000,
            (zero + shot_end) / 10_000,
            None if entropy == _NO_INT else entropy / 10_000,
            appearance / 10_000,
            None if motion == _NO_INT else motion / 10_000,
            None if near_start == _NO_INT else (zero + near_start) / 10_000,
            None if near_appearance == _NO_INT else near_appearance / 10_000,
            None if near_motion == _NO_INT else near_motion / 10_000,
        ),
        break_=None
        if break_id == _NO_HASH
        else BreakPlace(break_id.hex(), None if position == _NO_SHORT else position),
    )
    if len(row) == _FIXED.size:
        return airing
    rest = _decode_rest(row[_FIXED.size :]).items()
    return replace(airing, **{name: _DECODERS[name](value) for name, value in rest})
