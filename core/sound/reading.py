"""Decoding a service's sound into levels on the feed's clock, always or only where it is wanted."""

from contextlib import suppress
from itertools import chain, takewhile
from math import ceil, inf

import av
import numpy as np

from rerunwatch.core.pictures.planes import Bytes, Floats, Times
from rerunwatch.core.sound.levels import HOP, RATE, STEP_S, WINDOW, Sound, measure_levels
from rerunwatch.core.sound.loudness import METER_STEP_S
from rerunwatch.core.sound.resampling import NO_SAMPLES, Resampler
from rerunwatch.core.sources.sound import BURST_S, KEPT_S, Burst, ServiceSound, SoundRing
from rerunwatch.core.sources.timeline import Timeline

SILENT_PEAK = 10 ** (-50 / 20)  # of full scale; the quietest scene of a film is above it
MIN_PAUSE_S = 1.0  # a shorter lack of packets is a loss, and not a sender's silence
IDLE_LAG_S = 1.5  # behind the pictures, since an idle track may start again and come late
SEAM_S = 0.035  # a gap of one packet, as at a change of form, hardly moves the levels
# Timestamps jitter, so a small step is believed only once several bursts in a row show it.
SMALL_STEP_S, LARGE_STEP_S, STEADY_BURSTS = 0.015, 0.1, 4
MIN_SIDE = 0.1  # of the mix's power; with less, both channels say the same
_SAMPLED_PACKETS = 2
_FAILURES = (av.FFmpegError, ValueError)


class SoundReader:
    """Reads the tracks of one service.

    What `listen` asks for is decoded on every track, with its loudness. Reading with `always`
    adds all of the first track, or of `every_track`. Of the rest, a packet or two is decoded to
    tell whether the feed is silent.
    """

    def __init__(self, sound: ServiceSound | None, every_track: bool = False) -> None:
        self._every_track = every_track
        self._sound = sound or ServiceSound(Timeline())
        self.silent = False  # whether every track was, as of the last `read`
        self._readers: dict[SoundRing, _TrackReader] = {}
        self._wanted_s: float | None = None

    @property
    def rings(self) -> list[SoundRing]:
        return self._sound.rings

    def listen(self, from_s: float | None) -> None:
        """Have `read` give the sound and its loudness from a feed time on; or with None, not."""
        self._wanted_s = from_s

    def read(self, origin_s: float, *, always: bool, last: bool) -> tuple[Sound, ...]:
        """Each track's new frames. `origin_s` is the timeline's time at the feed's zero."""
        readers = self._readers = {
            ring: self._readers.get(ring) or _TrackReader(ring, origin_s) for ring in self.rings
        }
        for ring in readers:
            ring.settle(last=last)
        now_s = (self._sound.timeline.newest_s or 0) - origin_s
        is_all = self._wanted_s is not None or (always and self._every_track)
        decoded = len(readers) if is_all else int(always)
        runs = tuple(
            each.read(self._wanted_s, now_s) if number < decoded else each.skip()
            for number, each in enumerate(readers.values())
        )
        self.silent = bool(readers) and not any(r.is_sounding(now_s) for r in readers.values())
        return runs if decoded else ()


class _TrackReader:
    """Times are the feed's. Samples that were lost are NaN, and those never sent are zero."""

    def __init__(self, ring: SoundRing, origin_s: float) -> None:
        self._ring, self._origin_s = ring, origin_s
        self._resampler: Resampler | None = None
        self._metered_s = inf  # since when the loudness has been measured without a break
        self._read_s = self._sampled_s = -inf  # the times of the last bursts
        self._sounding, self._mono, self._steps = True, False, 0
        self._next: int | None = None  # the frame whose window `_samples` starts with
        self._samples: list[Floats] = []
        self._end = 0  # the number of the sample that would come next
        self._blocks: list[tuple[float, float]] = []

    def read(self, wanted_s: float | None, now_s: float) -> Sound:
        if wanted_s is None:
            self._stop_metering()
        if self._next is None or (wanted_s is not None and wanted_s < self._metered_s):
            from_s = -inf if wanted_s is None else wanted_s
            next_s = inf if self._next is None else self._next * STEP_S
            self._go_back(max(min(from_s, next_s), now_s - KEPT_S))
            self._metered_s = inf if wanted_s is None else wanted_s
        if bursts := self._bursts_after(self._read_s):
            self._sounding = False
        for burst in bursts:
            start_s = burst.time_s - self._origin_s
            if start_s - self._end / RATE > KEPT_S and self._resampler:
                self._stop()
                break  # a run has no room for so long a hole, so the rest comes next time
            self._read_s = burst.time_s
            self._decode(burst, start_s)
        self._collect()
        if self._ring.is_idle:
            self._stop()
            self._write(now_s - IDLE_LAG_S, NO_SAMPLES, is_pause=True)
        return self._frames()

    def skip(self) -> Sound:
        """In place of `read`. The ring still has the sound, should it be wanted after all."""
        self._next = None
        self._stop_metering()
        return Sound.empty()

    def is_sounding(self, now_s: float) -> bool:
        """True also where that cannot be told."""
        if self._ring.is_idle:
            return self._ring.doubtful_until_s - self._origin_s > now_s - MIN_PAUSE_S
        if self._next is None and (bursts := self._bursts_after(self._sampled_s)):
            self._sampled_s = bursts[-1].time_s
            few = Burst(0, bursts[-1].decoder, bursts[-1].packets[:_SAMPLED_PACKETS])
            self._sounding = any(map(self._has_sound, [few, *bursts[-round(2 / BURST_S) :]]))
        return self._sounding

    def _stop_metering(self) -> None:
        self._metered_s = inf
        if self._resampler:
            self._resampler.stop_metering()

    def _has_sound(self, burst: Burst) -> bool:
        burst.decoder.flush_buffers()
        with suppress(*_FAILURES):
            self._push(burst, 0)
            if self._resampler and (samples := self._resampler.take()[1]).size:
                return _is_audible(samples)
        return True

    def _bursts_after(self, time_s: float) -> list[Burst]:
        return list(takewhile(lambda each: each.time_s > time_s, reversed(self._ring.bursts)))[::-1]

    def _go_back(self, from_s: float) -> None:
        """Start anew, a little before a time, so that the decoder has settled by then."""
        self._read_s = self._origin_s + from_s - 2 * BURST_S
        self._resampler, self._blocks = None, []
        self._restart(from_s)
        if self._ring.decoder:
            self._ring.decoder.flush_buffers()

    def _restart(self, at_s: float) -> None:
        self._next, self._samples = ceil(at_s / STEP_S), []
        self._end = self._next * HOP - WINDOW // 2

    def _decode(self, burst: Burst, start_s: float) -> None:
        step_s = abs(start_s - self._resampler.end_s) if self._resampler else 0
        self._steps = self._steps + 1 if step_s > SMALL_STEP_S else 0
        if step_s > LARGE_STEP_S or self._steps >= STEADY_BURSTS:
            self._stop()
        try:
            self._push(burst, start_s)
        except _FAILURES:
            self._stop()
        if not self._resampler:  # it was sent, so it is no silence
            self._sounding = True
            self._write(start_s + BURST_S, NO_SAMPLES, is_pause=False)

    def _push(self, burst: Burst, start_s: float) -> None:
        for frame in chain.from_iterable(map(burst.decoder.decode, burst.packets)):
            if self._resampler:
                if self._resampler.push(frame):
                    continue
                start_s = self._resampler.end_s
                self._stop()
            self._mono = frame.layout.nb_channels == 1
            self._resampler = Resampler(frame, start_s, metered=self._metered_s < inf)

    def _stop(self) -> None:
        self._collect()
        self._resampler, self._steps = None, 0

    def _collect(self) -> None:
        if self._resampler and self._next is not None:
            try:
                start_s, samples, blocks = self._resampler.take()
            except _FAILURES:
                self._resampler = None
                return
            self._blocks += blocks
            self._sounding |= _is_audible(samples)
            self._write(start_s, samples, is_pause=start_s - self._end / RATE >= MIN_PAUSE_S)

    def _write(self, start_s: float, samples: Floats, *, is_pause: bool) -> None:
        """`is_pause` if what lies before these samples may be a sender's silence."""
        if start_s - self._end / RATE > 2 * KEPT_S:
            self._restart(start_s)
        if (gap := round(start_s * RATE) - self._end) > 0:
            filler = np.zeros((2, gap), np.float32)
            doubt_s = self._ring.doubtful_until_s - self._origin_s + MIN_PAUSE_S
            if gap > SEAM_S * RATE:
                lost = min(max(doubt_s * RATE - self._end, 0), gap) if is_pause else gap
                filler[:, : int(lost)] = np.nan
            self._samples.append(filler)
        self._samples.append(samples[:, max(-gap, 0) :])
        self._end += max(gap + samples.shape[1], 0)

    def _frames(self) -> Sound:
        assert self._next is not None
        samples = np.hstack([NO_SAMPLES, *self._samples])
        first, levels = self._next, measure_levels(samples[0])
        self._next, self._samples = first + len(levels), [samples[:, len(levels) * HOP :]]
        powers = channels = None
        if self._metered_s < inf:
            powers = _powers_at(np.arange(first, self._next, dtype=float) * STEP_S, self._blocks)
            channels = None if self._mono else _channels(*samples)
        self._blocks = self._blocks[-2:]
        return Sound(first, levels, powers, self._mono, channels)


def _channels(mid: Floats, side: Floats) -> Bytes | None:
    if np.nansum(side**2) <= MIN_SIDE * np.nansum(mid**2):
        return None
    return np.stack([measure_levels(mid + side), measure_levels(mid - side)], axis=1)


def _is_audible(samples: Floats) -> bool:
    return bool(np.abs(samples[0]).max(initial=0) > SILENT_PEAK)


def _powers_at(times: Times, blocks: list[tuple[float, float]]) -> Floats:
    """For each time, the block that ends nearest to it, if one ends near it."""
    ends, powers = np.array([(-inf, np.nan), *blocks]).T
    asked = times + METER_STEP_S / 2
    nearest = ends.searchsorted(asked) - 1
    is_near = asked - ends[nearest] < 2 * METER_STEP_S
    return np.where(is_near, powers[nearest], np.nan).astype(np.float32)
