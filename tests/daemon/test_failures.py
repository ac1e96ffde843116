"""What is not an outage ends the daemon with its cause, and no failure shows a secret."""

import asyncio
import contextlib
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from rerunwatch.daemon.store.outages import is_away
from rerunwatch.daemon.text import public_url, redact
from rerunwatch.daemon.worker import process
from rerunwatch.daemon.worker.link import WorkerError, frame
from tests.daemon.product import processes_in
from tests.daemon.senders import channel
from tests.daemon.servers import Subscriber, wait_for


@pytest.mark.parametrize(
    ("command", "away"),
    [
        ("CONFIG SET maxmemory 1", True),
        ("CONFIG SET min-replicas-to-write 1", True),
        ("REPLICAOF 127.0.0.1 {port}", True),
        ("SHUTDOWN", True),
        ("ACL SETUSER default -rpush", False),
        ("ACL SETUSER default resetpass >changed", False),
        ("SET list text", False),
    ],
)
def test_only_what_passes_by_itself_is_an_outage(store, redis_server, command, away):
    with contextlib.suppress(redis.ConnectionError):
        store.redis.execute_command(*command.format(port=redis_server.port).split())
    store.redis.connection_pool.disconnect()
    for write in (
        lambda: store.redis.rpush("list", "OOM "),
        lambda: store.redis.pipeline().rpush("list", "a: OOM ").execute(),
        lambda: store.redis.eval("return redis.call('rpush', KEYS[1], 1)", 1, "list"),
    ):
        with pytest.raises(redis.RedisError) as raised:
            write()
        assert is_away(raised.value) == away, raised.value


def test_refused_stream_commands_end_the_daemon_with_their_cause(product, store, tmp_path):
    (tmp_path / "feed.ts").write_bytes(channel((1, 4)))
    store.redis.execute_command("ACL SETUSER default -@stream")
    said = product.run("watch", tmp_path / "feed.ts", status=1, timeout=60).stderr
    assert re.search("Redis.*(no permissions|can't run this command)", said.splitlines()[-1])


def test_a_write_that_is_refused_later_ends_the_daemon(product, store, udp):
    daemon = product.watch(udp.url)
    wait_for(lambda: daemon.metric("workers_memory_bytes") > 1e6)
    store.redis.execute_command("ACL SETUSER default -zremrangebyscore")
    assert daemon.process.wait(60) == 1
    assert "zremrangebyscore" in daemon.log.splitlines()[-1]


def test_sigterm_ends_a_daemon_whose_loop_hangs():
    script = """
import asyncio, signal, threading
from rerunwatch.daemon.app import signals
signals.STOP_DEADLINE_S = 1
async def hang():
    signals.handle_signals(print, print)
    signal.raise_signal(signal.SIGTERM)
    threading.Event().wait()
asyncio.run(hang())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (result.returncode, b"by force" in result.stderr) == (1, True)


def test_a_deleted_data_folder_is_made_anew_with_the_latest_records(fresh, spots, udp, tmp_path):
    data = fresh.settings["data_dir"] = tmp_path / ("deep" * 25)
    daemon = fresh.watch(f"one={udp.url}", "--references", spots)
    with Subscriber(daemon.mqtt_port) as subscriber:
        wait_for(udp.has_listener)
        udp.play(channel((1, 2), "cola", (2, 6)), speed=8)
        wait_for(lambda: subscriber.on("one/airing", type="end"))
    shutil.rmtree(data, ignore_errors=True)  # a folder stays if a file is written to it meanwhile
    wait_for(lambda: daemon.log.count("was deleted") == 2 and daemon.metric("store_losses_total"))
    daemon.stop()
    assert [airing["reference"] for airing in fresh.json("airings")] == ["cola"]
    wait_for(lambda: not processes_in(tmp_path))


@pytest.mark.slow
def test_a_live_feed_does_not_wait_for_the_first_indexing(fresh, spots, udp):
    daemon = fresh.watch(udp.url, "--references", spots)
    assert daemon.log.index(": watching ") < daemon.log.index(" is indexed")
    assert "library is empty" not in daemon.log


def test_workers_start_under_a_long_temporary_folder(product, tmp_path, monkeypatch):
    (deep := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    (tmp_path / "feed.ts").write_bytes(channel((1, 1), "cola"))
    product.run("watch", tmp_path / "feed.ts", "--no-history")
    assert len(product.json("airings")) == 1


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_during_the_imports_gives_no_traceback(module, fresh):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, what: event == "import" and what[0] == "{module}" and signal.raise_signal(2)
)
from rerunwatch.daemon.cli import main
main()
"""
    command = [sys.executable, "-c", script, "watch"]
    result = subprocess.run(command, env=fresh.environment, capture_output=True)
    assert (result.returncode, result.stderr) == (-signal.SIGINT, b"")


def test_no_spelling_of_an_address_shows_its_secret():
    rng = random.Random(1)
    for _ in range(2000):
        login = rng.choice(["", "me:SECRET@", ":SECRET@", "me:SE/CRET@", "me:S@CRET@", "SECRET@"])
        host = rng.choice(["tv.example", "tuner:9981", "192.0.2.1", "[::1]:8080"])
        rest = rng.choice(
            ["/live/me/SECRET/1.ts", "/get.php?password=SECRET", "/a|Authorization=Basic SECRET"]
        )
        url = rng.choice(["", "http://", "RTSP://", "http:/"]) + login + host + rest
        for shown in (url, Path(url), Path("/my videos") / url):
            assert "CRET" not in redact(f"cannot open '{shown}': No such file"), url
            assert "CRET" not in public_url(str(shown)), url


def test_paths_and_records_are_not_taken_for_addresses(tmp_path):
    (folder := tmp_path / "station.example/2027/01").mkdir(parents=True)
    for text in (
        f"{folder}/absent.ts: No such file",
        "/recordings/2027-01-02T18:30/spot@2x.mp4",
        '{"start":"2027-01-02T18:30:00Z","title":"me@home"}',
        "cannot reach the MQTT broker at tv.example:1883: refused",
        "A|B: watching udp://239.0.0.1:1234",
    ):
        assert redact(text) == text


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["add", "http://me:SECRET@127.0.0.1:1/a.mp4"], 1),
        (["import", "http://me:SECRET@127.0.0.1:1/backup"], 1),
        (["list", "http://me:SECRET@127.0.0.1:1/"], 2),
        (["watch", "me:SECRET@127.0.0.1:1/live/SECRET/1.ts"], 1),
    ],
)
def test_an_address_in_the_wrong_place_shows_no_secret(fresh, arguments, status):
    result = fresh.run(*arguments, status=status)
    assert "SECRET" not in result.stdout + result.stderr


def test_an_overdue_worker_that_still_runs_is_hung_only_once_it_has_had_its_time(monkeypatch):
    async def talk(pid):
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)
        with theirs, contextlib.closing(writer):
            worker, late = process.Worker(reader, writer, pid), frame("late")
            theirs.sendall(frame(False) + late[:6])
            assert [await worker.receive() for _ in range(2)] == [None, None]
            theirs.sendall(late[6:])
            assert await worker.receive() == "late"
            monkeypatch.setattr(process, "HUNG_S", 0.1)
            with pytest.raises(WorkerError, match="hung"):
                while await worker.receive() is None:
                    pass

    monkeypatch.setattr(process, "_SILENT_S", 0.05)
    monkeypatch.setattr(process, "_ASLEEP_S", 0.05)
    spinning = [sys.executable, "-Sc", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(spinning, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            asyncio.run(talk(child.pid))
        finally:
            child.kill()


def test_a_late_word_that_a_worker_is_overdue_does_not_end_it_once_it_has_answered():
    async def talk():
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)
        with theirs, contextlib.closing(writer):
            worker = process.Worker(reader, writer, None)
            theirs.sendall(frame(False) + frame(False) + frame("batch"))
            return [await worker.receive() for _ in range(3)]

    assert asyncio.run(talk()) == [None, None, "batch"]


def test_a_worker_that_starts_slowly_is_not_taken_for_hung(monkeypatch):
    async def talk():
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)
        with theirs, contextlib.closing(writer):
            worker = process.Worker(reader, writer, None)
            asyncio.get_running_loop().call_later(0.2, theirs.sendall, frame("started"))
            assert await worker.receive() == "started"
            with pytest.raises(WorkerError, match="hung"):
                while await worker.receive() is None:
                    pass

    monkeypatch.setattr(process, "_SILENT_S", 0.05)
    monkeypatch.setattr(process, "_ASLEEP_S", 0.05)
    asyncio.run(talk())
