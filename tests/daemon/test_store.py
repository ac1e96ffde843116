import math
import random
from datetime import datetime

import msgspec
import pytest
import redis
from msgspec.structs import replace

from rerunwatch.core.airing import Evidence
from rerunwatch.daemon.app.redis_memory import RedisMemory
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.transactions import Journal, Message
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.records import (
    AiringRecord,
    BlindSpell,
    BreakPlace,
    Checkpoint,
    DifferenceRecord,
    ReferenceRecord,
    ReviewRecord,
)
from rerunwatch.daemon.store import indexes, packed_airings
from rerunwatch.daemon.store.airings import Airings, write_airings
from rerunwatch.daemon.store.coverage import Coverage, write_scan
from rerunwatch.daemon.store.parts import join, split
from rerunwatch.daemon.store.references import References, signatures_key
from rerunwatch.daemon.times.moments import utc

TIMELINE = "0123456789abcdef0123-arrival"  # as a daemon names them, so it can be packed


def reference(id="spot", sha256="a"):
    fields = {"tags": (), "duration_s": 30, "shots": 9, "in_s": None, "out_s": None, "stamp": ""}
    return ReferenceRecord(
        id=id, version=0, title=id, added=utc(0), file="", sha256=sha256, **fields
    )


def airing(id, start, part=(0, 10), **fields):
    """A showing of a 10 s spot."""
    length = part[1] - part[0]
    record = AiringRecord(
        id=str(id),
        feed="one",
        reference="spot",
        version=1,
        title="",
        tags=(),
        start=utc(start),
        end=utc(start + length),
        clock="arrival",
        timeline="run",
        start_s=start,
        end_s=start + length,
        detected_s=start + 3,
        reference_start_s=part[0],
        reference_end_s=part[1],
        reference_duration_s=10,
        coverage=length / 10,
        complete=length == 10,
        score=1,
        speed=1,
        alternatives=(),
        evidence=Evidence(0, 1, 1, 0, None, None, None, None),
    )
    return replace(record, **fields)


def typical_airing(rng, start, feed, spot):
    """A 30 s spot in a break, as a daemon logs it after months. One in ten has a difference."""

    def near(value, spread, digits=4):
        return round(value + rng.uniform(0, spread), digits)

    start_s, differs = round(start % 1e7, 3), rng.random() < 0.1
    lettering = DifferenceRecord("lettering", 24.12, 29.96, (0.112, 0.783, 0.314, 0.067))
    return airing(
        rng.randbytes(10).hex(),
        start,
        (0, 30),
        feed=f"Channel {feed} HD (London and the South East)",
        reference=f"FIZZ-ZERO-SUMMER-{spot:04}-030",
        title=f"Fizz Zero: the summer starts here, version {spot}",
        tags=(f"advertiser=Fizz Drinks {spot % 50}", "agency=North & South", "campaign=Summer"),
        timeline=f"{rng.randbytes(10).hex()}-arrival",
        start_s=start_s,
        end_s=near(start_s + 30, 0.04, 3),
        detected_s=near(start_s + 2, 2, 3),
        reference_duration_s=30,
        coverage=1,
        complete=not differs,
        differences=(lettering,) * differs,
        checked=("picture", "lettering", "sound"),
        loudness_lufs=near(-25, 4, 1),
        score=near(0.9, 0.1),
        evidence=Evidence(
            *(near(start_s, 1), near(start_s + 1, 1), near(500, 900), near(0, 0.1), near(0, 1)),
            *(near(start_s + 2, 1), near(0, 0.1), near(0, 1)),
        ),
        break_=BreakPlace(rng.randbytes(10).hex(), rng.randrange(1, 9)),
    )


def test_an_airing_takes_under_400_bytes(store):
    rng, count = random.Random(1), 3000
    airings = [
        typical_airing(rng, 1.8e9 + 30.01 * n, rng.randrange(4), rng.randrange(30))
        for n in range(count)
    ]
    write_airings(store.redis, [(each.start.timestamp(), each) for each in airings])
    used = sum(store.redis.memory_usage(key, samples=0) for key in store.redis.keys("*"))
    assert used / count < 400
    assert list(Airings(store).find()) == airings


def test_a_packed_airing_keeps_any_value(store):
    rng = random.Random(3)
    usual = typical_airing(rng, 1.8e9, 1, 1)
    numbers = [0.0, -1.5, 1 / 3, 3.2767, -3.2768, 2147483.648, 1e300]
    dates = [None, utc(0), utc(2.5e11), datetime.fromisoformat("2024-03-01T12:00:00.000001+02:00")]
    odd = {
        **dict.fromkeys(["start_s", "detected_s", "coverage", "score", "speed"], numbers),
        **dict.fromkeys(["end_s", "reference_end_s", "loudness_lufs"], (None, *numbers)),
        **dict.fromkeys(["start", "end"], dates),
        "clock": [None, "given"],
        "timeline": [None, "", "-", "0" * 20, "A" * 20, "a" * 20],
        "title": ["", 'Caf\xe9 "{'],
        "alternatives": [("other",)],
        "evidence": [None, Evidence(1e9, -1, None, 1 / 7, None, None, 0, None)],
        "break_": [None, BreakPlace("b", 70_000), BreakPlace("b" * 20, None)],
        "review": [ReviewRecord("noted", "note", "me", utc(1), usual)],
    }
    airings = [
        replace(usual, id=str(n), **{key: rng.choice(odd[key]) for key in rng.sample([*odd], 3)})
        for n in range(500)
    ]
    write_airings(store.redis, list(enumerate(airings)))
    packed_airings._known.clear()
    assert list(Airings(store).find()) == airings


def test_an_index_in_blocks_behaves_as_a_sorted_set(store):
    rng, key, model, blocks = random.Random(4), "rerunwatch:index", {}, set()
    for step in range(60):
        if (luck := rng.random()) < 0.6:
            low, width = rng.choice([(step * 10, 10), (0, 600), (rng.randrange(600), 1)])
            added = {f"{step}.{n}": low + rng.randrange(3 * width) / 3 for n in range(150)}
            for _ in range(2):
                indexes.add(store.redis, key, added)
            model |= added
        elif luck < 0.9:
            low = rng.randrange(600)
            gone = {id: model.pop(id) for id in list(model) if low <= model[id] < low + 200}
            indexes.remove(store.redis, key, gone)
        else:
            indexes.trim(store.redis, key, f"({step * 3}")
            model = {id: score for id, score in model.items() if score >= step * 3}
        assert store.redis.exists(key) == bool(model)
        low, high = sorted(rng.choices([0, 700, *model.values()], k=2))
        ordered = sorted((score, id.encode()) for id, score in model.items())
        closed = [(id, score) for score, id in ordered if low <= score <= high]
        assert indexes.read(store, [(key, low, high)]) == [closed]
        expected = [each for each in closed if each[1] < high]
        assert indexes.count(store, key, repr(low), f"({high}") == len(expected)
        for order in 1, -1:
            pages = indexes.pages(store, key, repr(low), f"({high}", reverse=order < 0)
            assert [each for page in pages for each in page] == expected[::order]
        blocks.update(store.redis.keys("*block:*"))
    assert len(blocks) > 10
    indexes.trim(store.redis, key, "+inf")
    assert store.redis.keys("*index") == []


def test_a_change_to_an_old_block_is_seen_by_watch(store):
    indexes.add(store.redis, key := "rerunwatch:index", {str(n): n for n in range(300)})
    for change in indexes.add, indexes.remove:
        with store.redis.pipeline() as transaction:
            transaction.watch(key)
            change(store.redis, key, {"late": 5})
            transaction.multi()
            with pytest.raises(redis.WatchError):
                transaction.ping().execute()


def test_signatures_come_back_whole_and_cost_little_more_than_their_bytes(store):
    rng, references = random.Random(1), References(store)
    sizes = {"empty": 0, "a/b": 4090, "large": 1_100_000}
    parts = {name: rng.randbytes(size) for name, size in sizes.items()}
    stored = references.put(reference(), parts)
    assert list(references.signatures([stored])) == [(stored, parts)]
    [key] = store.redis.keys("*signatures*")
    assert store.redis.memory_usage(key, samples=0) < 1.05 * sum(sizes.values())


def test_a_newer_format_is_refused(store):
    store.redis.hset("rerunwatch:meta", "format", 99)
    with pytest.raises(UserError, match="format 99"):
        store.identity()


def test_queries_agree_with_a_plain_filter(store):
    rng = random.Random(2)
    # More airings share one moment than fit on a page.
    starts = [rng.randrange(100) for _ in range(1500)] + [50] * 2100
    airings = [
        airing(n, start, feed=rng.choice("ab"), reference=rng.choice("xyz"))
        for n, start in enumerate(starts)
    ]
    write_airings(store.redis, [(a.start_s, a) for a in airings + airings[:10]])
    airings.sort(key=lambda a: (a.start, a.id))
    for feed, spot, low, high in [(None, None, 0, 100), ("a", None, 50, 51), ("b", "x", 10, 50)]:
        query = {"feed": feed, "reference": spot, "since": utc(low), "until": utc(high)}
        expected = [
            a
            for a in airings
            if feed in (None, a.feed) and spot in (None, a.reference) and low <= a.start_s < high
        ]
        assert list(Airings(store).find(**query)) == expected
        assert list(Airings(store).find(**query, newest_first=True)) == expected[::-1]


def test_a_repeated_write_queues_a_message_once(store):
    journal = Journal(store, "d")
    messages = [Message(n, "topic", msgspec.Raw(b"{}")) for n in (1, 2, 3)]
    journal.write([], messages, [], 0)
    journal.write([], messages, [], 1)
    assert [message.number for message in journal.waiting(0, 10)] == [2, 3]
    assert journal.outbox_range() == (1, 3)


def test_a_flush_and_a_rollback_are_each_noticed_once(store):
    journal = Journal(store, "d")

    def write():
        return journal.write([], [], [], 0)

    assert write() is None
    backup = store.redis.hgetall("rerunwatch:mark:d")
    assert write() is None
    store.redis.hset("rerunwatch:mark:d", mapping=backup)
    assert write().kept_until == float(backup[b"time"])
    assert write() is None
    store.redis.flushall()
    assert write().kept_until is None
    assert write() is None


def test_a_dead_daemons_feeds_are_blind_and_recordings_fill_spells(store):
    journal, coverage = Journal(store, "d"), Coverage(store)
    spell = BlindSpell(id="s", feed="one", start=utc(100), end=utc(200), cause="source_down")
    journal.write([spell], [], [Checkpoint(feed="one", daemon="d", watched_until=utc(300))], 0)
    store.redis.persist("rerunwatch:lease:d")
    assert coverage.blind_spells() == [spell]
    assert coverage.blind_spells(since=utc(150), until=utc(160)) == [spell]
    assert coverage.blind_spells(since=utc(200)) == coverage.blind_spells(until=utc(100)) == []
    journal.release()
    write_scan(store.redis, "one", [(utc(120), utc(150)), (utc(190), utc(310))], ["spot"])
    assert [(s.start, s.end, s.cause) for s in coverage.blind_spells()] == [
        (utc(100), utc(120), "source_down"),
        (utc(150), utc(190), "source_down"),
        (utc(310), None, "daemon_killed"),
    ]


def test_redis_is_nearly_full_by_its_own_limit_or_else_by_its_machines(store, caplog):
    memory = RedisMemory(store, metrics := Metrics())

    def state(**changes):
        # Redis frees the buffer that the ballast came in whenever it likes.
        memory.note(store.redis.info("memory") | {"used_memory": used} | changes)
        limit = metrics.registry.get_sample_value("rerunwatch_redis_memory_limit_bytes")
        return limit, bool(memory.warnings)

    store.redis.set("ballast", bytes(10_000_000))
    info = store.redis.info("memory")
    used, machine = info["used_memory"], info["total_system_memory"]
    assert state() == (machine / 2, False)
    assert state(total_system_memory=2 * used) == (used, True)
    assert state(total_system_memory=0) == (pytest.approx(math.nan, nan_ok=True), False)
    for share, is_full in (0.75, False), (0.9, True):
        store.redis.config_set("maxmemory", limit := round(used / share))
        assert state() == (limit, is_full)
    assert caplog.text.count("Redis is nearly full") == 1


def test_parts_are_stored_end_to_end_in_full_chunks():
    rng = random.Random(1)
    for _ in range(200):
        sizes = rng.choices([0, 1, 4089, 4090, 4091, 8180, 9000], k=rng.randrange(5))
        parts = {f"part {number}": rng.randbytes(size) for number, size in enumerate(sizes)}
        fields = {name.encode(): value for name, value in split(parts).items()}
        assert join(fields) == parts
        assert len(fields) == 1 + -(-sum(sizes) // 4090)
        assert all(len(fields[b"%d" % number]) == 4090 for number in range(sum(sizes) // 4090))


def test_large_signatures_are_sent_in_pieces_and_appear_whole(store, monkeypatch):
    references, parts = References(store), {"outline": b"o", "track": random.randbytes(2_500_000)}
    stored = references.put(reference("film"), parts)
    assert next(references.signatures([stored]))[1] == parts
    assert store.redis.ttl(signatures_key(stored)) == -1
    assert store.redis.info("commandstats")["cmdstat_hlen"]["calls"] == 2
    assert not store.redis.keys("*draft*")
    monkeypatch.setattr("rerunwatch.daemon.store.parts._DRAFT_S", 0)
    with pytest.raises(UserError, match="lost the signatures"):
        references.put(reference("other"), parts)
    assert list(references.all()) == ["film"]
