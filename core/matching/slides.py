"""Following a still, whose place in time only the changes of picture around it can tell."""

from collections import deque
from collections.abc import Callable, Iterable
from math import inf

import numpy as np

from rerunwatch.core.alignment.comparison import UNLIKE, Line
from rerunwatch.core.alignment.following import MARGIN_S, SPEEDS, Proposal
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.pictures.descriptors import visible
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Reference

# Other lettering on one template changes a picture by this residual, and coding by less. Damage
# may change it by more, but not for this long.
CHANGED, LASTING_S = 0.01, 0.8
# A smaller change counts if it is the one between two known slides, which coding does not make.
MIN_KNOWN_CHANGE, KNOWN_SLIDES = 0.001, 100
HALFWAY = 0.25  # of the residual across a change: the middle of a fade or a dissolve
# A picture that stays for a whole number of showings is that many, unless the feed may be frozen.
MAX_SHOWINGS, ON_TIME_S = 4, 0.3
REMEMBERED, TELLS_SPEED_S = 5, 2.0  # airings, and the movement from which one shows its speed


def change_s(samples: Samples, time: float, known: Floats, backward: bool) -> float | None:
    """When the picture at a time came, or went. None if the samples do not show it.

    `known` has the steps by which its descriptor would change to or from other slides.
    """
    at = min(int(samples.times.searchsorted(time - 1e-4)), len(samples) - 1)
    outward = samples[at::-1] if backward else samples[at:]
    residuals = 2 - 2 * (outward.descriptors @ outward.descriptors[0])
    along = np.abs((outward.descriptors - outward.descriptors[0]) @ known.T)
    is_known = (2 * along - residuals[:, None] > np.vecdot(known, known) / 2).any(axis=1)
    residuals = np.maximum(residuals, 2 * CHANGED * is_known)
    away = np.abs(outward.times - outward.times[0])
    for first in np.flatnonzero(np.diff(residuals > CHANGED, prepend=False))[::2]:
        after = residuals[first : away.searchsorted(away[first] + LASTING_S)]
        lasts = after.min() > CHANGED and away[-1] >= away[first] + LASTING_S
        if lasts or after.max() > UNLIKE:
            other = first + int((after >= HALFWAY * after.max()).argmax())
            return float(outward.times[other - 1 : other + 1].mean())
    return None


class FeedMemory:
    """The usual speeds at which a feed has lately played its spots, and the slides it resembled."""

    def __init__(self) -> None:
        self._seen: deque[float] = deque(maxlen=REMEMBERED)
        self._slides: dict[str, Floats] = {}  # the oldest first

    def steps_from(self, slide: Reference, view: View) -> Floats:
        """To each remembered slide that is too like it for a plain change. It is remembered too."""
        middle = slide.signatures.count // 2
        self._slides.pop(slide.name, None)
        self._slides[slide.name] = slide.signatures.descriptors(middle, middle + 1)[0]
        if len(self._slides) > KNOWN_SLIDES:
            del self._slides[next(iter(self._slides))]
        pictures = visible(np.array(list(self._slides.values())), view)
        sizes = np.vecdot(steps := pictures - pictures[-1], steps)
        small: Floats = steps[(sizes > MIN_KNOWN_CHANGE) & (sizes < 2 * CHANGED)]
        return small

    def note(self, airing: Sighting) -> None:
        is_timed = isinstance(airing, Slide) and airing.is_alone
        if is_timed or airing.stretch.telling_s > TELLS_SPEED_S:
            self._seen.append(min(SPEEDS, key=lambda each: abs(each - airing.line.speed)))

    @property
    def speeds(self) -> list[float]:
        """The likeliest first. Any is possible until one has been seen."""
        speeds = dict.fromkeys([1.0, *self._seen]) if self._seen else SPEEDS
        return sorted(speeds, key=self._seen.count, reverse=True)


class Slide(Sighting):
    """It starts where its picture comes, or where the showing before it ends."""

    def __init__(
        self,
        reference: Reference,
        view: View,
        proposal: Proposal,
        since: Callable[[float], Samples],
        before: "Slide | None",
        feed: FeedMemory,
    ) -> None:
        # A run is the showings that have no change of picture to be seen between them.
        self.showing: int = before.showing + 1 if before else 0  # how many came earlier
        self._run_start_s: float = before._run_start_s if before else proposal.line.origin_s
        self._feed = feed  # only its own speeds, as each lets some freezes pass for a run
        self.is_alone = False  # it came and went on time, with no further showing
        self._has_gone = False  # the run's end has been seen
        super().__init__(reference, view, proposal, since)
        # It began this early if the run turns out to be sped up.
        soonest_s = self._run_start_s + self.showing * self.signatures.duration_s / max(SPEEDS)
        if before and soonest_s - MARGIN_S < self.samples.times[0]:
            self.samples = since(soonest_s - MARGIN_S)
            self.refit(0)

    @classmethod
    def at(
        cls,
        reference: Reference,
        view: View,
        proposal: Proposal,
        since: Callable[[float], Samples],
        known: Iterable[Sighting],
        feed: FeedMemory,
    ) -> "Slide | None":
        """The showing that a proposal lies in. None if that is known, or has no start."""
        signatures, seed_s = reference.signatures, proposal.seed_s
        earliest_s = seed_s - signatures.duration_s
        samples, steps = since(earliest_s - MARGIN_S), feed.steps_from(reference, view)
        start_s, before = change_s(samples, seed_s, steps, backward=True), None
        start_s = -inf if start_s is None else start_s - signatures.lit[0]
        came_s = start_s
        for other in (each for each in known if isinstance(each, Slide)):
            if other.is_lettered_wrong and other.line.origin_s < came_s - ON_TIME_S:
                continue  # it began on another slide's picture
            if other.reference.family is reference.family and other.outlasts(start_s):
                start_s, before = other.end_s, other
        if not earliest_s < start_s <= seed_s or (before and before.showing + 1 >= MAX_SHOWINGS):
            return None
        proposal = proposal._replace(line=Line(start_s, feed.speeds[0]))
        return cls(reference, view, proposal, since, before, feed)

    @property
    def end_s(self) -> float:
        return self.line.to_feed(self.signatures.duration_s)

    def outlasts(self, time: float) -> bool:
        """Whether it is on past a time at any speed: its own is known only once it has gone."""
        return self.line.origin_s + self.signatures.duration_s / max(SPEEDS) > time + ON_TIME_S

    @property
    def repeatable_s(self) -> float:
        longest_s = MAX_SHOWINGS * self.signatures.duration_s / min(self._feed.speeds)
        return self._run_start_s + longest_s + ON_TIME_S - self.end_s

    @property
    def is_held_over(self) -> bool:
        """A showing that no change of picture began needs its own sound, where that is known."""
        unheard = (each for each in self.findings.differences if each.kind in ("sound", "silent"))
        unheard_s = sum(each.reference_end_s - each.reference_start_s for each in unheard)
        return self.showing > 0 and unheard_s > self.signatures.duration_s / 2

    def extend(self, samples: Samples, closely: bool) -> None:
        was_over = self.over
        super().extend(samples, closely)
        if was_over and not self._has_gone:  # the picture may go only after further showings
            self.refit(0)

    def refit(self, reach_s: float) -> None:
        """All the showings of a run share one speed, which its two ends tell."""
        (lit_start_s, lit_end_s), length_s = self.signatures.lit, self.signatures.duration_s
        came_s, went_s = (self._change_s(self._seed_s, way) for way in (True, False))
        half_s, speeds = self.track.step_s / 2, self._feed.speeds
        speed, shift_s = speeds[0], 0.0
        if came_s is not None and not self.showing:
            self._run_start_s = came_s + half_s - lit_start_s
        if went_s is not None:
            self._has_gone, run_s = True, went_s + half_s - self._run_start_s
            late = {
                (last, each): run_s - (last * length_s + lit_end_s) / each
                for last in range(self.showing, MAX_SHOWINGS)
                for each in (speeds if last else SPEEDS)
            }
            last, nearest = best = min(late, key=lambda each: abs(late[each]))
            if abs(late[best]) < ON_TIME_S:
                speed, shift_s = nearest, late[best] * (0 < self.showing == last)
                self.is_alone = not last
        origin_s = self._run_start_s + self.showing * length_s / speed + shift_s
        self.line, self.slack = Line(origin_s, speed), 1
        if self._has_gone and not origin_s <= self._seed_s < self.end_s:
            # The run's speed has moved this showing off the picture by which it was found.
            self._seed_s = (origin_s + self.end_s) / 2
        self._judge()

    def leaves_at(self, backward: bool) -> float | None:
        if backward:
            return max(self.stretch.reference_start_s - self.signatures.lit[0], 0)
        last_s = float(self.samples.times[max(self._last - 1, self._first)])
        # Its lettering proves a first showing, however long the feed then freezes on it.
        is_read = "lettering" in self.findings.checked and not self.differences
        has_aired = is_read and self.complete and not self.showing
        if (went_s := self._change_s(last_s, backward=False)) is None:
            waited_s = self.newest_s - self.stretch.end_s
            return 0 if has_aired and waited_s > self.repeatable_s + LASTING_S else None
        held_s, length_s = max(went_s - self.stretch.end_s, 0), self.end_s - self.line.origin_s
        on_time = abs(held_s - round(held_s / length_s) * length_s) < ON_TIME_S
        if has_aired or (on_time and held_s < self.repeatable_s and self.complete):
            return 0
        return inf if self.showing else held_s

    def _change_s(self, time: float, backward: bool) -> float | None:
        steps = self._feed.steps_from(self.reference, self.view)
        return change_s(self.samples, time, steps, backward)
