"""A television airing's sound against its reference's."""

import av
import numpy as np
import pytest

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.sound_verdict import check_sound
from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.decoding.copying import PacketCopy
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import make_signatures, read, scan
from rerunwatch.core.references.library import Library
from rerunwatch.core.sound.levels import RATE as LEVELS_RATE
from rerunwatch.core.sound.levels import Sound, decibels, measure_levels
from rerunwatch.core.sound.stored import decode_mixes, encode_mixes
from rerunwatch.core.sources.source import Source
from tests.core import sounds
from tests.core.sounds import RATE, silence, spot, voice, write
from tests.core.streams import pictures
from tests.core.studio import card, hold
from tests.core.test_sound_sources import assert_plays

SPOT, BEFORE, AFTER = (pictures(seconds, seed) for seed, seconds in ((11, 8), (12, 2), (13, 3)))


@pytest.fixture(scope="module")
def signatures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masters")
    tracks = {"spot": [spot(1)], "other line": [spot(1, line_seed=7)], "mute": []}
    return {
        name: make_signatures(write(folder / f"{name}.mov", own, SPOT, "pcm_s16le"))
        for name, own in tracks.items()
    }


@pytest.fixture
def air(tmp_path, signatures):
    def air(*tracks, known=("spot",), delay_s=0.0, shown=SPOT):
        library = Library()
        for name in known:
            library.add(name, 1, signatures[name])
        around = [np.concatenate([voice(5, 2 + delay_s), each, voice(6, 3)]) for each in tracks]
        path = write(tmp_path / "feed.ts", around, BEFORE + shown + AFTER)
        return [event.airing for event in scan(path, library) if event.type == "end"]

    return air


def squashed(samples):
    """Through a hard limiter and a treble boost."""
    return np.tanh(8 * (samples + 2 * np.diff(samples, prepend=0))) / 4


@pytest.mark.parametrize("delay_s", [-0.48, 0.48])
def test_the_right_sound_passes_however_it_is_processed(air, delay_s):
    [airing] = air(squashed(spot(1)), delay_s=delay_s)
    assert (airing.complete, airing.differences, "sound" in airing.checked) == (True, (), True)


MUTED = np.concatenate([spot(1)[: 3 * RATE], silence(2), spot(1)[5 * RATE :]])


@pytest.mark.parametrize(
    ("aired", "kind", "span"),
    [
        (spot(1, voice_seed=2), "sound", (0, 8)),
        (spot(1, line_seed=7), "sound", (5.5, 8)),
        (silence(8), "silent", (0, 8)),
        (MUTED, "silent", (3, 5)),
    ],
    ids=["another voice", "another line", "silence", "a dropout"],
)
def test_what_differs_is_named_and_placed(air, aired, kind, span):
    [airing] = air(aired)
    [found] = airing.differences
    assert (found.kind, airing.complete, "sound" in airing.checked) == (kind, False, True)
    assert (found.reference_start_s, found.reference_end_s) == pytest.approx(span, abs=0.6)
    assert (airing.loudness_lufs is None) == (not aired.any())


def verdict_on(known, aired, delay_s=0.0):
    """Where the pictures say that 5 s aired at the normal speed, around the sound's middle."""
    feed = np.concatenate([voice(5, 2 + delay_s), aired, voice(6, 3)])
    mix, track = (Sound(0, measure_levels(each[:: RATE // LEVELS_RATE])) for each in (known, feed))
    return check_sound([mix], [track], Line(2 + (len(aired) / RATE - 5) / 2, 1), (0, 5))


@pytest.mark.parametrize("speed", [0.96, 1.04])
@pytest.mark.parametrize("seed", range(1, 4))
def test_a_speed_that_the_pictures_missed_is_no_difference(seed, speed):
    def played(samples):
        return np.interp(np.arange(0, len(samples), speed), np.arange(len(samples)), samples)

    known = voice(seed, 5)
    assert verdict_on(known, played(known)).differing_s == 0
    assert verdict_on(known, played(np.concatenate([known[: 3 * RATE], voice(9, 2)]))).other


@pytest.mark.parametrize("delay_s", [-0.48, 0.12, 0.48])
@pytest.mark.parametrize("seed", range(1, 4))
def test_the_neighbours_of_a_silent_airing_are_not_its_sound(seed, delay_s):
    verdict = verdict_on(voice(seed, 5), silence(5), delay_s)
    assert (verdict.other, len(verdict.silent)) == ([], 1)


def test_other_sound_before_a_silence_is_still_named():
    verdict = verdict_on(voice(1, 5), np.concatenate([voice(9, 2.5), silence(2.5)]))
    assert verdict.other and verdict.silent


def test_any_track_may_be_the_right_one_and_its_loudness_is_given(air):
    [alone], [second] = air(spot(1)), air(spot(3), spot(1) / 2)
    assert second.complete and "sound" in second.checked
    assert alone.loudness_lufs - second.loudness_lufs == pytest.approx(6.0, abs=0.2)


@pytest.mark.parametrize(
    ("left", "right", "spans"),
    [
        (spot(1), spot(1, voice_seed=2), []),
        (2 * voice(3, 8), spot(1), []),
        (spot(1, voice_seed=2), spot(1, line_seed=7), [(5.5, 8)]),
    ],
    ids=["left", "right", "neither"],
)
def test_either_of_two_languages_in_one_stereo_track_may_be_right(
    tmp_path, signatures, left, right, spans
):
    library = Library()
    library.add("spot", 1, signatures["spot"])
    both = [np.concatenate([voice(5, 2), each, voice(6, 3)]) for each in (left, right)]
    path = write(tmp_path / "feed.ts", [both], BEFORE + SPOT + AFTER, layout="stereo")
    [*_, end] = scan(path, library)
    found = [(d.reference_start_s, d.reference_end_s) for d in end.airing.differences]
    assert found == [pytest.approx(span, abs=0.6) for span in spans]
    assert "sound" in end.airing.checked


@pytest.mark.parametrize(
    ("after", "starts"),
    [(voice(1, 3), [2, 5]), (silence(3), [2]), (voice(9, 3), [2])],
    ids=["repeated", "frozen in silence", "frozen over a programme"],
)
def test_sound_tells_a_repeated_slide_from_a_frozen_feed(tmp_path, after, starts):
    slide, library = hold(card(("SALE", 0.3, 0.5), size=SPOT[0].shape[1::-1]), 3), Library()
    library.add("slide", 1, make_signatures(write(tmp_path / "slide.ts", [voice(1, 3)], slide)))
    aired = np.concatenate([voice(5, 2), voice(1, 3), after, voice(6, 3)])
    events = scan(write(tmp_path / "feed.ts", [aired], BEFORE + slide * 2 + AFTER), library)
    found = [(round(e.airing.start_s), e.airing.complete) for e in events if e.type == "end"]
    assert found == [(start_s, True) for start_s in starts]


def test_loudness_is_gated_as_bs_1770_says(air):
    """A 1 kHz tone at full scale on one channel is -3.01 LUFS, and the quiet half is left out."""
    tone = np.sin(2 * np.pi * 1000 * np.arange(4 * RATE) / RATE)
    [airing] = air(np.concatenate([tone / 10, tone / 100]))
    assert airing.loudness_lufs == pytest.approx(-23.2, abs=0.2)  # three blocks lie across the step


@pytest.mark.parametrize(("aired", "name"), [(None, "spot"), (7, "other line")])
def test_sound_decides_between_versions_with_the_same_pictures(air, aired, name):
    [airing] = air(spot(1, line_seed=aired), known=("spot", "other line"))
    assert (airing.reference, airing.complete, airing.alternatives) == (name, True, ())


def test_sound_is_not_called_checked_where_a_side_has_none(air):
    for [airing] in air(), air(spot(1), known=["mute"]):
        assert airing.complete and "sound" not in airing.checked


def test_on_television_sound_alone_makes_no_airing(air):
    assert air(spot(1), shown=pictures(8, 14)) == []


@pytest.mark.slow
def test_a_long_airing_is_checked_to_its_end(tmp_path):
    """It outlasts the sound that a feed keeps."""
    shown, said = sounds.scenes(21, 90), voice(21, 90)
    library = Library()
    library.add("film", 1, make_signatures(write(tmp_path / "film.ts", [said], shown)))
    aired = np.concatenate([said[: 4 * RATE], voice(22, 3), said[7 * RATE : -3 * RATE], silence(3)])
    [*_, end] = scan(write(tmp_path / "feed.ts", [aired], shown), library)
    found = [(d.kind, round(d.reference_start_s)) for d in end.airing.differences]
    assert found == [("sound", 4), ("silent", 87)]
    assert end.airing.loudness_lufs is not None


def test_history_keeps_televisions_sound(tmp_path):
    path = write(tmp_path / "feed.ts", [spot(1)], SPOT)
    pipeline = FeedPipeline(Library(), RerunFinder(history := History(), "one", "one"))
    list(read(path, pipeline))
    pipeline.flush()
    [reel] = history
    assert_plays(reel, spot(1), (0.3, 7.6))
    assert not reel.radio


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.ts", "mp2", {}),
        ("a.ts", "aac", {}),
        ("a.ts", "aac", {"muxer": {"mpegts_flags": "latm"}}),
        ("a.ts", "libopus", {}),
        ("a.mp4", "aac", {}),
        ("radio.mp3", "libmp3lame", {}),
    ],
)
def test_a_clip_has_its_sound_in_time(tmp_path, name, codec, settings):
    shown = () if "radio" in name else sounds.scenes(1, 4)
    path, clip = write(tmp_path / name, [voice(1, 4)], shown, codec, **settings), tmp_path / "clip"
    with Source(path, sound=True) as source, clip.open("wb") as file:
        analyser = Analyser(source.tracks[0].sound)
        for packet in source.packets():
            analyser.push(packet)
        copy = PacketCopy(file, *analyser.intake_at(0), analyser.sound_rings)
        copy.catch_up()
        copy.close()
    with av.open(clip) as opened:
        assert len(opened.streams.audio) == 1
    assert_plays(sounds.heard(clip)[0], voice(1, 4), (0.9, 3), within_s=0.3 if not shown else 0.05)


@pytest.mark.parametrize("seed", range(3))
def test_stored_levels_are_close_and_small(seed):
    levels = measure_levels(spot(seed + 1, 70)[:: RATE // LEVELS_RATE])
    part = encode_mixes([Sound(5, levels)], range(5, 5 + len(levels)))
    [mix] = decode_mixes(part)
    kept, known = decibels(mix.levels(0, mix.count)), decibels(levels)
    assert np.abs(kept - known)[known > known.max(axis=1, keepdims=True) - 35].max() <= 1
    assert len(part) / 70 < 330
