"""The daemon against a real notification socket."""

import os
import signal
import socket
import sys
import time

import pytest

from rerunwatch.daemon.monitoring.systemd import Notifier
from tests.daemon.servers import wait_for

# Runs the command with a signal that blocks the matching thread, as a deadlock there would.
JAMMABLE = """
import signal, threading
from rerunwatch.daemon.cli import main
from rerunwatch.daemon.library.matching import Matching

async def run(self, run=Matching.run):
    signal.signal(signal.SIGUSR1, lambda *_: self._thread.submit(threading.Event().wait))
    await run(self)

Matching.run = run
del __import__("sys").argv[1:4]
main()
"""


@pytest.fixture
def systemd(tmp_path_factory, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(path := str(tmp_path_factory.mktemp("n") / "socket"))
        monkeypatch.setenv("NOTIFY_SOCKET", path)
        monkeypatch.setenv("WATCHDOG_USEC", "400000")
        yield listener


def heard(listener, timeout_s=60):
    listener.settimeout(timeout_s)
    try:
        return listener.recv(1000).decode()
    except TimeoutError:
        return None


@pytest.mark.slow
def test_a_stuck_daemon_trips_the_watchdog_and_a_dead_feed_does_not(product, systemd, udp):
    product.settings["timeout_s"] = 1
    product.launcher = [sys.executable, "-c", JAMMABLE]
    messages = []
    daemon = product.watch(f"one={udp.url}")
    wait_for(lambda: messages.append(heard(systemd)) or "READY=1" in messages)
    wait_for(lambda: daemon.metric("blind_spells_total", feed="one", cause="source_down"))
    assert {heard(systemd) for _ in range(30)} == {"WATCHDOG=1"}
    daemon.process.send_signal(signal.SIGUSR1)
    wait_for(lambda: heard(systemd, 2) is None)
    assert daemon.get("/metrics")[0] == 200  # so the silence is not a crash
    assert heard(systemd, 0.5) is None


def test_only_the_daemon_reports_from_start_to_stop(fresh, systemd, udp, monkeypatch):
    monkeypatch.delenv("WATCHDOG_USEC")
    daemon = fresh.watch(f"one={udp.url}")
    assert heard(systemd) == "READY=1"
    daemon.stop()
    assert [heard(systemd), heard(systemd, 0.1)] == ["STOPPING=1", None]


@pytest.mark.skipif(sys.platform != "linux", reason="abstract sockets are Linux's")
def test_an_abstract_socket_is_reached(monkeypatch):
    name = f"rerunwatch-test-{os.getpid()}-{time.time()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("\0" + name)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + name)
        Notifier().send("READY=1")
        assert heard(listener) == "READY=1"
