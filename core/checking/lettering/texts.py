"""A reference's lettering, as it is stored. Numbers are little-endian.

The head    u16 texts, u16 backdrops, u32 bytes of the map, and the byte `whole`.
The map     Deflated bits: for each second and each cell of GRID, whether it has any edge.
Backdrops   Each a u16 length and a WebP.
Texts       Each has f32 start, end and moment; u16 left, top, right and bottom; the bytes `step`
            and `boldness`; u16 backdrop, length of the picture and of the unrest; and those two.
"""

import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from typing import NamedTuple, Self

import numpy as np

from rerunwatch.core.airing import PROGRAMME_S
from rerunwatch.core.checking.lettering.lines import STEPS
from rerunwatch.core.checking.lettering.planes import Place, cut
from rerunwatch.core.decoding.stills import CHROMA_STEP, FRAME, Still
from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.packing import deflate
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.boxes import Box
from rerunwatch.core.pictures.planes import Bytes, Floats, Mask
from rerunwatch.core.references.signatures import LETTERING, Signatures
from rerunwatch.core.spans import Span, overlap_s

TEXT_QUALITY, BACKDROP_QUALITY = 50, 60
BACKDROP_CELL = 20  # pixels along the side of a cell, in the backdrop and in the map of detail
GRID = FRAME.height // BACKDROP_CELL, FRAME.width // BACKDROP_CELL
ANY_EDGE = 24  # luma levels over two pixels
MOSTLY_BARE = 0.75  # of the cells under a line
UNREST_COLUMNS, UNREST_LEVELS = 4, 100  # pixels across each value of unrest, and levels for 1.0
CALM = 0.2  # of the contrast: the unrest of coding alone
SLACK_S = 0.08  # by which an airing's timing may be off
PLAIN_BOLDNESS = 20.0  # a line this bold is lettering; a fainter one may as well be scenery
PROMISED_ROWS = 8  # what the strokes of a line 4% of the picture high fill at least
# A line this bold and lasting is never overlooked, so a version that does not list it lacks it.
SURE_BOLDNESS, SURE_S = 30, 1.1

_MAX_MAP_BYTES = 2**16
_HEAD = struct.Struct("<HHI?")  # texts, backdrops, bytes of the map of detail, whole
_TEXT = struct.Struct("<3f4H2BHHH")  # times, line, step, boldness, backdrop, two lengths


def with_margin(line: Box, step: int) -> Box:
    """What is stored of a line: room for another digit at its ends, and some background."""
    unit = CHROMA_STEP * step
    box = line.grown(line.height + 2 * step, line.height // 4 + 5 * step)
    down, up = (edge // unit * unit for edge in box[:2]), (-(-e // unit) * unit for e in box[2:])
    return Box(*down, *up) & Box(0, 0, FRAME.right, FRAME.bottom // unit * unit)


def cells(box: Box) -> Mask:
    """The cells of GRID that a box touches."""
    box, touched = box & FRAME, np.zeros(GRID, bool)
    reach = Box(box.left, box.top, box.right + BACKDROP_CELL - 1, box.bottom + BACKDROP_CELL - 1)
    touched[reach.within(FRAME, BACKDROP_CELL).slices] = box.area > 0
    return touched


def detailed_cells(luma: Bytes) -> Mask:
    """The cells with any upright edge, in some or all rows of GRID."""
    left, right = luma[:, :-2], luma[:, 2:]
    slopes = np.zeros_like(luma)
    slopes[:, 2:] = np.maximum(left, right) - np.minimum(left, right)
    rows = slopes.reshape(-1, BACKDROP_CELL, FRAME.width).max(axis=1)
    return np.asarray(rows.reshape(-1, GRID[1], BACKDROP_CELL).max(axis=2) > ANY_EDGE)


def cut_chroma(still: Still, place: Place, width: int, height: int) -> Floats:
    left, top, right, bottom = (edge / CHROMA_STEP for edge in place)
    return np.array([cut(c, (left, top, right, bottom), width, height) for c in still.chroma])


def backdrop(still: Still) -> Floats:
    """The luma and chroma of each cell."""
    planes = still.luma, *still.chroma
    split = [p.reshape(GRID[0], len(p) // GRID[0], GRID[1], -1) for p in planes]
    return np.array([each.mean(axis=1, dtype="f").mean(axis=2) for each in split])


def encode(planes: Floats, quality: int) -> bytes:
    return images.to_webp(np.rint(planes).astype(np.uint8), quality, hurried=True)


def _decode(data: bytes, height: int, width: int) -> Floats:
    image = images.from_webp(data)
    if image.size != (width, height):
        raise FormatError("stored lettering is damaged")
    return np.asarray(image.getchannel("G"), np.float32)


class Text(NamedTuple):
    """One line, for as long as it stays as it is. Times are the reference's."""

    start_s: float
    end_s: float
    at_s: float  # the moment that its pictures were taken at
    line: Box
    step: int
    boldness: int
    picture: bytes  # WebP: the luma of `box`, and below it the two chroma planes side by side
    unrest: bytes  # along the line, how much the reference itself changes around that moment
    backdrop: bytes  # WebP: the whole frame's three planes, one pixel to a cell

    @property
    def span(self) -> Span:
        return self.start_s, self.end_s

    @property
    def inner_span(self) -> Span:
        return self.start_s + SLACK_S, self.end_s - SLACK_S

    @property
    def box(self) -> Box:
        return with_margin(self.line, self.step)

    @property
    def plain(self) -> bool:
        return self.boldness >= PLAIN_BOLDNESS

    @property
    def promised(self) -> bool:
        """Whether it must be compared for an airing's lettering to count as checked."""
        return self.plain and self.line.height >= PROMISED_ROWS

    @property
    def moving(self) -> bool:
        """Whether it, or what lies behind it, changes from one moment to the next."""
        return max(self.unrest, default=0) > CALM * UNREST_LEVELS

    @property
    def worth(self) -> float:
        """Lettering is bold, runs to several glyphs, and stays long enough to be read."""
        glyphs = min(self.line.width / self.line.height, 8)
        return float(self.boldness * (glyphs * min(self.end_s - self.start_s, 2)) ** 0.5)

    @property
    def size(self) -> int:
        return _TEXT.size + len(self.picture) + len(self.unrest)

    @staticmethod
    def join_planes(luma: Floats, chroma: Floats) -> Floats:
        return np.vstack([luma, np.tile(np.hstack(list(chroma)), CHROMA_STEP // 2)])

    def planes(self) -> tuple[Floats, Floats]:
        """The luma and the chroma of `box`, with one pixel in `step`."""
        _, _, width, height = self.box.within(self.box, self.step)
        joined = _decode(self.picture, height + height // CHROMA_STEP, width)
        return joined[:height], np.array(np.hsplit(joined[height:], CHROMA_STEP)[:2])

    def unrest_by_column(self, width: int) -> Floats:
        levels = np.frombuffer(self.unrest, np.uint8).repeat(UNREST_COLUMNS)
        return np.resize(levels, width).astype(np.float32) / np.float32(UNREST_LEVELS)

    def backdrop_planes(self) -> Floats:
        return _decode(self.backdrop, 3 * GRID[0], GRID[1]).reshape(3, *GRID)


@dataclass(frozen=True, slots=True, eq=False)
class Lettering:
    texts: list[Text]
    detailed: Mask  # (seconds, *GRID): the cells with any edges at any time in each second
    whole: bool  # no plain text was left out for lack of room

    def bare(self, time: float) -> Mask:
        """The cells in which the reference has nothing like lettering, around a time."""
        seconds = self.detailed[max(int(time - 0.5), 0) : int(time + 0.5) + 1]
        return ~np.max(seconds, axis=0) if len(seconds) else np.zeros(GRID, bool)

    def is_bare(self, box: Box, time: float) -> bool:
        return bool(self.bare(time)[cells(box)].mean() > MOSTLY_BARE)

    def lines_at(self, time: float) -> list[Box]:
        return [text.line for text in self.texts if text.start_s <= time <= text.end_s]

    def lacks(self, text: Text) -> bool:
        """Whether it surely has nothing in the place of another version's text."""
        if text.boldness < SURE_BOLDNESS or text.end_s - text.start_s < SURE_S:
            return False
        if any(
            overlap_s(text.span, own.span) and (text.line & own.line).area for own in self.texts
        ):
            return False
        return self.whole or self.is_bare(text.line, text.at_s)

    def pack(self) -> bytes:
        backdrops = list(dict.fromkeys(text.backdrop for text in self.texts))
        detailed = deflate(np.packbits(self.detailed).tobytes())
        parts = [_HEAD.pack(len(self.texts), len(backdrops), len(detailed), self.whole), detailed]
        for each in backdrops:
            parts += [len(each).to_bytes(2, "little"), each]
        for text in self.texts:
            sizes = backdrops.index(text.backdrop), len(text.picture), len(text.unrest)
            head = _TEXT.pack(*text[:3], *text.line, text.step, text.boldness, *sizes)
            parts += [head, text.picture, text.unrest]
        return b"".join(parts)

    @classmethod
    def of(cls, signatures: Signatures) -> Self | None:
        blob = signatures.extra(LETTERING)
        return None if blob is None else cls.unpack(blob)

    @classmethod
    @lru_cache(maxsize=1024)  # a large family is opened whole at each airing
    def unpack(cls, blob: bytes) -> Self:
        stream = BytesIO(blob)

        def read(size: int) -> bytes:
            if len(data := stream.read(size)) < size:
                raise ValueError
            return data

        try:
            count, backdrop_count, size, whole = _HEAD.unpack(read(_HEAD.size))
            packed = zlib.decompressobj().decompress(read(size), _MAX_MAP_BYTES)
            bits: Bytes = np.unpackbits(np.frombuffer(packed, np.uint8))
            backdrops = [read(int.from_bytes(read(2), "little")) for _ in range(backdrop_count)]
            texts = []
            for _ in range(count):
                start_s, end_s, at_s, *line, step, boldness, number, picture, unrest = _TEXT.unpack(
                    read(_TEXT.size)
                )
                inside = Box(*line).area and Box(*line) & FRAME == Box(*line)
                timely = 0 <= start_s <= at_s <= end_s <= PROGRAMME_S
                if step not in STEPS or not inside or not timely:
                    raise ValueError
                pictures = read(picture), read(unrest), backdrops[number]
                texts.append(Text(start_s, end_s, at_s, Box(*line), step, boldness, *pictures))
            return cls(texts, bits.astype(bool).reshape(-1, *GRID), whole)
        except (ValueError, IndexError, zlib.error) as error:
            raise FormatError("stored lettering is damaged") from error
