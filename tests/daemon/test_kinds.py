"""One registration has a new kind of record stored, published, backed up and pruned."""

import asyncio
from datetime import datetime

import msgspec
import pytest

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store import kinds
from rerunwatch.daemon.times.moments import utc
from tests.daemon.logs import at


class Remark(msgspec.Struct, frozen=True):
    id: str
    feed: str
    start: datetime


def test_a_registered_kind_goes_everywhere(store, commands, tmp_path):
    table = kinds.register("remarks", Remark, lambda remark: remark.start)
    old, new = Remark("a", "one", utc(at("01 10:00"))), Remark("b", "two", utc(at("03 10:00")))

    def stored(**where):
        return [remark for _, remark in table.filed(store, **where)]

    async def record():
        recorder = Recorder(store, Journal(store, "d"), Metrics(), None)
        recorder.announce("remark", "end", old)
        recorder.keep(new.feed, new)
        await recorder.write()
        return [message.topic for message in recorder.outbox.window]

    try:
        assert asyncio.run(record()) == ["rerunwatch/one/remark"]
        assert (stored(), stored(feed="two")) == ([old, new], [new])
        assert "remarks: 2" in commands.run("export", tmp_path / "backup").stdout
        commands.run("prune", "--before", "2024-03-02")
        assert (stored(), table.values(store, "feed")) == ([new], ["two"])
        assert "remarks: 1" in commands.run("import", tmp_path / "backup").stdout
        assert stored() == [old, new]
    finally:
        del kinds.TABLES["remarks"]
    with pytest.raises(UserError, match="unknown kind of record"):
        commands.run("import", tmp_path / "backup")
