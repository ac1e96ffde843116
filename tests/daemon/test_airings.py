"""One airing has one entry, by whatever route it was found."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from msgspec.structs import replace

from rerunwatch.daemon.airings.combining import cut_off
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S
from rerunwatch.daemon.airings.merging import Route
from rerunwatch.daemon.airings.writing import import_airings, store_airings
from rerunwatch.daemon.history.looking_back import store_past
from rerunwatch.daemon.journal.transactions import Journal
from rerunwatch.daemon.records import Checkpoint, DifferenceRecord
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.times.moments import utc
from tests.daemon.test_store import airing, reference


def report(start, part=None, spot="spot", whole=10, timeline=None, blind=True, **fields):
    """Of a spot that began at `start`, on a timeline of its own."""
    first, last = part or (0, whole)
    id = f"{spot} {start} {first} {last} {timeline}"
    record = airing(id, start + first, (first, last), reference=spot, timeline=timeline or id)
    shares = {"coverage": (last - first) / whole, "complete": last - first == whole}
    record = replace(record, reference_duration_s=whole, **shares | fields)
    return cut_off(record, head=blind, inside=blind, tail=blind)


def live(store, *reports):
    Journal(store, "d").write(reports, [], [], 0)


def scanned(store, *reports):
    given = [replace(each, clock="given") for each in reports]
    return store_airings(store, given, Route(slack_s=FOREIGN_SLIP_S))


def looked_back(store, *reports, library=("spot", "sibling", "15", "30")):
    return store_past(store, [replace(each, found_later=True) for each in reports], library)


def imported(store, *reports):
    return import_airings(store, [(each.start.timestamp(), each) for each in reports])


def logged(store, feed=None):
    return [
        (a.reference, round(a.start.timestamp()), round(a.end.timestamp()), a.complete)
        for a in Airings(store).find(feed=feed)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_routes_and_any_cutting_into_parts_gives_the_same_log(store, seed):
    rng = random.Random(seed)
    for feed in map(str, range(15)):
        start, truth, reports = 1000, [], []
        for _ in range(6):
            whole = rng.choice([10, 30])
            spot, aired = f"{whole} s", rng.choice([whole, whole, whole - 3])
            truth.append((spot, start, start + aired, aired == whole))
            own = []
            for _ in range(rng.randint(1, 2)):
                cuts = sorted(rng.sample(range(1, aired - 3), rng.randint(0, 3)))
                own += [(part, spot, whole) for part in pairwise([0, *cuts, aired])]
            if rng.random() < 0.4:  # by someone who had only a sibling, which ends otherwise
                own.append(((0, aired - 2), "sibling", whole))
            for number, (part, name, length) in enumerate(own):
                timeline, blind = f"{feed} {number}", part != (0, aired - 2) or name == spot
                at = start + rng.uniform(-0.2, 0.2)
                reports.append(report(at, part, name, length, timeline, blind, feed=feed))
            start += aired + rng.choice([whole - aired, 40])  # often twice in a row
        reports += rng.choices(reports, k=5)
        rng.shuffle(reports)
        for each in reports:
            rng.choice([live, scanned, looked_back, imported])(store, each)
        assert logged(store, feed) == truth


def test_writers_at_once_make_one_entry(store):
    parts = [report(n * 20, (s, s + 2)) for n in range(1, 16) for s in range(0, 10, 2)]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda n: [live, scanned][n % 2](store, parts[n]), range(len(parts))))
    assert logged(store) == [("spot", n * 20, n * 20 + 10, True) for n in range(1, 16)]


def test_what_neither_part_saw_is_missing_and_is_blamed_on_whoever_hid_it(store):
    live(store, report(100, (0, 4)), report(100.2, (6, 10)))
    frozen = [report(200, part, timeline="run", blind=False) for part in ((0, 3), (7, 10))]
    live(store, *frozen)
    stalled = [(300, (0, 5)), (304, (5, 10))]
    live(store, *(report(*each, timeline="run", blind=False) for each in stalled))
    lifted = cut_off(report(400, (4, 7), blind=False), head=True, inside=False, tail=False)
    scanned(store, report(400, (0, 4)))
    scanned(store, lifted)
    found = [
        (a.coverage, a.interrupted, a.differences, a.blind_ends) for a in Airings(store).find()
    ]
    assert found == [
        (0.8, True, (DifferenceRecord("missing", 4, 6, blind=True),), ()),
        (0.6, False, (DifferenceRecord("missing", 3, 7),), ()),
        (1, False, (DifferenceRecord("missing", 5, 5),), ()),
        (0.7, False, (), ()),
    ]


def test_a_false_start_and_a_burst_of_dates_are_separate_airings(store):
    live(store, report(100, (0, 4), timeline="run", blind=False), report(104, timeline="run"))
    burst = [replace(report(at, timeline="run"), start=utc(300), end=utc(310)) for at in (200, 230)]
    live(store, *burst)
    assert len(logged(store)) == 4


def test_an_id_that_was_published_stays_or_leads_to_its_entry(store):
    head, tail, whole = report(100, (0, 3)), report(100, (8, 10), "sibling"), report(101)
    live(store, head, tail)
    assert scanned(store, whole) == (0, 1)
    [entry] = Airings(store).find()
    assert (entry.id, entry.complete) == (head.id, True)
    live(store, tail)  # as after a Redis that lost its last writes
    assert Airings(store).get([tail.id]) == list(Airings(store).find()) == [entry]

    early, alerted = report(200), report(200.1, (0, 5))
    scanned(store, early)
    live(store, alerted)
    assert [(a.id, a.complete) for a in Airings(store).get([early.id])] == [(alerted.id, True)]
    assert Airings(store).prune(utc(1000)) == 2
    assert not store.redis.exists("rerunwatch:airings:moved")


def test_a_recording_whose_time_is_a_little_out_adds_only_what_the_log_lacks(store):
    live(store, report(110), report(200, (0, 3)), report(300, spot="removed"))
    found = [report(at + 4.5, timeline="file") for at in (100, 110, 200)]
    found.append(report(296.5, spot="new", whole=8, timeline="file"))
    assert scanned(store, *found) == (2, 1)
    assert scanned(store, *found) == (0, 0)
    assert [entry[0] for entry in logged(store)] == ["spot", "spot", "spot", "new", "removed"]


@pytest.mark.parametrize("route", [scanned, looked_back, imported])
def test_a_spot_replaces_its_cutdown_but_a_programme_does_not(store, route):
    live(store, *(report(at, spot="15", whole=15) for at in (115, 200, 1100)))
    live(store, report(300, (15, 30), "30", 30, blind=False))
    route(store, report(100, spot="30", whole=30), report(315, spot="15", whole=15))
    route(store, report(1000, spot="show", whole=600), report(115, spot="15", whole=15))
    assert logged(store) == [
        ("30", 100, 130, True),
        ("15", 200, 215, True),
        ("15", 315, 330, True),
        ("show", 1000, 1600, True),
        ("15", 1100, 1115, True),
    ]


def test_the_rest_of_an_interrupted_spot_is_not_its_cutdown(store):
    scanned(store, report(100, (0, 15), "30", 30))
    scanned(store, report(115, spot="15", whole=15, alternatives=()))
    scanned(store, report(100, (10, 20), "30", 30))  # across the join
    assert logged(store) == [("30", 100, 130, True)]


def test_a_complete_airing_gives_way_only_to_a_sibling_that_was_told_apart_from_it(store):
    live(store, report(100))
    looked_back(store, report(100, spot="sibling", alternatives=("spot",)))
    looked_back(store, report(100, spot="sibling"), library=["sibling"])
    assert logged(store) == [("spot", 100, 110, True)]
    looked_back(store, report(100, spot="sibling"))
    assert logged(store) == [("sibling", 100, 110, True)]
    assert list(Airings(store).find(reference="spot")) == []


def test_looking_back_waits_for_a_live_matcher_and_does_not_overrule_it(store):
    on_air = (report(400, (0, 4)),)
    checkpoint = Checkpoint(feed="one", daemon="d", watched_until=utc(505), on_air=on_air)
    Journal(store, "d").write([report(100, (0, 8), blind=False)], [], [checkpoint], 0)
    store.redis.persist("rerunwatch:lease:d")
    found = [report(at) for at in (100.2, 300, 400, 500)]
    assert looked_back(store, *found) == (2, False)
    assert looked_back(store, *found[:-1]) == (0, True)
    assert [entry[1:] for entry in logged(store)] == [
        (100, 108, False),
        (300, 310, True),
        (400, 410, True),
    ]
    assert Airings(store).get([on_air[0].id])


def test_another_installations_log_adds_each_airing_once_and_a_backup_restores_whole(store):
    ours = [report(n * 10, timeline="ours") for n in range(1, 1500) if n % 7]
    theirs = [report(n * 10 + 2, timeline="theirs") for n in range(1, 1500) if n % 5]
    live(store, *ours)
    assert imported(store, *theirs) == sum(n % 7 == 0 and n % 5 > 0 for n in range(1, 1500))
    assert imported(store, *theirs) == 0
    assert len(logged(store)) == sum(n % 35 > 0 for n in range(1, 1500))

    doubled = [replace(report(n / 100, feed="two"), timeline=None) for n in range(1100)]
    assert imported(store, *doubled) == 1100
    assert list(Airings(store).find(feed="two")) == doubled


def test_an_undated_airing_is_in_no_period_and_is_known_by_its_recording(store):
    def undated(recording, start):
        return replace(report(start, timeline=recording), start=None, end=None, clock=None)

    live(store, undated("a", 5), undated("b", 5))
    looked_back(store, undated("a", 5.1))
    assert len(list(Airings(store).find())) == 2
    assert list(Airings(store).find(since=utc(0))) == []


def test_tags_reach_the_airings_of_every_version(store):
    live(store, report(100, version=1), report(200, version=2))
    Airings(store).relabel(replace(reference(), version=2, tags=("fizz",)))
    assert [a.tags for a in Airings(store).find()] == [("fizz",), ("fizz",)]
