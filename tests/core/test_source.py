"""Files and pipes."""

import io
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import av
import pytest

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.source import Source, SourceEnded
from rerunwatch.core.sources.timeline import Timeline
from tests.core import streams
from tests.core.streams import clip, read, saved, shown

ALL = list(range(100))
FILES = [
    ("mpegts", "mpeg2video"),
    ("mp4", "libx264"),
    ("mp4", "libx265"),
    ("matroska", "libx264"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("mxf", "mpeg2video"),
    ("flv", "libx264"),
    ("vob", "mpeg2video"),
    ("mpeg2video", "mpeg2video"),
    ("h264", "libx264"),
    ("hevc", "libx265"),
]


@pytest.mark.parametrize(("format", "codec"), FILES)
def test_every_container_gives_every_picture_at_its_time(tmp_path, format, codec):
    path = saved(tmp_path, clip(codec, format=format), "no-suffix")
    with Source(path, whole=True) as source:
        assert not source.live
        assert source.duration_s in (None, pytest.approx(4, abs=0.5))
        assert shown(source.packets()) == ALL


@pytest.mark.parametrize("format", ["h264", "avi", "matroska", "mpegts"])
@pytest.mark.parametrize("b_frames", ["0", "8", "16"])
def test_the_frame_rate_is_the_streams_own(tmp_path, format, b_frames):
    options = {"bf": b_frames, "g": "50"}
    data = streams.mux(streams.pictures(), "libx264", fps=30, format=format, options=options)
    assert shown(read(saved(tmp_path, data)), fps=30) == ALL


def test_prores(tmp_path):
    data = clip("prores", format="mov", pix_fmt="yuv422p10le")
    assert shown(read(saved(tmp_path, data, "master.mov"), whole=True)) == ALL


@pytest.mark.parametrize("format", ["mpegts", "mp4"])
def test_the_length_is_known_without_disturbing_the_reading(tmp_path, format):
    with Source(saved(tmp_path, clip(seconds=16, format=format))) as source:
        assert source.duration_s == pytest.approx(16, abs=0.2)
        assert len(list(source.packets())) == 400


@pytest.mark.parametrize("format", ["mpegts", "matroska"])
def test_metadata_that_is_not_utf8(tmp_path, format):
    data = clip(format=format, name="Cafe TV").replace(b"Cafe TV", b"Caf\xe9\xff\xfeV")
    assert shown(read(saved(tmp_path, data))) == ALL


@pytest.mark.parametrize(
    "name", ["spot: 30s.mp4", "concat:a|b", "udp:1.mp4", "50%d é?#.mp4", "-x", "\udcff.m3u8"]
)
def test_an_odd_name_is_just_a_name(tmp_path, monkeypatch, name):
    path = saved(tmp_path, clip("libx264", format="mp4"), name)
    monkeypatch.chdir(tmp_path)
    assert len(read(name)) == 100
    assert len(read(path.as_uri())) == 100


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_file_cannot_have_other_files_read(tmp_path, monkeypatch, text):
    saved(tmp_path, clip(), "other.ts")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MediaError):
        Source(saved(tmp_path, text.encode(), "list.m3u8"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "is empty"),
        (lambda: b"Dear all,\n" * 500, "is not video"),
        (lambda: random.Random(0).randbytes(50_000), "is not video"),
        (lambda: clip("libx264", format="mp4")[:9000], "truncated"),
        (lambda: streams.sound("wav", "pcm_s16le"), "has no video"),
        (lambda: streams.sound("mp4", "aac"), "has no video"),
        (lambda: streams.sound("mpegts", "mp2"), "has no video"),
        (lambda: streams.scramble(clip()), "is scrambled"),
        (lambda: streams.mux(streams.pictures()[:1], "png", format="image2pipe", pix_fmt="rgb24"),
         "still picture"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("whole", [False, True])
def test_bad_files_are_refused_with_their_cause(tmp_path, make, cause, whole):
    with pytest.raises(MediaError, match=cause):
        Source(saved(tmp_path, make()), whole=whole)


def test_what_is_not_a_file(tmp_path):
    for url, cause in [
        (tmp_path / "absent.ts", "does not exist"),
        (tmp_path, "is a folder"),
        ("srt://127.0.0.1:9", "pipe it in"),
        ("udp://127.0.0.1", "needs a port"),
        ("udp://127.0.0.1:port", "not a valid address"),
        ("udp://127.0.0.1:5000?fifo_size=many", "not a valid address"),
        ("udp://127.0.0.1:5000?buffer_size=-1", "not a valid address"),
        ("udp://127.0.0.2@127.0.0.1:5000", "can choose its senders only"),
    ]:
        with pytest.raises(MediaError, match=cause):
            Source(url)
    with pytest.raises(MediaError, match="no services to choose from"):
        Source(saved(tmp_path, clip(format="mp4")), services=[1])


@pytest.mark.parametrize("format", ["mp4", "matroska", "avi", "mxf", "flv", "mpegts"])
def test_a_truncated_file_is_read_as_far_as_it_goes_unless_it_must_be_whole(tmp_path, format):
    codec = "mpeg2video" if format == "mxf" else "libx264"
    path = saved(tmp_path, streams.mux(streams.pictures(), codec, format=format))
    if format == "mp4":  # with its index in front
        moved = tmp_path / "front.mp4"
        with av.open(path) as old, av.open(moved, "w", options={"movflags": "faststart"}) as new:
            stream = new.add_stream_from_template(old.streams[0])
            for packet in list(old.demux())[:-1]:
                packet.stream = stream
                new.mux(packet)
        path = moved
    os.truncate(path, path.stat().st_size * 2 // 3 // 188 * 188 + 50)
    assert 30 < len(read(path)) < 90
    with pytest.raises(MediaError, match="is truncated"):
        read(path, whole=True)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_sound_that_outlasts_the_pictures_is_no_truncation(tmp_path, format):
    path = tmp_path / "spot"
    video = av.open(io.BytesIO(clip("libx264", format="mp4")))
    with video, av.open(path, "w", format=format) as output:
        stream = output.add_stream_from_template(video.streams[0])
        audio = output.add_stream("aac", 48000, layout="mono")
        for packet in list(video.demux())[:-1]:
            packet.stream = stream
            output.mux(packet)
        streams.add_silence(output, audio, 7)
    assert len(read(path, whole=True)) == 100


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts open files in /proc")
def test_nothing_stays_open(tmp_path):
    paths = [saved(tmp_path, clip(format=f), f) for f in ("mpegts", "mp4")]
    before = len(list(Path("/proc/self/fd").iterdir()))
    for path in paths:
        source = Source(path)
        source.close()
        source.close()
        with pytest.raises(MediaError):
            Source(path, services=[9])
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@pytest.mark.parametrize("format", ["mpegts", "matroska"])
def test_a_pipe_is_live_and_its_end_is_reported_after_its_last_picture(pipe, format):
    threading.Thread(target=pipe.write_bytes, args=[clip(format=format)], daemon=True).start()
    packets = []
    with Source(pipe) as source:
        assert source.live
        with pytest.raises(SourceEnded):
            packets.extend(source.packets())
        assert shown(packets) == ALL


def test_a_pipe_that_nobody_writes_to_is_silent(pipe):
    with pytest.raises(MediaError, match=r"is silent: nothing arrived for 0\.2 s"):
        Source(pipe, timeout_s=0.2)


_COUNT = """
from rerunwatch.core.sources.source import Source, SourceEnded
try:
    for count, _ in enumerate(Source("-", timeout_s=60).packets(), 1):
        print(count, flush=True)
except (SourceEnded, KeyboardInterrupt) as end:
    print(type(end).__name__)
"""


def test_standard_input():
    result = subprocess.run([sys.executable, "-c", _COUNT], input=clip(), capture_output=True)
    assert result.stdout.split()[-2:] == [b"100", b"SourceEnded"]


def test_an_interrupt_is_not_swallowed_inside_ffmpeg():
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + _COUNT
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdin.write(clip())
        child.stdin.flush()
        assert b"97\n" in iter(child.stdout.readline, b"")
        child.send_signal(signal.SIGINT)
        assert child.stdout.read().split()[-1] == b"KeyboardInterrupt"


@pytest.mark.parametrize(("format", "codec"), [*FILES, ("mpegts", "libx264")])
def test_corruption_gives_packets_with_times_or_a_media_error(tmp_path, format, codec):
    delivered = 0
    for seed in range(int(os.environ.get("TEST_CORRUPTIONS", "15"))):
        rng = random.Random(seed)
        data = bytearray(clip(codec, format=format))
        for _ in range(rng.choice([3, 30, 300])):
            at, size = rng.randrange(len(data)), rng.choice([1, 1, 1, 8, 200])
            data[at : at + size] = rng.randbytes(rng.choice([size, size, size, 0]))
        try:
            packets = read(saved(tmp_path, data), whole=seed % 5 == 4)
        except MediaError:
            continue
        assert all(packet.pts is not None for packet in packets)
        delivered += 1
    assert delivered


def test_an_index_error_of_our_own_is_not_the_end_of_the_file(tmp_path, monkeypatch):
    place, calls = Timeline.place, itertools.count()
    monkeypatch.setattr(Timeline, "place", lambda *a: place(*a) if next(calls) < 50 else [][0])
    with pytest.raises(IndexError):
        streams.read(saved(tmp_path, clip()))
