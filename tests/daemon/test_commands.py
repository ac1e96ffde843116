import json
import shutil
import subprocess
import sys
import wave

import pytest

from rerunwatch.core.recordings import scan
from rerunwatch.core.synthetic import encode, footage
from rerunwatch.daemon.library.catalogue import load_catalogue
from rerunwatch.daemon.servers.private import free_port
from rerunwatch.daemon.store.references import References
from tests.daemon.product import processes_in, timestamp
from tests.daemon.senders import channel, pictures


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / "monday.ts"
    path.write_bytes(channel((1, 4), "cola", (2, 4), ("bank", 6), (3, 4)))
    return path


def test_the_library_with_nothing_set_up(fresh, spots, tmp_path):
    file = tmp_path / "spot.mp4"
    shutil.copy(spots / "cola.mp4", file)
    [added] = fresh.json("add", file, "--title", "Fizz [bold]Cola", "--tag", "a", "--tag", "b")
    assert (added["outcome"], added["id"], added["version"]) == ("added", "spot", 1)
    assert added["duration_s"] == pytest.approx(8, abs=0.05)
    assert fresh.json("add", file) == [added | {"outcome": "unchanged"}]
    shutil.copy(spots / "bank.mp4", file)
    [changed] = fresh.json("add", file)
    assert (changed["outcome"], changed["version"], changed["tags"]) == ("updated", 2, ["a", "b"])
    assert "Fizz [bold]Cola" in fresh.run("list").stdout
    assert "'other'" in fresh.refusal("remove", "spot", "other")
    fresh.run("remove", "spot")
    assert fresh.json("list") == []
    assert processes_in(tmp_path) == []


def test_part_of_a_file_can_be_a_reference(product, recording):
    [part] = product.json("add", recording, "--id", "part", "--in", 12, "--out", 16)
    assert (part["id"], part["duration_s"]) == ("part", pytest.approx(4, abs=0.05))
    assert "--out" in product.refusal("add", recording, "--in", 5, "--out", 5)


def test_two_files_with_one_stem_are_an_error(product, spots, tmp_path):
    before = product.json("list")
    for folder, name in (("a", "cola"), ("b", "bank")):
        (tmp_path / "new" / folder).mkdir(parents=True)
        shutil.copy(spots / f"{name}.mp4", tmp_path / "new" / folder / "spot.mp4")
    assert "same stem" in product.refusal("add", tmp_path / "new")
    other = shutil.copy(spots / "bank.mp4", tmp_path / "cola.mov")
    assert "same stem" in product.refusal("add", other)
    assert product.json("list") == before
    assert product.json("add", other, "--id", "cola")[0]["version"] == 2


def test_each_bad_file_gets_one_line_and_the_rest_of_a_folder_is_added(product, spots, tmp_path):
    (folder := tmp_path / "delivery").mkdir()
    (folder / "empty.mp4").touch()
    (folder / "notes.txt").write_text("not a video, and not an error")
    (folder / "text.mp4").write_text("hello")
    whole = (spots / "cola.mp4").read_bytes()
    (folder / "truncated.mp4").write_bytes(whole[: len(whole) // 2])
    encode(pictures(("black", 3)), folder / "black.ts")
    with wave.open(str(folder / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    encode(footage(9, 3), folder / "zebra.ts")
    lines = product.run("add", folder, tmp_path / "missing.mp4", status=1).stderr.splitlines()
    bad = ["missing.mp4", "black.ts", "empty.mp4", "sound.wav", "text.mp4", "truncated.mp4"]
    assert [line.split(": ")[1].rpartition("/")[2] for line in lines] == bad
    assert [r["id"] for r in product.json("list")] == ["bank", "cola", "sale", "zebra"]


@pytest.mark.parametrize("command", ["scan", "search", "shots", "probe", "watch"])
def test_a_missing_file_gets_one_line(product, command):
    assert "missing.ts" in product.refusal(command, "missing.ts")


def test_unreachable_servers_get_one_line_without_their_passwords(product, recording):
    nowhere = f"user:SECRET@127.0.0.1:{free_port()}"
    redis_line = product.refusal("list", "--redis-url", f"redis://{nowhere}")
    mqtt_line = product.refusal("watch", recording, "--mqtt-url", f"mqtt://{nowhere}")
    assert "Redis" in redis_line
    assert "MQTT" in mqtt_line
    for line in (redis_line, mqtt_line):
        assert "refused" in line
        assert "SECRET" not in line


def test_scan_reports_what_aired(product, recording):
    cola, bank = product.json("scan", recording)
    assert (cola["feed"], cola["reference"], cola["complete"]) == ("monday", "cola", True)
    assert (cola["start_s"], cola["end_s"]) == pytest.approx((4, 12), abs=0.081)
    assert (cola["start"], cola["clock"]) == (None, None)
    assert (bank["reference"], bank["complete"]) == ("bank", False)
    assert product.json("scan", recording) == [cola, bank]
    assert [line.split()[3:5] for line in product.run("scan", recording).stdout.splitlines()] == [
        ["Reference", "Aired"],
        ["cola", "complete"],
        ["bank", "partial"],
    ]
    assert product.json("airings") == []


def test_the_command_finds_what_the_library_call_finds(product, store, recording):
    events = scan(recording, load_catalogue(References(store)).library)
    ends = [event.airing for event in events if event.type == "end"]
    assert [
        (a["reference"], a["start_s"], a["end_s"]) for a in product.json("scan", recording)
    ] == [(a.reference, round(a.start_s, 3), round(a.end_s, 3)) for a in ends]


def test_a_stored_recording_is_dated_and_never_doubled(product, recording):
    assert "--start" in product.refusal("scan", recording, "--store")
    store = ("scan", recording, "--store", "--feed", "one", "--start")
    cola, bank = product.json(*store, "2020-01-02T18:00:00Z")
    assert timestamp(cola["start"]) - timestamp("2020-01-02T18:00Z") == pytest.approx(4, abs=0.081)
    assert cola["clock"] == "given"
    product.run(*store, "2020-01-02T18:00:02Z")
    assert product.json("airings") == [cola, bank]
    assert product.json("airings", "--reference", "cola", "--feed", "one") == [cola]
    assert product.json("airings", "--since", "2020-01-02 18:00:10Z") == [bank]
    assert product.json("airings", "--last", 1) == [bank]


def test_shots_are_listed(fresh, tmp_path):
    encode(footage(5, 6, shot_s=2), tmp_path / "clip.ts")
    shots = fresh.json("shots", tmp_path / "clip.ts")
    assert [shot["start_s"] for shot in shots] == pytest.approx([0, 2, 4], abs=0.05)
    assert all(shot["entropy"] > 0 for shot in shots)


@pytest.mark.parametrize("method", ["combined", "motion", "lsi"])
def test_search_ranks_a_clips_source_first(product, tmp_path, method):
    encode(pictures(("bank", 6)), tmp_path / "clip.ts")
    sheet = tmp_path / "sheet.png"
    results = product.json("search", tmp_path / "clip.ts", "--method", method, "--sheet", sheet)
    assert (results[0]["rank"], results[0]["reference"]) == (1, "bank")
    assert sheet.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", ["scan", "search"])
@pytest.mark.slow
def test_a_library_too_large_to_read_whole_is_fetched_as_needed(fresh, spots, tmp_path, command):
    fresh.run("add", spots / "bank.mp4", spots / "cola.mp4")
    encode(pictures(("bank", 6)), tmp_path / "clip.ts")
    program = (
        "import runpy; from rerunwatch.daemon.library import catalogue;"
        " catalogue._COMMAND_WHOLE_BYTES = 0;"
        " runpy.run_module('rerunwatch.daemon.cli', run_name='__main__')"
    )
    arguments = [sys.executable, "-c", program, command, "--json", tmp_path / "clip.ts"]
    output = subprocess.check_output(arguments, env=fresh.environment)
    assert json.loads(output.splitlines()[0])["reference"] == "bank"


def test_probe_shows_what_a_source_carries(fresh, recording):
    [service] = fresh.json("probe", recording)
    assert (service["codec"], service["width"], service["watchable"]) == ("mpeg2video", 320, True)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "av", "redis", "rich"}),
        (["list", "--json"], {"numpy", "av", "rich"}),
        (
            ["scan", "--json", "FILE"],
            {"aiohttp", "aiomqtt", "prometheus_client", "rattler", "rich"},
        ),
    ],
)
def test_commands_import_only_what_they_need(product, recording, arguments, unwanted):
    arguments = [recording if word == "FILE" else word for word in arguments]
    command = [sys.executable, "-X", "importtime", "-m", "rerunwatch.daemon.cli", *arguments]
    result = subprocess.run(command, env=product.environment, capture_output=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.decode().splitlines()}
    assert "click" in imported
    assert not imported & unwanted


def test_the_demo_catches_its_spots_and_cleans_up(fresh, tmp_path, tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("t")  # short, as the fork server's socket lies in it
    monkeypatch.setenv("TMPDIR", str(scratch))
    fresh.settings["http"] = address = f"127.0.0.1:{free_port()}"
    printed = fresh.run("demo").stdout
    assert f"http://{address}/" in printed
    assert (printed.count(" complete "), printed.count(" partial ")) == (2, 1)
    assert list(scratch.iterdir()) == processes_in(scratch) == processes_in(tmp_path) == []
