"""History that has left Redis: how it gets into the archive, and what finds it there."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rerunwatch.core.archive.leads import Lead
from rerunwatch.core.archive.places import place_of
from rerunwatch.core.archive.questions import slots_of_airing
from rerunwatch.core.archive.sketches import sketch
from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.history.repeats import Showing
from rerunwatch.core.history.segments import PIECE, REPEATED, SEARCHABLE, Segment
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.sound.levels import BANDS, Sound
from rerunwatch.daemon.archive import blocks, database, index, writing
from rerunwatch.daemon.archive.entries import ArchiveError, stored_at
from rerunwatch.daemon.config import extras
from rerunwatch.daemon.config.settings import Settings, load_settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history import excerpts, leaving, looking_back, searching
from rerunwatch.daemon.history.archiving import HistoryLimits, archive_oldest
from rerunwatch.daemon.history.loader import key_of, load_around
from rerunwatch.daemon.history.writer import HistoryWriter
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.library.matching import Matching
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.proof.kept import KeptProof
from rerunwatch.daemon.store import history as stored
from rerunwatch.daemon.store.connection import open_store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from tests.daemon.product import Product, timestamp
from tests.daemon.senders import UdpBroadcast, channel
from tests.daemon.servers import Redis, wait_for
from tests.daemon.test_repeats import rerun

SMALL = (160, 90)
ZERO_S, PIECES = 1.6e9, 12
TINY_MB = 0.0001  # so that all history leaves Redis at once


def features(seed):
    return np.random.default_rng(seed).integers(-40, 40, (PIECES, PIECE["features"].shape[0]))


def segment(reel, number, seed, flags=SEARCHABLE, zero_s=ZERO_S):
    pieces = np.zeros(PIECES, PIECE)
    pieces["start_s"], pieces["flags"] = np.arange(PIECES) * 2.5, flags
    pieces["features"], span = features(seed), (30.0 * number, 30.0 * number + 30)
    built = Segment.build(reel, reel, Epochs(zero_s), span, Samples.join([]), pieces, None)
    return Segment({**built.parts, "track": random.Random(seed).randbytes(5000)})


class Site:
    """A store with an archive in a folder."""

    def __init__(self, store, settings):
        self.store, self.settings, self.history = store, settings, HistoryStore(store)
        self.archive = store.archive()

    def add(self, segments):
        self.history.add({key_of(each): each.parts for each in segments})

    def move(self, budget=0):
        archive_oldest(self.store, self.settings, HistoryLimits(budget))
        return self.history.trim(budget, 1e9)

    def column(self, kind, name):
        self.archive.database.refresh()
        with self.archive.database.blocks() as found:
            return [value for b in found for value in b.table(kind).to_arrow()[name].to_pylist()]

    def sketches(self):
        with self.archive.database.blocks() as found:
            return [len(block.sketches) for block in found]

    def showings(self, seed):
        answers = self.archive.everywhere(sketch(0, features(seed)[:1].astype(np.float32)))
        return sorted(answers["place"].tolist())


@pytest.fixture
def site(redis_server, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_REST_S", 0)
    settings = Settings(redis_url=redis_server.url, archive=str(tmp_path / "archive"))
    with open_store(settings) as store:
        yield Site(store, settings)


async def daemon_parts(site, prepared_spots):
    for each in prepared_spots:
        indexing.commit(References(site.store), each, None)
    await (matching := Matching(site.store, metrics := Metrics(), 1e9)).load()
    return matching, HistoryWriter(site.history, lambda: site.settings, None, metrics)


def test_history_leaves_redis_only_once_it_is_archived_and_comes_back_whole(site):
    site.add(segments := [segment("one's", n, n) for n in range(20)])
    size = site.history.trim(0, 0).bytes
    assert len(site.history.read().entries) == 20
    kept = site.move(round(size * 0.51))
    assert (len(site.history.read().entries), kept.lost_bytes) == (10, 0)
    assert site.column("segments", "key") == [key_of(each) for each in segments[:12]]
    [reel] = load_around(site.history, [Showing("one's", ZERO_S, ZERO_S + 600)])
    assert [each.span for each in reel.segments] == [each.span for each in segments]
    assert [each.parts["track"] for each in reel.segments] == [s.parts["track"] for s in segments]
    assert site.archive.spans(feed="one's") == {"one's": [(ZERO_S, ZERO_S + 360)]}
    assert (site.archive.has_reel("one's"), site.archive.has_reel("two")) == (True, False)


def test_a_kill_at_any_step_loses_and_doubles_nothing(site, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(function):
        def step(*arguments):
            function(*arguments)
            if not left.pop():
                raise Killed

        return step

    steps = (blocks.Block, "create"), (blocks.Block, "append"), (index.SketchIndex, "add")
    for owner, name in steps:
        monkeypatch.setattr(owner, name, dying(getattr(owner, name)))
    monkeypatch.setattr(leaving, "PAGE", 4)
    monkeypatch.setattr(writing, "BLOCK_SKETCHES", 3 * PIECES)
    segments = []
    for survived in (0, 0, 1, 2, 3, 6, 99, 1, 99, 4, 99):
        left, number = [False] + [True] * survived, len(segments)
        segments += [
            segment("one", number, number),
            segment("one", number + 1, number, SEARCHABLE | REPEATED),
        ]
        site.add(segments[-2:])
        try:
            site.move()
        except Killed:
            site.history.trim(0, 0)
    assert site.history.is_empty()
    assert site.column("segments", "key") == [key_of(each) for each in segments]
    assert len(site.sketches()) > 1
    assert sum(site.sketches()) == len(site.column("copies", "place")) == PIECES * len(segments) / 2
    for number in range(0, len(segments), 2):
        assert site.showings(number) == [place_of("one", 30 * n) for n in (number, number + 1)]


def test_daemons_that_share_a_redis_archive_each_segment_once(site):
    def daemon(feed):
        with open_store(site.settings) as store:  # with a view of the archive of its own
            for number in range(3):
                Site(store, site.settings).add([segment(feed, number, number)])
                archive_oldest(store, site.settings, HistoryLimits(0))

    with ThreadPoolExecutor() as threads:
        list(threads.map(daemon, "ab"))
    assert (site.move().lost_bytes, site.history.is_empty()) == (0, True)
    keys = [key_of(segment(feed, number, number)) for feed in "ab" for number in range(3)]
    assert sorted(site.column("segments", "key")) == keys
    assert site.sketches() == [len(keys) * PIECES]


def test_footage_that_repeats_is_indexed_once_and_found_wherever_it_aired(site):
    site.add([segment("one", 0, 1), segment("two", 0, 1, SEARCHABLE | REPEATED)])
    site.move()
    site.add(segment("two", n, seed, SEARCHABLE | REPEATED) for n, seed in enumerate((1, 2, 2), 1))
    site.move()
    assert site.sketches() == [2 * PIECES]
    assert site.showings(1) == sorted([place_of("one", 0), place_of("two", 0), place_of("two", 30)])
    assert site.showings(2) == [place_of("two", 60), place_of("two", 90)]


@pytest.mark.parametrize("budget", [None, 10**6, 0], ids=["before", "copied", "gone"])
def test_corrected_dates_hold(site, budget):
    site.add([segment("one", 0, 1)])
    if budget is not None:
        archive_oldest(site.store, site.settings, HistoryLimits(0))
        site.history.trim(budget, 1e9)
    moved = segment("one", 0, 1, zero_s=ZERO_S + 3600)
    site.history.redate({key_of(moved): moved.outline()})
    site.move()
    assert site.archive.spans(feed="one") == {"one": [(ZERO_S + 3600, ZERO_S + 3630)]}
    [reel] = load_around(site.history, [Showing("one", ZERO_S + 3600, ZERO_S + 3610)])
    assert reel.clock(0) == ZERO_S + 3600


@pytest.mark.parametrize("budget", [10**6, 0], ids=["copied", "gone"])
def test_a_rerun_whose_date_is_corrected_is_listed_once(site, budget):
    def listed():
        return [(each.id, each.start_s) for _, each in site.history.newest_reruns(None, None)]

    rerun(site.store, 1000, 0, 30, b"picture", id="moved")
    archive_oldest(site.store, site.settings, HistoryLimits(0))
    site.history.trim(budget, 1e9)
    rerun(site.store, 1017, 0, 30, id="moved")
    rerun(site.store, 1010, 0, 5, id="other")
    assert listed() == [("moved", 1017), ("other", 1010)]
    site.move()
    assert site.history.is_empty()
    assert listed() == [("moved", 1017), ("other", 1010)]
    assert site.column("reruns", "webp")[0] == b"picture"


def test_old_time_expires_a_block_at_a_time(site, monkeypatch):
    monkeypatch.setattr(writing, "BLOCK_SKETCHES", 1)
    site.add([segment("one", 0, 1)])
    site.move()
    site.add([segment("one", 1, 2)])
    site.move()
    between_s = np.mean([*map(stored_at, site.column("segments", "number"))])
    writer = writing.ArchiveWriter(site.archive.database, site.store.identity(), 1, lambda: None)
    writer.expire(between_s + 86400)
    assert (site.showings(1), site.showings(2)) == ([], [place_of("one", 30)])
    assert len(list(Path(site.settings.archive).glob("*.lance"))) == len(blocks.SCHEMAS)


def test_history_waits_for_an_archive_that_is_away_while_there_is_room(site, store, monkeypatch):
    (blocked := Path(site.settings.archive)).write_text("a file in the folder's place")
    site.history.trim(0, 0)
    site.add(segment("one", n, n) for n in range(10))
    with pytest.raises(ArchiveError, match="cannot use the archive at"):
        site.move()
    size = site.history.trim(0, 0).bytes
    assert HistoryStore(store).trim(0, 0).bytes == size  # a daemon without the setting
    assert list(site.history.newest_reruns(None, None)) == []
    monkeypatch.setattr(stored, "_SPARE_BYTES", size * 0.85)
    assert site.history.trim(0, 0).lost_bytes == pytest.approx(size * 0.2, rel=0.01)
    blocked.unlink()
    site.move()
    assert (len(site.column("segments", "key")), site.history.is_empty()) == (8, True)


def test_only_one_thread_waits_for_an_archive_that_has_failed(site):
    site.archive.database.problem = "it hung"
    with site.archive.database.blocks(), ThreadPoolExecutor() as threads:
        assert str(threads.submit(site.archive.has_radio).exception()) == "it hung"
    assert not site.archive.has_radio()


@pytest.mark.parametrize("is_new", [True, False], ids=["with a new archive", "later"])
def test_a_lower_limit_loses_nothing_before_the_archive_has_caught_up(site, monkeypatch, is_new):
    monkeypatch.setattr(stored, "_SPARE_BYTES", 0)
    site.add(segment("one", n, n) for n in range(20))
    if not is_new:
        site.history.trim(10**9, 1e9)
    budget = 30_000
    assert site.history.trim(budget, 1e9).lost_bytes == 0
    site.add([segment("one", 20, 20)])
    assert site.history.trim(budget, 1e9).lost_bytes == 0
    assert site.move(budget).bytes <= budget
    assert site.history.room(budget) == 2 * budget
    [reel] = load_around(site.history, [Showing("one", ZERO_S, ZERO_S + 630)])
    assert len(reel.segments) == 21


def test_a_spot_that_airs_without_a_pause_is_fetched_a_little_at_a_time():
    found = [Lead(50, [1.0], [int(place_of("loop", 40 * n))]) for n in range(2000)]
    groups = list(excerpts._groups(found, 30))
    assert max(len(slots) for slots, _ in groups) < 1.1 * excerpts._SLOTS
    assert [place for _, own in groups for place in own] == [lead.places[0] for lead in found]
    for slots, own in groups:
        assert all(slots_of_airing(Lead(50, [1.0], [place]), 30) <= slots for place in own)


def test_an_airing_that_is_found_in_redis_and_in_the_archive_is_kept_once_and_whole():
    def found(timeline, start_s, end_s):
        return SimpleNamespace(timeline=timeline, start_s=start_s, end_s=end_s)

    whole = [found("a", 10.04, 40), found("a", 40, 70), found("b", 10, 40)]
    parts = [found("a", 10, 25), found("a", 25, 40.2), found("a", 60, 70), found("b", 12, 40)]
    assert looking_back._longest(parts + whole) == looking_back._longest(whole + parts) == whole


def test_radio_that_only_the_archive_has_is_searched_with_every_reference(site, prepared_spots):
    async def library_for_cola():
        matching, writer = await daemon_parts(site, prepared_spots)
        catalogue = await searching._HistoryLibrary(matching, writer).around(["cola"])
        return {each.name for each in catalogue.library}

    site.add([segment("one", 0, 1)])
    site.move()
    assert asyncio.run(library_for_cola()) == {"cola"}
    sound, pieces = Sound(0, np.full((750, BANDS), 100, np.uint8)), np.zeros(0, PIECE)
    head = "radio", "radio", Epochs(ZERO_S), (0, 30)
    site.add([Segment.build(*head, Samples.join([]), pieces, None, sound)])
    site.move()
    assert asyncio.run(library_for_cola()) == {"cola", "bank", "sale"}


def test_looking_back_is_finished_however_many_references_came_while_the_archive_was_away(
    site, prepared_spots, monkeypatch
):
    async def run():
        matching, writer = await daemon_parts(site, prepared_spots)
        recorder = SimpleNamespace(up=True, write=lambda: asyncio.sleep(0))
        writer.loaded.set()
        await writer.archive.ask()
        looking = searching.keep_looking_back(site.store, recorder, matching, writer, Metrics())
        task = asyncio.create_task(looking)
        for id in ("cola", "bank", "sale"):
            matching.arrived[id] = 1
            await asyncio.to_thread(wait_for, lambda: not matching.arrived)
        await asyncio.to_thread(blocked.unlink)
        await writer.archive.ask()
        await asyncio.to_thread(wait_for, lambda: not References(site.store).unsearched())
        task.cancel()

    monkeypatch.setattr(searching, "_TRIES", 2)
    monkeypatch.setattr(searching, "_AGAIN_S", 0)
    (blocked := Path(site.settings.archive)).write_text("a file in the folder's place")
    asyncio.run(run())


def test_a_later_format_and_a_missing_extra_are_named(site, monkeypatch):
    Path(site.settings.archive, "format3-blocks.lance").mkdir(parents=True)
    with pytest.raises(ArchiveError, match=r"has format 3, .* upgrade rerunwatch"):
        site.move()
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"archive needs .*rerunwatch\[archive\]"):
        open_store(site.settings).__enter__()


def test_reruns_repeats_names_and_new_references_reach_the_archive(
    commands, store, spots, tmp_path, monkeypatch
):
    def scan(feed, day, *schedule):
        (path := tmp_path / f"{feed}.ts").write_bytes(channel(*schedule, size=SMALL))
        commands.run("scan", path, "--store", "--feed", feed, "--start", f"2020-01-0{day}T18:00Z")
        assert HistoryStore(store).is_empty()

    monkeypatch.setenv("RERUNWATCH_ARCHIVE", str(tmp_path / "archive"))
    monkeypatch.setenv("RERUNWATCH_HISTORY_MB", str(TINY_MB))
    monkeypatch.setenv("RERUNWATCH_PROOF_DIR", str(tmp_path / "proof"))
    commands.run("add", spots / "sale.mp4")
    scan("a", 2, (1, 3), "cola", (2, 4), "bank", (3, 2))
    scan("b", 3, (4, 5), "cola", (5, 4))
    [rerun] = commands.json("reruns")
    assert (rerun["feed"], rerun["source_feed"]) == ("b", "a")
    assert (rerun["duration_s"], rerun["delay_s"]) == pytest.approx((8, 86402), abs=0.3)
    assert "leaves out the archive" in commands.run("export", tmp_path / "backup").stderr
    [item] = commands.json("repeats", "--thumbnails", tmp_path / "pictures")
    assert (tmp_path / f"pictures/{item['id']}.webp").read_bytes()[8:12] == b"WEBP"
    commands.run("name", item["id"], "fizz")
    commands.run("add", spots / "bank.mp4")
    found = commands.json("airings")
    assert [(a["feed"], a["reference"], a["complete"], a["found_later"]) for a in found] == [
        ("a", "fizz", True, True),
        ("a", "bank", True, True),
        ("b", "fizz", True, True),
    ]
    kept = KeptProof(load_settings())
    kept.snapshots.trim(*kept.limits[kept.snapshots])
    start_s = timestamp(found[1]["start"])
    assert kept.snapshots.between("a", start_s, start_s + 8)  # for evidence
    assert timestamp(found[1]["start"]) == pytest.approx(timestamp("2020-01-02T18:00:15Z"), abs=0.3)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_two_daemons_share_a_bucket_find_each_others_reruns_and_outlast_its_server(
    s3_server, redis_server, broker, subscriber, spots, tmp_path
):
    """Each has a Redis of its own, so only the archive can tell it of the other's feed."""

    def show(number, *schedule):
        senders[number].play(channel(*schedule, size=SMALL))

    def all_archived():
        return all(not s.client().xlen(stored.LOG) for s in (redis_server, other))

    common = {"archive": f"{s3_server.url}/history", "history_mb": TINY_MB, "timeout_s": 5}
    common |= s3_server.settings | {"mqtt_url": broker.url}
    for name in "ab":
        (tmp_path / name).mkdir()
    with (
        Redis(tmp_path / "other") as other,
        Product(tmp_path / "a", name="a", redis_url=redis_server.url, **common) as a,
        Product(tmp_path / "b", name="b", redis_url=other.url, **common) as b,
        UdpBroadcast() as one,
        UdpBroadcast() as two,
    ):
        senders, daemons = (one, two), [a.watch(f"one={one.url}", started="Alerts: ")]
        daemons.append(b.watch(f"two={two.url}", started="Alerts: "))
        a.run("add", spots / "sale.mp4")
        wait_for(lambda: one.has_listener() and two.has_listener())
        show(0, (1, 8), "cola", (2, 4))
        show(1, (3, 8), "bank", (4, 4))
        wait_for(
            lambda: (
                [s.client().hget(stored.ARCHIVED, "bytes") for s in (redis_server, other)]
                == [b"0"] * 2
            ),
            120,
        )
        time.sleep(database._FRESH_S)
        show(0, (5, 8), "bank", (6, 12))
        show(1, (7, 8), "cola", (8, 12))
        for feed, source in (("one", "two"), ("two", "one")):
            [rerun] = wait_for(lambda feed=feed: subscriber.on(f"{feed}/rerun", type="end"))
            assert rerun["source_feed"] == source
            assert rerun["duration_s"] == pytest.approx(8, abs=0.3), rerun
        one.join(), two.join()

        s3_server.kill()
        show(0, (9, 8), "sale", "cola", (10, 4))
        wait_for(lambda: subscriber.on("one/airing", type="end", complete=True))
        wait_for(lambda: daemons[0].metric("archive_failing") and not all_archived())
        one.join()
        s3_server.start()
        wait_for(lambda: all_archived() and not daemons[0].metric("archive_failing"), 180)
        a.run("add", spots / "cola.mp4")
        wait_for(lambda: len(a.json("airings", "--reference", "cola", "--feed", "one")) == 2)
        assert not any(daemon.metric("archive_lost_bytes_total") for daemon in daemons)

        b.settings["s3_access_key"], b.settings["s3_secret_key"] = "wrong-id", "wrong-secret"
        said = b.run("reruns").stderr + "".join(daemon.log for daemon in daemons)
        assert "older reruns are left out" in said
        assert not any(key in said for key in ("made-up", "wrong-id", "wrong-secret"))
