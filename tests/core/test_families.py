"""Many versions of one spot, followed as one."""

import random
from itertools import chain

import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.formats.packing import deflate, pack, unpack
from rerunwatch.core.matching import matcher
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import read, scan
from rerunwatch.core.references import cards
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from tests.core.studio import Studio, airing, card, clip, hold, summary

TOWNS = "Ripon", "Selby", "Truro"
NAMES = [f"{town} {number}" for town in TOWNS for number in (5186, 5166, 5188, 3186)]
AIRED = "Truro 5166", "Ripon 5186", "Selby 3186"


def dealer(name):
    town, number = name.split()
    return clip(1, 2) + hold(card((town, 0.25, 0.35), (f"Call {number}", 0.09, 0.65)), 1.6)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    studio = Studio(tmp_path_factory.mktemp("dealers"))
    for name in NAMES:
        studio.add(name, dealer(name))
    return studio


@pytest.fixture(scope="module")
def feed(studio):
    return studio.file(chain(*map(dealer, AIRED), clip(901, 1)))


def ends(feed, library):
    found = [event.airing for event in scan(feed, library) if event.type == "end"]
    return [(each.reference, each.complete, each.alternatives) for each in found]


def test_each_dealer_is_named_from_one_sighting(studio, feed, monkeypatch):
    sighted, sighting = [], matcher.Sighting
    monkeypatch.setattr(matcher, "Sighting", lambda *each: sighted.append(each) or sighting(*each))
    assert ends(feed, studio.library) == [(name, True, ()) for name in AIRED]
    assert len(sighted) < len(NAMES)


def test_an_unknown_dealer_is_no_complete_airing_of_any(studio):
    (found,) = studio.airings(dealer("Truro 5106"), clip(901, 1))
    assert (found.complete, [each.kind for each in found.differences]) == (False, ["lettering"])


def test_a_feed_too_poor_to_show_the_number_names_all_of_the_town(studio):
    pictures = (
        np.asarray(Image.fromarray(each).reduce(5)) for each in dealer("Selby 5166") + clip(901, 1)
    )
    (found,) = studio.airings(pictures)
    named = {found.reference, *found.alternatives}
    assert {"Selby 5166", "Selby 5186"} <= named <= {name for name in NAMES if "Selby" in name}


@pytest.mark.parametrize("seed", range(3))
def test_a_family_outlives_any_of_its_members(studio, feed, seed):
    library, names = Library(), random.Random(seed).sample(NAMES, len(NAMES))
    for name in names:
        library.add(name, 1, studio.library[name].signatures)
    for name in (name for name in names if name not in AIRED):
        library.remove(name, 1)
    assert len({each.family for each in library}) == 1
    assert ends(feed, library) == [(name, True, ()) for name in AIRED]
    for name in AIRED:
        library.remove(name, 1)
    assert library.pieces == 0


def in_format_1(studio, *names):
    library = Library()
    for name in names:
        signatures = studio.library[name].signatures
        parts = dict(signatures.parts)
        del parts["lettering"]
        parts["outline"] = pack([unpack(parts["outline"], number) for number in range(4)])
        # That format marked the central patches of the card that have bold detail.
        bold = cards._patches(cards._detail(signatures.card()) ** 2)[5:-5, 8:-8] > 81
        parts["card"] = pack([unpack(parts["card"], 0), deflate(bold.tobytes())])
        library.add(name, 1, Signatures(parts))
    return library


def test_an_unknown_end_card_is_a_difference_in_format_1_too(studio):
    feed = studio.file(chain(dealer("Truro 4719"), dealer("Truro 5186"), clip(901, 1)))
    events = scan(feed, in_format_1(studio, "Truro 5186"))
    wrong, right = (event.airing for event in events if event.type == "end")
    assert (right.complete, right.checked) == (True, ("picture",))
    assert (wrong.complete, wrong.checked) == (False, ("picture", "lettering"))
    (difference,) = wrong.differences
    left, top, _, height = difference.region
    assert difference.kind == "lettering" and difference.reference_start_s >= 2
    assert left > 0.45 and 0.55 < top < 0.65 < top + height < 0.75


def test_wrong_lettering_is_known_before_a_family_s_airing_ends(tmp_path):
    """What is on air is what the log keeps if the daemon is killed."""

    def spot(price, town):
        offer = hold(card(("SOFA SALE", 0.2, 0.3), (price, 0.15, 0.65)), 2)
        return clip(1, 2) + offer + clip(2, 5) + hold(card((town, 0.25, 0.35)), 1.6)

    studio = Studio(tmp_path)
    for price, town in ("$49", "Ripon"), ("$49", "Selby"), ("$72", "Ripon"), ("$72", "Selby"):
        studio.add(f"{town} {price}", spot(price, town))
    for price, kinds in ("$72", []), ("$18", ["lettering"]):
        pipeline = FeedPipeline(studio.library)
        next(b for b, _ in read(studio.file(spot(price, "Selby")), pipeline) if b.newest_s > 7)
        (on_air,) = pipeline.on_air
        assert [each.kind for each in on_air.differences] == kinds


def test_versions_in_format_1_are_told_apart_by_their_end_cards(studio, feed):
    library = in_format_1(studio, *AIRED, "Truro 5186")
    found = [event.airing for event in scan(feed, library) if event.type == "end"]
    assert summary(found) == [airing(name, 3.6 * n, 3.6 * (n + 1)) for n, name in enumerate(AIRED)]
    assert {(each.checked, each.alternatives) for each in found} == {(("picture",), ())}
