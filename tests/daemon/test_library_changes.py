"""Following the library reads only the references that have changed."""

import asyncio
import random

import pytest
from msgspec.structs import replace

from rerunwatch.daemon.library import catalogue as catalogues
from rerunwatch.daemon.library.catalogue import load_catalogue
from rerunwatch.daemon.library.listed import Listed
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store import references as stored
from rerunwatch.daemon.store.libraries import Libraries
from rerunwatch.daemon.store.references import References


@pytest.fixture
def put(store, prepared_spots):
    def put(id, **changes):
        record, parts = prepared_spots[0].reference, prepared_spots[0].parts
        return References(store).put(replace(record, id=id, **changes), parts)

    return put


def follow(catalogue):
    for changes in catalogue.changes():
        assert catalogue.apply(changes) == []


def test_one_change_reads_far_less_than_the_records(store, put):
    references = References(store)
    for number in range(100):
        put(f"spot {number}", title="x" * 1000)
    catalogue, listed = load_catalogue(references), Listed().updated(references)
    put("spot 7", title="Seven")
    references.remove(["spot 8"])
    before = store.redis.info()["total_net_output_bytes"]
    follow(catalogue)
    listed = listed.updated(references)
    assert store.redis.info()["total_net_output_bytes"] - before < 25_000
    assert catalogue.described["spot 7"].title == listed.current["spot 7"].title == "Seven"
    assert len(catalogue.library) == len(listed.current) == 99


@pytest.mark.parametrize("kept", [3, 10_000])
def test_following_gives_what_reading_afresh_does(store, put, monkeypatch, kept):
    monkeypatch.setattr(stored, "KEPT_CHANGES", kept)
    rng, references = random.Random(kept), References(store)
    catalogue, listed = load_catalogue(references), Listed()
    for _ in range(25):
        for _ in range(rng.choice([1, 1, 2, 6])):
            id, chance = rng.choice(["a", "b c", "é"]), rng.random()
            if chance < 0.6:
                put(id, sha256=str(rng.randrange(4)), title=str(rng.randrange(9)))
            elif chance < 0.75 and (current := references.get(id)):
                references.set_absent([current])
            elif chance < 0.85:
                references.remove_replaced(references.replaced()[:1])
            else:
                references.remove([id])
        follow(catalogue)
        listed, fresh = listed.updated(references), load_catalogue(references)
        assert (listed.current, listed.absent) == (references.all(), references.absent())
        assert sorted(catalogue.sought()) == sorted(fresh.sought())
        assert {(r.name, r.version, r.replaced) for r in catalogue.library} == {
            (r.name, r.version, r.replaced) for r in fresh.library
        }
        assert fresh.described.items() <= catalogue.described.items()


def test_a_library_that_feeds_have_midway_through_an_import_is_stored(store, put, monkeypatch):
    """Or the time for which they had it would count as watched for no reference."""
    monkeypatch.setattr(catalogues, "_AT_ONCE", 1)
    put("old")
    matching, names = Matching(store, Metrics(), 1e8), set()

    async def do_between_batches(work):
        result = work()
        names.add(matching.held.name)
        return result

    async def run():
        await matching.load()
        for id in "abc":
            put(id)
        monkeypatch.setattr(matching, "do", do_between_batches)
        await matching.sync()

    asyncio.run(run())
    masks = Libraries(store).masks({"old": 1})
    assert [masks.get(name) for name in names] == [1, 1, 1]
