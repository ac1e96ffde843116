"""A live feed's account of time, when the machine is paused or its clock is stepped."""

from types import SimpleNamespace

import pytest

from rerunwatch.core.spans import Spans
from rerunwatch.daemon.feeds.coverage import LiveCoverage
from rerunwatch.daemon.feeds.machine_clock import MachineClock
from rerunwatch.daemon.library.matching import Held
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import Checkpoint
from rerunwatch.daemon.store.coverage import Coverage, write_coverage
from rerunwatch.daemon.store.libraries import version_id
from rerunwatch.daemon.times.moments import utc
from rerunwatch.daemon.worker.arrivals import Arrivals
from rerunwatch.daemon.worker.clock import Tie
from rerunwatch.daemon.worker.messages import Hole

ZERO = 1_800_000_000


class Machine:
    """Plays ten pictures a second to a feed, on clocks that the test moves."""

    def __init__(self, store):
        self.store, self.running_s, self.wall_s, self.feed_s = store, 0.0, 0.0, 0.0
        self.held, self.steps = Held("full"), []

    def monotonic(self):
        return self.running_s

    def time(self):
        return ZERO + self.running_s + self.wall_s

    def keep(self, _, record):
        write_coverage(self.store.redis, record)

    def announce(self, _, type, spell, kept=None):
        if type == "end":
            self.keep(spell.feed, kept or spell)

    def start(self, checkpoint=None):
        self.clock = MachineClock(self.monotonic, self.time)
        self.feed = LiveCoverage("one", self, Metrics(), checkpoint, self.clock)
        self._arrivals = None
        return self

    def play(self, seconds, *, speed=1, jumped=False):
        """Timestamps that `jumped` had gone that far ahead, or anywhere if it is just true."""
        closed_s = -1e4 if jumped is True else jumped
        for _ in range(seconds * 10):
            is_first, self._arrivals = not self._arrivals, self._arrivals or Arrivals(20)
            self._arrivals.arrived(
                self.feed_s, self.running_s, idle=True, jumped=bool(jumped), closed_s=closed_s
            )
            for tie in self._arrivals.clock.take_ties():
                self.feed.timeline.add(tie)
            if is_first:
                self.feed.resume(self.feed_s)
            for hole in self._arrivals.take_holes():
                self.feed.note_hole(hole)
            self.follow_clock()
            self.feed.note_library(self.held)
            self.feed.saw(self.feed_s)
            self.feed_s, self.running_s = self.feed_s + 0.1, self.running_s + 0.1 / speed
            jumped = False

    def follow_clock(self):
        if (redating := self.feed.follow_clock()) and redating.stepped:
            self.steps.append(redating)

    def outage(self, seconds):
        self.feed.finish(self.feed_s)
        self.follow_clock()
        self.feed.lose("source_down", "")
        self.feed.connect()
        self._arrivals = None
        self.feed_s, self.running_s = self.feed_s + seconds, self.running_s + seconds

    def date(self, feed_s):
        return round(self.feed.timeline.timestamp(feed_s) - ZERO)

    def spells(self):
        spells = Coverage(self.store).closed_spells("one")
        ends = [tuple(round(t.timestamp() - ZERO) for t in (s.start, s.end)) for s in spells]
        return sorted(each for each in ends if each[0] < each[1])

    def changes(self):
        changes = Coverage(self.store).library_changes("one")
        return [(round(each.since.timestamp() - ZERO), each.library) for each in changes]


@pytest.fixture
def machine(store):
    return Machine(store)


@pytest.mark.parametrize("late_s", [0, 20, 600])
@pytest.mark.parametrize("timestamps", ["leap", "are joined"])
def test_a_paused_machine_s_lost_minute_is_a_blind_spell(machine, late_s, timestamps):
    machine.start().play(30)
    machine.feed_s += 60 * (timestamps == "leap")
    resumed_s = machine.feed_s
    jumped = 60 * (timestamps == "are joined")
    machine.play(late_s, jumped=jumped)
    machine.wall_s += 60
    machine.play(10, jumped=jumped * (not late_s))
    assert machine.spells() == [(30, 90)]
    assert [machine.date(20), machine.date(resumed_s + 5)] == [20, 95]
    [shift] = machine.clock.shifts
    assert (round(shift.at), round(shift.by_s)) == (30, 60)


@pytest.mark.parametrize(("before_s", "spells"), [(30, [(0, 90)]), (1830, [(1830, 1890)])])
def test_a_pause_that_may_have_come_before_the_start_leaves_no_date_trusted(
    machine, before_s, spells
):
    machine.start().play(before_s)
    machine.play(10, jumped=True)
    machine.wall_s += 60
    machine.play(5)
    assert list(Spans(machine.spells())) == spells
    assert machine.date(before_s + 5) == before_s + 65


def test_packets_that_waited_for_a_paused_machine_leave_earlier_dates_alone(machine):
    machine.start().play(30)
    machine.play(8, speed=1000)
    machine.play(10)
    assert machine.date(20) == 20
    machine.wall_s += 8
    machine.play(10)
    assert [machine.date(20), machine.date(45)] == [20, 45]


def test_a_clock_that_is_set_back_during_an_outage_does_not_hide_it(machine):
    machine.wall_s = 3600
    machine.start().play(20)
    machine.outage(15)
    machine.wall_s = 0
    machine.outage(25)
    machine.play(10)
    assert machine.spells() == [(20, 60)]
    assert (machine.feed.first_watched, machine.changes()) == (utc(ZERO), [(0, "full")])


@pytest.mark.parametrize("by_s", [-3600, -40, 40, 3600])
def test_a_wrong_step_that_is_undone_leaves_every_date_right(machine, by_s):
    machine.start().play(20)
    machine.held = Held("empty")
    machine.play(20)
    machine.wall_s = by_s
    machine.play(10)
    machine.outage(10)
    machine.held = Held("full")
    machine.play(20)
    assert machine.date(65) == 65 + by_s
    machine.wall_s = 0
    machine.play(10)
    assert machine.spells() == [(50, 60)]
    assert machine.changes() == [(0, "full"), (20, "empty"), (60, "full")]
    assert [machine.date(65), machine.feed.first_watched] == [65, utc(ZERO)]


def test_a_machine_that_starts_with_its_clock_behind_keeps_what_it_watched_before(machine):
    machine.wall_s = -86400
    times = {"first_watched": utc(ZERO - 9e5), "watched_until": utc(ZERO - 100)}
    machine.start(Checkpoint(feed="one", daemon="d", **times)).play(20)
    machine.wall_s = 0
    machine.play(10)
    assert set(machine.spells()) == {(-100, 0)}
    assert (machine.date(5), machine.feed.first_watched) == (5, times["first_watched"])


def test_a_clock_that_is_set_back_between_two_daemons_does_not_hide_the_outage(machine):
    times = {"first_watched": utc(ZERO - 9e5), "watched_until": utc(ZERO + 3560)}
    machine.start(Checkpoint(feed="one", daemon="d", **times)).play(5)
    [(start, end)] = machine.spells()
    assert start <= -40 < end == 0


def test_a_pause_that_another_feed_measured_is_told_from_later_breaks(machine):
    machine.start().play(30)
    machine.clock.note_tie("other", Tie(0, 0, "arrival", 29.9, 30.1, 30.1, gained_s=60))
    machine.play(10, jumped=True)
    machine.outage(5)
    machine.play(5)
    machine.wall_s += 60
    machine.play(5)
    assert machine.spells() == [(30, 90), (100, 105)]


def test_a_pause_that_a_backlog_hid_at_first_is_found_once_that_has_gone(machine):
    machine.start().play(10)
    machine.outage(5)
    machine.play(20)
    machine.feed_s, machine.running_s = machine.feed_s + 7, machine.running_s + 7
    machine.play(1)  # the reader was held up for as long as the machine was paused
    machine.play(8, speed=8)
    machine.wall_s += 7
    machine.play(10)
    assert [machine.date(20), machine.date(55)] == [20, 55]


@pytest.mark.parametrize("by_s", [-600, 600])
def test_a_wrong_step_is_undone_even_if_the_next_is_seen_with_it(machine, by_s):
    machine.start().play(30)
    machine.wall_s = by_s
    machine.play(10)
    machine.feed_s += 17
    machine.wall_s = 17
    machine.play(10)
    assert [machine.date(5), machine.date(35), machine.date(60)] == [5, 35, 60]
    assert machine.spells() == [(40, 57)]


def test_a_clock_that_starts_behind_is_wrong_from_the_start_whatever_breaks_follow(machine):
    machine.wall_s = -600
    times = {"first_watched": utc(ZERO - 9e5), "watched_until": utc(ZERO - 10)}
    machine.start(Checkpoint(feed="one", daemon="d", **times)).play(20)
    machine.play(10, jumped=True)
    assert machine.feed.repeats_dates
    machine.wall_s = 0
    machine.play(5)
    assert (machine.date(5), machine.feed.repeats_dates) == (5, False)


def test_a_backlog_counts_as_watched_from_when_it_aired(machine):
    machine.start().play(5, speed=1000)
    machine.play(5)
    assert round(machine.feed.first_watched.timestamp() - ZERO) == machine.date(0) == -5
    assert machine.changes() == [(-5, "full")]


def test_packets_that_give_no_pictures_are_a_blind_spell(machine):
    machine.start().play(10)
    machine.feed.note_pictures([12, 14, 22, 23], picture_s=0.04)
    assert machine.spells() == [(14, 22)]


def test_every_reference_that_came_or_went_between_two_batches_cuts_its_airing_off(machine):
    def is_cut_off(reference, version, start_s=15):
        times = {"start_s": start_s, "end_s": start_s + 10, "reference_start_s": 0}
        airing = SimpleNamespace(reference=reference, version=version, **times)
        return machine.feed.is_cut_off(airing)

    sought = ["stays", "goes", "recut"]
    machine.held = Held().now(sought)
    machine.start().play(20)
    sought.remove("goes")
    for name in ("comes", version_id("recut", 2), "comes too"):
        sought.append(name)
        machine.held = machine.held.now(sought)
    machine.play(20)
    machine.held = machine.held.now([*sought, "comes later"])
    machine.play(10)
    assert all(is_cut_off(*each) for each in [("comes too", 1), ("goes", 1), ("comes", 1)])
    assert is_cut_off("recut", 2)
    assert not any(is_cut_off(*each) for each in [("stays", 1), ("recut", 1), ("comes", 1, 35)])


def test_a_dropped_backlog_is_not_the_sources_loss_when_older_pictures_follow(machine):
    machine.start().play(10)
    feed = machine.feed
    feed.note_hole(Hole(10.5, 40, "overload"))
    feed.finish(10)
    feed.lose("overload", "")
    feed.resume(10.2)  # it had waited in the decoder
    feed.note_pictures([10.2, 10.5, 40], 0.04)
    assert {spell.cause for spell in Coverage(machine.store).closed_spells("one")} == {"overload"}
