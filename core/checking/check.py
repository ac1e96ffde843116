"""What a check of a found airing does, and what it may ask for."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rerunwatch.core.airing import Findings
from rerunwatch.core.alignment.comparison import Line
from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.decoding.stills import StillRequest
from rerunwatch.core.matching.sighting import Sighting
from rerunwatch.core.spans import Span


class Needs(NamedTuple):
    stills: Sequence[StillRequest] = ()  # the next batch has those that can be decoded
    listen_s: float | None = None  # the feed's sound, from this time on
    waiting: bool = False  # for something that has not aired yet, such as late sound
    late_s: float = 0.0  # for how much longer than usual that is worth waiting


class Check(Protocol):
    """One sighting's. It works in steps, since the feed's packets are not kept for long."""

    @property
    def findings(self) -> Findings:
        """So far. They stand as they are if the daemon is killed."""

    def step(self, batch: Batch, ended: bool) -> Needs:
        """After each batch. `ended` if nothing more is airing, and the earlier checks are done.

        An airing may go on again after a gap.
        """


class Part(NamedTuple):
    """A stretch of a reference that aired without a gap."""

    span: Span
    line: Line


def parts(sighting: Sighting) -> list[Part]:
    """In order. Each has its own line, since a gap may delay or advance what follows it."""
    stretch, speed = sighting.stretch, sighting.line.speed
    found, start_s = [], stretch.reference_start_s
    for gap in stretch.gaps:
        end_s = gap.reference[0]
        found.append(Part((start_s, end_s), Line(gap.feed[0] - end_s / speed, speed)))
        start_s = gap.reference[1]
    found.append(Part((start_s, stretch.reference_end_s), sighting.line))
    return [part for part in found if part.span[1] > part.span[0]]
