from datetime import datetime
from itertools import permutations
from zipfile import ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from python_calamine import load_workbook

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.reports.pairing import pair
from rerunwatch.daemon.store.coverage import write_scan
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import utc
from tests.daemon.logs import air, at, stock, watch
from tests.daemon.senders import pictures
from tests.daemon.test_evidence import read
from tests.daemon.test_store import reference


@pytest.fixture
def reconcile(commands, store, tmp_path):
    stock(store, "cola", tags=("code=00123", "advertiser=Fizz", "advert"))
    stock(store, "lemon", tags=("advertiser=Fizz",))
    stock(store, "bank", tags=("advert",), title="=Northern")
    watch(store, "one", "01 00:00", "09 00:00", blind=[("05 11:00", "05 13:00")])

    def reconcile(*bookings, feed="one"):
        rows = [f"{feed},{spot},2024-03-{when}" for spot, when in bookings]
        (tmp_path / "schedule.csv").write_text("\n".join(["feed,spot,time", *rows]))
        findings = commands.json("reconcile", tmp_path / "schedule.csv")
        return [(f["verdict"], f["airing"] and f["airing"]["id"][4:]) for f in findings]

    return reconcile


def test_each_verdict(reconcile, store, commands, tmp_path):
    air(store, "01 12:01")
    air(store, "02 12:00", part=(0, 6))
    air(store, "03 12:00", "lemon")
    air(store, "04 13:00")
    air(store, "05 14:00")
    air(store, "06 12:00", "bank", title="=Northern")
    air(store, "07 12:00", part=(0, 6), interrupted=True)
    air(store, "08 12:00")
    assert reconcile(*(("123", f"0{day} 12:00") for day in range(1, 8)), feed="ONE") == [
        ("aired", "01 12:01"),
        ("partial", "02 12:00"),
        ("wrong version", "03 12:00"),
        ("wrong time", "04 13:00"),
        ("not watched", None),
        ("missed", None),
        ("not watched", "07 12:00"),
        ("not booked", "05 14:00"),
        ("not booked", "06 12:00"),
    ]
    schedule = tmp_path / "schedule.csv"
    assert commands.csv("reconcile", schedule)[-1]["title"] == "'=Northern"
    table = commands.run("reconcile", schedule, "--problems", "--tolerance", "1h").stdout
    assert "7 booked: 2 aired, 1 partial, 1 wrong version, 0 wrong time, 1 missed," in table
    assert "Watched: 98.8% of 2024-03-01" in table


@pytest.mark.parametrize(
    ("cause", "start", "clock", "in_doubt"),
    [
        ("clock_stepped", "12:00:02", "arrival", True),
        ("clock_stepped", "12:00:02", "programme", False),
        ("source_down", "12:00:30", "arrival", True),
        ("source_down", "12:00:00", "arrival", False),
        ("source_down", "12:00:59.8", "arrival", False),
        ("daemon_killed", "12:00:02", "arrival", False),
        ("daemon_killed", "12:00:30", "arrival", True),
        ("store_lost", "12:00:30", "arrival", False),
    ],
)
def test_an_airing_in_a_spell_of_unsure_dates_is_said_to_be_in_doubt(
    commands, store, tmp_path, cause, start, clock, in_doubt
):
    stock(store, "cola")
    watch(store, "one", "01 00:00", "09 00:00", blind=[("02 12:00", "02 12:01")], cause=cause)
    air(store, f"02 {start}", clock=clock)
    (schedule := tmp_path / "schedule.csv").write_text("feed,spot,time\none,cola,2024-03-02 12:00")
    [finding] = commands.json("reconcile", schedule)
    assert (finding["verdict"], "time is in doubt" in finding["note"]) == ("aired", in_doubt)
    assert len(commands.json("reconcile", schedule, "--problems")) == in_doubt
    assert ("time in doubt" in commands.run("airings").stdout) == in_doubt
    assert commands.csv("airings")[0]["time_in_doubt"] == "yes" * in_doubt
    commands.run("evidence", finding["airing"]["id"], "--out", tmp_path / "out")
    assert ("cannot vouch" in read(*(tmp_path / "out").iterdir())[0]) == in_doubt


def test_one_airing_settles_one_booking_and_the_likeliest(reconcile, store):
    air(store, "01 18:03")
    assert reconcile(("cola", "01 18:00"), ("cola", "01 17:00-19:00"), ("cola", "01 18:03")) == [
        ("missed", None),
        ("missed", None),
        ("aired", "01 18:03"),
    ]
    air(store, "01 18:07")
    assert reconcile(("cola", "01 18:00"), ("cola", "01 18:03")) == [
        ("aired", "01 18:03"),
        ("aired", "01 18:07"),
    ]


def test_only_what_could_have_been_seen_is_missed(reconcile, store):
    stock(store, "late", added="03 00:00")
    unseen = [("late", "02 12:00"), ("unknown", "02 12:00"), ("cola", "09 00:00")]
    assert reconcile(*unseen) == [("not watched", None)] * 3
    assert reconcile(("cola", "02 12:00"), feed="other") == [("not watched", None)]
    write_scan(store.redis, "one", [(utc(at("02 11:00")), utc(at("02 13:00")))], ["late"])
    assert reconcile(("late", "02 12:00")) == [("missed", None)]


def test_a_cut_down_is_a_wrong_version_without_any_tag(commands, store, prepared_spots, tmp_path):
    encode(pictures(("cola", 4)), tmp_path / "short.mp4", "h264")
    short = indexing.prepare(
        indexing.Request(tmp_path / "short.mp4", "short"), None, lambda *_: None
    )
    for prepared in (*prepared_spots, short):
        References(store).put(replace(prepared.reference, added=utc(0)), prepared.parts)
    watch(store, "one", "01 00:00", "09 00:00")
    air(store, "02 12:00", "short")
    air(store, "03 12:00", "bank")
    schedule = tmp_path / "schedule.csv"
    schedule.write_text("feed,spot,time\none,cola,2024-03-02 12:00\none,cola,2024-03-03 12:00")
    verdicts = [finding["verdict"] for finding in commands.json("reconcile", schedule)]
    assert verdicts == ["wrong version", "missed", "not booked"]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from("abcde"), unique=True), min_size=4, max_size=4),
    st.lists(st.integers(0, 3), max_size=5),
)
def test_as_many_bookings_are_settled_as_can_be(choices, wanted):
    holders = pair(wanted, dict(enumerate(choices)))
    assert all(airing in choices[slot] for airing, slot in holders.items())
    assert all(list(holders.values()).count(slot) <= wanted.count(slot) for slot in range(4))
    assert len(holders) == max(
        sum(airing in choices[slot] for slot, airing in zip(wanted, order, strict=False))
        for order in permutations("abcde")
    )


ORDER = """Call Letters,Dates,Time,Len,Copy ID,Spots,Rate,=Note,verdict
KFIZ,3/1/24 - 3/4/24,6-9a,:10,cola,3,$250.00,=1+1,<r>&</r>
KFIZ,3/6/24,6p,:30,cola,1,"$1,000",,
KFIZ,3/7/24,6p,:10,Fizz,1,TBD,,
KFIZ,3/7/24,teatime,:10,cola,1,$5,,
KFIZ,3/4/24 - 3/5/24,11a-1p,:10,bank,1,$70,,
"""


def test_an_order_is_checked_for_hours_length_and_value(
    reconcile, store, fresh, redis_server, tmp_path
):
    fresh.settings["redis_url"] = redis_server.url
    References(store).put(replace(reference("long"), duration_s=30, tags=("brand=Fizz",)), {})
    for when in ("01 06:30", "02 15:00", "03 08:00", "06 18:00"):
        air(store, when)
    air(store, "07 18:00", "long")
    (order := tmp_path / "order.csv").write_text(ORDER)
    arguments = ["reconcile", order, "--alias", "kfiz=one", "--dates", "mdy", "--timezone", "UTC"]
    result = fresh.run(*arguments, "--xlsx", tmp_path / "out.xlsx", status=1)
    assert "$250.00 did not run, $1,000.00 ran with a fault, $70.00 not watched," in result.stdout
    assert "with no rate, which these leave out: 1." in result.stdout
    assert "order.csv, line 5: cannot read the time 'teatime'" in result.stderr
    book = load_workbook(tmp_path / "out.xlsx")
    headings, *rows = book.get_sheet_by_name("Report", load_merged_cells=False).to_python()
    found = [dict(zip(headings, row, strict=True)) for row in rows]
    assert [(row["verdict"], row["value"]) for row in found] == [
        *(("aired", 250), ("aired", 250), ("missed", 250), ("wrong length", 1000)),
        *(("wrong version", ""), ("not watched", 70), ("unreadable", ""), ("not booked", "")),
    ]
    assert found[3]["note"] == "30 s were booked, but cola lasts 10 s"
    assert found[0]["aired"] == datetime(2024, 3, 1, 6, 30)
    assert (found[0]["=Note"], found[0]["schedule:verdict"]) == ("=1+1", "<r>&</r>")
    assert b"<f>" not in ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    csv = fresh.run(*arguments, "--csv", status=1).stdout
    assert '"\'=Note",' in csv
    assert '"\'=1+1",' in csv
