"""Timestamps as they really are, in real transport streams."""

import os
import random
import threading
from pathlib import Path

import numpy as np
import pytest

from rerunwatch.core.sources.source import Source, SourceEnded
from tests.core import streams
from tests.core.streams import FRAME, SECOND, WRAP, clip, frames, read, retime, saved, shift

CODECS = ["mpeg2video", "libx264", "libx265"]
ALL = list(range(100))


@pytest.fixture(params=CODECS)
def clean(request):
    return clip(request.param)


@pytest.fixture
def times(tmp_path):
    return lambda data: frames(read(saved(tmp_path, data)))


def test_a_clean_stream_keeps_its_order_and_times(clean, tmp_path):
    packets = read(saved(tmp_path, clean))
    assert frames(packets) != ALL  # it has B pictures
    assert streams.shown(packets) == ALL


@pytest.mark.parametrize("picture", [0, 1, 2, 3, 40, 41, 42, 99])
def test_the_33_bit_wrap(clean, times, picture):
    assert times(shift(clean, (WRAP - picture * FRAME) / SECOND)) == times(clean)


@pytest.mark.parametrize("seconds", [11, 3600, 40_000, -0.6, -3, -100, -40_000])
@pytest.mark.parametrize("picture", [36, 37, 38, 39, 40])
def test_a_jump_of_the_clock_is_closed(clean, times, tmp_path, seconds, picture):
    jumped = shift(shift(clean, 200), seconds, picture)
    assert times(jumped) == times(clean)
    with Source(saved(tmp_path, jumped)) as source:
        counts = [source.track_of(packet).jumps for packet in source.packets()]
    assert counts == [0] * picture + [1] * (100 - picture)


def test_long_stills_across_the_wrap_keep_their_length(times):
    step = 9 * SECOND
    slow = retime(
        streams.mux(streams.pictures(), options={"bf": "0"}), lambda n, *_: (n * step,) * 2
    )
    assert times(shift(slow, (WRAP - 50 * step) / SECOND)) == [n * 225 for n in ALL]


@pytest.mark.parametrize("offset_s", [0, 100, 50_000])
@pytest.mark.parametrize("second", CODECS)
def test_spliced_recordings_follow_each_other(clean, tmp_path, second, offset_s):
    data = clean + shift(clip(second, seed=2), offset_s)
    assert streams.shown(read(saved(tmp_path, data))) == list(range(200))


@pytest.mark.parametrize("lost", [7, 60, 330])
def test_lost_data_stays_a_gap(times, lost):
    data = clip(seconds=16)
    at = streams.starts(data)
    damaged = data[: at[30] + 188] + data[at[30 + lost] :]
    assert times(damaged) == times(data)[:31] + times(data)[30 + lost :]


def test_a_scrambled_spell_stays_a_gap(times):
    data = clip(seconds=16)
    start, *_, end = streams.key_starts(data)[2:-2]
    spoilt = data[:start] + streams.scramble(data[start:end]) + data[end:]
    after = len(streams.starts(data[end:]))
    assert times(spoilt)[-after:] == times(data)[-after:]


@pytest.mark.parametrize("missing", [{20}, {21}, {22}, {23}, {1}, {99}, set(range(5, 100, 7))])
def test_missing_timestamps_are_filled_in(clean, times, missing):
    data = retime(clean, lambda n, *stated: None if n in missing else stated)
    assert times(data) == times(clean)


def test_mpeg2_needs_only_a_timestamp_now_and_then(times):
    data = retime(clip(), lambda n, *stated: None if n % 15 else stated)
    assert times(data) == times(clip())


@pytest.mark.parametrize("run", [1, 3, 30])
@pytest.mark.parametrize("codec", ["mpeg2video", "libx264"])
def test_repeated_timestamps_are_spread_out(times, codec, run):
    data = streams.mux(streams.pictures(), codec, options={"bf": "0"})
    stuck = retime(data, lambda n, *t: [x - (n - 20) * FRAME * (20 < n <= 20 + run) for x in t])
    assert times(stuck) == ALL


@pytest.mark.parametrize("picture", [30, 31, 32, 33])
def test_a_repeated_timestamp_among_b_pictures(clean, times, picture):
    stated = []
    data = retime(clean, lambda n, *t: stated.append(t) or stated[n - (n == picture)])
    assert times(data) == times(clean)


@pytest.mark.parametrize("seed", range(20))
def test_corrupt_timestamps_do_not_move_the_timeline(clean, times, seed):
    rng = random.Random(seed)
    flips = {n + rng.randrange(8): 1 << rng.randrange(17, 33) for n in range(5, 80, 20)}
    both = rng.random() < 0.5
    data = retime(
        shift(clean, 1000),
        lambda n, pts, dts: (pts ^ flips.get(n, 0), dts ^ both * flips.get(n, 0)),
    )
    assert times(data) == times(shift(clean, 1000))


@pytest.mark.parametrize("format", ["mpegts", "matroska", "mp4"])
@pytest.mark.parametrize("seed", range(5))
def test_a_variable_frame_rate_is_kept(tmp_path, format, seed):
    rng = random.Random(seed)
    kept = sorted(
        {
            0,
            *rng.sample(range(100), 70),
            *range(300, 330),
            *rng.sample(range(330, 390), 9),
            *range(396, 400),
        }
    )
    data = streams.mux(streams.pictures(16), "libx264", format=format, keep=kept.__contains__)
    assert streams.shown(read(saved(tmp_path, data))) == kept


def test_a_change_of_frame_rate_without_a_jump(tmp_path):
    fast = streams.mux(streams.pictures(), fps=50)
    packets = read(saved(tmp_path, clip() + shift(fast, 4.02)))
    assert streams.shown(packets) == ALL + [100 + n / 2 for n in ALL]


@pytest.mark.slow
def test_thirty_hours_across_the_wrap_with_a_new_pid_every_ten_minutes(tmp_path):
    greys = [np.full((32, 32, 3), 2 * n, np.uint8) for n in ALL]
    minute = {pid: streams.mux(greys * 15, pid=pid) for pid in (0x100, 0x101)}
    os.mkfifo(pipe := tmp_path / "pipe")

    def send():
        with pipe.open("wb") as file:
            for count in range(30 * 60):
                pid = 0x100 + count // 10 % 2
                file.write(shift(minute[pid], 20_000 + 60 * count, pid=pid))

    def usage():
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages, len(list(Path("/proc/self/fd").iterdir()))

    threading.Thread(target=send, daemon=True).start()
    hours, first, last = [], None, 0
    with Source(pipe, timeout_s=60) as source, pytest.raises(SourceEnded):
        for count, packet in enumerate(source.packets(), 1):
            first, last = first or packet.pts, max(last, packet.pts)
            if count % 90_000 == 80_000:
                hours.append(usage())
    assert count == (last - first) / FRAME + 1 == 30 * 90_000
    assert hours[-1] == pytest.approx(hours[0], rel=0.1)
