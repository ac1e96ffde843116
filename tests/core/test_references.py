"""Making references from files as they are delivered, and storing them."""

import pickle

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from rerunwatch.core.errors import FormatError, MediaError
from rerunwatch.core.formats.descriptors import CHUNK, decode_chunk, encode_chunk
from rerunwatch.core.pictures.descriptors import TERMS, unit
from rerunwatch.core.recordings import make_signatures
from rerunwatch.core.references.signatures import Signatures
from tests.core.studio import (
    FPS,
    FRAME,
    airing,
    bars,
    black,
    card,
    clip,
    faded,
    hold,
    summary,
)


def slate(seconds):
    return hold(card(("ACME SOFAS", 0.15, 0.3), ("AGY/ACME001/005", 0.1, 0.6)), seconds)


def countdown(first, last):
    pictures = []
    for number in range(first, last, -1):
        face = card((str(number), 0.5, 0.5), colour=(90, 90, 90))
        for step in range(FPS):
            image = Image.fromarray(face)
            ImageDraw.Draw(image).arc((80, 10, 240, 170), 0, 360 * step / FPS, "black", 12)
            pictures.append(np.asarray(image))
    return pictures


def write_master(pictures, path, codec, pixels):
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, FPS, width=320, height=180, pix_fmt=pixels)
        stream.codec_context.bit_rate = 3_000_000
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "with_bars"),
    [
        ("a.mxf", "mpeg2video", "yuv422p", True),
        ("a.mov", "prores", "yuv422p10le", False),
        ("a.mp4", "libx264", "yuv420p", True),
    ],
)
def test_a_master_is_trimmed_to_its_programme(studio, tmp_path, name, codec, pixels, with_bars):
    leader = (bars(3) + black(1) if with_bars else []) + slate(2) + countdown(5, 2) + black(2)
    path = write_master(leader + clip(1, 5) + black(2), tmp_path / name, codec, pixels)
    signatures = make_signatures(path)
    assert (signatures.in_s, signatures.duration_s) == pytest.approx((len(leader) / FPS, 5))
    studio.library.add("spot", 1, signatures)
    found = studio.airings(clip(900, 3), clip(1, 5), clip(901, 2), clip(1, 4), clip(902, 3))
    assert summary(found) == [airing("spot", 3, 8), airing("spot", 10, 14, False)]


def test_a_master_keeps_its_fades_and_loses_its_ten_second_hold(studio):
    spot = faded(clip(1, 5), in_s=1)
    signatures = studio.add("spot", bars(2) + slate(2) + black(2) + spot + hold(spot[-1], 10))
    assert (signatures.in_s, signatures.out_s) == pytest.approx((6, 11), abs=FRAME)


def test_a_spot_that_opens_with_a_title_is_not_trimmed(studio):
    signatures = studio.add("spot", slate(3) + black(1) + clip(1, 4))
    assert (signatures.in_s, signatures.out_s) == pytest.approx((0, 8))


def test_in_and_out_points_can_be_given(studio):
    path = studio.file(bars(2) + black(1) + clip(1, 8))
    signatures = make_signatures(path, in_s=4, out_s=9)
    assert (signatures.in_s, signatures.out_s) == pytest.approx((4, 9))
    studio.library.add("spot", 1, signatures)
    assert summary(studio.airings(clip(1, 8))) == [airing("spot", 1, 6)]
    for points in ({"in_s": 30}, {"in_s": 5, "out_s": 4}, {"in_s": -1}, {"out_s": 2.5}):
        with pytest.raises(MediaError, match="point"):
            make_signatures(path, **points)


@pytest.mark.parametrize(
    ("pictures", "cause"),
    [(black(2), "every picture is black"), (bars(2), "colour bars"), (clip(1, 0.4), "needs 1 s")],
)
def test_a_reference_with_nothing_to_match_is_refused(studio, pictures, cause):
    with pytest.raises(MediaError, match=cause):
        make_signatures(studio.file(pictures))


def test_signatures_survive_storage_and_refuse_damage(studio):
    signatures = studio.add("spot", clip(1, 30))
    size = sum(map(len, signatures.parts.values()))
    assert size - len(signatures.parts["posters"]) < 30 * 3.4e6 / 3600  # the rest grow with length
    assert size < 94_000 and len(signatures.posters()) == 3
    copy = pickle.loads(pickle.dumps(signatures))
    assert np.array_equal(copy.descriptors(500, 530), signatures.descriptors(0, 750)[500:530])
    outline = signatures.parts["outline"]
    for damaged, cause in ((b"\x09" + outline[1:], "format 9"), (outline[:-1], "damaged")):
        with pytest.raises(FormatError, match=cause):
            Signatures({**signatures.parts, "outline": damaged})


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, CHUNK), st.sampled_from([0, 0.01, 0.3, 30]), st.integers(0, 99))
def test_stored_descriptors_stay_close(count, pace, seed):
    rng = np.random.default_rng(seed)
    walk = rng.normal(size=TERMS) + (pace * rng.normal(size=(count, TERMS))).cumsum(axis=0)
    descriptors = unit(walk.astype(np.float32))
    restored = decode_chunk(encode_chunk(descriptors))[:count]
    assert np.vecdot(descriptors, restored).min() > 0.99
