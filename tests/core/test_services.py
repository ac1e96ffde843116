"""Multiplexes, and transport streams whose layout is damaged or changes."""

import random
from collections import defaultdict

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.mpegts import tables
from rerunwatch.core.sources.mpegts.tables import H264, MPEG2
from rerunwatch.core.sources.probe import probe
from rerunwatch.core.sources.source import AmbiguousService, Service, Source
from tests.core import streams
from tests.core.streams import clip, multiplex, read, saved, scramble, shown

ALL = list(range(100))
NAMES = {1: b"One", 2: b"T\xc2el\xc2e Deux", 3: b"Radio", 4: b"Pay", 5: b"Night", 6: b"One North"}


@pytest.fixture
def mux(tmp_path):
    services = {
        1: {0x100: MPEG2},
        2: {0x200: H264},
        3: {0x300: 0x03},
        4: {0x400: MPEG2},
        5: {0x500: H264},
        6: {0x100: MPEG2},
    }
    videos = {
        0x100: clip(),
        0x200: streams.shift(clip("libx264", pid=0x200), 5000, pid=0x200),
        0x400: scramble(clip(pid=0x400), 0x400),
    }
    return saved(tmp_path, multiplex(services, videos, NAMES))


def by_track(path, services):
    with Source(path, services=services) as source:
        packets = defaultdict(list)
        for packet in source.packets():
            packets[source.track_of(packet).choice].append(packet)
        return packets, source.tracks


def test_probe_says_what_can_be_watched(mux):
    assert probe(mux) == [
        Service(1, "One", 0x100, "mpeg2video", 160, 96),
        Service(2, "Télé Deux", 0x200, "h264", 160, 96),
        Service(3, "Radio", problem="has no video (audio or data only)"),
        Service(4, "Pay", 0x400, "mpeg2video", problem="is scrambled"),
        Service(5, "Night", 0x500, "h264", problem="lists video but sends none"),
        Service(6, "One North", 0x100, "mpeg2video", 160, 96),
    ]


def test_probe_on_sources_with_one_service(tmp_path):
    assert probe(saved(tmp_path, clip("libx264", format="mp4"))) == [
        Service(codec="h264", width=160, height=96)
    ]
    assert [s.problem for s in probe(saved(tmp_path, scramble(clip())))] == ["is scrambled"]
    assert not probe(saved(tmp_path, streams.sound("mpegts", "mp2")))[0].watchable
    with pytest.raises(MediaError, match="does not exist"):
        probe(tmp_path / "absent.ts")


@pytest.mark.parametrize("choice", [2, "2", " 0x2", "Télé Deux", " te\u0301lé  DEUX "])
def test_a_service_is_chosen_by_number_or_name(mux, choice):
    packets = read(mux, services=[choice])
    assert {packet.stream.codec_context.name for packet in packets} == {"h264"}
    assert shown(packets) == ALL


def test_several_services_come_from_one_reading_even_if_they_share_video(mux):
    packets, tracks = by_track(mux, ["One", "2", "One North", "Pay", "Nine"])
    assert {choice: shown(own) for choice, own in packets.items()} == {
        "One": ALL,
        "2": ALL,
        "One North": ALL,
    }
    assert [track.problem for track in tracks[:4]] == [None, None, None, "is scrambled"]
    assert "has no service 'Nine'" in tracks[4].problem


def test_no_choice_among_several_lists_them(mux):
    with pytest.raises(AmbiguousService, match=r"1 \(One\), 2 \(Télé Deux\), 6 \(One North\)$"):
        Source(mux)


def test_a_name_that_two_services_have_is_not_guessed(tmp_path):
    videos = {0x100: clip(), 0x200: clip(pid=0x200)}
    data = multiplex({1: {0x100: MPEG2}, 2: {0x200: MPEG2}}, videos, {1: b"News", 2: b"NEWS"})
    with pytest.raises(AmbiguousService, match=r"1 \(News\), 2 \(NEWS\)"):
        Source(saved(tmp_path, data), services=["news"])


@pytest.mark.parametrize(
    ("services", "cause"),
    [
        (["Nine"], r"has no service 'Nine'; it carries 1 \(One\), 2"),
        ([9], "has no service '9'"),
        ([""], "has no service ''"),
        (["Radio"], "has no video"),
        (["Pay"], "^is scrambled$"),
        (["Night"], "lists video but sends none"),
        (["Pay", "Radio"], "Pay: is scrambled; Radio: has no video"),
    ],
)
def test_a_service_that_cannot_be_watched_says_why(mux, services, cause):
    with pytest.raises(MediaError, match=cause):
        Source(mux, services=services)


def test_the_only_clear_service_needs_no_choice(tmp_path):
    services = {1: {0x200: MPEG2}, 2: {0x100: MPEG2}, 3: {0x300: H264}}
    videos = {0x100: clip(), 0x200: scramble(clip(pid=0x200), 0x200)}
    assert shown(read(saved(tmp_path, multiplex(services, videos)))) == ALL


@pytest.mark.parametrize("fault", ["absent", "scrambled", "noise"])
@pytest.mark.parametrize("seconds", [4, 16])
def test_a_first_video_pid_that_never_decodes_is_passed_over(tmp_path, fault, seconds):
    first = scramble(clip(seconds=seconds, pid=0x50), 0x50, flagged=fault == "scrambled")
    videos = {0x100: clip(seconds=seconds), **({} if fault == "absent" else {0x50: first})}
    path = saved(tmp_path, multiplex({1: {0x50: H264, 0x100: MPEG2}}, videos))
    assert shown(read(path)) == list(range(seconds * 25))
    assert probe(path)[0].pid == 0x100


def test_of_two_good_video_pids_the_first_listed_is_read(tmp_path):
    videos = {0x100: clip(), 0x200: clip("libx264", pid=0x200)}
    packets = read(saved(tmp_path, multiplex({1: {0x200: H264, 0x100: MPEG2}}, videos)))
    assert [packet.stream.codec_context.name for packet in packets] == ["h264"] * 100


def test_video_that_never_decodes_is_named(tmp_path):
    with pytest.raises(MediaError, match="does not decode"):
        Source(saved(tmp_path, scramble(clip("libx264"), flagged=False)))


@pytest.mark.parametrize("codec", ["mpeg2video", "libx264", "libx265"])
def test_a_stream_without_tables(tmp_path, codec):
    data = b"".join(p for p in streams.split(clip(codec)) if streams.pid_of(p) == 0x100)
    assert shown(read(saved(tmp_path, data))) == ALL


@pytest.mark.parametrize("codec", ["mpeg2video", "libx264"])
def test_joining_in_the_middle_of_a_packet_and_a_gop(tmp_path, codec):
    data = clip(codec)
    assert shown(read(saved(tmp_path, data[streams.starts(data)[17] + 77 :]))) == ALL[:76]


@pytest.mark.parametrize(
    "change",
    [{"pid": 0x321}, {"codec": "libx264"}, {"codec": "libx265", "pid": 0x40}, {"number": 7}],
)
@pytest.mark.parametrize("offset_s", [0, 4])
def test_a_change_of_pid_codec_or_service_loses_no_picture(tmp_path, change, offset_s):
    middle = streams.shift(clip(**change), offset_s, pid=change.get("pid", 0x100))
    times = shown(read(saved(tmp_path, clip() + middle + streams.shift(clip(), 2 * offset_s))))
    # The muxer starts each codec at its own delay, and a small step forward is kept.
    assert times == pytest.approx(list(range(300)), abs=1 if offset_s else 0)


def test_a_change_in_one_service_costs_the_others_nothing(tmp_path):
    steady = clip("libx264", seconds=16, pid=0x200)
    cut = streams.starts(steady, 0x200)[100]
    before = multiplex({1: {0x100: MPEG2}, 2: {0x200: H264}}, {0x100: clip(), 0x200: steady[:cut]})
    after = multiplex(
        {1: {0x101: H264}, 2: {0x200: H264}},
        {0x101: clip("libx264", pid=0x101), 0x200: steady[cut:]},
    )
    packets, _ = by_track(saved(tmp_path, before + after), [1, 2])
    assert shown(packets["1"]) == list(range(200))
    assert shown(packets["2"]) == list(range(400))


def test_a_service_that_starts_late_joins_in(tmp_path):
    services = {1: {0x100: MPEG2}, 2: {0x200: MPEG2}}
    data = multiplex(services, {0x100: clip()})
    data += multiplex(services, {0x100: clip(), 0x200: clip(pid=0x200)})
    packets, tracks = by_track(saved(tmp_path, data), [1, 2])
    assert shown(packets["2"]) == ALL
    assert tracks[1].problem is None


def test_a_recording_that_starts_scrambled(tmp_path):
    assert shown(read(saved(tmp_path, scramble(clip(seconds=16)) + clip()))) == ALL


@pytest.mark.parametrize(("before", "after"), [(4, 0), (0, 16)])
def test_packets_of_192_and_204_bytes(tmp_path, before, after):
    data = b"".join(bytes(before) + packet + bytes(after) for packet in streams.split(clip()))
    assert list(map(bytes, read(saved(tmp_path, data), whole=True))) == list(
        map(bytes, read(saved(tmp_path, clip())))
    )


@pytest.mark.parametrize("picture", [0, 50])
def test_stray_bytes_between_packets_lose_nothing(tmp_path, picture):
    at = streams.starts(clip())[picture] if picture else 0
    data = clip()[:at] + random.Random(1).randbytes(5001) + clip()[at:]
    assert shown(read(saved(tmp_path, data))) == ALL


def test_ffmpeg_reads_the_tables_that_are_written(tmp_path):
    listed = dict.fromkeys(range(0x100, 0x130), MPEG2)  # too many for one packet
    video = b"".join(p for p in streams.split(clip()) if streams.pid_of(p) == 0x100)
    with av.open(
        saved(
            tmp_path,
            tables.write_tables({pid: tables.Coding(kind) for pid, kind in listed.items()}) + video,
        )
    ) as container:
        assert [stream.id for stream in container.streams.video] == list(listed)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"M\xc8unchen \x86TV\x87", "München TV"),
        (b"St\xc8o\xf3 2", "Stöð 2"),
        (b"K\xf5rm\xf5z\xf5", "K\u0131rm\u0131z\u0131"),
        (b"\xe1r\xf9 \xecing \xa4\xd4", "Ærø Þing €™"),
        (b"\x15T\xc3\xa9l\xc3\xa9", "Télé"),
        (b"\x01\xbf\xd5\xe0\xd2\xeb\xd9", "Первый"),
        (b"\x10\x00\x02\xc8T1", "ČT1"),
        (b"\x11\x00A\x00B", "AB"),
        (b"\x15bad \xff\n", "bad \ufffd"),
        (b"", ""),
    ],
)
def test_service_names_in_dvb_character_sets(data, text):
    assert tables.decode_text(data) == text


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.sampled_from([(0, 0x00), (0x11, 0x42), (0x20, 0x02)]), st.binary(max_size=400))
def test_any_table_with_a_right_checksum_is_survived(place, body):
    known = tables.Tables()
    for packet in streams.split(
        tables.write_tables({0x100: tables.Coding(MPEG2)}) + tables.write_section(*place, 1, body)
    ):
        known.read(streams.pid_of(packet), packet)
    assert known.streams.keys() <= known.pmt_pids.keys()
    assert all(name.isprintable() for name in known.names.values())


@pytest.mark.parametrize(("pmt_pid", "video_pid"), [(0x10, 0x11), (0x11, 0x12), (0x12, 0x10)])
def test_pids_that_only_dvb_reserves(tmp_path, pmt_pid, video_pid):
    pat = tables.write_section(0, 0x00, 1, b"\0\1" + (0xE000 | pmt_pid).to_bytes(2))
    entry = bytes([MPEG2]) + (0xE000 | video_pid).to_bytes(2) + b"\xf0\0"
    pmt = tables.write_section(pmt_pid, 0x02, 1, b"\xff\xff\xf0\0" + entry)
    video = b"".join(
        packet[:1] + bytes([packet[1] & 0xE0, video_pid]) + packet[3:]
        for packet in streams.split(clip())
        if streams.pid_of(packet) == streams.VIDEO_PID
    )
    path = saved(tmp_path, pat + pmt + video)
    assert shown(read(path)) == list(range(100))
    assert [(found.pid, found.watchable) for found in probe(path)] == [(video_pid, True)]


@pytest.mark.parametrize(("choice", "number"), [("STÖÐ 2", 1), ("KIRMIZI", 2)])
def test_a_name_is_found_in_capitals_that_stand_for_two_letters(tmp_path, choice, number):
    names = {1: b"St\xc8o\xf3 2", 2: b"K\xf5rm\xf5z\xf5"}
    data = multiplex({1: {0x100: MPEG2}, 2: {0x100: MPEG2}}, {0x100: clip()}, names)
    with Source(saved(tmp_path, data), services=[choice]) as source:
        assert source.tracks[0].service.number == number
