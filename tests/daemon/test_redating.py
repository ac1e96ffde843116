"""The history, and what is logged from it, when the machine is paused or its clock is stepped."""

import asyncio

import numpy as np
import pytest
from msgspec.structs import replace

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.history.reruns import Rerun, RerunEvent
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pipeline import HistoryOutcome
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.feeds.reruns import Reruns
from rerunwatch.daemon.history.loader import load_history
from rerunwatch.daemon.history.redating import redate_found
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.history import HistoryStore, write_rerun
from rerunwatch.daemon.times.moments import utc
from tests.daemon.test_airings import live, logged, looked_back, report
from tests.daemon.test_steps import ZERO, machine  # noqa: F401


async def do(work):
    return work()


class Keeper:
    """Keeps the history of what a machine plays, as a feed does."""

    def __init__(self, machine):  # noqa: F811
        self.machine, self.store = machine.start(), HistoryStore(machine.store)
        self.metrics = Metrics()
        self.writer = HistoryWriter(self.store, Settings, self, self.metrics)
        self.reruns = Reruns("one", None, Settings, self, self.writer, self.metrics)

    def may_publish(self):
        return True

    def announce(self, _, type, rerun, kept):
        write_rerun(self.machine.store.redis, *kept)

    async def play(self, seconds, jumped=False):
        await self.push(seconds, jumped)
        await self.writer.close()

    async def push(self, seconds, jumped=False):
        feed = self.machine
        for number in range(seconds // 2):
            pictures, feed.steps = Pictures.blank(4), []
            pictures.times[:] = feed.feed_s + np.arange(4) / 2
            feed.play(2, jumped=jumped * (not number))
            for step in feed.steps:
                self.reruns.redate(step.since_s)
            batch = Batch(pictures, 16 / 9, 0.04, feed.feed_s - 0.1)
            await self.reruns.push(batch, [], feed.feed.timeline, None)

    async def stored_dates(self, *times):
        self.reruns.close()
        await self.writer.close()
        return self.dates(load_history(self.store), times)

    def dates(self, history, times):
        return [
            round(reel.clock(time) - ZERO)
            for time in times
            for reel in history
            if reel.start_s <= time < reel.end_s
        ]


@pytest.fixture
def keeper(machine):  # noqa: F811
    return Keeper(machine)


@pytest.mark.parametrize("late_s", [0, 10, 100])
@pytest.mark.parametrize("timestamps", ["leap", "are joined"])
def test_a_pause_leaves_the_history_on_either_side_with_its_true_dates(keeper, late_s, timestamps):
    async def run():
        await keeper.play(50)
        keeper.machine.feed_s += 8 * (timestamps == "leap")
        after_s = keeper.machine.feed_s + 1
        await keeper.play(late_s + 2, jumped=8 * (timestamps == "are joined"))
        if timestamps == "leap":  # what aired before is right even while the clock is not
            assert keeper.dates(keeper.writer.loader.history, [5, 45]) == [5, 45]
        keeper.machine.wall_s += 8
        await keeper.play(10)
        assert await keeper.stored_dates(5, 45, after_s, after_s + late_s) == [
            5,
            45,
            59,
            59 + late_s,
        ]

    asyncio.run(run())


@pytest.mark.parametrize("by_s", [-3600, -40, 40, 3600])
def test_what_was_found_under_a_wrong_clock_gets_its_true_date(keeper, store, by_s):
    async def run():
        await keeper.play(50)
        keeper.machine.wall_s = by_s
        await keeper.play(80)
        history = keeper.writer.loader.history
        [reel] = [each for each in history if each.start_s <= 70 < each.end_s]
        looked_back(store, report(reel.clock(70), timeline=reel.name, start_s=70, end_s=80))
        Coverage(store).looked_back({"spot"}, {"one": [(reel.clock(70), reel.clock(130))]})
        rerun = Rerun(
            1, 100, 110, "one", reel.name, 70, 80, reel.clock(70) - 70, 30, 1, (True, True), None
        )
        event = RerunEvent("end", rerun)
        keeper.reruns._report(keeper.reruns._reel, HistoryOutcome([event]))
        assert logged(store) == [("spot", ZERO + 70 + by_s, ZERO + 80 + by_s, True)]

        keeper.machine.wall_s = 0
        await keeper.play(10)
        await redate_found(store, keeper.writer.loader, do)
        keeper.reruns.follow_history()
        await keeper.reruns.finish(60)
        assert logged(store) == [("spot", ZERO + 70, ZERO + 80, True)]
        assert all(each.end <= utc(ZERO + 140) for each in Coverage(store).searches("one"))
        [stored] = keeper.store.reruns()
        assert [round(each[1] - ZERO) for each in (stored.showing, stored.source)] == [100, 70]
        assert await keeper.stored_dates(5, 45, 70, 135) == [5, 45, 70, 135]

    asyncio.run(run())


def moved(airing, by_s):
    start, end = (utc(each.timestamp() + by_s) for each in (airing.start, airing.end))
    return replace(airing, start=start, end=end)


def test_airings_that_move_together_do_not_land_on_each_other(store):
    airings = [report(100, spot="a"), report(113, spot="b"), report(126, spot="b")]
    live(store, *airings)
    live(store, *(moved(each, 13) for each in airings))
    assert [each[:2] for each in logged(store)] == [("a", 113), ("b", 126), ("b", 139)]


@pytest.mark.parametrize("spot", ["a", "b"])
def test_a_clock_that_is_set_back_does_not_lay_one_airing_over_another(store, spot):
    live(store, report(100, spot="a"))
    Journal(store, "d").write(
        [moved(late := report(140, spot=spot), -40)], [], [], 0, {}, {late.id}
    )
    live(store, late)
    assert [each[:2] for each in logged(store)] == [("a", 100), (spot, 140)]
