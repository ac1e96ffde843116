"""Streams as they really are, through the whole daemon."""

import threading
import time
from datetime import UTC, datetime
from itertools import chain

import pytest

from rerunwatch.core.sources.mpegts.tables import H264, MPEG2
from tests.benchmarks import corruptions
from tests.core.streams import SECOND, WRAP, multiplex, mux, scramble, shift
from tests.daemon.senders import FPS, channel, pictures, split
from tests.daemon.servers import wait_for


def footage(*schedule, size=(256, 144)):
    return list(chain.from_iterable(pictures(item, size) for item in schedule))


@pytest.fixture(scope="module")
def services():
    videos = {
        0x100: mux(footage((1, 2), "cola", (2, 8))),
        0x200: mux(footage((3, 3), "bank", (4, 7)), "libx264", pid=0x200),
        0x300: scramble(mux(footage((5, 18)), pid=0x300), 0x300),
    }
    layout = {1: {0x100: MPEG2}, 2: {0x200: H264}, 3: {0x300: MPEG2}}
    return multiplex(layout, videos, {1: b"One", 2: b"Two", 3: b"Pay"})


def test_a_multiplex_is_read_once_for_all_its_feeds(product, subscriber, http, services, tmp_path):
    (tmp_path / "list.m3u").write_text(
        f"#EXTM3U\n#EXTINF:0,one\n#EXTVLCOPT:program=1\n{http.url}\n"
        f"#EXTINF:0,two\n{http.url}#service=two\n#EXTINF:0,pay\n{http.url}#service=3\n"
    )
    product.watch(tmp_path / "list.m3u")
    wait_for(http.has_listener)
    http.play(services, speed=3)
    wait_for(lambda: len(subscriber.latest("+/airing", type="end")) == 2)
    found = {a["feed"]: (a["reference"], round(a["start_s"])) for a in product.json("airings")}
    assert found == {"one": ("cola", 2), "two": ("bank", 3)}
    [spell] = wait_for(lambda: subscriber.on("pay/blind"))
    assert "is scrambled" in spell["detail"]
    assert http.connections == 1


@pytest.mark.parametrize("reconnects", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_buffer_that_is_sent_again_adds_no_airing(product, subscriber, http, reconnects):
    pieces = split(channel((1, 1), "cola", (2, 9), "bank", (3, 3), size=(160, 90)))

    def send(first_s, last_s):
        for number in range(first_s * FPS, last_s * FPS):
            time.sleep(max(began + number / FPS - time.time(), 0))
            http.send(pieces[number])

    product.watch(f"one={http.url}")
    wait_for(http.has_listener)
    began = time.time()
    send(0, 17)
    if reconnects:
        http.hang_up()
        wait_for(http.has_listener)
    send(0, 29)
    wait_for(lambda: subscriber.on("one/airing", type="end", reference="bank"))
    found = [(a["reference"], a["complete"]) for a in product.json("airings")]
    assert found == [("cola", True), ("bank", True)]
    assert len(subscriber.latest("one/airing", type="end")) == 2


def test_a_service_is_never_guessed(product, services, tmp_path):
    (file := tmp_path / "mux.ts").write_bytes(services)
    assert "1 (One), 2 (Two)" in product.refusal("scan", file)
    assert "1 (One), 2 (Two)" in product.run("watch", file, status=1).stderr
    assert [a["reference"] for a in product.json("scan", file, "--service", "Two")] == ["bank"]
    assert [s["watchable"] for s in product.json("probe", file)] == [True, True, False]


def test_times_stay_right_through_wraps_jumps_and_changes_of_format(product, tmp_path):
    before, after = footage((1, 4)), ("cola", (2, 3))
    plain = mux(before + footage(*after))
    streams = {
        "wrap": shift(plain, WRAP / SECOND - 8),
        "back": shift(shift(plain, 5000), -4000, start=6 * FPS),
        "forward": shift(plain, 9000, start=6 * FPS),
        "codec": mux(before) + mux(footage(*after), "libx264", pid=0x200),
        "size": mux(before) + mux(footage(*after, size=(322, 182))),
        "deep": mux(before + footage(*after), "libx264", pix_fmt="yuv422p10le"),
    }
    for name, stream in streams.items():
        (tmp_path / f"{name}.ts").write_bytes(stream)
    product.run("watch", *tmp_path.glob("*.ts"))
    found = [(a["feed"], (a["start_s"], a["end_s"])) for a in product.json("airings")]
    assert sorted(found) == [(name, pytest.approx((4, 12), abs=0.081)) for name in sorted(streams)]


def test_a_live_playlist_that_ends_is_not_replayed_as_a_recording(product, subscriber, http):
    http.files["/0.ts"] = channel((1, 2), "cola", (2, 6))
    date = f"#EXT-X-PROGRAM-DATE-TIME:{datetime.now(UTC).isoformat()}"
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{date}\n#EXTINF:16,\n0.ts\n".encode()
    http.files["/live.m3u8"] = playlist
    daemon = product.watch(f"one={http.url}/live.m3u8")
    wait_for(lambda: subscriber.on("one/airing", type="end"))
    http.files["/live.m3u8"] = playlist + b"#EXT-X-ENDLIST\n"
    wait_for(lambda: "is no longer live" in daemon.log)
    daemon.stop()
    assert [airing["reference"] for airing in product.json("airings")] == ["cola"]


def test_a_flood_does_not_hold_up_another_feed(product, subscriber, udp, http):
    daemon = product.watch(f"flood={http.url}", f"quiet={udp.url}")
    wait_for(lambda: http.has_listener() and udp.has_listener())
    noise, enough = channel((9, 20)), threading.Event()

    def flood():
        while not enough.is_set() and http.has_listener():
            http.send(noise)

    (flooding := threading.Thread(target=flood, daemon=True)).start()
    udp.play(channel((1, 2), "cola", (2, 8)), speed=4)
    try:
        [end] = wait_for(lambda: subscriber.on("quiet/airing", type="end"))
        assert end["complete"]
        assert flooding.is_alive()
        assert daemon.metric("feed_pictures_total", feed="flood") > 0
    finally:
        enough.set()
        daemon.kill()
        flooding.join()


def test_corrupt_streams_cause_no_crash_and_no_false_airing(product):
    tally = corruptions.run(product, range(12))
    assert not [outcome for outcome in tally if outcome.startswith("FAULT")]
    assert tally["found whole"] + tally["found in part"] > 0
