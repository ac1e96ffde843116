"""From the hits of a look-up to the alignments worth following, for references and history."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from rerunwatch.core.alignment.comparison import DescriptorTrack
from rerunwatch.core.alignment.following import Alignment, Proposal, propose
from rerunwatch.core.alignment.stretch import Stretch
from rerunwatch.core.pictures.samples import Samples
from rerunwatch.core.spans import Span

LEAD_IN_S = 0.5  # of the feed before a piece: the cut that opens it fixes the offset
PIECE_SLACK_S = 0.4  # a match may lack this much of a piece's ends, as pictures are skipped
BEST_PROPOSALS = 3  # that are followed for one piece

Owner = TypeVar("Owner")
Followed = TypeVar("Followed", bound=Alignment)


class Sweep(NamedTuple, Generic[Owner]):
    """The feed's samples around a piece, and where in a track that piece may start."""

    owner: Owner
    track: DescriptorTrack
    samples: Samples
    starts: Span


def proposals(sweeps: Iterable[Sweep[Owner]], start_s: float) -> list[tuple[Owner, Proposal]]:
    """For a piece that starts at this time, the best fit first."""
    found = [
        (owner, proposal)
        for owner, track, samples, starts in sweeps
        if len(samples) and (proposal := propose(track, samples, start_s, starts))
    ]
    return sorted(found, key=lambda pair: -pair[1].gain)


def already_followed(running: Iterable[Followed], proposal: Proposal) -> Followed | None:
    """Of those on the proposal's track, the one that is on its line."""
    return next((each for each in running if each.on_line(proposal.line, proposal.seed_s)), None)


def reaches_over(stretch: Stretch, start_s: float, end_s: float) -> bool:
    """Whether it matches from a piece's start up to a time, so that the piece needs no look-up."""
    return stretch.start_s < start_s + PIECE_SLACK_S and stretch.end_s > end_s
