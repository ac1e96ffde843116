"""Looking closely at a moment where one spot may give way to the next."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext

from rerunwatch.core.pictures import blank
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.wavelet import coefficients, distances, small_planes
from rerunwatch.core.sources.sound import BURST_S, SoundRing
from rerunwatch.core.spans import Span

MIN_CUT = 0.4  # of the wavelet distance between two pictures in a row
CUT_RISE = 2.5  # times the distance that is usual in the stretch
SILENCE_S = 0.06  # two pictures' worth, less what a coder smears into it
SILENCE_PEAK = 10 ** (-60 / 20)  # of full scale; a pause in speech has more noise than this


@dataclass(frozen=True, slots=True)
class Join:
    """What a short stretch holds."""

    cuts: tuple[float, ...] = ()  # the first picture of each new shot
    black: Span | None = None  # from its first black picture, to the next that is not
    is_brief: bool = False  # that black begins and ends within the stretch
    silent: bool = False  # every sound track falls silent somewhere in it


def examine(pictures: Pictures, silent: bool) -> Join | None:
    """None if the stretch is no longer held."""
    if len(pictures) < 3:
        return None
    small, times = small_planes(pictures), pictures.times.tolist()
    described = coefficients(small)
    steps = distances(described[:-1], described[1:])
    least = max(MIN_CUT, CUT_RISE * float(np.median(steps)))
    cuts = tuple(time for time, step in zip(times[1:], steps, strict=True) if step > least)
    dark = [n for n, each in enumerate(small) if blank.is_black(each) and blank.is_flat(each)]
    if not dark or len(dark) == len(times):
        return Join(cuts, silent=silent)
    first, after = dark[0], dark[-1] + 1
    black = times[first], times[min(after, len(times) - 1)]
    return Join(cuts, black, first > 0 and after < len(times), silent)


def falls_silent(rings: Sequence[SoundRing], start_s: float, end_s: float) -> bool:
    """Times are the timeline's."""
    return bool(rings) and all(_has_silence(ring, start_s, end_s) for ring in rings)


def _has_silence(ring: SoundRing, start_s: float, end_s: float) -> bool:
    bursts = [each for each in ring.bursts if start_s - 2 * BURST_S < each.time_s < end_s]
    if not bursts:
        return False
    model = bursts[0].decoder  # which may be in the middle of an airing
    decoder = cast(AudioCodecContext, av.CodecContext.create(model.codec, "r"))
    mono, samples = av.AudioResampler("flt", "mono"), []
    with suppress(av.FFmpegError, ValueError):
        decoder.extradata, decoder.sample_rate = model.extradata, model.sample_rate
        if model.layout.nb_channels:
            decoder.layout = model.layout
        for packet in (packet for burst in bursts for packet in burst.packets):
            for frame in decoder.decode(packet):
                frame.pts = None
                samples += [each.to_ndarray()[0] for each in mono.resample(frame)]
        rate = decoder.sample_rate
        first, last = (max(round((s - bursts[0].time_s) * rate), 0) for s in (start_s, end_s))
        heard = np.concatenate(samples)[first:last]
        loud = np.flatnonzero(np.abs(heard) > SILENCE_PEAK)
        longest = np.diff(loud, prepend=0, append=len(heard)).max()
        return bool(len(loud) and longest > SILENCE_S * rate)
    return False
