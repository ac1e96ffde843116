import av
import numpy as np
import pytest

from rerunwatch.core.synthetic import encode, footage


def test_a_seed_gives_the_same_footage_and_another_seed_does_not():
    first, again, other = (np.array(list(footage(seed, 1))) for seed in (1, 1, 2))
    assert first.shape == (25, 180, 320, 3)
    assert np.array_equal(first, again)
    assert np.abs(first.astype(int) - other).mean() > 20


def test_cuts_fall_where_asked():
    pictures = np.array(list(footage(3, 6, size=(64, 36), shot_s=2)), dtype=int)
    change = np.abs(np.diff(pictures, axis=0)).mean(axis=(1, 2, 3))
    assert sorted(np.argsort(change)[-2:] + 1) == [50, 100]


@pytest.mark.parametrize("codec", ["mpeg2video", "h264", "hevc"])
def test_encoded_footage_decodes_to_the_same_pictures(tmp_path, codec):
    pictures = list(footage(4, 1))
    encode(pictures, tmp_path / "clip.ts", codec)
    with av.open(tmp_path / "clip.ts") as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert np.abs(np.array(decoded, dtype=int) - pictures).mean() < 6
