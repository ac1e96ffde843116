"""What FFmpeg's demuxers need: safe options, and help where a container says too little."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from typing import Any

import av
from av.container import Flags, InputContainer
from av.stream import Disposition, Stream
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.timeline import LONGEST_LOSS_S, Packet

LONGEST_GAP_S = 10.0  # where a clock can be reset, a longer step is a jump unless data was lost
NOT_VIDEO = "is not video, or is damaged or truncated"
NO_PROBE = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
SHORT_PROBE = {"analyzeduration": "500000", "fpsprobesize": "0"}
_COUNTER_BITS = {"mpegts": 33, "mpeg": 33, "flv": 32, "live_flv": 32, "rtsp": 0}
_NO_DISPLAY_TIMES = ("h264", "hevc", "avi", "asf")
_MISSING_S = 0.5  # of a file's stated length, before it counts as truncated
_UNKNOWN_WAVE_BYTES = 0x7FFF_0000  # RF64, and what was written to a pipe, state this or more


@dataclass(frozen=True)
class Clocking:
    """How far a container's timestamps can be trusted."""

    longest_gap_s: float = LONGEST_LOSS_S
    bits: int = 0
    dated: bool = False


def clocking_of(container: InputContainer, *, silence_s: float, dated: bool) -> Clocking:
    """`silence_s` is how long the source may stop without failing."""
    bits = _COUNTER_BITS.get(container.format.name)
    if bits is None and not dated:
        return Clocking()
    return Clocking(max(LONGEST_GAP_S, silence_s), bits or 0, dated)


def open_container(
    file: Any, protocols: str = "none", options: dict[str, str] | None = None, **settings: Any
) -> InputContainer:
    """Open a demuxer that can reach nothing but `protocols`, whatever its input asks for."""
    options = {"protocol_whitelist": protocols, "correct_ts_overflow": "0", **(options or {})}
    if av.__version__.startswith("18."):  # later releases never fail on metadata that is not UTF-8
        settings["metadata_errors"] = "replace"
    container: InputContainer = av.open(file, "r", container_options=options, **settings)
    # Making up timestamps can make FFmpeg read ahead without limit. The timeline does it instead.
    container.flags &= ~Flags.gen_pts.value
    return container


def open_file(descriptor: int, **options: str) -> InputContainer:
    """FFmpeg never sees the name, so it cannot take it for a protocol or a pattern."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    return open_container("fd:", "fd", {"fd": str(descriptor), **options})


def packets_of(container: InputContainer, streams: list[Stream]) -> Iterator[Packet]:
    with suppress(IndexError):  # PyAV 18 trips at the very end if a stream appeared after opening
        yield from container.demux(*streams)


def fraction(ratio: "av.AVRational | Fraction | None") -> Fraction:
    """PyAV's ratios differ in type between its releases. One that is not known gives zero."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def videos_of(container: InputContainer) -> list[VideoStream]:
    """The streams of moving pictures, the likeliest first."""
    if container.format.name.endswith(("_pipe", "image2", "tty")):
        raise MediaError("is a still picture or text, not video")
    best = container.streams.best("video")
    videos = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    return sorted(videos, key=lambda stream: stream is not best)


def learn_format(packet: Packet, stream: VideoStream) -> tuple[bool, Fraction | None]:
    """Whether the stream can be decoded from this packet on, and its picture rate if known.

    Where the demuxer has not probed the stream, this fills in its codec context's picture size.
    """
    context = stream.codec_context
    if context is None:
        return False, None
    if context.width and context.format:
        return True, fraction(context.framerate or stream.guessed_rate) or None
    trial = spare_decoder(stream)
    with suppress(av.FFmpegError):
        trial.decode(packet)
    if not (trial.width and trial.height):
        return False, None
    context.width, context.height = trial.width, trial.height
    if trial.format:
        context.pix_fmt = trial.format.name
    if trial.sample_aspect_ratio:
        context.sample_aspect_ratio = trial.sample_aspect_ratio
    if trial.framerate:
        context.framerate = trial.framerate
    return True, fraction(trial.framerate) or None


def spare_decoder(stream: VideoStream) -> VideoCodecContext:
    decoder = av.CodecContext.create(stream.codec_context.codec)
    assert isinstance(decoder, VideoCodecContext)
    decoder.extradata = stream.codec_context.extradata
    decoder.thread_count = 1
    decoder.options = {"skip_loop_filter": "all", "skip_idct": "all", "flags2": "showall"}
    return decoder


def lacks_display_order(stream: VideoStream) -> bool:
    """Whether pictures are reordered and only the decoder can tell how."""
    context = stream.codec_context
    return (
        stream.container.format.name in _NO_DISPLAY_TIMES
        and context.name in ("h264", "hevc", "mpeg4")
        and bool(context.has_b_frames)
    )


class DisplayOrder:
    """Times packets by the order in which a decoder of its own shows their pictures."""

    _MAX_HELD = 64

    def __init__(self, stream: VideoStream, rate: Fraction | None) -> None:
        self._decoder = spare_decoder(stream)
        assert stream.time_base
        self._frame = 1 / Fraction(rate or 25) / fraction(stream.time_base)
        self._held: deque[tuple[int, Packet]] = deque()
        self._ranks: dict[int, int] = {}
        self._taken = self._shown = 0

    def take(self, packet: Packet) -> Iterator[Packet]:
        packet.pts, packet.dts = self._taken, None
        self._held.append((self._taken, packet))
        self._taken += 1
        return self._release(packet, self._MAX_HELD)

    def flush(self) -> Iterator[Packet]:
        return self._release(None, 0)

    def _release(self, packet: Packet | None, hold: int) -> Iterator[Packet]:
        with suppress(av.FFmpegError):
            for frame in self._decoder.decode(packet):
                if frame.pts is not None and self._held and frame.pts >= self._held[0][0]:
                    self._ranks[frame.pts] = self._shown
                self._shown += 1
        while self._held and (self._held[0][0] in self._ranks or len(self._held) > hold):
            number, ready = self._held.popleft()
            rank = self._ranks.pop(number, None)
            ready.pts = None if rank is None else round(rank * self._frame)
            yield ready


def _states_length(container: InputContainer) -> bool:
    """Otherwise its length is FFmpeg's guess."""
    if container.format.name == "mp3":  # only an encoder's header gives it a start after zero
        return bool(container.start_time)
    return container.format.name not in ("mpeg", "mpegvideo", "m4v", "aac", "ac3", "eac3")


def _lacking_in_wave(descriptor: int, size: int) -> int:
    """How many bytes more than it has a WAV file's header states."""
    stated = int.from_bytes(os.pread(descriptor, 4, 4), "little")
    return max(stated + 8 - size, 0) if stated < _UNKNOWN_WAVE_BYTES else 0


def check_whole(descriptor: int) -> None:
    """Raise if a file's data stops before the end that its header or index states."""
    size = os.fstat(descriptor).st_size
    with open_file(descriptor) as container:
        stated_s = (container.duration or 0) / av.time_base
        for stream in container.streams.video:
            entries = stream.index_entries
            if len(entries) and entries[-1].pos + entries[-1].size > size:
                raise MediaError("is truncated: its index lists pictures past its end")
            if container.format.name == "avi":  # FFmpeg scales the length down to what is there
                stated_s = max(stated_s, float(stream.frames * (stream.time_base or 0)))
        if container.format.name == "wav" and container.streams.audio:  # and so it does here
            bit_rate = container.streams.audio[0].codec_context.bit_rate or inf
            stated_s += _lacking_in_wave(descriptor, size) * 8 / bit_rate
        if not _states_length(container):
            return
        # Every stream counts, since the sound may well outlast the pictures.
        found_s = 0.0
        for packet in container.demux():
            ticks = packet.dts if packet.pts is None else packet.pts
            if ticks is not None:
                found_s = max(found_s, (ticks + (packet.duration or 0)) * float(packet.time_base))
    if found_s < stated_s - _MISSING_S:
        raise MediaError(f"is truncated: it holds {found_s:.1f} s of its stated {stated_s:.1f} s")
