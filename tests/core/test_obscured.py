"""Spots under graphics, zoomed, or between blurred sides."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from PIL import Image, ImageFilter

from rerunwatch.core.matching.obscured_search import ObscuredSearch
from rerunwatch.core.matching.obscured_views import covered_views
from rerunwatch.core.pictures.descriptors import describe, visible
from rerunwatch.core.pictures.planes import HEIGHT, WIDTH, Pictures
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.recordings import scan
from tests.core.studio import Studio, airing, black, card, clip, hold, part, placed, summary

SIZE = WIDE, HIGH = 192, 108
SPOT, BEFORE, AFTER = clip(1, 6, SIZE), clip(2, 5, SIZE), clip(3, 2, SIZE)
UPRIGHT = clip(4, 5, (60, HIGH))
SLIDE = card(("SALE", 0.3, 0.3), ("Acme Ltd", 0.2, 0.75), size=SIZE)
WHOLE = [airing("spot", 5, 11)]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    studio = Studio(tmp_path_factory.mktemp("obscured"))
    studio.add("spot", SPOT)
    studio.add("upright", UPRIGHT)
    studio.add("slide", hold(SLIDE, 5))
    return studio


def under(pictures, region, graphics=None):
    """The region is left, top, width and height, as shares."""
    box = tuple(round(share * side) for share, side in zip(region, SIZE * 2, strict=True))
    graphics = graphics or [card(("NEWS", 0.8, 0.5), colour=(250, 220, 0))] * len(pictures)
    return placed(graphics, box, pictures)


def between_blurred_sides(pictures):
    width = pictures[0].shape[1]
    blurred = (Image.fromarray(p).resize(SIZE).filter(ImageFilter.BoxBlur(9)) for p in pictures)
    return placed(pictures, ((WIDE - width) // 2, 0, width, HIGH), map(np.asarray, blurred))


def covered(found):
    return [
        (each.reference_start_s, each.reference_end_s, *each.region)
        for each in found.differences
        if each.kind == "covered"
    ]


def near(start_s, end_s, region):
    times = (pytest.approx(time, abs=0.3) for time in (start_s, end_s))
    return (*times, *(pytest.approx(share, abs=0.08) for share in region))


@pytest.mark.parametrize(
    ("region", "graphics"),
    [
        pytest.param((0, 0.65, 1, 0.35), None, id="banner"),
        pytest.param((0, 0.4, 1, 0.22), None, id="strap", marks=pytest.mark.slow),
        pytest.param((0.1, 0.62, 0.6, 0.2), None, id="lower third", marks=pytest.mark.slow),
        pytest.param((0, 0.3, 0.32, 0.7), clip(5, 6, (60, 76)), id="interpreter"),
    ],
)
def test_a_spot_under_a_graphic_is_complete_and_covered(studio, region, graphics):
    path = studio.file(chain(BEFORE, under(SPOT, region, graphics), AFTER))
    for skim in (True, False):
        found = [e.airing for e in scan(path, studio.library, skim=skim) if e.type == "end"]
        assert summary(found) == WHOLE
        assert covered(found[0]) == [near(0, 6, region)]


@pytest.mark.parametrize("is_piece_found", [True, False])
def test_a_covered_spot_is_found_by_a_piece_in_the_plain_view_or_by_one_picture(
    studio, monkeypatch, is_piece_found
):
    places = ObscuredSearch._places

    def poorly(search, piece, views, depth):
        found = places(search, piece, views, depth) * is_piece_found
        return [replace(each, view=views[0]) for each in found]

    monkeypatch.setattr(ObscuredSearch, "_places", poorly)
    if is_piece_found:
        monkeypatch.setattr(ObscuredSearch, "by_picture", lambda *_: [])
    path = studio.file(chain(BEFORE, under(SPOT, (0, 0.65, 1, 0.35)), AFTER))
    found = [e.airing for e in scan(path, studio.library, skim=False) if e.type == "end"]
    assert summary(found) == WHOLE


@pytest.mark.parametrize(
    ("start_s", "end_s"),
    [(2.6, 4.6), *(pytest.param(*span, marks=pytest.mark.slow) for span in [(0, 2), (4, 6)])],
)
def test_a_graphic_may_come_and_go(studio, start_s, end_s):
    hidden = under(part(SPOT, start_s, end_s), (0, 0, 1, 0.33))
    found = studio.airings(BEFORE, part(SPOT, 0, start_s), hidden, part(SPOT, end_s, 6), AFTER)
    assert summary(found) == WHOLE
    assert [each[:2] for each in covered(found[0])] == [near(start_s, end_s, ())]


def test_a_spot_between_bars_all_round_is_found_under_a_banner(studio):
    boxed = placed(SPOT, (24, 14, 144, 81), black(6, SIZE))
    found = studio.airings(BEFORE, under(boxed, (0, 0.7, 1, 0.3)), AFTER)
    assert summary(found) == WHOLE
    assert covered(found[0])


@pytest.mark.parametrize("lead_s", [0, 5])
def test_a_spot_found_after_its_first_packets_are_gone_is_whole(tmp_path, monkeypatch, lead_s):
    """Graphics may hide it from the look-ups for longer than a feed's packets are kept."""
    studio, spot = Studio(tmp_path), clip(6, 24, SIZE)
    studio.add("long", spot)
    searches = ObscuredSearch._searches

    def late(search, picture):
        return searches(search, picture) if picture.times[0] > lead_s + 18 else ()

    monkeypatch.setattr(ObscuredSearch, "_searches", late)
    hidden = under(spot, (0, 0.65, 1, 0.35))
    (found,) = studio.airings(part(BEFORE, 0, lead_s), hidden, AFTER)
    assert found.detected_s > lead_s + 18
    assert summary([found]) == [airing("long", lead_s, lead_s + 24)]


def test_a_zoomed_spot_is_found_and_the_next_plain_one_too(studio):
    zoomed = [np.asarray(Image.fromarray(p).resize(SIZE, box=(6, 20, 152, 102))) for p in SPOT]
    found = studio.airings(BEFORE, zoomed, AFTER, SPOT)
    assert summary(found) == [*WHOLE, airing("spot", 13, 19)]
    assert [covered(each) for each in found] == [[], []]


def test_blurred_sides_cover_a_wide_spot_but_not_an_upright_one(studio):
    cut = between_blurred_sides([p[:, 54:-54] for p in SPOT])
    found = studio.airings(BEFORE, cut, between_blurred_sides(UPRIGHT), AFTER)
    assert summary(found) == [*WHOLE, airing("upright", 11, 16)]
    assert [len(covered(each)) for each in found] == [2, 0]


def test_a_slide_whose_name_is_hidden_is_not_guessed(studio):
    hidden = under(hold(SLIDE, 5), (0, 0.62, 1, 0.38))
    assert not [each for each in studio.airings(AFTER, hidden, AFTER) if each.complete]


def test_a_freeze_under_a_banner_is_still_missing(studio):
    frozen = part(SPOT, 0, 3) + hold(SPOT[74], 1.6) + part(SPOT, 4.6, 6)
    (found,) = studio.airings(AFTER, under(frozen, (0, 0.7, 1, 0.3)), AFTER)
    assert (found.complete, found.missing) == (False, (pytest.approx((3, 4.6), abs=0.3),))


@pytest.mark.parametrize("seed", range(4))
def test_what_a_view_hides_makes_no_difference_to_it(seed):
    rng = np.random.default_rng(seed)
    view = covered_views(FULL)[rng.integers(1, len(covered_views(FULL)))]
    pictures = Pictures.blank(2)
    pictures.luma[:] = Image.fromarray(clip(seed, 1, (WIDTH, HEIGHT))[0]).convert("L")
    rows, columns = (
        np.array([any(a * n - 1 < i < b * n for a, b in spans) for i in range(n)])
        for spans, n in ((view.clear.rows, HEIGHT), (view.clear.columns, WIDTH))
    )
    pictures.luma[1][~np.outer(rows, columns)] = 255
    (known, plain), (whole, hidden) = describe(pictures, FULL), describe(pictures, view)
    assert hidden == pytest.approx(whole, abs=1e-4)
    assert 1 - hidden @ visible(known, view) < (1 - plain @ known) / 4


def test_another_end_card_is_not_taken_for_a_graphic(tmp_path):
    studio, body = Studio(tmp_path), part(SPOT, 0, 4)
    studio.add("spot", body + hold(still := AFTER[0], 3))
    (found,) = studio.airings(BEFORE, body, under(hold(still, 3), (0, 0.65, 1, 0.35)), BEFORE)
    assert summary([found]) == [airing("spot", 5, 9, complete=False, within=0.2)]


def test_a_freeze_is_not_taken_for_a_graphic_over_all_that_moves(tmp_path):
    studio, spot = Studio(tmp_path), under(hold(AFTER[0], 6), (0, 0.66, 1, 0.34), SPOT)
    studio.add("spot", spot)
    frozen = part(spot, 0, 2.6) + hold(spot[64], 2.4) + part(spot, 5, 6)
    (found,) = studio.airings(BEFORE, frozen, BEFORE)
    assert (found.complete, [each.kind for each in found.differences]) == (False, ["missing"])
