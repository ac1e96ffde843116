"""`watch --schedule`, against a real store and broker."""

import asyncio
import json
import time

import pytest

from rerunwatch.daemon.app import bookings
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import Checkpoint
from rerunwatch.daemon.store.coverage import write_checkpoint
from rerunwatch.daemon.store.kinds import BOOKINGS
from rerunwatch.daemon.store.retention import prune
from rerunwatch.daemon.times.moments import utc
from tests.daemon.logs import air, at, stock
from tests.daemon.senders import channel
from tests.daemon.servers import wait_for
from tests.daemon.test_subscribers import check


def test_a_verdict_waits_for_the_log_and_is_said_once(store, tmp_path, monkeypatch, in_utc):
    monkeypatch.setattr(bookings, "_RECHECK_S", 0)
    monkeypatch.setattr(bookings, "_RECHECK_SHARE", 1)
    rows = ["feed,spot,time", *(f"{f},cola,2024-03-02 12:00" for f in ("one", "one", "theirs"))]
    (schedule := tmp_path / "log.csv").write_text("\n".join(rows))
    settings, metrics = Settings(schedule=schedule), Metrics()
    stock(store, "cola")
    air(store, "02 12:01")

    def watch_until(moment):
        times = {"first_watched": utc(at("01 00:00")), "watched_until": utc(at(moment))}
        for feed in ("one", "theirs"):
            write_checkpoint(store.redis, Checkpoint(feed=feed, daemon="d", **times))

    async def said():
        """By a daemon that starts afresh. Its outbox in Redis has what all of them said."""
        journal = Journal(store, "d")
        recorder = Recorder(store, journal, metrics, print)
        follower = bookings.ScheduleFollower(
            store, lambda: settings, lambda: ["one", "theirs"], "one".__eq__, recorder, metrics
        )
        for _ in range(4):
            await follower.tick()
        messages = journal.waiting(0, 100)
        assert {message.topic for message in messages} <= {"rerunwatch/one/booking"}
        payloads = [json.loads(bytes(message.payload)) for message in messages]
        for payload in payloads:
            check("booking", payload)
        return [(payload["previous"], payload["verdict"]) for payload in payloads]

    watch_until("02 12:04")
    assert asyncio.run(said()) == []
    watch_until("02 12:06")
    assert asyncio.run(said()) == [(None, "aired"), (None, "missed")]
    air(store, "02 13:00")
    watch_until("02 14:00")
    schedule.write_text("\n".join([rows[0], *reversed(rows[1:])]))
    assert asyncio.run(said())[2:] == [("missed", "wrong time")]
    prune(store, utc(at("02 13:30")))
    assert len(asyncio.run(said())) == 3
    assert not list(BOOKINGS.filed(store))


@pytest.mark.slow
def test_two_daemons_publish_each_verdict_once_and_again_if_it_changes(
    product, store, subscriber, udp, tmp_path
):
    def book(*rows):
        schedule.write_text("\n".join(["Order,Station,Ad-ID,Time,Length,Rate", *rows]))

    def verdicts():
        return [(m["booking"], m["previous"], m["verdict"]) for m in subscriber.on("one/booking")]

    schedule, old = tmp_path / "log.csv", "old,KFIZ,cola,2024-03-01 12:00,,"
    product.settings |= {"schedule": schedule, "aliases": "KFIZ=one", "schedule_tolerance": "2s"}
    assert "No such file" in product.refusal("watch", f"one={udp.url}")
    book(old, "never,KFIZ,cola,2099-03-01 12:00,,", "bad,KFIZ,cola,soon,,")
    first = product.watch(f"one={udp.url}", "--name", "first")
    second = product.watch(f"one={udp.url}", "--name", "second", started=": 2 bookings")
    wait_for(udp.has_listener)
    udp.play(channel((1, 4), "cola", (2, 60)))
    assert wait_for(verdicts) == [("old", None, "not watched")]
    assert first.metric("schedule_problems") == 1

    when = utc(udp.began + 4).isoformat()
    rows = [f"a,KFIZ,cola,{when},8,$450", f"b,KFIZ,bank,{when},,", old]
    book(*rows)
    wait_for(lambda: len(verdicts()) >= 3)
    assert time.time() > udp.began + 12
    assert sorted(verdicts()[1:]) == [("a", None, "aired"), ("b", None, "missed")]
    [aired], [airing] = subscriber.on("one/booking", booking="a"), product.json("airings")
    assert (aired["airing_id"], aired["value"]) == (airing["id"], 450)
    assert first.metric("booking_verdicts_total", feed="one", verdict="missed") == 1
    assert [record.verdict for record in BOOKINGS.get(store, [aired["id"]])] == ["aired"]

    first.stop()
    wait_for(lambda: "one: watching" in second.log)
    book(old, rows[1], rows[0].replace(",8,", ",30,"))
    wait_for(lambda: len(verdicts()) >= 4)
    second.stop()
    assert verdicts()[3:] == [("a", "aired", "wrong length")]
    for message in subscriber.on("one/booking"):
        check("booking", message)

    stored = list(BOOKINGS.filed(store))
    product.run("export", tmp_path / "backup")
    store.redis.flushall()
    product.run("import", tmp_path / "backup")
    assert list(BOOKINGS.filed(store)) == stored
    assert len(stored) == 3
