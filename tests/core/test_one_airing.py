"""One showing gives one airing, live and by looking back: through gaps, and around cut-downs."""

from itertools import chain

import av
import pytest

from rerunwatch.core.airing import PROGRAMME_S
from rerunwatch.core.history.history import History
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.recordings import RerunScanner, scan
from tests.core import studio as made
from tests.core.studio import airing, hold, part, summary

SIZE = (160, 90)
NEAR = 0.4


def clip(seed, seconds):
    return made.clip(seed, seconds, SIZE)


def black(seconds):
    return made.black(seconds, SIZE)


def live_and_past(studio, path):
    """The airings that a scan finds, and those that looking back does."""
    events = list(scan(path, studio.library))
    assert [event.type for event in events] == ["start", "end"] * (len(events) // 2)
    list(RerunScanner(history := History()).scan(path, "feed"))
    steps = (
        step for each in studio.library for step in look_back(history, studio.library, each.name)
    )
    past = sorted((each.airing for step in steps for each in step), key=lambda a: a.start_s)
    return [event.airing for event in events[1::2]], past


def aired(studio, *parts):
    return live_and_past(studio, studio.file(chain(clip(900, 2), *parts, clip(901, 2))))


def filling(kind, spot, from_s, seconds):
    if kind == "freeze":
        return hold(part(spot, 0, from_s)[-1], seconds)
    return black(seconds) if kind == "black" else made.bars(seconds, SIZE)


@pytest.mark.parametrize(
    ("kind", "from_s", "until_s"),
    [
        ("black", 5, 9),
        ("freeze", 5, 9),
        ("bars", 5, 9),
        ("black", 4, 5),
        ("freeze", 4, 5.4),
        ("freeze", 1, 5),
        ("black", 11, 15),
        ("black", 2, 14.4),
    ],
)
def test_a_gap_in_a_spot_leaves_one_incomplete_airing(studio, kind, from_s, until_s):
    studio.add("spot", spot := clip(1, 16))
    gap = filling(kind, spot, from_s, until_s - from_s)
    for found in aired(studio, part(spot, 0, from_s), gap, part(spot, until_s, 16)):
        assert summary(found) == [airing("spot", 2, 18, False)]
        assert found[0].missing == (pytest.approx((from_s, until_s), abs=NEAR),)
        assert found[0].coverage == pytest.approx(1 - (until_s - from_s) / 16, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "from_s", "seconds"), [("black", 5.32, 0.8), ("freeze", 5, 0.64), ("black", 5, 0.4)]
)
def test_a_fault_that_one_picture_shows_is_measured(studio, kind, from_s, seconds):
    studio.add("spot", spot := clip(1, 12))
    gap, rest = filling(kind, spot, from_s, seconds), part(spot, from_s + seconds, 12)
    encoding = {"codec": "mpeg2video", "options": {"g": "12", "sc_threshold": "1000000000"}}
    (found,) = studio.airings(clip(900, 1), part(spot, 0, from_s), gap, rest, **encoding)
    assert found.complete == (seconds < 0.5)
    assert found.missing == (pytest.approx((from_s, from_s + seconds), abs=0.1),)


@pytest.mark.parametrize(("kind", "at_s"), [("freeze", 5), ("black", 5), ("freeze", 9)])
def test_a_playout_that_stalls_and_goes_on_leaves_one_incomplete_airing(studio, kind, at_s):
    studio.add("spot", spot := clip(1, 12))
    stall = filling(kind, spot, at_s, 4)
    for found in aired(studio, part(spot, 0, at_s), stall, part(spot, at_s, 12)):
        assert summary(found) == [airing("spot", 2, 18, False, 0.1)]
        assert found[0].missing == (pytest.approx((at_s, at_s), abs=NEAR),)
        assert found[0].speed == pytest.approx(1, abs=0.02)


def test_a_slide_does_not_go_on_into_another_on_its_template(studio):
    title = "WEATHER", 0.3, 0.35
    slide, other = (made.card(title, (by, 0.2, 0.65), size=SIZE) for by in ("by Acme", "Zeta Ltd"))
    studio.add("slide", hold(slide, 5))
    found = studio.airings(clip(900, 2), hold(slide, 3.2), black(1), hold(other, 5), clip(901, 2))
    assert summary(found) == [
        airing("slide", 2, 5.2, False, 0.1),
        airing("slide", 6.2, 11.2, False),
    ]
    assert [[each.kind for each in one.differences] for one in found] == [[], ["lettering"]]


def test_lost_packets_leave_one_incomplete_airing(studio, tmp_path):
    studio.add("spot", spot := clip(1, 14))
    whole, path = studio.file(chain(clip(900, 2), spot, clip(901, 2))), tmp_path / "holed.ts"
    with av.open(whole) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(source.demux()):
            if packet.size and not 178 <= number < 274:
                packet.stream = stream
                output.mux(packet)
    for found in live_and_past(studio, path):
        assert summary(found) == [airing("spot", 2, 16, False)]
        assert found[0].missing == (pytest.approx((5.1, 9), abs=NEAR),)


@pytest.mark.parametrize("kind", ["black", "freeze"])
def test_a_spot_that_never_comes_back_ends_where_it_was_lost(studio, kind):
    studio.add("spot", spot := clip(1, 12))
    path = studio.file(chain(clip(900, 2), part(spot, 0, 6), filling(kind, spot, 6, 24)))
    batches = []
    end = next(e for e in scan(path, studio.library, on_batch=batches.append) if e.type == "end")
    assert batches[-1].newest_s < 27
    assert summary([end.airing]) == [airing("spot", 2, 8, False, NEAR)]
    assert end.airing.missing == ()


@pytest.mark.parametrize(("from_s", "until_s"), [(0, 6), (3, 9), (6, 12), (0, 10.4)])
def test_a_lifted_cut_down_is_an_airing_only_by_itself(studio, from_s, until_s):
    studio.add("long", long := clip(5, 12))
    studio.add("short", short := part(long, from_s, until_s))
    for found in aired(studio, long, clip(902, 2), short, black(1)):
        assert summary(found) == [airing("long", 2, 14), airing("short", 16, 16 + until_s - from_s)]
        assert [each.alternatives for each in found] == [(), ()]


def test_a_spoilt_spot_is_not_its_cut_down(studio):
    studio.add("long", long := clip(5, 14))
    studio.add("short", part(long, 0, 5))
    holed = part(long, 0, 7) + black(4) + part(long, 11, 14)
    for found in aired(studio, holed, clip(902, 2), part(long, 0, 9)):
        assert summary(found) == [airing("long", 2, 16, False), airing("long", 18, 27, False, NEAR)]


def test_black_after_a_cut_down_does_not_make_it_the_spot_that_pauses_there(studio):
    studio.add("long", (short := clip(5, 5)) + black(2) + clip(6, 5))
    studio.add("short", short)
    for found in aired(studio, short, black(2)):
        assert summary(found) == [airing("short", 2, 7)]


def test_a_reference_inside_a_programme_is_reported(studio):
    size = (96, 54)
    studio.add("film", film := made.clip(8, PROGRAMME_S + 2, size))
    for name, start_s in (("head", 0), ("middle", 90), ("tail", PROGRAMME_S - 3)):
        studio.add(name, part(film, start_s, start_s + 5))
    found = studio.airings(made.clip(900, 3, size), film, made.clip(901, 3, size))
    assert sorted(summary(found)) == [
        airing("film", 3, 185),
        airing("head", 3, 8),
        airing("middle", 93, 98),
        airing("tail", 180, 185),
    ]
