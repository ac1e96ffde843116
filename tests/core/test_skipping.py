"""Whatever a feed's decoder skips, the pictures that it gives are the stream's own."""

import random
from itertools import pairwise

import av
import numpy as np
import pytest
from av.video.frame import PictureType
from PIL import Image

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.batch import Feedback, Pace
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.decoding.fields import coded_pictures
from rerunwatch.core.decoding.intake import Intake
from rerunwatch.core.decoding.stills import Still, StillRequest
from rerunwatch.core.pictures import motion
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.sources.probe import probe
from rerunwatch.core.sources.source import Source
from tests.core import streams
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


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("mpeg2video", {"g": "12", "bf": "2", "qmax": "4"}),
        ("mpeg4", {"g": "12", "bf": "2", "qmax": "4"}),
        ("libx264", {"x264-params": "keyint=25:scenecut=0:bframes=0"}),
        ("libx264", {"x264-params": "keyint=25:scenecut=0:bframes=3:b-adapt=0:open-gop=1:tff=1"}),
    ],
)
def test_a_skimmed_shot_has_its_motion(tmp_path, codec, options):
    """Each shot pans, one way and then the other, over a scene of its own."""
    pictures = []
    for shot in range(6):
        coarse = np.random.default_rng(shot).integers(0, 255, (12, 20, 3), np.uint8)
        scene = np.asarray(Image.fromarray(coarse).resize((160, 96)))
        pictures += [np.roll(scene, n * (-1) ** shot, axis=1) for n in range(2 * FPS + 10)]
    analyser, pieces = Analyser(), []
    with Source(streams.saved(tmp_path, streams.mux(pictures, codec, options=options))) as source:
        for batch in batches(source, analyser):
            pieces += batch.pieces if batch.skimmed else []
            assert not batch.decode_errors
            analyser.apply(Feedback(pace=Pace(skim_s=2.1)))
    opening = [piece for piece in pieces if piece.opens_shot and piece.start_s % 2.4 < 2.2]
    assert len(opening) >= 2
    for piece in opening:
        row, column = divmod(piece.motion.sum(axis=0).argmax(), motion.SIDE)
        came_from = -((-1) ** (piece.start_s // 2.4))
        assert (row, column) == (motion.REACH, motion.REACH + came_from)
    assert all(piece.motion is None for piece in pieces if not piece.opens_shot)


@pytest.mark.slow
@pytest.mark.parametrize("path", streams.CAPTURES, ids=str)
def test_every_picture_of_a_broadcast_can_be_had_from_the_ring(path):
    """No encoder at hand sends a packet for each field, or leaves its reordering unstated."""
    for number in (each.number for each in probe(path) if each.watchable and not each.radio):
        with Source(path, services=[number]) as source:
            packets = list(source.packets())[:100]
            intake = Intake(packets[0].stream, float(packets[0].time_base), every_picture=False)
            for packet in packets:
                intake.take(packet, streams.seconds_of(packet))
            for picture in list(coded_pictures(intake.ring.since(0)))[:10]:
                request = StillRequest(*[picture.time] * 3, FULL)
                key_s = intake.ring.since(0)[0][0]
                if picture.is_whole and picture.time >= key_s:
                    assert intake.ring.still(request, 0).time == picture.time


@pytest.mark.parametrize("encoder", ENCODERS)
def test_stills_are_exact_in_whatever_order_they_are_asked_for(tmp_path, encoder):
    codec, options = ENCODERS[encoder]
    path = streams.saved(tmp_path, streams.mux(clip(1, 2, (160, 96)), codec, options=options))
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    with Source(path) as source:
        packets = list(source.packets())
        intake = Intake(packets[0].stream, tick_s := float(packets[0].time_base), False)
        for packet in packets:
            intake.ring.push(packet, packet.pts * tick_s)
        for number in [0, 1, 3, 9, *random.Random(1).sample(range(len(frames)), 12)]:
            request = StillRequest(*[number / FPS] * 3, FULL)
            still = intake.ring.still(request, packets[0].pts * tick_s)
            assert np.array_equal(still.luma, Still.of(frames[number], FULL).luma)
            assert not still.damaged


def test_two_fields_in_a_row_are_one_picture(tmp_path):
    with Source(streams.saved(tmp_path, streams.clip("libx264"))) as source:
        packets, fields = list(source.packets())[:6], [0, 2, 3, 4, 5, 6, 8]
        for packet, (start, end) in zip(packets, pairwise(fields), strict=True):
            packet.duration = 1800 * (end - start)
        pictures = coded_pictures(zip((n / 50 for n in fields), packets, strict=False))
        found = [(each.time, len(each.packets), each.is_whole) for each in pictures]
    assert found == [(0, 1, True), (0.04, 2, True), (0.08, 2, True), (0.12, 1, True)]
