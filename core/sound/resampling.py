"""Decoded sound of any form to mono samples at one rate, and to its loudness."""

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


def form_of(frame: av.AudioFrame) -> tuple[str, int, int]:
    return frame.format.name, frame.layout.nb_channels, frame.sample_rate


class Resampler:
    """For an unbroken run of frames of one form, which starts at `start_s`.

    Frames are gathered until they are wanted: one by one, they cost three times as much.
    """

    def __init__(self, first: av.AudioFrame, start_s: float, *, metered: bool) -> None:
        if first.sample_rate < MIN_RATE:
            raise ValueError("the sound has no usable rate")
        self.form, self.start_s = form_of(first), start_s
        self._fifo = av.AudioFifo()
        self._mono = _graph(first, "aformat", f"flt:{RATE}:mono")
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
        start_s, parts, blocks = self.start_s + self._given / RATE, [np.zeros(0, np.float32)], []
        if gathered := self._fifo.read():
            gathered.pts = self._fifo.samples_read - gathered.samples
            gathered.time_base = Fraction(1, gathered.sample_rate)
            parts += [frame.to_ndarray()[0] for frame in _filtered(self._mono, gathered)]
            for frame in _filtered(self._meter, gathered) if self._meter else ():
                self._blocks += 1
                lufs = float(frame.metadata.get("lavfi.r128.M", "nan"))
                blocks.append((self.start_s + self._blocks * METER_STEP_S, lufs))
        samples = np.concatenate(parts)
        self._given += len(samples)
        return start_s, samples, blocks


def _graph(model: av.AudioFrame, name: str, arguments: str) -> Graph:
    graph = Graph()
    graph.threads = 1
    source = graph.add_abuffer(
        sample_rate=model.sample_rate,
        format=model.format.name,
        layout=model.layout.name,
        time_base=Fraction(1, model.sample_rate),
    )
    graph.link_nodes(source, graph.add(name, arguments), graph.add("abuffersink")).configure()
    return graph


def _filtered(graph: Graph, frame: av.AudioFrame) -> Iterator[av.AudioFrame]:
    graph.push(frame)
    with suppress(av.BlockingIOError):
        while True:
            yield cast(av.AudioFrame, graph.pull())
