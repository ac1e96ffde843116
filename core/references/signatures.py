"""A reference as it is stored: named parts, each a list of chunks as `packing` frames them.

Numbers are little-endian, times are in seconds, and deflated means zlib.

outline     The head: f64 in point, duration and step; u32 count of descriptors; f64 start and end
            of what is not flat, and the end card's time (NaN if none); bytes `still` and `sparse`.
            The pieces: f32 start, f16 length, and 96 i8 features scaled by 254.
            The shots: f32 start and f16 entropy. The thumbnails' times as f32.
            Format 1 ends there. Then come the names of the optional parts, between spaces; the
            posters' times as f32; and single pictures from both ends, each an f32 time and 64 i8
            terms scaled by 127.
track       A descriptor for each step, 512 to a chunk, as `formats.descriptors` codes them.
motion      32 shots to a chunk, deflated. There is a byte for each bin, shot and cell, in that
            order, with the bin's share in quarters.
thumbnails  WebP strips of up to 32 pictures of 80x48, one below the other.
card        The end card's luma as WebP. Format 1 has a second chunk, deflated, with a byte for
            each of the card's central patches: whether it holds lettering.
posters     Up to three large WebP pictures, one to a chunk.
lettering   Not in chunks, but as `checking.lettering.texts` packs it.
sound       As `sound.stored` codes it.

A reference with sound alone has only an outline, one thumbnail and its sound.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.descriptors import CHUNK, decode_chunk
from rerunwatch.core.formats.packing import chunk_count, inflate, pack, unpack
from rerunwatch.core.pictures import images, motion
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.planes import Bytes, Floats, Indices, Mask, Times
from rerunwatch.core.references import single_pictures
from rerunwatch.core.references.growing import (
    SHOTS_IN_CHUNK,
    THUMBNAIL_QUALITY,
    THUMBNAILS_IN_CHUNK,
    PackedMotion,
    PackedThumbnails,
    PackedTrack,
)
from rerunwatch.core.sound.levels import STEP_S
from rerunwatch.core.spans import Span

HEAD = np.dtype(
    [
        ("in_s", "<f8"),  # where the reference starts in its file
        ("duration_s", "<f8"),
        ("step_s", "<f8"),  # between the track's descriptors
        ("count", "<u4"),  # of those
        ("lit_start_s", "<f8"),  # outside these two, every picture is flat
        ("lit_end_s", "<f8"),
        ("card_s", "<f8"),  # where its end card is taken from; NaN without one
        ("still", "?"),  # nothing in it moves
        ("sparse", "?"),  # most descriptors are guessed between a few pictures
    ]
)
PIECE = np.dtype([("start_s", "<f4"), ("length_s", "<f2"), ("features", "i1", FEATURES)])
SHOT = np.dtype([("start_s", "<f4"), ("entropy", "<f2")])
FEATURE_SCALE = 254  # a feature of a unit vector is seldom above a half
MOTION_LEVELS = 4  # a share is stored in quarters
CARD_QUALITY = 70
END_S = single_pictures.MAX_GAP_S + 0.2  # with what a faster playout adds
LETTERING = "lettering"  # the name of a part that programmes and format 1 lack
Table = NDArray[Any]


class Card(NamedTuple):
    """A picture from just before a reference's end."""

    time: float
    luma: Bytes


def quantise_features(features: Floats) -> NDArray[np.int8]:
    return np.clip(np.rint(features * FEATURE_SCALE), -127, 127).astype(np.int8)


def quantise_motion(counts: Floats | None) -> Bytes:
    if counts is None:
        return np.zeros((motion.CELLS, motion.BINS), np.uint8)
    shares = motion.distributions(counts)
    # Each cell keeps at least its commonest bin.
    top = (shares == shares.max(axis=1, keepdims=True)) & (shares > 0)
    levels: Bytes = np.maximum(np.rint(shares * MOTION_LEVELS), top).astype(np.uint8)
    return levels


@lru_cache(maxsize=64)
def _motion_levels(chunk: bytes) -> Bytes:
    return np.frombuffer(inflate(chunk), np.uint8).reshape(motion.BINS, -1, motion.CELLS)


class Signatures:
    """Named, compressed parts. Only the outline is opened before it is needed."""

    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self.parts = parts
        try:
            outline = self._part("outline")
            self._head, self.pieces, self.shots, self.thumbnail_times = (
                np.frombuffer(unpack(outline, number), kind)
                for number, kind in enumerate((HEAD, PIECE, SHOT, np.dtype("<f4")))
            )
            (head,) = self._head
            # The parts that not every reference has. Format 1 has none.
            self.extras = unpack(outline, 4).decode().split() if chunk_count(outline) > 4 else []
            posters = unpack(outline, 5) if chunk_count(outline) > 5 else b""
            self.poster_times: list[float] = np.frombuffer(posters, "<f4").tolist()
            self.ends: Table | None = None  # so that a large library is skimmed without its tracks
            if chunk_count(outline) > 6:
                self.ends = np.frombuffer(unpack(outline, 6), single_pictures.PICTURE)
        except ValueError as error:
            raise FormatError("signatures are damaged") from error
        self.in_s, self.duration_s = float(head["in_s"]), float(head["duration_s"])
        self.step_s, self.count = float(head["step_s"]), int(head["count"])
        self.lit = float(head["lit_start_s"]), float(head["lit_end_s"])
        self.sparse = bool(head["sparse"])
        self.card_s, self.still = float(head["card_s"]), bool(head["still"])

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, bytes]]]:
        return type(self), (dict(self.parts),)

    @classmethod
    def build(
        cls,
        *,
        in_s: float,
        duration_s: float,
        step_s: float,
        track: PackedTrack,
        pieces: Table,
        shots: Table,
        motion_levels: PackedMotion,
        thumbnails: PackedThumbnails,
        card: Card | None,
        sparse: bool = False,
        extras: Mapping[str, bytes] = {},
    ) -> Self:
        first, last = track.lit or (0, track.count)
        lit_s = first * step_s, min(last * step_s, duration_s)
        card_s = card.time if card else np.nan
        head = in_s, duration_s, step_s, track.count, *lit_s, card_s, track.still, sparse
        times = np.array(thumbnails.times, "<f4")
        tables = np.array([head], HEAD), pieces, shots, times
        chunks = {
            "outline": [*(table.tobytes() for table in tables), " ".join(extras).encode()],
            "track": track.chunks,
            "motion": motion_levels.chunks(),
            "thumbnails": thumbnails.strips(),
            "card": [images.to_webp(card.luma, CARD_QUALITY) if card else b""],
        }
        made = cls({name: pack(part) for name, part in chunks.items()} | dict(extras))
        outline = pack([*chunks["outline"], b"", made.choose_ends().tobytes()])
        return cls({**made.parts, "outline": outline})

    @classmethod
    def of_sound(cls, span: Span, thumbnail: Bytes, extras: Mapping[str, bytes]) -> Self:
        """A reference with sound alone. It has no descriptors, pieces or shots."""
        in_s, duration_s = span[0], span[1] - span[0]
        head = np.array([(in_s, duration_s, STEP_S, 0, 0, duration_s, np.nan, False, False)], HEAD)
        outline = [head.tobytes(), b"", b"", bytes(4), " ".join(extras).encode()]
        picture = images.to_webp(thumbnail, THUMBNAIL_QUALITY)
        return cls({"outline": pack(outline), "thumbnails": pack([picture]), **extras})

    def with_posters(self, posters: Mapping[float, bytes]) -> Self:
        """WebP pictures by their times."""
        packed = self._part("outline")
        outline = [unpack(packed, number) for number in range(chunk_count(packed))]
        outline[5:6] = [np.array(list(posters), "<f4").tobytes()]
        added = {"outline": pack(outline), "posters": pack(list(posters.values()))}
        return type(self)({**self.parts, **added})

    @property
    def has_pictures(self) -> bool:
        return self.count > 0

    @property
    def out_s(self) -> float:
        return self.in_s + self.duration_s

    @property
    def shot_count(self) -> int:
        return len(self.shots)

    @cached_property
    def _shot_starts(self) -> Floats:
        return np.ascontiguousarray(self.shots["start_s"])

    def shot_at(self, time: float) -> int:
        return max(int(self._shot_starts.searchsorted(np.float32(time), "right")) - 1, 0)

    def piece_at(self, times: Times | Floats) -> Indices:
        """The rows of the last pieces that start by these times, or of the first piece."""
        return np.maximum(self.pieces["start_s"].searchsorted(times, "right") - 1, 0)

    def shot_around(self, time: float) -> Span:
        shot = self.shot_at(time)
        bounds = [*self._shot_starts[shot : shot + 2].tolist(), self.duration_s]
        return bounds[0], bounds[1]

    def descriptors(self, first: int, last: int) -> Floats:
        """The track from number `first` up to, but without, `last`."""
        numbers = range(first // CHUNK, (last - 1) // CHUNK + 1)
        chunks = [decode_chunk(unpack(self._part("track"), number)) for number in numbers]
        joined = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
        return joined[first % CHUNK :][: last - first]

    def choose_ends(self) -> Table:
        """Enough single pictures for a feed's key frame to fall among those of each end."""
        first, last = (min(round(time / self.step_s), self.count) for time in self.lit)
        reach = round(END_S / self.step_s)
        head, tail = (first, min(first + reach, last)), (max(first + reach, last - reach), last)
        ends = [(start, self.descriptors(start, end)) for start, end in (head, tail) if start < end]
        tables = [single_pictures.choose(track, self.step_s, start) for start, track in ends]
        return np.concatenate([np.zeros(0, single_pictures.PICTURE), *tables])

    def motion_roots(self, shot: int) -> Floats:
        """The square roots of a shot's motion distributions; all zero where it has none."""
        chunk, place = divmod(shot, SHOTS_IN_CHUNK)
        levels = _motion_levels(unpack(self._part("motion"), chunk))[:, place].T
        return np.sqrt(motion.distributions(levels.astype(np.float32, order="C")))

    def thumbnail(self, time: float) -> Bytes:
        """The stored RGB picture nearest to a time, from the same shot where there is one."""
        times = self.thumbnail_times
        elsewhere = self._shot_starts.searchsorted(times, "right") - 1 != self.shot_at(time)
        nearest = int((np.abs(times - time) + 60 * elsewhere).argmin())
        chunk, place = divmod(nearest, THUMBNAILS_IN_CHUNK)
        strip = np.asarray(images.from_webp(unpack(self._part("thumbnails"), chunk)))
        return strip[place * images.THUMBNAIL_HEIGHT :][: images.THUMBNAIL_HEIGHT]

    def posters(self) -> dict[float, bytes]:
        """WebP pictures by their times."""
        times = enumerate(self.poster_times)
        return {time: unpack(self._part("posters"), number) for number, time in times}

    @property
    def pictured_times(self) -> list[float]:
        """The moments at which to show an airing: the posters', or else a few thumbnails'."""
        times = self.thumbnail_times.tolist()
        return self.poster_times or sorted({*times[:1], *times[len(times) // 2 :][:1], *times[-1:]})

    def card(self) -> Floats:
        """The luma of the picture at `card_s`, with black at zero."""
        return np.asarray(images.from_webp(unpack(self._part("card"), 0)), np.float32)[..., 1]

    def card_lettering(self) -> Mask:
        """Which of the card's central patches hold lettering. It is empty after format 1."""
        if LETTERING in self.extras or chunk_count(card := self._part("card")) < 2:
            return np.zeros(0, bool)
        return np.frombuffer(inflate(unpack(card, 1)), bool)

    def extra(self, name: str) -> bytes | None:
        """One of the parts that not every reference has."""
        return self._part(name) if name in self.extras else None

    def _part(self, name: str) -> bytes:
        try:
            return self.parts[name]
        except KeyError:
            raise FormatError(f"signatures lack their {name}") from None
