"""Whole shots: the stretches between transitions, with the signatures of their pieces."""

from collections import deque
from dataclasses import dataclass
from math import inf

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.pieces import PIECE_S, Piece, appearance_entropy
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.planes import Floats, Pictures
from rerunwatch.core.pictures.wavelet import small_planes
from rerunwatch.core.shots import block_matching
from rerunwatch.core.shots.transitions import Boundary, Transition, TransitionFinder

SAMPLE_S = 0.09  # between the pictures whose entropy is taken


@dataclass(frozen=True, slots=True)
class Shot:
    start_s: float
    end_s: float
    transition: Transition  # how it begins
    entropy: float  # of motion and appearance together; 0 for black, flat and bars
    motion_entropy: float  # equation 3 alone
    motion: Floats | None  # counts of vectors; None if it is flat, or too short to hold a piece


class ShotCloser:
    """Takes batches that hold every picture, and returns the shots that they close.

    Shots tile the video. Each is returned some seconds after its end, and memory does not grow.
    """

    def __init__(self) -> None:
        self._finder = TransitionFinder()
        self._opening: Boundary | None = None
        self._end_s = 0.0
        self._recent = Pictures.blank(0)  # those of the open piece
        # What waits for the boundaries around it: its time, and its vectors or entropy.
        self._counts: deque[tuple[float, Floats]] = deque()
        self._entropies: deque[tuple[float, float]] = deque()
        self._sampled_s = -inf
        self._motion: Floats | None = None
        self._samples, self._lit, self._entropy = 0, 0, 0.0  # the last is a sum

    def push(self, batch: Batch) -> list[Shot]:
        pictures, boundaries = batch.pictures, []
        self._recent = Pictures.join([self._recent, pictures])
        for piece in batch.pieces:
            self._add_motion(piece)
        if len(pictures):
            self._opening = self._opening or Boundary(float(pictures.times[0]), "start")
            self._end_s = float(pictures.times[-1]) + batch.picture_s
            self._recent = self._recent.between(pictures.times[-1] - PIECE_S, inf)
            small = small_planes(pictures)
            for time, picture in zip(pictures.times.tolist(), small, strict=True):
                if time - self._sampled_s >= SAMPLE_S:
                    self._entropies.append((time, appearance_entropy(picture)))
                    self._sampled_s = time
            boundaries = self._finder.push(pictures.times, small)
        closed = [self._close(boundary) for boundary in boundaries]
        self._gather(self._finder.settled_s)
        return closed

    def flush(self) -> list[Shot]:
        if self._opening is None:
            return []
        last = self._recent[-1:]  # it may be a shot of its own
        self._entropies.append((float(last.times[0]), appearance_entropy(small_planes(last)[0])))
        boundaries = [*self._finder.flush(), Boundary(self._end_s, "start")]
        closed = [self._close(boundary) for boundary in boundaries]
        self._opening = None
        return closed

    def _add_motion(self, piece: Piece) -> None:
        if not piece.entropy:  # in a flat picture, vectors are the encoder's noise
            return
        counts = piece.motion
        if counts is None or not counts.any():
            counts = block_matching.estimate(self._recent.between(piece.start_s, piece.end_s))
        if counts is not None:
            self._counts.append(((piece.start_s + piece.end_s) / 2, counts))

    def _gather(self, until_s: float) -> None:
        """Add what lies before this time to the open shot."""
        while self._counts and self._counts[0][0] < until_s:
            counts = self._counts.popleft()[1]
            self._motion = counts if self._motion is None else self._motion + counts
        while self._entropies and self._entropies[0][0] < until_s:
            entropy = self._entropies.popleft()[1]
            self._samples += 1
            self._lit += entropy > 0
            self._entropy += entropy

    def _close(self, boundary: Boundary) -> Shot:
        assert self._opening is not None
        self._gather(boundary.time)
        (start_s, transition), self._opening = self._opening, boundary
        lit = 2 * self._lit > self._samples  # the ends of its fades do not make a black shot lit
        counts, still = (self._motion, self._entropy / self._lit) if lit else (None, 0.0)
        moving = 0.0 if counts is None else motion.entropy(motion.distributions(counts))
        shot = Shot(start_s, boundary.time, transition, still + moving, moving, counts)
        self._motion, self._samples, self._lit, self._entropy = None, 0, 0, 0.0
        return shot
