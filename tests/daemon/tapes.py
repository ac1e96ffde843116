"""A recording with known and unknown spots, which is long enough to be read in sections."""

from itertools import pairwise

import av
import numpy as np
import pytest

from rerunwatch.core.sources import borders
from rerunwatch.daemon.scanning import recordings
from rerunwatch.daemon.times.moments import utc
from tests.core import sounds
from tests.core.streams import pictures

ZERO, LENGTH_S, SIZE = 1_700_000_000, 112, (96, 54)
# Seeds and lengths. 1 is the known spot, and 2 airs twice without being known.
SCHEDULE = [(11, 6), (1, 8), (2, 8), (12, 18), (1, 8), (13, 20), (1, 8), (2, 8), (14, 14), (1, 8)]
STARTS_S, WRONG_S = [6, 40, 68, 98], 68


@pytest.fixture(scope="session")
def tape(tmp_path_factory):
    """Its timestamps wrap, and one airing has another voice."""
    folder, shown, said = tmp_path_factory.mktemp("tape"), [], []
    for seed in 1, 2:
        sounds.write(folder / f"spot{seed}.ts", [sounds.spot(seed)], pictures(8, seed, SIZE))
    for seed, seconds in [*SCHEDULE, (15, 6)]:
        is_wrong = len(shown) == WRONG_S * sounds.FPS
        said.append(sounds.spot(seed, seconds, voice_seed=9 if is_wrong else None))
        shown += pictures(seconds, seed, SIZE)
    settings = {"start_s": 2**33 // 90_000 - 50, "options": {"b": "64k"}}
    return sounds.write(folder / "whole.ts", [np.concatenate(said)], shown, **settings)


@pytest.fixture
def scan(commands, tape, tmp_path, monkeypatch):
    monkeypatch.setattr(borders, "SECTION_S", 25)
    monkeypatch.setattr(recordings, "_SHARED_BYTES", 0)
    monkeypatch.setenv("RERUNWATCH_PROOF_DIR", str(tmp_path / "proof"))
    commands.run("add", tape.with_name("spot1.ts"))
    return lambda *arguments: commands.json("scan", *arguments, "--feed", "one")


def cut(tape, folder, times_s, zero=ZERO):
    """In mid-packet, a little after these times. The names are right to the second."""
    with av.open(tape) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.size]
    data, ends = tape.read_bytes(), [places[round(s * sounds.FPS)] + 77 for s in times_s]
    folder.mkdir(exist_ok=True)
    paths = [folder / f"one_{utc(zero + s):%Y%m%d_%H%M%S}.ts" for s in (0, *times_s)]
    for path, (first, last) in zip(paths, pairwise([0, *ends, len(data)]), strict=True):
        path.write_bytes(data[first:last])
    return paths


def assert_right(airings):
    starts = [utc(0).fromisoformat(each["start"]).timestamp() - ZERO for each in airings]
    assert starts == pytest.approx(STARTS_S, abs=0.081)
    assert [[d["kind"] for d in each["differences"]] for each in airings] == [[], [], ["sound"], []]
    assert [each["complete"] for each in airings] == [True, True, False, True]
    assert all("sound" in each["checked"] for each in airings)
