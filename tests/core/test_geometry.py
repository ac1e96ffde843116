"""Pictures that are stored turned, flipped, or with lines that are not to be shown."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.search.clip import read_clip
from tests.core import streams
from tests.core.studio import FPS, Studio, airing, black, clip, placed, summary

SIZE = (192, 108)
# A display matrix's a, b, c and d, and how a picture is stored so that they put it upright.
TURNS = {
    "clockwise": ((0, 1, -1, 0), lambda p: np.rot90(p, 1)),
    "upside down": ((-1, 0, 0, -1), lambda p: np.rot90(p, 2)),
    "anticlockwise": ((0, -1, 1, 0), lambda p: np.rot90(p, 3)),
    "mirrored": ((-1, 0, 0, 1), np.fliplr),
    "flipped": ((1, 0, 0, -1), np.flipud),
    "transposed": ((0, 1, 1, 0), lambda p: p.swapaxes(0, 1)),
    "transversed": ((0, -1, -1, 0), lambda p: np.rot90(p, 2).swapaxes(0, 1)),
}


def turned(path, pictures, turn):
    (a, b, c, d), store = TURNS[turn]
    height, width = store(pictures[0]).shape[:2]
    with av.open(str(path), "w") as output:
        options = {"preset": "veryfast", "g": "25", "threads": "1"}
        stream = output.add_stream("libx264", FPS, options, width=width, height=height)
        stream.set_display_matrix([a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30])
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(store(picture).copy(), "rgb24")))
        output.mux(stream.encode())
    return path


def likeness(signatures, other):
    """The least cosine between two references' pictures."""
    assert signatures.count == other.count
    return np.vecdot(*(each.descriptors(0, each.count) for each in (signatures, other))).min()


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    studio = Studio(tmp_path_factory.mktemp("geometry"))
    studio.add("spot", clip(1, 4, SIZE))
    studio.short = make_signatures(studio.file(clip(1, 1.2, SIZE)))
    return studio


@pytest.mark.parametrize("turn", TURNS)
def test_a_turned_master_is_put_upright(studio, tmp_path, turn):
    signatures = make_signatures(turned(tmp_path / "a.mp4", clip(1, 4, SIZE), turn))
    assert likeness(signatures, studio.library["spot"].signatures) > 0.97


@pytest.mark.parametrize("turn", TURNS)
def test_motion_is_turned_with_the_picture(studio, tmp_path, turn):
    pan = [np.roll(clip(1, 1, SIZE)[0], (n, -2 * n), (0, 1)) for n in range(30)]
    paths = turned(tmp_path / "a.mp4", pan, turn), studio.file(pan, codec="h264")
    assert len({make_signatures(path).motion_roots(0).sum(axis=0).argmax() for path in paths}) == 1


@pytest.mark.parametrize("turn", ["clockwise", "upside down"])
def test_a_turned_feed_is_put_upright(studio, tmp_path, turn):
    feed = clip(2, 5.32, SIZE) + clip(1, 4, SIZE) + clip(3, 2, SIZE)
    events = list(scan(turned(tmp_path / "a.mp4", feed, turn), studio.library))
    assert summary([events[-1].airing]) == [airing("spot", 5.32, 9.32, within=0.01)]


def test_a_turned_search_clip_is_put_upright(studio, tmp_path):
    query = read_clip(turned(tmp_path / "a.mp4", clip(1, 1.2, SIZE), "anticlockwise"))
    assert query.descriptors(query.views[0])[0] @ studio.short.descriptors(0, 1)[0] > 0.97


def padded(pictures, size, left=0, right=0, top=0, bottom=0):
    """Scaled to a size, within margins that carry white dashes, as time code does."""
    width, height = size
    for picture in pictures:
        whole = np.zeros((top + height + bottom, left + width + right, 3), np.uint8)
        whole[:, np.arange(whole.shape[1]) % 23 < 7] = 200
        whole[top : top + height, left : left + width] = Image.fromarray(picture).resize(size)
        yield whole


@pytest.mark.parametrize(
    ("size", "margins", "codec", "aspect"),
    [
        ((720, 576), {"top": 32}, "mpeg2video", Fraction(16, 9)),
        ((720, 480), {"top": 32}, "mpeg2video", Fraction(16, 9)),
        ((720, 576), {"top": 32}, "libx264", Fraction(16, 9) * 576 / 608),
        ((720, 512), {}, "libx264", Fraction(16, 9)),
        ((1440, 1080), {"bottom": 8}, "mpeg2video", Fraction(16, 9)),
    ],
    ids=str,
)
def test_lines_that_are_not_picture_are_left_out(studio, tmp_path, size, margins, codec, aspect):
    pictures = padded(clip(1, 1.2, SIZE), size, **margins)
    options = {"preset": "ultrafast"} if codec == "libx264" else {"bf": "0"}
    data = streams.mux(pictures, codec, pix_fmt="yuv422p", aspect=aspect, options=options)
    assert likeness(make_signatures(streams.saved(tmp_path, data)), studio.short) > 0.98


def test_a_feed_with_lines_that_are_not_picture(studio, tmp_path):
    feed = padded(clip(2, 1, SIZE) + clip(1, 4, SIZE) + clip(3, 1, SIZE), (720, 480), top=32)
    path = streams.saved(tmp_path, streams.mux(feed, aspect=Fraction(16, 9)))
    assert summary([list(scan(path, studio.library))[-1].airing]) == [airing("spot", 1, 5)]


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p"])
def test_a_clean_aperture_is_cropped_to(studio, tmp_path, pixels):
    pictures = padded(clip(1, 1.2, SIZE), SIZE, left=40, right=8, top=4, bottom=32)
    data = bytearray(streams.mux(pictures, "libx264", pix_fmt=pixels, format="mp4"))
    # The size, then the centre's offset, each as a fraction. The index is last, so nothing moves.
    clap = struct.pack(">I4s8i", 40, b"clap", 192, 1, 108, 1, 16, 1, -14, 1)
    at = data.rindex(b"avcC") - 4
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        start = data.rindex(box, 0, at) - 4
        data[start : start + 4] = (int.from_bytes(data[start : start + 4]) + 40).to_bytes(4)
    data[at:at] = clap
    assert likeness(make_signatures(streams.saved(tmp_path, data, "a.mp4")), studio.short) > 0.98


@pytest.mark.parametrize("width", [60, 108, 134, 162, 172])
def test_a_narrow_master_is_found_between_bars_and_on_a_feed_of_its_shape(tmp_path, width):
    studio, size, left = Studio(tmp_path), (width, 108), (192 - width) // 2
    studio.add("spot", spot := clip(1, 4, size))
    boxed = placed(spot, (left, 0, *size), black(4, SIZE))
    for feed in (clip(2, 1, SIZE) + boxed + clip(3, 1, SIZE), clip(2, 1, size) + spot):
        assert summary(studio.airings(feed, codec="h264")) == [airing("spot", 1, 5)]


@pytest.mark.parametrize("frame", [(192, 192), (192, 340), (252, 108)])
def test_a_master_with_bars_is_found_without_them(tmp_path, frame):
    studio, corner = Studio(tmp_path), ((frame[0] - 192) // 2, (frame[1] - 108) // 2)
    studio.add("spot", placed(clip(1, 4, SIZE), (*corner, *SIZE), black(4, frame)))
    found = studio.airings(clip(2, 1, SIZE), clip(1, 4, SIZE), clip(3, 1, SIZE))
    assert summary(found) == [airing("spot", 1, 5)]
