import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest

from rerunwatch.daemon.app.repeats import RepeatKeeper
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.items import item_pictures, stored_items
from rerunwatch.daemon.history.listing import unannounced
from rerunwatch.daemon.history.repeats import update_items
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import BreakRecord, RerunRecord, StoredRerun
from rerunwatch.daemon.store.history import HistoryStore, write_rerun
from rerunwatch.daemon.store.kinds import write_record
from rerunwatch.daemon.store.retention import prune
from rerunwatch.daemon.times.moments import now, utc
from rerunwatch.daemon.web.paging import Query
from rerunwatch.daemon.web.repeats import RepeatList
from tests.daemon.logs import watch
from tests.daemon.senders import channel
from tests.daemon.test_history import SMALL, dated, empty  # noqa: F401

ZERO = datetime(2020, 1, 2, tzinfo=UTC).timestamp()


def rerun(store, start_s, source_s, length_s, thumbnail=None, id=None, others=()):
    times = {"start": start_s, "end": start_s + length_s}
    times |= {"source_start": source_s, "source_end": source_s + length_s}
    record = RerunRecord(
        id=id or f"r{start_s}",
        feed="one",
        source_feed="one",
        clock="given",
        duration_s=length_s,
        delay_s=start_s - source_s,
        score=1,
        **{name: utc(ZERO + time) for name, time in times.items()},
        **{f"{name}_s": time for name, time in times.items()},
    )
    write_rerun(store.redis, StoredRerun(record, ZERO, ZERO, (True, True), others), thumbnail)


@pytest.fixture
def log(store):
    """A spot that aired three times, a long item that did too, and a spot that aired twice."""
    for times in (1000, 0, 30), (2000, 0, 30), (4000, 3000, 600), (5000, 3000, 600), (7e3, 6e3, 10):
        rerun(store, *times)
    return store


def test_listing_writes_nothing_and_filters(log, commands):
    for start_s in 990, 1990:
        times = {"start": utc(ZERO + start_s), "end": utc(ZERO + start_s + 90)}
        rest = {"cued": True, "cue_offset_s": 0, "interrupted": False, "spots": (), "timeline": ""}
        own = {"id": str(start_s), "feed": "one", "start_s": start_s, "end_s": start_s + 90}
        write_record(log.redis, BreakRecord(clock="given", **times, **rest, **own))

    def lengths(*options):
        return [item["duration_s"] for item in commands.json("repeats", *options)]

    before = {key: log.redis.dump(key) for key in log.redis.keys()}  # noqa: SIM118
    assert lengths() == [30, 600, 10]
    assert {key: log.redis.dump(key) for key in log.redis.keys()} == before  # noqa: SIM118
    assert lengths("--min-length", "30", "--max-length", "1 min") == [30]
    assert lengths("--since", "2020-01-02 00:40", "--until", "2020-01-02 01:30") == [600]
    assert (lengths("--in-breaks"), lengths("--outside-breaks")) == ([30], [600, 10])
    for feed in "one", "two":
        watch(log, feed, "01 00:00", "02 00:00")
    assert (lengths("--feed", "one"), lengths("--feed", "two")) == ([30, 600, 10], [])


def test_a_programme_with_other_breaks_is_listed_with_its_parts(store, commands):
    rerun(store, 5000, 0, 400)
    rerun(store, 5490, 520, 300)
    [item] = commands.json("repeats")
    assert (item["duration_s"], item["parts"], item["count"]) == (700, 2, 2)
    parts = [[(p["start_s"], p["end_s"]) for p in each["parts"]] for each in item["showings"]]
    assert parts == [[(0, 400), (520, 820)], [(5000, 5400), (5490, 5790)]]
    assert update_items(store) == stored_items(store)


def test_a_rerun_of_two_first_showings_makes_them_one_item(store, commands):
    rerun(store, 2000, 0, 30)
    rerun(store, 3000, 1000, 30)
    assert [item["count"] for item in commands.json("repeats")] == [2, 2]
    for start_s in 4000, 5000:
        rerun(store, start_s, 0, 30, others=[("one", 0, 30, ZERO + 1000, ZERO + 1030, ZERO)])
    [item] = commands.json("repeats")
    assert [each["start_s"] for each in item["showings"]] == pytest.approx(range(0, 6000, 1000))


@pytest.mark.parametrize("feed", ["two", "one"])
def test_a_showing_that_is_only_another_source_is_listed_in_its_own_seconds(store, commands, feed):
    rerun(store, 2000, 0, 30, others=[(feed, 0, 30, ZERO + 1000, ZERO + 1030, ZERO + 900)])
    [item] = commands.json("repeats")
    listed = [(each["feed"], each["start_s"]) for each in item["showings"]]
    assert listed == [("one", 0), (feed, 100), ("one", 2000)]


def test_a_stored_id_outlasts_the_first_showing(log, commands):
    printed = commands.json("repeats")[0]["id"]
    assert update_items(log) == stored_items(log)
    log.redis.hdel("rerunwatch:history:reruns", "r1000", "r2000")
    rerun(log, 9000, 2000, 30)
    assert [i["id"] for i in commands.json("repeats") if i["duration_s"] == 30] == [printed]


def test_a_spot_is_announced_once_by_whichever_daemon(log, redis_server):
    async def messages(daemon):
        journal, settings = Journal(log, daemon), Settings(redis_url=redis_server.url)
        recorder = Recorder(log, journal, Metrics(), lambda _: None)
        keeper = RepeatKeeper(log, lambda: settings, recorder)
        assert await keeper.tick() and not await keeper.tick()
        return journal.waiting(0, 10)

    [message] = asyncio.run(messages("a"))
    payload = json.loads(bytes(message.payload))
    schema = json.loads((Path(__file__).parents[2] / "schemas/repeat.json").read_text())
    jsonschema.validate(payload, schema | {"additionalProperties": False})
    assert message.topic == "rerunwatch/one/repeat"
    assert (payload["duration_s"], payload["count"]) == (30, 3)
    prune(log, now())
    rerun(log, 9000, 0, 30)
    assert asyncio.run(messages("b")) == []


def test_reruns_are_grouped_at_once_only_if_someone_may_hear_of_it(log, redis_server):
    async def run():
        journal, settings = Journal(log, "a"), Settings(redis_url=redis_server.url)
        recorder = Recorder(log, journal, Metrics(), lambda _: None)
        keeper = RepeatKeeper(log, lambda: settings, recorder)
        assert await keeper.tick()
        rerun(log, 9000, 2000, 30)  # the spot that was announced
        rerun(log, 9100, 9000, 40)  # and again, with the second showing of what followed it
        rerun(log, 10_000, 4000, 600)  # the long item
        assert not await keeper.tick()
        rerun(log, 11_000, 9130, 10)
        assert await keeper.tick()
        rerun(log, 12_000, 11_000, 10)
        assert not await keeper.tick()
        RepeatList(log, lambda: settings).repeats(Query())
        assert await keeper.tick()
        return [json.loads(bytes(each.payload)) for each in journal.waiting(0, 10)]

    assert [(each["duration_s"], each["count"]) for each in asyncio.run(run())] == [
        (30, 3),
        (10, 3),
    ]
    assert [item.record.count for item in stored_items(log)] == [5, 4, 4, 2]


def test_an_ignored_item_is_in_backups_and_can_be_listed_again(log, commands, tmp_path):
    id = commands.json("repeats")[0]["id"]
    commands.run("ignore", id.upper(), "--by", "Zoë")
    assert unannounced(log, update_items(log)) == []
    prune(log, now())
    commands.run("export", backup := tmp_path / "backup")
    log.redis.flushall()
    commands.run("import", backup)
    assert [item["id"] for item in commands.json("repeats", "--ignored")] == [id]
    assert len(commands.json("repeats")) == 2
    commands.run("ignore", "--undo", id)
    assert commands.json("repeats")[0]["id"] == id


def test_an_item_inside_a_rerun_does_not_borrow_its_thumbnail(store, tmp_path):
    rerun(store, 1000, 0, 30, b"first")
    for start_s in 2000, 3000, 4000:
        rerun(store, start_s, 0, 10)
    settings = Settings(proof_dir=tmp_path)
    pictures = {i.record.duration_s: item_pictures(store, settings, i) for i in update_items(store)}
    assert pictures == {10: [b"first"], 20: []}


@pytest.mark.slow
def test_an_ignored_item_is_known_again_after_its_history(empty, store, http, tmp_path):  # noqa: F811
    def watch(date, *fillers):
        one, two, three, four = ((seed, 4) for seed in fillers)
        stream = channel(one, "cola", two, "bank", three, "cola", four, "bank", size=SMALL)
        empty.run("watch", "one=" + dated(http, stream, date))

    watch("2020-01-02", 1, 2, 3, 4)
    settings = Settings(proof_dir=tmp_path / "data/proof")
    cola, bank = (item_pictures(store, settings, item) for item in update_items(store))
    assert min(len(cola), len(bank)) > 1 and not set(cola) & set(bank)
    id = empty.json("repeats")[0]["id"]
    empty.run("ignore", id)
    HistoryStore(store).trim(0, 0)
    assert [item["count"] for item in empty.json("repeats", "--ignored")] == [0]
    watch("2020-06-02", 5, 6, 7, 8)
    [ignored], [other] = empty.json("repeats", "--ignored"), empty.json("repeats")
    assert (ignored["id"], ignored["count"]) == (id, 2)
    assert ignored["first"] < other["first"]
