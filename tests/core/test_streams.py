"""Streams as they really are, from bytes to airings: each is found, at the right times."""

import itertools
import random
from fractions import Fraction
from functools import cache

import pytest

from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references.library import Library
from rerunwatch.core.sources.mpegts.tables import H264, MPEG2
from rerunwatch.core.sources.probe import probe
from rerunwatch.core.sources.source import Source
from rerunwatch.core.synthetic import footage
from tests.core import streams
from tests.core.senders import serve
from tests.core.streams import FRAME, SECOND, WRAP, retime, saved, shift

SIZE = (256, 144)
START_S, END_S, LENGTH_S = 4, 12, 15
SPOT = 77
DURING = 200  # a picture in the middle of the airing
TWO_FRAMES = 0.081


@cache
def programme(size=SIZE, fps=25):
    """Filler, the spot, and filler again."""
    parts = [(1, START_S), (SPOT, END_S - START_S), (2, LENGTH_S - END_S)]
    return [picture for seed, seconds in parts for picture in footage(seed, seconds, size, fps)]


@cache
def feed(codec="mpeg2video", start_s=0, end_s=LENGTH_S, size=SIZE, fps=25, **settings):
    pictures = programme(size, fps)[round(start_s * fps) : round(end_s * fps)]
    return streams.mux(pictures, codec, fps=fps, **settings)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    data = streams.mux(footage(SPOT, END_S - START_S, SIZE), "libx264", format="mp4")
    library = Library()
    library.add("spot", 1, make_signatures(saved(tmp_path_factory.mktemp("spot"), data, "a.mp4")))
    return library


@pytest.fixture
def check(library, tmp_path):
    def check(source, earlier_s=0.0, complete=True, margin_s=TWO_FRAMES):
        url = source if isinstance(source, str) else saved(tmp_path, source)
        events = list(scan(url, library))
        assert [event.type for event in events] == ["start", "end"]
        airing = events[-1].airing
        assert (airing.start_s, airing.end_s) == pytest.approx(
            (START_S - earlier_s, END_S - earlier_s), abs=margin_s
        )
        assert complete in (None, airing.complete)

    return check


@pytest.fixture(params=["mpeg2video", "libx264"])
def clean(request):
    return feed(request.param)


def test_joining_in_the_middle_of_a_gop(check, clean):
    check(clean[streams.starts(clean)[17] + 100 :], earlier_s=24 / 25)


def test_a_first_video_pid_that_never_decodes(check):
    noise = streams.scramble(feed(pid=0x50), 0x50, flagged=False)
    check(streams.multiplex({1: {0x50: H264, 0x100: MPEG2}}, {0x50: noise, 0x100: feed()}))


@pytest.mark.parametrize("picture", [50, DURING])
def test_the_timestamp_wrap(check, clean, picture):
    check(shift(clean, (WRAP - picture * FRAME) / SECOND))


@pytest.mark.parametrize("picture", [50, DURING])
@pytest.mark.parametrize("seconds", [30, 7200, -2, -500])
def test_timestamp_jumps(check, clean, seconds, picture):
    check(shift(shift(clean, 1000), seconds, picture))


@pytest.mark.parametrize("every", [2, 3, 7])
def test_missing_timestamps(check, clean, every):
    check(retime(clean, lambda n, *stated: None if n % every == 1 else stated))


def test_timestamps_only_now_and_then(check, clean):
    check(retime(clean, lambda n, *stated: None if n % 12 else stated))


@pytest.mark.parametrize("run", [1, 20])
def test_repeated_timestamps(check, clean, run):
    stated = []

    def stick(picture, *times):
        stated.append(stated[-1] if 30 <= picture % 60 < 30 + run else times)
        return stated[-1]

    check(retime(clean, stick))


@pytest.mark.parametrize(("since", "until"), [(0, 999), (70, 999), (97, 999), (40, 330)])
@pytest.mark.parametrize("codec", ["mpeg2video", "libx264", "libx265"])
def test_timestamps_that_stop_among_b_pictures(check, codec, since, until):
    stated = []

    def stick(picture, *times):
        stated.append(stated[-1] if since < picture < until else times)
        return stated[-1]

    check(retime(feed(codec), stick), margin_s=0.01)


def test_a_variable_frame_rate(check):
    rng = random.Random(1)
    kept = {0, START_S * 25, END_S * 25, *rng.sample(range(LENGTH_S * 25), 250)}
    check(streams.mux(programme(), "libx264", keep=kept.__contains__))


@pytest.mark.parametrize("at_s", [2, 8])
@pytest.mark.parametrize(
    "change",
    [
        {"size": (384, 216)},
        {"size": (192, 144), "aspect": Fraction(16, 9)},
        {"fps": 50},
        {"fps": 30},
        {"codec": "libx264"},
        {"codec": "libx265", "pid": 0x44},
        {"pid": 0x321},
        {"pix_fmt": "yuv422p"},
    ],
    ids=str,
)
def test_a_change_in_mid_stream(check, change, at_s):
    if change.get("size") == (192, 144):  # the same pictures, squeezed
        squeezed = [picture[:, [x * 4 // 3 for x in range(192)]] for picture in programme()]
        rest = streams.mux(squeezed[at_s * 25 :], aspect=change["aspect"])
    else:
        rest = feed(start_s=at_s, **change)
    check(feed(end_s=at_s) + shift(rest, 1000, pid=change.get("pid", 0x100)))


@pytest.mark.parametrize("at_s", [2, 8])
@pytest.mark.parametrize("codec", ["mpeg2video", "libx264"])
def test_a_change_to_a_4_by_3_centre_cut(check, codec, at_s):
    centre = [picture[:, 32:-32] for picture in programme()[at_s * 25 :]]
    check(feed(codec, end_s=at_s) + streams.mux(centre, codec))


@pytest.mark.parametrize(("before", "after"), [((1280, 720), SIZE), (SIZE, (1280, 720))])
def test_a_change_between_high_and_low_definition(check, before, after):
    def part(size, pictures):
        scale = size[0] // SIZE[0]
        return streams.mux(p.repeat(scale, 0).repeat(scale, 1) for p in pictures)

    cut = 50 if before != SIZE else 250
    check(part(before, programme()[:cut]) + part(after, programme()[cut:]))


@pytest.mark.parametrize(
    "settings",
    [
        {"codec": "libx264", "pix_fmt": "yuv420p10le"},
        {"codec": "libx265", "pix_fmt": "yuv420p10le"},
        {"codec": "libx264", "pix_fmt": "yuv422p10le"},
        {"codec": "mpeg2video", "pix_fmt": "yuv422p"},
        {"codec": "mpeg2video", "size": (251, 141)},
        {"codec": "libx264", "size": (251, 141), "pix_fmt": "yuv444p"},
        {"codec": "libx264", "format": "h264"},
    ],
    ids=str,
)
def test_unusual_pictures(check, settings):
    check(feed(**settings))


def test_metadata_that_is_not_utf8(check):
    data = feed()
    check(streams.multiplex({1: {0x100: MPEG2}}, {0x100: data}, {1: b"\x15Caf\xe9\xff"}))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("damage", ["lost", "corrupt"])
def test_packet_loss_and_corrupt_pictures(check, clean, damage, seed):
    rng = random.Random(seed)
    packets = streams.split(clean)
    for index in rng.sample(range(100, len(packets)), 8):
        packets[index] = b"" if damage == "lost" else packets[index][:30] + rng.randbytes(158)
    check(b"".join(packets), complete=None)


def test_an_outage_before_the_airing_does_not_move_it(check, clean):
    at = streams.starts(clean)
    check(clean[: at[20] + 188] + clean[at[70] :])


def test_hls_discontinuities(check):
    cuts = [(0, 4), (4, 8), (8, LENGTH_S)]
    routes = {f"/{a}": feed("libx264", a, b) for a, b in cuts}
    entries = "#EXT-X-DISCONTINUITY\n".join(f"#EXTINF:{b - a},\n{a}\n" for a, b in cuts)
    routes["/tv"] = f"#EXTM3U\n#EXT-X-TARGETDURATION:7\n{entries}#EXT-X-ENDLIST\n"
    with serve(routes) as server:
        check(f"{server}/tv")


@pytest.mark.slow
@pytest.mark.parametrize("path", streams.CAPTURES, ids=str)
def test_recorded_broadcasts(path):
    """Every service that is called watchable decodes, and no time runs backwards or jumps."""
    watchable = [service.number for service in probe(path) if service.watchable]
    assert watchable
    for number in watchable:
        with Source(path, services=[number]) as source:
            packets = list(source.packets())
            times = sorted(map(streams.seconds_of, packets))
            assert max(b - a for a, b in itertools.pairwise(times)) < 0.5
            shown = streams.shown(packets)
            assert shown == sorted(set(shown)) != []
            assert source.tracks[0].jumps == 0


def test_an_outage_inside_the_airing_leaves_it_incomplete(check, clean):
    at = streams.starts(clean)
    check(clean[: at[DURING] + 188] + clean[at[DURING + 25] :], complete=False)
