"""A clip made into an MP4 that plays anywhere: progressive H.264 in square pixels, and AAC."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.filter import Graph

from rerunwatch.core.errors import MediaError

MAX_WIDTH, MAX_HEIGHT = 1920, 1080  # what every phone decodes
SAMPLE_RATE = 48_000
MAX_JUMP_S = 10.0  # a clip that a fault split goes on with other timestamps
MAX_SLIP_S = 0.05  # of the sound against its timestamps, before it is padded or cut
_TICK = Fraction(1, 90_000)


def write_mp4(clip: Path, target: Path) -> None:
    """With every sound track, each as stereo."""
    try:
        with (
            av.open(str(clip), format="mpegts") as source,
            av.open(str(target), "w", "mp4", options={"movflags": "+faststart"}) as output,
        ):
            tracks: dict[int, _PictureTrack | _SoundTrack] = {}
            for video in source.streams.video[:1]:
                if video.codec_context.width:
                    tracks[video.index] = _PictureTrack(output, video)
            for sound in source.streams.audio:
                if sound.codec_context.sample_rate:
                    tracks[sound.index] = _SoundTrack(output)
            for index, frame, time in _frames(source, list(tracks)):
                tracks[index].add(frame, time)
            if not any(track.has_begun for track in tracks.values()):
                raise MediaError("has nothing that can be decoded")
            for track in tracks.values():
                track.finish()
    except av.FFmpegError as error:
        raise MediaError(f"cannot be converted: {error.strerror}") from None


def _frames(source: InputContainer, indexes: list[int]) -> Iterator[tuple[int, Any, float]]:
    """Each with its stream and its time from the start. A damaged packet costs only itself."""
    zero_s, last_s = (source.start_time or 0) / av.time_base, 0.0
    for packet in source.demux(*(source.streams[index] for index in indexes)):
        frames: list[Any] = []
        with suppress(av.FFmpegError):
            frames = packet.decode()
        for frame in frames:
            if frame.pts is not None and packet.stream:
                own_s = float(frame.pts * (packet.stream.time_base or _TICK))
                if abs(own_s - zero_s - last_s) > MAX_JUMP_S:
                    zero_s = own_s - last_s
                last_s = own_s - zero_s
                yield packet.stream.index, frame, last_s


class _PictureTrack:
    def __init__(self, output: OutputContainer, model: av.VideoStream) -> None:
        width = model.codec_context.width * float(model.sample_aspect_ratio or 1)
        height = model.codec_context.height
        scale = min(MAX_WIDTH / width, MAX_HEIGHT / height, 1)
        self._output = output
        self._stream = output.add_stream(
            "libx264", model.guessed_rate or 25, {"preset": "veryfast", "crf": "21"}
        )
        encoder = self._stream.codec_context
        encoder.width, encoder.height = (2 * round(n * scale / 2) for n in (width, height))
        encoder.pix_fmt, encoder.time_base = "yuv420p", _TICK
        self._size = f"{encoder.width}:{encoder.height}"
        self._graph: Graph | None = None
        self._form: object = None
        self._last = -1

    @property
    def has_begun(self) -> bool:
        return self._last >= 0

    def add(self, frame: av.VideoFrame, time: float) -> None:
        if (pts := round(time / _TICK)) <= self._last:
            return
        frame.pts, frame.time_base, self._last = pts, _TICK, pts
        if (form := (frame.width, frame.height, frame.format.name)) != self._form:
            self._filter(None)
            self._form, self._graph = form, (graph := Graph())
            graph.link_nodes(
                graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=_TICK),
                graph.add("yadif", "deint=interlaced"),
                graph.add("scale", f"{self._size}:out_range=tv"),
                graph.add("format", "yuv420p"),
                graph.add("buffersink"),
            ).configure()
        self._filter(frame)

    def finish(self) -> None:
        self._filter(None)
        self._output.mux(self._stream.encode(None))

    def _filter(self, frame: av.VideoFrame | None) -> None:
        if graph := self._graph:
            graph.vpush(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while shown := graph.vpull():
                    shown.pict_type = av.video.frame.PictureType.NONE  # or the source's is forced
                    self._output.mux(self._stream.encode(shown))


class _SoundTrack:
    def __init__(self, output: OutputContainer) -> None:
        self._output = output
        self._stream = output.add_stream("aac", SAMPLE_RATE, layout="stereo")
        self._resampler = av.AudioResampler()
        self._form: object = None
        self._samples = 0

    @property
    def has_begun(self) -> bool:
        return self._samples > 0

    def add(self, frame: av.AudioFrame, time: float) -> None:
        # A break often switches between 5.1 and stereo.
        if (form := (frame.sample_rate, frame.layout.name, frame.format.name)) != self._form:
            self._form, self._resampler = form, av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
        gap_s = time - self._samples / SAMPLE_RATE
        if gap_s > MAX_SLIP_S:
            self._encode(np.zeros((2, round(gap_s * SAMPLE_RATE)), np.float32))
        if gap_s > -MAX_SLIP_S:
            frame.pts = None
            for each in self._resampler.resample(frame):
                self._encode(each.to_ndarray())

    def finish(self) -> None:
        self._output.mux(self._stream.encode(None))

    def _encode(self, samples: Any) -> None:
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.sample_rate, frame.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
        frame.pts = self._samples
        self._samples += frame.samples
        self._output.mux(self._stream.encode(frame))
