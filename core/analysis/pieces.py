"""Closing shots in pieces, with their signatures built picture by picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rerunwatch.core.analysis.cuts import CutDetector
from rerunwatch.core.pictures import appearance, blank, motion
from rerunwatch.core.pictures.planes import SMALL_HEIGHT, SMALL_WIDTH, Floats, Times
from rerunwatch.core.pictures.views import View

# A longer shot is closed in pieces, or its alert would wait for its end. The odd figure keeps
# clear of whole numbers of pictures, where rounding would decide.
PIECE_S = 1.39
MIN_SHOT_S = 0.6  # quicker cuts share a piece: a feed's few pictures could not follow them
MIN_PIECE_S = 0.3  # less is too little to look up
EDGE_CLASSES = (6.0, 24.0)  # luma steps that part no edge from a weak one, and weak from strong
MAPS = 5  # Y, Cb, Cr, edge density and block change


@dataclass(frozen=True)
class Piece:
    """A shot, or a part of a long one."""

    start_s: float
    end_s: float
    opens_shot: bool
    maps: Floats  # (MAPS, SMALL_HEIGHT, SMALL_WIDTH), means over its pictures
    motion: Floats | None  # counts of vectors; None where the stream gives none
    entropy: float  # of motion and appearance together; 0 for black, flat and bars
    _features: dict[View, Floats] = field(default_factory=dict, repr=False)

    def features(self, views: Sequence[View]) -> Floats:
        """A row for each view. The look-up, the next one and the history share the work."""
        if new := [view for view in views if view not in self._features]:
            self._features.update(zip(new, appearance.features(self.maps, new), strict=True))
        return np.array([self._features[view] for view in views])

    @cached_property
    def motion_roots(self) -> Floats | None:
        """The square roots of its distributions, as equation 5 takes them."""
        return None if self.motion is None else np.sqrt(motion.distributions(self.motion))


def _maps(small: Floats, before: Floats) -> Floats:
    """What each picture adds to its piece. `before` is the luma of the picture before each."""
    maps = np.zeros((len(small), MAPS, SMALL_HEIGHT, SMALL_WIDTH), np.float32)
    maps[:, :3] = small
    luma = small[:, 0]
    inner = luma[:, 1:, 1:]
    step = np.abs(inner - luma[:, 1:, :-1]) + np.abs(inner - luma[:, :-1, 1:])
    maps[:, 3, 1:, 1:] = (step > EDGE_CLASSES[0]).view(np.uint8) + (step > EDGE_CLASSES[1])
    np.square(luma - before, out=maps[:, 4])
    return maps


def appearance_entropy(picture: Floats) -> float:
    """Equation 3 over the centre's luma steps in place of motion vectors, on the same scale."""
    if blank.is_flat(picture) or blank.is_bars(picture):
        return 0.0
    luma = blank.centre(picture[0])
    steps = np.abs(luma[1:, 1:] - luma[:-1, :-1]).astype(np.intp).ravel()
    return motion.CELLS * motion.entropy((np.bincount(steps) / len(steps)).astype(np.float32))


def _with_motion(piece: Piece, fields: list[motion.Field]) -> Piece:
    if not fields:
        return piece
    counts, entropy = motion.count(fields), piece.entropy
    if entropy:  # in a flat picture, vectors are the encoder's noise
        entropy += motion.entropy(motion.distributions(counts))
    return replace(piece, motion=counts, entropy=entropy)


class PieceCloser:
    """Takes pictures and returns the pieces that they close. Memory does not grow."""

    def __init__(self) -> None:
        self.shots = 0  # closed so far
        self.start_s: float | None = None  # of the open piece
        self._cuts = CutDetector()
        self._cut_s = -np.inf
        self._opens_shot = True
        self._sum = np.zeros((MAPS, SMALL_HEIGHT, SMALL_WIDTH), np.float32)
        self._count = 0
        self._fields: list[motion.Field] = []
        self._last_luma: Floats | None = None

    def push(self, times: Times, small: Floats, fields: list[motion.Field]) -> list[Piece]:
        luma = small[:, 0]
        last = luma[:1] if self._last_luma is None else self._last_luma
        maps = _maps(small, np.concatenate([last, luma[:-1]]))
        self._last_luma = luma[-1:]
        self._fields += fields
        if self.start_s is None:
            self.start_s = float(times[0])
        closed, first = [], 0
        for index, (time, cut) in enumerate(
            zip(times.tolist(), self._cuts.push(times, small), strict=True)
        ):
            if cut:
                maps[index, 4] = 0  # a cut is no motion
            opens_shot = cut and time - self._cut_s >= MIN_SHOT_S
            if opens_shot or time - self.start_s >= PIECE_S:
                self._add(maps[first:index])
                closed += self.close(time)
                first, self.start_s, self._opens_shot = index, time, opens_shot
                if opens_shot:
                    self._cut_s = time
                    self.shots += 1
        self._add(maps[first:])
        return closed

    def _add(self, maps: Floats) -> None:
        self._sum += maps.sum(axis=0)
        self._count += len(maps)

    def close(self, end_s: float) -> list[Piece]:
        """End the open piece."""
        start_s, total, count = self.start_s, self._sum, self._count
        self._sum, self._count = np.zeros_like(total), 0
        fields, self._fields = self._fields, [f for f in self._fields if f.time > end_s]
        if start_s is None or not count or end_s - start_s < MIN_PIECE_S:
            return []
        maps = total / np.float32(count)
        piece = Piece(start_s, end_s, self._opens_shot, maps, None, appearance_entropy(maps[:3]))
        return [_with_motion(piece, [each for each in fields if start_s < each.time < end_s])]


class KeyFrameCloser:
    """Closes the shots of a feed that is skimmed. Each key frame is a piece."""

    def __init__(self) -> None:
        self._cuts = CutDetector()

    def push(
        self,
        times: Times,
        small: Floats,
        picture_s: float,
        read_motion: Callable[[], list[motion.Field]],
    ) -> list[Piece]:
        """`read_motion` is for the last picture. It is dear, so only a new shot gets motion."""
        cuts, each_maps = self._cuts.push(times, small), _maps(small, small[:, 0])
        *earlier, last = (
            Piece(time, time + picture_s, cut, maps, None, appearance_entropy(maps[:3]))
            for time, cut, maps in zip(times.tolist(), cuts, each_maps, strict=True)
        )
        fields = read_motion() if last.opens_shot and last.entropy else []
        return [*earlier, _with_motion(last, fields)]
