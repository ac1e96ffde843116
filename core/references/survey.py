"""What a reference's file shows from end to end: its black bars, and its runs of pictures."""

from array import array
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby, pairwise

import numpy as np

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.pictures import blank
from rerunwatch.core.pictures.planes import BLACK, HEIGHT, WIDTH, Floats
from rerunwatch.core.pictures.views import WIDESCREEN, WINDOWBOX, View, own_view
from rerunwatch.core.pictures.wavelet import small_planes

# Shares of a picture that differ from the picture before.
STILL_CHANGE = 0.005  # coding noise, or a time code
GRAPHIC_CHANGE = 0.12  # a clock's sweep
MOVING_CHANGE = 0.03
CUT_CHANGE = 0.5
MIN_CARD_S = 2.0  # a still that is shorter is not parted from the pictures beside it
PLAIN_SHARE = 0.4  # of a picture that has one level: the background of lettering
BLACK_PEAK = 3.0  # levels above black, in the brightest part of a black picture
_LIT = BLACK + 10
_NTSC_LINES = (240, 480, 486, 512)


def master_view(aspect: float, lines: int | None) -> View:
    """As a feed's own view, but 3:2 is taken at its word unless it may be unflagged NTSC."""
    if 1.42 < aspect < 1.52 and lines not in _NTSC_LINES:
        return View(width=WIDESCREEN / aspect)
    return own_view(aspect)


def changed_shares(luma: Floats, last: Floats | None) -> list[float]:
    """Of each small picture, the share that differs from the one before it."""
    before = np.concatenate([luma[:1] if last is None else last, luma[:-1]])
    shares: list[float] = (np.abs(luma - before) > blank.FROZEN_CHANGE).mean(axis=(1, 2)).tolist()
    return shares


class Kind(Enum):
    BLACK = auto()
    BARS = auto()
    PICTURE = auto()


@dataclass(frozen=True, slots=True)
class Run:
    kind: Kind
    start_s: float
    end_s: float
    change: float  # what most of its pictures stay within
    plain: bool
    fades_in: bool
    fades_out: bool
    held_s: float  # for how long its last picture stands

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def graphic(self) -> bool:
        return self.kind is not Kind.PICTURE or self.change <= GRAPHIC_CHANGE

    @property
    def still(self) -> bool:
        return self.change <= STILL_CHANGE


class Survey:
    """Takes a file's batches. Keeps a few numbers for each picture."""

    def __init__(self) -> None:
        self.picture_s = 0.0
        self._times = array("d")
        self._kinds: list[Kind] = []
        self._changed = array("d")  # the share of the picture that differs from the last
        self._peaks = array("f")
        self._plain = bytearray()
        self._last: Floats | None = None
        self._lit = np.zeros((HEIGHT, WIDTH))
        self._samples = 0

    def push(self, batch: Batch) -> None:
        if not len(batch.pictures):
            return
        small = small_planes(batch.pictures)
        luma = small[:, 0]
        before = self._last
        peaks = luma.max(axis=(1, 2)).tolist()
        self._last, self.picture_s = luma[-1:], batch.picture_s
        self._times.extend(batch.pictures.times.tolist())
        self._changed.extend(changed_shares(luma, before))
        self._peaks.extend(peaks)
        level = np.abs(luma - np.median(luma, axis=(1, 2), keepdims=True)) < blank.FLAT_RANGE / 2
        self._plain.extend((level.mean(axis=(1, 2)) > PLAIN_SHARE).tolist())
        for picture, peak in zip(small, peaks, strict=True):
            bars = Kind.BARS if blank.is_bars(picture) else Kind.PICTURE
            self._kinds.append(Kind.BLACK if peak < BLACK_PEAK else bars)
        if self._kinds[-1] is Kind.PICTURE:
            self._lit += batch.pictures.luma[-1] > _LIT
            self._samples += 1

    def view(self, own: View) -> View:
        """The tighter view, where bars are part of the file and a 16:9 picture fills the rest."""
        if not self._samples:
            return own
        boxed = WINDOWBOX if own == View() else View(width=1 / own.height, height=1 / own.width)
        lit = self._lit / self._samples
        top, left = round(HEIGHT * (1 - boxed.height) / 2), round(WIDTH * (1 - boxed.width) / 2)
        outside = np.ones_like(lit, bool)
        outside[max(top - 1, 0) : HEIGHT - top + 1, max(left - 1, 0) : WIDTH - left + 1] = False
        if not outside.any():
            return own
        middle = max(HEIGHT // 4, top)
        sides = lit[middle : HEIGHT - middle + 1, [left + 3, WIDTH - left - 4]]
        return boxed if lit[outside].mean() < 0.08 and sides.mean() > 0.25 else own

    def runs(self) -> list[Run]:
        """Black, bars and pictures in turn. A card that is cut to or from is a run of its own."""
        bounds = [0]
        for kind, group in groupby(self._kinds):
            first, last = bounds[-1], bounds[-1] + len(list(group))
            bounds += [*(self._card_cuts(first, last) if kind is Kind.PICTURE else ()), last]
        return [self._run(first, last) for first, last in pairwise(bounds)]

    def _card_cuts(self, first: int, last: int) -> list[int]:
        cuts = [n for n in range(first + 1, last) if self._changed[n] > CUT_CHANGE]
        ends = {cuts[0]: (first, cuts[0]), cuts[-1]: (cuts[-1], last)} if cuts else {}
        if len(cuts) == 1 and self._is_card(first, cuts[0]):
            return cuts
        return [cut for cut, span in ends.items() if self._is_card(*span)]

    def _is_card(self, first: int, last: int) -> bool:
        run = self._run(first, last)
        return run.still and run.plain and run.length_s >= MIN_CARD_S - 1e-3

    def _run(self, first: int, last: int) -> Run:
        times, peaks = self._times, self._peaks[first:last]
        end_s = times[last] if last < len(times) else times[-1] + self.picture_s
        moving = (n for n in range(last - 1, first, -1) if self._changed[n] > MOVING_CHANGE)
        return Run(
            kind=self._kinds[first],
            start_s=times[first],
            end_s=end_s,
            # A countdown's sweep moves all the time, and its number changes once a second.
            change=float(np.quantile(self._changed[first + 1 : last] or [0], 0.85)),
            plain=2 * sum(self._plain[first:last]) > last - first,
            fades_in=peaks[0] < peaks[:6][-1] / 2,
            fades_out=peaks[-1] < peaks[-6:][0] / 2,
            held_s=end_s - times[next(moving, last - 1)],
        )
