"""Whatever a feed's decoder skips, the pictures that it gives are the stream's own."""

import av
import numpy as np
import pytest
from av.video.frame import PictureType

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Feedback, Pace
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.recordings import batches
from rerunwatch.core.sources.source import Source
from tests.core.studio import FPS, clip

ENCODERS = {
    "MPEG-2": ("mpeg2video", {"g": "15", "bf": "2", "qmax": "4"}),
    "H.264 without B": ("libx264", {"preset": "veryfast", "bf": "0", "g": "100"}),
    "H.264 open GOP": (
        "libx264",
        {"preset": "veryfast", "x264-params": "open-gop=1:keyint=24:ref=3"},
    ),
    "HEVC": (
        "libx265",
        {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:keyint=25"},
    ),
    "intra only": ("mpeg2video", {"g": "1", "qmax": "4"}),
}


def samples(path, pace=None, **options):
    analyser, found = Analyser(**options), []
    with Source(path) as source:
        for batch in batches(source, analyser):
            found.append(Samples.of(batch.pictures, FULL))
            analyser.apply(Feedback(pace=pace or Pace()))
    return Samples.join(found)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_key_frames_in_a_row_and_at_odd_places(tmp_path, encoder):
    codec, options = ENCODERS[encoder]
    # As at a flash, the second of two key frames in a row starts the new shot.
    forced = {number for cut in range(30, 240, 30) for number in (cut - 1, cut)}
    with av.open(str(path := tmp_path / "feed.ts"), "w") as output:
        stream = output.add_stream(codec, FPS, options, width=320, height=180)
        for number, picture in enumerate(clip(1, 9.6, shot_s=1.2)):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24").reformat(format="yuv420p")
            frame.pict_type = PictureType.I if number in forced else PictureType.NONE
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    every = samples(path, every_picture=True)
    for pace in (Pace(), Pace(relaxed=True)):
        some = samples(path, pace)
        same = every.descriptors[every.times.searchsorted(some.times - 1e-4)]
        assert np.vecdot(some.descriptors, same).min() > 0.95
        assert np.diff(some.times).max() < 0.7
        assert len(some) < len(every) / 2
