from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.library import indexing
from rerunwatch.daemon.reports.pairing import pair
from rerunwatch.daemon.reports.schedule import read_schedule
from rerunwatch.daemon.store.coverage import write_scan
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import Days, utc
from tests.daemon.logs import air, at, stock, watch
from tests.daemon.senders import pictures

CLEAN = (
    "feed,spot,start,end\none,cola,2024-03-13 18:00,\none,bank,2024-03-02 23:00,2024-03-03 01:00\n"
)


@pytest.fixture
def read(tmp_path, in_utc):
    def read(text, day_start="00:00", **options):
        (path := tmp_path / "schedule.csv").write_bytes(text.encode())
        bookings = read_schedule(path, Days.starting(day_start), **options)
        return [(b.feed, b.spot, b.start, b.end) for b in bookings]

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", "\n,,,\n\n"),
        "\ufeffsep=,\r\nMarch, as booked,,\r\n\r\n" + CLEAN.replace("\n", "\r\n") + "Total,2,,",
        "Channel;Spot Code;Date;Time\none;cola;13.03.2024;18h00\none;bank;02.03.2024;23:00-01:00",
        "Date,Station,ISCI,From,To\n3/13/24,one,cola,6:00 PM\n3/2/24,one,bank,11 pm,1 am",
        "feed,spot,date,time\none,cola,13-Mar-24,1800\none,bank,Sat 2 March 2024,23:00 - 25:00",
        'feed,spot,date,start,end\none,cola,"Mar 13, 2024",18:00:00:00\none,bank,20240302,2300,100',
        "feed,spot,time,end\none,cola,45364.75,\none,bank,2024-03-02T18:00-05:00,2024-03-03T01:00Z",
        "feed,spot,date\none,cola,13/03/2024 18:00\none,bank,02/03/2024 23:00 to 01:00",
    ],
)
def test_a_schedule_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == [
        ("one", "cola", utc(at("13 18:00")), None),
        ("one", "bank", utc(at("02 23:00")), utc(at("03 01:00"))),
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("one,cola,02/03/2024 18:00", r"line 2: .*2024-03-02 \(--dates dmy\) or 2024-02-03"),
        ("one,cola,13/03/2024 18:00\none,cola,03/13/2024 18:00", "line 3: .*order"),
        ("one,cola,2024-02-30 18:00", "line 2: .*2024-02-30"),
        ("one,cola,2024-03-02", "has no time"),
        ("one,cola,18:00", "has no date"),
        ("one,,2024-03-02 18:00", "has no spot"),
        ("one,cola,2024-03-02 06:00-09:00", "window or have an offset"),
        ("one,cola,2024-03-02 6:00 - 9:00pm", "am or pm"),
        ("one,cola,2024-03-02 18:00 - 2024-03-01 19:00", "ends before"),
        ("one,cola,Mar 2, 2024 18:00", "more cells"),
        ("", "no bookings"),
    ],
)
def test_what_is_unclear_gets_a_message(read, rows, cause):
    with pytest.raises(UserError, match=cause):
        read("feed,spot,time\n" + rows)


def test_a_range_of_dates_is_never_taken_for_what_it_may_not_be(read):
    row = "feed,spot,start date,start,end date,end\none,cola,2024-03-02,{},2024-03-05,{}"
    assert read(row.format("00:00", "24:00"))[0][3] == utc(at("06 00:00"))
    for end, cause in (("19:00", "on each day"), ("", "no end time")):
        with pytest.raises(UserError, match=cause):
            read(row.format("18:00", end))


def test_what_a_file_leaves_open_can_be_given(read):
    text = "spot,date,time,count\ncola,02/03/2024,01:00,2"
    assert read(text, order="dmy", feed="one") == [("one", "cola", utc(at("02 01:00")), None)] * 2
    with pytest.raises(UserError, match="--feed"):
        read(text)
    with pytest.raises(UserError, match="broadcast date"):
        read(text, "06:00", order="dmy", feed="one")
    for heading, day in (("broadcast date", "03"), ("calendar date", "02")):
        [booking, _] = read(text.replace("date", heading), "06:00", order="dmy", feed="one")
        assert booking[2] == utc(at(f"{day} 01:00"))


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
