"""Following a sighting while graphics come and go over it."""

import numpy as np

from rerunwatch.core.alignment.comparison import FAINT, UNLIKE, targets
from rerunwatch.core.alignment.following import (
    CLEARLY_BETTER,
    MARGIN_S,
    MIN_PICTURES,
    OTHER_PICTURE,
)
from rerunwatch.core.alignment.gaps import FROZEN_RESIDUAL
from rerunwatch.core.alignment.stretch import SAME_TIME_S, exact_residual, shares_of
from rerunwatch.core.matching.covered import MIN_COVERED_S, residuals
from rerunwatch.core.matching.obscured_search import FINE_RESIDUAL, NOISE, best_cover, handicap
from rerunwatch.core.matching.obscured_views import with_both
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.matching.view_search import is_standard
from rerunwatch.core.pictures.descriptors import describe, flatness
from rerunwatch.core.pictures.planes import Floats, Mask, Pictures
from rerunwatch.core.pictures.views import View

# A picture is lost in one view if it has so many times its residual in another, and this more.
LOST_TIMES, LOST_BY = 4, 0.03
SUSPECT_RESIDUAL = 0.02  # a graphic of any size adds more
TO_THE_END_S = 0.25  # a spell that ends this near an airing's end lasts to its last picture
LASTING_S = 2.0  # longer than damage lasts


def _pictures(sighting: Sighting, recent: Recent, start_s: float) -> Pictures:
    """From a time on, those that the sighting's line puts within its reference."""
    head_s, tail_s = map(sighting.line.to_feed, sighting.signatures.lit)
    return recent.since(max(start_s, head_s), tail_s - sighting.track.step_s / 2)


def _residuals(sighting: Sighting, pictures: Pictures, view: View) -> Floats:
    return residuals(pictures, view, sighting.signatures, sighting.line)


def _lost(pictures: Pictures, view: View, here: Floats, there: Floats) -> Mask:
    """Which pictures fit in another view, and not in this one though it shows something."""
    lost = (here > LOST_TIMES * there + LOST_BY * handicap(view)) & (there < FINE_RESIDUAL)
    return lost & (flatness(describe(pictures, view)) < FAINT[0]) if view.covers else lost


def switch_view(sighting: Sighting, view: View, recent: Recent) -> bool:
    """Go over to a view that hides another part, if it gains pictures and loses none.

    Unlike other views it holds for the whole sighting, as it changes the reference's side too.
    """
    if view.covers and sighting.signatures.still:  # what tells it from another may be hidden
        return False
    pictures = _pictures(sighting, recent, sighting.line.origin_s)
    if len(pictures) < MIN_PICTURES:
        return False
    old, new = (_residuals(sighting, pictures, each) for each in (sighting.view, view))
    # A view that hides all that moves would explain a frozen feed away.
    seen, fits = describe(pictures, sighting.view), old < exact_residual(sighting.stretch.residual)
    last_to_fit = seen[np.maximum.accumulate(np.arange(len(fits)) * fits)]
    live = fits | (2 - 2 * np.vecdot(seen, last_to_fit) > FROZEN_RESIDUAL) | ~fits.any()
    shares, fitting = shares_of(pictures.times) * live, live & (np.minimum(old, new) < UNLIKE)
    old_cost, new_cost = ((each + NOISE) @ fitting for each in (old, new))
    closer = new_cost * handicap(view) < CLEARLY_BETTER * old_cost * handicap(sighting.view)
    gained_s = shares @ _lost(pictures, sighting.view, old, new)
    lost_s = shares @ _lost(pictures, view, new, old)
    if lost_s >= MIN_COVERED_S or not (closer or gained_s >= MIN_COVERED_S):
        return False
    sighting.see_through(view, recent.samples(view, sighting.line.origin_s - MARGIN_S))
    return True


def look_for_graphics(sighting: Sighting, recent: Recent, since_s: float) -> None:
    """Try the views with graphics on the pictures from a time on, if they fit badly."""
    samples, stretch = sighting.samples.between(since_s - LASTING_S - MARGIN_S), sighting.stretch
    head_s, tail_s = map(sighting.line.to_feed, sighting.signatures.lit)
    if not is_standard(sighting.view) or len(samples := samples.between(head_s, tail_s)) < 2:
        return
    seen = 2 - 2 * np.vecdot(samples.descriptors, sighting.targets(samples.times))
    suspect = seen > SUSPECT_RESIDUAL
    if since_s > stretch.start_s + MARGIN_S:  # a poor chain is not tried again with every batch
        suspect &= seen > exact_residual(stretch.residual)
    shares = shares_of(samples.times)
    if shares @ suspect < LASTING_S and shares @ (seen > UNLIKE) < MIN_COVERED_S:
        return
    pictures = recent.since(samples.times[0])
    times = samples.times[suspect]
    places = pictures.times.searchsorted(times[:: len(times) // MIN_PICTURES + 1] - SAME_TIME_S)
    if not len(chosen := pictures[places[places < len(pictures)]]):
        return
    known = targets(sighting.signatures, sighting.line, chosen.times)
    view = best_cover(chosen, known, View(*sighting.view.frame))
    if view.covers and _residuals(sighting, chosen, view).min() < FINE_RESIDUAL:
        views = dict.fromkeys([view, with_both(view, sighting.view)])
        any(each != sighting.view and switch_view(sighting, each, recent) for each in views)


def note_graphics(sighting: Sighting, recent: Recent) -> None:
    """Bring the sighting's account of them up to its newest picture that matches."""
    if sighting.view.covers:
        start_s = max(sighting.covered.seen_s + SAME_TIME_S, sighting.stretch.start_s)
        pictures = recent.since(start_s, sighting.stretch.end_s)
        sighting.covered.push(pictures, sighting.view, sighting.signatures, sighting.line)


def disown_other_card(sighting: Sighting, recent: Recent) -> None:
    """A "graphic" that comes with a still end card, and stays to the end, is another card."""
    stretch, line = sighting.stretch, sighting.line
    if not (spells := sighting.covered.spells):
        return
    start_s, end_s = line.to_feed(spells[-1].start_s), line.to_feed(spells[-1].end_s)
    pictures = recent.since(start_s, end_s)
    earlier = sighting.samples.between(stretch.start_s, start_s)
    if end_s < stretch.end_s - TO_THE_END_S or not len(pictures) or not len(earlier):
        return
    before = earlier.descriptors[-1]
    clear = describe(pictures, sighting.view)
    still = np.median(clear @ clear[0]) > OTHER_PICTURE
    with_cut = 2 - 2 * before @ clear[0] > UNLIKE
    unlike = np.median(_residuals(sighting, pictures, View(*sighting.view.frame))) > UNLIKE
    if still and with_cut and unlike:
        sighting.keep_only(stretch.start_s, start_s)
