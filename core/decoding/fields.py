"""Many H.264 broadcasts send each of a picture's two fields in a packet of its own."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rerunwatch.core.sources.timeline import Packet

FIELD_S = 0.021  # a picture's second field comes sooner than this after its first


class CodedPicture(NamedTuple):
    time: float
    packets: list[Packet]

    @property
    def is_key_frame(self) -> bool:
        return self.packets[0].is_keyframe

    @property
    def is_whole(self) -> bool:
        """A decoder gives nothing for a first field alone."""
        first, *others = self.packets
        context = first.stream.codec_context if first.stream else None
        if others or not (context and context.name == "h264" and first.duration):
            return True
        share = first.duration * float(first.time_base) * float(context.framerate or 0)
        return not 0 < share < 2 / 3  # of a picture's time


def coded_pictures(packets: Iterable[tuple[float, Packet]]) -> Iterator[CodedPicture]:
    """Of timed packets that begin with a picture."""
    last = None
    for time, packet in packets:
        if last and 0 < time - last.time < FIELD_S and not last.is_whole:
            last.packets.append(packet)
            continue
        if last:
            yield last
        last = CodedPicture(time, [packet])
    if last:
        yield last
