"""Sound comes out of every kind of source at the time of its pictures."""

import io
import itertools
import re

import av
import numpy as np
import pytest

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.sound_comparison import compare, fit
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Feedback
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.errors import MediaError
from rerunwatch.core.sound.levels import (
    Sound,
    decibels,
    frames_of,
    is_lost,
    measure_levels,
    mixes_of,
)
from rerunwatch.core.sources.probe import probe
from rerunwatch.core.sources.source import Source
from tests.core import sounds, streams
from tests.core.senders import serve
from tests.core.sounds import data, heard, scenes, voice
from tests.core.streams import saved
from tests.core.test_hls import changing

SOUND_PID = 0x101


def levels_of(samples):
    """Measured without FFmpeg: every other sample, with half a window before the first."""
    return Sound(0, measure_levels(np.concatenate([np.zeros(384, "f4"), samples[::2]])))


def assert_plays(track, samples, span, at_s=0.0, within_s=0.045):
    """This stretch of the samples, whose start lies at `at_s`, is on the track."""
    known, frames = levels_of(samples), frames_of(span)
    line = fit(known, track, frames, [Line(at_s, 1.0)], 1.0)
    comparison = compare(known, track, frames, line)
    assert line.origin_s == pytest.approx(at_s, abs=within_s)
    assert not comparison.lost.any()
    assert comparison.likeness(25).min() > 0.8


@pytest.mark.parametrize(
    ("format", "codec", "settings"),
    [
        ("mpegts", "mp2", {"layout": "stereo"}),
        ("mpegts", "libmp3lame", {"rate": 44_100}),
        ("mpegts", "aac", {}),
        ("mpegts", "aac", {"muxer": {"mpegts_flags": "latm"}}),
        ("mpegts", "ac3", {"layout": "5.1"}),
        ("mpegts", "ac3", {"muxer": {"mpegts_flags": "system_b"}}),
        ("mpegts", "eac3", {}),
        ("mpegts", "eac3", {"muxer": {"mpegts_flags": "system_b"}}),
        ("mpegts", "libopus", {}),
        ("mp4", "aac", {}),
        ("mov", "pcm_s24le", {"layout": "7.1"}),
        ("matroska", "libopus", {}),
        ("mpeg", "mp2", {}),
    ],
)
def test_each_codec_is_heard_with_its_pictures(tmp_path, format, codec, settings):
    file = data([voice(1, 3)], scenes(1, 3), codec, format, **settings)
    [track] = heard(saved(tmp_path, file))
    assert_plays(track, voice(1, 3), (0.3, 2.7))


def test_every_track_is_heard_and_the_packets_stay_video(tmp_path):
    path = saved(tmp_path, data([voice(1, 3), voice(2, 3)], scenes(1, 3)))
    for seed, track in zip((1, 2), heard(path), strict=True):
        assert_plays(track, voice(seed, 3), (0.3, 2.7))
    with_sound, without = (streams.read(path, sound=sound) for sound in (True, False))
    assert [(p.pts, bytes(p)) for p in with_sound] == [(p.pts, bytes(p)) for p in without]


def test_the_mono_tracks_of_a_master_are_mixed(tmp_path):
    left, right, other = voice(1, 3), voice(2, 3), voice(3, 3)
    file = data([left, right, other, 0 * other], scenes(1, 3), "pcm_s24le", "mxf")
    pair, everything = mixes_of(heard(saved(tmp_path, file)))
    assert_plays(pair, left + right, (0.3, 2.7))
    assert_plays(everything, left + right + other, (0.3, 2.7))


@pytest.mark.parametrize("lead_s", [-0.6, 0.6])
@pytest.mark.parametrize("second_start_s", [10, 101.5, 5000])
def test_sound_follows_a_jump_of_the_clock(tmp_path, second_start_s, lead_s):
    """Around the jump, it is sent before its pictures or after them."""
    first = data([voice(1, 4)], scenes(1, 4), start_s=100)
    second = data([voice(2, 4)], scenes(2, 4), start_s=second_start_s)
    packets = streams.split(first + second)
    places = np.arange(len(packets), dtype=float)
    places[[streams.pid_of(p) == SOUND_PID for p in packets]] -= lead_s * len(packets) / 8
    joined = b"".join(packets[n] for n in places.clip(3).argsort(kind="stable"))
    [track] = heard(saved(tmp_path, joined))
    assert_plays(track, voice(1, 4), (0.5, 3.6))
    assert_plays(track, voice(2, 4), (0.5, 3.6), at_s=4)


@pytest.mark.parametrize("pictures", [True, False])
def test_sound_goes_on_through_a_wrap(tmp_path, pictures):
    file = data([voice(1, 4)], scenes(1, 4) if pictures else (), start_s=(1 << 33) // 90_000 - 2)
    assert_plays(heard(saved(tmp_path, file))[0], voice(1, 4), (0.3, 3.6))


def test_a_file_may_hold_all_its_sound_before_its_pictures(tmp_path):
    packets = streams.split(data([voice(1, 80)], scenes(1, 4)))
    ordered = sorted(packets, key=lambda packet: streams.pid_of(packet) == streams.VIDEO_PID)
    assert_plays(heard(saved(tmp_path, b"".join(ordered)))[0], voice(1, 80), (0.3, 3.6))


def without(file, pids, start, end):
    packets = streams.split(file)
    lost = range(int(start * len(packets)), int(end * len(packets)))
    return b"".join(
        p for n, p in enumerate(packets) if not (n in lost and streams.pid_of(p) in pids)
    )


def test_sound_that_was_lost_is_told_from_sound_that_was_not_sent(tmp_path):
    file = data([voice(1, 20)], scenes(1, 4) * 5)
    middle = frames_of((9, 11))

    def levels(stream):
        return heard(saved(tmp_path, stream))[0].levels(middle.start, middle.stop)

    unsent = levels(without(file, [SOUND_PID], 0.3, 0.7))
    assert not is_lost(unsent).any() and decibels(unsent).max() < -100
    assert is_lost(levels(without(file, [SOUND_PID, streams.VIDEO_PID], 0.3, 0.7))).all()
    assert is_lost(levels(streams.scramble(file, SOUND_PID))).all()
    assert is_lost(levels(streams.scramble(file, SOUND_PID, flagged=False))).all()


@pytest.mark.parametrize("all_sound", [False, True])
def test_a_feed_is_silent_only_while_every_track_is(tmp_path, all_sound):
    quiet, said = sounds.silence(4), voice(1, 4)
    tracks = np.concatenate([said, quiet, quiet]), np.concatenate([quiet, said, quiet])
    with Source(saved(tmp_path, data(tracks, scenes(1, 4) * 3)), sound=True) as source:
        analyser = Analyser(source.tracks[0].sound, all_sound=all_sound)
        found = [(b.newest_s, b.silent, bool(b.sound)) for b in batches(source, analyser)]
    assert not any(silent for time, silent, _ in found if time < 8)
    assert {silent for time, silent, _ in found if time > 10.5} == {True}
    assert {decoded for *_, decoded in found} == {all_sound}


def test_a_second_track_is_decoded_only_once_it_is_listened_to(tmp_path):
    first, second = np.concatenate([voice(1, 4), sounds.silence(8)]), voice(2, 12)
    with Source(saved(tmp_path, data([first, second], scenes(1, 4) * 3)), sound=True) as source:
        analyser, runs = Analyser(source.tracks[0].sound), []
        for batch in batches(source, analyser):
            assert not batch.silent
            runs += [batch.sound] if batch.sound else []
            if batch.sound and analyser.newest_s < 8:
                assert [bool(run) for run in batch.sound] == [True, False]
            analyser.apply(Feedback(all_sound=True, listen_s=2 if batch.newest_s >= 8 else None))
    one, other = (Sound.join(track) for track in zip(*runs, strict=True))
    assert_plays(one, first, (0.5, 3.5))
    assert_plays(other, second, (2.2, 11.5))


def packed(samples, start_s):
    """Segments of packed audio: ADTS behind an ID3 tag that has its time."""
    with av.open(io.BytesIO(data([samples], (), "aac", "adts"))) as file:
        frames = [bytes(packet) for packet in file.demux() if packet.size][1:]  # less the priming
    owner = b"com.apple.streaming.transportStreamTimestamp\0"
    for first in range(0, len(frames), 47):
        body = owner + round((start_s + first * 1024 / 48_000) * 90_000).to_bytes(8)
        tag = b"PRIV" + len(body).to_bytes(4) + bytes(2) + body
        yield b"ID3\4\0\0" + len(tag).to_bytes(4) + tag + b"".join(frames[first : first + 47])


def in_segments(file, count):
    packets = streams.split(file)
    cuts = [n for n, packet in enumerate(packets) if streams.pid_of(packet) == 0]
    cuts = [0, *cuts[:: len(cuts) // count][1:count], len(packets)]
    return [b"".join(packets[a:b]) for a, b in itertools.pairwise(cuts)]


def playlist_routes(name, segments):
    lines = [f"#EXTINF:1,\n{name}{number}" for number in range(len(segments))]
    text = "\n".join(["#EXTM3U", "#EXT-X-TARGETDURATION:1", *lines, "#EXT-X-ENDLIST"])
    return {f"/{name}": text} | {f"/{name}{n}": segment for n, segment in enumerate(segments)}


MASTER = """#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="Packed",URI="packed"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="Main",DEFAULT=YES,URI="main"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="Gone",URI="gone"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="b",NAME="Another variant's",URI="main"
#EXT-X-STREAM-INF:BANDWIDTH=1,AUDIO="a"
video
"""


def test_hls_with_sound_in_playlists_of_its_own():
    routes = {
        "/master": MASTER,
        **playlist_routes("video", in_segments(data([], scenes(1, 4), start_s=50), 4)),
        **playlist_routes("main", in_segments(data([voice(1, 4)], (), "aac", start_s=50), 4)),
        **playlist_routes("packed", list(packed(voice(2, 4), 50))),
    }
    with serve(routes) as server:
        main, second, gone = heard(f"{server}/master")
    assert_plays(main, voice(1, 4), (0.3, 3.6))
    assert_plays(second, voice(2, 4), (0.3, 3.6))
    assert is_lost(gone.levels(0, 100)).all()


def fragments(file):
    """The header and the fragments of an MP4."""
    cuts = [match.start() - 4 for match in re.finditer(b"moof", file)]
    return [file[a:b] for a, b in itertools.pairwise([0, *cuts, len(file)])]


def test_live_hls_in_fragmented_mp4_with_sound_apart():
    muxer = {"movflags": "empty_moov+default_base_moof+delay_moov", "frag_duration": "960000"}
    files = {
        "video": fragments(data([], scenes(1, 4), format="mp4", video="mpeg4", muxer=muxer)),
        "main": fragments(data([voice(1, 4)], (), "aac", "mp4", muxer=muxer)),
    }
    routes = {"/master": MASTER.replace('URI="packed"', "").replace('URI="gone"', "")}
    for name, (header, *parts) in files.items():
        routes |= playlist_routes(name, parts)
        whole = routes[f"/{name}"].replace(
            "\n#EXTINF", f'\n#EXT-X-MAP:URI="{name}-map"\n#EXTINF', 1
        )
        routes |= {
            f"/{name}-map": header,
            f"/{name}": changing(whole.partition(f"\n#EXTINF:1,\n{name}1")[0], whole),
        }
    with serve(routes) as server:
        [track] = heard(f"{server}/master")
    assert_plays(track, voice(1, 4), (0.3, 3.6), within_s=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_damaged_sound_raises_nothing_and_is_heard_again_after_the_damage(tmp_path, seed):
    codec, muxer = [("mp2", {}), ("aac", {}), ("aac", {"mpegts_flags": "latm"}), ("ac3", {})][
        seed % 4
    ]
    packets = streams.split(
        data([voice(1, 8)], scenes(1, 4) * 2 * (seed % 3 > 0), codec, muxer=muxer)
    )
    own = [n for n, p in enumerate(packets) if streams.pid_of(p) == SOUND_PID - (seed % 3 == 0)]
    rng = np.random.default_rng(seed)
    for number in own[len(own) // 8 : len(own) // 2]:
        damaged = np.frombuffer(packets[number], np.uint8).copy()
        damaged[rng.integers(4, 188, 6)] = rng.integers(0, 256, 6)
        packets[number] = damaged.tobytes() * (rng.random() < 0.9)
    [track] = heard(saved(tmp_path, b"".join(packets)))
    # Radio has only its own timestamps to keep time by, and those are damaged too.
    assert_plays(track, voice(1, 8), (6, 7.5), within_s=0.045 if seed % 3 else 0.9)


def test_radio_from_hls_with_packed_audio():
    with serve(playlist_routes("radio", list(packed(voice(1, 4), 50)))) as server:
        assert_plays(heard(f"{server}/radio")[0], voice(1, 4), (0.3, 3.6))


@pytest.mark.parametrize(
    ("format", "codec"), [("mp3", "libmp3lame"), ("adts", "aac"), ("ogg", "libopus")]
)
def test_radio_from_icecast(format, codec):
    file = data([voice(1, 4)], (), codec, format)
    with serve({"/live": lambda request: request.reply(file, Content_Length=None)}) as server:
        assert_plays(heard(f"{server}/live")[0], voice(1, 4), (0.3, 3.6))


def test_the_radio_of_a_multiplex_is_read_only_if_it_is_chosen(tmp_path):
    radio = data([voice(1, 4)], muxer={"mpegts_start_pid": "512", "pes_payload_size": "0"})
    services, parts = {1: {0x100: 2}, 2: {512: 3}}, {0x100: streams.clip(), 512: radio}
    path = saved(tmp_path, streams.multiplex(services, parts, {1: b"TV", 2: b"Talk"}))
    found = [(each.name, each.radio, each.watchable) for each in probe(path, sound=True)]
    assert found == [("TV", False, True), ("Talk", True, True)]
    assert_plays(heard(path, services=["talk"])[0], voice(1, 4), (0.3, 3.6))
    assert heard(path) == []
    with pytest.raises(MediaError, match="has no video"):
        Source(path, services=["talk"])


def test_television_that_loses_its_video_does_not_become_radio(tmp_path):
    later = data([voice(2, 4)], muxer={"mpegts_start_pid": str(SOUND_PID)}, start_s=4)
    packets = streams.read(saved(tmp_path, data([voice(1, 4)], scenes(1, 4)) + later), sound=True)
    assert {type(packet.stream) for packet in packets} == {av.VideoStream}
