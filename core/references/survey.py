"""Where the programme is in a reference's file: inside its black bars, and after its leader."""

from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

import numpy as np

from rerunwatch.core.analysis import blank
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.analysis.pictures import BLACK, HEIGHT, WIDTH, Floats, Span
from rerunwatch.core.analysis.views import CENTRE_CUT, FULL, LETTERBOX, WINDOWBOX, View
from rerunwatch.core.analysis.wavelet import small_planes

MAX_LEADER_S = 300.0
MASTERING_CODECS = {"prores", "dnxhd", "jpeg2000", "v210"}
GRAPHIC_CHANGE = 0.12  # a slate or a clock changes at most this share of itself in a picture
HOLD_S = 10.0  # British delivery rules freeze the last picture for this long
_LIT = BLACK + 10


class _Kind(Enum):
    BLACK = auto()
    BARS = auto()
    PICTURE = auto()


@dataclass(frozen=True, slots=True)
class _Run:
    kind: _Kind
    start_s: float
    end_s: float
    graphic: bool  # it stands still for the most part

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class Survey:
    """Takes a file's batches. Keeps a few numbers for each picture."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._kinds: list[_Kind] = []
        self._changed: list[float] = []  # the share of the picture that differs from the last
        self._peaks: list[float] = []
        self._last: Floats | None = None
        self._lit = np.zeros((HEIGHT, WIDTH))
        self._samples = 0
        self._picture_s = 0.0

    def push(self, batch: Batch) -> None:
        if not len(batch.pictures):
            return
        small = small_planes(batch.pictures)
        luma = small[:, 0]
        before = np.concatenate([luma[:1] if self._last is None else self._last, luma[:-1]])
        peaks = luma.max(axis=(1, 2)).tolist()
        self._last, self._picture_s = luma[-1:], batch.picture_s
        self._times += batch.pictures.times.tolist()
        self._changed += (np.abs(luma - before) > blank.FROZEN_CHANGE).mean(axis=(1, 2)).tolist()
        self._peaks += peaks
        for picture, peak in zip(small, peaks, strict=True):
            bars = _Kind.BARS if blank.is_bars(picture) else _Kind.PICTURE
            self._kinds.append(_Kind.BLACK if peak < 3 else bars)
        if self._kinds[-1] is _Kind.PICTURE:
            self._lit += batch.pictures.luma[-1] > _LIT
            self._samples += 1

    def view(self, own: View) -> View:
        """The tighter view, where bars are part of the file and lit pictures fill the rest."""
        boxed = {CENTRE_CUT: LETTERBOX, FULL: WINDOWBOX}.get(own)
        if boxed is None or not self._samples:
            return own
        lit = self._lit / self._samples
        top, left = round(HEIGHT * (1 - boxed.height) / 2), round(WIDTH * (1 - boxed.width) / 2)
        outside = np.ones_like(lit, bool)
        outside[top - 1 : HEIGHT - top + 1, max(left - 1, 0) : WIDTH - left + 1] = False
        sides = lit[HEIGHT // 4 : -HEIGHT // 4, [left + 3, WIDTH - left - 4]]
        return boxed if lit[outside].mean() < 0.08 and sides.mean() > 0.25 else own

    def programme(self, mastered: bool) -> Span | None:
        """The in and out points of a master, or None for a file that has no leader."""
        runs = self._runs()
        first = self._first_run(runs, mastered)
        if first is None:
            return None
        last = [run for run in runs if run.kind is _Kind.PICTURE][-1]
        start, end = np.searchsorted(self._times, (runs[first].start_s, last.end_s - 1e-6)).tolist()
        start_s, end_s = runs[first].start_s, last.end_s
        # A fade's outermost picture is black, but belongs to the programme.
        if self._fades(start, 1) and runs[first - 1].kind is _Kind.BLACK:
            start_s -= self._picture_s
        moving = [i for i in range(start + 1, end) if self._changed[i] > 0.03]
        if moving and end_s - self._times[moving[-1]] >= HOLD_S:
            end_s -= HOLD_S
        return start_s, end_s

    def _fades(self, index: int, direction: int) -> bool:
        inner = self._peaks[min(max(index + 5 * direction, 0), len(self._peaks) - 1)]
        return self._peaks[index] < inner / 2

    def _runs(self) -> list[_Run]:
        runs, first = [], 0
        ends = [*self._times[1:], *(time + self._picture_s for time in self._times[-1:])]
        for kind, group in groupby(self._kinds):
            last = first + len(list(group))
            # A countdown's sweep moves all the time, and its number changes once a second.
            graphic = np.quantile(self._changed[first + 1 : last] or [0], 0.85) <= GRAPHIC_CHANGE
            runs.append(_Run(kind, self._times[first], ends[last - 1], bool(graphic)))
            first = last
        return runs

    @staticmethod
    def _first_run(runs: list[_Run], mastered: bool) -> int | None:
        """The run after the last pause that only bars and graphics come before."""
        first, bars, shown_s = None, False, 0.0
        for index, run in enumerate(runs):
            if run.kind is _Kind.PICTURE and index:
                before = runs[index - 1]
                pause_s = before.length_s if before.kind is _Kind.BLACK else 0.0
                if bars:
                    found = pause_s >= 0.8 or first is None
                elif mastered:
                    found = pause_s >= 0.8 and shown_s >= 2
                else:  # a spot may open with a title and a pause, though hardly such long ones
                    found = pause_s >= 1.5 and shown_s >= 5
                first = index if found else first
            if not run.graphic or run.end_s > MAX_LEADER_S:
                break
            bars |= run.kind is _Kind.BARS and run.length_s >= 1
            shown_s += run.length_s if run.kind is _Kind.PICTURE else 0.0
        return first
