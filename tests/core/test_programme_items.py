"""A programme that is rerun with other breaks is one item with its parts."""

import random
from itertools import pairwise

import pytest

from rerunwatch.core.history.programmes import join_programmes
from rerunwatch.core.history.repeats import RerunLink, Showing, find_repeats


def items(*evenings):
    """Each evening lists what aired as (video, start, end). Its reruns are found exactly."""
    shown, links = [], []
    for number, evening in enumerate(evenings):
        now_s = 10_000 * number
        for video, start_s, end_s in evening:
            earlier = [(a, b, zero_s) for other, a, b, zero_s in shown if other == video]
            edges = {time for a, b, _ in earlier for time in (a, b) if start_s < time < end_s}
            stretches = []
            for a, b in pairwise(sorted({start_s, end_s, *edges})):
                source_s = next((z for first, last, z in earlier if first <= a < last), None)
                if stretches and stretches[-1][2] == source_s:
                    a = stretches.pop()[0]
                stretches.append((a, b, source_s))
            for a, b, source_s in stretches:
                if source_s is not None:
                    pair = (Showing("one", z + a, z + b) for z in (now_s - start_s, source_s))
                    links.append(RerunLink(str(len(links)), *pair, (True, True)))
            shown.append((video, start_s, end_s, now_s - start_s))
            now_s += end_s - start_s
    return join_programmes(find_repeats(links))


def with_breaks(times, spots, video="film"):
    """The video from the first time to the last, with a spot or more at each of the others."""
    parts = [(video, a, b) for a, b in pairwise(times)]
    breaks = ([(spot, 0, 30) for spot in each.split()] for each in spots)
    return [each for part in parts for each in (part, *next(breaks, ()))]


def lengths(item):
    return [[round(part.length_s) for part in item.parts.get(s, [s])] for s in item.showings]


def test_other_breaks_leave_one_item_and_their_spots_stay_their_own():
    times = 0, 400, 900, 960
    found = items(with_breaks(times, ["a b", "c d"]), with_breaks(times, ["e a f", "g"]))
    assert [(item.length_s, lengths(item)) for item in found] == [
        (960, [[400, 500, 60]] * 2),
        (30, [[30]] * 2),
    ]
    assert found[0].showings == [Showing("one", 0, 1080), Showing("one", 10_000, 11_080)]


@pytest.mark.parametrize("seed", range(30))
def test_breaks_may_lie_anywhere_or_be_left_out(seed):
    rng = random.Random(seed)
    places = rng.sample(range(100, 1500, 50), 9)
    times = [[0, *sorted(places[3 * n :][: rng.randint(not n, 3)]), 1500] for n in range(3)]
    times = times[: rng.randint(2, 3)]
    spots = ([f"{n}-{k}" for k in range(len(own) - 2)] for n, own in enumerate(times))
    [item] = items(*map(with_breaks, times, spots))
    assert lengths(item) == [[b - a for a, b in pairwise(own)] for own in times]
    assert (item.length_s, len(item.whole)) == (1500, len(times))


def test_a_break_that_has_moved_by_a_few_seconds_leaves_no_fragment():
    [item] = items(with_breaks((0, 300, 700), ["a"]), with_breaks((0, 312, 700), ["b"]))
    assert lengths(item) == [[300, 400], [312, 388]]


def test_a_scene_that_a_trailer_uses_is_an_item_but_no_break():
    times, trailer = (0, 300, 700), [("film", 100, 120)]
    found = items(with_breaks(times, ["a"]), with_breaks(times, ["b"]), *[trailer] * 5)
    assert list(map(lengths, found)) == [[[20]] * 7, [[300, 400]] * 2]


def test_a_showing_that_was_joined_late_counts_but_is_not_whole():
    [item] = items(
        with_breaks((0, 300, 700, 1000), ["a", "b"]),
        with_breaks((0, 300, 700, 1000), ["c", "d"]),
        with_breaks((300, 700, 1000), ["e"]),
    )
    assert (len(item.showings), len(item.whole), item.length_s) == (3, 2, 1000)


def test_programmes_that_also_air_apart_stay_apart():
    one, other = with_breaks((0, 600), [], "one"), with_breaks((0, 500), [], "other")
    found = items([*one, ("a", 0, 30), *other], [*other, ("b", 0, 30), *one])
    assert list(map(lengths, found)) == [[[600]] * 2, [[500]] * 2]


def test_long_spots_that_air_in_the_same_order_stay_apart():
    one, other = ("one", 0, 60), ("other", 0, 60)
    assert len(items([one, ("a", 0, 200), other], [one, ("b", 0, 100), other])) == 2
