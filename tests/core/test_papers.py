"""The papers' equations on values worked out independently, and their place in the live path."""

from contextlib import contextmanager
from dataclasses import replace
from math import log, sqrt

import numpy as np
import pytest
import pywt

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.index.pieces import lsi_basis
from rerunwatch.core.matching.candidates import Lookup
from rerunwatch.core.pictures import appearance, motion
from rerunwatch.core.pictures.views import FULL, cosine_matrix
from rerunwatch.core.pictures.wavelet import approximation_matrix, distances
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.sources.source import Source
from tests.core.studio import bars, black, card, clip, hold


def batches_of(path):
    with Source(path) as source:
        return list(batches(source, Analyser()))


def pieces_of(path):
    return [piece for batch in batches_of(path) for piece in batch.pieces]


def vectors(*rows):
    return np.array(list(rows), motion.VECTOR)


def shares(*cells):
    result = np.zeros((motion.CELLS, motion.BINS), np.float32)
    for number, cell in enumerate(cells):
        result[number, : len(cell)] = cell
    return result


def test_equation_1_rounds_to_the_nearest_bin():
    x, y = np.array([[0, 2.4, 2.5, -2.6, 7.6, 90], [0, 0, 0, 0, -7.4, -90]], np.float32)
    v, u = np.divmod(motion.quantise(x, y), 5)
    assert list(zip(u - 2, v - 2, strict=True)) == [
        (0, 0),
        (0, 0),
        (1, 0),
        (-1, 0),
        (2, -1),
        (2, -2),
    ]


def test_equation_2_counts_at_the_paper_s_size_and_pace():
    # At twice the size and twice the interval, 20 pixels (40 half pixels) are the paper's 5.
    moving, still, edge = (-1, 48, 112, 40, 0, 2), (-1, 48, 112, 0, 0, 2), (-1, 8, 112, 40, 0, 2)
    field = motion.Field(0, 0.2, vectors(moving, moving, moving, still, edge).tobytes(), 704, 480)
    found = motion.distributions(motion.count([field]))
    assert (found[0, 13], found[0, 12], found.sum()) == (0.75, 0.25, 1)


def test_equation_3_sums_the_cells():
    expected = log(2) + (0.25 * log(4) + 0.75 * log(4 / 3))
    assert motion.entropy(shares([0.5, 0.5], [0.25, 0.75], [1])) == pytest.approx(expected)


def test_equations_5_and_6():
    one, other = shares([0.5, 0.5], [1, 0], [1]), shares([0.9, 0.1], [0.25, 0.75])
    expected = (-log(sqrt(0.45) + sqrt(0.05)) - log(0.5)) / 2  # the third cell has no partner
    found = motion.bhattacharyya(np.sqrt(one), np.sqrt(np.array([other, one, shares()])))
    assert found == pytest.approx([expected, 0, np.nan], abs=1e-6, nan_ok=True)


def test_the_bridge_is_f_minus_b():
    forward, backward, lone = (-1, 8, 8, 6, 2, 2), (1, 8, 8, -12, -4, 2), (-1, 24, 8, 5, 5, 2)
    assert motion.bridge(vectors(lone, forward, backward)).tolist() == [(-1, 8, 8, 18, 6, 2)]


def test_the_bridge_carries_a_pan_across_key_frames(studio):
    scene = clip(1, 0.04, (1200, 240))[0]
    pan = [scene[:, 2 * n : 2 * n + 352] for n in range(100)]  # 5 pixels in 0.1 s
    # With an I picture for each anchor, only B pictures have vectors.
    path = studio.file(pan, options={"g": "3"})
    with Source(path) as source:
        pieces = [p for b in batches(source, Analyser(every_picture=True)) for p in b.pieces]
    assert pieces[1].motion.sum(axis=0).argmax() == 13
    assert pieces_of(studio.file(pan))[1].motion.sum(axis=0).argmax() == 13
    assert sum(piece.motion for piece in pieces_of(path)[:2]).sum(axis=0).argmax() == 13


def test_the_wavelet_is_bior_2_2():
    line = np.random.default_rng(1).random(64)
    expected = pywt.wavedec(line, "bior2.2", "periodization", level=2)[0] / 2
    assert (approximation_matrix(64, 2) @ line)[2:-2] == pytest.approx(expected[2:-2], abs=1e-5)


def test_the_wavelet_distance_is_relative_to_contrast():
    earlier, later = np.array([[[300, 0, 0]], [[0, 400, 0]]], np.float32)
    assert distances(earlier, later) == pytest.approx([1], abs=1e-3)


def test_lab_of_known_colours():
    white, red, blue = (219, 0, 0), (65.48, -37.8, 112), (24.97, 112, -18.21)
    lab = appearance.to_lab(np.array([white, red, blue, (0, 0, 0)], np.float32).T).T
    expected = [(100, 0, 0), (53.24, 80.09, 67.2), (32.3, 79.19, -107.86), (0, 0, 0)]
    assert lab == pytest.approx(np.array(expected), abs=0.1)


def test_zigzag_and_dct():
    assert appearance.zigzag(7) == [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2), (0, 3)]
    wave = np.cos(3 * np.pi * (np.arange(200) + 0.5) / 200)
    assert cosine_matrix(0.5, 1, 200, 5) @ wave == pytest.approx([0, 0, 0, 0.5**0.5, 0], abs=1e-3)


def test_the_lsi_basis_is_the_truncated_svd():
    features = np.random.default_rng(1).normal(size=(40, 12)).astype(np.float32)
    expected = np.linalg.svd(features)[2][:3]
    assert np.abs(expected @ lsi_basis(features, 3)) == pytest.approx(np.eye(3), abs=1e-3)


@pytest.mark.parametrize(
    ("pictures", "looked_up"),
    [
        (black(4), False),
        (hold(card(), 4), False),
        (bars(4), False),
        (hold(card(("Back soon", 0.08, 0.5)), 4), True),
        (clip(2, 4), True),
    ],
)
def test_only_a_shot_with_entropy_is_looked_up(studio, pictures, looked_up):
    lookups = []

    @contextmanager
    def count():
        yield lookups.append(1)

    studio.add("spot", clip(1, 2))
    pipeline = FeedPipeline(studio.library, on_lookup=count)
    for batch in batches_of(studio.file(pictures)):
        pipeline.push(batch)
    assert bool(lookups) == looked_up


def ranking(studio, piece, neighbour):
    lookup = Lookup(piece, neighbour, [FULL])
    return [each.reference.name for each in lookup.ranked(lookup.shortlist(studio.library))]


def test_the_neighbour_changes_the_ranking(studio):
    first, second, shared = (clip(seed, 1.2, shot_s=2) for seed in (1, 2, 3))
    studio.add("first", first + shared)
    studio.add("second", second + shared + black(1))  # longer, or they would be one family
    one, piece, other = pieces_of(studio.file(first + shared + second))
    assert ranking(studio, piece, one) == ["first", "second"]
    assert ranking(studio, piece, other) == ["second", "first"]


def test_motion_breaks_a_tie_in_appearance(studio):
    scene = clip(1, 0.04, (500, 180))[0]
    right = [scene[:, 2 * n : 2 * n + 320] for n in range(30)]
    studio.add("right", right)
    studio.add("left", right[::-1] + black(1))  # longer, or they would be one family
    (piece,), (back,) = (pieces_of(studio.file(pan)) for pan in (right, right[::-1]))
    assert ranking(studio, piece, None) == ["right", "left"]
    assert ranking(studio, replace(piece, motion=back.motion), None) == ["left", "right"]
