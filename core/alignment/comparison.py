"""The finer comparison: a feed's pictures against a reference's, one by one.

A *residual* is the squared distance between two descriptors: 0 for the same picture, about 2 for
unrelated ones. *Evidence* is a log ratio that favours this very moment of a scene over another.
"""

from typing import NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from rerunwatch.core.alignment.gaps import idle_pictures, left_behind
from rerunwatch.core.pictures.descriptors import flatness, unit
from rerunwatch.core.pictures.planes import Floats, Indices, Mask, Times
from rerunwatch.core.pictures.samples import Samples

NOISE, WORST_NOISE = 0.0002, 0.0012  # the residual that coding leaves between equal pictures

# Fitting a line. A picture's gain is the log of UNLIKE over its residual.
UNLIKE = 0.4  # the residual past which pictures earn nothing
MISMATCH_COST = 0.3  # the most gain that one loses; it pins a still picture between its cuts
FLAT_DISCOUNT = 0.9  # the share of its gain that a flat picture loses, as it fits any other
SPEED_COST = 2.0, 0.1  # what another speed must gain over the normal one: in all, and a picture
TIED_GAIN = 1.0, 0.03  # offsets this near the best do as well: in all, and a picture
_SWEPT_AT_ONCE = 96  # pictures

# Taking out a chain's bias.
BIAS_SAMPLES = 48  # pictures; more would cost time and tell no more
SAME_SHOT = 0.93  # the cosine from which two pictures share a bias
TOO_FEW = 3  # pictures, from which a bias cannot be told from a wrong offset

# How a picture looks. The scores of looks and of change add up to between -1 and 1.
LOOKS_ALIKE = 0.45  # the residual at which looks score 0: a little past UNLIKE, to bear damage
LOOKS_SLOPE = 0.3  # the residual that costs one point
BEST_LOOKS = 0.25  # the whole scene looks alike, so looks alone earn little
FAINT_NOISE = 0.5  # the residual that noise gives a picture, for each unit of its flatness
GUESS_SHARE = 0.15  # of a sparse track's movement, by which a guessed picture may be off
MAX_ALLOWANCE = 0.4  # the most residual that those two excuse
FAINT = 0.02, 0.1  # flatness that both pictures, and one, have in a fade or a very dark shot
FAINT_LOOKS = 0.1  # the least score there, where descriptors are mostly noise
_ON_TIME_FIRST = np.array([1, 2, 2], np.float32)  # a neighbour must halve the residual to count

# How a picture has changed.
QUICK_S, SLOW_S = 0.44, 1.4  # the times over which changes are taken, and other offsets tried
SLIGHT = 0.01  # a residual over QUICK_S that is too near the noise, so that SLOW_S is tried
CHANCE_ALIKE, SURELY_ALIKE = 0.5, 0.75  # shares of two changes in common, which score 0 and 1
WORST_CHANGE = -1.5  # a score low enough to outweigh the best looks
OWN_CHANGE_SHARE, DOUBT_TIMES = 0.3, 4  # of the feed's change and of doubt, taken for noise
EXACT_COST, EXACT = 0.1, 0.01  # the most that change costs a match: this, and 1 for each EXACT

# Evidence.
SAME_SHARE, OTHER_SHARE = 0.02, 0.5  # of a movement, left unexplained at the same or another moment
MAX_FOR, MAX_AGAINST = 2.5, 1.0  # from one picture, so that no moment decides alone
CONCLUSIVE = 1.0  # evidence that gives a picture the full score
MOSTLY_LIT = 0.5  # one less the flatness, for a picture from which a slow change is taken


class DescriptorTrack(Protocol):
    """Descriptors at an even pace: a reference's, or a feed's history."""

    step_s: float
    sparse: bool  # most of them are guessed from the pictures on either side

    @property
    def count(self) -> int: ...

    def descriptors(self, first: int, last: int) -> Floats: ...


class Line(NamedTuple):
    """The map from feed time to reference time."""

    origin_s: float  # when the reference's first picture is, or would be, shown
    speed: float

    def to_reference(self, time: float) -> float:
        return (time - self.origin_s) * self.speed

    def to_feed(self, time: float) -> float:
        return self.origin_s + time / self.speed

    @property
    def inverse(self) -> "Line":
        return Line(self.to_reference(0), 1 / self.speed)

    def numbers(self, times: Times, track: DescriptorTrack) -> Indices:
        return np.rint((times - self.origin_s) * (self.speed / track.step_s)).astype(np.intp)


class Fit(NamedTuple):
    line: Line
    gain: float  # for each picture
    slack: int  # how many other offsets do about as well


def _rows(track: DescriptorTrack, numbers: Indices) -> tuple[Floats, Indices]:
    """The part of the track that holds these numbers, and their places in it, clamped."""
    first = min(max(int(numbers.min()), 0), track.count - 1)
    last = min(max(int(numbers.max()), 0), track.count - 1)
    return track.descriptors(first, last + 1), np.minimum(
        np.maximum(numbers - first, 0), last - first
    )


def targets(track: DescriptorTrack, line: Line, times: Times) -> Floats:
    """The reference's descriptors at these feed times."""
    rows, places = _rows(track, line.numbers(times, track))
    return rows[places]


def fit(
    track: DescriptorTrack,
    times: Times,
    seen: Floats,
    pivot_s: float,
    places: range,
    speeds: list[float],
    unlike: float = UNLIKE,
) -> Fit:
    """The best line that shows one of the track's `places` at `pivot_s`."""
    steps = np.rint(np.multiply.outer(speeds, (times - pivot_s) / track.step_s)).astype(np.intp)
    cost = SPEED_COST[0] + SPEED_COST[1] * len(times)
    totals = np.array([[0 if speed == 1 else -cost] for speed in speeds], np.float32)
    # A few pictures at a time, or each would be compared with the track under all the others.
    for at in range(0, len(times), _SWEPT_AT_ONCE):
        some = slice(at, at + _SWEPT_AT_ONCE)
        totals = totals + _sweep(track, seen[some], steps[:, some], places, unlike)
    which, place = divmod(int(totals.argmax()), len(places))
    best, speed = float(totals[which, place]), speeds[which]
    slack = (
        int(np.count_nonzero(totals[which] > best - TIED_GAIN[0] - TIED_GAIN[1] * len(times))) - 1
    )
    return Fit(
        Line(pivot_s - places[place] * track.step_s / speed, speed), best / len(times), slack
    )


def _sweep(
    track: DescriptorTrack, seen: Floats, steps: Indices, places: range, unlike: float
) -> Floats:
    """The pictures' total likeness, for each row of `steps` taken from each of the `places`."""
    least = int(steps.min())
    first, last = places.start + least, places.stop + int(steps.max())
    inside = slice(max(first, 0), min(last, track.count))
    gains = np.zeros((len(seen), last - first), np.float32)
    if inside.start < inside.stop:
        residuals = (2 + WORST_NOISE) - 2 * (seen @ track.descriptors(inside.start, inside.stop).T)
        likeness = np.maximum(np.log(unlike / residuals), -MISMATCH_COST)
        likeness *= 1 - FLAT_DISCOUNT * flatness(seen)[:, None]
        gains[:, inside.start - first : inside.stop - first] = likeness
    row, item = gains.strides
    shape = len(seen), gains.shape[1] - len(places) + 1, len(places)
    sweeps = np.ndarray(shape, np.float32, gains, strides=(row, item, item))
    totals: Floats = sweeps[np.arange(len(seen)), steps - least].sum(axis=1)
    return totals


def without_bias(track: DescriptorTrack, line: Line, samples: Samples) -> Floats:
    """The descriptors less the steady difference that a chain's levels or a logo give a shot."""
    some = samples[:: len(samples) // BIAS_SAMPLES + 1]
    differences = some.descriptors - targets(track, line, some.times)
    matched = np.vecdot(differences, differences) < UNLIKE / 2
    alike = samples.descriptors @ some.descriptors.T > SAME_SHOT
    same_shot = (alike & matched).astype(np.float32)
    count = same_shot.sum(axis=1, keepdims=True)
    trust = np.maximum(count - TOO_FEW, 0) / np.maximum(count * (count - TOO_FEW + 1), 1)
    return unit(samples.descriptors - same_shot @ differences * trust)


class Comparison(NamedTuple):
    """For each of the feed's pictures."""

    inside: Mask  # whether the line puts it within the reference
    residuals: Floats
    unlike: Mask  # whether it plainly looks different
    idle: Mask  # whether it is flat or frozen
    absent: Mask  # whether it is so in place of the reference's
    scores: Floats  # above 0 where it may well be the reference's picture
    evidence: Floats  # for this very moment of the scene, or if negative for another
    telling: Floats  # from 0 where nothing moves, so that there can be no evidence, to 1
    lone: Mask | None = None  # as in `Samples`


def _clip(values: NDArray[np.floating], low: float, high: float) -> Floats:
    return cast(Floats, np.minimum(np.maximum(values, low), high))  # np.clip is far slower


def _weigh(error: Floats, movement: Floats, doubt: Floats) -> tuple[Floats, Floats]:
    """Whether an error is nearer to what coding leaves of a movement or to what chance does."""
    same = NOISE + SAME_SHARE * movement + doubt
    other = NOISE + OTHER_SHARE * movement + doubt
    divide = np.sqrt(same * other)
    # Coding is at times much noisier than usual, so the case against needs the larger error.
    pro = _clip(np.log(divide / (error + NOISE / 2)), 0, MAX_FOR)
    contra = _clip(np.log((error + NOISE) / (divide + WORST_NOISE + doubt)), 0, MAX_AGAINST)
    telling = OTHER_SHARE * movement / (other + WORST_NOISE)
    return pro * (1 - same / other) - contra * telling, telling


class _Changes(NamedTuple):
    """What has changed since an earlier picture, as squared distances."""

    earlier: Indices
    seen: Floats
    known: Floats
    unexplained: Floats  # between the two changes
    elsewhere: Floats  # the same, at best, with the reference moved either way or standing still


def _changes(times: Times, seen: Floats, around: Floats, lag_s: float, first: int) -> _Changes:
    """`around` holds the reference's picture for each of the feed's, then two moved ones."""
    earlier = np.maximum(times.searchsorted(times - lag_s, "right") - 1, first)
    seen_change, known_changes = seen - seen[earlier], around - around[earlier]
    seen_energy, known_energies = (np.vecdot(c, c) for c in (seen_change, known_changes))
    shared = np.vecdot(known_changes, seen_change[:, None])
    unexplained = np.maximum(seen_energy[:, None] + known_energies - 2 * shared, 0)
    known_energy = known_energies[:, 0]
    elsewhere = np.minimum(unexplained[:, 1:].min(axis=1), np.minimum(seen_energy, known_energy))
    return _Changes(earlier, seen_energy, known_energy, unexplained[:, 0], elsewhere)


def compare(track: DescriptorTrack, line: Line, times: Times, seen: Floats) -> Comparison:
    numbers = line.numbers(times, track)
    inside = (numbers >= 0) & (numbers < track.count)
    near, far = round(QUICK_S / track.step_s), round(SLOW_S / track.step_s)
    rows, places = _rows(track, numbers[:, None] + np.array([0, -1, 1, -near, near, -far, far]))
    around = rows[places]
    all_residuals = np.maximum(2 - 2 * np.vecdot(around, seen[:, None]), 0)
    # A change of frame rate shows some pictures a little early or late.
    each = np.arange(len(times))
    nearest = (all_residuals[:, :3] * _ON_TIME_FIRST).argmin(axis=1)
    residuals, around[:, 2] = all_residuals[each, nearest], around[each, nearest]
    known = around[:, 2]
    flat_seen, flat_known = flatness(seen), flatness(known)
    doubt = FAINT_NOISE * flat_seen  # the less contrast, the more of a descriptor is noise
    if track.sparse:  # the faster it moves, the less a guess between two pictures is worth
        doubt += GUESS_SHARE * (2 - 2 * np.vecdot(around[:, 3:5], known[:, None]).max(axis=1))

    lit = 1 - np.maximum(flat_seen, flat_known)
    allowed = LOOKS_ALIKE + np.minimum(2 * doubt, MAX_ALLOWANCE)  # both pictures are in doubt
    looks = _clip((allowed - residuals) / LOOKS_SLOPE, -1, BEST_LOOKS)
    faint = (np.minimum(flat_seen, flat_known) > FAINT[0]) & (lit < 1 - FAINT[1])
    looks[faint] = np.maximum(looks[faint], FAINT_LOOKS)
    absent = idle = idle_pictures(times, seen)
    if idle.any():
        absent = inside & ((idle & (looks < 0)) | left_behind(idle, seen, known, residuals))
        lit[absent] = 0
    valid = lit * (looks >= 0)  # a change that starts at a flat or foreign picture tells nothing

    first = int(inside.argmax())
    quick = _changes(times, seen, around[:, 2:5], QUICK_S, first)
    usable = lit * valid[quick.earlier]
    # Damage and overlays add changes of their own, which say little against a match.
    noise = WORST_NOISE + OWN_CHANGE_SHARE * quick.seen + DOUBT_TIMES * doubt
    weight = usable * quick.known / (quick.known + noise)
    alike = 1 - quick.unexplained / (quick.seen + quick.known + 1e-9)
    change = weight * _clip((alike - CHANCE_ALIKE) / (SURELY_ALIKE - CHANCE_ALIKE), WORST_CHANGE, 1)
    change = np.maximum(change, -EXACT_COST - residuals / EXACT)  # nor can an exact match be wrong

    # Slow movement stands out only over a longer time.
    slow = _changes(times, seen, around[:, [2, 5, 6]], SLOW_S, first)
    slight = (quick.elsewhere < SLIGHT) & (slow.elsewhere > quick.elsewhere)
    slight &= (slow.known < UNLIKE) & (valid[slow.earlier] > MOSTLY_LIT)
    error = np.where(slight, slow.unexplained, quick.unexplained)
    movement = np.where(slight, slow.elsewhere, quick.elsewhere)
    # A steady pan changes alike at any offset, but looks alike at only one.
    moved = all_residuals[:, 3:5].min(axis=1)
    (by_change, by_looks), (telling, _) = _weigh(
        np.array([error, residuals]), np.array([movement, moved]), doubt
    )
    by_change *= usable
    evidence = np.where(by_looks > 0, np.maximum(by_looks * lit, by_change), by_change)
    scores = _clip(looks + change, -1, 1)
    scores[(evidence > CONCLUSIVE) & (looks > 0)] = 1
    scores[~inside | absent] = -1
    return Comparison(
        inside, residuals, looks < 0, idle, absent, scores, evidence, telling * usable
    )
