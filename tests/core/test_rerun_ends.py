"""Where reruns start and end, on feeds of made-up descriptors and levels."""

import numpy as np
import pytest

from rerunwatch.core.history.describing import DescribedBatch, Description
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reels import Mark
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.history.segments import LONE, SEARCHABLE
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.references.signatures import quantise_features
from rerunwatch.core.sound.levels import BANDS, Sound
from tests.core.tracks import STEP_S, feed, moving, part, still

BATCH = 36  # pictures, and frames of sound


def noise(seed, seconds):
    levels = np.random.default_rng(seed).integers(110, 190, (round(seconds / STEP_S) // 3, BANDS))
    return levels.repeat(3, axis=0).astype(np.uint8)


def reruns_of(history, name, *shots, sound=None, skimmed=False):
    """The nth feed starts at n thousand seconds. No piece tells of a cut, as in a montage."""
    finder, events = RerunFinder(history, name, name), []
    epoch_s, samples = 1000 * len([*history]), feed(*shots, every=BATCH if skimmed else 3)
    heard = Sound(0, noise([*name.encode()], 60) if sound is None else sound)
    for first in range(0, sum(map(len, shots)), BATCH):
        start_s, end_s = first * STEP_S, (first + BATCH) * STEP_S
        seen = samples.between(start_s - 0.01, end_s - 0.01)
        features = quantise_features(unit(np.resize(seen.descriptors.mean(axis=0), FEATURES)))
        mark = Mark(start_s, end_s, SEARCHABLE | LONE * skimmed, features)
        batch = DescribedBatch(
            Pictures.blank(0),
            16 / 9,
            STEP_S,
            end_s,
            skimmed=skimmed,
            sound=(heard.between(first, first + BATCH),),
            all_sound=True,
            description=Description(seen, [mark], FULL),
        )
        events += finder.push(batch, epoch_s, [])
    events += finder.flush()
    return [each.rerun for each in events if each.type == "end"]


def play(*arguments, **settings):
    return [(each.start_s, each.end_s) for each in reruns_of(*arguments, **settings)]


def test_a_rerun_of_key_frames_under_other_sound_reaches_to_its_cuts():
    history, spot = History(), moving(1, 10)
    play(history, "first", moving(2, 3.2), spot, moving(3, 5), skimmed=True)
    [span] = play(history, "second", moving(4, 6), spot, moving(5, 5))
    assert span == pytest.approx((6, 16), abs=0.15)


def test_a_rerun_that_runs_on_into_a_like_scene_gives_way_to_the_next_one():
    history, one, other = History(), moving(1, 8), moving(2, 8)
    lookalike = unit(part(other, 0, 1.6) + 0.3 * still(9, 1.6))
    play(history, "first", one, lookalike, moving(3, 5))
    play(history, "second", moving(4, 3), other, moving(5, 3))
    spans = play(history, "third", moving(6, 3), one, other, moving(7, 8))
    assert np.ravel(spans) == pytest.approx([3, 11, 11, 19], abs=0.2)


@pytest.mark.parametrize("is_same", [True, False])
def test_a_slow_scene_under_a_banner_is_a_rerun_if_it_moves_alike(is_same):
    def slow(seed):
        return unit(still(1, 12) + 0.7 * moving(seed, 12, scene=1))

    history, said = History(), noise(1, 12)
    sounds = [np.concatenate([noise(seed, 3), said, noise(seed + 1, 6)]) for seed in (2, 4)]
    play(history, "first", moving(2, 3), slow(10), moving(3, 6), sound=sounds[0], skimmed=True)
    banner = moving(9, 12)  # whose own lettering moves
    covered = unit(slow(10 if is_same else 11) + 0.45 * banner)
    spans = play(history, "second", moving(4, 3), covered, moving(5, 6), sound=sounds[1])
    assert np.ravel(spans) == pytest.approx([3, 15] * is_same, abs=0.3)


def test_a_rerun_names_another_first_showing_that_has_only_its_sound_to_match_by():
    history, spot = History(), moving(1, 12)
    covered, found = unit(spot + still(9, 12)), []
    for seed, (shown, line) in enumerate([(covered, 1), (spot, 2), (spot, 1)], 3):
        sound = np.concatenate([noise(seed, 3), noise(line, 12), noise(seed + 10, 9)])
        shots = moving(seed, 3), shown, moving(seed + 10, 9)
        found.append(reruns_of(history, f"{seed}", *shots, sound=sound))
    assert found[:2] == [[], []]
    [rerun] = found[2]
    [other] = rerun.other_sources
    assert {rerun.source_feed, other.feed} == {"3", "4"}
    assert (other.start_s - other.epoch_s, other.end_s % 1000) == pytest.approx((3, 15), abs=0.4)


def test_a_change_of_slide_is_a_cut():
    history, slides = History(), [unit(still(1, 6) + 0.15 * still(n, 6)) for n in (2, 3, 4)]
    for seed, after in enumerate(slides[1:], 5):
        sound = np.concatenate([noise(seed, 3), noise(1, 6), noise(seed + 10, 9)])
        reruns = reruns_of(history, f"{seed}", moving(seed, 3), slides[0], after, sound=sound)
    assert [(each.end_s, each.on_cuts) for each in reruns] == [
        (pytest.approx(9, abs=0.3), (True, True))
    ]
