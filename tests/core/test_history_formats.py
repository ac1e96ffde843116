"""The history's samples and sound come back close to what was stored."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.alignment.sound_comparison import compare
from rerunwatch.core.errors import FormatError
from rerunwatch.core.formats.descriptors import encode_chunk
from rerunwatch.core.formats.numbers import deflate_numbers, inflate_numbers
from rerunwatch.core.formats.packing import deflate, pack, unpack
from rerunwatch.core.formats.samples import decode_samples, encode_samples
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.sound.compact import decode_sound, encode_sound
from rerunwatch.core.sound.levels import (
    AUDIBLE_DB,
    BANDS,
    LOST,
    RATE,
    Sound,
    decibels,
    is_lost,
    measure_levels,
)
from rerunwatch.core.sound.stored import encode_levels
from tests.core import sounds

quickly = settings(max_examples=30, deadline=None, derandomize=True)
number = st.integers(-16000, 16000) | st.integers(-9, 9)


@quickly
@given(st.lists(st.lists(st.tuples(number, number), max_size=9), min_size=1, max_size=3))
def test_numbers_come_back_exactly(runs):
    runs = [np.array(run, np.int16).ravel() for run in runs]
    whole = np.concatenate(runs)
    assert inflate_numbers(deflate_numbers(runs), len(whole)).tolist() == whole.tolist()


def walk(count, pace, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=TERMS) + (pace * rng.normal(size=(count, TERMS))).cumsum(axis=0)
    times = 60 + rng.integers(3, 2000, count).cumsum() / 1000
    return Samples(times, unit(rows.astype(np.float32)), rng.random(count) < 0.3)


@quickly
@given(st.integers(1, 300), st.sampled_from([0, 0.01, 0.3, 30]), st.integers(0, 99))
def test_samples_stay_close_and_closest_where_they_are_slow_or_alone(count, pace, seed):
    samples = walk(count, pace, seed)
    restored = decode_samples(encode_samples(samples, 60), 60)
    residuals = 2 - 2 * np.vecdot(samples.descriptors, restored.descriptors)
    assert restored.times == pytest.approx(samples.times)
    assert restored.is_lone.tolist() == samples.is_lone.tolist()
    assert (residuals < np.where(samples.is_lone | (pace < 0.1), 0.0005, 0.007)).all()


def test_a_first_sample_that_rounding_puts_before_the_start_stays_there():
    times, rows = np.array([122.6225 - 1e-9, 122.7226]), walk(2, 0.3, 1).descriptors
    old_ticks = np.array([2**32 - 1, 101], "<u4").view(np.uint8).reshape(-1, 4).T
    format_1 = pack([deflate(old_ticks.tobytes()), encode_chunk(rows)])
    for track in encode_samples(Samples(times, rows, np.ones(2, bool)), 122.623), format_1:
        assert decode_samples(track, 122.623).times == pytest.approx(times, abs=0.002)


@quickly
@given(st.integers(1, 800), st.integers(0, 99))
def test_sound_keeps_its_length_its_losses_and_its_silence(count, seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(0, 3, count // 7 + 1).repeat(7)[:count]
    levels = rng.integers(190, 256, (count, BANDS), np.uint8)
    levels[kinds == 0], levels[kinds == 1] = LOST, LOST + 1
    restored = decode_sound(encode_sound(levels, 5))
    assert is_lost(restored).tolist() == (kinds == 0).tolist()
    assert (decibels(restored[kinds == 1]) < AUDIBLE_DB - 30).all()
    assert np.abs(decibels(restored) - decibels(levels)).mean() < 1.5


def test_a_spot_is_plainly_the_same_sound_in_far_fewer_bytes_than_a_references():
    levels = measure_levels(sounds.spot(1, 10)[:: sounds.RATE // RATE].astype(np.float32))
    part = encode_sound(levels, 5)
    both = Sound(0, levels), Sound(0, decode_sound(part))
    assert compare(*both, range(len(levels) - 1), Line(0, 1)).likeness(25).min() > 0.85
    assert len(part) < 0.7 * len(encode_levels(levels))


@pytest.mark.parametrize("damage", [b"", deflate(b""), deflate(bytes(9999))])
def test_a_damaged_chunk_is_refused(damage):
    track = encode_samples(walk(20, 0.3, 1), 60)
    sound = encode_sound(np.full((40, BANDS), 99, np.uint8), 5)
    for part, decode in ((track, lambda each: decode_samples(each, 60)), (sound, decode_sound)):
        for damaged in range(3):
            with pytest.raises(FormatError):
                decode(pack([damage if n == damaged else unpack(part, n) for n in range(3)]))
