"""History, reruns, repeats and looking back, through the commands."""

import random
import shutil

import pytest

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.store.history import HistoryStore, segment_bytes
from tests.daemon.product import Product, timestamp
from tests.daemon.senders import channel, pictures
from tests.daemon.servers import wait_for
from tests.daemon.test_store import airing

SMALL = (160, 90)


@pytest.fixture
def empty(tmp_path, redis_server, broker):
    """The product with an empty library."""
    with Product(tmp_path, redis_url=redis_server.url, mqtt_url=broker.url) as product:
        yield product


@pytest.fixture(scope="module")
def tapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tapes")
    (folder / "a.ts").write_bytes(channel((1, 3), "cola", (2, 4), "bank", (3, 2), size=SMALL))
    (folder / "b.ts").write_bytes(channel((4, 5), "cola", (5, 4), size=SMALL))
    return folder


def dated(http, stream, date):
    """A recording whose playlist says when it aired."""
    http.files |= {
        f"/{date}.ts": stream,
        f"/{date}.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:60\n#EXT-X-PROGRAM-DATE-TIME:{date}"
        f"T18:00:00Z\n#EXTINF:60,\n{date}.ts\n#EXT-X-ENDLIST\n".encode(),
    }
    return f"{http.url}/{date}.m3u8"


def test_a_rerun_across_a_restart_becomes_an_item_and_then_a_reference(
    empty, subscriber, http, tapes, spots, tmp_path
):
    empty.run("watch", "a=" + dated(http, (tapes / "a.ts").read_bytes(), "2020-01-02"))
    empty.run("watch", "b=" + dated(http, (tapes / "b.ts").read_bytes(), "2020-01-03"))
    wait_for(lambda: subscriber.on("b/rerun", type="end"))
    start, end = subscriber.latest("+/rerun")
    assert (start["type"], start["id"], start["end"]) == ("start", end["id"], None)
    assert (end["source_feed"], end["clock"]) == ("a", "programme")
    assert (end["duration_s"], end["delay_s"]) == pytest.approx((8, 86402), abs=0.3)
    first = timestamp("2020-01-02T18:00:03Z")
    assert timestamp(end["source_start"]) == pytest.approx(first, abs=0.3)
    assert [{"type": "end", **rerun} for rerun in empty.json("reruns")] == [end]

    [item] = empty.json("repeats", "--thumbnails", tmp_path / "pictures")
    assert (item["count"], item["feeds"]) == (2, ["a", "b"])
    assert [s["start_s"] for s in item["showings"]] == pytest.approx([3, 5], abs=0.3)
    assert (tmp_path / f"pictures/{item['id']}.webp").read_bytes()[8:12] == b"WEBP"
    empty.run("name", item["id"], "fizz", "--title", "Fizz")
    assert empty.json("repeats") == []

    stretch = "--feed", "a", "--start", "2020-01-02T18:00:15Z", "--end"
    assert "not in the history" in empty.refusal("name", "x", *stretch, "2020-01-02T18:01Z")
    empty.run("name", "north", *stretch, "2020-01-02T18:00:23Z")
    found = empty.json("airings")
    assert [(a["feed"], a["title"], a["complete"], a["found_later"]) for a in found] == [
        ("a", "Fizz", True, True),
        ("a", "north", True, True),
        ("b", "Fizz", True, True),
    ]
    assert timestamp(found[0]["start"]) == pytest.approx(first, abs=0.3)
    assert subscriber.on("+/airing") == []


@pytest.mark.slow
def test_a_file_is_remembered_once_and_its_airings_are_never_doubled(empty, tapes, spots):
    for _ in range(2):
        empty.run("watch", tapes / "a.ts")
    assert empty.json("reruns") == []
    empty.run("add", spots / "cola.mp4", spots / "sale.mp4")
    [later] = empty.json("airings")
    assert (later["reference"], later["found_later"], later["start"]) == ("cola", True, None)
    assert (later["start_s"], later["end_s"]) == pytest.approx((3, 11), abs=0.2)
    empty.run("watch", tapes / "a.ts")
    assert [(a["id"], a["found_later"]) for a in empty.json("airings")] == [(later["id"], False)]


def test_recordings_are_scanned_for_reruns_without_a_store(fresh, tapes, tmp_path):
    [rerun] = fresh.json("scan", "--reruns", tapes / "a.ts", tapes / "b.ts")
    assert (rerun["feed"], rerun["source_feed"], rerun["start"]) == ("b", "a", None)
    times = rerun["start_s"], rerun["end_s"], rerun["source_start_s"]
    assert times == pytest.approx((5, 13, 3), abs=0.3)
    assert not (tmp_path / "data").exists()
    assert "stem" in fresh.refusal("scan", "--reruns", tapes / "a.ts", tmp_path / "a.mp4")


@pytest.mark.slow
def test_the_switch_for_a_feed_the_minimum_length_and_references_silence_reruns(
    empty, store, tapes, spots, tmp_path
):
    config = tmp_path / "settings.toml"
    config.write_text(f'[[feeds]]\nurl = "{tapes}/a.ts"\nhistory = false')
    empty.run("watch", "--config", config)
    assert HistoryStore(store).is_empty()
    empty.run("watch", tapes / "a.ts")
    empty.settings["min_rerun_s"] = 12
    empty.run("watch", tapes / "b.ts")
    del empty.settings["min_rerun_s"]
    empty.run("add", spots / "cola.mp4")
    empty.run("watch", shutil.copy(tapes / "a.ts", tmp_path / "c.ts"))
    [rerun] = empty.json("reruns")  # the whole file, around the spot
    assert (rerun["feed"], rerun["source_feed"]) == ("c", "a")
    (tmp_path / "d.ts").write_bytes(channel((6, 5), "cola", (8, 4), size=SMALL))
    empty.run("watch", tmp_path / "d.ts")
    assert len(empty.json("reruns")) == 1


@pytest.mark.slow
def test_a_running_daemon_follows_others_looks_back_and_expires(
    empty, store, subscriber, udp, tapes, spots
):
    daemon = empty.watch(f"live={udp.url}")
    empty.run("watch", tapes / "a.ts")
    wait_for(lambda: daemon.metric("history_pieces") and udp.has_listener())
    udp.play(channel((4, 3), "cola", (5, 60), size=SMALL))
    [rerun] = wait_for(lambda: subscriber.on("live/rerun", type="end"))
    assert (rerun["source_feed"], rerun["source_start"], rerun["delay_s"]) == ("a", None, None)
    empty.run("add", spots / "cola.mp4")
    wait_for(lambda: len(empty.json("airings")) == 2)
    [later] = empty.json("airings", "--feed", "live")
    assert timestamp(later["start"]) - udp.began == pytest.approx(3, abs=0.5)
    assert daemon.metric("found_later_airings_total") == 2
    assert daemon.metric("history_retention_seconds") > 5
    assert subscriber.on("+/airing") == []

    udp.muted = True
    wait_for(lambda: subscriber.state("live") == "down")
    wait_for(lambda: len(store.redis.keys("*segment:*")) >= 2)
    HistoryStore(store).trim(0, 0)
    wait_for(lambda: daemon.metric("history_pieces") == 0)
    assert daemon.metric("cache_bytes", of="history") == 0
    assert store.redis.keys("*segment:*") == store.redis.keys("*thumbnail:*") == []
    assert (empty.json("reruns"), len(empty.json("airings"))) == ([], 2)


@pytest.mark.slow
def test_a_rerun_that_a_kill_cuts_off_still_ends(empty, subscriber, udp, tapes):
    empty.run("watch", tapes / "a.ts")
    daemon = empty.watch(f"live={udp.url}", "--name", "d")
    wait_for(lambda: daemon.metric("history_loaded") and udp.has_listener())
    udp.play((tapes / "a.ts").read_bytes())
    [start] = wait_for(lambda: subscriber.on("live/rerun", type="start"))
    wait_for(lambda: udp.position_s > 12)
    daemon.kill()
    empty.watch(f"live={udp.url}", "--name", "d")
    [end] = wait_for(lambda: subscriber.on("live/rerun", type="end", id=start["id"]))
    assert end["duration_s"] > 4


@pytest.mark.slow
@pytest.mark.parametrize("order", [("long", "short"), ("short", "long")])
def test_siblings_added_in_turn_leave_each_airing_its_own_name(empty, tmp_path, order):
    lengths = {"long": 20, "short": 10}
    (tmp_path / "a.ts").write_bytes(channel((1, 3), (50, 10), (2, 5), (50, 20), (3, 4)))
    empty.run("watch", tmp_path / "a.ts")
    for name in order:
        encode(pictures((50, lengths[name])), tmp_path / f"{name}.mp4", "h264")
        empty.run("add", tmp_path / f"{name}.mp4")
    found = sorted(empty.json("airings"), key=lambda a: a["start_s"])
    assert [(a["reference"], a["complete"]) for a in found] == [("short", True), ("long", True)]


def test_looking_back_corrects_a_live_sibling_and_a_cutdown_under_their_ids(empty, tmp_path):
    def add(**videos):
        for name, video in videos.items():
            encode(video, tmp_path / f"{name}.mp4", "h264")
        empty.run("add", *(tmp_path / f"{name}.mp4" for name in videos))

    body, spot = list(pictures((50, 7), SMALL)), list(pictures((60, 14), SMALL))
    add(wrong=[*body, *pictures((52, 3), SMALL)], short=spot[len(spot) // 2 :])
    tape = channel((1, 2), (50, 7), (51, 3), (2, 3), (60, 14), (3, 3), size=SMALL)
    (tmp_path / "a.ts").write_bytes(tape)
    empty.run("watch", tmp_path / "a.ts")
    before = {a["id"]: a["reference"] for a in empty.json("airings")}
    add(right=[*body, *pictures((51, 3), SMALL)], long=spot)
    after = {before[a["id"]]: (a["reference"], a["complete"]) for a in empty.json("airings")}
    assert after == {"wrong": ("right", True), "short": ("long", True)}
    assert empty.json("airings", "--since", "1h") == []


def test_history_stays_within_its_budget_and_leaves_redis_room(store):
    rng, history = random.Random(1), HistoryStore(store)

    def segments(first, count):
        return {
            f"rerunwatch:segment:r:{n}": {
                "outline": rng.randbytes(2000),
                "track": rng.randbytes(8000),
            }
            for n in range(first, first + count)
        }

    before = store.redis.info()["used_memory"]
    batch = segments(0, 300)
    history.add(batch)
    history.add(batch)
    size = history.trim(10**9, 3600).bytes // 300
    assert size == pytest.approx(segment_bytes(batch["rerunwatch:segment:r:0"]), rel=0.01)
    assert history.trim(250 * size, 3600).bytes == 250 * size
    assert history.read().entries[0].key == "rerunwatch:segment:r:50"

    store.redis.config_set("maxmemory", before + 100 * size)  # full, and refusing writes
    budget = history.budget(10**9)
    assert history.trim(budget, 3600).bytes <= budget < 100 * size
    Journal(store, "d").write([airing(1, 1)], [], [], 0)
    assert history.trim(10**9, 0).bytes == 0
    assert store.redis.keys("*segment*") == []
