import random

import msgspec
import pytest
from msgspec.structs import replace

from rerunwatch.core.airing import Evidence
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.transactions import Journal, Message
from rerunwatch.daemon.records import AiringRecord, BlindSpell, Checkpoint, ReferenceRecord
from rerunwatch.daemon.store.airings import Airings, write_airings
from rerunwatch.daemon.store.coverage import Coverage, write_scan
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import utc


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
