"""Prices, numbers and lines of text: right, wrong, covered and unreadable."""

from dataclasses import replace
from functools import cache
from io import BytesIO
from itertools import chain

import av
import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.checking.lettering import versions
from rerunwatch.core.checking.lettering.cases import Seen
from rerunwatch.core.checking.lettering.comparison import Comparer
from rerunwatch.core.checking.lettering.texts import Lettering
from rerunwatch.core.decoding.geometry import AS_CODED
from rerunwatch.core.decoding.ring import PacketRing
from rerunwatch.core.decoding.stills import Still
from rerunwatch.core.errors import FormatError
from rerunwatch.core.pictures.views import FULL
from rerunwatch.core.references.library import Library
from tests.core.studio import Studio, airing, card, clip, hold, lettered, part, summary

SIZE = 640, 360
TERMS = "Offer ends 18 March. Terms apply."


@cache
def scene():
    return [picture // 2 for picture in clip(1, 4, SIZE)]


def spot(terms=TERMS, extra=()):
    """A line 4% of the picture high over moving pictures, and then a plain end card."""
    small = [lettered(picture, (terms, 0.04, 0.92)) for picture in part(scene(), 0.6, 2.6)]
    end = card(("SOFA SALE", 0.16, 0.3), *extra, size=SIZE)
    return part(scene(), 0, 0.6) + small + part(scene(), 2.6, 3) + hold(end, 1.6)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    studio = Studio(tmp_path_factory.mktemp("lettering"))
    studio.add("spot", spot())
    return studio


def aired(studio, pictures, **encoding):
    other = card(("NEXT", 0.4, 0.7), size=pictures[0].shape[1::-1], colour=(200, 120, 0))
    (found,) = studio.airings(pictures, hold(other, 0.4), **encoding)
    return found


def kinds(found):
    return [each.kind for each in found.differences]


def test_a_logo_inside_a_tall_line_is_not_other_lettering(tmp_path):
    """Bold scenery, such as a window's bars, passes for such a line too."""
    studio, bars = Studio(tmp_path), card(("SOFA SALE", 0.16, 0.6), size=SIZE).copy()
    bars[20:120, 330:630][:, np.arange(300) % 50 < 22] = 200
    studio.add("spot", part(scene(), 0, 2) + hold(bars, 1.6))
    (under_logo := bars.copy())[26:54, 550:606] = 235
    found = aired(studio, part(scene(), 0, 2) + hold(under_logo, 1.6))
    assert found.complete and "lettering" not in kinds(found)


@pytest.mark.parametrize(
    ("price", "has_logo", "differences"),
    [("$46.99", True, []), ("$96.99", True, ["lettering"]), ("$96.99", False, ["lettering"])],
)
def test_a_price_in_a_logo_s_corner_is_still_read(tmp_path, price, has_logo, differences):
    def priced(price, has_logo):
        picture = np.roll(card((price, 0.1, 0.23), size=SIZE), 175, axis=1)
        picture[20 : 20 + 42 * has_logo, 520:576] = 235
        return part(scene(), 0, 2) + hold(picture, 1.6)

    (studio := Studio(tmp_path)).add("spot", priced("$46.99", has_logo=False))
    assert kinds(aired(studio, priced(price, has_logo))) == differences


def test_right_lettering_is_checked_from_a_few_pictures(studio, monkeypatch):
    requests, still = [], PacketRing.still
    monkeypatch.setattr(PacketRing, "still", lambda *each: requests.append(each) or still(*each))
    found = aired(studio, spot())
    assert (found.complete, kinds(found), found.checked) == (True, [], ("picture", "lettering"))
    assert 2 <= len(requests) <= 8


@pytest.mark.parametrize(("codec", "flip"), [("mpeg2video", 1), ("libx264", -1)])
def test_one_other_digit_in_small_print_is_a_difference(studio, codec, flip):
    pictures = [picture[:, ::flip] for picture in spot(TERMS.replace("18", "16"))]
    found = aired(studio, pictures, codec=codec)
    assert summary([found]) == [airing("spot", 0, 4.6, False)]
    (difference,) = found.differences
    assert difference.kind == "lettering"
    assert 0.6 <= difference.reference_start_s < difference.reference_end_s <= 2.6
    left, top, width, height = difference.region
    assert left < 0.4 < 0.6 < left + width
    assert 0.88 < top < 0.92 < top + height < 0.96
    known, seen = (Image.open(BytesIO(each)) for each in difference.pictures)
    assert known.size == seen.size == SIZE
    line = np.s_[322:340, 200:440]
    apart = np.abs(np.asarray(known, float) - np.asarray(seen))[line].mean(axis=(0, 2))
    assert 90 < apart.argmax() < 120  # at the digit


def test_a_line_that_is_left_out_is_a_difference(studio):
    assert kinds(aired(studio, spot(terms=""))) == ["lettering"]


@pytest.mark.parametrize(
    ("terms", "change"),
    [
        ("     " + TERMS + "  H", {"boldness": 12}),
        (TERMS.replace("18", "16"), {"unrest": bytes([155])}),
        (TERMS[::-1], {"boldness": 12, "unrest": bytes([10] * 9 + [200])}),
    ],
)
def test_what_may_be_scenery_is_not_other_lettering(studio, monkeypatch, terms, change):
    """Strokes next to a faint line, and a speck where the reference itself changes far more."""
    start = Comparer.__init__
    monkeypatch.setattr(
        Comparer, "__init__", lambda self, text, its: start(self, text._replace(**change), its)
    )
    assert "lettering" not in kinds(aired(studio, spot(terms)))


def test_scenery_that_is_a_picture_late_is_not_other_lettering_and_hides_no_digit(tmp_path):
    """As after a change of picture rate. The post was pictured with the line."""

    def passing(late, terms):
        pictures = [card(size=SIZE).copy() for _ in range(50)]
        for number, picture in enumerate(pictures):
            left = 260 + 2 * (number - late)
            picture[290:330, left : left + 2] = 130
        return part(scene(), 0, 1.6) + [lettered(each, (terms, 0.04, 0.92)) for each in pictures]

    (studio := Studio(tmp_path)).add("spot", passing(0, TERMS))
    assert kinds(aired(studio, passing(1, TERMS))) == []
    assert kinds(aired(studio, passing(1, TERMS.replace("18", "16")))) == ["lettering"]


def test_a_glint_that_is_a_picture_late_is_not_other_lettering_and_hides_no_digit(tmp_path):
    """It lies within the line's rows, as another glyph would."""

    def glinting(late, terms):
        pictures = [card(size=SIZE).copy() for _ in range(50)]
        for number, picture in enumerate(pictures[late::10]):
            left = 270 + 60 * (number % 2)
            picture[328:335, left : left + 4] = 255
        return part(scene(), 0, 1.6) + [lettered(each, (terms, 0.04, 0.92)) for each in pictures]

    (studio := Studio(tmp_path)).add("spot", glinting(0, TERMS))
    assert kinds(aired(studio, glinting(1, TERMS))) == []
    assert kinds(aired(studio, glinting(1, TERMS.replace("18", "16")))) == ["lettering"]


def test_versions_are_also_compared_where_the_background_favours_none(studio):
    text = Lettering.of(studio.library["spot"].signatures).texts[0]
    pool = [Seen(text.at_s + later_s, None) for later_s in (0.4, 0.04, 0, 60)]
    assert versions._pictures(text, pool) == [pool[2], pool[0]]
    assert versions._pictures(text, pool[1:]) == [pool[2], pool[1]]


@pytest.mark.parametrize(
    ("later_s", "boldness", "is_unclear", "is_decided"),
    [(0, 10, True, True), (0.4, 40, False, True), (0.4, 40, True, False), (0.4, 10, False, False)],
)
def test_only_a_bold_line_that_fits_rules_out_one_from_another_moment(
    studio, tmp_path, later_s, boldness, is_unclear, is_decided
):
    def with_terms_alone(signatures, later_s):
        lettering = Lettering.of(signatures)
        text = max(lettering.texts, key=lambda each: each.line.top * each.plain)
        text = text._replace(at_s=1.6 + later_s, boldness=boldness, unrest=bytes([100]))
        return replace(lettering, texts=[text])

    own = with_terms_alone(studio.library["spot"].signatures, 0)
    other = with_terms_alone(Studio(tmp_path).add("other", spot(TERMS.upper())), later_s)
    frame = av.VideoFrame.from_ndarray(spot()[40]).reformat(format="yuv420p")
    pool = [Seen(1.6, Still.of(frame, FULL, AS_CODED, 1.6))]
    unclear = set(own.texts * is_unclear)
    out = versions.ruled_out({"own": own, "other": other}, own.texts, set(), unclear, pool)
    assert out == ({"other"} if is_decided else set())


def test_a_line_that_is_added_to_the_end_card_is_a_difference(studio):
    found = aired(studio, spot(extra=[("Ripon 01765 4321", 0.045, 0.55)]))
    assert (found.complete, kinds(found)) == (False, ["lettering"])


@pytest.mark.parametrize("width", [640, 370])
def test_a_ticker_over_all_or_most_of_a_line_only_covers_it(studio, width):
    pictures = []
    for number, picture in enumerate(spot()):
        ticker = card(("STORM WARNING 1234", 0.6, 0.5), size=(640, 50), colour=(130, 0, 0))
        pictures.append(picture.copy())
        pictures[-1][310:, :width] = np.roll(ticker, -4 * number, axis=1)[:, :width]
    found = aired(studio, pictures)
    assert (found.complete, kinds(found)) == (True, ["covered"])


def test_a_feed_that_is_too_poor_to_read_is_not_judged(studio):
    small = [np.asarray(Image.fromarray(picture).reduce(4)) for picture in spot()]
    found = aired(studio, small, codec="libx264", options={"crf": "32"})
    assert (found.complete, kinds(found), found.checked) == (True, [], ("picture",))


def test_stored_lettering_opens_as_it_was_and_damage_is_refused(studio):
    blob = studio.library["spot"].signatures.parts["lettering"]
    assert Lettering.unpack(blob).pack() == blob
    for length in range(0, len(blob), 37):
        with pytest.raises(FormatError):
            Lettering.unpack(blob[:length])


def test_a_page_full_of_small_print_stays_within_its_bytes_and_is_not_called_checked(tmp_path):
    random = np.random.default_rng(1)
    pages = [
        card(*((random.bytes(30).hex(), 0.045, row / 14) for row in range(1, 14)), size=SIZE)
        for _ in range(2)
    ]
    signatures = Studio(tmp_path).add("print", chain(*(hold(page, 1.6) for page in pages)))
    assert len(signatures.parts["lettering"]) <= 40_000
    assert not Lettering.of(signatures).whole


def test_a_version_with_one_more_line_and_the_one_without_are_told_apart(studio, tmp_path):
    both = Studio(tmp_path)
    both.add("bare", spot(terms=""))
    bare, lined = both.library["bare"].signatures, studio.library["spot"].signatures
    for order in ({"bare": bare, "spot": lined}, {"spot": lined, "bare": bare}):
        both.library = Library()
        for name, signatures in order.items():
            both.library.add(name, 1, signatures)
        found = aired(both, spot() if name == "spot" else spot(terms=""))
        assert (found.reference, found.complete, found.alternatives) == (name, True, ())


def test_a_difference_ends_where_its_airing_was_cut(tmp_path):
    def priced(price, seconds):
        return scene() + hold(card((price, 0.16, 0.3), size=SIZE), seconds)

    (studio := Studio(tmp_path)).add("spot", priced("SOFAS 499", 4))
    found = aired(studio, priced("SOFAS 479", 2.4))
    assert kinds(found) == ["lettering"]
    assert found.differences[0].reference_end_s == pytest.approx(6.4, abs=0.1)
