"""Recordings that overlap, follow on or are scanned again, through the commands."""

import io
from itertools import chain

import av
import pytest

from rerunwatch.core.synthetic import encode
from rerunwatch.daemon.times.moments import utc
from tests.daemon.senders import FPS, pictures

SMALL, ZERO = (160, 90), 1_700_000_000


def frames(*schedule):
    return list(chain.from_iterable(pictures(item, SMALL) for item in schedule))


@pytest.fixture
def add(commands, tmp_path):
    def add(name, video):
        encode(video, tmp_path / f"{name}.mp4", "h264")
        commands.run("add", tmp_path / f"{name}.mp4")

    return add


@pytest.fixture
def scan(commands, tmp_path):
    def scan(video, first_s=0, last_s=1000, out_s=0):
        path = tmp_path / f"{first_s}-{last_s}.ts"
        encode(video[round(first_s * FPS) : round(last_s * FPS)], path)
        start = utc(ZERO + first_s + out_s).isoformat()
        return commands.json("scan", path, "--store", "--feed", "one", "--start", start)

    return scan


def logged(commands):
    return [(a["reference"], a["complete"], a["interrupted"]) for a in commands.json("airings")]


@pytest.mark.parametrize(
    ("cut_s", "order", "out_s"), [(9, 1, 0), (17.2, -1, 0), (12, 1, 2), (16.6, 1, 0)]
)
def test_a_spot_across_the_join_of_two_recordings_is_one_complete_airing(
    commands, add, scan, cut_s, order, out_s
):
    add("spot", frames((50, 10)))
    feed = frames((1, 8), (50, 10), (2, 12))
    for piece in [(0, cut_s), (cut_s, 30, out_s)][::order]:
        assert all(a["interrupted"] for a in scan(feed, *piece))
    assert logged(commands) == [("spot", True, False)]
    [entry] = commands.json("airings")
    start, end = (utc(0).fromisoformat(entry[key]).timestamp() - ZERO for key in ("start", "end"))
    assert (start, end) == pytest.approx((8, 18), abs=0.15)


def test_a_start_that_the_log_contradicts_is_refused(commands, add, scan, tmp_path):
    add("spot", frames((50, 4)))
    scan(frames((1, 2), (50, 4), (2, 8)))
    start = utc(ZERO + 7).isoformat()
    (tmp_path / "0-1000.ts").rename(copy := tmp_path / "copy.ts")
    with pytest.raises(AssertionError, match="not stored: the log has its airings 7 s earlier"):
        commands.run("scan", copy, "--store", "--feed", "one", "--start", start)
    assert len(logged(commands)) == 1


def test_a_recording_counts_for_a_new_version_once_it_is_scanned_again(
    commands, add, scan, tmp_path, monkeypatch
):
    monkeypatch.setenv("RERUNWATCH_HISTORY", "false")  # or looking back would find it

    def verdicts():
        found = commands.json("reconcile", schedule, "--tolerance", "1s")
        return [finding["verdict"] for finding in found]

    rows = (f"one,spot,{utc(ZERO + start_s).isoformat()}" for start_s in (2, 10))
    (schedule := tmp_path / "schedule.csv").write_text("\n".join(["feed,spot,start", *rows]))
    add("spot", frames((50, 5)))
    scan(feed := frames((1, 2), (51, 5), (2, 11)))
    assert verdicts() == ["missed", "missed"]
    add("spot", frames((51, 5)))
    assert verdicts() == ["not watched", "not watched"]
    scan(feed)
    assert verdicts() == ["aired", "missed"]


@pytest.mark.parametrize(("leap_s", "verdict"), [(60, "not watched"), (7200, "missed")])
def test_what_follows_a_possible_loss_in_a_recording_is_not_watched(
    commands, add, tmp_path, leap_s, verdict
):
    add("spot", frames((50, 3)))
    encode(frames((1, 10), (2, 10)), whole := io.BytesIO())
    whole.seek(0)
    with av.open(whole) as source, av.open(tmp_path / "tape.ts", "w") as output:
        stream, leap = output.add_stream_from_template(source.streams.video[0]), 0
        for number, packet in enumerate(list(source.demux())[:-1]):
            if packet.is_keyframe and number >= 10 * FPS:
                leap = 90_000 * leap_s
            packet.stream, packet.pts, packet.dts = stream, packet.pts + leap, packet.dts + leap
            output.mux(packet)
    start = utc(ZERO).isoformat()
    commands.run("scan", tmp_path / "tape.ts", "--store", "--feed", "one", "--start", start)
    rows = (f"one,spot,{utc(ZERO + start_s).isoformat()}" for start_s in (1, 14))
    (schedule := tmp_path / "schedule.csv").write_text("\n".join(["feed,spot,start", *rows]))
    found = commands.json("reconcile", schedule, "--tolerance", "1s")
    assert [finding["verdict"] for finding in found] == ["missed", verdict]


def test_a_spot_that_was_lifted_at_the_join_is_not_made_whole(commands, add, scan):
    add("spot", frames((50, 10)))
    feed = frames((1, 4), (50, 8), (2, 8))
    scan(feed, 0, 11)
    scan(feed, 11)
    assert logged(commands) == [("spot", False, False)]


def test_a_spot_whose_second_half_is_a_cutdown_is_whole_across_a_join(commands, add, scan):
    spot = frames((50, 20))
    add("long", spot)
    add("short", spot[10 * FPS :])
    feed = [*frames((1, 3)), *spot, *frames((2, 4))]
    scan(feed, 0, 13)
    scan(feed, 13)
    assert logged(commands) == [("long", True, False)]


def test_the_right_version_replaces_its_sibling_under_the_same_id(commands, add, scan):
    right, feed = frames((50, 8), (51, 3)), frames((1, 3), (50, 8), (51, 3), (2, 4))
    add("wrong", frames((50, 8), (52, 3)))
    [wrong] = scan(feed)
    add("right", right)
    scan(feed)
    assert logged(commands) == [("right", True, False)]
    assert commands.json("airings")[0]["id"] == wrong["id"]


@pytest.mark.parametrize("fault", ["black", "frozen"])
def test_a_fault_inside_a_spot_leaves_one_incomplete_airing(commands, add, scan, fault):
    add("spot", spot := frames((50, 14)))
    spot[5 * FPS : 9 * FPS] = frames((fault, 4)) if fault == "black" else [spot[5 * FPS]] * 4 * FPS
    [found] = scan([*frames((1, 3)), *spot, *frames((2, 4))])
    assert found["coverage"] == pytest.approx(10 / 14, abs=0.05)
    assert logged(commands) == [("spot", False, False)]
