import tracemalloc
from fractions import Fraction
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.planes import HEIGHT, SMALL_HEIGHT, SMALL_WIDTH, WIDTH, Pictures
from rerunwatch.core.recordings import find_shots
from rerunwatch.core.shots import block_matching
from rerunwatch.core.shots.transitions import MARGIN_S, STRIDE_S, TransitionFinder
from rerunwatch.core.synthetic import encode, footage

SIZE = (160, 96)


@cache
def scene(seed, seconds=2.0, fps=25):
    return np.array(list(footage(seed, seconds, SIZE, fps, shot_s=100)), np.float32)


def flat(seconds, level=0):
    return np.full((round(seconds * 25), SIZE[1], SIZE[0], 3), level, np.float32)


def blend(earlier, later, count):
    weights = (np.arange(1, count + 1) / (count + 1))[:, None, None, None]
    middle = earlier[-count:] * (1 - weights) + later[:count] * weights
    return np.concatenate([earlier[:-count], middle, later[count:]])


@pytest.fixture
def shots_of(tmp_path):
    def find(*parts, fps=25, codec="mpeg2video", name="edit.ts", options=None):
        pictures = np.concatenate(parts).clip(0, 255).astype(np.uint8)
        encode(pictures, tmp_path / name, codec, fps, options)
        shots = list(find_shots(tmp_path / name))
        assert (shots[0].start_s, shots[0].transition) == (0, "start")
        assert shots[-1].end_s == pytest.approx(len(pictures) / fps, abs=0.002)
        assert all(a.start_s < a.end_s == b.start_s for a, b in pairwise(shots))
        return shots

    return find


def boundaries(shots):
    return [(shot.transition, round(shot.start_s, 3)) for shot in shots[1:]]


@pytest.mark.parametrize("fps", [5, 12, 25, Fraction(30000, 1001), 60])
def test_cuts_are_found_to_the_frame_at_any_rate(shots_of, fps):
    parts = [scene(seed, 1.4, fps) for seed in (1, 2, 3)]
    shots = shots_of(*parts, fps=fps, codec="h264")
    assert boundaries(shots) == [("cut", round(float(n * len(parts[0]) / fps), 3)) for n in (1, 2)]


@pytest.mark.parametrize("held", [2, 5, 10])
def test_repeated_frames_make_no_cuts(shots_of, held):
    parts = [scene(seed)[::held].repeat(held, axis=0) for seed in (1, 2)]
    assert boundaries(shots_of(*parts)) == [("cut", 2.0)]


def test_dark_footage_has_its_cuts(shots_of):
    assert boundaries(shots_of(scene(1) * 0.12, scene(2) * 0.12)) == [("cut", 2.0)]


def test_short_shots_keep_their_cuts_and_entropy(shots_of):
    shots = shots_of(scene(1), scene(2)[:9], scene(3), scene(4)[:3])
    assert boundaries(shots) == [("cut", 2.0), ("cut", 2.36), ("cut", 4.36)]
    assert all(shot.entropy > 0 for shot in shots)


@pytest.mark.parametrize("count", [8, 20, 40])
def test_a_dissolve_is_one_boundary_near_its_middle(shots_of, count):
    (_, second) = shots_of(blend(scene(1, 3), scene(2, 3), count))
    assert second.transition == "dissolve"
    assert second.start_s == pytest.approx(3 - count / 50, abs=0.05 + count / 200)


@pytest.mark.parametrize("level", [0, 255])
def test_a_fade_out_and_in_is_one_boundary(shots_of, level):
    out, into = blend(scene(1), flat(0.6, level), 15), blend(flat(0.6, level), scene(2), 15)
    (_, second) = shots_of(out, into)
    assert (second.transition, second.start_s) == ("fade", pytest.approx(2, abs=0.1))


def test_a_rest_in_black_is_a_shot_without_entropy(shots_of):
    shots = shots_of(blend(blend(scene(1), flat(3.2), 15), scene(2), 15))
    assert [shot.transition for shot in shots] == ["start", "fade", "fade"]
    assert [shot.entropy > 0 for shot in shots] == [True, False, True]
    assert shots[1].motion is None


def test_opening_and_closing_fades_part_nothing(shots_of):
    assert len(shots_of(blend(blend(flat(0.6), scene(1, 3), 14), flat(0.6), 14))) == 1


def test_flat_shots_are_parted_and_have_no_entropy(shots_of):
    shots = shots_of(flat(1), flat(1, 200), scene(1))
    assert boundaries(shots) == [("cut", 1.0), ("cut", 2.0)]
    assert [shot.entropy for shot in shots[:2]] == [0, 0]


@pytest.mark.parametrize("lifts", [[255], [160, 90, 40], [255, 255, 80], [200, 0, 0, 200], [-255]])
def test_flashes_and_dropouts_are_not_boundaries(shots_of, lifts):
    lit = scene(1).copy()
    lit[20 : 20 + len(lifts)] += np.array(lifts)[:, None, None, None]
    assert boundaries(shots_of(lit, scene(2))) == [("cut", 2.0)]


def test_a_flash_does_not_hide_a_cut(shots_of):
    ((transition, time),) = boundaries(shots_of(scene(1), flat(0.08, 255), scene(2)))
    assert transition == "cut"
    assert 2 <= time <= 2.08


def test_a_fast_pan_is_not_a_boundary(shots_of):
    wide = list(footage(5, 3, (640, 96), shot_s=100))
    lefts = (240 * (1 - np.cos(np.pi * np.clip((np.arange(75) - 30) / 14, 0, 1)))).astype(int)
    assert len(shots_of([each[:, x : x + 160] for each, x in zip(wide, lefts, strict=True)])) == 1


def test_one_picture_is_one_shot(shots_of):
    assert len(shots_of(scene(1)[:1], name="one.mp4")) == 1


@pytest.mark.parametrize(
    "coding", [{"codec": "hevc"}, {"codec": "mpeg2video", "options": {"g": "1", "bf": "0"}}]
)
def test_estimated_vectors_tell_shots_apart_as_the_encoders_do(shots_of, coding):
    parts = [list(footage(seed, 8, (320, 180), 6, shot_s=100)) for seed in (1, 2, 3, 4)]  # sped up
    exported, estimated = (
        np.sqrt(motion.distributions(np.array([shot.motion for shot in shots])))
        for shots in (shots_of(*parts), shots_of(*parts, **coding))
    )
    assert [motion.bhattacharyya(each, exported).argmin() for each in estimated] == [0, 1, 2, 3]


@pytest.mark.parametrize(("x", "y"), [(0, 0), (2, 0), (-4, 2), (0, -4)])
def test_block_matching_points_to_where_a_block_came_from(x, y):
    texture = np.random.default_rng(1).integers(60, 140, (40, 60), np.uint8)
    texture = texture.repeat(4, axis=0).repeat(4, axis=1)
    pictures = Pictures.blank(3)
    for number in range(3):
        pictures.times[number] = number * motion.STEP_S
        pictures.luma[number] = texture[20 + number * y :, 20 + number * x :][:HEIGHT, :WIDTH]
    counts = block_matching.estimate(pictures).sum(axis=0)
    assert counts[(y // 2 + 2) * motion.SIDE + x // 2 + 2] > 0.9 * 2 * motion.CELLS


def slides(seed, seconds, fps=25):
    """Times, small planes, and the times of the cuts between random stills."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(fps, 3 * fps, seconds // 2)
    stills = rng.uniform(-20, 20, (len(lengths), 3, SMALL_HEIGHT // 4, SMALL_WIDTH // 4))
    stills[:, 0] += 60 + 40 * (np.arange(len(lengths)) % 2)[:, None, None]
    small = stills.astype(np.float32).repeat(4, axis=2).repeat(4, axis=3).repeat(lengths, axis=0)
    return np.arange(len(small)) / fps, small, (lengths.cumsum()[:-1] / fps).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_boundaries_come_in_bounded_time_whatever_the_batches(seed):
    times, small, cuts = slides(seed, 90)
    finder, found, size = TransitionFinder(), [], (1, 7, 35, 100)[seed]
    for first in range(0, len(times), size):
        settled_s = finder.settled_s
        for boundary in finder.push(times[first : first + size], small[first : first + size]):
            assert settled_s <= boundary.time > times[first] - MARGIN_S - STRIDE_S - 0.1
            found.append(boundary)
    assert found + finder.flush() == [(time, "cut") for time in cuts]


def test_memory_does_not_grow_with_the_video():
    times, small, _ = slides(0, 20)
    finder, held = TransitionFinder(), []
    tracemalloc.start()
    for turn in range(20):
        finder.push(times + turn * len(times) / 25, small)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[10:]) < 1.2 * max(held[:10])
