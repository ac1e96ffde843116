"""The loudness meter against FFmpeg's."""

from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest

from rerunwatch.core.sound.resampling import Resampler


def frame_of(samples, layout, rate):
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
    frame.sample_rate = rate
    return frame


def by_ffmpeg(samples, layout, rate):
    graph, found = av.filter.Graph(), []
    source = graph.add_abuffer(
        sample_rate=rate, format="fltp", layout=layout, time_base=Fraction(1, rate)
    )
    graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink"))
    graph.push(frame_of(samples, layout, rate))
    with suppress(av.BlockingIOError):
        while True:
            found.append(float(graph.pull().metadata["lavfi.r128.M"]))
    return found[3:]  # the first blocks are not whole


@pytest.mark.parametrize(
    ("layout", "rate"),
    [("mono", 32000), ("stereo", 44100), ("5.1", 48000), ("7.1", 96000)],
)
def test_each_block_is_as_loud_as_ffmpeg_says(layout, rate):
    """At rates much lower than these, FFmpeg strays from the standard's curve."""
    rng, channels = np.random.default_rng(rate), av.AudioLayout(layout).nb_channels
    times = np.arange(2 * rate) / rate
    hertz, gains = np.geomspace(45, 3000, 12), rng.random((channels, 12)) / 40
    tones = gains @ np.sin(2 * np.pi * hertz[:, None] * times) * (1.2 + np.sin(4 * times))
    samples = (tones + rng.normal(0.02, 0.005, tones.shape)).astype(np.float32)
    first, *others = np.split(samples, np.unique(rng.integers(1, len(times), 12)), axis=1)
    resampler, blocks = Resampler(frame_of(first, layout, rate), 10, metered=True), []
    for part in others:
        assert resampler.push(frame_of(part, layout, rate))
        blocks += resampler.take()[2]
    ends, powers = np.array(blocks).T
    assert ends == pytest.approx(10 + np.arange(4, 21) / 10)
    assert 10 * np.log10(powers) == pytest.approx(by_ffmpeg(samples, layout, rate), abs=0.1)


@pytest.mark.parametrize(("layout", "rate"), [("stereo", 48000), ("mono", 44100)])
def test_a_frame_of_another_form_is_not_taken(layout, rate):
    resampler = Resampler(frame_of(np.ones((1, 480), np.float32), "mono", 48000), 0, metered=False)
    other = np.ones((av.AudioLayout(layout).nb_channels, 480), np.float32)
    assert not resampler.push(frame_of(other, layout, rate))
    assert resampler.end_s == 0.01
