"""One feed's batches in, events out. It never looks ahead."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from rerunwatch.core.airing import Airing, Event
from rerunwatch.core.alignment.following import Proposal, propose
from rerunwatch.core.analysis.batch import Batch, Pace
from rerunwatch.core.analysis.pieces import PIECE_S, Piece
from rerunwatch.core.matching import acceptance
from rerunwatch.core.matching.candidates import MIN_ENTROPY, Candidate, Lookup
from rerunwatch.core.matching.overlaps import check_card, is_outrun
from rerunwatch.core.matching.recent import DENSE_S, Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.matching.skimmer import Skimmer
from rerunwatch.core.matching.tracker import Tracker
from rerunwatch.core.matching.view_search import ViewSearch, is_standard, refined
from rerunwatch.core.pictures.planes import Pictures, Span
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Library

MAX_SIGHTINGS = 96
GOOD_RESIDUAL, SURE_EVIDENCE = 0.03, 2.0
BEST_PROPOSALS, TIED_GAIN = 3, 0.1  # those followed, with all that tie with the best

Timer = Callable[[], AbstractContextManager[object]]


class Matcher:
    """Looks up each piece, follows the sightings that come of it, and reports airings."""

    def __init__(self, library: Library, on_lookup: Timer | None = None, skim: bool = True) -> None:
        self.wanted: list[Span] = []  # stretches to decode in full before the next batch
        self.pace = Pace()  # for the analyser too, if the feed may be skimmed
        self._library, self._on_lookup = library, on_lookup or nullcontext
        self._recent, self._view_search = Recent(), ViewSearch()
        self._skimmer = Skimmer(library, self._view_search) if skim else None
        self._tracker = Tracker(self._recent)
        self._running: list[Sighting] = []
        self._finished: list[Sighting] = []
        self._neighbour: Piece | None = None
        self._now_s = 0.0

    @property
    def on_air(self) -> list[Airing]:
        """The airings that have started, as they would be closed now."""
        return self._tracker.on_air

    @property
    def explained(self) -> list[Span]:
        """The recent stretches that references account for, or soon may."""
        likely = [each for each in self._running + self._finished if each.stretch.evidence > 0]
        return [each.stretch.span for each in self._tracker.raised + likely]

    def push(self, batch: Batch) -> list[Event]:
        self._now_s = batch.newest_s
        self._view_search.set_aspect(batch.aspect)
        if batch.skimmed and self._skimmer:
            if len(batch.pictures):
                with self._on_lookup():
                    self.pace = self._skimmer.after_glimpse(batch.pictures[-1:])
            self._neighbour = None
            return []
        if len(batch.reviewed):
            for sighting in self._running:
                sighting.absorb(Samples.of(batch.reviewed, sighting.view))
        if len(batch.pictures):
            self._recent.push(batch.pictures)
            for sighting in self._running:
                self._follow(sighting, batch.pictures)
            self._running = [each for each in self._running if not self._is_hopeless(each)]
        for piece in batch.pieces:
            if piece.entropy >= MIN_ENTROPY and len(self._library):
                self._look_up(piece)
            self._neighbour = piece
        self.wanted = []
        over = [each for each in self._running if not self._has_more_to_see(each)]
        events = self._report([] if self.wanted else over)  # a review comes at once, and serves all
        if self._skimmer and len(batch.pictures):
            in_sight = bool(self._running or self._finished)
            pace = self._skimmer.after_analysis(batch, in_sight)
            self.pace = pace._replace(relaxed=in_sight and self._is_in_hand())
        return events

    def flush(self) -> list[Event]:
        """Close whatever is open: no more pictures will come."""
        return self._report(list(self._running))

    def _report(self, over: list[Sighting]) -> list[Event]:
        for sighting in over:
            self._running.remove(sighting)
            if acceptance.is_airing(sighting):
                check_card(sighting, self._recent)
                self._view_search.remember(sighting.view)
        finished = self._finished + over
        events, self._finished = self._tracker.update(self._running, finished, self._now_s)
        return events

    def _is_in_hand(self) -> bool:
        """Whether all in sight is proven, and has a while to run."""
        return any(map(self._tracker.has_started, self._running)) and all(
            sighting.matching
            and sighting.stretch.evidence > SURE_EVIDENCE
            and sighting.signatures.lit[1] - sighting.stretch.reference_end_s > 2 * PIECE_S
            for sighting in self._running
        )

    def _is_hopeless(self, sighting: Sighting) -> bool:
        return acceptance.is_refuted(sighting) and not self._tracker.has_started(sighting)

    def _follow(self, sighting: Sighting, pictures: Pictures) -> None:
        under_way, was_over = acceptance.is_under_way(sighting), sighting.over
        sighting.extend(Samples.of(pictures, sighting.view), closely=not under_way)
        if was_over or not acceptance.is_under_way(sighting):
            return
        # A squeeze-back or a centre cut may begin or end at any time in an airing.
        if not under_way:
            self._look_for_head(sighting)
        elif not sighting.matching and self._tracker.has_started(sighting):
            tail_s = sighting.line.to_feed(sighting.signatures.duration_s)
            lost = self._recent.since(sighting.stretch.end_s, tail_s - sighting.track.step_s / 2)
            any(sighting.try_view(view, lost) for view in self._other_views(sighting, lost))
        if under_way and not sighting.over:
            self._refine_view(sighting)

    def _look_for_head(self, sighting: Sighting) -> None:
        """Try other views on the pictures just before those that match."""
        if not sighting.from_head:
            head_s = max(sighting.line.origin_s, sighting.stretch.start_s - DENSE_S)
            lost = self._recent.since(head_s, sighting.stretch.start_s - sighting.track.step_s / 2)
            for view in self._other_views(sighting, lost):
                sighting.improve(Samples.of(lost, view))

    def _other_views(self, sighting: Sighting, pictures: Pictures) -> list[View]:
        views = self._view_search.views(pictures[-2:]) if len(pictures) else []
        return [view for view in views if view != sighting.view]

    def _refine_view(self, sighting: Sighting) -> None:
        stretch = sighting.stretch
        if is_standard(sighting.view) or stretch.residual < 0.005 or stretch.length_s > DENSE_S:
            return
        pictures = self._recent.since(stretch.start_s, stretch.end_s)
        if len(pictures):
            sample = pictures[:: len(pictures) // 8 + 1]
            view = refined(sighting.view, sample, sighting.targets(sample.times))
            sighting.try_view(view, self._recent.since(sighting.samples.times[0]))

    def _has_more_to_see(self, sighting: Sighting) -> bool:
        """Ask for the pictures that its ends need. False once it can be judged."""
        if not sighting.over:
            still = sighting.signatures.still and acceptance.may_be_still(sighting)
            if still or acceptance.is_under_way(sighting):
                self._ask_for_review(sighting, ends=1 + sighting.paused)
            return True
        if acceptance.is_airing(sighting):
            return self._ask_for_review(sighting, ends=2)
        waited_s = sighting.newest_s - sighting.stretch.end_s
        return acceptance.may_be_still(sighting) and waited_s <= acceptance.held_s(sighting)

    def _ask_for_review(self, sighting: Sighting, ends: int) -> bool:
        doubts = [
            (end, span)
            for end, span in enumerate(sighting.doubts()[:ends])
            if span and end not in sighting.reviewed
        ]
        if not doubts or is_outrun(sighting, self._running):
            return False
        on_air = any(airing.reference == sighting.reference.name for airing in self.on_air)
        contender = on_air or (sighting.over and sighting.complete)
        if not contender and self._tracker.explains(sighting):
            return False
        for end, span in doubts:
            sighting.reviewed.add(end)
            if not any(abs(span[0] - other[0]) < 0.1 for other in self.wanted):
                self.wanted.append(span)
        return True

    def _look_up(self, piece: Piece) -> None:
        pictures = self._recent.since(piece.start_s, piece.end_s)
        if not len(pictures):
            return
        followed = [each for each in self._running if self._accounts_for(each, piece)]
        if sure := [each.view for each in followed if self._tracker.has_started(each)]:
            views = list(dict.fromkeys([self._view_search.own, *sure]))
        else:
            views = self._view_search.views(pictures)
        lookup, known = Lookup(piece, self._neighbour, views), {each.reference for each in followed}
        with self._on_lookup():
            shortlist = lookup.shortlist(self._library)
            candidates = lookup.ranked([each for each in shortlist if each.reference not in known])
        for candidate, proposal in self._best_proposals(candidates, piece):
            if len(self._running) < MAX_SIGHTINGS:
                self._take_up(candidate, proposal, lookup)

    @staticmethod
    def _accounts_for(sighting: Sighting, piece: Piece) -> bool:
        stretch = sighting.stretch
        return (
            stretch.start_s < piece.start_s + 0.4
            and stretch.end_s > piece.end_s - 0.4
            and stretch.residual < GOOD_RESIDUAL
            and acceptance.is_under_way(sighting)
        )

    def _best_proposals(
        self, candidates: list[Candidate], piece: Piece
    ) -> list[tuple[Candidate, Proposal]]:
        proposed = []
        for each in candidates:
            samples = self._recent.samples(each.view, piece.start_s - 0.5)
            track, starts = each.reference.signatures, each.starts_of(piece)
            if proposal := propose(track, samples, piece.start_s, starts):
                proposed.append((each, proposal))
        proposed.sort(key=lambda pair: -pair[1].gain)
        tied = [pair for pair in proposed if pair[1].gain > proposed[0][1].gain - TIED_GAIN]
        return proposed[: max(BEST_PROPOSALS, len(tied))]

    def _take_up(self, candidate: Candidate, proposal: Proposal, lookup: Lookup) -> None:
        reference, view = candidate.reference, candidate.view
        for known in self._running:
            if (
                known.reference is reference
                and not known.over
                and known.on_line(proposal.line, proposal.seed_s)
            ):
                if known.view != view:
                    known.try_view(view, self._recent.since(known.samples.times[0]))
                return
        sighting = self._sight(candidate, view, proposal)
        if sighting.stretch.length_s < 0.3 or (
            sighting.over and not acceptance.is_airing(sighting)
        ):
            return
        # Through hours of a frozen picture, each piece would start one more that proves nothing.
        idle = sighting.stretch.telling_s < 0.1 and not lookup.piece.opens_shot
        if idle and any(each.reference is reference and each.matching for each in self._running):
            return
        self._refine_view(sighting)
        if sighting.view != view:  # seen more truly, it may reach further back
            sighting = self._sight(candidate, sighting.view, proposal._replace(line=sighting.line))
        if not acceptance.is_refuted(sighting):
            sighting.found_by = lookup.evidence(candidate)
            self._running.append(sighting)
            if acceptance.is_under_way(sighting):
                self._look_for_head(sighting)

    def _sight(self, candidate: Candidate, view: View, proposal: Proposal) -> Sighting:
        return Sighting(candidate.reference, view, proposal, partial(self._recent.samples, view))
