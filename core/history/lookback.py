"""Finding a new reference's past airings in the history."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from rerunwatch.core.airing import Airing, Evidence
from rerunwatch.core.alignment.following import propose
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reels import Mark, Reel
from rerunwatch.core.history.segments import SEARCHABLE
from rerunwatch.core.matching import acceptance
from rerunwatch.core.matching.overlaps import OWN_S, holds, unexplained_s
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.matching.tracker import Tracker
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Span
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.references.library import Library, Reference
from rerunwatch.core.spans import overlap_s

MAX_QUERIES, QUERY_SPACING_S = 24, 15.0  # a long reference gets one for each of these
MIN_COSINE = 0.8
RIVALS = 24
STRIDE_S = 10.0
ALIKE_COSINE = 0.9  # between pictures that are too alike to fix an offset by
PAST_S = 1.0  # of pictures past such ones, enough to fix it
EARLY_S = 0.3  # by which a piece may start before the airing that it belongs to


@dataclass(frozen=True, slots=True)
class PastAiring:
    feed: str
    reel: str
    epoch_s: float  # the zero of the airing's seconds, on the clock that all feeds share
    airing: Airing


class _Explained:
    """Stretches of one reel, filed by the minute, since it may hold thousands of copies."""

    def __init__(self) -> None:
        self._by_minute: dict[int, list[Span]] = defaultdict(list)

    def add(self, span: Span) -> None:
        for spans in self._filed_with(span):
            spans.append(span)

    def overlap_s(self, span: Span) -> float:
        """The most that any one of them shares with this."""
        near = (other for spans in self._filed_with(span) for other in spans)
        return max((overlap_s(span, other) for other in near), default=0)

    def _filed_with(self, span: Span) -> list[list[Span]]:
        first, last = (int(time // 60) for time in span)
        return [self._by_minute[minute] for minute in range(first, last + 1)]


def look_back(history: History, library: Library, name: str) -> Iterator[list[PastAiring]]:
    """A reference's airings, in steps of a few milliseconds, so that other work can go between.

    Each place is judged against the whole library, since a sibling may explain it better.
    """
    reference = library[name]
    pieces, duration_s = reference.signatures.pieces, reference.signatures.duration_s
    queries = max(MAX_QUERIES, int(duration_s / QUERY_SPACING_S))
    places: dict[tuple[Reel, int], tuple[float, float, float]] = {}
    for piece in pieces[:: len(pieces) // (queries + 1) + 1]:
        features, offset_s = (
            unit(piece["features"][None].astype(np.float32)),
            float(piece["start_s"]),
        )
        moments = history.firsts(features, None) + history.repeats(features, None)
        for cosine, _, reel, start_s in moments:
            key = reel, round((start_s - offset_s) / 2)
            if cosine > places.get(key, (MIN_COSINE,))[0]:
                places[key] = cosine, start_s, offset_s
        yield []
    done: dict[Reel, _Explained] = defaultdict(_Explained)
    parts: list[tuple[Reel, Sighting]] = []  # these wait, as another place may give the whole
    for (reel, _), (cosine, start_s, offset_s) in sorted(places.items(), key=lambda p: -p[1][0]):
        if done[reel].overlap_s((start_s + EARLY_S, start_s + 2 * EARLY_S)) > EARLY_S / 2:
            continue
        marks = reel.marks(start_s - 0.01, start_s + 0.01)  # none if it has expired meanwhile
        sighting = _sight(reel, marks[0], reference, offset_s, cosine, []) if marks else None
        yield []
        if sighting and acceptance.is_airing(sighting):
            if sighting.complete:
                yield from _judge(reel, library, sighting, done[reel])
            else:
                parts.append((reel, sighting))
    for reel, sighting in sorted(parts, key=lambda part: -part[1].stretch.length_s):
        yield from _judge(reel, library, sighting, done[reel])


def _judge(
    reel: Reel, library: Library, sighting: Sighting, known: _Explained
) -> Iterator[list[PastAiring]]:
    """The airing, unless it is among the `known`, which it joins, or a rival explains it."""
    if known.overlap_s(sighting.stretch.span) > OWN_S:
        return
    known.add(sighting.stretch.span)
    reference, sightings = sighting.reference, [sighting]
    for _ in _add_rivals(reel, library, sightings):
        yield []
    if holders := [rival for rival in sightings[1:] if _may_hold(rival, sighting)]:
        for holder in holders:  # a cutdown holds other parts too, from which it may not be found
            known.add(holder.stretch.span)
    else:
        events, _ = Tracker(Recent()).update([], sightings, sighting.stretch.end_s)
        yield [
            PastAiring(reel.feed, reel.name, reel.clock(airing.start_s) - airing.start_s, airing)
            for airing in (event.airing for event in events if event.type == "end")
            if (airing.reference, airing.version) == (reference.name, reference.version)
        ]


def _may_hold(rival: Sighting, sighting: Sighting) -> bool:
    """History is too coarse to prove every airing, but an unproven one still explains its parts."""
    longer = rival.stretch.length_s > sighting.stretch.length_s + OWN_S
    inside = longer and unexplained_s(sighting, [rival]) < OWN_S
    return holds(rival, sighting) if sighting.complete else inside


def _add_rivals(reel: Reel, library: Library, sightings: list[Sighting]) -> Iterator[None]:
    first = sightings[0]
    marks = reel.marks(first.stretch.start_s - 0.2, first.stretch.end_s - 0.5)
    marks = [mark for mark in marks if mark.flags & SEARCHABLE]
    for mark in marks[:: len(marks) // 4 + 1]:
        features = unit(mark.features[None].astype(np.float32))
        tried = {first.reference}
        for cosine, _, reference, row in library.index.query(features, RIVALS, MIN_COSINE):
            if reference not in tried:
                tried.add(reference)
                offset_s = float(reference.signatures.pieces["start_s"][row])
                if rival := _sight(reel, mark, reference, offset_s, cosine, sightings):
                    sightings.append(rival)
        yield


def _surroundings(reel: Reel, mark: Mark) -> Samples:
    """A piece's samples, and those around it up to a change: alone, a slow one fits anywhere."""
    near = reel.samples(mark.start_s - STRIDE_S, mark.end_s + STRIDE_S)
    if not len(own := near.between(mark.start_s, mark.end_s)):
        return own
    times = near.times[near.descriptors @ own.descriptors[0] < ALIKE_COSINE]
    first_s = max(times[times < mark.start_s], default=near.times[0])
    last_s = min(times[times > mark.start_s], default=near.times[-1])
    return near.between(first_s - PAST_S, max(last_s, mark.end_s) + PAST_S)


def _sight(
    reel: Reel,
    mark: Mark,
    reference: Reference,
    offset_s: float,
    cosine: float,
    known: list[Sighting],
) -> Sighting | None:
    """Follow a reference from one piece to its end. None if it is known, or unlikely."""
    if any(
        each.reference is reference and each.stretch.start_s < mark.end_s - 0.5 < each.stretch.end_s
        for each in known
    ):
        return None
    samples = _surroundings(reel, mark)
    if not len(samples):
        return None
    # The piece may lie anywhere in as much of the reference as looks the same.
    reach_s = float(samples.times[-1] - samples.times[0]) - (mark.end_s - mark.start_s) - PAST_S
    starts = offset_s - reach_s, offset_s + reach_s
    if (proposal := propose(reference.signatures, samples, mark.start_s, starts)) is None:
        return None
    since = partial(reel.samples, end_s=float(samples.times[-1]) + reel.step_s / 2)
    sighting = Sighting(
        reference, FULL, proposal, since, look_back_s=reference.signatures.duration_s
    )
    while not (sighting.over or acceptance.is_refuted(sighting)):
        samples = reel.samples(sighting.newest_s + 1e-3, sighting.newest_s + STRIDE_S)
        if not len(samples):
            break
        sighting.extend(samples, closely=not acceptance.is_under_way(sighting))
    distance = max(1 - cosine, 0.0)
    sighting.found_by = Evidence(mark.start_s, mark.end_s, None, distance, None, None, None, None)
    return sighting if acceptance.is_airing(sighting) or sighting.stretch.evidence > 0 else None
