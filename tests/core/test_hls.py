"""HLS from a real HTTP server."""

import itertools
import re
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.source import Source, SourceEnded
from tests.core import streams
from tests.core.senders import drain, serve
from tests.core.streams import clip, seconds_of, shown

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
LENGTH_S = 0.48  # of a segment: one group of 12 pictures


def segments(seconds=4, **settings):
    """A stream cut before each key frame, as a packager does."""
    data = clip("libx264", seconds, **settings)
    cuts = [0, *streams.key_starts(data)[1:]]
    tables = data[: streams.starts(data)[0]]
    return [(tables if a else b"") + data[a:b] for a, b in itertools.pairwise(cuts)]


def playlist(entries, first=0, end=True):
    """`entries` are tags, and the names of segments."""
    lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
    for entry in map(str, entries):
        lines += [entry] if entry.startswith("#") else [f"#EXTINF:{LENGTH_S},", entry]
    return "\n".join(lines + ["#EXT-X-ENDLIST"] * end) + "\n"


def play(index, parts, extra=None, **settings):
    routes = {f"/tv/{n}": part for n, part in enumerate(parts)}
    with serve({**routes, "/tv/index": index, **(extra or {})}) as server:
        return drain(f"{server}/tv/index", **settings)


def changing(*versions):
    """A live playlist that moves on with each request, and then stays as it is."""
    remaining = itertools.chain(versions, itertools.repeat(versions[-1]))
    return lambda _: next(remaining)


def dated(text):
    return f"#EXT-X-PROGRAM-DATE-TIME:{text}"


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n")])
def test_a_complete_playlist_is_a_recording(save):
    packets, track, error = play(save(playlist(range(8))), segments())
    assert (shown(packets), error) == (list(range(96)), None)
    assert track.date_of(seconds_of(packets[0])) is None


@pytest.mark.parametrize(
    "date", ["2026-03-01T12:00:00Z", "2026-03-01T13:00:00.000+01:00", "2026-03-01T07:00:00-0500"]
)
def test_pictures_are_dated(date):
    rounded = playlist([dated(date), *range(8)]).replace(f"{LENGTH_S},", "1,")
    packets, track, _ = play(rounded, segments())
    for packet, frame in zip(packets, streams.frames(packets), strict=True):
        error = track.date_of(seconds_of(packet)) - (NOON + timedelta(seconds=frame / 25))
        assert abs(error.total_seconds()) < 0.001


@pytest.mark.parametrize("clock_s", [0, 5, 9000])
@pytest.mark.parametrize("advert", [{}, {"number": 9}])
def test_a_discontinuity_is_closed_and_has_its_own_date(clock_s, advert):
    inserted = [streams.shift(part, clock_s) for part in segments(seed=2, **advert)[:2]]
    cut = "#EXT-X-DISCONTINUITY"
    entries = [dated("2026-03-01T12:00:00Z"), 0, 1, cut, dated("2026-03-01T13:00:00Z"), 8, 9]
    packets, track, _ = play(playlist([*entries, cut, 4, 5]), segments() + inserted)
    assert shown(packets) == list(range(72))
    assert track.jumps == 2
    start = seconds_of(packets[0])
    assert track.date_of(start + 0.92) == NOON + timedelta(seconds=0.92)
    assert track.date_of(start + 0.96) == NOON + timedelta(hours=1)


@pytest.mark.parametrize("then", [[], ["#EXT-X-DISCONTINUITY"]])
def test_a_missing_segment_stays_a_gap(then):
    packets, _, error = play(playlist([0, 1, "absent", *then, 3]), segments())
    assert (shown(packets), error) == ([*range(24), *range(36, 48)], None)


def test_segments_that_keep_failing_end_the_source():
    packets, _, error = play(playlist([0, "a", "b", "c", 4]), segments())
    assert (len(packets), str(error)) == (12, "answered HTTP 404 Not Found")


def test_a_live_playlist_is_joined_at_its_end_and_followed_until_it_freezes():
    windows = [playlist(range(n, n + 3), n, end=False) for n in (0, 2, 1, 4)]  # one is stale
    packets, _, error = play(changing(*windows), segments(), timeout_s=2)
    assert shown(packets) == list(range(60))
    assert str(error) == "has a frozen playlist: no new segment for 3 s"


def test_a_playlist_that_is_found_frozen_gives_nothing_unless_it_has_dates():
    with pytest.raises(MediaError, match="frozen"):
        play(playlist([0], end=False), segments(), timeout_s=1)
    with_date = playlist([dated("2026-03-01T12:00:00Z"), 0], end=False)
    assert len(play(with_date, segments(), timeout_s=1)[0]) == 12


@pytest.mark.parametrize(
    ("waits", "sequel"),
    [
        (5, playlist([0, 1])),
        (1, playlist([0, "#EXT-X-DISCONTINUITY", 1])),
        (1, playlist([7], 30)),
    ],
    ids=["late", "after a break", "after a gap"],
)
def test_an_undated_segment_without_a_prompt_sequel_may_be_old_and_is_left_out(waits, sequel):
    index = changing(*[playlist([0], end=False)] * waits, sequel)
    assert len(play(index, segments())[0]) == 12


def test_a_playlist_that_froze_gives_nothing_again_until_it_moves():
    frozen, moving = playlist(range(3), end=False), playlist(range(4))
    with pytest.raises(MediaError, match="frozen"):
        play(frozen, segments(), timeout_s=1, only_new=True)
    packets, _, _ = play(changing(frozen, frozen, moving), segments(), only_new=True)
    assert len(packets) == 12  # one segment


def test_segments_that_left_the_window_unseen_stay_a_gap():
    before = playlist([0], end=False), playlist([0, 1], end=False)
    packets, _, error = play(changing(*before, playlist([30, 31], 30)), segments(16))
    assert shown(packets) == [*range(24), *range(360, 384)]
    assert isinstance(error, SourceEnded)


def test_a_packager_that_restarts_its_numbering():
    before = playlist([5], 5000, end=False), playlist([5, 6], 5000, end=False)
    assert shown(play(changing(*before, playlist([0, 1])), segments())[0]) == list(range(48))


def test_the_cheapest_rendition_that_is_large_enough_is_read():
    variants = {
        "sound": 'BANDWIDTH=64000,CODECS="mp4a.40.2"',
        "large": "BANDWIDTH=5000000,RESOLUTION=1920x1080",
        "tiny": "BANDWIDTH=100000,RESOLUTION=256x144",
        "enough/list?key=1": 'BANDWIDTH=800000,RESOLUTION=640x360,CODECS="avc1.4d401e,mp4a.40.2"',
    }
    master = "#EXTM3U\n" + "".join(f"#EXT-X-STREAM-INF:{v}\n{k}\n" for k, v in variants.items())
    extra = {"/tv/enough/list": playlist(["../0", "/tv/1"])}
    assert len(play(master, segments(), extra)[0]) == 24


def test_addresses_are_relative_to_where_a_redirect_led():
    extra = {"/cdn/list": playlist(["a"]), "/cdn/a": segments()[0]}
    assert len(play(lambda r: r.reply(b"", 302, Location="/cdn/list"), [], extra)[0]) == 12


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_fragmented_mp4_in_byte_ranges_with_dates(honours_ranges):
    data = streams.mux(
        streams.pictures(), "libx264", format="mp4", muxer={"movflags": "frag_keyframe+dash"}
    )
    cuts = [match.start() - 4 for match in re.finditer(b"moof", data)]

    def ranged(request):
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        request.reply(data[first : last + 1], 206)

    entries = [f'#EXT-X-MAP:URI="0",BYTERANGE="{cuts[0]}@0"']
    for n in (1, 2, 3, 0, 1):
        entries += ["#EXT-X-DISCONTINUITY"] * (n == 0) + [dated(f"2026-03-01T12:0{n}:00Z")]
        entries += [f"#EXT-X-BYTERANGE:{cuts[n + 1] - cuts[n]}" + f"@{cuts[n]}" * (n < 2), 0]
    packets, track, _ = play(playlist(entries), [ranged if honours_ranges else data])
    assert shown(packets) == list(range(60))
    assert [track.date_of(seconds_of(packet)) for packet in packets[::12]] == [
        NOON + timedelta(minutes=n) for n in (1, 2, 3, 0, 1)
    ]


def test_aes_128():
    def encrypt(data, iv):
        encryptor = Cipher(algorithms.AES(b"k" * 16), modes.CBC(iv.to_bytes(16))).encryptor()
        padding = 16 - len(data) % 16
        return encryptor.update(data + bytes([padding]) * padding)

    key = '#EXT-X-KEY:METHOD=AES-128,URI="key"'
    index = playlist([key, 0, f"{key},IV=0x{99:032x}", 1, "#EXT-X-KEY:METHOD=NONE", 2], first=7)
    first, second, third, *_ = segments()
    packets, *_ = play(
        index, [encrypt(first, 7), encrypt(second, 99), third], {"/tv/key": "k" * 16}
    )
    assert shown(packets) == list(range(36))


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (playlist(['#EXT-X-KEY:METHOD=SAMPLE-AES,URI="skd://x"', 0]), "is scrambled"),
        ("#EXTM3U\n#EXTINF:-1,One\n0\n", "is a channel list"),
        (playlist([dated("yesterday"), 0]), "cannot be understood"),
        (playlist([]), "is empty"),
        ("<html>Please log in</html>", "is not video"),
    ],
)
def test_playlists_that_cannot_be_played(index, cause):
    with pytest.raises(MediaError, match=cause):
        play(index, segments())


@pytest.mark.parametrize("route", ["segment", "variant", "map", "key", "redirect", "nested"])
def test_a_remote_playlist_cannot_have_local_files_read(tmp_path, route):
    local = streams.saved(tmp_path, clip()).as_uri()
    index = {
        "segment": playlist([local]),
        "variant": f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{local}\n",
        "map": playlist([f'#EXT-X-MAP:URI="{local}"', 0]),
        "key": playlist([f'#EXT-X-KEY:METHOD=AES-128,URI="{local}"', 0]),
        "redirect": lambda r: r.reply(b"", 302, Location=local),
        "nested": playlist([1]),
    }[route]
    cause = "outside HTTP|HTTP 302" if route != "nested" else None
    with pytest.raises(MediaError, match=cause):
        play(index, [clip(), f"ffconcat version 1.0\nfile '{local}'\n"])


def test_only_a_playlist_without_an_end_is_live():
    live = playlist([dated("2026-03-01T12:00:00Z"), 0], end=False)
    routes = {"/0": segments()[0], "/live": live, "/done": playlist([0])}
    with serve(routes) as server, Source(f"{server}/live") as a, Source(f"{server}/done") as b:
        assert (a.live, b.live) == (True, False)
