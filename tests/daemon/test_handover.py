"""Feeds that move between running daemons, and lists that are too long for them."""

import asyncio
import io
import json
import random
import time
from collections import Counter

import av
import msgspec
import pytest

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.sources.source import Source
from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.app.daemon import Daemon
from rerunwatch.daemon.config.feed_list import FeedSettings
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.feeds import standby
from rerunwatch.daemon.journal.transactions import Journal, Message
from rerunwatch.daemon.mqtt.broker import Broker
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.locks import Locks, Presence
from rerunwatch.daemon.times.moments import now
from rerunwatch.daemon.worker.clock import Tie
from rerunwatch.daemon.worker.messages import Report
from tests.daemon.product import timestamp
from tests.daemon.senders import SPOT_S, SPOTS, channel, free_udp_port, pictures
from tests.daemon.servers import wait_for
from tests.daemon.test_airings import report
from tests.daemon.test_scaling import STARTED, watchers

SMALL, ZERO = (160, 90), 1_700_000_000


def messages(subscriber, feed):
    """For each airing, the types of its messages."""
    by_id = {}
    for message in subscriber.on(f"{feed}/airing"):
        by_id.setdefault(message["id"], []).append(message["type"])
    return by_id


class Reader:
    """A daemon's books and matcher for a feed, which is read only as far as it is asked to be."""

    def __init__(self, store, folder, name, feed, stream, from_s):
        self.feed, settings = FeedSettings("udp://h:1", feed), Settings(name=name, data_dir=folder)
        self.daemon = Daemon(lambda: settings, settings, [], store, Broker("127.0.0.1", 1))
        self.running, self.recorder = self.daemon._running, self.daemon._recorder
        with av.open(io.BytesIO(stream)) as container:
            keys = [p for p in container.demux(video=0) if p.is_keyframe]
        times = [float((key.pts - keys[0].pts) * key.time_base) for key in keys]
        self.zero_s = self.at_s = next(time_s for time_s in times if time_s >= from_s)
        (path := folder / f"{name}.ts").write_bytes(stream[keys[times.index(self.at_s)].pos :])
        self._packets, self._analyser = Source(str(path)).packets(), Analyser()

    async def read(self, until_s, hurried=False):
        """Returns the last feedback."""
        feed = self.running.feed(self.feed.name) or self.running.standbys[self.feed.name]
        ties = [] if feed.watched else [Tie(0, ZERO + self.zero_s, "programme")]
        while self.at_s < until_s:
            if batch := self._analyser.push(next(self._packets)):
                reply = await feed.take(Report(0, batch, None, ties, [], 0, hurried))
                self._analyser.apply(reply.feedback)
                self.at_s, ties = self.zero_s + batch.newest_s, []
        return reply.feedback


async def two_daemons(store, folder, feed, joined_s):
    """The one that holds a feed, and one that stands by."""
    stream = channel((1, 1.6), "cola", "bank", "bank", "sale", (2, 8), size=SMALL)
    a = Reader(store, folder, f"a-{feed}", feed, stream, 0)
    b = Reader(store, folder, f"b-{feed}", feed, stream, joined_s)
    for each in a, b:
        await each.daemon._matching.load()
    await a.running.open([a.feed], None)
    b.running.standbys[feed] = b.running._open_feed(b.feed, None)
    return a, b


async def hand_over(store, folder, feed, joined_s, left_s, taken_s):
    """Returns both daemons' messages."""
    a, b = await two_daemons(store, folder, feed, joined_s)
    await a.read(left_s)
    await b.read(taken_s)
    await a.running.hand_over([feed], {feed: b.running.standbys[feed].coverage.watching_since})
    await a.recorder.write()
    await b.running.open([b.feed], None)
    await b.read(39)
    await b.running.stop()
    await b.recorder.write()
    for each in a, b:
        await each.daemon._proof.close()
    return [*a.recorder.outbox.window, *b.recorder.outbox.window]


def some_moments(seed):
    """When the new daemon joins, when the old one leaves, and how far the new one is by then."""
    rng = random.Random(seed)
    left_s = rng.uniform(10, 36)
    return left_s - rng.uniform(8, 10), left_s, min(left_s + rng.uniform(-3, 3), 38)


@pytest.mark.parametrize(
    "moments",
    [
        some_moments(0),
        (25, 33.4, 33.4),  # the old one has seen all but half a second of a spot
        *(pytest.param(some_moments(seed), marks=pytest.mark.slow) for seed in range(1, 16)),
    ],
)
def test_any_moment_will_do_for_a_hand_over(product, store, tmp_path, moments):
    sent = asyncio.run(hand_over(store, tmp_path, "one", *moments))
    logged = list(Airings(store).find())
    assert [(a.reference, a.complete) for a in logged] == [
        (name, True) for name in ("cola", "bank", "bank", "sale")
    ]
    assert [a.start.timestamp() - ZERO - 1.6 for a in logged] == pytest.approx(
        [0, 8, 16, 24], abs=0.1
    )
    assert [a.end_s - a.start_s for a in logged] == pytest.approx([SPOT_S] * 4, abs=0.1)
    said = [json.loads(bytes(each.payload)) for each in sent if each.topic.endswith("/airing")]
    assert Counter((each["id"], each["type"]) for each in said) == {
        (a.id, type): 1 for a in logged for type in ("start", "end")
    }
    assert [spell.cause for spell in Coverage(store).blind_spells()] == ["daemon_stopped"]


def test_what_a_stand_by_has_forgotten_is_a_blind_spell(product, store, tmp_path, monkeypatch):
    """The holder dies while Redis is away, so the other stands by for much longer than usual."""
    monkeypatch.setattr(standby, "_KEPT_S", 4)

    async def run():
        a, b = await two_daemons(store, tmp_path, "one", 0)
        await a.read(1)
        await a.recorder.write()
        await b.read(19)
        await b.running.open([b.feed], None)
        await b.recorder.write()

    asyncio.run(run())
    assert [airing.reference for airing in Airings(store).find()] == ["bank"]
    [spell] = Coverage(store).closed_spells("one")
    assert spell.cause == "handed_over"
    assert spell.start.timestamp() - ZERO < 1.6 and 9.6 < spell.end.timestamp() - ZERO < 17.6


def test_an_airing_ends_if_the_daemon_that_takes_over_has_no_pictures(product, store, tmp_path):
    async def run():
        a, b = await two_daemons(store, tmp_path, "one", 0)
        await a.read(7)
        await a.recorder.write()
        await b.running.open([b.feed], None)
        await b.recorder.write()

    asyncio.run(run())
    assert [(a.reference, a.interrupted) for a in Airings(store).find()] == [("cola", True)]


def test_an_entry_that_a_later_clock_shows_to_be_a_part_is_withdrawn(product, store, tmp_path):
    """The head of a spot passed for a cut-down, and a connection that is 5 s late sees all."""
    head = report(1000, spot="cut-down", whole=6, timeline="early", blind=False)
    tail = report(1000, (24, 30), whole=30, timeline="early", blind=False)

    async def run():
        a, _ = await two_daemons(store, tmp_path, "one", 0)
        ledger = a.running.feed("one")._ledger
        ledger.abandon([head, tail, whole := report(1005, whole=30, timeline="late")])
        ledger.redate(0)
        said = [json.loads(bytes(each.payload)) for each in a.recorder.outbox.window]
        last = {each["id"]: each["type"] for each in said}
        assert last == {head.id: "withdrawn", tail.id: "withdrawn", whole.id: "end"}

    asyncio.run(run())


def test_a_feed_that_leaves_holds_up_no_looking_back(product, store, tmp_path):
    async def run():
        a, b = await two_daemons(store, tmp_path, "one", 0)
        for feed in a.running.feed("one"), b.running.standbys["one"]:
            feed._reruns.note_set_back(True)
        await a.running.feed("one").pass_on(now())
        await b.running.stand_down(["one"])
        return [each.daemon._history_writer.set_back for each in (a, b)]

    assert asyncio.run(run()) == [set(), set()]


def test_the_messages_that_a_daemon_leaves_after_handing_over_are_sent(store, tmp_path):
    """It has no feed left, so no take-over would bring them to light."""
    settings = Settings(name="b", pool="tv", data_dir=tmp_path)
    feed = FeedSettings("udp://127.0.0.1:1", "f")
    old, journal = Locks(store, "a"), Journal(store, "a")

    async def run():
        daemon = Daemon(lambda: settings, settings, [], store, Broker("127.0.0.1", 1))
        assert Locks(store, "c").take(["f"])
        await daemon._sharing.follow([feed])
        journal.write([], [Message(1, "rerunwatch/f/airing", msgspec.Raw(b"{}"))], [], 0)
        for offers in {"f"}, ():
            old.renew(Presence(daemon._sharing._pool, leaving=True, offers=frozenset(offers)))
            await daemon._sharing.share()
        assert not daemon._recorder.outbox.window
        journal.release()
        old.leave()
        await daemon._sharing.share()
        return [message.topic for message in daemon._recorder.outbox.window]

    assert asyncio.run(run()) == ["rerunwatch/f/airing"]
    assert journal.waiting(0, 1) == []


def add_long_spot(product, seconds):
    encode(pictures((9, seconds), SMALL), product.folder / "long.ts")
    product.run("add", product.folder / "long.ts")


@pytest.mark.slow
def test_an_airing_that_outlasts_the_wait_goes_on_as_one(product, subscriber, http):
    add_long_spot(product, 26)
    product.settings["handover_s"] = 15
    a = product.watch(f"one={http.url}", "--name", "a")
    b = product.watch(f"one={http.url}", "--name", "b", started=STARTED)
    wait_for(lambda: http.has_listener() and a.metric("sharing_daemons") == 2)
    http.play(channel((1, 1), (9, 26), (2, 8), size=SMALL))
    wait_for(lambda: subscriber.on("one/airing"))
    a.stop()
    wait_for(lambda: subscriber.on("one/airing", type="end"))
    [logged] = product.json("airings")
    assert (logged["complete"], logged["interrupted"]) == (True, False)
    assert logged["end_s"] - logged["start_s"] == pytest.approx(26, abs=0.2)
    assert messages(subscriber, "one") == {logged["id"]: ["start", "end"]}
    assert b.metric("airings_total", feed="one") == 1
    assert subscriber.on("one/blind") == []


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_rolling_update_loses_nothing(product, store, subscriber, http):
    """As a StatefulSet does it: each daemon has ended before its replacement starts."""
    add_long_spot(product, 50)
    product.settings |= {"handover_s": 12, "pool": "tv"}
    names = ["f0", "f1", "f2"]

    def start(daemon, path):
        feeds = (f"{name}={http.url}/{path}/{name}" for name in names)
        return product.watch(*feeds, "--name", daemon, started=STARTED)

    def is_shared_out():
        return sorted(watchers(store).values()) == list("abc")

    daemons = {name: start(name, "old") for name in "abc"}
    wait_for(lambda: is_shared_out() and all(len(d.workers()) == 1 for d in daemons.values()))
    time.sleep(2)  # for the last worker to connect
    aired = ["long", *SPOTS, *SPOTS, "long"]
    schedule = [(9, 50) if each == "long" else each for each in aired]
    http.play(channel((1, 4), *schedule, (2, 60), size=SMALL))
    wait_for(lambda: len(subscriber.on("+/airing", type="start")) == 3)
    for name in "cba":
        daemons[name].stop()
        daemons[name] = start(name, "new")
        wait_for(lambda name=name: daemons[name].get("/-/ready")[0] == 200)
        time.sleep(10)  # the chart's minReadySeconds
    wait_for(is_shared_out, 120)
    print("The update ended at", http.position_s)
    wait_for(lambda: http.position_s > 4 + 100 + 6 * SPOT_S + 8, 200)
    for feed in names:
        logged = product.json("airings", "--feed", feed)
        assert [(a["reference"], a["complete"]) for a in logged] == [(r, True) for r in aired]
        lengths = [timestamp(a["end"]) - timestamp(a["start"]) for a in logged]
        assert lengths == pytest.approx([50, *[SPOT_S] * 6, 50], abs=0.2)
        assert messages(subscriber, feed) == {each["id"]: ["start", "end"] for each in logged}
    spells = product.json("blind-spells")
    assert [each for each in spells if timestamp(each["end"]) > http.began + 2] == []


@pytest.mark.slow
def test_a_source_that_opens_once_has_a_short_blind_spell(product, store, subscriber, udp):
    a = product.watch(f"one={udp.url}", "--name", "a")
    product.watch(f"one={udp.url}", "--name", "b", started=STARTED)
    wait_for(lambda: udp.has_listener() and a.metric("sharing_daemons") == 2)
    udp.play(channel((1, 2), "cola", (2, 14), "bank", (3, 10), size=SMALL))
    wait_for(lambda: subscriber.on("one/airing", type="start"))
    a.stop()
    wait_for(lambda: subscriber.on("one/airing", type="end", reference="bank"))
    assert [each["complete"] for each in product.json("airings")] == [True, True]
    [spell] = product.json("blind-spells")
    length_s = timestamp(spell["end"]) - timestamp(spell["start"])
    print("Blind for", length_s, "s")
    assert spell["cause"] == "handed_over"
    assert 0 < length_s < 10


@pytest.mark.slow
def test_a_feed_without_room_is_reported_until_a_daemon_takes_it(product, store, subscriber):
    feeds = [f"f{number}=udp://127.0.0.1:{free_udp_port()}" for number in range(3)]
    product.settings["max_feeds"] = 1
    a = product.watch(*feeds, "--name", "a")
    wait_for(lambda: len(subscriber.on("+/state", state="down", cause="no_room")) == 2)
    assert a.metric("roomless_feeds") == 2
    assert a.log.count("2 feeds are not watched") == 1
    assert json.loads(a.get("/api/summary")[1])["feeds"] == 3
    spells = product.json("blind-spells")
    assert [each["feed"] for each in spells if each["cause"] == "no_room"] == ["f1", "f2"]
    product.settings["max_feeds"] = 2
    product.watch(*feeds, "--name", "b")
    wait_for(lambda: Counter(watchers(store).values()) == {"a": 1, "b": 2})
    wait_for(lambda: a.metric("roomless_feeds") == 0)
