"""Reruns with no reference, the things that repeat, and looking back."""

from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.errors import MediaError
from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.naming import signatures_of
from rerunwatch.core.history.repeats import RerunLink, Showing, find_repeats
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import RerunScanner
from rerunwatch.core.sources.source import Source
from tests.core import studio as made
from tests.core.studio import airing, hold, part, summary
from tests.core.watching import watched

SIZE = (160, 90)
NEAR = 0.4


def clip(seed, seconds, shot_s=None):
    return made.clip(seed, seconds, SIZE, shot_s)


def reruns_of(studio, history=None, **feeds):
    scanner = RerunScanner(history or History())
    return [
        (feed, rerun.start_s, rerun.end_s, rerun.source_feed, rerun.source_start_s)
        for feed, parts in feeds.items()
        for rerun in scanner.scan(studio.file(chain(*parts)), feed)
    ]


def rerun(feed, start_s, end_s, source_feed, source_start_s):
    start_s, end_s, source_s = (
        pytest.approx(t, abs=NEAR) for t in (start_s, end_s, source_start_s)
    )
    return feed, start_s, end_s, source_feed, source_s


def batches_of(studio, *parts):
    with Source(studio.file(chain(*parts))) as source:
        return list(batches(source, Analyser()))


def test_every_later_airing_points_to_the_first(studio):
    spot = clip(1, 6)
    found = reruns_of(
        studio,
        one=[clip(900, 3), spot, clip(901, 40), spot, clip(902, 3)],
        two=[clip(903, 2.2), spot, spot, clip(904, 3), part(spot, 0, 3), clip(905, 3)],
    )
    assert found == [
        rerun("one", 49, 55, "one", 3),
        rerun("two", 2.2, 8.2, "one", 3),
        rerun("two", 8.2, 14.2, "one", 3),
    ]


def test_history_keeps_less_of_a_known_video_and_still_finds_it(studio):
    studio.add("spot", spot := clip(1, 16))
    path, history, found = studio.file(chain(clip(900, 3), spot, clip(901, 3))), History(), []
    for epoch_s, feed in ((0, "one"), (100, "two")):
        for _, outcome in watched(path, studio.library, history, feed, epoch_s):
            found += outcome.reruns
    assert [(e.rerun.start_s, e.rerun.end_s) for e in found if e.type == "end"] == []
    every = np.concatenate([b.pictures.times for b in batches_of(studio, clip(900, 3), spot)])
    for reel in history:
        assert len(reel.samples(8, 15)) < 0.7 * np.count_nonzero((every >= 8) & (every < 15))
    assert past_of(studio, history, "spot") == 2 * [airing("spot", 3, 19, within=NEAR)]


def test_a_new_spot_twice_in_a_row(studio):
    found = reruns_of(studio, one=[clip(900, 3), clip(1, 6), clip(1, 6), clip(901, 3)])
    assert found == [rerun("one", 9, 15, "one", 3)]


def test_frozen_pictures_bars_loops_and_the_same_scene_are_no_reruns(studio):
    scene, loop = clip(3, 30, shot_s=30), clip(4, 5)
    dull = [hold(clip(5, 1)[0], 10), made.bars(10, SIZE), *[loop] * 6]
    found = reruns_of(studio, one=[part(scene, 0, 15), *dull], two=[*dull, part(scene, 15, 30)])
    assert found == []


def test_a_slow_scene_does_not_blind_its_feed_to_later_reruns(studio):
    scene = [picture for picture in clip(3, 2, shot_s=2) for _ in range(12)]
    found = reruns_of(studio, one=[clip(1, 6), scene, clip(900, 3), clip(1, 6), clip(901, 2)])
    assert found == [rerun("one", 33, 39, "one", 0)]


@pytest.mark.parametrize("delay_s", [0, 1.2, 7])
def test_a_simulcast_is_one_event(studio, delay_s):
    history, show = History(), clip(6, 80)
    feeds = {
        "a": batches_of(studio, clip(900, 2), show, clip(901, 10)),
        "b": batches_of(studio, clip(902, 2 + delay_s), show, clip(903, 3)),
    }
    finders = {name: RerunFinder(history, name, name) for name in feeds}
    arrivals = sorted(((n, b) for n in feeds for b in feeds[n]), key=lambda pair: pair[1].newest_s)
    events = [(n, e) for n, batch in arrivals for e in finders[n].push(batch, 1e9, [])]
    events += [(name, event) for name in feeds for event in finders[name].flush()]
    assert [(name, event.type) for name, event in events] == [("b", "start"), ("b", "end")]
    found = events[1][1].rerun
    expected = 2 + delay_s, 82 + delay_s, delay_s
    assert (found.start_s, found.end_s, found.delay_s) == pytest.approx(expected, abs=NEAR)
    assert found.thumbnail.startswith(b"RIFF")


def test_what_a_reference_explains_is_no_rerun(studio):
    studio.add("known", known := clip(1, 6))
    both = known + clip(2, 6)
    pipeline, events = FeedPipeline(studio.library, RerunFinder(History(), "one", "1")), []
    for batch in batches_of(studio, both, clip(900, 5), both, clip(901, 5), known, clip(902, 3)):
        events += pipeline.push(batch).reruns
    (found,) = [event.rerun for event in events + pipeline.flush().reruns if event.type == "end"]
    assert (found.start_s, found.end_s) == pytest.approx((23, 29), abs=NEAR)


def test_stored_segments_serve_as_history_until_they_are_removed(studio):
    reruns_of(studio, first := History(), one=[clip(900, 28), clip(1, 6), clip(901, 3)])
    segments = [Segment(dict(s.parts)) for reel in first for s in reel.segments]
    restored = History()
    for segment in reversed(segments):
        restored.add(segment)
    finder = RerunFinder(restored, "two", "new")
    events = [e for batch in batches_of(studio, clip(1, 6)) for e in finder.push(batch, 99, [])]
    assert (events + finder.flush())[-1].rerun.source_start_s == pytest.approx(28, abs=NEAR)
    for segment in segments + finder.sealed:
        restored.remove(segment)
    assert (list(restored), restored.pieces) == ([], 0)


def past_of(studio, history, name):
    return summary(
        each.airing for step in look_back(history, studio.library, name) for each in step
    )


def test_looking_back_takes_the_whole_of_a_sped_up_airing_over_its_end_cards(studio):
    cards = [hold(clip(seed, 2)[0], s) for seed, s in ((22, 0.4), (23, 1), (24, 1.8))]
    spot = list(chain(clip(2, 22), *cards))
    shown = [spot[n * 25 // 24] for n in range(len(spot) * 24 // 25)]
    reruns_of(studio, history := History(), one=[clip(900, 3), shown, clip(901, 3)])
    studio.add("spot", spot)
    assert past_of(studio, history, "spot") == [airing("spot", 3, 27.2, within=NEAR)]


def test_looking_back_leaves_a_cutdown_the_parts_from_which_it_is_not_found(studio):
    full = clip(1, 16)
    cutdown = part(full, 0, 6) + part(full, 12, 16)
    reruns_of(studio, history := History(), one=[clip(900, 3), cutdown, clip(901, 3)])
    studio.add("full", full)
    pieces, index = studio.add("cutdown", cutdown).pieces, studio.library.index
    index.remove(reference := studio.library["cutdown"])
    index.add(reference, pieces["features"], np.flatnonzero(pieces["start_s"] < 3))
    assert past_of(studio, history, "full") == []


def test_looking_back_finds_each_airing_once_and_leaves_a_sibling_its_own(studio):
    full = clip(1, 12)
    cutdown = part(full, 0, 5) + part(full, 8, 12)
    parts = [clip(900, 3), full, clip(901, 3), cutdown, full, part(full, 0, 7), clip(902, 3)]
    reruns_of(studio, history := History(), one=parts)
    studio.add("full", full)
    studio.add("cutdown", cutdown)
    past = [
        each.airing
        for name in ("full", "cutdown")
        for step in look_back(history, studio.library, name)
        for each in step
    ]
    assert summary(sorted(past, key=lambda each: each.start_s)) == [
        airing("full", 3, 15),
        airing("cutdown", 18, 27),
        airing("full", 27, 39),
        airing("full", 39, 46, False, NEAR),
    ]


def test_looking_back_gives_a_tie_to_the_reference_that_is_sought(studio):
    reruns_of(studio, history := History(), one=[clip(900, 3), clip(1, 4), clip(901, 3)])
    studio.library.add("twin", 1, studio.add("spot", clip(1, 4)))
    for name, other in (("spot", "twin"), ("twin", "spot")):
        (past,) = chain(*look_back(history, studio.library, name))
        assert (past.airing.reference, past.airing.alternatives) == (name, (other,))


def test_a_stretch_of_history_becomes_a_reference(studio):
    reruns_of(studio, history := History(), one=[clip(900, 3), clip(1, 8), clip(901, 3)])
    studio.library.add("named", 1, signatures_of(history, Showing("one", 4, 12)))
    found = studio.airings(clip(902, 2.2), clip(1, 8), clip(903, 3), codec="libx264")
    assert summary(found) == [airing("named", 2.2, 10.2, within=0.15)]
    with pytest.raises(MediaError, match="not in the history"):
        signatures_of(history, Showing("one", 10, 30))


def link(start_s, length_s, source_s, on_cuts=(True, True)):
    spans = (Showing("one", time, time + length_s) for time in (start_s, source_s))
    return RerunLink(str(start_s), *spans, on_cuts)


def items(*links):
    return sorted(
        (round(r.length_s), [round(s.start_s) for s in r.showings]) for r in find_repeats(links)
    )


def test_neighbours_in_a_break_stay_separate_items():
    found = items(link(100, 25, 0), link(200, 10, 0), link(300, 15, 10))
    assert found == [(10, [0, 100, 200]), (15, [10, 110, 300])]


def test_a_spot_that_has_had_another_neighbour_is_no_clipped_airing():
    twice_together, alone = link(100, 25, 0), link(220, 15, 10)
    assert items(twice_together, alone) == [(25, [0, 100, 220])]
    found = items(twice_together, link(200, 20, 50), alone)
    assert found == [(10, [0, 100]), (15, [10, 110, 220]), (20, [50, 200])]
    programme = link(200, 20, 50, (True, False))
    assert (25, [0, 100, 220]) in items(twice_together, programme, alone)


def test_a_neighbour_does_not_split_off_the_loose_end_of_a_rerun():
    found = items(link(100, 15, 0), link(200, 21.5, 50), link(221.5, 13.5, 1.5))
    assert (15, [0, 100, 222]) in found


def test_a_clipped_airing_does_not_split_its_item():
    assert items(link(100, 15, 0), link(200, 9, 0, (True, False))) == [(15, [0, 100, 200])]
    first_clipped = link(100, 9, 0, (True, False)), link(200, 15, 100)
    assert items(*first_clipped) == [(15, [0, 100, 200])]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=30), st.integers(0, 9))
def test_spots_that_air_apart_come_out_as_they_aired(order, seed):
    rng, lengths, aired, links = np.random.default_rng(seed), [5, 10, 20, 30], {}, []
    for slot, spot in enumerate(order):
        if earlier := aired.setdefault(spot, []):
            jitter = rng.uniform(-0.15, 0.15)
            links.append(link(100 * slot + jitter, lengths[spot], rng.choice(earlier) + jitter))
        earlier.append(100 * slot)
    assert items(*links) == sorted((lengths[s], at) for s, at in aired.items() if len(at) > 1)


@pytest.mark.parametrize(
    ("size", "box"),
    [((168, 72), (20, 0, 128, 72)), ((160, 160), (0, 35, 160, 90)), ((144, 256), (0, 88, 144, 80))],
)
def test_looking_back_between_the_bars_of_a_feed_of_any_shape(studio, size, box):
    framed = made.placed(spot := clip(1, 5), box, made.black(5, size))
    parts = [made.clip(900, 3, size), framed, made.clip(901, 2, size)]
    reruns_of(studio, history := History(), one=parts)
    studio.add("spot", spot)
    assert past_of(studio, history, "spot") == [airing("spot", 3, 8)]


def test_a_named_repeat_with_quick_cuts_is_complete_in_each_of_its_showings(studio):
    spot = clip(1, 3) + clip(2, 4, shot_s=0.28) + clip(3, 3)
    starts = 2, 14.2, 26.32  # so that each has other pictures decoded
    parts = [clip(900, 2), spot, clip(901, 2.2), spot, clip(902, 2.12), spot, clip(903, 2)]
    reruns_of(studio, history := History(), one=parts)
    showings = [Showing("one", start_s + 1, start_s + 11) for start_s in starts]
    for showing in showings:
        studio.library.add("named", 1, signatures_of(history, showing, None, showings))
        found = sorted(past_of(studio, history, "named"))
        assert found == [airing("named", start_s, start_s + 10, within=0.1) for start_s in starts]


def test_looking_back_places_a_spot_that_is_found_only_by_its_still_opening(studio):
    spot = hold(clip(1, 1)[0], 7) + clip(2, 4)
    reruns_of(studio, history := History(), one=[clip(900, 3), spot, clip(901, 3)])
    signatures = studio.add("spot", spot)
    signatures.pieces = signatures.pieces[3:4]
    studio.library.add("spot", 1, signatures)
    assert past_of(studio, history, "spot") == [airing("spot", 3, 14)]
