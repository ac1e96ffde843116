"""A history that answers late steers later batches, and never reports what did not air again."""

from collections import deque

import pytest

from rerunwatch.core.analysis.analyser import Analyser
from rerunwatch.core.analysis.files import batches
from rerunwatch.core.history.history import History
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.pipeline import FeedPipeline, find_reruns, paced, suits_history
from rerunwatch.core.references.library import Library
from rerunwatch.core.sources.source import Source
from tests.core.test_sparse_history import AFTER, BEFORE, END_S, START_S, feed, record, stored


@pytest.fixture(scope="module")
def showings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("late")
    record(history := History(), feed(folder / "first.ts"), "first")
    return history, feed(folder / "second.ts", around=(BEFORE[::-1], AFTER[::-1]), seed=20)


@pytest.mark.parametrize("late", [1, 3, 1000])
def test_answers_that_come_some_batches_late(showings, late):
    history, path = showings
    finder, pipeline = RerunFinder(stored(history), "second", "second"), FeedPipeline(Library())
    pipeline.keeps_history, wishes, events = True, deque([None] * late), []
    with Source(path, sound=True) as source:
        analyser = Analyser(source.tracks[0].sound)
        for batch in batches(source, analyser):
            feedback = pipeline.match(batch, []).feedback
            assert suits_history(batch)
            past = find_reruns(finder, batch, 100)
            events += past.reruns
            wishes.append(past.dense_from_s)
            analyser.apply(paced(feedback, wishes.popleft()))
    events += find_reruns(finder, None).reruns
    spans = [(each.rerun.start_s, each.rerun.end_s) for each in events if each.type == "end"]
    assert all(START_S - 1 < start_s < end_s < END_S + 1 for start_s, end_s in spans)
    if late < 1000:
        assert spans == [pytest.approx((START_S, END_S), abs=1)]
