"""Whether a backup's entries are fit to store. What passes is trusted by every daemon.

All that rerunwatch itself can store must pass.
"""

import math
import re
import zlib
from collections.abc import Iterable
from dataclasses import is_dataclass
from datetime import datetime
from io import BytesIO
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from rerunwatch.core.errors import FormatError
from rerunwatch.daemon.backup import entries
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.store.references import has_signatures

# The largest numbers are seconds since 1970. Undated recordings lie far before it, from -4.2e12 on.
_MIN_NUMBER, _MAX_NUMBER = -5e12, 2.534e11
_YEARS = range(2, 9999)  # a playlist or an unset clock may give any that has a local time
_MAX_NAME_LENGTH = 2000  # a feed's may be made of several names
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MAX_CHUNK_BYTES = 1 << 20
_MAX_STRIP_PIXELS = 1 << 22
_SHORTEST_STEP_S = 0.004


def validate(entry: entries.Entry) -> None:
    try:
        _check_ranges([entry])
        match entry:
            case entries.ReferenceEntry(record):
                plain = not _CONTROL.search(
                    "".join([record.title, *record.tags, *(record.notes or ())])
                )
                named = plain and record.version > 0 and _is_name(record.id)
                _require(named, "a reference is misnamed")
                _require(not (record.replaced and record.absent), "a reference is malformed")
                if has_signatures(record):
                    _check_signatures(entry)
            case entries.AiringEntry(filed, record):
                named = all(map(_is_name, (record.id, record.feed, record.reference)))
                in_place = not record.start or abs(record.start.timestamp() - filed) < 60
                sized = record.reference_duration_s is None or record.reference_duration_s > 0
                _require(
                    named and in_place and sized and record.speed > 0, "an airing is malformed"
                )
            case entries.SpellEntry(record):
                _require(_is_name(record.feed) and bool(record.end), "a blind spell is malformed")
            case entries.RerunEntry(stored, thumbnail):
                rerun = stored.rerun
                named = all(map(_is_name, (rerun.id, rerun.feed, rerun.source_feed)))
                _require(named and rerun.end_s is not None, "a rerun is malformed")
                _check_ranges([stored.showing, stored.source])
                if thumbnail:
                    _check_picture(thumbnail)
            case entries.RowEntry(_, _, row):
                _require(_is_name(row.id) and _is_name(row.feed), "a record is misnamed")
            case entries.FeedEntry(feed, checkpoint):
                same = checkpoint is None or checkpoint.feed == feed
                _require(_is_name(feed) and same, "a feed is misnamed")
    except (
        ValueError,
        IndexError,
        OSError,
        SyntaxError,
        RecursionError,
        zlib.error,
        FormatError,
    ) as error:
        raise UserError(f"is damaged: {error}") from None


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _is_name(text: str) -> bool:
    return 0 < len(text) <= _MAX_NAME_LENGTH and not _CONTROL.search(text)


def _check_ranges(values: Iterable[Any]) -> None:
    for value in values:
        kind = type(value)
        if kind is float or kind is int:
            if not _MIN_NUMBER <= value <= _MAX_NUMBER:
                raise ValueError("a number is out of range")
        elif kind is str or kind is bool or not value:
            continue
        elif kind is datetime:
            _require(value.tzinfo is not None and value.year in _YEARS, "a time is out of range")
        elif isinstance(value, Struct):
            _check_ranges(astuple(value))
        elif is_dataclass(value):
            _check_ranges([getattr(value, name) for name in value.__dataclass_fields__])
        elif kind is not bytes:
            _check_ranges(value.values() if kind is dict else value)


def _check_picture(webp: bytes) -> None:
    from PIL.WebPImagePlugin import WebPImageFile

    picture = WebPImageFile(BytesIO(webp))
    _require(math.prod(picture.size) <= _MAX_STRIP_PIXELS, "a picture is too large")
    picture.load()


def _check_chunk(deflated: bytes, problem: str) -> None:
    inflater = zlib.decompressobj()
    inflater.decompress(deflated, _MAX_CHUNK_BYTES)
    _require(inflater.eof, problem)


def _check_sound(part: bytes | None, duration_s: float, problem: str) -> None:
    from rerunwatch.core.formats.packing import chunk_count, unpack
    from rerunwatch.core.sound.levels import STEP_S
    from rerunwatch.core.sound.stored import decode_mixes

    if part is not None:
        _require(bool(mixes := decode_mixes(part)), problem)
        for number in range(1, chunk_count(part)):
            _check_chunk(unpack(part, number), problem)
        for mix in mixes:
            _require(abs(mix.count * STEP_S - duration_s) < 1, problem)
            mix.levels(0, mix.count)


def _check_signatures(entry: entries.ReferenceEntry) -> None:
    """Open every chunk, as a daemon does only when the reference is about to match."""
    from rerunwatch.core.checking.lettering.texts import Lettering
    from rerunwatch.core.formats.descriptors import CHUNK
    from rerunwatch.core.formats.packing import unpack
    from rerunwatch.core.references import growing
    from rerunwatch.core.references import signatures as stored

    problem = f"the signatures of {entry.record.id!r} are malformed"
    signatures = stored.Signatures(entry.parts)
    count, shots, times = signatures.count, signatures.shot_count, signatures.thumbnail_times

    def chunks(part: str, items: int, size: int) -> list[bytes]:
        return [unpack(entry.parts.get(part, b""), n) for n in range(math.ceil(items / size))]

    _check_sound(signatures.extra("sound"), signatures.duration_s, problem)
    if not signatures.has_pictures:
        same = abs(signatures.duration_s - entry.record.duration_s) < 1
        _require(same and "sound" in signatures.extras and not len(signatures.pieces), problem)
        _check_picture(unpack(entry.parts.get("thumbnails", b""), 0))
        return
    moments = [*signatures.lit, *times, *signatures.shots["start_s"], *signatures.pieces["start_s"]]
    _require(
        min(count, shots, len(times)) > 0
        and signatures.step_s >= _SHORTEST_STEP_S
        and abs(signatures.duration_s - entry.record.duration_s) < 1
        and abs(signatures.duration_s - count * signatures.step_s) < 1 + 2 * signatures.step_s
        and all(-1 < moment < signatures.duration_s + 1 for moment in moments),
        problem,
    )
    (card,) = chunks("card", 1, 1)
    motion = chunks("motion", shots, growing.SHOTS_IN_CHUNK)
    for chunk in (*chunks("track", count, CHUNK), *motion):
        _check_chunk(chunk, problem)
    pictures = chunks("thumbnails", len(times), growing.THUMBNAILS_IN_CHUNK)
    for chunk in pictures if math.isnan(signatures.card_s) else [*pictures, card]:
        _check_picture(chunk)
    for time, poster in signatures.posters().items():
        _require(0 <= time <= signatures.duration_s, problem)
        _check_picture(poster)
    lettering = Lettering.of(signatures)
    for text in lettering.texts if lettering else ():
        _check_picture(text.picture)
        _check_picture(text.backdrop)
        _ = text.planes(), text.backdrop_planes()
    for first in range(0, count, CHUNK):
        last = min(first + CHUNK, count)
        _require(len(signatures.descriptors(first, last)) == last - first, problem)
    for shot in range(shots):
        signatures.motion_roots(shot)
