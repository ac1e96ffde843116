"""Which sightings are accepted, which of two wins, and the events that come of it."""

import pytest

from rerunwatch.core.matching import acceptance, overlaps
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.matching.tracker import Tracker
from tests.core.tracks import black, feed, moving, part, reference, sighting, still

BODY, TAIL, BEFORE, AFTER = moving(1, 6), moving(4, 4), moving(2, 2), moving(3, 7)
SPOT, LIFT = reference("spot", BODY, TAIL), reference("lift", BODY)
SIBLING = reference("sibling", BODY, moving(5, 4))
SLIDE = reference("slide", still(6, 4))
WHOLE = feed(BEFORE, BODY, TAIL, AFTER)


def seen(known, samples=WHOLE, until_s=99.0):
    return sighting(known, samples.between(0, until_s), origin_s=2.0)


def summary(events):
    return [(event.type, event.airing.reference, event.airing.serial) for event in events]


def test_an_airing_is_under_way_sooner_from_its_head_than_from_midway():
    assert not acceptance.is_under_way(seen(SPOT, until_s=2.8))
    assert acceptance.is_under_way(seen(SPOT, until_s=3.3))
    midway = feed(BEFORE, part(BODY, 2, 6))
    assert not acceptance.is_under_way(sighting(SPOT, midway.between(0, 4), 0.0, seed_s=2.5))
    assert acceptance.is_under_way(sighting(SPOT, midway.between(0, 5), 0.0, seed_s=2.5))


@pytest.mark.parametrize(("seconds", "accepted"), [(2.5, False), (3.5, True)])
def test_a_part_must_last_three_seconds(seconds, accepted):
    found = seen(SPOT, feed(BEFORE, part(BODY, 0, seconds), AFTER))
    assert (acceptance.is_airing(found), found.complete) == (accepted, False)


def test_the_same_scene_at_another_moment_is_no_airing():
    found = seen(LIFT, feed(BEFORE, moving(9, 6, scene=1), AFTER))
    assert not acceptance.is_airing(found)
    assert not acceptance.is_under_way(found)


@pytest.mark.parametrize(("seconds", "accepted"), [(4, True), (5.5, True), (9, False)])
def test_a_still_must_go_about_on_time(seconds, accepted):
    assert acceptance.is_airing(seen(SLIDE, feed(BEFORE, still(6, seconds), AFTER))) == accepted


def test_a_spot_holds_its_lift_only_if_the_rest_of_it_aired():
    assert overlaps.holds(seen(SPOT), seen(LIFT))
    assert not overlaps.holds(seen(LIFT), seen(SPOT))
    lifted = feed(BEFORE, BODY, AFTER)
    assert overlaps.encloses(seen(SPOT, lifted), seen(LIFT, lifted))
    assert not overlaps.holds(seen(SPOT, lifted), seen(LIFT, lifted))


def test_what_a_sibling_leaves_unexplained():
    assert overlaps.unexplained_s(seen(SPOT), [seen(SIBLING)]) == pytest.approx(4, abs=0.1)
    assert overlaps.is_explained(seen(SIBLING), [seen(SPOT)])
    assert overlaps.is_outrun(seen(SIBLING, until_s=11), [seen(SPOT, until_s=11)])


def test_another_take_of_one_moment_strays():
    retake = reference("retake", part(BODY, 0, 3), moving(9, 0.8, 1), part(BODY, 3.8, 6), TAIL)
    right, wrong = seen(SPOT), seen(retake)
    assert overlaps.same_stretch(right, wrong)
    assert overlaps.preference(right, wrong, Recent()) == 1
    assert overlaps.preference(wrong, right, Recent()) == -1


def test_an_airing_starts_once_and_ends_once():
    tracker, found = Tracker(Recent()), seen(SPOT, until_s=4)
    assert summary(tracker.update([found], [], 4)[0]) == [("start", "spot", 1)]
    assert tracker.update([found], [], 5) == ([], [])
    found.extend(WHOLE.between(4), closely=True)
    (end,), _ = tracker.update([], [found], 15)
    assert (end.type, end.airing.serial, end.airing.complete) == ("end", 1, True)
    assert (end.airing.start_s, end.airing.end_s) == (2, 12)
    assert tracker.update([], [seen(SPOT)], 16) == ([], [])


def test_a_start_that_comes_to_nothing_is_withdrawn():
    samples = feed(BEFORE, part(BODY, 0, 2), AFTER)
    tracker, found = Tracker(Recent()), seen(SPOT, samples, until_s=3.8)
    (start,), _ = tracker.update([found], [], 4)
    found.extend(samples.between(3.8), closely=True)
    (withdrawn,), _ = tracker.update([], [found], 9)
    assert summary([start, withdrawn]) == [("start", "spot", 1), ("withdrawn", "spot", 1)]
    assert withdrawn.airing == start.airing


def test_siblings_share_one_start_and_the_one_that_aired_ends_it():
    tracker, both = Tracker(Recent()), [seen(each, until_s=4) for each in (SIBLING, SPOT)]
    (start,), _ = tracker.update(both, [], 4)
    assert {start.airing.reference, *start.airing.alternatives} == {"spot", "sibling"}
    for each in both:
        each.extend(WHOLE.between(4), closely=True)
    events, _ = tracker.update([], both, 15)
    assert (summary(events), events[0].airing.alternatives) == ([("end", "spot", 1)], ())


def test_a_lift_waits_while_its_parent_may_go_on():
    lift = seen(LIFT, until_s=8.5)
    assert Tracker(Recent()).update([seen(SPOT, until_s=8.5)], [lift], 8.5)[1] == [lift]


def test_copies_that_cannot_be_told_apart_are_both_named():
    events, _ = Tracker(Recent()).update([], [seen(SPOT), seen(reference("copy", BODY, TAIL))], 15)
    assert summary(events) == [("start", "spot", 1), ("end", "spot", 1)]
    assert events[-1].airing.alternatives == ("copy",)


def test_a_current_version_wins_a_tie_with_a_replaced_one():
    old = reference("spot", BODY, TAIL, replaced=True)
    new = reference("spot", BODY, TAIL, version=2)
    events, _ = Tracker(Recent()).update([], [seen(old), seen(new)], 15)
    assert [event.airing.version for event in events] == [2, 2]


def test_a_still_that_was_on_long_before_is_no_airing():
    samples = feed(still(6, 6), AFTER)
    assert not acceptance.is_airing(sighting(SLIDE, feed(BEFORE, still(6, 4.8), AFTER), 2.8))
    assert not acceptance.is_airing(seen(SLIDE, samples))


def test_a_mostly_still_spot_must_move_alike_where_it_moves():
    known = reference("spot", still(6, 5), moving(7, 1, scene=6))
    for seed, accepted in ((7, True), (8, False)):
        found = seen(known, feed(BEFORE, still(6, 5), moving(seed, 1, scene=6), AFTER))
        assert (acceptance.is_airing(found) and found.complete) == accepted


def test_a_short_spot_airs_whole_without_its_own_black():
    known = reference("sting", part(BODY, 0, 2), black(3))
    assert acceptance.is_airing(seen(known, feed(BEFORE, part(BODY, 0, 2), AFTER)))


@pytest.mark.parametrize("resumed_s", [5.4, 9], ids=["dropped pictures", "an outage"])
def test_what_is_lost_in_a_plain_match_is_noticed(resumed_s):
    body = moving(1, 14)
    if resumed_s < 6:
        samples = feed(BEFORE, part(body, 0, 5), part(body, resumed_s, 14))
    else:
        samples = feed(BEFORE, body)
        samples = samples[(samples.times < 7) | (samples.times > resumed_s + 2)]
    found = seen(reference("spot", body), samples, until_s=7)
    found.extend(samples.between(7, 12), closely=False)
    assert found.matching
    assert found.stretch.missing_s == pytest.approx(resumed_s - 5, abs=0.2)


def test_a_match_does_not_slip_into_the_same_scene_at_another_moment():
    samples = feed(BEFORE, part(BODY, 0, 3), moving(9, 3, scene=1))
    found = seen(LIFT, samples, until_s=5)
    found.extend(samples.between(5), closely=False)
    assert (found.stretch.end_s, found.stretch.gaps) == (pytest.approx(5, abs=0.15), ())


@pytest.mark.parametrize(("seed", "names"), [(1, ["programme", "lift"]), (9, ["programme"])])
def test_a_spot_inside_a_programme_must_fit_as_well_throughout(seed, names):
    programme = reference("programme", BODY, moving(4, 180))
    inner = part(BODY, 3, 3.8) if seed == 1 else moving(seed, 0.8, scene=1)
    lift = reference("lift", part(BODY, 0, 3), inner, part(BODY, 3.8, 6))
    samples, tracker = feed(BEFORE, BODY, moving(4, 6)), Tracker(Recent())
    running = [seen(programme, samples)]
    events = tracker.update(running, [], 13)[0]
    events += tracker.update(running, [seen(lift, samples)], 14)[0]
    assert [event.airing.reference for event in events if event.type == "start"] == names


def test_a_spot_just_after_another_is_not_taken_for_its_sibling():
    samples, tracker = feed(BEFORE, part(BODY, 0, 4), TAIL), Tracker(Recent())
    first = seen(SPOT, samples, until_s=5)
    tracker.update([first], [], 5)
    first.extend(samples.between(5, 8), closely=True)
    second = sighting(reference("other", TAIL), samples.between(0, 8), origin_s=6)
    events, _ = tracker.update([first, second], [], 8)
    assert (summary(events), events[0].airing.alternatives) == ([("start", "other", 2)], ())
