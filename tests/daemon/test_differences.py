"""What checking found reaches the log, whatever else finds the same airing."""

import asyncio
import dataclasses
from itertools import permutations

from msgspec.structs import replace

from rerunwatch.core.airing import Airing, Difference
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.sources.source import Source
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.records import DifferenceRecord
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.references import References
from tests.daemon.logs import at, stock, watch
from tests.daemon.test_airings import imported, live, looked_back, report, scanned

ALL = "picture", "lettering", "sound"
PRICE = DifferenceRecord("lettering", 7, 9, (0.1, 0.8, 0.2, 0.05))
VOICE = DifferenceRecord("sound", 1, 3)


def checked(*differences, part=None, aspects=ALL, start=100, **fields):
    record = report(start, part, checked=aspects, loudness_lufs=-23, **fields)
    complete = record.complete and all(each.kind == "covered" for each in differences)
    return replace(record, differences=differences, complete=complete)


def in_every_order(store, *steps):
    """Each step is a route and a report. The one entry that they make, however they come."""
    outcomes = set()
    for number, order in enumerate(permutations(steps)):
        for route, each in order * 2:
            route(store, replace(each, feed=f"f{number}", id=f"{number} {each.id}"))
        [a] = Airings(store).find(feed=f"f{number}")
        outcomes.add((a.reference, a.complete, a.differences, a.checked, a.loudness_lufs))
    [outcome] = outcomes
    return outcome


def test_pictures_alone_neither_erase_a_difference_nor_pass_for_checked(store):
    plain = report(100.1)
    steps = (live, checked(PRICE)), (looked_back, plain), (imported, report(100.2))
    assert in_every_order(store, *steps) == ("spot", False, (PRICE,), ALL, -23)


def test_a_look_back_does_not_bill_another_dealers_version(store):
    steps = (live, checked(PRICE)), (looked_back, report(100.1, spot="sibling"))
    assert in_every_order(store, *steps) == ("spot", False, (PRICE,), ALL, -23)


def test_an_airing_across_two_recordings_keeps_the_version_that_was_checked(store):
    across = report(100.1, spot="sibling", alternatives=("spot",))
    steps = (live, checked(PRICE, part=(4, 10))), (scanned, across)
    assert in_every_order(store, *steps) == ("spot", False, (PRICE,), ("picture",), None)
    store.redis.flushdb()
    steps = (live, checked(PRICE)), (scanned, report(100.1, spot="sibling"))
    assert in_every_order(store, *steps) == ("spot", False, (PRICE,), ALL, -23)


def test_a_rescan_that_has_the_right_version_replaces_a_wrong_one(store):
    steps = (live, checked(PRICE)), (scanned, checked(start=100.1, spot="sibling"))
    assert in_every_order(store, *steps) == ("sibling", True, (), ALL, -23)


def test_each_check_is_kept_from_the_reading_that_made_it(store):
    heard = checked(VOICE, aspects=("picture", "sound"))
    read = checked(PRICE, aspects=("picture", "lettering"), start=100.1)
    outcome = in_every_order(store, (live, heard), (scanned, read))
    assert outcome == ("spot", False, (VOICE, PRICE), ALL, -23)


def test_parts_keep_their_differences_and_are_checked_as_far_as_both_were(store):
    head, tail = checked(VOICE, part=(0, 5)), checked(part=(5, 10), aspects=("picture", "sound"))
    outcome = in_every_order(store, (live, head), (scanned, tail))
    assert outcome == ("spot", False, (VOICE,), ("picture", "sound"), None)
    assert all(a.whole and not a.interrupted for a in Airings(store).find())


def test_a_look_back_completes_a_part_and_keeps_its_difference(store):
    steps = (live, checked(PRICE, part=(4, 10))), (looked_back, report(100.1))
    assert in_every_order(store, *steps) == ("spot", False, (PRICE,), ("picture",), None)


def test_a_covered_airing_stays_complete(store):
    banner = DifferenceRecord("covered", 0, 10, (0, 0.7, 1, 0.3))
    steps = (live, checked(banner)), (scanned, report(100.1))
    assert in_every_order(store, *steps) == ("spot", True, (banner,), ALL, -23)


def test_every_report_says_what_differed_and_what_is_in_doubt(store, commands, tmp_path):
    stock(store, "spot")
    watch(store, "one", "02 00:00", "03 00:00")
    cases = [
        ((), (), "aired", "complete"),
        ((), ("sibling",), "aired", "complete"),
        ((replace(PRICE, kind="covered"),), (), "covered", "complete"),
        ((replace(VOICE, kind="silent"),), (), "silent", "silent"),
        ((replace(VOICE, kind="missing"),), (), "partial", "partial"),
        ((VOICE,), (), "wrong version", "wrong version"),
        ((replace(VOICE, kind="silent"), PRICE), (), "wrong version", "wrong version"),
    ]
    for hour, (differences, others, _, _) in enumerate(cases, 10):
        live(store, checked(*differences, start=at(f"02 {hour}:00"), alternatives=others))
    live(store, checked(PRICE, start=at("02 22:00")))  # which is no make-good for the last booking
    rows = [f"one,spot,2024-03-02 {hour}:00" for hour in (*range(10, 17), 21)]
    (schedule := tmp_path / "s.csv").write_text("\n".join(["feed,spot,start", *rows]))

    findings = commands.csv("reconcile", schedule, "--problems")
    verdicts = [*(case[2] for case in cases[1:]), "missed", "not booked"]
    assert [each["verdict"] for each in findings] == verdicts
    assert findings[0]["note"] == "it could not be told from sibling"
    assert findings[4]["note"] == findings[4]["differences"] == "sound from 1.0 to 3.0 s"
    airings = commands.csv("airings")
    assert [each["aired"] for each in airings[:-1]] == [case[3] for case in cases]
    assert (airings[1]["alternatives"], airings[1]["checked"]) == ("sibling", ", ".join(ALL))
    table = commands.run("airings").stdout
    assert all(
        words in table for words in ("complete, may be sibling", "version, silent, lettering")
    )
    [total] = commands.json("airings", "--by", "feed")
    wanted = {"complete": 3, "wrong_version": 3, "silent": 2, "covered": 1, "doubtful": 1}
    assert wanted.items() <= total.items()


def test_the_proof_keeps_the_pictures_that_differ_until_it_is_checked_again(store, spots, tmp_path):
    banner = Difference("covered", 0, 9, (0, 0.7, 1, 0.3), (b"clear", b"hidden"))
    price = Difference("lettering", 7, 9, PRICE.region, (b"$9", b"$8"))
    plain = Airing(1, "spot", 1, 0, 10, 3, 0, 10, 1, True, 1, 1, (), None)
    wrong = dataclasses.replace(plain, differences=(banner, price), checked=ALL)
    with Source(str(spots / "cola.mp4")) as source:
        picture = next(batches(source, Analyser())).pictures[:1]

    async def kept(airing):
        writer = ProofWriter(References(store), Settings(proof_dir=tmp_path))
        writer.keep_pictures("a", airing, [picture], [], 16 / 9, None, continued=False)
        await writer.close()
        return [(d.difference, d.reference, d.aired) for d in writer.read("a").differing]

    for airing in wrong, plain:
        assert asyncio.run(kept(airing))[0] == (PRICE, b"$9", b"$8")
    assert asyncio.run(kept(dataclasses.replace(plain, checked=ALL))) == []
