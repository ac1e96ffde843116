"""Whether an airing's sound was its reference's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor

import numpy as np

from rerunwatch.core.airing import Difference, DifferenceKind
from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.following import SPEEDS
from rerunwatch.core.alignment.sound_comparison import SAME, SoundComparison, compare, fit
from rerunwatch.core.pictures.planes import Floats, Mask
from rerunwatch.core.sound.levels import AUDIBLE_DB, STEP_S, Soundtrack, decibels
from rerunwatch.core.sound.movement import runs_of, widened
from rerunwatch.core.spans import Span

MAX_DELAY_S = 0.55  # between sound and picture, either way; viewers complain long before
NEIGHBOUR_S = 2 * MAX_DELAY_S  # of its sound may seem inside, as silence cannot show the delay
WINDOW = 31  # frames, a word or two
EDGE_S = 0.2  # playouts fade and clip this much of an airing's ends
MIN_DIFFERENCE_S = 0.3  # of windows in a row; a shorter dip is a click or a lost packet
FAINTEST_DB = 30.0  # below a reference's usual level, where it need not be heard
SILENT_DB, DROP_DB = -65.0, 25.0  # a feed's loudest band, and below what the reference predicts
MIN_SILENCE_S = 1.0  # of what should have been heard
PAUSE_S = 1.5  # differences that lie closer together are one
BEFORE_S = 2.0  # a track in use has had sound this soon before an airing
MIN_HEARD_SHARE = 0.5  # of the reference's audible frames, to say that a track differs
MAX_UNHEARD_S = 1.0  # of them, to say that it is right
CLEARLY_CLOSER = 0.25  # in likeness: one other word in a second costs this much, and noise less


@dataclass(frozen=True, slots=True)
class SoundVerdict:
    """Times are the reference's."""

    track: int  # the feed's that is most like the reference
    other: list[Span]  # where it has other sound
    silent: list[Span]  # where it has none
    audible_s: float  # of the reference; where it has no sound, there is nothing to differ
    unheard_s: float  # of that
    likeness: Floats  # frame by frame; 0 where nothing was compared

    @property
    def audible(self) -> bool:
        return self.audible_s >= MIN_SILENCE_S / 2

    @property
    def is_sure(self) -> bool:
        is_heard = self.unheard_s <= (1 - MIN_HEARD_SHARE) * self.audible_s
        return is_heard and (bool(self.differing_s) or self.unheard_s <= MAX_UNHEARD_S)

    def is_beaten_by(self, other: "SoundVerdict") -> bool:
        """Whether another version's sound, over the same stretch, is clearly more the feed's."""
        if bool(self.differing_s) != bool(other.differing_s):
            return bool(self.differing_s)
        if self.differing_s > other.differing_s + PAUSE_S:
            return True
        lead = (other.likeness - self.likeness) * (other.likeness * self.likeness != 0)
        return bool(lead.max() > CLEARLY_CLOSER > -2 * lead.min())

    @property
    def differing_s(self) -> float:
        return sum(end_s - start_s for start_s, end_s in self.other + self.silent)


def check_sound(
    mixes: Sequence[Soundtrack],
    tracks: Sequence[Soundtrack],
    line: Line,
    span: Span,
    usual: int | None = None,
) -> SoundVerdict | None:
    """For up to about a minute of a reference. Any of its mixes may be on any of the tracks.

    `usual` is the track that had the right sound last time. Gives None where it cannot be told:
    the reference has no sound stored, or the right track may be one that was lost.
    """
    frames = range(ceil((span[0] + EDGE_S) / STEP_S), floor((span[1] - EDGE_S) / STEP_S))
    if len(frames) < WINDOW // 2:
        return None
    verdicts = [
        _judge(mix, track, number, frames, line)
        for mix in mixes
        for number, track in enumerate(tracks)
    ]
    verdicts = [each for each in verdicts if each.audible] or verdicts
    start_s = line.to_feed(span[0])

    def claim(verdict: SoundVerdict) -> tuple[object, ...]:
        """If all differ, which was meant to carry it? Not another language, nor an idle track."""
        right = not verdict.differing_s
        fell_silent = bool(verdict.silent) and _sounded_before(tracks[verdict.track], start_s)
        likeness = float(verdict.likeness.mean())
        meant = likeness > SAME, verdict.track == usual, fell_silent
        return right, verdict.is_sure, right or meant, likeness

    best = max(verdicts, key=claim, default=None)
    return best if best and best.is_sure else None


def differences_of(verdicts: Iterable[SoundVerdict]) -> tuple[Difference, ...]:
    """For the steps of one airing, in order. One that runs on through several is one."""
    spans: dict[DifferenceKind, list[Span]] = {"sound": [], "silent": []}
    for verdict in verdicts:
        for known, new in (spans["sound"], verdict.other), (spans["silent"], verdict.silent):
            for start_s, end_s in new:
                goes_on = known and start_s - known[-1][1] < PAUSE_S
                known.append((known.pop()[0] if goes_on else start_s, end_s))
    return tuple(Difference(kind, *span) for kind in spans for span in spans[kind])


def _judge(
    mix: Soundtrack, track: Soundtrack, number: int, frames: range, line: Line
) -> SoundVerdict:
    """A short spot's pictures may hide a change of speed, so other speeds can clear its sound."""
    verdict = _judge_at(mix, track, number, frames, fit(mix, track, frames, [line], MAX_DELAY_S))
    if not verdict.other:
        return verdict
    middle_s = (frames.start + frames.stop) * STEP_S / 2
    turned = [Line(line.to_feed(middle_s) - middle_s / speed, speed) for speed in SPEEDS]
    best = fit(mix, track, frames, [line, *turned], MAX_DELAY_S)
    if best.speed == line.speed:
        return verdict
    again = _judge_at(mix, track, number, frames, best)
    # Each further try gives other sound a chance to scrape through, so this one must do well.
    is_clear = again.is_sure and again.likeness.mean() > SAME + CLEARLY_CLOSER
    return again if is_clear and not again.differing_s else verdict


def _judge_at(
    mix: Soundtrack, track: Soundtrack, number: int, frames: range, line: Line
) -> SoundVerdict:
    comparison = compare(mix, track, frames, line)
    audible = _is_audible(comparison)
    if (audible_s := np.count_nonzero(audible) * STEP_S) < MIN_SILENCE_S / 2:
        return SoundVerdict(number, [], [], audible_s, 0, np.zeros(len(frames), np.float32))
    muted = _is_muted(comparison, audible)
    least_s = min(MIN_SILENCE_S, audible_s / 2)
    if silent := _silences(muted, audible, least_s):
        muted |= _neighbours(silent, comparison.likeness(WINDOW, ignored=muted))
        silent = _silences(muted, audible, least_s)
    likeness = comparison.likeness(WINDOW, ignored=muted)
    unlike = np.zeros(len(frames), bool)
    for run in runs_of(likeness < SAME):
        unlike[run.start : run.stop] = len(run) * STEP_S >= MIN_DIFFERENCE_S
    other = runs_of(_bridged(widened(unlike, WINDOW // 4), np.ones_like(unlike), PAUSE_S))
    judged = ~(muted | comparison.lost)
    return SoundVerdict(
        number,
        [_span(run, frames) for run in other],
        [_span(run, frames) for run in silent],
        audible_s=audible_s,
        unheard_s=np.count_nonzero(comparison.lost & audible) * STEP_S,
        likeness=likeness * judged,
    )


def _silences(muted: Mask, audible: Mask, least_s: float) -> list[range]:
    return [
        run
        for run in runs_of(_bridged(muted, ~audible))
        if np.count_nonzero(muted[run.start : run.stop]) * STEP_S >= least_s
    ]


def _neighbours(silent: list[range], likeness: Floats) -> Mask:
    """A little other sound between a silence and an end is what aired before or after."""
    found = np.zeros(len(likeness), bool)
    for length, step in (silent[0].start, 1), (len(likeness) - silent[-1].stop, -1):
        if length * STEP_S <= NEIGHBOUR_S and likeness[::step][: length + WINDOW // 2].min() < SAME:
            found[::step][:length] = True
    return found


def _sounded_before(track: Soundtrack, time: float) -> bool:
    levels = track.levels(round((time - BEFORE_S) / STEP_S), round((time - MAX_DELAY_S) / STEP_S))
    return bool(decibels(levels).max() > AUDIBLE_DB)


def _is_audible(comparison: SoundComparison) -> Mask:
    loudest = comparison.known_db.max(axis=1)
    audible: Mask = loudest > max(AUDIBLE_DB, float(np.quantile(loudest, 0.8)) - FAINTEST_DB)
    return audible


def _is_muted(comparison: SoundComparison, audible: Mask) -> Mask:
    known, heard = comparison.known_db.max(axis=1), comparison.heard_db.max(axis=1)
    sounding = audible & (heard > SILENT_DB)
    gain = float(np.median((heard - known)[sounding])) if sounding.mean() > 0.1 else 0.0
    muted: Mask = (
        audible & ~comparison.lost & (heard < np.minimum(SILENT_DB, known + gain - DROP_DB))
    )
    return muted


def _bridged(mask: Mask, passable: Mask, longest_s: float = np.inf) -> Mask:
    """True also across each gap that is passable throughout."""
    bridged = mask.copy()
    for gap in runs_of(~mask):
        inside = gap.start > 0 and gap.stop < len(mask) and len(gap) * STEP_S <= longest_s
        bridged[gap.start : gap.stop] = inside and passable[gap.start : gap.stop].all()
    return bridged


def _span(run: range, frames: range) -> Span:
    """One that reaches an edge of what was compared goes on to the airing's own end."""
    start_s = (frames.start + run.start) * STEP_S - EDGE_S * (run.start == 0)
    end_s = (frames.start + run.stop) * STEP_S + EDGE_S * (run.stop == len(frames))
    return round(max(start_s, 0), 3), round(end_s, 3)
