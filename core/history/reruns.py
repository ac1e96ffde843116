"""One feed's batches in, reruns out: a `start`, and then an `end`."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from math import inf
from typing import Literal

import numpy as np

from rerunwatch.core.alignment.gaps import FROZEN_RESIDUAL
from rerunwatch.core.alignment.stretch import MAX_SKIMMED_S, exact_residual
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.history import History
from rerunwatch.core.history.matches import OTHER_STILL, HeardMatch, ReelMatch
from rerunwatch.core.history.matching import HistoryMatcher
from rerunwatch.core.history.pacing import Pacer
from rerunwatch.core.history.radio import OtherTracks, SoundHistoryMatcher
from rerunwatch.core.history.recorder import HistoryRecorder
from rerunwatch.core.history.reels import Reel
from rerunwatch.core.history.repeats import OtherSource
from rerunwatch.core.history.segments import LONE, OPENS_SHOT, REPEATED, Segment
from rerunwatch.core.pictures import images
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.spans import Span, uncovered

MIN_RERUN_S = 4.0
SAMPLING_S = 0.3  # what the gaps between samples may take off a length
LINGER_S = 6.0  # an ended rerun waits this long for a source that explains more
KEPT_S = 3 * LINGER_S  # a match that is over may be that source for this long
MAX_LOOP_S = 120.0  # what comes round less often than this is a rerun, and no holding loop
SAME_END_S = 0.7  # two matches of the same pictures start or end within this
MIN_PART_S = 1.0  # a shorter part, beside what a reference explains, is only its imprecise edge
CUT_BEFORE_S, CUT_AFTER_S = 0.3, 0.5  # skipped pictures put a cut this far from a match's end
MAX_OTHER_SOURCES = 3
THUMBNAIL_SIZE, THUMBNAIL_QUALITY = (160, 90), 50


@dataclass(frozen=True, slots=True)
class Rerun:
    """`start_s` and `end_s` are the feed's seconds, and `source_...` those of the source's reel."""

    serial: int
    start_s: float
    end_s: float | None  # None until it is over
    source_feed: str
    source_reel: str
    source_start_s: float
    source_end_s: float | None
    source_epoch_s: float  # the source's zero on the clock that all feeds share
    delay_s: float
    score: float
    on_cuts: tuple[bool, bool]  # whether both showings have a cut at the start, and at the end
    thumbnail: bytes | None  # WebP
    other_sources: tuple[OtherSource, ...] = ()  # once it is over


@dataclass(frozen=True, slots=True)
class RerunEvent:
    type: Literal["start", "end"]
    rerun: Rerun


def _cuts_at(reel: Reel, time: float) -> bool:
    """Key frames show a cut only once the next one comes."""
    marks = reel.marks(time - CUT_BEFORE_S, time + MAX_SKIMMED_S)
    if any(mark.flags & OPENS_SHOT and mark.flags & LONE for mark in marks):
        return True
    near = time - CUT_BEFORE_S, time + CUT_AFTER_S
    return bool(reel.cuts(*near)) or _changes_slide(reel, near)


def _changes_slide(reel: Reel, span: Span) -> bool:
    """Two slides of one design differ too little for a cut to be seen between them."""
    seen = reel.samples(span[0] - CUT_AFTER_S, span[1] + CUT_AFTER_S).descriptors
    changes: list[float] = sorted((2 - 2 * np.vecdot(seen[1:], seen[:-1])).tolist())
    return len(changes) > 2 and changes[-2] < FROZEN_RESIDUAL and changes[-1] > OTHER_STILL


def _other_sources(
    rerun: Rerun, best: ReelMatch | None, matches: list[ReelMatch]
) -> Iterator[OtherSource]:
    """Further matches of its pictures, with what was not known to be a rerun itself."""
    taken = [best] if best else []
    for match in sorted(matches, key=lambda each: -each.stretch.length_s):
        start_s = max(match.stretch.start_s, rerun.start_s)
        end_s = min(match.stretch.end_s, rerun.end_s or 0)
        is_known = any(match.lies_on(each.source, each.line, end_s, SAME_END_S) for each in taken)
        if end_s - start_s < MIN_RERUN_S - SAMPLING_S or is_known:
            continue
        source, span = match.source, _source_span(match, start_s, end_s)
        if sum(not mark.flags & REPEATED for mark in source.marks(*span)) > 1:
            taken.append(match)
            offsets = start_s - rerun.start_s, end_s - rerun.start_s
            times = (*offsets, *map(source.clock, span), source.clock(span[0]) - span[0])
            yield OtherSource(source.feed, *(round(float(time), 3) for time in times))


def _source_span(match: ReelMatch, start_s: float, end_s: float) -> Span:
    stretch, speed = match.stretch, match.line.speed
    return (
        stretch.reference_start_s + (start_s - stretch.start_s) * speed,
        stretch.reference_end_s - (stretch.end_s - end_s) * speed,
    )


class RerunFinder:
    """Records a feed into the history, and reports what it shows again."""

    def __init__(self, history: History, feed: str, reel: str, min_s: float = MIN_RERUN_S) -> None:
        self.on_air: Rerun | None = None  # as it would be closed now
        self.sealed: list[Segment] = []  # by the last call, to be stored
        self.dense_from_s: float | None = -inf  # None while key frames and sound will do
        self._recorder = HistoryRecorder(history, feed, reel)
        self._matcher = HistoryMatcher(history, self._recorder.reel)
        self._sound = SoundHistoryMatcher(history, self._recorder.reel)
        self._other_tracks = OtherTracks(history, self._recorder.reel)
        self._pacer = Pacer(history, self._recorder.reel, self._matcher)
        self._heard: list[HeardMatch] = []  # on television, the matches of sound that are over
        self._min_s = min_s - SAMPLING_S
        self._serials = count(1)
        self._over: list[ReelMatch] = []
        self._reported_s = -inf  # reruns do not overlap
        self._explained: list[Span] = []
        self._stills: deque[Pictures] = deque(maxlen=12)

    @property
    def reel(self) -> Reel:
        return self._recorder.reel

    @property
    def radio(self) -> bool:
        """Whether its reel has sound alone. It cannot go on with pictures."""
        return self._recorder.reel.radio

    @property
    def matches(self) -> list[ReelMatch]:
        """Those that are running, of pictures and of sound."""
        return [*self._matcher.running, *self._sound.running, *self._other_tracks.running]

    def look_again(self, since_s: float) -> None:
        """The history has gained old segments, so look up again what was shown since a time."""
        self._matcher.look_again(since_s)
        self._sound.look_again(since_s)

    @property
    def _running(self) -> list[ReelMatch]:
        return [*self._sound.running] if self.radio else [*self._matcher.running]

    def push(self, batch: Batch, epoch_s: float, explained: list[Span]) -> list[RerunEvent]:
        """`epoch_s` is the feed's zero on the shared clock; `explained` is the matcher's."""
        # The matcher forgets an airing long before a simulcast that it lay in has ended.
        since_s = self.on_air.start_s if self.on_air else inf
        at_start = [
            span for span in self._explained if span[0] < since_s < span[1] + MIN_PART_S < inf
        ]
        self._explained = list({*explained, *at_start[:1]})
        if len(batch.pictures):
            self._stills.append(batch.pictures[batch.pictures.times == batch.pictures.times[0]])
        reel, first = self._recorder.reel, self._recorder.reel.heard
        marks = self._recorder.push(batch, epoch_s)
        if batch.radio is not None:
            self._over += self._sound.push(batch.radio)
        else:
            if batch.sound and reel.heard > first:
                frames = range(max(first, batch.sound[0].first), reel.heard)
                self._heard += self._sound.push(frames)
            self._heard += self._other_tracks.push(batch)
            self._heard = [each for each in self._heard if each.stretch.end_s > reel.end_s - KEPT_S]
            heard = [*self._heard, *self._sound.running, *self._other_tracks.running]
            self._over += self._matcher.push([] if batch.skimmed else marks, False, heard)
            self.dense_from_s = self._pacer.push(batch, marks)
        events = self._report(self._recorder.reel.end_s)
        self.sealed = self._recorder.seal(last=False)
        return events

    def flush(self) -> list[RerunEvent]:
        """Close what is open and seal the reel: no more pictures will come."""
        heard = [*self._heard, *self._sound.flush(), *self._other_tracks.flush()]
        self._over += heard if self.radio else self._matcher.push([], True, heard)
        events = self._report(inf)
        self.sealed = self._recorder.seal(last=True)
        return events

    def _report(self, now_s: float) -> list[RerunEvent]:
        events = []
        matches = list(filter(self._may_be_reported, self._running + self._over))
        while (ready := list(filter(self._own_span, matches))) or self.on_air:
            if self.on_air is None:
                first = min(ready, key=self._span)
                match = self._best(ready, self._span(first)[0]) or first
                self.on_air = self._rerun(match, next(self._serials), self._thumbnail(match))
                opened = replace(self.on_air, end_s=None, source_end_s=None)
                events.append(RerunEvent("start", opened))
            current = self.on_air
            if (best := self._best(ready, current.start_s)) is not None:
                current = self.on_air = self._rerun(best, current.serial, current.thumbnail)
            end_s = current.end_s or current.start_s
            if best in self._running or now_s < end_s + LINGER_S:
                break
            if best and (border_s := self._border(best, current.start_s, matches)) < end_s:
                end_s = border_s
                current = self._rerun(best, current.serial, current.thumbnail, end_s)
            others = islice(_other_sources(current, best, matches), MAX_OTHER_SOURCES)
            events.append(RerunEvent("end", replace(current, other_sources=tuple(others))))
            self.on_air, self._reported_s = None, end_s
        self._over = [match for match in self._over if match.stretch.end_s > now_s - KEPT_S]
        return events

    def _may_be_reported(self, match: ReelMatch) -> bool:
        stretch = match.stretch
        # What follows its own source at once may be a spot twice in a row, or become a loop.
        follows_itself = match.source is match.reel and match.delay_s < MAX_LOOP_S
        undecided = follows_itself and match in self._running
        source = stretch.reference_start_s, stretch.reference_end_s
        looped = match.source.looped_s(source) > stretch.telling_s / 2
        return match.proven and not (undecided or match.is_loop or looped)

    def _best(self, matches: list[ReelMatch], start_s: float) -> ReelMatch | None:
        """Of those that reach back to a time, the one that goes on longest; then the earliest."""
        reaching = [match for match in matches if self._span(match)[0] < start_s + SAME_END_S]
        end_s = max((match.stretch.end_s for match in reaching), default=0)
        longest = [match for match in reaching if match.stretch.end_s > end_s - SAME_END_S]
        return max(
            longest, key=lambda e: (not e.over, round(e.delay_s), -e.stretch.residual), default=None
        )

    def _border(self, match: ReelMatch, start_s: float, others: list[ReelMatch]) -> float:
        """Where a match gives way to one that follows it and explains its last pictures better."""
        end_s = match.stretch.end_s
        earliest_s = max(end_s - MAX_SKIMMED_S, start_s + self._min_s)
        borders = [end_s]
        for other in others:
            both = other.stretch.start_s, end_s
            follows = earliest_s < both[0] < end_s < other.stretch.end_s - SAME_END_S
            if follows and exact_residual(other.residual_in(both)) < match.residual_in(both):
                borders.append(both[0])
        return min(borders)

    def _own_span(self, match: ReelMatch) -> Span | None:
        """Without what is already reported or a reference explains, if enough is left."""
        span = max(match.stretch.start_s, self._reported_s), match.stretch.end_s
        parts = [
            part for part in uncovered(span, self._explained) if part[1] - part[0] > MIN_PART_S
        ]
        if not any(end_s - start_s >= self._min_s for start_s, end_s in parts):
            return None
        return parts[0][0], parts[-1][1]

    def _span(self, match: ReelMatch) -> Span:
        return self._own_span(match) or match.stretch.span

    def _thumbnail(self, match: ReelMatch) -> bytes | None:
        stills = Pictures.join(list(self._stills)).between(*self._span(match))
        if not len(stills):
            return None
        boldest = int(stills.luma.std(axis=(1, 2)).argmax())
        pixels = images.to_rgb(stills[boldest : boldest + 1], self._recorder.view, *THUMBNAIL_SIZE)
        return images.to_webp(pixels, THUMBNAIL_QUALITY)

    def _rerun(
        self, match: ReelMatch, serial: int, thumbnail: bytes | None, until_s: float = inf
    ) -> Rerun:
        stretch, (start_s, end_s) = match.stretch, self._span(match)
        end_s = min(end_s, until_s)
        source_start_s, source_end_s = _source_span(match, start_s, end_s)
        cut_at_start = _cuts_at(match.reel, start_s) and _cuts_at(match.source, source_start_s)
        cut_at_end = _cuts_at(match.reel, end_s) and _cuts_at(match.source, source_end_s)
        return Rerun(
            serial=serial,
            start_s=round(start_s, 3) + 0.0,
            end_s=round(end_s, 3),
            source_feed=match.source.feed,
            source_reel=match.source.name,
            source_start_s=round(source_start_s, 3) + 0.0,
            source_end_s=round(source_end_s, 3),
            source_epoch_s=match.source.clock(source_start_s) - source_start_s,
            delay_s=round(match.delay_s, 3),
            score=round(max(1 - stretch.residual / 2, 0), 3),
            on_cuts=(cut_at_start, cut_at_end),
            thumbnail=thumbnail,
        )
