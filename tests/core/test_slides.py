"""Slides on one template, with little or nothing to show where one gives way to the next."""

from itertools import accumulate, pairwise

import numpy as np
import pytest

from rerunwatch.core.alignment.comparison import Line, targets
from rerunwatch.core.alignment.following import Proposal
from rerunwatch.core.alignment.visible import seen_in
from rerunwatch.core.analysis.pieces import PIECE_S
from rerunwatch.core.matching.slides import FeedMemory, Slide
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import View
from tests.core.studio import Studio, airing, card, clip, hold, lettered, summary

LENGTH_S, SMALL = 3.2, (256, 144)
TEMPLATES = {"plain": card(("LOCAL OFFERS", 0.2, 0.3)), "photograph": clip(5, 1)[0] // 2}
KNOWN = "Hill Tyres $49", "Oak Roofs $72", "Hill Tyres $69"


def slide(template, text, seconds=LENGTH_S):
    return hold(lettered(TEMPLATES[template], (text, 0.1, 0.6)), seconds)


@pytest.fixture(scope="module", params=TEMPLATES)
def template(request):
    return request.param


@pytest.fixture(scope="module")
def studio(tmp_path_factory, template):
    studio = Studio(tmp_path_factory.mktemp("slides"))
    for text in KNOWN:
        studio.add(text, slide(template, text))
    return studio


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 1, 1)])
def test_slides_back_to_back_or_repeated_each_start_while_they_are_on(studio, template, order):
    slides = [slide(template, KNOWN[number]) for number in order]
    found = studio.airings(clip(900, 1), *slides, clip(901, 2))
    assert summary(found) == [
        airing(KNOWN[number], 1 + LENGTH_S * place, 1 + LENGTH_S * (place + 1))
        for place, number in enumerate(order)
    ]
    assert all(each.detected_s < each.start_s + 2 * PIECE_S < each.end_s for each in found)
    assert not any(each.alternatives for each in found)


def complete(events):
    return [each.airing.reference for each in events if each.type == "end" and each.airing.complete]


def test_another_advertiser_s_slide_is_never_complete(studio, template):
    slides = [slide(template, text) for text in ("Mill Bakery $12", KNOWN[1], "Oak Roofs $27")]
    assert complete(studio.events(clip(900, 1), *slides, clip(901, 2))) == [KNOWN[1]]


def test_a_slide_that_gives_way_to_another_too_soon_is_not_complete(studio, template):
    halves = slide(template, KNOWN[1], 1.8), slide(template, "Oak Roofs $27", 1.4)
    assert complete(studio.events(clip(900, 1), *halves, clip(901, 2))) == []


@pytest.mark.parametrize("lengths", [2.6, 6.5])
def test_a_feed_that_freezes_on_a_slide_shows_it_once(studio, template, lengths):
    held = slide(template, KNOWN[1], lengths * LENGTH_S)
    events = studio.events(clip(900, 1), held, clip(901, 2))
    found = [each.airing for each in events if each.type == "end"]
    assert summary(found) == [airing(KNOWN[1], 1, 1 + LENGTH_S)]


def small_slide(text, seconds=10):
    return hold(card(("LOCAL OFFERS", 0.2, 0.3), (text, 0.1, 0.6), size=SMALL), seconds)


@pytest.mark.parametrize(
    ("speed", "order", "length_s"),
    [
        (25 / 24, (0, 2), 10),
        (25 / 24, (0, 0, 0, 0), 15),
        pytest.param(24 / 25, (0, 0, 0), 10, marks=pytest.mark.slow),
        pytest.param(24 / 25, (0, 0, 0, 0), 30, marks=pytest.mark.slow),
    ],
)
def test_a_run_of_slides_is_found_at_the_feed_s_speed(tmp_path, speed, order, length_s):
    studio, each_s = Studio(tmp_path), length_s / speed
    for number in set(order):
        studio.add(KNOWN[number], small_slide(KNOWN[number], length_s))
    run = [picture for number in order for picture in small_slide(KNOWN[number], length_s)]
    shown = [run[int(number)] for number in np.arange(0, len(run) - 0.5, speed)]
    assert summary(studio.airings(clip(900, 1, SMALL), shown, clip(901, 2, SMALL))) == [
        airing(KNOWN[number], 1 + each_s * place, 1 + each_s * (place + 1), within=0.09)
        for place, number in enumerate(order)
    ]


@pytest.mark.parametrize(
    "order",
    [(0, 0), (0, 1, 1), *(pytest.param(o, marks=pytest.mark.slow) for o in [(1, 1, 0), (1, 0, 0)])],
)
def test_slides_of_two_lengths_on_one_template_are_told_apart(tmp_path, order):
    studio, slides = Studio(tmp_path), [small_slide(KNOWN[0], 5), small_slide(KNOWN[1], 10)]
    for name, pictures in zip(KNOWN, slides, strict=False):
        studio.add(name, pictures)
    events = studio.events(clip(900, 1, SMALL), *(slides[n] for n in order), clip(901, 2, SMALL))
    found = sorted((e.airing for e in events if e.type == "end"), key=lambda each: each.start_s)
    edges = list(accumulate((len(slides[number]) / 25 for number in order), initial=1))
    assert summary(found) == [
        airing(KNOWN[number], *span) for number, span in zip(order, pairwise(edges), strict=True)
    ]


def test_a_freeze_is_no_sped_up_run_on_a_feed_of_normal_speed(tmp_path):
    (studio := Studio(tmp_path)).add("slide", small_slide(KNOWN[0]))
    studio.add("spot", spot := clip(1, 5, SMALL))
    events = studio.events(spot, small_slide(KNOWN[0], 20 * 24 / 25), clip(901, 2, SMALL))
    found = [each.airing for each in events if each.type == "end"]
    assert summary(found) == [airing("spot", 0, 5), airing("slide", 5, 15)]


@pytest.mark.parametrize(("change_s", "start_s", "showing"), [(10.6, 10.6, 0), (9, 11, 1)])
def test_a_slide_starts_where_a_sped_up_one_gives_way(tmp_path, change_s, start_s, showing):
    """The one before may not know its speed yet. No usual speed explains an earlier change."""
    (studio := Studio(tmp_path)).add("slide", slide("plain", KNOWN[0], 10))
    reference, view, times = studio.library["slide"], View(), np.arange(300) / 25
    shown = targets(seen_in(reference.signatures, view), Line(0, 1), np.full(len(times), 5.0))
    shown[times < 0.99] *= -1
    shown[times > change_s - 0.01] *= -1

    def found(seed_s, known):
        samples = Samples(times, shown)[times < seed_s + 0.5]
        proposal = Proposal(Line(0, 1), 1, seed_s)
        return Slide.at(reference, view, proposal, samples.between, known, FeedMemory())

    second = found(11.4, [found(2, [])])
    assert (second.line.origin_s, second.showing) == (pytest.approx(start_s, abs=0.1), showing)
