"""Airings on a feed that has sound alone: one `start`, then one `end` or `withdrawn`."""

from collections import deque
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import count

from rerunwatch.core.airing import PROGRAMME_S, Airing, Event
from rerunwatch.core.alignment.sound_following import SPEED_SHOWN_S, SoundFinder, SoundHit
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.matching import voice_overs
from rerunwatch.core.matching.matcher import Timer
from rerunwatch.core.matching.overlaps import OWN_S
from rerunwatch.core.matching.radio_sighting import RadioSighting
from rerunwatch.core.matching.sighting import COMPLETE_SLACK_S
from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.references.library import Library, Reference
from rerunwatch.core.references.sound_index import BED_S, KnownMix
from rerunwatch.core.sound.levels import RECENT_S, STEP_S, RecentSound, Soundtrack
from rerunwatch.core.spans import Span, overlap_s

TIED_EVIDENCE = 0.1  # one other word costs more
NEXT_SPOT_S = 3.0  # measuring on for so long costs less than going back for the next spot
REMEMBERED = 64  # ends of spots and pauses; RECENT_S seldom holds more


@dataclass(slots=True)
class _Started:
    serial: int
    sighting: RadioSighting
    detected_s: float
    start: Airing = field(init=False)  # as announced; another sighting may have taken over since


class RadioMatcher:
    def __init__(
        self, library: Library, on_lookup: Timer | None = None, sound: Soundtrack | None = None
    ) -> None:
        """`sound` is given to `advance` through what is stored. Otherwise batches bring it."""
        self._library, self._on_lookup = library, on_lookup or nullcontext
        self._recent = RecentSound()
        self._heard = sound or self._recent
        self._finder = SoundFinder(self._heard, self._search, RadioSighting)
        self._ends: deque[float] = deque(maxlen=REMEMBERED)  # of spots, as far as anything shows
        self._voiced_over: deque[Span] = deque(maxlen=REMEMBERED)
        self._serials = count(1)
        self._started: list[_Started] = []
        self._waiting: list[RadioSighting] = []  # over, while it or a rival may go on
        self._reported: list[RadioSighting] = []
        self._now_s = 0.0

    @property
    def on_air(self) -> list[Airing]:
        """The airings that have started, as they would be closed now."""
        return [self._airing(started) for started in self._started]

    @property
    def explained(self) -> list[Span]:
        """The recent stretches that references account for, or soon may."""
        proven = (each for each in self._reported + self._open if each.is_proven)
        return [*self._voiced_over, *(each.stretch.span for each in proven)]

    @property
    def in_sight(self) -> set[str]:
        return {reference.name for each in self._open for reference in each.references}

    @property
    def listen_s(self) -> float | None:
        """From when on the loudness is needed."""
        lately = (each for each in self._reported if each.stretch.end_s > self._now_s - NEXT_SPOT_S)
        starts = (each.stretch.start_s for each in [*self._open, *lately] if each.is_proven)
        return min((start_s // 1 - 1 for start_s in starts), default=None)  # it holds still

    @property
    def is_ending(self) -> bool:
        """Whether an `end` waits for more sound."""
        return any(each.sighting.over or not each.sighting.matching for each in self._started)

    @property
    def _open(self) -> list[RadioSighting]:
        return self._finder.running + self._waiting

    def push(self, batch: Batch) -> list[Event]:
        self._recent.push(batch.sound)
        return self.advance(batch.radio) if batch.radio else []

    def advance(self, frames: range) -> list[Event]:
        self._now_s = frames.stop * STEP_S
        self._waiting += self._finder.push(frames, asks=bool(self._library.sound_index))
        self._join_parts()
        return self._report(self._settled()) + self._find_voice_overs(frames) + self._start()

    def flush(self) -> list[Event]:
        """Close whatever is open: no more sound will come."""
        settled, self._waiting = self._waiting + self._finder.flush(), []
        return self._report(settled)

    def _search(self, vectors: Floats, times: list[float]) -> list[SoundHit[KnownMix[Reference]]]:
        with self._on_lookup():
            hits = self._library.sound_index.query(vectors)
            return [SoundHit(cosine, times[query], mix, at_s) for cosine, query, mix, at_s in hits]

    def _join_parts(self) -> None:
        """An airing that goes on after another line, or a silence, is one airing."""
        for earlier in list(self._waiting):
            for later in self._open:
                if later is not earlier and later.go_on_from(earlier):
                    self._waiting.remove(earlier)
                    for started in (s for s in self._started if s.sighting is earlier):
                        started.sighting = later
                    break

    def _may_go_on(self, sighting: RadioSighting) -> bool:
        """Not once the next spot has begun."""
        end_s = sighting.stretch.end_s - COMPLETE_SLACK_S
        begun = (each for each in self._open + self._reported if each.from_head and each.is_proven)
        return sighting.may_go_on(self._now_s) and all(
            each.stretch.start_s < end_s for each in begun
        )

    def _find_voice_overs(self, frames: range) -> list[Event]:
        """Before each silence, and before each known spot once that has shown its speed."""
        if not self._library.sound_index:
            return []
        known, events = self._reported + self._open, []
        airings = [each for each in known if each.is_airing]
        speed = airings[-1].line.speed if airings else 1.0
        ends = [(end_s, speed) for end_s in voice_overs.silences(self._heard, frames)]
        for each in known:
            shows_speed = each.is_whole or each.stretch.length_s >= SPEED_SHOWN_S
            if each.from_head and each.is_proven and shows_speed:
                ends.append((each.stretch.start_s, each.line.speed))
        for end_s, speed in ends:
            if end_s < self._now_s - RECENT_S or any(abs(end_s - e) < STEP_S for e in self._ends):
                continue
            self._ends.append(end_s)
            taken = [*self._voiced_over, *(each.stretch.span for each in airings)]
            if not _is_free((end_s - BED_S[0], end_s), taken):
                continue
            found = voice_overs.ending_at(end_s, speed, self._heard, self._library.sound_index)
            if found := [each for each in found if _is_free(each.span, taken)]:
                self._voiced_over.append(found[0].span)
                airing = voice_overs.as_airing(found, self._heard, next(self._serials), self._now_s)
                events += [Event("start", _as_started(airing)), Event("end", airing)]
        return events

    def _settled(self) -> list[RadioSighting]:
        """One that aired whole waits only for a rival that goes on; a part, for any that may."""
        held = [each for each in self._waiting if self._may_go_on(each)]
        undecided = [each for each in self._finder.running if each.is_proven] + held
        going_on = [each for each in self._finder.running if each.is_under_way]
        for each in self._waiting:
            if any(_awaits(each, other) for other in (going_on if each.is_whole else undecided)):
                held.append(each)
        settled = [each for each in self._waiting if each not in held]
        self._waiting = [each for each in self._waiting if each in held]
        return settled

    def _start(self) -> list[Event]:
        events = []
        ready = [each for each in self._finder.running if each.is_under_way]
        for sighting in sorted(ready, key=lambda each: (each.from_head, each.merit), reverse=True):
            others = [*self._reported, *(started.sighting for started in self._started)]
            if not any(_are_rivals(sighting, other) for other in others):
                self._started.append(
                    started := _Started(next(self._serials), sighting, self._now_s)
                )
                started.start = _as_started(self._airing(started))
                events.append(Event("start", started.start))
        return events

    def _report(self, settled: list[RadioSighting]) -> list[Event]:
        events = []
        believed = sorted((s for s in settled if s.is_airing), key=lambda s: s.merit, reverse=True)
        for sighting in believed:
            # A sibling that broke off sooner is outdone by one that is still waiting, or going on.
            better = (each for each in self._open if each.is_airing and each.merit > sighting.merit)
            if not any(_are_rivals(sighting, other) for other in [*self._reported, *better]):
                events += self._end(sighting, [each for each in believed if _ties(sighting, each)])
                self._reported.append(sighting)
        for started in [each for each in self._started if each.sighting in settled]:
            heirs = [s for s in self._open if s.is_proven and _are_rivals(s, started.sighting)]
            if heirs and not any(_are_rivals(heirs[0], each) for each in self._reported):
                started.sighting = heirs[0]
            else:
                self._started.remove(started)
                events.insert(0, Event("withdrawn", started.start))
        self._reported = [s for s in self._reported if s.stretch.end_s > self._now_s - RECENT_S]
        return events

    def _end(self, sighting: RadioSighting, tied: list[RadioSighting]) -> list[Event]:
        """A `start` that was raised for a sibling is this airing's."""
        started = next((s for s in self._started if _are_rivals(s.sighting, sighting)), None)
        if is_new := started is None:
            started = _Started(next(self._serials), sighting, self._now_s)
        else:
            self._started.remove(started)
        others = [each for each in self._reported + self._open if each.is_proven]
        taken = [each.stretch.span for each in others if not _are_rivals(each, sighting)]
        airing = sighting.checked(started.serial, started.detected_s, taken, _names(tied))
        return [*([Event("start", _as_started(airing))] * is_new), Event("end", airing)]

    def _airing(self, started: _Started) -> Airing:
        return started.sighting.airing(started.serial, started.detected_s)


def _is_free(span: Span, taken: list[Span]) -> bool:
    return all(overlap_s(span, other) < OWN_S for other in taken)


def _as_started(airing: Airing) -> Airing:
    opened = replace(airing, end_s=None, reference_end_s=None, complete=False, missing=())
    return replace(opened, differences=(), loudness_lufs=None)


def _names(sightings: Iterable[RadioSighting]) -> set[str]:
    return {reference.name for each in sightings for reference in each.references}


def _ties(best: RadioSighting, other: RadioSighting) -> bool:
    return _are_rivals(best, other) and other.merit[0] > best.merit[0] - TIED_EVIDENCE


def _are_rivals(one: RadioSighting, other: RadioSighting) -> bool:
    shorter, longer = sorted((one, other), key=lambda each: each.stretch.length_s)
    inside = longer.stretch.length_s > shorter.stretch.length_s + OWN_S
    if inside and shorter.known_s <= PROGRAMME_S < longer.known_s and shorter.is_whole:
        return False
    shared_s = overlap_s(one.stretch.span, other.stretch.span)
    return shared_s > min(OWN_S, shorter.stretch.length_s / 2)


def _awaits(sighting: RadioSighting, other: RadioSighting) -> bool:
    began = other.stretch.start_s < sighting.stretch.start_s + OWN_S
    return other is not sighting and began and _are_rivals(sighting, other)
