"""The rarer rules of HLS, and what packagers and their servers do when they fail."""

import base64
import itertools
import random
import re
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.http import hls, playlists
from rerunwatch.core.sources.http.sequence import Sequence
from tests.core import streams
from tests.core.streams import shown
from tests.core.test_hls import NOON, changing, dated, play, playlist, segments

KEY = '#EXT-X-KEY:METHOD=AES-128,URI="key",IV=0x1'
GAP, CUT = "#EXT-X-GAP", "#EXT-X-DISCONTINUITY"


def encrypt(data, key=b"k" * 16):
    encryptor = Cipher(algorithms.AES(key), modes.CBC((1).to_bytes(16))).encryptor()
    padding = 16 - len(data) % 16
    return encryptor.update(data + bytes([padding]) * padding)


def fragments():
    """A header, and then a fragment for each group of pictures."""
    data = streams.mux(
        streams.pictures(), "libx264", format="mp4", muxer={"movflags": "frag_keyframe+dash"}
    )
    cuts = [0, *(match.start() - 4 for match in re.finditer(b"moof", data))]
    return [data[a:b] for a, b in itertools.pairwise(cuts)]


def master(*uris):
    return "#EXTM3U\n" + "".join(f"#EXT-X-STREAM-INF:BANDWIDTH=1\n{uri}\n" for uri in uris)


def test_gaps_are_not_fetched_and_keep_their_time():
    packets, _, error = play(playlist([0, GAP, 1, GAP, 2, GAP, 3, GAP, 4, 5]), segments())
    assert (shown(packets), error) == ([*range(12), *range(60, 72)], None)


def test_a_live_playlist_of_gaps_says_so():
    index = changing(playlist([0], end=False), playlist([0, *[GAP, 1] * 8], end=False))
    assert "only gaps" in str(play(index, segments(), timeout_s=2)[2])


@pytest.mark.parametrize(("key_first", "is_clear"), [(True, False), (True, True), (False, True)])
def test_a_key_before_a_map_applies_to_it(key_first, is_clear):
    header, *parts = fragments()
    tags = [KEY, '#EXT-X-MAP:URI="header"'][:: 1 if key_first else -1]
    extra = {"/tv/key": "k" * 16, "/tv/header": header if is_clear else encrypt(header)}
    packets, *_ = play(playlist([*tags, 0, 1]), map(encrypt, parts), extra)
    assert shown(packets) == list(range(24))


DRM = '#EXT-X-KEY:METHOD=AES-128,URI="skd://x",KEYFORMAT="com.example.drm"'
EMBEDDED = f"data:text/plain;base64,{base64.b64encode(b'k' * 16).decode()}"


@pytest.mark.parametrize(
    "keys",
    [
        [KEY, DRM],
        [DRM, KEY],
        [KEY.replace("key", EMBEDDED)],
        [KEY.replace("key", "data:," + "%6B" * 16)],
    ],
)
def test_ways_to_give_a_key(keys):
    extra = {"/tv/key": "k" * 16} if KEY in keys else {}
    assert len(play(playlist([*keys, 0, 1]), map(encrypt, segments()), extra)[0]) == 24


def test_a_new_key_at_the_same_address_is_fetched_when_it_is_needed():
    keys = [b"a" * 16, b"a" * 16, b"b" * 16, b"b" * 16]
    served = iter(keys[::2])
    parts = map(encrypt, segments(), keys)
    packets, _, error = play(
        playlist([KEY, 0, 1, KEY, 2, 3]), parts, {"/tv/key": lambda _: next(served)}
    )
    assert (shown(packets), error) == (list(range(48)), None)


def test_variables():
    index = '#EXTM3U\n#EXT-X-DEFINE:NAME="a",VALUE="tv"\n' + master("/{$a}/list?b=1")
    defined = ['#EXT-X-DEFINE:IMPORT="a"', '#EXT-X-DEFINE:QUERYPARAM="b"']
    extra = {"/tv/list": playlist([*defined, "/{$a}/0", "{$b}"])}
    assert len(play(index, segments(), extra)[0]) == 24


def test_a_target_duration_with_a_fraction():
    assert len(play(playlist([0]).replace("DURATION:1", "DURATION:6.0"), segments())[0]) == 12


@pytest.mark.parametrize("broken", [{}, {"/tv/a": playlist(["absent"])}])
def test_a_variant_that_fails_gives_way_to_the_next(broken):
    packets, _, error = play(master("a", "b"), segments(), {"/tv/b": playlist([0, 1]), **broken})
    assert (len(packets), error) == (24, None)


@pytest.mark.parametrize("then", ["fails", "freezes"])
def test_a_redundant_variant_takes_over_with_nothing_lost(then):
    asked = itertools.count()

    def main(request):
        if (number := next(asked)) > 1 and then == "fails":
            return request.reply(b"", 404)
        return playlist([0, 1] if number else [0], end=False)

    extra = {"/tv/a": main, "/tv/b": playlist([0, 1, 2, 3])}
    assert shown(play(master("a", "b"), segments(), extra)[0]) == list(range(48))


def test_a_redirect_that_opens_a_session_is_followed_once():
    sessions = itertools.count()
    lists = {
        f"/tv/session{n}": changing(*(playlist(range(k), end=k == 3) for k in (1, 2, 3)))
        for n in range(9)
    }
    packets, *_ = play(
        lambda r: r.reply(b"", 302, Location=f"session{next(sessions)}"), segments(), lists
    )
    assert (shown(packets), next(sessions)) == (list(range(36)), 1)


def test_a_redirect_whose_target_expires_is_followed_again():
    sessions, asked = itertools.count(), itertools.count()
    lists = {
        "/tv/session0": lambda r: r.reply(b"", 403) if next(asked) else playlist([0], end=False),
        "/tv/session1": playlist([0, 1]),
    }
    packets, *_ = play(
        lambda r: r.reply(b"", 302, Location=f"session{next(sessions)}"), segments(), lists
    )
    assert shown(packets) == list(range(24))


def test_a_packager_that_restarts_under_the_same_names_while_its_numbers_are_low():
    asked = []

    def index(_):
        asked.append(True)
        return [playlist([0], end=False), playlist([0, 1], end=False), playlist([0])][
            len(asked) - 1
        ]

    first = {"/tv/0": lambda _: segments(seed=1 if len(asked) < 3 else 2)[0]}
    packets, track, _ = play(index, segments(), first)
    assert (len(shown(packets)), track.jumps) == (36, 1)


def test_unbroken_mp4_gets_new_demuxers_and_keeps_its_decoder(monkeypatch):
    monkeypatch.setattr(hls, "_MP4_RUN_SEGMENTS", 1)
    header, *parts = fragments()
    entries = ['#EXT-X-MAP:URI="header"', dated(NOON.isoformat()), *range(8)]
    packets, track, _ = play(playlist(entries), parts, {"/tv/header": header})
    assert len({packet.stream for packet in packets}) == 1
    assert max(packet.pos for packet in packets) < len(header) + max(map(len, parts))
    assert (streams.frames(packets)[::12], track.jumps) == (list(range(0, 96, 12)), 0)
    assert sorted(streams.frames(packets)) == list(range(96))
    assert track.date_of(streams.seconds_of(packets[84])) == NOON + timedelta(seconds=84 / 25)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("#EXTINF:1,\na\n" * 1_000_000, "more than 500,000 lines"),
        ("#EXTINF:1,\na\n" * 100_001, "more than 100,000 segments"),
        (f'#EXT-X-DEFINE:NAME="a",VALUE="{"x" * 100_000}"\n' + "{$a}" * 100_000, "16 MiB"),
    ],
    ids=["lines", "segments", "variables"],
)
def test_a_playlist_past_its_limits_is_refused(body, cause):
    with pytest.raises(MediaError, match=cause):
        play(playlist([]) + body, [])


class Packager:
    """Lists two-second segments, five at a time, on a clock that the test moves."""

    def __init__(self, first, is_dated, same_names=False):
        self.first, self.is_dated, self.same_names = first, is_dated, same_names
        self.run, self.listed = 0, []

    def publish(self, start_s, *tags):
        number = self.first + len(self.listed)
        name = f"{0 if self.same_names else self.run}-{number}?{start_s}"
        date = [dated((NOON + timedelta(seconds=start_s)).isoformat())] * self.is_dated
        self.listed.append([*tags, *date, "#EXTINF:2,", name])

    def restart(self):
        self.run, self.first, self.listed = self.run + 1, 0, []

    def playlist(self, behind=0):
        end = max(1, len(self.listed) - behind)
        start = max(0, end - 5)
        head = ["#EXT-X-TARGETDURATION:2", f"#EXT-X-MEDIA-SEQUENCE:{self.first + start}"]
        lines = itertools.chain(head, *self.listed[start:end])
        return playlists.parse("\n".join(lines).encode(), "http://tv/", {})


class Watcher:
    def __init__(self, packager, now):
        self.packager, self.starts, self.losses = packager, [], []
        joined = packager.playlist()
        self.sequence = Sequence(joined, now, self.content)
        self.sequence.remember(joined.segments[-1], self.content(joined.segments[-1]))

    @staticmethod
    def content(segment):
        return segment.media.uri.partition("?")[2].encode()

    def poll(self, now, behind=0):
        new = self.packager.playlist(behind)
        restarted = self.sequence.has_restarted(new)
        for segment, before in self.sequence.advance(new, now, restarted=restarted):
            self.sequence.remember(segment, self.content(segment))
            self.starts.append(int(self.content(segment)))
            self.losses += [before.lost_s] if before and before.lost_s else []


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("event", ["restart", "same names", "discontinuity", "stale copies"])
def test_every_segment_is_taken_once_and_an_outage_keeps_its_length(event, is_dated):
    for seed in range(40):
        rng = random.Random(seed)
        packager = Packager(rng.choice([0, 1400]), is_dated, event == "same names")
        joined, broken = rng.randint(1, 8), rng.randint(9, 12)
        outage_s = 0 if event == "stale copies" else rng.choice([0, 4, 6])
        starts = [2 * n + outage_s * (n >= broken) for n in range(25)]
        for n, start_s in enumerate(starts):
            if n == broken and event in ("restart", "same names"):
                packager.restart()
            packager.publish(start_s, *[CUT] * (n == broken and event == "discontinuity"))
            now = start_s + 2 + rng.random()
            if n == joined - 1:
                watcher = Watcher(packager, now)
            elif n >= joined:
                watcher.poll(now)
                watcher.poll(now + 1, rng.randint(0, 5) * (event == "stale copies"))
        assert watcher.starts == starts[joined:]
        assert len(watcher.losses) == bool(outage_s)
        assert sum(watcher.losses) == pytest.approx(outage_s, abs=0 if is_dated else 1)
