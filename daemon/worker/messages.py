"""What a source's worker and the daemon say to each other."""

from dataclasses import dataclass, field

from rerunwatch.core.analysis.batch import Batch, Feedback
from rerunwatch.daemon.proof.clips import ClipOrder
from rerunwatch.daemon.records import Cause
from rerunwatch.daemon.worker.clock import Tie


@dataclass(frozen=True, slots=True)
class Order:
    """What a worker is to read. `start_s` has an entry for each feed, as has `services` if any."""

    url: str
    services: list[str]
    start_s: list[float]
    timeout_s: float
    max_lag_s: float
    only_live: bool
    only_new: bool = False  # what its playlist listed when it froze has been seen


@dataclass(frozen=True, slots=True)
class Hole:
    """A stretch of feed time whose packets never reached the decoder."""

    from_s: float
    to_s: float
    cause: Cause
    jumped: bool = False  # the feed's seconds do not tell how long it lasted


@dataclass(frozen=True)  # slots would make it several times slower to pickle
class Report:
    feed: int  # its place in the order
    batch: Batch
    recording: str | None  # tells one recording from another; None for a live source
    ties: list[Tie]
    holes: list[Hole]
    lag_s: float
    hurried: bool  # so far behind that reviews are left out
    clip_problem: str | None = None
    busy_lag_s: float = 0.0  # the lag, where it is this machine's doing and not the source's


@dataclass(frozen=True, slots=True)
class Problems:
    """Why each feed gets no packets, where the source can tell."""

    by_feed: list[str | None]


@dataclass(frozen=True)
class Reply:
    """The worker decodes nothing more until it has this."""

    feedback: Feedback = field(default_factory=Feedback)
    clips: list[ClipOrder] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Ended:
    error: str | None
    finished: bool  # the sender ended in good order
    recording: bool
    waits: bool = False  # the source did not open, and the worker waits for another order
    frozen: bool = False
