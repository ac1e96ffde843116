import random

import pytest

from rerunwatch.daemon.feeds.dates import FeedDates
from rerunwatch.daemon.feeds.machine_clock import MachineClock
from rerunwatch.daemon.worker.arrivals import Arrivals

FRAMES_2 = 0.08


def dates():
    return FeedDates(MachineClock(lambda: 0, lambda: 0))


def follow(packets, *, idle=lambda feed_s: True, jump_s=None):
    """The timeline, holes and dropped seconds of a feed given as (feed second, arrival)."""
    arrivals, timeline, holes, dropped = Arrivals(max_lag_s=20), dates(), [], []
    for number, (feed_s, arrival) in enumerate(packets):
        arrivals.arrived(feed_s, arrival, idle=idle(feed_s), jumped=feed_s == jump_s)
        dropped += [feed_s] * arrivals.dropping
        if number % 10 == 0:
            holes += arrivals.take_holes()
            for tie in arrivals.clock.take_ties():
                timeline.add(tie)
    return timeline.timestamp, holes, dropped


def seconds(length, rate=10):
    return [n / rate for n in range(length * rate)]


@pytest.mark.parametrize("ppm", [-100, 100])
def test_a_drifting_encoder_stays_tied_for_days(ppm):
    rng, rate = random.Random(1), 1 + ppm * 1e-6
    date, holes, _ = follow((s, s * rate + rng.expovariate(20)) for s in seconds(2 * 86400, 2))
    for feed_s in (100, 40_000, 172_700):
        assert date(feed_s) == pytest.approx(feed_s * rate, abs=FRAMES_2)
    assert not holes


def test_segments_that_come_in_bursts_do_not_move_the_clock():
    date, holes, dropped = follow((s, max(18, (s // 6 + 1) * 6)) for s in seconds(600))
    assert [date(1), date(500)] == pytest.approx([1.1, 500.1], abs=FRAMES_2)
    assert not holes
    assert not dropped


def test_a_backlog_that_drains_does_not_move_the_clock():
    date, holes, _ = follow((s, max(s, 45 + (s - 30) / 5) if s > 30 else s) for s in seconds(90))
    assert [date(10), date(35), date(80)] == pytest.approx([10, 35, 80], abs=FRAMES_2)
    assert not holes


@pytest.mark.parametrize(("outage_s", "jump_s"), [(4, None), (4, 30), (0.3, 30)])
def test_an_outage_that_the_timestamps_hide_is_found(outage_s, jump_s):
    date, holes, _ = follow(((s, s + outage_s * (s >= 30)) for s in seconds(60)), jump_s=jump_s)
    assert [date(29), date(31)] == pytest.approx([29, 31 + outage_s], abs=FRAMES_2)
    assert date(holes[-1].to_s) - date(holes[-1].from_s) == pytest.approx(outage_s, abs=0.15)


def test_lost_packets_are_a_hole_and_a_leap_of_the_timestamps_is_not():
    kept = [s for s in seconds(60) if not 30 <= s < 35]
    date, [hole], _ = follow((s, s) for s in kept)
    assert (date(hole.from_s), date(hole.to_s)) == pytest.approx((29.9, 35), abs=FRAMES_2)
    date, [hole], _ = follow((s, s - 5 * (s >= 35)) for s in kept)
    assert (date(hole.from_s), date(hole.to_s)) == pytest.approx((29.9, 30), abs=FRAMES_2)


def test_a_slide_show_has_no_holes_once_its_pace_is_known():
    _, holes, _ = follow((s, s) for s in range(0, 600, 2))
    assert all(hole.to_s < 15 for hole in holes)


def test_a_reader_that_falls_behind_drops_its_backlog_and_says_so():
    def arrival(s):  # half speed until 20 s behind, then as fast as packets can be dropped
        return 2 * s if s <= 21 else max(s, 42 + (s - 21) / 100)

    date, [hole], dropped = follow(((s, arrival(s)) for s in seconds(60)), idle=lambda s: s > 45)
    assert hole.cause == "overload"
    assert hole.from_s < dropped[0] < dropped[-1] < hole.to_s
    assert (date(hole.from_s), date(hole.to_s)) == pytest.approx((20, 41.3), abs=0.3)


def test_programme_time_wins_over_arrival_and_follows_its_jumps():
    arrivals, timeline = Arrivals(20), dates()
    for s in seconds(20):
        arrivals.clock.dated(s, 5000 + s + 100 * (s >= 10))
        arrivals.arrived(s, s, idle=True)
    for tie in arrivals.clock.take_ties():
        timeline.add(tie)
    assert timeline.clock == "programme"
    assert [timeline.timestamp(5), timeline.timestamp(15)] == pytest.approx([5005, 5115])


def test_programme_dates_that_leap_ahead_are_a_hole():
    arrivals = Arrivals(20)
    for s in seconds(20):
        arrivals.dated(s, 5000 + s + 100 * (s >= 10))
        arrivals.arrived(s, s, idle=True)
    assert [(hole.from_s, hole.to_s) for hole in arrivals.take_holes()] == [(9.9, 10)]


def test_what_waited_in_a_buffer_before_a_loss_keeps_its_dates():
    stalled = ((s, s if s < 30 else 50 if s < 33 else s + 17) for s in seconds(60))
    date, holes, _ = follow(stalled, jump_s=33)
    assert [date(32), date(34)] == pytest.approx([32, 51], abs=FRAMES_2)
    assert (date(holes[-1].from_s), date(holes[-1].to_s)) == pytest.approx((32.9, 50), abs=0.15)
