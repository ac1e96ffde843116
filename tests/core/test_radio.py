"""Feeds and references that have sound alone."""

from types import SimpleNamespace

import numpy as np
import pytest

from rerunwatch.core.alignment import sound_following
from rerunwatch.core.alignment.sound_comparison import fit
from rerunwatch.core.errors import MediaError
from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.naming import signatures_of
from rerunwatch.core.history.repeats import Showing
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import make_signatures, read, scan
from rerunwatch.core.references.library import Library
from rerunwatch.core.sound.levels import RATE as LEVELS_RATE
from rerunwatch.core.sound.levels import Sound, measure_levels
from tests.core import sounds
from tests.core.sounds import RATE, faster, music, silence, spot, voice, write
from tests.core.test_sound_sources import without
from tests.core.watching import watched

LONG = spot(2, 16)
MASTERS = {
    "spot": spot(1, 10),
    "dealer": spot(1, 10, line_seed=7),
    "long": LONG,
    "lift": LONG[: 8 * RATE],
}


def wav(path, samples):
    return write(path, [samples], (), "pcm_s16le", rate=RATE)


@pytest.fixture(scope="module")
def signatures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masters")
    return {name: make_signatures(wav(folder / "a.wav", each)) for name, each in MASTERS.items()}


@pytest.fixture(scope="module")
def library(signatures):
    library = Library()
    for name, each in signatures.items():
        library.add(name, 1, each)
    return library


@pytest.fixture
def air(tmp_path, library):
    def air(*parts, speed=1.0):
        aired = faster(np.concatenate([voice(5, 3), *parts, voice(6, 12)]), speed)
        return ended(scan(wav(tmp_path / "feed.wav", aired), library))

    return air


def ended(events):
    events = list(events)
    serials = [(event.airing.serial, event.type == "start") for event in events]
    assert sorted(serials) == [(n, b) for n in sorted({n for n, _ in serials}) for b in (0, 1)]
    return [event.airing for event in events if event.type == "end"]


def differences(airing):
    return [(d.kind, d.reference_start_s, d.reference_end_s) for d in airing.differences]


@pytest.mark.parametrize("speed", [1.0, 1.04])
def test_a_break_is_found_spot_by_spot(air, speed):
    order = ["dealer", "spot", "spot", "lift", "long"]
    airings = air(*(MASTERS[name] for name in order), speed=speed)
    assert [(a.reference, a.complete, a.alternatives) for a in airings] == [
        (name, True, ()) for name in order
    ]
    edges = np.array([3, 13, 23, 33, 41, 57]) / speed
    assert [a.start_s for a in airings] == pytest.approx(edges[:-1], abs=0.1)
    assert [a.end_s for a in airings] == pytest.approx(edges[1:], abs=0.1)
    assert all(a.detected_s - a.start_s < 4 and a.checked == ("sound",) for a in airings)
    assert all(-25 < a.loudness_lufs < -20 for a in airings)


@pytest.mark.parametrize("speed", [1.0, 1.002, 1.03])
def test_a_long_match_is_settled_seldom_and_still_ends_exactly(monkeypatch, speed):
    def heard(samples):
        return Sound(0, measure_levels(samples[:: RATE // LEVELS_RATE].astype(np.float32)))

    known, settled = np.concatenate([voice(21, 50), voice(22, 10)]), []
    track = SimpleNamespace(levels=heard(known).levels, known=(0, 59))
    feed = heard(faster(np.concatenate([known[: 50 * RATE], voice(23, 10)]), speed))
    monkeypatch.setattr(sound_following, "fit", lambda *a: settled.append(a) or fit(*a))
    match = sound_following.SoundAlignment(sound_following.SoundHit(1, 0, track, 0), feed)
    for now_s in range(2, 58):
        match.follow(now_s)
    assert match.over
    assert match.stretch.span == pytest.approx((0, 50 / speed), abs=0.3)
    assert match.stretch.evidence > 15
    assert len(settled) < 20


def test_another_closing_line_is_a_difference(air):
    [airing] = air(spot(2, 16, line_seed=9))
    assert (airing.reference, airing.complete, airing.end_s) == (
        "long",
        False,
        pytest.approx(19, abs=0.1),
    )
    assert differences(airing) == [
        ("sound", pytest.approx(13.5, abs=0.6), pytest.approx(16, abs=0.1))
    ]


@pytest.mark.parametrize(("inside", "kind"), [(silence(4), "silent"), (voice(9, 4), "sound")])
def test_a_spot_with_something_else_inside_is_one_airing(air, inside, kind):
    [airing] = air(LONG[: 6 * RATE], inside, LONG[10 * RATE :])
    assert (airing.reference, airing.complete) == ("long", False)
    assert differences(airing) == [(kind, pytest.approx(6, abs=0.6), pytest.approx(10, abs=0.6))]


def test_a_spot_that_is_cut_short_is_incomplete(air):
    [airing] = air(LONG[: 12 * RATE])
    assert (airing.reference, airing.complete, airing.differences) == ("long", False, ())
    assert airing.reference_end_s == pytest.approx(12, abs=0.3)


def test_a_spots_music_under_other_speech_is_no_airing(air):
    assert air(music(2, 16) + voice(9, 16), music(1, 10) + voice(10, 10)) == []


@pytest.mark.parametrize(("after", "speed"), [("spot", 1.0), ("spot", 1.04), ("silence", 1.0)])
def test_a_spots_whole_music_under_another_voice_is_an_airing_if_it_ends_as_one(air, after, speed):
    other = music(2, 16) + voice(9, 16)
    first, *rest = air(other, MASTERS.get(after, silence(1)), speed=speed)
    assert (first.reference, first.complete, first.alternatives) == ("long", False, ())
    assert differences(first) == [("sound", 0, pytest.approx(16, abs=0.1))]
    assert (first.start_s, first.end_s) == pytest.approx((3 / speed, 19 / speed), abs=0.15)
    assert [(a.reference, a.complete) for a in rest] == [("spot", True)] * (after == "spot")


@pytest.mark.parametrize(
    "bed",
    [
        np.concatenate([music(2, 16), music(3, 1)]),
        music(2, 16)[: 15 * RATE],
        np.concatenate([music(3, 6), music(2, 16)[6 * RATE :]]),
    ],
    ids=["goes on", "stops early", "starts late"],
)
def test_music_that_is_not_just_the_spots_is_no_airing_even_before_a_break(air, bed):
    airings = air(bed + voice(9, len(bed) // RATE), MASTERS["spot"])
    assert [each.reference for each in airings] == ["spot"]


def test_a_spot_that_is_cut_short_ends_once_the_next_has_begun(tmp_path, library):
    aired = np.concatenate([LONG[: 10 * RATE], MASTERS["spot"]])
    outcomes = read(wav(tmp_path / "a.wav", aired), FeedPipeline(library))
    ends = (b.newest_s for b, o in outcomes for event in o.airings if event.type == "end")
    assert 10 < next(ends) < 14.1


def test_what_was_not_received_is_not_called_aired(tmp_path, library):
    [joined] = ended(scan(wav(tmp_path / "a.wav", LONG[2 * RATE :]), library))
    assert (joined.complete, joined.reference_start_s) == (False, pytest.approx(2, abs=0.3))
    (tmp_path / "a.ts").write_bytes(without(sounds.data([LONG]), [0x100], 0.6, 0.75))
    [holed] = ended(scan(tmp_path / "a.ts", library))
    assert (holed.reference, holed.complete) == ("long", False)
    assert differences(holed) == [
        ("missing", pytest.approx(9.6, abs=0.5), pytest.approx(12, abs=0.5))
    ]


def test_the_right_one_of_many_dealers_is_found(tmp_path):
    library = Library()
    for dealer in range(100, 160):
        master = wav(tmp_path / "a.wav", spot(3, 8, line_seed=dealer))
        library.add(str(dealer), 1, make_signatures(master))
    aired = np.concatenate([spot(3, 8, line_seed=dealer) for dealer in (159, 131)] + [voice(6, 4)])
    airings = ended(scan(wav(tmp_path / "feed.wav", aired), library))
    assert [(a.reference, a.complete) for a in airings] == [("159", True), ("131", True)]


def test_a_masters_long_silences_are_trimmed(tmp_path):
    master = np.concatenate([silence(2), spot(1, 5), silence(3)])
    notes = []
    made = make_signatures(
        write(tmp_path / "a.mp3", [master], (), "libmp3lame"), on_note=notes.append
    )
    assert (made.in_s, made.out_s) == pytest.approx((2, 7), abs=0.11)
    assert len(notes) == 2 and made.thumbnail(1).std() > 10


@pytest.mark.parametrize(
    ("samples", "problem"),
    [
        (silence(5), "nothing to recognise"),
        (np.sin(np.arange(5 * RATE) / 3) / 4, "nothing to recognise"),
        (voice(1, 1), "needs 2 s"),
    ],
    ids=["silence", "tone", "short"],
)
def test_sound_that_cannot_be_recognised_is_refused(tmp_path, samples, problem):
    with pytest.raises(MediaError, match=problem):
        make_signatures(wav(tmp_path / "a.wav", samples))


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.wav", "pcm_s24le", {"rf64": "always"}),
        ("a.mp3", "libmp3lame", {}),
        ("a.flac", "flac", {}),
    ],
)
def test_a_truncated_master_is_refused(tmp_path, name, codec, muxer):
    path = write(tmp_path / name, [spot(1, 5)], (), codec, muxer=muxer, rate=RATE)
    assert make_signatures(path).duration_s == pytest.approx(5, abs=0.15)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MediaError, match=r"is truncated: it holds 3\.\d s of its stated 5\.\d s"):
        make_signatures(path)


@pytest.mark.parametrize("stated", [0, 0x7FFF_F024, 0xFFFF_FFFF])
def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path, stated):
    data = (path := wav(tmp_path / "a.wav", spot(1, 5))).read_bytes()
    path.write_bytes(data[:4] + stated.to_bytes(4, "little") + data[8:])
    assert make_signatures(path).duration_s == pytest.approx(5, abs=0.15)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """The spot airs at 10 and 70 s. Gives its file, its reruns, and its history as it is stored."""
    aired = np.concatenate(
        [voice(5, 10), MASTERS["spot"], voice(6, 50), MASTERS["spot"], voice(8, 12)]
    )
    path = wav(tmp_path_factory.mktemp("day") / "a.wav", aired)
    outcomes = [outcome for _, outcome in watched(path, Library(), epoch_s=1000)]
    history = History()
    for segment in (segment for outcome in outcomes for segment in outcome.sealed):
        history.add(Segment(dict(segment.parts)))
    return path, [e.rerun for o in outcomes for e in o.reruns if e.type == "end"], history


def test_what_radio_plays_again_is_a_rerun(day, library):
    path, [rerun], _ = day
    times = rerun.start_s, rerun.end_s, rerun.source_start_s, rerun.delay_s
    assert times == pytest.approx((70, 80, 10, 60), abs=0.25)
    assert not any(outcome.reruns for _, outcome in watched(path, library))


def test_a_simulcast_is_one_rerun(day):
    path, history = day[0], History()
    feeds = [
        watched(path, Library(), history, name, epoch_s) for name, epoch_s in (("a", 0), ("b", 1))
    ]
    events = [event for _, (_, outcome) in zip(*feeds, strict=True) for event in outcome.reruns]
    [rerun] = [event.rerun for event in events if event.type == "end"]
    assert (rerun.source_feed, rerun.start_s, rerun.end_s) == (
        "a",
        pytest.approx(0, abs=0.3),
        pytest.approx(92, abs=0.3),
    )


def test_looking_back_finds_the_version_that_aired(day, library):
    def past(name):
        return [each.airing for step in look_back(day[2], library, name) for each in step]

    assert [(round(a.start_s, 1), a.complete) for a in past("spot")] == [(10, True), (70, True)]
    assert past("dealer") == past("long") == []


def test_a_stretch_of_history_can_be_named(day):
    path, _, history = day
    library = Library()
    library.add("named", 1, signatures_of(history, Showing("one", 1010, 1020)))
    found = [(round(a.start_s, 1), a.complete) for a in ended(scan(path, library))]
    assert found == [(10, True), (70, True)]
    with pytest.raises(MediaError, match="not in the history"):
        signatures_of(history, Showing("one", 1085, 1100))
