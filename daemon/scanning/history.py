"""A stored recording's history and reruns, which are kept as a live feed's are.

The sections' batches are joined into one run again, and each is compared with all before it.
"""

import logging
from math import inf

from rerunwatch.core.airing import Break
from rerunwatch.core.history.describing import DescribedBatch
from rerunwatch.core.history.reruns import RerunFinder
from rerunwatch.core.history.segments import Segment
from rerunwatch.core.pipeline import find_reruns
from rerunwatch.core.spans import Span, Spans
from rerunwatch.daemon.airings.identity import FOREIGN_SLIP_S
from rerunwatch.daemon.config.settings import Settings
from rerunwatch.daemon.history.loader import key_of, loaded
from rerunwatch.daemon.history.reruns import describe_rerun, reel_name
from rerunwatch.daemon.proof.snapshots import SnapshotChoice
from rerunwatch.daemon.proof.writer import ProofWriter
from rerunwatch.daemon.records import StoredRerun
from rerunwatch.daemon.scanning.archive import ScanArchive
from rerunwatch.daemon.scanning.breaks import RerunBreaks
from rerunwatch.daemon.scanning.sections import LONGEST_STEP_S, ForHistory
from rerunwatch.daemon.scanning.stitching import Stitcher
from rerunwatch.daemon.store.connection import Store
from rerunwatch.daemon.store.history import HistoryStore, segment_bytes, write_rerun
from rerunwatch.daemon.text import short_hash

log = logging.getLogger(__name__)

_CARRIED_S = 120.0  # for which what a section explained counts in the next, as its matcher would
_TICK_S = 0.005  # less than any picture lasts
_NO_LIMIT = 2**52


class _Run:
    """Sections' batches on the recording's timeline. Where two overlap, the earlier one counts."""

    def __init__(self) -> None:
        self.until_s = self._marked_s = -inf  # the newest picture, and the end of the newest piece
        self._offset_s: float | None = None
        self._seam = -inf, -inf  # the same two, when the section changed
        self._explained, self._carried = list[Span](), list[Span]()

    def join(self, sent: ForHistory, offset_s: float) -> tuple[DescribedBatch, list[Span]]:
        """What is new in a batch, and what references explain. Each section has its own offset."""
        if offset_s != self._offset_s:
            self._offset_s, self._carried = offset_s, self._explained
            self._seam = self.until_s + _TICK_S, self._marked_s
        batch = sent.batch.shifted(offset_s).since(*self._seam)
        samples, marks, _ = batch.description
        times = samples.times if batch.radio is None else batch.times
        self.until_s = max([self.until_s, *times[-1:].tolist()])
        self._marked_s = max([self._marked_s, *(mark.end_s for mark in marks)])
        self._explained = [(first + offset_s, last + offset_s) for first, last in sent.explained]
        is_near = self.until_s < self._seam[0] + _CARRIED_S
        return batch, self._explained + self._carried * is_near


class RecordedHistory:
    """What the history has of the feed already is left out, or it would be its own rerun."""

    def __init__(self, store: Store, settings: Settings, feed: str, proof: ProofWriter) -> None:
        self._store, self._segments = store, HistoryStore(store)
        self._settings, self._feed, self._proof = settings, feed, proof
        self._loader = loaded(self._segments)
        self._archive = ScanArchive(store, settings, self._loader) if store.archive else None
        # A daemon with other settings may keep more, which is not for a command to take away.
        held = 0 if store.archive else self._segments.trim(_NO_LIMIT, _NO_LIMIT).bytes
        self._allowed = max(settings.history_mb * 1e6, held)
        self._known, self._run, self._breaks = Spans(), _Run(), RerunBreaks()
        self._finder: RerunFinder | None = None  # while a reel is open
        self._snapshots = SnapshotChoice()
        self._epoch_s, self._sealed_s = 0.0, 0.0
        self._unstored: list[Segment] = []
        self._reruns: list[tuple[StoredRerun, bytes | None]] = []

    @property
    def sealed_s(self) -> float:
        """Up to which of the recording's seconds all history is ready to be stored."""
        return self._sealed_s if self._finder else self._run.until_s

    def begin(self) -> None:
        """Another recording starts. What was not stored of the last one is given up."""
        self._close_reel()
        for segment in self._unstored:
            self._loader.drop(key_of(segment))
        own = (s for reel in self._loader.history if reel.feed == self._feed for s in reel.segments)
        spans = [dates for each in own for dates in each.epochs.dates(each.span)]
        spans += self._archive.spans(self._feed) if self._archive else []
        self._known, self._run, self._breaks = Spans(spans, LONGEST_STEP_S), _Run(), RerunBreaks()
        self._unstored, self._reruns = [], []

    def take(self, sent: ForHistory, stitcher: Stitcher) -> list[Break]:
        """Returns the breaks that have ended, of those that reruns are in."""
        offset_s, since_s = stitcher.offset_s or 0, self._run.until_s
        batch, explained = self._run.join(sent, offset_s)
        if (now_s := self._run.until_s) > since_s:
            self._choose_reel(stitcher, now_s, is_first=since_s == -inf and not offset_s)
        if self._finder and (batch.radio is not None or not self._finder.radio):
            self._find(self._finder, batch, explained)
            if self._settings.proof:
                self._proof.keep_snapshots(self._feed, self._snapshots.push(batch, self._epoch_s))
        ended, on_air = ([a.shifted(offset_s) for a in some] for some in (sent.ended, sent.on_air))
        return self._breaks.push(batch, ended, on_air) if now_s > since_s else []

    def end(self) -> list[Break]:
        self._close_reel()
        self._run.until_s = inf
        return self._breaks.flush()

    def _choose_reel(self, stitcher: Stitcher, now_s: float, is_first: bool) -> None:
        epoch_s, history = stitcher.zero_at(now_s), self._loader.history
        is_known = bool(self._known.within(epoch_s + now_s, epoch_s + now_s + _TICK_S))
        if is_known or epoch_s != self._epoch_s:  # a reel has one clock
            self._close_reel()
        if not (self._finder or is_known):
            later = reel_name("given", short_hash(stitcher.timeline, round(epoch_s + now_s)))
            if not history.get(name := stitcher.timeline if is_first else later):
                self._finder = RerunFinder(history, self._feed, name, self._settings.min_rerun_s)
                self._epoch_s, self._sealed_s = epoch_s, now_s - LONGEST_STEP_S

    def _close_reel(self) -> None:
        finder, self._finder = self._finder, None
        if finder:
            self._find(finder, None, [])
            self._proof.keep_snapshots(self._feed, self._snapshots.flush())

    def _find(
        self, finder: RerunFinder, batch: DescribedBatch | None, explained: list[Span]
    ) -> None:
        if self._archive:
            self._archive.ask(finder, is_last=batch is None)
        outcome = find_reruns(finder, batch, self._epoch_s, explained)
        if outcome.damage:
            log.error("%s: looking for reruns failed: %s", self._feed, outcome.damage)
        for segment in outcome.sealed:
            self._loader.sealed(segment)
            self._unstored.append(segment)
            self._sealed_s = segment.end_s
        for rerun in (event.rerun for event in outcome.reruns if event.type == "end"):
            if rerun.source_feed != self._feed or abs(rerun.delay_s) > FOREIGN_SLIP_S:
                id, feed = short_hash(finder.reel.name, rerun.serial), self._feed
                stored = describe_rerun(
                    rerun, id=id, feed=feed, epoch_s=self._epoch_s, clock="given"
                )
                self._reruns.append((stored, rerun.thumbnail))
                self._breaks.add(rerun)

    def store(self) -> None:
        """Room is made first, so that history is never what fills Redis."""
        segments, self._unstored = self._unstored, []
        budget = self._segments.budget(self._allowed)
        if (size := sum(segment_bytes(s.parts) for s in segments)) > self._segments.room(budget):
            log.warning("%s: Redis has no room for history", self._feed)
            for segment in segments:
                self._loader.drop(key_of(segment))
        else:
            self._trim(budget, size)
            numbers = self._segments.add({key_of(each): each.parts for each in segments})
            for segment, number in zip(segments, numbers, strict=True):
                self._loader.stored(segment, number)
        with self._store.redis.pipeline() as transaction:
            for pictured in self._reruns:
                write_rerun(transaction, *pictured)
            transaction.execute()
        self._reruns = []
        if self._archive:
            self._archive.fill(budget)
            self._trim(budget)

    def _trim(self, budget_bytes: int, coming_bytes: int = 0) -> None:
        if self._segments.trim(budget_bytes, _NO_LIMIT, coming_bytes).lost_bytes:
            log.warning("Redis has no more room, so history that is not archived was deleted")
        while self._loader.expire(self._segments.oldest()):
            pass
