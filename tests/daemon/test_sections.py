"""Breaks and reruns do not depend on where a recording is divided."""

import subprocess
import sys

import numpy as np
import pytest

from rerunwatch.core.sources import borders
from rerunwatch.core.sources.borders import Border
from rerunwatch.core.sources.joined import Joined
from rerunwatch.core.synthetic import footage
from rerunwatch.daemon.scanning.sections import Section
from tests.daemon.test_breaks import SIZE, START, aired, outline, shown


@pytest.fixture
def scan(commands, tmp_path, monkeypatch):
    (tmp_path / "tea.ts").write_bytes(aired(shown("tea")))
    commands.run("add", tmp_path / "tea.ts")

    def scan(stream, section_s, *options):
        monkeypatch.setattr(borders, "SECTION_S", section_s)
        (path := tmp_path / "feed.ts").write_bytes(stream)
        return commands.json("scan", path, "--breaks", *options)

    return scan


def unknown(seed, seconds):
    return list(footage(seed, seconds, SIZE, shot_s=2.5))


def ends(records):
    return np.array([(each["start_s"], each["end_s"]) for each in records])


@pytest.mark.slow
def test_a_break_just_after_a_border_is_placed_by_the_logo_before_it(scan):
    spots = shown(2)[:1] * 1000, shown("tea")  # the known one comes after the first section ends
    [found] = scan(aired(shown(6, 45, logo=True), *spots, shown(3, 8, logo=True)), 40)
    assert outline(found) == ((45, 95), [None, "tea"])


def test_the_black_of_one_break_does_not_move_the_next(scan):
    def with_black(pictures):
        black = shown("black")[:1] * pictures
        return [*black, *shown("tea"), *black, *shown(2), *black]

    stream = aired(shown(1, 7), with_black(3), shown(6, 46), with_black(8), shown(3, 8))
    assert ends(scan(stream, 360)) == pytest.approx(
        np.array([(7, 27.36), (73.36, 94.32)]), abs=0.05
    )


def test_reruns_of_another_section_make_a_stored_break(scan, commands):
    one, other = unknown(2, 10), unknown(4, 15)
    stream = aired(unknown(1, 7), one, other, unknown(5, 15), other, one, shown(3, 8))
    printed = scan(stream, 30, "--store", *START)
    assert ends(commands.json("reruns")) == pytest.approx(np.array([(47, 62), (62, 72)]), abs=0.3)
    assert [outline(each) for each in printed] == [((47, 72), [None, None])]
    assert commands.json("breaks") == printed


@pytest.mark.parametrize(("start", "end"), [(0, 57), (203, 260), (500, 600), (940, None)])
def test_a_section_is_sent_only_the_files_that_it_may_read(tmp_path, start, end):
    for number in range(100):
        (tmp_path / str(number)).write_bytes(bytes([number]) * 10)
    whole = Joined(tuple(str(tmp_path / str(number)) for number in range(100)), (10,) * 100)
    section = Section(None, "one", whole, Border(start, start + 5) if start else None, end, 30)
    sent = section.to_send().source
    reached = max(start - 40, 0), (end or 1000) + 30  # with the long lead-in
    assert (sent.size, sent.read(*reached)) == (whole.size, whole.read(*reached))
    assert len(sent.paths) <= 20


@pytest.mark.slow
def test_other_cores_start_without_a_warning_once_the_archive_is_loaded():
    code = """
import lancedb
from rerunwatch.daemon.scanning.cores import local_cores
with local_cores(2) as cores:
    print(cores.submit(callable, files=()).result())
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("True\n", "")
