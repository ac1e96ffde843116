"""Made-up logs: airings, and the times at which feeds were watched."""

import msgspec
from msgspec.structs import replace

from rerunwatch.daemon.records import AiringRecord, BlindSpell, Checkpoint
from rerunwatch.daemon.store.airings import filing_time, write_airings
from rerunwatch.daemon.store.coverage import write_checkpoint, write_coverage
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import utc
from tests.daemon.product import timestamp
from tests.daemon.test_store import airing, reference


def at(text):
    """A UTC time in March 2024, such as `02 18:00`."""
    return timestamp(f"2024-03-{text}Z")


def stock(store, id, added="01 00:00", **fields):
    """A 10 s reference without signatures."""
    record = replace(reference(id), duration_s=10, added=utc(at(added)), **fields)
    References(store).put(record, {})


def write_airing(redis, record):
    write_airings(redis, [(filing_time(record), record)])


def air(store, when, spot="cola", feed="one", part=(0, 10), dated=True, **fields):
    record = airing(f"{feed} {when}", at(when), part, reference=spot, feed=feed, **fields)
    record = record if dated else replace(record, start=None, end=None, clock=None)
    # With floats where the product has them, so that stored bytes can be compared.
    write_airing(store.redis, msgspec.json.decode(msgspec.json.encode(record), type=AiringRecord))


def watch(store, feed, first, last, blind=(), cause="source_down"):
    stopped = BlindSpell(id="end", feed=feed, start=utc(at(last)), cause="daemon_stopped")
    times = {"first_watched": utc(at(first)), "watched_until": utc(at(last))}
    write_checkpoint(store.redis, Checkpoint(feed=feed, daemon="d", blind=stopped, **times))
    for start, end in blind:
        spell = {"start": utc(at(start)), "end": utc(at(end)), "cause": cause}
        write_coverage(store.redis, BlindSpell(id=start, feed=feed, **spell))


def contents(store):
    """Everything in a store but its tokens."""
    client = store.redis
    return {
        key: client.hgetall(key)
        if client.type(key) == b"hash"
        else client.zrange(key, 0, -1, withscores=True)
        for key in client.keys()  # noqa: SIM118
        if key not in (b"rerunwatch:meta", b"rerunwatch:references:changes")
    }
