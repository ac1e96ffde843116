"""One feed's batches in, events out. It never looks ahead."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import inf

from rerunwatch.core.airing import Airing, Event
from rerunwatch.core.alignment.comparison import targets
from rerunwatch.core.alignment.following import Proposal
from rerunwatch.core.alignment.places import (
    BEST_PROPOSALS,
    LEAD_IN_S,
    PIECE_SLACK_S,
    Sweep,
    already_followed,
    proposals,
    reaches_over,
)
from rerunwatch.core.alignment.visible import seen_in
from rerunwatch.core.analysis.batch import Batch, Pace
from rerunwatch.core.analysis.pieces import PIECE_S, Piece
from rerunwatch.core.matching import acceptance, graphics
from rerunwatch.core.matching.candidates import MIN_ENTROPY, Candidate, Lookup
from rerunwatch.core.matching.obscured_search import ObscuredSearch, best_cover
from rerunwatch.core.matching.overlaps import is_outrun
from rerunwatch.core.matching.recent import DENSE_S, Recent
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.matching.skimmer import Skimmer
from rerunwatch.core.matching.slides import LASTING_S, FeedMemory, Slide
from rerunwatch.core.matching.tracker import Tracker
from rerunwatch.core.matching.view_search import ViewSearch, is_standard, refined
from rerunwatch.core.pictures.planes import Pictures
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.pictures.views import View
from rerunwatch.core.references.library import Library
from rerunwatch.core.spans import Span

MAX_SIGHTINGS = 96  # bounds the work for one batch, however many references look alike
GOOD_RESIDUAL = 0.03  # a sighting that fits worse may yet be found in a better view
EXACT_RESIDUAL = 0.005  # one that fits better has nothing to gain from refining its view
SURE_EVIDENCE = 2.0  # from which fewer of an airing's pictures will do
TIED_GAIN = 0.1  # proposals this near to the best are all followed: they may be siblings
MIN_MATCH_S = 0.3  # a shorter match is one or two pictures
MIN_MOVING_S = 0.1  # a match that moves for less is of one frozen picture
SAME_REVIEW_S = 0.1  # stretches that start this close together are decoded once

# Is given all that run and those of them that are over, and returns those that may be reported.
Gate = Callable[[list[Sighting], list[Sighting]], list[Sighting]]
Timer = Callable[[], AbstractContextManager[object]]


class Matcher:
    """Looks up each piece, follows the sightings that come of it, and reports airings."""

    def __init__(
        self, library: Library, on_lookup: Timer | None = None, recent: Recent | None = None
    ) -> None:
        self.wanted: list[Span] = []  # stretches to decode in full before the next batch
        self.pace = Pace()  # for the analyser too, if the feed may be skimmed
        self._library, self._on_lookup = library, on_lookup or nullcontext
        self._recent, self._view_search = recent or Recent(), ViewSearch()
        self._skimmer = Skimmer(library, self._view_search)
        self._obscured = ObscuredSearch(library, self._view_search)
        self._tracker, self._memory = Tracker(self._recent), FeedMemory()
        self._running: list[Sighting] = []
        self._finished: list[Sighting] = []
        self._neighbour: Piece | None = None
        self._now_s = 0.0

    @property
    def on_air(self) -> list[Airing]:
        """The airings that have started, as they would be closed now."""
        return self._tracker.on_air

    @property
    def in_sight(self) -> list[Sighting]:
        """Those that are being followed, or wait for another to end."""
        return self._running + self._finished

    @property
    def explained(self) -> list[Span]:
        """The recent stretches that references account for, or soon may."""
        likely = [each for each in self.in_sight if each.stretch.evidence > 0]
        return [each.stretch.span for each in self._tracker.raised + likely]

    def push(self, batch: Batch, gate: Gate) -> list[Event]:
        self._view_search.set_aspect(batch.aspect)
        if batch.skimmed:
            if len(batch.pictures):
                with self._on_lookup():
                    self.pace = self._skimmer.after_key_frame(batch)
                self._recent.skim(batch.pictures)
            self._neighbour = None
            return []
        if len(batch.reviewed):
            for sighting in self._running:
                sighting.absorb(Samples.of(batch.reviewed, sighting.view))
        if len(batch.pictures):
            self._recent.push(batch.pictures, self.pace.replay_s or inf)
        events = self.advance(batch.pieces, batch.newest_s, gate)
        if len(batch.pictures):
            pace = self._skimmer.after_analysis(batch, self.in_sight)
            self.pace = pace._replace(relaxed=self._is_in_hand())
        return events

    def advance(self, pieces: list[Piece], now_s: float, gate: Gate | None = None) -> list[Event]:
        """Take in what the recent pictures have gained, and the pieces that they closed."""
        self._now_s = now_s
        for sighting in self._running:
            self._follow(sighting)
        self._running = [each for each in self._running if not self._is_hopeless(each)]
        for piece in pieces:
            if piece.entropy >= MIN_ENTROPY and len(self._library):
                self._look_up(piece)
            self._neighbour = piece
        self.wanted = []
        over = [each for each in self._running if not self._has_more_to_see(each)]
        over = [] if self.wanted else over  # a review comes at once, and serves all
        return self._report(gate(self._running, over) if gate else over)

    def flush(self, gate: Gate | None = None) -> list[Event]:
        """Close whatever is open: no more pictures will come."""
        over = list(self._running)
        return self._report(gate(self._running, over) if gate else over)

    def _report(self, over: list[Sighting]) -> list[Event]:
        for sighting in over:
            self._running.remove(sighting)
            if acceptance.is_airing(sighting):
                graphics.note_graphics(sighting, self._recent)
                graphics.disown_other_card(sighting, self._recent)
                self._view_search.remember(sighting.view)
                self._memory.note(sighting)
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

    def _follow(self, sighting: Sighting) -> None:
        if not len(samples := self._recent.samples(sighting.view, sighting.newest_s + 1e-3)):
            return
        under_way, was_over = acceptance.is_under_way(sighting), sighting.over
        sighting.extend(samples, closely=not under_way)
        if was_over or not acceptance.is_under_way(sighting):
            return
        # A squeeze-back or a centre cut may begin or end at any time in an airing.
        if not under_way:
            self._look_for_head(sighting)
        elif not sighting.matching and self._tracker.has_started(sighting):
            tail_s = sighting.line.to_feed(sighting.signatures.duration_s)
            lost = self._recent.since(sighting.stretch.end_s, tail_s - sighting.track.step_s / 2)
            any(sighting.try_view(view, lost) for view in self._other_views(sighting, lost))
        if under_way:
            graphics.look_for_graphics(sighting, self._recent, samples.times[0])
        graphics.note_graphics(sighting, self._recent)
        if under_way and not sighting.over:
            self._refine_view(sighting)

    def _look_for_head(self, sighting: Sighting) -> None:
        """Try other views on the pictures just before those that match."""
        if not sighting.from_head:
            head_s = max(sighting.line.origin_s, sighting.stretch.start_s - DENSE_S)
            lost = self._recent.since(head_s, sighting.stretch.start_s - sighting.track.step_s / 2)
            for view in self._other_views(sighting, lost):
                sighting.improve(Samples.of(lost, view))
        graphics.look_for_graphics(sighting, self._recent, sighting.line.origin_s)

    def _other_views(self, sighting: Sighting, pictures: Pictures) -> list[View]:
        if sighting.view.hides or not len(pictures):
            return []
        views = self._view_search.views(pictures[-2:])
        return [view for view in views if view != sighting.view and not view.hides]

    def _try_view(self, sighting: Sighting, view: View) -> None:
        if view == sighting.view:
            return
        if view.hides or sighting.view.hides:
            graphics.switch_view(sighting, view, self._recent)
        else:
            sighting.try_view(view, self._recent.since(sighting.samples.times[0]))

    def _refine_view(self, sighting: Sighting) -> None:
        stretch, view = sighting.stretch, sighting.view
        if (
            (is_standard(view) and not view.covers)
            or stretch.residual < EXACT_RESIDUAL
            or stretch.length_s > DENSE_S
        ):
            return
        pictures = self._recent.since(stretch.start_s, stretch.end_s)
        if len(pictures):
            sample = pictures[:: len(pictures) // 8 + 1]
            if view.covers:
                known = targets(sighting.signatures, sighting.line, sample.times)
                better = best_cover(sample, known, View(*view.frame))
            else:
                better = refined(view, sample, sighting.targets(sample.times))
            self._try_view(sighting, better)

    def _has_more_to_see(self, sighting: Sighting) -> bool:
        """Ask for the pictures that its ends and faults need. False once it can be judged."""
        if not sighting.over:
            if acceptance.is_under_way(sighting):
                self._ask_for_review(sighting, ends=1 + sighting.paused)
            return True
        if acceptance.is_airing(sighting):
            return self._ask_for_review(sighting, ends=2)
        waited_s = sighting.newest_s - sighting.stretch.end_s
        if not acceptance.may_be_still(sighting) or sighting.leaves_at(backward=False) is not None:
            return False
        return waited_s <= max(acceptance.held_s(sighting), sighting.repeatable_s) + LASTING_S

    def _ask_for_review(self, sighting: Sighting, ends: int) -> bool:
        doubts = {
            end: span
            for end, span in enumerate(sighting.doubts()[:ends])
            if span and end not in sighting.reviewed
        }
        spans = [*doubts.values(), *sighting.take_faults()]
        if not spans or is_outrun(sighting, self._running):
            return False
        on_air = any(airing.reference == sighting.reference.name for airing in self.on_air)
        contender = on_air or (sighting.over and sighting.complete)
        if not contender and self._tracker.explains(sighting):
            return False
        sighting.reviewed.update(doubts)
        for span in spans:
            if not any(abs(span[0] - other[0]) < SAME_REVIEW_S for other in self.wanted):
                self.wanted.append(span)
        return True

    def _look_up(self, piece: Piece) -> None:
        pictures = self._recent.since(piece.start_s, piece.end_s)
        followed = [each for each in self._running if self._accounts_for(each, piece)]
        sure = [each.view for each in followed if self._tracker.has_started(each)]
        if sure or not len(pictures):
            views = list(dict.fromkeys([self._view_search.own, *sure]))
        else:
            views = self._view_search.views(pictures)
        lookup = Lookup(piece, self._neighbour, views)
        known = {each.reference.family for each in followed}
        with self._on_lookup():
            shortlist = lookup.shortlist(self._library)
            candidates = lookup.ranked([c for c in shortlist if c.reference.family not in known])
            if len(pictures) and not followed:
                candidates += lookup.by_picture(self._library, pictures, candidates)
                middle = pictures.nearest((piece.start_s + piece.end_s) / 2)
                obscured = self._obscured
                candidates += obscured.piece(piece, middle) or obscured.by_picture(piece, middle)
        for candidate, proposal in self._best_proposals(candidates, piece):
            if len(self._running) < MAX_SIGHTINGS:
                self._take_up(candidate, proposal, lookup)

    @staticmethod
    def _accounts_for(sighting: Sighting, piece: Piece) -> bool:
        return (
            reaches_over(sighting.stretch, piece.start_s, piece.end_s - PIECE_SLACK_S)
            and sighting.stretch.residual < GOOD_RESIDUAL
            and acceptance.is_under_way(sighting)
        )

    def _best_proposals(
        self, candidates: list[Candidate], piece: Piece
    ) -> list[tuple[Candidate, Proposal]]:
        seen = partial(self._recent.samples, start_s=piece.start_s - LEAD_IN_S)
        sweeps = (
            Sweep(c, seen_in(c.reference.signatures, c.view), seen(c.view), c.starts_of(piece))
            for c in candidates
        )
        proposed = proposals(sweeps, piece.start_s)
        tied = [pair for pair in proposed if pair[1].gain > proposed[0][1].gain - TIED_GAIN]
        return proposed[: max(BEST_PROPOSALS, len(tied))]

    def _take_up(self, candidate: Candidate, proposal: Proposal, lookup: Lookup) -> None:
        reference, view = candidate.reference, candidate.view
        kin = [each for each in self._running if each.reference.family is reference.family]
        # Any picture of a still may fit best, and one in a showing that is over hides the next.
        last_s = lookup.piece.end_s - MIN_MATCH_S
        repeatable = (each for each in kin if each.over and each.repeatable_s)
        if any(proposal.seed_s < each.stretch.end_s < last_s for each in repeatable):
            proposal = proposal._replace(seed_s=last_s)
        going_on = (each for each in kin if not each.over)
        if known := already_followed(going_on, proposal):
            self._try_view(known, view)
            return
        # The piece in which an airing ends would find all of it again, and have it checked twice.
        ended = (each for each in kin if each.view == view and each.over and each.complete)
        if (known := already_followed(ended, proposal)) and proposal.seed_s < known.stretch.end_s:
            return
        if (sighting := self._sight(candidate, view, proposal)) is None:
            return
        if sighting.stretch.length_s < MIN_MATCH_S or (
            sighting.over and not acceptance.is_airing(sighting)
        ):
            return
        # Through hours of a frozen picture, each piece would start one more that proves nothing.
        idle = sighting.stretch.telling_s < MIN_MOVING_S and not lookup.piece.opens_shot
        if idle and any(each.matching for each in kin):
            return
        if view.covers:  # a view that hides part of a video fits it with nothing hidden, too
            for other in self._view_search.views(self._recent.since(proposal.seed_s)):
                if is_standard(other):
                    self._try_view(sighting, other)
        self._refine_view(sighting)
        if sighting.view != view:  # seen more truly, it may reach further back
            proposal = proposal._replace(line=sighting.line)
            sighting = self._sight(candidate, sighting.view, proposal) or sighting
        if not acceptance.is_refuted(sighting):
            sighting.found_by = lookup.evidence(candidate)
            self._running.append(sighting)
            if acceptance.is_under_way(sighting):
                self._look_for_head(sighting)

    def _sight(self, candidate: Candidate, view: View, proposal: Proposal) -> Sighting | None:
        reference, since = candidate.reference, partial(self._recent.samples, view)
        if not reference.signatures.still:
            return Sighting(reference, view, proposal, since)
        if view.covers:  # graphics may hide all that tells it from another
            return None
        return Slide.at(reference, view, proposal, since, self._running, self._memory)
