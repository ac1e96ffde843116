"""Edits of one spot, in the library and not."""

from itertools import chain

import pytest

from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.recordings import RerunScanner, make_signatures, scan
from tests.core.studio import airing, card, clip, hold, lettered, part, summary
from tests.core.watching import watched

SIZE = (640, 360)


def offer(price="£199", terms="Offer ends 31 March", moving=False):
    lines = ("SOFA SALE", 0.16, 0.3), (price, 0.1, 0.52), (terms, 0.05, 0.72)
    if moving:
        end = [lettered(picture // 2, *lines) for picture in clip(11, 2, SIZE, 2)]
    else:
        end = hold(card(*lines, size=SIZE), 2)
    return clip(1, 3, SIZE) + end


def test_the_sibling_that_aired_is_named_under_the_id_of_its_start(studio):
    studio.add("full", full := clip(1, 14))
    studio.add("cutdown", cutdown := part(full, 0, 5) + part(full, 10, 14))
    studio.add("endcard", endcard := part(full, 0, 11) + clip(2, 3))
    events = studio.events(cutdown, clip(900, 3), endcard, full)
    assert len(events) == 6
    ends = [event.airing for event in events if event.type == "end"]
    assert summary(ends) == [
        airing("cutdown", 0, 9),
        airing("endcard", 12, 26),
        airing("full", 26, 40),
    ]
    starts = {event.airing.serial: event.airing for event in events if event.type == "start"}
    for end in ends:
        start = starts[end.serial]
        assert {start.reference, *start.alternatives} == {"full", "cutdown", "endcard"}
        assert end.alternatives == ()


@pytest.mark.parametrize("aired", [2, 3])
@pytest.mark.slow
def test_the_end_of_a_sibling_that_did_not_air_is_not_decoded_again(studio, aired):
    for ending in (2, 3):
        studio.add(str(ending), clip(1, 6) + clip(ending, 4))
    path = studio.file(clip(900, 3) + clip(1, 6) + clip(aired, 4) + clip(901, 3))
    seen = list(watched(path, studio.library, skim=False))
    ends = [event.airing for _, each in seen for event in each.airings if event.type == "end"]
    assert summary(ends) == [airing(str(aired), 3, 13)]
    assert not any(len(batch.reviewed.between(8, 10)) for batch, _ in seen)


def test_a_new_cutdown_is_never_complete(studio):
    studio.add("full", full := clip(1, 14))
    found = studio.airings(clip(900, 3), part(full, 0, 5), part(full, 10, 14), clip(901, 3))
    assert summary(found) == [airing("full", 3, 8, False), airing("full", 8, 12, False)]


def test_a_new_end_card_fits_either_sibling_and_is_not_complete(studio):
    studio.add("one", clip(1, 6) + clip(2, 2))
    studio.add("two", clip(1, 6) + clip(3, 2))
    (found,) = studio.airings(clip(900, 3), clip(1, 6), clip(4, 2), clip(901, 3))
    assert summary([found]) == [airing(found.reference, 3, 9, False)]
    assert {found.reference, *found.alternatives} == {"one", "two"}


def test_the_same_pictures_twice_are_each_other_s_alternatives(studio):
    studio.add("english", spot := offer())
    studio.add("welsh", spot)
    (found,) = studio.airings(spot, clip(901, 2, SIZE))
    assert found.complete
    assert {found.reference, *found.alternatives} == {"english", "welsh"}


@pytest.mark.parametrize(("codec", "moving"), [("mpeg2video", False), ("libx264", True)])
def test_a_price_or_a_line_of_text_tells_siblings_apart(studio, codec, moving):
    edits = {
        "plain": offer(moving=moving),
        "dearer": offer(price="£299", moving=moving),
        "later": offer(terms="Offer ends 30 April", moving=moving),
    }
    for name, pictures in edits.items():
        studio.add(name, pictures)
    found = studio.airings(*edits.values(), clip(901, 2, SIZE), codec=codec)
    assert summary(found) == [
        airing("plain", 0, 5),
        airing("dearer", 5, 10),
        airing("later", 10, 15),
    ]
    assert [each.alternatives for each in found] == [()] * 3


@pytest.mark.parametrize("edit", [{"price": "£249"}, {"terms": "While stocks last"}])
def test_other_lettering_than_the_library_s_is_not_complete(studio, edit):
    studio.add("plain", offer())
    found = studio.airings(offer(**edit), offer(), clip(901, 2, SIZE))
    assert summary(found) == [airing("plain", 0, 5, False), airing("plain", 5, 10)]
    assert [[each.kind for each in one.differences] for one in found] == [["lettering"], []]


def add_version(studio, name, version, pictures, crf=20):
    path = studio.file(pictures, ".mp4", codec="libx264", options={"crf": str(crf)})
    studio.library.add(name, version, make_signatures(path))


def versions_in(studio, *parts):
    """What airs, as a scan and as looking back find it."""
    path = studio.file(chain(*parts, clip(901, 2, SIZE)))
    events = list(scan(path, studio.library))
    assert sorted(event.type for event in events) == ["end"] * len(parts) + ["start"] * len(parts)
    list(RerunScanner(history := History()).scan(path, "feed"))
    past = [each.airing for step in look_back(history, studio.library, "spot") for each in step]
    return tuple(
        [(a.reference, a.version, a.complete, a.alternatives) for a in airings]
        for airings in ([event.airing for event in events if event.type == "end"], past)
    )


@pytest.mark.parametrize(("crf", "step"), [(20, 1), (38, 2)])
def test_a_spot_that_was_only_encoded_again_airs_as_its_current_version(studio, crf, step):
    add_version(studio, "spot", 1, (spot := offer()) + spot[-3:])
    add_version(studio, "spot", 2, [picture[::step, ::step] for picture in spot], crf)
    assert versions_in(studio, spot) == 2 * ([("spot", 2, True, ())],)


def test_a_replaced_version_that_differs_airs_as_itself(studio):
    edits = offer(), clip(1, 3, SIZE) + clip(2, 2, SIZE), offer(price="£198")
    for version, pictures in enumerate(edits, 1):
        add_version(studio, "spot", version, pictures)
    live, _ = versions_in(studio, *edits)
    assert live == [("spot", version, True, ()) for version in (1, 2, 3)]


def test_a_file_that_was_added_under_the_wrong_id_leaves_no_doubt(studio):
    add_version(studio, "wrong", 1, spot := offer())
    add_version(studio, "wrong", 2, clip(2, 2, SIZE))
    add_version(studio, "spot", 1, spot, crf=30)
    assert versions_in(studio, spot) == 2 * ([("spot", 1, True, ())],)
