"""Turning sightings into airings: one `start`, then one `end` or `withdrawn`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count

from rerunwatch.core.airing import Airing, Difference, Event, Findings
from rerunwatch.core.matching import acceptance
from rerunwatch.core.matching.overlaps import (
    OWN_S,
    encloses,
    holds,
    is_explained,
    is_other_slide,
    preference,
    same_stretch,
    shared_s,
    strays,
    unexplained_s,
)
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import COMPLETE_SLACK_S, Sighting
from rerunwatch.core.references.library import Reference
from rerunwatch.core.spans import Span, uncovered

REMEMBERED_S = 90.0  # longer than a new sighting looks back, so that nothing is reported twice
ROUNDING_S = 1e-3  # times are reported to the millisecond


@dataclass(slots=True)
class _Started:
    serial: int
    sighting: Sighting
    alternatives: set[Reference]
    detected_s: float
    start: Airing = field(init=False)  # as announced; another sighting may have taken over since


def _merit(sighting: Sighting) -> tuple[bool, int, float]:
    stretch = sighting.stretch
    shown = round(stretch.shown_s / COMPLETE_SLACK_S)  # lengths nearer than that tie
    return sighting.complete, shown, -stretch.residual


def _seniority(sighting: Sighting) -> float:
    return sighting.reference.seniority


def _versions(sightings: Iterable[Sighting]) -> set[Reference]:
    return {version for sighting in sightings for version in sighting.versions}


def _is_undecided(sighting: Sighting, longer: Sighting) -> bool:
    """Whether it is yet to be seen if a cut-down airs, or the spot that it is lifted from."""
    return encloses(longer, sighting) and not holds(longer, sighting)


class Tracker:
    """Sees every sighting of one feed after each batch."""

    def __init__(self, recent: Recent) -> None:
        self._recent = recent
        self._serials = count(1)
        self._started: list[_Started] = []
        self._reported: list[Sighting] = []

    @property
    def on_air(self) -> list[Airing]:
        return [self._airing(started, started.sighting, ended=True) for started in self._started]

    @property
    def raised(self) -> list[Sighting]:
        """Those on air, and those reported lately."""
        return [*self._reported, *(started.sighting for started in self._started)]

    def has_started(self, sighting: Sighting) -> bool:
        return any(started.sighting is sighting for started in self._started)

    def explains(self, sighting: Sighting) -> bool:
        """Whether airings already raised account for nearly all of a sighting."""
        return is_explained(sighting, [other for other in self.raised if other is not sighting])

    def update(
        self, running: list[Sighting], finished: list[Sighting], now_s: float
    ) -> tuple[list[Event], list[Sighting]]:
        """The events that are due, and those of the finished sightings that must wait."""
        waiting = [each for each in finished if any(self._awaits(each, other) for other in running)]
        waiting += [
            each
            for each in finished
            if each not in waiting and any(same_stretch(each, other) for other in waiting)
        ]
        settled = [each for each in finished if each not in waiting]
        events = self._settle(settled, running + waiting, now_s) if settled else []
        self._reported = [a for a in self._reported if a.stretch.end_s > now_s - REMEMBERED_S]
        return events + self._start(running, now_s), waiting

    @staticmethod
    def _awaits(sighting: Sighting, other: Sighting) -> bool:
        """Whether the other may yet end at the same place, or prove to hold it."""
        theirs, own = other.stretch, sighting.stretch
        overlaps = shared_s(sighting, other) > min(OWN_S, own.length_s / 2)
        as_early = theirs.start_s < own.start_s + OWN_S
        near = theirs.end_s < own.end_s + OWN_S
        return overlaps and as_early and (near or _is_undecided(sighting, other))

    def _start(self, running: list[Sighting], now_s: float) -> list[Event]:
        events = []
        ready = [
            a
            for a in running
            if a.matching and not self.has_started(a) and acceptance.is_under_way(a)
        ]
        ready.sort(key=lambda a: (a.from_head, *_merit(a)[1:]), reverse=True)
        for sighting in sorted(ready, key=_seniority):
            if self.explains(sighting):
                continue
            outrun = [
                started
                for started in self._started
                if self._may_inherit(started, sighting)
                and (not started.sighting.complete or holds(sighting, started.sighting))
            ]
            if outrun:
                outrun[0].sighting = sighting
                continue
            if any(_is_undecided(each.sighting, sighting) for each in self._started):
                continue
            alike = [
                other
                for other in running
                if unexplained_s(sighting, [other]) < OWN_S and other.stretch.evidence > 0
            ]
            started = self._open(sighting, _versions([sighting, *alike]), now_s)
            events.append(Event("start", started.start))
        return events

    def _open(self, sighting: Sighting, alternatives: set[Reference], now_s: float) -> _Started:
        started = _Started(next(self._serials), sighting, alternatives, now_s)
        started.start = self._airing(started, sighting, ended=False)
        self._started.append(started)
        return started

    def _settle(self, settled: list[Sighting], open_: list[Sighting], now_s: float) -> list[Event]:
        accepted = sorted(filter(acceptance.is_airing, settled), key=_merit, reverse=True)
        going_on = [other for other in open_ if other.stretch.evidence > 0]
        longer = [*accepted, *filter(acceptance.is_airing, going_on), *self._reported]
        longer = [each for each in longer if not is_other_slide(each, longer)]
        accepted = [
            each
            for each in accepted
            if each in longer and not any(holds(other, each) for other in longer)
        ]
        events = []
        winners = []
        while accepted:
            winner, tied, accepted = self._best_of(accepted)
            if not self._silenced(winner, going_on):
                self._reported.append(winner)
                winners.append((winner, tied))
        for winner, tied in sorted(winners, key=lambda pair: pair[0].stretch.start_s):
            events += self._end(winner, tied, settled, now_s)
        for started in [each for each in self._started if each.sighting in settled]:
            heirs = [other for other in open_ if self._may_inherit(started, other)]
            if heirs := [heir for heir in heirs if not self.has_started(heir)]:
                started.sighting = max(heirs, key=_merit)
            else:
                self._started.remove(started)
                events.insert(0, Event("withdrawn", started.start))
        return events

    def _best_of(self, accepted: list[Sighting]) -> tuple[Sighting, set[Reference], list[Sighting]]:
        """The best for the first one's stretch, the references that tie with it, and the rest."""
        first = accepted[0]
        alike = [a for a in accepted if a.complete == first.complete and same_stretch(a, first)]
        best, *others = sorted(alike, key=_seniority)
        for other in others:
            if preference(best, other, self._recent) < 0:
                best = other
        tied = _versions(a for a in alike if a is best or preference(best, a, self._recent) <= 0)
        return best, tied, [each for each in accepted if each not in alike]

    def _silenced(self, sighting: Sighting, going_on: list[Sighting]) -> bool:
        stretch = sighting.stretch
        # No picture is reported twice as the same reference.
        own = sighting.reference
        twins = [
            a
            for a in self._reported
            if a.reference.name == own.name or a.reference.family is own.family
        ]
        if (
            unexplained_s(sighting, twins)
            < stretch.shown_s - COMPLETE_SLACK_S * sighting.complete - ROUNDING_S
        ):
            parts = uncovered(stretch.span, (twin.stretch.span for twin in twins))
            sighting.keep_only(*max(parts, key=lambda part: part[1] - part[0], default=(0, 0)))
            if not acceptance.is_airing(sighting):
                return True
            stretch = sighting.stretch
        if not sighting.complete:
            longer = [other for other in going_on if other.stretch.length_s > stretch.length_s]
            left_s = unexplained_s(sighting, self._reported + longer)
            return left_s < stretch.shown_s - OWN_S / 2 and left_s < acceptance.MIN_PARTIAL_S
        # A complete one inside a programme is an airing too, if it fits as well throughout.
        return any(
            (other in self._reported and other.complete and same_stretch(sighting, other))
            or (unexplained_s(sighting, [other]) < OWN_S and strays(sighting, other))
            for other in self._reported + going_on
        )

    @staticmethod
    def _may_inherit(started: _Started, heir: Sighting) -> bool:
        first = started.sighting
        named = any(each.name == heir.reference.name for each in started.alternatives)
        shorter_s = min(first.stretch.length_s, heir.stretch.length_s)
        return (named or first.reference.replaced) and shared_s(first, heir) >= shorter_s / 2

    def _end(
        self, winner: Sighting, tied: set[Reference], settled: list[Sighting], now_s: float
    ) -> list[Event]:
        events = []
        own = [each for each in self._started if each.sighting is winner]
        inherited = [
            each
            for each in self._started
            if each.sighting in settled
            and each.sighting not in self._reported
            and self._may_inherit(each, winner)
        ]
        if own or inherited:
            started = (own or inherited)[0]
        else:
            started = self._open(winner, tied, now_s)
            events.append(Event("start", started.start))
        self._started.remove(started)
        started.alternatives = tied
        return [*events, Event("end", self._airing(started, winner, ended=True))]

    @staticmethod
    def _airing(started: _Started, sighting: Sighting, ended: bool) -> Airing:
        stretch, reference = sighting.stretch, sighting.reference
        spanned_s = stretch.reference_end_s - stretch.reference_start_s
        shown_s = max(spanned_s - stretch.missing_s, 0)
        running_s = stretch.length_s - stretch.stalled_s
        names = {each.name for each in started.alternatives if not each.replaced}
        findings = sighting.findings if ended else Findings()
        aired = stretch.reference_start_s, stretch.reference_end_s
        differences = tuple(_within(each, aired) for each in sighting.differences) if ended else ()
        as_delivered = all(each.kind == "covered" for each in differences)
        return Airing(
            serial=started.serial,
            reference=reference.name,
            version=reference.version,
            start_s=round(stretch.start_s, 3) + 0.0,
            end_s=round(stretch.end_s, 3) if ended else None,
            detected_s=round(started.detected_s, 3),
            reference_start_s=round(stretch.reference_start_s, 3) + 0.0,
            reference_end_s=round(stretch.reference_end_s, 3) if ended else None,
            coverage=round(shown_s / max(shown_s + sighting.absent_s, 1e-6), 3),
            complete=ended and sighting.complete and as_delivered,
            score=round(max(1 - stretch.residual / 2, 0), 3),
            speed=round(spanned_s / running_s if running_s > 0 else 1.0, 3),
            alternatives=tuple(sorted(names - {reference.name})),
            evidence=sighting.found_by,
            missing=tuple((round(first, 3), round(last, 3)) for first, last in sighting.missing),
            differences=differences,
            checked=("picture", *findings.checked),
            loudness_lufs=findings.loudness_lufs,
        )


def _within(difference: Difference, aired: Span) -> Difference:
    """A line of text may stay on in the reference after the point at which its airing was cut."""
    first, last = (
        round(min(max(time, aired[0]), aired[1]), 3) + 0.0
        for time in (difference.reference_start_s, difference.reference_end_s)
    )
    return replace(difference, reference_start_s=first, reference_end_s=last)
