"""Folders of recordings, and long ones that are read in sections."""

from pathlib import PurePath

import numpy as np
import pytest
from click.testing import CliRunner

from rerunwatch.core.sources import borders
from rerunwatch.core.sources.joined import Joined
from rerunwatch.daemon.cli.group import rerunwatch
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.scanning import recordings
from rerunwatch.daemon.store.coverage import Coverage, recorded
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.file_names import check_pattern, start_in
from rerunwatch.daemon.times.moments import utc
from tests.daemon.tapes import LENGTH_S, ZERO, assert_right, cut


def watched_s(store):
    return recorded(Coverage(store).searches("one")).seconds(0, 2 * ZERO)


@pytest.mark.parametrize("history", ["--history", "--no-history"])
def test_files_that_are_cut_anywhere_give_the_same_log_as_the_whole(
    scan, commands, store, tape, tmp_path, history
):
    def log_of(*arguments):
        store.redis.flushall()
        for name in ["spot1.ts"] if history == "--history" else ["spot1.ts", "spot2.ts"]:
            commands.run("add", tape.with_name(name))
        scan(*arguments, "--store", history)
        return [commands.json(kind) for kind in ("airings", "reruns", "breaks")]

    airings, reruns, breaks = whole = log_of(tape, "--start", utc(ZERO).isoformat(), "--jobs", 1)
    assert_right([each for each in airings if each["reference"] == "spot1"])
    assert len(reruns) == 1 if history == "--history" else len(breaks) == 2
    cut(tape, tmp_path / "week", [9.3, 13.9, 41.1, 42.2, 72.5, 100.7])
    assert log_of(tmp_path / "week", "--jobs", 2) == whole
    assert watched_s(store) == pytest.approx(LENGTH_S, abs=0.2)


def test_a_stored_folder_has_history_and_proof_and_is_read_once(
    scan, commands, store, tape, tmp_path
):
    cut(tape, week := tmp_path / "week", [30, 79])
    scan(week, "--store")
    [rerun] = commands.json("reruns")
    assert (rerun["start_s"], rerun["source_start_s"]) == pytest.approx((76, 14), abs=0.5)
    proof = ProofWriter(References(store), Settings(proof_dir=tmp_path / "proof"))
    assert [len(proof.read(each["id"]).pairs) for each in commands.json("airings")] == [3] * 4
    assert scan(week, "--store") == []
    commands.run("add", tape.with_name("spot2.ts"))
    found = commands.json("airings", "--reference", "spot2")
    assert [each["found_later"] for each in found] == [True, True]
    assert len(scan(week, "--store")) == len(commands.json("airings")) == 6
    assert commands.json("reruns") == [rerun]


@pytest.mark.parametrize("history", ["--history", "--no-history"])
def test_a_scan_carries_on_after_an_interruption(
    scan, commands, store, tape, tmp_path, monkeypatch, history
):
    def interrupt_late(self, stitcher, span, files):
        if span[1] > 90:
            raise KeyboardInterrupt
        real(self, stitcher, span, files)

    cut(tape, week := tmp_path / "week", [20, 72])
    real, options = recordings.ScanStorer.store, (week, "--store", history, "--jobs", 1)
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(recordings.ScanStorer, "store", interrupt_late)
        scan(*options)
    assert 30 < watched_s(store) < 90
    assert 0 < len(scan(*options)) < 3
    assert_right(commands.json("airings"))
    assert watched_s(store) == pytest.approx(LENGTH_S, abs=0.2)
    assert len(commands.json("reruns")) == (history == "--history")


def test_a_folder_may_grow_in_the_middle_of_a_spot(scan, commands, tape, tmp_path):
    *_, last = cut(tape, week := tmp_path / "week", [20, 99.5])
    hidden = last.rename(tmp_path / last.name)
    scan(week, "--store", "--no-history")
    hidden.rename(last)
    scan(week, "--store", "--no-history")
    assert_right(commands.json("airings"))


def test_a_missing_file_is_not_watched_and_a_bad_one_stops_no_other(
    scan, commands, store, redis_server, tape, tmp_path
):
    paths = cut(tape, week := tmp_path / "week", [25, 35, 52, 62])
    paths[1].unlink()
    paths[3].write_text("not video")
    (week / "one_03-04-2023_120000.ts").write_bytes(paths[0].read_bytes())
    (week / paths[0].name.replace("one", "two")).write_bytes(paths[2].read_bytes())
    words = "scan", str(week), "--feed", "one", "--store", "--redis-url", redis_server.url
    result = CliRunner().invoke(rerunwatch, words)
    assert result.exit_code == 1
    for said in "may mean 2023-03-04 12:00 or 2023-04-03", "passed over", f"{paths[3]}: is not":
        assert said in result.stderr
    assert len(commands.json("airings")) == 4
    assert watched_s(store) == pytest.approx(LENGTH_S - 20, abs=2)


def test_a_name_that_is_far_from_the_timestamps_dates_its_file(scan, tape, tmp_path):
    _, second = cut(tape, week := tmp_path / "week", [55])
    second.rename(week / f"one_{utc(ZERO + 75):%Y%m%d_%H%M%S}.ts")
    starts = [utc(0).fromisoformat(each["start"]).timestamp() - ZERO for each in scan(week)]
    assert starts == pytest.approx([6, 40, 88, 118], abs=0.3)


@pytest.mark.parametrize(("early", "count"), [((), 3), ((0x101,), 0), ((0, 0x101, 0x1000), 0)])
def test_a_file_is_not_divided_where_its_sound_or_tables_lie_elsewhere(
    tape, tmp_path, monkeypatch, early, count
):
    monkeypatch.setattr(borders, "SECTION_S", 25)
    packets = np.frombuffer(tape.read_bytes(), np.uint8).reshape(-1, 188)
    is_late = ~np.isin((packets[:, 1] & 0x1F).astype(int) << 8 | packets[:, 2], early)
    is_late[:3] = False  # the first tables
    (path := tmp_path / "sound-first.ts").write_bytes(packets[is_late.argsort(kind="stable")].data)
    joined = Joined((str(path),), (path.stat().st_size,))
    assert len(list(borders.borders(joined, LENGTH_S, None))) == count


@pytest.mark.parametrize(
    ("name", "time", "pattern"),
    [
        ("one_20261228_110013.ts", "11:00:13", None),
        ("BBC 1-20261228110013.TS", "11:00:13", None),
        ("ch_12_2026-12-28_11-00-13.ts", "11:00:13", None),
        ("2026-12-28T12:00:13.5+01:00 one.ts", "11:00:13.5", None),
        ("20261228T060013-0500.ts", "11:00:13", None),
        ("20261228T110013Z.ts", "11:00:13", None),
        ("one_20261228_1100-1200.ts", "11:00", None),
        ("20261228 1100 - Das Erste - News.ts", "11:00", None),
        ("one 28.12.2026 11.00.13.mp4", "11:00:13", None),
        ("one_12-28-2026_11h00m13s.ts", "11:00:13", None),
        ("One 28Dec2026 11.00 PM.ts", "23:00", None),
        ("one/2026/12/28/110013.ts", "11:00:13", None),
        ("one_1798455613.ts", "11:00:13", None),
        ("one_281226-110013.ts", "11:00:13", "%d%m%y-%H%M%S"),
        ("2026-362/one/11.ts", "11:00", "%Y-%j/*/%H"),
        ("monday.ts", None, None),
        ("one_20261228.ts", None, None),
        ("one_20261328_110013.ts", None, None),
    ],
)
def test_a_start_is_read_from_a_name(in_utc, name, time, pattern):
    named = start_in(PurePath(name), pattern)
    assert (named and named.start) == (time and utc(0).fromisoformat(f"2026-12-28 {time}Z"))


def test_what_is_ambiguous_or_incomplete_is_refused(in_utc):
    with pytest.raises(UserError, match="may mean 2027-01-02 11:00 or 2027-02-01"):
        start_in(PurePath("one_01-02-2027_1100.ts"))
    for pattern in "%H%M", "%Y%m%d%H%H", "%Y%m%d%H%Q", "%Y%m%d%H%":
        with pytest.raises(UserError, match="--pattern"):
            check_pattern(pattern)
