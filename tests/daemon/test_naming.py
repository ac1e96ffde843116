"""Naming a stretch of which the history has only key frames."""

import numpy as np
import pytest

from rerunwatch.core.history.history import History
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history.loader import key_of
from rerunwatch.daemon.history.naming import name_stretch
from rerunwatch.daemon.history.reruns import describe_rerun
from rerunwatch.daemon.store.history import HistoryStore, write_rerun
from rerunwatch.daemon.store.references import References, signatures_key
from rerunwatch.daemon.times.moments import utc
from tests.core.test_rerun_ends import noise, reruns_of
from tests.core.tracks import held, moving, part

SPOT = moving(1, 12)
FROZEN = np.concatenate([part(SPOT, 0, 4), held(SPOT[100], 3.6), part(SPOT, 7.6, 12)])


def test_it_is_made_from_a_later_showing_that_is_not_frozen(store):
    history = History()

    def air(feed, shown, seed, skimmed=False):
        sound = np.concatenate([noise(seed, 3), noise(1, 12), noise(seed + 1, 6)])
        shots = moving(seed, 3), shown, moving(seed + 1, 6)
        reruns = reruns_of(history, feed, *shots, sound=sound, skimmed=skimmed)
        reel = history.get(feed)
        HistoryStore(store).add({key_of(each): each.parts for each in reel.segments})
        for rerun in reruns:
            stored = describe_rerun(rerun, id=feed, feed=feed, epoch_s=reel.clock(0), clock="given")
            write_rerun(store.redis, stored, None)
        return [(rerun.start_s, rerun.end_s) for rerun in reruns]

    air("first", SPOT, 10, skimmed=True)
    assert air("second", FROZEN, 20) == [pytest.approx((3, 15), abs=0.3)]
    with pytest.raises(UserError, match="only as key frames"):
        name_stretch(store, "first", utc(1003), utc(1015), "spot")

    air("third", SPOT, 30)
    reference = name_stretch(store, "first", utc(1003), utc(1015), "spot")
    parts = {
        name: References(store).part(signatures_key(reference), name)
        for name in ("outline", "track")
    }
    named = Signatures(parts).descriptors(0, len(SPOT))
    assert np.vecdot(named, SPOT)[3:-3].min() > 0.98
