"""Telling slates, bars, clocks and tails from the spot, and saying what was done."""

import av
import numpy as np
import pytest

from rerunwatch.core.recordings import make_signatures
from tests.core import studio
from tests.core.studio import FPS, FRAME, card, faded, hold

SIZE, RATE = (160, 96), 16000


def spot(seconds):
    return studio.clip(1, seconds, SIZE)


def black(seconds):
    return studio.black(seconds, SIZE)


def bars(seconds):
    return studio.bars(seconds, SIZE)


def slate(seconds):
    return hold(card(("ACME SOFAS", 0.15, 0.3), ("AGY/001", 0.1, 0.6), size=SIZE), seconds)


def clock(seconds):
    faces = (
        card((str(n), 0.5, 0.5), size=SIZE, colour=(90, 90, 90)) for n in range(seconds, 0, -1)
    )
    return [picture for face in faces for picture in hold(face, 1)]


def photo(seconds):
    return hold(studio.clip(2, 1, SIZE)[0], seconds)


def master(path, parts, sound=""):
    """`sound` has a letter for each part: m for music, t for tone, - for silence."""
    with av.open(str(path), "w") as output:
        options = {"preset": "ultrafast", "crf": "18", "threads": "1"}
        video = output.add_stream("libx264", FPS, options, width=SIZE[0], height=SIZE[1])
        audio = output.add_stream("pcm_s16le", RATE, layout="mono") if sound else None
        for picture in (picture for part in parts for picture in part):
            output.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(video.encode())
        if audio:
            waves = []
            for part, kind in zip(parts, sound, strict=True):
                times = np.arange(len(part) * RATE // FPS) / RATE
                noise = np.random.default_rng(0).uniform(-1, 1, len(times))
                waves.append({"m": noise, "t": np.sin(2000 * np.pi * times), "-": 0 * times}[kind])
            samples = (3000 * np.concatenate(waves)).astype("i2")[None]
            frame = av.AudioFrame.from_ndarray(samples, layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux(audio.encode(frame))
    return path


# The parts, their sound, the in and out points, and how each note begins.
START, END = "trimmed a slate and black from its start", "trimmed black from its end"
CASES = {
    "a slate of 5 s": ([slate(5), black(1), spot(10)], "", (6, 16), [START]),
    "and an odd length": ([slate(5), black(1), spot(7)], "", (6, 13), [START]),
    "and a spot's length in all": ([slate(8), black(2), spot(5)], "", (10, 15), [START]),
    "a short slate": ([slate(2), black(0.4), spot(5)], "", (2.4, 7.4), [START]),
    "a fade from the spot's own black": (
        [slate(2), black(1.2), faded(spot(4.8), in_s=0.6)], "", (3, 8), [START],
    ),
    "one black picture": ([slate(5), black(1), spot(7), black(0.04)], "", (6, 13.04), [START]),
    "a slate and a tail": ([slate(5), black(1), spot(5), black(2)], "", (6, 11), [START, END]),
    "black that makes up a spot's length": (
        [slate(5), black(1), spot(4), black(2)], "", (6, 12), [START],
    ),
    "a spoken slate": ([slate(5), black(1), spot(5)], "m-m", (6, 11), [START]),
    "a short silent slate": ([slate(3), black(1), spot(7)], "--m", (4, 11), [START]),
    "a slate with tone and no pause": ([slate(3), spot(5)], "tm", (3, 8), ["trimmed a slate from"]),
    "a clock": ([clock(3), black(1), spot(5), black(2)], "", (4, 9), [START, END]),
    "bars and no pause": ([bars(2), slate(2), spot(5)], "", (4, 9), ["trimmed bars and a slate"]),
    "black at both ends": ([black(1), spot(5), black(2)], "", (1, 6), ["trimmed black", END]),
    "bars at the end": ([spot(7), black(1), bars(2)], "", (0, 7), ["trimmed bars and black"]),
    "a slate at both ends": (
        [slate(5), black(1), spot(5), black(1), slate(3)],
        "",
        (6, 11),
        [START, "trimmed a slate and black from its end"],
    ),
    "a slate before a title": (
        [slate(5), black(1), photo(2), spot(3)], "", (6, 11), [START],
    ),
    "a short slate or a title": ([slate(3), black(1), spot(4)], "", (0, 8), ["may open"]),
    "either is a spot's length": ([slate(4), black(1), spot(5)], "", (0, 10), ["may open"]),
    "a title and no pause": ([slate(3), spot(5)], "", (0, 8), ["may open"]),
    "a long title in a spot": ([slate(5), black(1), spot(4)], "", (0, 10), ["may open"]),
    "a title in a spot": ([slate(2), black(1), spot(7)], "", (0, 10), []),
    "a title with music": ([slate(3), black(1), spot(5)], "mmm", (0, 9), ["may open"]),
    "a title that fades": ([faded(slate(2), out_s=0.28), black(1), spot(4)], "", (0, 7), []),
    "a photograph": ([photo(5), spot(6)], "-m", (0, 11), []),
    "an end card": ([spot(6), black(1), slate(3)], "", (0, 10), []),
    "an end card with music": ([spot(4), slate(3), black(1)], "mmm", (0, 8), []),
    "a spot that ends in black": ([spot(5), black(0.8)], "", (0, 5.8), []),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_what_is_trimmed_and_what_is_said(tmp_path, case):
    parts, sound, points, said = CASES[case]
    notes = []
    signatures = make_signatures(master(tmp_path / "a.mov", parts, sound), on_note=notes.append)
    assert (signatures.in_s, signatures.out_s) == pytest.approx(points, abs=FRAME / 2), notes
    assert len(notes) == len(said), notes
    assert all(map(str.startswith, notes, said)), notes


def test_the_options_that_notes_suggest_settle_the_matter(tmp_path):
    path, notes = master(tmp_path / "a.mp4", [slate(3), black(1), spot(4)]), []
    make_signatures(path, on_note=notes.append)
    for in_s in (0, float(notes.pop().rpartition("--in ")[2])):
        assert make_signatures(path, in_s=in_s, on_note=notes.append).in_s == pytest.approx(in_s)
    assert (in_s, notes) == (4, [])
