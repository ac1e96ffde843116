"""A recording's first and last seconds, kept to find what aired across its join with the next."""

from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np

from rerunwatch.core.airing import Airing
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.pieces import PIECE_S, PieceCloser
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.planes import SMALL_HEIGHT, SMALL_WIDTH, WIDTH, Bytes, Pictures
from rerunwatch.core.pictures.wavelet import small_planes
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.references.library import Library

EDGE_S = 5.0  # a longer part of an airing is recognised on its own
_STEP_S = 0.1  # between the pictures that are kept
_QUALITY = 80


@dataclass(frozen=True, slots=True)
class Edge:
    """Its times count from the recording's start if it is a head, or up to its end if a tail."""

    times: list[float]
    luma: bytes  # WebP, one picture under another
    chroma: bytes
    aspect: float

    @classmethod
    def of(cls, pictures: Pictures, zero_s: float, aspect: float) -> Self:
        _, firsts = np.unique(pictures.times // _STEP_S, return_index=True)
        kept = pictures[np.union1d(firsts, [len(pictures) - 1])]
        luma, chroma = kept.luma.reshape(-1, WIDTH), kept.chroma.reshape(-1, SMALL_WIDTH)
        packed = (images.to_webp(planes, _QUALITY, hurried=True) for planes in (luma, chroma))
        return cls((kept.times - zero_s).tolist(), next(packed), next(packed), aspect)

    def pictures(self, zero_s: float) -> Pictures:
        def unpacked(data: bytes, *shape: int) -> Bytes:
            return np.asarray(images.from_webp(data))[..., 0].reshape(len(self.times), *shape)

        luma, chroma = unpacked(self.luma, -1, WIDTH), unpacked(self.chroma, 2, SMALL_HEIGHT, -1)
        return Pictures(np.array(self.times) + zero_s, luma, chroma)


class EdgeCollector:
    def __init__(self) -> None:
        self._runs: list[Pictures] = []
        self._aspect = 1.0

    def push(self, batch: Batch) -> None:
        self._aspect = batch.aspect
        self._runs = [
            run
            for run in (*self._runs, batch.pictures, batch.reviewed)
            if len(run) and (run.times[0] < EDGE_S or run.times[-1] > batch.newest_s - 2 * EDGE_S)
        ]

    def edges(self, start_s: float, end_s: float) -> tuple[Edge, Edge] | None:
        """The head and the tail of a recording that ran between these times."""
        pictures = Pictures.merge(self._runs)
        head, tail = pictures.between(-inf, start_s + EDGE_S), pictures.between(end_s - EDGE_S, inf)
        if not (len(head) and len(tail)):
            return None
        return Edge.of(head, start_s, self._aspect), Edge.of(tail, end_s, self._aspect)


def across(tail: Edge, head: Edge, gap_s: float, library: Library) -> list[Airing]:
    """What aired on both sides of a join. The first recording ends at second EDGE_S."""
    after = head.pictures(EDGE_S + gap_s).between(EDGE_S, inf)
    pictures = Pictures.join([tail.pictures(EDGE_S), after])
    pipeline, closer, events = FeedPipeline(library), PieceCloser(), []
    for start_s in np.arange(0, pictures.times[-1] + _STEP_S, PIECE_S).tolist():
        if len(run := pictures.between(start_s, start_s + PIECE_S)):
            pieces = closer.push(run.times, small_planes(run), [])
            if run.times[-1] == pictures.times[-1]:
                pieces += closer.close(float(run.times[-1]) + _STEP_S)
            batch = Batch(run, head.aspect, _STEP_S, float(run.times[-1]), pieces)
            events += pipeline.push(batch).airings
    ended = (event.airing for event in (*events, *pipeline.flush().airings) if event.type == "end")
    return [each for each in ended if each.start_s < EDGE_S < (each.end_s or 0)]
