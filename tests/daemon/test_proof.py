import asyncio
import base64
import io
import json
import os
import shutil
import threading
import time
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.sources.source import Source
from rerunwatch.core.synthetic import encode, footage
from rerunwatch.daemon.config.feed_list import MAX_FEEDS
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.proof import folder as proof_folder
from rerunwatch.daemon.proof.clips import ClipOrder, Clipper
from rerunwatch.daemon.proof.folder import ProofFolder
from rerunwatch.daemon.proof.stills import Stills
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.store.references import References
from tests.daemon.senders import channel, pictures
from tests.daemon.servers import wait_for


def distance(webp, picture):
    images = Image.open(io.BytesIO(base64.b64decode(webp))), Image.fromarray(picture)
    one, other = (np.asarray(image.convert("L").resize((32, 18)), float) for image in images)
    return np.abs(one - other).mean()


def packets(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def test_an_airing_keeps_its_pictures_and_if_asked_its_packets(product, tmp_path):
    (feed := tmp_path / "feed.ts").write_bytes(channel((1, 8), "cola", (2, 14)))
    shutil.copy(feed, tmp_path / "copy.ts")
    (config := tmp_path / "settings.toml").write_text(
        'history = false\nfeeds = [{url = "feed.ts", clips = true}, {url = "copy.ts"}]'
    )
    product.run("watch", "--config", config)
    airings = {airing["feed"]: airing["id"] for airing in product.json("airings")}
    folder, spot = tmp_path / "data/proof", list(pictures("cola"))
    for id in airings["feed"], airings["copy"]:
        proof = json.loads(ProofFolder(folder / "pictures", ".json").path(id).read_text())
        assert len(proof["large"]) == 3
        for pair in proof["large"]:
            assert Image.open(io.BytesIO(base64.b64decode(pair["aired"]))).size == (640, 360)
            shown = spot[round(25 * pair["reference_s"])]
            assert max(distance(pair[side], shown) for side in ("aired", "reference")) < 8
        pairs = proof["pairs"]
        assert [p["reference_s"] for p in pairs[::2]] == pytest.approx([0, 7.96], abs=0.6)
        assert pairs[1]["reference_s"] == pytest.approx(4, abs=2)
        for pair in pairs:
            place = round(25 * pair["reference_s"])
            assert distance(pair["aired"], spot[place]) < 8
            near = spot[max(place - 40, 0) : place + 40 : 4]
            assert min(distance(pair["reference"], each) for each in near) < 8

    [clip] = (folder / "clips").iterdir()
    assert clip == ProofFolder(folder / "clips", ".ts").path(airings["feed"])
    sent, saved = packets(feed), packets(clip)
    first = sent.index(saved[0])
    assert saved == sent[first : first + len(saved)]
    assert 3 <= first / 25 <= 5 and 19 <= (first + len(saved)) / 25 < 28
    assert folder.stat().st_mode & 0o077 == 0


def clip(source, order):
    """Copy from the feed's fourth second on. Returns what the worker would report."""
    analyser = Analyser()
    clipper = Clipper(analyser)
    with Source(str(source)) as opened:
        for number, packet in enumerate(opened.packets()):
            if number % 2 and not packet.is_keyframe:
                packet.dts = None  # as for the second fields of interlaced H.264
            if (batch := analyser.push(packet)) and batch.newest_s > 4:
                clipper.follow([order])
        clipper.follow([order])
        clipper.follow([])
    return clipper.take_problem()


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    encode(footage(1, 20, (160, 96)), path := tmp_path_factory.mktemp("long") / "a.mp4", "h264")
    return path


def test_a_clip_outlasts_the_ring_and_decodes_to_the_same_pictures(long_video, tmp_path):
    path = tmp_path / "clips/a.part"
    assert clip(long_video, ClipOrder(path, 0, 1e9)) is None
    with av.open(long_video) as sent, av.open(path) as saved:
        for one, other in zip(sent.decode(video=0), saved.decode(video=0), strict=True):
            assert (one.to_ndarray() == other.to_ndarray()).all()


def test_a_clip_that_cannot_be_written_only_says_so(long_video, tmp_path):
    (tmp_path / "file").touch()
    assert clip(long_video, ClipOrder(tmp_path / "file/a.part", 0, 1e9)) == "File exists"
    path = tmp_path / "a.part"
    assert "clips_mb" in clip(long_video, ClipOrder(path, 0, 1000))
    assert 0 < len(packets(path)) < 250


@pytest.mark.parametrize("airs", [False, True])
def test_the_pictures_held_are_few_however_long_an_airing_lasts(airs):
    stills, airing = Stills(), SimpleNamespace(start_s=10.0, end_s=600.0)
    for second in range(640):
        run = Pictures.blank(8)
        run.times[:] = second + np.arange(8) / 8
        stills.add(SimpleNamespace(pictures=run, reviewed=Pictures.blank(0), newest_s=second))
        airing.end_s = min(second, 600)
        stills.thin(second, [airing] if airs and second > 14 else [])
    times = [picture.times[0] for picture in stills.of(airing)]
    if airs:
        assert (times[0], times[-1]) == (10, 599.875) and len(times) < 60
        assert np.diff(times).max() <= 32
    else:
        assert not times


def test_the_oldest_give_way_to_age_the_cap_and_a_full_disk(tmp_path, monkeypatch):
    kept = ProofFolder(tmp_path, ".ts")
    others = [tmp_path / "holiday.ts", kept.draft()]
    for age, path in enumerate([*others, *(kept.path(id) for id in "abcdef")]):
        path.write_bytes(bytes(65536))
        os.utime(path, (time.time() - 100 * age,) * 2)

    def left():
        return "".join(id for id in "abcdef" if kept.path(id).exists())

    kept.trim(1e9, 650)
    assert left() == "abcde"
    kept.trim(5 * 65536, 1e6)
    assert left() == "abc"
    monkeypatch.setattr(proof_folder, "spare_bytes", lambda _: -30000)
    kept.trim(1e9, 1e6)
    assert left() == "ab"
    assert all(path.exists() for path in others)


@pytest.mark.slow
def test_an_airing_that_a_fault_splits_has_proof_of_both_parts(product, subscriber, http, tmp_path):
    encode(pictures((60, 30)), tmp_path / "long.mp4", "h264")
    product.run("add", tmp_path / "long.mp4")
    product.settings["clips"] = "true"
    daemon = product.watch(f"one={http.url}")
    wait_for(http.has_listener)
    http.play(channel((1, 3), (60, 30), (2, 15)))
    wait_for(lambda: time.time() > http.began + 13 and subscriber.on("one/airing"))
    http.hang_up()
    wait_for(lambda: any(end["coverage"] > 0.5 for end in subscriber.on("one/airing", type="end")))
    daemon.stop()
    [airing] = product.json("airings")
    folder = tmp_path / "data/proof"
    pairs = json.loads(ProofFolder(folder / "pictures", ".json").path(airing["id"]).read_text())[
        "pairs"
    ]
    assert [pair["reference_s"] for pair in pairs[::2]] == pytest.approx([0, 30], abs=1)
    [clip] = (folder / "clips").iterdir()
    assert len(packets(clip)) > 28 * 25


def test_every_feed_may_bring_its_proof_at_the_same_moment(store, tmp_path, caplog):
    async def run():
        writer, done = ProofWriter(References(store), Settings(proof_dir=tmp_path)), []
        writer._submit("wait", (freed := threading.Event()).wait)
        for kind in ("shots", "airings") * (MAX_FEEDS + 1):
            writer._submit(f"keep {kind}", lambda kind=kind: done.append(kind))
        freed.set()
        await writer.close()
        return done

    assert asyncio.run(run()) == ["shots", "airings"] * MAX_FEEDS
    assert caplog.text.count("the disk is too slow") == 2
