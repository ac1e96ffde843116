"""Skimming finds all that decoding throughout does, however the feed was encoded."""

import random
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from rerunwatch.core.formats.packing import pack, unpack
from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references import key_frames
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from tests.core import streams
from tests.core.studio import FPS, black, clip, hold, part

SIZE = (160, 96)


@cache
def spots():
    return {
        "plain": clip(1, 10, SIZE),
        "brief": clip(2, 2, SIZE),
        "short": clip(3, 4.4, SIZE),
        "quick cuts": clip(4, 6, SIZE, shot_s=0.4),
        "still": hold(clip(5, 1, SIZE)[0], 5),
        "mostly black": clip(6, 1.2, SIZE) + black(4, SIZE) + clip(7, 1.2, SIZE),
    }


@pytest.fixture(scope="module")
def signatures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    return {
        name: make_signatures(streams.saved(folder, streams.mux(pictures, "libx264")))
        for name, pictures in spots().items()
    }


@cache
def filler():
    return clip(900, 16, SIZE)


def encoder(rng, fps):
    gop = max(round(fps * rng.choice([0.04, 0.3, 0.5, 1, 1, 1.5, 2, 2, 3, 60])), 1)
    codec = rng.choice(["mpeg2video", "libx264", "libx264", "libx264", "libx265", "mpeg4"])
    options = {"g": str(min(gop, 600)), "bf": str(rng.choice([0, 2, 3]))}
    if codec.startswith("mpeg"):
        flags = rng.choice(["0", "+cgop", "+ilme+ildct"]) if codec == "mpeg2video" else "0"
        return codec, {**options, "flags": flags, "qmax": "4"}
    params = [f"keyint={gop}", f"bframes={rng.choice([0, 3, 7])}", f"open-gop={rng.randint(0, 1)}"]
    params += [f"scenecut={rng.choice([0, 40])}", *rng.choice([[], [], ["intra-refresh=1"]])]
    if codec == "libx265":
        return codec, {
            "x265-params": ":".join(["log-level=none", "pools=none", "rc-lookahead=9", *params])
        }
    params += [f"b-pyramid={rng.choice(['none', 'strict', 'normal'])}", f"ref={rng.randint(1, 4)}"]
    params += rng.choice([[], [], ["tff=1"], ["slices=3"]])
    return codec, {"x264-params": ":".join(params)}


def airings(path, library, skim):
    return [e.airing for e in scan(path, library, skim=skim) if e.type == "end"]


def compare(path, library, within_s, whole=True, context=None):
    full, skimmed = (airings(path, library, skim) for skim in (False, True))
    for wanted in full:
        assert any(
            found.reference == wanted.reference
            and (found.complete or not (whole and wanted.complete))
            and found.start_s < wanted.start_s + within_s
            and found.end_s > wanted.end_s - within_s
            for found in skimmed
        ), (context, [(a.start_s, a.end_s, a.complete) for a in [wanted, *skimmed]])
    return full


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(n, marks=pytest.mark.slow) for n in range(24, 300))]
)
def test_skimming_finds_what_full_decoding_does(signatures, tmp_path, seed):
    rng = random.Random(seed)
    name, fps = rng.choice(list(spots())), rng.choice([25, 25, 25, 50, 12.5, 5])
    spot, cut = spots()[name], rng.choice(["whole", "whole", "head", "tail"])
    kept = round(rng.uniform(3.2, 5) * FPS)
    spot = {"whole": spot, "head": spot[:kept], "tail": spot[-kept:]}[cut]
    feed = part(filler(), 0, rng.uniform(12, 16)) + spot + part(filler(), 0, rng.choice([0, 3, 3]))
    codec, options = encoder(rng, fps)
    shown = [feed[int(n)] for n in np.arange(0, len(feed), FPS / fps)]
    data = streams.mux(shown, codec, fps=fps, options=options)
    if rng.random() < 0.3 and len(keys := streams.key_starts(data)) > 4:
        data = data[: streams.starts(data)[0]] + data[keys[1] :]  # joined after the only IDR
    library = Library()
    library.add(name, 1, signatures[name])
    path = streams.saved(tmp_path, data)
    compare(
        path, library, 1 / min(fps, FPS) + 1e-3, cut == "whole", (name, cut, fps, codec, options)
    )


@pytest.mark.parametrize("start_s", [0.16, 0.32, 0.64])
def test_quick_cuts_are_found_promptly_wherever_the_pieces_fall(signatures, tmp_path, start_s):
    feed = part(filler(), 0, 1 + start_s) + spots()["quick cuts"] + part(filler(), 0, 1)
    data = streams.mux(feed, "mpeg2video", options={"g": "12", "sc_threshold": "1000000000"})
    (library := Library()).add("quick cuts", 1, signatures["quick cuts"])
    (found,) = airings(streams.saved(tmp_path, data), library, skim=False)
    assert found.complete
    assert found.detected_s < found.start_s + 2.6


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("gop", [25, 50])
def test_intra_refresh(signatures, tmp_path, gop, late):
    options = {"tune": "zerolatency", "bf": "0"}
    options["x264-params"] = f"intra-refresh=1:keyint={gop}:scenecut=0"
    feed = part(filler(), 0, 13.32) + spots()["plain"] + part(filler(), 0, 2)
    data = streams.mux(feed, "libx264", options=options)
    if late:
        data = data[: streams.starts(data)[0]] + data[streams.starts(data)[gop] :]
    library = Library()
    library.add("plain", 1, signatures["plain"])
    (found,) = compare(streams.saved(tmp_path, data), library, 0.01)
    assert (found.complete, found.end_s - found.start_s) == (True, pytest.approx(10, abs=0.01))


def skimmed(pictures, folder, library):
    """The airings, and the times of the pictures that were decoded at the normal pace."""
    data = streams.mux(pictures, "libx264", options={"x264-params": "keyint=25:scenecut=0"})
    batches = []
    events = scan(streams.saved(folder, data), library, on_batch=batches.append)
    found = [event.airing for event in events if event.type == "end"]
    return found, np.concatenate([each.times for each in batches if not each.skimmed])


def library_of(**signatures):
    library = Library()
    for name, each in signatures.items():
        library.add(name, 1, each)
    return library


@pytest.mark.parametrize(("name", "looks"), [("plain", False), ("mostly black", True)])
def test_black_is_decoded_only_if_a_reference_could_hide_in_it(signatures, tmp_path, name, looks):
    feed = part(filler(), 0, 10.6) + black(2, SIZE) + part(filler(), 11, 16)
    found, times = skimmed(feed, tmp_path, library_of(spot=signatures[name]))
    assert (found, ((times > 9) & (times < 13)).any()) == ([], looks)


@pytest.mark.parametrize("span", [(0, 10), (0, 4), (6, 10), (2.6, 7.4)])
def test_a_large_library_is_skimmed_by_ends_and_pieces(signatures, tmp_path, monkeypatch, span):
    monkeypatch.setattr(key_frames, "MAX_WHOLE_S", 0)
    feed = part(filler(), 0, 13.4) + part(spots()["plain"], *span) + part(filler(), 0, 2)
    (found,), times = skimmed(feed, tmp_path, library_of(spot=signatures["plain"]))
    assert (found.start_s, found.end_s - found.start_s) == pytest.approx(
        (13.4, span[1] - span[0]), abs=0.041
    )
    assert not ((times > 4.5) & (times < 5.5)).any()


def test_a_large_index_is_built_in_steps_and_without_tracks(signatures, monkeypatch):
    monkeypatch.setattr(key_frames, "MAX_WHOLE_S", 0)
    monkeypatch.setattr(key_frames, "STEP_REFERENCES", 2)
    stored = {name: signatures[name] for name in ("plain", "brief", "short")}
    outlines = {name: Signatures({"outline": s.parts["outline"]}) for name, s in stored.items()}
    library = library_of(**outlines)
    assert library.key_frame_index() is None
    for name, each in stored.items():
        for number in (20, each.count - 20):
            best = library.key_frame_index().query(each.descriptors(number, number + 1), 0.93)[0]
            assert best.signatures is outlines[name]
            assert best.time == pytest.approx(number * each.step_s, abs=0.5)


def test_the_ends_of_format_1_are_taken_from_its_track(signatures, monkeypatch):
    monkeypatch.setattr(key_frames, "MAX_WHOLE_S", 0)
    new = signatures["plain"]
    old = Signatures(
        {**new.parts, "outline": pack([unpack(new.parts["outline"], n) for n in range(4)])}
    )
    hits = library_of(spot=old).key_frame_index().query(new.descriptors(30, 31), 0.93)
    assert old.ends is None
    assert hits[0].time == pytest.approx(1.2, abs=0.5)


def test_skimming_begins_early_and_not_again_once_key_frames_stop(signatures, tmp_path):
    options = {"x264-params": "keyint=600:scenecut=0"}
    regular = {"x264-params": "keyint=50:scenecut=0"}
    opening = streams.mux(part(filler(), 0, 6), "libx264", options=regular)
    rest = streams.mux(filler(), "libx264", options=options)
    batches, library = [], library_of(spot=signatures["plain"])
    assert not list(scan(streams.saved(tmp_path, opening + rest), library, on_batch=batches.append))
    times = np.concatenate([each.times for each in batches if each.skimmed])
    assert times.tolist() == pytest.approx([6])  # the fourth key frame, and the last
    pieces = [piece for each in batches for piece in each.pieces if piece.start_s > 10]
    assert all(a.end_s == b.start_s for a, b in pairwise(pieces))
    assert pieces[-1].end_s == pytest.approx(22, abs=0.2)
