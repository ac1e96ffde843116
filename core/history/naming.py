"""Making a reference from a stretch of history."""

import numpy as np

from rerunwatch.core.analysis import images
from rerunwatch.core.analysis.descriptors import flatness
from rerunwatch.core.errors import MediaError
from rerunwatch.core.history.archive import History
from rerunwatch.core.history.repeats import Showing
from rerunwatch.core.history.segments import OPENS_SHOT, SEARCHABLE
from rerunwatch.core.matching.stretch import OUTAGE_S
from rerunwatch.core.references.builder import MIN_DURATION_S
from rerunwatch.core.references.signatures import PIECE, SHOT, Signatures, quantise_motion


def signatures_of(history: History, showing: Showing, thumbnail: bytes | None = None) -> Signatures:
    """Raises MediaError unless the history holds the whole stretch. `thumbnail` is a rerun's."""
    if showing.length_s < MIN_DURATION_S:
        raise MediaError(f"lasts {showing.length_s:.2f} s; a reference needs {MIN_DURATION_S:g} s")
    for reel in history:
        if reel.feed != showing.feed:
            continue
        start_s = showing.start_s - reel.clock(0)
        start_s += showing.start_s - reel.clock(start_s)  # the reel's clock drifts
        end_s = start_s + showing.length_s
        times = reel.samples(start_s, end_s).times
        if len(times) < 2 or np.diff([start_s, *times, end_s]).max() > OUTAGE_S:
            continue
        first = round(start_s / reel.step_s)
        descriptors = reel.descriptors(first, first + round(showing.length_s / reel.step_s))
        marks = [mark for mark in reel.marks(start_s - 0.3, end_s - 0.3) if mark.flags & SEARCHABLE]
        if not marks or flatness(descriptors).min() >= 0.5:
            raise MediaError("has nothing to recognise: it is black, flat, frozen or colour bars")
        pieces = [(max(m.start_s - start_s, 0), m.end_s - m.start_s, m.features) for m in marks]
        shots = [0.0, *(m.start_s - start_s for m in marks[1:] if m.flags & OPENS_SHOT)]
        size = images.THUMBNAIL_WIDTH, images.THUMBNAIL_HEIGHT
        pixels = np.full((size[1], size[0], 3), 64, np.uint8)
        if thumbnail:
            pixels = np.asarray(images.from_webp(thumbnail).resize(size))
        return Signatures.build(
            in_s=0.0,
            duration_s=len(descriptors) * reel.step_s,
            step_s=reel.step_s,
            descriptors=descriptors,
            pieces=np.array(pieces, PIECE),
            shots=np.array([(time, 0) for time in shots], SHOT),
            motion_levels=[quantise_motion(None)] * len(shots),
            thumbnails=[(0.0, pixels)],
            card=None,
            sparse=True,
        )
    raise MediaError("is not in the history, or not the whole of it")
