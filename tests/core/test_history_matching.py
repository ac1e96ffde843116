"""The history's matcher by itself, on reels of made-up descriptors."""

import numpy as np
import pytest

from rerunwatch.core.history.history import History
from rerunwatch.core.history.matches import MAX_WAIT_S
from rerunwatch.core.history.matching import HistoryMatcher
from rerunwatch.core.history.reels import Mark
from rerunwatch.core.history.segments import REPEATED, SEARCHABLE
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.references.signatures import quantise_features

STEP_S, IN_PIECE = 0.12, 10
PIECE_S = STEP_S * IN_PIECE


def scene(seed, pieces, pace=0.25):
    """Each piece's descriptors, which wander as a moving picture's do, and its features."""
    rng = np.random.default_rng(seed)
    rows = [unit(rng.normal(size=TERMS).astype("f"))]
    for _ in range(pieces * IN_PIECE - 1):
        rows.append(unit(rows[-1] + np.float32(pace) * unit(rng.normal(size=TERMS).astype("f"))))
    features = quantise_features(unit(rng.normal(size=(pieces, FEATURES)).astype("f")))
    return list(zip(np.split(np.array(rows), pieces), features, strict=True))


class Feed:
    def __init__(self, history, name):
        self.history, self.reel = history, history.open_reel(name, name)
        self.matcher, self.over, self.now_s = HistoryMatcher(history, self.reel), [], 0.0

    def show(self, pieces):
        for descriptors, features in pieces:
            self.reel.record(Samples(self.now_s + STEP_S * np.arange(IN_PIECE), descriptors))
            marks = [Mark(self.now_s, self.now_s + PIECE_S, SEARCHABLE, features)]
            self.history.add_marks(self.reel, marks)
            self.over += self.matcher.push(marks, last=False)
            self.now_s += PIECE_S
        return self

    def proven(self):
        return [each for each in self.over + self.matcher.push([], last=True) if each.proven]


@pytest.mark.parametrize("seed", range(3))
def test_a_second_showing_is_matched_with_the_first_and_marked(seed):
    spot = scene(seed, 6)
    feed = Feed(History(), "a").show(scene(10, 2) + spot + scene(11, 4) + spot + scene(12, 3))
    matches = feed.proven()  # its last piece is looked up once it is over, and finds it again
    assert matches
    for match in matches:
        assert match.stretch.span == pytest.approx((12 * PIECE_S, 18 * PIECE_S), abs=0.2)
        assert match.delay_s == pytest.approx(10 * PIECE_S, abs=0.05)
        assert not match.is_loop
    assert [n for n, mark in enumerate(feed.reel.open_marks) if mark.flags & REPEATED] == [
        *range(12, 18)
    ]


def test_pieces_that_only_look_alike_are_no_match():
    spot, other = scene(1, 6), scene(2, 6)
    alike = [
        (descriptors, features) for (descriptors, _), (_, features) in zip(other, spot, strict=True)
    ]
    assert Feed(History(), "a").show(spot + scene(11, 4) + alike + scene(12, 3)).proven() == []


def test_a_frozen_picture_is_no_match():
    still = scene(1, 6, pace=0)
    assert Feed(History(), "a").show(still + scene(11, 4) + still + scene(12, 3)).proven() == []


def test_what_goes_round_and_round_is_a_loop():
    feed = Feed(History(), "a").show(scene(1, 4) * 5)
    assert any(match.is_loop for match in feed.proven())
    assert feed.reel.looped_s((0, feed.now_s)) > 0.9 * feed.now_s


def test_of_two_feeds_in_step_only_the_later_name_repeats_the_other():
    history = History()
    first, second = Feed(history, "a"), Feed(history, "b")
    for piece in scene(1, 10):
        second.show([piece])
        first.show([piece])
    assert first.proven() == []
    assert [match.source for match in second.proven()] == [first.reel]


def test_a_match_waits_for_a_stalled_source_and_then_ends():
    history, show = History(), scene(1, 30)
    Feed(history, "a").show(show[:8])
    feed = Feed(history, "b").show(scene(2, 3) + show[:12])
    assert (len(feed.matcher.running), feed.over) == (1, [])
    feed.show(show[12 : 12 + round(MAX_WAIT_S / PIECE_S)])
    assert [match.stretch.end_s for match in feed.over] == [pytest.approx(11 * PIECE_S, abs=0.2)]
