"""The frame that checks run in: what they are given, and what becomes of what they find."""

from functools import cache
from itertools import chain

import numpy as np
import pytest
from PIL import Image

from rerunwatch.core.airing import Difference, Findings
from rerunwatch.core.checking.check import Needs, parts
from rerunwatch.core.checking.checker import Checker
from rerunwatch.core.decoding.ring import RING_S
from rerunwatch.core.decoding.stills import FRAME, StillRequest
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.pipeline import FeedPipeline
from rerunwatch.core.recordings import read
from tests.core import studio as made
from tests.core.studio import Studio, hold, part

SIZE, LENGTH_S = (160, 90), 16
SPOT = made.clip(1, LENGTH_S, SIZE)
BEFORE, AFTER = made.clip(900, 2, SIZE), made.clip(901, 6, SIZE)


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    studio = Studio(tmp_path_factory.mktemp("checking"))
    studio.add("spot", SPOT)
    return studio


@pytest.fixture(scope="module")
def whole(studio):
    return studio.file(chain(BEFORE, SPOT, AFTER))


@pytest.fixture
def run(studio, monkeypatch):
    def run(path, check):
        """Each event, with how far the feed had been read."""
        monkeypatch.setattr(Checker, "_checks", lambda _, each: [check(each)] if check else [])
        pipeline, events = FeedPipeline(studio.library), []
        for batch, outcome in read(path, pipeline):
            events += [(event.airing, batch.newest_s) for event in outcome.airings]
        return events + [(event.airing, batch.newest_s) for event in pipeline.flush().airings]

    return run


class Looker:
    """Asks for one picture at a time: some as soon as they have aired, and others at the end."""

    def __init__(self, seen, early=(), late=()):
        self.seen, self.early, self.late = seen, list(early), list(late)
        self.findings, self.asked, self.sighting = Findings(), None, None

    def __call__(self, sighting):
        self.sighting = self.sighting or sighting
        return self if sighting is self.sighting else Fixed(Findings())(sighting)

    def step(self, batch, ended):
        if self.asked:
            self.seen[self.asked[0]], self.asked = batch.stills.get(self.asked[1]), None
        due = self.early or (self.late if ended else [])
        for span, line in parts(self.sighting):
            if due and span[0] <= due[0] <= span[1]:
                time = line.to_feed(due[0])
                self.asked = due.pop(0), StillRequest(time, time, time, self.sighting.view)
                return Needs([self.asked[1]])
        if ended:
            self.findings = Findings(checked=("lettering",))
        return Needs()


@cache
def spot_lumas():
    lumas = np.array([np.ravel(Image.fromarray(each).convert("L")) for each in SPOT], "f")
    return unit(lumas - lumas.mean(axis=1, keepdims=True))


def shown_s(still):
    """The moment of the spot that a still is most like."""
    assert still.luma.shape == (FRAME.height, FRAME.width)
    seen = np.asarray(Image.fromarray(still.luma).resize(SIZE), "f").ravel()
    return np.argmax(spot_lumas() @ (seen - seen.mean())) / made.FPS


@pytest.mark.parametrize("ending", ["goes on", "file ends"])
def test_a_check_gets_the_very_pictures_while_the_ring_holds_them(studio, whole, run, ending):
    path = whole if ending == "goes on" else studio.file(chain(BEFORE, SPOT))
    times, gone_s = [0.52, 7.04, 15.48, 9.0, 14.2], LENGTH_S - RING_S - 3
    (start, started_s), (end, ended_s) = run(
        path, Looker(seen := {}, times[:2], [*times[2:], gone_s])
    )
    assert seen.pop(gone_s) is None
    assert {time: shown_s(still) for time, still in seen.items()} == {t: t for t in times}
    assert (start.checked, end.checked) == (("picture",), ("picture", "lettering"))
    (_, plain_start_s), (plain, plain_end_s) = run(path, None)
    assert (started_s, end.start_s, end.end_s) == (plain_start_s, plain.start_s, plain.end_s)
    assert ended_s < plain_end_s + 0.5


def test_a_check_concludes_when_the_packets_are_gone(studio, whole, monkeypatch):
    looker = Looker(seen := {}, early=[0.52], late=[3.0, 4.0])
    monkeypatch.setattr(Checker, "_checks", lambda _, each: [looker(each)])
    pipeline = FeedPipeline(studio.library)
    next(batch for batch, _ in read(whole, pipeline) if batch.newest_s > 10)
    (event,) = pipeline.flush().airings
    assert event.airing.checked == ("picture", "lettering")
    assert {time: bool(still) for time, still in seen.items()} == {0.52: True, 3: False, 4: False}


class Fixed:
    def __init__(self, findings, needs=lambda sighting: Needs()):
        self.findings, self.needs = findings, needs

    def __call__(self, sighting):
        self.sighting = sighting
        return self

    def step(self, batch, ended):
        return self.needs(self.sighting)


@pytest.mark.parametrize(
    "needs",
    [lambda _: Needs(waiting=True), lambda each: Needs([StillRequest(0, 0, 0, each.view)])],
    ids=["waits", "asks"],
)
def test_a_check_that_is_never_done_holds_no_end_for_long(studio, whole, run, needs):
    for path in (whole, studio.file(chain(BEFORE, part(SPOT, 0, 5)))):
        _, (end, ended_s) = run(path, Fixed(Findings(), needs))
        assert ended_s < end.end_s + 4
        assert end.checked == ("picture",)


@pytest.mark.parametrize("kind", ["covered", "lettering", "sound", "silent"])
def test_only_a_covered_airing_is_still_complete(whole, run, kind):
    findings = Findings((Difference(kind, 3, 4),), ("sound",), -23.0)
    (start, _), (end, _) = run(whole, Fixed(findings))
    assert (start.differences, start.loudness_lufs) == ((), None)
    assert (end.differences, end.loudness_lufs) == (findings.differences, -23)
    assert end.complete == (kind == "covered")


def test_a_stall_is_missing_and_hides_other_differences(studio, run):
    frozen = hold(SPOT[100], 5)  # for 3 s of the spot, so that the rest is 2 s late
    path = studio.file(chain(BEFORE, part(SPOT, 0, 4), frozen, part(SPOT, 7, 12), AFTER))
    found = Difference("sound", 4.5, 6.5), Difference("silent", 1, 2), Difference("sound", 14, 16)
    _, (end, _) = run(path, Fixed(Findings(found)))
    assert [(d.kind, d.reference_start_s, d.reference_end_s) for d in end.differences] == [
        ("silent", 1, 2),
        ("missing", pytest.approx(4, abs=0.3), pytest.approx(7, abs=0.3)),
    ]
    run(path, Looker(seen := {}, early=[3.0], late=[9.0]))
    assert [shown_s(still) for still in seen.values()] == [3, 9]
