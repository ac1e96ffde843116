"""What docs/reference/faults.md promises, on real servers and streams."""

import contextlib
import io
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import threading
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pytest

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.servers.private import free_port
from rerunwatch.daemon.times.moments import utc
from tests.daemon.product import processes, processes_in, timestamp
from tests.daemon.senders import FPS, SPOTS, channel, pictures
from tests.daemon.servers import Subscriber, wait_for


@pytest.fixture(scope="module")
def three_spots():
    return channel((1, 2), *SPOTS, (2, 8))


def ends(subscriber):
    return [airing["reference"] for airing in subscriber.latest("+/airing", type="end")]


def stored(product):
    return [
        airing["reference"]
        for airing in sorted(product.json("airings"), key=lambda a: a["start_s"])
    ]


def test_airings_wait_for_the_broker_across_a_restart(
    product, broker, subscriber, udp, three_spots
):
    daemon = product.watch(f"one={udp.url}")
    broker.kill()
    wait_for(udp.has_listener)
    udp.play(three_spots, speed=8)
    wait_for(lambda: len(stored(product)) == 3)
    assert daemon.metric("outbox_messages") >= 6
    assert daemon.get("/-/ready") == (503, "the MQTT broker is away\n")
    daemon.kill()
    daemon = product.watch(f"one={udp.url}", "--name", "as a new container would be called")
    broker.start()
    wait_for(lambda: len(ends(subscriber)) == 3 and daemon.metric("outbox_messages") == 0)
    assert ends(subscriber) == stored(product) == list(SPOTS)


@pytest.mark.parametrize("fault", ["killed", "hung", "full"])
def test_alerts_go_on_without_redis(product, redis_server, subscriber, udp, three_spots, fault):
    daemon = product.watch(f"one={udp.url}")
    wait_for(udp.has_listener)
    begin, end = {
        "killed": (redis_server.kill, redis_server.start),
        "hung": [
            lambda number=number: redis_server.process.send_signal(number)
            for number in (signal.SIGSTOP, signal.SIGCONT)
        ],
        "full": [lambda n=n: redis_server.client().config_set("maxmemory", n) for n in (1, 0)],
    }[fault]
    begin()
    udp.play(three_spots, speed=8)
    wait_for(lambda: ends(subscriber) == list(SPOTS))
    assert daemon.metric("unstored_records") >= 6
    end()
    wait_for(lambda: daemon.metric("unstored_records") == 0)
    assert stored(product) == list(SPOTS)
    assert daemon.metric("store_losses_total") == 0
    daemon.stop()
    sent = subscriber.raw("one/airing")
    assert ends(subscriber) == list(SPOTS) and len(set(sent)) == len(sent)


@pytest.mark.slow
def test_airings_wait_for_a_broker_that_hangs(product, broker, subscriber, udp, three_spots):
    daemon = product.watch(f"one={udp.url}", "--name", "d")
    broker.process.send_signal(signal.SIGSTOP)
    wait_for(udp.has_listener)
    udp.play(three_spots, speed=2)
    wait_for(lambda: len(stored(product)) == 3 and daemon.metric("mqtt_up") == 0)
    broker.process.send_signal(signal.SIGCONT)
    wait_for(lambda: ends(subscriber) == list(SPOTS))
    wait_for(lambda: subscriber.raw("daemons/d")[-1] == b"online")


def test_what_redis_never_got_is_logged_and_in_a_blind_spell(
    product, redis_server, subscriber, udp
):
    daemon = product.watch(f"one={udp.url}")
    wait_for(lambda: udp.has_listener() and redis_server.client().exists("rerunwatch:feeds"))
    redis_server.kill()
    udp.play(channel((1, 2), "cola", (2, 8)), speed=8)
    [end] = wait_for(lambda: subscriber.on("one/airing", type="end"))
    daemon.stop(status=1)
    assert f'Not stored, as Redis is away: {{"id":"{end["id"]}"' in daemon.log
    redis_server.start()
    [spell] = wait_for(lambda: product.json("blind-spells"))
    assert timestamp(spell["start"]) <= udp.began
    assert spell["end"] is None


@pytest.mark.slow
def test_a_flushed_redis_is_not_taken_for_a_quiet_day(product, store, subscriber, spots, udp):
    stream = channel((1, 2), "cola", (2, 170), size=(160, 90))  # or the feed is down meanwhile
    daemon = product.watch(f"one={udp.url}")
    wait_for(udp.has_listener)
    udp.play(stream, speed=3)
    wait_for(lambda: ends(subscriber))
    store.redis.flushall()
    wait_for(lambda: subscriber.on("one/state", cause="store_lost"))
    wait_for(lambda: daemon.metric("store_losses_total") == 1)  # the next write notices it
    assert daemon.get("/-/ready") == (503, "Redis lost every reference\n")
    wait_for(lambda: stored(product) == ["cola"])
    product.run("add", spots / "cola.mp4")
    wait_for(lambda: subscriber.state("one") == "up")
    assert {spell["cause"] for spell in product.json("blind-spells")} == {"store_lost"}


def test_a_reference_that_is_cut_off_on_its_way_to_redis_leaves_no_trace(
    product, redis_server, store, tmp_path
):
    def relay():
        client, _ = listener.accept()
        with client, socket.create_connection(("127.0.0.1", redis_server.port)) as server:
            while True:
                [source, *_], _, _ = select.select([client, server], [], [])
                passed, end, _ = source.recv(1 << 20).partition(b"*1\r\n$4\r\nEXEC")
                (server if source is client else client).sendall(passed)
                if end or not passed:
                    return

    encode(pictures((60, 8)), tmp_path / "late.ts")
    before = set(store.redis.keys("*")), product.json("list")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=lambda: (relay(), listener.close()), daemon=True).start()
        url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
        assert "Redis" in product.refusal("add", tmp_path / "late.ts", "--redis-url", url)
    assert store.redis.info("commandstats")["cmdstat_multi"]["calls"] > len(SPOTS) + 1
    assert (set(store.redis.keys("*")), product.json("list")) == before


@pytest.mark.slow
def test_killed_private_servers_are_started_again(fresh, spots, udp, three_spots, tmp_path):
    daemon = fresh.watch(f"one={udp.url}", "--references", spots)
    victims = processes_in(tmp_path / "data")
    assert len(victims) == 4  # each server and its launcher
    for pid in sorted(victims, reverse=True):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: daemon.log.count("starting it again") >= 2)
    wait_for(lambda: daemon.get("/-/ready")[0] == 200 and udp.has_listener())
    with Subscriber(daemon.mqtt_port) as subscriber:
        udp.play(three_spots, speed=8)
        wait_for(lambda: ends(subscriber) == list(SPOTS))
    assert stored(fresh) == list(SPOTS)
    daemon.kill()
    wait_for(lambda: not processes_in(tmp_path) and not udp.has_listener())


@pytest.fixture
def long_spot(product, tmp_path):
    """A channel on which a 24 s reference starts after 2 s."""
    encode(pictures((50, 24)), tmp_path / "long.ts")
    product.run("add", tmp_path / "long.ts")
    return channel((1, 2), (50, 24), (2, 30))


@pytest.mark.slow
def test_a_kill_leaves_one_partial_airing_that_a_recording_completes(
    product, subscriber, udp, long_spot, tmp_path
):
    daemon = product.watch(f"one={udp.url}", "--name", "d")
    wait_for(udp.has_listener)
    udp.play(long_spot)
    [start] = wait_for(lambda: subscriber.on("one/airing", type="start"))
    workers = daemon.workers()
    daemon.kill()
    killed_s = udp.position_s
    wait_for(lambda: subscriber.raw("daemons/d")[-1] == b"offline")
    wait_for(lambda: not set(workers) & {pid for pid, _, _ in processes()})
    wait_for(lambda: product.json("blind-spells"))

    daemon = product.watch(f"one={udp.url}", "--name", "d")
    wait_for(lambda: udp.position_s > 31)
    daemon.stop()
    [airing] = product.json("airings")
    assert (airing["id"], airing["complete"], airing["interrupted"]) == (start["id"], False, True)
    assert timestamp(airing["start"]) - udp.began == pytest.approx(2, abs=0.5)
    assert subscriber.on("one/airing")[-1] == {"type": "end", **airing}
    spell, stopped = product.json("blind-spells")
    assert spell["cause"] == "daemon_killed"
    assert timestamp(spell["start"]) < udp.began + killed_s < timestamp(spell["end"])

    (tmp_path / "tape.ts").write_bytes(channel((1, 2), (50, 24), (2, 2)))
    began = utc(udp.began - 0.5).isoformat()
    product.run("scan", tmp_path / "tape.ts", "--feed", "one", "--start", began, "--store")
    assert [(a["id"], a["complete"]) for a in product.json("airings")] == [(start["id"], True)]
    assert product.json("blind-spells") == [stopped]


def test_stopping_closes_what_is_on_air(product, subscriber, http, long_spot):
    daemon = product.watch(f"one={http.url}")
    wait_for(http.has_listener)
    http.play(long_spot[: len(long_spot) // 188 // 4 * 188], speed=8)
    wait_for(lambda: subscriber.on("one/airing", type="start"))
    daemon.stop()
    [end] = wait_for(lambda: subscriber.on("one/airing", type="end"))
    assert (end["complete"], end["interrupted"]) == (False, True)
    assert stored(product) == ["long"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["crash", "hang"])
def test_a_failed_decoder_is_replaced_and_delays_no_other(
    product, subscriber, udp, http, three_spots, number
):
    daemon = product.watch(f"sick={http.url}", f"well={udp.url}")
    http.play(channel((1, 90), size=(160, 90)))
    wait_for(lambda: subscriber.state("sick") == "up" and udp.has_listener())
    victim = min(daemon.workers())  # the first source's
    os.kill(victim, number)
    udp.play(three_spots, speed=8)
    wait_for(lambda: ends(subscriber) == list(SPOTS))
    [spell] = wait_for(lambda: subscriber.on("sick/blind", type="end"))
    assert spell["cause"] == "decoder_failed"
    assert daemon.metric("feed_reconnects_total", feed="sick") == 1
    assert daemon.metric("blind_spells_total", feed="sick", cause="decoder_failed") == 1
    assert not Path(f"/proc/{victim}").exists()


def test_each_outage_of_a_source_is_a_blind_spell(product, subscriber, udp, http):
    product.settings["timeout_s"] = 3
    product.watch(f"udp={udp.url}", f"http={http.url}")
    stream = channel((1, 90), size=(160, 90))
    udp.play(stream)
    http.play(stream)
    wait_for(lambda: subscriber.state("udp") == subscriber.state("http") == "up")
    http.hang_up()

    def covering(start, end):
        for spell in subscriber.on("udp/blind", type="end"):
            if timestamp(spell["start"]) < start + 0.5 and timestamp(spell["end"]) > end - 0.5:
                return spell
        return None

    for over in (lambda s: udp.position_s > s + 1.5, lambda _: subscriber.state("udp") == "down"):
        wait_for(lambda: subscriber.state("udp") == "up")
        udp.muted, began_s = True, udp.position_s
        wait_for(partial(over, began_s))
        udp.muted = False
        spell = wait_for(partial(covering, udp.began + began_s, udp.began + udp.position_s))
    assert spell["cause"] == "source_down"
    assert spell["id"] in [each["id"] for each in product.json("blind-spells", "--feed", "udp")]
    assert wait_for(lambda: subscriber.on("http/blind", type="end", cause="source_down"))


@pytest.mark.slow
def test_under_overload_the_backlog_is_dropped_and_recorded(product, subscriber, udp):
    product.settings |= {"max_lag_s": 3, "timeout_s": 1}
    udp.play(channel((1, 60), size=(160, 90)))
    daemon = product.watch(f"one={udp.url}")
    wait_for(lambda: subscriber.state("one") == "up")
    # A daemon that gets no processor time keeps its worker waiting.
    daemon.process.send_signal(signal.SIGSTOP)
    stopped_s = udp.position_s
    wait_for(lambda: udp.position_s > stopped_s + 5.5)
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: subscriber.on("one/blind", type="end", cause="overload"))
    wait_for(lambda: daemon.metric("feed_lag_seconds", feed="one") < 1)
    assert not subscriber.on("one/blind", cause="source_down")


@pytest.fixture
def small_disk(tmp_path):
    """A 4 MB file system in a mount namespace of its own, and the command that enters it."""
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=4m none "$0" && echo mounted && cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, disk], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs the right to mount a file system")
        yield disk, ["nsenter", f"--target={holder.pid}", "--mount"]


@pytest.mark.slow
def test_a_full_disk_loses_nothing(fresh, small_disk, spots, udp, three_spots, tmp_path):
    disk, fresh.launcher = small_disk
    fresh.settings["data_dir"] = disk / "data"
    daemon = fresh.watch(f"one={udp.url}", "--references", spots)
    encode(pictures((60, 8)), tmp_path / "late.ts")
    with Subscriber(daemon.mqtt_port) as subscriber:
        fill = ["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"]
        assert b"No space" in subprocess.run(fresh.launcher + fill, capture_output=True).stderr
        wait_for(lambda: daemon.metric("redis_up") == 0 and udp.has_listener())
        assert "is full" in fresh.refusal("add", tmp_path / "late.ts")
        assert "is full" in daemon.get("/-/ready")[1]
        udp.play(three_spots, speed=8)
        wait_for(lambda: ends(subscriber) == list(SPOTS))
    subprocess.run([*fresh.launcher, "rm", disk / "filler"], check=True)
    wait_for(lambda: daemon.metric("unstored_records") == 0)
    daemon.stop()
    assert stored(fresh) == list(SPOTS)
    assert [reference["id"] for reference in fresh.json("list")] == sorted(SPOTS)


@pytest.mark.slow
def test_a_recording_stored_before_the_restart_is_not_doubled(
    product, store, subscriber, http, long_spot, tmp_path
):
    daemon = product.watch(f"one={http.url}")
    wait_for(http.has_listener)
    http.play(long_spot)
    [start] = wait_for(lambda: subscriber.on("one/airing", type="start"))
    daemon.kill()
    (tmp_path / "tape.ts").write_bytes(channel((1, 2), (50, 24), (2, 2)))
    began = utc(http.began).isoformat()
    product.run("scan", tmp_path / "tape.ts", "--feed", "one", "--start", began, "--store")
    product.watch(f"other={http.url}").stop()
    assert [(a["id"], a["complete"]) for a in product.json("airings")] == [(start["id"], True)]
    assert wait_for(lambda: subscriber.on("one/airing", type="end", id=start["id"]))


def test_a_spot_that_is_joined_midway_is_interrupted(product, subscriber, udp):
    daemon = product.watch(f"one={udp.url}")
    wait_for(udp.has_listener)
    stream = io.BytesIO()
    encode(chain(islice(pictures("cola"), 2 * FPS, None), pictures((2, 10))), stream)
    udp.play(stream.getvalue(), speed=8)
    [end] = wait_for(lambda: subscriber.on("one/airing", type="end"))
    assert (end["complete"], end["interrupted"]) == (False, True)
    daemon.stop()


@pytest.mark.slow
def test_a_feed_opens_at_once_and_an_empty_folder_is_not_watched(fresh, spots, udp, tmp_path):
    def unwatched():
        [lane] = json.loads(daemon.get("/api/timeline")[1])["items"]
        return [(timestamp(s["start"]), timestamp(s["end"])) for s in lane["not_watched"]]

    def for_a_while(seconds):
        began_s = udp.position_s
        wait_for(lambda: udp.position_s > began_s + seconds)
        return udp.began + began_s

    (folder := tmp_path / "folder").mkdir()
    fresh.settings["history"] = "false"
    daemon = fresh.watch(f"one={udp.url}", "--references", folder)
    udp.play(channel((1, 70), size=(160, 90)))
    wait_for(lambda: daemon.metric("feed_pictures_total", feed="one"))
    for_a_while(2)
    shutil.copy(spots / "cola.mp4", folder)
    wait_for(lambda: daemon.metric("index_references") == 1)
    held = for_a_while(17)
    (folder / "cola.mp4").unlink()
    wait_for(lambda: daemon.metric("index_references") == 0)
    empty = for_a_while(10)
    before, since = unwatched()
    assert [before[1], since[0]] == pytest.approx([held, empty], abs=3)
    daemon.stop()
    rows = [f"one,cola,{utc(moment):%FT%TZ}" for moment in (held + 4, empty + 1)]
    (schedule := tmp_path / "schedule.csv").write_text("\n".join(["feed,spot,time", *rows]))
    findings = fresh.json("reconcile", schedule, "--tolerance", "0s")
    assert [finding["verdict"] for finding in findings] == ["missed", "not watched"]


def test_a_source_that_refuses_is_tried_again_by_the_same_worker(product):
    daemon = product.watch(f"one=http://127.0.0.1:{free_port()}/live")
    workers = wait_for(daemon.workers)
    wait_for(lambda: daemon.metric("feed_reconnects_total", feed="one") >= 2)
    assert daemon.workers() == workers
    daemon.stop()
