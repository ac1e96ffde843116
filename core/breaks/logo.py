"""The station's logo, which many take off for a break. It is learnt only when a break needs it."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Bytes, Floats, Pictures
from rerunwatch.core.spans import Span

EVERY_S = 0.9  # between the pictures that are kept
KEPT = 400  # of those, which is longer than most breaks
NEW_SCENE = 24  # luma levels by which a picture's centre differs, on average, from the last scene
MIN_SCENES, SCENES = 12, 48  # in fewer, a studio's set could pass for a logo
EDGE = 10  # luma levels across two pixels
STEADY = 0.7  # the share of scenes that show an edge of the logo
MIN_EDGES = 6  # both upright and level, since a letterbox has one kind only
LINE = 0.6  # of a corner's side; a longer edge is a border
SHOWN, GONE = 0.6, 0.3  # of the logo's edges
GLARE = 190  # of luma; against more, a white logo cannot be seen
STILL = 6  # luma levels by which the centre of a card may flicker

_ROWS, _COLUMNS = HEIGHT // 4, WIDTH * 3 // 10  # of a corner, which may be a 4:3 picture's
_Levels = NDArray[np.int16]


class _Sample(NamedTuple):
    """A third of a picture's pixels, since every feed keeps hundreds."""

    time: float
    corners: Bytes  # (4, rows, columns)
    middle: Bytes

    @classmethod
    def of(cls, time: float, luma: Bytes) -> Self:
        rows, columns = (np.s_[:_ROWS], np.s_[-_ROWS:]), (np.s_[:_COLUMNS], np.s_[-_COLUMNS:])
        middle = luma[_ROWS:-_ROWS:3, WIDTH // 7 : -WIDTH // 7 : 3].copy()
        return cls(time, np.array([luma[r, c] for r in rows for c in columns]), middle)

    @property
    def centre(self) -> Floats:
        return self.middle.astype(np.float32)


def _corners(samples: Sequence[_Sample]) -> _Levels:
    return np.array([sample.corners for sample in samples], np.int16)


def _edges(corners: _Levels) -> NDArray[np.int8]:
    """(samples, 4, 2, rows, columns): -1, 0 or 1 for upright edges, and then for level ones."""
    across = corners[..., 1:-1, 2:] - corners[..., 1:-1, :-2]
    down = corners[..., 2:, 1:-1] - corners[..., :-2, 1:-1]
    steps = np.stack([across, down], 2)
    return (steps >= EDGE).view(np.int8) - (steps <= -EDGE).view(np.int8)


class Logo:
    """Edges in one corner that outlast the programme's scenes, and that known spots lack."""

    def __init__(self, corner: int, signs: Floats) -> None:
        self._corner, self._signs = corner, signs
        self._seen: dict[float, bool | None] = {}

    def is_shown(self, sample: _Sample) -> bool | None:
        if sample.time not in self._seen:
            corners, marked = _corners([sample]), self._signs != 0
            share = (_edges(corners)[0, self._corner] * self._signs)[marked].mean()
            ground = corners[0, self._corner, 1:-1, 1:-1][marked.any(axis=0)]
            is_gone = share < GONE and np.median(ground) < GLARE
            self._seen[sample.time] = True if share > SHOWN else False if is_gone else None
        return self._seen[sample.time]


class KeptPictures:
    """About one small picture for each second of the last minutes. Key frames are enough."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=KEPT)
        self._scenes: deque[_Sample] = deque(maxlen=2 * SCENES)
        self._scene: Floats | None = None

    def push(self, pictures: Pictures) -> None:
        for number, time in enumerate(pictures.times.tolist()):
            if self._samples and time < self._samples[-1].time + EVERY_S:
                continue
            self._samples.append(sample := _Sample.of(time, pictures.luma[number]))
            centre = sample.centre
            if self._scene is None or np.abs(centre - self._scene).mean() > NEW_SCENE:
                self._scene = centre
                self._scenes.append(sample)

    def forget_scenes(self, span: Span) -> None:
        """They were in a break."""
        kept = [each for each in self._scenes if not span[0] <= each.time <= span[1]]
        self._scenes = deque(kept, self._scenes.maxlen)

    def learn_logo(self, spot: Span) -> Logo | None:
        """The logo that was on before a spot, if that spot was without it."""
        scenes = [each for each in self._scenes if each.time < spot[0]][-SCENES:]
        if len(scenes) < MIN_SCENES or len(inside := self._between(*spot)) < 2:
            return None
        usual, during = (_edges(_corners(each)).mean(0, np.float32) for each in (scenes, inside))
        steady = np.abs(usual) >= STEADY
        steady[:, 0] &= steady[:, 0].mean(axis=1, keepdims=True) < LINE
        steady[:, 1] &= steady[:, 1].mean(axis=2, keepdims=True) < LINE
        signs = np.sign(usual) * steady
        for corner in np.argsort(-steady.sum(axis=(1, 2, 3))).tolist():
            if steady[corner].sum(axis=(1, 2)).min() < MIN_EDGES:
                continue
            if (during[corner] * signs[corner])[steady[corner]].mean() < GONE:
                return Logo(corner, signs[corner])
        return None

    def without(self, logo: Logo, from_s: float, until_s: float) -> tuple[float, float | None]:
        """Going either way from a time: the last picture without the logo, and the next with it.

        One picture is not enough to show it, since a spot may have a mark in the same place.
        """
        samples, last_s = self._between(min(from_s, until_s), max(from_s, until_s)), from_s
        shown_s = None
        for sample in samples[:: 1 if until_s > from_s else -1]:
            if (shown := logo.is_shown(sample)) is False:
                last_s, shown_s = sample.time, None
            elif shown and shown_s is not None:
                return last_s, shown_s
            elif shown:
                shown_s = sample.time
        return last_s, None

    def is_card(self, start_s: float, end_s: float) -> bool:
        """Whether a stretch is one still picture with something on it."""
        centres = [each.centre for each in self._between(start_s, end_s)]
        if len(centres) < 3 or centres[0].std() < STILL:
            return False
        return all(np.quantile(np.abs(each - centres[0]), 0.98) < STILL for each in centres[1:])

    def _between(self, start_s: float, end_s: float) -> list[_Sample]:
        """Less the ends, where a time may be a few pictures out."""
        return [each for each in self._samples if start_s + 0.3 < each.time < end_s - 0.3]
