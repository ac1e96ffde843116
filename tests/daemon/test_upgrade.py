"""What format 1 stored opens whole. format1/make.py says how it was made, and what aired."""

import base64
import gzip
import json
import random
import shutil
import urllib.request
from pathlib import Path

import msgspec
import pytest

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.store.airings import AIRINGS, Airings
from rerunwatch.daemon.store.packed_airings import is_packed
from tests.daemon.format1.make import NEW_COLA, TRAILER, video
from tests.daemon.product import Product, timestamp
from tests.daemon.senders import pictures
from tests.daemon.test_store import typical_airing

OLD = Path(__file__).parent / "format1"
COMMANDS = msgspec.msgpack.decode(gzip.decompress((OLD / "store.msgpack.gz").read_bytes()))
COLA_AIRING = "303b81fc8af181f0e5ed"
BEGAN = "2027-01-02T18:27:08.665Z"  # the first picture of the feed "one"


def stored_records(key):
    [fields] = [command[2:] for command in COMMANDS if command[1] == f"rerunwatch:{key}".encode()]
    return {
        id.decode(): json.loads(text) for id, text in zip(fields[::2], fields[1::2], strict=True)
    }


@pytest.fixture
def old_store(redis_server):
    with redis_server.client() as client:
        for command in COMMANDS:
            client.execute_command(*command)
        assert client.hget("rerunwatch:meta", "format") == b"1"
        yield client


@pytest.fixture(params=["store", "backup"])
def opened(request, commands):
    if request.param == "store":
        request.getfixturevalue("old_store")
    else:
        said = commands.run("import", OLD / "backup").stdout
        assert said == "Imported references: 2, airings: 4, blind spells: 1, reruns: 2\n"
    return commands


def test_every_record_keeps_every_value(opened):
    for command, key in (("list", "references"), ("airings", "airings")):
        old, found = stored_records(key), {row["id"]: row for row in opened.json(command)}
        assert found.keys() == old.keys()
        assert all(old[id].items() <= found[id].items() for id in old)
    honest = {"checked": ["picture"], "differences": [], "loudness_lufs": None}
    assert all(honest.items() <= airing.items() for airing in found.values())
    tagged = opened.json("airings", "--tag", "advertiser=Fizz")
    assert [(a["feed"], a["version"], a["start_s"], a["outdated"]) for a in tagged] == [
        ("tape", 2, 4, False),
        ("one", 1, 6, False),
    ]
    assert [(s["cause"], s["start"], s["end"]) for s in opened.json("blind-spells")] == [
        ("source_down", "2027-01-02T18:28:00.628000Z", "2027-01-02T18:28:11.242000Z"),
        ("daemon_stopped", "2027-01-02T18:28:11.242000Z", None),
    ]
    reruns = {id: record[0] for id, record in stored_records("history:reruns").items()}
    assert {rerun["id"]: rerun for rerun in opened.json("reruns")} == reruns
    assert [(r["id"], r["count"], r["feeds"]) for r in opened.json("repeats")] == [
        ("4213470a", 2, ["file"]),
        ("01b4d174", 2, ["one"]),
    ]


def test_what_was_watched_still_decides_bookings(opened, tmp_path):
    (schedule := tmp_path / "schedule.csv").write_text(
        "feed,spot,start\n"
        "tape,cola,2024-03-01T12:00:04Z\n"
        "tape,bank,2024-03-01T13:00:00Z\n"
        "one,cola,2027-01-02T18:27:15Z\n"
        "one,bank,2027-01-02T18:27:35Z\n"
        "one,bank,2027-01-02T18:27:46Z\n"
        "one,bank,2027-01-02T18:28:02Z\n"
    )
    findings = opened.json("reconcile", schedule, "--tolerance", "1s")
    verdicts = ["aired", "not watched", "aired", "aired", "missed", "not watched"]
    assert [finding["verdict"] for finding in findings] == verdicts
    period = "--since", "2024-03-01T12:00:00Z", "--until", "2024-03-01T12:00:32Z"
    [tape] = opened.json("airings", "--by", "feed", "--feed", "tape", *period)
    assert tape["watched"] == 0.5


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return video(tmp_path_factory.mktemp("old") / "new.ts", (20, 2), NEW_COLA, "bank", (21, 2))


def test_the_references_still_match(opened, recording):
    found = opened.json("scan", recording)
    assert [(a["reference"], a["version"], a["complete"]) for a in found] == [
        ("cola", 2, True),
        ("bank", 1, True),
    ]
    assert [a["start_s"] for a in found] == pytest.approx([2, 10], abs=0.041)


def test_the_history_is_still_searched(old_store, commands, spots, tmp_path):
    encode(pictures(TRAILER), tmp_path / "trailer.ts")
    commands.run("add", spots / "sale.mp4")
    commands.run("add", tmp_path / "trailer.ts")
    sales = commands.json("airings", "--reference", "sale")
    assert [(a["feed"], a["complete"], a["found_later"]) for a in sales] == [
        ("one", True, True)
    ] * 2
    aired_s = [timestamp(a["start"]) - timestamp(BEGAN) for a in sales]
    assert aired_s == pytest.approx([14, 38], abs=0.1)
    trailers = commands.json("airings", "--reference", "trailer")
    assert sorted(a["start_s"] for a in trailers) == pytest.approx([4, 16], abs=0.1)


def test_the_proof_is_still_shown(old_store, redis_server, broker, udp, tmp_path):
    shutil.copytree(OLD / "proof", tmp_path / "data/proof", copy_function=shutil.copyfile)
    servers = {"redis_url": redis_server.url, "mqtt_url": broker.url}
    with Product(tmp_path, **servers) as product:
        daemon = product.watch(f"one={udp.url}")
        for file in (OLD / "proof/pictures").iterdir():
            kept = json.loads(file.read_text())
            shown = json.loads(daemon.get(f"/api/airing?id={kept['airing']}")[1])
            assert shown["proof"] == kept["pairs"]
            assert base64.b64decode(shown["proof"][1]["aired"]).startswith(b"RIFF")
            assert shown["clip"] == (kept["airing"] == COLA_AIRING)
        [clip] = (OLD / "proof/clips").iterdir()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{daemon.address}/api/airing/clip?id={COLA_AIRING}") as response:
            assert response.read() == clip.read_bytes()


def test_old_airings_are_packed_and_join_the_queue_for_review(store):
    rng = random.Random(1)
    old = [typical_airing(rng, 1e9 + 60 * n, rng.randrange(2), 0) for n in range(300)]
    for each in old:
        store.redis.hset(AIRINGS.key, each.id, msgspec.json.encode(each))
        for index in "time", f"feed:{each.feed}", f"reference:{each.reference}":
            store.redis.zadd(f"{AIRINGS.key}:by-{index}", {each.id: each.start.timestamp()})
    log = Airings(store)
    assert list(log.find()) == old
    assert any(list(log.upgrade()))
    assert list(log.find()) == list(log.find(reference=old[0].reference)) == old
    assert all(map(is_packed, store.redis.hvals(AIRINGS.key)))
    assert store.redis.zcard(AIRINGS.by_time) <= 120
    assert log.count_waiting() == sum(not each.complete for each in old) > 0


def test_an_upgrade_shuts_out_earlier_releases(old_store, commands):
    commands.run("list")
    assert old_store.hget("rerunwatch:meta", "format") == b"2"


def test_a_store_is_not_upgraded_under_an_earlier_daemon(old_store, commands):
    old_store.set("rerunwatch:lease:attic", "running")
    with pytest.raises(UserError, match=r"daemon of an earlier release \(attic\)"):
        commands.run("list")
    assert old_store.hget("rerunwatch:meta", "format") == b"1"
    old_store.pexpire("rerunwatch:lease:attic", 300)  # it was killed
    assert len(commands.json("list")) == 2
