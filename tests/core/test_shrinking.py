"""The small picture is the same however the large one was coded, and however it is described."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.decoding.shrinking import Shrinker
from rerunwatch.core.pictures.descriptors import describe, describe_views
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.views import CENTRE, View, cosine_matrix
from rerunwatch.core.sources.source import Source
from tests.core.studio import Studio, clip, lettered


def frame_of(width, height, format="yuv420p", levels=ColorRange.MPEG):
    picture = lettered(clip(1, 1, (640, 360))[0], ("SOFA SALE", 0.1, 0.5))
    frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
    return frame.reformat(width, height, format, dst_color_range=levels)


def error(frame):
    """In levels, against the picture that was drawn."""
    drawn = Shrinker()(frame_of(640, 360))
    pairs = zip(Shrinker()(frame), drawn, strict=True)
    return max(np.abs(plane.astype(int) - other).mean() for plane, other in pairs)


@pytest.mark.parametrize("levels", [ColorRange.MPEG, ColorRange.JPEG])
@pytest.mark.parametrize("format", ["yuv420p", "yuv422p", "yuv420p10le", "yuv422p10le", "nv12"])
@pytest.mark.parametrize("size", [(1920, 1080), (1440, 1088), (1919, 1086), (3840, 2160)])
def test_some_lines_of_a_large_picture_do_for_all(size, format, levels):
    assert error(frame_of(*size, format, levels)) < 1.2


@pytest.mark.parametrize("size", [(720, 576), (641, 363), (1920, 1080)])
def test_an_interlaced_picture_is_as_sharp_as_a_progressive_one(size):
    encoder = av.CodecContext.create("mpeg2video", "w")
    (encoder.width, encoder.height), encoder.pix_fmt, encoder.framerate = size, "yuv420p", 25
    encoder.options = {"flags": "+ildct", "qmax": "2"}
    decoder, frame = av.CodecContext.create("mpeg2video", "r"), frame_of(*size)
    packets = [*encoder.encode(frame), *encoder.encode(None), None]
    (decoded,) = (each for packet in packets for each in decoder.decode(packet))
    assert decoded.interlaced_frame
    assert error(decoded) < 1.2


@pytest.mark.parametrize("size", [(1920, 1080), (1440, 1080), (704, 480), (544, 576), (358, 246)])
def test_interlaced_mpeg_2_is_shrunk_at_its_low_resolution_too(tmp_path, size):
    pictures = clip(1, 0.2, size)
    path = Studio(tmp_path).file(pictures, options={"flags": "+ildct"})
    with Source(path) as source:
        seen = next(batches(source, Analyser())).pictures
    drawn = av.VideoFrame.from_ndarray(pictures[0], format="rgb24").reformat(format="yuv420p")
    assert np.abs(seen.luma[0].astype(int) - Shrinker()(drawn)[0]).mean() < 1.5


def test_a_picture_that_is_stored_bottom_up():
    frame, graph = frame_of(1920, 1080), av.filter.Graph()
    source = graph.add_buffer(width=1920, height=1080, format="yuv420p", time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.push(frame)
    assert (flipped := graph.pull()).planes[0].line_size < 0
    assert np.abs(Shrinker()(flipped)[0][::-1].astype(int) - Shrinker()(frame)[0]).mean() < 1.2


@pytest.mark.parametrize("seed", range(10))
def test_views_are_described_alike_alone_together_and_from_every_pixel(seed):
    rng, pictures = np.random.default_rng(seed), Pictures.blank(3)
    pictures.luma[:] = rng.integers(16, 236, pictures.luma.shape)
    pictures.chroma[:] = rng.integers(16, 241, pictures.chroma.shape)
    views = tuple(
        View(
            *rng.uniform(0.2, 0.8, 2),
            rng.choice([-1, 1]) * rng.uniform(0.3, 1.5),
            rng.uniform(0.3, 1.5),
        )
        for _ in range(4)
    )
    for view, together in zip(views, describe_views(pictures, views), strict=True):
        assert describe(pictures, view) == pytest.approx(together, abs=1e-4)
        rows = cosine_matrix(view.y, view.height * CENTRE, 96, 7)
        columns = cosine_matrix(view.x, view.width * CENTRE, 160, 7)
        terms = rows @ (pictures.luma[0] - 16.0) @ columns.T * np.hypot(*np.indices((7, 7))) ** 0.5
        assert np.corrcoef(terms.ravel()[1:-1], together[0, :47])[0, 1] > 0.9999
