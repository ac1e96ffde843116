import json
import os
import shutil
import signal
import subprocess
import time

import pytest
import redis

from tests.daemon.product import processes_in, timestamp
from tests.daemon.senders import FPS, UdpBroadcast, channel, split
from tests.daemon.servers import Subscriber, wait_for

MEASURED = ("reference", "start_s", "end_s", "detected_s", "coverage", "complete", "score")


def measured(airings):
    return [[airing[field] for field in MEASURED] for airing in airings]


def test_from_udp_to_mqtt_redis_and_metrics_with_nothing_set_up(fresh, spots, udp, tmp_path):
    daemon = fresh.watch(f"one={udp.url}", "--references", spots, "--name", "here")
    with Subscriber(daemon.mqtt_port) as subscriber:
        wait_for(udp.has_listener)
        udp.play(channel((1, 3), "cola", (2, 30)))
        [start] = wait_for(lambda: subscriber.on("one/airing", type="start"))
        [end] = wait_for(lambda: subscriber.on("one/airing", type="end"))
        assert (end["id"], end["reference"], end["complete"]) == (start["id"], "cola", True)
        assert (end["start_s"], end["end_s"]) == pytest.approx((3, 11), abs=0.081)
        assert end["clock"] == "arrival"
        assert timestamp(end["start"]) - udp.began == pytest.approx(3, abs=0.5)
        assert {message.qos for message in subscriber.received} == {1}
        on_air = [[a["id"] for a in state["on_air"]] for state in subscriber.on("one/state")]
        assert [end["id"]] in on_air

        del end["type"]
        with redis.Redis(unix_socket_path=str(tmp_path / "data/redis/redis.sock")) as client:
            assert client.hexists("rerunwatch:airings", end["id"])
        assert fresh.json("airings") == [end]
        assert daemon.metric("airings_total", feed="one") == 1
        assert daemon.metric("feed_up", feed="one") == 1
        assert daemon.metric("index_references") == 3
        assert daemon.metric("lookup_seconds_count") > 0
        assert daemon.get("/-/healthy")[0] == daemon.get("/-/ready")[0] == 200

        with Subscriber(daemon.mqtt_port) as latecomer:
            wait_for(lambda: latecomer.state("one") == "up")
            assert wait_for(lambda: latecomer.raw("daemons/here")) == [b"online"]
        daemon.stop()
        wait_for(lambda: subscriber.raw("daemons/here")[-1] == b"offline")
        assert subscriber.state("one") == "down"
    wait_for(lambda: not processes_in(tmp_path))
    # The feed opens before the folder is indexed, and may time out before it is played.
    *before, spell = fresh.json("blind-spells")
    assert all(timestamp(each["end"]) < udp.began + 1 for each in before)
    assert (spell["cause"], spell["end"]) == ("daemon_stopped", None)


def test_every_kind_of_source_gives_what_scan_gives(product, subscriber, udp, http, tmp_path):
    stream = channel((1, 3), "cola", "cola", (2, 3), ("bank", 6), (3, 8))
    (file := tmp_path / "file.ts").write_bytes(stream)
    segments = [b"".join(split(stream)[n : n + 4 * FPS]) for n in range(0, 36 * FPS, 4 * FPS)]
    http.files = {f"/{n}.ts": segment for n, segment in enumerate(segments)}
    http.files["/hls.m3u8"] = "\n".join(
        ["#EXTM3U", "#EXT-X-TARGETDURATION:4", "#EXT-X-PROGRAM-DATE-TIME:2020-01-02T18:00:00Z"]
        + [f"#EXTINF:4,\n{n}.ts" for n in range(len(segments))]
        + ["#EXT-X-ENDLIST\n"]
    ).encode()
    feeds = {
        "udp": udp.url,
        "http": http.url,
        "hls": f"{http.url}/hls.m3u8",
        "file": file,
        "in": "-",
    }
    arguments = (f"{name}={url}" for name, url in feeds.items())
    daemon = product.watch(*arguments, stdin=subprocess.PIPE)
    wait_for(lambda: udp.has_listener() and http.has_listener())
    udp.play(stream, speed=8)
    http.play(stream, speed=8)
    with daemon.process.stdin as pipe:
        pipe.write(stream)
    scanned = product.json("scan", file)
    assert [airing["reference"] for airing in scanned] == ["cola", "cola", "bank"]
    for name in feeds:
        wait_for(lambda: len(subscriber.latest(f"{name}/airing", type="end")) >= 3)  # noqa: B023
        assert measured(subscriber.latest(f"{name}/airing", type="end")) == measured(scanned), name
    first = subscriber.on("hls/airing", type="end")[0]
    assert first["clock"] == "programme"
    assert timestamp(first["start"]) - timestamp("2020-01-02T18:00Z") == pytest.approx(3, abs=0.081)


def test_files_end_the_daemon_and_are_not_stored_twice(product, tmp_path):
    (file := tmp_path / "file.ts").write_bytes(channel((1, 3), "cola"))
    product.run("watch", file)
    product.run("watch", file)
    assert [(a["reference"], a["complete"]) for a in product.json("airings")] == [("cola", True)]
    assert product.json("blind-spells") == []
    file.write_text("no longer a video")
    assert "file.ts" in product.run("watch", file, status=1).stderr


def test_a_named_pipe_waits_for_its_next_writer(product, subscriber, tmp_path):
    os.mkfifo(pipe := tmp_path / "tuner")
    product.watch(pipe)
    for spot in ("cola", "bank"):
        pipe.write_bytes(channel((1, 2), spot, (2, 2)))
        wait_for(lambda: subscriber.on("tuner/airing", type="end", reference=spot))  # noqa: B023
        wait_for(lambda: subscriber.state("tuner") == "down")


@pytest.mark.slow
def test_a_feed_without_history_is_skimmed_and_gives_the_same(product, subscriber, tmp_path):
    (file := tmp_path / "one.ts").write_bytes(channel((1, 30), "cola", (2, 30)))
    pictures = []
    for name, flag in (("full", "--history"), ("skimmed", "--no-history")):
        with UdpBroadcast() as udp:
            daemon = product.watch(f"{name}={udp.url}", flag)
            wait_for(udp.has_listener)
            udp.play(file.read_bytes(), speed=20)
            [end] = wait_for(lambda: subscriber.on(f"{name}/airing", type="end"))  # noqa: B023
            assert (end["start_s"], end["end_s"], end["complete"]) == (30, 38, True)
            udp.join()
            pictures.append(daemon.metric("feed_pictures_total", feed=name))
            daemon.stop()
    assert pictures[1] < 0.6 * pictures[0]


def test_a_running_daemon_follows_the_library(product, subscriber, spots, udp):
    product.run("remove", "bank")
    daemon = product.watch(f"one={udp.url}")
    product.run("add", spots / "bank.mp4", "--title", "Northern Bank")
    wait_for(lambda: daemon.metric("index_references") == 3)
    product.run("remove", "cola")
    wait_for(lambda: daemon.metric("index_references") == 2 and udp.has_listener())
    udp.play(channel((1, 3), "cola", "bank", (2, 8)), speed=8)
    wait_for(lambda: subscriber.on("one/airing", type="end", reference="bank"))
    assert [airing["title"] for airing in product.json("airings")] == ["Northern Bank"]


@pytest.mark.slow
def test_a_folder_is_kept_indexed(product, store, spots, udp, tmp_path):
    def library():
        records = map(json.loads, store.redis.hvals("rerunwatch:references"))
        return {record["id"]: record["version"] for record in records if record["folder"]}

    (folder := tmp_path / "folder").mkdir()
    daemon = product.watch(udp.url, "--references", folder)
    stream = channel((8, 6))
    with (folder / "slow.ts").open("wb") as copy:
        copy.write(stream[: 188 * 1000])
        copy.flush()
        (folder / "empty.mp4").touch()
        shutil.copy(spots / "cola.mp4", folder / "z.mp4")
        assert wait_for(library) == {"z": 1}
        copy.write(stream[188 * 1000 :])
    wait_for(lambda: library() == {"z": 1, "slow": 1})
    shutil.copy(spots / "bank.mp4", folder / "z.mp4")
    (folder / "slow.ts").unlink()
    wait_for(lambda: library() == {"z": 2})
    assert daemon.log.count("empty.mp4") == 1

    folder.rename(tmp_path / "unmounted")
    wait_for(lambda: "its references are kept" in daemon.log)
    folder.mkdir()
    time.sleep(4)  # longer than a deleted file takes to leave the library
    assert library() == {"z": 2}
    assert len(product.json("list")) == 4


def test_black_and_frozen_are_states_of_their_own(product, subscriber, udp):
    product.watch(f"one={udp.url}")
    wait_for(udp.has_listener)
    udp.play(channel((1, 4), ("black", 14), (2, 8), ("frozen", 20), (3, 10)), speed=10)
    wait_for(lambda: len(subscriber.on("one/state")) >= 6)
    states = [state["state"] for state in subscriber.on("one/state")]
    assert states[:6] == ["down", "up", "black", "up", "frozen", "up"]


def test_a_reload_leaves_unchanged_feeds_alone(product, subscriber, http, udp, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text(f'feeds = ["kept={http.url}", "dropped={udp.url}"]')
    daemon = product.watch("--config", config)
    http.play(channel((1, 90), size=(160, 90)))
    wait_for(lambda: subscriber.state("kept") == "up")

    config.write_text("feeds = [")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "The old settings stay" in daemon.log)
    assert daemon.metric("feed_up", feed="dropped") == 0

    with UdpBroadcast() as other:
        config.write_text(f'feeds = ["kept={http.url}", "added={other.url}"]')
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: other.has_listener() and not udp.has_listener())
    assert daemon.metric("feed_up", feed="dropped") is None
    assert wait_for(lambda: subscriber.on("dropped/blind", cause="feed_removed"))
    assert http.connections == 1
    assert subscriber.on("kept/blind") == []


@pytest.mark.slow
def test_two_daemons_share_a_store_but_no_name_and_no_feeds_name(product, store, udp, http):
    product.watch(f"one={udp.url}", "--name", "a")
    wait_for(lambda: store.redis.exists("rerunwatch:feeds"))
    assert "running already" in product.refusal("watch", http.url, "--name", "a")
    assert (
        "is watching 'one'"
        in product.run("watch", f"one={http.url}", "--name", "b", status=1).stderr
    )
    product.watch(f"two={http.url}", "--name", "b").stop()
