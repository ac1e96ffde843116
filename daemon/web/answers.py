"""What the JSON says. Each answer reads Redis, so each runs on one of the page's threads."""

import heapq
from collections.abc import Callable, Iterable
from datetime import timedelta
from itertools import islice
from typing import Any

import msgspec

from rerunwatch.core.spans import Spans
from rerunwatch.daemon.feeds.feed import Feed
from rerunwatch.daemon.library.catalogue import Catalogue
from rerunwatch.daemon.proof import pairs
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.records import Checkpoint, FeedState, OnAir
from rerunwatch.daemon.reports.watched import watched_feeds, watched_share
from rerunwatch.daemon.store.airings import Airings
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.coverage import Coverage, spell_after
from rerunwatch.daemon.store.history import HistoryStore
from rerunwatch.daemon.store.references import References
from rerunwatch.daemon.times.moments import now, span, utc
from rerunwatch.daemon.web.paging import Query

Json = dict[str, Any]

_LANES, _MARKS, _RERUNS = 24, 1000, 10_000  # of one timeline, at most
_REACH = timedelta(hours=6)  # what started this long before a timeline may reach into it
_PUBLIC = ("id", "version", "title", "tags", "duration_s", "shots", "added")


class Answers:
    def __init__(
        self,
        store: Store,
        catalogue: Catalogue,
        proof: ProofWriter,
        feed: Callable[[str], Feed | None],
    ) -> None:
        self._store, self._catalogue, self._proof, self._feed = store, catalogue, proof, feed
        self._airings, self._coverage = Airings(store), Coverage(store)
        self._history, self._references = HistoryStore(store), References(store)

    def feeds(self, query: Query) -> Json:
        """Those of every daemon on the store, less the ones that were removed."""
        checkpoints = self._coverage.checkpoints()
        page = query.by_name(
            (name, each)
            for name, each in sorted(checkpoints.items())
            if query.search.casefold() in name.casefold()
            if not (each.blind and each.blind.cause == "feed_removed")
        )
        return page | {"items": [self._state(each) for each in page["items"]]}

    def timeline(self, query: Query) -> Json:
        """A page of feeds, each with what it showed since a time."""
        page = self.feeds(msgspec.structs.replace(query, limit=min(query.limit, _LANES)))
        until = now()
        since = query.start or until - timedelta(hours=1)
        period = span(since, until)
        watched = watched_feeds(self._store, [lane["feed"] for lane in page["items"]], since=since)
        earliest = since - min(_REACH, now() - since)
        reruns = list(islice(self._history.newest_reruns(earliest, None), _RERUNS))
        for lane in page["items"]:
            feed = lane["feed"]
            found = self._airings.find(feed=feed, since=earliest, newest_first=True)
            spells = self._coverage.blind_spells(feed, since)
            kinds: dict[str, tuple[Iterable[Any], tuple[str, ...]]] = {
                "airings": (found, ("title", "complete", "outdated")),
                "reruns": ((r for _, r in reruns if r.feed == feed), ("source_feed",)),
                "blind_spells": (spells[::-1], ("cause",)),
            }
            cuts = [reruns[-1][1].start] if len(reruns) == _RERUNS else []
            for kind, (records, fields) in kinds.items():
                newest = [record for record in islice(records, _MARKS) if record.start]
                cuts += [newest[-1].start] if len(newest) == _MARKS else []
                shown = (record for record in newest if not record.end or record.end > since)
                lane[kind] = [_only(record, ("id", "start", "end", *fields)) for record in shown]
            lane["complete_since"] = max([since, *filter(None, cuts)])
            # What is left was before the feed was first watched, or had nothing to look for.
            rest = Spans([period]) - watched[feed].spans()
            rest -= Spans(span(spell.start, spell.end) for spell in spells)
            lane["not_watched"] = [{"start": utc(a), "end": utc(b)} for a, b in rest][-_MARKS:]
            lane["watched"] = watched_share([watched[feed]], *period)
        return page | {"since": since, "until": until}

    def airings(self, query: Query) -> Json:
        found = self._airings.filed(query.feed, query.reference, query.start, query.end, True)
        return query.newest_first(found)

    def airing(self, query: Query) -> Json | None:
        for airing in self._airings.get([query.id]):
            has_clip = self._proof.clips.path(airing.id).exists()
            proof = self._proof.read(airing.id)
            pictures = {"proof": proof.pairs, "differing": proof.differing}
            return {"airing": airing, **pictures, "clip": has_clip}
        return None

    def airing_picture(self, query: Query) -> bytes | None:
        ids = [airing.id for airing in self._airings.get([query.id])]  # it may have been merged
        proof = self._proof.read(ids[0] if ids else query.id).pairs
        return proof[1].aired if proof else None

    def reruns(self, query: Query) -> Json:
        found = self._history.newest_reruns(query.start, query.end)
        return query.newest_first(row for row in found if query.feed in (None, row[1].feed))

    def blind_spells(self, query: Query) -> Json:
        spells = self._coverage.blind_spells(query.feed, query.start, query.end)
        spells.sort(key=lambda spell: (spell.start, spell.id), reverse=True)
        return query.newest_first((spell.start.timestamp(), spell) for spell in spells)

    def references(self, query: Query) -> Json:
        catalogue, text = self._catalogue, query.search.casefold()
        ids = (
            id
            for id, each in catalogue.described.copy().items()
            if id > query.cursor and id in catalogue
            if not text or text in " ".join((id, each.title, *each.tags)).casefold()
        )
        first = heapq.nsmallest(query.limit + 1, ids)
        return query.by_name((id, _only(catalogue.described[id], _PUBLIC)) for id in first)

    def reference_picture(self, query: Query) -> bytes | None:
        reference = self._references.get(query.id)
        signatures = reference and pairs.fetch_thumbnails(self._references, reference)
        return pairs.reference_webp(signatures, signatures.duration_s / 2) if signatures else None

    def repeat_picture(self, query: Query) -> bytes | None:
        return self._history.thumbnail(query.id)

    def feed_picture(self, query: Query) -> bytes | None:
        feed = self._feed(query.id)
        if feed and (picture := feed.collector.stills.latest):
            return pairs.feed_webp(picture, feed.collector.aspect)
        return None

    def _state(self, checkpoint: Checkpoint) -> Json:
        feed = self._feed(checkpoint.feed)
        state = feed.state if feed else self._state_elsewhere(checkpoint)
        has_picture = feed is not None and feed.collector.stills.latest is not None
        return msgspec.structs.asdict(state) | {
            "first_watched": checkpoint.first_watched,
            "picture": has_picture,
        }

    def _state_elsewhere(self, checkpoint: Checkpoint) -> FeedState:
        """As far as the store knows it, which cannot tell black, frozen or silent from up."""
        up = not checkpoint.blind and self._coverage.is_held(checkpoint)
        spell = None if up else spell_after(checkpoint)
        return FeedState(
            feed=checkpoint.feed,
            state="up" if up else "down",
            since=spell.start if spell else now(),
            cause=spell.cause if spell else None,
            detail=spell.detail if spell else "",
            on_air=tuple(
                OnAir(a.id, a.reference, a.title, a.start) for a in checkpoint.on_air if up
            ),
            daemon=checkpoint.daemon,
        )


def _only(record: object, fields: Iterable[str]) -> Json:
    return {field: getattr(record, field) for field in fields}
