from functools import cache

import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.errors import MediaError
from rerunwatch.core.pictures import motion
from rerunwatch.core.recordings import make_signatures
from rerunwatch.core.references.library import Library
from rerunwatch.core.search import clip as clips
from rerunwatch.core.search import contact_sheet
from rerunwatch.core.search import lsi as lsi_search
from rerunwatch.core.search import motion as motion_search
from rerunwatch.core.search.ranking import METHODS, NO_COMPLETE_SHOT, Searcher, search
from rerunwatch.core.shots.closer import Shot
from rerunwatch.core.synthetic import encode, footage

SIZE = (256, 144)


@cache
def spot(seed):
    """Five shots of 1.6 s."""
    return np.array(list(footage(seed, 8, SIZE, shot_s=1.6)))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder, library = tmp_path_factory.mktemp("references"), Library()
    edits = {f"spot-{seed}": spot(seed) for seed in range(4)}
    edits["other-ending"] = np.concatenate([spot(1)[:120], spot(9)[:80]])
    for name, pictures in edits.items():
        encode(pictures, folder / f"{name}.ts")
        library.add(name, 1, make_signatures(folder / f"{name}.ts"))
    return library


@pytest.fixture
def clip_of(tmp_path):
    def write(pictures, codec="h264", fps=25):
        encode(pictures, tmp_path / "clip.mp4", codec, fps)
        return tmp_path / "clip.mp4"

    return write


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_every_method_ranks_the_source_first_and_names_the_place(library, clip_of, codec):
    path = clip_of(spot(2)[27:177], codec)
    for method in METHODS:
        ranking = search(path, library, method)
        results, slack_s = ranking.results, 0.8 if method == "lsi" else 0.021
        assert (results[0].reference, ranking.note) == ("spot-2", None)
        assert (results[0].start_s, results[0].end_s) == pytest.approx((1.08, 7.08), abs=slack_s)
        assert sorted(r.reference for r in results) == sorted(each.name for each in library)
        assert [r.distance for r in results] == sorted(r.distance for r in results)
        assert len(search(path, library, method, limit=2).results) == 2


def inset(pictures):
    framed = np.array(list(footage(20, len(pictures) / 25, (512, 288), shot_s=100)))
    framed[:, 30:174, 220:476] = pictures
    return framed


@pytest.mark.parametrize(
    "change",
    [
        lambda pictures: pictures[:, :, ::-1],
        lambda pictures: np.pad(pictures, ((0, 0), (24, 24), (0, 0), (0, 0))),
        lambda pictures: pictures[:, :, 32:-32],
        inset,
    ],
    ids=["mirror", "letterbox", "centre cut", "inset"],
)
def test_the_default_method_sees_through_reframing(library, clip_of, change):
    best, second = search(clip_of(change(spot(3)[50:125])), library).results[:2]
    assert (best.reference, best.start_s) == ("spot-3", pytest.approx(2, abs=0.05))
    assert best.distance < 0.05 < second.distance


def test_siblings_tie_only_where_they_share_the_clip(library, clip_of):
    first, second = search(clip_of(spot(1)[20:100]), library).results[:2]
    assert {first.reference, second.reference} == {"spot-1", "other-ending"}
    assert second.distance < 0.02
    first, second = search(clip_of(spot(1)[60:140]), library).results[:2]
    assert (first.reference, second.reference) == ("spot-1", "other-ending")
    assert second.distance > first.distance + 0.1


def test_a_clip_may_be_longer_than_the_reference(library, clip_of):
    best = search(clip_of(np.concatenate([spot(7), spot(0), spot(8)[:50]])), library).results[0]
    assert (best.reference, best.start_s, best.end_s) == ("spot-0", 0, pytest.approx(8))
    assert best.distance < 0.1


def test_motion_says_when_there_is_no_complete_shot(library, clip_of):
    ranking = search(clip_of(spot(2)[42:78]), library, "motion")
    assert (ranking.results[0].reference, ranking.note) == ("spot-2", NO_COMPLETE_SHOT)


@pytest.mark.parametrize(
    ("entropies", "chosen", "complete"),
    [
        ([9, 3, 2, 1, 9], [1, 2], True),
        ([9, 1, 3, 2, 9], [2, 3], True),
        ([9, 1, 2, 3, 9], [3, 2], True),
        ([9, 1, 9], [1], True),
        ([1, 2], [1], False),
    ],
)
def test_shots_are_chosen_as_in_figure_4(entropies, chosen, complete):
    counts = np.ones((motion.CELLS, motion.BINS), np.float32)
    query = motion_search.choose(
        [Shot(n, n + 1, "cut", each, each, counts) for n, each in enumerate(entropies)]
    )
    assert ([shot.start_s for shot in query.shots], query.complete) == (chosen, complete)


@pytest.mark.parametrize("seed", range(3))
def test_the_distances_are_those_of_equation_6(seed):
    counts = np.random.default_rng(seed).poisson(0.08, (6, motion.CELLS, motion.BINS))
    counts[5] = 0
    roots = np.sqrt(motion.distributions(counts.astype(np.float32)))
    overlaps = np.clip((roots * roots[0]).sum(axis=2), motion.MIN_OVERLAP, 1)
    shared = counts.any(axis=2) & counts[0].any(axis=1)
    expected = [*(-np.log(overlaps[n, shared[n]]).mean() for n in range(5)), motion_search.FARTHEST]
    shot = Shot(0, 1, "cut", 0, 0, counts[0].astype(np.float32))
    assert motion_search.distances(shot, roots) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_shorter_shortlist_does_not_change_the_best(library, clip_of, monkeypatch, method):
    clip = clips.read_clip(clip_of(spot(1)[30:180]))
    whole = Searcher(library).rank(clip, method, 2).results
    monkeypatch.setattr(motion_search, "SHORTLIST", 6)
    monkeypatch.setattr(lsi_search, "SHORTLIST", 12)
    results = Searcher(library).rank(clip, method, 2).results
    assert [r.reference for r in results] == [r.reference for r in whole]
    assert [r.distance for r in results] == pytest.approx([r.distance for r in whole], abs=1e-4)


def test_an_empty_library_gives_no_results(clip_of):
    path = clip_of(spot(0)[:40])
    assert [search(path, Library(), method).results for method in METHODS] == [[], [], []]


def test_unusable_queries_are_refused_with_the_cause(library, clip_of, monkeypatch):
    with pytest.raises(MediaError, match="black, flat or colour bars"):
        search(clip_of(spot(0)[:50] * 0), library)
    with pytest.raises(MediaError, match=r"lasts 0\.12 s"):
        search(clip_of(spot(0)[:3]), library)
    path = clip_of(spot(0)[:100])
    with pytest.raises(ValueError, match="combined, motion, lsi"):
        search(path, library, "colour")
    with pytest.raises(ValueError, match="limit"):
        search(path, library, limit=0)
    monkeypatch.setattr(clips, "MAX_CLIP_S", 2)
    with pytest.raises(MediaError, match="lasts over 2 s"):
        search(path, library)


def test_the_contact_sheet_shows_the_match_under_the_query(library, clip_of, tmp_path):
    ranking = search(clip_of(spot(2)[45:165]), library, limit=2)
    contact_sheet.save_contact_sheet(ranking, tmp_path / "sheet")
    with Image.open(tmp_path / "sheet") as sheet:
        assert sheet.format == "PNG"
        pixels = np.asarray(sheet, float)[: -contact_sheet.GAP]
    rows = (row[contact_sheet.CAPTION :, contact_sheet.GAP :] for row in np.split(pixels, 3))
    query, best, other = (np.split(row, contact_sheet.COLUMNS, axis=1) for row in rows)
    # Not every shot has a thumbnail of its own. The second column's has.
    assert np.abs(best[1] - query[1]).mean() < 0.6 * np.abs(other[1] - query[1]).mean()
    for column, tile in enumerate(best):
        stored = Image.fromarray(
            library["spot-2"].signatures.thumbnail(1.8 + 0.96 * (column + 0.5))
        )
        size = contact_sheet.TILE_WIDTH, contact_sheet.TILE_HEIGHT
        assert np.array_equal(tile[:, : size[0]], stored.resize(size))
