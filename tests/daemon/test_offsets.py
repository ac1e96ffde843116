"""Telling from the log that a recording was given the wrong start."""

import pytest

from rerunwatch.daemon.scanning.offsets import start_error_s
from rerunwatch.daemon.store.coverage import write_scan
from rerunwatch.daemon.times.moments import utc
from tests.daemon.test_airings import live, report

ZERO = 1_700_000_000


def error_s(store, starts, out_s, seen=(0, 100)):
    found = [report(ZERO + start + out_s, timeline=f"scan {start}") for start in starts]
    return start_error_s(store, found, [(ZERO + seen[0] + out_s, ZERO + seen[1] + out_s)])


def watch(store, first, last):
    write_scan(store.redis, "one", [(utc(ZERO + first), utc(ZERO + last))], {"spot"})


@pytest.mark.parametrize(
    ("starts", "out_s", "expected"),
    [
        ([20], 4, None),
        ([20], 8, 8),
        ([20], -300, -300),
        ([20, 55], 3600, 3600),
        ([20, 55], -12, -12),
    ],
)
def test_airings_that_the_log_has_at_other_times_show_the_error(store, starts, out_s, expected):
    live(store, *(report(ZERO + start) for start in starts))
    watch(store, -7200, 7200)
    assert error_s(store, starts, out_s) == expected


def test_a_recording_of_a_blind_spell_may_show_the_same_break_as_another_hour(store):
    live(store, report(ZERO + 20), report(ZERO + 55))
    watch(store, 0, 3000)
    assert error_s(store, [20, 55], 3600) is None


def test_an_airing_that_was_missed_live_does_not_outweigh_those_that_agree(store):
    live(store, report(ZERO + 20), report(ZERO + 300))
    watch(store, 0, 3000)
    assert error_s(store, [20, 55], 0) is None
