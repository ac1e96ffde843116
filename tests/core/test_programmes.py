"""References that are long enough to be read with few of their pictures."""

from dataclasses import replace

import numpy as np
import pytest

from rerunwatch.core import masters
from rerunwatch.core.alignment.stretch import OUTAGE_S
from rerunwatch.core.analysis.pieces import PIECE_S
from rerunwatch.core.decoding import ring
from rerunwatch.core.matching.recent import Recent
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.recordings import make_signatures, scan
from rerunwatch.core.references import builder, soundtrack, trimmed
from rerunwatch.core.references.library import Library
from rerunwatch.core.synthetic import encode, footage
from tests.core.sounds import voice, write
from tests.core.streams import pictures
from tests.core.studio import bars

SIZE, FPS = (96, 54), 25
BLACK = np.zeros((54, 96, 3), np.uint8)


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    """45 s, between lengths of black that end on pictures which a feed skips."""
    path = tmp_path_factory.mktemp("programme") / "master.ts"
    encode([BLACK] * 82 + pictures(45, 31, SIZE) + [BLACK] * 70, path)
    return path


@pytest.fixture
def thinly(monkeypatch):
    monkeypatch.setattr(masters, "PROGRAMME_S", 20)
    monkeypatch.setattr(builder, "PACKED_AFTER_S", 22)


def test_a_programme_is_trimmed_and_found_to_the_frame(master, thinly, tmp_path):
    library, signatures = Library(), make_signatures(master)
    assert signatures.sparse and signatures.poster_times
    assert (signatures.in_s, signatures.duration_s) == pytest.approx((82 / FPS, 45), abs=0.01)
    library.add("film", 1, signatures)
    film, other = pictures(45, 31, SIZE), pictures(4, 32, SIZE)
    encode(other + film + other + film[308:611] + other, tmp_path / "feed.ts")
    whole, part = (e.airing for e in scan(tmp_path / "feed.ts", library) if e.type == "end")
    assert (whole.complete, part.complete, part.missing) == (True, False, ())
    assert (whole.start_s, whole.end_s) == pytest.approx((4, 49), abs=0.041)
    assert (part.start_s, part.end_s) == pytest.approx((53, 53 + 303 / FPS), abs=0.081)
    assert part.reference_start_s == pytest.approx(308 / FPS, abs=0.081)


def test_what_moves_fast_in_a_programme_is_no_graphic_but_a_banner_is(thinly, tmp_path):
    film, other = [each.copy() for each in footage(31, 3, SIZE, 8 * FPS)], pictures(3.04, 32, SIZE)
    for number, picture in enumerate(film[300:450]):
        left = int(42 + 40 * np.sin(0.45 * number))
        picture[23:36, left : left + 12] = 255
    encode(film, tmp_path / "master.ts")
    (library := Library()).add("film", 1, make_signatures(tmp_path / "master.ts"))
    for picture in film[75:200]:
        picture[39:] = 140, 0, 0
    encode(other + film + other, tmp_path / "feed.ts")
    [found] = (e.airing for e in scan(tmp_path / "feed.ts", library) if e.type == "end")
    assert found.complete
    spans = {(each.reference_start_s, each.reference_end_s) for each in found.differences}
    assert list(spans) == [pytest.approx((3, 8), abs=0.5)]


@pytest.mark.parametrize("step_s", [0.04, 0.12, 0.36, 0.48, 0.52])
def test_older_pictures_are_never_thinned_to_an_outage(step_s):
    recent, times = Recent(), np.arange(0, 60, step_s)
    for batch in np.array_split(times, 30):
        recent.push(replace(Pictures.blank(len(batch)), times=batch))
    kept = recent.since(0).times
    assert np.diff(kept).max() < OUTAGE_S
    assert np.count_nonzero(kept < 40) < 3 * 40


@pytest.fixture(scope="module")
def delivered(tmp_path_factory):
    """With bars at both ends, and no spot's length between them."""
    lined_up = [*bars(14, SIZE), *[BLACK] * 52]
    shown = lined_up + pictures(33, 31, SIZE) + lined_up[::-1][:110]
    return write(tmp_path_factory.mktemp("delivered") / "a.ts", [voice(1, len(shown) / FPS)], shown)


@pytest.mark.parametrize(
    ("given", "tail_s", "readings"),
    [({}, 8, 1), ({"in_s": 16.08, "out_s": 49.08}, 0, 1), ({}, 0, 2)],
)
def test_trimming_takes_no_second_reading(delivered, thinly, monkeypatch, given, tail_s, readings):
    opened, source = [], masters.Source
    monkeypatch.setattr(masters, "Source", lambda *a, **k: opened.append(a) or source(*a, **k))
    monkeypatch.setattr(trimmed, "TAIL_S", tail_s)
    monkeypatch.setattr(trimmed, "_STRIDE_S", 1)
    made = make_signatures(delivered, **given)
    assert (made.in_s, made.duration_s, made.step_s) == pytest.approx((16.08, 33, 1 / FPS))
    assert len(opened) == readings
    assert made.pieces["start_s"][0] == made.shots["start_s"][0] == 0
    # A piece that lies mostly beyond the out point is left out.
    assert 33 - PIECE_S / 2 < made.pieces[-1]["start_s"] + made.pieces[-1]["length_s"] < 33.001
    assert made.lit == pytest.approx((0, 33))


@pytest.fixture(scope="module")
def intra(tmp_path_factory):
    """Every picture is a key frame, as in a mastering format."""
    path, lined_up = tmp_path_factory.mktemp("intra") / "a.mov", [*bars(3, SIZE), *[BLACK] * 52]
    shown = lined_up + pictures(23, 31, SIZE) + lined_up[::-1]
    encode(shown, path, options={"g": "1", "bf": "0"})
    return path, path.stat().st_size * FPS / len(shown)


@pytest.mark.parametrize("given", [{}, {"in_s": 6.04, "out_s": 27.04}])
def test_a_master_of_220_megabits_a_second_is_cut_to_the_frame(intra, thinly, monkeypatch, given):
    """With those points, the stretches that are decoded in full overlap and are out of order."""
    path, bytes_a_second = intra
    for limit in ("MAX_BYTES", "MAX_MASTER_BYTES"):
        monkeypatch.setattr(ring, limit, getattr(ring, limit) * bytes_a_second / (220e6 / 8))
    made = make_signatures(path, **given)
    assert (made.in_s, made.out_s) == pytest.approx(tuple(given.values()) or (5.08, 28.08))
    assert made.step_s == pytest.approx(1 / FPS)


def test_sound_that_waits_in_a_file_is_stored_the_same(delivered, thinly, monkeypatch):
    in_memory = make_signatures(delivered).parts["sound"]
    monkeypatch.setattr(soundtrack, "_IN_MEMORY_BYTES", 1000)
    assert make_signatures(delivered).parts["sound"] == in_memory


def test_a_spot_within_a_long_file_has_every_picture(master, thinly):
    signatures = make_signatures(master, in_s=10, out_s=16)
    assert (signatures.sparse, signatures.count) == (False, 6 * FPS)


@pytest.mark.slow
def test_packing_on_the_way_changes_nothing(master, monkeypatch):
    at_the_end = make_signatures(master, in_s=0, out_s=51.08)
    monkeypatch.setattr(builder, "PACKED_AFTER_S", 22)
    assert make_signatures(master, in_s=0, out_s=51.08).parts == at_the_end.parts
