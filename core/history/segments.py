"""Half a minute of a feed's history, stored in parts as a reference's signatures are.

outline  JSON with the feed, the reel, the zero of the feed's seconds, the start, the end, the
         loop that it lies in or null, and for each leap of that zero its time and the zero before
         it. Then the pieces: f32 start within the segment, f16 length, u8 flags (1 opens a shot,
         2 searchable, 4 repeated, 8 a lone key frame), and the features.
         With sound, then its patches in the same form, and JSON with the number of its first
         frame, whether it is radio, which has no track, and whether the feed had more tracks.
track    The milliseconds from each sample to the next, the first from the start, as u32 in four
         planes of bytes, deflated. The top bit is set for a lone key frame. Then their
         descriptors, as `formats.descriptors` codes them.
sound    One mix, as `sound.stored` codes it.
"""

import json
from collections.abc import Mapping
from typing import Self

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.descriptors import Precision, decode_chunk, encode_chunk
from rerunwatch.core.formats.packing import chunk_count, deflate, inflate, pack, unpack
from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import Table
from rerunwatch.core.sound import stored
from rerunwatch.core.sound.levels import Sound
from rerunwatch.core.sound.patches import PATCH_TERMS
from rerunwatch.core.spans import Span

OPENS_SHOT, SEARCHABLE, REPEATED, LONE = 1, 2, 4, 8
_LONE_TICK = 2**31
PIECE, PATCH = (
    np.dtype([("start_s", "<f4"), ("length_s", "<f2"), ("flags", "u1"), ("features", "i1", terms)])
    for terms in (FEATURES, PATCH_TERMS)
)
_COARSER = 2  # sound beside pictures: steps of 4 dB save a quarter, and cost 2% of likeness
_FEATURE_STEP = 12  # beside sound: features deflate to half, and lose under 1% of cosine
_NO_PATCHES = np.zeros(0, PATCH)
_PRECISION = Precision(share=0.01, finest=0.007, coarsest=0.012)  # a block spans several shots


def _head(feed: str, reel: str, epochs: Epochs, span: Span, loop: Span | None) -> bytes:
    head = [
        feed,
        reel,
        *(round(time, 3) for time in (epochs.zero_s, *span)),
        loop and [round(time, 1) for time in loop],
        *([round(time, 3) for time in leap] for leap in epochs.earlier),
    ]
    return json.dumps(head, separators=(",", ":")).encode()


def _coarse(marks: Table) -> Table:
    marks = marks.copy()
    marks["features"] = (np.rint(marks["features"] / _FEATURE_STEP) * _FEATURE_STEP).clip(-127, 127)
    return marks


class Segment:
    """Named, compressed parts. Only the outline is opened before it is needed.

    Times are the feed's own seconds, counted within one reel: one unbroken spell of watching.
    """

    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self.parts = parts
        try:
            outline = parts["outline"]
            feed, reel, epoch_s, start_s, end_s, loop, *earlier = json.loads(unpack(outline, 0))
            self.pieces = np.frombuffer(unpack(outline, 1), PIECE)  # timed from `start_s`
            self.patches, first, radio, others = _NO_PATCHES, None, False, []
            if chunk_count(outline) > 2:
                self.patches = np.frombuffer(unpack(outline, 2), PATCH)
                first, radio, *others = json.loads(unpack(outline, 3))
        except (KeyError, ValueError) as error:
            raise FormatError("a part of the history is damaged") from error
        self._first_frame: int | None = first
        self.radio: bool = radio
        self.other_tracks = any(others)  # of sound, which are not kept
        self.feed: str = feed
        self.reel: str = reel
        self.epochs = Epochs(epoch_s, tuple(map(tuple, earlier)))
        self.start_s: float = start_s
        self.end_s: float = end_s
        self.loop: Span | None = (loop[0], loop[1]) if loop else None  # one that it lies in

    @classmethod
    def build(
        cls,
        feed: str,
        reel: str,
        epochs: Epochs,
        span: Span,
        samples: Samples,
        pieces: Table,
        loop: Span | None,
        sound: Sound | None = None,
        patches: Table = _NO_PATCHES,
        other_tracks: bool = False,
    ) -> Self:
        if sound and len(samples):
            pieces, patches = _coarse(pieces), _coarse(patches)
        outline = [_head(feed, reel, epochs, span, loop), pieces.tobytes()]
        parts = {}
        if len(samples):
            ticks = np.diff(np.rint((samples.times - round(span[0], 3)) * 1000), prepend=0)
            ticks += samples.is_lone * _LONE_TICK
            planes = ticks.astype("<u4").view(np.uint8).reshape(-1, 4).T
            descriptors = encode_chunk(samples.descriptors, _PRECISION)
            parts["track"] = pack([deflate(planes.tobytes()), descriptors])
        if sound:
            about = [sound.first, not len(samples), other_tracks]
            outline += [patches.tobytes(), json.dumps(about).encode()]
            frames, coarser = range(sound.first, sound.last), _COARSER if len(samples) else 1
            parts[stored.PART] = stored.encode_mixes([sound], frames, coarser)
        return cls({"outline": pack(outline), **parts})

    @property
    def span(self) -> Span:
        return self.start_s, self.end_s

    def outline(self) -> bytes:
        """With the dates that it has now."""
        chunks = [
            _head(self.feed, self.reel, self.epochs, self.span, self.loop),
            self.pieces.tobytes(),
        ]
        if self._first_frame is not None:
            about = [self._first_frame, self.radio, self.other_tracks]
            chunks += [self.patches.tobytes(), json.dumps(about).encode()]
        return pack(chunks)

    def sound(self) -> Sound:
        """Empty if it has none, or that can no longer be had."""
        if self._first_frame is not None:
            for mix in stored.decode_mixes(self.parts.get(stored.PART)):
                return Sound(self._first_frame, mix.levels(0, mix.count))
        return Sound.empty()

    def samples(self) -> Samples:
        """Empty if the track can no longer be had."""
        if self.radio or (track := self.parts.get("track")) is None:
            return Samples.join([])
        planes = np.frombuffer(inflate(unpack(track, 0)), np.uint8).reshape(4, -1)
        lone, ticks = np.divmod(np.ascontiguousarray(planes.T).view("<u4")[:, 0], _LONE_TICK)
        times = self.start_s + ticks.cumsum() / 1000
        descriptors = decode_chunk(unpack(track, 1))[: len(times)]
        return Samples(times, descriptors, lone > 0 if lone.any() else None)
