"""What is reported for the things that really air."""

from fractions import Fraction
from itertools import chain, product

import numpy as np
import pytest

from rerunwatch.core.recordings import scan
from rerunwatch.core.synthetic import footage
from tests.core.studio import (
    FRAME,
    SIZE,
    airing,
    bars,
    black,
    card,
    clip,
    faded,
    hold,
    part,
    placed,
    summary,
)


def before():
    return clip(900, 3.24)


def after():
    return clip(901, 3)


@pytest.mark.parametrize("codec", ["mpeg2video", "libx264", "libx265"])
def test_a_spot_is_found_to_the_frame_and_announced_early(studio, codec):
    studio.add("spot", spot := clip(1, 6))
    studio.add("other", clip(2, 4))
    start, end = studio.events(before(), spot, after(), codec=codec)
    assert (start.type, start.airing.end_s, start.airing.complete) == ("start", None, False)
    assert 3.24 < start.airing.detected_s < 3.24 + 3
    assert summary([end.airing]) == [airing("spot", 3.24, 9.24, within=0.002)]
    assert (end.airing.coverage, end.airing.speed, end.airing.alternatives) == (1, 1, ())


@pytest.mark.parametrize("fps", [Fraction(24000, 1001), Fraction(30000, 1001), 50])
def test_any_frame_rate(studio, fps):
    studio.add("spot", clip(1, 6))
    pictures = [footage(seed, seconds, fps=fps) for seed, seconds in ((900, 3), (1, 6), (901, 2))]
    assert summary(studio.airings(*pictures, fps=fps)) == [airing("spot", 3, 9, within=0.05)]


@pytest.mark.parametrize("speed", [0.96, 25 / 24, 1.07])
def test_a_changed_speed_is_measured(studio, speed):
    studio.add("spot", spot := clip(1, 12))
    shown = [spot[int(n * speed)] for n in range(int(len(spot) / speed))]
    (found,) = studio.airings(before(), shown, after())
    assert summary([found]) == [airing("spot", 3.24, 3.24 + 12 / speed, within=2 * FRAME)]
    assert found.speed == pytest.approx(speed, abs=0.01)


def test_back_to_back(studio):
    studio.add("spot", spot := clip(1, 5))
    found = studio.airings(spot, spot)
    assert summary(found) == [airing("spot", 0, 5), airing("spot", 5, 10)]


def test_a_one_shot_spot_but_not_the_rest_of_its_shot(studio):
    shot = clip(3, 24, shot_s=24)
    studio.add("spot", spot := part(shot, 8, 14))
    found = studio.airings(part(shot, 0, 8), before(), spot, after(), part(shot, 14, 24))
    assert summary(found) == [airing("spot", 11.24, 17.24)]


def test_a_three_second_bumper(studio):
    studio.add("bumper", bumper := clip(4, 3))
    assert summary(studio.airings(before(), bumper, after())) == [airing("bumper", 3.24, 6.24)]


def test_fades_from_and_to_black_belong_to_the_spot(studio):
    studio.add("spot", spot := faded(clip(1, 7), in_s=1.2, out_s=1.2))
    found = studio.airings(before(), black(0.6), spot, black(1), after())
    assert summary(found) == [airing("spot", 3.84, 10.84)]


def test_black_around_a_reference_need_not_air(studio):
    studio.add("spot", black(2) + clip(1, 5) + black(2))
    assert summary(studio.airings(before(), clip(1, 5), after())) == [airing("spot", 3.24, 8.24)]


def test_a_still_slide_but_not_another_on_its_template(studio):
    slide, other = (
        card(("WEATHER", 0.2, 0.35), (text, 0.1, 0.6)) for text in ("by Acme", "by Zeta")
    )
    studio.add("slide", hold(slide, 5))
    found = studio.airings(before(), hold(slide, 5), after(), hold(other, 5), before())
    assert summary(found) == [airing("slide", 3.24, 8.24), airing("slide", 11.24, 16.24, False)]
    assert [each.kind for each in found[1].differences] == ["lettering"]


@pytest.mark.parametrize(("start_s", "end_s"), [(0, 7), (0, 4.68), (2.52, 8), (1.4, 6.12)])
def test_a_partial_airing_has_exact_ends(studio, start_s, end_s):
    studio.add("spot", spot := clip(1, 8))
    (found,) = studio.airings(before(), part(spot, start_s, end_s), after())
    assert summary([found]) == [airing("spot", 3.24, 3.24 + end_s - start_s, False, 0.002)]
    assert (found.reference_start_s, found.reference_end_s) == pytest.approx((start_s, end_s))
    assert found.coverage == pytest.approx((end_s - start_s) / 8, abs=0.002)


@pytest.mark.parametrize(("resume_s", "complete"), [(4.32, True), (3.6, True), (5, False)])
def test_dropped_or_repeated_pictures_leave_one_airing(studio, resume_s, complete):
    studio.add("spot", spot := clip(1, 9))
    found = studio.airings(before(), part(spot, 0, 4), part(spot, resume_s, 9), after())
    assert summary(found) == [airing("spot", 3.24, 16.24 - resume_s, complete)]


@pytest.mark.parametrize(("codec", "gop"), [("mpeg2video", 12), ("libx264", 50), ("libx265", 25)])
def test_skimming_changes_no_airing(studio, codec, gop):
    studio.add("spot", spot := clip(1, 6))
    parts = clip(902, 14.2), spot, clip(903, 12), part(spot, 2, 6), clip(904, 9)
    path = studio.file(
        chain(*parts), codec=codec, options={"g": str(gop), "sc_threshold": "0"} if gop > 12 else {}
    )
    batches = []
    events = list(scan(path, studio.library, on_batch=batches.append))
    assert sum(batch.skimmed for batch in batches) >= 6
    ends = [event.airing for event in events if event.type == "end"]
    assert summary(ends) == [airing("spot", 14.2, 20.2), airing("spot", 32.2, 36.2, False)]
    assert ends[0].detected_s < 14.2 + 3


@pytest.mark.parametrize(("seconds", "gop"), [(6, 100), (2, 50)])
def test_key_frames_too_far_apart_for_the_library_are_not_skimmed(studio, seconds, gop):
    studio.add("spot", clip(1, seconds))
    path = studio.file(clip(902, 24), codec="libx264", options={"g": str(gop), "sc_threshold": "0"})
    batches = []
    assert list(scan(path, studio.library, on_batch=batches.append)) == []
    assert not any(batch.skimmed for batch in batches)


def test_a_programme_with_breaks_is_one_airing_for_each_part(studio):
    studio.add("show", show := clip(5, 18))
    studio.add("spot", spot := clip(1, 4))
    found = studio.airings(part(show, 0, 7), spot, part(show, 7, 12), after(), part(show, 12, 18))
    assert summary(found) == [
        airing("show", 0, 7, False),
        airing("spot", 7, 11),
        airing("show", 11, 16, False),
        airing("show", 19, 25, False),
    ]
    ranges = [(a.reference_start_s, a.reference_end_s) for a in found if a.reference == "show"]
    assert np.array(ranges) == pytest.approx(np.array([(0, 7), (7, 12), (12, 18)]), abs=FRAME)


def test_blank_and_frozen_pictures_are_no_airings(studio):
    frozen, set_ = clip(6, 1)[0], clip(7, 1)[0]
    rng = np.random.default_rng(1)
    grain = [np.clip(set_ + rng.normal(0, 3, set_.shape), 0, 255).astype("u1") for _ in range(9)]
    studio.add("mixed", clip(1, 2) + black(4) + bars(4) + hold(frozen, 4) + grain * 11 + clip(2, 2))
    studio.add("slide", hold(frozen, 4))
    studio.add("studio", grain * 11)
    pictures = black(12), bars(12), hold(frozen, 20), grain[::-1] * 50, after()
    # Until it has outstayed its length, a frozen picture cannot be told from a slide.
    raised = {(each.type, each.airing.reference) for each in studio.events(before(), *pictures)}
    assert raised <= set(product(("start", "withdrawn"), ("slide", "studio")))


@pytest.mark.parametrize(
    ("size", "box"),
    [
        pytest.param((320, 240), (0, 30, 320, 180), id="letterbox"),
        pytest.param((240, 180), (-40, 0, 320, 180), id="centre cut"),
        pytest.param((320, 240), (-23, 17, 366, 206), id="14:9"),
        pytest.param((240, 192), (0, 0, 240, 192), id="anamorphic"),
        pytest.param((320, 180), (40, 22, 240, 135), id="windowbox"),
        pytest.param((320, 180), (-6, -3, 332, 186), id="overscan"),
        pytest.param((320, 180), (0, 0, 250, 140), id="squeeze-back"),
        pytest.param((320, 180), (70, 0, 250, 154), id="uneven squeeze-back"),
    ],
)
def test_any_framing(studio, size, box):
    studio.add("spot", spot := clip(1, 6))
    framed = placed(spot, box, black(6, size))
    found = studio.airings(clip(900, 3, size), framed, clip(901, 2, size))
    assert summary(found) == [airing("spot", 3, 9)]


@pytest.mark.parametrize(
    ("size", "spot_size", "box"),
    [
        pytest.param((336, 144), SIZE, (40, 0, 256, 144), id="21:9"),
        pytest.param((384, 120), SIZE, (85, 0, 214, 120), id="32:10"),
        pytest.param((256, 256), SIZE, (0, 56, 256, 144), id="square"),
        pytest.param((216, 384), SIZE, (0, 131, 216, 122), id="9:16"),
        pytest.param((216, 384), (240, 180), (0, 111, 216, 162), id="4:3 in 9:16"),
        pytest.param((216, 384), (180, 180), (0, 84, 216, 216), id="square in 9:16"),
        pytest.param((384, 120), (336, 144), (52, 0, 280, 120), id="21:9 in 32:10"),
    ],
)
def test_between_bars_in_a_feed_of_any_shape(studio, size, spot_size, box):
    studio.add("spot", spot := clip(1, 4, spot_size))
    framed = placed(spot, box, black(4, size))
    found = studio.airings(clip(900, 2, size), framed, clip(901, 1, size))
    assert summary(found) == [airing("spot", 2, 6)]


@pytest.mark.parametrize("switch_s", [1, 2.4, 5])
@pytest.mark.parametrize("order", [1, -1], ids=["lifted", "imposed"])
def test_a_centre_cut_that_comes_or_goes_near_an_end(studio, order, switch_s):
    size = (240, 180)
    studio.add("spot", spot := clip(1, 6))
    boxes = [(-40, 0, 320, 180), (0, 22, 240, 135)][::order]
    first, second = (placed(spot, box, black(6, size)) for box in boxes)
    shown = part(first, 0, switch_s) + part(second, switch_s, 6)
    found = studio.airings(clip(900, 2, size), shown, clip(901, 2, size))
    assert summary(found) == [airing("spot", 2, 8)]


def test_a_narrow_reference_in_pillarbox(studio):
    studio.add("spot", spot := clip(1, 6, (240, 180)))
    framed = placed(spot, (40, 0, 240, 180), black(6))
    assert summary(studio.airings(before(), framed, after())) == [airing("spot", 3.24, 9.24)]


def test_a_letterboxed_reference_at_full_height(studio):
    studio.add("spot", placed(spot := clip(1, 6), (0, 30, 320, 180), black(6, (320, 240))))
    assert summary(studio.airings(before(), spot, after())) == [airing("spot", 3.24, 9.24)]


def test_mirrored(studio):
    studio.add("spot", spot := clip(1, 6))
    found = studio.airings(before(), [picture[:, ::-1] for picture in spot], after())
    assert summary(found) == [airing("spot", 3.24, 9.24)]


@pytest.mark.parametrize("seed", range(4))
def test_an_inset_anywhere(studio, seed):
    rng = np.random.default_rng(seed)
    width, height = (np.array([320, 180]) * rng.uniform(0.35, 0.65)).astype(int).tolist()
    box = int(rng.integers(320 - width)), int(rng.integers(180 - height)), width, height
    studio.add("spot", spot := clip(1, 6))
    found = studio.airings(before(), placed(spot, box, clip(50 + seed, 6)), after())
    assert summary(found) == [airing("spot", 3.24, 9.24)]


def test_an_inset_in_a_scene_that_several_references_show(studio):
    studio.add("spot", spot := clip(1, 6))
    for name in "abcd":
        studio.add(name, scene := clip(50, 2, shot_s=2))
    other_moment = 3 * scene[::-1]
    found = studio.airings(before(), placed(spot, (4, 4, 96, 54), other_moment), after())
    assert summary(found) == [airing("spot", 3.24, 9.24)]


def test_a_squeeze_back_that_starts_midway(studio):
    studio.add("spot", spot := clip(1, 10))
    squeezed = placed(part(spot, 5, 10), (0, 0, 230, 130), hold(card(), 5))
    found = studio.airings(before(), part(spot, 0, 5), squeezed, after())
    assert summary(found) == [airing("spot", 3.24, 13.24)]


def test_interlaced(studio):
    studio.add("spot", clip(1, 6))
    fields = np.array([*footage(900, 3, fps=50), *footage(1, 6, fps=50), *footage(901, 2, fps=50)])
    fields[::2, 1::2] = fields[1::2, 1::2]
    found = studio.airings(fields[::2], options={"flags": "+ildct+ilme"})
    assert summary(found) == [airing("spot", 3, 9)]


@pytest.mark.slow
def test_a_reference_longer_than_what_is_remembered(studio):
    size = (96, 54)
    studio.add("film", film := clip(8, 170, size))
    found = studio.airings(clip(900, 3, size), film, clip(901, 3, size))
    assert summary(found) == [airing("film", 3, 173)]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_two_hour_film(studio):
    size = (96, 54)
    studio.add("film", footage(8, 7200, size))
    film = footage(8, 7200, size, fps=25 * 1.001)  # as when 24 a second airs at 23.976
    found = studio.airings(clip(900, 3, size), film, clip(901, 3, size))
    assert summary(found) == [airing("film", 3, 3 + 7207.2, within=2 * FRAME)]
    assert found[0].differences == ()
