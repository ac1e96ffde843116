"""A feed with sound keeps a first showing as key frames, and still finds reruns and airings."""

import numpy as np
import pytest

from rerunwatch.core.errors import MediaError
from rerunwatch.core.history import long_reruns
from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.naming import signatures_of
from rerunwatch.core.history.repeats import Showing
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import make_signatures, read, scan
from rerunwatch.core.references.library import Library
from tests.core.sounds import FPS, RATE, silence, spot, voice, write
from tests.core.streams import pictures


def scenes(seed, seconds):
    return pictures(seconds, seed, (128, 72))


SPOT, BEFORE, AFTER, OTHER = (scenes(seed, s) for seed, s in ((11, 10), (12, 8), (13, 5), (14, 8)))
START_S, END_S = 8, 18
SAID = spot(1, 10)


def feed(path, sound=SAID, shown=SPOT, *, around=(BEFORE, AFTER), seed=5, more=()):
    before, after = around
    track = np.concatenate(
        [voice(seed, len(before) / FPS), sound, voice(seed + 1, len(after) / FPS)]
    )
    return write(path, [track, *more], before + shown + after)


def record(history, path, name, epoch_s=0, **settings):
    """Its reruns, and the times at which it was skimmed."""
    pipeline = FeedPipeline(Library(), RerunFinder(history, name, name), **settings)
    pipeline.epoch_s, events, skimmed = epoch_s, [], []
    for batch, outcome in read(path, pipeline):
        events += outcome.reruns
        skimmed += [piece.start_s for piece in batch.pieces if batch.skimmed]
    events += pipeline.flush().reruns
    return [event.rerun for event in events if event.type == "end"], skimmed


def stored(history):
    """As another daemon would load it."""
    loaded = History()
    for segment in (each for reel in history for each in reel.segments):
        loaded.add(Segment(segment.parts))
    return loaded


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    path, history = feed(tmp_path_factory.mktemp("first") / "first.ts"), History()
    reruns, skimmed = record(history, path, "first")
    assert not reruns
    assert np.diff([START_S - 2, *(t for t in skimmed if t > START_S - 2), END_S + 2]).max() < 2
    return path, history


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    library, path = Library(), tmp_path_factory.mktemp("master") / "spot.mov"
    library.add("spot", 1, make_signatures(write(path, [SAID], SPOT, "pcm_s16le")))
    return library


def again(first, path, sound=SAID, shown=SPOT):
    history = stored(first[1])
    feed(path, sound, shown, around=(OTHER, OTHER[:75][::-1]), seed=8)
    return history, record(history, path, "second", 1000)[0]


def past(history, library, name="spot"):
    return [each.airing for step in look_back(history, library, name) for each in step]


def test_a_rerun_of_what_was_skimmed_has_exact_ends_and_can_be_named(first, tmp_path):
    history, [rerun] = again(first, tmp_path / "second.ts")
    times = rerun.start_s, rerun.end_s, rerun.source_start_s, rerun.source_end_s
    assert times == pytest.approx((START_S, END_S) * 2, abs=0.3)
    with pytest.raises(MediaError, match="only as key frames"):
        signatures_of(history, Showing("first", START_S, END_S))
    named = Library()
    showing = Showing("second", 1000 + rerun.start_s, 1000 + rerun.end_s)
    named.add("named", 1, signatures_of(history, showing))
    assert [event.airing.complete for event in scan(first[0], named)] == [False, True]
    assert [each.complete for each in past(history, named, "named")] == [True, True]


def test_the_same_sound_under_other_pictures_is_no_rerun(first, tmp_path):
    assert again(first, tmp_path / "second.ts", shown=scenes(15, 10))[1] == []


@pytest.mark.parametrize("sound", [spot(2, 10), silence(10)], ids=["other", "none"])
def test_the_same_pictures_are_a_rerun_whatever_their_sound(first, tmp_path, sound):
    [rerun] = again(first, tmp_path / "second.ts", sound)[1]
    assert (rerun.start_s, rerun.end_s) == pytest.approx((START_S, END_S), abs=1.5)


def under_banner(picture):
    picture = picture.copy()
    picture[54:] = 110, 20, 20
    return picture


@pytest.mark.parametrize(
    "shown",
    [[*map(under_banner, SPOT)], SPOT[:75] + SPOT[75:76] * 90 + SPOT[165:]],
    ids=["covered", "frozen"],
)
def test_the_sound_carries_a_rerun_whose_pictures_are_damaged(first, tmp_path, shown):
    [rerun] = again(first, tmp_path / "second.ts", shown=shown)[1]
    assert (rerun.start_s, rerun.end_s) == pytest.approx((START_S, END_S), abs=0.4)


def test_a_rerun_does_not_run_on_into_another_slide_of_the_same_design(tmp_path):
    history, found = History(), []
    for number in (0, 1):
        slide = OTHER[0].copy()
        slide[30:38, 40 + 24 * number : 64 + 24 * number] = 255
        after = [slide] * 5 * FPS + scenes(20 + number, 2)
        around = scenes(22 + number, 3), after
        path = feed(tmp_path / "feed.ts", around=around, seed=30 + 2 * number)
        found += record(history, path, str(number), 1000 * number)[0]
    assert [each.end_s for each in found] == [pytest.approx(13, abs=0.4)]


def test_a_slide_is_a_rerun_if_any_track_has_its_sound(tmp_path):
    history, found, slide = History(), [], np.full_like(OTHER[0], 40)
    slide[16:48, 32:80] = 230
    for number, line in enumerate((1, 1, 2)):
        shown = scenes(20 + number, 3) + [slide] * 6 * FPS + scenes(24 + number, 2)
        right = np.concatenate([voice(30 + number, 3), voice(line, 6), voice(34 + number, 2)])
        tracks = [voice(40 + number, 11), right] if number else [right]
        path = write(tmp_path / "feed.ts", tracks, shown)
        found.append(record(history, path, str(number), 1000 * number)[0])
    assert found[0] == found[2] == []
    [rerun] = found[1]
    assert (rerun.start_s, rerun.end_s) == pytest.approx((3, 9), abs=0.4)


def test_a_rerun_does_not_run_back_into_a_slide_that_lasts_longer_than_the_spot(tmp_path):
    history, found = History(), []
    for number in (0, 1):
        slide = OTHER[0].copy()
        slide[30:38, 40 : 48 + 16 * number] = 255
        around = [slide] * 20 * FPS, scenes(20 + number, 2)
        shown, said = SPOT[: 5 * FPS], SAID[: 5 * RATE]
        path = feed(tmp_path / "feed.ts", said, shown, around=around, seed=30 + 2 * number)
        found += record(history, path, str(number), 1000 * number, skim=False)[0]
    assert [each.start_s for each in found] == [pytest.approx(20, abs=0.4)]


@pytest.mark.parametrize("lead", [1, 2])
def test_a_rerun_lasts_through_a_closing_montage_under_other_sound(tmp_path, lead):
    history, found = History(), []
    montage = [each for seed in range(50, 75) for each in scenes(seed, 0.2)[:2]]
    for number in (0, 1):
        around = scenes(22 + number, 2)[number * lead :], scenes(20 + number, 2)
        shown, said = SPOT[: 4 * FPS] + montage, voice(60 + number, 6)
        path = feed(tmp_path / "feed.ts", said, shown, around=around, seed=30 + 2 * number)
        found += record(history, path, str(number), 1000 * number, skim=False)[0]
    assert [each.source_end_s for each in found] == [pytest.approx(8, abs=0.5)]


@pytest.fixture(scope="module")
def programme(tmp_path_factory):
    """It has aired twice. Anything over 8 s is taken to be long."""
    shown, said, history = scenes(40, 36), voice(40, 36), History()
    path = feed(
        tmp_path_factory.mktemp("long") / "feed.ts", said, shown, around=(AFTER, BEFORE[:99])
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_reruns, "LONG_S", 8)
        record(history, path, "first")
        [_], skimmed = record(history, path, "second", 1000)
    assert not [time for time in skimmed if time > 15]  # so that it can be named
    return shown, said, history


def test_a_reference_of_parts_leaves_out_what_lies_between_them(programme, tmp_path):
    shown, said, history = programme
    parts = [Showing("second", 1005, 1013), Showing("second", 1025, 1031)]
    showing, named = Showing("second", 1005, 1031), Library()
    named.add("named", 1, signatures_of(history, showing, parts={showing: parts}))
    joined = shown[: 8 * FPS] + shown[20 * FPS : 26 * FPS]
    path = feed(tmp_path / "feed.ts", said[: 14 * RATE], joined, around=(OTHER[:50], OTHER[50:99]))
    airing = [*scan(path, named)][-1].airing
    assert airing.complete
    assert (airing.start_s, airing.end_s) == pytest.approx((2, 16), abs=0.1)


@pytest.mark.parametrize("ending", ["both", "sound", "pictures"])
def test_a_long_rerun_is_skimmed_once_a_showing_has_been_decoded(
    programme, tmp_path, monkeypatch, ending
):
    monkeypatch.setattr(long_reruns, "LONG_S", 8)
    shown, said, history = programme
    if ending == "sound":  # the pictures go on
        said = np.concatenate([said[: 28 * RATE], voice(41, 8)])
    if ending == "pictures":
        shown = shown[: 28 * FPS] + SPOT[: 8 * FPS]
    path = feed(tmp_path / "feed.ts", said, shown, around=(OTHER[:75], OTHER[75:]), seed=50)
    loaded = stored(history)
    loaded.get("first").copied = history.get("first").copied
    [rerun], skimmed = record(loaded, path, "third", 2000)
    assert len([time for time in skimmed if 20 < time < 28]) > 4
    # Where the sound goes on, only the first showing's key frames tell the end.
    end_s, slack_s = (31, 1) if ending == "pictures" else (39, 0.5)
    assert (rerun.start_s, rerun.source_start_s) == pytest.approx((3, 5), abs=0.4)
    assert (rerun.end_s, rerun.source_end_s) == pytest.approx((end_s, end_s + 2), abs=slack_s)


def test_looking_back_through_key_frames_checks_the_sound(first, library):
    [airing] = past(stored(first[1]), library)
    assert (airing.start_s, airing.end_s) == pytest.approx((START_S, END_S), abs=0.1)
    assert (airing.complete, airing.checked) == (True, ("picture", "sound"))


def test_looking_back_tells_another_closing_line_unless_another_track_may_be_right(
    library, tmp_path
):
    found = []
    for more in ([], [voice(9, 23)]):
        path = feed(tmp_path / "feed.ts", spot(1, 10, line_seed=7), more=more)
        record(history := History(), path, "one")
        [airing] = past(stored(history), library)
        found.append(([each.kind for each in airing.differences], airing.checked))
    assert found == [(["sound"], ("picture", "sound")), ([], ("picture",))]


def test_looking_back_ends_an_airing_that_was_cut_short_with_its_sound(library, tmp_path):
    path = feed(tmp_path / "feed.ts", SAID[: 7 * RATE], SPOT[: 7 * FPS])
    record(history := History(), path, "one")
    [airing] = past(history, library)
    assert not airing.complete
    assert airing.end_s == pytest.approx(START_S + 7, abs=0.3)


def test_every_picture_is_kept_without_sound_and_without_skimming(first, tmp_path):
    mute = write(tmp_path / "mute.ts", [], BEFORE)
    assert record(History(), mute, "mute")[1] == []
    assert record(History(), first[0], "first", skim=False)[1] == []


def test_a_simulcast_is_one_long_rerun(first):
    history, events = History(), []
    pipelines = [FeedPipeline(Library(), RerunFinder(history, name, name)) for name in "ab"]
    pipelines[1].epoch_s = 1
    readers = [read(first[0], pipeline) for pipeline in pipelines]
    clocks = dict.fromkeys(readers, 0)
    while clocks:
        reader = min(clocks, key=clocks.get)
        if step := next(reader, None):
            clocks[reader] = step[0].newest_s + readers.index(reader)
            events += step[1].reruns
        else:
            del clocks[reader]
    events += [event for pipeline in pipelines for event in pipeline.flush().reruns]
    [rerun] = [event.rerun for event in events if event.type == "end"]
    assert rerun.source_feed == "a"
    assert (rerun.start_s, rerun.end_s, rerun.delay_s) == pytest.approx((0, 23, 1), abs=0.5)


def test_a_holding_loop_with_sound_is_no_rerun(tmp_path):
    path = write(tmp_path / "loop.ts", [np.tile(SAID, 4)], SPOT * 4)
    assert record(History(), path, "loop")[0] == []
