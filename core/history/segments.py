"""Half a minute of a feed's history, stored in parts as a reference's signatures are.

outline  JSON with the feed, the reel, the zero of the feed's seconds, the start, the end, the
         loop that it lies in or null, and for each leap of that zero its time and the zero before
         it. Then the pieces: f32 start within the segment, f16 length, u8 flags (1 opens a shot,
         2 searchable, 4 repeated, 8 a lone key frame), and the features.
         With sound, then its patches in the same form, and JSON with the number of its first
         frame, whether it is radio, which has no track, and whether the feed had more tracks.
track    The samples, as `formats.samples` codes them.
sound    The levels of one track, as `sound.compact` codes them.
"""

import json
from collections.abc import Mapping
from typing import Self

import numpy as np

from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.packing import chunk_count, pack, unpack
from rerunwatch.core.formats.samples import decode_samples, encode_samples
from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import Table
from rerunwatch.core.sound import stored
from rerunwatch.core.sound.compact import decode_sound, encode_sound
from rerunwatch.core.sound.levels import Sound
from rerunwatch.core.sound.patches import PATCH_TERMS
from rerunwatch.core.spans import Span

OPENS_SHOT, SEARCHABLE, REPEATED, LONE = 1, 2, 4, 8
PIECE, PATCH = (
    np.dtype([("start_s", "<f4"), ("length_s", "<f2"), ("flags", "u1"), ("features", "i1", terms)])
    for terms in (FEATURES, PATCH_TERMS)
)
# Beside pictures, sound loses 4% of its likeness. Radio, which can be named, loses 1%.
_SOUND_STEP_DB, _RADIO_STEP_DB = 5.0, 2.0
_FEATURE_STEP = 12  # beside sound: features deflate to half, and lose under 1% of cosine
_NO_PATCHES = np.zeros(0, PATCH)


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
            parts["track"] = encode_samples(samples, round(span[0], 3))
        if sound:
            about = [sound.first, not len(samples), other_tracks]
            outline += [patches.tobytes(), json.dumps(about).encode()]
            step_db = _SOUND_STEP_DB if len(samples) else _RADIO_STEP_DB
            parts[stored.PART] = encode_sound(sound.frames, step_db)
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
        if self._first_frame is None or (part := self.parts.get(stored.PART)) is None:
            return Sound.empty()
        return Sound(self._first_frame, decode_sound(part))

    def samples(self) -> Samples:
        """Empty if the track can no longer be had."""
        if self.radio or (track := self.parts.get("track")) is None:
            return Samples.join([])
        return decode_samples(track, self.start_s)
