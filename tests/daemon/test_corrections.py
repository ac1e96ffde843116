"""A person's decisions, and all that must not undo them."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.journal.recorder import Recorder
from rerunwatch.daemon.journal.transactions import COMMANDS, Journal
from rerunwatch.daemon.monitoring.metrics import Metrics
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.references import References
from tests.daemon.logs import at, stock, watch
from tests.daemon.test_airings import live, looked_back, report, scanned
from tests.daemon.test_differences import PRICE, checked
from tests.daemon.test_subscribers import check

NOON = at("02 12:00")
ADD = "review", "--add", "--feed", "one", "--reference", "spot", "--start", "2024-03-02 12:00"


@pytest.fixture(autouse=True)
def library(store):
    stock(store, "spot")
    stock(store, "sibling")
    watch(store, "one", "02 00:00", "03 00:00")


def entries(commands):
    rows = commands.json("airings", "--rejected") + commands.json("airings")
    return [(a["reference"], a["complete"], a["review"] and a["review"]["decision"]) for a in rows]


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        (["--confirm"], ("spot", False, "confirmed")),
        (["--reject"], ("spot", False, "rejected")),
        (["--reference", "sibling"], ("sibling", True, "reassigned")),
        (["--reference", "spot"], ("spot", True, "reassigned")),
        ([], ("spot", False, "noted")),
    ],
)
def test_a_decision_survives_every_route_and_a_backup(commands, store, tmp_path, words, wanted):
    def export(name):
        References(store).remove(["spot", "sibling"])  # which have no signatures to back up
        commands.run("export", tmp_path / name)
        stock(store, "spot")
        stock(store, "sibling")

    found = checked(PRICE, start=NOON, id="a")
    live(store, found)
    export("before")
    commands.run("review", "a", *words, "--note", "seen\nit", "--by", "Desk 2")
    live(store, found)  # as after a repair
    scanned(store, checked(PRICE, start=NOON + 0.2))
    looked_back(
        store, report(NOON + 0.1), report(NOON + 0.1, spot="sibling", alternatives=("spot",))
    )
    commands.run("import", tmp_path / "before")
    assert entries(commands) == [wanted]
    [entry] = Airings(store).get(["a"])
    assert (entry.review.by, entry.review.note) == ("Desk 2", "seen it")
    assert (entry.review.found.reference, entry.review.found.differences) == ("spot", (PRICE,))
    export("after")
    store.redis.flushdb()
    for backup in "before", "after", "before":
        commands.run("import", tmp_path / backup)
    assert Airings(store).get(["a"]) == [entry]


def test_a_decision_follows_entries_that_are_merged(commands, store):
    live(store, report(NOON, (0, 3), id="head"))
    live(store, report(NOON + 7, (6, 10), id="tail"))  # by a clock that was 7 s out
    commands.run("review", "tail", "--confirm")
    assert len(entries(commands)) == 2
    live(store, report(NOON + 3.5, (0, 10), id="tail"))
    scanned(store, report(NOON + 1))
    commands.run("review", "head", "--note", "whole")
    assert entries(commands) == [("spot", True, "confirmed")]


def test_reports_leave_a_rejected_airing_out_until_it_is_confirmed(commands, store, tmp_path):
    live(store, report(NOON, id="a", alternatives=("sibling",)))
    (schedule := tmp_path / "s.csv").write_text("feed,spot,start\none,spot,2024-03-02 12:00\n")
    commands.run("review", "A ", "--reject")
    assert commands.json("airings") == []
    assert [row["airings"] for row in commands.json("airings", "--by", "feed")] == [0]
    assert [each["verdict"] for each in commands.json("reconcile", schedule)] == ["missed"]
    commands.run("review", "a", "--confirm")
    assert [each["verdict"] for each in commands.json("reconcile", schedule)] == ["aired"]
    assert commands.json("reconcile", schedule, "--problems") == []


def test_a_rejected_airing_hides_no_other_spot(commands, store):
    live(store, report(NOON, id="a"))
    commands.run("review", "a", "--reject")
    looked_back(store, report(NOON, spot="sibling"))
    assert entries(commands) == [("spot", True, "rejected"), ("sibling", True, None)]


def test_an_airing_added_by_hand_is_logged_once(commands, store):
    [added] = commands.json(*ADD)
    with pytest.raises(UserError, match=f"already, with the id {added['id']}"):
        commands.run(*ADD)
    scanned(store, report(NOON + 2, (0, 6)), report(NOON - 4, spot="sibling"))
    assert entries(commands) == [("sibling", True, None), ("spot", True, "added")]
    assert Airings(store).get([added["id"]])[0].review.found.coverage == 0.6


def test_a_cut_down_is_complete_as_what_it_is(commands, store):
    live(store, replace(report(NOON, (20, 30), "long", 30, blind=False), id="a"))
    [a] = commands.json("review", "a", "--reference", "spot")
    assert (a["complete"], a["coverage"], a["reference_end_s"]) == (True, 1, 10)
    assert [a["id"] for a in commands.json("airings", "--reference", "spot")] == ["a"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["review", "b", "--confirm"], "no airing has the id"),
        (["review", "a"], "say what to do"),
        (["review", "a", "--reference", "spt"], "no reference is called"),
        (["review", "a", "--reject", "--reference", "spot"], "either rejected or"),
        (["review", "a", "--note", "x" * 2001], "at most 2000"),
        ([*ADD, "--feed", "uno"], "no feed is called"),
        ([*ADD, "--end", "2024-03-02 13:00"], "lasts 10 s"),
        ([*ADD, "--start", "2190-01-01"], "in the future"),
    ],
)
def test_a_mistake_changes_nothing(commands, store, words, cause):
    live(store, report(NOON + 600, id="a"))
    with pytest.raises(UserError, match=cause):
        commands.run(*words)
    assert entries(commands) == [("spot", True, None)]


def test_a_daemon_publishes_each_decision_once(commands, store):
    live(store, checked(PRICE, start=NOON + 600, id="a"))
    commands.run("review", "a", "--reject")
    commands.run(*ADD)

    async def published():
        recorder = Recorder(store, Journal(store, "d"), Metrics(), None)
        for _ in range(2):
            await recorder.adopt(COMMANDS)
        return [(m.topic, json.loads(bytes(m.payload))) for m in recorder.outbox.window]

    messages = asyncio.run(published())
    assert [(topic, m["type"], m["review"]["decision"]) for topic, m in messages] == [
        ("rerunwatch/one/airing", "withdrawn", "rejected"),
        ("rerunwatch/one/airing", "end", "added"),
    ]
    for _, message in messages:
        check("airing", message)
