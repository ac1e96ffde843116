import asyncio
import contextlib
import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.servers import programs
from rerunwatch.daemon.servers.private import PrivateMosquitto, PrivateRedis, free_port
from rerunwatch.daemon.servers.restarting import keep_running
from rerunwatch.daemon.store.connection import open_store
from tests.daemon.product import processes_in
from tests.daemon.servers import Subscriber, accepts, wait_for

HOLD = """
import pathlib, sys
from rerunwatch.daemon.servers.private import PrivateRedis
with PrivateRedis(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def holder(folder):
    pipe = subprocess.PIPE
    process = subprocess.Popen([sys.executable, "-c", HOLD, folder], stdin=pipe, stdout=pipe)
    process.stdout.readline()
    return process


def test_data_lasts_from_one_command_to_the_next_and_no_server_stays(tmp_path):
    settings = Settings(data_dir=tmp_path / ("deeper than a socket's address can be " * 4))
    for expected in (1, 2):
        with open_store(settings) as store:
            assert store.redis.incr("runs") == expected
            assert store.redis.config_get("port") == {"port": "0"}
        assert processes_in(tmp_path) == []
    assert settings.data_dir.stat().st_mode & 0o777 == 0o700


def test_the_server_outlives_the_command_that_started_it(tmp_path):
    first = holder(tmp_path)
    with open_store(Settings(data_dir=tmp_path)) as store:
        server = store.redis.info()["process_id"]
        first.communicate()
        assert store.redis.info()["process_id"] == server
    wait_for(lambda: not processes_in(tmp_path))


def test_a_killed_command_leaves_no_server(tmp_path):
    process = holder(tmp_path)
    assert processes_in(tmp_path)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    wait_for(lambda: not processes_in(tmp_path))


def test_commands_may_start_and_end_in_any_order(tmp_path):
    def user(seed):
        rng = random.Random(seed)
        for _ in range(6):
            time.sleep(rng.uniform(0, 0.3))
            with open_store(Settings(data_dir=tmp_path)) as store:
                store.redis.incr("visits")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(user, range(4)))
    with open_store(Settings(data_dir=tmp_path)) as store:
        assert store.redis.get("visits") == b"24"
    wait_for(lambda: not processes_in(tmp_path))


def test_a_damaged_store_is_named_and_left_alone(tmp_path):
    with open_store(Settings(data_dir=tmp_path)):
        pass
    [file] = tmp_path.glob("redis/appendonlydir/*.incr.aof")
    file.write_bytes(damaged := b"nonsense\n" + file.read_bytes())
    with pytest.raises(UserError, match="did not start"), open_store(Settings(data_dir=tmp_path)):
        pass
    assert file.read_bytes() == damaged


def stored_numbers(folder):
    with open_store(Settings(data_dir=folder)) as store:
        return list(map(int, store.redis.lrange("numbers", 0, -1)))


def test_a_torn_last_write_is_cut_off_and_the_old_file_kept(tmp_path):
    with open_store(Settings(data_dir=tmp_path)) as store:
        store.redis.rpush("numbers", 1)
        [file] = tmp_path.glob("redis/appendonlydir/*.incr.aof")
        store.redis.pipeline().rpush("numbers", 2).set("binary", b"\0\r\n" * 9).execute()
        whole = file.read_bytes()
        store.redis.pipeline().set("long", b"x" * 99).rpush("numbers", 3).execute()
    last = file.read_bytes().removeprefix(whole)
    rng = random.Random(1)
    tails = [bytes(700), rng.randbytes(99), last[:70] + bytes(90) + last[160:]]
    tails.append(b"*3\r\n$5\r\nRPUSH\r\n$7\r\nnumbers\r\n$1\r\n\0\0\0")
    for cut in rng.sample(range(1, len(last) - 2), 4):
        tails.append(last[:cut] + bytes(rng.choice([0, len(last) - cut, 4096])))
    for tail in tails:
        file.write_bytes(whole + tail)
        assert stored_numbers(tmp_path) == [1, 2]
        [copy] = tmp_path.glob("redis/*.torn-*")
        assert copy.read_bytes() == whole + tail
        copy.unlink()


def test_files_deleted_under_a_running_store_are_written_again(tmp_path):
    with open_store(Settings(data_dir=tmp_path)) as store:
        store.redis.rpush("numbers", 1)
        assert not store.private.mend()
        shutil.rmtree(tmp_path / "redis/appendonlydir")
        assert store.private.mend()
        wait_for(lambda: not store.redis.info()["aof_rewrite_in_progress"])
        store.redis.rpush("numbers", 2)
    assert stored_numbers(tmp_path) == [1, 2]


@pytest.mark.parametrize("first", ["users.lock", "running.lock"])
def test_a_folder_that_is_being_deleted_gets_no_second_server(tmp_path, first):
    with PrivateRedis(tmp_path) as server:
        running = set(processes_in(tmp_path))
        (server.folder / first).unlink()
        assert server.was_deleted()
        with contextlib.suppress(FileNotFoundError):
            assert not server.revive()
        assert set(processes_in(tmp_path)) == running
        assert not (server.folder / first).exists()


def test_a_deleted_folder_that_cannot_be_made_at_once_is_made_later(tmp_path, caplog):
    async def keep_until(said):
        keeping = asyncio.create_task(keep_running(server))
        await asyncio.to_thread(wait_for, lambda: said in caplog.text or keeping.done())
        assert keeping.cancel()

    def fail_once():
        del server.command
        raise FileNotFoundError(errno.ENOENT, "gone again")

    with PrivateRedis(tmp_path) as server:
        server.command = fail_once
        shutil.rmtree(server.folder)
        asyncio.run(keep_until("has started anew"))
        assert "gone again" in caplog.text
        assert server.answers()
        assert not server.was_deleted()
    wait_for(lambda: not processes_in(tmp_path))


def test_a_broker_that_may_not_read_its_settings_runs_without(tmp_path, monkeypatch, caplog):
    (confined := tmp_path / "mosquitto").write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && set -- -c unreadable\n'
        f'exec {programs.find_program("mosquitto")} "$@"\n'
    )
    confined.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), os.pathsep)
    with PrivateMosquitto(tmp_path / "data", 0) as broker, Subscriber(broker.port):
        assert "AppArmor" in caplog.text


def test_the_broker_takes_another_port_if_its_own_is_taken(tmp_path):
    port = free_port()
    with PrivateMosquitto(tmp_path / "a", port) as a, PrivateMosquitto(tmp_path / "b", port) as b:
        assert a.port == port != b.port
        assert accepts(b.port)
    assert processes_in(tmp_path) == []


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "SYSTEM_FOLDERS", ())


def test_offline_the_packages_to_install_are_named(bare_machine, monkeypatch):
    monkeypatch.setattr(programs, "CHANNEL", f"http://127.0.0.1:{free_port()}/nothing")
    with pytest.raises(UserError, match=r"install the packages redis-server .* and mosquitto"):
        programs.find_program("mosquitto")


@pytest.mark.slow
def test_missing_servers_are_fetched_once(bare_machine, tmp_path, caplog):
    caplog.set_level("INFO", "rerunwatch")
    with open_store(Settings(data_dir=tmp_path / "data")) as store:
        assert store.redis.info()["executable"].startswith(str(tmp_path / "cache"))
    with PrivateMosquitto(tmp_path / "data", 0) as broker:
        assert accepts(broker.port)
    assert caplog.text.count("Fetching") == 1
