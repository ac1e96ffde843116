"""A history of many feeds, or of many copies of one spot."""

from itertools import chain

import numpy as np
import pytest

from rerunwatch.core.history.epochs import Epochs
from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.reels import Mark
from rerunwatch.core.history.segments import REPEATED, SEARCHABLE, Segment
from rerunwatch.core.history.unsealed import MAX_ROWS
from rerunwatch.core.index.pieces import MAX_SCANNED
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.recordings import RerunScanner
from rerunwatch.core.references.signatures import quantise_features
from tests.core.studio import Studio, clip

SIZE, EVERY_S = (160, 90), 12


def history_of(studio, copies):
    studio.add("spot", spot := clip(1, 4, SIZE))
    path = studio.file(chain(clip(900, 2, SIZE), spot, clip(901, 2, SIZE)))
    list(RerunScanner(once := History()).scan(path, "feed"))
    ((segment,),) = (reel.segments for reel in once)
    history, seen, pieces = History(), segment.samples(), segment.pieces.copy()
    pieces["flags"] |= REPEATED
    rng, features = np.random.default_rng(1), segment.pieces["features"]
    for zero_s in range(0, copies * EVERY_S, EVERY_S):
        pieces["features"] = np.clip(features + rng.integers(-2, 3, features.shape), -127, 127)
        span = zero_s + segment.start_s, zero_s + segment.end_s
        samples = Samples(seen.times + zero_s, seen.descriptors)
        history.add(Segment.build("feed", "reel", Epochs(0), span, samples, pieces, None))
    return history


def test_the_index_gives_every_one_of_thousands_of_copies(tmp_path):
    history = history_of(studio := Studio(tmp_path), 4_500)
    assert history.pieces > MAX_SCANNED
    features = unit(studio.library["spot"].signatures.pieces["features"][:1].astype("f"))
    assert (
        len({moment.start_s // EVERY_S for moment in history.pictures.repeats(features, None)})
        == 4_500
    )


@pytest.mark.parametrize("copies", [40, pytest.param(4_500, marks=pytest.mark.slow)])
@pytest.mark.timeout(900)
def test_looking_back_finds_every_copy(tmp_path, copies):
    history = history_of(studio := Studio(tmp_path), copies)
    found = [past.airing for step in look_back(history, studio.library, "spot") for past in step]
    assert sorted(round(each.start_s) for each in found) == [2 + n * EVERY_S for n in range(copies)]
    assert all(each.complete for each in found)


def test_each_piece_of_500_feeds_is_found_once_before_and_after_it_is_sealed():
    rng, history = np.random.default_rng(1), History()
    reels = [history.open_reel(str(number), str(number)) for number in range(500)]
    spread = np.exp(-np.arange(FEATURES) / 16)
    features = unit((rng.normal(size=(12, len(reels), FEATURES)) * spread).astype("f"))
    assert features[..., 0].size > 2 * MAX_ROWS
    for time, rows in enumerate(quantise_features(features)):
        for reel, row in zip(reels, rows, strict=True):
            reel.record(Samples(np.array([float(time)]), np.ones((1, TERMS), "f") / 8))
            history.add_marks(reel, [Mark(time, time + 1, SEARCHABLE, row)])

    def check():
        for number in range(0, len(reels), 7):
            moments = history.pictures.firsts(features[time := number % 12, number][None], 8)
            assert [(m.reel, m.start_s) for m in moments].count((reels[number], time)) == 1

    check()
    for half in (reels[::2], reels[1::2]):
        for reel in half:
            for segment in reel.seal(everything=True):
                history.add(segment)
            history.close_reel(reel)
        check()
    assert history.pieces == features[..., 0].size
