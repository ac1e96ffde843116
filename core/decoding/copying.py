"""A stretch of a feed's compressed packets, copied into an MPEG-TS file without decoding."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from math import inf
from typing import BinaryIO

import av
from av.container import OutputContainer

from rerunwatch.core.decoding.intake import Intake
from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.sound import SoundRing

_CARRIED = {"mpeg1video", "mpeg2video", "mpeg4", "h264", "hevc"}
_CARRIED_SOUND = {"mp2", "mp3", "aac", "aac_latm", "ac3", "eac3", "dts", "opus"}
_TICKS = 90_000  # a second, in MPEG-TS
_LONGEST_BURST_S = 1.0  # a longer step to the next one is a gap


class PacketCopy:
    """Follows a ring, so it may outlast it. The file plays wherever it is cut off."""

    def __init__(
        self, file: BinaryIO, intake: Intake | None, start_s: float, sounds: Sequence[SoundRing]
    ) -> None:
        """`start_s` is in the stream's own seconds. The copy starts at the key frame before it.

        Radio has no `intake`. Sound that MPEG-TS cannot carry is left out.
        """
        carried = [ring for ring in sounds if _is_carried(ring)]
        if intake and (codec := intake.decoder.context.name) not in _CARRIED:
            raise MediaError(f"MPEG-TS cannot carry {codec}")
        if not (intake or carried):
            raise MediaError("MPEG-TS cannot carry its sound")
        self.intake = intake
        self._from_s, self._last_dts = start_s, -inf
        self._output = av.open(file, "w", "mpegts", container_options={"flush_packets": "1"})
        if intake:
            self._stream = self._output.add_stream_from_template(intake.stream, opaque=True)
            start_s = next((time for time, _ in intake.ring.since(start_s)), start_s)
        self._sounds = [_SoundCopy(self._output, ring, start_s) for ring in carried]

    def catch_up(self) -> None:
        """Write what the rings have gained."""
        for sound in self._sounds:
            sound.catch_up()
        dts = 0
        for time, packet in self.intake.ring.since(self._from_s) if self.intake else ():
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


def _is_carried(ring: SoundRing) -> bool:
    """Sound with a header of its own needs FFmpeg to know its rate too."""
    if not (ring.stream and ring.bursts and ring.codec in _CARRIED_SOUND):
        return False
    return bool(ring.stream.codec_context.sample_rate or not ring.stream.codec_context.extradata)


class _SoundCopy:
    def __init__(self, output: OutputContainer, ring: SoundRing, start_s: float) -> None:
        assert ring.stream
        self._output, self._ring, self._decoder = output, ring, ring.decoder
        self._from_s, self._step_s, self._last_pts = start_s, 0.0, -inf
        self._stream = (
            output.add_stream_from_template(ring.stream)
            if ring.stream.codec_context.extradata
            else output.add_mux_stream(ring.codec, 48_000)  # the packets state their true rate
        )

    def catch_up(self) -> None:
        """A burst's packets are spread evenly up to the next one."""
        for burst, following in pairwise(self._ring.bursts):
            if burst.time_s < self._from_s or burst.decoder is not self._decoder:
                continue
            self._from_s = following.time_s
            if (length_s := following.time_s - burst.time_s) < _LONGEST_BURST_S:
                self._step_s = length_s / len(burst.packets)
            for number, packet in enumerate(burst.packets):
                pts = round((burst.time_s + number * self._step_s) * _TICKS)
                copy = av.Packet(bytes(packet))
                copy.pts = copy.dts = self._last_pts = int(max(pts, self._last_pts + 1))
                copy.time_base, copy.stream = Fraction(1, _TICKS), self._stream
                self._output.mux_one(copy)
