"""Alerts go out while the history is stuck, and the history catches up afterwards."""

import asyncio
import signal
import sys
import threading

import pytest

from rerunwatch.daemon.history import backlog
from rerunwatch.daemon.history.dense_limit import DenseLimit
from rerunwatch.daemon.history.loader import load_history
from rerunwatch.daemon.store.history import HistoryStore
from tests.daemon.senders import channel
from tests.daemon.servers import wait_for
from tests.daemon.test_handover import SMALL, Reader
from tests.daemon.test_redating import keeper  # noqa: F401
from tests.daemon.test_steps import machine  # noqa: F401

# Runs the command with a history whose every search hangs until a signal comes.
STUCK = """
import signal, sys, threading
from rerunwatch.core.history.history import MarkIndex
from rerunwatch.daemon.cli import main

def firsts(*arguments, firsts=MarkIndex.firsts):
    if not freed.is_set():
        print("stuck", file=sys.stderr, flush=True)
        freed.wait()
    return firsts(*arguments)

freed, MarkIndex.firsts = threading.Event(), firsts
signal.signal(signal.SIGUSR1, lambda *_: freed.set())
del sys.argv[1:4]
main()
"""


def test_an_airing_is_stored_and_published_while_the_history_is_stuck(
    product, store, subscriber, udp
):
    product.launcher = [sys.executable, "-c", STUCK]
    daemon = product.watch(f"one={udp.url}")
    wait_for(udp.has_listener)
    udp.play(channel((1, 6), "cola", (2, 5), size=(160, 90)), speed=4)
    wait_for(lambda: "stuck" in daemon.log)
    [end] = wait_for(lambda: subscriber.on("one/airing", type="end"))
    assert (end["reference"], end["complete"]) == ("cola", True)
    assert subscriber.on("one/airing", type="start", id=end["id"])
    assert [airing["id"] for airing in product.json("airings")] == [end["id"]]
    assert not store.redis.keys("*segment:*")

    daemon.process.send_signal(signal.SIGUSR1)
    daemon.stop()
    [reel] = load_history(HistoryStore(store))
    assert reel.start_s < 1 and reel.end_s > 14


def test_a_full_backlog_leaves_a_counted_hole_in_the_history(keeper, monkeypatch):  # noqa: F811
    monkeypatch.setattr(backlog, "MAX_WAITING", 11)

    async def run():
        keeper.writer.thread.do((freed := threading.Event()).wait)
        try:
            await keeper.push(60)
        finally:
            freed.set()
        await keeper.reruns.finish(60)
        await keeper.play(20)
        await keeper.stored_dates()

    asyncio.run(run())
    before, after = sorted(load_history(keeper.store), key=lambda reel: reel.start_s)
    assert before.end_s - before.start_s == pytest.approx(20, abs=1)
    dropped_s = keeper.metrics.history_dropped._value.get()
    assert after.start_s - before.end_s == pytest.approx(40, abs=1) == dropped_s


def test_a_feed_that_fell_behind_decodes_nothing_more_for_its_history(product, store, tmp_path):
    async def run():
        reader = Reader(store, tmp_path, "a", "one", channel((1, 30), size=SMALL), 0)
        await reader.daemon._matching.load()
        await reader.running.open([reader.feed], None)
        steps = (12, False), (16, True), (26, False)
        return [(await reader.read(*step)).pace.skim_s > 0 for step in steps]

    assert asyncio.run(run()) == [False, True, True]  # without sound, the history wants pictures


class Site:
    """Twenty feeds that all show reruns, and report once a second."""

    def __init__(self):
        self.now, self.feeds = 0.0, [f"feed{n}" for n in range(20)]
        self.limit = DenseLimit(lambda: self.now)

    def run(self, seconds, behind=0, hurried=()):
        """Returns the feeds that are decoded at the end."""
        for _ in range(seconds):
            self.now += 1
            allowed = [
                feed
                for n, feed in enumerate(self.feeds)
                if self.limit.allows(
                    feed, wanted=True, lag_s=5 * (n < behind), hurried=feed in hurried
                )
            ]
        return allowed


def test_a_busy_machine_decodes_fewer_feeds_for_reruns_and_more_again_later(caplog):
    site = Site()
    assert site.run(30) == site.feeds
    assert not caplog.text
    assert site.run(3, behind=20) == site.feeds[:10]
    assert site.run(30, behind=20) == site.feeds[:2]
    assert caplog.text.count("too busy") == 1
    some = site.run(15)
    assert some[:2] == site.feeds[:2] and 4 < len(some) < 10
    assert site.run(60) == site.feeds


def test_a_few_slow_feeds_cost_the_others_no_reruns():
    site = Site()
    assert site.run(60, behind=5, hurried=["feed0"]) == site.feeds[1:]
    assert site.run(200) == site.feeds[1:]
    assert site.run(110) == site.feeds
