"""Radio and silence, through the commands and the daemon."""

import time

import av
import numpy as np
import pytest

from rerunwatch.daemon.proof.folder import ProofFolder
from tests.core import sounds
from tests.core.sounds import silence, spot, voice, write
from tests.daemon.servers import wait_for

JINGLE = spot(2, 12)
AIRED = np.concatenate(
    [voice(5, 4), spot(1), JINGLE, voice(6, 10), silence(16), voice(7, 4), JINGLE, voice(8, 12)]
)


@pytest.fixture
def master(tmp_path):
    return write(tmp_path / "offer.wav", [spot(1)], (), "pcm_s16le")


def test_a_radio_station_is_watched_as_television_is(product, subscriber, http, master, tmp_path):
    product.run("add", master)
    config = tmp_path / "settings.toml"
    config.write_text(
        f'timeout_s = 60\nfeeds = [{{name = "fm", url = "{http.url}", clips = true}}]'
    )
    product.watch("--config", config)
    wait_for(http.has_listener)
    stream = sounds.data([AIRED], (), "libmp3lame", "mp3")
    for start in range(0, len(stream), 8000):
        http.send(stream[start : start + 8000])
        time.sleep(0.01)
    wait_for(lambda: any(message["type"] == "end" for message in subscriber.on("fm/rerun")))
    http.hang_up()
    wait_for(lambda: subscriber.on("fm/blind") and subscriber.on("fm/state")[-1]["state"] == "down")

    start, end = subscriber.latest("fm/airing")
    assert (start["type"], end["reference"], end["complete"]) == ("start", "offer", True)
    assert (end["start_s"], end["end_s"]) == pytest.approx((4, 12), abs=0.1)
    states = [message["state"] for message in subscriber.on("fm/state")]
    changes = [
        state for before, state in zip([None, *states], states, strict=False) if state != before
    ]
    assert changes == ["down", "up", "silent", "up", "down"]
    rerun = subscriber.on("fm/rerun")[-1]
    assert (rerun["start_s"], rerun["duration_s"]) == pytest.approx((54, 12), abs=0.3)
    clip = ProofFolder(tmp_path / "data/proof/clips", ".ts").path(end["id"])
    wait_for(clip.exists)
    with av.open(clip) as opened:
        assert opened.streams.audio and opened.duration / 1e6 > 11


def test_a_recording_of_radio_is_named_searched_and_backed_up(product, commands, master, tmp_path):
    recording = write(tmp_path / "fm.mp3", [AIRED], (), "libmp3lame")
    product.run("watch", f"fm={recording}")
    [repeat] = commands.json("repeats")
    assert (repeat["count"], repeat["duration_s"]) == (2, pytest.approx(12, abs=0.3))
    commands.run("name", repeat["id"], "jingle")
    commands.run("add", master)
    found = [(a["reference"], round(a["start_s"]), a["complete"]) for a in commands.json("airings")]
    assert sorted(found) == [("jingle", 12, True), ("jingle", 54, True), ("offer", 4, True)]

    commands.run("export", backup := tmp_path / "backup")
    commands.run("remove", "jingle", "offer")
    commands.run("import", backup)
    scanned = commands.json("scan", recording)
    assert [(a["reference"], a["complete"]) for a in scanned] == [
        (name, True) for name in ("offer", "jingle", "jingle")
    ]
