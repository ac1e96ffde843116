"""Made-up voices and music, and files that carry them."""

import io
from fractions import Fraction
from functools import cache

import av
import numpy as np

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.sound.levels import Sound
from rerunwatch.core.sources.source import Source
from tests.core import streams

RATE, FPS = 16_000, 25
SIZE = (96, 64)


def _strokes(seed, seconds, lengths, stroke):
    rng, parts, count = np.random.default_rng(seed), [], round(seconds * RATE)
    while sum(map(len, parts)) < count:
        parts.append(stroke(rng, np.arange(int(rng.uniform(*lengths) * RATE)) / RATE))
    samples = np.concatenate(parts)[:count]
    return (samples / samples.std()).astype(np.float32)


@cache
def voice(seed, seconds):
    """Syllables: noise through two resonances, with pauses."""

    def syllable(rng, times):
        hertz, peaks = np.fft.rfftfreq(len(times), 1 / RATE), rng.uniform((300, 1000), (900, 3200))
        shape = sum(1 / (1 + ((hertz - peak) / 90) ** 2) for peak in peaks)
        sound = np.fft.irfft(np.fft.rfft(rng.normal(size=len(times))) * shape, len(times))
        return sound * np.hanning(len(times)) * (rng.random() < 0.8)

    return 0.07 * _strokes([1, seed], seconds, (0.12, 0.3), syllable)


@cache
def music(seed, seconds):
    def chord(rng, times):
        notes = 220 * 2 ** (rng.integers(0, 46, (4, 1)) / 12)
        return np.sin(2 * np.pi * notes * times).sum(axis=0) * np.exp(-times)

    return 0.02 * _strokes([2, seed], seconds, (0.4, 0.9), chord)


def spot(seed, seconds=8, voice_seed=None, line_seed=None):
    """Music under a voice, whose last 2.5 s may be another's."""
    said = voice(voice_seed or seed, seconds).copy()
    if line_seed:
        said[-round(2.5 * RATE) :] = voice(line_seed, 2.5)
    return said + music(seed, seconds)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def faster(samples, speed):
    """With its pitch."""
    places = np.arange(0, len(samples) - 1, speed)
    return np.interp(places, np.arange(len(samples)), samples).astype(np.float32)


def write(
    target, tracks, pictures=(), codec="mp2", *, format=None, layout="mono", rate=48_000,
    options=None, muxer=None, video="mpeg2video", start_s=0, lead_s=0,
):  # fmt: skip
    """Tracks of samples, interleaved with any pictures. Sound is sent `lead_s` early."""
    with av.open(target, "w", format=format, container_options=muxer or {}) as output:
        timed = []
        if pictures := list(pictures):
            settings = {"g": "12", "bf": "2", "qmin": "4", "qmax": "4", "threads": "1"}
            height, width = pictures[0].shape[:2]
            stream = output.add_stream(video, FPS, settings, width=width, height=height)
            for number, picture in enumerate(pictures):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
                frame.pts, frame.time_base = round(start_s * FPS) + number, Fraction(1, FPS)
                timed += [(0, packet) for packet in stream.encode(frame)]
            timed += [(0, packet) for packet in stream.encode()]
        for samples in tracks:
            stream = output.add_stream(codec, rate, options or {}, layout=layout)
            rows = np.array(samples, "f4", ndmin=2)  # two of them are left and right
            frame = av.AudioFrame.from_ndarray(rows, "fltp", ("mono", "stereo")[len(rows) - 1])
            frame.sample_rate, frame.pts = RATE, round(start_s * RATE)
            frame.time_base = Fraction(1, RATE)
            packets = [] if not len(samples) else [*_encoded(stream, frame), *stream.encode()]
            timed += [(lead_s, packet) for packet in packets]
        for _, packet in sorted(timed, key=lambda p: float(p[1].dts * p[1].time_base) - p[0]):
            output.mux(packet)
    return target


def _encoded(stream, frame):
    context = stream.codec_context
    resampler = av.AudioResampler(context.format, context.layout, context.rate, context.rate // FPS)
    for part in [*resampler.resample(frame), *resampler.resample(None)]:
        yield from stream.encode(part)


def data(tracks, pictures=(), codec="mp2", format="mpegts", **settings):
    return write(io.BytesIO(), tracks, pictures, codec, format=format, **settings).getvalue()


def scenes(seed, seconds):
    return streams.pictures(seconds, seed, SIZE)


def heard(url, **settings):
    """Each track's levels, as an analyser gives them when it decodes all the sound."""
    with Source(url, sound=True, **settings) as source:
        analyser = Analyser(source.tracks[0].sound, all_sound=True)
        runs = [batch.sound for batch in batches(source, analyser)]
    return [Sound.join([each[n] for each in runs if n < len(each)]) for n in range(len(runs[-1]))]
