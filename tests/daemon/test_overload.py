"""Who is blamed when a feed gives no pictures: its source, or this machine."""

import asyncio
import os
import threading
import time
from types import SimpleNamespace

import pytest

from rerunwatch.core.sources.source import Source, SourceEnded
from rerunwatch.daemon.feeds import supervisor
from rerunwatch.daemon.worker.link import Idle
from tests.core.senders import wait_until
from tests.core.streams import clip


@pytest.mark.parametrize(
    ("heartbeats", "cause"),
    [
        ([(1, Idle())] * 24, "source_down"),
        ([(1, Idle()), (1, None)] * 12, "source_down"),
        ([(1, None)] * 24, "overload"),  # it drops a backlog, or waits for the daemon
        ([(1, Idle())] * 3 + [(30, Idle())], "overload"),  # the daemon itself had no time
    ],
)
def test_the_source_is_blamed_only_if_it_was_waited_for(monkeypatch, heartbeats, cause):
    clock, causes, coming = [0], [], iter(heartbeats)

    async def receive():
        seconds, message = next(coming)
        clock[0] += seconds
        return message

    async def lose(cause, detail):
        causes.append(cause)
        source.stop()

    monkeypatch.setattr(supervisor, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    settings = SimpleNamespace(timeout_s=10, max_lag_s=20, service=None)
    feed = SimpleNamespace(settings=settings, heard_at=0, was_live=True, connect=int, lose=lose)
    source = supervisor.Supervisor(
        "udp://127.0.0.1:5000", [feed], settings=lambda: settings, metrics=None, indexed=None
    )
    source._worker = SimpleNamespace(answer=lambda order: None, receive=receive)
    asyncio.run(source._attempt())
    assert causes == [cause]


def test_a_source_says_while_it_is_waited_for():
    reading, writing = os.pipe()
    data = clip()[: 188 * 300]
    os.write(writing, data)

    def end_late():
        wait_until(lambda: source.waiting.is_now)
        time.sleep(0.1)
        os.close(writing)

    with os.fdopen(reading, "rb"), Source(f"/dev/fd/{reading}") as source:
        assert not source.waiting.is_now
        threading.Thread(target=end_late).start()
        with pytest.raises(SourceEnded):
            list(source.packets())
        assert source.waiting.total_s >= 0.1
        assert not source.waiting.is_now
