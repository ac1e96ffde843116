"""Many versions of one spot, followed as one."""

import random
from itertools import chain

import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.formats.packing import pack, unpack
from rerunwatch.core.matching import matcher
from rerunwatch.core.recordings import scan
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


def test_versions_in_format_1_are_told_apart_by_their_end_cards(studio, feed):
    library = Library()
    for name in (*AIRED, "Truro 5186"):
        parts = dict(studio.library[name].signatures.parts)
        del parts["lettering"]
        parts["outline"] = pack([unpack(parts["outline"], number) for number in range(4)])
        library.add(name, 1, Signatures(parts))
    found = [event.airing for event in scan(feed, library) if event.type == "end"]
    assert summary(found) == [airing(name, 3.6 * n, 3.6 * (n + 1)) for n, name in enumerate(AIRED)]
    assert {(each.checked, each.alternatives) for each in found} == {(("picture",), ())}
