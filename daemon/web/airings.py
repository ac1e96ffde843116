"""Lists of airings, and all that is known of one."""

from collections.abc import Sequence
from heapq import merge

from msgspec import Struct, field

from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.proof.pairs import DifferingPair, Pair
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.records import AiringRecord, BreakRecord
from rerunwatch.daemon.reports.doubtful_times import DoubtfulTimes
from rerunwatch.daemon.reports.selection import has_tag
from rerunwatch.daemon.reports.spreadsheets import aired
from rerunwatch.daemon.store.airings import AIRINGS, REVIEWED, WAITING, Airings, review_state
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.kinds import BREAKS
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import Days
from rerunwatch.daemon.web.paging import Listing, Query

_MAX_INDEXES = 60  # a tag of more references than this is common enough to find in the whole log


class AiringDetails(Struct):
    airing: AiringRecord
    proof: list[Pair]
    differing: list[DifferingPair]
    large: list[Pair]
    clip: bool
    break_: BreakRecord | None = field(name="break")
    time_in_doubt: bool


def is_wanted(query: Query, airing: AiringRecord) -> bool:
    """By its spot, its tags and its verdict."""
    if query.reference not in (None, airing.reference):
        return False
    if query.tag and not has_tag(airing.tags, query.tag):
        return False
    if airing.is_rejected or query.verdict == "rejected":
        return airing.is_rejected and query.verdict == "rejected"
    return query.verdict in (None, aired(airing), review_state(airing))


class AiringList:
    def __init__(self, store: Store, catalogue: Catalogue, proof: ProofWriter, days: Days) -> None:
        self._store, self._catalogue, self._proof, self._days = store, catalogue, proof, days
        self._log = Airings(store)

    def airings(self, query: Query) -> Listing[AiringRecord]:
        """Airings, newest first. With a rare tag or verdict, a page may be short of its limit."""
        since, until = query.unread(self._days)
        lanes = [
            AIRINGS.filed(self._store, since, until, True, feed=query.feed, **where)
            for where in self._indexes(query)
        ]
        rows = merge(*lanes, key=lambda filed: (filed[0], filed[1].id), reverse=True)
        dated = any(query.period(self._days))  # an undated airing lies in no period
        return query.newest_first(
            rows, lambda a: bool(a.start or not dated) and is_wanted(query, a)
        )

    def airing(self, query: Query) -> AiringDetails | None:
        """An airing with its proof, whose pictures are WebP."""
        for airing in self._log.get([query.id]):
            proof, clip = self._proof.read(airing.id), self._proof.clips.has(airing.id)
            breaks = BREAKS.get(self._store, [airing.break_.id] if airing.break_ else [])
            pictures = proof.pairs, proof.differing, proof.large
            in_doubt = airing in DoubtfulTimes(self._store, airing.start)
            return AiringDetails(airing, *pictures, clip, next(iter(breaks), None), in_doubt)
        return None

    def picture(self, query: Query) -> bytes | None:
        """A picture from the middle of an airing."""
        ids = [airing.id for airing in self._log.get([query.id])]  # it may have been merged
        proof = self._proof.read(ids[0] if ids else query.id).pairs
        return proof[1].aired if proof else None

    def _indexes(self, query: Query) -> Sequence[dict[str, str | None]]:
        """The narrowest that together hold every wanted airing."""
        if query.verdict not in (None, "complete"):
            only = {"waiting": [WAITING], "rejected": [REVIEWED]}
            states = only.get(query.verdict or "", [WAITING, REVIEWED])
            return [{"review": state, "reference": query.reference} for state in states]
        if query.tag and not query.reference:
            known = self._catalogue.described.copy()
            ids = [
                id
                for id in References(self._store).last_versions()
                if id not in known or has_tag(known[id].tags, query.tag)
            ]
            if len(ids) <= _MAX_INDEXES:
                return [{"reference": id} for id in ids]
        return [{"reference": query.reference}]
