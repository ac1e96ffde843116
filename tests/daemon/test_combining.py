from msgspec.structs import replace

from rerunwatch.daemon.airings.combining import combine
from rerunwatch.daemon.times.moments import utc
from tests.daemon.test_store import airing


def test_a_live_date_is_corrected_by_its_own_clock_and_not_by_the_history():
    live = replace(airing("a", 1000), timeline="reel")
    moved = replace(live, start=utc(980), end=utc(990))
    assert combine(live, moved, lambda _: True).start == utc(980)
    assert combine(live, replace(moved, found_later=True), lambda _: True) == live
