"""Every date in the log is true or lies in a blind spell, whatever befalls the machine's clock."""

import math

import pytest

from rerunwatch.daemon.worker.arrivals import Arrivals
from tests.daemon.simulation import KINDS, ZERO, World, storm


def errors(world, kind):
    return [date - true for _, date, true in world.dates(kind)]


def assert_true(world):
    """Nothing is wrong, and no blind spell has to excuse a date."""
    world.run(60).stop()
    assert list(world.faults()) == []
    for kind in world.kinds:
        assert len(errors(world, kind)) >= 4
        assert errors(world, kind) == pytest.approx([0] * len(errors(world, kind)), abs=1.6)


@pytest.mark.parametrize("seed", [*range(6), pytest.param(None, marks=pytest.mark.slow)])
def test_faults_in_any_order(seed):
    for each in range(120) if seed is None else [seed]:
        world = storm(each, fastest=(3, 30)[each % 2])
        assert list(world.faults()) == [], (each, world.diary)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("behind_s", "right_after_s"), [(12, 1), (22, 3), (22, 40)])
def test_a_pause_while_the_only_reader_is_far_behind(kind, behind_s, right_after_s):
    world = World(1, [kind], fastest=3).start().run(40)
    world.hold_up(world.watchers[0], behind_s)
    world.run(behind_s).pause(17)
    world.run(right_after_s).set_clock()
    assert_true(world)


def test_a_daemon_that_starts_behind_does_not_blame_a_later_crash():
    world = World(1).start().run(30)
    world.stop()
    world.pause(23)
    world.start().run(20).watchers[0].lose("decoder_failed")
    world.run(20).set_clock()
    assert_true(world)
    assert world.spells("udp", "clock_stepped") == []


def test_readers_that_are_behind_from_a_late_start_get_the_true_dates():
    world = World(1)
    world.pause(5)
    world.start().run(3)
    for watcher in world.watchers:
        world.hold_up(watcher, 60)
    world.run(4).set_clock()
    world.run(40).stop()
    assert list(world.faults()) == []
    assert errors(world, "udp") == pytest.approx([0, 0], abs=0.5)


def test_the_time_that_a_step_skips_before_a_new_feed_s_first_picture_is_a_blind_spell():
    world = World(1, ["udp"])
    world.pause(60)
    world.start().run(26).set_clock()
    assert_true(world)
    assert world.spells("udp") == [pytest.approx((0, 61), abs=1)]


def test_a_lone_feed_says_that_it_cannot_tell_its_start_from_a_later_crash():
    world = World(1, ["udp"]).start().run(30)
    world.stop()
    world.pause(23)
    world.start().run(20).watchers[0].lose("decoder_failed")
    world.run(20).set_clock()
    world.run(30).stop()
    assert list(world.faults()) == []
    [(start, end)] = world.spells("udp", "clock_stepped")
    assert start < 53
    assert 73 < end < 78


def test_an_outage_that_undated_segments_hide_does_not_make_later_dates_early():
    world = World(1, ["hls"]).start().run(30)
    world.timestamps_go_on = False
    world.cut_source("hls", 10)
    assert_true(world)


@pytest.mark.parametrize("by_s", [-3600, -39, -13, 13, 3600])
def test_airings_and_breaks_follow_a_clock_that_is_wrong_for_minutes(by_s):
    world = World(1, ["udp"]).start().run(60)
    world.stop()
    world.start().run(30).set_clock(by_s)
    world.run(70)
    date = world.logs["udp"].breaks[-1].start.timestamp() - ZERO
    assert date == pytest.approx(130 + by_s, abs=1)
    world.set_clock()
    assert_true(world)
    assert len(world.logs["udp"].breaks) == len(world.seen_breaks["udp"])


def test_a_daemon_that_is_killed_soon_after_a_step_has_followed_it():
    world = World(1, ["udp"])
    world.pause(22)
    world.start().watchers[0].connect_at = 3
    world.set_clock()
    world.run(20).stop(killed=True)
    assert errors(world, "udp") == pytest.approx([0], abs=0.5)


def test_a_pause_does_not_move_the_dates_that_were_given_before_it():
    world = World(1, ["udp", "tcp"]).start().run(30)
    world.cut_source("tcp", 12)
    world.timestamps_go_on = False  # so that its new tie is not firm for a while
    world.run(30).pause(9)
    world.run(10).stop(killed=True)
    before = [date - true for _, date, true in world.dates("tcp") if true < 45]
    assert before == pytest.approx([0] * 4, abs=0.5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_reader_that_never_catches_up_after_a_pause_vouches_for_no_wrong_date(kind):
    world = World(1, [kind], fastest=2).start().run(30)
    world.hold_up(world.watchers[0], 120)
    world.run(27).pause(21)
    world.run(8).set_clock()
    world.run(145).stop()
    assert list(world.faults()) == []


@pytest.mark.parametrize(("on_time_s", "blind_from_s"), [(0, 0), (2, 3)])
def test_a_first_backlog_that_overload_cuts_off_is_not_vouched_for(on_time_s, blind_from_s):
    arrivals = Arrivals(20)
    for feed_s in (number / 25 for number in range(76)):
        is_late = feed_s > on_time_s
        arrivals.arrived(feed_s, 100 + feed_s + 5 * is_late, idle=not is_late)
    arrivals.arrived(11, 109, idle=False)
    assert min(hole.from_s for hole in arrivals.take_holes()) == blind_from_s


def catching_up(backlog_s, fastest):
    """A reader whose source begins with a buffer, so that its dates fall until it has caught up."""
    world = World(1, ["tcp"], fastest).run(52).start()
    [watcher] = world.watchers
    watcher._connect()
    watcher.next -= backlog_s
    return world, watcher


@pytest.mark.parametrize(("fastest", "for_s"), [(2, 20), (30, 1.25)])
@pytest.mark.parametrize("ending", ["lost", "stopped", "silent"])
def test_airings_get_the_best_dates_of_a_reader_that_never_caught_up(ending, fastest, for_s):
    """Looking back goes by those, and would log each airing a second time."""
    world, watcher = catching_up(50, fastest)
    world.run(for_s)
    if ending == "lost":
        watcher.lose("source_down")
        watcher.connect_at = math.inf
        world.run(4 if fastest == 30 else 0.25)  # other feeds get time to show a pause
    elif ending == "stopped":
        world.stop()
    else:
        watcher.queue.clear()
        world.cut_source("tcp", 10)
        world.run(4).stop(killed=True)
    airings = watcher.log.entries.by_id.values()
    best = [watcher.coverage.timeline.timestamp(each.start_s) for each in airings]
    assert len(best) >= 3
    assert [each.start.timestamp() for each in airings] == pytest.approx(best, abs=0.5, rel=0)


def test_dates_that_wait_to_be_corrected_are_not_vouched_for():
    world, watcher = catching_up(50, fastest=2)
    world.run(20)
    first = min(each.start for each in watcher.log.entries.by_id.values())
    assert watcher.coverage.settled_until < first
    world.run(50)
    assert watcher.coverage.settled_until.timestamp() - ZERO > world.true_s - 7
    assert_true(world)


# Each was once dated wrongly or lost, outside any blind spell.
@pytest.mark.parametrize("seed", [65, 74, 94, 112])
def test_pauses_that_pile_up_while_readers_are_behind(seed):
    assert list(storm(seed, fastest=(3, 30)[seed % 2]).faults()) == []


def test_a_daemon_that_stops_before_its_clock_is_put_right_says_so():
    world = World(1, ["udp"]).start().run(30)
    world.pause(20)
    world.run(30).stop()
    [(start, end)] = world.spells("udp", "clock_stepped")
    assert (start, end) == pytest.approx((30, 60), abs=1)
