"""A stretch of a feed's compressed packets, copied into an MPEG-TS file without decoding."""

from math import inf
from typing import BinaryIO

import av

from rerunwatch.core.decoding.intake import Intake
from rerunwatch.core.errors import MediaError

_CARRIED = {"mpeg1video", "mpeg2video", "mpeg4", "h264", "hevc"}


class PacketCopy:
    """Follows a ring, so it may outlast it. The file plays wherever it is cut off."""

    def __init__(self, file: BinaryIO, intake: Intake, start_s: float) -> None:
        """`start_s` is in the stream's own seconds. The copy starts at the key frame before it."""
        if (codec := intake.decoder.context.name) not in _CARRIED:
            raise MediaError(f"MPEG-TS cannot carry {codec}")
        self.intake = intake
        self._from_s, self._last_dts = start_s, -inf
        self._output = av.open(file, "w", "mpegts", container_options={"flush_packets": "1"})
        self._stream = self._output.add_stream_from_template(intake.stream, opaque=True)

    def catch_up(self) -> None:
        """Write what the ring has gained."""
        dts = 0
        for time, packet in self.intake.ring.since(self._from_s):
            dts = dts + 1 if packet.dts is None else packet.dts  # a second field has none
            if dts > self._last_dts:
                copy = av.Packet(bytes(packet))  # muxing would rescale the ring's own times
                copy.pts, copy.dts, copy.time_base = (
                    max(packet.pts or 0, dts),
                    dts,
                    packet.time_base,
                )
                copy.is_keyframe, copy.stream = packet.is_keyframe, self._stream
                self._output.mux_one(copy)
                self._last_dts = dts
                if packet.is_keyframe:
                    self._from_s = time

    def close(self) -> None:
        self._output.close()
