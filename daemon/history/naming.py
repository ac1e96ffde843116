"""Making a reference of something that the history holds."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from rerunwatch.core.errors import MediaError
from rerunwatch.core.history.history import History
from rerunwatch.core.history.naming import signatures_of, stand_ins
from rerunwatch.core.history.repeats import MAX_SPOT_S, Parts, Showing, showings_of, shown_s
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.history.items import item_called, item_picture
from rerunwatch.daemon.history.loader import load_around
from rerunwatch.daemon.history.repeats import link_of
from rerunwatch.daemon.records import MAX_REFERENCE_S, ReferenceRecord
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.store.repeats import ItemList
from rerunwatch.daemon.text import clean_name, clean_tags, clean_text
from rerunwatch.daemon.times.moments import now, span

_TRIED_SHOWINGS = 20, 200  # of a spot; and of something longer, most of whose showings are skimmed
_STAND_INS = 5  # for a stretch: the first may make the reference, and the rest improve it


def name_item(
    store: Store,
    settings: Settings,
    item: str,
    id: str,
    title: str | None = None,
    tags: Sequence[str] = (),
) -> ReferenceRecord:
    found = item_called(store, item)
    if not (showings := found.whole[: _TRIED_SHOWINGS[found.record.duration_s > MAX_SPOT_S]]):
        raise UserError(f"the item {item!r} is no longer in the history")
    thumbnail = item_picture(store, settings, found)
    history = load_around(HistoryStore(store), showings)
    reference = _name(store, history, showings, found.parts, thumbnail, id, title, tags)
    ItemList(store).remove(found.record.id)
    return reference


def name_stretch(
    store: Store,
    feed: str,
    start: datetime,
    end: datetime,
    id: str,
    title: str | None = None,
    tags: Sequence[str] = (),
) -> ReferenceRecord:
    if end <= start:
        raise UserError("--end must come after --start")
    stretch, stored = Showing(clean_text(feed), *span(start, end)), HistoryStore(store)
    links = map(link_of, stored.reruns(stored.archived_reruns()))
    others = list(islice(showings_of(stretch, links), _TRIED_SHOWINGS[1]))
    others.sort(key=lambda each: round(abs(each.length_s / stretch.length_s - 1), 2))  # by speed
    history = load_around(stored, [stretch, *others])
    showings = [stretch, *islice(stand_ins(history, stretch, others), _STAND_INS)]
    return _name(store, history, showings, {}, None, id, title, tags)


def _name(
    store: Store,
    history: History,
    showings: Sequence[Showing],
    parts: Parts,
    thumbnail: bytes | None,
    id: str,
    title: str | None,
    tags: Sequence[str],
) -> ReferenceRecord:
    """Make a reference of the first of these showings that the history holds whole."""
    references, id = References(store), clean_name(id, "the reference's id")
    if references.latest(id):
        raise UserError(f"a reference is called {id!r} already: remove it, or choose another name")
    if shown_s(showings[0], parts) > MAX_REFERENCE_S:
        raise UserError(f"a reference can last at most {MAX_REFERENCE_S // 3600} hours")

    problem = None
    for showing in showings:
        try:
            signatures = signatures_of(history, showing, thumbnail, showings, parts)
        except MediaError as error:
            problem = problem or error
            continue
        reference = ReferenceRecord(
            id=id,
            version=0,
            title=clean_text(title or "") or id,
            tags=clean_tags(tags),
            duration_s=round(signatures.duration_s, 3),
            shots=signatures.shot_count,
            in_s=None,
            out_s=None,
            added=now(),
            file="",
            sha256=hashlib.sha256(b"".join(signatures.parts.values())).hexdigest(),
            stamp="",
            notes=(),
        )
        return references.put(reference, signatures.parts) or reference
    hint = (
        " (the last 45 s are not stored yet)" if showings[0].end_s > now().timestamp() - 45 else ""
    )
    raise UserError(f"that stretch of {showings[0].feed!r} {problem}{hint}")
