"""The product's own search: LSI's places, helped by motion, then aligned picture by picture."""

from math import isnan

import numpy as np

from rerunwatch.core.alignment.comparison import compare, fit, targets
from rerunwatch.core.alignment.following import SPEEDS
from rerunwatch.core.matching.candidates import MAX_MOTION_DISTANCE, MOTION_WEIGHT
from rerunwatch.core.matching.view_search import is_standard, refined
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.descriptors import flatness
from rerunwatch.core.references.library import Reference
from rerunwatch.core.search.clip import Clip, Place
from rerunwatch.core.search.motion import choose, roots

SWEEP_S = 3.0  # on either side of a place
MAX_PLACES = 48  # aligned beyond `limit` while nothing convinces
CONVINCING_DISTANCE, CONVINCING_EVIDENCE = 0.05, 0.5
MOTION_PLACES = 12
FIT_PICTURES = 32
OVERHANG_COST = 0.1  # puts a reference that holds the whole clip before one that the clip holds
REFINEMENTS, CLOSE_DISTANCE = 3, 0.1


def rank(clip: Clip, shortlist: list[Place], limit: int) -> list[Place]:
    """The shortlist's best places, by how far their pictures are from the clip's."""
    places = _distinct(shortlist, 4 * (limit + MAX_PLACES))
    places[:MOTION_PLACES] = _by_motion(clip, places[:MOTION_PLACES])
    aligned: list[Place] = []
    seen: set[Reference] = set()
    convinced = False
    for number, place in enumerate(places):
        fills = len(seen) < limit and place.reference not in seen
        if fills or (number < MAX_PLACES and not convinced):
            found, evidence = _align(clip, place)
            convinced |= found.distance < CONVINCING_DISTANCE and evidence > CONVINCING_EVIDENCE
            aligned.append(found)
            seen.add(place.reference)
    aligned.sort(key=lambda place: place.distance)
    if aligned and not is_standard(aligned[0].view):
        aligned = _in_better_view(clip, aligned)
    return aligned


def _distinct(places: list[Place], count: int) -> list[Place]:
    """Without the places that the sweep of a nearer one covers."""
    kept: list[Place] = []
    origins: dict[object, list[float]] = {}
    for place in places:
        known = origins.setdefault((place.reference, place.view), [])
        if all(abs(place.line.origin_s - origin_s) > SWEEP_S / 2 for origin_s in known):
            known.append(place.line.origin_s)
            kept.append(place)
            if len(kept) == count:
                break
    return kept


def _by_motion(clip: Clip, places: list[Place]) -> list[Place]:
    """Motion breaks ties, and never vetoes."""
    shots = [(roots(shot), (shot.start_s + shot.end_s) / 2) for shot in choose(clip.shots).shots]

    def distance(place: Place) -> float:
        signatures, moved = place.reference.signatures, []
        # The motion grid is fixed to the whole picture, so it says nothing of a window in it.
        for query, middle_s in shots if place.view == clip.views[0] else []:
            stored = signatures.motion_roots(signatures.shot_at(place.line.to_reference(middle_s)))
            moved.append(float(motion.bhattacharyya(query, stored)))
        known = [min(each, MAX_MOTION_DISTANCE) for each in moved if not isnan(each)]
        mean = sum(known) / len(known) if known else MAX_MOTION_DISTANCE / 2
        return place.distance + MOTION_WEIGHT * mean

    return sorted(places, key=distance)


def _align(clip: Clip, place: Place) -> tuple[Place, float]:
    """The place to the frame, and the evidence for that moment against those around it."""
    signatures, times = place.reference.signatures, clip.pictures.times
    seen = clip.descriptors(place.view)
    # A clip may be far longer than the reference.
    first_s, last_s = place.line.to_feed(0), place.line.to_feed(signatures.duration_s)
    first, last = times.searchsorted((first_s - SWEEP_S, last_s + SWEEP_S)).tolist()
    first = min(first, len(times) - 1)
    last = max(last, first + 1)
    sample = slice(first, last, (last - first) // FIT_PICTURES + 1)
    pivot_s = float(times[(first + last) // 2])
    middle, reach = (
        round(time / signatures.step_s) for time in (place.line.to_reference(pivot_s), SWEEP_S)
    )
    sweep = range(middle - reach, middle + reach + 1)
    fitted = fit(signatures, times[sample], seen[sample], pivot_s, sweep, SPEEDS)
    line = fitted.line if fitted.gain > 0 else place.line  # unlike pictures fit best off the end
    comparison = compare(signatures, line, times, seen)
    weights = 1 - 0.9 * flatness(seen)  # black is like black anywhere
    weights /= weights.sum()
    shared = weights * comparison.inside
    covered = float(shared.sum())
    possible = max(covered, min(signatures.duration_s / clip.duration_s, 1))
    likeness = float(shared @ np.maximum(1 - comparison.residuals / 2, 0)) / possible
    distance = max(1 - likeness * (1 - OVERHANG_COST * (1 - covered)), 0)
    return Place(distance, place.reference, line, place.view), float(shared @ comparison.evidence)


def _in_better_view(clip: Clip, aligned: list[Place]) -> list[Place]:
    """A window that was found from its edges is a little off; the best match shows how."""
    best = aligned[0]
    signatures, view = best.reference.signatures, best.view
    shown = clip.pictures.between(best.line.to_feed(0), best.line.to_feed(signatures.duration_s))
    if not len(shown):
        return aligned
    sample = shown[:: len(shown) // 8 + 1]
    wanted = targets(signatures, best.line, sample.times)
    for _ in range(REFINEMENTS):
        view = refined(view, sample, wanted)
    close = [place for place in aligned if place.distance < best.distance + CLOSE_DISTANCE]
    again = [_align(clip, place._replace(view=view))[0] for place in close]
    return sorted(aligned + again, key=lambda place: place.distance)
