"""`missed` means that it would have been seen: what was watched, for which references."""

import cProfile
import random

import pytest

from rerunwatch.daemon.records import BlindSpell
from rerunwatch.daemon.reports.watched import watched_feeds
from rerunwatch.daemon.store.coverage import Coverage, LibraryChange, write_coverage, write_scan
from rerunwatch.daemon.store.libraries import Libraries, library_name, version_id
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.store.retention import prune
from rerunwatch.daemon.times.moments import utc
from tests.daemon.logs import air, at, contents, stock, watch


def hold(store, when, *ids, libraries=None):
    (libraries or Libraries(store)).put(name := library_name(ids), frozenset(ids))
    write_coverage(store.redis, LibraryChange("one", utc(at(when)), name))


def scan(store, first, last, *ids, feed="one"):
    write_scan(store.redis, feed, [(utc(at(first)), utc(at(last)))], ids)


@pytest.fixture
def verdicts(commands, store, tmp_path):
    stock(store, "cola")
    stock(store, "bank", tags=("advertiser=Northern",))

    def verdicts(*bookings, feed="one"):
        rows = [f"{feed},{spot},2024-03-{when}" for spot, when in bookings]
        (tmp_path / "schedule.csv").write_text("\n".join(["feed,spot,time", *rows]))
        return [each["verdict"] for each in commands.json("reconcile", tmp_path / "schedule.csv")]

    return verdicts


def test_a_stored_scan_counts_for_the_library_that_it_had(verdicts, store, commands):
    scan(store, "02 00:00", "03 00:00", "cola")
    assert verdicts(("cola", "02 12:00"), ("bank", "02 12:00")) == ["missed", "not watched"]
    for only, share in (("--reference=cola", 100), ("--reference=bank", 0), ("--tag=northern", 0)):
        assert f"Watched: {share}% " in commands.run("airings", "--day=2024-03-02", only).stdout
    scan(store, "02 00:00", "03 00:00", "cola", "bank")
    assert verdicts(("bank", "02 12:00")) == ["missed"]


def test_new_copy_may_have_aired_shortly_before_it_was_added(verdicts, store):
    watch(store, "one", "01 00:00", "20 00:00")
    hold(store, "01 00:00", "cola")
    stock(store, "cola", added="10 00:00", sha256="new")
    hold(store, "10 00:00", "cola", new := version_id("cola", 2))
    Coverage(store).looked_back(["cola", new], {"one": [(at("09 00:00"), at("10 00:00"))]})
    found = verdicts(*(("cola", f"{day:02} 12:00") for day in (2, 8, 9, 11)))
    assert found == ["missed", "not watched", "missed", "missed"]


def test_a_scan_for_other_spots_does_not_fill_a_blind_spell(verdicts, store):
    watch(store, "one", "01 00:00", "09 00:00", blind=[("02 11:00", "02 13:00")])
    hold(store, "01 00:00", "cola", "bank")
    scan(store, "02 10:00", "02 14:00", "cola")
    assert verdicts(("cola", "02 12:00"), ("bank", "02 12:00")) == ["missed", "not watched"]


def test_live_time_counts_for_what_the_daemon_held(verdicts, store, commands):
    watch(store, "one", "01 00:00", "09 00:00")
    hold(store, "01 00:00", "cola", "bank")
    hold(store, "02 06:00")
    hold(store, "02 18:00", "bank")
    days = [("cola", "01 12:00"), ("bank", "02 12:00"), ("cola", "03 12:00"), ("bank", "03 12:00")]
    assert verdicts(*days) == ["missed", "not watched", "not watched", "missed"]
    assert "Watched: 50% " in commands.run("airings", "--day", "2024-03-02").stdout
    air(store, "01 01:00")
    air(store, "01 02:00", "bank")
    rows = commands.json("airings", "--by", "reference", "--until", "2024-03-03")
    assert [(r["reference"], r["watched"]) for r in rows] == [("bank", 0.75), ("cola", 0.625)]
    References(store).remove(["cola"])
    assert verdicts(("cola", "01 12:00"))[0] == "missed"


def test_looking_back_counts_where_there_was_history(verdicts, store):
    watch(store, "one", "01 00:00", "09 00:00", blind=[("03 11:00", "03 13:00")])
    hold(store, "01 00:00", "cola")
    history = [("02 00:00", "03 11:00"), ("03 13:00", "04 00:00"), ("05 00:00", "06 00:00")]
    Coverage(store).looked_back(["bank"], {"one": [(at(a), at(b)) for a, b in history]})
    found = verdicts(*(("bank", f"0{day} 12:00") for day in range(1, 6)))
    assert found == ["not watched", "missed", "not watched", "not watched", "missed"]
    assert len(Coverage(store).searches("one")) == 2
    assert len(Coverage(store).blind_spells("one", until=utc(at("08 00:00")))) == 1


def test_a_part_that_could_not_be_seen_is_not_held_against_the_broadcaster(verdicts, store):
    scan(store, "02 12:00:04", "04 00:00", "cola")
    for day in ("02", "03"):
        air(store, f"{day} 12:00:04", part=(4, 10))
    assert verdicts(("cola", "02 12:00"), ("cola", "03 12:00")) == ["not watched", "partial"]


def test_a_replaced_version_is_the_wrong_one(verdicts, store, commands, tmp_path):
    watch(store, "one", "01 00:00", "09 00:00")
    air(store, "02 12:00", outdated=True)
    air(store, "03 12:00", outdated=True)
    air(store, "03 12:02")
    air(store, "04 13:00", outdated=True)
    found = verdicts(*(("cola", f"0{day} 12:00") for day in (2, 3, 4)))
    assert found == ["wrong version", "aired", "missed", "not booked", "not booked"]
    row = commands.csv("reconcile", tmp_path / "schedule.csv")[0]
    assert (row["outdated"], row["note"]) == ("yes", "version 1 had been replaced")
    assert [row["outdated"] for row in commands.csv("airings")] == ["yes", "yes", "", "yes"]
    assert commands.run("airings").stdout.count("outdated version 1") == 3


def test_pruning_removes_old_spells_and_libraries(verdicts, store):
    watch(
        store, "one", "01 00:00", "09 00:00", [("01 11:00", "01 13:00"), ("04 23:00", "05 13:00")]
    )
    hold(store, "01 00:00", "gone")
    hold(store, "02 00:00", "cola")
    scan(store, "01 00:00", "02 00:00", "also gone")
    prune(store, utc(at("05 00:00")))
    assert "gone" not in str(contents(store))
    assert [spell.id for spell in Coverage(store).closed_spells("one")] == ["04 23:00"]
    found = verdicts(*(("cola", f"0{day} 12:00") for day in (1, 5, 6)), ("bank", "06 12:00"))
    assert found == ["not watched", "not watched", "missed", "not watched"]


def test_a_large_library_that_changes_often_is_stored_about_once(store):
    libraries, ids = Libraries(store), [f"spot-{number}" for number in range(1100)]
    for day in range(100):
        hold(store, f"01 {day // 60:02}:{day % 60:02}", *ids[day : day + 1000], libraries=libraries)
    assert sum(len(each.added + each.removed) for each in libraries.all().values()) < 1300


@pytest.mark.parametrize("seed", range(4))
def test_what_was_watched_is_as_it_happened_and_survives_a_backup(seed, store, commands, tmp_path):
    rng, ids, libraries = random.Random(seed), "abcdefgh", Libraries(store)

    def hour(number):
        return f"{1 + number // 24:02} {number % 24:02}:00"

    def stretch():
        return sorted(rng.sample(range(61), 2))

    blind = {rng.randrange(60) for _ in range(10)}
    watch(store, "one", hour(0), hour(60), [(hour(n), hour(n + 1)) for n in blind])
    held, truth = set(ids[:6]), set()
    for number in range(60):
        held ^= set(rng.sample(ids, rng.randrange(2)))
        hold(store, hour(number), *held, libraries=libraries)
        truth |= {(number, id) for id in held if number not in blind}
    (first, last), sought = stretch(), rng.sample(ids, 2)
    scan(store, hour(first), hour(last), *sought)
    truth |= {(number, id) for number in range(first, last) for id in sought}
    (first, last), id = stretch(), rng.choice(ids)
    Coverage(store).looked_back([id], {"one": [(at(hour(first)), at(hour(last)))]})
    truth |= {(number, id) for number in set(range(first, last)) - blind}

    def answers(store):
        seconds = watched_feeds(store, ["one"], ids)["one"].seconds
        hours = [(n, at(hour(n)), at(hour(n + 1))) for n in range(62)]
        return {(n, id) for n, *period in hours for id in ids if seconds(*period, [id]) > 1}

    assert answers(store) == truth
    commands.run("export", tmp_path / "backup.gz")
    store.redis.flushdb()
    commands.run("import", tmp_path / "backup.gz")
    assert answers(store) == truth
    before = contents(store)
    commands.run("import", tmp_path / "backup.gz")
    assert contents(store) == before


def test_another_installation_s_time_keeps_its_library(store, commands, tmp_path):
    watch(store, "one", "01 00:00", "03 00:00")
    hold(store, "01 00:00", "cola")
    commands.run("export", tmp_path / "backup.gz")
    store.redis.flushdb()
    watch(store, "one", "05 00:00", "09 00:00")
    hold(store, "05 00:00", "bank")
    commands.run("import", tmp_path / "backup.gz")
    watched = watched_feeds(store, ["one"], ["cola", "bank"])["one"]
    days = [watched.seconds(0, at("30 00:00"), [id]) / 86400 for id in ("cola", "bank")]
    assert days == [2, 4]


def test_many_spells_and_scans_cost_in_proportion(store, commands):
    def calls(count):
        store.redis.flushdb()
        watch(store, "one", "01 00:00", "30 00:00")
        moments = [at("01 00:00") + 100 * number for number in range(count)]
        with store.redis.pipeline() as transaction:
            for start in moments:
                ends = {"start": utc(start), "end": utc(start + 2)}
                write_coverage(transaction, BlindSpell(id="", feed="one", cause="overload", **ends))
            write_scan(transaction, "one", [(utc(t + 1), utc(t + 50)) for t in moments], ["cola"])
            transaction.execute()
        with cProfile.Profile() as profile:
            commands.run("airings", "--last", "1")
            assert len(Coverage(store).blind_spells()) == count + 1
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # which imports the commands
    assert calls(1000) < 11 * calls(100)
