"""One feed's batches in, events out. It never looks ahead."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from rerunwatch.core import belief
from rerunwatch.core.airing import Airing, Event
from rerunwatch.core.alignment import MARGIN_S, SPEEDS, Alignment
from rerunwatch.core.batch import Batch
from rerunwatch.core.candidates import MIN_ENTROPY, Candidate, Lookup
from rerunwatch.core.comparison import fit, targets
from rerunwatch.core.descriptors import describe
from rerunwatch.core.library import Library
from rerunwatch.core.pictures import Pictures, Span
from rerunwatch.core.pieces import PIECE_S, Piece
from rerunwatch.core.recent import DENSE_S, SPARSE_S, Recent
from rerunwatch.core.rivals import check_card
from rerunwatch.core.tracker import Tracker
from rerunwatch.core.viewfinder import Viewfinder, is_standard, refined

MAX_ALIGNMENTS = 96
MIN_GAIN = 0.15
GOOD_RESIDUAL = 0.03


class Matcher:
    """Looks up each piece, follows the alignments that come of it, and reports airings."""

    def __init__(
        self,
        library: Library,
        on_lookup: Callable[[], AbstractContextManager[object]] | None = None,
    ) -> None:
        self.wanted: list[Span] = []  # stretches to decode in full before the next batch
        self._library, self._on_lookup = library, on_lookup or nullcontext
        self._recent, self._viewfinder = Recent(), Viewfinder()
        self._tracker = Tracker(self._recent)
        self._running: list[Alignment] = []
        self._finished: list[Alignment] = []
        self._asked: set[tuple[Alignment, int]] = set()  # ends that have been asked for
        self._neighbour: Piece | None = None
        self._now_s = 0.0

    @property
    def on_air(self) -> list[Airing]:
        """The airings that have started, as they would be closed now."""
        return self._tracker.on_air

    def push(self, batch: Batch) -> list[Event]:
        self._now_s = batch.newest_s
        self._viewfinder.set_aspect(batch.aspect)
        if len(batch.reviewed):
            for alignment in self._running:
                alignment.absorb(batch.reviewed)
        if len(batch.pictures):
            self._recent.push(batch.pictures)
            for alignment in self._running:
                self._follow(alignment, batch.pictures)
        for piece in batch.pieces:
            if piece.entropy >= MIN_ENTROPY and len(self._library):
                self._look_up(piece)
            self._neighbour = piece
        self.wanted = []
        over = [each for each in self._running if not self._has_more_to_see(each)]
        return self._report([] if self.wanted else over)  # a review comes at once, and serves all

    def flush(self) -> list[Event]:
        """Close whatever is open: no more pictures will come."""
        return self._report(list(self._running))

    def _report(self, over: list[Alignment]) -> list[Event]:
        for alignment in over:
            self._running.remove(alignment)
            self._asked -= {(alignment, 0), (alignment, 1)}
            if belief.is_airing(alignment):
                check_card(alignment, self._recent)
                self._viewfinder.remember(alignment.view)
        events, self._finished = self._tracker.update(
            self._running, self._finished + over, self._now_s
        )
        return events

    def _follow(self, alignment: Alignment, pictures: Pictures) -> None:
        under_way, was_over = belief.is_under_way(alignment), alignment.over
        alignment.extend(pictures, closely=not under_way)
        if was_over or not under_way:
            return
        newest_s = float(pictures.times[-1])
        if alignment.line.to_reference(newest_s) >= alignment.signatures.duration_s:
            return
        if not alignment.matching and self._tracker.has_started(alignment):
            # A squeeze-back may begin or end in the middle of an airing.
            lost = self._recent.since(alignment.stretch.end_s)
            for view in self._viewfinder.views(pictures[-2:]):
                if view != alignment.view and alignment.try_view(view, lost):
                    break
        self._refine_view(alignment)

    def _refine_view(self, alignment: Alignment) -> None:
        stretch = alignment.stretch
        if is_standard(alignment.view) or stretch.residual < 0.005 or stretch.length_s > DENSE_S:
            return
        pictures = self._recent.since(stretch.start_s, stretch.end_s)
        if len(pictures):
            sample = pictures[:: len(pictures) // 8 + 1]
            view = refined(alignment.view, sample, alignment.targets(sample.times))
            alignment.try_view(view, self._recent.since(stretch.start_s - MARGIN_S))

    def _has_more_to_see(self, alignment: Alignment) -> bool:
        """Ask for the pictures that its ends need. False once it can be judged."""
        if alignment.over:
            if belief.may_be_still(alignment) and not belief.is_airing(alignment):
                waited_s = alignment.times[-1] - alignment.stretch.end_s
                return bool(waited_s <= belief.held_s(alignment))
            matters = belief.is_airing(alignment)
        else:
            matters = belief.is_under_way(alignment) or (
                alignment.signatures.still and belief.may_be_still(alignment)
            )
        if not matters or (
            self._tracker.explains(alignment) and not self._in_the_running(alignment)
        ):
            return not alignment.over
        asked = False
        for end, span in enumerate(alignment.doubts()[: 1 + alignment.over]):
            if span and (alignment, end) not in self._asked:
                self._asked.add((alignment, end))
                asked = True
                if not any(abs(span[0] - other[0]) < 0.1 for other in self.wanted):
                    self.wanted.append(span)
        return asked or not alignment.over

    def _in_the_running(self, alignment: Alignment) -> bool:
        return self._tracker.has_started(alignment) or (alignment.over and alignment.complete)

    def _look_up(self, piece: Piece) -> None:
        pictures = self._recent.since(piece.start_s, piece.end_s)
        if not len(pictures):
            return
        sure = [
            alignment.view
            for alignment in self._running
            if alignment.matching
            and alignment.stretch.start_s < piece.start_s
            and alignment.stretch.residual < GOOD_RESIDUAL
            and self._tracker.has_started(alignment)
        ]
        views = (
            list(dict.fromkeys([self._viewfinder.own, *sure]))
            if sure
            else self._viewfinder.views(pictures)
        )
        lookup = Lookup(piece, self._neighbour, views)
        with self._on_lookup():
            shortlist = lookup.shortlist(self._library)
            candidates = lookup.ranked(
                [each for each in shortlist if not self._followed(each, piece)]
            )
        for candidate in candidates:
            if len(self._running) < MAX_ALIGNMENTS and not self._followed(candidate, piece):
                self._align(candidate, lookup, pictures)

    def _followed(self, candidate: Candidate, piece: Piece) -> bool:
        """Whether an alignment of this reference already accounts for the piece well."""
        return any(
            alignment.reference is candidate.reference
            and alignment.stretch.start_s < piece.start_s + 0.4
            and alignment.stretch.end_s > piece.end_s - 0.4
            and alignment.stretch.residual < GOOD_RESIDUAL
            and belief.is_under_way(alignment)
            for alignment in self._running
        )

    def _align(self, candidate: Candidate, lookup: Lookup, pictures: Pictures) -> None:
        piece, signatures = lookup.piece, candidate.reference.signatures
        first_s, last_s = candidate.starts
        if piece.opens_shot:  # in a still shot, any of its pieces may have been the one found
            first_s = max(
                float(signatures.shots["start_s"][signatures.shot_at(first_s)]), first_s - 60
            )
        places = range(
            *(round(t / signatures.step_s) for t in (first_s - PIECE_S, last_s + PIECE_S + 0.2))
        )
        around = self._recent.since(piece.start_s - 0.5)
        seen = describe(around, candidate.view)
        line, gain, _ = fit(
            signatures, around.times, seen, float(pictures.times[0]), places, SPEEDS
        )
        if gain < MIN_GAIN:
            return
        for known in self._running:
            on_same_line = (
                abs(known.line.to_reference(piece.start_s) - line.to_reference(piece.start_s)) < 0.2
            )
            if known.reference is candidate.reference and on_same_line and not known.over:
                if known.view != candidate.view:
                    known.try_view(
                        candidate.view, self._recent.since(known.stretch.start_s - MARGIN_S)
                    )
                return
        residuals = ((seen - targets(signatures, line, around.times)) ** 2).sum(axis=1)
        seed_s = float(around.times[(residuals + (around.times < piece.start_s)).argmin()])
        earliest_s = max(line.origin_s - MARGIN_S, piece.start_s - 3)
        alignment = Alignment(
            candidate.reference, candidate.view, line, self._recent.since(earliest_s), seed_s
        )
        if alignment.stretch.start_s < earliest_s + 1 and earliest_s > line.origin_s:
            earlier = self._recent.since(max(line.origin_s - MARGIN_S, piece.start_s - SPARSE_S))
            alignment = Alignment(candidate.reference, candidate.view, line, earlier, seed_s)
            alignment.refit(0.5)
        if alignment.stretch.length_s >= 0.3 and (
            not alignment.over or belief.is_airing(alignment)
        ):
            self._refine_view(alignment)
            alignment.found_by = lookup.evidence(candidate)
            self._running.append(alignment)
