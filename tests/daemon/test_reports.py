from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.records import Checkpoint
from rerunwatch.daemon.reports.watched import Spans
from rerunwatch.daemon.store.connection import LEASE
from rerunwatch.daemon.store.coverage import write_checkpoint, write_scan
from rerunwatch.daemon.times.moments import Days, now, parse_period, parse_time, use_zone, utc
from tests.daemon.logs import air, at, contents, stock, watch


@pytest.fixture
def log(store):
    stock(store, "cola", tags=("advertiser=Fizz",))
    stock(store, "bank")
    watch(store, "one", "01 00:00", "04 00:00", blind=[("02 06:00", "02 12:00")])
    watch(store, "two", "02 00:00", "04 00:00")
    air(store, "01 23:30", tags=("advertiser=Fizz",))
    air(store, "02 03:00", "bank")
    air(store, "02 18:00", feed="two", part=(0, 4), tags=("advertiser=Fizz", "summer"))


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--feed ONE", ["01 23:30", "02 03:00"]),
        ("--feed two --feed one --reference cola", ["01 23:30", "02 18:00"]),
        ("--reference bank --reference cola --last 2", ["02 03:00", "02 18:00"]),
        ("--tag fizz", ["01 23:30", "02 18:00"]),
        ("--tag Advertiser:fizz --tag summer", ["02 18:00"]),
        ("--day 2024-03-02", ["02 03:00", "02 18:00"]),
        ("--day 2024-03-01 --day-start 06:00", ["01 23:30", "02 03:00"]),
        ("--day 2-Mar-24 --timezone europe/paris", ["01 23:30", "02 03:00", "02 18:00"]),
        ("--since 2024-03-02 --until 2024-03-02T18:00", ["02 03:00"]),
    ],
)
def test_filters(commands, log, filters, expected):
    assert [a["id"][4:] for a in commands.json("airings", *filters.split())] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--feed onee", "is it 'one'"),
        ("--reference kola", "is it 'cola'"),
        ("--tag fizzz", "nothing has the tag .fizzz.; is it .fizz."),
        ("--tag fizz --tag sumer", "is it .summer."),
        ("--timezone Paris", "time zone"),
        ("--day 02/03/2024", "2024-02-03 or 2024-03-02"),
        ("--day-start 25:00", "day's start"),
        ("--by colour", "--by"),
    ],
)
def test_a_mistake_is_never_an_empty_report(commands, log, arguments, cause):
    with pytest.raises(UserError, match=cause):
        commands.run("airings", *arguments.split())


@pytest.mark.parametrize("command", ["blind-spells", "breaks", "reruns", "repeats"])
def test_a_mistyped_feed_is_never_an_empty_list(commands, log, command):
    with pytest.raises(UserError, match="is it 'one'"):
        commands.run(command, "--feed", "onee")


def test_blind_spells_are_found_in_any_letter_case(commands, log):
    [spell] = commands.json("blind-spells", "--feed", " ONE", "--until", "2024-03-03")
    assert (spell["feed"], spell["start"]) == ("one", "2024-03-02T06:00:00Z")


def test_totals_say_what_was_watched_even_where_nothing_aired(commands, log):
    rows = commands.json("airings", "--by", "feed,day", "--until", "2024-03-03")
    assert [tuple(row.values())[:7] for row in rows] == [
        ("one", "2024-03-01", 1, 1, 0, 10, 1),
        ("one", "2024-03-02", 1, 1, 0, 10, 0.75),
        ("two", "2024-03-01", 0, 0, 0, 0, 0),
        ("two", "2024-03-02", 1, 0, 1, 4, 1),
    ]
    by_reference = commands.csv("airings", "--by", "reference")
    assert [(r["reference"], r["seconds"]) for r in by_reference] == [
        ("bank", "10.0"),
        ("cola", "14.0"),
    ]


@pytest.mark.parametrize("form", ["", "--json", "--csv", "--by tag", "--by day --csv"])
def test_every_report_states_what_was_watched(commands, log, store, form):
    report = ("airings", "--day", "2024-03-02", *form.split())
    assert (
        "87.5% of 2024-03-02 00:00:00 to 2024-03-03 00:00:00 UTC (least: one 75%)"
        in commands.run(*report).output
    )
    write_scan(store.redis, "one", [(utc(at("02 05:00")), utc(at("02 13:00")))], ["cola", "bank"])
    assert "Watched: 100% " in commands.run(*report).output


@pytest.mark.parametrize("title", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_a_title_stays_text_in_a_spreadsheet(commands, log, title):
    commands.run("edit", "bank", "--title", title)
    assert commands.csv("airings", "--reference", "bank")[0]["title"] == "'" + title.strip()
    assert commands.csv("airings", "--by", "reference")[0]["title"] == "'" + title.strip()


def test_a_feed_that_is_still_being_watched_has_no_gap_at_the_end(commands, store):
    times = {"first_watched": utc(0), "watched_until": now() - timedelta(seconds=5)}
    write_checkpoint(store.redis, Checkpoint(feed="one", daemon="running", **times))
    store.redis.set(LEASE + "running", "yes")
    assert "Watched: 100% " in commands.run("airings", "--since", "10s").stdout


def test_a_title_stays_text_in_a_terminal(commands, log):
    commands.run("edit", "bank", "--title", "<script>[red]\x1b[2J\n=1+1")
    for report in (["list"], ["airings"], ["airings", "--by", "reference"]):
        assert "<script>[red]\\x1b[2J =1+1" in commands.run(*report).stdout


def test_csv_for_a_spreadsheet_with_decimal_commas(commands, log):
    commands.run("edit", "bank", "--title", 'Crédit "Nord",=1')
    report = ("airings", "--reference", "bank", "--timezone", "Europe/Paris", "--decimal-comma")
    heading, row, end = commands.run(*report).stdout_bytes.decode().split("\r\n")
    assert (heading[:11], end) == ("\ufeffday;start;", "")
    assert row.startswith(
        "2024-03-02;2024-03-02 04:00:00;2024-03-02 04:00:10;10,0;"
        '"one";"bank";1;"Crédit ""Nord"",\'=1";'
    )


def test_new_tags_reach_past_airings_of_every_version(commands, log, store):
    air(store, "03 10:00", version=0, tags=("old",))
    with pytest.raises(UserError, match="'other'"):
        commands.run("edit", "cola", "other", "--tag", "never")
    commands.run("edit", "cola", "--tag", "code=X1", "--untag", "ADVERTISER=fizz")
    commands.run("remove", "cola")
    tags = [a["tags"] for a in commands.json("airings", "--reference", "cola")]
    assert tags == [["code=X1"]] * 3


@pytest.mark.parametrize("is_full", [False, True])
def test_pruned_time_no_longer_counts_as_watched(commands, log, store, is_full):
    write_scan(store.redis, "one", [(utc(at("01 12:00")), utc(at("02 12:00")))], ["cola", "bank"])
    store.redis.config_set("maxmemory", int(is_full))
    before = contents(store)
    assert commands.run("prune", "--before", "2024-03-02", "--dry-run").stdout.endswith(": 1\n")
    assert contents(store) == before
    assert commands.run("prune", "--before", "2024-03-02").stdout.endswith(": 1\n")
    commands.run("prune", "--before", "2020-01-01")
    assert "01 23:30" not in str(contents(store))
    days = commands.json(
        "airings", "--feed", "one", "--by", "day", "--since", "2024-03-01", "--until", "2024-03-03"
    )
    assert [(day["airings"], day["watched"]) for day in days] == [(0, 0), (1, 1)]
    with pytest.raises(UserError, match="future"):
        commands.run("prune", "--before", "2199-01-01")


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-13 6pm",
        "13/03/2024 18:00",
        "3/13/24 6:00:00 PM",
        "Wed, 13 March 2024 at 18h00",
        "March 13th, 2024 18.00",
        "2024-03-13 19:00 +01",
    ],
)
def test_spellings_of_a_time(in_utc, text):
    assert parse_time(text) == utc(at("13 18:00"))


def test_words_follow_the_broadcast_day(in_utc):
    days = Days.starting("6")
    today = parse_time("today", days)
    assert today.hour == 6
    assert timedelta() <= now() - today < timedelta(days=1)
    assert parse_time("yesterday 02:00", days) == today - timedelta(hours=4)
    assert parse_time("18:00", days) == today + timedelta(hours=12)


@pytest.mark.parametrize("start", ["00:00", "02:30", "06:00"])
def test_days_meet_when_the_clocks_change(in_utc, start):
    use_zone("Europe/Paris")
    days = Days.starting(start)
    for first in ("2024-03-30", "2024-10-26"):
        for step in range(200):
            moment = parse_time(first) + timedelta(minutes=15 * step)
            begin, end = parse_period(None, None, str(days.of(moment)), days)
            assert begin <= moment < end


SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@settings(derandomize=True, deadline=None)
@given(SPANS, SPANS, st.integers(0, 15), st.integers(15, 30))
def test_spans_behave_as_sets(ours, theirs, start, end):
    one, other = ({n for span in spans for n in range(*span)} for spans in (ours, theirs))
    period = set(range(start, end))
    assert (Spans(ours) - Spans(theirs)).seconds(start, end) == len((one - other) & period)
    assert (Spans(ours) | Spans(theirs)).seconds(start, end) == len((one | other) & period)
