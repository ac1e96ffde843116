"""Decoded sound of any form to samples at one rate, and to its loudness."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.filter import Graph

from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.sound.levels import RATE
from rerunwatch.core.sound.loudness import Meter

MIN_RATE = 4000  # samples a second; a damaged header may state 1, which resampling would blow up
# From left and right, at the gain of FFmpeg's own mixing down.
MID_AND_SIDE = np.array([[1, 1], [1, -1]], np.float32) * np.float32(0.5**0.5)
# As sharp as FFmpeg's own filter, in half the time. What it lets through is 55 dB down, not 90.
_FILTER = "filter_size=18:kaiser_beta=5"
_MAX_GATHERED = 100_000  # samples of all channels: FFmpeg keeps buffers for the most that it met
NO_SAMPLES: Floats = np.zeros((2, 0), np.float32)


class Resampler:
    """For an unbroken run of frames of one form, which starts with `first` at `start_s`.

    Frames are gathered for up to a second or two: one by one, they cost three times as much.
    Samples have two rows: the mono mix, and the side, which is how left and right differ. The
    side is zero unless the sound is stereo and `metered`, as it is inside airings.
    """

    def __init__(self, first: av.AudioFrame, start_s: float, *, metered: bool) -> None:
        if first.sample_rate < MIN_RATE:
            raise ValueError("the sound has no usable rate")
        self.start_s, self._rate = start_s, first.sample_rate
        self._fifo, self._tick = av.AudioFifo(), Fraction(1, self._rate)
        layout = "stereo" if metered and first.layout.nb_channels == 2 else "mono"
        # In one step, FFmpeg would resample every channel before it mixed them down.
        mixing, resampling = f"fltp:{self._rate}:{layout}", f"{RATE}:osf=fltp:{_FILTER}"
        self._mixer = _graph(first, aformat=mixing, aresample=resampling)
        self._metering: tuple[Graph, Meter] | None = None
        if metered:
            channels = [channel.name for channel in first.layout.channels]
            self._metering = _graph(first, aformat="fltp"), Meter(self._rate, channels)
        self._most = _MAX_GATHERED // first.layout.nb_channels
        self._samples: list[Floats] = []
        self._blocks: list[tuple[float, float]] = []
        self._given = 0
        self.push(first)

    @property
    def end_s(self) -> float:
        return self.start_s + self._fifo.samples_written / self._rate

    def stop_metering(self) -> None:
        self._metering = None

    def push(self, frame: av.AudioFrame) -> bool:
        """False if it has another form, and so cannot be taken."""
        frame.pts = None
        try:
            self._fifo.write(frame)
        except ValueError:
            return False
        if self._fifo.samples > self._most:
            self._convert()
        return True

    def take(self) -> tuple[float, Floats, list[tuple[float, float]]]:
        """When the new samples start, the samples, and each new block's end and power."""
        self._convert()
        start_s, samples = (
            self.start_s + self._given / RATE,
            np.hstack([NO_SAMPLES, *self._samples]),
        )
        blocks, self._blocks, self._samples = self._blocks, [], []
        self._given += samples.shape[1]
        return start_s, samples, blocks

    def _convert(self) -> None:
        if not (gathered := self._fifo.read()):
            return
        gathered.pts, gathered.time_base = self._fifo.samples_read - gathered.samples, self._tick
        for rows in _filtered(self._mixer, gathered):
            both = MID_AND_SIDE @ rows if len(rows) == 2 else np.concatenate([rows, 0 * rows])
            self._samples.append(both)
        if self._metering:
            as_floats, meter = self._metering
            for rows in _filtered(as_floats, gathered):
                self._blocks += [(self.start_s + end_s, power) for end_s, power in meter.push(rows)]


def _graph(model: av.AudioFrame, **filters: str) -> Graph:
    """These filters in a row, each with its arguments."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_abuffer(
        sample_rate=model.sample_rate,
        format=model.format.name,
        layout=model.layout.name,
        time_base=Fraction(1, model.sample_rate),
    )
    nodes = [graph.add(name, arguments) for name, arguments in filters.items()]
    graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
    return graph


def _filtered(graph: Graph, frame: av.AudioFrame) -> Iterator[Floats]:
    """The samples that come out, with a row for each channel."""
    graph.push(frame)
    with suppress(av.BlockingIOError):
        while True:
            yield np.asarray(cast(av.AudioFrame, graph.pull()).to_ndarray(), np.float32)
