"""Whole shots, joined from their pieces."""

from dataclasses import dataclass
from typing import Literal

from rerunwatch.core import motion
from rerunwatch.core.batch import Batch
from rerunwatch.core.pictures import Floats
from rerunwatch.core.pieces import Piece

Transition = Literal["start", "cut", "fade", "dissolve"]


@dataclass(frozen=True, slots=True)
class Shot:
    start_s: float
    end_s: float
    transition: Transition  # how it begins
    entropy: float  # of motion and appearance together
    motion_entropy: float  # equation 3 alone
    motion: Floats | None  # counts of vectors


class ShotCloser:
    """Takes batches that hold every picture, and returns the shots that they close."""

    def __init__(self) -> None:
        self._open: list[Piece] = []
        self._transition: Transition = "start"

    def push(self, batch: Batch) -> list[Shot]:
        closed = []
        for piece in batch.pieces:
            if piece.opens_shot:
                closed += self.flush()
            self._open.append(piece)
        return closed

    def flush(self) -> list[Shot]:
        pieces, self._open = self._open, []
        if not pieces:
            return []
        counted = [piece.motion for piece in pieces if piece.motion is not None]
        counts = sum(counted[1:], counted[0]) if counted else None
        moving = 0.0 if counts is None else motion.entropy(motion.distributions(counts))
        entropy = max(piece.entropy for piece in pieces)
        shot = Shot(pieces[0].start_s, pieces[-1].end_s, self._transition, entropy, moving, counts)
        self._transition = "cut"
        return [shot]
