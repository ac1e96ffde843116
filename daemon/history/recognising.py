"""Knowing an ignored item again when it returns, after all its showings have left the history."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rerunwatch.core.errors import FormatError, MediaError
from rerunwatch.core.history.lookback import look_back
from rerunwatch.core.history.naming import signatures_of
from rerunwatch.core.history.repeats import SAME_END_S, Repeat, Showing, shown_s
from rerunwatch.core.references.library import Library
from rerunwatch.core.references.signatures import Signatures
from rerunwatch.core.spans import overlap_s
from rerunwatch.daemon.history.loader import load_around
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.repeats import IgnoredItem, Item

_TRIED_SHOWINGS = 5
_SAME_SHARE = 0.8  # of the ignored item, and of the showing


def signatures_to_keep(store: HistoryStore, item: Item) -> dict[str, bytes]:
    """An item's signatures; none if the history no longer holds it whole."""
    history = load_around(store, tried := item.whole[:_TRIED_SHOWINGS])
    for showing in tried:
        with contextlib.suppress(MediaError, FormatError):
            return dict(signatures_of(history, showing, others=tried, parts=item.parts).parts)
    return {}


def recognise(
    store: HistoryStore, ignored: Sequence[IgnoredItem], repeats: Mapping[int, Repeat]
) -> dict[int, str]:
    """The ignored id for each of these repeats that has one."""
    library, showings = Library(), dict[Showing, int]()
    for each in ignored:
        alike = [
            n for n, r in repeats.items() if abs(r.length_s - each.duration_s) < 2 * SAME_END_S
        ]
        if alike and each.parts:
            with contextlib.suppress(FormatError):
                library.add(each.id, 1, Signatures(each.parts))
                showings |= {s: n for n in alike for s in repeats[n].whole[-_TRIED_SHOWINGS:]}
    if not showings:
        return {}
    history, found = load_around(store, list(showings)), dict[int, str]()
    for id in [each.name for each in library]:
        shares: dict[Showing, float] = defaultdict(float)  # a programme airs part by part
        with contextlib.suppress(FormatError):
            for past in (past for step in look_back(history, library, id) for past in step):
                reel, airing = past.reel, past.airing
                span = reel.clock(airing.start_s), reel.clock(airing.end_s or airing.start_s)
                for showing, number in showings.items():
                    if showing.feed == reel.feed:
                        length_s = shown_s(showing, repeats[number].parts)
                        share = overlap_s(showing[1:], span) / length_s
                        shares[showing] += min(share, airing.coverage)
        if same := [showings[each] for each, share in shares.items() if share > _SAME_SHARE]:
            found.setdefault(same[0], id)
    return found
