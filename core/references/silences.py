"""Where a file is silent, which helps to tell a slate from the opening of a spot."""

import os
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

import av
import numpy as np

from rerunwatch.core.pictures.planes import Floats
from rerunwatch.core.sources import containers

RATE, WINDOW = 8000, 800  # samples a second, and in each window that is judged
SILENT = 10 ** (-55 / 20)  # RMS, of full scale
TONE_SHARE = 0.95  # of the energy, within 30 Hz of one frequency
EDGE_S = 0.15  # sound and pictures are cut only about together


class Heard(Enum):
    SILENCE = auto()
    TONE = auto()
    PROGRAMME = auto()


class Silences:
    """The first sound track, up to `limit_s` after the first picture."""

    def __init__(self, path: str | os.PathLike[str], limit_s: float) -> None:
        self._windows: list[Heard] = []
        self._start_s = 0.0
        # Sound that cannot be read only leaves the pictures to decide.
        with (
            Path(path).open("rb") as file,
            suppress(av.FFmpegError),
            containers.open_file(file.fileno()) as container,
        ):
            if container.streams.audio and container.streams.audio[0].codec_context:
                self._read(container, limit_s)

    def most(self, start_s: float, end_s: float) -> Heard | None:
        """What fills most of a stretch; None where the file has no sound."""
        first, last = (
            max(round((time - self._start_s) * RATE / WINDOW), 0)
            for time in (start_s + EDGE_S, end_s - EDGE_S)
        )
        windows = self._windows[first:last]
        return max(Heard, key=windows.count) if windows else None

    def _read(self, container: av.container.InputContainer, limit_s: float) -> None:
        audio, video = container.streams.audio[0], container.streams.video[0]
        starts = [float((each.start_time or 0) * (each.time_base or 0)) for each in (audio, video)]
        self._start_s = starts[0] - starts[1]
        resampler, form = None, None
        for packet in container.demux(audio):
            for frame in packet.decode():
                now = frame.format.name, frame.layout.name, frame.sample_rate
                if resampler is None or now != form:
                    resampler, form = av.AudioResampler("flt", "mono", RATE, WINDOW), now
                self._windows += [_kind(w.to_ndarray()[0]) for w in resampler.resample(frame)]
            if len(self._windows) * WINDOW / RATE > limit_s:
                return


def _kind(samples: Floats) -> Heard:
    if samples.std() < SILENT:
        return Heard.SILENCE
    energy = np.abs(np.fft.rfft(samples * np.hanning(len(samples)))) ** 2
    peak = int(energy.argmax())
    near = energy[max(peak - 3, 0) : peak + 4].sum()
    return Heard.TONE if near > TONE_SHARE * energy.sum() else Heard.PROGRAMME
