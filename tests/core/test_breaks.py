"""The rules for breaks without cues, given what has been recognised."""

import pytest

from rerunwatch.core.airing import Airing, Event
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.breaks.finder import BreakFinder
from rerunwatch.core.history.reruns import Rerun, RerunEvent
from rerunwatch.core.pictures.planes import Pictures


def known(start_s, end_s):
    name, length_s = f"spot at {start_s}", end_s - start_s
    airing = Airing(1, name, 1, start_s, end_s, start_s, 0, length_s, 1, True, 1, 1, (), None)
    return end_s + 1, [Event("end", airing)], []


def repeating(start_s, end_s, on_cuts=(True, True)):
    unread = dict.fromkeys(Rerun.__slots__)
    rerun = Rerun(**unread | {"start_s": start_s, "end_s": end_s, "on_cuts": on_cuts})
    return end_s + 6, [], [RerunEvent("end", rerun)]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ([known(50, 80)], []),
        ([known(50, 55), known(55, 60)], []),
        ([known(50, 60), known(60, 75)], [(50, 75, 2)]),
        ([known(50, 60), known(75, 85)], [(50, 85, 3)]),
        ([known(50, 60), known(77, 87)], []),
        ([known(50, 60), known(100, 110)], []),
        ([known(10, 210), known(210, 220)], []),
        ([known(50, 60), repeating(60, 80)], [(50, 80, 2)]),
        ([repeating(50, 60), repeating(60, 80)], [(50, 80, 2)]),
        ([known(50, 60), repeating(60, 77)], []),
        ([known(50, 60), repeating(60, 80, (True, False))], []),
    ],
)
def test_runs_of_spots(seen, expected):
    finder, events = BreakFinder(), []
    due = {time: news for time, *news in seen}
    for time in range(300):
        pictures = Pictures.blank(1)
        pictures.times[0] = time
        airings, reruns = due.get(time, ([], []))
        events += finder.push(Batch(pictures, 16 / 9, 0.04, time), airings, [], reruns)
        assert time > seen[0][0] - 1 or not finder.wanted  # it costs nothing before a spot
    ended = [event.found for event in events if event.type == "end"]
    assert [(each.start_s, each.end_s, len(each.spots)) for each in ended] == expected
    assert (finder.since_s, finder.flush([], [])) == (None, [])
