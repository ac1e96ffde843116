"""Where a long transport stream can be divided, for its sections to be read apart."""

from collections.abc import Iterator
from contextlib import suppress
from math import log2
from typing import NamedTuple

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.joined import Excerpt, Joined
from rerunwatch.core.sources.sound import STREAM_SKEW_S, SoundRing

SECTION_S = 480.0  # at least, and under twice this; each reads 30 to 60 s of its neighbours
LEAD_IN_S = 15.0  # for a key frame to come, and for what is on air to be recognised


class Border(NamedTuple):
    """Bytes of the stream."""

    lead_in: int  # where the section after it starts to read
    position: int


def borders(joined: Joined, length_s: float, service: str | None) -> Iterator[Border]:
    """They depend on the bytes alone, so results do not depend on the files or the cores.

    A power of two of sections shares out evenly among the usual numbers of cores.
    """
    count, reached = 2 ** int(log2(max(length_s / SECTION_S, 1))), 0
    if count == 1:
        return
    with Excerpt(joined, 0, service) as source:
        tracks = len(source.tracks[0].sound.rings)
    for number in range(1, count):
        start = joined.size * number // count
        if start > reached and (position := _after_lead_in(joined, start, service, tracks)):
            yield Border(start, reached := position)


def _after_lead_in(joined: Joined, start: int, service: str | None, tracks: int) -> int | None:
    """None unless all the sound tracks are listed there, and lie beside their pictures.

    A file may hold a whole track elsewhere, which a section would take for silence.
    """
    with suppress(MediaError), Excerpt(joined, start, service) as source:
        first_s = None
        for packet in source.packets():
            now_s = (packet.pts or 0) * float(packet.time_base)
            first_s = now_s if first_s is None else first_s
            if now_s - first_s >= LEAD_IN_S:
                rings = source.tracks[0].sound.rings
                is_whole = len(rings) >= tracks and all(_is_in_step(each, now_s) for each in rings)
                return source.position if is_whole and source.position < joined.size else None
    return None


def _is_in_step(ring: SoundRing, now_s: float) -> bool:
    ring.settle()
    return not ring.stream or (bool(ring.bursts) and now_s - ring.bursts[-1].time_s < STREAM_SKEW_S)
