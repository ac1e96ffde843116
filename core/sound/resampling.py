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

MIN_RATE = 4000  # samples a second; a damaged header may state 1, which resampling would blow up
METER_STEP_S = 0.1  # the filter measures a block this often
# From left and right, at the gain of FFmpeg's own mixing down.
MID_AND_SIDE = np.array([[1, 1], [1, -1]], np.float32) * np.float32(0.5**0.5)
_MID_ALONE = np.array([[1], [0]], np.float32)
NO_SAMPLES: Floats = np.zeros((2, 0), np.float32)


def form_of(frame: av.AudioFrame) -> tuple[str, int, int]:
    return frame.format.name, frame.layout.nb_channels, frame.sample_rate


class Resampler:
    """For an unbroken run of frames of one form, which starts at `start_s`.

    Frames are gathered until they are wanted: one by one, they cost three times as much.
    Samples have two rows: the mono mix, and the side, which is how left and right differ. The
    side is zero unless the sound is stereo and `metered`, as it is inside airings.
    """

    def __init__(self, first: av.AudioFrame, start_s: float, *, metered: bool) -> None:
        if first.sample_rate < MIN_RATE:
            raise ValueError("the sound has no usable rate")
        self.form, self.start_s = form_of(first), start_s
        self._fifo = av.AudioFifo()
        is_stereo = metered and first.layout.nb_channels == 2
        layout = "stereo" if is_stereo else "mono"
        # In one step, FFmpeg would resample every channel before it mixed them down.
        forms = (f"fltp:{rate}:{layout}" for rate in (first.sample_rate, RATE))
        self._mixer = _graph(first, "aformat", *forms)
        self._rows = MID_AND_SIDE if is_stereo else _MID_ALONE
        self._meter = _graph(first, "ebur128", "metadata=1") if metered else None
        self._given = self._blocks = 0

    @property
    def end_s(self) -> float:
        return self.start_s + self._fifo.samples_written / self.form[2]

    def stop_metering(self) -> None:
        self._meter = None

    def push(self, frame: av.AudioFrame) -> None:
        frame.pts = None
        self._fifo.write(frame)

    def take(self) -> tuple[float, Floats, list[tuple[float, float]]]:
        """When the new samples start, the samples, and each new block's end and LUFS."""
        start_s, parts, blocks = self.start_s + self._given / RATE, [NO_SAMPLES], []
        if gathered := self._fifo.read():
            gathered.pts = self._fifo.samples_read - gathered.samples
            gathered.time_base = Fraction(1, gathered.sample_rate)
            for frame in _filtered(self._mixer, gathered):
                parts.append(self._rows @ np.asarray(frame.to_ndarray(), np.float32))
            for frame in _filtered(self._meter, gathered) if self._meter else ():
                self._blocks += 1
                lufs = float(frame.metadata.get("lavfi.r128.M", "nan"))
                blocks.append((self.start_s + self._blocks * METER_STEP_S, lufs))
        samples = np.hstack(parts)
        self._given += samples.shape[1]
        return start_s, samples, blocks


def _graph(model: av.AudioFrame, name: str, *arguments: str) -> Graph:
    """A filter in a row, once with each of the arguments."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_abuffer(
        sample_rate=model.sample_rate,
        format=model.format.name,
        layout=model.layout.name,
        time_base=Fraction(1, model.sample_rate),
    )
    filters = [graph.add(name, each) for each in arguments]
    graph.link_nodes(source, *filters, graph.add("abuffersink")).configure()
    return graph


def _filtered(graph: Graph, frame: av.AudioFrame) -> Iterator[av.AudioFrame]:
    graph.push(frame)
    with suppress(av.BlockingIOError):
        while True:
            yield cast(av.AudioFrame, graph.pull())
