"""Breaks with and without cues, as `scan` and `watch` report and store them."""

import csv
import functools
import io
from itertools import chain

import numpy as np
import pytest
from msgspec.structs import replace

from rerunwatch.core.airing import Break
from rerunwatch.core.sources import borders
from rerunwatch.core.synthetic import encode, footage
from rerunwatch.daemon.airings.breaks import describe_break, link, merge_breaks
from rerunwatch.daemon.airings.merging import Route
from tests.core import sounds
from tests.core.cues import first_s, insert, with_cues
from tests.daemon.servers import wait_for
from tests.daemon.test_subscribers import check

SIZE, START = (160, 96), ("--feed", "one", "--start", "2024-03-02 12:00")
SPOTS = {"tea": 201, "jam": 202}


@functools.cache
def shown(what, seconds=10, logo=False):
    if what == "black":
        return [np.zeros((SIZE[1], SIZE[0], 3), np.uint8)] * 3
    # No cut of an unknown stretch falls on a usual length.
    pictures = footage(SPOTS.get(what, what), seconds, SIZE, shot_s=1.32)
    pictures = [picture.copy() for picture in pictures]
    for picture in pictures if logo else ():
        picture[8:16, 10:24] = picture[8:16, 10:24] // 4 + 190
    return pictures


def aired(*parts):
    encode(chain.from_iterable(parts), stream := io.BytesIO())
    return stream.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("breaks")
    (folder / "spots").mkdir()
    for name in SPOTS:
        (folder / "spots" / f"{name}.ts").write_bytes(aired(shown(name)))
    plain = aired(shown(1, 7), shown(2), shown("tea"), shown("jam"), shown(3, 8))
    zero_s = first_s(plain)
    sections = [(2, insert(1, True, zero_s + 7)), (33, insert(1, False, zero_s + 37))]
    (folder / "plain.ts").write_bytes(plain)
    (folder / "cued.ts").write_bytes(with_cues(plain, sections))
    return folder


@pytest.fixture
def scan(commands, folder, tmp_path):
    commands.run("add", folder / "spots")

    def scan(stream, *options):
        (path := tmp_path / "feed.ts").write_bytes(stream)
        return commands.json("scan", path, *options)

    return scan


def outline(record):
    ends = pytest.approx((record["start_s"], record["end_s"]), abs=0.5)
    return ends, [spot["reference"] for spot in record["spots"]]


def test_without_signs_only_a_run_of_known_spots_is_a_break(scan, folder):
    [found] = scan((folder / "plain.ts").read_bytes(), "--breaks")
    assert outline(found) == ((17, 37), ["tea", "jam"])
    assert not (found["cued"] or found["interrupted"])
    [airing] = scan(lone := aired(shown(2), shown("tea"), shown(3, 8)))
    assert (airing["break"], scan(lone, "--breaks")) == (None, [])


def test_black_shows_unknown_spots_across_a_border_of_sections(scan, monkeypatch):
    spots = [shown(4, 15), shown("tea"), shown(2), shown("jam"), shown(5, 5)]
    marked = chain.from_iterable((spot, shown("black")) for spot in spots)
    stream = aired(shown(1, 7), shown("black"), *marked, shown(3, 8))
    for section_s in 360, 30:
        monkeypatch.setattr(borders, "SECTION_S", section_s)
        [found] = scan(stream, "--breaks")
        assert outline(found) == ((7, 57.72), [None, "tea", None, "jam", None])
    places = [airing["break"] for airing in scan(stream)]
    assert places == [{"id": found["id"], "position": position} for position in (2, 4)]


def test_silence_at_a_cut_shows_an_unknown_spot(scan, tmp_path):
    sound = sounds.spot(1, 35)
    rate = len(sound) // 35
    for time_s in 7, 17:
        sound[round((time_s - 0.08) * rate) : round((time_s + 0.08) * rate)] = 0
    pictures = [*shown(1, 7), *shown(2), *shown("tea"), *shown(3, 8)]
    [found] = scan(sounds.write(tmp_path / "a.ts", [sound], pictures).read_bytes(), "--breaks")
    assert outline(found) == ((7, 27), [None, "tea"])


def test_the_logo_shows_unknown_spots(scan):
    spots = shown(2), shown("tea"), shown(4, 15)
    [found] = scan(aired(shown(6, 45, logo=True), *spots, shown(3, 8, logo=True)), "--breaks")
    assert outline(found) == ((45, 80), [None, "tea", None])


def test_a_cued_break_is_stored_once_and_backed_up(scan, commands, folder, tmp_path):
    cued, plain = ((folder / name).read_bytes() for name in ("cued.ts", "plain.ts"))
    [found] = scan(cued, "--breaks", "--edl", tmp_path / "feed.edl")
    assert (tmp_path / "feed.edl").read_text() == "7.00\t37.00\t0\n"
    assert (found["cued"], found["cue_offset_s"]) == (True, 0)
    early = insert(1, True, first_s(plain) + 16.6, 20.4)
    assert scan(with_cues(plain, [(12, early)]), "--breaks")[0]["cue_offset_s"] == 0.4
    scan(plain, "--store", "--no-history", *START)
    [first] = commands.json("breaks")
    for stream in cued, plain:  # the better reading stays, under the first id
        scan(stream, "--store", "--no-history", *START[:3], "2024-03-02 12:00:01")
        [stored] = commands.json("breaks", "--feed", "one", "--since", "2024-03-02")
        assert (stored["id"], *outline(stored)) == (first["id"], (7, 37), [None, "tea", "jam"])
        airings = commands.json("airings")
        assert [a["break"] for a in airings] == [{"id": first["id"], "position": n} for n in (2, 3)]
        assert [spot["airing_id"] for spot in stored["spots"][1:]] == [a["id"] for a in airings]
    rows = csv.DictReader(io.StringIO(commands.run("airings", "--csv").stdout))
    assert [(row["break"], row["position"]) for row in rows] == [(first["id"], n) for n in "23"]
    commands.run("export", tmp_path / "backup")
    commands.run("prune", "--before", "2024-03-03")
    assert commands.json("breaks") == []
    commands.run("import", tmp_path / "backup")
    assert (commands.json("breaks"), commands.json("airings")) == ([stored], airings)
    commands.run("review", airings[0]["id"], "--reject")
    assert outline(*commands.json("breaks"))[1] == [None, None, "jam"]


def test_the_two_parts_of_a_break_that_a_restart_cut_are_one():
    def part(timeline, zero, *spots):
        found = Break(spots[0][0], spots[-1][1], spots, len(spots), interrupted=timeline == "a")
        dates = {"clock": "arrival", "timestamp": lambda feed_s: zero + feed_s}
        return describe_break(found, feed="one", timeline=timeline, **dates)

    head = part("a", 1e9, (100, 110), (110, 120))
    for late_s, positions in (0, [1, 2, 3, 4]), (10, [1, 2, None, None]):
        tail = part("b", 1e9 + 120 + late_s, (0, 10), (10, 20))
        [whole] = merge_breaks([head], [tail], Route())
        assert (whole.id, whole.start, whole.end) == (head.id, head.start, tail.end)
        assert [spot.position for spot in link([whole], [])[0][0].spots] == positions
    assert len(merge_breaks([replace(head, interrupted=False)], [tail], Route())) == 2


def test_watch_publishes_a_break_and_its_positions(product, subscriber, http, folder):
    product.run("add", folder / "spots")
    product.watch(f"one={http.url}", "--no-history")
    wait_for(http.has_listener)
    http.play((folder / "cued.ts").read_bytes(), 12)
    wait_for(lambda: subscriber.on("one/break", type="end"))
    start, end = messages = subscriber.latest("one/break")
    for message in messages:
        check("break", message)
    assert (start["id"], start["end"], start["cued"]) == (end["id"], None, True)
    assert outline(end) == ((7, 37), [None, "tea", "jam"])
    places = [airing["break"] for airing in subscriber.on("one/airing", type="end")]
    assert places == [{"id": end["id"], "position": position} for position in (2, 3)]
    wait_for(lambda: not subscriber.on("one/state")[-1]["in_break"])
    assert any(state["in_break"] for state in subscriber.on("one/state"))
    assert [{"type": "end"} | each for each in product.json("breaks")] == [end]


@pytest.mark.slow
def test_the_log_places_a_first_spot_that_ended_before_its_break_was_known(
    product, subscriber, http, folder
):
    product.run("add", folder / "spots")
    product.watch(f"one={http.url}", "--no-history")
    wait_for(http.has_listener)
    http.play(aired(shown(1, 7), shown("tea"), shown("jam"), shown(6, 55)), 12)
    [end] = wait_for(lambda: subscriber.on("one/break", type="end"))
    places = [{"id": end["id"], "position": position} for position in (1, 2)]
    assert [each["break"] for each in subscriber.on("one/airing", type="end")] == [None, places[1]]
    logged = product.json("airings")
    assert [each["break"] for each in logged] == places
    assert [spot["airing_id"] for spot in end["spots"]] == [each["id"] for each in logged]
