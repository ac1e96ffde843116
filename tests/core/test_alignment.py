"""Comparing descriptors with a track, and finding the stretch that matches."""

import numpy as np
import pytest

from rerunwatch.core.alignment.comparison import Line, compare, fit, targets, without_bias
from rerunwatch.core.alignment.following import SPEEDS, Alignment, Proposal
from rerunwatch.core.alignment.gaps import MOVED_RESIDUAL
from rerunwatch.core.alignment.stretch import extent, measure
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.samples import Samples
from tests.core.tracks import STEP_S, black, feed, held, moving, part, reference, still

SPOT, BEFORE, AFTER = moving(1, 10), moving(2, 2), moving(3, 3)
TRACK, LINE = reference("spot", SPOT).signatures, Line(2.0, 1.0)
DRIFT = 0.08  # radians a second, at which pictures still count as idle


def compared(samples, track=TRACK):
    return compare(track, LINE, samples.times, samples.descriptors)


def stretch_of(samples, cross_gaps=True):
    comparison = compared(samples)
    first, last, ended = extent(comparison, samples.times, 3.0, 1.0, cross_gaps)
    return measure(comparison, samples.times, first, last, TRACK, LINE), ended


@pytest.mark.parametrize("seed", range(6))
def test_a_fit_finds_the_offset_and_the_speed(seed):
    place, speed = int(np.random.default_rng(seed).integers(100)), SPEEDS[seed % 3]
    times = np.arange(40) * 0.12
    seen = SPOT[place + np.rint(times * speed / STEP_S).astype(int)]
    line, _, slack = fit(TRACK, times, seen, 0.0, range(120), SPEEDS)
    assert (line.to_reference(0), line.speed, slack) == (pytest.approx(place * STEP_S), speed, 0)


def test_a_still_fits_at_many_offsets():
    samples, track = feed(still(1, 1)), reference("slide", still(1, 5)).signatures
    assert fit(track, samples.times, samples.descriptors, 0.0, range(50), SPEEDS).slack == 49


def test_the_same_pictures_give_evidence_and_others_score_below_zero():
    samples = feed(BEFORE, SPOT, AFTER)
    comparison, times = compared(samples), samples.times
    assert (comparison.inside == ((times > 1.99) & (times < 11.99))).all()
    assert (comparison.scores[~comparison.inside] == -1).all()
    assert comparison.evidence[comparison.inside][1:].min() > 1  # the first has no change to show
    assert compared(feed(moving(4, 12))).scores.max() < 0


def test_the_same_scene_at_another_moment_looks_alike_but_counts_against():
    comparison = compared(feed(BEFORE, moving(9, 10, scene=1)))
    assert not comparison.unlike[comparison.inside].any()
    assert comparison.evidence[comparison.inside].mean() < -0.3


def test_a_still_matches_but_tells_nothing():
    comparison = compared(feed(BEFORE, still(1, 5)), reference("slide", still(1, 5)).signatures)
    assert comparison.scores[comparison.inside].min() > 0
    assert comparison.telling.max() < 0.05


def test_a_steady_bias_is_taken_out():
    times = 2 + np.arange(len(SPOT)) * STEP_S
    biased = Samples(times, unit(SPOT + 0.2 * still(7, 10)))
    wanted = targets(TRACK, LINE, times)
    before = 1 - np.vecdot(biased.descriptors, wanted)
    after = 1 - np.vecdot(without_bias(TRACK, LINE, biased), wanted)
    assert after.mean() < before.mean() / 10


def test_a_whole_airing_takes_the_references_own_ends():
    stretch, ended = stretch_of(feed(BEFORE, SPOT, AFTER))
    assert (stretch.span, stretch.gaps, ended) == (pytest.approx((2, 12)), (), True)


@pytest.mark.parametrize("scene", [1, 5], ids=["the same scene", "another"])
def test_a_cut_airing_ends_where_something_else_follows(scene):
    stretch, ended = stretch_of(feed(BEFORE, part(SPOT, 0, 6), moving(9, 6, scene), every=1))
    assert (stretch.span, ended) == (pytest.approx((2, 8), abs=STEP_S), True)


def test_a_lone_damaged_picture_is_no_gap():
    samples = feed(BEFORE, SPOT, AFTER)
    samples.descriptors[50] = AFTER[0]
    assert stretch_of(samples)[0].shown == [pytest.approx((2, 12))]


@pytest.mark.parametrize("filler", [black(3), held(SPOT[99], 3)], ids=["black", "frozen"])
def test_a_gap_is_crossed_only_when_asked(filler):
    samples = feed(BEFORE, part(SPOT, 0, 4), filler, part(SPOT, 7, 10), AFTER)
    stretch, _ = stretch_of(samples)
    assert [gap.reference for gap in stretch.gaps] == [pytest.approx((4, 7), abs=0.15)]
    assert stretch.span == pytest.approx((2, 12))
    assert stretch_of(samples, cross_gaps=False)[0].end_s == pytest.approx(6, abs=0.15)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_freeze_in_a_scene_that_only_drifts_is_a_gap(frozen):
    turn = np.arange(len(SPOT))[:, None] * STEP_S * DRIFT
    spot = unit(np.cos(turn) * still(1, 10) + np.sin(turn) * still(2, 10)).astype(np.float32)
    middle = held(spot[99], 3) if frozen else part(spot, 4, 7)
    samples = feed(BEFORE, part(spot, 0, 4), middle, part(spot, 7, 10), AFTER)
    comparison = compared(samples, reference("slow", spot).signatures)
    absent_s = samples.times[comparison.absent] - LINE.origin_s
    shows_s = 4 + MOVED_RESIDUAL**0.5 / DRIFT  # until then, the reference has hardly moved on
    assert [*absent_s[:1], *absent_s[-1:]] == pytest.approx([shows_s, 7] * frozen, abs=0.15)


def test_time_without_pictures_is_missing():
    samples = feed(BEFORE, SPOT, AFTER)
    stretch, _ = stretch_of(samples[(samples.times < 5) | (samples.times > 8)])
    assert stretch.missing_s == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(
    ("sparse", "dropped_s", "missing_s"), [(False, 0.12, 0.12), (True, 0.12, 0), (True, 0.32, 0.32)]
)
def test_a_slip_is_a_gap_unless_guessed_pictures_may_explain_it(sparse, dropped_s, missing_s):
    (track := reference("long", rows := moving(4, 30)).signatures).sparse = sparse
    samples = feed(BEFORE, part(rows, 0, 20), part(rows, 20 + dropped_s, 30), AFTER)
    found = Alignment(track, Proposal(LINE, 1, 3), samples.between(0, 21.9).between)
    for start_s in np.arange(21.9, 33, 1.2):
        found.extend(samples.between(start_s, start_s + 1.2), closely=False)
    assert found.stretch.end_s == pytest.approx(32 - dropped_s, abs=0.1)
    assert found.stretch.missing_s == pytest.approx(missing_s, abs=0.01)
