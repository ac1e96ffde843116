"""A library that does not fit in memory, several daemons, and Sentinel."""

import contextlib
import signal
import time
from collections import Counter

import pytest
import redis

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.transactions import Journal, TakenOver
from rerunwatch.daemon.records import Checkpoint
from rerunwatch.daemon.store.cache import Cache, StoredParts
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.coverage import Coverage
from rerunwatch.daemon.store.locks import Locks, Presence
from rerunwatch.daemon.store.parts import read_part, split
from tests.daemon.product import Product, timestamp
from tests.daemon.senders import SPOTS, channel
from tests.daemon.servers import Redis, wait_for
from tests.daemon.test_faults import ends, stored

STARTED = ": (watching|standing by)"


def test_each_part_can_be_read_alone(store):
    sizes = {"a": 4089, "b": 1, "empty": 0, "c": 4090, "d": 10_000, "e": 7}
    parts = {name: (bytes(range(251)) * 50)[size % 9 :][:size] for name, size in sizes.items()}
    store.redis.hset("key", mapping=split(parts))
    for name, part in parts.items():
        assert read_part(store.redis, ["key", "gone"], name) == [part, b""]


def test_the_cache_keeps_what_was_used_last():
    fetched = []
    cache = Cache(lambda key, name: fetched.append(key) or {"away": None}.get(key, b"1234"), 10)
    parts = {key: StoredParts(cache, key, ("track",)) for key in ("a", "b", "c", "away")}
    for key in "abacab":
        assert parts[key]["track"] == b"1234"
    assert (fetched, cache.bytes) == (list("abcb"), 8)
    assert (parts["away"].get("track"), cache.unreached) == (None, 1)
    cache.forget(parts["a"])
    assert (parts["a"]["track"], cache.bytes) == (b"1234", 4)


def test_a_lapsed_lock_is_kept_until_another_takes_it_and_then_writes_are_refused(store):
    a, b = Locks(store, "a"), Locks(store, "b")
    journal = Journal(store, "a")

    def write():
        checkpoint = Checkpoint(feed="one", daemon="a", watched_until=None)
        journal.write([], [], [checkpoint], 0, {"one": a.token})

    assert a.take(["one"])
    assert not b.take(["free", "one"])
    own = Presence("pool")
    assert a.renew(own).watchers == {}
    status = b.renew(own)
    assert (len(status.peers), status.rank, status.watchers) == (1, 1, {"one": "a"})
    store.redis.delete("rerunwatch:lock:daemon:a")
    assert b.renew(own).lapsed == {"one"}
    write()
    assert a.renew(own).lost == set()
    store.redis.flushall()
    assert a.renew(own).lost == set()
    assert not b.take(["one"])

    store.redis.delete("rerunwatch:lock:daemon:a")
    assert b.take(["one"])
    b.leave()
    with pytest.raises(TakenOver):
        write()
    assert Coverage(store).checkpoints() == {}
    assert a.renew(own).lost == {"one"}


def test_a_daemons_new_run_does_not_keep_the_last_ones_locks(store):
    assert Locks(store, "a").take(["one", "two"])
    a, b = Locks(store, "a"), Locks(store, "b")
    assert a.take(["one"])
    status = b.renew(Presence())
    assert (status.watchers, status.lapsed) == ({"one": "a"}, {"two"})
    assert b.take(["two"])


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:secret@127.0.0.1:1",
        "redis+sentinel://:secret@127.0.0.1:1,127.0.0.1:99999/main",
    ],
)
def test_a_sentinel_url_that_is_wrong_is_explained_without_its_password(url):
    with (
        pytest.raises(UserError, match="is not like") as refusal,
        open_store(Settings(redis_url=url)),
    ):
        pass
    assert "secret" not in str(refusal.value)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_a_part_that_cannot_be_fetched_is_a_blind_spell(
    product, redis_server, subscriber, udp, number
):
    product.settings["cache_mb"] = 0.02  # less than the library
    daemon = product.watch(f"one={udp.url}")
    wait_for(udp.has_listener)
    udp.play(channel((1, 2), "cola", (2, 8), "bank", "cola", (3, 10), "sale", (4, 60)), speed=2)
    wait_for(lambda: ends(subscriber) == ["cola"])
    redis_server.process.send_signal(number)
    wait_for(lambda: ends(subscriber) == ["cola", "cola"])
    assert subscriber.on("one/blind", type="start", cause="store_away")
    assert daemon.metric("cache_failures_total", of="references") > 0
    redis_server.start() if number == signal.SIGKILL else redis_server.process.send_signal(
        signal.SIGCONT
    )
    wait_for(lambda: subscriber.on("one/blind", type="end", cause="store_away"))
    wait_for(lambda: stored(product) == ["cola", "cola", "sale"])


def watchers(store):
    holders = store.redis.hgetall("rerunwatch:holders")
    return {feed.decode(): token.decode().partition(":")[2] for feed, token in holders.items()}


@pytest.mark.slow
def test_three_daemons_share_the_feeds_and_outlive_one(product, store, subscriber, http):
    feeds = [f"f{number}={http.url}/{number}" for number in range(4)]
    daemons = {name: product.watch(*feeds, "--name", name, started=STARTED) for name in "abc"}
    wait_for(lambda: Counter(watchers(store).values()) == {"a": 2, "b": 1, "c": 1})
    wait_for(lambda: sum(len(daemon.workers()) for daemon in daemons.values()) == 4)
    time.sleep(2)  # for the last worker to connect
    http.play(channel((1, 2), "cola", (2, 2), "bank", (3, 16), "sale", (4, 30), size=(160, 90)))
    wait_for(lambda: len(subscriber.on("+/airing", type="start", reference="bank")) == 4)
    orphans = [feed for feed, name in watchers(store).items() if name == "a"]
    daemons["a"].kill()
    killed = time.time()
    wait_for(lambda: len(subscriber.on("+/airing", type="end", reference="sale")) == 4)
    assert Counter(watchers(store).values()) == {"b": 2, "c": 2}
    for feed in watchers(store):
        assert [a["reference"] for a in product.json("airings", "--feed", feed)] == list(SPOTS)
    spells = [s for s in product.json("blind-spells") if s["cause"] == "daemon_killed"]
    assert sorted(spell["feed"] for spell in spells) == sorted(orphans)
    assert all(timestamp(s["start"]) < killed < timestamp(s["end"]) for s in spells)
    print("Watched again after", [round(timestamp(s["end"]) - killed, 1) for s in spells], "s")


@pytest.mark.slow
def test_a_daemon_that_wakes_without_its_lock_says_nothing(product, store, subscriber, http):
    a = product.watch(f"one={http.url}", "--name", "a")
    product.watch(f"one={http.url}", "--name", "b", started=STARTED)
    wait_for(http.has_listener)
    http.play(channel((1, 16), "cola", (2, 40), size=(160, 90)))
    wait_for(lambda: subscriber.state("one") == "up")
    a.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: subscriber.on("one/airing", type="end"))
    a.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "has taken over one" in a.log)
    wait_for(lambda: a.metric("standby_feeds") == 1)
    assert watchers(store) == {"one": "b"}
    assert len(subscriber.on("one/airing")) == 2
    assert stored(product) == ["cola"]


@pytest.mark.slow
def test_daemons_that_share_keep_their_feeds_and_records_through_an_outage(
    product, redis_server, store, subscriber, http
):
    feeds = f"one={http.url}/1", f"two={http.url}/2"
    daemons = [product.watch(*feeds, "--name", name, started=STARTED) for name in "ab"]
    wait_for(lambda: watchers(store) == {"one": "a", "two": "b"} and len(daemons[1].workers()))
    time.sleep(2)  # for its worker to connect
    http.play(channel((1, 10), "cola", (2, 40), size=(160, 90)))
    redis_server.kill()
    wait_for(
        lambda: all(
            d.metric("airings_total", feed=f) for d, f in zip(daemons, ("one", "two"), strict=True)
        )
    )
    assert subscriber.on("+/airing") == []  # either may have been cut off alone
    redis_server.start()
    wait_for(lambda: ends(subscriber) == ["cola", "cola"])
    assert stored(product) == ["cola", "cola"]
    assert not any("taken over" in daemon.log for daemon in daemons)


class Sentinel(Redis):
    arguments = ("./server.conf", "--sentinel")

    def configuration(self):
        return f"bind 127.0.0.1\nport {self.port}\n{self.settings}"


@pytest.mark.slow
def test_a_failover_loses_nothing(tmp_path, broker, subscriber, spots, udp):
    login = "requirepass s3cret\nmasterauth s3cret\nrepl-diskless-sync-delay 0\n"
    with contextlib.ExitStack() as stack:
        master = stack.enter_context(Redis(tmp_path / "master", login))
        stack.enter_context(
            Redis(tmp_path / "replica", f"{login}replicaof 127.0.0.1 {master.port}")
        )
        with redis.Redis("127.0.0.1", master.port, password="s3cret") as client:
            wait_for(lambda: client.info().get("slave0", {}).get("state") == "online")
        rules = (
            f"requirepass other\nsentinel monitor main 127.0.0.1 {master.port} 2\n"
            "sentinel auth-pass main s3cret\nsentinel down-after-milliseconds main 2000\n"
            "sentinel failover-timeout main 4000\n"
        )
        sentinels = [stack.enter_context(Sentinel(tmp_path / f"s{n}", rules)) for n in range(3)]
        for sentinel in sentinels:
            wait_for(lambda s=sentinel: (s.folder / "log").read_text().count("+sentinel ") >= 2)
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in sentinels)
        url = f"redis+sentinel://:s3cret@{hosts}/main/1"
        settings = {"redis_url": url, "sentinel_password": "other", "mqtt_url": broker.url}
        product = stack.enter_context(Product(tmp_path, **settings))
        wrong = product.refusal("list", "--redis-url", url.replace("main", "mine"))
        assert "no Sentinel" in wrong
        product.run("add", spots)
        daemon = product.watch(f"one={udp.url}")
        wait_for(udp.has_listener)
        udp.play(channel((1, 2), *SPOTS, (2, 60), size=(160, 90)))
        wait_for(lambda: ends(subscriber) == ["cola"])
        master.kill()
        sentinels[0].kill()
        wait_for(lambda: "Redis takes writes again" in daemon.log)
        wait_for(lambda: stored(product) == list(SPOTS))
        assert ends(subscriber) == list(SPOTS)
        daemon.stop()
        assert "s3cret" not in daemon.log + wrong
