"""Half a minute of a feed's history, stored in parts as a reference's signatures are.

outline  JSON with the feed, the reel, the zero of the feed's seconds, the start, the end, and the
         loop that it lies in or null. Then the pieces: f32 start within the segment, f16 length,
         u8 flags (1 opens a shot, 2 searchable, 4 repeated), and the features.
track    The milliseconds from each sample to the next, the first from the start, as u32 in four
         planes of bytes, deflated. Then their descriptors, as `formats.descriptors` codes them.
"""

import json
from collections.abc import Mapping
from typing import Self

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.descriptors import Precision, decode_chunk, encode_chunk
from rerunwatch.core.formats.packing import deflate, inflate, pack, unpack
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.planes import Span
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import Table

OPENS_SHOT, SEARCHABLE, REPEATED = 1, 2, 4
PIECE = np.dtype(
    [("start_s", "<f4"), ("length_s", "<f2"), ("flags", "u1"), ("features", "i1", FEATURES)]
)
_PRECISION = Precision(share=0.01, finest=0.007, coarsest=0.012)  # a block spans several shots


class Segment:
    """Named, compressed parts. Only the outline is opened before it is needed.

    Times are the feed's own seconds, counted within one reel: one unbroken spell of watching.
    """

    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self.parts = parts
        try:
            outline = parts["outline"]
            feed, reel, epoch_s, start_s, end_s, loop = json.loads(unpack(outline, 0))
            self.pieces = np.frombuffer(unpack(outline, 1), PIECE)  # timed from `start_s`
        except (KeyError, ValueError) as error:
            raise FormatError("a part of the history is damaged") from error
        self.feed: str = feed
        self.reel: str = reel
        self.epoch_s: float = epoch_s  # the feed's zero on the clock that all feeds share
        self.start_s: float = start_s
        self.end_s: float = end_s
        self.loop: Span | None = (loop[0], loop[1]) if loop else None  # one that it lies in

    @classmethod
    def build(
        cls,
        feed: str,
        reel: str,
        epoch_s: float,
        span: Span,
        samples: Samples,
        pieces: Table,
        loop: Span | None,
    ) -> Self:
        head = [
            feed,
            reel,
            *(round(time, 3) for time in (epoch_s, *span)),
            loop and [round(t, 1) for t in loop],
        ]
        ticks = np.diff(np.rint((samples.times - round(span[0], 3)) * 1000), prepend=0).astype(
            "<u4"
        )
        planes = ticks.view(np.uint8).reshape(-1, 4).T
        track = [deflate(planes.tobytes()), encode_chunk(samples.descriptors, _PRECISION)]
        outline = [json.dumps(head, separators=(",", ":")).encode(), pieces.tobytes()]
        return cls({"outline": pack(outline), "track": pack(track)})

    def samples(self) -> Samples:
        """Empty if the track can no longer be had."""
        if (track := self.parts.get("track")) is None:
            return Samples.join([])
        planes = np.frombuffer(inflate(unpack(track, 0)), np.uint8).reshape(4, -1)
        times = self.start_s + np.ascontiguousarray(planes.T).view("<u4")[:, 0].cumsum() / 1000
        return Samples(times, decode_chunk(unpack(track, 1))[: len(times)])
