"""The bounds of what waits in memory, against a real Redis."""

import asyncio

import msgspec

from rerunwatch.daemon.journal import outbox, recorder
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.airings import Airings
from tests.daemon.test_store import airing


def test_more_messages_than_memory_holds_go_out_once_and_in_order(store, monkeypatch):
    monkeypatch.setattr(outbox, "WINDOW", 4)
    monkeypatch.setattr(recorder, "WINDOW", 4)

    async def run():
        writer = recorder.Recorder(store, Journal(store, "d"), Metrics(), on_loss=None)
        sent = []
        for turn in range(30):
            for number in range(7 * turn, min(7 * turn + 7, 50)):
                writer.announce("airing", "end", airing(number, number))
            await writer.write()
            assert len(writer.outbox.window) <= 4
            assert len(writer.outbox) == min(7 * turn + 7, 50) - len(sent)
            while message := writer.outbox.next():
                sent.append(int(msgspec.json.decode(message.payload)["id"]))
                writer.outbox.acknowledge()
        return sent

    assert asyncio.run(run()) == list(range(50))
    assert not store.redis.exists("rerunwatch:outbox:d")


def test_records_dropped_in_a_long_outage_are_reported(store, redis_server, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_PENDING", 5)
    losses = []

    async def run():
        writer = recorder.Recorder(store, Journal(store, "d"), Metrics(), losses.append)
        redis_server.kill()
        for number in range(8):
            writer.announce("airing", "end", airing(number, number))
            await writer.write()
        redis_server.start()
        while not writer.up:
            await writer.write()

    asyncio.run(run())
    assert [stored.id for stored in Airings(store).find()] == ["3", "4", "5", "6", "7"]
    assert len(losses) == 1
